"""Joins and awaits of timepoints or fences in IR text, at any stage from `stream` to `vm`."""

import re
from collections import Counter

from irscope.importers.dialects.integers import producer
from irscope.importers.facts import Join
from irscope.ir.skeleton.ops import Op
from irscope.ir.skeleton.skeleton import Skeleton
from irscope.ir.skeleton.tokens import VALUE, closing

_JOIN = re.compile(r"\.(?:join|await)\b")
_NAME = re.compile(r"[\w.]*(?:timepoint|fence)$")
_SEGMENTS = re.compile(r"segment_sizes = dense<\[?(?:-?\d+, )*(\d{1,9})\]?>")
_OPERAND = re.compile(rf"{VALUE}(?:#\d+)?")


def widest_join(text: str) -> Join | None:
    widest: tuple[tuple[str, ...], str, int] | None = None
    for match in _JOIN.finditer(text):
        start = text.rfind("\n", 0, match.start()) + 1
        line = text[start : text.find("\n", match.end()) + 1 or len(text)]
        if name := _NAME.search(line[: match.start() - start][-100:]):
            fences = _fences(line, match.end() - start)
            if widest is None or len(fences) > len(widest[0]):
                widest = fences, name[0] + match[0], start
    if widest is None:
        return None
    fences, op, start = widest
    return Join(op, op.endswith(".await"), text.count("\n", 0, start), fences)


def makers_of(join: Join, text: str) -> Counter[str]:
    """Return how many of a join's fences each kind of op makes."""
    op = Skeleton(text.split("\n")).op_at(join.line)
    makers = (producer(op.operand(name)) for name in join.fences) if op else ()
    return Counter(_maker_name(maker) if maker else "block arguments" for maker in makers)


def _maker_name(op: Op) -> str:
    callee = re.search(r"@([\w.$]+)", op.text) if "call" in op.name else None
    return callee[1] if callee else op.name


def _fences(line: str, after: int) -> tuple[str, ...]:
    """Return the fences among the operands of the op whose name ends at the column `after`."""
    rest = line[after:]
    if "vm.call" in line[:after] and rest.startswith("}"):
        # In generic form the callee is a property, and the operands come before it.
        rest = line[line.index("(") :]
    if "vm.call" in line[:after] and (segments := _SEGMENTS.search(line)):
        # The fences are the last list, after a timeout and flags.
        operands = _OPERAND.findall(rest[: closing(rest, max(rest.find("("), 0))])
        return tuple(operands[max(len(operands) - int(segments[1]), 0) :])
    if "timepoint.await" in line[:after]:
        # The values after its arrow, or all but one in generic form, are resources.
        return tuple(_OPERAND.findall(rest.partition("=>")[0]))[: 1 if rest[:1] == '"' else None]
    if listed := re.search(r"\[%|max\(|\(%", rest):
        brackets = re.search(r"\[%", rest) or listed
        opening = brackets.start() + brackets[0].index("[" if "[" in brackets[0] else "(")
        return tuple(_OPERAND.findall(rest[opening : closing(rest, opening)]))
    return tuple(_OPERAND.findall(rest))
