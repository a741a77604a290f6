"""Chooses a CPU kernel's tile: small enough to stay in the first cache, large enough to pay."""

import math
from collections.abc import Sequence

from msgspec.structs import replace

from irscope.compiler.kernels.attributes import LoopSchedule, Tiled
from irscope.compiler.kernels.emit.tiled import layout_of, parallel_loop
from irscope.compiler.kernels.schedule.cpu_loops import WIDE_BITS, LoopPlanner
from irscope.compiler.kernels.schedule.cpu_streams import plan_streams
from irscope.compiler.kernels.structure import (
    TYPICAL_EXTENT,
    FusedOp,
    Operand,
    forced_tile,
    fused_ops_of,
    writes_of,
)
from irscope.ir.core import Value
from irscope.ir.dialects import flow
from irscope.ir.rewriter import Rewriter
from irscope.ir.types import element_of
from irscope.targets import Target

MIN_CYCLES = 2_000
"""Handing out a workgroup costs a few hundred. With too few, IREE's idle workers go to sleep."""
MAX_CYCLES = 400_000
_ENOUGH_WORKGROUPS = 24
MIN_PREFETCHED_BYTES = 64 << 10
_BLOCKED_ROWS = 112
_LOOPED_TILE = 16
_USUAL_SECOND_CACHE = 512 << 10


