"""Takes a contraction's sums, while they are in registers, through the stages that follow it."""

import math

from irscope.compiler.kernels.emit.body import Known
from irscope.compiler.kernels.emit.code import lanes_of
from irscope.compiler.kernels.emit.fused_ops import source
from irscope.compiler.kernels.emit.gpu.axes import Digits, position
from irscope.compiler.kernels.emit.gpu.matmuls import Product, Side
from irscope.compiler.kernels.emit.loops import Point
from irscope.compiler.kernels.emit.lowering import Lowering
from irscope.compiler.kernels.emit.memory import View
from irscope.compiler.kernels.emit.tiles import Reader, Source
from irscope.compiler.kernels.structure import Operand, Stage
from irscope.ir.affine import Affine
from irscope.ir.core import Value
from irscope.ir.dialects import arith, vector
from irscope.ir.types import Float, Tensor, Vector, element_of, like


class Epilogue:
    """A place past the end reads as the last one does, and writes nothing."""

    def __init__(
        self,
        lowering: Lowering,
        product: Product,
        batch: Digits,
        tiles: dict[Side, tuple[Affine, int]],
    ) -> None:
        """`tiles` has the number and the size of the workgroup's tile on each side."""
        self.lowering, self.code, self.product = lowering, lowering.code, product
        self.batch, self.tiles = batch, tiles
        self._sources: dict[Operand, Source] = {}
        self._outputs: dict[Value, list[View]] = {
            result.tensor: [
                view.through(result.indexing) for view in lowering.outputs(result.tensor)
            ]
            for stage in product.stages
            for result in stage.results
        }
        self.forget_loads()

    def forget_loads(self) -> None:
        """Call it where values that were loaded so far go out of scope."""
        self._reader = Reader(self.lowering.memory, [Point((), None)])

    def finish(self, row: Affine, column: Affine, sums: Value, exists: Value | None = None) -> None:
        """`sums` lie along a row of the tile, from a column that is a multiple of their number."""
        count = lanes_of(sums)
        lanes = math.gcd(count, self.product.output_lanes)
        for first in range(0, count, lanes):
            self.lowering.indices.lanes = lanes
            digits, guard = dict(self.batch), exists
            for side, place, width in zip(self.product.sides, (row, column + first), (1, lanes)):
                found, within = self._locate(side, place, width)
                digits |= found
                guard = self.code.both(guard, within) if within else guard
            point = Point(position(self.product.stages[0], digits), None)
            self._run(point, self._lanes(sums, first, lanes), guard)

    def _locate(self, side: Side, place: Affine, lanes: int) -> tuple[Digits, Value | None]:
        lowering, (tile, size) = self.lowering, self.tiles[side]
        number, within = (tile * size + place) // lanes, None
        if side.axis.multiple % size:
            count = side.axis.count(lowering) // lanes
            within = lowering.indices.below(number, count)
            number = lowering.indices.least(number, count - 1)
        return side.axis.digits(lowering, number, lanes), within

    def _lanes(self, sums: Value, first: int, lanes: int) -> Value:
        if lanes == lanes_of(sums):
            return sums
        if lanes == 1:
            return self.code(vector.Extract, sums, static_position=(first,))
        type, picked = Vector((lanes,), element_of(sums.type)), tuple(range(first, first + lanes))
        return self.code(vector.Shuffle, sums, sums, lanes=picked, type=type)

    def _run(self, point: Point, sums: Value, guard: Value | None) -> None:
        first, *later = self.product.stages
        made = {first.results[0].tensor: self._with_start(first, point, sums)}
        for stage in later:
            known: dict[Value, Known] = {
                each.argument: made.get(each.tensor) or self._read(each, point)
                for each in stage.operands
                if each.argument.users
            }
            values = self.lowering.body.at(point.position, None, known).run(stage.op.body)
            made.update(zip(stage.op.values, values))
        with self.code.only_if(guard):
            for tensor, value in made.items():
                for view in self._outputs[tensor]:
                    self.lowering.memory.store(value, view.buffer, view.index(point.position))

    def _with_start(self, stage: Stage, point: Point, sums: Value) -> Value:
        code, start = self.code, self._read(stage.starts[0], point)
        element, wide = element_of(start.type), element_of(sums.type)
        is_float = isinstance(element, Float)
        if arith.constant_of(start) != 0:
            if element is not wide:
                start = code(
                    arith.ExtF if is_float else arith.ExtUI, start, type=like(start.type, wide)
                )
            sums = code(
                arith.AddF if is_float else arith.AddI, sums, code.spread(start, lanes_of(sums))
            )
        if element is wide:
            return sums
        return code(arith.TruncF if is_float else arith.TruncI, sums, type=like(sums.type, element))

    def _read(self, operand: Operand, point: Point) -> Value:
        body = self.lowering.body
        if not isinstance(operand.tensor.type, Tensor):
            return body.value(operand.tensor)
        if operand not in self._sources:
            self._sources[operand] = source(body, operand)
        return self._reader.read(self._sources[operand], point)
