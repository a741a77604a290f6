"""The ops and values of a skeleton. Lines and columns count from 0."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Struct

from irscope.ir.skeleton.locations import trailing_location
from irscope.ir.skeleton.tokens import STRING, closing, split_commas
from irscope.support.string_literals import unquote

_SYMBOL = re.compile(rf"\s*(?:(?:public|private|nested|mutable)\s+)*@([\w$.\-]+|{STRING})")
_GENERIC_SYMBOL = re.compile(rf"\bsym_name = ({STRING})")
_TYPE_MARK = re.compile(rf"{STRING}| : |->|=>| to | into |[(\[{{<]")
_USES_SYMBOL = re.compile(r"call|load|store|dispatch$|address|get_global|\.const\.|lookup|ordinal")


class Position(NamedTuple):
    line: int
    column: int


class Value(Struct, eq=False):
    """A name: one result, a group such as `%0:3`, or an argument of a region or a block."""

    name: str
    at: Position
    op: "Op"
    """The op that it is a result of, or whose region it is an argument of."""
    is_argument: bool = False
    block: str | None = None
    """The label of the block that it is an argument of."""
    uses: list["Use"] = []


class Use(Struct, eq=False):
    text: str
    """As spelt: `%0#1`."""
    at: Position
    op: "Op"
    value: Value | None = None
    """None if the text does not hold its definition."""


class Op(Struct, eq=False):
    name: str
    line: int
    end_line: int
    parent: "Op | None"
    text: str = ""
    """All that follows the name, on one line, but for the contents of its regions."""
    block: str | None = None
    """The label of the block that holds it."""
    results: list[Value] = []
    arguments: list[Value] = []
    operands: list[Use] = []
    children: list["Op"] = []

    def walk(self) -> Iterator["Op"]:
        """Yield the ops within this one, in the order of the text."""
        pending = self.children[::-1]
        while pending:
            op = pending.pop()
            yield op
            pending += op.children[::-1]

    def ancestors(self) -> Iterator["Op"]:
        op = self.parent
        while op is not None:
            yield op
            op = op.parent

    def operand(self, text: str) -> Use | None:
        return next((use for use in self.operands if use.text == text), None)

    @property
    def symbol(self) -> str | None:
        """The symbol that it defines, without its `@`."""
        match = _SYMBOL.match(self.text) or _GENERIC_SYMBOL.search(self.text)
        if match is None or _USES_SYMBOL.search(self.name) or self.results:
            return None
        return unquote(match[1]) if match[1].startswith('"') else match[1]

    @property
    def bare_text(self) -> str:
        """The text without its location."""
        location = trailing_location(self.text)
        return (self.text[: location[0]] if location else self.text).rstrip()

    @property
    def result_types(self) -> list[str]:
        """A guess from what most dialects print: what follows the last `->`, `to` or `:`."""
        text, position, start = self.bare_text, 0, None
        while match := _TYPE_MARK.search(text, position):
            position = match.end()
            if match[0] in ("(", "[", "{", "<"):
                position = closing(text, match.start())
            elif match[0] in (" : ", "->") or (start and match[0] in (" to ", " into ")):
                start = position
            elif match[0] == "=>" and start:
                text = text[: match.start()] + "," + text[position:]
        if start is None or not self.results:
            return []
        types = text[start:].strip()
        if types.startswith("("):
            types = types[1 : closing(types, 0) - 1]
        return [item.partition(" {")[0] for item in split_commas(types)]
