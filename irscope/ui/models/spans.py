"""Styled text as plain data, so that nothing from a user's file is ever read as markup."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import accumulate

from rich.cells import cell_len, set_cell_size

from irscope.support.text import printable

Span = tuple[str, str]
"""Roles of the colour table, separated by spaces, and the text to draw in them."""

Line = Sequence[Span]

MIN_TAIL = 7
_BLOCK_NUMBER = re.compile(r"(?<=[A-Za-z_]\.)\d+[./](?=[A-Za-z_\d])")


def plain(line: Line) -> str:
    return "".join([text for _, text in line])


def width_of(line: Line) -> int:
    text = plain(line)
    return len(text) if text.isascii() else sum(map(_span_width, line))


@lru_cache(maxsize=4096)
def _span_width(span: Span) -> int:
    return cell_len(printable(span[1]))


def joined(lines: Iterable[Line], separator: Span) -> list[Span]:
    """Return the lines that are not empty, end to end."""
    spans = [span for line in lines if line for span in (separator, *line)]
    return spans[1:]


def cut(line: Line, start: int, end: int | None = None) -> list[Span]:
    """Return the characters from `start` up to `end`."""
    spans, position = [], 0
    for role, text in line:
        if end is not None and position >= end:
            break
        if part := text[max(0, start - position) : None if end is None else end - position]:
            spans.append((role, part))
        position += len(text)
    return spans


def clipped(line: Line, width: int) -> Line:
    """Return at most `width` cells, ending in an ellipsis if something was left out."""
    if width_of(line) <= width:
        return line
    spans, room = [], width - 1
    for role, text in line:
        if room <= 0:
            break
        size = cell_len(printable(text))
        spans.append((role, text if size <= room else set_cell_size(printable(text), room)))
        room -= size
    return [*spans, ("faint", "…")] if width > 0 else []


def tail(line: Line, width: int) -> Line:
    """Return at most `width` cells from the end, since the end of a long name tells most.

    A block's number stays too, as in `…12.…attn.q_proj`, since the blocks' names end alike.
    """
    if width_of(line) <= width:
        return line
    text = printable(plain(line))
    start = max(0, len(text) - width + 1)
    while start < len(text) and cell_len(text[start:]) >= width:
        start += 1
    number = _BLOCK_NUMBER.search(text)
    if number and number.start() < start and (room := width - len(number[0]) - 1) >= MIN_TAIL:
        return [("faint", "…"), *cut(line, *number.span()), *tail(cut(line, number.end()), room)]
    return [("faint", "…"), *cut(line, start)]


def part_at(lines: Iterable[Line], x: int) -> int | None:
    """Return which of some lines, laid end to end, covers a column."""
    ends = accumulate(map(width_of, lines))
    return next((number for number, end in enumerate(ends) if x < end), None)


def fitted(line: Line, width: int, *, right: bool = False) -> list[Span]:
    """Return the line padded or clipped to exactly `width` cells."""
    if (used := width_of(line)) > width:
        line, used = clipped(line, width), width
    if used == width:
        return list(line)
    padding = ("", " " * (width - used))
    return [padding, *line] if right else [*line, padding]


def spread(left: Line, right: Line, width: int) -> list[Span]:
    """Return one line against each edge. The left one gives way."""
    return [*fitted(left, max(0, width - width_of(right))), *right]


def marked(line: Line, matches: Iterable[re.Match[str]], role: str) -> Line:
    """Return the line with `role` added at each of the matches in its text."""
    spans, position = [], 0
    for match in matches:
        spans += cut(line, position, match.start())
        spans += [(f"{old} {role}", text) for old, text in cut(line, *match.span())]
        position = match.end()
    return spans + cut(line, position) if position else line


def wrapped(line: Line, width: int, hang: int = 2) -> Iterator[Line]:
    """Yield the line in parts, broken between words where possible and indented after the first."""
    text = printable(plain(line))
    hang = min(len(text) - len(text.lstrip()) + hang, width // 3)
    start = indent = 0
    while cell_len(text[start : start + width + 2]) > (room := max(2, width - indent)):
        end = start + room
        while cell_len(text[start:end]) > room:
            end -= 1
        if (space := text.rfind(" ", start + room // 4, end + 1)) >= 0:
            end = space
        yield [("", " " * indent), *cut(line, start, end)]
        start, indent = end + 1 if space >= 0 else end, hang
    yield [("", " " * indent), *cut(line, start)]
