"""The fused layers that `nn.MultiheadAttention` and `nn.Transformer` run when not training."""

import math
from typing import Any

from irscope.compiler.frontends import builder as tn
from irscope.compiler.frontends.builder import Array
from irscope.compiler.frontends.torch.contractions import linear
from irscope.compiler.frontends.torch.rules import rule
from irscope.ir.types import I1

_PADDING = 1
"""The kind of mask that has a row for each sequence, and not for each query."""


@rule("_native_multi_head_attention")
def multi_head(query: Array, key: Array, value: Array, size: int, count: int, *rest: Any) -> Any:
    weight, bias, out_weight, out_bias, mask, _, averages, kind = rest
    projections = (tn.split(each, 0, [size] * 3) for each in (weight, bias))
    query, key, value = (
        tn.swap_axes(tn.split_axis(linear(*operands), -1, [count, size // count]), 1, 2)
        for operands in zip((query, key, value), *projections)
    )
    scores = tn.matmul(query, tn.swap_axes(key), tn.widened(query.dtype)) / math.sqrt(size // count)
    if mask is not None:
        # Here even a mask of floats only tells what to hide.
        mask = tn.expand_dims(mask, [1, 2]) if kind == _PADDING else mask
        scores = tn.where(mask.astype(I1), -math.inf, scores)
    weights = tn.softmax(scores).astype(query.dtype)
    mixed = tn.flatten(tn.swap_axes(weights @ value, 1, 2), -2)
    return linear(mixed, out_weight, out_bias), tn.mean(weights, 1) if averages else weights


@rule("_transformer_encoder_layer_fwd")
def encoder_layer(x: Array, *operands: Any) -> Array:
    attention, (uses_gelu, norm_first, epsilon) = operands[:6], operands[6:9]
    norms, inner, outer = (operands[9:11], operands[11:13]), operands[13:15], operands[15:17]
    mask, kind = operands[17:]

    def attend(x: Array) -> Any:
        return multi_head(x, x, x, *attention, mask, False, False, kind)[0]

    def feed_forward(x: Array) -> Array:
        hidden = linear(x, *inner)
        return linear(tn.gelu(hidden) if uses_gelu else tn.relu(hidden), *outer)

    for block, affine in zip((attend, feed_forward), norms):
        if norm_first:
            x += block(tn.normalize(x, -1, epsilon, *affine)[0])
        else:
            x = tn.normalize(x + block(x), -1, epsilon, *affine)[0]
    return x
