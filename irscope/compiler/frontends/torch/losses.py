"""Loss functions."""

import math
from typing import Any

from irscope.compiler.frontends import builder as tn
from irscope.compiler.frontends.builder import Array
from irscope.compiler.frontends.torch.distances import pairwise_distance
from irscope.compiler.frontends.torch.norms import along_channels
from irscope.compiler.frontends.torch.pointwise import times_log
from irscope.compiler.frontends.torch.promotion import floating, promoted, wide
from irscope.compiler.frontends.torch.rules import Function, rule, rules
from irscope.compiler.frontends.torch.views import vector
from irscope.ir.types import F32

NONE, MEAN, SUM = range(3)


def _reduced(losses: Array, reduction: int) -> Array:
    if reduction == NONE:
        return losses
    return (tn.mean if reduction == MEAN else tn.reduce_sum)(vector(losses))


def _loss(formula: Function) -> Function:
    """Make a rule from a function of an input, a target and the operands after the reduction."""

    def apply(x: Array, target: Array, reduction: int = MEAN, *settings: Any) -> Array:
        x, target = promoted(x, target)
        return _reduced(formula(wide(x), wide(target), *settings), reduction).astype(x.dtype)

    return apply


def _huber(x: Array, target: Array, delta: float) -> Array:
    gap = abs(x - target)
    return tn.where(gap < delta, gap * gap / 2, delta * (gap - delta / 2))


def _divergence(x: Array, target: Array, log_target: bool = False) -> Array:
    return tn.exp(target) * (target - x) if log_target else times_log(target, target) - target * x


rules(
    {
        "mse_loss": _loss(lambda x, target: tn.square(x - target)),
        "l1_loss": _loss(lambda x, target: abs(x - target)),
        "huber_loss": _loss(_huber),
        "smooth_l1_loss": _loss(
            lambda x, y, beta: _huber(x, y, beta) / beta if beta else abs(x - y)
        ),
        "soft_margin_loss": _loss(lambda x, target: tn.softplus(-x * target)),
        "kl_div": _loss(_divergence),
    }
)


@rule("binary_cross_entropy")
def binary_cross_entropy(x: Array, target: Array, weight: Any, reduction: int) -> Array:
    yes, no = tn.maximum(tn.log(wide(x)), -100), tn.maximum(tn.log1p(-wide(x)), -100)
    losses = (wide(target) - 1) * no - wide(target) * yes
    return _reduced(tn.scale_and_shift(losses, weight, None), reduction).astype(x.dtype)


@rule("binary_cross_entropy_with_logits")
def with_logits(x: Array, target: Array, weight: Any, positive: Any, reduction: int) -> Array:
    factor = None if positive is None else (wide(positive) - 1) * wide(target) + 1
    losses = (1 - wide(target)) * wide(x) + tn.scale_and_shift(tn.softplus(-wide(x)), factor, None)
    return _reduced(tn.scale_and_shift(losses, weight, None), reduction).astype(x.dtype)


@rule("poisson_nll_loss")
def poisson(x: Array, target: Array, is_log: bool, is_full: bool, *settings: Any) -> Array:
    (epsilon, reduction), (x, target) = settings, promoted(x, target)
    rate, count = wide(x.astype(floating(x.dtype))), wide(target.astype(floating(x.dtype)))
    losses = tn.exp(rate) - count * rate if is_log else rate - count * tn.log(rate + epsilon)
    if is_full:
        stirling = count * tn.log(count) - count + tn.log(2 * math.pi * count) / 2
        losses += tn.where(count > 1, stirling, 0)
    return _reduced(losses, reduction)


@rule("cosine_embedding_loss")
def cosine_embedding(x: Array, y: Array, target: Array, margin: float, reduction: int) -> Array:
    x, y = (wide(each.astype(floating(each.dtype))) for each in promoted(x, y))
    first, second = (tn.reduce_sum(each * each, -1) + 1e-12 for each in (x, y))
    cosine = tn.reduce_sum(x * y, -1) / tn.sqrt(first * second)
    apart = tn.where(tn.equal(target.astype(F32), -1), tn.relu(cosine - margin), 0)
    return _reduced(tn.where(tn.equal(target.astype(F32), 1), 1 - cosine, apart), reduction)


