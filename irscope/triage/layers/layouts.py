"""The ways in which a framework's tensor may be a program's, transposed and reshaped."""

import math
from collections.abc import Sequence
from functools import cache
from itertools import permutations
from typing import NamedTuple

import numpy as np

from irscope.ir.elements import Array

Shape = tuple[int, ...]
MAX_FREE_RANK = 4
"""With more axes than this, only the transposes that give the other shape are tried."""
MAX_RANK = 6


class Layout(NamedTuple):
    """The program's tensor, reshaped and then transposed, has its elements in the saved order."""

    shape: Shape
    axes: tuple[int, ...]

    @classmethod
    def plain(cls, size: int) -> "Layout":
        return cls((size,), (0,))

    @property
    def transposed_shape(self) -> Shape:
        return tuple(self.shape[axis] for axis in self.axes)

    def as_saved(self, computed: Array) -> Array:
        """Return the program's elements, flat, in the order of the saved tensor."""
        return computed.reshape(self.shape).transpose(self.axes).reshape(-1)

    def as_computed(self, saved: Array) -> Array:
        """Return the saved elements, flat, in the program's order."""
        return saved.reshape(self.transposed_shape).transpose(np.argsort(self.axes)).reshape(-1)

    def sources(self, positions: Array) -> Array:
        """Return where the elements at those flat positions lie in the program's tensor."""
        indices = np.unravel_index(positions, self.transposed_shape)
        ordered = [indices[axis] for axis in np.argsort(self.axes)]
        return np.asarray(np.ravel_multi_index(ordered, self.shape))


def squeezed(shape: Sequence[int]) -> Shape:
    return tuple(size for size in shape if size != 1)


@cache
def layouts_between(computed: Shape, saved: Shape) -> list[Layout]:
    """Return each transpose of either squeezed shape, with the plain order first."""
    found = [Layout.plain(math.prod(saved))]
    for axes in _transposes(computed, saved):
        found.append(Layout(computed, axes))
    for axes in _transposes(saved, computed):
        shape = tuple(saved[axis] for axis in axes)
        found.append(Layout(shape, tuple(map(int, np.argsort(axes)))))
    return list(dict.fromkeys(found))


def likely_layouts(computed: Shape, saved: Shape) -> list[Layout]:
    """Return the layouts that the squeezed shapes suggest, for when the values tell nothing."""
    plain, *others = layouts_between(computed, saved)
    fitting = [each for each in others if (each.shape, each.transposed_shape) == (computed, saved)]
    return fitting if fitting and computed != saved else [plain]


def _transposes(shape: Shape, other: Shape) -> list[tuple[int, ...]]:
    if len(shape) > MAX_RANK:
        return []
    _, *every = permutations(range(len(shape)))
    if len(shape) <= MAX_FREE_RANK:
        return every
    return [axes for axes in every if tuple(shape[axis] for axis in axes) == other]
