"""Plans a CPU's reduction along the rows of a large matrix that is read once, as in a decode step.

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
MIN_TILE_BYTES = 64 << 10
"""A processor needs some pages of a stream to notice it and to get ahead."""
_TILE_COUNTS = (128, 64, 32, 16, 8, 4, 2)
"""Powers of two, since a few tiles must be shared out evenly among the threads."""


class Streams(NamedTuple):
    schedule: LoopSchedule
    rows: int
    """How many of the matrix's rows a tile has."""


def plan_streams(
    fused_ops: Sequence[FusedOp], planned: LoopSchedule, shared: int
) -> Streams | None:
    """Return how a kernel's first fused op takes its matrix in streams, or None if it has none."""
    fused, *later = fused_ops
    along, extents = planned.vectorize, fused.likely_extents
    if along not in fused.reductions or any(each.op.loop_count > shared for each in later):
        return None
    matrix = max(fused.inputs, key=lambda each: _bytes(each, extents), default=None)
    if matrix is None or matrix.stride(along, planned.lanes) != 1:
        return None
    rows = [loop for loop in range(shared) if loop in matrix.loops]
    if not rows:
        return None
    loop = max(rows, key=lambda each: extents[each])
    size = _bytes(matrix, extents) // math.prod(extents[each] for each in rows if each != loop)
    count = next((each for each in _TILE_COUNTS if size >= each * MIN_TILE_BYTES), None)
    reusing = [each for each in fused.parallels if each not in matrix.loops]
    if count is None or not planned.unroll or any(extents[x] > planned.step(x) for x in reusing):
        return None
    schedule = _in_streams(planned, loop, reusing)
    if (step := schedule.step(loop)) == 1 or extents[loop] < count * step:
        return None
    return Streams(schedule, -(-extents[loop] // (count * step)) * step)


def _in_streams(planned: LoopSchedule, loop: int, reusing: Sequence[int]) -> LoopSchedule:
    """Return the schedule with its accumulators shared among a few distant rows along `loop`."""
    unroll = [count if each in reusing else 1 for each, count in enumerate(planned.unroll)]
    accumulators = math.prod(planned.unroll) // math.prod(unroll)
    unroll[loop] = min(accumulators, MAX_STREAMS)
    unroll[planned.vectorize] = min(accumulators // unroll[loop], 2)
    return replace(planned, unroll=tuple(unroll), spread=loop)


def _bytes(operand: Operand, extents: Sequence[int]) -> int:
    return math.prod(extents[loop] for loop in operand.loops) * operand.tensor.tensor.element.bytes
