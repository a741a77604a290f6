"""Products of 16-bit floats by CUDA's `mma.sync` and `wgmma`, or Vulkan's matrices."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product as each_of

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

SIDE = 16
"""Of the square matrices that both kinds of unit are fed."""
_HALF = SIDE // 2
_LINE = 32
"""The sums that fill a cache line."""
_PADDING = 8
"""One 16-byte access, so that the rows of a matrix start in different banks."""


class MatrixUnit(Unit, frozen=True):
    @property
    def threads(self) -> int:
        return math.prod(self.parts) * self.target.subgroup_size

    def layouts(self) -> list[Layout]:
        """As the operands lie in their bindings, since the units can load either way."""
        found = []
        for side, size in zip(self.product.sides, self.tile):
            shape = (size, self.tile[2]) if side.runs_along_depth else (self.tile[2], size)
            buffer = SharedBuffer(side.element, *shape, _PADDING, self.schedule.copies)
            found.append(Layout(buffer, side.runs_along_depth))
        return found

    def _starts(self, lowering: Lowering) -> list[list[Affine]]:
        """Where the running subgroup's matrices start on each side."""
        subgroup = lowering.thread() // self.target.subgroup_size
        places = subgroup // self.parts[1], subgroup % self.parts[1]
        return [
            [named(lowering, place) * size + first for first in range(0, size, SIDE)]
            for place, size in zip(places, self.part)
        ]

    def _pass_on(
        self, lowering: Lowering, buffer: Value, corner: Sequence[Affine], epilogue: Epilogue
    ) -> None:
        """Finish the subgroup's 16 rows of the exchange, which lie at `corner` in the tile."""
        exchange, size, (top, left) = self.exchange(), self.target.subgroup_size, corner
        assert exchange
        lanes = self.product.output_lanes
        first_row = named(lowering, lowering.thread() // size) * SIDE
        lane, across = lowering.thread() % size, exchange.columns // lanes
        row, column = named(lowering, lane // across), named(lowering, lane % across) * lanes
        lowering.code.create(gpu.Barrier)
        for down in range(0, SIDE, size // across):
            at = [lowering.indices.scalar(x) for x in (first_row + row + down, column)]
            run = staging.load(lowering, buffer, at, lanes)
            epilogue.finish(top + row + down, left + column, run)
        lowering.code.create(gpu.Barrier)


class WarpMatrices(MatrixUnit, frozen=True):
    """Each instruction adds a 16x16 times a 16x8 matrix; a thread holds 2x2 of the sums."""

    def zeros(self, code: Code) -> Carried:
        return [code.constant(0.0, Vector((2, 2), F32))] * (math.prod(self.part) // (SIDE * _HALF))

    def multiply(
        self, lowering: Lowering, stagers: Sequence[Stager], copy: Affine, sums: Carried
    ) -> Carried:
        code, (tops, lefts) = lowering.code, self._starts(lowering)
        half = Vector((2, 2), self.product.rows.element)
        for deep in range(0, self.tile[2], SIDE):
            left = [self._load(stagers[0], copy, top, deep, is_left=True) for top in tops]
            right = [
                code(vector.Shuffle, square, square, lanes=picked, type=half)
                for square in [self._load(stagers[1], copy, x, deep, is_left=False) for x in lefts]
                for picked in ((0, 1), (2, 3))
            ]
            sums = [
                code(nvgpu.MmaSync, *pair, total, shape=(SIDE, _HALF, SIDE))
                for pair, total in zip(each_of(left, right), sums)
            ]
        return sums

    def finish(self, lowering: Lowering, sums: Carried, epilogue: Epilogue) -> None:
        code, (tops, lefts) = lowering.code, self._starts(lowering)
        lane = lowering.thread() % self.target.subgroup_size
        row, column = named(lowering, lane // 4), named(lowering, lane % 4) * 2
        lefts = [left + first for left in lefts for first in (0, _HALF)]
        for (top, left), total in zip(each_of(tops, lefts), sums):
            for lower in range(2):
                held = [code(vector.Extract, total, static_position=(lower, n)) for n in range(2)]
                pair = code(vector.FromElements, held, type=Vector((2,), F32))
                epilogue.finish(top + row + lower * _HALF, left + column, pair)

    def _load(
        self, stager: Stager, copy: Affine, own: Affine, deep: int, *, is_left: bool
    ) -> Value:
        """Four 8x8 quarters, each of whose rows one thread names, in the order that `mma` wants."""
        lowering, along_depth = stager.lowering, stager.layout.along_depth
        thread = lowering.thread()
        line, *quarter = (
            named(lowering, x) for x in (thread % 8, thread // 8 % 2, thread // 16 % 2)
        )
        across, down = quarter if is_left else quarter[::-1]
        place = [own + across * _HALF, down * _HALF + deep]
        place[not along_depth] += line
        return lowering.code(
            nvgpu.LoadMatrices,
            stager.buffer,
            stager.place(copy, *place),
            count=4,
            transpose=not along_depth,
            type=Vector((4, 2), stager.side.element),
        )


class CooperativeMatrices(MatrixUnit, frozen=True):
    """Which thread holds which sum is the driver's secret, so they leave through shared memory."""

    def exchange(self) -> SharedBuffer:
        return SharedBuffer(F32, math.prod(self.parts) * SIDE, SIDE)

    def zeros(self, code: Code) -> Carried:
        type = gpu.matrix_type(SIDE, F32, "COp")
        zeros = code(gpu.ConstantMatrix, code.constant(0.0, F32), type=type)
        return [zeros] * (math.prod(self.part) // SIDE**2)

    def multiply(
        self, lowering: Lowering, stagers: Sequence[Stager], copy: Affine, sums: Carried
    ) -> Carried:
        return self.start_multiplying(lowering, stagers, copy, sums)()

    def start_multiplying(
        self, lowering: Lowering, stagers: Sequence[Stager], copy: Affine, sums: Carried
    ) -> Callable[[], Carried]:
        code, rest = lowering.code, sums.copy
        for deep in range(0, self.tile[2], SIDE):
            sums = rest()
            left, right = (
                [
                    code(
                        gpu.LoadMatrix,
                        stager.buffer,
                        stager.place(copy, own, affine(deep)),
                        row_length=stager.layout.buffer.row_length,
                        transpose=stager.layout.along_depth != (role == "AOp"),
                        type=gpu.matrix_type(SIDE, stager.side.element, role),
                    )
                    for own in starts
                ]
                for stager, starts, role in zip(stagers, self._starts(lowering), ("AOp", "BOp"))
            )
            rest = partial(self._add_products, code, left, right, sums)
        return rest

    def _add_products(self, code: Code, left: Carried, right: Carried, sums: Carried) -> Carried:
        pairs = zip(each_of(left, right), sums)
        return [code.create(gpu.MultiplyMatrices, *pair, total).result for pair, total in pairs]

    def finish(self, lowering: Lowering, sums: Carried, epilogue: Epilogue) -> None:
        code, buffer = lowering.code, self.exchange().allocate(lowering.code)
        first_row = named(lowering, lowering.thread() // self.target.subgroup_size) * SIDE
        at = [lowering.indices.scalar(first_row), code.constant(0)]
        for corner, total in zip(each_of(*self._starts(lowering)), sums):
            code.create(gpu.StoreMatrix, total, buffer, at, row_length=SIDE)
            self._pass_on(lowering, buffer, corner, epilogue)


class WarpgroupMatrices(MatrixUnit, frozen=True):
    """Four subgroups multiply 64 rows straight from shared memory, and go on while that runs."""

    runs_behind = True

    @property
    def threads(self) -> int:
        return 4 * super().threads

    def layouts(self) -> list[Layout]:
        found = []
        for side, size in zip(self.product.sides, self.tile):
            buffer = SharedBuffer(side.element, size, ptx.PANEL, copies=self.schedule.copies)
            found.append(Layout(buffer, side.runs_along_depth, is_swizzled=True))
        return found

    def exchange(self) -> SharedBuffer:
        """A thread holds pairs of sums, and memory takes whole lines faster."""
        return SharedBuffer(F32, self.tile[0], _LINE, _PADDING)

    def zeros(self, code: Code) -> Carried:
        return [code.constant(0.0, Vector((self.part[1] // 2,), F32))]

    def publish(self, code: Code) -> None:
        code.create(ptx.ProxyFence)
        super().publish(code)

    def multiply(
        self, lowering: Lowering, stagers: Sequence[Stager], copy: Affine, sums: Carried
    ) -> Carried:
        code, (left, right), (total,) = lowering.code, stagers, sums
        top = named(lowering, lowering.thread() // (4 * self.target.subgroup_size)) * ptx.PANEL
        code.create(ptx.BeginMmas)
        for deep in map(affine, range(0, self.tile[2], SIDE)):
            total = code(
                ptx.WarpgroupMma,
                *(left.buffer, left.place(copy, top, deep)),
                *(right.buffer, right.place(copy, Affine(), deep), total),
                transpose_lhs=not left.layout.along_depth,
                transpose_rhs=not right.layout.along_depth,
            )
        code.create(ptx.CommitMmas)
        return [total]

    def release(self, code: Code, sums: Carried) -> Carried:
        total = code(ptx.AwaitMmas, sums[0], pending=1)
        code.create(gpu.Barrier)
        return [total]

    def finish(self, lowering: Lowering, sums: Carried, epilogue: Epilogue) -> None:
        code, thread, size = lowering.code, lowering.thread(), self.target.subgroup_size
        total, buffer = code(ptx.AwaitMmas, sums[0], pending=0), self.exchange().allocate(code)
        row = named(lowering, thread // size * SIDE + thread % size // 4)
        column = named(lowering, thread % 4) * 2
        for left in range(0, self.part[1], _LINE):
            for first in range(0, _LINE // 2, 2):
                held = left // 2 + first, left // 2 + first + 1
                pair = code(vector.Shuffle, total, total, lanes=held, type=Vector((2,), F32))
                at = row + first % 4 // 2 * _HALF, column + first // 4 * _HALF
                staging.store(lowering, pair, buffer, [*map(lowering.indices.scalar, at)])
            top = named(lowering, thread // size) * SIDE
            self._pass_on(lowering, buffer, (top, affine(left)), epilogue)
