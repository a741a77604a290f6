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
from irscope.compiler.kernels.emit.gpu.matmuls import Matmul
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
    matmul: Matmul
    target: Target
    runs_behind: ClassVar[bool] = False
    """It goes on multiplying while the thread does something else."""

    @property
    def tile(self) -> tuple[int, ...]:
        """The workgroup's tile, as rows, columns and depth."""
        return self.matmul.oriented(self.schedule.tile)

    @property
    def thread_tile(self) -> tuple[int, ...]:
        return self.matmul.oriented(self.schedule.thread_tile)

    @property
    def thread_grid(self) -> tuple[int, int]:
        """How many thread or warp tiles there are, down and across the workgroup's tile."""
        return self.tile[0] // self.thread_tile[0], self.tile[1] // self.thread_tile[1]

    @property
    def threads(self) -> int:
        raise NotImplementedError

    @abstractmethod
    def layouts(self) -> list[Layout]:
        """Return the layouts of the LHS and the RHS in shared memory."""

    def exchange(self) -> SharedBuffer | None:
        """Return what the accumulators pass through on their way out, if anything."""
        return None

    def buffers(self) -> list[SharedBuffer]:
        return [*(layout.buffer for layout in self.layouts()), *filter(None, [self.exchange()])]

    def zeros(self, code: Code) -> Carried:
        raise NotImplementedError

    @abstractmethod
    def multiply(
        self, lowering: Lowering, stagers: Sequence[Stager], stage: Affine, accumulators: Carried
    ) -> Carried:
        """Add the product of the tiles in one pipeline stage."""

    def start_multiplying(
        self, lowering: Lowering, stagers: Sequence[Stager], stage: Affine, accumulators: Carried
    ) -> Callable[[], Carried]:
        """Multiply until the stage has been read, and return a function that does the rest."""
        return self.multiply(lowering, stagers, stage, accumulators).copy

    def publish(self, code: Code) -> None:
        """Wait until what all threads have staged can be multiplied."""
        code.create(gpu.Barrier)

    def release(self, code: Code, accumulators: Carried) -> Carried:
        """Wait until the stage before the one just given to `multiply` may be overwritten."""
        return accumulators

    def finish(self, lowering: Lowering, accumulators: Carried, epilogue: Epilogue) -> None:
        raise NotImplementedError


