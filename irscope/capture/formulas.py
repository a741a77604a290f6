"""The values of the compiler's size formulas, for the inputs of one run."""

import ast
import operator
from collections.abc import Callable, Mapping

from irscope.capture.reader import Capture
from irscope.vm.debug_info import Formula

_OPERATORS: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.floordiv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.BitAnd: operator.and_,
}
_FUNCTIONS: dict[str, Callable[[int, int], int]] = {
    "min": min,
    "max": max,
    "ceildiv": lambda value, divisor: -(-value // divisor),
    "align": lambda value, multiple: -(-value // multiple) * multiple,
}


def input_dimensions(capture: Capture) -> dict[str, int]:
    """`{"arg0.dim1": 80, ...}`, and `arg2` for an integer scalar."""
    known: dict[str, int] = {}
    specs = [f"{t.type}={t.text.rpartition('=')[2]}" for t in capture.inputs()]
    # Where nothing ran, the shapes that were asked for size the plan.
    given = (option.partition("--input=")[2] for option in capture.program.options)
    for index, spec in enumerate(specs or filter(None, given)):
        sizes = [part for part in spec.partition("=")[0].split("x")[:-1] if part.isdecimal()]
        known |= {f"arg{index}.dim{axis}": int(size) for axis, size in enumerate(sizes)}
        scalar = spec.rpartition("=")[2]
        if not sizes and scalar.removeprefix("-").isdecimal():
            known[f"arg{index}"] = int(scalar)
    return known


def evaluate(formula: Formula | None, known: Mapping[str, int]) -> int | None:
    """None if the formula names anything that is not known."""

    def value(node: ast.expr) -> int:
        match node:
            case ast.Constant(value=int(number)):
                return number
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return -value(operand)
            case ast.BinOp(left=left, op=op, right=right):
                return _OPERATORS[type(op)](value(left), value(right))
            case ast.Call(func=ast.Name(id=name), args=[left, right]):
                return _FUNCTIONS[name](value(left), value(right))
        return known[ast.unparse(node)]

    if not isinstance(formula, str):
        return formula
    try:
        return value(ast.parse(formula, mode="eval").body)
    except (SyntaxError, ValueError, KeyError, ZeroDivisionError, RecursionError, MemoryError):
        return None
