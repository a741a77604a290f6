"""The circular functions and their inverses."""

from fractions import Fraction
from functools import cache
from itertools import pairwise
from math import inf, nan, pi

from irscope.compiler.kernels.passes.legalize import polynomials
from irscope.compiler.kernels.passes.legalize.exponentials import nearest_integer
from irscope.compiler.kernels.passes.legalize.terms import EXPONENT_BIAS, MANTISSA_BITS, Term
from irscope.ir.dialects import arith
from irscope.ir.types import F32, F64, Scalar

_TABLE_BITS = 1280
# Angles under 2 to this power are reduced with float arithmetic alone.
_MODERATE_BITS: dict[Scalar, int] = {F32: 13, F64: 24}


def sin(x: Term) -> Term:
    angle, quadrant = _reduce(abs(x))
    value = _in_quadrant(angle, quadrant)
    return (x.bits < 0).choose(-value, value)


def cos(x: Term) -> Term:
    angle, quadrant = _reduce(abs(x))
    return _in_quadrant(angle, quadrant + 1)


def tan(x: Term) -> Term:
    angle, quadrant = _reduce(abs(x))
    sine, cosine = _near_zero(angle)
    is_even = (quadrant & 1).equals(0)
    value = is_even.choose(sine, -cosine) / is_even.choose(cosine, sine)
    return (x.bits < 0).choose(-value, value)


def atan(x: Term) -> Term:
    size = abs(x)
    is_steep = size > 1
    angle = _atan_to_one(is_steep.choose(1 / size, size))
    return is_steep.choose(pi / 2 - angle, angle).with_sign_of(x)


def atan2(y: Term, x: Term) -> Term:
    rise, run = abs(y), abs(x)
    is_steep = rise > run
    ratio = is_steep.choose(run, rise) / is_steep.choose(rise, run)
    ratio = rise.equals(run).choose(rise.equals(0).choose(rise, 1), ratio)  # zeros and infinities
    angle = _atan_to_one(ratio)
    angle = is_steep.choose(pi / 2 - angle, angle)
    return (x.bits < 0).choose(pi - angle, angle).with_sign_of(y)


def asin(x: Term) -> Term:
    return atan2(x, ((1 - x) * (x + 1)).sqrt())


def acos(x: Term) -> Term:
    return atan2(((1 - x) * (x + 1)).sqrt(), x)


def _atan_to_one(x: Term) -> Term:
    square = x * x
    return (square * x).fma(square.polynomial(polynomials.ATAN), x)


def _near_zero(angle: Term) -> tuple[Term, Term]:
    square = angle * angle
    sine = (square * angle).fma(square.polynomial(polynomials.SIN), angle)
    return sine, square.fma(square.polynomial(polynomials.COS), 1)


def _in_quadrant(angle: Term, quadrant: Term) -> Term:
    value = (quadrant & 1).equals(0).choose(*_near_zero(angle))
    return (quadrant & 2).equals(0).choose(value, -value)


def _reduce(size: Term) -> tuple[Term, Term]:
    """Return an angle within pi / 4 of zero, and the number of right angles modulo 4."""
    whole, quadrant = nearest_integer(size, 2 / pi)
    angle = size
    for part in _right_angle_parts(size.element):
        angle = whole.fma(-part, angle)
    is_large = size > 2.0 ** _MODERATE_BITS[size.element]

    def with_large_lanes() -> list[Term]:
        return [is_large.choose(*pair) for pair in zip(_reduce_large(size), (angle, quadrant))]

    reduced, turns = size.terms.branch(is_large, with_large_lanes, (angle, quadrant))
    return reduced, turns


@cache
def _right_angle_parts(type: Scalar) -> list[float]:
    """Return terms that add up to pi / 2.

    All but the last are short enough to be multiplied exactly.
    """
    digits = MANTISSA_BITS[type] + 1 - _MODERATE_BITS[type]
    rest, parts = Fraction(1 << _TABLE_BITS, polynomials.TWO_OVER_PI), []
    for count in range(1, 5 if type is F32 else 4):
        unit = Fraction(2, 1 << digits * count)
        parts.append(round(rest / unit) * unit)
        rest -= parts[-1]
    return [float(part) for part in (*parts, rest)]


def _reduce_large(size: Term) -> tuple[Term, Term]:
    """Reduce a large angle as Payne and Hanek do: only three words of 2 / pi matter, and the
    exponent says which.
    """
    type, width, mantissa = size.element, size.element.bits, MANTISSA_BITS[size.element]
    digits = size.bits & (1 << mantissa) - 1 | 1 << mantissa
    # Counted from a word of zeros before the point. Earlier bits would only add whole turns.
    first_bit = (size.bits >> mantissa) + (width - EXPONENT_BIAS[type] - mantissa - 2)
    first_word, shift = first_bit >> width.bit_length() - 1, first_bit & width - 1

    words = [digits.like(_table_word(step, width)) for step in range(4)]
    for position in range(1, (EXPONENT_BIAS[type] - mantissa + width) // width + 1):
        is_here = first_word.equals(position)
        words = [
            is_here.choose(_table_word(position + step, width), word)
            for step, word in enumerate(words)
        ]
    first, second, third = (
        word << shift | following.shift_right_unsigned(1).shift_right_unsigned(width - 1 - shift)
        for word, following in pairwise(words)
    )

    low, carried = digits.multiply_extended(third)
    middle, high = digits.multiply_extended(second)
    middle += carried
    high += digits * first + middle.compare("ult", carried).resize(digits.element)

    quadrant = (high + (1 << width - 3)).shift_right_unsigned(width - 2)
    high -= quadrant << width - 2
    sign = high >> width - 1
    fraction = size.like(0)
    for word in (low, middle, high):
        fraction = fraction.fma(2.0**-width, (word ^ sign).cast(arith.UIToFP, type))
    angle = fraction * (pi / 2 * 2.0 ** (2 - width))
    return (size < inf).choose((sign < 0).choose(-angle, angle), nan), quadrant


def _table_word(position: int, width: int) -> int:
    return polynomials.TWO_OVER_PI >> _TABLE_BITS - position * width & (1 << width) - 1
