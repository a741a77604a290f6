"""Windows of arrays: slices, updates, joins and padding."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from irscope.compiler.frontends.builder.arithmetic import clamp, minimum
from irscope.compiler.frontends.builder.array import MAX_ITEMS, Array, MismatchError, Operand
from irscope.compiler.frontends.builder.builder import TensorBuilder
from irscope.compiler.frontends.builder.dtypes import storage
from irscope.compiler.frontends.builder.loops import (
    Access,
    generate,
    generic_op,
    regrouped,
    tensors_of,
)
from irscope.compiler.frontends.builder.mapping import same_dtype
from irscope.compiler.frontends.builder.shapes import axes_of, expand_dims, replaced, squeeze, view
from irscope.compiler.frontends.builder.sizes import (
    Size,
    at_most,
    ceil_div,
    is_natural,
    larger,
    smaller,
    static,
)
from irscope.ir.affine import dim
from irscope.ir.core import Block, Value
from irscope.ir.dialects import tensor
from irscope.ir.types import INDEX, Tensor

PadMode = Literal["edge", "reflect", "wrap"]


def window(
    x: Array, starts: Sequence[Size], sizes: Sequence[Size], steps: Sequence[Size] | None = None
) -> Array:
    """Return the part of `x` of that shape, which must lie within it. Steps are positive."""
    tb, steps = x.builder, steps or [1] * x.rank
    _check_window(x, starts, sizes, steps)
    if x.is_uniform or (tuple(sizes) == x.shape and not any(starts) and set(steps) == {1}):
        return view(x, sizes, range(x.rank))
    if 0 in sizes:
        return tb.full(sizes, 0, x.dtype)
    if (items := x.items) is not None and (cuts := _python_slices(starts, sizes, steps)):
        return tb.table(items[cuts], x.dtype)
    groups, fields = _window_fields(tb, starts, sizes, steps)
    type = Tensor(static(sizes), storage(x.dtype))
    values = [tb.rw(tensor.ExtractSlice, v, *groups, type=type, **fields) for v in tensors_of(x)]
    return regrouped(values, [x], sizes)[0]


def update(
    x: Array, part: Array, starts: Sequence[Size], steps: Sequence[Size] | None = None
) -> Array:
    """Return `x` with `part` written over one of its windows."""
    tb, steps = x.builder, steps or [1] * x.rank
    same_dtype(x, part)
    _check_window(x, starts, part.shape, steps)
    if 0 in part.shape or part.shape == x.shape:
        return x if 0 in part.shape else part
    items, new = x.items, part.items
    if (
        items is not None
        and new is not None
        and (cuts := _python_slices(starts, part.shape, steps))
    ):
        items = items.copy()
        items[cuts] = new
        return tb.table(items, x.dtype)
    groups, fields = _window_fields(tb, starts, part.shape, steps)
    pairs = zip(tensors_of(part), tensors_of(x))
    values = [tb.rw(tensor.InsertSlice, *pair, *groups, **fields) for pair in pairs]
    return regrouped(values, [x])[0]


def narrow(x: Array, axis: int, start: Size, size: Size, step: Size = 1) -> Array:
    """Return a window along one axis."""
    axis = x.axis(axis)
    starts, steps = replaced([0] * x.rank, axis, start), replaced([1] * x.rank, axis, step)
    return window(x, starts, replaced(x.shape, axis, size), steps)


def from_the_end(position: Size, size: Size) -> Size:
    """Return a position counted from the front. A negative one counts from the end."""
    if is_natural(position):
        return position
    # -1 where it is negative, and 0 elsewhere.
    return position - size * (-1 if at_most(position, -1) else larger(smaller(position, 0), -1))


def slice_bounds(
    size: Size, start: Size | None, stop: Size | None, step: Size = 1
) -> tuple[Size, Size]:
    """Return the first position and count of `[start:stop:step]`. A dynamic step is positive."""
    back = isinstance(step, int) and step < 0

    def bound(position: Size | None, at_far_end: bool) -> Size:
        low, high = (-1, size - 1) if back else (0, size)
        if position is None or (isinstance(position, int) and abs(position) >= 2**62):
            return high if (at_far_end if position is None else position > 0) else low
        return smaller(larger(from_the_end(position, size), low), high)

    first, last = bound(start, back), bound(stop, not back)
    span, stride = (first - last, -step) if back else (last - first, step)
    return first, ceil_div(larger(span, 0), stride)


def slice_axis(x: Array, axis: int, start: Size | None, stop: Size | None, step: Size = 1) -> Array:
    """Return Python's `[start:stop:step]` along one axis."""
    first, count = slice_bounds(x.shape[x.axis(axis)], start, stop, step)
    if isinstance(step, int) and step < 0:
        return flip(narrow(x, axis, first + (count - 1) * step, count, -step), axis)
    return narrow(x, axis, first, count, step)


def select(x: Array, axis: int, position: Size) -> Array:
    """Return `x` at one position of an axis, which goes. A negative one counts from the end."""
    position = from_the_end(position, x.shape[x.axis(axis)])
    return squeeze(narrow(x, axis, position, 1), axis)


def split(x: Array, axis: int, sizes: Sequence[Size]) -> list[Array]:
    return [narrow(x, axis, sum(sizes[:number]), size) for number, size in enumerate(sizes)]


