"""The layers that front ends name as one op. Narrow floats are computed in f32."""

import math

from irscope.compiler.frontends.builder.arithmetic import equal, maximum, where
from irscope.compiler.frontends.builder.array import Array, Operand
from irscope.compiler.frontends.builder.contractions import matmul
from irscope.compiler.frontends.builder.dtypes import widened
from irscope.compiler.frontends.builder.functions import (
    erf,
    exp,
    is_inf,
    log,
    log1p,
    rsqrt,
    sigmoid,
    square,
    tanh,
)
from irscope.compiler.frontends.builder.mapping import pointwise, rounded_once
from irscope.compiler.frontends.builder.ordering import positions
from irscope.compiler.frontends.builder.reductions import Axes, mean, reduce_max, reduce_sum
from irscope.compiler.frontends.builder.shapes import expand_dims, flatten, split_axis, swap_axes
from irscope.ir.types import I1, I32


def relu(x: Array) -> Array:
    return maximum(x, 0)


@rounded_once
def gelu(x: Array, *, approximate: bool = False) -> Array:
    if approximate:
        return x * 0.5 * (1 + tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
    return x * 0.5 * (1 + erf(x * math.sqrt(0.5)))


@rounded_once
def silu(x: Array) -> Array:
    return x * sigmoid(x)


@rounded_once
def softplus(x: Array) -> Array:
    return maximum(x, 0) + log1p(exp(-abs(x)))


def softmax(x: Array, axes: Axes = -1, *, safe: bool = False) -> Array:
    """Return the softmax. If `safe`, a row that is all -inf gives zeros and not NaN."""
    wide = x.astype(widened(x.dtype))
    greatest = reduce_max(wide, axes, True)
    weights = _exp_of_difference(wide, _finite(greatest) if safe else greatest)
    total = reduce_sum(weights, axes, True)
    return (weights / (where(equal(total, 0), 1, total) if safe else total)).astype(x.dtype)


def log_softmax(x: Array, axes: Axes = -1) -> Array:
    wide = x.astype(widened(x.dtype))
    shifted = wide - reduce_max(wide, axes, True)
    return (shifted - log(reduce_sum(exp(shifted), axes, True))).astype(x.dtype)


def log_sum_exp(x: Array, axes: Axes = None) -> Array:
    """Return `log(sum(exp(x)))`. The reduced axes stay, with size 1."""
    wide = x.astype(widened(x.dtype))
    shift = _finite(reduce_max(wide, axes, True))
    return (log(reduce_sum(_exp_of_difference(wide, shift), axes, True)) + shift).astype(x.dtype)


@pointwise
def _exp_of_difference(x: Array, y: Array) -> Array:
    return exp(x - y)


@pointwise
def _finite(x: Array) -> Array:
    return where(is_inf(x), 0, x)


def normalize(
    x: Array,
    axes: Axes,
    epsilon: float,
    scale: Array | None = None,
    bias: Array | None = None,
    *,
    centre: bool = True,
) -> tuple[Array, Array, Array]:
    """Return a layer norm (RMS without `centre`), the mean and 1/deviation, with axes kept."""
    wide = x.astype(widened(x.dtype))
    middle = mean(wide, axes, True) if centre else x.builder.scalar(0, wide.dtype)
    centred = wide - middle if centre else wide
    inverse = rsqrt(mean(square(centred), axes, True) + epsilon)
    return scale_and_shift(centred * inverse, scale, bias).astype(x.dtype), middle, inverse


def batch_norm(
    x: Array,
    middle: Array,
    variance: Array,
    epsilon: float,
    scale: Array | None,
    bias: Array | None,
    axis: int = 1,
) -> Array:
    """Normalize with given statistics. All arguments but `x` are vectors along `axis`."""
    wide, behind = widened(x.dtype), list(range(1, x.rank - x.axis(axis)))
    factor = scale_and_shift(rsqrt(variance.astype(wide) + epsilon), scale, None)
    centred = x.astype(wide) - expand_dims(middle.astype(wide), behind)
    shift = None if bias is None else expand_dims(bias, behind)
    return scale_and_shift(centred, expand_dims(factor, behind), shift).astype(x.dtype)


def scale_and_shift(x: Array, scale: Array | None, bias: Array | None) -> Array:
    x = x if scale is None else x * scale.astype(x.dtype)
    return x if bias is None else x + bias.astype(x.dtype)


def masked(scores: Array, mask: Array | None, *, causal: bool = False) -> Array:
    """Return attention's scores under a mask. One of bools keeps scores, and any other is added."""
    if causal:
        scores = masked(scores, positions(scores, -1, I32) <= positions(scores, -2, I32))
    if mask is None:
        return scores
    if mask.dtype is I1:
        return where(mask, scores, -math.inf)
    return scores + mask.astype(scores.dtype)


def attention(
    query: Array,
    key: Array,
    value: Array,
    mask: Array | None = None,
    *,
    scale: Operand | None = None,
    causal: bool = False,
) -> Array:
    """Return scaled dot-product attention, for arrays of `[..., heads, length, size]`.

    Keys and values may have fewer heads, each shared by a group of the query's.
    """
    wide = widened(query.dtype)
    if scale is None:
        scale = rsqrt(query.builder.scalar(query.shape[-1], wide))
    heads = [x.shape[-3] for x in (query, key) if x.rank > 2]
    grouped = (
        len(heads) == 2 and isinstance(heads[1], int) and 1 not in heads and heads[0] != heads[1]
    )

    def by_heads(left: Array, right: Array) -> Array:
        if not grouped:
            return matmul(left, right, wide)
        return flatten(
            matmul(split_axis(left, -3, [heads[1], -1]), expand_dims(right, -3), wide), -4, -3
        )

    scores = by_heads(query, swap_axes(key)) * query.builder.scalar(scale, wide)
    weights = softmax(masked(scores, mask, causal=causal), safe=mask is not None)
    return by_heads(weights.astype(value.dtype), value).astype(query.dtype)
