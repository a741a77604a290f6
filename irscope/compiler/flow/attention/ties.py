"""Sees through reshapes that only restate a tensor's sizes, in values that a check has compared."""

from collections.abc import Iterable
from itertools import takewhile

from irscope.compiler.generics.sizes import EqualSizes, sizes_of
from irscope.ir.core import Op
from irscope.ir.dialects import arith, cf, flow, linalg
from irscope.ir.rewriter import Rewriter


def checked_sizes(end: Op) -> EqualSizes:
    """Return the sizes that are asserted to be equal before `end`, in its block."""
    equal = EqualSizes()
    for op in takewhile(lambda op: op is not end, end.block.ops):
        work = [op.condition.owner] if isinstance(op, cf.Assert) else []
        while work:
            test = work.pop()
            if isinstance(test, arith.AndI):
                work += [value.owner for value in test.operands]
            elif isinstance(test, arith.CmpI) and test.predicate == "eq":
                equal.add(test.lhs, test.rhs)
    return equal


def untie(rw: Rewriter, ops: Iterable[Op], equal: EqualSizes) -> None:
    """Have generic ops read the source of each such reshape that they read now."""
    for op in ops:
        for value in op.inputs if isinstance(op, linalg.Generic) else ():
            tie = value.owner
            if not isinstance(tie, flow.Reshape) or tie.source.type is not value.type:
                continue
            sizes = zip(sizes_of(rw, tie.source), sizes_of(rw, value))
            if all(equal.find(first) == equal.find(second) for first, second in sizes):
                rw.set_operands(op, [tie.source if x is value else x for x in op.operands])
                if not value.users and tie.parent:
                    rw.erase(tie)
