"""Scaled dot-product attention, under each name that PyTorch's backends give it."""

import math
from typing import Any

from irscope.compiler.frontends import builder as tn
from irscope.compiler.frontends.builder import Array, MismatchError
from irscope.compiler.frontends.torch.promotion import as_array, wide
from irscope.compiler.frontends.torch.random import dropout
from irscope.compiler.frontends.torch.rules import Call, rule, rules
from irscope.ir.attributes import SymbolRef
from irscope.ir.types import I32


@rule("scaled_dot_product_attention", takes_call=True)
def attend(
    call: Call,
    query: Array,
    key: Array,
    value: Array,
    mask: Array | None = None,
    chance: float = 0,
    causal: bool = False,
    scale: Any = None,
    grouped: bool = False,
) -> Array:
    if chance:
        return attend_with_weights(call, query, key, value, mask, chance, causal, None, scale)[0]
    if grouped and not isinstance(key.shape[-3], int):
        key, value = _with_heads_of(query, key), _with_heads_of(query, value)
    return tn.attention(query, key, value, mask, scale=_scale(query, scale), causal=causal)


def _with_heads_of(query: Array, x: Array) -> Array:
    return tn.repeat(x, query.shape[-3] // x.shape[-3], -3) if x.rank > 2 else x


def _scale(query: Array, given: Any) -> Array:
    scale = as_array(
        query.builder, query.shape[-1] if given is None else given, tn.widened(query.dtype)
    )
    return tn.rsqrt(scale) if given is None else scale


def _scores(query: Array, key: Array, mask: Array | None, causal: bool, scale: Any) -> Array:
    keys = tn.swap_axes(_with_heads_of(query, key))
    scores = tn.matmul(query, keys, tn.widened(query.dtype)) * _scale(query, scale)
    return tn.masked(scores, mask, causal=causal)


def _fused(call: Call, *operands: Any, mask: Any, chance: Any, causal: Any, scale: Any) -> Any:
    """Return the output and each row's log-sum-exp. A backend's further results are not made."""
    made: list[Array | None] = [None] * len(call.op.results)
    made[0] = attend(call, *operands, mask, chance, causal, scale)  # type: ignore[call-arg]
    if call.needs(1):
        sums = tn.log_sum_exp(_scores(operands[0], operands[1], mask, causal, scale), -1)
        made[1] = tn.squeeze(tn.where(tn.is_inf(sums), 0, sums), -1)
    return tuple(made)


@rule("_scaled_dot_product_attention_math", takes_call=True)
def attend_with_weights(
    call: Call, query: Array, key: Array, value: Array, *settings: Any
) -> tuple[Array, Array]:
    mask, chance, causal, kept, scale, *_ = (*settings, None)
    if kept is not None:
        raise MismatchError("is not supported with a given dropout mask")
    weights = tn.softmax(_scores(query, key, mask, causal, scale), safe=True)
    weights = dropout(call, weights, chance, training=True)[0].astype(query.dtype)
    return tn.matmul(weights, _with_heads_of(query, value)), weights


rules(
    {
        "_scaled_dot_product_flash_attention_for_cpu": (
            lambda call, q, k, v, chance, causal, mask, scale: _fused(
                call, q, k, v, mask=mask, chance=chance, causal=causal, scale=scale
            )
        ),
        "_scaled_dot_product_flash_attention": (
            lambda call, q, k, v, chance, causal, debug, scale: _fused(
                call, q, k, v, mask=None, chance=chance, causal=causal, scale=scale
            )
        ),
        "_scaled_dot_product_efficient_attention _scaled_dot_product_cudnn_attention": (
            lambda call, q, k, v, mask, wants_sums, chance, causal, *rest: _fused(
                call, q, k, v, mask=mask, chance=chance, causal=causal, scale=rest[-1]
            )
        ),
    },
    takes_call=True,
)


@rule("torch::hop_flex_attention", takes_call=True)
def flex_attention(call: Call, query: Array, key: Array, value: Array, scale: Any, *_: Any) -> Any:
    """Attend, under attributes that name functions of a score's batch, head, row and column."""
    tb, scores = call.tb, _scores(query, key, None, False, scale)
    change, keep = (call.op.attributes.get(name) for name in ("score_mod_fn", "mask_mod_fn"))

    def modified(score: Array, *at: Array) -> Array:
        if isinstance(change, SymbolRef):
            score = tb.inline(change.name, [score.astype(query.dtype), *at])[0].astype(score.dtype)
        if isinstance(keep, SymbolRef):
            score = tn.where(tb.inline(keep.name, at)[0], score, -math.inf)
        return score

    (scores,) = tn.elementwise(modified, scores, *(tn.positions(scores, n, I32) for n in range(4)))
    weights = tn.softmax(scores, safe=True).astype(value.dtype)
    # These two are in units of log 2, as the kernel that PyTorch generates has them.
    rows = tn.squeeze(tn.log_sum_exp(scores, -1), -1), tn.reduce_max(scores, -1)
    extras = (row / math.log(2) if call.needs(n) else None for n, row in enumerate(rows, 1))
    return tn.matmul(weights, _with_heads_of(query, value)), *extras


@rule("_scaled_dot_product_flash_attention_for_cpu_backward")
def gradients(
    grad: Array, query: Array, key: Array, value: Array, *saved: Any
) -> tuple[Array, ...]:
    output, sums, _, causal, mask, scale = saved
    grad = wide(grad)
    weights = tn.exp(_scores(query, key, mask, causal, scale) - tn.expand_dims(sums, -1))
    of_weights = tn.matmul(grad, tn.swap_axes(_with_heads_of(query, value)))
    of_scores = weights * (of_weights - tn.reduce_sum(grad * wide(output), -1, True))
    of_scores *= _scale(query, scale)
    shared = tn.matmul(tn.swap_axes(of_scores), query), tn.matmul(tn.swap_axes(weights), grad)
    return tn.matmul(of_scores, _with_heads_of(query, key)), *(
        tn.reduce_sum(tn.split_axis(each, -3, [key.shape[-3], -1]), -3) for each in shared
    )
