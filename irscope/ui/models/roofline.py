"""The roofline: each row's FLOP/s over its FLOPs for each byte, under the device's peaks."""

import math
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from irscope.support.text import scaled
from irscope.triage.profiling.results import Peaks
from irscope.triage.profiling.roofline import Row
from irscope.ui.models.spans import Line, Span

BOUND_ROLES = {"compute": "constant", "memory": "transient", "latency": "variable", None: "past"}
MAX_DECADES = 5
LARGE_SHARE = 0.05
_LABEL_WIDTH = 7
_BRAILLE, _DOTS = 0x2800, ((0x01, 0x02, 0x04, 0x40), (0x08, 0x10, 0x20, 0x80))
"""The empty pattern, and the bit of each of a cell's two by four dots."""


class _Axis(NamedTuple):
    """A logarithmic scale between two powers of ten."""

    low: float
    high: float

    def cell(self, value: float, cells: int) -> int:
        """Return the cell of a value. One beyond either end is drawn at that end."""
        share = (math.log10(value) - self.low) / (self.high - self.low)
        return min(max(math.floor(share * cells), 0), cells - 1)

    def value(self, cell: float, cells: int) -> float:
        return math.pow(10, self.low + (self.high - self.low) * cell / cells)

    def decades(self) -> list[float]:
        return [10.0**power for power in range(math.ceil(self.low), math.floor(self.high) + 1)]


class _Point(NamedTuple):
    intensity: float
    rate: float
    row: Row


class RooflinePlot:
    def __init__(self, rows: Sequence[Row], peaks: Peaks, roofs: Sequence[float]) -> None:
        """`roofs` are the peaks of arithmetic that the rows are held against."""
        self._bandwidth, self._roofs = peaks.bytes_per_second, roofs
        self._points = [
            _Point(row.flops / row.bytes, row.flops / row.seconds, row)
            for row in rows
            if row.flops and row.bytes and row.seconds
        ]
        ridges = [roof / self._bandwidth for roof in roofs]
        across = [math.log10(each) for each in (*ridges, *(it.intensity for it in self._points))]
        upward = [math.log10(each) for each in (*roofs, *(it.rate for it in self._points))]
        right, top = max(across) + 0.5, max(upward) + 0.15
        self._x = _Axis(max(min(across) - 0.5, right - MAX_DECADES), right)
        self._y = _Axis(max(min(*upward, top - 1.5) - 0.2, top - MAX_DECADES), top)

    def draw(self, width: int, height: int, chosen: Row | None) -> list[Line]:
        columns, rows = max(width - _LABEL_WIDTH - 1, 1), max(height - 2, 1)
        cells = self._roof_cells(columns, rows)
        for point in sorted(self._points, key=lambda it: (it.row is chosen, it.row.seconds)):
            mark = "●" if (point.row.share or 0) >= LARGE_SHARE else "•"
            span = ("strong", "◆") if point.row is chosen else (BOUND_ROLES[point.row.bound], mark)
            cells[self._x.cell(point.intensity, columns), self._y.cell(point.rate, rows)] = span
        labels = {self._y.cell(value, rows): _label(value) for value in self._y.decades()}
        lines = [_legend()]
        for y in reversed(range(rows)):
            label = labels.get(y, "")
            runs = groupby((cells.get((x, y), ("", " ")) for x in range(columns)), lambda it: it[0])
            area = [(role, "".join(text for _, text in run)) for role, run in runs]
            edge = ("rule", "┤" if label else "│")
            lines.append([("muted", f"{label} ".rjust(_LABEL_WIDTH - 1)), edge, *area])
        return [*lines, self._bottom(columns)]

    def row_at(self, x: int, width: int) -> Row | None:
        """Return the slowest of the rows that are nearest to a column."""
        columns = max(width - _LABEL_WIDTH - 1, 1)

        def distance(point: _Point) -> int:
            return abs(self._x.cell(point.intensity, columns) + _LABEL_WIDTH - x)

        nearest = min(
            self._points, key=lambda it: (distance(it), -(it.row.seconds or 0)), default=None
        )
        return nearest.row if nearest else None

    def _roof_cells(self, columns: int, rows: int) -> dict[tuple[int, int], Span]:
        patterns: dict[tuple[int, int], int] = {}
        for roof in self._roofs:
            for dot in range(2 * columns):
                rate = min(roof, self._bandwidth * self._x.value(dot + 0.5, 2 * columns))
                if math.log10(rate) >= self._y.low:
                    y, level = divmod(self._y.cell(rate, 4 * rows), 4)
                    place = dot // 2, y
                    patterns[place] = patterns.get(place, 0) | _DOTS[dot % 2][3 - level]
        return {place: ("muted", chr(_BRAILLE + bits)) for place, bits in patterns.items()}

    def _bottom(self, columns: int) -> Line:
        line: list[Span] = [("rule", "└".rjust(_LABEL_WIDTH))]
        title, used = " FLOP/B", 0
        for value in self._x.decades():
            x, text = self._x.cell(value, columns), f"{value:g}"
            if used <= x and x + 1 + len(text) <= columns - len(title):
                line += [("rule", "─" * (x - used) + "┴"), ("muted", text)]
                used = x + 1 + len(text)
        return [*line, ("rule", "─" * (columns - used - len(title))), ("faint", title)]


def _label(rate: float) -> str:
    number, _, prefix = scaled(rate).partition(" ")
    return f"{float(number):g}{prefix.strip()}"


def _legend() -> Line:
    line: list[Span] = [("faint", "FLOP/s".rjust(_LABEL_WIDTH))]
    for bound, role in BOUND_ROLES.items():
        if bound:
            line += [(role, " ●"), ("muted", f" {bound}")]
    return line
