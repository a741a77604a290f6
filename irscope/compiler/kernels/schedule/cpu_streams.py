"""Plans a CPU's reduction over a large matrix that is read only once, as in a decode step.

Its time is that of memory. A core fetches a few distant streams faster than it does one, and
neighbouring rows side by side slowest of all.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from irscope.compiler.kernels.attributes import LoopSchedule
from irscope.compiler.kernels.structure import FusedOp, Operand

MAX_STREAMS = 6
ADDED_ROWS = 4
"""How many rows, each from its own stream, are added to a tile's sums at a time."""
MIN_TILE_BYTES = 64 << 10
"""A processor needs some pages of a stream to notice it and to get ahead."""
MAX_SUMS_BYTES = 16 << 10
"""The sums that a tile adds each row to must stay in the first cache."""
_TILE_COUNTS = (128, 64, 32, 16, 8, 4, 2)
"""Powers of two, since a few tiles must be shared out evenly among the threads."""


class Streams(NamedTuple):
    schedule: LoopSchedule
    tile: dict[int, int]
    """The tile's size in those shared loops where it matters."""


def plan_streams(ops: Sequence[FusedOp], planned: LoopSchedule, shared: int) -> Streams | None:
    """Return how a kernel's first fused op takes its matrix in streams, or None if it has none."""
    fused, *later = ops
    if not fused.reduced or not planned.unroll or any(x.op.loop_count > shared for x in later):
        return None
    extents = fused.likely_extents
    matrix = max(fused.inputs, key=lambda each: _bytes(each, extents), default=None)
    if matrix is None or matrix.stride(planned.vectorize, planned.lanes) != 1:
        return None
    if any(extents[x] > planned.step(x) for x in _reusing(fused, matrix)):
        return None
    if planned.vectorize in fused.reductions:
        return _along_rows(fused, matrix, planned, shared)
    return _down_columns(fused, matrix, planned) if shared == len(fused.parallels) else None


def _along_rows(
    fused: FusedOp, matrix: Operand, planned: LoopSchedule, shared: int
) -> Streams | None:
    """Return a plan in which each stream is some rows, and each row gives a sum."""
    extents, rows = fused.likely_extents, [x for x in range(shared) if x in matrix.loops]
    if not rows:
        return None
    loop = max(rows, key=lambda each: extents[each])
    size = _bytes(matrix, extents) // math.prod(extents[each] for each in rows if each != loop)
    count = next((each for each in _TILE_COUNTS if size >= each * MIN_TILE_BYTES), None)
    unroll = _reusing_unroll(fused, matrix, planned)
    accumulators = math.prod(planned.unroll) // math.prod(unroll)
    streams = min(accumulators, MAX_STREAMS)
    if count is None or streams == 1 or extents[loop] < count * streams:
        return None
    unroll[loop], unroll[planned.vectorize] = streams, min(accumulators // streams, 2)
    schedule = replace(planned, unroll=tuple(unroll), spread=loop)
    return Streams(schedule, {loop: _piece(extents[loop], count, streams)})


def _down_columns(fused: FusedOp, matrix: Operand, planned: LoopSchedule) -> Streams | None:
    """Return a plan in which a tile adds whole rows to its sums, a few distant ones at a time."""
    extents, along, (loop, *others) = fused.likely_extents, planned.vectorize, fused.reductions
    if others or not fused.is_contraction or fused.packed or planned.pairs or planned.pack:
        return None
    (result,) = fused.results
    if extents[along] <= planned.step(along) or result.stride(along, planned.lanes) != 1:
        return None
    if not isinstance(depth := fused.extents[loop], int) or depth % ADDED_ROWS:
        return None
    batch = [x for x in fused.parallels if x in matrix.loops and x != along]
    uses = math.prod(extents[x] for x in _reusing(fused, matrix))
    pieces = -(-extents[along] * uses * result.tensor.tensor.element.bytes // MAX_SUMS_BYTES)
    tiles = pieces * math.prod(extents[x] for x in batch)
    if tiles == 1 or _bytes(matrix, extents) < tiles * MIN_TILE_BYTES:
        return None
    unroll = _reusing_unroll(fused, matrix, planned)
    unroll[loop], unroll[along] = ADDED_ROWS, 2
    schedule = LoopSchedule(tuple(unroll), along, planned.lanes, spread=loop)
    columns = _piece(extents[along], pieces, schedule.step(along))
    return Streams(schedule, dict.fromkeys(batch, 1) | {along: min(columns, extents[along])})


def _reusing(fused: FusedOp, matrix: Operand) -> list[int]:
    """Return the loops whose steps all read the same elements of the matrix."""
    return [loop for loop in fused.parallels if loop not in matrix.loops]


def _reusing_unroll(fused: FusedOp, matrix: Operand, planned: LoopSchedule) -> list[int]:
    reusing = _reusing(fused, matrix)
    return [count if loop in reusing else 1 for loop, count in enumerate(planned.unroll)]


def _piece(extent: int, count: int, step: int) -> int:
    """Return the least multiple of `step` of which `count` pieces cover the extent."""
    return -(-extent // (count * step)) * step


def _bytes(operand: Operand, extents: Sequence[int]) -> int:
    return math.prod(extents[loop] for loop in operand.loops) * operand.tensor.tensor.element.bytes
