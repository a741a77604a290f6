"""Convolutions in any number of dimensions, and images as columns of patches."""

from collections.abc import Sequence
from typing import Any

from irscope.compiler.frontends import builder as tn
from irscope.compiler.frontends.builder import Array, Layout, MismatchError, Size, Slide
from irscope.compiler.frontends.torch.joins import pad
from irscope.compiler.frontends.torch.norms import along_channels
from irscope.compiler.frontends.torch.rules import rule
from irscope.compiler.frontends.torch.scatters import put_back
from irscope.compiler.frontends.torch.views import move_axes, unfold


def per_axis(values: Any, count: int) -> list[Any]:
    """Return a value for each axis, where one value may stand for all."""
    listed = list(values) if isinstance(values, Sequence) else [values]
    if len(listed) not in (1, count):
        raise MismatchError(f"needs a value for each of {count} axes, not {listed}")
    return listed * (count // len(listed))


def _slides(weight: Array, strides: Any, padding: Any, dilations: Any) -> list[Slide]:
    count = weight.rank - 2
    slides = []
    for axis, (stride, dilation) in enumerate(
        zip(*(per_axis(n, count) for n in (strides, dilations)))
    ):
        if min(stride, dilation) < 1:
            raise MismatchError("needs strides and dilations of 1 or more")
        if padding == "same":
            reach = (weight.shape[2 + axis] - 1) * dilation
            low, high = reach // 2, reach - reach // 2
        else:
            low = high = 0 if padding == "valid" else per_axis(padding, count)[axis]
        slides.append(Slide(stride, low, high, dilation))
    return slides


@rule("convolution _convolution _convolution.deprecated convolution_overrideable")
def convolution(
    x: Array,
    weight: Array,
    bias: Array | None,
    strides: list[int],
    padding: list[Size] | str,
    dilations: list[int],
    transposed: bool,
    extra: list[Size],
    groups: int,
    *_: bool,
) -> Array:
    if x.rank < weight.rank:
        settings = strides, padding, dilations, transposed, extra, groups
        return tn.squeeze(convolution(tn.expand_dims(x, 0), weight, bias, *settings), 0)
    slides = _slides(weight, strides, padding, dilations)
    if transposed:
        pairs = zip(slides, per_axis(extra, len(slides)))
        longer = [slide._replace(high=slide.high - more) for slide, more in pairs]
        made = tn.transposed_convolution(x, weight, longer, groups)
    else:
        tn.require_fit(x, weight.shape[2:], slides)
        made = tn.convolution(x, weight, slides, groups, dtype=tn.widened(x.dtype))
    return tn.scale_and_shift(made, None, along_channels(bias, made)).astype(x.dtype)


@rule("conv1d conv2d conv3d conv1d.padding conv2d.padding conv3d.padding _convolution_mode")
def forward(x: Array, weight: Array, bias: Any, *settings: Any) -> Array:
    strides, padding, dilations, groups = settings
    return convolution(x, weight, bias, strides, padding, dilations, False, [0], groups)


@rule("conv_transpose1d conv_transpose2d.input conv_transpose3d.input")
def backward(x: Array, weight: Array, bias: Any, *settings: Any) -> Array:
    strides, padding, extra, groups, dilations = settings
    return convolution(x, weight, bias, strides, padding, dilations, True, extra, groups)


@rule("conv_tbc")
def time_first(x: Array, weight: Array, bias: Array, padding: int = 0) -> Array:
    operands = tn.transpose(x, [1, 2, 0]), tn.transpose(weight, [2, 1, 0]), bias
    return tn.transpose(forward(*operands, [1], [padding], [1], 1), [2, 0, 1])


@rule("convolution_backward")
def gradients(grad: Array, x: Array, weight: Array, _: Any, *settings: Any) -> tuple[Any, ...]:
    """Return the gradients of the input, the weight and the bias, as far as they are wanted."""
    strides, padding, dilations, transposed, _, groups, wanted = settings
    slides = _slides(weight, strides, padding, dilations)
    image, features = (grad, x) if transposed else (x, grad)

    def of_input() -> Array:
        if transposed:
            made = tn.convolution(grad, weight, slides, groups)
            return tn.window(made, [0] * x.rank, x.shape)
        fitted = [
            s._replace(high=(steps - 1) * s.stride + (taps - 1) * s.dilation + 1 - s.low - size)
            for s, steps, taps, size in zip(slides, grad.shape[2:], weight.shape[2:], x.shape[2:])
        ]
        return tn.transposed_convolution(grad, weight, fitted, groups)

    def of_weight() -> Array:
        swapped = Layout(1, 0, range(2, x.rank))
        turned = [Slide(s.dilation, s.low, s.high, s.stride) for s in slides]
        layouts = swapped, swapped, swapped
        made = tn.convolution(image, features, turned, batch_groups=groups, layouts=layouts)
        return tn.window(made, [0] * x.rank, weight.shape)

    def of_bias() -> Array:
        return tn.reduce_sum(grad, [0, *range(2, grad.rank)])

    makers = of_input, of_weight, of_bias
    return tuple(make() if is_wanted else None for make, is_wanted in zip(makers, wanted))


@rule("im2col")
def patches(x: Array, *settings: list[int]) -> Array:
    sizes, dilations, padding, strides = (per_axis(each, 2) for each in settings)
    x = pad(x, [padding[1], padding[1], padding[0], padding[0]])
    for size, stride, dilation in zip(sizes, strides, dilations):
        x = unfold(x, -2, size, stride, dilation)
    return tn.flatten(tn.flatten(move_axes(x, [-2, -1], [-4, -3]), -2), -4, -2)


@rule("col2im")
def from_patches(x: Array, shape: list[Size], *settings: list[int]) -> Array:
    sizes, dilations, padding, strides = (per_axis(each, 2) for each in settings)
    padded = [size + 2 * more for size, more in zip(per_axis(shape, 2), padding)]
    zeros = x.builder.full([*x.shape[:-2], x.shape[-2] // tn.product(sizes), *padded], 0, x.dtype)
    made = put_back(zeros, x, lambda at: patches(at, sizes, dilations, [0], strides), tn.add)
    return pad(made, [-padding[1], -padding[1], -padding[0], -padding[0]])
