"""Bars and plots made of block characters."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, groupby

from irscope.ui.models.spans import Line, Span, cut

AXIS = 11
"""Cells for the labels on a plot's left."""

_RISING = " ▁▂▃▄▅▆▇█"
_WIDENING = " ▏▎▍▌▋▊▉█"


def _eighths(value: float, full: float, cells: int) -> int:
    """Return an amount in eighths of a cell, of which anything above zero gets at least one."""
    return 0 if value <= 0 or full <= 0 else max(1, round(8 * cells * min(1, value / full)))


def bar(value: float, full: float, width: int) -> str:
    whole, part = divmod(_eighths(value, full, width), 8)
    return ("█" * whole + _WIDENING[part].strip()).ljust(width)


def gauge(used: int, limit: int, width: int) -> Line:
    """Use against a limit. Past it the scale shrinks, and the excess is drawn differently."""
    if used > limit:
        within = min(width - 1, round(width * limit / used))
        return [("warning", "━" * within), ("error", "╋" + "━" * (width - within - 1))]
    filled = -(-_eighths(used, limit, width) // 8)
    role = "warning" if used > 0.9 * limit else "good"
    return [(role, "━" * filled), ("rule", "─" * (width - filled))]


def stacked(columns: Sequence[Mapping[str, float]], full: float, height: int) -> list[Line]:
    """Return the lines of a chart, top first. Each column stacks its roles, the first lowest."""
    lines: list[list[Span]] = [[] for _ in range(height)]
    for column in columns:
        tops = [_eighths(top, full, height) for top in accumulate(column.values())]
        bands = list(zip(column, [0, *tops], tops))
        for level, line in enumerate(lines):
            floor = 8 * level
            shares = {role: min(top, floor + 8) - max(base, floor) for role, base, top in bands}
            line.append(_cell({role: share for role, share in shares.items() if share > 0}))
    return [_merged(line) for line in reversed(lines)]


def column_of(index: int, items: int, across: int) -> int:
    """Return the middle column of one of the items that share a plot's width."""
    return (2 * index + 1) * across // (2 * items)


def framed(area: Sequence[Line], top: str) -> list[Line]:
    """Return a plot's lines behind its vertical axis, which has one label."""
    labels = [top, *[""] * len(area)]
    return [
        [("muted", label.rjust(AXIS - 1)), ("rule", "┤" if label else "│"), *line]
        for label, line in zip(labels, area)
    ]


def axis(across: int, marks: Sequence[tuple[int, str, str, str]]) -> Line:
    """Return a plot's horizontal axis. A mark is a column, a role, a sign and a text.

    Where texts would collide, the later mark keeps its own.
    """
    line: Line = [("rule", "─" * across)]
    taken: set[int] = set()
    for column, role, sign, text in reversed(marks):
        after, before = f"{sign} {text} ".lstrip(), f" {text} {sign}".rstrip()
        choices = [(column, after), (column - len(before) + 1, before)] if text else []
        for start, label in (*choices, (column, sign)):
            cells = range(start, start + len(label))
            if start >= 0 and cells.stop <= across and taken.isdisjoint(cells):
                line = [*cut(line, 0, start), (role, label), *cut(line, cells.stop)]
                taken.update(cells)
                break
    return [("muted", "0".rjust(AXIS - 1)), ("rule", "└"), *line]


def _merged(line: Line) -> Line:
    runs = groupby(line, key=lambda span: span[0])
    return [(f"{role} area", "".join(text for _, text in run)) for role, run in runs]


def _cell(shares: Mapping[str, int]) -> Span:
    """Return one cell of a stack. It has two colours at most, and empty counts as one."""
    filled = sum(shares.values())
    if filled < 8 or len(shares) == 1:
        return max(shares, key=shares.__getitem__, default=""), _RISING[filled]
    largest = sorted(shares, key=shares.__getitem__)[-2:]
    lower, upper = (role for role in shares if role in largest)
    return f"{lower} on:{upper}", _RISING[shares[lower]]
