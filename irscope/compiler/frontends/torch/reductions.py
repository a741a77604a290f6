"""Sums, extremes, moments and norms along axes."""

import math
from collections.abc import Sequence
from typing import Any

from irscope.compiler.frontends import builder as tn
from irscope.compiler.frontends.builder import Array
from irscope.compiler.frontends.torch.promotion import converted, floating, wide
from irscope.compiler.frontends.torch.rules import Function, rule, rules
from irscope.compiler.frontends.torch.views import diagonal, move_axes, vector
from irscope.ir.types import I1, I64

Axes = int | Sequence[int] | None


def _named(axes: Axes) -> Axes:
    """Return the axes that a list names, where an empty one means all."""
    return None if axes == [] else axes


def summable(x: Array, code: int | None) -> Array:
    return x.astype(I64) if code is None and x.is_integer else converted(x, code)


def _along(reduce: Function, prepare: Function = converted) -> Function:
    return lambda x, axes=None, keepdims=False, code=None: reduce(
        vector(prepare(x, code)), _named(axes), keepdims
    )


def _whole(along: Function) -> Function:
    return lambda x, code=None: along(x, None, False, code)


def _without_nans(x: Array) -> Array:
    return tn.where(tn.is_nan(x), 0, x)


def _nan_mean(x: Array, axes: Axes, keepdims: bool) -> Array:
    total = tn.reduce_sum(wide(_without_nans(x)), axes, keepdims)
    count = tn.reduce_sum((~tn.is_nan(x)).astype(total.dtype), axes, keepdims)
    return (total / count).astype(x.dtype)


def _log_sum_exp(x: Array, axes: Axes, keepdims: bool) -> Array:
    made = tn.log_sum_exp(x.astype(floating(x.dtype)), axes)
    return made if keepdims else tn.squeeze(made, tn.axes_of(x, axes))


def _extreme(largest: bool) -> Function:
    def find(x: Array, axis: int | None = None, keepdims: bool = False) -> tuple[Array, Array]:
        if axis is not None:
            return tn.arg_extreme(vector(x), axis, largest=largest, keepdims=keepdims)
        value, place = tn.arg_extreme(tn.flatten(x), 0, largest=largest)
        return value, tn.reshape(place, [1] * x.rank * keepdims)

    return find


def _logical(reduce: Function) -> Function:
    """Make a rule for `any` or `all`, for which an empty list of axes means none."""
    return lambda x, axes=None, keepdims=False: (
        x.astype(I1) if axes == [] else reduce(vector(x), axes, keepdims)
    )


_sum, _product = _along(tn.reduce_sum, summable), _along(tn.reduce_product, summable)
_mean, _max, _min = _along(tn.mean), _along(tn.reduce_max), _along(tn.reduce_min)
rules(
    {
        "sum": _whole(_sum),
        "sum.dim_IntList": _sum,
        "prims::sum": lambda x, axes, code=None: _sum(x, axes, False, code),
        "prod": _whole(_product),
        "prod.dim_int": _product,
        "prims::prod": lambda x, axes, code=None: _product(x, axes, False, code),
        "mean": _whole(_mean),
        "mean.dim": _mean,
        "nansum": _along(tn.reduce_sum, lambda x, code: summable(_without_nans(x), code)),
        "nanmean": _along(_nan_mean),
        "amax max": _max,
        "amin min": _min,
        "aminmax": lambda *operands: (_min(*operands), _max(*operands)),
        "max.dim": _extreme(largest=True),
        "min.dim": _extreme(largest=False),
        "argmax": lambda *operands: _extreme(largest=True)(*operands)[1],
        "argmin": lambda *operands: _extreme(largest=False)(*operands)[1],
        "any any.dim|dims": _logical(tn.reduce_any),
        "all all.dim|dims _is_all_true": _logical(tn.reduce_all),
        "count_nonzero count_nonzero.dim_IntList": lambda x, axes=None: _sum(x.astype(I1), axes),
        "logsumexp": _along(_log_sum_exp),
        "trace": lambda x: _sum(diagonal(x)),
    }
)


