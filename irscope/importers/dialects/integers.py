"""What the ops of `arith`, `affine` and `util` say of an integer: its formula, or a bound."""

import re
from math import prod

from irscope.importers.dialects.constants import value_of
from irscope.ir.skeleton.ops import Op, Use
from irscope.ir.skeleton.parsing import integer
from irscope.ir.skeleton.skeleton import Skeleton
from irscope.ir.skeleton.tokens import closing, split_commas
from irscope.support.formulas import Dimension, Operation, Term

MAX_DEPTH = 10
MAX_USEFUL_BOUND = (1 << 31) - 1
"""IREE assumes 2^53 - 1 of any dimension, which bounds nothing."""
_CASTS = ("arith.index_cast", "arith.index_castui", "arith.extsi", "arith.extui", "util.assume.int")
_OPERATORS = {
    "arith.addi": "+",
    "arith.subi": "-",
    "arith.muli": "*",
    **dict.fromkeys(("arith.divui", "arith.divsi"), "/"),
    **dict.fromkeys(("arith.maxui", "arith.maxsi"), "max"),
    **dict.fromkeys(("arith.minui", "arith.minsi"), "min"),
    **dict.fromkeys(("arith.ceildivui", "arith.ceildivsi"), "ceildiv"),
    "arith.ori": "|",
    "arith.shli": "<<",
    "util.align": "align",
}
_AXIS = re.compile(r"(?:\[|index = )(\d{1,9})\b")
_ASSUMED_MAX = re.compile(r"umax = (\d{1,20})")


def producer(use: Use | None) -> Op | None:
    return use.value.op if use and use.value and not use.value.is_argument else None


def constant_ordinal(load: Op) -> int:
    """Return which of a dispatch's constants a `hal.interface.constant.load` gives."""
    found = re.search(r"ordinal\((\d+)\)|^\s*\[(\d+)\]", load.text)
    return int(found[1] or found[2]) if found else 0


def formula(use: Use | None) -> int | str | None:
    """Return a value as a number or a formula's text, or None if a part of it is no arithmetic."""
    term = _term(use, MAX_DEPTH)
    return term if term is None or isinstance(term, int) else str(term)


def _term(use: Use | None, depth: int) -> Term | None:
    if (op := producer(use)) is None:
        return None
    if op.name.endswith(".constant"):
        return integer(value_of(op))
    if op.name == "hal.interface.constant.load":
        return f"word{constant_ordinal(op)}"
    if not depth or not op.operands:
        return None
    if op.name in _CASTS or op.name.endswith("workload.ordinal"):
        return _term(_passed_through(use, op), depth - 1)
    if op.name == "hal.buffer_view.dim" and (axis := _AXIS.search(op.text)):
        return Dimension(op.operands[0].text[1:], int(axis[1]))
    if op.name not in _OPERATORS or len(op.operands) != 2:
        return None
    left, right = (_term(operand, depth - 1) for operand in op.operands)
    return None if left is None or right is None else Operation(_OPERATORS[op.name], (left, right))


def upper_bound(skeleton: Skeleton, use: Use | None, depth: int = MAX_DEPTH) -> int | None:
    """Return the most that a size can be. Sizes are never negative."""
    if (op := producer(use)) is None:
        return None
    if op.name.endswith(".constant"):
        return integer(value_of(op))
    if not depth:
        return None
    if op.name == "affine.min":
        text = skeleton.expand(op.text)
        start = text.find("-> (") + 3
        results = split_commas(text[start + 1 : closing(text, start) - 1]) if start > 2 else []
        return min((int(item) for item in results if re.fullmatch(r"\d{1,19}", item)), default=None)
    if op.name == "util.assume.int" and len(op.operands) == 1:
        limits = [int(limit) for limit in _ASSUMED_MAX.findall(op.text)]
        if limits and max(limits) <= MAX_USEFUL_BOUND:
            return max(limits)
    if op.name in _CASTS:
        return upper_bound(skeleton, _passed_through(use, op), depth - 1)
    operator, operands = _OPERATORS.get(op.name), op.operands[:2]
    if op.name == "arith.select":
        operator, operands = "max", op.operands[1:3]
    if operator is None:
        return None
    bounds = [upper_bound(skeleton, operand, depth - 1) for operand in operands]
    known = [bound for bound in bounds if bound is not None]
    if operator == "min":
        return min(known, default=None)
    if len(known) < 2:
        return None
    return {"max": max(known), "+": sum(known), "*": prod(known)}.get(operator)


def _passed_through(use: Use | None, op: Op) -> Use | None:
    index = int(use.text.partition("#")[2] or 0) if use else 0
    return op.operands[index] if index < len(op.operands) else None
