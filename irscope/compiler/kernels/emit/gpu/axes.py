"""Several loops counted as one, so that threads can share them out whatever their extents."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from functools import reduce

from msgspec import Struct

from irscope.compiler.kernels.emit.gpu.sizes import expected
from irscope.compiler.kernels.emit.indices import LANE, times
from irscope.compiler.kernels.emit.lowering import Lowering
from irscope.compiler.kernels.structure import (
    TYPICAL_EXTENT,
    FusedOp,
    Operand,
    multiple_of,
    sizes_of,
)
from irscope.ir.affine import Affine, affine, dim
from irscope.ir.affine_bounds import simplify

Digits = dict[int, Affine]
"""A position in some of a fused op's loops."""

VECTOR_BYTES = 16


class Axis(Struct, frozen=True):
    fused: FusedOp
    loops: tuple[int, ...]
    """Its loops, from the slowest to the fastest."""

    @staticmethod
    def of(fused: FusedOp, loops: Iterable[int]) -> Axis:
        return Axis(fused, tuple(loop for loop in loops if fused.extents[loop] != 1))

    @property
    def typical(self) -> int:
        return self.count_if(TYPICAL_EXTENT)

    def count_if(self, guess: int) -> int:
        """Return the axis's length, taking `guess` for each size that nothing is expected of."""
        return math.prod(expected(self.fused.extents[loop], guess) for loop in self.loops)

    @property
    def static_loops(self) -> tuple[int, ...]:
        """The fastest loops, as far as their extents are known."""
        dynamic = [
            n for n, x in enumerate(self.loops) if not isinstance(self.fused.extents[x], int)
        ]
        return self.loops[dynamic[-1] + 1 :] if dynamic else self.loops

    @property
    def is_static(self) -> bool:
        return self.static_loops == self.loops

    @property
    def multiple(self) -> int:
        """A number that the axis's length is a multiple of."""
        loops = self.loops[-len(self.static_loops) - 1 :]
        return math.prod(multiple_of(self.fused.extents[loop]) for loop in loops)

    def count(self, lowering: Lowering) -> Affine:
        return reduce(times, (lowering.size(self.fused.extents[x]) for x in self.loops), affine(1))

    def count_on_host(self, lowering: Lowering) -> Affine:
        sizes = (lowering.on_host(self.fused.extents[loop]) for loop in self.loops)
        return reduce(Affine.__mul__, filter(None, sizes), affine(1))

    def digits(self, lowering: Lowering, number: Affine, lanes: int = 1) -> Digits:
        """Return where vector `number` lies. `lanes` must divide `multiple`."""
        lane = LANE if lanes > 1 else Affine()
        if self.is_static:
            return self._static_digits(number * lanes + lane)
        *outer, last = self.loops[: len(self.loops) - len(self.static_loops)]
        period = math.lcm(self._static_count, lanes)
        vectors, counts = period // lanes, [lowering.size(self.fused.extents[x]) for x in outer]
        periods = lowering.size(self.fused.extents[last]) // (period // self._static_count)
        *slow, fast = (
            lowering.unflatten(number // vectors, [*counts, periods])
            if outer
            else [number // vectors]
        )
        found = self._fast_digits(fast, period, number % vectors * lanes + lane)
        return found | dict(zip(outer, slow))

    def stride(self, operand: Operand) -> float:
        """Return the distance between the operand's elements at the first two steps, or infinity if
        it does not move.
        """
        if not self.loops:
            return math.inf
        first, second = (_flat(operand, {self.loops[-1]: affine(n)}, known=True) for n in (0, 1))
        return abs((second - first).constant) or math.inf

    def lanes_for(self, operand: Operand, most: int) -> int:
        """Return the length of the operand's longest aligned vector along this axis."""
        lanes, count = math.gcd(most, self.multiple), operand.indexing.dim_count
        while lanes > 1:
            period, lane = math.lcm(self._static_count, lanes), dim(count + 1)
            digits = self._fast_digits(dim(count + 2), period, dim(count) * lanes + lane)
            extents = [*[None] * count, period // lanes, lanes, None]
            start = simplify(_flat(operand, digits), extents) - lane
            if count + 1 not in start.dims and start % lanes == Affine():
                break
            lanes //= 2
        return lanes

    @property
    def _static_count(self) -> int:
        return max(Axis(self.fused, self.static_loops).typical, 1)

    def _fast_digits(self, periods: Affine, period: int, rest: Affine) -> Digits:
        """Return the position in the static loops and the next, after so many periods and `rest` of
        another.
        """
        if self.is_static:
            return self._static_digits(rest)
        loop, count = self.loops[-len(self.static_loops) - 1], self._static_count
        if period == count:
            return self._static_digits(rest) | {loop: periods}
        return self._static_digits(rest % count) | {
            loop: periods * (period // count) + rest // count
        }

    def _static_digits(self, number: Affine) -> Digits:
        found = {}
        for loop in reversed(self.static_loops):
            extent = max(self.fused.typical_extents[loop], 1)
            found[loop] = number if loop == self.static_loops[0] else number % extent
            number //= extent
        return found


def position(fused: FusedOp, digits: Mapping[int, Affine]) -> tuple[Affine, ...]:
    """Return a position in all of the fused op's loops, with 0 for those that are not given."""
    return tuple(digits.get(loop, Affine()) for loop in range(len(fused.extents)))


def in_memory_order(operand: Operand, loops: Iterable[int]) -> list[int]:
    """Sort loops so that the one whose steps are longest in the operand comes first."""
    axes = operand.indexing.results
    last_axis = {loop: n for n, axis in enumerate(axes) for loop in axis.dims}
    return sorted(loops, key=lambda loop: last_axis.get(loop, -1))


def _flat(operand: Operand, digits: Digits, *, known: bool = False) -> Affine:
    """Return the operand's flat index at `digits`.

    The other loops are at 0 if `known`, else anywhere.
    """
    loops = range(operand.indexing.dim_count)
    point = [digits.get(loop, Affine() if known else dim(loop)) for loop in loops]
    flat = Affine()
    for size, axis in zip(sizes_of(operand.tensor), operand.indexing.results):
        length = size if isinstance(size, int) else TYPICAL_EXTENT * multiple_of(size)
        flat = flat * length + axis.substitute(point)
    return flat
