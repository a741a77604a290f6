"""Sliding windows: convolutions and pooling, in any number of dimensions."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

from irscope.compiler.frontends.builder.array import Array, MismatchError
from irscope.compiler.frontends.builder.contractions import contraction
from irscope.compiler.frontends.builder.indexing import require_at_most
from irscope.compiler.frontends.builder.loops import Access, Body, generic_op
from irscope.compiler.frontends.builder.shapes import (
    reshape,
    split_axis,
    squeeze,
    swap_axes,
    transpose,
)
from irscope.compiler.frontends.builder.sizes import Size, ceil_div, larger
from irscope.compiler.frontends.builder.slicing import flip, pad
from irscope.compiler.generics.polynomials import product
from irscope.ir.affine import Affine, dim
from irscope.ir.types import Scalar


class Slide(NamedTuple):
    """How a window moves along one axis."""

    stride: int = 1
    low: Size = 0
    high: Size = 0
    dilation: int = 1
    """Of the window."""
    spread: int = 1
    """The dilation of the input, as in a transposed convolution."""

    def steps(self, size: Size, window: Size) -> Size:
        """Return how many places the window has."""
        steps = (self.padded(size) - self.reach(window)) // self.stride + 1
        return max(steps, 0) if isinstance(steps, int) else steps

    def padded(self, size: Size) -> Size:
        """Return the length of an axis of the input, as the window sees it."""
        spread = larger((size - 1) * self.spread + 1, 0) if self.spread > 1 else size
        return self.low + spread + self.high

    def reach(self, window: Size) -> Size:
        """Return the length that the window covers, gaps included."""
        return (window - 1) * self.dilation + 1


def require_fit(x: Array, window: Sequence[Size], slides: Sequence[Slide]) -> None:
    """Stop the program unless the window fits at least once on each of the last axes of `x`."""
    for size, extent, slide in zip(x.shape[x.rank - len(slides) :], window, slides):
        message = "a window is larger than its padded input"
        require_at_most(x.builder, slide.reach(extent), slide.padded(size), message)


class Layout(NamedTuple):
    """Which axis is which. For a filter, `batch` is the output feature and `channel` the input."""

    batch: int
    channel: int
    spatial: Sequence[int]

    @staticmethod
    def channels_first(rank: int) -> "Layout":
        return Layout(0, 1, range(2, rank))


def padded_for(x: Array, slides: Sequence[Slide], value: Array | int = 0) -> Array:
    """Return `x` as the windows see it, given one slide for each axis."""
    low, high = [slide.low for slide in slides], [slide.high for slide in slides]
    return pad(x, low, high, value, [slide.spread - 1 for slide in slides])


def reduce_window(
    combine: Body,
    arrays: Sequence[Array],
    initial: Sequence[Array],
    window: Sequence[Size],
    slides: Sequence[Slide],
) -> list[Array]:
    """Reduce within each window. Padding is `initial`; there is a slide for every axis."""
    first, count = arrays[0], len(arrays)
    wide = [axis for axis, size in enumerate(window) if size != 1]
    shape = [
        s.steps(size, extent) for s, size, extent in zip(slides, first.shape, window, strict=True)
    ]
    indices = [dim(axis) * slide.stride for axis, slide in enumerate(slides)]
    for loop, axis in enumerate(wide, first.rank):
        indices[axis] += dim(loop) * slides[axis].dilation
    return generic_op(
        first.builder,
        shape,
        [Access(padded_for(x, slides, start), indices) for x, start in zip(arrays, initial)],
        lambda *scalars: combine(*scalars[count:], *scalars[:count]),
        [window[axis] for axis in wide],
        initial,
    )


def convolution(
    x: Array,
    filter: Array,
    slides: Sequence[Slide],
    groups: int = 1,
    *,
    batch_groups: int = 1,
    layouts: tuple[Layout, Layout, Layout] | None = None,
    dtype: Scalar | None = None,
) -> Array:
    """Convolve. `layouts` are those of input, filter and result: by default NCHW, FCHW, NFHW."""
    source, weights, result = layouts or [Layout.channels_first(x.rank)] * 3
    if not x.rank == filter.rank == len(slides) + 2 == len(source.spatial) + 2:
        raise MismatchError(f"cannot slide {filter.type} along {len(slides)} axes of {x.type}")
    channels, all_groups = filter.shape[weights.channel], groups * batch_groups
    x.builder.same_size(x.shape[source.channel], channels * groups)
    batch, features = (
        x.shape[source.batch] // batch_groups,
        filter.shape[weights.batch] // all_groups,
    )
    x.builder.same_size(filter.shape[weights.batch], features * all_groups)

    # The result's feature axis is two loops, group and feature, of which one may be left out.
    names: list[list[object]] = [[] for _ in range(x.rank)]
    extents: dict[object, Size] = {"batch": batch, "group": all_groups, "feature": features}
    names[result.batch] = ["batch"]
    names[result.channel] = [n for n in ("group", "feature") if extents[n] != 1] or ["feature"]
    by_axis = [Slide()] * x.rank
    for n, slide in enumerate(slides):
        names[result.spatial[n]], by_axis[source.spatial[n]] = [n], slide
        extents[n] = slide.steps(x.shape[source.spatial[n]], filter.shape[weights.spatial[n]])
    parallel = [name for group in names for name in group]
    at = dict.fromkeys(extents, Affine()) | {name: dim(loop) for loop, name in enumerate(parallel)}
    summed = [n for n, size in enumerate(filter.shape) if n != weights.batch and size != 1]
    taps = [
        dim(len(parallel) + summed.index(n)) if n in summed else Affine() for n in range(x.rank)
    ]
    taps[weights.batch] = at["group"] * _known(features, all_groups) + at["feature"]

    pixels = [Affine()] * x.rank
    pixels[source.batch] = at["batch"] + at["group"] * _known(batch, batch_groups)
    pixels[source.channel] = taps[weights.channel] + at["group"] * _known(channels, groups)
    for n, slide in enumerate(slides):
        pixels[source.spatial[n]] = at[n] * slide.stride + taps[weights.spatial[n]] * slide.dilation
    operands = Access(padded_for(x, by_axis), pixels), Access(filter, taps)
    shape, reduced = [extents[name] for name in parallel], [filter.shape[n] for n in summed]
    made = contraction(shape, reduced, operands, dtype or x.dtype)
    return reshape(made, [product(extents[name] for name in group) for group in names])


def _known(size: Size, groups: int) -> int:
    """Return how far apart groups of that size begin."""
    if groups == 1:
        return 0
    if not isinstance(size, int):
        raise MismatchError("needs static sizes on the axes that it divides into groups")
    return size


def transposed_convolution(
    x: Array, filter: Array, slides: Sequence[Slide], groups: int = 1
) -> Array:
    """Return the gradient of `convolution`, for NCHW input and a C(F/groups)HW filter.

    For extra output at the end of an axis, lessen its slide's `high`.
    """
    is_plain = filter.type.is_static and all(slide.dilation == 1 for slide in slides)
    if is_plain and any(slide.stride > 1 for slide in slides):
        return _by_phases(x, filter, slides, groups)
    by_group = swap_axes(split_axis(flip(filter, range(2, filter.rank)), 0, [groups, -1]), 1, 2)
    turned = reshape(by_group, [-1, *by_group.shape[2:]]) if groups > 1 else squeeze(by_group, 0)
    reaches = [(size - 1) * slide.dilation for size, slide in zip(filter.shape[2:], slides)]
    inverse = [
        Slide(1, n - s.low, n - s.high, s.dilation, s.stride) for n, s in zip(reaches, slides)
    ]
    return convolution(x, turned, inverse, groups)


def _by_phases(x: Array, filter: Array, slides: Sequence[Slide], groups: int) -> Array:
    """Convolve with each position within a stride as a feature, to multiply no zeros."""
    count, strides, (channels, features, *sizes) = (
        len(slides),
        [s.stride for s in slides],
        filter.shape,
    )
    taps = [ceil_div(size, stride) for size, stride in zip(sizes, strides)]
    filter = pad(
        filter, [0] * x.rank, [0, 0, *(t * s - n for t, s, n in zip(taps, strides, sizes))]
    )
    filter = reshape(filter, [channels, features, *chain(*zip(taps, strides))])
    filter = transpose(filter, [0, 1, *range(3, filter.rank, 2), *range(2, filter.rank, 2)])
    filter = reshape(filter, [channels, features * product(strides), *taps])
    phases = transposed_convolution(x, filter, [Slide()] * count, groups)
    batch, _, *steps = phases.shape
    phases = reshape(phases, [batch, features * groups, *strides, *steps])
    woven = transpose(phases, [0, 1, *chain(*((2 + count + n, 2 + n) for n in range(count)))])
    whole = reshape(woven, [*woven.shape[:2], *(n * s for n, s in zip(steps, strides))])
    spare = [n - t * s.stride - s.high for n, t, s in zip(sizes, taps, slides)]
    return pad(whole, [0, 0, *(-slide.low for slide in slides)], [0, 0, *spare])
