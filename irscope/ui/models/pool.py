"""A transient pool as a plot: offset upwards, dispatches across, and a block for each tensor."""

from collections import Counter
from collections.abc import Callable
from functools import lru_cache
from itertools import groupby

from irscope.analysis.pools import LiveRange, Pool
from irscope.support.origin import Origins
from irscope.support.text import count, format_bytes
from irscope.ui.models.charts import AXIS, axis, column_of, framed
from irscope.ui.models.spans import Line, Span, spread, width_of

_SHADES = "transient", "symbol", "good"
"""Neighbours take turns, so that their edges show."""

_Pixels = list[list[int | None]]
"""The index of a live range in each half of a cell, by rows from the bottom."""


class PoolPlot:
    def __init__(self, pool: Pool) -> None:
        self.pool = pool
        self._painted = lru_cache(maxsize=2)(self._paint)

    def dispatch_at(self, x: int, width: int) -> int | None:
        dispatches, across = self.pool.dispatches, width - AXIS - 1
        if not 0 <= x - AXIS < across:
            return None
        return dispatches[(x - AXIS) * len(dispatches) // across]

    def draw(
        self, width: int, height: int, dispatch: int | None, is_selected: Callable[[Origins], bool]
    ) -> list[Line]:
        pool, across = self.pool, width - AXIS - 1
        if across < 1:
            return []
        pixels, shades = self._painted(across, 2 * max(1, height - 2))
        roles = [
            "related" if is_selected(each.origins[:1]) else shade
            for each, shade in zip(pool.ranges, shades)
        ]
        named: set[int] = set()
        rows = zip(pixels[-2::-2], pixels[::-2])
        area = [self._line(lower, upper, roles, named) for lower, upper in rows]
        return [
            self._heading(width),
            *framed(area, format_bytes(pool.bytes)),
            axis(across, self._marks(across, dispatch)),
        ]

    def _paint(self, across: int, up: int) -> tuple[_Pixels, list[str]]:
        """Return the pixels, and each range's shade. A small range gets at least one pixel."""
        pool = self.pool
        pixels: _Pixels = [[None] * across for _ in range(up)]
        shades = [""] * len(pool.ranges)
        for index, each in sorted(enumerate(pool.ranges), key=lambda item: item[1].bytes):
            columns = _scaled(self._span(each), len(pool.dispatches), across)
            rows = _scaled(range(each.offset, each.offset + each.bytes), pool.bytes, up)
            around = Counter(
                shades[other]
                for row in pixels[max(0, rows.start - 1) : rows.stop + 1]
                for other in row[max(0, columns.start - 1) : columns.stop + 1]
                if other is not None
            )
            shades[index] = min(_SHADES, key=around.__getitem__)
            for row in rows:
                pixels[row][columns.start : columns.stop] = [index] * len(columns)
        return pixels, shades

    def _span(self, live: LiveRange) -> range:
        start = self.pool.dispatches.start
        return range(live.first - start, live.last + 1 - start)

    def _line(
        self, lower: list[int | None], upper: list[int | None], roles: list[str], named: set[int]
    ) -> Line:
        line: list[Span] = []
        for (below, above), run in groupby(zip(lower, upper)):
            length = len(list(run))
            if below is None:
                glyph, role = (" ", "") if above is None else ("▀", roles[above])
                line.append(_area(role, glyph, length))
            elif above is None:
                line.append(_area(roles[below], "▄", length))
            elif below != above:
                line.append(_area(f"{roles[below]} on:{roles[above]}", "▄", length))
            else:
                name = "" if below in named else self.pool.ranges[below].name or ""
                if 0 < (used := width_of([("", name)])) <= length:
                    named.add(below)
                    line.append((f"label on:{roles[below]} area", name))
                    length -= used
                line.append(_area(roles[below], "█", length))
        return line

    def _heading(self, width: int) -> Line:
        pool = self.pool
        left: Line = [
            ("strong", f" buffer#{pool.buffer}"),
            ("muted", f" by dispatch: {count(len(pool.ranges), 'tensor')}, "),
            ("muted", f"at most {format_bytes(pool.most_in_use)} in use"),
        ]
        return spread(left, [], width)

    def _marks(self, across: int, dispatch: int | None) -> list[tuple[int, str, str, str]]:
        pool, dispatches = self.pool, self.pool.dispatches

        def column(index: int) -> int:
            return column_of(index - dispatches.start, len(dispatches), across)

        marks = [
            (0, "muted", "", str(dispatches[0])),
            (across - 1, "muted", "", str(dispatches[-1])),
            (column(pool.fullest), "muted", "△", "fullest"),
        ]
        if dispatch is not None and dispatch in dispatches:
            marks.append((column(dispatch), "warning", "▲", f"dispatch {dispatch}"))
        return marks


def _scaled(part: range, whole: int, pixels: int) -> range:
    start = min(pixels - 1, round(part.start * pixels / whole))
    return range(start, min(pixels, max(start + 1, round(part.stop * pixels / whole))))


def _area(roles: str, glyph: str, length: int) -> Span:
    return f"{roles} area", glyph * length
