"""A tensor as a grid of numbers or as a heat map, and the summary above either."""

from math import gcd, prod
from typing import Any, NamedTuple

import numpy as np

from irscope.debugger import tensors
from irscope.debugger.tensors import Array, Statistics
from irscope.ui.models.charts import stacked
from irscope.ui.models.rows import Row, Rows
from irscope.ui.models.spans import Line, Span, clipped, joined, spread

_SHADES = "·░▒▓█"
_BINS = 48
_FOLDED_ROW = 32
_HEAT_TILES = 256
"""The tensor is reduced once to this many tiles each way, and from those to any pane's size."""


class Digest(NamedTuple):
    """All that takes a pass over the elements."""

    array: Array
    statistics: Statistics
    counts: list[int]
    tiles: Array

    @classmethod
    def of(cls, array: Array) -> "Digest":
        counts = tensors.histogram(array, _BINS).counts
        across = gcd(array.size, _FOLDED_ROW)
        folded = array.reshape(-1, across) if array.ndim == 1 and across >= 8 else array
        tiles = tensors.heat_map(folded, _HEAT_TILES, _HEAT_TILES)
        return cls(array, tensors.statistics(array), counts, tiles)

    def summary(self, width: int, height: int) -> list[Line]:
        """Return the statistics, and under them a histogram with its two ends."""
        low, high, mean, nans, infs = self.statistics
        named = {"min": low, "max": high, "mean": mean}
        facts = [[("muted", f"{k} "), number(v)] for k, v in named.items() if v is not None]
        faults: list[Line] = [
            [("error", f"{n:,} {k}")] for k, n in (("NaN", nans), ("Inf", infs)) if n
        ]
        shown = [*faults, *facts] if faults else [*facts, [("muted", "all finite")]]
        lines: list[Line] = [clipped([("", " "), *joined(shown, ("", "  "))], width)]
        if len(self.counts) > 1 and height > 2:
            merged = -(-_BINS // max(1, width - 2))
            counts = [sum(self.counts[at : at + merged]) for at in range(0, _BINS, merged)]
            columns = [{"accent": n} for n in counts for _ in range(max(1, (width - 2) // _BINS))]
            axis = spread([("muted", number(low)[1])], [("muted", number(high)[1])], len(columns))
            plot = [*stacked(columns, max(counts), height - 2), axis]
            lines += [[("", " "), *line] for line in plot]
        return lines


def number(value: Any) -> Span:
    if isinstance(value, int):
        return "" if value else "faint", str(int(value))
    if not np.isfinite(value):
        return "error", str(value)
    return "" if value else "faint", f"{value:.5g}"


class TensorGrid(Rows):
    """One row for each index of the leading dimensions; a vector is folded into rows."""

    has_header = True

    def __init__(self, digest: Digest) -> None:
        self._array = np.atleast_1d(digest.array)
        self._folded = self._array.ndim == 1
        *self._leading, self._columns = self._array.shape
        self._cell = {"c": 24}.get(self._array.dtype.kind, 12)
        if self._array.dtype.kind in "iub":
            extremes = (
                *digest.statistics[:2],
                min(self._columns, 99) if self._folded else self._columns,
            )
            self._cell = 2 + max(len(str(value)) for value in extremes)
        widest = [self._columns] if self._folded else self._leading
        self._label = len(",".join(str(max(0, size - 1)) for size in widest))
        self._across = 1
        self._first = 0

    def fit(self, width: int, height: int) -> None:
        room = max(1, (width - self._label - 1) // self._cell)
        self._across = 1 << room.bit_length() - 1 if self._folded else room

    def shift(self, direction: int) -> bool:
        if not self._folded:
            last = max(0, self._columns - self._across)
            self._first = max(0, min(last, self._first + direction * max(1, self._across - 1)))
        return True

    def __len__(self) -> int:
        if not self._array.size:
            return 0
        return -(-self._columns // self._across) if self._folded else prod(self._leading)

    def header(self, width: int) -> Line:
        columns = range(self._first, min(self._columns, self._first + self._across))
        sign = "+" if self._folded else ""
        titles = "".join(f"{sign}{n}".rjust(self._cell) for n in columns)
        more = "→" if not self._folded and columns.stop < self._columns else ""
        return [("muted", " " * (self._label + 1) + titles), ("accent", more)]

    def _values(self, index: int) -> tuple[str, Array]:
        if self._folded:
            start = index * self._across
            return str(start), self._array[start : start + self._across]
        place = np.unravel_index(index, self._leading)
        return ",".join(map(str, place)), self._array[place]

    def row(self, index: int, width: int) -> Row:
        label, values = self._values(index)
        shown = map(number, values[self._first : self._first + self._across].tolist())
        body = [(role, text.rjust(self._cell)) for role, text in shown]
        return Row(body, [("muted", f"{label:>{self._label}} ")])

    def text(self, index: int) -> str:
        return " ".join(map(str, self._values(index)[1]))


class HeatMap(Rows):
    """The whole tensor at once: colour gives a tile's sign, and shade its magnitude."""

    has_header = True

    def __init__(self, digest: Digest) -> None:
        self._fine = self._tiles = digest.tiles
        self._rows = prod(digest.array.shape[:-1] or digest.array.shape)
        self._label = len(str(self._rows))
        self._largest, self._cell = 0.0, 1

    def fit(self, width: int, height: int) -> None:
        room = max(1, width - self._label - 1)
        self._tiles = tensors.heat_map(self._fine, max(1, height), room)
        self._largest = float(np.abs(self._tiles[np.isfinite(self._tiles)]).max(initial=0))
        self._cell = min(4, room // max(1, self._tiles.shape[1]))

    def __len__(self) -> int:
        return len(self._tiles)

    def header(self, width: int) -> Line:
        ramp = _SHADES[1:]
        return [
            *(("muted", f"{0 - self._largest:.3g} "), ("constant", ramp[::-1]), ("faint", "·")),
            *(("transient", ramp), ("muted", f" {self._largest:.3g}  "), ("error", "!")),
            ("muted", " NaN or Inf"),
        ]

    def row(self, index: int, width: int) -> Row:
        shades = map(self._shade, self._tiles[index].tolist())
        label = ("muted", f"{index * self._rows // len(self):>{self._label}} ")
        return Row([(role, glyph * self._cell) for role, glyph in shades], [label])

    def _shade(self, value: float) -> Span:
        if not np.isfinite(value):
            return "error", "!"
        if not value:
            return "faint", _SHADES[0]
        level = max(1, int(np.ceil(abs(value) / self._largest * (len(_SHADES) - 1))))
        return "constant" if value < 0 else "transient", _SHADES[level]
