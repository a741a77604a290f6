"""The `check-sizes` pass."""

from irscope.compiler.generics.builder import sizes_along_loops
from irscope.compiler.generics.sizes import EqualSizes
from irscope.compiler.input.assertions import operands_differ, require_equal, require_progress
from irscope.compiler.passes import Pass, PassRewriter
from irscope.ir.core import Block
from irscope.ir.dialects import arith, cf, linalg, scf
from irscope.ir.dialects.builtin import Module


class CheckSizes(Pass, name="check-sizes", optional=True):
    """Assert that dynamic sizes agree where an op needs them to, and that each loop advances.

    Later passes assume both.
    """

    def run(self, module: Module, rw: PassRewriter) -> None:
        blocks: dict[Block, EqualSizes] = {}
        for op in module.walk():
            if isinstance(op, cf.Assert):
                test = op.condition.owner
                if isinstance(test, arith.CmpI) and test.predicate == "eq":
                    equal = blocks.setdefault(op.block, EqualSizes())
                    equal.add(test.lhs, test.rhs)
            elif isinstance(op, scf.For):
                require_progress(rw.before(op), op)
            elif isinstance(op, linalg.Generic):
                for value, axis, size, extent in sizes_along_loops(rw, op):
                    if blocks.setdefault(op.block, EqualSizes()).add(size, extent):
                        message = operands_differ(axis, value)
                        require_equal(rw.before(op), size, extent, message, "operands")
