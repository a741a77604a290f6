"""Special functions, from their series and recurrences, and the bit-level ones."""

import math
from collections.abc import Sequence
from functools import cache

from irscope.compiler.frontends.builder.arithmetic import (
    copysign,
    equal,
    maximum,
    minimum,
    not_equal,
    where,
)
from irscope.compiler.frontends.builder.array import Array
from irscope.compiler.frontends.builder.casts import bitcast
from irscope.compiler.frontends.builder.dtypes import float_info
from irscope.compiler.frontends.builder.functions import (
    cos,
    erf,
    erfc,
    exp,
    floor,
    is_inf,
    is_nan,
    log,
    log1p,
    power,
    round_even,
    sin,
    sqrt,
)
from irscope.compiler.frontends.builder.mapping import pointwise, rounded_once
from irscope.ir.types import F64, Integer

_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)
"""B2, B4 and so on."""

# Giles, "Approximating the erfinv function": in the middle, and in the tails.
# fmt: off
_ERFINV_MIDDLE = (
    1.50140941, 0.246640727, -4.17768164e-3, -1.25372503e-3, 2.1858087e-4, -4.39150654e-6,
    -3.5233877e-6, 3.43273939e-7, 2.81022636e-8,
)
_ERFINV_TAIL = (
    2.83297682, 1.00167406, 9.43887047e-3, -7.6224613e-3, 5.73950773e-3, -3.67342844e-3,
    1.34934322e-3, 1.00950558e-4, -2.00214257e-4,
)
# fmt: on
_FAR_TAIL = 1e-6
"""Those polynomials hold while `1 - x` is at least this."""
_EULER = 0.5772156649015329


def _polynomial(x: Array, coefficients: Sequence[float]) -> Array:
    """Evaluate a polynomial whose constant term comes first."""
    total = x.builder.scalar(coefficients[-1], x.dtype)
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total


def _shift(x: Array) -> int:
    """Return the argument from which the asymptotic series are as exact as the type."""
    return 10 if x.dtype is F64 else 4


def _is_pole(x: Array) -> Array:
    return (x <= 0) & equal(x, floor(x))


@cache
def _lgamma_series(count: int) -> list[float]:
    """Return the coefficients of `lgamma(2 + t) / t`. The k-th is `(-1)**k (zeta(k) - 1) / k`."""

    def zeta_less_one(k: int) -> float:
        last = 2000  # What follows is summed by Euler and Maclaurin's formula.
        rest = last ** (1 - k) / (k - 1) + last**-k / 2 + k * last ** (-k - 1) / 12
        return math.fsum([rest, *(n**-k for n in range(2, last))])

    return [1 - _EULER, *((-1) ** k * zeta_less_one(k) / k for k in range(2, count + 1))]


@rounded_once
def lgamma(x: Array) -> Array:
    positive = where(x < 0.5, 1 - x, x)
    large, product = positive, x.builder.scalar(1, x.dtype)
    for _ in range(_shift(x)):
        small = large < _shift(x)
        large, product = where(small, large + 1, large), where(small, product * large, product)
    terms = [b / (2 * k * (2 * k - 1)) for k, b in enumerate(_BERNOULLI, 1)]
    stirling = (large - 0.5) * (log(large) - 1) + (math.log(2 * math.pi) - 1) / 2
    direct = stirling + _polynomial(1 / (large * large), terms) / large - log(product)
    # Near its roots, 1 and 2, the result is far smaller than the terms above.
    gap = where(positive < 1.5, positive - 1, positive - 2)
    series = gap * _polynomial(gap, _lgamma_series(26 if x.dtype is F64 else 12))
    direct = where(positive < 2.5, series - where(positive < 1.5, log1p(gap), 0), direct)
    reflected = math.log(math.pi) - log(abs(sin(math.pi * (x - round_even(x))))) - direct
    return where(is_inf(x), math.inf, where(x < 0.5, reflected, direct))


@rounded_once
def digamma(x: Array) -> Array:
    positive = where(x < 0.5, 1 - x, x)
    large = positive + _shift(x)
    terms = [0, *(b / (2 * k) for k, b in enumerate(_BERNOULLI, 1))]
    direct = log(large) - 0.5 / large - _polynomial(1 / (large * large), terms)
    for step in range(_shift(x)):
        direct -= 1 / (positive + step)
    turn = math.pi * (x - round_even(x))
    reflected = direct - math.pi * cos(turn) / sin(turn)
    return where(_is_pole(x), math.nan, where(x < 0.5, reflected, direct))


