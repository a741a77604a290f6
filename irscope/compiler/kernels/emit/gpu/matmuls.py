"""A contraction or a convolution, seen as a batch of matmuls."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property

from msgspec import Struct

from irscope.compiler.kernels.emit.body import runs_in_lanes
from irscope.compiler.kernels.emit.gpu.axes import Axis, in_memory_order
from irscope.compiler.kernels.structure import FusedOp, Operand, fused_ops_of, in_arguments
from irscope.ir.core import Op, Value
from irscope.ir.dialects import arith, flow
from irscope.ir.types import F32, F64, I32, INDEX, Float, Scalar, element_of


class MatmulOperand(Struct, frozen=True):
    """The LHS or the RHS of a matmul."""

    input: Operand
    axis: Axis
    """The parallel loops that only this operand depends on."""
    multiplicand: Value
    preparation: tuple[Op, ...]
    """The ops that make the multiplicand from the input's element."""
    runs_along_depth: bool
    """Its neighbours in memory are neighbours in K."""

    @property
    def element(self) -> Scalar:
        return element_of(self.input.tensor.type)


class Matmul(Struct, frozen=True, dict=True):
    fused_ops: Sequence[FusedOp]
    batch: Axis
    lhs: MatmulOperand
    rhs: MatmulOperand
    """The operand along whose axis the kernel's output is contiguous."""
    depth: Axis
    is_swapped: bool
    """Whether `lhs` is the op's second input."""

    @staticmethod
    def of(kernel: flow.Kernel) -> Matmul | None:
        fused_ops = fused_ops_of(kernel)
        if (
            not fused_ops
            or not fused_ops[0].is_contraction
            or not _is_followed_pointwise(kernel, fused_ops)
        ):
            return None
        first = fused_ops[0]
        multiplicands = _multiplicands(first)
        if multiplicands is None or any(
            in_arguments(size, kernel) is None for size in first.extents
        ):
            return None
        loops = in_memory_order(fused_ops[-1].results[0], first.parallels)
        loops = list(Axis.of(first, loops).loops)
        depth = Axis.of(first, first.reductions)
        operands = []
        for (source, multiplicand, ops), (other, _, _) in (multiplicands, multiplicands[::-1]):
            axis = Axis.of(first, (x for x in loops if x in source.loops - other.loops))
            along_depth = depth.stride(source) < axis.stride(source)
            operands.append(MatmulOperand(source, axis, multiplicand, ops, along_depth))
        own = [loop for loop in loops if any(loop in operand.axis.loops for operand in operands)]
        if not own or 0 in first.extents:
            return None
        is_swapped = own[-1] in operands[0].axis.loops
        lhs, rhs = operands[::-1] if is_swapped else operands
        batch = Axis.of(first, (loop for loop in loops if loop not in own))
        return Matmul(fused_ops, batch, lhs, rhs, depth, is_swapped)

    @property
    def operands(self) -> tuple[MatmulOperand, MatmulOperand]:
        return self.lhs, self.rhs

    @cached_property
    def accumulator_type(self) -> Scalar:
        """The accumulators' element type. Narrow floats gain by it; narrow integers wrap alike."""
        element = element_of(self.fused_ops[0].results[0].tensor.type)
        if isinstance(element, Float):
            return F64 if element is F64 else F32
        return element if element.bits > 32 else I32

    @property
    def matrix_type(self) -> Scalar | None:
        """The type of both operands, if they could go to matrix units as they are."""
        is_direct = all(isinstance(op, arith.ExtF) for s in self.operands for op in s.preparation)
        is_even = self.lhs.element is self.rhs.element and self.accumulator_type is F32
        return self.lhs.element if is_direct and is_even and self.lhs.element.bits == 16 else None

    @cached_property
    def output_lanes(self) -> int:
        """How many neighbours in a row go through the later fused ops, and to memory, together."""
        lanes, axis = math.gcd(4, self.rhs.axis.multiple), self.rhs.axis
        is_plain = all(runs_in_lanes(fused.op.body) for fused in self.fused_ops)
        return lanes if is_plain and axis.lanes_for(self.fused_ops[-1].results[0], lanes) > 1 else 1

    def oriented(self, sizes: Sequence[int]) -> tuple[int, ...]:
        """Return M and N (and what follows) as rows and columns, or the other way round."""
        return (sizes[1], sizes[0], *sizes[2:]) if self.is_swapped else tuple(sizes)


def _is_followed_pointwise(kernel: flow.Kernel, fused_ops: Sequence[FusedOp]) -> bool:
    shared = kernel.shared_loops
    is_flat = all(len(fused.extents) == shared and not fused.reductions for fused in fused_ops[1:])
    return is_flat and len(fused_ops[0].parallels) == shared


def _multiplicands(fused: FusedOp) -> list[tuple[Operand, Value, tuple[Op, ...]]] | None:
    """Return the two multiplied values in operand order, or None unless each comes from one input
    alone.
    """
    assert fused.combiners
    accumulator = fused.starts[0].argument
    multiply = next(
        value for value in fused.combiners[0].operands if value is not accumulator
    ).owner
    if not isinstance(multiply, arith.MulF | arith.MulI) or multiply.result.type is INDEX:
        return None
    found = []
    for multiplicand in multiply.operands:
        needed, ops = {multiplicand}, []
        for op in reversed(fused.op.body.ops):
            if not needed.isdisjoint(op.results):
                needed.update(op.operands)
                ops.append(op)
        sources = [source for source in fused.inputs if source.argument in needed]
        if len(sources) != 1:
            return None
        found.append((sources[0], multiplicand, tuple(reversed(ops))))
    return sorted(found, key=lambda item: item[0].argument.index)