def plan(kernel: flow.Kernel, target: Target, forced: Sequence[int], rw: Rewriter) -> None:
    fused_ops = fused_ops_of(kernel)
    if not fused_ops:
        loop = parallel_loop(kernel.body.ops)
        count = len(loop.upper) if loop else 0
        tile = [*forced, *[1] * count][:count] if forced else [*[1] * count, _LOOPED_TILE][1:]
        Tiled(tuple(tile)).attach(kernel, rw)
        return
    schedules, cycles = _plan_loops(fused_ops, target, ())
    given, depth = forced_tile(fused_ops[0], kernel.shared_loops, forced)
    if block := _weights_block(fused_ops[0], schedules[0], target):
        schedules[0] = replace(schedules[0], block=block)
    if not forced and (streams := plan_streams(fused_ops, schedules[0], kernel.shared_loops)):
        schedules[0], given = streams
    tile = _TilePlanner(fused_ops, schedules, target, kernel.shared_loops).grow(cycles, given)
    if len(fused_ops) > 1:
        schedules[1:] = _plan_loops(fused_ops, target, tile, schedules[0])[0][1:]
    if schedules[0].pack or depth:
        schedules[0] = replace(
            schedules[0], block=depth or _block(fused_ops[0], schedules[0], tile, target)
        )
    if target.vector_bits < WIDE_BITS and not _updates_in_place(kernel):
        schedules = list(map(_overlapping, fused_ops, schedules))
    planners = (LoopPlanner(fused, target, _within(fused, tile)) for fused in fused_ops)
    schedules = [planner.interleaved(schedule) for planner, schedule in zip(planners, schedules)]
    if schedules[0].block:
        step = schedules[0].step(fused_ops[0].reductions[0])
        schedules[0] = replace(schedules[0], block=-(-schedules[0].block // step) * step)
    schedules[0] = _prefetching(fused_ops[0], schedules[0], tile, target)
    slowest = _slowest(fused_ops[0], schedules[0], target)
    Tiled(tuple(tile), slowest if slowest < len(tile) else 0).attach(kernel, rw)
    for fused, schedule in zip(fused_ops, schedules):
        schedule.attach(fused.op, rw)


def _plan_loops(
    fused_ops: Sequence[FusedOp],
    target: Target,
    tile: Sequence[int],
    first: LoopSchedule | None = None,
) -> tuple[list[LoopSchedule], float]:
    schedules: list[LoopSchedule] = []
    layouts: dict[Value, Sequence[int]] = {}
    cycles = 0.0
    for fused in fused_ops:
        planner = LoopPlanner(fused, target, _within(fused, tile), fused.packed, layouts)
        schedule = first if first and not schedules else planner.best()
        schedules.append(schedule)
        cycles += planner.cycles(schedule)
        temporaries = (each for each in fused.results if not writes_of(each.tensor))
        layouts.update((each.tensor, layout_of(each, schedule)) for each in temporaries)
    return schedules, cycles


def _cached_bytes(target: Target) -> int:
    """Return how much of one operand stays in the second cache while the other streams by."""
    return next(iter(target.cache_bytes[1:]), _USUAL_SECOND_CACHE) // 2


def _streamed_weights(fused: FusedOp, schedule: LoopSchedule) -> Operand | None:
    """Return the operand that `pack-weights` has cut into panels, if enough rows share each."""
    packed = (fused.inputs[number] for number in fused.packed)
    weights = next((each for each in packed if schedule.vectorize in each.loops), None)
    if weights is None or schedule.vectorize in fused.reductions or schedule.pack:
        return None
    rows = (x for x in fused.parallels if x not in weights.loops)
    passes = math.prod(-(-fused.likely_extents[x] // schedule.step(x)) for x in rows)
    return weights if passes > 1 else None


def _weights_block(fused: FusedOp, schedule: LoopSchedule, target: Target) -> int:
    """Return how much of a panel to take at a time, or 0 if the cache can hold it and the next."""
    if (weights := _streamed_weights(fused, schedule)) is None:
        return 0
    depths = [fused.likely_extents[loop] for loop in fused.reductions]
    size = (
        math.prod(depths) * schedule.step(schedule.vectorize) * weights.tensor.tensor.element.bytes
    )
    blocks = -(-size // (_cached_bytes(target) // 2))
    even = (n for n in range(blocks, 2 * blocks) if depths[0] % n == 0)
    return -(-depths[0] // next(even, blocks)) if blocks > 1 else 0


def _prefetching(
    fused: FusedOp, schedule: LoopSchedule, tile: Sequence[int], target: Target
) -> LoopSchedule:
    weights = _streamed_weights(fused, schedule)
    if weights is None or _bytes_read(weights, fused.likely_extents) < MIN_PREFETCHED_BYTES:
        return schedule
    if schedule.block:
        return replace(schedule, prefetch=schedule.block)
    by_columns = _goes_by_columns(fused, schedule, target)
    if not by_columns and _bytes_read(weights, fused.likely_extents) <= _cached_bytes(target):
        return schedule
    return replace(schedule, prefetch=tile[schedule.vectorize], column=by_columns)


def _slowest(fused: FusedOp, schedule: LoopSchedule, target: Target) -> int:
    """Return the loop that should change least often from one tile to the next.

    A convolution's rows are its pixels, whose loops come after that of its features.
    """
    if _goes_by_columns(fused, schedule, target):
        return schedule.vectorize
    if not fused.is_contraction or schedule.vectorize not in fused.parallels:
        return 0
    columns = {x for each in fused.inputs if schedule.vectorize in each.loops for x in each.loops}
    if len(columns.intersection(fused.parallels)) > 1:
        return 0
    return next((x for x in fused.parallels if x > schedule.vectorize), 0)


def _goes_by_columns(fused: FusedOp, schedule: LoopSchedule, target: Target) -> bool:
    """Return whether tiles that follow each other should share the operand that is read in vectors.

    The other operand is then read again for each column of tiles, so it should be the smaller.
    """
    if not fused.is_contraction or schedule.vectorize not in fused.parallels:
        return False
    columns = [each for each in fused.inputs if schedule.vectorize in each.loops]
    rows = [each for each in fused.inputs if schedule.vectorize not in each.loops]
    if not (columns and rows) or columns[0].loops & rows[0].loops & set(fused.parallels):
        return False
    sizes = [_bytes_read(each[0], fused.likely_extents) for each in (rows, columns)]
    return bool(schedule.block) or sizes[0] <= max(sizes[1], _cached_bytes(target))


def _bytes_read(operand: Operand, extents: Sequence[int]) -> int:
    """Return the most bytes that are read of an operand.

    A convolution's windows overlap, so the tensor's size is a bound too.
    """
    type = operand.tensor.tensor
    whole = math.prod(size or TYPICAL_EXTENT for size in type.shape)
    return min(whole, math.prod(extents[loop] for loop in operand.loops)) * type.element.bytes


def _updates_in_place(kernel: flow.Kernel) -> bool:
    read = {op.binding for op in kernel.walk(flow.Read)}
    return any(op.binding in read for op in kernel.walk(flow.Write))


def _overlapping(fused: FusedOp, schedule: LoopSchedule) -> LoopSchedule:
    """Let the last vector of a ragged row overlap the one before.

    Without registers for masks, a masked store takes ten times as long as a plain one.
    """
    if fused.reductions or schedule.lanes == 1:
        return schedule
    extent = fused.extents[schedule.vectorize]
    is_ragged = isinstance(extent, int) and extent > schedule.lanes and extent % schedule.lanes > 0
    return replace(schedule, overlap=is_ragged)


def _within(fused: FusedOp, tile: Sequence[int]) -> list[int]:
    """Return how far each loop runs in one tile."""
    extents = fused.likely_extents
    return [
        *(min(size or extent, extent) for size, extent in zip(tile, extents)),
        *extents[len(tile) :],
    ]


def _block(fused: FusedOp, schedule: LoopSchedule, tile: Sequence[int], target: Target) -> int:
    """Return how much of the reduction fits in the half of the stack that is for packed inputs."""
    loop, extents = fused.reductions[0], _within(fused, tile)
    size = 0
    for operand in (fused.inputs[number] for number in schedule.pack):
        rounded = (
            -(-extents[x] // schedule.step(x)) * schedule.step(x) for x in operand.loops - {loop}
        )
        size += math.prod(rounded) * element_of(operand.tensor.type).bytes
    most = max(1, target.max_stack_bytes // 2 // size)
    whole = fused.extents[loop]
    if isinstance(whole, int) and whole <= most:
        return 0
    return most // schedule.lanes * schedule.lanes or most


class _TilePlanner:
    def __init__(
        self,
        fused_ops: Sequence[FusedOp],
        schedules: Sequence[LoopSchedule],
        target: Target,
        shared: int,
    ) -> None:
        self._fused_ops = fused_ops
        self._schedules = schedules
        self._target = target
        self._loops = range(shared)
        self._extents = [max(1, extent) for extent in fused_ops[0].likely_extents[:shared]]
        self._room = target.max_stack_bytes // (2 if schedules[0].pack else 1) - 1024

    def grow(self, cycles: float, given: dict[int, int]) -> list[int]:
        """Return a tile, grown from one register tile along each loop in turn while it gains."""
        wanted = min(max(cycles / _ENOUGH_WORKGROUPS, MIN_CYCLES), MAX_CYCLES)
        units = [self._unit(loop, self._schedules) for loop in self._loops]
        # The fused ops that have one number for each row must not keep long rows on one thread.
        by_rows = [
            n for s, n in zip(self._fused_ops, self._schedules) if s.op.loop_count > len(units)
        ]
        if by_rows and cycles / self._count(units) > 4 * wanted:
            units = [self._unit(loop, by_rows) for loop in self._loops]
        tile = [given.get(loop, unit) for loop, unit in enumerate(units)]
        if self._schedules[0].pack:
            wanted = MAX_CYCLES if cycles > 4 * MAX_CYCLES else max(wanted, cycles / 4)
        elif self._schedules[0].block:
            # Each tile reads its weights from memory anew, which takes as long as some 30 rows do.
            rows = math.prod(tile[loop] for loop in self._order())
            wanted = cycles / self._count(tile) * _BLOCKED_ROWS / rows
        for loop in (loop for loop in self._order() if loop not in given):
            for size in self._sizes(loop, units[loop]):
                larger = [*tile[:loop], size, *tile[loop + 1 :]]
                fits = cycles / self._count(larger) <= wanted and self._bytes(larger) <= self._room
                if size > tile[loop] and not (fits and self._keeps_rows(larger)):
                    return tile
                tile = larger
        return tile

    def _keeps_rows(self, tile: Sequence[int]) -> bool:
        """Return whether the next tile along the vectors will find this one's rows still cached."""
        fused, schedule = self._fused_ops[0], self._schedules[0]
        if (
            not fused.is_contraction
            or schedule.pack
            or _goes_by_columns(fused, schedule, self._target)
        ):
            return True
        rows = (each for each in fused.inputs if schedule.vectorize not in each.loops)
        room = _cached_bytes(self._target)
        return all(_bytes_read(each, _within(fused, tile)) <= room for each in rows)

    def _unit(self, loop: int, schedules: Sequence[LoopSchedule]) -> int:
        first, *rest = (schedule.step(loop) for schedule in schedules)
        unit = first if self._fused_ops[0].is_contraction and first > 1 else max([first, *rest])
        is_static = isinstance(self._fused_ops[0].extents[loop], int)
        return min(unit, self._extents[loop]) if is_static else unit

    def _order(self) -> list[int]:
        """Return the loops to grow, inner ones first.

        A contraction first takes more rows for the vectors that it has.
        """
        fused, schedule = self._fused_ops[0], self._schedules[0]
        if not fused.is_contraction:
            return list(reversed(self._loops))
        streamed = [each.loops for each in fused.inputs if schedule.vectorize in each.loops]
        if schedule.vectorize in fused.reductions:
            streamed = [max(streamed, key=self._elements)]
        reusing = [x for x in reversed(self._loops) if not any(x in loops for loops in streamed)]
        others = [x for x in reversed(self._loops) if x not in reusing]
        return reusing if schedule.pack or schedule.block else reusing + others

    def _elements(self, loops: frozenset[int]) -> int:
        return math.prod(self._fused_ops[0].likely_extents[loop] for loop in loops)

    def _sizes(self, loop: int, unit: int) -> list[int]:
        """Return multiples of `unit` that split the loop evenly, or nearly so."""
        extent = self._fused_ops[0].extents[loop]
        if not isinstance(extent, int):
            return [unit << shift for shift in range(12) if unit << shift <= TYPICAL_EXTENT + 5]
        units = -(-self._extents[loop] // unit)
        pieces = {-(-units // count) for count in (*range(1, 33), *(32 << n for n in range(32)))}
        exact = [size for size in pieces if units % size == 0]
        chosen = (x for x in pieces if x in exact or not any(x / 2 < y < x * 2 for y in exact))
        return sorted(min(size * unit, self._extents[loop]) for size in chosen)

    def _count(self, tile: Sequence[int]) -> int:
        return math.prod(
            -(-extent // (size or extent)) for extent, size in zip(self._extents, tile)
        )

    def _bytes(self, tile: Sequence[int]) -> int:
        total = 0
        for fused in self._fused_ops:
            extents = [*tile, *fused.likely_extents[len(tile) :]]
            for result in fused.results:
                if result.tensor.users and not writes_of(result.tensor):
                    count = math.prod(extents[loop] for loop in result.loops)
                    total += count * element_of(result.tensor.type).bytes
        return total