@rounded_once
def zeta(s: Array, q: Array) -> Array:
    """Return Hurwitz's zeta function, by Euler-Maclaurin summation."""
    count = 10
    start = q + count
    total = power(q, -s)
    for step in range(1, count):
        total += power(q + step, -s)
    factor, tail = s / start, start / (s - 1) + 0.5
    for k, b in enumerate(_BERNOULLI, 1):
        tail += factor * (b / math.factorial(2 * k))
        factor *= (s + (2 * k - 1)) * (s + 2 * k) / (start * start)
    last = power(start, -s)
    total += where(equal(last, 0), 0, last * tail)
    total = where(_is_pole(q), where(equal(s % 2, 0), math.inf, total * math.nan), total)
    undefined = (s < 1) | ((q < 0) & not_equal(s, floor(s)))
    return where(equal(s, 1), math.inf, where(undefined, math.nan, total))


@rounded_once
def polygamma(n: Array, x: Array) -> Array:
    higher = (2 * (n % 2) - 1) * exp(lgamma(n + 1)) * zeta(n + 1, x)
    return where((n < 0) | not_equal(n, floor(n)), math.nan, where(equal(n, 0), digamma(x), higher))


@rounded_once
def erf_inverse(x: Array) -> Array:
    size = abs(x)
    return copysign(where(equal(size, 1), math.inf, _erf_inverse(size, 1 - size)), x)


@rounded_once
def normal_quantile(p: Array) -> Array:
    """Invert the normal distribution, without `2 * p - 1`, which would lose a small `p`."""
    rest = 2 * minimum(p, 1 - p)
    y = where(rest < _FAR_TAIL, _far_erfc_inverse(rest), _erf_inverse(abs(2 * p - 1), rest))
    return copysign(where(equal(rest, 0), math.inf, y * math.sqrt(2)), p - 0.5)


def _erf_inverse(size: Array, rest: Array) -> Array:
    """Return `erfinv(size)`. `rest` is `1 - size`, which the caller may know more exactly."""
    w = -log(rest * (1 + size))
    tail = _polynomial(sqrt(minimum(w, 16)) - 3, _ERFINV_TAIL)
    y = where(w < 5, _polynomial(w - 2.5, _ERFINV_MIDDLE), tail) * size
    # The polynomials are fitted for f32. Newton's method on log(erfc) converges from afar.
    for _ in range(6 if size.dtype is F64 else 0):
        slope, beyond = exp(-y * y) * (2 / math.sqrt(math.pi)), erfc(y)
        y += where(size < 0.5, size - erf(y), log(beyond / rest) * beyond) / slope
    return y


def _far_erfc_inverse(rest: Array) -> Array:
    """Invert erfc by Newton's method on its log, whose continued fraction cannot underflow."""
    steps, depth = (3, 24) if rest.dtype is F64 else (2, 6)
    decay = -log(rest)
    y = sqrt(decay - log(math.pi * decay) / 2)
    for _ in range(steps):
        fraction = y
        for k in range(depth, 0, -1):
            fraction = y + k / 2 / fraction
        y -= (y * y + log(math.sqrt(math.pi) * fraction) - decay) / (2 * fraction)
    return y


@rounded_once
def bessel_i1e(x: Array) -> Array:
    size, one = abs(x), x.builder.scalar(1, x.dtype)
    limit, terms = (20, 40) if x.dtype is F64 else (10, 20)
    near, far = minimum(size, limit), maximum(size, limit)
    series = asymptotic = one
    for k in range(terms, 0, -1):
        series = 1 + series * (near * near) * (0.25 / (k * (k + 1)))
    for k in range(terms // 2, 0, -1):
        asymptotic = 1 + asymptotic / far * (((2 * k - 1) ** 2 - 4) / (8 * k))
    scaled = where(
        size < limit, series * near / 2 * exp(-near), asymptotic / sqrt(2 * math.pi * far)
    )
    return copysign(scaled, x)


@pointwise
def next_after(x: Array, towards: Array) -> Array:
    bits = bitcast(x, Integer(x.dtype.bits))
    stepped = bitcast(where((x < towards) ^ (x < 0), bits + 1, bits - 1), x.dtype)
    tiniest = bitcast((bitcast(towards, bits.dtype) & 1 << x.dtype.bits - 1) | 1, x.dtype)
    moved = where(equal(x, towards), towards, where(equal(x, 0), tiniest, stepped))
    return where(is_nan(x) | is_nan(towards), math.nan, moved)


@pointwise
def reduce_precision(x: Array, *, exponent_bits: int, mantissa_bits: int) -> Array:
    """Round to the nearest float of that format, without subnormals. Ties go to even."""
    info, bits = float_info(x.dtype), bitcast(x, Integer(x.dtype.bits, "u"))
    if (dropped := info.nmant - mantissa_bits) > 0:
        bits = (bits + ((bits >> dropped) & 1) + ((1 << dropped - 1) - 1)) & -(1 << dropped)
    rounded = bitcast(bits, x.dtype)
    if exponent_bits < info.nexp:
        bias = 2 ** (exponent_bits - 1) - 1
        rounded = where(abs(rounded) >= 2.0 ** (bias + 1), copysign(math.inf, x), rounded)
        rounded = where(abs(rounded) < 2.0 ** (1 - bias), copysign(0, x), rounded)
    return where(is_nan(x), x, rounded)
