"""The other kinds of loop, as `scf.for`."""

from collections.abc import Sequence

from irscope.compiler.generics.scalar_loops import fold
from irscope.compiler.input.affine_ops import evaluate
from irscope.compiler.passes import Pass, PassRewriter
from irscope.ir.core import Value
from irscope.ir.dialects import affine, scf, tensor
from irscope.ir.dialects.builtin import Module
from irscope.ir.patterns import PatternSet
from irscope.ir.rewriter import Rewriter

LOOPS = PatternSet()


class LowerLoops(Pass, name="lower-loops"):
    """Make `scf.for` of `affine.for` and `scf.forall`, whose iterations then run in turn."""

    def run(self, module: Module, rw: PassRewriter) -> None:
        if any(isinstance(op, affine.For | scf.Forall) for op in module.walk()):
            LOOPS.sweep(module, rw)


@LOOPS.pattern
def lower_affine_for(op: affine.For, rw: Rewriter) -> list[Value]:
    lower = evaluate(rw, op.lower, op.lower_inputs, least=False)
    upper = evaluate(rw, op.upper, op.upper_inputs, least=True)
    return fold(rw, lower, upper, op.initial, lambda *given: rw.inline(op.body, given), op.step)


@LOOPS.pattern
def lower_forall(op: scf.Forall, rw: Rewriter) -> list[Value]:
    bounds = list(zip(*op.bounds))

    def from_loop(counters: list[Value], shared: Sequence[Value]) -> list[Value]:
        if len(counters) == len(bounds):
            return _iteration(op, rw, counters, shared)
        lower, upper, step = bounds[len(counters)]
        return fold(rw, lower, upper, shared, lambda n, *now: from_loop([*counters, n], now), step)

    return from_loop([], op.initial)


def _iteration(
    op: scf.Forall, rw: Rewriter, counters: list[Value], shared: Sequence[Value]
) -> list[Value]:
    mapping: dict[Value, Value] = {}
    rw.inline(op.body, [*counters, *shared], mapping)
    for write in op.body.terminator.walk(tensor.ParallelInsertSlice):
        operands = [mapping.get(value, value) for value in write.operands]
        made = tensor.InsertSlice(
            operands, [write.target.type], dict(write.attributes), (), (), write.segments
        )
        made.origins = write.origins
        mapping[write.target] = rw.insert(made).output
    return [mapping[value] for value in op.shared]
