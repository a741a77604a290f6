"""Pooling over the last one, two or three axes."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from irscope.compiler.frontends import builder as tn
from irscope.compiler.frontends.builder import Array, Size, Slide
from irscope.compiler.frontends.torch.convolutions import per_axis
from irscope.compiler.frontends.torch.promotion import wide
from irscope.compiler.frontends.torch.rules import Call, rule, rules
from irscope.ir.types import I32, I64

_NOWHERE = 2**31 - 1


class Windows(NamedTuple):
    """With an entry for every axis of the input."""

    sizes: list[Size]
    slides: list[Slide]

    @staticmethod
    def over(x: Array, count: int, *settings: Any) -> "Windows":
        sizes, strides, padding, dilations, round_up = settings
        lists = (per_axis(each, count) for each in (sizes, strides or sizes, padding, dilations))
        found = Windows([1] * (x.rank - count), [Slide()] * (x.rank - count))
        for extent, size, stride, pad, dilation in zip(x.shape[-count:], *lists):
            slide = Slide(stride, pad, pad, dilation)
            if round_up:
                # One more window may hang over the end, if it begins before the padding does.
                steps = slide._replace(high=pad + stride - 1).steps(extent, size)
                steps = tn.smaller(steps, tn.ceil_div(extent + pad, stride))
                reach = (steps - 1) * stride + (size - 1) * dilation + 1
                slide = slide._replace(high=tn.larger(reach - pad - extent, pad))
            found.sizes.append(size)
            found.slides.append(slide)
        return found

    def reduce(self, combine: Any, arrays: Sequence[Array], *initial: float) -> list[Array]:
        start = [x.builder.scalar(value, x.dtype) for x, value in zip(arrays, initial)]
        return tn.reduce_window(combine, arrays, start, self.sizes, self.slides)


def _places(x: Array, count: int) -> Array:
    """Return each element's position within its own image."""
    shape = x.shape[-count:]
    return tn.broadcast_to(tn.reshape(tn.iota(x.builder, tn.product(shape), I32), shape), x.shape)


def _greater(best: Array, best_at: Array, value: Array, at: Array) -> list[Array]:
    wins = (value > best) | tn.is_nan(value) | (tn.equal(value, best) & (at < best_at))
    return [tn.where(wins, value, best), tn.where(wins, at, best_at)]


def max_pool(count: int, call: Call, x: Array, *settings: Any) -> tuple[Array, Array | None]:
    windows, lowest = Windows.over(x, count, *settings), tn.extremes(x.dtype)[0]
    if not call.needs(1):
        return windows.reduce(tn.maximum, [x], lowest)[0], None
    values, places = windows.reduce(_greater, [x, _places(x, count)], lowest, _NOWHERE)
    return values, places.astype(I64)


def _divisor(x: Array, windows: Windows, counts_padding: bool, given: int | None) -> Array | Size:
    """Return how many elements each window averages. What hangs over the padding never counts."""
    if given is not None:
        return given
    counts: Any = 1
    for axis, (extent, size, slide) in enumerate(zip(x.shape, *windows)):
        if slide.high == (slide.low if counts_padding else 0):
            counts *= size
        else:
            edge = slide.low * counts_padding
            first = tn.iota(x.builder, slide.steps(extent, size), I32) * slide.stride - slide.low
            inside = tn.minimum(first + size, extent + edge) - tn.maximum(first, -edge)
            counts *= tn.expand_dims(inside, range(1, x.rank - axis))
    return counts.astype(tn.widened(x.dtype)) if isinstance(counts, Array) else counts


def average_pool(count: int, x: Array, sizes: Any, strides: Any, padding: Any, *rest: Any) -> Array:
    round_up, counts_padding, divisor, *_ = (*rest, None)
    windows = Windows.over(x, count, sizes, strides, padding, 1, round_up)
    (totals,) = windows.reduce(tn.add, [wide(x)], 0)
    return (totals / _divisor(x, windows, counts_padding, divisor)).astype(x.dtype)


def average_pool_gradient(count: int, grad: Array, x: Array, *settings: Any) -> Array:
    *placing, round_up, counts_padding, divisor = settings
    windows = Windows.over(x, count, *placing, 1, round_up)
    shares = wide(grad) / _divisor(x, windows, counts_padding, divisor)
    back = [
        Slide(1, size - 1 - s.low, extent + s.low - (steps - 1) * s.stride - 1, 1, s.stride)
        for extent, steps, size, s in zip(x.shape, grad.shape, *windows)
    ]
    return Windows(windows.sizes, back).reduce(tn.add, [shares], 0)[0].astype(x.dtype)


