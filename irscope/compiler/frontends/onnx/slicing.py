"""Slices, joins and padding."""

from itertools import pairwise
from typing import Any

from irscope.compiler.frontends import builder as tn
from irscope.compiler.frontends.builder import Array, Dim, MismatchError, Size
from irscope.compiler.frontends.onnx.operands import Integers, by_axis, sizes_in
from irscope.compiler.frontends.onnx.rules import Node, one_of, rule
from irscope.ir.types import I64

_END = 2**63 - 1
_END_IN_32_BITS = 2**31 - 1


@rule("Slice")
def cut(
    node: Node,
    x: Array,
    starts: Integers,
    ends: Integers,
    axes: Integers = None,
    steps: Integers = None,
) -> Array:
    firsts = sizes_in(starts)
    listed = sizes_in(axes) or list(range(len(firsts)))
    given = firsts, sizes_in(ends), sizes_in(steps) or [1] * len(firsts)
    settings = (
        by_axis(x, listed, each, [rest] * x.rank) for each, rest in zip(given, (0, _END, 1))
    )
    for axis, (start, stop, step) in enumerate(zip(*settings)):
        size = x.shape[axis]
        if step == 0:
            raise MismatchError("has a step of 0")
        if isinstance(step, Dim) or step < 0:
            x = _cut_either_way(x, axis, start, stop, step)
        elif (start, stop, step) != (0, _END, 1):
            first, last = _position(node, start, size), _position(node, stop, size)
            count = tn.ceil_div(last if first == 0 else tn.larger(last - first, 0), step)
            x = tn.narrow(x, axis, first, count, step)
    return x


def _position(node: Node, position: Size, size: Size) -> Size:
    """Return the end of a slice, counted from the front and clamped to 0 and `size`."""
    if isinstance(position, int) and abs(position) >= _END_IN_32_BITS and isinstance(size, Dim):
        return size if position > 0 else 0
    if position in (0, size):
        return position
    if tn.at_most(0, position) or (isinstance(position, Dim) and position in node.tb.extents):
        return tn.smaller(position, size)
    return tn.smaller(tn.larger(tn.from_the_end(position, size), 0), size)


def _cut_either_way(x: Array, axis: int, start: Size, stop: Size, step: Size) -> Array:
    """Slice by a step of either sign. Going back, a start before the first element is that."""
    tb, size = x.builder, x.shape[axis]
    if isinstance(step, int):
        start = tn.larger(tn.from_the_end(start, size), 0)
        return tn.slice_axis(x, axis, start, stop, step)
    start_at, stop_at, stride = (tb.scalar(n, I64) for n in (start, stop, step))
    tn.require(tn.not_equal(stride, 0), "the step of a slice is 0", "shape")
    back = (stride < 0).astype(I64)
    first, last = (
        tn.clamp(tn.where(at < 0, at + size, at), least, size - back)
        for at, least in ((start_at, 0), (stop_at, -back))
    )
    span = tn.maximum((last - first) * (1 - 2 * back), 0)
    count = tn.to_size(tn.where(span > 0, (span - 1) / abs(stride) + 1, 0), natural=True)
    return tn.take(x, tn.iota(tb, count, I64) * stride + first, axis, "clamp")


@rule("Concat")
def concatenate(*arrays: Array, axis: int) -> Array:
    """Join, leaving out empty vectors: exporters write an empty cache so, whatever its rank."""
    return tn.concatenate([x for x in arrays if x.shape != (0,)] or arrays, axis)


def pieces(x: Array, axis: int, sizes: list[Size]) -> list[Array]:
    x.builder.same_size(x.shape[axis], sum(sizes))
    return tn.split(x, axis, sizes)


@rule("Split")
def split(
    node: Node, x: Array, split: Integers = None, *, axis: int = 0, num_outputs: int | None = None
) -> tuple[Array, ...]:
    size, count = x.shape[x.axis(axis)], len(node.op.results)
    most = tn.ceil_div(size, count)
    ends = [*(tn.smaller(most * n, size) for n in range(count)), size]
    even = [stop - start for start, stop in pairwise(ends)]
    return tuple(pieces(x, axis, sizes_in(split) or even))


@rule("Pad")
def pad(
    x: Array, pads: Integers, value: Any = None, axes: Integers = None, *, mode: str = "constant"
) -> Array:
    amounts, listed = sizes_in(pads), sizes_in(axes) or list(range(x.rank))
    halves = amounts[: len(listed)], amounts[len(listed) :]
    low, high = (by_axis(x, listed, half, [0] * x.rank) for half in halves)
    if one_of(mode, "constant edge reflect wrap") == "constant":
        return tn.pad(x, low, high, tn.squeeze(value) if isinstance(value, Array) else value or 0)
    # What a negative amount cuts is not there to be repeated.
    cuts = [[tn.smaller(n, 0) for n in side] for side in (low, high)]
    low, high = ([tn.larger(n, 0) for n in side] for side in (low, high))
    return tn.pad_from_within(tn.pad(x, cuts[0], cuts[1]), low, high, mode)  # type: ignore[arg-type]


@rule("CenterCropPad")
def centre(x: Array, shape: Array, *, axes: list[int] | None = None) -> Array:
    sizes = by_axis(x, axes or range(x.rank), tn.to_sizes(shape, natural=True), x.shape)
    growth = [new - old for new, old in zip(sizes, x.shape)]
    low = [tn.larger(n, 0) // 2 - tn.larger(-n, 0) // 2 for n in growth]
    return tn.pad(x, low, [n - before for n, before in zip(growth, low)])


@rule("Trilu")
def triangle(x: Array, k: Array | None = None, *, upper: int = 1) -> Array:
    offset = tn.positions(x, -1) - tn.positions(x, -2)
    edge = 0 if k is None else tn.squeeze(k)
    return tn.where(offset >= edge if upper else offset <= edge, x, 0)


@rule("ReverseSequence")
def reverse_each(x: Array, lengths: Array, *, batch_axis: int = 1, time_axis: int = 0) -> Array:
    time = tn.positions(x, time_axis)
    last = tn.broadcast_in_dim(lengths.astype(I64) - 1, x.shape, [batch_axis])
    return tn.take_along_axis(x, tn.where(time <= last, last - time, time), time_axis, "check")