class Arithmetic(Unit, frozen=True):
    """A thread tile is made of short vectors that alternate with its neighbours'.

    Every other row of it is held backwards, so that each product shares a operand with the last.
    """

    @property
    def threads(self) -> int:
        return math.prod(self.thread_grid) * self.schedule.split_k

    @property
    def lanes(self) -> list[int]:
        return [math.gcd(size, _LANES) for size in self.thread_tile]

    def layouts(self) -> list[Layout]:
        element, depth, found = self.matmul.accumulator_type, self.tile[2], []
        for operand, size in zip(self.matmul.operands, self.tile):
            padding = _LANES if operand.runs_along_depth and size % (2 * _LANES) == 0 else 0
            buffer = SharedBuffer(element, depth, size, padding, self.schedule.pipeline_stages)
            found.append(Layout(buffer, along_depth=False))
        return found

    def exchange(self) -> SharedBuffer | None:
        (rows, columns, _), split_k, epilogue_iterations = (
            self.tile,
            self.schedule.split_k,
            self.schedule.epilogue_iterations,
        )
        if split_k == epilogue_iterations == 1:
            return None
        return SharedBuffer(
            self.matmul.accumulator_type, split_k * rows // epilogue_iterations, columns
        )

    def zeros(self, code: Code) -> Carried:
        zeros = code.spread(code.constant(0, self.matmul.accumulator_type), self.lanes[1])
        return [zeros] * (math.prod(self.thread_tile) // self.lanes[1])

    def multiply(
        self, lowering: Lowering, stagers: Sequence[Stager], stage: Affine, accumulators: Carried
    ) -> Carried:
        code, lanes = lowering.code, self.lanes
        split, starts = self._starts(lowering)
        depth = self.tile[2] // self.schedule.split_k
        unrolled = max(n for n in range(1, self.schedule.unroll + 1) if depth % n == 0)

        def steps(number: Affine, accumulators: Carried) -> Carried:
            for step in range(unrolled):
                deep = split * depth + number * unrolled + step
                left, right = (
                    [staging.load(lowering, s.buffer, s.place(stage, own, deep), n) for own in owns]
                    for s, owns, n in zip(stagers, starts, lanes)
                )
                scalars = [_lane(code, each, lane) for each in left for lane in range(lanes[0])]
                ways = cycle((right, _backwards(code, right)))
                pairs = [(code.spread(a, lanes[1]), b) for a, bs in zip(scalars, ways) for b in bs]
                accumulators = [
                    _multiply_add(code, *pair, accumulator)
                    for pair, accumulator in zip(pairs, accumulators)
                ]
            return accumulators

        return repeat(lowering.indices, affine(depth // unrolled), accumulators, steps)

    def finish(self, lowering: Lowering, accumulators: Carried, epilogue: Epilogue) -> None:
        code, indices = lowering.code, lowering.indices
        split, (tops, lefts) = self._starts(lowering)
        held = self._released(code, accumulators)
        if (exchange := self.exchange()) is None:
            rows = [top + lane for top in tops for lane in range(self.lanes[0])]
            for row, row_accumulators in zip(rows, held):
                for column, accumulator in zip(lefts, row_accumulators):
                    epilogue.finish(row, column, accumulator)
            return
        buffer, count = exchange.allocate(code), len(held) // self.schedule.epilogue_iterations
        top = (split * self.thread_grid[0] + tops[0] // self.lanes[0]) * count
        for first in range(0, len(held), count):
            if first:
                code.create(gpu.Barrier)
            for number, row_accumulators in enumerate(held[first : first + count]):
                for column, accumulator in zip(lefts, row_accumulators):
                    at = [indices.scalar(top + number), indices.scalar(column)]
                    staging.store(lowering, accumulator, buffer, at)
            code.create(gpu.Barrier)
            self._add_splits(lowering, buffer, range(first, first + count), epilogue)

    def _add_splits(
        self, lowering: Lowering, buffer: Value, held: range, epilogue: Epilogue
    ) -> None:
        """Add up the partial results of split-K, and finish them.

        `buffer` has the rows `held` of each thread tile, for each split.
        """
        indices, down, height = lowering.indices, self.thread_grid[0], self.lanes[0]
        rows, columns = down * len(held), self.tile[1]
        most = min(VECTOR_BYTES // self.matmul.accumulator_type.bytes, self.matmul.output_lanes)
        lanes = math.gcd(min(most, max(rows * columns // self.threads, 1)), self.lanes[1])
        across = columns // lanes
        for first in range(0, rows * across, self.threads):
            number = lowering.thread() + first
            exists = indices.below(number, rows * across)
            number = indices.least(number, rows * across - 1)
            row, column = indices.simplify(number // across), number % across * lanes
            partials = [
                staging.load(lowering, buffer, [*map(indices.scalar, (row + top, column))], lanes)
                for top in range(0, self.schedule.split_k * rows, rows)
            ]
            own = row % len(held) + held.start
            place = (own // height * down + row // len(held)) * height + own % height
            accumulator = reduce(partial(_add, lowering.code), partials)
            epilogue.finish(named(lowering, place), column, accumulator, exists)

    def _released(self, code: Code, accumulators: Carried) -> list[Carried]:
        """Return the accumulators in rows, copied to other registers by adding zero.

        A vector is stored from neighbouring registers. If those were the accumulators themselves,
        most would lie in the same bank as a operand, and take a cycle more at each step.
        """
        width, zeros = self.thread_tile[1] // self.lanes[1], self.zeros(code)[0]
        rows = [accumulators[first : first + width] for first in range(0, len(accumulators), width)]
        rows[1::2] = [_backwards(code, row) for row in rows[1::2]]
        return [[_add(code, accumulator, zeros) for accumulator in row] for row in rows]

    def _starts(self, lowering: Lowering) -> tuple[Affine, list[list[Affine]]]:
        """Return the running thread's split of K, and where its vectors start along M and N."""
        (down, across), thread = self.thread_grid, lowering.thread()
        width = math.gcd(across, _PATCH_WIDTH)
        row = thread // width % down
        column = thread // (width * down) % (across // width) * width + thread % width
        starts = [
            [named(lowering, place) * lanes + first * count for first in range(0, size, lanes)]
            for place, count, size, lanes in zip(
                (row, column), self.thread_grid, self.thread_tile, self.lanes
            )
        ]
        return named(lowering, thread // (down * across)), starts


def named(lowering: Lowering, expression: Affine) -> Affine:
    """Return a bounded expression as one variable, to keep those made from it short."""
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


def _multiply_add(code: Code, left: Value, right: Value, accumulator: Value) -> Value:
    if isinstance(element_of(accumulator.type), Float):
        return code.create(Fma, left, right, accumulator).result
    return code(arith.AddI, code(arith.MulI, left, right), accumulator)
