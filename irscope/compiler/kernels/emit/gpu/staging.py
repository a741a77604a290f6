"""Brings the tiles of one operand from its binding to shared memory."""

from __future__ import annotations

import math
from typing import NamedTuple

from irscope.compiler.kernels.emit.code import lanes_of
from irscope.compiler.kernels.emit.fused_ops import source
from irscope.compiler.kernels.emit.gpu.axes import VECTOR_BYTES, Digits, position
from irscope.compiler.kernels.emit.gpu.matmuls import Matmul, MatmulOperand
from irscope.compiler.kernels.emit.gpu.shared import SharedBuffer
from irscope.compiler.kernels.emit.lowering import Lowering
from irscope.compiler.kernels.emit.memory import View
from irscope.ir.affine import Affine
from irscope.ir.core import Value
from irscope.ir.dialects import arith, memref, nvgpu, ptx, vector
from irscope.ir.types import I32, Float, Vector, element_of, like

# So many neighbouring threads read along K when their stores are to be transposed. More would
# store to the same banks; fewer would waste what memory delivers.
_TRANSPOSING_RUN = 4


class Layout(NamedTuple):
    """How a operand's tile lies in shared memory."""

    buffer: SharedBuffer
    along_depth: bool
    """A row of the buffer runs along K."""
    is_swizzled: bool = False
    """It is in panels, as `ptx.wgmma` reads them."""

    @property
    def length(self) -> int:
        return self.buffer.rows if self.along_depth or self.is_swizzled else self.buffer.columns

    @property
    def depth(self) -> int:
        return self.buffer.columns if self.along_depth or self.is_swizzled else self.buffer.rows


class Piece(NamedTuple):
    """One vector that the running thread moves for each tile."""

    own: Affine
    deep: Affine
    """With `own`, its first element's place in the tile."""
    digits: Digits
    exists: Value | None
    is_own: Value | None
    """False if its row is past the end."""


