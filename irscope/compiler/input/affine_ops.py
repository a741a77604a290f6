"""The `affine` ops, as integer arithmetic."""

from collections.abc import Sequence
from functools import partial, reduce

from irscope.compiler.generics.sizes import add, as_value, multiply
from irscope.compiler.indexing import materialize
from irscope.compiler.passes import Pass, PassRewriter
from irscope.ir.affine import AffineMap
from irscope.ir.core import Value
from irscope.ir.dialects import affine, arith
from irscope.ir.dialects.builtin import Module
from irscope.ir.dialects.tensor import Size, mixed
from irscope.ir.patterns import PatternSet
from irscope.ir.rewriter import Rewriter

AFFINE_OPS = PatternSet()


class LowerAffine(Pass, name="lower-affine"):
    """Write affine maps out as `arith` ops."""

    def run(self, module: Module, rw: PassRewriter) -> None:
        AFFINE_OPS.sweep(module, rw)


@AFFINE_OPS.pattern
def lower_map(op: affine.OnMap, rw: Rewriter) -> Value:
    return evaluate(rw, op.map, op.inputs, least=isinstance(op, affine.Min))


def evaluate(rw: Rewriter, map: AffineMap, inputs: Sequence[Value], *, least: bool) -> Value:
    """Return the least of a map's results, or else the greatest."""
    dims, symbols = inputs[: map.dim_count], inputs[map.dim_count :]
    values = [materialize(rw, result, dims, symbols) for result in map.results]
    return reduce(partial(rw, arith.MinSI if least else arith.MaxSI), values)


@AFFINE_OPS.pattern
def lower_linearize(op: affine.Linearize, rw: Rewriter) -> Value:
    basis = mixed(op.static_basis, op.basis)
    total: Size = op.inputs[0] if op.inputs else 0
    for index, size in zip(op.inputs[1:], basis[len(basis) - len(op.inputs) + 1 :]):
        total = add(rw, multiply(rw, total, size), index)
    return as_value(rw, total)


@AFFINE_OPS.pattern
def lower_delinearize(op: affine.Delinearize, rw: Rewriter) -> list[Value]:
    basis = mixed(op.static_basis, op.basis)
    rest, indices = op.input, []
    for size in reversed(basis[len(basis) - len(op.outputs) + 1 :]):
        divisor = as_value(rw, size)
        quotient = rw(arith.FloorDivSI, rest, divisor)
        indices.append(rw(arith.SubI, rest, rw(arith.MulI, quotient, divisor)))
        rest = quotient
    return [rest, *reversed(indices)]
