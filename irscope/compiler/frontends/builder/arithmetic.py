"""Arithmetic, comparison and bit operations. Operands broadcast, and must be of one type."""

import operator
from collections.abc import Callable
from math import inf
from typing import Any

from irscope.compiler.frontends.builder import sizes
from irscope.compiler.frontends.builder.array import Array, MismatchError
from irscope.compiler.frontends.builder.casts import bitcast, imag, make_complex, real
from irscope.compiler.frontends.builder.dtypes import is_unsigned
from irscope.compiler.frontends.builder.mapping import Function, pointwise, same_dtype
from irscope.compiler.frontends.builder.sizes import Size, at_most, is_natural
from irscope.compiler.generics.polynomials import Dim
from irscope.ir.core import Op
from irscope.ir.dialects import arith, math
from irscope.ir.types import I1, Integer

OpClass = type[Op] | None


def _sizes(*scalars: Array) -> list[Size] | None:
    """Return the scalars as sizes, if they are and one is dynamic."""
    known = [part for x in scalars if isinstance(part := x.parts[0], int | Dim)]
    dynamic = len(known) == len(scalars) and Dim in map(type, known)
    return known if dynamic and not is_unsigned(scalars[0].dtype) else None


def _by_kind(
    floats: OpClass,
    signed: OpClass,
    unsigned: OpClass = None,
    bools: OpClass = None,
    *,
    on_sizes: Callable[..., Size] | None = None,
    on_complex: Function | None = None,
) -> Function:
    """Return a function that picks an op by type. Bool defaults to unsigned, and that to signed."""

    def apply(*scalars: Array) -> Array:
        same_dtype(*scalars)
        first = scalars[0]
        if first.is_complex and on_complex:
            return on_complex(*scalars)
        if on_sizes and (known := _sizes(*scalars)):
            return first.builder.full((), on_sizes(*known), first.dtype)
        chosen = floats if first.is_float else signed if first.is_integer else None
        if is_unsigned(first.dtype):
            chosen = (first.dtype is I1 and bools) or unsigned or signed
        if chosen is None:
            raise MismatchError(f"does not work on {first.dtype}")
        return first.builder.emit(chosen, *scalars)

    return pointwise(apply)


def _by_parts(function: Callable[..., Any]) -> Function:
    return lambda *zs: make_complex(function(*map(real, zs)), function(*map(imag, zs)))


def _complex_product(x: Array, y: Array) -> Array:
    a, b, c, d = real(x), imag(x), real(y), imag(y)
    return make_complex(a * c - b * d, a * d + b * c)


def _complex_quotient(x: Array, y: Array) -> Array:
    """Return `x / y`, scaled by the larger part of `y` so that no square overflows."""
    scale = maximum(abs(real(y)), abs(imag(y)))
    a, b, c, d = real(x), imag(x), real(y) / scale, imag(y) / scale
    norm = (c * c + d * d) * scale
    quotient = make_complex((a * c + b * d) / norm, (b * c - a * d) / norm)
    return where(equal(scale, 0), make_complex(a / scale, b / scale), quotient)


