"""Fills the border around a kernel's result. Each tile takes the part that lies beside it."""

from collections.abc import Sequence

from irscope.compiler.kernels.attributes import LoopSchedule
from irscope.compiler.kernels.emit.code import Carried
from irscope.compiler.kernels.emit.loops import Span, Tile, Walker, points
from irscope.compiler.kernels.emit.lowering import Lowering
from irscope.ir.affine import Affine, affine
from irscope.ir.dialects import flow


def fill_border(lowering: Lowering, write: flow.Write, tile: Sequence[Span]) -> None:
    """Fill the part of the border that lies beside a tile.

    `tile` has what this thread covers of each axis of the result.
    """
    assert write.window and write.border is not None
    indices, whole = lowering.indices, lowering.whole_binding(write)
    value = lowering.code.constant(write.border.value, whole.element)
    lanes = lowering.target.vector_bits // max(32, whole.element.bits)
    indices.lanes, last = lanes, len(tile) - 1

    def fill(slots: Tile, _: Carried) -> Carried:
        for point in points(slots, len(tile), last):
            lowering.memory.store(value, whole.buffer, whole.index(point.position), point.mask)
        return []

    def is_zero(distance: Affine) -> Affine:
        return 1 - indices.least(1, distance)

    offsets = [lowering.size(offset) for offset in write.window[0]]
    spans = [Span(s.start + offset, s.count, s.multiple) for s, offset in zip(tile, offsets)]
    sizes = zip(tile, offsets, write.value.tensor.shape, write.static_sizes)
    for axis, (own, offset, size, padded) in enumerate(sizes):
        if size is None or padded is None or size == padded:
            continue
        before = is_zero(own.start) * offset
        after = is_zero(size - own.start - own.count) * (padded - size - offset.constant)
        for side in Span(Affine(), before), Span(offset + size, after):
            if side.count != affine(0):
                region = [*spans[:axis], side, *spans[axis + 1 :]]
                walker = Walker(
                    indices, region, LoopSchedule(vectorize=last, lanes=lanes), peels=False
                )
                walker.walk(range(len(tile)), {}, [], fill)
        # The corners go with the axes that follow.
        spans[axis] = Span(spans[axis].start - before, own.count + before + after)
