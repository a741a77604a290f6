"""How a kernel reports a failed `flow.check` in its status buffer."""

from collections.abc import Sequence

from irscope.compiler.kernels.emit.code import Code, lanes_of
from irscope.ir.core import Value
from irscope.ir.dialects import arith, memref, vector
from irscope.ir.types import I32, I64, INDEX, Vector, element_of

_FIRST_COMPARED_WORD = 2


def report(code: Code, failing: Value, status: Value, site: Value, values: Sequence[Value]) -> None:
    """Write a failure's site and values to the status buffer.

    An earlier failure is kept, since later ones often follow from it.
    """
    lanes = lanes_of(failing)
    with code.only_if(code(vector.Reduction, failing, kind="or") if lanes > 1 else failing):
        earlier = code(memref.Load, status, [code.constant(0)])
        with code.only_if(code(arith.CmpI, earlier, code.constant(0, I32), predicate="eq")):
            words = [
                word for value in values for word in _words(code, _first(code, value, failing))
            ]
            for position, word in ((0, site), *enumerate(words, _FIRST_COMPARED_WORD)):
                code.create(memref.Store, word, status, [code.constant(position)])


def _first(code: Code, value: Value, failing: Value) -> Value:
    """Return `value` in the first lane that fails.

    It is made with `create`, so that only a failure pays.
    """
    if (lanes := lanes_of(value)) == 1:
        return value
    step = code(vector.Step, type=Vector((lanes,), INDEX))
    last = code.constant(lanes - 1, step.type)
    numbered = code.create(arith.Select, code.spread(failing, lanes), step, last).result
    lane = code(vector.Reduction, numbered, kind="minui")
    return code(vector.Extract, value, [lane], static_position=(None,))


def _words(code: Code, value: Value) -> list[Value]:
    """Return the halves of `value` as an i64."""
    if value.type is INDEX:
        value = code.create(arith.IndexCast, value, type=I64).result
    bits = element_of(value.type).bits
    if bits > 32:
        high = code.create(arith.ShRSI, value, code.constant(32, value.type)).result
        return [code.create(arith.TruncI, half, type=I32).result for half in (value, high)]
    low = code(arith.ExtSI, value, type=I32) if bits < 32 else value
    return [low, code.create(arith.ShRSI, low, code.constant(31, I32)).result]
