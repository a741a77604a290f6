"""Multiplies matrices of 16-bit floats by CUDA's `mma.sync` and `wgmma`, or Vulkan's matrices."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product

from irscope.compiler.kernels.emit.code import Carried, Code
from irscope.compiler.kernels.emit.gpu import staging
from irscope.compiler.kernels.emit.gpu.epilogue import Epilogue
from irscope.compiler.kernels.emit.gpu.shared import SharedBuffer
from irscope.compiler.kernels.emit.gpu.staging import Layout, Stager
from irscope.compiler.kernels.emit.gpu.units import Unit, named
from irscope.compiler.kernels.emit.lowering import Lowering
from irscope.ir.affine import Affine, affine
from irscope.ir.core import Value
from irscope.ir.dialects import gpu, nvgpu, ptx, vector
from irscope.ir.types import F32, Vector

MMA_SIZE = 16
"""The M, N and K of the square matrices that both kinds of unit are fed."""
_HALF = MMA_SIZE // 2
_LINE = 32
"""The accumulators that fill a cache line."""
_PADDING = 8
"""One 16-byte access, so that the rows of a matrix start in different banks."""


class MatrixUnit(Unit, frozen=True):
    @property
    def threads(self) -> int:
        return math.prod(self.thread_grid) * self.target.subgroup_size

    def layouts(self) -> list[Layout]:
        """Return layouts that match the operands' bindings, since the units load either way."""
        found = []
        for operand, size in zip(self.matmul.operands, self.tile):
            shape = (size, self.tile[2]) if operand.runs_along_depth else (self.tile[2], size)
            buffer = SharedBuffer(operand.element, *shape, _PADDING, self.schedule.pipeline_stages)
            found.append(Layout(buffer, operand.runs_along_depth))
        return found

    def _starts(self, lowering: Lowering) -> list[list[Affine]]:
        """Return where the running subgroup's matrices start along M and N."""
        subgroup = lowering.thread() // self.target.subgroup_size
        places = subgroup // self.thread_grid[1], subgroup % self.thread_grid[1]
        return [
            [named(lowering, place) * size + first for first in range(0, size, MMA_SIZE)]
            for place, size in zip(places, self.thread_tile)
        ]

    def _pass_on(
        self, lowering: Lowering, buffer: Value, corner: Sequence[Affine], epilogue: Epilogue
    ) -> None:
        """Finish the subgroup's 16 rows of the exchange, which lie at `corner` in the tile."""
        exchange, size, (top, left) = self.exchange(), self.target.subgroup_size, corner
        assert exchange
        lanes = self.matmul.output_lanes
        first_row = named(lowering, lowering.thread() // size) * MMA_SIZE
        lane, across = lowering.thread() % size, exchange.columns // lanes
        row, column = named(lowering, lane // across), named(lowering, lane % across) * lanes
        lowering.code.create(gpu.Barrier)
        for down in range(0, MMA_SIZE, size // across):
            at = [lowering.indices.scalar(x) for x in (first_row + row + down, column)]
            run = staging.load(lowering, buffer, at, lanes)
            epilogue.finish(top + row + down, left + column, run)
        lowering.code.create(gpu.Barrier)


class WarpMatrices(MatrixUnit, frozen=True):
    """Each instruction adds a 16x16 times a 16x8 matrix; a thread holds 2x2 of the accumulators."""

    def zeros(self, code: Code) -> Carried:
        return [code.constant(0.0, Vector((2, 2), F32))] * (
            math.prod(self.thread_tile) // (MMA_SIZE * _HALF)
        )

    def multiply(
        self, lowering: Lowering, stagers: Sequence[Stager], stage: Affine, accumulators: Carried
    ) -> Carried:
        code, (tops, lefts) = lowering.code, self._starts(lowering)
        half = Vector((2, 2), self.matmul.lhs.element)
        for deep in range(0, self.tile[2], MMA_SIZE):
            left = [self._load(stagers[0], stage, top, deep, is_left=True) for top in tops]
            right = [
                code(vector.Shuffle, square, square, lanes=picked, type=half)
                for square in [self._load(stagers[1], stage, x, deep, is_left=False) for x in lefts]
                for picked in ((0, 1), (2, 3))
            ]
            accumulators = [
                code(nvgpu.MmaSync, *pair, accumulator, shape=(MMA_SIZE, _HALF, MMA_SIZE))
                for pair, accumulator in zip(product(left, right), accumulators)
            ]
        return accumulators

    def finish(self, lowering: Lowering, accumulators: Carried, epilogue: Epilogue) -> None:
        code, (tops, lefts) = lowering.code, self._starts(lowering)
        lane = lowering.thread() % self.target.subgroup_size
        row, column = named(lowering, lane // 4), named(lowering, lane % 4) * 2
        lefts = [left + first for left in lefts for first in (0, _HALF)]
        for (top, left), accumulator in zip(product(tops, lefts), accumulators):
            for lower in range(2):
                held = [
                    code(vector.Extract, accumulator, static_position=(lower, n)) for n in range(2)
                ]
                pair = code(vector.FromElements, held, type=Vector((2,), F32))
                epilogue.finish(top + row + lower * _HALF, left + column, pair)

    def _load(
        self, stager: Stager, stage: Affine, own: Affine, deep: int, *, is_left: bool
    ) -> Value:
        """Load four 8x8 quarters, each of whose rows one thread names, in the order that `mma`
        wants.
        """
        lowering, along_depth = stager.lowering, stager.layout.along_depth
        thread = lowering.thread()
        line, *quarter = (
            named(lowering, x) for x in (thread % 8, thread // 8 % 2, thread // 16 % 2)
        )
        across, down = quarter if is_left else quarter[::-1]
        place = [own + across * _HALF, down * _HALF + deep]
        place[0 if along_depth else 1] += line
        return lowering.code(
            nvgpu.LoadMatrices,
            stager.buffer,
            stager.place(stage, *place),
            count=4,
            transpose=not along_depth,
            type=Vector((4, 2), stager.operand.element),
        )


class CooperativeMatrices(MatrixUnit, frozen=True):
    """Vulkan hides which thread holds which accumulator, so they leave through shared memory."""

    def exchange(self) -> SharedBuffer:
        return SharedBuffer(F32, math.prod(self.thread_grid) * MMA_SIZE, MMA_SIZE)

    def zeros(self, code: Code) -> Carried:
        type = gpu.matrix_type(MMA_SIZE, F32, "COp")
        zeros = code(gpu.ConstantMatrix, code.constant(0.0, F32), type=type)
        return [zeros] * (math.prod(self.thread_tile) // MMA_SIZE**2)

    def multiply(
        self, lowering: Lowering, stagers: Sequence[Stager], stage: Affine, accumulators: Carried
    ) -> Carried:
        return self.start_multiplying(lowering, stagers, stage, accumulators)()

    def start_multiplying(
        self, lowering: Lowering, stagers: Sequence[Stager], stage: Affine, accumulators: Carried
    ) -> Callable[[], Carried]:
        code, rest = lowering.code, accumulators.copy
        for deep in range(0, self.tile[2], MMA_SIZE):
            accumulators = rest()
            left, right = (
                [
                    code(
                        gpu.LoadMatrix,
                        stager.buffer,
                        stager.place(stage, own, affine(deep)),
                        row_length=stager.layout.buffer.row_length,
                        transpose=stager.layout.along_depth != (role == "AOp"),
                        type=gpu.matrix_type(MMA_SIZE, stager.operand.element, role),
                    )
                    for own in starts
                ]
                for stager, starts, role in zip(stagers, self._starts(lowering), ("AOp", "BOp"))
            )
            rest = partial(self._multiply_matrices, code, left, right, accumulators)
        return rest

    def _multiply_matrices(
        self, code: Code, left: Carried, right: Carried, accumulators: Carried
    ) -> Carried:
        pairs = zip(product(left, right), accumulators)
        return [
            code.create(gpu.MultiplyMatrices, *pair, accumulator).result
            for pair, accumulator in pairs
        ]

    def finish(self, lowering: Lowering, accumulators: Carried, epilogue: Epilogue) -> None:
        code, buffer = lowering.code, self.exchange().allocate(lowering.code)
        first_row = named(lowering, lowering.thread() // self.target.subgroup_size) * MMA_SIZE
        at = [lowering.indices.scalar(first_row), code.constant(0)]
        for corner, accumulator in zip(product(*self._starts(lowering)), accumulators):
            code.create(gpu.StoreMatrix, accumulator, buffer, at, row_length=MMA_SIZE)
            self._pass_on(lowering, buffer, corner, epilogue)


class WarpgroupMatrices(MatrixUnit, frozen=True):
    """Four subgroups multiply 64 rows straight from shared memory, and go on while that runs."""

    runs_behind = True

    @property
    def threads(self) -> int:
        return 4 * super().threads

    def layouts(self) -> list[Layout]:
        found = []
        for operand, size in zip(self.matmul.operands, self.tile):
            buffer = SharedBuffer(
                operand.element, size, ptx.PANEL, copies=self.schedule.pipeline_stages
            )
            found.append(Layout(buffer, operand.runs_along_depth, is_swizzled=True))
        return found

    def exchange(self) -> SharedBuffer:
        """Return a buffer for the results: a thread holds pairs of them, and memory takes whole
        lines faster.
        """
        return SharedBuffer(F32, self.tile[0], _LINE, _PADDING)

    def zeros(self, code: Code) -> Carried:
        return [code.constant(0.0, Vector((self.thread_tile[1] // 2,), F32))]

    def publish(self, code: Code) -> None:
        code.create(ptx.ProxyFence)
        super().publish(code)

    def multiply(
        self, lowering: Lowering, stagers: Sequence[Stager], stage: Affine, accumulators: Carried
    ) -> Carried:
        code, (left, right), (accumulator,) = lowering.code, stagers, accumulators
        top = named(lowering, lowering.thread() // (4 * self.target.subgroup_size)) * ptx.PANEL
        code.create(ptx.BeginMmas)
        for deep in map(affine, range(0, self.tile[2], MMA_SIZE)):
            accumulator = code(
                ptx.WarpgroupMma,
                *(left.buffer, left.place(stage, top, deep)),
                *(right.buffer, right.place(stage, Affine(), deep), accumulator),
                transpose_lhs=not left.layout.along_depth,
                transpose_rhs=not right.layout.along_depth,
            )
        code.create(ptx.CommitMmas)
        return [accumulator]

    def release(self, code: Code, accumulators: Carried) -> Carried:
        accumulator = code(ptx.AwaitMmas, accumulators[0], pending=1)
        code.create(gpu.Barrier)
        return [accumulator]

    def finish(self, lowering: Lowering, accumulators: Carried, epilogue: Epilogue) -> None:
        code, thread, size = lowering.code, lowering.thread(), self.target.subgroup_size
        accumulator, buffer = (
            code(ptx.AwaitMmas, accumulators[0], pending=0),
            self.exchange().allocate(code),
        )
        row = named(lowering, thread // size * MMA_SIZE + thread % size // 4)
        column = named(lowering, thread % 4) * 2
        for left in range(0, self.thread_tile[1], _LINE):
            for first in range(0, _LINE // 2, 2):
                held = left // 2 + first, left // 2 + first + 1
                pair = code(
                    vector.Shuffle, accumulator, accumulator, lanes=held, type=Vector((2,), F32)
                )
                at = row + first % 4 // 2 * _HALF, column + first // 4 * _HALF
                staging.store(lowering, pair, buffer, [*map(lowering.indices.scalar, at)])
            top = named(lowering, thread // size) * MMA_SIZE
            self._pass_on(lowering, buffer, (top, affine(left)), epilogue)
