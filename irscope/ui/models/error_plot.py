"""Each layer's error as a bar on a log scale: its own below, and what it inherits above that."""

import math
from collections.abc import Container, Sequence
from itertools import chain, pairwise, repeat
from typing import NamedTuple

from irscope.triage.layers.results import Layer
from irscope.ui.models.charts import stacked
from irscope.ui.models.spans import Line, Span

MAX_DECADES = 9
MAX_BAR_WIDTH = 10
_LABEL_WIDTH, _LEGEND_WIDTH = 7, 16
_ROWS_BEYOND = 0.6
"""Half a row lies above the first label, and the least error needs a little height too."""
_UNITS = 1000
"""Heights are whole numbers, with so many to a row."""

_LEGEND: Sequence[Line] = (
    [("inherited area", " ■"), ("muted", " accumulated")],
    [("good area", " ■"), ("muted", " own")],
    [("error area", " ■"), ("muted", " own, differs")],
)


class _Scale(NamedTuple):
    """Every `spacing` rows, from the middle of the first, the error falls by `step` decades."""

    top: int
    rows: int
    spacing: int
    step: int

    def height(self, error: float | None) -> int:
        if not error:
            return 0
        if not math.isfinite(error):
            return self.rows * _UNITS
        rows_down = 0.5 + (self.top - math.log10(error)) * self.spacing / self.step
        return max(1, round((self.rows - rows_down) * _UNITS))

    def label(self, row: int) -> Line:
        if row % self.spacing:
            return [("rule", "│".rjust(_LABEL_WIDTH))]
        decade = self.top - row // self.spacing * self.step
        return [("muted", (f"1e{decade} " if decade else "1 ").rjust(6)), ("rule", "┤")]


class ErrorPlot:
    def __init__(self, layers: Sequence[Layer]) -> None:
        self._layers = [layer for layer in layers if layer.matched]
        errors = (e for it in self._layers for e in (it.relative_error, it.own_relative_error))
        decades = [math.log10(error) for error in errors if error and math.isfinite(error)]
        self._top = math.ceil(max(decades, default=-7))
        self._decades = min(MAX_DECADES, max(1, self._top - min(decades, default=-7)))

    def draw(self, width: int, height: int, chosen: Container[str]) -> list[Line]:
        """Return the bars and an axis, on which the layers named `chosen` are marked."""
        groups, rows = self._groups(width), max(1, height - 1)
        per_decade = (rows - _ROWS_BEYOND) / self._decades
        spacing, step = max(1, math.floor(per_decade)), math.ceil(1 / per_decade)
        scale = _Scale(self._top, rows, spacing, step)
        bars = stacked([_bar(group, scale) for group in groups], rows * _UNITS, rows)
        lines: list[Line] = [
            [*scale.label(row), *line, *legend]
            for row, (line, legend) in enumerate(zip(bars, chain(_LEGEND, repeat(()))))
        ]
        axis = [("rule", "└".rjust(_LABEL_WIDTH)), *(_tick(group, chosen) for group in groups)]
        return [*lines, [*axis, ("faint", " relative error")]]

    def layer_at(self, x: int, width: int) -> Layer | None:
        """Return the layer of a column, or of those that share it the one that adds most error."""
        groups = self._groups(width)
        group = groups[x - _LABEL_WIDTH] if 0 <= x - _LABEL_WIDTH < len(groups) else ()
        return max(group, key=lambda layer: layer.own_relative_error or 0, default=None)

    def _groups(self, width: int) -> list[Sequence[Layer]]:
        """Return the layers of each column. A gap between two bars has none."""
        layers, room = self._layers, max(1, width - _LABEL_WIDTH - _LEGEND_WIDTH)
        if len(layers) > room:
            ends = [column * len(layers) // room for column in range(room + 1)]
            return [layers[start:stop] for start, stop in pairwise(ends)]
        each = min(MAX_BAR_WIDTH, room // max(1, len(layers)))
        gap = 1 if each > 2 else 0
        return [[layer] if x >= gap else [] for layer in layers for x in range(each)]


def _bar(group: Sequence[Layer], scale: _Scale) -> dict[str, int]:
    own = max((scale.height(layer.own_relative_error) for layer in group), default=0)
    total = max((scale.height(layer.relative_error) for layer in group), default=0)
    role = "error" if any(layer.status == "differs" for layer in group) else "good"
    return {role: own, "inherited": max(0, total - own)}


def _tick(group: Sequence[Layer], chosen: Container[str]) -> Span:
    if any(layer.name in chosen for layer in group):
        return "accent", "▲"
    return "rule", "─"
