"""Ops on quantized tensors and on packed weights."""

from collections.abc import Callable
from functools import partial
from typing import Any

from irscope.compiler.frontends import builder as tn
from irscope.compiler.frontends.builder import Array, MismatchError
from irscope.compiler.frontends.onnx import pointwise, pooling, recurrent
from irscope.compiler.frontends.onnx.contrib.attention import self_attention
from irscope.compiler.frontends.onnx.contrib.fused import plus
from irscope.compiler.frontends.onnx.operands import wide
from irscope.compiler.frontends.onnx.quantized import (
    dequantize,
    integer_matmul,
    quantize,
    quantize_by_range,
)
from irscope.compiler.frontends.onnx.rules import RULES, Node, rule, rules
from irscope.ir.types import F32, I32


def _unpacked(rows: Array, bits: int, count: tn.Size) -> Array:
    """Return the first `count` numbers in each row of bytes, from the low bits on."""
    shifts = (tn.iota(rows.builder, 8 // bits, I32) * bits).astype(tn.U8)
    numbers = (tn.expand_dims(rows, -1) >> shifts) & (1 << bits) - 1
    return tn.narrow(tn.flatten(numbers, 1), 1, 0, count)


@rule("MatMulNBits")
def matmul_by_packed(
    x: Array,
    packed: Array,
    scales: Array,
    zeros: Array | None = None,
    groups: Array | None = None,
    bias: Array | None = None,
    *,
    K: int,
    N: int,
    block_size: int,
    bits: int = 4,
    accuracy_level: int = 0,
) -> Array:
    if groups is not None or bits not in (2, 4, 8):
        raise MismatchError("is supported with 2, 4 or 8 bits, and without `g_idx`")
    blocks = -(-K // block_size)
    numbers = _unpacked(tn.reshape(packed, [N, -1]), bits, blocks * block_size)
    if zeros is None:
        zeros = x.builder.full([N, blocks], 1 << bits - 1, x.dtype)
    elif zeros.is_integer:
        zeros = _unpacked(tn.reshape(zeros, [N, -1]), bits, blocks)
    scales, zeros = (tn.reshape(each.astype(x.dtype), [N, blocks, 1]) for each in (scales, zeros))
    weights = (tn.split_axis(numbers, 1, [blocks, block_size]).astype(x.dtype) - zeros) * scales
    return plus(x @ tn.swap_axes(tn.narrow(tn.flatten(weights, 1), 1, 0, K)), bias)


@rule("GatherBlockQuantized")
def gather_packed(
    table: Array,
    indices: Array,
    scales: Array,
    zeros: Array | None = None,
    *,
    gather_axis: int = 0,
    quantize_axis: int = 1,
    block_size: int = 128,
    bits: int = 4,
) -> Array:
    """Gather rows whose bytes hold several numbers each, and unpack only those."""
    if (table.axis(gather_axis), table.axis(quantize_axis), table.rank) != (0, 1, 2):
        raise MismatchError("is supported for the rows of a matrix, in blocks along each row")
    at = tn.flatten(indices)
    rows, scales = tn.take(table, at), tn.take(scales, at)
    zeros = None if zeros is None else tn.take(zeros, at)
    if table.dtype is tn.U8:
        rows = _unpacked(rows, bits, rows.shape[1] * (8 // bits))
        middle = table.builder.full(scales.shape, 1 << bits - 1, tn.U8)
        zeros = middle if zeros is None else _unpacked(zeros, bits, scales.shape[1])
    made = dequantize(rows, scales, zeros, block_size=block_size)
    return tn.reshape(made, [*indices.shape, made.shape[1]])


@rule("MatMulIntegerToFloat")
def scaled_matmul(
    a: Array,
    b: Array,
    a_scale: Array,
    b_scale: Array,
    a_zero: Array | None = None,
    b_zero: Array | None = None,
    bias: Array | None = None,
) -> Array:
    made = integer_matmul(a, b, a_zero, b_zero).astype(F32) * (wide(a_scale) * wide(b_scale))
    return plus(made.astype(a_scale.dtype), bias)


@rule("DynamicQuantizeMatMul")
def matmul_by_range(
    a: Array, b: Array, b_scale: Array, b_zero: Array | None = None, bias: Array | None = None
) -> Array:
    a, a_scale, a_zero = quantize_by_range(a)
    return scaled_matmul(a, b, a_scale, b_scale, a_zero, b_zero, bias)


@rule("QGemm")
def gemm(
    a: Array,
    a_scale: Array,
    a_zero: Array,
    b: Array,
    b_scale: Array,
    b_zero: Array,
    c: Array | None = None,
    scale: Array | None = None,
    zero: Array | None = None,
    *,
    alpha: float = 1,
    transA: int = 0,
    transB: int = 0,
) -> Array:
    a, b = (tn.swap_axes(x) if turned else x for x, turned in ((a, transA), (b, transB)))
    made = plus(integer_matmul(a, b, a_zero, b_zero), c).astype(F32) * (a_scale * b_scale * alpha)
    return made if scale is None else quantize(made, scale, zero)


@rule("QAttention")
def quantized_attention(
    node: Node,
    x: Array,
    weight: Array,
    bias: Array,
    x_scale: Array,
    weight_scale: Array,
    padding: Array | None = None,
    x_zero: Array | None = None,
    weight_zero: Array | None = None,
    past: Array | None = None,
    **settings: Any,
) -> tuple[Array, ...]:
    projected = scaled_matmul(x, weight, x_scale, weight_scale, x_zero, weight_zero)
    return self_attention(node, projected, bias, padding, past, **settings)


@rule("DynamicQuantizeLSTM")
def quantized_lstm(x: Array, weight: Array, recurrence: Array, *rest: Any, **settings: Any) -> Any:
    """Lower an LSTM whose weights' scales and zero points come last, by direction or by gate."""

    def restored(matrix: Array, *scale_and_zero: Array) -> Array:
        scale, zero = (tn.reshape(n, [matrix.shape[0], -1, 1]).astype(F32) for n in scale_and_zero)
        return (tn.swap_axes(matrix).astype(F32) - zero) * scale

    weights = restored(weight, *rest[5:7]), restored(recurrence, *rest[7:])
    return recurrent.lstm(
        lambda y: dequantize(*quantize_by_range(y)), x, *weights, *rest[:5], **settings
    )


def _in_floats(function: Callable[..., Array], *inputs: Any, **settings: Any) -> Array:
    """Apply a function in floats. Each operand, and last the result, has a scale and a zero."""
    count = (len(inputs) - 1) // 3
    operands = (dequantize(*inputs[3 * n : 3 * n + 3]) for n in range(count))
    scale, zero = inputs[3 * count], inputs[-1] if len(inputs) % 3 == 2 else None
    zero = scale.builder.scalar(0, inputs[0].dtype) if zero is None else zero
    return quantize(function(*operands, **settings), scale, zero)


def _pooled(pool: Callable[..., Array], x: Array, channels_last: int = 0, **settings: Any) -> Array:
    if channels_last:
        return tn.move_axis(pool(tn.move_axis(x, -1, 1), **settings), 1, -1)
    return pool(x, **settings)


def _softmax(x: Array, *, opset: int, axis: int = -1) -> Array:
    """Return the softmax, which before opset 13 is over all the axes from `axis` on."""
    return (
        tn.reshape(tn.softmax(tn.flatten(x, axis)), x.shape) if opset < 13 else tn.softmax(x, axis)
    )


for _name in "Add", "Mul", "Sigmoid", "LeakyRelu":
    rule(f"QLinear{_name}")(partial(_in_floats, RULES[f"onnx.{_name}"].function))

rules(
    {
        "QLinearSoftmax": partial(_in_floats, _softmax),
        "QLinearAveragePool": partial(_in_floats, partial(_pooled, pooling.average_pool)),
        "QLinearGlobalAveragePool": partial(
            _in_floats, partial(_pooled, pooling.global_average_pool)
        ),
        "QLinearWhere": lambda condition, *inputs: _in_floats(
            partial(pointwise.where, condition), *inputs
        ),
        "QLinearConcat": lambda scale, zero, *inputs, axis: _in_floats(
            lambda *arrays: tn.concatenate(arrays, axis), *inputs, scale, zero
        ),
    }
)