def load_lanes(matmul: Matmul, operand: MatmulOperand, layout: Layout) -> int:
    axis, size = (
        (matmul.depth, layout.depth) if operand.runs_along_depth else (operand.axis, layout.length)
    )
    return axis.lanes_for(operand.input, math.gcd(VECTOR_BYTES // operand.element.bytes, size, 8))


class Stager:
    """Rows past the end repeat the last one, whose results are dropped. K is padded with zeros."""

    def __init__(
        self,
        lowering: Lowering,
        matmul: Matmul,
        operand: MatmulOperand,
        layout: Layout,
        batch: Digits,
    ) -> None:
        self.lowering, self.code, self.indices = lowering, lowering.code, lowering.indices
        self.matmul, self.operand, self.layout, self.batch = matmul, operand, layout, batch
        self.buffer = layout.buffer.allocate(lowering.code)
        self.lanes = load_lanes(matmul, operand, layout)
        self.own_lanes, self.depth_lanes = (
            (1, self.lanes) if operand.runs_along_depth else (self.lanes, 1)
        )
        self.source = source(lowering.body, operand.input)
        self.pieces: list[Piece] = []

    def share_out(self, tile: Affine, thread: Affine, threads: int) -> None:
        """Decide what this thread moves of the workgroup's `tile`."""
        indices, axis = self.indices, self.operand.axis
        across, down = self.layout.length // self.own_lanes, self.layout.depth // self.depth_lanes
        run = 1
        if self.operand.runs_along_depth:
            run = down if self.layout.along_depth else math.gcd(down, _TRANSPOSING_RUN)
        is_half_line = self.layout.along_depth and run == 4 and self.lanes == 8
        last = axis.count(self.lowering) // self.own_lanes - 1
        for first in range(0, across * down, threads):
            number = thread + first
            exists = indices.below(number, across * down)
            number = indices.least(number, across * down - 1)
            own = indices.simplify(number // run % across)
            if is_half_line and across % 8 == 0:
                # Two rows are stored at once, and padded ones share no bank if they are four apart.
                own = indices.simplify(own // 8 * 8 + own % 2 * 4 + own // 2 % 4)
            deep = indices.simplify(number // (run * across) * run + number % run)
            vector_number, is_own = tile * across + own, None
            if axis.multiple % self.layout.length:
                is_own = indices.below(vector_number, last + 1)
                vector_number = indices.least(vector_number, last)
            digits = self.batch | axis.digits(self.lowering, vector_number, self.own_lanes)
            place = own * self.own_lanes, deep * self.depth_lanes
            self.pieces.append(Piece(*place, digits, exists, is_own))

    def place(self, stage: Affine, own: Affine, deep: Affine) -> list[Value]:
        """Return the indices in shared memory."""
        indices, layout = self.indices, self.layout
        row, column = (own, deep) if layout.along_depth else (deep, own)
        if layout.is_swizzled:
            row += indices.simplify(column // ptx.PANEL) * ptx.PANEL
            terms = (indices.scalar(indices.simplify(x)) for x in (column % ptx.PANEL, row % 8 * 8))
            column = indices.counter(self.code(arith.XOrI, *terms), ptx.PANEL)
        place = [stage, row, column] if layout.buffer.copies > 1 else [row, column]
        return [indices.scalar(index) for index in place]

    def fetch(self, step: Affine, *, is_whole: bool) -> list[Value]:
        """Load a tile into registers. `is_whole` promises that all of its K is there."""
        code, fetched = self.code, []
        for piece in self.pieces:

            def load(piece: Piece = piece) -> list[Value]:
                value = self.source
                if isinstance(value, View):
                    value = self.lowering.memory.load(value.buffer, self._index(piece, step))
                return [self._packed(code.spread(value, self.lanes))]

            def zeros() -> list[Value]:
                return [
                    self._packed(code.spread(code.constant(0, self.operand.element), self.lanes))
                ]

            within = None if is_whole else self._is_within(piece, step)
            fetched += load() if within is None else code.choose(within, load, zeros)
        return fetched

    def put(self, fetched: list[Value], step: Affine, stage: Affine, *, is_whole: bool) -> None:
        code = self.code
        for piece, value in zip(self.pieces, fetched):
            if element_of(value.type) is not self.operand.element:
                value = code(
                    vector.Bitcast, value, type=Vector((self.lanes,), self.operand.element)
                )
            value = self._prepared(value, None if is_whole else self._is_within(piece, step))
            with code.only_if(piece.exists):
                if self.lanes == 1 or self.operand.runs_along_depth == self.layout.along_depth:
                    store(
                        self.lowering, value, self.buffer, self.place(stage, piece.own, piece.deep)
                    )
                    continue
                for lane in range(self.lanes):
                    one = code(vector.Extract, value, static_position=(lane,))
                    at = self.place(stage, piece.own, piece.deep + lane)
                    code.create(memref.Store, one, self.buffer, at)

    def copy_asynchronously(self, step: Affine, stage: Affine) -> None:
        code, indices = self.code, self.indices
        assert isinstance(self.source, View)
        for piece in self.pieces:
            index, within = self._index(piece, step), self._is_within(piece, step)
            if piece.is_own:  # or all workgroups would queue for the last row
                within = code.both(within, piece.is_own)
            start = indices.scalar(indices.split(indices.simplify(index))[0])
            present = within and code.select(within, code.constant(self.lanes), code.constant(0))
            with code.only_if(piece.exists):
                code.create(
                    nvgpu.AsyncCopy,
                    *(self.buffer, self.place(stage, piece.own, piece.deep)),
                    *(self.source.buffer, [start], present),
                    count=self.lanes,
                    bypasses_l1=self.lanes * self.operand.element.bytes == VECTOR_BYTES,
                )

    def _index(self, piece: Piece, step: Affine) -> Affine:
        """Return a piece's index in the operand's binding."""
        assert isinstance(self.source, View)
        depth, self.indices.lanes = self.matmul.depth, self.lanes
        deep = (step * self.layout.depth + piece.deep) // self.depth_lanes
        digits = depth.digits(self.lowering, deep, self.depth_lanes)
        return self.source.index(position(depth.fused, piece.digits | digits))

    def _is_within(self, piece: Piece, step: Affine) -> Value | None:
        count = self.matmul.depth.count(self.lowering)
        return self.indices.below(step * self.layout.depth + piece.deep, count)

    def _packed(self, value: Value) -> Value:
        """Return a vector of narrow elements as words.

        Narrow elements wait in whole words: to take those apart would be to wait for them.
        """
        element = self.operand.element
        words, left = divmod(self.lanes * element.bytes, I32.bytes)
        if left or element.bits not in (8, 16):
            return value
        return self.code(vector.Bitcast, value, type=Vector((words,), I32))

    def _prepared(self, value: Value, within: Value | None) -> Value:
        """Return the multiplicand, in the type that it is staged in."""
        code, operand, staged = self.code, self.operand, self.layout.buffer.element
        if self.matmul.matrix_type is staged:
            return value
        self.indices.lanes = self.lanes
        body = self.lowering.body.at((), None, {operand.input.argument: value})
        for op in operand.preparation:
            body.emit(op)
        value = body.value(operand.multiplicand)
        if element_of(value.type) is not staged:
            extend = arith.ExtF if isinstance(staged, Float) else arith.ExtUI
            value = code(extend, value, type=like(value.type, staged))
        keeps_zero = all(isinstance(op, arith.Cast) for op in operand.preparation)
        if within is None or keeps_zero:
            return value
        return code.select(within, value, code.constant(0, staged))


def load(lowering: Lowering, buffer: Value, at: list[Value], lanes: int) -> Value:
    """Load a scalar, or an aligned vector, of shared memory."""
    element = buffer.memref.element
    if lanes == 1:
        return lowering.code(memref.Load, buffer, at)
    type, alignment = Vector((lanes,), element), min(lanes * element.bytes, VECTOR_BYTES)
    return lowering.code(vector.Load, buffer, at, type=type, alignment=alignment)


def store(lowering: Lowering, value: Value, buffer: Value, at: list[Value]) -> None:
    if lanes_of(value) == 1:
        lowering.code.create(memref.Store, value, buffer, at)
    else:
        alignment = min(lanes_of(value) * buffer.memref.element.bytes, VECTOR_BYTES)
        lowering.code.create(vector.Store, value, buffer, at, alignment=alignment)
