"""A program of any dialect, which is known only by its skeleton."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from irscope.ir.skeleton.ops import Op, Use, Value
from irscope.ir.skeleton.skeleton import Skeleton
from irscope.ir.skeleton.tokens import STRING, split_commas
from irscope.support.errors import IrscopeError
from irscope.support.origin import Origin

_OPAQUE = re.compile(rf"@?{STRING}|//.*")
_SHAPE = re.compile(r"(?<=<)(?:(?:\d{1,18}|\?)x)+|(?<=tensor<\[)[\d?,]{1,200}")
_END_OF_TYPE = re.compile(r" loc\(| \{")
_TERMINATOR = re.compile(r"return|yield|br$|switch$|condition|terminator|output|in_parallel")

Changes = Mapping[int, str | None]
"""The new text of some lines, by number from 0. None removes a line."""


class TextProgram:
    def __init__(
        self, name: str, lines: Sequence[str], parent: "TextProgram | None" = None
    ) -> None:
        self.name, self.lines = name, lines
        self._numbers: Sequence[int] = range(1, len(lines) + 1)
        """The number that each line had in the original."""
        self._flaws_allowed = parent._flaws if parent else None

    def changed(self, changes: Changes) -> "TextProgram":
        lines = {n: changes.get(n, line) for n, line in enumerate(self.lines)}
        kept = {n: line for n, line in lines.items() if line is not None}
        program = TextProgram(self.name, list(kept.values()), self)
        program._numbers = [self._numbers[n] for n in kept]
        return program

    @cached_property
    def text(self) -> str:
        return "\n".join(self.lines).rstrip("\n") + "\n"

    @cached_property
    def skeleton(self) -> Skeleton:
        return Skeleton(self.lines)

    @cached_property
    def extents(self) -> list[int]:
        """Each static size of each shaped type."""
        shapes = " ".join(_SHAPE.findall(self.code))
        return [int(size) for size in re.findall(r"\d+", shapes)]

    @cached_property
    def size(self) -> tuple[int, ...]:
        return len(self.skeleton.ops), sum(self.extents), len(self.text)

    def origins_on(self, lines: Iterable[int]) -> list[Origin]:
        numbers = self._numbers
        return [Origin(self.name, numbers[n - 1], 1) for n in lines if 0 < n <= len(numbers)]

    def verify(self) -> None:
        """Refuse an edit that left a brace unmatched or a value undefined. The test judges more."""
        if self._flaws_allowed is not None and self._flaws > self._flaws_allowed:
            raise IrscopeError("the edit broke the program's structure")

    def type_of(self, value: Value, spelt: str = "") -> str | None:
        """Return a value's type as the text seems to give it. `spelt` may pick one of a group."""
        if value.is_argument:
            rest = self.lines[value.at.line][value.at.column + len(value.name) :]
            if not rest.startswith((":", " :")):
                return None
            declared = "".join(split_commas(_until_closed(rest.partition(":")[2]))[:1])
            return _END_OF_TYPE.split(declared)[0] or None
        types = value.op.result_types
        if "#" in spelt or value.op.results[1:]:
            index = value.op.results.index(value) + int(spelt.partition("#")[2] or 0)
            return types[index] if index < len(types) else None
        return types[-1] if types else None

    def type_of_use(self, use: Use) -> str | None:
        return self.type_of(use.value, use.text) if use.value else None

    @cached_property
    def code(self) -> str:
        """The text without comments, or strings other than the names of symbols."""
        return _OPAQUE.sub(lambda match: match[0] if match[0][0] == "@" else "", self.text)

    @cached_property
    def _flaws(self) -> int:
        undefined = sum(use.value is None for op in self.skeleton.ops for use in op.operands)
        return undefined + abs(self.code.count("{") - self.code.count("}"))


def is_terminator(op: Op) -> bool:
    """Return whether an op ends its block, which only its name and its place can suggest."""
    return not op.results and bool(_TERMINATOR.search(op.name.partition(".")[2]))


def uses_of(op: Op) -> list[Use]:
    return [use for value in op.results for use in value.uses]


def _until_closed(text: str) -> str:
    """Return the text up to the parenthesis that closes the list that it starts in."""
    depth = 0
    for position, character in enumerate(text):
        depth += (character == "(") - (character == ")")
        if depth < 0:
            return text[:position]
    return text
