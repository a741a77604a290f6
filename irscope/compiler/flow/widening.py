"""Widens the f16 or bf16 operand of a CPU's contraction with weights once, and not at each use."""

from irscope.compiler.generics.builder import GenericBuilder
from irscope.compiler.generics.kinds import is_contraction
from irscope.compiler.generics.sizes import estimate, sizes_of, underlying
from irscope.compiler.passes import Pass, PassRewriter
from irscope.ir.core import Value
from irscope.ir.dialects import arith, linalg, util
from irscope.ir.dialects.builtin import Module
from irscope.ir.rewriter import Rewriter
from irscope.ir.types import F32
from irscope.targets import Target

MIN_ROWS, MIN_COLUMNS = 8, 64
_WEIGHTS = (arith.Constant, util.GlobalLoad)


class WidenOperands(Pass, name="widen-factors", optional=True):
    """Store as f32 what a CPU multiplies by narrow weights, as it widens only vectors cheaply."""

    target: Target

    def run(self, module: Module, rw: PassRewriter) -> None:
        if self.target.is_gpu:
            return
        widened: dict[object, Value] = {}
        for op in module.walk(linalg.Generic):
            if (cast := _repeated_cast(op)) is None:
                continue
            argument = cast.input
            narrow = op.inputs[argument.index]
            if (narrow, op.block) not in widened:
                rw.before(op).origins = op.origins
                widened[narrow, op.block] = _widen(rw, narrow)
            operands = list(op.operands)
            operands[argument.index] = widened[narrow, op.block]
            rw.set_operands(op, operands)
            rw.retype(argument, F32)
            rw.replace(cast, argument)


def _repeated_cast(op: linalg.Generic) -> arith.ExtF | None:
    """Return the cast of the operand that is not weights, if both operands are reused often."""
    casts = [each for each in op.body.ops if isinstance(each, arith.ExtF)]
    if not casts or len(op.inputs) != 2 or not is_contraction(op):
        return None
    held = [isinstance(underlying(value).owner, _WEIGHTS) for value in op.inputs]
    if held[0] == held[1]:
        return None
    argument, extents = op.body.arguments[held.index(False)], op.extents()
    own = op.maps[argument.index].dims
    parallels = range(op.iterators.count("parallel"))
    rows = estimate(extents[loop] for loop in parallels if loop in own)
    columns = estimate(extents[loop] for loop in parallels if loop not in own)
    cast = next((each for each in casts if argument.users == {each: 1}), None)
    pays = rows >= MIN_ROWS and columns >= MIN_COLUMNS
    return cast if pays and cast and cast.output.type is F32 else None


def _widen(rw: Rewriter, narrow: Value) -> Value:
    with GenericBuilder(rw, sizes_of(rw, narrow)) as generic:
        generic.store(rw(arith.ExtF, generic.load(narrow, generic.loops), type=F32))
    return generic.result
