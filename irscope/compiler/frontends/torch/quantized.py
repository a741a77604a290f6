"""Quantization as exports write it: plain integer tensors, with scales and zero points."""

from typing import Any

from irscope.compiler.frontends import builder as tn
from irscope.compiler.frontends.builder import Array
from irscope.compiler.frontends.torch.promotion import as_array, dtype_of
from irscope.compiler.frontends.torch.rules import rule, rules
from irscope.ir.types import F32

_SPACE = "quantized_decomposed"


def _floats(x: Array, scale: Any, zero: Any, axis: int | None) -> list[Array]:
    given = [as_array(x.builder, 0 if n is None else n, F32) for n in (scale, zero)]
    if axis is not None:
        given = [tn.expand_dims(n, range(1, x.rank - x.axis(axis))) if n.rank else n for n in given]
    return [x.astype(F32), *given]


def _quantize(x: Array, scale: Any, zero: Any, axis: int | None, low: int, high: int) -> Array:
    x, scale, zero = _floats(x, scale, zero, axis)
    return tn.clamp(tn.round_even(x * (1 / scale)) + zero, low, high)


def _dequantize(x: Array, scale: Any, zero: Any, axis: int | None = None) -> Array:
    x, factor, origin = _floats(x, scale, zero, axis)
    return (x - origin) * factor


@rule("fake_quantize_per_channel_affine fake_quantize_per_channel_affine_cachemask")
def fake(x: Array, scale: Any, zero: Any, axis: Any, low: int, high: int) -> tuple[Array, Array]:
    """Return `x` quantized and dequantized, and the mask of what was not clipped."""
    steps = _quantize(x, scale, zero, axis, low - 1, high + 1)
    kept = tn.clamp(steps, low, high)
    return _dequantize(kept, scale, zero, axis).astype(x.dtype), tn.equal(steps, kept)


@rule("_fake_quantize_per_tensor_affine_cachemask_tensor_qparams")
def fake_if(x: Array, scale: Array, zero: Array, is_on: Array, *limits: int) -> tuple[Array, Array]:
    made, mask = fake(x, tn.squeeze(scale), tn.squeeze(zero), None, *limits)
    is_off = tn.equal(tn.squeeze(is_on), 0)
    return tn.where(is_off, x, made), mask | is_off


@rule(f"{_SPACE}::choose_qparams.tensor")
def choose(x: Array, low: int, high: int, epsilon: float, code: int) -> tuple[Array, Array]:
    """Return the scale and the zero point that span `x` and 0."""
    least, greatest = (tn.reshape(f(x.astype(F32)), [1]) for f in (tn.reduce_min, tn.reduce_max))
    least, greatest = tn.minimum(least, 0), tn.maximum(greatest, 0)
    scale = tn.maximum((greatest - least) / (high - low), epsilon)
    return scale, tn.clamp(low - tn.round_even(least / scale), low, high)


def _per_group(x: Array, scales: Any, zeros: Any, *settings: Any) -> Array:
    scales, zeros = (None if n is None else tn.expand_dims(n, -1) for n in (scales, zeros))
    return tn.reshape(_dequantize(tn.split_axis(x, -1, [-1, settings[3]]), scales, zeros), x.shape)


rules(
    {
        f"{_SPACE}::quantize_per_tensor {_SPACE}::quantize_per_tensor.tensor"
        f" {_SPACE}::quantize_per_token": lambda x, scale, zero, low, high, code: _quantize(
            x, scale, zero, None, low, high
        ).astype(dtype_of(code, F32)),
        f"{_SPACE}::quantize_per_channel": lambda x, *settings: _quantize(x, *settings[:5]).astype(
            dtype_of(settings[5], F32)
        ),
        f"{_SPACE}::dequantize_per_tensor {_SPACE}::dequantize_per_tensor.tensor"
        f" {_SPACE}::dequantize_per_token": lambda x, scale, zero, *_: _dequantize(x, scale, zero),
        f"{_SPACE}::dequantize_per_channel": lambda *operands: _dequantize(*operands[:4]),
        f"{_SPACE}::dequantize_per_channel_group": _per_group,
        "fake_quantize_per_tensor_affine fake_quantize_per_tensor_affine.tensor_qparams"
        " fake_quantize_per_tensor_affine_cachemask": (
            lambda x, scale, zero, low, high: fake(x, scale, zero, None, low, high)
        ),
    }
)
