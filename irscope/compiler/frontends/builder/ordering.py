"""What depends on the order of elements along an axis: scans, sorts and the top k."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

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
from irscope.compiler.frontends.builder.control import for_loop, while_loop
from irscope.compiler.frontends.builder.dtypes import widened, worst
from irscope.compiler.frontends.builder.functions import is_nan
from irscope.compiler.frontends.builder.imperative import Buffer, grid, looped, uninitialized, when
from irscope.compiler.frontends.builder.indexing import take_along_axis, to_size
from irscope.compiler.frontends.builder.loops import iota
from irscope.compiler.frontends.builder.mapping import elementwise
from irscope.compiler.frontends.builder.reductions import accumulate, arg_extreme
from irscope.compiler.frontends.builder.shapes import (
    broadcast,
    broadcast_in_dim,
    broadcast_to,
    expand_dims,
    flatten,
    move_axis,
    replaced,
    split_axis,
)
from irscope.compiler.frontends.builder.sizes import Size, ceil_div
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

_PIECE = 16
"""One thread merges this many elements. It divides `_RUN`, so a piece lies within one pair."""


def scan(
    combine: Callable[[Array, Array], Array],
    x: Array,
    initial: Operand,
    axis: int,
    *,
    reverse: bool = False,
    exclusive: bool = False,
) -> Array:
    """Return a reduction's running values. `combine` is associative, and `initial` is neutral."""
    tb, axis, wide = x.builder, x.axis(axis), widened(x.dtype)
    size, start = x.shape[axis], tb.scalar(initial, wide)
    if isinstance(size, int) and size > MAX_SCAN_LENGTH:
        rows = move_axis(flip(x, axis) if reverse else x, axis, -1).astype(wide)
        made = move_axis(
            _scan_in_blocks(combine, rows, start, exclusive, math.isqrt(size)), -1, axis
        )
        return (flip(made, axis) if reverse else made).astype(x.dtype)
    return scan_in_order(combine, x, start, axis, reverse=reverse, exclusive=exclusive)


def scan_in_order(
    combine: Callable[[Array, Array], Array],
    x: Array,
    start: Array | None,
    axis: int,
    *,
    reverse: bool = False,
    exclusive: bool = False,
) -> Array:
    """Return the running values, with one thread for each row, so `combine` may be any function.

    `start` is a scalar, or has an element for each row. Without one, a row's first element starts.
    """
    tb, size = x.builder, x.shape[axis]

    def body(output: Buffer) -> None:
        with grid(tb, replaced(x.shape, axis, 1)) as at:

            def step(counter: Array, before: Array) -> list[Array]:
                at[axis] = size - 1 - counter if reverse else counter
                after = combine(before, x.at(*at).astype(before.dtype))
                output[at] = (before if exclusive else after).astype(x.dtype)
                return [after]

            if start is not None:
                starts = broadcast_to(start, replaced(x.shape, axis))
                for_loop(tb, size, [starts.at(*at[:axis], *at[axis + 1 :])], step)
                return
            with when(tb.scalar(size, INDEX) > 0):
                at[axis] = tb.scalar(size - 1 if reverse else 0, INDEX)
                first = output[at] = x.at(*at)
                for_loop(tb, size - 1, [first], lambda counter, before: step(counter + 1, before))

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


def cumulative_sum(x: Array, axis: int, *, exclusive: bool = False) -> Array:
    return scan(add, x, 0, axis, exclusive=exclusive)


def sort_by(precedes: Precedes, arrays: Sequence[Array], axis: int) -> list[Array]:
    """Return the arrays, sorted together by a stable merge sort with a dispatch for each level."""
    arrays = broadcast(*arrays)
    tb, axis = arrays[0].builder, arrays[0].axis(axis)
    size = arrays[0].shape[axis]
    runs = _sort_runs(precedes, arrays, axis)
    if isinstance(size, int) and size <= _RUN:
        return runs
    last_run = maximum(tb.scalar(size - 1, I64), 0) / _RUN

    def merge(level: Array, *runs: Array) -> list[Array]:
        return _merge_runs(precedes, runs, axis, tb.scalar(_RUN, INDEX) << level)

    return for_loop(tb, to_size(64 - count_leading_zeros(last_run)), runs, merge)


class _Row(NamedTuple):
    """One line along the axis being sorted, in each of the arrays."""

    arrays: Sequence[Array]
    outputs: Sequence[Buffer]
    at: Sequence[Array]
    axis: int

    def load(self, position: Array) -> list[Array]:
        return [x.at(*self._indices(position)) for x in self.arrays]

    def store(self, position: Array, scalars: Sequence[Array]) -> None:
        for output, scalar in zip(self.outputs, scalars):
            output[self._indices(position)] = scalar

    def _indices(self, position: Array) -> list[Array]:
        return [*self.at[: self.axis], position, *self.at[self.axis + 1 :]]


