"""A layer's two tensors and their difference, as heat maps one above the other."""

from math import prod

import numpy as np

from irscope.debugger import tensors
from irscope.debugger.tensors import Array
from irscope.ui.colours import HEAT_LEVELS
from irscope.ui.models.spans import Line, spread

_TILES = 256
"""A tensor is reduced once to this many tiles each way, and from those to any pane's size."""
MAX_TILE_WIDTH = 6


class Difference:
    """Each tile shows its element of greatest magnitude, so that one wrong element cannot hide."""

    def __init__(self, actual: Array, expected: Array, against: str, *, is_wrong: bool) -> None:
        actual, expected = tensors.as_grid(actual), tensors.as_grid(expected)
        with np.errstate(all="ignore"):
            is_same = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
            difference = np.where(is_same, 0, actual - expected)
        ours, theirs, apart = (
            tensors.extremes(grid, _TILES, _TILES) for grid in (actual, expected, difference)
        )
        scale, role = max(largest(ours), largest(theirs)), "wrong" if is_wrong else "slight"
        self._maps = [
            _Map("this program", ours, scale),
            _Map(against, theirs, scale),
            _Map("difference", np.abs(apart), largest(apart), role),
        ]

    def draw(self, width: int, height: int) -> list[Line]:
        rows = max(1, height // len(self._maps) - 1)
        return [line for each in self._maps for line in each.draw(width, rows)]


class _Map:
    def __init__(self, title: str, tiles: Array, scale: float, role: str = "warm") -> None:
        self._title, self._tiles, self._scale, self._role = title, tiles, scale, role

    def draw(self, width: int, rows: int) -> list[Line]:
        """Return a title with the scale, and the tiles, of which a cell shows two."""
        lines: list[Line] = [spread([("strong", self._title)], [("", " "), *self._legend()], width)]
        if not prod(self._tiles.shape):
            return lines
        columns = min(width, self._tiles.shape[1] * MAX_TILE_WIDTH)
        tiles = stretched(tensors.extremes(self._tiles, 2 * rows, columns), 2 * rows, columns)
        roles = [
            [heat_role(value, self._scale, self._role) for value in row] for row in tiles.tolist()
        ]
        for upper, lower in zip(roles[::2], roles[1::2]):
            lines.append([(f"{above} on:{below} heat", "▀") for above, below in zip(upper, lower)])
        return lines

    def _legend(self) -> Line:
        nonfinite = [("nonfinite", " NaN or Inf")] if not np.isfinite(self._tiles).all() else []
        return [*ramp(self._role, self._scale), *nonfinite]


def heat_role(value: float, scale: float, role: str) -> str:
    """Return a tile's role. Its level grows as a square root, or outliers would take all."""
    if not np.isfinite(value):
        return "nonfinite"
    level = round(HEAT_LEVELS * (abs(value) / scale) ** 0.5) if value else 0
    return f"{'cool' if value < 0 else role}{level}"


def ramp(role: str, scale: float) -> Line:
    """Return a heat map's colours and its greatest magnitude. Only `warm` has negative values."""
    if not scale:
        return [("muted", "0")]
    is_signed, levels = role == "warm", range(2, HEAT_LEVELS + 1, 2)
    colours = [f"{role}{level}" for level in levels]
    if is_signed:
        colours = [*(f"cool{level}" for level in reversed(levels)), *colours]
    shades = [(f"{colour} heat", "━") for colour in colours]
    return [*shades, ("muted", f" {'±' if is_signed else ''}{scale:.3g}")]


def largest(tiles: Array) -> float:
    return float(np.abs(tiles[np.isfinite(tiles)]).max(initial=0))


def stretched(tiles: Array, rows: int, columns: int) -> Array:
    down, across = (np.arange(n) * size // n for n, size in zip((rows, columns), tiles.shape))
    return np.asarray(tiles[np.ix_(down, across)])
