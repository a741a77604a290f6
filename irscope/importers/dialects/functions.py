"""Cutting single functions out of a snapshot, which is far quicker than reading all of it."""

import re
from collections.abc import Iterator
from functools import lru_cache

from msgspec import Struct

from irscope.ir.skeleton.skeleton import Skeleton, expand_aliases

_FUNCTION = re.compile(r'(?:\.func|\.kernel)(?: (?:\w+ )*@"?(?P<name>[^\s("]+)|"\()')
_PREFIX = re.compile(r'( *)"?(\w+)')
_GENERIC_NAME = re.compile(r'sym_name = "([^"]*)"')
_ALIAS = re.compile(r"\n([#!][\w$.]+) = (.*)")


class OpText(Struct, frozen=True):
    """An op that has a name and a body."""

    name: str
    dialect: str
    text: str
    first_line: int
    """Within the snapshot, from 0."""
    whole: str
    """The snapshot."""
    start: int
    """Where its text starts in that."""

    @property
    def lines(self) -> range:
        return range(self.first_line, self.first_line + self.text.count("\n"))

    @property
    def header(self) -> str:
        """Its first line and its last, where the generic form has attributes, with no aliases."""
        first, last = self.text.partition("\n")[0], self.text.rstrip().rpartition("\n")[2]
        return self.expand(f"{first} {last}")

    def expand(self, text: str) -> str:
        return expand_aliases(text, _aliases(self.whole))

    def skeleton(self) -> Skeleton:
        return self.skeleton_of(self.text.split("\n"))

    def skeleton_of(self, lines: list[str]) -> Skeleton:
        """Return the skeleton of some of its lines, with the aliases of the snapshot."""
        skeleton = Skeleton(lines)
        skeleton.aliases = _aliases(self.whole)
        return skeleton


@lru_cache(maxsize=2)
def _aliases(text: str) -> dict[str, str]:
    return dict(_ALIAS.findall("\n" + text))


def functions(text: str) -> Iterator[OpText]:
    """Yield the functions that have a body."""
    return ops_with_bodies(text, _FUNCTION)


def ops_with_bodies(text: str, opening: re.Pattern[str]) -> Iterator[OpText]:
    """Yield ops of one kind, whose ends are found by their indentation.

    `opening` matches from the dot after the dialect, and has the group `name` in custom form.
    """
    position = counted = line = 0
    while match := opening.search(text, position):
        start = text.rfind("\n", 0, match.start()) + 1
        position = text.find("\n", match.end()) + 1 or len(text)
        prefix = _PREFIX.fullmatch(text, start, match.start())
        if prefix is None or not text[start:position].rstrip().endswith("{"):
            continue
        last_line = text.find(f"\n{prefix[1]}}}", position - 1) + 1 or len(text)
        end = text.find("\n", last_line) + 1 or len(text)
        generic = _GENERIC_NAME.search(text[start:position] + text[last_line:end])
        line, counted = line + text.count("\n", counted, start), start
        name = generic[1] if generic and not match["name"] else match["name"]
        if name:
            yield OpText(name, prefix[2], text[start:end], line, text, start)
        position = end
