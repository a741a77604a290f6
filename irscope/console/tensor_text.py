"""A tensor drawn with characters."""

from collections.abc import Iterator

import numpy as np

from irscope.debugger import tensors
from irscope.debugger.tensors import Array

_SHOWN_IN_FULL = 256
_BINS, _BAR_WIDTH = 12, 40
_ROWS, _COLUMNS = 20, 72
_SHADES = " .:-=+*#%@"


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)


def elements(array: Array) -> list[str]:
    """Return all of a small tensor, and the corners of a large one."""
    text = np.array2string(
        tensors.portable(array),
        max_line_width=100,
        threshold=_SHOWN_IN_FULL,
        edgeitems=4 if array.ndim < 3 else 2,
        formatter={"float_kind": lambda value: _number(float(value))},
    )
    return [line for line in text.split("\n") if line]


def summary(array: Array) -> str:
    statistics = tensors.statistics(array)._asdict()
    return ", ".join(f"{name} {_number(value)}" for name, value in statistics.items())


def histogram(array: Array) -> Iterator[str]:
    counts, edges = tensors.histogram(array, _BINS)
    for count, low in zip(counts, edges):
        bar = "#" * -(-count * _BAR_WIDTH // max(counts))
        yield f"{_number(low):>13} | {bar:{_BAR_WIDTH}} {count}"
    yield summary(array)


def heat_map(array: Array) -> Iterator[str]:
    grid = tensors.heat_map(array, _ROWS, _COLUMNS)
    low, high, *_ = tensors.statistics(grid)
    with np.errstate(all="ignore"):
        spread = ((high or 0) - (low or 0)) or 1
        levels = np.nan_to_num((grid - (low or 0)) / spread).clip(0, 1) * (len(_SHADES) - 1)
    for row, finite in zip(levels.round().astype(int), np.isfinite(grid)):
        yield "|" + "".join(_SHADES[level] if ok else "!" for level, ok in zip(row, finite)) + "|"
    yield f"'{_SHADES[0]}' is {_number(low)} and '{_SHADES[-1]}' is {_number(high)}"
