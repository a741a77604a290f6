"""Reductions along axes. `axes` of None means all; narrow floats accumulate in f32."""

from collections.abc import Callable, Sequence

from irscope.compiler.frontends.builder.arithmetic import (
    add,
    divide,
    equal,
    maximum,
    minimum,
    multiply,
    remainder,
    where,
)
from irscope.compiler.frontends.builder.array import Array, Operand
from irscope.compiler.frontends.builder.dtypes import extremes, widened, worst
from irscope.compiler.frontends.builder.functions import is_nan, square
from irscope.compiler.frontends.builder.loops import Access, Body, generic_op, position
from irscope.compiler.frontends.builder.shapes import axes_of, broadcast, expand_dims
from irscope.compiler.frontends.builder.sizes import Size
from irscope.compiler.generics.polynomials import product
from irscope.ir.types import I1, I32, I64, Scalar

Axes = int | Sequence[int] | None


def reduce(
    combine: Body,
    arrays: Sequence[Array],
    initial: Sequence[Array],
    axes: Axes,
    keepdims: bool = False,
) -> list[Array]:
    """Reduce, in any order, by `combine(*accumulators, *elements)`."""
    arrays = broadcast(*arrays)
    first, count = arrays[0], len(arrays)
    gone = sorted(axes_of(first, axes))
    kept = [axis for axis in range(first.rank) if axis not in gone]
    loops = [(kept + gone).index(axis) for axis in range(first.rank)]
    made = generic_op(
        first.builder,
        [first.shape[axis] for axis in kept],
        [Access.along(x, loops) for x in arrays],
        lambda *scalars: combine(*scalars[count:], *scalars[:count]),
        [first.shape[axis] for axis in gone],
        initial,
    )
    return [expand_dims(x, gone) for x in made] if keepdims else made


def accumulate(
    combine: Callable[[Array, Array], Array],
    x: Array,
    initial: Operand,
    axes: Axes,
    keepdims: bool = False,
) -> Array:
    """Reduce one array, and round the result once."""
    wide = widened(x.dtype)
    start = x.builder.scalar(initial, wide)
    (total,) = reduce(lambda a, b: combine(a, b.astype(wide)), [x], [start], axes, keepdims)
    return total.astype(x.dtype)


def reduce_sum(x: Array, axes: Axes = None, keepdims: bool = False) -> Array:
    return accumulate(add, x, 0, axes, keepdims)


def reduce_product(x: Array, axes: Axes = None, keepdims: bool = False) -> Array:
    return accumulate(multiply, x, 1, axes, keepdims)


def reduce_max(x: Array, axes: Axes = None, keepdims: bool = False) -> Array:
    return accumulate(maximum, x, extremes(x.dtype)[0], axes, keepdims)


def reduce_min(x: Array, axes: Axes = None, keepdims: bool = False) -> Array:
    return accumulate(minimum, x, extremes(x.dtype)[1], axes, keepdims)


def reduce_any(x: Array, axes: Axes = None, keepdims: bool = False) -> Array:
    return reduce_max(x.astype(I1), axes, keepdims)


def reduce_all(x: Array, axes: Axes = None, keepdims: bool = False) -> Array:
    return reduce_min(x.astype(I1), axes, keepdims)


def count_along(x: Array, axes: Axes) -> Size:
    return product(x.shape[axis] for axis in axes_of(x, axes))


def mean(x: Array, axes: Axes = None, keepdims: bool = False) -> Array:
    """Return the mean. That of integers is exact, and is rounded towards zero."""
    count = count_along(x, axes)
    if x.is_integer and x.dtype.bits == 64:
        return _mean_of_longs(x, count, axes, keepdims)
    total = reduce_sum(x.astype(I64 if x.is_integer else widened(x.dtype)), axes, keepdims)
    return (total / count).astype(x.dtype)


def _mean_of_longs(x: Array, count: Size, axes: Axes, keepdims: bool) -> Array:
    """Return the mean of i64 from quotients and remainders, since no type holds their sum."""
    quotients, rests = (reduce_sum(part(x, count), axes, keepdims) for part in (divide, remainder))
    whole, rest = quotients + rests / count, remainder(rests, count)
    is_too_high, is_too_low = (whole > 0) & (rest < 0), (whole < 0) & (rest > 0)
    return whole - is_too_high.astype(x.dtype) + is_too_low.astype(x.dtype)


def variance(x: Array, axes: Axes = None, keepdims: bool = False, correction: float = 0) -> Array:
    wide = x.astype(widened(x.dtype))
    centred = wide - mean(wide, axes, True)
    total = reduce_sum(square(abs(centred) if x.is_complex else centred), axes, keepdims)
    freedom = x.builder.scalar(count_along(x, axes), total.dtype)
    spread = total / (maximum(freedom - correction, 0) if correction else freedom)
    return spread if x.is_complex else spread.astype(x.dtype)


def arg_extreme(
    x: Array,
    axis: int,
    *,
    largest: bool,
    last: bool = False,
    keepdims: bool = False,
    dtype: Scalar = I64,
) -> tuple[Array, Array]:
    """Return the extreme and its position. NaN wins; a tie goes to the first unless `last`."""
    tb, size = x.builder, x.shape[x.axis(axis)]
    counted = I32 if isinstance(size, int) and size < 2**31 else I64

    def better(best: Array, best_at: Array, value: Array) -> list[Array]:
        at = position(tb, x.rank - 1).astype(counted)
        beats, ties = value > best if largest else value < best, equal(value, best)
        if x.is_float:
            beats |= is_nan(value) & ~is_nan(best)
            ties |= is_nan(value) & is_nan(best)
        wins = beats | (ties & (at > best_at if last else at < best_at))
        return [where(wins, value, best), where(wins, at, best_at)]

    start = [
        tb.scalar(worst(x.dtype, largest=largest), x.dtype),
        tb.scalar(worst(counted, largest=last), counted),
    ]
    values, places = reduce(better, [x], start, axis, keepdims)
    return values, places.astype(dtype)
