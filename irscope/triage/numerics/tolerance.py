"""How far each element of a tensor may be from what is expected, and still be right."""

from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from irscope.ir.elements import Array
from irscope.support.dtypes import epsilon, float_limits

MARGIN = 4
"""An element may be off by this many times as much as rounding was seen to move it."""
_BLATANT_FACTOR = 100
_MIN_BLATANT_ELEMENTS = 16
_CHAOTIC_PER_WRONG = 10
_SAMPLES = 4096
_EPSILONS_BY_BITS = {64: (16, 2048), 32: (16, 2048), 16: (2, 32)}
"""The fewest epsilons that an element is allowed, and the most if its tolerance is capped."""


class Mismatch(NamedTuple):
    max_abs_error: float | None
    """This is None if the shapes differ, or only one side is finite."""
    text: str
    explicable: int = 0
    """How many wrong elements rounding might yet explain. Under the user's tolerances, none."""
    is_blatant: bool = True
    """Most elements are far beyond their bounds, so a closer look at those would not help."""
    is_chaotic: bool = False
    """Rounding alone changes far more of the tensor's elements entirely, and by as much."""


class Tolerance(Struct, frozen=True):
    dtype: np.dtype[Any]
    """The type that the program gives the tensor."""
    deviation: Array | float = 0.0
    """For each element, the most that other ways of rounding were seen to move it."""
    is_on_edge: Array | bool = False
    """For each element, whether rounding was seen to decide if it is finite."""
    forgives_nan: bool = False
    """On an edge, as in the root of nearly zero, a NaN is as right as a number."""
    is_capped: bool = False
    """No element is allowed more than a well-conditioned program would lose in this type."""
    rtol: float | None = None
    atol: float | None = None
    """If the user gives either, nothing else counts."""

    @property
    def is_users(self) -> bool:
        return self.rtol is not None or self.atol is not None

    def allowed(self, expected: Array) -> Array:
        """Return the bound of each element."""
        sizes = np.abs(numbers(expected))
        if self.is_users:
            return np.asarray((self.atol or 0) + (self.rtol or 0) * sizes)
        seen = np.broadcast_to(MARGIN * np.asarray(self.deviation, np.float64), sizes.shape)
        if not (step := epsilon(self.dtype)):
            return np.zeros(sizes.shape) if self.is_capped else seen
        limits = float_limits(self.dtype)
        least, most = _EPSILONS_BY_BITS.get(limits.bits, (1, 1))
        if self.is_capped:
            seen = np.minimum(seen, most * step * (sizes + _typical(sizes)))
        # Devices may flush subnormals to zero, but those of f16 and f8 are too large to give up.
        floor = limits.smallest_normal if limits.nexp >= 8 else limits.smallest_subnormal
        return np.asarray(np.maximum(seen, least * step * sizes + float(floor)))

    def widened(self, expected: Array, sample: Array) -> "Tolerance":
        """Return a tolerance that also covers `sample`, the same tensor rounded in another way."""
        if sample is expected or sample.shape != expected.shape:
            return self
        is_wider = sample.itemsize > expected.itemsize
        with np.errstate(all="ignore"):
            sample = sample.astype(expected.dtype, copy=False)
            if np.array_equal(sample, expected):
                return self
            moved = distance(sample, expected)
            is_on_edge = self.is_on_edge
            if not (is_finite := np.isfinite(moved)).all():
                moved = np.where(is_finite, moved, 0)
                # An overflow that only a wider type avoids is the program's own.
                if not is_wider:
                    is_on_edge = is_on_edge | (np.isfinite(sample) != np.isfinite(expected))
            compact = moved if expected.itemsize > 4 else moved.astype(np.float32)
        return replace(self, deviation=np.maximum(self.deviation, compact), is_on_edge=is_on_edge)


class Limits(Struct, frozen=True):
    """The user's own tolerances."""

    rtol: float | None = None
    atol: float | None = None

    def over(self, tolerance: Tolerance) -> Tolerance:
        return replace(tolerance, rtol=self.rtol, atol=self.atol)


