"""Convolutions in any number of dimensions, and how ONNX places windows."""

from collections.abc import Sequence
from typing import Any

from irscope.compiler.frontends import builder as tn
from irscope.compiler.frontends.builder import Array, MismatchError, Size, Slide
from irscope.compiler.frontends.onnx.operands import along_channels
from irscope.compiler.frontends.onnx.rules import one_of, rule
from irscope.ir.types import I32, Scalar


def slides_over(
    image: Sequence[Size],
    window: Sequence[Size],
    *,
    auto_pad: str = "NOTSET",
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
    dilations: Sequence[int] = (),
) -> list[Slide]:
    count, slides = len(image), []
    one_of(auto_pad, "NOTSET VALID SAME_UPPER SAME_LOWER")
    pads = pads if pads and auto_pad == "NOTSET" else [0] * 2 * count
    lists = window, strides or [1] * count, dilations or [1] * count, pads[:count], pads[count:]
    for size, extent, stride, dilation, low, high in zip(image, *lists, strict=True):
        if min(stride, dilation) < 1:
            raise MismatchError("needs strides and dilations of 1 or more")
        if auto_pad.startswith("SAME"):
            reach = (tn.ceil_div(size, stride) - 1) * stride + (extent - 1) * dilation + 1
            low, high = _halves(tn.larger(reach - size, 0), auto_pad)
        slides.append(Slide(stride, low, high, dilation))
    return slides


def _halves(total: Size, auto_pad: str) -> tuple[Any, Any]:
    less, more = total // 2, total - total // 2
    return (less, more) if auto_pad == "SAME_UPPER" else (more, less)


def convolved(
    x: Array,
    weight: Array,
    dtype: Scalar,
    *,
    group: int = 1,
    kernel_shape: Any = None,
    **placing: Any,
) -> Array:
    slides = slides_over(x.shape[2:], weight.shape[2:], **placing)
    tn.require_fit(x, weight.shape[2:], slides)
    return tn.convolution(x, weight, slides, group, dtype=dtype)


def with_bias(x: Array, bias: Array | None) -> Array:
    return x if bias is None else x + along_channels(bias.astype(x.dtype), x)


@rule("Conv")
def convolution(x: Array, weight: Array, bias: Array | None = None, **settings: Any) -> Array:
    return with_bias(convolved(x, weight, tn.widened(x.dtype), **settings), bias).astype(x.dtype)


@rule("ConvTranspose")
def transposed_convolution(
    x: Array,
    weight: Array,
    bias: Array | None = None,
    *,
    group: int = 1,
    auto_pad: str = "NOTSET",
    output_padding: Sequence[int] = (),
    output_shape: Sequence[int] = (),
    kernel_shape: Any = None,
    **placing: Any,
) -> Array:
    image, window, slides = x.shape[2:], weight.shape[2:], []
    for axis, slide in enumerate(slides_over(image, window, **placing)):
        low, high, extra = slide.low, slide.high, output_padding[axis] if output_padding else 0
        if output_shape or auto_pad.startswith("SAME"):
            whole = (image[axis] - 1) * slide.stride + (window[axis] - 1) * slide.dilation + 1
            wanted = output_shape[axis - len(image)] if output_shape else image[axis] * slide.stride
            total = whole + extra - wanted
            low = _halves(tn.larger(total, 0), auto_pad)[0]
            high = total - low
        slides.append(slide._replace(low=low, high=high - extra))
    return with_bias(tn.transposed_convolution(x, weight, slides, group), bias)


