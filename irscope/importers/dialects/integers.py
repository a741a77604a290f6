"""What the text says about an integer value: its formula, or an upper bound."""

import re
from math import prod

from irscope.ir.skeleton.ops import Op, Use
from irscope.ir.skeleton.skeleton import Skeleton
from irscope.ir.skeleton.tokens import closing, split_commas
from irscope.vm.debug_info import Formula

MAX_DEPTH = 10
_CONSTANT = re.compile(r"\s*(?:\(\)? ?<?\{value = |\()?(-?\d{1,30})\b(?!\.)")
_CASTS = ("arith.index_cast", "arith.index_castui", "arith.extsi", "arith.extui", "util.assume.int")
_SPELLINGS = {
    "arith.addi": "{} + {}",
    "arith.subi": "{} - {}",
    "arith.muli": "{} * {}",
    "arith.divui": "{} // {}",
    "arith.divsi": "{} // {}",
    "arith.maxui": "max({}, {})",
    "arith.maxsi": "max({}, {})",
    "arith.minui": "min({}, {})",
    "arith.minsi": "min({}, {})",
    "arith.ceildivui": "ceildiv({}, {})",
    "arith.ceildivsi": "ceildiv({}, {})",
    "util.align": "align({}, {})",
}


def producer(use: Use | None) -> Op | None:
    return use.value.op if use and use.value and not use.value.is_argument else None


def constant(use: Use | None) -> int | None:
    op = producer(use)
    match = _CONSTANT.match(op.text) if op and op.name.endswith(".constant") else None
    return int(match[1]) if match else None


def formula(use: Use | None, depth: int = MAX_DEPTH) -> Formula | None:
    """In the spelling of `analysis.formulas`; None if it has a part that is no arithmetic."""
    if (number := constant(use)) is not None:
        return number
    if not depth or (op := producer(use)) is None or not op.operands:
        return None
    if op.name in _CASTS:
        return formula(_passed_through(use, op), depth - 1)
    if op.name == "hal.buffer_view.dim" and (
        axis := re.search(r"\[(\d+)\]|index = (\d+)", op.text)
    ):
        return f"{op.operands[0].text[1:]}.dim{axis[1] or axis[2]}"
    if op.name not in _SPELLINGS or len(op.operands) != 2:
        return None
    spelling, parts = _SPELLINGS[op.name], []
    for operand in op.operands:
        if (part := formula(operand, depth - 1)) is None:
            return None
        loose = re.search(r" (?:[-+]|//) ", str(part)) and spelling[3] in "-*/"
        parts.append(f"({part})" if loose else part)
    return spelling.format(*parts)


def upper_bound(skeleton: Skeleton, use: Use | None, depth: int = MAX_DEPTH) -> int | None:
    """For sizes, which are never negative."""
    if (number := constant(use)) is not None:
        return number
    if not depth or (op := producer(use)) is None:
        return None
    if op.name == "affine.min":
        text = skeleton.expand(op.text)
        start = text.find("-> (") + 3
        results = split_commas(text[start + 1 : closing(text, start) - 1]) if start > 2 else []
        return min((int(item) for item in results if re.fullmatch(r"\d{1,19}", item)), default=None)
    if op.name == "util.assume.int" and len(op.operands) == 1:
        limits = [int(limit) for limit in re.findall(r"umax = (\d{1,20})", op.text)]
        # IREE assumes 2^53 - 1 of any dimension, which bounds nothing.
        if limits and max(limits) < 1 << 31:
            return max(limits)
    if op.name in _CASTS:
        return upper_bound(skeleton, _passed_through(use, op), depth - 1)
    operands = op.operands[1:] if op.name == "arith.select" else op.operands
    if op.name not in _SPELLINGS and op.name != "arith.select":
        return None
    bounds = [upper_bound(skeleton, operand, depth - 1) for operand in operands[:2]]
    known = [bound for bound in bounds if bound is not None]
    if op.name.startswith("arith.min"):
        return min(known, default=None)
    if len(known) < 2:
        return None
    if op.name.startswith(("arith.max", "arith.select")):
        return max(known)
    return {"arith.addi": sum(known), "arith.muli": prod(known)}.get(op.name)


def _passed_through(use: Use | None, op: Op) -> Use | None:
    index = int(use.text.partition("#")[2] or 0) if use else 0
    return op.operands[index] if index < len(op.operands) else None
