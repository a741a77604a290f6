"""What multiplies staged tiles: plain arithmetic here, and matrix units in `matrix_units`."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import cycle
from typing import ClassVar

from msgspec import Struct

from irscope.compiler.kernels.attributes import Blocked
from irscope.compiler.kernels.emit.code import Carried, Code, lanes_of
from irscope.compiler.kernels.emit.gpu import staging
from irscope.compiler.kernels.emit.gpu.axes import VECTOR_BYTES
from irscope.compiler.kernels.emit.gpu.epilogue import Epilogue
from irscope.compiler.kernels.emit.gpu.matmuls import Product
from irscope.compiler.kernels.emit.gpu.shared import SharedBuffer
from irscope.compiler.kernels.emit.gpu.staging import Layout, Stager
from irscope.compiler.kernels.emit.loops import repeat
from irscope.compiler.kernels.emit.lowering import Lowering
from irscope.ir.affine import Affine, affine
from irscope.ir.core import Value
from irscope.ir.dialects import arith, gpu, vector
from irscope.ir.dialects.math import Fma
from irscope.ir.types import Float, element_of
from irscope.targets import Target

_LANES = 4
# A subgroup covers a patch this many threads wide, so that it reads few distinct words a step.
_PATCH_WIDTH = 8


class Unit(Struct, frozen=True):
    schedule: Blocked
    product: Product
    target: Target
    runs_behind: ClassVar[bool] = False
    """It goes on multiplying while the thread does something else."""

    @property
    def tile(self) -> tuple[int, ...]:
        """Rows, columns and depth."""
        return self.product.oriented(self.schedule.tile)

    @property
    def part(self) -> tuple[int, ...]:
        return self.product.oriented(self.schedule.part)

    @property
    def parts(self) -> tuple[int, int]:
        """How many there are, down and across the tile."""
        return self.tile[0] // self.part[0], self.tile[1] // self.part[1]

    @property
    def threads(self) -> int:
        raise NotImplementedError

    @abstractmethod
    def layouts(self) -> list[Layout]:
        """For the rows' factor and the columns'."""

    def exchange(self) -> SharedBuffer | None:
        """What the sums pass through on their way out, if anything."""
        return None

    def buffers(self) -> list[SharedBuffer]:
        return [*(layout.buffer for layout in self.layouts()), *filter(None, [self.exchange()])]

    def zeros(self, code: Code) -> Carried:
        raise NotImplementedError

    @abstractmethod
    def multiply(
        self, lowering: Lowering, stagers: Sequence[Stager], copy: Affine, sums: Carried
    ) -> Carried:
        """Add the product of one copy of the staged tiles."""

    def start_multiplying(
        self, lowering: Lowering, stagers: Sequence[Stager], copy: Affine, sums: Carried
    ) -> Callable[[], Carried]:
        """Go on until that copy has been read, and give what does the rest."""
        return self.multiply(lowering, stagers, copy, sums).copy

    def publish(self, code: Code) -> None:
        """Wait until what all threads have staged can be multiplied."""
        code.create(gpu.Barrier)

    def release(self, code: Code, sums: Carried) -> Carried:
        """Wait until the copy before the one just given to `multiply` may be overwritten."""
        return sums

    def finish(self, lowering: Lowering, sums: Carried, epilogue: Epilogue) -> None:
        raise NotImplementedError


class Arithmetic(Unit, frozen=True):
    """A thread's part is made of short vectors that alternate with its neighbours'.

    Every other row of it is held backwards, so that each product shares a factor with the last.
    """

    @property
    def threads(self) -> int:
        return math.prod(self.parts) * self.schedule.slices

    @property
    def lanes(self) -> list[int]:
        return [math.gcd(size, _LANES) for size in self.part]

    def layouts(self) -> list[Layout]:
        element, depth, found = self.product.sum_type, self.tile[2], []
        for side, size in zip(self.product.sides, self.tile):
            padding = _LANES if side.runs_along_depth and size % (2 * _LANES) == 0 else 0
            buffer = SharedBuffer(element, depth, size, padding, self.schedule.copies)
            found.append(Layout(buffer, along_depth=False))
        return found

    def exchange(self) -> SharedBuffer | None:
        (rows, columns, _), slices, rounds = self.tile, self.schedule.slices, self.schedule.rounds
        if slices == rounds == 1:
            return None
        return SharedBuffer(self.product.sum_type, slices * rows // rounds, columns)

    def zeros(self, code: Code) -> Carried:
        zeros = code.spread(code.constant(0, self.product.sum_type), self.lanes[1])
        return [zeros] * (math.prod(self.part) // self.lanes[1])

    def multiply(
        self, lowering: Lowering, stagers: Sequence[Stager], copy: Affine, sums: Carried
    ) -> Carried:
        code, lanes = lowering.code, self.lanes
        slice, starts = self._starts(lowering)
        depth = self.tile[2] // self.schedule.slices
        unrolled = max(n for n in range(1, self.schedule.unroll + 1) if depth % n == 0)

        def steps(number: Affine, sums: Carried) -> Carried:
            for step in range(unrolled):
                deep = slice * depth + number * unrolled + step
                left, right = (
                    [staging.load(lowering, s.buffer, s.place(copy, own, deep), n) for own in owns]
                    for s, owns, n in zip(stagers, starts, lanes)
                )
                scalars = [_lane(code, each, lane) for each in left for lane in range(lanes[0])]
                ways = cycle((right, _backwards(code, right)))
                pairs = [(code.spread(a, lanes[1]), b) for a, bs in zip(scalars, ways) for b in bs]
                sums = [_multiply_add(code, *pair, total) for pair, total in zip(pairs, sums)]
            return sums

        return repeat(lowering.indices, affine(depth // unrolled), sums, steps)

    def finish(self, lowering: Lowering, sums: Carried, epilogue: Epilogue) -> None:
        code, indices = lowering.code, lowering.indices
        slice, (tops, lefts) = self._starts(lowering)
        held = self._released(code, sums)
        if (exchange := self.exchange()) is None:
            rows = [top + lane for top in tops for lane in range(self.lanes[0])]
            for row, totals in zip(rows, held):
                for column, total in zip(lefts, totals):
                    epilogue.finish(row, column, total)
            return
        buffer, count = exchange.allocate(code), len(held) // self.schedule.rounds
        top = (slice * self.parts[0] + tops[0] // self.lanes[0]) * count
        for first in range(0, len(held), count):
            if first:
                code.create(gpu.Barrier)
            for number, totals in enumerate(held[first : first + count]):
                for column, total in zip(lefts, totals):
                    at = [indices.scalar(top + number), indices.scalar(column)]
                    staging.store(lowering, total, buffer, at)
            code.create(gpu.Barrier)
            self._add_slices(lowering, buffer, range(first, first + count), epilogue)

    def _add_slices(
        self, lowering: Lowering, buffer: Value, held: range, epilogue: Epilogue
    ) -> None:
        """For each slice and each part down the tile, `buffer` has these rows of that part."""
        indices, down, height = lowering.indices, self.parts[0], self.lanes[0]
        rows, columns = down * len(held), self.tile[1]
        most = min(VECTOR_BYTES // self.product.sum_type.bytes, self.product.output_lanes)
        lanes = math.gcd(min(most, max(rows * columns // self.threads, 1)), self.lanes[1])
        across = columns // lanes
        for first in range(0, rows * across, self.threads):
            number = lowering.thread() + first
            exists = indices.below(number, rows * across)
            number = indices.least(number, rows * across - 1)
            row, column = indices.simplify(number // across), number % across * lanes
            parts = [
                staging.load(lowering, buffer, [*map(indices.scalar, (row + top, column))], lanes)
                for top in range(0, self.schedule.slices * rows, rows)
            ]
            own = row % len(held) + held.start
            place = (own // height * down + row // len(held)) * height + own % height
            total = reduce(partial(_add, lowering.code), parts)
            epilogue.finish(named(lowering, place), column, total, exists)

    def _released(self, code: Code, sums: Carried) -> list[Carried]:
        """In rows, and copied to other registers by adding zero.

        A vector is stored from neighbouring registers. Were those the ones that gather the sums,
        most would lie in the same bank as a factor, and take a cycle more at each step.
        """
        width, zeros = self.part[1] // self.lanes[1], self.zeros(code)[0]
        rows = [sums[first : first + width] for first in range(0, len(sums), width)]
        rows[1::2] = [_backwards(code, row) for row in rows[1::2]]
        return [[_add(code, total, zeros) for total in row] for row in rows]

    def _starts(self, lowering: Lowering) -> tuple[Affine, list[list[Affine]]]:
        """The running thread's slice, and where its vectors start on each side."""
        (down, across), thread = self.parts, lowering.thread()
        width = math.gcd(across, _PATCH_WIDTH)
        row = thread // width % down
        column = thread // (width * down) % (across // width) * width + thread % width
        starts = [
            [named(lowering, place) * lanes + first * count for first in range(0, size, lanes)]
            for place, count, size, lanes in zip((row, column), self.parts, self.part, self.lanes)
        ]
        return named(lowering, thread // (down * across)), starts


def named(lowering: Lowering, expression: Affine) -> Affine:
    """A bounded expression as one variable, which keeps the expressions made from it short."""
    indices = lowering.indices
    expression = indices.simplify(expression)
    return indices.counter(indices.scalar(expression), int(indices.bounds(expression)[1]) + 1)


def _lane(code: Code, value: Value, lane: int) -> Value:
    is_scalar = value.type is element_of(value.type)
    return value if is_scalar else code(vector.Extract, value, static_position=(lane,))


def _backwards(code: Code, vectors: Carried) -> Carried:
    if (lanes := lanes_of(vectors[0])) == 1:
        return vectors[::-1]
    order = tuple(reversed(range(lanes)))
    return [code(vector.Shuffle, x, x, lanes=order, type=x.type) for x in reversed(vectors)]


def _add(code: Code, left: Value, right: Value) -> Value:
    return code(arith.AddF if isinstance(element_of(left.type), Float) else arith.AddI, left, right)


def _multiply_add(code: Code, left: Value, right: Value, total: Value) -> Value:
    if isinstance(element_of(total.type), Float):
        return code.create(Fma, left, right, total).result
    return code(arith.AddI, code(arith.MulI, left, right), total)
