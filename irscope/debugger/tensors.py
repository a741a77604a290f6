"""Summaries of a tensor's elements, for the console and the Values panel."""

from collections.abc import Iterator
from math import prod
from typing import Any, NamedTuple

import numpy as np

Array = np.ndarray[Any, Any]

_BLOCK = 1 << 20


class Statistics(NamedTuple):
    """The first three are of the finite elements, and None if there is none."""

    min: int | float | None
    max: int | float | None
    mean: float | None
    nans: int
    infs: int


class Histogram(NamedTuple):
    counts: list[int]
    edges: list[float]
    """One more than the counts."""


def statistics(array: Array) -> Statistics:
    lows, highs, total, finite_count, nans = [], [], 0.0, 0, 0
    for block in _blocks(array):
        nans += int(np.isnan(block).sum())
        if (finite := block[np.isfinite(block)]).size:
            lows.append(finite.min().item())
            highs.append(finite.max().item())
            # Dividing first keeps the sum of large f64 values finite.
            total += float((finite / array.size).sum())
            finite_count += finite.size
    infs = array.size - finite_count - nans
    if not finite_count:
        return Statistics(None, None, None, nans, infs)
    return Statistics(min(lows), max(highs), total * (array.size / finite_count), nans, infs)


def histogram(array: Array, bins: int) -> Histogram:
    """Count the finite elements in equal bins from the least to the greatest."""
    summary = statistics(array)
    if summary.min is None or summary.max is None:
        return Histogram([], [])
    low, high = float(summary.min), float(summary.max)
    if low == high:
        return Histogram([array.size - summary.nans - summary.infs], [low, high])
    # Halves, because the width of the whole f64 range is not finite.
    half_width = high / 2 - low / 2 or high - low
    counts = np.zeros(bins, np.int64)
    for block in _blocks(array):
        fractions = (block[np.isfinite(block)] / 2 - low / 2) / half_width
        counts += np.bincount((fractions * bins).astype(int).clip(0, bins - 1), minlength=bins)
    edges = [low * (1 - edge / bins) + high * (edge / bins) for edge in range(bins + 1)]
    return Histogram(counts.tolist(), edges)


def heat_map(array: Array, rows: int, columns: int) -> Array:
    """Return the means of at most `rows` x `columns` tiles; leading dimensions make the rows.

    A tile that holds a NaN or an infinity is not finite, so that none can hide.
    """
    if not array.size:
        return np.zeros((0, 0))
    grid = as_grid(array)
    with np.errstate(all="ignore"):
        for axis, wanted in enumerate((rows, columns)):
            size = grid.shape[axis]
            starts = _tile_starts(size, wanted)
            widths = np.expand_dims(np.diff(starts, append=size), 1 - axis)
            grid = np.add.reduceat(grid, starts, axis) / widths
    return grid


def extremes(grid: Array, rows: int, columns: int) -> Array:
    """Return the element of greatest magnitude, or a NaN, in at most `rows` x `columns` tiles."""
    for axis, wanted in enumerate((rows, columns) if grid.size else ()):
        starts = _tile_starts(grid.shape[axis], wanted)
        with np.errstate(all="ignore"):
            low, high = (pick.reduceat(grid, starts, axis) for pick in (np.minimum, np.maximum))
        grid = np.where(-low > high, low, high)
    return grid


def as_grid(array: Array) -> Array:
    """Return the elements in f64, with a row for each index of the leading dimensions."""
    rows = prod(array.shape[:-1])
    return _real(array).reshape(rows, prod(array.shape[-1:])).astype(np.float64, copy=False)


def _tile_starts(size: int, most: int) -> Array:
    return np.arange(min(most, size)) * size // min(most, size)


def _blocks(array: Array) -> Iterator[Array]:
    flat = array.reshape(-1)
    return (_real(flat[start : start + _BLOCK]) for start in range(0, flat.size, _BLOCK))


def _real(array: Array) -> Array:
    """Return the array as real numbers: integers exactly, and complex ones as magnitudes."""
    if array.dtype.kind in "iu":
        return array
    if array.dtype.kind == "b":
        return array.astype(np.uint8)
    with np.errstate(invalid="ignore"):
        return (np.abs(array) if array.dtype.kind == "c" else array).astype(np.float64)


def portable(array: Array) -> Array:
    """Return the array with bf16 and fp8, which NumPy alone cannot read, widened to f32."""
    is_numpys = array.dtype.type.__module__ == "numpy"
    return array if is_numpys else array.astype(np.float32)
