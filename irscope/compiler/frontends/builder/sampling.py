"""Images at positions between their pixels."""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from functools import reduce

from irscope.compiler.frontends.builder.arithmetic import (
    add,
    clamp,
    maximum,
    minimum,
    remainder,
    where,
)
from irscope.compiler.frontends.builder.array import Array, MismatchError
from irscope.compiler.frontends.builder.contractions import einsum
from irscope.compiler.frontends.builder.dtypes import widened
from irscope.compiler.frontends.builder.functions import floor, round_even
from irscope.compiler.frontends.builder.indexing import in_range, is_within
from irscope.compiler.frontends.builder.loops import generate, iota
from irscope.compiler.frontends.builder.shapes import broadcast_in_dim
from irscope.compiler.frontends.builder.sizes import Size, larger
from irscope.compiler.frontends.builder.slicing import stack
from irscope.ir.types import I32

Taps = list[tuple[Array, Array]]
"""Whole positions, each with its weight."""


def cubic_weight(distance: Array, sharpness: float = -0.75) -> Array:
    near = ((sharpness + 2) * distance - (sharpness + 3)) * distance * distance + 1
    far = (((distance - 5) * distance + 8) * distance - 4) * sharpness
    return where(distance <= 1, near, where(distance < 2, far, 0))


def linear_taps(at: Array) -> Taps:
    below = floor(at)
    return [(below, 1 - (at - below)), (below + 1, at - below)]


def cubic_taps(at: Array, sharpness: float = -0.75) -> Taps:
    below = floor(at)
    return [(below + n, cubic_weight(abs(at - below - n), sharpness)) for n in (-1, 0, 1, 2)]


def interpolated(
    x: Array,
    lead: Sequence[Array],
    taps: Iterable[Taps],
    combine: Callable[[Array, Array], Array] = add,
) -> Array:
    """In a kernel's body, sample `x[*lead]` between its pixels. What lies outside is zero."""
    image, terms = x.shape[len(lead) :], []
    for corner in itertools.product(*taps):
        places = [place.astype(I32) for place, _ in corner]
        item = x.at(*lead, *(in_range(at, size, "clamp") for at, size in zip(places, image)))
        item = item.astype(widened(x.dtype)) * math.prod(weight for _, weight in corner)
        for place, size in zip(places, image):
            item = where(is_within(place, size), item, 0)
        terms.append(item)
    return reduce(combine, terms)


def _brought_inside(at: Array, size: Size, padding: str, corners: bool) -> Array:
    if padding == "reflection":
        low, span = (0, size - 1) if corners else (-0.5, size)
        period = maximum(at.builder.scalar(2 * span, at.dtype), 1)
        turned = remainder(abs(at - low), period)
        at = minimum(turned, period - turned) + low
    return at if padding == "zeros" else clamp(at, 0, size - 1)


def grid_sample(x: Array, grid: Array, mode: str, padding: str, corners: bool) -> Array:
    """Sample an image.

    `mode` is linear, nearest or cubic; `padding` zeros, border or reflection.
    """
    tb, inner, image = x.builder, widened(x.dtype), x.shape[2:]
    if grid.rank != x.rank:
        raise MismatchError(f"cannot sample {x.type} at {grid.type}")

    def taps_along(unit: Array, size: Size) -> Taps:
        at = (unit + 1) / 2 * (size - 1) if corners else ((unit + 1) * size - 1) / 2
        if mode == "cubic":
            return [(_brought_inside(n, size, padding, corners), w) for n, w in cubic_taps(at)]
        at = _brought_inside(at, size, padding, corners)
        return linear_taps(at) if mode == "linear" else [(round_even(at), tb.scalar(1, inner))]

    def sample(batch: Array, channel: Array, *at: Array) -> Array:
        units = [grid.at(batch, *at, n).astype(inner) for n in reversed(range(len(image)))]
        return interpolated(x, [batch, channel], map(taps_along, units, image)).astype(x.dtype)

    tb.same_size(grid.shape[-1], len(image))
    batch = tb.same_size(x.shape[0], grid.shape[0])
    return generate(tb, [batch, x.shape[1], *grid.shape[1:-1]], sample)


def affine_grid(theta: Array, shape: Sequence[Size], corners: bool) -> Array:
    tb, image = theta.builder, shape[2:]
    columns = []
    for axis, size in reversed(list(enumerate(image))):
        at = iota(tb, size, theta.dtype) * 2 - (size - 1)
        columns.append(broadcast_in_dim(at / larger(size - corners, 1), image, [axis]))
    points = stack([*columns, tb.full(image, 1, theta.dtype)], -1)
    return einsum("...k,nck->n...c", points, theta)
