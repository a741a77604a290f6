"""A few elements of each saved tensor, by which a computed one finds those that it resembles."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct

from irscope.ir.elements import Array
from irscope.support.dtypes import epsilon
from irscope.triage.layers.distances import as_numbers, gaps, magnitude, scale_of
from irscope.triage.layers.layouts import Layout, Shape, layouts_between, squeezed

_SAMPLES = 256
_FIRST_SAMPLES = 32
"""These rule out most pairs before the rest are looked at."""
_MIN_DISTINCT = 8
_CLOSE, _SIMILAR = 0.1, 0.5
"""As shares of the distance between a tensor and itself shuffled."""


class Sketch(Struct, frozen=True):
    """The three limits are on the mean of `gaps`."""

    shape: Shape
    dtype: np.dtype[Any]
    samples: Array
    scale: float
    magnitude: float
    is_telling: bool
    """It has so many different elements that nothing resembles it by chance."""
    tight: float
    """Within this, a computed tensor is the same one but for rounding."""
    close: float
    """Within this, it is the same one with a small fault, or with errors from earlier layers."""
    similar: float
    """Within this, the two are related."""

    @classmethod
    def of(cls, array: Array, program_epsilon: float) -> "Sketch":
        samples, scale = as_numbers(array.flat[_positions(array.size)]), scale_of(array)
        step = max(epsilon(array.dtype), program_epsilon)
        tight = max(0.4 * step, min(32 * step, 1e-4))
        is_telling = np.unique(samples).size >= _MIN_DISTINCT
        spread = float(gaps(samples, np.roll(samples, 1), scale).mean()) if is_telling else 0
        limits = tight, max(tight, _CLOSE * spread), max(tight, _SIMILAR * spread)
        return cls(array.shape, array.dtype, samples, scale, magnitude(array), is_telling, *limits)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def is_rearranged(self, other: "Sketch") -> bool:
        """Return whether both seem to hold the same elements, in whatever order."""
        return self.size == other.size and math.isclose(self.magnitude, other.magnitude)


class Resemblance(NamedTuple):
    tensor: int
    layout: Layout
    distance: float


class SketchIndex:
    def __init__(self, sketches: Iterable[tuple[int, Sketch]]) -> None:
        by_shape = defaultdict[Shape, dict[int, Sketch]](dict)
        for tensor, sketch in sketches:
            by_shape[squeezed(sketch.shape)][tensor] = sketch
        self._by_size = defaultdict[int, list[_Group]](list)
        for shape, members in by_shape.items():
            self._by_size[math.prod(shape)].append(_Group(shape, members))

    def similar_to(self, computed: Array) -> Iterator[Resemblance]:
        """Yield each saved tensor that is similar, in the layout in which it is nearest."""
        for group in self._by_size.get(computed.size, ()):
            yield from group.similar_to(computed)


class _Group:
    """The sketches of one shape, which are compared all at once."""

    def __init__(self, shape: Shape, members: dict[int, Sketch]) -> None:
        self._shape, self._tensors, self._sketches = shape, list(members), list(members.values())
        self._samples = np.stack([each.samples for each in self._sketches])
        self._scales = np.array([[each.scale] for each in self._sketches])
        self._limits = np.array([each.similar for each in self._sketches])

    def similar_to(self, computed: Array) -> Iterator[Resemblance]:
        shapes = squeezed(computed.shape), self._shape
        samples = as_numbers(computed.flat[_sources(*shapes)])
        heads = samples[:, None, :_FIRST_SAMPLES], self._samples[:, :_FIRST_SAMPLES]
        is_possible = gaps(*heads, self._scales).mean(-1).min(0) <= 1.25 * self._limits + 0.02
        members = np.flatnonzero(is_possible)
        distances = gaps(samples[:, None], self._samples[members], self._scales[members]).mean(-1)
        own_magnitude = cache(lambda: magnitude(computed))
        for member, layout, least in zip(members, distances.argmin(0), distances.min(0)):
            sketch = self._sketches[member]
            if least > sketch.similar:
                continue
            # The samples of two caches that are nearly empty agree, and their totals do not.
            if sketch.is_telling or math.isclose(own_magnitude(), sketch.magnitude, rel_tol=0.01):
                yield Resemblance(self._tensors[member], layouts_between(*shapes)[layout], least)


@cache
def _positions(size: int) -> Array:
    return np.random.default_rng(0).choice(size, min(size, _SAMPLES), replace=False)


@cache
def _sources(computed: Shape, saved: Shape) -> Array:
    """Return a row for each layout, of where a sketch's samples lie in the computed tensor."""
    positions = _positions(math.prod(saved))
    return np.stack([each.sources(positions) for each in layouts_between(computed, saved)])
