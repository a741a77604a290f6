"""The `widen-sums` pass."""

from irscope.compiler.generics.builder import GenericBuilder, accesses, copy_body, extents_of
from irscope.compiler.generics.kinds import is_contraction, summand
from irscope.compiler.generics.rebuilding import replace_results
from irscope.compiler.generics.sizes import sizes_of
from irscope.compiler.passes import Pass, PassRewriter
from irscope.ir.core import Op, Value
from irscope.ir.dialects import arith, linalg
from irscope.ir.dialects.builtin import Module
from irscope.ir.effects import is_dead
from irscope.ir.rewriter import Rewriter
from irscope.ir.types import BF16, F16, F32, Scalar


class WidenAccumulators(Pass, name="widen-sums", optional=True):
    """Add f16 and bf16 up in f32 and round once, as frameworks do: it is closer, and no slower."""

    def run(self, module: Module, rw: PassRewriter) -> None:
        for op in module.walk(linalg.Generic):
            is_narrow = op.results[0].tensor.element in (F16, BF16)
            # The type that a contraction sums in is the program's own choice.
            if is_narrow and not is_contraction(op) and (term := summand(op)):
                _widen(rw.before(op), op, term)


def _cast(rw: Rewriter, source: Value, kind: type[Op], element: Scalar) -> Value:
    with GenericBuilder(rw, sizes_of(rw, source)) as generic:
        generic.store(rw(kind, generic.load(source, generic.loops), type=element))
    return generic.result


def _widen(rw: Rewriter, op: linalg.Generic, term: Value) -> None:
    start, element = _cast(rw, op.outputs[0], arith.ExtF, F32), op.result.tensor.element
    with GenericBuilder(rw, extents_of(rw, op), len(op.reduction_loops)) as generic:
        mapping = {
            arg: generic.read(access) for access, arg in zip(accesses(op), op.body.arguments)
        }
        mapping[op.body.arguments[-1]] = rw.constant(0, element)
        copy_body(rw, op, mapping, generic.counter)
        wide = rw(arith.ExtF, mapping.get(term, term), type=F32)
        total = generic.accumulator(start)
        generic.store(rw(arith.AddF, total, wide), accumulator=total)
        for inner in reversed(rw.block.ops[:-1]):
            if is_dead(inner):
                rw.erase(inner)
    replace_results(rw, op, [_cast(rw, generic.result, arith.TruncF, element)])
