"""Quantization, and products of integers."""

from typing import Any

from irscope.compiler.frontends import builder as tn
from irscope.compiler.frontends.builder import Array
from irscope.compiler.frontends.onnx.contractions import multiplied
from irscope.compiler.frontends.onnx.convolutions import convolved, with_bias
from irscope.compiler.frontends.onnx.operands import along_channels, wide
from irscope.compiler.frontends.onnx.pointwise import converted
from irscope.compiler.frontends.onnx.rules import dtype_of, rule
from irscope.ir.types import F32, I16, I32, Integer, Scalar


def _placed(values: Array, x: Array, axis: int, block_size: int) -> Array:
    """Shape scales or zero points to broadcast: one in all, by position, or by block."""
    if not block_size:
        return along_channels(values, x, axis)
    return tn.narrow(tn.repeat(values, block_size, axis), axis, 0, x.shape[axis])


def _rounded(x: Array, zero: Array | None, dtype: Scalar, saturate: int = 1) -> Array:
    x = tn.round_even(wide(x)) if isinstance(dtype, Integer) else wide(x)
    if zero is not None and isinstance(dtype, Integer):
        x += zero.astype(x.dtype)
    return converted(x, dtype, saturate)


@rule("QuantizeLinear")
def quantize(
    x: Array,
    scale: Array,
    zero: Array | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Array:
    dtype = dtype_of(output_dtype, zero) if output_dtype or zero is not None else tn.U8
    inner = dtype_of(precision, scale) if precision or scale.is_float else F32
    scaled = x.astype(inner) / _placed(scale.astype(inner), x, axis, block_size)
    return _rounded(
        scaled, None if zero is None else _placed(zero, x, axis, block_size), dtype, saturate
    )


@rule("DequantizeLinear")
def dequantize(
    x: Array,
    scale: Array,
    zero: Array | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Array:
    made = x.astype(F32)
    if zero is not None:
        made -= _placed(zero.astype(F32), x, axis, block_size)
    return (made * _placed(scale.astype(F32), x, axis, block_size)).astype(
        dtype_of(output_dtype, scale)
    )


@rule("DynamicQuantizeLinear")
def quantize_by_range(x: Array) -> tuple[Array, Array, Array]:
    low, high = tn.minimum(tn.reduce_min(x), 0), tn.maximum(tn.reduce_max(x), 0)
    scale = tn.where(tn.equal(low, high), 1, (high - low) / 255)
    zero = _rounded(-low / scale, None, tn.U8)
    return _rounded(x / scale, zero, tn.U8), scale, zero


def _centred(x: Array, zero: Array | None, axis: int) -> Array:
    if zero is None or zero.literal == 0:
        return x
    inner = I16 if x.is_integer else F32
    return x.astype(inner) - _for_each(zero, x, axis).astype(inner)


def _for_each(values: Array, x: Array, axis: int) -> Array:
    return values if values.rank > 1 else along_channels(values, x, axis)


@rule("MatMulInteger")
def integer_matmul(
    a: Array, b: Array, a_zero: Array | None = None, b_zero: Array | None = None
) -> Array:
    return multiplied(
        _centred(a, a_zero, -2), _centred(b, b_zero, -1), I32 if a.is_integer else F32
    )


@rule("ConvInteger")
def integer_convolution(
    x: Array,
    weight: Array,
    x_zero: Array | None = None,
    weight_zero: Array | None = None,
    **settings: Any,
) -> Array:
    return convolved(_centred(x, x_zero, 1), _centred(weight, weight_zero, 0), I32, **settings)


@rule("QLinearMatMul")
def quantized_matmul(
    a: Array,
    a_scale: Array,
    a_zero: Array,
    b: Array,
    b_scale: Array,
    b_zero: Array,
    scale: Array,
    zero: Array,
) -> Array:
    made = integer_matmul(a, b, a_zero, b_zero).astype(F32)
    rows, columns, result = (
        wide(_for_each(n, made, axis)) for n, axis in ((a_scale, -2), (b_scale, -1), (scale, -2))
    )
    return _rounded(made * (rows * columns / result), _for_each(zero, made, -2), zero.dtype)


@rule("QLinearConv")
def quantized_convolution(
    x: Array,
    x_scale: Array,
    x_zero: Array,
    weight: Array,
    weight_scale: Array,
    weight_zero: Array,
    scale: Array,
    zero: Array,
    bias: Array | None = None,
    **settings: Any,
) -> Array:
    made = with_bias(integer_convolution(x, weight, x_zero, weight_zero, **settings), bias)
    factor = along_channels(x_scale * weight_scale / scale, made)
    return _rounded(made.astype(F32) * factor, along_channels(zero, made), zero.dtype)
