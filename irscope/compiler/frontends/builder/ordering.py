"""What depends on the order of elements along an axis: scans, sorts and the top k."""

import math
from collections.abc import Callable, Sequence

from irscope.compiler.frontends.builder.arithmetic import (
    add,
    count_leading_zeros,
    fmin,
    maximum,
    minimum,
    not_equal,
    where,
)
from irscope.compiler.frontends.builder.array import Array, Operand
from irscope.compiler.frontends.builder.control import for_loop
from irscope.compiler.frontends.builder.dtypes import extremes, widened
from irscope.compiler.frontends.builder.functions import is_nan
from irscope.compiler.frontends.builder.imperative import Buffer, grid, looped, uninitialized
from irscope.compiler.frontends.builder.indexing import take_along_axis, to_size
from irscope.compiler.frontends.builder.loops import iota
from irscope.compiler.frontends.builder.mapping import elementwise
from irscope.compiler.frontends.builder.reductions import accumulate, arg_extreme
from irscope.compiler.frontends.builder.shapes import (
    broadcast,
    broadcast_in_dim,
    expand_dims,
    flatten,
    move_axis,
    replaced,
    split_axis,
)
from irscope.compiler.frontends.builder.sizes import Size
from irscope.compiler.frontends.builder.slicing import flip, narrow, pad, select
from irscope.ir.types import I32, I64, INDEX, Scalar

Precedes = Callable[[Sequence[Array], Sequence[Array]], Array]
"""Whether the first elements, one from each array, belong strictly before the second."""

MAX_SCAN_LENGTH = 2048
"""Longer ones are done in blocks, which run at once and gather less rounding error."""

_FEW = 16
"""A top k of at most one element in this many is found without sorting them all."""

_RUN = 32
"""Runs this long are sorted by counting; longer ones by merging them."""


def scan(
    combine: Callable[[Array, Array], Array],
    x: Array,
    initial: Operand,
    axis: int,
    *,
    reverse: bool = False,
    exclusive: bool = False,
) -> Array:
    """The running values of a reduction. `combine` is associative, and `initial` its identity."""
    tb, axis, wide = x.builder, x.axis(axis), widened(x.dtype)
    size, start = x.shape[axis], tb.scalar(initial, wide)
    if isinstance(size, int) and size > MAX_SCAN_LENGTH:
        rows = move_axis(flip(x, axis) if reverse else x, axis, -1).astype(wide)
        made = move_axis(
            _scan_in_blocks(combine, rows, start, exclusive, math.isqrt(size)), -1, axis
        )
        return (flip(made, axis) if reverse else made).astype(x.dtype)

    def body(output: Buffer) -> None:
        with grid(tb, replaced(x.shape, axis, 1)) as at:

            def step(counter: Array, before: Array) -> list[Array]:
                at[axis] = size - 1 - counter if reverse else counter
                after = combine(before, x.at(*at).astype(wide))
                output[at] = (before if exclusive else after).astype(x.dtype)
                return [after]

            for_loop(tb, size, [start], step)

    return looped("scan", [uninitialized(x)], body)[0]


def _scan_in_blocks(
    combine: Callable[[Array, Array], Array], x: Array, start: Array, exclusive: bool, width: int
) -> Array:
    zeros = [0] * (x.rank - 1)
    blocks = split_axis(pad(x, [*zeros, 0], [*zeros, -x.shape[-1] % width], start), -1, [-1, width])
    within = scan(combine, blocks, start, -1, exclusive=exclusive)
    totals = select(within, -1, -1)
    if exclusive:
        (totals,) = elementwise(combine, totals, select(blocks, -1, -1))
    before = expand_dims(scan(combine, totals, start, -1, exclusive=True), -1)
    return narrow(flatten(elementwise(combine, before, within)[0], -2), -1, 0, x.shape[-1])


def cumulative_sum(x: Array, axis: int, *, reverse: bool = False, exclusive: bool = False) -> Array:
    return scan(add, x, 0, axis, reverse=reverse, exclusive=exclusive)


def sort_by(precedes: Precedes, arrays: Sequence[Array], axis: int) -> list[Array]:
    """A stable sort of arrays together. In each pass every element finds its own place."""
    arrays = broadcast(*arrays)
    tb, axis = arrays[0].builder, arrays[0].axis(axis)
    size = arrays[0].shape[axis]
    runs = _permute(arrays, axis, lambda row, at: _place_in_run(precedes, row, at, size))
    if isinstance(size, int) and size <= _RUN:
        return runs
    last_run = maximum(tb.scalar(size - 1, I64), 0) / _RUN

    def merge(level: Array, *runs: Array) -> list[Array]:
        steps = level + _RUN.bit_length()
        return _permute(runs, axis, lambda row, at: _place_in_merge(precedes, row, at, size, steps))

    return for_loop(tb, to_size(64 - count_leading_zeros(last_run)), runs, merge)


Row = Callable[[Array], list[Array]]
"""The elements at a position along the axis being sorted."""


