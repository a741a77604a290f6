"""Constants, ranges and random numbers."""

from typing import Any

import numpy as np

from irscope.compiler.frontends import builder as tn
from irscope.compiler.frontends.builder import Array, Dim, MismatchError, Size
from irscope.compiler.frontends.builder.array import MAX_ITEMS
from irscope.compiler.frontends.onnx.operands import on_host, wide
from irscope.compiler.frontends.onnx.rules import Node, dtype_of, rule, rules
from irscope.ir.elements import Elements
from irscope.ir.types import F32, I1, I32, I64, Scalar

_CONSTANTS = {"value_int": I64, "value_ints": I64, "value_float": F32, "value_floats": F32}


@rule("Constant")
def constant(node: Node, **given: Any) -> Array:
    ((kind, value),) = given.items()
    if kind != "value" and kind not in _CONSTANTS:
        raise MismatchError(f"has a {kind}, but only dense tensors of numbers are supported")
    return node.tb.constant(value, _CONSTANTS.get(kind))


@rule("ConstantOfShape")
def filled(node: Node, shape: Array, *, value: Elements | None = None) -> Array:
    fill = node.tb.scalar(0, F32) if value is None else tn.squeeze(node.tb.constant(value))
    return tn.broadcast_to(fill, tn.to_sizes(shape, natural=True))


@rule("EyeLike")
def identity(x: Array, *, dtype: int | None = None, k: int = 0) -> Array:
    return tn.equal(tn.positions(x, 1, I32) - k, tn.positions(x, 0, I32)).astype(dtype_of(dtype, x))


@rule("Range")
def arange(node: Node, start: Array, limit: Array, delta: Array, *, stash_type: int = 1) -> Array:
    dtype = start.dtype
    start, limit, delta = (wide(tn.read_back(x)) for x in (start, limit, delta))
    if delta.literal == 0:
        raise MismatchError("has a step of 0")
    count = _count(node, start, limit, delta)
    if isinstance(count, int) and 0 < count <= MAX_ITEMS:
        steps = node.tb.constant(np.arange(count), start.dtype)
    else:
        steps = tn.iota(node.tb, count, start.dtype)
    return (steps * delta + start).astype(dtype)


def _count(node: Node, start: Array, limit: Array, delta: Array) -> Size:
    if start.is_float:
        steps = on_host(lambda a, b, c: tn.ceil((b - a) / c).astype(I64), start, limit, delta)
        return tn.larger(tn.to_size(steps), 0)
    span, step = tn.to_size(limit) - tn.to_size(start), tn.to_size(delta)
    if isinstance(span, Dim) and span in node.tb.extents and step == 1:
        return span
    is_forward = isinstance(step, int) and step > 0
    return tn.larger(tn.ceil_div(span, step) if is_forward else -(-span // step), 0)


def _seed(node: Node, seed: float | None) -> Array:
    """Return a seed that differs in each execution, whether or not the op gives one."""
    return node.tb.fresh_seed().astype(I64) + (hash(seed or 0) << 32)


@rule("RandomUniform")
def uniform(
    node: Node, *, shape: Any, dtype: Any = 1, low: float = 0, high: float = 1, seed: Any = None
) -> Array:
    return tn.random_uniform(_seed(node, seed), shape, _dtype(dtype)) * (high - low) + low


@rule("RandomNormal")
def normal(
    node: Node, *, shape: Any, dtype: Any = 1, mean: float = 0, scale: float = 1, seed: Any = None
) -> Array:
    return tn.random_normal(_seed(node, seed), shape, _dtype(dtype)) * scale + mean


def _dtype(given: int | Scalar) -> Scalar:
    return dtype_of(given) if isinstance(given, int) else given


rules(
    {
        "RandomUniformLike": lambda node, x, *, dtype=None, **settings: uniform(
            node, shape=x.shape, dtype=dtype or x.dtype, **settings
        ),
        "RandomNormalLike": lambda node, x, *, dtype=None, **settings: normal(
            node, shape=x.shape, dtype=dtype or x.dtype, **settings
        ),
    }
)


@rule("Bernoulli")
def bernoulli(node: Node, x: Array, *, dtype: int | None = None, seed: Any = None) -> Array:
    return (uniform(node, shape=x.shape, seed=seed) < x.astype(F32)).astype(dtype_of(dtype, x))


@rule("Multinomial")
def multinomial(
    node: Node, logits: Array, *, dtype: int = 6, sample_size: int = 1, seed: Any = None
) -> Array:
    """Draw each class as the greatest logit after adding Gumbel noise."""
    draws = uniform(node, shape=[logits.shape[0], sample_size, logits.shape[1]], seed=seed)
    noisy = tn.expand_dims(logits.astype(F32), 1) - tn.log(-tn.log(draws))
    return tn.arg_extreme(noisy, -1, largest=True, dtype=dtype_of(dtype))[1]


@rule("Dropout")
def dropout(
    node: Node, x: Array, ratio: Any = None, training: Array | None = None, *, seed: Any = None
) -> tuple[Array, Array]:
    if training is None or training.literal == 0:
        return x, node.tb.full(x.shape, 1, I1)
    share = tn.where(training, node.tb.scalar(0.5 if ratio is None else ratio, F32), 0)
    kept = uniform(node, shape=x.shape, seed=seed) >= share
    return tn.where(kept, x / (1 - share).astype(x.dtype), 0), kept
