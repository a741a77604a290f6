"""Takes a matmul's accumulators, still in registers, through the ops that are fused after it."""

import math

from irscope.compiler.kernels.emit.body import Known
from irscope.compiler.kernels.emit.code import lanes_of
from irscope.compiler.kernels.emit.fused_ops import source
from irscope.compiler.kernels.emit.gpu.axes import Digits, position
from irscope.compiler.kernels.emit.gpu.matmuls import Matmul, MatmulOperand
from irscope.compiler.kernels.emit.loops import Point
from irscope.compiler.kernels.emit.lowering import Lowering
from irscope.compiler.kernels.emit.memory import View
from irscope.compiler.kernels.emit.tiles import Reader, Source
from irscope.compiler.kernels.structure import FusedOp, Operand
from irscope.ir.affine import Affine
from irscope.ir.core import Value
from irscope.ir.dialects import arith, vector
from irscope.ir.types import Float, Tensor, Vector, element_of, like


class Epilogue:
    """A place past the end reads as the last one does, and writes nothing."""

    def __init__(
        self,
        lowering: Lowering,
        matmul: Matmul,
        batch: Digits,
        tiles: dict[MatmulOperand, tuple[Affine, int]],
    ) -> None:
        """`tiles` has the number and the size of the workgroup's tile along M and N."""
        self.lowering, self.code, self.matmul = lowering, lowering.code, matmul
        self.batch, self.tiles = batch, tiles
        self._sources: dict[Operand, Source] = {}
        self._outputs: dict[Value, list[View]] = {
            result.tensor: [
                view.through(result.indexing) for view in lowering.outputs(result.tensor)
            ]
            for fused in matmul.fused_ops
            for result in fused.results
        }
        self.forget_loads()

    def forget_loads(self) -> None:
        """Call it where values that were loaded so far go out of scope."""
        self._reader = Reader(self.lowering.memory, [Point((), None)])

    def finish(
        self, row: Affine, column: Affine, accumulators: Value, exists: Value | None = None
    ) -> None:
        """Finish accumulators in one row, from a column that is a multiple of their number."""
        count = lanes_of(accumulators)
        lanes = math.gcd(count, self.matmul.output_lanes)
        for first in range(0, count, lanes):
            self.lowering.indices.lanes = lanes
            digits, guard = dict(self.batch), exists
            for operand, place, width in zip(
                self.matmul.operands, (row, column + first), (1, lanes)
            ):
                found, within = self._locate(operand, place, width)
                digits |= found
                guard = self.code.both(guard, within) if within else guard
            point = Point(position(self.matmul.fused_ops[0], digits), None)
            self._run(point, self._lanes(accumulators, first, lanes), guard)

    def _locate(
        self, operand: MatmulOperand, place: Affine, lanes: int
    ) -> tuple[Digits, Value | None]:
        lowering, (tile, size) = self.lowering, self.tiles[operand]
        number, within = (tile * size + place) // lanes, None
        if operand.axis.multiple % size:
            count = operand.axis.count(lowering) // lanes
            within = lowering.indices.below(number, count)
            number = lowering.indices.least(number, count - 1)
        return operand.axis.digits(lowering, number, lanes), within

    def _lanes(self, accumulators: Value, first: int, lanes: int) -> Value:
        if lanes == lanes_of(accumulators):
            return accumulators
        if lanes == 1:
            return self.code(vector.Extract, accumulators, static_position=(first,))
        type, picked = (
            Vector((lanes,), element_of(accumulators.type)),
            tuple(range(first, first + lanes)),
        )
        return self.code(vector.Shuffle, accumulators, accumulators, lanes=picked, type=type)

    def _run(self, point: Point, accumulators: Value, guard: Value | None) -> None:
        first, *later = self.matmul.fused_ops
        made = {first.results[0].tensor: self._with_start(first, point, accumulators)}
        for fused in later:
            known: dict[Value, Known] = {
                each.argument: made.get(each.tensor) or self._read(each, point)
                for each in fused.operands
                if each.argument.users
            }
            values = self.lowering.body.at(point.position, None, known).run(fused.op.body)
            made.update(zip(fused.op.values, values))
        with self.code.only_if(guard):
            for tensor, value in made.items():
                for view in self._outputs[tensor]:
                    self.lowering.memory.store(value, view.buffer, view.index(point.position))

    def _with_start(self, fused: FusedOp, point: Point, accumulators: Value) -> Value:
        code, start = self.code, self._read(fused.starts[0], point)
        element, wide = element_of(start.type), element_of(accumulators.type)
        is_float = isinstance(element, Float)
        if arith.constant_of(start) != 0:
            if element is not wide:
                start = code(
                    arith.ExtF if is_float else arith.ExtUI, start, type=like(start.type, wide)
                )
            accumulators = code(
                arith.AddF if is_float else arith.AddI,
                accumulators,
                code.spread(start, lanes_of(accumulators)),
            )
        if element is wide:
            return accumulators
        return code(
            arith.TruncF if is_float else arith.TruncI,
            accumulators,
            type=like(accumulators.type, element),
        )

    def _read(self, read: Operand, point: Point) -> Value:
        body = self.lowering.body
        if not isinstance(read.tensor.type, Tensor):
            return body.value(read.tensor)
        if read not in self._sources:
            self._sources[read] = source(body, read)
        return self._reader.read(self._sources[read], point)
