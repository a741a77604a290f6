"""Lowers a kernel whose schedule is `Tiled`: each thread runs the fused ops on its own tile."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import reduce

from irscope.compiler.kernels.attributes import LoopSchedule, Tiled
from irscope.compiler.kernels.emit.borders import fill_border
from irscope.compiler.kernels.emit.fused_ops import OpEmitter
from irscope.compiler.kernels.emit.indices import times
from irscope.compiler.kernels.emit.loops import Span, Tile, Walker
from irscope.compiler.kernels.emit.lowering import Lowering
from irscope.compiler.kernels.emit.memory import View, row_major
from irscope.compiler.kernels.structure import Operand, fused_ops_of, writes_of
from irscope.ir.affine import Affine, affine
from irscope.ir.core import Op, Value
from irscope.ir.dialects import arith, scf
from irscope.ir.dialects.tensor import Size
from irscope.ir.types import element_of


def lower(schedule: Tiled, lowering: Lowering) -> None:
    fused_ops = fused_ops_of(lowering.kernel)
    if not fused_ops:
        _lower_looped(schedule, lowering)
        return
    lowering.prepare(lowering.kernel.body.ops)
    with own_tile(lowering, schedule, fused_ops[0].extents[: len(schedule.tile)]) as shared:
        for fused in fused_ops:
            lowering.code.origins = fused.op.origins
            loop_schedule = LoopSchedule.of(fused.op) or LoopSchedule()
            own = [Span.whole(lowering.size(size)) for size in fused.extents[len(shared) :]]
            spans = [*shared, *own]
            results = [
                lowering.outputs(result.tensor)
                or _temporary(lowering, result, loop_schedule, spans)
                for result in fused.results
            ]
            OpEmitter.of(fused, loop_schedule, lowering.body, spans, results).emit()
            lowering.body.views.update((v, at[0]) for v, at in zip(fused.op.values, results) if at)
            for result in fused.results:
                for write in (x for x in writes_of(result.tensor) if x.border is not None):
                    fill_border(
                        lowering, write, [spans[x.dim or 0] for x in result.indexing.results]
                    )


@contextmanager
def own_tile(lowering: Lowering, schedule: Tiled, extents: Sequence[Size]) -> Iterator[list[Span]]:
    """Launch a thread for each tile, and build what the running one does with its own."""
    indices, threads = lowering.indices, schedule.threads
    spans = [Span.whole(lowering.size(size)) for size in extents]
    on_host = {
        loop: size.ceildiv(tile)
        for loop, (extent, tile) in enumerate(zip(extents, schedule.tile))
        if tile and (size := lowering.on_host(extent)) is not None
    }
    split = [loop for loop, count in on_host.items() if count != affine(1)]
    split.sort(key=lambda loop: loop != schedule.slowest)
    workgroups = reduce(Affine.__mul__, on_host.values(), affine(1)).ceildiv(threads)
    number = lowering.launch(workgroups, threads) * threads + lowering.thread()
    counts = [spans[loop].count.ceildiv(schedule.tile[loop]) for loop in split]
    exact = threads == 1 and not lowering.has_spare_workgroups
    total = reduce(times, counts, affine(1))
    with lowering.code.only_if(None if exact else indices.below(number, total)):
        for loop, count, digit in zip(split, counts, lowering.unflatten(number, counts)):
            indices.narrow(digit, count)
            spans[loop] = spans[loop].piece(indices, digit, schedule.tile[loop])
        yield spans


def layout_of(result: Operand, loop_schedule: LoopSchedule) -> list[int]:
    """Return the axes of a temporary from the outermost, so that whole vectors are written."""
    loops = result.indexing.results
    return sorted(range(len(loops)), key=lambda axis: loops[axis].dim == loop_schedule.vectorize)


def _temporary(
    lowering: Lowering, result: Operand, loop_schedule: LoopSchedule, spans: list[Span]
) -> list[View]:
    """Allocate a result that only later fused ops read.

    Its outermost axis is as long as the tile really is; the others as long as it can be.
    """
    if not result.tensor.users:
        return []
    layout, unit = layout_of(result, loop_schedule), Span.whole(affine(1))
    loops = [result.indexing.results[axis].dim for axis in layout]
    covered = [unit if loop is None else spans[loop] for loop in loops]
    sizes: list[Affine] = []
    for span in covered:
        most = lowering.indices.bounds(span.count)[1]
        is_outermost = all(size == affine(1) for size in sizes)
        sizes.append(span.count if is_outermost or math.isinf(most) else affine(int(most)))
    strides = row_major(sizes)
    offset = -sum(map(times, (span.start for span in covered), strides), Affine())
    buffer = lowering.memory.stack(element_of(result.tensor.type), sizes)
    return [View(buffer, tuple(strides[layout.index(axis)] for axis in range(len(layout))), offset)]


def parallel_loop(ops: Sequence[Op]) -> scf.Parallel | None:
    return next((op for op in ops if isinstance(op, scf.Parallel)), None)


def trip_counts(loop: scf.Parallel) -> list[Size | None]:
    """Return each loop's trip count, or None where it does not simply count from zero."""
    plain = zip(map(arith.integer_of, loop.lower), map(arith.integer_of, loop.step), loop.upper)
    return [_size(upper) if (lower, step) == (0, 1) else None for lower, step, upper in plain]


def _size(value: Value) -> Size:
    number = arith.integer_of(value)
    return value if number is None else max(number, 0)


def _lower_looped(schedule: Tiled, lowering: Lowering) -> None:
    ops, body = lowering.kernel.body.ops, lowering.body
    loop = parallel_loop(ops)
    if loop is None:
        lowering.prepare(ops)
        return
    lowering.prepare(ops[: ops.index(loop)])
    counts = trip_counts(loop)
    if None in counts:
        loop.fail("must count from 0 in steps of 1 to be part of a kernel")

    def visit(tile: Tile, _: list[Value]) -> list[Value]:
        counters = {value: tile[value.index][0].position for value in loop.body.arguments}
        body.at((), None, counters).run(loop.body)
        return []

    with own_tile(lowering, schedule, [count or 0 for count in counts]) as spans:
        Walker(lowering.indices, spans, LoopSchedule()).walk(range(len(spans)), {}, [], visit)