@rule("CausalConvWithState")
def causal_convolution(
    x: Array,
    weight: Array,
    bias: Array | None = None,
    past: Array | None = None,
    *,
    dilation: int = 1,
    activation: str = "none",
) -> tuple[Array, Array]:
    history = (weight.shape[2] - 1) * dilation
    whole = tn.pad(x, [0, 0, history], [0] * 3) if past is None else tn.concatenate([past, x], 2)
    made = convolved(
        whole, weight, tn.widened(x.dtype), group=_channels(x, weight), dilations=[dilation]
    )
    made = with_bias(made, bias)
    made = made if one_of(activation, "none silu swish") == "none" else tn.silu(made)
    return made.astype(x.dtype), tn.narrow(whole, 2, x.shape[2], history)


def _channels(x: Array, weight: Array) -> int:
    if not isinstance(count := x.builder.same_size(x.shape[1], weight.shape[0]), int):
        raise MismatchError("needs a static number of channels")
    return count


def window_places(tb: tn.TensorBuilder, size: Size, extent: Size, slide: Slide) -> Array:
    """Return where along an axis each tap of each window is, as `[taps, windows]`."""
    taps = tn.expand_dims(tn.iota(tb, extent, I32), 1) * slide.dilation
    return taps + tn.iota(tb, slide.steps(size, extent), I32) * slide.stride - slide.low


@rule("Col2Im")
def from_patches(x: Array, image_shape: Array, block_shape: Array, **placing: Any) -> Array:
    tb = x.builder
    image, block = (tn.to_sizes(each, natural=True) for each in (image_shape, block_shape))
    slides, count = slides_over(image, block, **placing), len(image)
    steps = [slide.steps(*sizes) for slide, *sizes in zip(slides, image, block)]
    lead, patches = [x.shape[0], x.shape[1] // tn.product(block)], [*block, *steps]
    places = [
        tn.broadcast_in_dim(window_places(tb, size, extent, s) + s.low, patches, [n, n + count])
        for n, (size, extent, s) in enumerate(zip(image, block, slides))
    ]
    zeros = tb.full([*lead, *(s.low + n + s.high for s, n in zip(slides, image))], 0, x.dtype)
    made = tn.index_put(
        zeros, [None, None, *places], tn.reshape(x, lead + patches), tn.add, "check"
    )
    return tn.window(made, [0, 0, *(slide.low for slide in slides)], lead + image)


@rule("DeformConv")
def deformable_convolution(
    x: Array,
    weight: Array,
    offsets: Array,
    bias: Array | None = None,
    mask: Array | None = None,
    *,
    group: int = 1,
    offset_group: int = 1,
    kernel_shape: Any = None,
    **placing: Any,
) -> Array:
    """Sample the patches, and then multiply them by the filter."""
    tb, image, window = x.builder, x.shape[2:], weight.shape[2:]
    slides, count = slides_over(image, window, **placing), len(image)
    steps = [slide.steps(*sizes) for slide, *sizes in zip(slides, image, window)]
    offsets = tn.reshape(offsets, [x.shape[0], offset_group, *window, count, *steps])
    mask = None if mask is None else tn.reshape(mask, [x.shape[0], offset_group, *window, *steps])

    def sample(batch: Array, channel: Array, *at: Array) -> Array:
        part, taps, outputs = channel / (x.shape[1] // offset_group), at[:count], at[count:]
        point = [
            (step * s.stride + tap * s.dilation - s.low).astype(tn.widened(x.dtype))
            + offsets.at(batch, part, *taps, n, *outputs).astype(tn.widened(x.dtype))
            for n, (s, tap, step) in enumerate(zip(slides, taps, outputs))
        ]
        item = tn.interpolated(x, [batch, channel], map(tn.linear_taps, point)).astype(x.dtype)
        return item if mask is None else item * mask.at(batch, part, *at)

    patches = tn.generate(tb, [*x.shape[:2], *window, *steps], sample)
    depth = tn.product(weight.shape[1:])
    patches = tn.reshape(patches, [x.shape[0], group, depth, tn.product(steps)])
    made = tn.reshape(weight, [group, -1, depth]) @ patches
    return with_bias(tn.reshape(made, [x.shape[0], weight.shape[0], *steps]), bias)
