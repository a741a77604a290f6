"""Integer arithmetic on a program's inputs, such as `arg0.dim1 * 320`, as one kind of tree.

The compiler builds one from its IR, a reader from a log, and the debugger from a run's registers.
Modules and captures store its text.
"""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import NamedTuple

_BINDINGS = {
    sign: binding
    for binding, signs in enumerate(("?", "== != < <=", "& | ^", "<< >>", "+ -", "* / %"))
    for sign in signs.split()
}
"""How tightly each infix operator binds. Any other operator is written as a function."""
_SIGNS: dict[type, str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.Mod: "%",
    ast.BitOr: "|",
    ast.LShift: "<<",
}
_ARITHMETIC: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.floordiv,
    "%": operator.mod,
    "|": operator.or_,
    "<<": lambda value, bits: value << min(bits, 64),
    "min": min,
    "max": max,
    "ceildiv": lambda value, divisor: -(-value // divisor),
    "align": lambda value, multiple: -(-value // multiple) * multiple,
}


class Dimension(NamedTuple):
    tensor: str
    axis: int

    def __str__(self) -> str:
        return f"{self.tensor}.dim{self.axis}"


class Operation(NamedTuple):
    operator: str
    """A sign, `?` for a choice between the last two operands, or a function's name."""
    operands: tuple[Term, ...]

    def __str__(self) -> str:
        if (binding := _BINDINGS.get(self.operator)) is None:
            return f"{self.operator}({', '.join(map(str, self.operands))})"
        if self.operator == "?":
            return "{} ? {} : {}".format(*(_within(each, binding + 1) for each in self.operands))
        left, right = self.operands
        return f"{_within(left, binding)} {self.operator} {_within(right, binding + 1)}"


Term = int | str | Dimension | Operation
"""A string names a value, such as the scalar input `arg2`. `str(term)` gives any term's text."""


def evaluate(formula: int | str | None, known: Mapping[str, int]) -> int | None:
    """Return the value of a stored formula, or None if it names anything that is not known."""

    def value(node: ast.expr) -> int:
        match node:
            case ast.Constant(value=int(number)):
                return number
            case ast.Name(id=name):
                return known[name]
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return -value(operand)
            case ast.BinOp(left=left, op=op, right=right):
                return _ARITHMETIC[_SIGNS[type(op)]](value(left), value(right))
            case ast.Call(func=ast.Name(id=name), args=[left, right]):
                return _ARITHMETIC[name](value(left), value(right))
        return known[ast.unparse(node)]

    if not isinstance(formula, str):
        return formula
    try:
        return value(_parsed(formula))
    except (SyntaxError, ValueError, KeyError, ZeroDivisionError, RecursionError, MemoryError):
        return None


@lru_cache(4096)
def _parsed(formula: str) -> ast.expr:
    return ast.parse(formula, mode="eval").body


def _within(term: Term, binding: int) -> str:
    """Return the text of an operand, in parentheses if it binds less tightly than that."""
    if isinstance(term, Operation) and _BINDINGS.get(term.operator, binding) < binding:
        return f"({term})"
    return str(term)
