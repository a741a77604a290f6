"""Cutting single functions out of a snapshot, which is far quicker than outlining all of it."""

import re
from collections.abc import Iterator
from functools import lru_cache

from msgspec import Struct

from irscope.ir.skeleton.skeleton import Skeleton

_START = re.compile(r'(?:\.func|\.kernel)(?: (?:\w+ )*@"?(?P<name>[^\s("]+)|"\()')
_PREFIX = re.compile(r'( *)"?(\w+)')
_GENERIC_NAME = re.compile(r'sym_name = "([^"]*)"')
_ALIAS = re.compile(r"\n([#!][\w$.]+) = (.*)")


class FunctionText(Struct, frozen=True):
    name: str
    dialect: str
    text: str
    first_line: int
    """Within the snapshot, from 0."""
    whole: str
    """The snapshot."""

    def skeleton(self) -> Skeleton:
        skeleton = Skeleton(self.text.split("\n"))
        skeleton.aliases.update(self.aliases())
        return skeleton

    def aliases(self) -> dict[str, str]:
        return _aliases(self.whole)


@lru_cache(maxsize=1)
def _aliases(text: str) -> dict[str, str]:
    return dict(_ALIAS.findall("\n" + text))


def functions(text: str) -> Iterator[FunctionText]:
    """Those with a body, found by their indentation."""
    position = counted = line = 0
    while match := _START.search(text, position):
        start = text.rfind("\n", 0, match.start()) + 1
        position = text.find("\n", match.end()) + 1 or len(text)
        prefix = _PREFIX.fullmatch(text, start, match.start())
        if prefix is None or not text[start:position].rstrip().endswith("{"):
            continue
        last_line = text.find(f"\n{prefix[1]}}}", position - 1) + 1 or len(text)
        end = text.find("\n", last_line) + 1 or len(text)
        generic = _GENERIC_NAME.search(text[start:position] + text[last_line:end])
        line, counted = line + text.count("\n", counted, start), start
        if name := match["name"] or (generic and generic[1]):
            yield FunctionText(name, prefix[2], text[start:end], line, text)
        position = end
