"""Bars and plots made of block characters."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, groupby

from irscope.ui.models.spans import Line, Span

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


def stacked(columns: Sequence[Mapping[str, int]], full: int, height: int) -> list[Line]:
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
