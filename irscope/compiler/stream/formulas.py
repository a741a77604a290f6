"""Sizes as text in the entry point's inputs, such as `arg0.dim1 * 320`, for the debugger."""

from typing import NamedTuple

from irscope.compiler.stream.cfg import Host, is_entry_point
from irscope.ir.core import Block, Op, Value
from irscope.ir.dialects import arith, stream
from irscope.ir.dialects.arith import integer_of
from irscope.ir.types import Tensor

_SUM, _PRODUCT, _ATOM = range(3)
_INFIX: dict[type[Op], tuple[str, int]] = {
    arith.AddI: ("+", _SUM),
    arith.SubI: ("-", _SUM),
    arith.MulI: ("*", _PRODUCT),
    **dict.fromkeys((arith.DivSI, arith.DivUI, arith.FloorDivSI), ("/", _PRODUCT)),
    **dict.fromkeys((arith.RemSI, arith.RemUI), ("%", _PRODUCT)),
}
_FUNCTIONS: dict[type[Op], str] = {
    **dict.fromkeys((arith.MinSI, arith.MinUI), "min"),
    **dict.fromkeys((arith.MaxSI, arith.MaxUI), "max"),
    **dict.fromkeys((arith.CeilDivSI, arith.CeilDivUI), "ceildiv"),
}
_SAME_NUMBER = (arith.IndexCast, arith.IndexCastUI, arith.ExtSI, arith.ExtUI, arith.TruncI)
MAX_LENGTH = 400
MAX_DEPTH = 100


class _Text(NamedTuple):
    text: str
    binding: int = _ATOM

    def within(self, binding: int) -> str:
        return self.text if self.binding >= binding else f"({self.text})"


class Formulas:
    def __init__(self, host: Host) -> None:
        self._inputs = host.body.entry if is_entry_point(host) else None
        self._known: dict[Value, _Text | None] = {}

    def of(self, value: Value) -> str:
        found = self._spell(value, 0)
        return found.text if found else stream.UNKNOWN

    def _spell(self, value: Value, depth: int) -> _Text | None:
        if value not in self._known:
            found = self._derive(value, depth + 1) if depth < MAX_DEPTH else None
            self._known[value] = found if found and len(found.text) <= MAX_LENGTH else None
        return self._known[value]

    def _derive(self, value: Value, depth: int) -> _Text | None:
        op = value.owner
        if (number := integer_of(value)) is not None:
            return _Text(str(number))
        if isinstance(op, Block):
            return _Text(f"arg{value.index}") if op is self._inputs else None
        if isinstance(op, stream.Import) and isinstance(op.tensor_type, Tensor):
            return _Text(f"arg{op.view.index}.dim{op.tensor_type.dynamic_axes[value.index - 1]}")
        if isinstance(op, _SAME_NUMBER):
            return self._spell(op.input, depth)
        name, operands = _as_function(op)
        if not name and type(op) not in _INFIX:
            return None
        left, right = (self._spell(operand, depth) for operand in operands)
        if left is None or right is None:
            return None
        if name:
            return _Text(f"{name}({left.text}, {right.text.removeprefix('-' * (name == 'align'))})")
        sign, binding = _INFIX[type(op)]
        return _Text(f"{left.within(binding)} {sign} {right.within(binding + 1)}", binding)


def _as_function(op: Op) -> tuple[str | None, tuple[Value, ...]]:
    match op:
        case arith.AndI(lhs=Value(owner=arith.AddI() as padded), rhs=mask):
            bits = integer_of(mask) or 0
            if bits < 0 and not ~bits & -bits and integer_of(padded.rhs) == ~bits:
                return "align", (padded.lhs, mask)
        case arith.Select(condition=Value(owner=arith.CmpI() as test)):
            chosen = op.operands[1:]
            if test.predicate[:2] in ("sl", "sg") and set(test.operands) == set(chosen):
                smaller = (test.predicate[1] == "l") == (test.operands == chosen)
                return "min" if smaller else "max", chosen
    return _FUNCTIONS.get(type(op)), op.operands
