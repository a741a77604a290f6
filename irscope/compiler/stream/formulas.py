"""Sizes as formulas in the entry point's inputs, such as `arg0.dim1 * 320`, for the debugger."""

from irscope.compiler.stream.cfg import Host, is_entry_point
from irscope.ir.core import Block, Op, Value
from irscope.ir.dialects import arith, stream
from irscope.ir.dialects.arith import integer_of
from irscope.ir.types import Tensor
from irscope.support.formulas import Dimension, Operation, Term

_OPERATORS: dict[type[Op], str] = {
    arith.AddI: "+",
    arith.SubI: "-",
    arith.MulI: "*",
    **dict.fromkeys((arith.DivSI, arith.DivUI, arith.FloorDivSI), "/"),
    **dict.fromkeys((arith.RemSI, arith.RemUI), "%"),
    **dict.fromkeys((arith.MinSI, arith.MinUI), "min"),
    **dict.fromkeys((arith.MaxSI, arith.MaxUI), "max"),
    **dict.fromkeys((arith.CeilDivSI, arith.CeilDivUI), "ceildiv"),
}
_SAME_NUMBER = (arith.IndexCast, arith.IndexCastUI, arith.ExtSI, arith.ExtUI, arith.TruncI)
MAX_LENGTH = 400
MAX_DEPTH = 100


class Formulas:
    def __init__(self, host: Host) -> None:
        self._inputs = host.body.entry if is_entry_point(host) else None
        self._known: dict[Value, Term | None] = {}

    def of(self, value: Value) -> str:
        term = self._term(value, 0)
        return stream.UNKNOWN if term is None else str(term)

    def _term(self, value: Value, depth: int) -> Term | None:
        if value not in self._known:
            term = self._derive(value, depth + 1) if depth < MAX_DEPTH else None
            self._known[value] = term if len(str(term)) <= MAX_LENGTH else None
        return self._known[value]

    def _derive(self, value: Value, depth: int) -> Term | None:
        op = value.owner
        if (number := integer_of(value)) is not None:
            return number
        if isinstance(op, Block):
            return f"arg{value.index}" if op is self._inputs else None
        if isinstance(op, stream.Import) and isinstance(op.tensor_type, Tensor):
            return Dimension(f"arg{op.view.index}", op.tensor_type.dynamic_axes[value.index - 1])
        if isinstance(op, _SAME_NUMBER):
            return self._term(op.input, depth)
        if (found := _as_operation(op)) is None:
            return None
        operator, *operands = found
        left, right = (self._term(x, depth) if isinstance(x, Value) else x for x in operands)
        return None if left is None or right is None else Operation(operator, (left, right))


def _as_operation(op: Op) -> tuple[str, Value, Value | int] | None:
    """Return the operator that an op amounts to, with its two operands."""
    match op:
        case arith.AndI(lhs=Value(owner=arith.AddI() as padded), rhs=mask):
            multiple = -(integer_of(mask) or 0)
            is_power_of_two = multiple > 0 and multiple.bit_count() == 1
            if is_power_of_two and integer_of(padded.rhs) == multiple - 1:
                return "align", padded.lhs, multiple
        case arith.Select(condition=Value(owner=arith.CmpI() as test)):
            chosen = op.operands[1:]
            if test.predicate[:2] in ("sl", "sg") and set(test.operands) == set(chosen):
                is_smaller = (test.predicate[1] == "l") == (test.operands == chosen)
                return "min" if is_smaller else "max", chosen[0], chosen[1]
    if type(op) not in _OPERATORS:
        return None
    return _OPERATORS[type(op)], op.operands[0], op.operands[1]