@rule("margin_ranking_loss")
def margin_ranking(x: Array, y: Array, target: Array, margin: float, reduction: int) -> Array:
    x, y, target = (wide(each.astype(floating(each.dtype))) for each in promoted(x, y, target))
    return _reduced(tn.relu(margin - target * (x - y)), reduction)


@rule("hinge_embedding_loss")
def hinge_embedding(x: Array, target: Array, margin: float, reduction: int) -> Array:
    x, target = wide(x.astype(floating(x.dtype))), target.astype(F32)
    near = tn.where(tn.equal(target, -1), 0, x)
    return _reduced(near + tn.where(tn.equal(target, 1), 0, tn.relu(margin - x)), reduction)


@rule("triplet_margin_loss")
def triplet(anchor: Array, near: Array, far: Array, margin: float, *settings: Any) -> Array:
    order, epsilon, swap, reduction = settings

    def apart(*pair: Array) -> Array:
        x, y = (wide(each.astype(floating(each.dtype))) for each in pair)
        return pairwise_distance(x, y, order, epsilon, keepdims=False)

    gap = tn.minimum(apart(anchor, far), apart(near, far)) if swap else apart(anchor, far)
    return _reduced(tn.relu(margin + apart(anchor, near) - gap), reduction)


def class_weights(x: Array, target: Array, weight: Any, ignored: int) -> tuple[Array, Array]:
    """Return each target as a class that is in range, and its weight, which is 0 if ignored."""
    counts = tn.not_equal(target, ignored)
    classes = tn.where(counts, target, 0)
    weights = (
        x.builder.scalar(1, x.dtype) if weight is None else tn.take(weight, classes, 0, "check")
    )
    return classes, tn.where(counts, wide(weights), 0)


@rule("nll_loss nll_loss_nd nll_loss2d nll_loss_forward nll_loss2d_forward")
def negative_log_likelihood(
    x: Array, target: Array, weight: Any, reduction: int, ignored: int
) -> tuple[Array, Array]:
    axis, target = min(x.rank - 1, 1), tn.squeeze(target) if x.rank == 1 else target
    classes, weights = class_weights(x, target, weight, ignored)
    chosen = tn.squeeze(tn.take_along_axis(x, tn.expand_dims(classes, axis), axis, "check"), axis)
    losses = tn.where(tn.equal(target, ignored), 0, -wide(chosen) * weights)
    total = _reduced(weights, SUM)
    if reduction == NONE:
        return losses.astype(x.dtype), total if x.rank == 1 else x.builder.scalar(0, x.dtype)
    made = _reduced(losses, SUM)
    return (made / total if reduction == MEAN else made).astype(x.dtype), total


@rule("cross_entropy_loss")
def cross_entropy(
    x: Array, target: Array, weight: Any, reduction: int, ignored: int, smoothing: float = 0
) -> Array:
    axis = min(x.rank - 1, 1)
    logs, count = tn.log_softmax(wide(x), axis), x.shape[axis]
    weighted = tn.scale_and_shift(logs, along_channels(weight, x), None)
    if target.is_float:
        shares = wide(target) * (1 - smoothing) + smoothing / x.builder.scalar(count, logs.dtype)
        return _reduced(-tn.reduce_sum(weighted * shares, axis), reduction).astype(x.dtype)
    made, total = negative_log_likelihood(logs, target, weight, reduction, ignored)
    if smoothing:
        spread = tn.where(tn.equal(target, ignored), 0, -tn.reduce_sum(weighted, axis))
        spread = _reduced(spread, SUM) / total if reduction == MEAN else _reduced(spread, reduction)
        made = made * (1 - smoothing) + spread * smoothing / count
    return made.astype(x.dtype)