add = _by_kind(
    arith.AddF,
    arith.AddI,
    None,
    arith.OrI,
    on_sizes=operator.add,
    on_complex=_by_parts(operator.add),
)
subtract = _by_kind(
    arith.SubF, arith.SubI, on_sizes=operator.sub, on_complex=_by_parts(operator.sub)
)
multiply = _by_kind(
    arith.MulF, arith.MulI, None, arith.AndI, on_sizes=operator.mul, on_complex=_complex_product
)
maximum = _by_kind(
    arith.MaximumF,
    arith.MaxSI,
    arith.MaxUI,
    arith.OrI,
    on_sizes=sizes.larger,
    on_complex=lambda x, y: where(x > y, x, y),
)
minimum = _by_kind(
    arith.MinimumF,
    arith.MinSI,
    arith.MinUI,
    arith.AndI,
    on_sizes=sizes.smaller,
    on_complex=lambda x, y: where(x < y, x, y),
)
fmax = _by_kind(arith.MaxNumF, arith.MaxSI, arith.MaxUI)
fmin = _by_kind(arith.MinNumF, arith.MinSI, arith.MinUI)
bitwise_and = _by_kind(None, arith.AndI)
bitwise_or = _by_kind(None, arith.OrI)
bitwise_xor = _by_kind(None, arith.XOrI)
count_ones = _by_kind(None, math.CountOnes)
count_leading_zeros = _by_kind(None, math.CountLeadingZeros)
copysign = _by_kind(math.CopySign, None)
_divide = _by_kind(arith.DivF, arith.DivSI, arith.DivUI, on_complex=_complex_quotient)
_remainder = _by_kind(arith.RemF, arith.RemSI, arith.RemUI)
_floor = _by_kind(math.Floor, None)
_sqrt = _by_kind(math.Sqrt, None)


@pointwise
def where(condition: Array, x: Array, y: Array) -> Array:
    same_dtype(x, y)
    if condition.dtype is not I1:
        raise MismatchError(f"needs a condition of i1, not of {condition.dtype}")
    if condition.literal is not None:
        return x if condition.literal else y
    if x.is_complex:
        return _by_parts(lambda a, b: where(condition, a, b))(x, y)
    return x.builder.emit(arith.Select, condition, x, y)


@pointwise
def compare(x: Array, y: Array, *, order: str) -> Array:
    """Compare by `order`: eq, ne, lt, le, gt or ge. Complex numbers go by real part first."""
    same_dtype(x, y)
    tb = x.builder
    if x.is_complex:
        first, second = (compare(part(x), part(y), order=order) for part in (real, imag))
        return where(equal(real(x), real(y)), second, first)
    if x.is_float:
        return tb.emit(
            arith.CmpF, x, y, dtype=I1, predicate="une" if order == "ne" else f"o{order}"
        )
    if (known := _sizes(x, y)) and (
        answer := _compare_sizes(known[0], known[1], order)
    ) is not None:
        return tb.full((), answer, I1)
    sign = "" if order in ("eq", "ne") else "u" if is_unsigned(x.dtype) else "s"
    return tb.emit(arith.CmpI, x, y, dtype=I1, predicate=sign + order)


def _compare_sizes(x: Size, y: Size, order: str) -> bool | None:
    if order in ("eq", "ne"):
        differ = at_most(x, y) is False or at_most(y, x) is False
        return (order == "ne") == differ if differ or x == y else None
    low, high = (x, y) if order[0] == "l" else (y, x)
    return at_most(low + (order[1] == "t"), high)


def equal(x: Any, y: Any) -> Array:
    return compare(x, y, order="eq")


def not_equal(x: Any, y: Any) -> Array:
    return compare(x, y, order="ne")


@pointwise
def ordered_bits(x: Array) -> Array:
    """Return an integer that sorts in IEEE's total order: -NaN, -inf, -0, 0, inf, NaN."""
    if not x.is_float:
        return x
    bits = bitcast(x, Integer(x.dtype.bits))
    return where(bits < 0, bits ^ (1 << x.dtype.bits - 1) - 1, bits)


@pointwise
def clamp(x: Array, low: Array, high: Array) -> Array:
    return minimum(maximum(x, low), high)


@pointwise
def negative(x: Array) -> Array:
    if x.is_complex:
        return _by_parts(negative)(x)
    return x.builder.emit(arith.NegF, x) if x.is_float else 0 - x


@pointwise
def absolute(x: Array) -> Array:
    if x.is_complex:
        return hypot(real(x), imag(x))
    if is_unsigned(x.dtype) or ((known := _sizes(x)) and is_natural(known[0])):
        return x
    return x.builder.emit(math.AbsF if x.is_float else math.AbsI, x)