def _sort_runs(precedes: Precedes, arrays: Sequence[Array], axis: int) -> list[Array]:
    """Sort each run of `_RUN` elements: a thread counts those that go before its own."""
    tb, shape = arrays[0].builder, arrays[0].shape

    def body(*outputs: Buffer) -> None:
        with grid(tb, shape) as at:
            row, own = _Row(arrays, outputs, at, axis), at[axis]
            start, scalars = own & -_RUN, row.load(own)

            def count(offset: Array, place: Array) -> list[Array]:
                other = start + offset
                is_ahead = _goes_first(precedes, row.load(other), scalars, other > own)
                return [where(is_ahead & not_equal(other, own), place + 1, place)]

            (place,) = for_loop(tb, minimum(shape[axis] - start, _RUN), [start], count)
            row.store(place, scalars)

    # Starting from a copy, an order that contradicts itself still leaves no element unwritten.
    return looped("sort", arrays, body, in_bounds=True)


def _goes_first(precedes: Precedes, other: list[Array], own: list[Array], is_later: Array) -> Array:
    """Return whether `other` goes first. Both of a pair ask alike, so they agree about ties."""
    later = [where(is_later, theirs, ours) for theirs, ours in zip(other, own)]
    earlier = [where(is_later, ours, theirs) for theirs, ours in zip(other, own)]
    return precedes(later, earlier) ^ ~is_later


def _merge_runs(precedes: Precedes, runs: Sequence[Array], axis: int, width: Array) -> list[Array]:
    """Merge pairs of sorted runs. Each thread makes one piece of the result."""
    shape = runs[0].shape
    size = shape[axis]

    def body(*outputs: Buffer) -> None:
        with grid(width.builder, replaced(shape, axis, ceil_div(size, _PIECE))) as at:
            row = _Row(runs, outputs, at, axis)
            _merge_piece(precedes, row, at[axis] * _PIECE, width, size)

    return looped("sort", [uninitialized(x) for x in runs], body, in_bounds=True)


def _merge_piece(precedes: Precedes, row: _Row, first: Array, width: Array, size: Size) -> None:
    """Find by bisection where the merge path crosses `first`, and follow it from there."""
    tb, start = first.builder, first & (width * -2)
    middle = minimum(start + width, size)
    stop = minimum(middle + width, size)
    diagonal = first + middle  # The positions of the two runs' heads add up to this.

    def halve(low: Array, high: Array) -> list[Array]:
        left = low + ((high - low) >> 1)
        is_too_far = precedes(row.load(diagonal - left - 1), row.load(left))
        return [where(is_too_far, low, left + 1), where(is_too_far, left, high)]

    def place(offset: Array, left: Array, right: Array) -> list[Array]:
        lefts, rights = (row.load(minimum(head, size - 1)) for head in (left, right))
        takes_right = (left >= middle) | ((right < stop) & precedes(rights, lefts))
        row.store(first + offset, [where(takes_right, *pair) for pair in zip(rights, lefts)])
        return [where(takes_right, left, left + 1), where(takes_right, right + 1, right)]

    bounds = maximum(start, diagonal - stop), minimum(first, middle)
    left, _ = while_loop(tb, bounds, lambda low, high: low < high, halve)
    for_loop(tb, minimum(size - first, _PIECE), [left, diagonal - left], place)


def positions(x: Array, axis: int, dtype: Scalar = I64) -> Array:
    """Return each element's position along an axis."""
    return broadcast_in_dim(iota(x.builder, x.shape[axis], dtype), x.shape, [x.axis(axis)])


def sort(
    x: Array, axis: int = -1, *, descending: bool = False, dtype: Scalar = I64
) -> tuple[Array, Array]:
    """Return the sorted values, and where each was. It is stable, and NaN is the greatest."""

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
    """Sort only the k blocks whose best elements are best, since the top k lie in those."""
    loser = math.nan if x.is_float and not largest else worst(x.dtype, largest=largest)
    zeros = [0] * (x.rank - 1)
    x = pad(x, [*zeros, 0], [*zeros, -x.shape[-1] % width], loser)
    best = accumulate(maximum if largest else fmin, split_axis(x, -1, [-1, width]), loser, -1)
    _, blocks = top_k(best, k, largest=largest, dtype=I32)
    places = flatten(expand_dims(blocks, -1) * width + iota(x.builder, width, I32), -2)

    def precedes(first: Sequence[Array], second: Sequence[Array]) -> Array:
        earlier = (first[1] < second[1]) & ~_is_ahead(second[0], first[0], largest)
        return _is_ahead(first[0], second[0], largest) | earlier

    return sort_by(precedes, [take_along_axis(x, places, -1, "clamp"), places], -1)


def _is_ahead(first: Array, second: Array, descending: bool) -> Array:
    low, high = (second, first) if descending else (first, second)
    return (low < high) | (is_nan(high) & ~is_nan(low)) if low.is_float else low < high
