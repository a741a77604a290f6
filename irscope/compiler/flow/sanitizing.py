"""The pass of `--sanitize` that makes a kernel fail where it reads what nothing wrote."""

from irscope.compiler.generics.sizes import sizes_of, splat, underlying
from irscope.compiler.passes import Pass, PassRewriter
from irscope.ir.core import Op, Value
from irscope.ir.dialects import arith, cf, linalg, tensor, util
from irscope.ir.dialects.builtin import Module
from irscope.ir.rewriter import Rewriter
from irscope.ir.types import I1, Float, Integer, Tensor
from irscope.support.dtypes import POISON


class CheckInitialised(Pass, name="check-initialised"):
    """Fail where a `tensor.empty` is read, and fill with poison those that are written in part."""

    def run(self, module: Module, rw: PassRewriter) -> None:
        for op in module.walk():
            if isinstance(op, linalg.Generic):
                for value, argument in zip(op.operands, op.body.arguments):
                    if argument.users and _is_empty(value):
                        _refuse(rw, op.body.ops[0], op, value)
            elif isinstance(op, tensor.Extract) and _is_empty(op.source):
                _refuse(rw, op, op, op.source)
            elif isinstance(op, tensor.InsertSlice) and _is_empty(op.target):
                rw.update(op, target=_poisoned(rw.before(op), op.target))


def _is_empty(value: Value) -> bool:
    return isinstance(value.type, Tensor) and isinstance(underlying(value).owner, tensor.Empty)


def _refuse(rw: Rewriter, before: Op, reader: Op, empty: Value) -> None:
    maker = underlying(empty).owner
    line = f" of line {maker.origins[0].line}" if isinstance(maker, Op) and maker.origins else ""
    rw.before(before).origins = reader.origins
    message = f"this op reads uninitialised memory: the empty {empty.type}{line}"
    rw.create(cf.Assert, rw.constant(0, I1), message=message, check="uninitialised")


def _poisoned(rw: Rewriter, empty: Value) -> Value:
    element = empty.tensor.element
    bits = int.from_bytes(POISON * 4, "little")
    if isinstance(element, Float):
        # A constant NaN would lose its payload.
        hidden = rw(
            util.OptimizationBarrier,
            [rw.constant(bits, Integer(element.bits))],
            type=Integer(element.bits),
        )
        poison = rw(arith.Bitcast, hidden, type=element)
    else:
        poison = rw.constant(bits, element)
    return splat(rw, poison, sizes_of(rw, empty))
