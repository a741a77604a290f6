"""MLIR's `loc(...)` text: aliases, and the file positions within."""

import re
from collections.abc import Mapping

from irscope.ir.skeleton.tokens import STRING, closing
from irscope.support.origin import Origin, Origins
from irscope.support.string_literals import unquote

MAX_LENGTH = 30_000
"""Aliases of fused locations nest, and can spell out to gigabytes."""
MAX_DEPTH = 24

_ALIAS = re.compile(rf"{STRING}|(#[\w$]+)(?![\w$.<])")
_STRING = re.compile(rf"({STRING})(?::(\d{{1,10}})(?::(\d{{1,10}}))?)?")
_LOC = re.compile(rf"{STRING}|\bloc\(")


def trailing_location(text: str) -> tuple[int, str] | None:
    """Return where the `loc(...)` that ends an op's text starts, and what it holds."""
    if "loc(" not in text:
        return None
    end, position = len(text.rstrip()), 0
    while match := _LOC.search(text, position):
        position = match.end()
        if match[0] == "loc(":
            position = closing(text, position - 1)
            if position >= end:
                return match.start(), text[match.end() : position - 1]
    return None


def resolve(location: str, aliases: Mapping[str, str]) -> str:
    """Spell out the aliases in a location, as far as is reasonable."""

    def spell(match: re.Match[str]) -> str:
        meaning = aliases.get(match[1], "")
        return meaning[4:-1] if meaning.startswith("loc(") else match[0]

    for _ in range(MAX_DEPTH):
        spelt = _ALIAS.sub(spell, location)
        if spelt == location or len(spelt) > MAX_LENGTH:
            break
        location = spelt
    return location


def positions(location: str) -> Origins:
    """Return each file position in a resolved location, with the name that it was given."""
    found: dict[tuple[str, int, int], Origin] = {}
    name = ""
    for match in _STRING.finditer(location):
        if match[2] is not None:
            origin = Origin(unquote(match[1]), int(match[2]), int(match[3] or 0), name)
            found.setdefault(origin[:3], origin)
            name = ""
        elif not location.endswith("fused<", 0, match.start()):
            name = name or match[1]
    # Line 0 is the module that the parser made up.
    return tuple(origin for origin in found.values() if origin.line > 0)
