"""What kind of work a generic op in normal form does, and roughly what its body costs."""

from collections.abc import Iterable
from typing import TypeGuard

from irscope.compiler.generics.builder import used_accesses
from irscope.ir.core import Block, Op, Value
from irscope.ir.dialects import arith, cf, linalg, math, scf, tensor

_FREE = (arith.Constant, linalg.Index, linalg.Yield, scf.Yield, arith.IndexCast, arith.Bitcast)
_SLOW = (arith.DivF, arith.RemF, arith.DivSI, arith.DivUI, arith.RemSI, arith.RemUI)
_CHOOSING = (tensor.Extract, scf.If, cf.Assert)
_QUICK_MATH = (math.AbsF, math.AbsI, math.Fma, math.CopySign, math.Floor, math.Ceil)
WIDENINGS = (arith.ExtF, arith.ExtSI, arith.ExtUI, arith.SIToFP, arith.UIToFP)


def is_elementwise(op: Op | Block) -> TypeGuard[linalg.Generic]:
    return isinstance(op, linalg.Generic) and "reduction" not in op.iterators


def is_view(op: Op | Block) -> TypeGuard[linalg.Generic]:
    """Return whether the op only moves elements, as a transpose, a broadcast or a slice does."""
    if not is_elementwise(op) or len(op.results) != 1:
        return False
    end = op.body.terminator
    return op.body.first is end and end.operands[0].owner is op.body


def is_widening(op: Op | Block) -> TypeGuard[linalg.Generic]:
    """Return whether the op only converts its input to a type that holds more."""
    if not is_elementwise(op) or len(op.results) != 1:
        return False
    first, end = op.body.first, op.body.terminator
    return (
        isinstance(first, WIDENINGS)
        and first.next is end
        and first.input.owner is op.body
        and end.operands[0] is first.output
    )


def summand(op: linalg.Generic) -> Value | None:
    """Return what the op adds to its accumulator at each step, if that is all it does."""
    total, accumulator = op.body.terminator.operands[0].owner, op.body.arguments[-1]
    if len(op.results) != 1 or not isinstance(total, arith.AddF | arith.AddI):
        return None
    if "reduction" not in op.iterators or accumulator.users != {total: 1}:
        return None
    return total.operands[total.operands[0] is accumulator]


def is_contraction(op: Op | Block) -> TypeGuard[linalg.Generic]:
    """Return whether the op is a matmul or a convolution: it reuses an operand's elements."""
    if not isinstance(op, linalg.Generic) or (term := summand(op)) is None:
        return False
    work = [inner for inner in op.body.ops if not isinstance(inner, arith.Cast | linalg.Yield)]
    while isinstance(term.owner, arith.Cast):
        term = term.owner.input
    if len(work) != 2 or not isinstance(term.owner, arith.MulF | arith.MulI):
        return False
    loops = [{n for index in each.position for n in index.dims} for each in used_accesses(op)]
    return len(loops) == 2 and loops[0] != loops[1]


def loops_behind(op: linalg.Generic, values: Iterable[Value]) -> set[int]:
    """Return the loops that some values of the body vary with."""
    work, seen, loops = list(values), set(), set[int]()
    while work:
        value = work.pop()
        if isinstance(value.owner, linalg.Index):
            loops.add(value.owner.loop)
        elif value.owner is op.body:
            loops |= op.maps[value.index].dims
        elif isinstance(value.owner, Op) and value not in seen and op.defines(value):
            seen.add(value)
            work += [*value.owner.operands, *value.owner.captures()]
    return loops


def cost(op: linalg.Generic) -> int:
    """Return the cost of one step of the body, where an addition is 1."""
    total = 0
    for inner in op.walk():
        if isinstance(inner, _SLOW + _CHOOSING):
            total += 5
        elif inner.regions or (
            inner.op_name.startswith("math.") and not isinstance(inner, _QUICK_MATH)
        ):
            total += 15
        elif not isinstance(inner, _FREE):
            total += 1
    return total
