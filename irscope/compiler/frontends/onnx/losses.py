"""Losses."""

from typing import Any

from irscope.compiler.frontends import builder as tn
from irscope.compiler.frontends.builder import Array
from irscope.compiler.frontends.onnx.operands import wide
from irscope.compiler.frontends.onnx.reductions import log_softmax
from irscope.compiler.frontends.onnx.rules import one_of, rule
from irscope.ir.types import I1, I64


@rule("NegativeLogLikelihoodLoss")
def negative_log_likelihood(
    x: Array,
    labels: Array,
    weights: Array | None = None,
    *,
    ignore_index: int | None = None,
    reduction: str = "mean",
) -> Array:
    labels, counts = labels.astype(I64), x.builder.full(labels.shape, 1, I1)
    if ignore_index is not None:
        counts = tn.not_equal(labels, ignore_index)
    labels = tn.where(counts, labels, 0)
    picked = wide(tn.squeeze(tn.take_along_axis(x, tn.expand_dims(labels, 1), 1, "check"), 1))
    shares = counts.astype(picked.dtype)
    if weights is not None:
        shares *= wide(tn.take(weights, labels))
    losses = tn.where(counts, -picked * shares, 0)
    if one_of(reduction, "none sum mean") != "none":
        losses = tn.reduce_sum(losses)
    return (losses / tn.reduce_sum(shares) if reduction == "mean" else losses).astype(x.dtype)


@rule("SoftmaxCrossEntropyLoss")
def cross_entropy(scores: Array, *inputs: Any, **settings: Any) -> tuple[Array, Array]:
    logs = log_softmax(scores, [1])
    return negative_log_likelihood(logs, *inputs, **settings), logs
