"""How far apart two tensors are. They are taken in parts, so that neither is copied whole."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from irscope.ir.elements import Array

_PART = 1 << 15
_LARGEST = 1e300
_NAN = -1e200
"""Numbers stand for the infinities and NaN, so that each is equal to itself alone."""


class Distance(NamedTuple):
    """The first three are of `gaps`, which a few huge elements cannot outweigh."""

    mean: float
    rms: float
    peak: float
    max_abs: float
    """It is infinite if only one side is finite somewhere."""
    relative: float
    """The norm of the difference, over the norm of what is expected."""


def distance(actual: Array, expected: Array, scale: float) -> Distance:
    """Return the distance of two tensors that have their elements in the same order."""
    total = squares = peak = max_abs = error_squares = expected_squares = 0.0
    for ours, theirs in zip(_parts(actual), _parts(expected)):
        each, errors = gaps(ours, theirs, scale), np.abs(ours - theirs)
        total, squares = total + float(each.sum()), squares + _sum_of_squares(each)
        peak, max_abs = max(peak, float(each.max())), max(max_abs, float(errors.max()))
        error_squares += _sum_of_squares(errors)
        expected_squares += _sum_of_squares(theirs[np.abs(theirs) < -_NAN])
    size = max(expected.size, 1)
    if max_abs >= -_NAN / 2:
        max_abs = relative = math.inf
    elif expected_squares:
        relative = math.sqrt(error_squares / expected_squares)
    else:
        relative = math.inf if max_abs else 0.0
    return Distance(total / size, math.sqrt(squares / size), peak, max_abs, relative)


def gaps(first: Array, second: Array, scale: Array | float) -> Array:
    """Return each element's difference from 0 to 1, relative to its size or else to `scale`."""
    return np.asarray(np.abs(first - second) / (np.abs(first) + np.abs(second) + scale))


def as_numbers(array: Array) -> Array:
    """Return finite f64s. Integers are read as signed, since the IR's have no sign."""
    if array.dtype.kind == "u":
        array = array.view(f"i{array.itemsize}")
    numbers = array.astype(np.float64)
    if np.isfinite(numbers).all():
        return numbers
    return np.nan_to_num(numbers, copy=False, nan=_NAN, posinf=_LARGEST, neginf=-_LARGEST)


def magnitude(array: Array) -> float:
    """Return a figure that no transpose or reshape changes, and that most other changes do."""
    return sum(float(np.sqrt(np.abs(part)).sum()) for part in _parts(array))


def scale_of(array: Array) -> float:
    """Return the size of a smallish element, which stands for the terms of a total that cancels."""
    flat = array.reshape(-1)
    sizes = np.abs(as_numbers(flat[:: flat.size // 4096 | 1]))
    # A mask may make most elements the same huge number, and so must not set the scale.
    sizes = np.unique(sizes[(sizes > 0) & (sizes < 1e30)])
    return float(sizes[(sizes.size - 1) // 4]) if sizes.size else 1e-30


def _parts(array: Array) -> Iterator[Array]:
    flat = array.reshape(-1)
    return (as_numbers(flat[at : at + _PART]) for at in range(0, flat.size, _PART))


def _sum_of_squares(numbers: Array) -> float:
    with np.errstate(over="ignore"):
        return float(np.square(numbers).sum())
