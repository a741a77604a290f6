"""Fetches a contraction's next weights while it works on those that it has.

Packed weights are read in order, and each stretch of them once by every row of register tiles. Left
to the processor, the first row would wait for memory, and memory would then wait for the others.
"""

import math
from collections.abc import Sequence
from functools import reduce

from irscope.compiler.kernels.attributes import LoopSchedule
from irscope.compiler.kernels.emit.indices import Indices, times
from irscope.compiler.kernels.emit.loops import Point, Span
from irscope.compiler.kernels.emit.memory import Memory, Position, View
from irscope.compiler.kernels.structure import FusedOp
from irscope.ir.affine import Affine, affine

_LINE_BYTES = 64


class Prefetcher:
    """Each row fetches its own part of the next stretch, at an even pace."""

    def __init__(
        self,
        memory: Memory,
        fused: FusedOp,
        schedule: LoopSchedule,
        spans: Sequence[Span],
        weights: View,
    ) -> None:
        """`spans` are those within which one stretch is in use."""
        assert weights.indexing
        self._memory, self._schedule, self._spans, self._weights = memory, schedule, spans, weights
        self._rows = [loop for loop in fused.parallels if loop not in weights.indexing.dims]
        self._reductions = fused.reductions
        self._trips = {
            loop: _as_counter(memory.indices, spans[loop].count.ceildiv(schedule.step(loop)))
            for loop in self._rows + self._reductions
        }
        consumed = affine(math.prod(map(schedule.step, weights.indexing.dims)))
        passes = reduce(times, (self._trips[loop] for loop in self._rows), affine(1))
        self._pace = _as_counter(memory.indices, consumed.ceildiv(passes))

    def emit(self, position: Position) -> None:
        """Emit the prefetches of the iteration whose first point is `position`."""
        indices, schedule, weights = self._memory.indices, self._schedule, self._weights
        done, pace = Affine(), self._pace
        for loop, trips in self._trips.items():
            trip = (position[loop] - self._spans[loop].start) // schedule.step(loop)
            done = times(done, trips) + _as_counter(indices, trip)
        first = [
            self._spans[x].start if x in self._reductions else at for x, at in enumerate(position)
        ]
        first[self._reductions[0] if schedule.block else schedule.vectorize] += schedule.prefetch
        ahead = weights.index(first) + times(done, pace)
        for line in range(0, max(pace.constant, 1), _LINE_BYTES // weights.element.bytes):
            self._memory.prefetch(weights.buffer, ahead + line)


def prefetch_lines(memory: Memory, view: View, tile: Sequence[Point]) -> None:
    """Prefetch what these points would read of a view, once for each cache line."""
    line = _LINE_BYTES // view.element.bytes
    wanted = (memory.indices.simplify(view.index(point.position)) for point in tile)
    for index in dict.fromkeys(each - each.constant % line for each in wanted):
        memory.prefetch(view.buffer, index)


def _as_counter(indices: Indices, expression: Affine) -> Affine:
    """Return an expression as one variable, so that it is computed outside the loops that do not
    affect it.
    """
    expression = indices.simplify(expression)
    if expression.is_constant or expression.dim is not None:
        return expression
    return indices.counter(indices.scalar(expression))