def mismatch(actual: Array, expected: Array, tolerance: Tolerance) -> Mismatch | None:
    """Describe the elements that are beyond their bounds, if there are any."""
    if actual.shape != expected.shape:
        return Mismatch(None, f"its shape is {list(actual.shape)}, and not {list(expected.shape)}")
    with np.errstate(all="ignore"):
        if not (wrong := actual != expected).any():
            return None
        errors, allowed = distance(actual, expected), tolerance.allowed(expected)
        is_finite = np.isfinite(errors)
        wrong &= ~(is_finite & (errors <= allowed))
        if not is_finite.all():
            wrong &= ~_is_excused(actual, expected, tolerance)
        if not (count := int(wrong.sum())):
            return None
        far = int((wrong & ~(errors <= _BLATANT_FACTOR * allowed)).sum())
    is_blatant = far >= max(wrong.size / 2, _MIN_BLATANT_ELEMENTS)
    at = np.unravel_index(
        np.where(wrong, np.nan_to_num(errors, nan=np.inf), -1).argmax(), wrong.shape
    )
    worst = float(errors[at])
    text = (
        f"{count} of {wrong.size} elements differ; the worst, at {list(map(int, at))}, is "
        f"{_shown(actual[at])} and not {_shown(expected[at])}"
    )
    explicable = 0 if tolerance.is_users else count
    if not is_finite[at]:
        return Mismatch(None, text, explicable, is_blatant)
    text += f" (off by {worst:.3g}; {float(allowed[at]):.2g} is allowed)"
    is_chaotic = _count_chaotic(expected, tolerance, worst) >= _CHAOTIC_PER_WRONG * count
    return Mismatch(worst, text, explicable, is_blatant, is_chaotic)


def _count_chaotic(expected: Array, tolerance: Tolerance, error: float) -> int:
    """Count the floats that rounding was seen to move by their own size, and by half of `error`."""
    if tolerance.is_users or tolerance.is_capped or not epsilon(tolerance.dtype):
        return 0
    return int((tolerance.deviation >= np.maximum(np.abs(numbers(expected)), error / 2)).sum())


def count_undecided(actual: Array, expected: Array) -> int:
    """Count the elements of a right tensor that have nothing in common with those expected."""
    with np.errstate(all="ignore"):
        errors, sizes = distance(actual, expected), np.abs(numbers(expected))
        if not epsilon(expected.dtype):
            return int(np.count_nonzero(errors))
        is_close = errors <= np.maximum(sizes, _typical(sizes)) / 2
        is_same = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
    return int((~(is_same | (is_close & np.isfinite(errors)))).sum())


def distance(first: Array, second: Array) -> Array:
    apart = np.abs(numbers(first) - numbers(second))
    if first.dtype.kind in "iu" and second.dtype.kind in "iu":
        # Integers beyond 2^53 would be equal as floats.
        return np.where(first == second, 0, np.maximum(apart, 1))
    return np.asarray(apart)


def numbers(array: Array) -> Array:
    return np.asarray(array, np.float64)


def _is_excused(actual: Array, expected: Array, tolerance: Tolerance) -> Array:
    """Tell which elements are right although one side or both are not finite."""
    is_nan, expects_nan = np.isnan(actual), np.isnan(expected)
    is_on_edge = ~(np.isfinite(actual) & np.isfinite(expected)) & tolerance.is_on_edge
    if not tolerance.forgives_nan:
        is_on_edge &= ~(is_nan | expects_nan)
    return np.asarray((is_nan & expects_nan) | (is_on_edge & (not tolerance.is_users)))


def _shown(element: np.generic) -> str:
    if element.dtype.kind in "iub":
        return str(element)
    return f"{float(element.astype(np.float64)):.{max(5, 2 * element.itemsize)}g}"


def _typical(sizes: Array) -> float:
    """Return the size of a small element, which stands for the terms of a total that cancels.

    A mask may make nearly all of a tensor huge, so the smallest elements have a say too.
    """
    sample = sizes.reshape(-1)[:: sizes.size // _SAMPLES | 1]
    sample = np.unique(sample[(sample > 0) & np.isfinite(sample)])
    if not sample.size:
        return 0.0
    return float(min(sample[sample.size // 4], 32 * sample[sample.size // 100]))
