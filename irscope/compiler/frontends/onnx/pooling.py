"""Pooling over all but the batch and the channels."""

from collections.abc import Callable, Sequence
from typing import Any

from irscope.compiler.frontends import builder as tn
from irscope.compiler.frontends.builder import Array, Size, Slide
from irscope.compiler.frontends.onnx.convolutions import slides_over, window_places
from irscope.compiler.frontends.onnx.operands import wide
from irscope.compiler.frontends.onnx.rules import Node, rule
from irscope.ir.types import I32, I64


class Windows:
    def __init__(
        self, x: Array, *, kernel_shape: Sequence[int], ceil_mode: int = 0, **placing: Any
    ) -> None:
        self.image, self.extents = x.shape[2:], kernel_shape
        self.given = self.slides = slides_over(self.image, kernel_shape, **placing)
        if ceil_mode:
            self.slides = list(map(_rounded_up, self.given, self.image, kernel_shape))

    def reduce(
        self, combine: Callable[..., Any], arrays: list[Array], *initial: float
    ) -> list[Array]:
        start = [x.builder.scalar(value, x.dtype) for x, value in zip(arrays, initial)]
        slides = [Slide(), Slide(), *self.slides]
        return tn.reduce_window(combine, arrays, start, [1, 1, *self.extents], slides)


def _rounded_up(slide: Slide, size: Size, extent: int) -> Slide:
    """Return a slide with one more window over the end, if it begins before the padding does."""
    steps = slide._replace(high=slide.high + slide.stride - 1).steps(size, extent)
    steps = tn.smaller(steps, tn.ceil_div(size + slide.low, slide.stride))
    reach = (steps - 1) * slide.stride + (extent - 1) * slide.dilation + 1
    return slide._replace(high=tn.larger(reach - slide.low - size, 0))


@rule("MaxPool")
def max_pool(node: Node, x: Array, *, storage_order: int = 0, **settings: Any) -> tuple[Any, ...]:
    windows, lowest = Windows(x, **settings), tn.extremes(x.dtype)[0]
    if not node.needs(1):
        return windows.reduce(tn.maximum, [x], lowest)[0], None

    def greater(best: Array, best_at: Array, value: Array, at: Array) -> list[Array]:
        wins = (value > best) | tn.is_nan(value) | (tn.equal(value, best) & (at < best_at))
        return [tn.where(wins, value, best), tn.where(wins, at, best_at)]

    def numbered(order: Sequence[int]) -> Array:
        shape = [x.shape[axis] for axis in order]
        return tn.transpose(tn.reshape(tn.iota(node.tb, x.count, I64), shape), order)

    arrays = [x, numbered(range(x.rank))]
    values, places = windows.reduce(greater, arrays, lowest, tn.extremes(I64)[1])
    if storage_order:
        by_columns = tn.flatten(numbered([0, 1, *range(x.rank - 1, 1, -1)]))
        places = tn.take(by_columns, places, 0, "clamp")
    return values, places


@rule("AveragePool")
def average_pool(x: Array, *, count_include_pad: int = 0, **settings: Any) -> Array:
    """Average each window. What hangs over the padding never counts."""
    windows = Windows(x, **settings)
    (totals,) = windows.reduce(tn.add, [wide(x)], 0)
    counts = x.builder.scalar(1, I32)
    lists = windows.image, windows.extents, windows.slides, windows.given
    for axis, (size, extent, slide, given) in enumerate(zip(*lists), 2):
        low, high = (given.low, given.high) if count_include_pad else (0, 0)
        if slide.low == low and tn.at_most(slide.high, high):
            counts *= extent
        else:
            places = window_places(x.builder, size, extent, slide)
            inside = tn.reduce_sum(((places >= -low) & (places < size + high)).astype(I32), 0)
            counts *= tn.expand_dims(inside, range(1, x.rank - axis))
    return (totals / counts.astype(totals.dtype)).astype(x.dtype)


@rule("LpPool")
def norm_pool(x: Array, *, p: int = 2, **settings: Any) -> Array:
    (totals,) = Windows(x, **settings).reduce(tn.add, [abs(wide(x)) ** p], 0)
    return (totals ** (1 / p)).astype(x.dtype)


@rule("GlobalLpPool")
def global_norm_pool(x: Array, *, p: int = 2) -> Array:
    return (tn.reduce_sum(abs(wide(x)) ** p, range(2, x.rank), True) ** (1 / p)).astype(x.dtype)


@rule("GlobalAveragePool")
def global_average_pool(x: Array) -> Array:
    return tn.mean(x, range(2, x.rank), True)


@rule("GlobalMaxPool")
def global_max_pool(x: Array) -> Array:
    return tn.reduce_max(x, range(2, x.rank), True)


@rule("MaxUnpool")
def unpool(
    x: Array, places: Array, shape: Array | None = None, *, kernel_shape: list[int], **placing: Any
) -> Array:
    """Scatter `x` to `places`, which count through the whole result."""
    slides = slides_over(x.shape[2:], kernel_shape, **placing)
    image = [
        (size - 1) * s.stride + extent - s.low - s.high
        for size, extent, s in zip(x.shape[2:], kernel_shape, slides)
    ]
    sizes = [*x.shape[:2], *image] if shape is None else tn.to_sizes(shape, natural=True)
    zeros = x.builder.full([tn.product(sizes)], 0, x.dtype)
    return tn.reshape(tn.index_put(zeros, [places], x, bounds="check"), sizes)
