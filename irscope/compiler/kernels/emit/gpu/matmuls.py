"""A contraction or a convolution, seen as a batch of matrix products."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property

from msgspec import Struct

from irscope.compiler.kernels.emit.body import runs_in_lanes
from irscope.compiler.kernels.emit.gpu.axes import Axis, in_memory_order
from irscope.compiler.kernels.structure import Operand, Stage, in_arguments, stages_of
from irscope.ir.core import Op, Value
from irscope.ir.dialects import arith, flow
from irscope.ir.types import F32, F64, I32, INDEX, Float, Scalar, element_of


class Side(Struct, frozen=True):
    """One of the two factors."""

    operand: Operand
    axis: Axis
    """The parallel loops that only this factor depends on."""
    factor: Value
    preparation: tuple[Op, ...]
    """The ops that make the factor from the operand's element."""
    runs_along_depth: bool
    """Its neighbours in memory are neighbours in K."""

    @property
    def element(self) -> Scalar:
        return element_of(self.operand.tensor.type)


class Product(Struct, frozen=True, dict=True):
    stages: Sequence[Stage]
    batch: Axis
    rows: Side
    columns: Side
    """The side along which the kernel's output is contiguous."""
    depth: Axis
    is_swapped: bool
    """The rows are the second operand's."""

    @staticmethod
    def of(kernel: flow.Kernel) -> Product | None:
        stages = stages_of(kernel)
        if not stages or not stages[0].is_contraction or not _is_followed_pointwise(kernel, stages):
            return None
        first = stages[0]
        factors = _factors(first)
        if factors is None or any(in_arguments(size, kernel) is None for size in first.extents):
            return None
        loops = in_memory_order(stages[-1].results[0], first.parallels)
        loops = list(Axis.of(first, loops).loops)
        depth = Axis.of(first, first.reductions)
        sides = []
        for (operand, factor, ops), (other, _, _) in (factors, factors[::-1]):
            axis = Axis.of(first, (x for x in loops if x in operand.loops - other.loops))
            along_depth = depth.stride(operand) < axis.stride(operand)
            sides.append(Side(operand, axis, factor, ops, along_depth))
        own = [loop for loop in loops if any(loop in side.axis.loops for side in sides)]
        if not own or 0 in first.extents:
            return None
        is_swapped = own[-1] in sides[0].axis.loops
        rows, columns = sides[::-1] if is_swapped else sides
        batch = Axis.of(first, (loop for loop in loops if loop not in own))
        return Product(stages, batch, rows, columns, depth, is_swapped)

    @property
    def sides(self) -> tuple[Side, Side]:
        return self.rows, self.columns

    @cached_property
    def sum_type(self) -> Scalar:
        """What the sums are kept in. Narrow floats gain by it; narrow integers wrap the same."""
        element = element_of(self.stages[0].results[0].tensor.type)
        if isinstance(element, Float):
            return F64 if element is F64 else F32
        return element if element.bits > 32 else I32

    @property
    def matrix_type(self) -> Scalar | None:
        """The type of both operands, if they could go to matrix units as they are."""
        is_direct = all(isinstance(op, arith.ExtF) for s in self.sides for op in s.preparation)
        is_even = self.rows.element is self.columns.element and self.sum_type is F32
        return self.rows.element if is_direct and is_even and self.rows.element.bits == 16 else None

    @cached_property
    def output_lanes(self) -> int:
        """How many neighbours in a row go through the later stages, and to memory, together."""
        lanes, axis = math.gcd(4, self.columns.axis.multiple), self.columns.axis
        is_plain = all(runs_in_lanes(stage.op.body) for stage in self.stages)
        return lanes if is_plain and axis.lanes_for(self.stages[-1].results[0], lanes) > 1 else 1

    def oriented(self, sizes: Sequence[int]) -> tuple[int, ...]:
        """M and N (and what follows) as rows and columns, or the other way round."""
        return (sizes[1], sizes[0], *sizes[2:]) if self.is_swapped else tuple(sizes)


def _is_followed_pointwise(kernel: flow.Kernel, stages: Sequence[Stage]) -> bool:
    shared = kernel.shared_loops
    is_flat = all(len(stage.extents) == shared and not stage.reductions for stage in stages[1:])
    return is_flat and len(stages[0].parallels) == shared


def _factors(stage: Stage) -> list[tuple[Operand, Value, tuple[Op, ...]]] | None:
    """Each factor must come from one operand alone. They are in the order of the operands."""
    assert stage.combiners
    total = stage.starts[0].argument
    product = next(value for value in stage.combiners[0].operands if value is not total).owner
    if not isinstance(product, arith.MulF | arith.MulI) or product.result.type is INDEX:
        return None
    found = []
    for factor in product.operands:
        needed, ops = {factor}, []
        for op in reversed(stage.op.body.ops):
            if not needed.isdisjoint(op.results):
                needed.update(op.operands)
                ops.append(op)
        operands = [operand for operand in stage.inputs if operand.argument in needed]
        if len(operands) != 1:
            return None
        found.append((operands[0], factor, tuple(reversed(ops))))
    return sorted(found, key=lambda item: item[0].argument.index)