def flip(x: Array, axes: int | Sequence[int]) -> Array:
    tb, flipped = x.builder, [n for n in axes_of(x, axes) if n in x.reads and x.shape[n] != 1]
    if not flipped:
        return x
    if (items := x.items) is not None:
        return tb.table(np.flip(items, tuple(flipped)), x.dtype)
    lasts = {axis: size - 1 for axis in flipped if isinstance(size := x.shape[axis], int)}
    if len(lasts) == len(flipped):
        indices = [lasts[n] - dim(n) if n in lasts else dim(n) for n in range(x.rank)]
        return generic_op(tb, x.shape, [Access(x, indices)], lambda scalar: scalar)[0]

    def mirrored(*at: Array) -> Array:
        return x.at(*(x.shape[n] - 1 - i if n in flipped else i for n, i in enumerate(at)))

    return generate(tb, x.shape, mirrored)


def concatenate(arrays: Sequence[Array], axis: int = 0) -> Array:
    first, tb = arrays[0], arrays[0].builder
    same_dtype(*arrays)
    axis, shape = first.axis(axis), list(first.shape)
    for x in arrays[1:]:
        if x.rank != first.rank:
            raise MismatchError(f"cannot join {first.type} and {x.type}")
        for n, size in enumerate(x.shape):
            shape[n] = shape[n] + size if n == axis else tb.same_size(shape[n], size)
    arrays = [x for x in arrays if x.shape[axis] != 0] or [first]
    if len(arrays) == 1:
        return arrays[0]
    tables = [items for x in arrays if (items := x.items) is not None]
    if len(tables) == len(arrays) and sum(table.size for table in tables) <= MAX_ITEMS:
        return tb.table(np.concatenate(tables, axis), first.dtype)
    type = Tensor(static(shape), storage(first.dtype))
    planes = zip(*(tensors_of(x, replaced(shape, axis, x.shape[axis])) for x in arrays))
    values = [tb.rw(tensor.Concat, plane, axis=axis, type=type) for plane in planes]
    return regrouped(values, [first], shape)[0]


def stack(arrays: Sequence[Array], axis: int = 0) -> Array:
    return concatenate([expand_dims(x, axis) for x in arrays], axis)


def pad(
    x: Array,
    low: Sequence[Size],
    high: Sequence[Size],
    value: Operand = 0,
    interior: Sequence[Size] | None = None,
) -> Array:
    """Pad with a value. `interior` goes between neighbours; a negative amount at an edge cuts."""
    fill = x.builder.scalar(value, x.dtype)
    if not len(low) == len(high) == len(interior or low) == x.rank:
        raise MismatchError(f"needs amounts of padding for each axis of {x.type}")
    if interior and any(interior):
        spread = [larger(n + (n - 1) * gap, 0) for n, gap in zip(x.shape, interior)]
        x = update(
            view(fill, spread, [None] * fill.rank), x, [0] * x.rank, [gap + 1 for gap in interior]
        )
    shape = [before + size + after for before, size, after in zip(low, x.shape, high)]
    before, after = [larger(n, 0) for n in low], [larger(n, 0) for n in high]
    if any(before) or any(after):
        x = _pad_edges(x, before, after, fill)
    return window(x, [grown - wanted for grown, wanted in zip(before, low)], shape)


def _pad_edges(x: Array, low: list[Size], high: list[Size], fill: Array) -> Array:
    tb, shape = x.builder, [before + n + after for before, n, after in zip(low, x.shape, high)]
    if fill.in_tensor or 0 in x.shape:
        return update(view(fill, shape, [None] * fill.rank), x, low)
    type, values = Tensor(static(shape), storage(x.dtype)), []
    for source, part in zip(tensors_of(x), fill.parts):
        body, scalar = Block([INDEX] * x.rank), tb.item(part, x.dtype)
        with tb.rw.inside(body):
            tb.rw.create(tensor.Yield, [scalar])
        amounts = tb.dynamic(low), tb.dynamic(high)
        fields = {"static_low": static(low), "static_high": static(high)}
        values.append(tb.rw(tensor.Pad, source, *amounts, type=type, regions=[body], **fields))
    return regrouped(values, [x], shape)[0]


def pad_from_within(x: Array, low: Sequence[Size], high: Sequence[Size], mode: PadMode) -> Array:
    """Pad with `x`'s own elements, as `numpy.pad` does."""

    def source(index: Array, axis: int) -> Array:
        size, shifted = x.shape[axis], index - low[axis]
        if low[axis] == high[axis] == 0:
            return index
        if mode == "reflect":
            period = larger(2 * size - 2, 1)
            return minimum(shifted % period, period - shifted % period)
        return clamp(shifted, 0, size - 1) if mode == "edge" else shifted % size

    shape = [before + size + after for before, size, after in zip(low, x.shape, high)]
    return generate(x.builder, shape, lambda *at: x.at(*map(source, at, range(x.rank))))


def _check_window(
    x: Array, starts: Sequence[Size], sizes: Sequence[Size], steps: Sequence[Size]
) -> None:
    if not len(starts) == len(sizes) == len(steps) == x.rank:
        raise MismatchError(f"needs a window with the {x.rank} axes of {x.type}")
    for axis, (start, size, step) in enumerate(zip(starts, sizes, steps)):
        limits = (0, size), (1, step), (0, start), (start + (size - 1) * step + 1, x.shape[axis])
        if size != 0 and any(at_most(*pair) is False for pair in limits):
            raise MismatchError(f"has a window that is not within axis {axis} of {x.type}")


def _python_slices(
    starts: Sequence[Size], sizes: Sequence[Size], steps: Sequence[Size]
) -> tuple[slice, ...] | None:
    if None in static([*starts, *sizes, *steps]):
        return None
    return tuple(slice(a, a + n * step, step) for a, n, step in zip(starts, sizes, steps))


def _window_fields(
    tb: TensorBuilder, *lists: Sequence[Size]
) -> tuple[list[list[Value]], dict[str, Any]]:
    names = ("static_offsets", "static_sizes", "static_strides")
    return [tb.dynamic(sizes) for sizes in lists], dict(zip(names, map(static, lists)))
