"""The `elide-checks` pass."""

from contextlib import ExitStack

from irscope.compiler.optimize.ranges import Ranges
from irscope.compiler.passes import Pass, PassRewriter
from irscope.ir.core import Block, Op
from irscope.ir.dialects import cf, scf
from irscope.ir.dialects.builtin import Module
from irscope.ir.effects import is_dead
from irscope.ir.rewriter import Rewriter


class ElideChecks(Pass, name="elide-checks", optional=True):
    """Drop the compiler's checks that cannot fail, given loops, clamps and earlier conditions."""

    def run(self, module: Module, rw: PassRewriter) -> None:
        checks = [op for op in module.walk(cf.Assert) if op.check]
        holders = {each for op in checks for each in op.ancestors()}
        proven: list[cf.Assert] = []
        _find_proven(module.body, Ranges(rw), holders, proven)
        for check in proven:
            _erase_with_operands(check, rw)


def _find_proven(block: Block, ranges: Ranges, holders: set[Op], proven: list[cf.Assert]) -> None:
    """Add to `proven` the checks that cannot fail.

    In a kernel, an assertion that fails masks the accesses after it, so they may assume it.
    """
    with ExitStack() as passed:
        for op in block.ops:
            if isinstance(op, cf.Assert):
                if op.check and ranges.holds(op.condition):
                    proven.append(op)
                else:
                    passed.enter_context(ranges.solver.assuming(ranges.facts(op.condition, True)))
            for number, region in enumerate(op.regions if op in holders else ()):
                facts = ranges.facts(op.condition, number == 0) if isinstance(op, scf.If) else []
                with ranges.solver.assuming(facts):
                    for inner in region.blocks:
                        _find_proven(inner, ranges, holders, proven)


def _erase_with_operands(check: cf.Assert, rw: Rewriter) -> None:
    work: list[Op | Block] = [check]
    while work:
        op = work.pop()
        if isinstance(op, Op) and op.parent and (op is check or is_dead(op)):
            work += [value.owner for value in op.operands]
            rw.erase(op)
