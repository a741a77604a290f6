"""A kernel's shared memory and stack buffers as heat maps, with the coming access on them."""

from collections.abc import Sequence
from math import prod

import numpy as np

from irscope.debugger import tensors
from irscope.debugger.kernels.state import LocalBuffer
from irscope.debugger.tensors import Array
from irscope.ui.models.difference import heat_role, largest, ramp, stretched
from irscope.ui.models.rows import Row, Rows
from irscope.ui.models.spans import Line, joined, spread, width_of

MAX_TILE_WIDTH = 6
_FOLDED_ROW = 32
_UNWRITTEN = "unwritten"
_GAP = ("", "  ")


class BufferMaps(Rows):
    """The buffers share the pane's height. If that leaves too little, it scrolls."""

    def __init__(self, buffers: Sequence[LocalBuffer] = ()) -> None:
        self._buffers = buffers
        self._lines: list[Line] = []
        self._size = (0, 0)
        self.touched_row = 0
        """Where the buffer begins that is about to be accessed."""

    def fit(self, width: int, height: int) -> None:
        if (width, height) == self._size:
            return
        self._size, self._lines = (width, height), []
        rows = max(1, height // max(1, len(self._buffers)) - 1)
        for buffer in self._buffers:
            self.touched_row = len(self._lines) if buffer.kind else self.touched_row
            self._lines += _draw(buffer, width, rows)

    def __len__(self) -> int:
        return len(self._lines)

    def row(self, index: int, width: int) -> Row:
        return Row(self._lines[index])


def _draw(buffer: LocalBuffer, width: int, rows: int) -> list[Line]:
    """Return a title with the scale, and the tiles, of which a cell shows two."""
    layers = buffer.values, buffer.is_written, buffer.is_touched, buffer.is_own
    grids = [_as_grid(layer) for layer in layers]
    height, length = grids[0].shape
    is_turned = _detail(length, height, 2 * rows, width) > 2 * _detail(
        height, length, 2 * rows, width
    )
    values, is_written, is_touched, is_own = (grid.T if is_turned else grid for grid in grids)
    values = np.where(is_written, values, 0)
    scale = largest(values)
    title = _title(buffer, scale, is_turned, width)
    if not values.size:
        return [title]
    height, length = values.shape
    down = 2 * min(rows, height)
    across = min(width, length * min(MAX_TILE_WIDTH, max(1, width // length)))

    def tiles(grid: Array) -> Array:
        return stretched(tensors.extremes(grid, down, across), down, across)

    roles = np.array([[heat_role(x, scale, "warm") for x in row] for row in tiles(values)], object)
    roles[roles == "nonfinite"] = "nonfinite-element"
    roles[tiles(is_written) == 0] = _UNWRITTEN
    roles[tiles(is_touched) > 0] = _access_role(buffer)
    roles[tiles(is_own) > 0] = "own-element"
    pairs = zip(roles[::2], roles[1::2])
    return [title, *([(f"{a} on:{b} heat", "▀") for a, b in zip(*pair)] for pair in pairs)]


def _detail(height: int, length: int, down: int, across: int) -> int:
    """Return how many of a grid's elements could be told apart in so many tiles."""
    return min(height, down) * min(length, across)


def _access_role(buffer: LocalBuffer) -> str:
    return "read-element" if buffer.kind == "read" else "written-element"


def _title(buffer: LocalBuffer, scale: float, is_turned: bool, width: int) -> Line:
    """Return the buffer's name and type, with as much of the legend as fits."""
    title = [("strong", buffer.name), ("type", f" {buffer.type}")]
    if is_turned:
        title.append(("muted", " transposed"))
    legend: list[Line] = []
    if buffer.kind:
        legend.append([(_access_role(buffer), f"■ {buffer.kind}")])
    if buffer.is_written.any():
        legend.append(ramp("warm", scale))
    if not buffer.is_written.all():
        legend.append([(_UNWRITTEN, "■"), ("muted", " not written")])
    if not np.isfinite(tensors.portable(buffer.values[buffer.is_written])).all():
        legend.append([("nonfinite-element", "■ NaN or Inf")])
    while legend and width_of([*title, *joined(legend, _GAP)]) >= width:
        legend.pop()
    return spread(title, joined(legend, _GAP), width)


def _as_grid(array: Array) -> Array:
    """Return the elements in rows. A single long row is folded, and the last one filled up."""
    if prod(array.shape[:-1]) == 1 and array.size > _FOLDED_ROW:
        flat = tensors.as_grid(array.reshape(-1))[0]
        return np.pad(flat, (0, -flat.size % _FOLDED_ROW)).reshape(-1, _FOLDED_ROW)
    return tensors.as_grid(array)