@rule("sum_to_size")
def sum_to_size(x: Array, shape: list[tn.Size]) -> Array:
    padded = [*[1] * (x.rank - len(shape)), *shape]
    axes = [axis for axis, size in enumerate(padded) if size == 1]
    return tn.reshape(_sum(x, axes) if axes else x, shape)


def _spread(name: str, finish: Function) -> None:
    """Register `var` or `std`, alone and with the mean, in each of their overloads."""

    def alone(x: Array, axes: Axes, correction: float | None, keepdims: bool = False) -> Array:
        lost = 1 if correction is None else correction
        made: Array = finish(tn.variance(vector(wide(x)), _named(axes), keepdims, lost))
        return made.astype(tn.real_type(x.dtype))

    def with_mean(x: Array, axes: Axes, correction: Any, keepdims: bool) -> tuple[Array, Array]:
        return alone(x, axes, correction, keepdims), _mean(x, axes, keepdims)

    for stem, function in (name, alone), (f"{name}_mean", with_mean):
        rule(f"{stem}.correction|dim")(function)
        rule(stem)(lambda x, unbiased=True, function=function: function(x, None, unbiased, False))
    rule(f"prims::{name}")(lambda x, axes, correction, *_: alone(x, axes, correction))


_spread("var", lambda variance: variance)
_spread("std", tn.sqrt)


@rule("linalg_vector_norm norm.Scalar|ScalarOpt_dim|ScalarOpt_dim_dtype")
def norm(
    x: Array, order: Any = 2, axes: Axes = None, keepdims: bool = False, code: int | None = None
) -> Array:
    x, order = converted(x, code), 2 if order is None else order
    sizes = wide(abs(x) if x.is_complex or order != 2 else x)
    if math.isinf(order):
        made = (_max if order > 0 else _min)(sizes, axes, keepdims)
    elif order in (0, 1):
        made = _sum(sizes if order else tn.not_equal(sizes, 0).astype(sizes.dtype), axes, keepdims)
    else:
        total = _sum(sizes**order, axes, keepdims)
        made = tn.sqrt(total) if order == 2 else total ** (1 / order)
    return tn.cast(made, tn.real_type(x.dtype))


@rule("linalg_norm linalg_norm.ord_str linalg_matrix_norm linalg_matrix_norm.str_ord")
def matrix_or_vector_norm(x: Array, order: Any, axes: Any, keepdims: bool, code: Any) -> Array:
    named = tn.axes_of(x, axes)
    if order in (None, "fro") or len(named) == 1:
        return norm(x, None if order == "fro" else order, axes, keepdims, code)
    if order == "nuc" or abs(order) == 2:
        values = tn.svd(move_axes(converted(x, code), named, [-2, -1]))[1]
        made: Array = (_sum if order == "nuc" else _max if order > 0 else _min)(values, -1)
        return tn.expand_dims(made, named) if keepdims else made
    inner, outer = named if abs(order) == 1 else named[::-1]
    made = (_max if order > 0 else _min)(norm(x, 1, inner, True, code), outer, True)
    return made if keepdims else tn.squeeze(made, named)


@rule("renorm")
def renorm(x: Array, order: float, axis: int, limit: float) -> Array:
    others = [n for n in range(x.rank) if n != x.axis(axis)]
    sizes = norm(wide(x), order, others, True)
    factors = tn.where(sizes > limit, limit / (sizes + 1e-7), 1)
    return tn.scale_and_shift(wide(x), factors, None).astype(x.dtype)


rule("norm.ScalarOpt_dtype")(lambda x, order, code=None: norm(x, order, code=code))
rule("frobenius_norm.dim")(lambda x, axes, keepdims=False: norm(x, 2, axes, keepdims))
