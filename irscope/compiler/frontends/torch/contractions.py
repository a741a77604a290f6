"""Matrix products. Narrow floats are rounded once, after the bias is added."""

from collections.abc import Sequence
from typing import Any

from irscope.compiler.frontends import builder as tn
from irscope.compiler.frontends.builder import Array, Operand
from irscope.compiler.frontends.torch.promotion import as_array, dtype_of, promoted, wide
from irscope.compiler.frontends.torch.rules import Function, rule, rules
from irscope.compiler.frontends.torch.views import with_rank
from irscope.ir.types import F32, I32, Scalar


def _product(x: Array, y: Array) -> Array:
    return tn.matmul(x, y, tn.widened(x.dtype))


def _scaled(x: Array, factor: Operand) -> Array:
    return x if factor == 1 else x * as_array(x.builder, factor, x.dtype)


@rule("linear")
def linear(x: Array, weight: Array, bias: Array | None = None) -> Array:
    made = _product(x, tn.swap_axes(weight) if weight.rank > 1 else weight)
    return tn.scale_and_shift(made, None, bias).astype(x.dtype)


def _added(product: Function) -> Function:
    def apply(start: Array, x: Array, y: Array, beta: Operand = 1, alpha: Operand = 1) -> Array:
        made = _scaled(product(x, y), alpha)
        # With a `beta` of 0, not even a NaN of `start` comes through.
        return (made if beta == 0 else made + _scaled(wide(start), beta)).astype(start.dtype)

    return apply


def _inner(x: Array, y: Array) -> Array:
    summed = [-1] if x.rank and y.rank else []
    return tensordot(x, y, summed, summed)


def _outer(x: Array, y: Array) -> Array:
    return tn.multiply(*promoted(tn.expand_dims(x, 1), y))


@rule("bilinear")
def bilinear(x: Array, y: Array, weight: Array, bias: Array | None = None) -> Array:
    made = tn.einsum("...i,oij,...j->...o", wide(x), wide(weight), wide(y))
    return tn.scale_and_shift(made, None, bias).astype(x.dtype)


@rule("_trilinear")
def trilinear(x: Array, y: Array, z: Array, *axes: Any) -> Array:
    first, second, third = (tn.expand_dims(wide(a), new) for a, new in zip((x, y, z), axes))
    total = first * second * third
    return (tn.reduce_sum(total, axes[3]) if axes[3] else total).astype(x.dtype)


@rule("tensordot")
def tensordot(x: Array, y: Array, left: list[int], right: list[int]) -> Array:
    labels = list(range(x.rank, x.rank + y.rank))
    for ours, theirs in zip(left, right, strict=True):
        labels[theirs] = x.axis(ours)
    kept = [n for n in (*range(x.rank), *labels) if n >= x.rank or n not in labels]
    return tn.contract([(x, range(x.rank)), (y, labels)], kept)


@rule("kron")
def kronecker(x: Array, y: Array) -> Array:
    x, y = promoted(with_rank(x, y.rank), with_rank(y, x.rank))
    pairs = tn.expand_dims(x, range(1, 2 * x.rank, 2)) * tn.expand_dims(y, range(0, 2 * x.rank, 2))
    return tn.reshape(pairs, [a * b for a, b in zip(x.shape, y.shape)])


@rule("linalg_cross cross")
def cross(x: Array, y: Array, axis: int | None = -1) -> Array:
    axis = x.shape.index(3) if axis is None else axis
    a, b = ([wide(tn.select(v, axis, n)) for n in range(3)] for v in (x, y))
    parts = [a[n - 2] * b[n - 1] - a[n - 1] * b[n - 2] for n in range(3)]
    return tn.stack(parts, axis).astype(x.dtype)


def _chain(arrays: Sequence[Array]) -> Array:
    return tn.matmul(_chain(arrays[:-1]), arrays[-1]) if arrays[1:] else arrays[0]


@rule("_grouped_mm transformers::grouped_mm_fallback")
def grouped_matmul(x: Array, weights: Array, ends: Array | None = None, *rest: Any) -> Array:
    """Multiply the rows up to each of `ends` by its own matrix, as in a mixture of experts."""
    if any(extra is not None for extra in rest) or weights.rank != 3:
        raise tn.MismatchError("is supported only with one matrix for each group, and no bias")
    if ends is None:
        return tn.matmul(x, weights)
    tb, inner = x.builder, tn.widened(x.dtype)
    groups = tn.count_before(ends, tn.iota(tb, x.shape[0], ends.dtype), inclusive=True).astype(I32)
    count, depth, columns = weights.shape

    def add(item: Array, group: Array, total: Array) -> Array:
        at = tn.in_range(group, count, "clamp"), tn.position(tb, 2), tn.position(tb, 1)
        return total + item.astype(inner) * weights.at(*at).astype(inner)

    accesses = [tn.Access.along(x, [0, 2]), tn.Access.along(groups, [0])]
    reduced, start = [tb.same_size(depth, x.shape[1])], [tb.scalar(0, inner)]
    (made,) = tn.generic_op(tb, [x.shape[0], columns], accesses, add, reduced, start)
    return tn.where(tn.expand_dims(groups < count, 1), made, 0).astype(x.dtype)


@rule("_scaled_mm")
def scaled_product(
    x: Array, y: Array, x_scale: Array, y_scale: Array, bias: Any, _: Any, code: Any, *rest: Any
) -> Array:
    made = tn.matmul(x, y, F32) * x_scale.astype(F32) * y_scale.astype(F32)
    dtype: Scalar = dtype_of(code, x.dtype)
    return tn.scale_and_shift(made, None, bias).astype(dtype)


rules(
    {
        "matmul linalg_matmul mm bmm mv dot": lambda x, y: tn.matmul(x, y),
        "mm.dtype bmm.dtype": lambda x, y, code: tn.matmul(x, y, dtype_of(code, x.dtype)),
        "_int_mm": lambda x, y: tn.matmul(x, y, I32),
        "_weight_int8pack_mm": lambda x, weight, scales: (
            _product(x, tn.swap_axes(weight)) * wide(scales)
        ).astype(x.dtype),
        "vdot": lambda x, y: tn.matmul(tn.conjugate(x), y),
        "linalg_vecdot": lambda x, y, axis: tn.reduce_sum(
            wide(tn.conjugate(x)) * wide(y), axis
        ).astype(x.dtype),
        "inner": _inner,
        "outer ger": _outer,
        "addmm addmv baddbmm": _added(_product),
        "addr": _added(lambda x, y: _outer(wide(x), wide(y))),
        "addbmm": _added(
            lambda x, y: tn.contract([(x, "bmk"), (y, "bkn")], "mn", tn.widened(x.dtype))
        ),
        "einsum": lambda equation, arrays, path=None: tn.einsum(equation, *promoted(*arrays)),
        "linalg_multi_dot chain_matmul": _chain,
    }
)
