"""Attention, and rotary embeddings."""

import math
from typing import Any

from irscope.compiler.frontends import builder as tn
from irscope.compiler.frontends.builder import Array, MismatchError, Size
from irscope.compiler.frontends.onnx.operands import broadcast, wide
from irscope.compiler.frontends.onnx.rules import Node, one_of, rule
from irscope.ir.types import F32, F64, I1, I32

_DOUBLE = 11


def by_head(x: Array, heads: Size | None) -> Array:
    """Return `[batch, length, heads * size]` as `[batch, heads, length, size]`, unless it is."""
    if x.rank == 4:
        return x
    if not heads:
        raise MismatchError(f"needs the number of heads in {x.type}")
    return tn.swap_axes(tn.split_axis(x, 2, [heads, x.shape[2] // heads]), 1, 2)


def heads_joined(x: Array) -> Array:
    return tn.flatten(tn.swap_axes(x, 1, 2), 2)


def _grouped_matmul(left: Array, right: Array) -> Array:
    """Multiply, where each head of the RHS serves a group of those of the LHS."""
    inner, heads = tn.widened(left.dtype), right.shape[1]
    if heads in (1, left.shape[1]):
        return tn.matmul(left, right, inner)
    groups = tn.split_axis(left, 1, [heads, left.shape[1] // heads])
    return tn.flatten(tn.matmul(groups, tn.expand_dims(right, 2), inner), 1, 2)


def _masked(scores: Array, mask: Array) -> Array:
    """Return the scores under a mask, which hides the last keys if it is too short."""
    missing = [*[0] * (mask.rank - 1), scores.shape[-1] - mask.shape[-1]]
    if isinstance(missing[-1], int) and mask.shape[-1] != 1:
        mask = tn.pad(mask, [0] * mask.rank, missing, 0 if mask.dtype is I1 else -math.inf)
    return tn.masked(*broadcast(scores, mask))


def attention(
    node: Node,
    query: Array,
    key: Array,
    value: Array,
    mask: Array | None = None,
    past_key: Array | None = None,
    past_value: Array | None = None,
    lengths: Array | None = None,
    *,
    q_num_heads: int | None = None,
    kv_num_heads: int | None = None,
    scale: float | None = None,
    is_causal: int = 0,
    softcap: float = 0,
    left_window_size: int = -1,
    right_window_size: int = -1,
    qk_matmul_output_mode: int = 0,
    softmax_precision: int | None = None,
) -> tuple[Array, ...]:
    tb, is_packed, query = node.tb, query.rank == 3, by_head(query, q_num_heads)
    key, value, offset = by_head(key, kv_num_heads), by_head(value, kv_num_heads), tb.scalar(0, I32)
    if past_key is not None and past_value is not None:
        key, value = tn.concatenate([past_key, key], 2), tn.concatenate([past_value, value], 2)
        offset += past_key.shape[2]
    raw = _grouped_matmul(query, tn.swap_axes(key))
    raw *= tn.rsqrt(tb.scalar(query.shape[3], raw.dtype)) if scale is None else scale
    capped = softcap * tn.tanh(raw / softcap) if softcap else raw
    scores, keys = capped if mask is None else _masked(capped, mask), tn.positions(raw, 3, I32)
    if lengths is not None:
        lengths = tn.expand_dims(lengths.astype(I32), [1, 2, 3])
        scores = tn.where(keys < lengths, scores, -math.inf)
        offset = lengths - query.shape[2] if past_key is None else offset
    own, ahead = tn.positions(raw, 2, I32) + offset, 0 if is_causal else right_window_size
    if ahead >= 0:
        scores = tn.where(keys <= own + ahead, scores, -math.inf)
    if left_window_size >= 0:
        scores = tn.where(keys >= own - left_window_size, scores, -math.inf)
    may_be_empty = mask is not None or lengths is not None or left_window_size >= 0
    weights = tn.softmax(
        scores.astype(F64) if softmax_precision == _DOUBLE else scores, safe=may_be_empty
    )
    made = _grouped_matmul(weights.astype(value.dtype), value).astype(query.dtype)
    shown = (raw, capped, scores, weights)[qk_matmul_output_mode].astype(query.dtype)
    return heads_joined(made) if is_packed else made, key, value, shown


def rotary_embedding(
    x: Array,
    cosines: Array,
    sines: Array,
    positions: Array | None = None,
    *,
    interleaved: int = 0,
    num_heads: Size | None = None,
    rotary_embedding_dim: Size = 0,
) -> Array:
    if positions is not None:
        cosines, sines = (tn.take(table, positions, 0, "check") for table in (cosines, sines))
    heads = by_head(x, num_heads)
    size = heads.shape[3]
    half = (rotary_embedding_dim or size) // 2
    cosines, sines = (wide(tn.expand_dims(tn.narrow(t, -1, 0, half), -3)) for t in (cosines, sines))
    starts, step = ((0, 1), 2) if interleaved else ((0, half), 1)
    a, b = (wide(tn.narrow(heads, 3, start, half, step)) for start in starts)
    a, b, cosines, sines = broadcast(a, b, cosines, sines)
    pair = [part.astype(x.dtype) for part in (cosines * a - sines * b, sines * a + cosines * b)]
    turned = [tn.flatten(tn.stack(pair, -1), -2)] if interleaved else pair
    made = tn.concatenate([*turned, tn.narrow(heads, 3, 2 * half, size - 2 * half)], 3)
    return made if x.rank == 4 else heads_joined(made)


@rule("LinearAttention")
def linear_attention(
    node: Node,
    query: Array,
    key: Array,
    value: Array,
    past: Array | None = None,
    decay: Any = None,
    rate: Any = None,
    *,
    q_num_heads: int,
    kv_num_heads: int,
    v_num_heads: int = 0,
    scale: float = 0,
    update_rule: str = "gated_delta",
    chunk_size: int = 64,
) -> tuple[Any, ...]:
    """Loop over the tokens, with a matrix for each head as the state."""
    tb, heads, (batch, length, _) = node.tb, v_num_heads or kv_num_heads, query.shape
    steps = one_of(update_rule, "linear gated delta gated_delta").split("_")
    queries, keys = (
        tn.repeat(by_head(x.astype(F32), count), heads // kv_num_heads, 1)
        for x, count in ((query, q_num_heads), (key, kv_num_heads))
    )
    values = by_head(value.astype(F32), heads)
    shape = [batch, heads, keys.shape[3], values.shape[3]]

    def step(counter: Array, state: Array, outputs: Array, *states: Array) -> list[Array]:
        time = tn.to_size(counter, natural=True)
        asked, new_key, new_value = (tn.narrow(x, 2, time, 1) for x in (queries, keys, values))
        if "gated" in steps:
            state *= tn.exp(tn.swap_axes(tn.narrow(by_head(decay.astype(F32), heads), 2, time, 1)))
        if "delta" in steps:
            rates = tn.expand_dims(tn.select(rate.astype(F32), 1, time), [2, 3])
            new_value = rates * (new_value - new_key @ state)
        state += tn.swap_axes(new_key) * new_value
        outputs = tn.update(outputs, _grouped_matmul(asked, state), [0, 0, time, 0])
        kept = (tn.update(x, tn.expand_dims(state, 1), [0, time, 0, 0, 0]) for x in states)
        return [state, outputs, *kept]

    initial = [
        tb.full(shape, 0, F32) if past is None else past.astype(F32),
        tb.full([*queries.shape[:3], shape[3]], 0, F32),
        *[tb.full([batch, length, *shape[1:]], 0, F32)] * node.needs(2),
    ]
    state, outputs, *states = tn.for_loop(tb, length, initial, step)
    made = heads_joined(outputs) * (scale or tn.rsqrt(tb.scalar(shape[2], F32)))
    dtype = query.dtype if past is None else past.dtype
    return made.astype(query.dtype), *(x.astype(dtype) for x in (state, *states)), None
