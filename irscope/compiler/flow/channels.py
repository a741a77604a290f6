"""Stores the results of convolutions, and of what follows them, with their channels last.

A CPU's vectors lie along a convolution's features, since its filters can be packed for that. With
the channels last they are stored as they are, and pads, pools and depthwise filters use every lane.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import TypeVar

from irscope.compiler.generics.builder import Access, accesses, is_splat, splat_value, used_accesses
from irscope.compiler.generics.kinds import is_contraction, loops_behind
from irscope.compiler.generics.rebuilding import reorder_loops
from irscope.compiler.generics.sizes import count_of, empty, estimate, sizes_of, splat, underlying
from irscope.compiler.passes import Pass, PassRewriter
from irscope.ir.affine import AffineMap
from irscope.ir.core import Op, Value
from irscope.ir.dialects import arith, flow, linalg, tensor
from irscope.ir.dialects.builtin import Module
from irscope.ir.dialects.tensor import dynamic_part
from irscope.ir.effects import is_dead
from irscope.ir.rewriter import Rewriter
from irscope.targets import Target

T = TypeVar("T")

MIN_CHANNELS = 8


class MoveChannelsLast(Pass, name="move-channels-last", optional=True):
    """Lay the tensors between a CPU's convolutions out pixel by pixel, as its vectors take them."""

    target: Target

    def run(self, module: Module, rw: PassRewriter) -> None:
        if self.target.is_gpu:
            return
        moved: dict[Value, int] = {}
        for op in module.walk(linalg.Generic):
            if is_contraction(op):
                channels = _features(op, moved)
                _sum_channels_last(rw, op, moved)
            else:
                channels = _channel_loops(op, moved) if moved else set()
            if channels and (shapes := _shapes(rw, op, channels)):
                _move(rw, op, shapes)
                moved.update((value, len(axes)) for value, axes in shapes.items())


def _features(op: linalg.Generic, moved: dict[Value, int]) -> set[int]:
    """Return the loops over a convolution's groups and features, if its filters are constant."""
    filters, image = sorted(used_accesses(op), key=_is_constant, reverse=True)
    if not _is_constant(filters):
        return set()
    features, pixels = (_loops(x).difference(op.reduction_loops) for x in (filters, image))
    slides = any(len(index.dims) > 1 for index in image.position)
    is_dense = not features <= pixels and (slides or len(pixels) > 1)
    return _kept_together(op, features) if is_dense or image.value in moved else set()


def _kept_together(op: linalg.Generic, features: set[int]) -> set[int]:
    """Return the features without a transposed convolution's phases, which become pixels."""
    generics = (user for user in op.result.users if isinstance(user, linalg.Generic))
    for access in (
        each for generic in generics for each in accesses(generic) if each.value is op.result
    ):
        loops = [access.position[axis].dim for axis in sorted(features)]
        for count, (outer, inner) in enumerate(pairwise(loops), 1):
            if outer is not None and inner is not None and inner != outer + 1:
                return set(sorted(features)[:count])
    return features


def _is_constant(access: Access) -> bool:
    return isinstance(underlying(access.value).owner, arith.Constant)


def _loops(access: Access, last: int = 0) -> set[int]:
    """Return the loops that index an access, or only its last few axes."""
    return {loop for index in access.position[-last:] for loop in index.dims}


def _channel_loops(op: linalg.Generic, moved: dict[Value, int]) -> set[int]:
    """Return the loops over the channels of the first moved tensor that the op reads."""
    found = [_loops(each, moved[each.value]) for each in accesses(op) if each.value in moved]
    for extract in op.walk(tensor.Extract):
        if extract.source in moved:
            found.append(loops_behind(op, extract.indices[-moved[extract.source] :]))
    return found[0].difference(op.reduction_loops) if found else set()


