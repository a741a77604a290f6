"""Ways to shorten text of any dialect that leave its ops: locations, attributes and constants."""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from irscope.ir.skeleton.tokens import STRING, closing
from irscope.triage.reduce.text_program import TextProgram

MAX_CONSTANT_LENGTH = 40

_COMMENT_OR_LOCATION = re.compile(rf"{STRING}|\s*//.*|\s+loc\(")
_ALIAS_DEFINITION = re.compile(r"([#!][\w$.]+)\s*=")
_ALIAS = re.compile(r"[#!][\w$.]+")
_RESOURCE = re.compile(rf"\s*({STRING}|[\w$.\-]+): \"0x")
_DICTIONARY = re.compile(rf"{STRING}|(?P<brace>\{{)(?=\s*(?:[A-Za-z_][\w$.]*|{STRING})\s*[=,}}])")
_ENTRY_MARK = re.compile(rf"{STRING}|[,(\[{{<]")
_OPTIONAL = re.compile(r"(?:(?<=[^,=(\[<\s])\s+attributes|(?<=[^,=(\[<\s]))\s*$")
_CONSTANT = re.compile(r"\bdense(?:_resource)?(?=<)")
_ELEMENT = re.compile(r"\s*:\s*(?:tensor|vector)<(?:\d+x)*(?:(?P<float>b?f\d\w*)|[su]?i\d+|index)>")


class Span(NamedTuple):
    line: int
    start: int
    stop: int


def without_remarks(program: TextProgram) -> TextProgram:
    """Return the program with no comments, blank lines or locations."""
    changes: dict[int, str | None] = {}
    for number, line in enumerate(program.lines):
        position = 0
        while match := _COMMENT_OR_LOCATION.search(line, position):
            position = match.end()
            if not match[0].startswith('"'):
                is_comment = match[0].lstrip().startswith("//")
                stop = match.end() if is_comment else closing(line, match.end() - 1)
                line, position = line[: match.start()] + line[stop:], match.start()
        is_empty = not line.strip() or _ALIAS_DEFINITION.fullmatch(line)
        changes[number] = None if is_empty else line
    return program.changed(changes)


def without_unused_definitions(program: TextProgram) -> TextProgram:
    """Return the program without the aliases and the resources that nothing names."""
    lines, gone, named = program.lines, set[int](), set[str]()
    defined = {n: match[1] for n, line in enumerate(lines) if (match := _whole_alias(line))}
    # An alias is defined before the aliases that use it, though perhaps after the ops that do.
    for number in sorted(range(len(lines)), key=lambda n: (n in defined, -n)):
        if number in defined and defined[number] not in named:
            gone.add(number)
        else:
            named.update(_ALIAS.findall(lines[number]))
    first = next((n for n, line in enumerate(lines) if line.startswith("{-#")), len(lines))
    resources = {n: m[1] for n in range(first, len(lines)) if (m := _RESOURCE.match(lines[n]))}
    code = "\n".join(lines[:first])
    kept = [number for number, name in resources.items() if f"<{name}>" in code]
    changes: dict[int, str | None] = dict.fromkeys(gone | resources.keys() - set(kept))
    if kept:
        changes[kept[-1]] = lines[kept[-1]].rstrip().removesuffix(",")
    elif resources and "external_resources" not in program.text:
        changes |= dict.fromkeys(range(first, len(lines)))
    return program.changed(changes)


def _whole_alias(line: str) -> re.Match[str] | None:
    return None if line.rstrip().endswith(("[", "{", "<", ",")) else _ALIAS_DEFINITION.match(line)


def attributes(program: TextProgram) -> list[Span]:
    """Return each entry of each dictionary that is written on one line, however deep it lies."""
    return [
        entry
        for number, line in enumerate(program.lines)
        for start in _dictionaries(line)
        for entry in _entries(number, line, start)
    ]


def drop_attributes(program: TextProgram, entries: Collection[Span]) -> TextProgram:
    gone = {(entry.line, entry.start) for entry in entries}
    changes = {}
    for number in {entry.line for entry in entries}:
        line = program.lines[number]
        changes[number] = _without(gone, number, line, 0, len(line))
    return without_unused_definitions(program.changed(changes))


def _without(gone: set[tuple[int, int]], number: int, line: str, start: int, stop: int) -> str:
    """Return a part of a line without some entries, and without braces that are left empty."""
    text, position = "", start
    for brace in _dictionaries(line):
        if position <= brace < stop:
            text += line[position:brace]
            entries = (it for it in _entries(number, line, brace) if (number, it.start) not in gone)
            kept = [_without(gone, number, line, it.start, it.stop).strip() for it in entries]
            if not kept and (optional := _OPTIONAL.search(text)):
                text = text[: optional.start()]
            else:
                text += "{" + ", ".join(kept) + "}"
            position = closing(line, brace)
    return text + line[position:stop]


def _dictionaries(line: str) -> Iterator[int]:
    starts = (match.start() for match in _DICTIONARY.finditer(line) if match["brace"])
    return (start for start in starts if line[closing(line, start) - 1] == "}")


def _entries(number: int, line: str, brace: int) -> Iterator[Span]:
    start = position = brace + 1
    end = closing(line, brace) - 1
    while match := _ENTRY_MARK.search(line, position, end):
        position = match.end()
        if match[0] == ",":
            yield Span(number, start, match.start())
            start = position
        elif not match[0].startswith('"'):
            position = closing(line, match.start())
    yield Span(number, start, end)


def weights(program: TextProgram) -> list[Span]:
    """Return the constants that list their elements, or keep them in a resource."""
    found = []
    for number, line in enumerate(program.lines):
        for match in _CONSTANT.finditer(line):
            stop = closing(line, match.end())
            is_large = match[0] != "dense" or stop - match.end() > MAX_CONSTANT_LENGTH
            if is_large and _ELEMENT.match(line, stop):
                found.append(Span(number, match.start(), stop))
    return found


def flatten(program: TextProgram, constants: Collection[Span]) -> TextProgram:
    """Return the program with these constants set to all ones."""
    changes: dict[int, str] = {}
    for number, start, stop in sorted(constants, reverse=True):
        line = changes.get(number, program.lines[number])
        element = _ELEMENT.match(line, stop)
        ones = "dense<1.0>" if element and element["float"] else "dense<1>"
        changes[number] = line[:start] + ones + line[stop:]
    return without_unused_definitions(program.changed(changes))