def _bounds(x: Array, extent: Size, count: Size) -> tuple[Array, Array]:
    """Return where each of `count` adaptive windows begins and ends, as columns."""
    fits = isinstance(reach := (extent + 1) * count, int) and reach < 2**31
    at = tn.expand_dims(tn.iota(x.builder, count, I32 if fits else I64), 1)
    start, stop = at * extent / count, ((at + 1) * extent + (count - 1)) / count
    return start.astype(I32), stop.astype(I32)


def _adaptive(x: Array, shape: list[Size], fill: float) -> tuple[Array, list[int]]:
    """Return `x` with an axis through each window after each pooled axis, and those axes."""
    first = x.rank - len(shape)
    for axis, count in reversed(list(enumerate(shape, first))):
        extent = x.shape[axis]
        if count == 0 or extent % count == 0:
            x = tn.split_axis(x, axis, [count, extent // count])
        else:
            start, stop = _bounds(x, extent, count)
            at = start + tn.iota(x.builder, tn.ceil_div(extent, count) + 1, I32)
            inside = tn.expand_dims(at < stop, range(2, x.rank + 1 - axis))
            x = tn.where(inside, tn.take(x, at, axis, "clamp"), fill)
    return x, list(range(first + 1, x.rank, 2))


def adaptive_average_pool(count: int, x: Array, shape: Any) -> Array:
    shape = per_axis(shape, count)
    made = tn.reduce_sum(*_adaptive(wide(x), shape, 0))
    area: Size = 1
    for axis, size in enumerate(shape, -count):
        if x.shape[axis] % size == 0:
            area *= x.shape[axis] // size
        else:
            start, stop = _bounds(x, x.shape[axis], size)
            made /= tn.reshape(stop - start, [size, *[1] * (-axis - 1)]).astype(made.dtype)
    return (made / area).astype(x.dtype)


def adaptive_average_pool_gradient(count: int, grad: Array, x: Array) -> Array:
    made = wide(grad)
    for axis in range(-count, 0):
        start, stop = _bounds(x, x.shape[axis], grad.shape[axis])
        at = tn.iota(x.builder, x.shape[axis], I32)
        shares = tn.where((at >= start) & (at < stop), 1 / (stop - start).astype(made.dtype), 0)
        made = tn.move_axis(tn.move_axis(made, axis, -1) @ shares, -1, axis)
    return made.astype(x.dtype)


def adaptive_max_pool(count: int, call: Call, x: Array, shape: Any) -> tuple[Array, Array | None]:
    tb, shape, lowest = x.builder, per_axis(shape, count), tn.extremes(x.dtype)[0]
    values, axes = _adaptive(x, shape, lowest)
    if not call.needs(1):
        return tn.reduce_max(values, axes), None
    places, _ = _adaptive(_places(x, count), shape, _NOWHERE)
    start = [tb.scalar(lowest, x.dtype), tb.scalar(_NOWHERE, I32)]
    values, places = tn.reduce(_greater, [values, places], start, axes)
    return values, places.astype(I64)


def _unpool(x: Array, places: Array, image: Sequence[Size], combine: Any = None) -> Array:
    lead = x.shape[: -len(image)]
    zeros = x.builder.full([*lead, tn.product(image)], 0, x.dtype)
    places, x = (tn.flatten(each, -len(image)) for each in (places, x))
    return tn.reshape(tn.put_along_axis(zeros, places, x, -1, combine, "check"), [*lead, *image])


def max_pool_gradient(count: int, grad: Array, x: Array, *settings: Any) -> Array:
    return _unpool(grad, settings[-1], x.shape[-count:], tn.add)


for _n in 1, 2, 3:
    rule(f"max_pool{_n}d max_pool{_n}d_with_indices", takes_call=True)(partial(max_pool, _n))
    rule(f"adaptive_max_pool{_n}d", takes_call=True)(partial(adaptive_max_pool, _n))
    rule(f"avg_pool{_n}d")(partial(average_pool, _n))
    rule(f"adaptive_avg_pool{_n}d")(partial(adaptive_average_pool, _n))
for _n in 2, 3:
    rules(
        {
            f"_adaptive_avg_pool{_n}d": partial(adaptive_average_pool, _n),
            f"_adaptive_avg_pool{_n}d_backward": partial(adaptive_average_pool_gradient, _n),
            f"avg_pool{_n}d_backward": partial(average_pool_gradient, _n),
            f"max_pool{_n}d_with_indices_backward": partial(max_pool_gradient, _n),
            f"adaptive_max_pool{_n}d_backward": partial(max_pool_gradient, _n),
            f"max_unpool{_n}d": lambda x, places, image, *_: _unpool(x, places, image),
        }
    )
