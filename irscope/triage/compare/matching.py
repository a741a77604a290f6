"""Finds the first value in which two runs differ, however they were fused and laid out."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from irscope.ir.elements import Array
from irscope.support.dtypes import epsilon
from irscope.triage.numerics.tolerance import Limits, Mismatch, Tolerance, mismatch, numbers
from irscope.triage.numerics.traces import ObservedTensor, Trace, signed_like

_MAX_CANDIDATES = 24
"""Each value is compared with no more than this many of theirs, so the work grows linearly."""
_Key = tuple[int, int]
"""The line of an op, and the size of a value."""


class Divergence(NamedTuple):
    value: ObservedTensor
    counterpart: ObservedTensor
    mismatch: Mismatch


def differing_results(ours: Trace, theirs: Trace, limits: Limits) -> dict[int, Mismatch]:
    if len(ours.results) != len(theirs.results):
        counts = f"there are {len(ours.results)} results, and not {len(theirs.results)}"
        return {0: Mismatch(None, counts)}
    found = {}
    for number, (actual, expected) in enumerate(zip(ours.results, theirs.results)):
        coarser = max(expected.tolerance.dtype, actual.tolerance.dtype, key=epsilon)
        tolerance = limits.over(replace(expected.tolerance, dtype=coarser))
        if wrong := mismatch(signed_like(actual.array, expected.array), expected.array, tolerance):
            found[number] = wrong
    return found


def in_order(array: Array) -> Array:
    """Return the elements as real numbers that sort as they do, with NaN last."""
    if array.dtype.kind in "iu":
        return array.reshape(-1)
    real = numbers(array)
    return np.where(np.isnan(real), np.inf, real).reshape(-1)


def envelope(value: ObservedTensor, tolerance: Tolerance) -> tuple[Array, Array]:
    """Return the least and the most that each element of a right tensor can be, once sorted.

    This holds each element to its own bound, though the order of the elements is not known.
    """
    centres = in_order(value.array)
    with np.errstate(all="ignore"):
        allowed = tolerance.allowed(value.array).reshape(-1)
        if not allowed.any():
            ordered = np.sort(centres)
            return ordered, ordered
        allowed = np.where(np.isfinite(centres), allowed, 0)
        return np.sort(centres - allowed), np.sort(centres + allowed)


class Matcher:
    """This finds for each of our values the one of theirs with the same origin and occurrence."""

    def __init__(
        self, ours: Trace, theirs: Trace, limits: Limits, *, by_value: bool = False
    ) -> None:
        """With `by_value`, a value is also right if they computed it anywhere at all."""
        self._ours, self._theirs, self._limits = ours.values, theirs.values, limits
        self._by_value = by_value
        self._our_places, self._their_places = _places(ours.values), _places(theirs.values)
        self.verdict = cache(self._verdict)
        self._envelope = lru_cache(4 * _MAX_CANDIDATES)(self._envelope_at)

    def first_divergence(self, roots: Iterable[int]) -> Divergence | None:
        """Return the earliest differing value that leads to `roots` through no right one."""
        wrong = [place for place in self._suspects(roots) if self.verdict(place) is False]
        if not wrong:
            return None
        # If right values are made from it, it is only a value that the other side never forms.
        return self._divergence(next((n for n in wrong if not self._leads_to_right(n)), wrong[0]))

    def first_unmatched(self, roots: Iterable[int]) -> ObservedTensor | None:
        """Return the earliest value that they compute nowhere, for when no origins match."""
        if not (self._by_value and self._theirs):
            return None
        unmatched = (place for place in self._suspects(roots) if not self._ours[place].is_partial)
        return next(
            (self._ours[place] for place in unmatched if not self._leads_to_right(place)), None
        )

    def candidates(self, place: int) -> list[int]:
        """Return their values of the same op and size, nearest first by occurrence in a loop."""
        distances: dict[int, float] = {}
        for key in _keys(self._ours[place]):
            mine, others = self._our_places[key], self._their_places.get(key, [])
            progress = (bisect_left(mine, place) + 1) / len(mine)
            for number in _around(round(progress * len(others)), len(others)):
                other, distance = others[number], abs((number + 1) / len(others) - progress)
                distances[other] = min(distance, distances.get(other, 1))
        return sorted(distances, key=lambda other: (distances[other], -other))[:_MAX_CANDIDATES]

    def _suspects(self, roots: Iterable[int]) -> list[int]:
        suspects, pending = set(), list(roots)
        while pending:
            if (place := pending.pop()) not in suspects and self.verdict(place) is not True:
                suspects.add(place)
                pending += self._ours[place].sources
        return sorted(suspects)

    def _leads_to_right(self, place: int) -> bool:
        return self._largest_right_user[place] >= self._ours[place].array.size > 1

    @cached_property
    def _largest_right_user(self) -> list[int]:
        """For each value, the size of the largest right one made from it through unmatched ones."""
        sizes = [0] * len(self._ours)
        for place in reversed(range(len(self._ours))):
            value = self._ours[place]
            if value.sources and (verdict := self.verdict(place)) is not False:
                for source in value.sources:
                    size = value.array.size if verdict else sizes[place]
                    sizes[source] = max(sizes[source], size)
        return sizes

    def _verdict(self, place: int) -> bool | None:
        """Tell whether a value is right. None means that they have nothing to compare it with."""
        value, candidates = self._ours[place], self.candidates(place)
        elements: dict[object, Array] = {}
        for other in (*candidates, *(self._alike(value) if self._by_value else ())):
            # Either side may have transposed it, so only the sorted elements are compared.
            array = signed_like(value.array, self._theirs[other].array)
            if array.dtype not in elements:
                elements[array.dtype] = np.sort(in_order(array))
            low, high = self._envelope(other)
            if (low <= elements[array.dtype]).all() and (elements[array.dtype] <= high).all():
                return True
        if value.is_partial or not any(_is_same_kind(value, self._theirs[n]) for n in candidates):
            return None
        return False

    def _divergence(self, place: int) -> Divergence | None:
        value, divergences = self._ours[place], []
        for other in (self._theirs[each] for each in self.candidates(place)):
            actual = signed_like(value.array, other.array).reshape(other.array.shape)
            wrong = mismatch(actual, other.array, self._limits.over(other.tolerance))
            if wrong and _is_same_kind(value, other):
                divergences.append(Divergence(value, other, wrong))
        return min(
            divergences, key=lambda each: each.mismatch.max_abs_error or np.inf, default=None
        )

    def _envelope_at(self, place: int) -> tuple[Array, Array]:
        value = self._theirs[place]
        return envelope(value, self._limits.over(value.tolerance))

    def _alike(self, value: ObservedTensor) -> list[int]:
        """Return their values of this size whose mean magnitudes are nearest to its own."""
        others, mean = self._by_magnitude.get(value.size, []), _mean_magnitude(value.array)
        near = (others[n] for n in _around(bisect_left(others, (mean, 0)), len(others)))
        return [place for other, place in near if abs(other - mean) <= mean / 16]

    @cached_property
    def _by_magnitude(self) -> dict[int, list[tuple[float, int]]]:
        found = defaultdict(list)
        for place, value in enumerate(self._theirs):
            if any(value.array.strides):
                found[value.size].append((_mean_magnitude(value.array), place))
        return {size: sorted(values) for size, values in found.items()}


def _around(middle: int, count: int) -> range:
    start = max(0, min(middle - _MAX_CANDIDATES // 2, count - _MAX_CANDIDATES))
    return range(start, min(start + _MAX_CANDIDATES, count))


def _keys(value: ObservedTensor) -> list[_Key]:
    return list(dict.fromkeys((origin.line, value.size) for origin in value.origins))


def _places(values: Sequence[ObservedTensor]) -> dict[_Key, list[int]]:
    places = defaultdict(list)
    for place, value in enumerate(values):
        for key in _keys(value):
            places[key].append(place)
    return places


def _is_same_kind(first: ObservedTensor, second: ObservedTensor) -> bool:
    """Tell whether both hold floats, or neither does."""
    return (first.tolerance.dtype.kind in "iub") == (second.tolerance.dtype.kind in "iub")


def _mean_magnitude(array: Array) -> float:
    sizes = np.abs(numbers(array))
    return float(sizes.sum(where=sizes < 1e30)) / max(array.size, 1)