def _sum_channels_last(rw: Rewriter, op: linalg.Generic, moved: dict[Value, int]) -> None:
    """Make channels the innermost reduction. Packing puts constant filters in any order."""
    filters, image = sorted(used_accesses(op), key=_is_constant, reverse=True)
    channels = _loops(image, moved.get(image.value, 1)).intersection(op.reduction_loops)
    extents = op.extents()
    if _is_constant(filters) and estimate(extents[loop] for loop in channels) >= MIN_CHANNELS:
        reorder_loops(rw, op, sorted(range(op.loop_count), key=channels.__contains__))


def _shapes(rw: Rewriter, op: linalg.Generic, loops: set[int]) -> dict[Value, range] | None:
    """Return the channel axes of the result and of each reshape of it; None if they must stay."""
    channels, start = range(min(loops), max(loops) + 1), op.outputs[0]
    is_fresh = isinstance(underlying(start).owner, tensor.Empty) or is_splat(start)
    if len(op.results) > 1 or not is_fresh or len(channels) > len(loops):
        return None
    made, sizes = op.result, sizes_of(rw, op.result)
    if op.maps[-1].results != AffineMap.identity(len(sizes)).results or channels.stop == len(sizes):
        return None
    if estimate(sizes[channels.start : channels.stop]) < MIN_CHANNELS:
        return None
    ends = [count_of(sizes[axis:]) for axis in (channels.start, channels.stop)]
    shapes, work = {}, [made]
    while work:
        value = work.pop()
        sizes = sizes_of(rw, value)
        tails = [count_of(sizes[axis:]) for axis in range(len(sizes))]
        if value.tensor.element is not made.tensor.element or not all(x in tails for x in ends):
            return None
        axes = shapes[value] = range(*map(tails.index, ends))
        work += [user.output for user in value.users if isinstance(user, flow.Reshape)]
        if not all(_can_follow(user, value, axes) for user in value.users):
            return None
    return shapes


def _can_follow(user: Op, value: Value, axes: range) -> bool:
    if not isinstance(user, linalg.Generic):
        return isinstance(user, flow.Reshape | tensor.Extract)
    if value in user.outputs:
        return False
    # A norm over groups of channels would find each group scattered.
    reads = (each.position for each in accesses(user) if each.value is value)
    loops = {loop for position in reads for axis in axes for loop in position[axis].dims}
    return is_contraction(user) or len({user.iterators[loop] for loop in loops}) < 2


def _move(rw: Rewriter, op: linalg.Generic, shapes: dict[Value, range]) -> None:
    channels, start = shapes[op.result], op.outputs[0]
    rw.before(op).origins = op.origins
    sizes = _last(sizes_of(rw, op.result), channels)
    if is_splat(start):
        fresh = splat(rw, splat_value(rw, start), sizes)
    else:
        fresh = empty(rw, sizes, start.tensor.element)
    order = [*_last(range(len(sizes)), channels), *op.reduction_loops]
    rw.update(op, outputs=[fresh], maps=[*op.maps[:-1], _with_last(op.maps[-1], channels)])
    reorder_loops(rw, op, order)
    if isinstance(start.owner, Op) and is_dead(start.owner):
        rw.erase(start.owner)
    for value, axes in shapes.items():
        if isinstance(value.owner, flow.Reshape):
            rw.update(value.owner, dynamic_sizes=dynamic_part(_last(value.owner.sizes, axes)))
        rw.retype(value, value.tensor.with_shape(tuple(_last(value.tensor.shape, axes))))
        for user in list(value.users):
            if isinstance(user, tensor.Extract):
                rw.update(user, indices=_last(user.indices, axes))
            elif isinstance(user, linalg.Generic):
                pairs = zip(user.operands, user.maps)
                rw.update(user, maps=[_with_last(m, axes) if v is value else m for v, m in pairs])


def _last(items: Sequence[T], axes: range) -> list[T]:
    return [*items[: axes.start], *items[axes.stop :], *items[axes.start : axes.stop]]


def _with_last(indexing: AffineMap, axes: range) -> AffineMap:
    return AffineMap.of(indexing.dim_count, _last(indexing.results, axes))
