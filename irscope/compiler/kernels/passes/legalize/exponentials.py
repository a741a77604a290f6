"""Exponentials, logarithms, and the functions made of them."""

from math import inf, log, nan, sqrt

from irscope.compiler.kernels.passes.legalize import polynomials
from irscope.compiler.kernels.passes.legalize.terms import EXPONENT_BIAS, MANTISSA_BITS, Term
from irscope.ir.dialects import arith, math
from irscope.ir.numbers import bits_of
from irscope.ir.types import F32, F64, Scalar

LN2 = log(2)
# The first part is short, so that its product with any exponent is exact.
_LN2_PARTS: dict[Scalar, tuple[float, float]] = {
    F32: (0.693359375, -2.1219444005469057e-4),
    F64: (float.fromhex("0x1.62e42feep-1"), 1.9082149292705877e-10),
}
_ERF_ROUNDS_TO_ONE: dict[Scalar, float] = {F32: 4, F64: 6}
_ERFC_ROUNDS_TO_ZERO: dict[Scalar, float] = {F32: 10.1, F64: 27.3}


def nearest_integer(x: Term, factor: float) -> tuple[Term, Term]:
    """Return the integer nearest to a small `x * factor`, as a float and as an integer."""
    shift = 1.5 * 2 ** MANTISSA_BITS[x.element]
    shifted = x.fma(factor, shift)
    return shifted - shift, shifted.bits - bits_of(shift, x.element)


def exp(x: Term, correction: Term | None = None, doublings: int = 0) -> Term:
    """Return `exp(x + correction) * 2**doublings`, where the correction is small."""
    bias, mantissa = EXPONENT_BIAS[x.element], MANTISSA_BITS[x.element]
    # Processors are slow to underflow, and masked attention scores would all do so.
    vanishes = x < -(bias + mantissa + 1) * LN2
    rest, exponent = _reduce(vanishes.choose(0, x.at_most((bias + 3) * LN2)))
    rest = rest if correction is None else rest + correction
    scaled = _scale(_expm1_near_zero(rest) + 1, exponent + doublings if doublings else exponent)
    return vanishes.choose(0, scaled)


def exp2(x: Term) -> Term:
    bias, mantissa = EXPONENT_BIAS[x.element], MANTISSA_BITS[x.element]
    x = x.at_most(bias + 2).at_least(-(bias + mantissa + 1))
    whole, exponent = nearest_integer(x, 1)
    return _scale(_expm1_near_zero((x - whole) * LN2) + 1, exponent)


def expm1(x: Term) -> Term:
    limited = x.at_most((EXPONENT_BIAS[x.element] + 1.25) * LN2).at_least(-_saturation(x))
    rest, exponent = _reduce(limited)
    half = _power_of_two(exponent - 1, x.element)  # the whole might overflow too soon
    return (abs(x) < 2.0**-60).choose(x, half.fma(_expm1_near_zero(rest), half - 0.5) * 2)


def tanh(x: Term) -> Term:
    rest, exponent = _reduce((abs(x) * 2).at_most(_saturation(x)))
    scale = _power_of_two(exponent, x.element)
    grown = scale.fma(_expm1_near_zero(rest), scale - 1)
    return (grown / (grown + 2)).with_sign_of(x)


def sinh(x: Term) -> Term:
    size = abs(x)
    grown = expm1(size)
    moderate = (grown + grown / (grown + 1)) * 0.5
    return (size < _saturation(x)).choose(moderate, exp(size, doublings=-1)).with_sign_of(x)


def cosh(x: Term) -> Term:
    half = exp(abs(x), doublings=-1)
    return half + 0.25 / half


def erf(x: Term) -> Term:
    limit, size = _ERF_ROUNDS_TO_ONE[x.element], abs(x)
    near = size.fma((x * x).polynomial(polynomials.ERF), size)
    far = (size - (limit + 1) / 2).polynomial(polynomials.ERF_TAIL).at_most(1)
    return (size >= limit).choose(1, (size < 1).choose(near, far)).with_sign_of(x)


def erfc(x: Term) -> Term:
    size = abs(x).at_most(_ERFC_ROUNDS_TO_ZERO[x.element])
    scaled = ((size - 2) / (size + 2)).polynomial(polynomials.ERFC) / (size + 0.5)
    head = _head(size)
    decay = exp(-(head * head))
    tail = decay * scaled.fma(expm1((head - size) * (head + size)), scaled)
    return (x < 0).choose(2 - tail, tail)


def natural_log(x: Term) -> Term:
    exponent, fraction = _decompose(x)
    high, low = _LN2_PARTS[x.element]
    return _log_specials(x, exponent.fma(high, exponent.fma(low, _log1p_near_zero(fraction))))


def log2(x: Term) -> Term:
    exponent, fraction = _decompose(x)
    return _log_specials(x, _log1p_near_zero(fraction).fma(1 / LN2, exponent))


def log10(x: Term) -> Term:
    exponent, fraction = _decompose(x)
    high = 0.301025390625
    small = exponent.fma(4.6050389811952137e-6, _log1p_near_zero(fraction) * (1 / log(10)))
    return _log_specials(x, exponent.fma(high, small))


def log1p(x: Term) -> Term:
    total = x + 1
    lost = ((total > 0) & (total < 2.0**60)).choose((x - (total - 1)) / total, 0)
    return total.equals(1).choose(x, natural_log(total) + lost)