@pointwise
def hypot(x: Array, y: Array) -> Array:
    large, small = maximum(abs(x), abs(y)), minimum(abs(x), abs(y))
    ratio = where(equal(large, small), 1, small / large)
    # As in C, an infinite side decides even beside a NaN.
    return where(equal(fmax(abs(x), abs(y)), inf), inf, large * _sqrt(1 + ratio * ratio))


@pointwise
def sign(x: Array) -> Array:
    """Return the sign of `x`. Zeros and NaN stay as they are."""
    if x.is_complex:
        size = abs(x)
        return where(equal(size, 0), x, make_complex(real(x) / size, imag(x) / size))
    if x.is_float:
        return where(abs(x) > 0, copysign(1, x), x)
    return minimum(x, 1) if is_unsigned(x.dtype) else clamp(x, -1, 1)


@pointwise
def divide(x: Array, y: Array) -> Array:
    """Return `x / y`. Integers round towards zero, and give all ones for a divisor of zero."""
    if (known := _sizes(x, y)) and all(map(is_natural, known)) and known[1] != 0:
        return x.builder.full((), known[0] // known[1], x.dtype)
    if not x.is_integer or y.literal not in (None, 0, -1):
        return _divide(x, y)
    quotient = _divide(x, _harmless(y))
    if not is_unsigned(x.dtype):
        quotient = where(equal(y, -1), -x, quotient)
    return where(equal(y, 0), -1, quotient)


@pointwise
def remainder(x: Array, y: Array) -> Array:
    """Return the remainder with the sign of `x`. An integer divisor of zero leaves `x`."""
    if (known := _sizes(x, y)) and all(map(is_natural, known)) and known[1] != 0:
        return x.builder.full((), known[0] % known[1], x.dtype)
    if not x.is_integer or y.literal not in (None, 0, -1):
        return _remainder(x, y)
    return where(equal(y, 0), x, _remainder(x, _harmless(y)))


def _harmless(divisor: Array) -> Array:
    """Return the divisor, with 1 in place of the values that could trap."""
    if is_unsigned(divisor.dtype):
        return maximum(divisor, 1)
    return where(equal(divisor, 0) | equal(divisor, -1), 1, divisor)


@pointwise
def modulo(x: Array, y: Array) -> Array:
    """Return the remainder with the sign of `y`, as Python's `%` does."""
    rest = remainder(x, y)
    return where(_rounds_up(rest, y), rest + y, rest)


@pointwise
def floor_divide(x: Array, y: Array) -> Array:
    rest = remainder(x, y)
    if x.is_integer:
        return x / y - _rounds_up(rest, y).astype(x.dtype)
    # `floor(x / y)` alone is one too many where the quotient rounds up to an integer.
    whole = _floor((x - rest) / y + 0.5) - _rounds_up(rest, y).astype(x.dtype)
    return where(equal(y, 0), x / y, whole)


def _rounds_up(rest: Array, divisor: Array) -> Array:
    return not_equal(rest, 0) & ((rest < 0) ^ (divisor < 0))


def _shift(op_class: type[Op], x: Array, amount: Array) -> Array:
    """Shift `x`. An amount of the width or more, or a negative one, shifts everything out."""
    same_dtype(x, amount)
    if not x.is_integer:
        raise MismatchError(f"does not work on {x.dtype}")
    tb, last = x.builder, x.builder.scalar(x.dtype.bits - 1, x.dtype)
    shifted = tb.emit(op_class, x, tb.emit(arith.MinUI, amount, last))
    if op_class is arith.ShRSI:
        return shifted
    return where(tb.emit(arith.CmpI, amount, last, dtype=I1, predicate="ule"), shifted, 0)


@pointwise
def shift_left(x: Array, amount: Array) -> Array:
    return _shift(arith.ShLI, x, amount)


@pointwise
def shift_right(x: Array, amount: Array, *, logical: bool | None = None) -> Array:
    """Shift right: by default logically for unsigned types, and arithmetically for the rest."""
    fills_zeros = is_unsigned(x.dtype) if logical is None else logical
    return _shift(arith.ShRUI if fills_zeros else arith.ShRSI, x, amount)