def _permute(
    arrays: Sequence[Array], axis: int, place: Callable[[Row, Array], Array]
) -> list[Array]:
    def body(*outputs: Buffer) -> None:
        with grid(arrays[0].builder, arrays[0].shape) as at:

            def row(position: Array) -> list[Array]:
                return [x.at(*at[:axis], position, *at[axis + 1 :]) for x in arrays]

            target = [*at[:axis], place(row, at[axis]), *at[axis + 1 :]]
            for output, scalar in zip(outputs, row(at[axis])):
                output[target] = scalar

    # Starting from a copy, an order that contradicts itself still leaves no element unwritten.
    return looped("sort", arrays, body, in_bounds=True)


def _goes_first(precedes: Precedes, other: list[Array], own: list[Array], is_later: Array) -> Array:
    """Both elements of a pair ask the same question, so they agree even about ties."""
    later = [where(is_later, theirs, ours) for theirs, ours in zip(other, own)]
    earlier = [where(is_later, ours, theirs) for theirs, ours in zip(other, own)]
    return precedes(later, earlier) ^ ~is_later


def _place_in_run(precedes: Precedes, row: Row, at: Array, size: Size) -> Array:
    start, own = at & -_RUN, row(at)

    def count(offset: Array, place: Array) -> list[Array]:
        other = start + offset
        ahead = _goes_first(precedes, row(other), own, other > at) & not_equal(other, at)
        return [where(ahead, place + 1, place)]

    return for_loop(at.builder, minimum(size - start, _RUN), [start], count)[0]


def _place_in_merge(precedes: Precedes, row: Row, at: Array, size: Size, steps: Array) -> Array:
    """A binary search of the neighbouring run, whose length has `steps` binary digits."""
    tb, own = at.builder, row(at)
    width = tb.scalar(1, INDEX) << steps - 1
    start = at & -width
    theirs = start ^ width
    length = minimum(size - theirs, width)

    def halve(_: Array, ahead: Array, stride: Array) -> list[Array]:
        other = row(minimum(theirs + ahead + stride, size) - 1)
        further = (ahead + stride <= length) & _goes_first(precedes, other, own, theirs > start)
        return [where(further, ahead + stride, ahead), stride / 2]

    ahead, _ = for_loop(tb, steps, [tb.scalar(0, INDEX), width], halve)
    return minimum(start, theirs) + at - start + ahead


def positions(x: Array, axis: int, dtype: Scalar = I64) -> Array:
    """Each element's position along an axis."""
    return broadcast_in_dim(iota(x.builder, x.shape[axis], dtype), x.shape, [x.axis(axis)])


def sort(
    x: Array, axis: int = -1, *, descending: bool = False, dtype: Scalar = I64
) -> tuple[Array, Array]:
    """The sorted values, and where each was. It is stable, and NaN is the greatest."""

    def precedes(first: Sequence[Array], second: Sequence[Array]) -> Array:
        return _is_ahead(first[0], second[0], descending)

    counted = I32 if isinstance(size := x.shape[axis], int) and size < 2**31 else dtype
    values, places = sort_by(precedes, [x, positions(x, axis, counted)], axis)
    return values, places.astype(dtype)


def top_k(
    x: Array, k: Size, axis: int = -1, *, largest: bool = True, dtype: Scalar = I64
) -> tuple[Array, Array]:
    if k == 1:
        return arg_extreme(x, axis, largest=largest, keepdims=True, dtype=dtype)
    size = x.shape[axis]
    if isinstance(size, int) and isinstance(k, int) and 0 < _FEW * k <= size < 2**30:
        found = _among_best_blocks(move_axis(x, axis, -1), k, math.isqrt(size // k), largest)
        values, places = (move_axis(each, -1, axis) for each in found)
    else:
        values, places = sort(x, axis, descending=largest, dtype=dtype)
    return narrow(values, axis, 0, k), narrow(places, axis, 0, k).astype(dtype)


def _among_best_blocks(x: Array, k: int, width: int, largest: bool) -> list[Array]:
    """The top k are within the k blocks whose best elements are best, so only those are sorted."""
    worst = math.nan if x.is_float and not largest else extremes(x.dtype)[not largest]
    zeros = [0] * (x.rank - 1)
    x = pad(x, [*zeros, 0], [*zeros, -x.shape[-1] % width], worst)
    best = accumulate(maximum if largest else fmin, split_axis(x, -1, [-1, width]), worst, -1)
    _, blocks = top_k(best, k, largest=largest, dtype=I32)
    places = flatten(expand_dims(blocks, -1) * width + iota(x.builder, width, I32), -2)

    def precedes(first: Sequence[Array], second: Sequence[Array]) -> Array:
        earlier = (first[1] < second[1]) & ~_is_ahead(second[0], first[0], largest)
        return _is_ahead(first[0], second[0], largest) | earlier

    return sort_by(precedes, [take_along_axis(x, places, -1, "clamp"), places], -1)


def _is_ahead(first: Array, second: Array, descending: bool) -> Array:
    low, high = (second, first) if descending else (first, second)
    return (low < high) | (is_nan(high) & ~is_nan(low)) if low.is_float else low < high
