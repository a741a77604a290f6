"""Scans, sorts, and what is chosen by rank."""

import math
from typing import Any

from irscope.compiler.frontends import builder as tn
from irscope.compiler.frontends.builder import Array, Size
from irscope.compiler.frontends.torch.pointwise import log_add_exp
from irscope.compiler.frontends.torch.promotion import as_array
from irscope.compiler.frontends.torch.reductions import summable
from irscope.compiler.frontends.torch.rules import Function, rule, rules
from irscope.compiler.frontends.torch.views import checked, vector
from irscope.ir.types import I1, I64


def _running(combine: Function, start: float) -> Function:
    return lambda x, axis, code=None: tn.scan(combine, vector(summable(x, code)), start, axis)


def _running_extreme(largest: bool) -> Function:
    def scan(x: Array, axis: int) -> tuple[Array, Array]:
        x, combine = vector(x), tn.maximum if largest else tn.minimum
        values = tn.scan(combine, x, tn.worst(x.dtype, largest=largest), axis)
        reached = tn.where(tn.equal(x, values) | tn.is_nan(x), tn.positions(x, axis), 0)
        return values, tn.scan(tn.maximum, reached, 0, axis)

    return scan


@rule("sort")
def sort(x: Array, axis: int = -1, descending: bool = False) -> tuple[Array, Array]:
    return tn.sort(vector(x), axis, descending=descending)


@rule("topk")
def top_k(x: Array, k: Size, axis: int = -1, largest: bool = True, *_: bool) -> tuple[Array, Array]:
    checked(vector(x), axis, 0, k)
    return tn.top_k(vector(x), k, axis, largest=largest)


@rule("kthvalue")
def kth_value(x: Array, k: Size, axis: int = -1, keepdims: bool = False) -> tuple[Array, ...]:
    place = checked(vector(x), axis, k - 1, 1)
    chosen = [tn.narrow(part, axis, place, 1) for part in sort(x, axis)]
    return tuple(part if keepdims else tn.squeeze(part, axis) for part in chosen)


@rule("median.dim")
def median(x: Array, axis: int, keepdims: bool = False) -> tuple[Array, ...]:
    """Return the lower of two middle elements, or a NaN if there is one."""
    middle = kth_value(x, (vector(x).shape[axis] + 1) // 2, axis, keepdims)
    greatest = tn.arg_extreme(vector(x), axis, largest=True, keepdims=keepdims)
    return tuple(tn.where(tn.is_nan(greatest[0]), *pair) for pair in zip(greatest, middle))


@rule("quantile quantile.scalar")
def quantile(x: Array, shares: Any, axis: int | None, keepdims: bool, between: str) -> Array:
    rows = tn.flatten(x) if axis is None else tn.move_axis(vector(x), axis, -1)
    ordered = tn.move_axis(sort(rows)[0], -1, 0)
    at = as_array(x.builder, shares, x.dtype) * (ordered.shape[0] - 1)
    rounding = {"lower": tn.floor, "higher": tn.ceil, "nearest": tn.round_even}.get(between)
    at = rounding(at) if rounding else at
    low, high = (tn.take(ordered, to(at).astype(I64), 0, "check") for to in (tn.floor, tn.ceil))
    part = tn.expand_dims(at - tn.floor(at), range(at.rank, low.rank))
    made = low + (high - low) * (0.5 if between == "midpoint" else part)
    made = tn.where(tn.reduce_any(tn.is_nan(rows), -1), math.nan, made)
    gone = tn.axes_of(x, axis) if keepdims and x.rank else []
    return tn.expand_dims(made, [at.rank + n for n in gone])


def _runs(flat: Array) -> tuple[Array, Array, Array]:
    """Return the value of each run of equal neighbours, each element's run, and the lengths."""
    tb = flat.builder
    at = tn.iota(tb, flat.count, I64)
    begins = (tn.equal(at, 0) | tn.not_equal(flat, tn.take(flat, at - 1, 0, "clamp"))).astype(I1)
    starts = tn.repeated_positions(begins)
    runs = tn.cumulative_sum(begins.astype(I64), 0) - 1
    lengths = tn.index_put(tb.full(starts.shape, 0, I64), [runs], tb.scalar(1, I64), tn.add)
    return tn.take(flat, starts, 0, "clamp"), runs, lengths


@rule("_unique _unique2")
def unique(x: Array, *_: bool) -> tuple[Array, ...]:
    ordered, places = sort(tn.flatten(x))
    values, runs, lengths = _runs(ordered)
    unsorted = tn.reshape(tn.index_put(runs, [places], runs), x.shape)
    return values, unsorted, lengths


@rule("unique_consecutive")
def unique_consecutive(
    x: Array, inverse: bool, counts: bool, axis: int | None
) -> tuple[Array, ...]:
    if axis is not None and x.rank > 1:
        raise tn.MismatchError("is supported only on the elements of a tensor, not on its slices")
    values, runs, lengths = _runs(tn.flatten(x))
    return values, tn.reshape(runs, x.shape), lengths


rules(
    {
        "cumsum": _running(tn.add, 0),
        "cumprod": _running(tn.multiply, 1),
        "logcumsumexp _logcumsumexp": _running(log_add_exp, -math.inf),
        "cummax": _running_extreme(largest=True),
        "cummin": _running_extreme(largest=False),
        "sort.stable": lambda x, stable, *order: sort(x, *order),
        "argsort": lambda *operands: sort(*operands)[1],
        "argsort.stable": lambda x, stable, *order: sort(x, *order)[1],
        "msort": lambda x: sort(x, 0)[0],
        "median": lambda x: median(tn.flatten(x), 0)[0],
    }
)
