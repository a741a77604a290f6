"""Attention and rotary embeddings, in the forms that onnxruntime gives them."""

import math
from collections.abc import Sequence
from typing import Any

from irscope.compiler.frontends import builder as tn
from irscope.compiler.frontends.builder import Array, MismatchError
from irscope.compiler.frontends.onnx import attention
from irscope.compiler.frontends.onnx.attention import by_head, heads_joined
from irscope.compiler.frontends.onnx.contrib.fused import plus
from irscope.compiler.frontends.onnx.operands import broadcast, wide
from irscope.compiler.frontends.onnx.rules import Node, rule


@rule("RotaryEmbedding")
def rotary_embedding(x: Array, *inputs: Any, **settings: Any) -> Array:
    """Lower either op of this name. ONNX's own has the positions last."""
    if inputs[0].is_float:
        return attention.rotary_embedding(x, *inputs, **settings)
    return _turned(x, *inputs, **settings)


def _turned(
    x: Array,
    positions: Array,
    cosines: Array,
    sines: Array,
    *,
    num_heads: int = 0,
    interleaved: int = 0,
    rotary_embedding_dim: int = 0,
    scale: float = 1,
    is_packed_batching: int = 0,
) -> Array:
    if scale != 1 or is_packed_batching:
        raise MismatchError("is supported only without `scale` and `is_packed_batching`")
    if positions.rank < 2:
        positions = tn.iota(x.builder, x.shape[-2], positions.dtype) + positions
    width = rotary_embedding_dim or 2 * cosines.shape[1]
    heads = num_heads or x.shape[-1] // width
    return attention.rotary_embedding(
        x,
        cosines,
        sines,
        positions,
        interleaved=interleaved,
        num_heads=heads,
        rotary_embedding_dim=width,
    )


@rule("MultiHeadAttention")
def multi_head_attention(
    node: Node,
    query: Array,
    key: Array,
    value: Array,
    bias: Array | None = None,
    padding: Array | None = None,
    mask: Array | None = None,
    past_key: Array | None = None,
    past_value: Array | None = None,
    *,
    num_heads: int,
    scale: float = 0,
    unidirectional: int = 0,
    mask_filter_value: float = -10000,
) -> tuple[Array, ...]:
    if bias is not None:
        width = query.shape[2]
        biases = tn.split(bias, 0, [width, width, bias.shape[0] - 2 * width])
        query, key, value = (
            x + b if x.rank == 3 else x for x, b in zip((query, key, value), biases)
        )
    if padding is not None:
        length = by_head(key, num_heads).shape[2] + (0 if past_key is None else past_key.shape[2])
        if padding.rank == 1:
            node.tb.same_size(padding.shape[0], query.shape[0])
            padding = tn.iota(node.tb, length, padding.dtype) < tn.expand_dims(padding, 1)
        hidden = tn.expand_dims(tn.equal(padding, 0), range(1, 5 - padding.rank))
        mask = plus(tn.where(hidden, node.tb.scalar(mask_filter_value, query.dtype), 0), mask)
    inputs = query, key, value, mask, past_key, past_value
    return attention.attention(
        node,
        *inputs,
        q_num_heads=num_heads,
        kv_num_heads=num_heads,
        scale=scale or None,
        is_causal=unidirectional,
    )


@rule("GroupQueryAttention")
def group_query_attention(
    node: Node,
    query: Array,
    key: Any,
    value: Any,
    past_key: Array | None,
    past_value: Array | None,
    lasts: Array,
    total: Array,
    cosines: Any = None,
    sines: Any = None,
    positions: Array | None = None,
    bias: Array | None = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    scale: float = 0,
    softcap: float = 0,
    do_rotary: int = 0,
    rotary_interleaved: int = 0,
    local_window_size: int = -1,
) -> tuple[Array, ...]:
    """Attend, with each sequence's new keys after its old. `lasts` are its last tokens' places."""
    tb, (batch, length, width) = node.tb, query.shape
    if key is None:
        size = width // (num_heads + 2 * kv_num_heads)
        query, key, value = tn.split(
            query, 2, [n * size for n in (num_heads, kv_num_heads, kv_num_heads)]
        )
    query, key, value = (
        by_head(query, num_heads),
        by_head(key, kv_num_heads),
        by_head(value, kv_num_heads),
    )
    lasts = tn.reshape(lasts, [batch, 1])
    own = tn.maximum(lasts + 1 - length, 0) + tn.iota(tb, length, lasts.dtype)
    if do_rotary:
        at = own if positions is None else positions
        query, key = (
            _turned(x, at, cosines, sines, interleaved=rotary_interleaved) for x in (query, key)
        )
    room = tn.larger(tn.to_size(total, natural=True), 0 if past_key is None else past_key.shape[2])

    def cached(past: Array | None, new: Array) -> Array:
        past = tn.narrow(new, 2, 0, 0) if past is None else past
        grown = tn.pad(past, [0] * 4, [0, 0, room - past.shape[2], 0])
        return tn.put_along_axis(
            grown, tn.broadcast_in_dim(own, new.shape, [0, 2]), new, 2, bounds="check"
        )

    key, value = cached(past_key, key), cached(past_value, value)
    behind = tn.expand_dims(own, [1, 3]) - tn.iota(tb, room, own.dtype)
    mask = (behind >= 0) & (behind < local_window_size) if local_window_size > 0 else behind >= 0
    if bias is not None:
        bias = tn.pad(wide(bias), [0] * 4, [0, 0, 0, room - bias.shape[3]])
        mask = tn.where(*broadcast(mask, bias), -math.inf)
    made, *_ = attention.attention(
        node, query, key, value, mask, scale=scale or None, softcap=softcap
    )
    return heads_joined(made), key, value


@rule("Attention")
def either_attention(node: Node, *inputs: Any, **settings: Any) -> tuple[Array, ...]:
    """Lower either op of this name. onnxruntime's has its projections' weights second."""
    if len(inputs) < 2 or inputs[1].rank != 2:
        return attention.attention(node, *inputs, **settings)
    x, weight, *rest = inputs
    return self_attention(node, x @ weight, *rest, **settings)


def self_attention(
    node: Node,
    projected: Array,
    bias: Array | None = None,
    padding: Array | None = None,
    past: Array | None = None,
    mask: Array | None = None,
    *,
    qkv_hidden_sizes: Sequence[int] = (),
    **settings: Any,
) -> tuple[Array, Array]:
    """Attend, given queries, keys and values side by side. Past keys and values are stacked."""
    parts = tn.split(plus(projected, bias), 2, qkv_hidden_sizes or [projected.shape[2] // 3] * 3)
    pasts = [None if past is None else tn.select(past, 0, n) for n in (0, 1)]
    inputs = *parts, None, padding, mask, *pasts
    made, key, value, _ = multi_head_attention(node, *inputs, **settings)  # type: ignore[arg-type]
    return made, tn.stack([key, value]) if node.needs(1) else key
