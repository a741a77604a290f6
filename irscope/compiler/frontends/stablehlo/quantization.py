"""Quantized tensors. They are held as their stored integers, and computed with as reals."""

from irscope.compiler.frontends import builder as tn
from irscope.compiler.frontends.builder import Array, MismatchError
from irscope.ir.core import Op
from irscope.ir.types import I64, Quantized, Tensor, Type

_CARRIERS = {
    *("constant", "tuple", "get_tuple_element", "optimization_barrier", "bitcast_convert"),
    *("while", "if", "case", "composite"),
}
"""These take and give stored integers, whatever they stand for."""
_MOVERS = {
    *("reshape", "dynamic_reshape", "transpose", "reverse", "slice", "dynamic_slice", "pad"),
    *("dynamic_update_slice", "concatenate", "gather", "select"),
    *("broadcast_in_dim", "dynamic_broadcast_in_dim"),
}
"""These only move elements, which is exact on stored integers where all have one scale."""


def quantization_of(type: Type) -> Quantized | None:
    if isinstance(type, Tensor) and isinstance(type.element, Quantized):
        return type.element
    return None


def computes_on_reals(op: Op) -> bool:
    """Return whether the op means dequantizing its operands and quantizing its results."""
    found = (quantization_of(value.type) for value in (*op.operands, *op.results))
    types, name = [each for each in found if each], op.op_name.partition(".")[2]
    if not types or name in _CARRIERS:
        return False
    if op.regions:
        raise MismatchError("cannot take quantized tensors; dequantize them first")
    return not (name in _MOVERS and len(set(types)) == 1 and types[0].axis is None)


def dequantize(stored: Array, type: Quantized) -> Array:
    scale, zero_point = _parameters(stored, type)
    return (stored.astype(I64) - zero_point).astype(type.expressed) * scale


def quantize(real: Array, type: Quantized) -> Array:
    scale, zero_point = _parameters(real, type)
    shifted = real.astype(type.expressed) / scale + zero_point.astype(type.expressed)
    return tn.round_even(tn.clamp(shifted, type.lowest, type.highest)).astype(type.storage)


def _parameters(x: Array, type: Quantized) -> tuple[Array, Array]:
    """Return the scales and the zero points, shaped to broadcast against `x`."""
    builder = x.builder
    if type.axis is None:
        scale, zero_point = type.scales[0], type.zero_points[0]
        return builder.scalar(scale, type.expressed), builder.scalar(zero_point, I64)
    if not 0 <= type.axis < x.rank:
        raise MismatchError(f"has scales along axis {type.axis} of a tensor of rank {x.rank}")
    builder.same_size(x.shape[type.axis], len(type.scales))
    shape = [len(type.scales), *(1 for _ in range(type.axis + 1, x.rank))]
    scales = builder.constant(type.scales, type.expressed)
    return tn.reshape(scales, shape), tn.reshape(builder.constant(type.zero_points, I64), shape)
