"""Ops of one line that were read before, but for the names of their values.

A model's layers repeat, so most of its lines need not be parsed.
"""

import re
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

from irscope.ir.core import Op, Value
from irscope.ir.text.scanner import SPACE
from irscope.ir.types import Type

MAX_LINE_LENGTH = 1000
_USE = re.compile(r"(%[\w$.-]+(?:#\d+)?)")
_FOLLOWER = re.compile(rf"{SPACE.pattern}([\w$.]*.?)", re.DOTALL)


class Line(NamedTuple):
    """From an op's name up to its location, or else to the end of the line."""

    key: Hashable
    """All that parsing it can depend on: its words, its values' types, and the token after it."""
    values: list[Value]
    stop: int
    """Where that token starts."""


class Repeat(NamedTuple):
    op_class: type[Op]
    result_types: list[Type]
    attributes: dict[str, Any]
    segments: tuple[int, ...] | None

    def on(self, values: list[Value]) -> Op:
        attributes = self.attributes.copy()
        return self.op_class(values, self.result_types, attributes, (), (), self.segments)


def line_at(text: str, start: int, defined: Mapping[str, Value]) -> Line | None:
    """None if it opens a region, or names a value that is not defined yet."""
    end = text.find("\n", start, start + MAX_LINE_LENGTH)
    if end < 0 or text[end - 1] == "{":
        return None
    if (location := text.rfind(" loc(", start, end)) >= 0:
        end = location
    parts = _USE.split(text[start:end])
    values, key = [], list[Hashable](parts[::2])
    for name in parts[1::2]:
        if (value := defined.get(name)) is None:
            return None
        values.append(value)
        key.append(value.type)
    follower = _FOLLOWER.match(text, end)
    assert follower
    return Line((follower[1], *key), values, follower.start(1))


def repeat_of(op: Op, line: Line, stop: int) -> Repeat | None:
    """If the op, read up to `stop`, is that line exactly, and its values show where each goes."""
    is_plain = stop == line.stop and not (op.regions or op.successors)
    if is_plain and list(op.operands) == line.values == list(dict.fromkeys(line.values)):
        types = [value.type for value in op.results]
        return Repeat(type(op), types, op.attributes.copy(), op.segments)
    return None
