"""Distances and similarities between vectors."""

import numpy as np

from irscope.compiler.frontends import builder as tn
from irscope.compiler.frontends.builder import Array
from irscope.compiler.frontends.torch.promotion import promoted, wide
from irscope.compiler.frontends.torch.reductions import norm
from irscope.compiler.frontends.torch.rules import rule
from irscope.ir.types import I32


@rule("cdist _cdist_forward _euclidean_dist")
def between_rows(x: Array, y: Array, order: float = 2, mode: int | None = None) -> Array:
    gaps = tn.expand_dims(wide(x), -2) - tn.expand_dims(wide(y), -3)
    return norm(gaps, order, -1).astype(x.dtype)


@rule("pdist _pdist_forward")
def among_rows(x: Array, order: float = 2) -> Array:
    if not isinstance(count := x.shape[0], int):
        raise tn.MismatchError("needs a static number of rows")
    pairs = (x.builder.constant(rows, I32) for rows in np.triu_indices(count, 1))
    first, second = (tn.take(wide(x), rows, 0, "clamp") for rows in pairs)
    return norm(first - second, order, -1).astype(x.dtype)


@rule("dist")
def distance(x: Array, y: Array, order: float = 2) -> Array:
    return norm(tn.subtract(*promoted(x, y)), order)


@rule("pairwise_distance")
def pairwise_distance(x: Array, y: Array, order: float, epsilon: float, keepdims: bool) -> Array:
    return norm(wide(x) - wide(y) + epsilon, order, -1, keepdims).astype(x.dtype)


@rule("cosine_similarity")
def cosine_similarity(x: Array, y: Array, axis: int = 1, epsilon: float = 1e-8) -> Array:
    pair = tn.broadcast(*promoted(x, y))
    first, second = (wide(v) / tn.maximum(norm(wide(v), 2, axis, True), epsilon) for v in pair)
    return tn.reduce_sum(first * second, axis).astype(pair[0].dtype)
