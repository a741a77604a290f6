"""Moves arithmetic out of the loops that do not change it."""

from irscope.compiler.cleanup.scalars import DIVISIONS
from irscope.compiler.passes import Pass, PassRewriter
from irscope.ir.core import Op, Trait
from irscope.ir.dialects import scf, tensor
from irscope.ir.dialects.arith import integer_of
from irscope.ir.dialects.builtin import Module
from irscope.ir.types import Scalar, Vector

_LOOPS = (scf.For, scf.While, scf.Parallel)


class HoistInvariants(Pass, name="hoist-invariants", optional=True):
    """Compute before a loop what is the same in each of its iterations."""

    def run(self, module: Module, rw: PassRewriter) -> None:
        # Inner loops come first, so that an op climbs as far as it can.
        for loop in reversed([op for op in module.walk() if isinstance(op, _LOOPS)]):
            rw.before(loop)
            for region in loop.regions:
                body = region.entry
                for op in body.ops:
                    invariant = all(value.block is not body for value in op.operands)
                    if invariant and can_run_early(op):
                        rw.move(op)


def can_run_early(op: Op) -> bool:
    """Return whether the op is cheap and harmless to run where the program would not have."""
    if Trait.PURE not in op.traits or op.regions or isinstance(op, tensor.Extract):
        return False
    if isinstance(op, DIVISIONS) and integer_of(op.operands[1]) in (None, 0, -1):
        return False
    return all(isinstance(value.type, Scalar | Vector) for value in op.results)