def asinh(x: Term) -> Term:
    size = abs(x)
    square, is_large = size * size, size > 2.0**28
    result = log1p(is_large.choose(size, size + square / ((square + 1).sqrt() + 1)))
    return is_large.choose(natural_log(size) + LN2, result).with_sign_of(x)


def acosh(x: Term) -> Term:
    above = x - 1
    moderate = log1p(above + (above * (x + 1)).sqrt())
    return (x < 1).choose(nan, (x > 2.0**28).choose(natural_log(x) + LN2, moderate))


def atanh(x: Term) -> Term:
    size = abs(x)
    return (log1p((size + size) / (1 - size)) * 0.5).with_sign_of(x)


def cbrt(x: Term) -> Term:
    size = abs(x)
    guess = exp2(log2(size) * (1 / 3))
    root = (size / (guess * guess) - guess).fma(1 / 3, guess)
    return ((size > 0) & (size < inf)).choose(root.with_sign_of(x), x)


def power(base: Term, exponent: Term, is_odd: Term | None = None) -> Term:
    """Return `base ** exponent`, with the special cases of C's `pow`."""
    size = abs(base)
    high, low = _precise_log(size)
    factor = exponent.at_most(2.0**70).at_least(-(2.0**70))
    head = _head(factor)
    product = head * high
    rest = (factor - head).fma(high, factor * low)
    total = product + rest
    lost = (abs(total) < 2000).choose(rest - (total - product), 0)
    result = exp(total, lost)

    at_an_end = (size.equals(0) ^ (exponent > 0)).choose(base.like(inf), 0)
    result = (size.equals(0) | size.equals(inf)).choose(at_an_end, result)
    is_whole = exponent.op(math.Trunc).equals(exponent)
    if is_odd is None:
        half = exponent * 0.5
        is_odd = is_whole & half.op(math.Trunc).differs(half)
    result = is_odd.choose(result.with_sign_of(base), result)
    is_undefined = base.compare("uno", exponent) | ((base < 0) & (base > -inf) & ~is_whole)
    return (exponent.equals(0) | base.equals(1)).choose(1, is_undefined.choose(nan, result))


def _saturation(x: Term) -> float:
    """Return the bound beyond which adding 1 to `exp(x)` changes nothing."""
    return (MANTISSA_BITS[x.element] + 4) * LN2


def _reduce(x: Term) -> tuple[Term, Term]:
    """Return `x` as a rest within ln(2) / 2 of zero, and a whole number of ln(2)."""
    whole, exponent = nearest_integer(x, 1 / LN2)
    high, low = _LN2_PARTS[x.element]
    return whole.fma(-low, whole.fma(-high, x)), exponent


def _expm1_near_zero(x: Term) -> Term:
    return (x * x).fma(x.polynomial(polynomials.EXP), x)


def _power_of_two(exponent: Term, type: Scalar) -> Term:
    return ((exponent + EXPONENT_BIAS[type]) << MANTISSA_BITS[type]).as_float(type)


def _scale(x: Term, exponent: Term) -> Term:
    """Return `x * 2**exponent` in two steps, so that it can overflow or be subnormal."""
    both = exponent + 2 * EXPONENT_BIAS[x.element]
    half = both >> 1
    first, second = (part << MANTISSA_BITS[x.element] for part in (half, both - half))
    return x * first.as_float(x.element) * second.as_float(x.element)


def _head(x: Term) -> Term:
    """Return the upper half of the digits. The product of two heads is exact."""
    return (x.bits & -1 << MANTISSA_BITS[x.element] // 2 + 1).as_float(x.element)


def _decompose(x: Term) -> tuple[Term, Term]:
    """Return a positive `x` as `2**exponent * (1 + fraction)`, with the fraction as small as can
    be.
    """
    type, mantissa = x.element, MANTISSA_BITS[x.element]
    is_subnormal = x < 2.0 ** (1 - EXPONENT_BIAS[type])
    bits = is_subnormal.choose(x * 2.0**mantissa, x).bits
    exponent = (bits - bits_of(sqrt(0.5), type)) >> mantissa
    fraction = (bits - (exponent << mantissa)).as_float(type) - 1
    return exponent.cast(arith.SIToFP, type) - is_subnormal.choose(x.like(mantissa), 0), fraction


def _log1p_near_zero(x: Term) -> Term:
    """Return `log(1 + x)` as `2 atanh(s)`, arranged so that the rounding of `s` reaches only the
    small terms.
    """
    s = x / (x + 2)
    square = s * s
    return s.fma(square.fma(square.polynomial(polynomials.LOG), -x), x)


def _log_specials(x: Term, result: Term) -> Term:
    return (x > 0).choose((x < inf).choose(result, x), x.equals(0).choose(x.like(-inf), nan))


def _precise_log(x: Term) -> tuple[Term, Term]:
    """Return the logarithm as a head and what remains, which together have spare digits."""
    exponent, fraction = _decompose(x)
    divisor = _head(fraction + 2)
    divisor_rest = fraction - (divisor - 2)
    s = fraction / (fraction + 2)
    head = _head(s)
    tail = ((fraction - head * divisor) - head * divisor_rest) / (fraction + 2)
    square = head.fma(head, tail * (head + s))
    series = (square * square.polynomial(polynomials.LOG)).fma(s, tail * 2)
    high, low = _LN2_PARTS[x.element]
    whole, small = exponent * high, exponent.fma(low, series)
    total = _head(whole + head * 2 + small)
    return total, ((whole - total) + head * 2) + small
