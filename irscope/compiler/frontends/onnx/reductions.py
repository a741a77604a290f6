"""Reductions and scans along axes."""

import math
from collections.abc import Callable
from functools import partial, reduce

from irscope.compiler.frontends import builder as tn
from irscope.compiler.frontends.builder import Array
from irscope.compiler.frontends.onnx.operands import (
    Integers,
    along_any,
    by_axis,
    constants,
    sizes_in,
    wide,
)
from irscope.compiler.frontends.onnx.rules import Node, rule
from irscope.compiler.frontends.onnx.shapes import without_axes
from irscope.ir.types import F64

Reduction = Callable[[Array, list[int]], Array]
"""It keeps the reduced axes, with size 1."""


def _real(x: Array) -> Array:
    return wide(x) if x.is_float else x.astype(F64)


def _plain(whole: Callable[..., Array], combine: Callable[[Array, Array], Array]) -> Reduction:
    """Return a reduction that the host computes itself if its input is a shape."""

    def apply(x: Array, axes: list[int]) -> Array:
        if x.is_integer and x.rank == len(axes) == 1 and x.items is not None and x.items.size:
            return tn.expand_dims(reduce(combine, (x.at(n) for n in range(x.items.size))), 0)
        return whole(x, axes, True)

    return apply


_sum = _plain(tn.reduce_sum, tn.add)
_REDUCTIONS: dict[str, Reduction] = {
    "Sum": _sum,
    "Prod": _plain(tn.reduce_product, tn.multiply),
    "Max": _plain(tn.reduce_max, tn.maximum),
    "Min": _plain(tn.reduce_min, tn.minimum),
    "Mean": lambda x, axes: tn.mean(x, axes, True),
    "L1": lambda x, axes: _sum(abs(x), axes),
    "L2": lambda x, axes: tn.sqrt(_sum(tn.square(_real(x)), axes)),
    "SumSquare": lambda x, axes: _sum(tn.square(wide(x)), axes),
    "LogSum": lambda x, axes: tn.log(_sum(_real(x), axes)),
    "LogSumExp": lambda x, axes: tn.log_sum_exp(_real(x), axes),
}


def _reduce(
    reduction: Reduction,
    x: Array,
    axes: Integers = None,
    *,
    keepdims: int = 1,
    noop_with_empty_axes: int = 0,
) -> Array:
    listed = sizes_in(axes) or list(range(0 if noop_with_empty_axes else x.rank))
    if (known := constants(listed)) is not None:
        made = reduction(x, tn.axes_of(x, known))
    else:
        # Each axis becomes a kept one and a reduced one, of which one has size 1.
        ones = [1] * x.rank
        kept = by_axis(x, listed, ones[: len(listed)], x.shape)
        gone = [
            tn.larger(size, 1) // tn.larger(n, 1) * tn.smaller(size, 1)
            for size, n in zip(x.shape, kept)
        ]
        pairs = tn.reshape(x, [size for pair in zip(kept, gone) for size in pair])
        made = tn.reshape(reduction(pairs, list(range(1, 2 * x.rank, 2))), kept)
    return (made if keepdims else without_axes(made, listed)).astype(x.dtype)


for _name, _reduction in _REDUCTIONS.items():
    rule(f"Reduce{_name}")(partial(_reduce, _reduction))


def _place_of_extreme(
    largest: bool, x: Array, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
) -> Array:
    last = bool(select_last_index)
    return tn.arg_extreme(x, axis, largest=largest, last=last, keepdims=bool(keepdims))[1]


rule("ArgMax")(partial(_place_of_extreme, True))
rule("ArgMin")(partial(_place_of_extreme, False))


def _hardmax(x: Array, axes: list[int]) -> Array:
    rows = tn.flatten(x, axes[0], axes[-1])
    _, place = tn.arg_extreme(rows, axes[0], largest=True, keepdims=True)
    return tn.reshape(tn.equal(tn.positions(rows, axes[0]), place).astype(x.dtype), x.shape)


def log_softmax(x: Array, axes: list[int]) -> Array:
    """Return the log-softmax, with the greatest's term kept from swamping the sum of the rest."""
    shifted = wide(x) - tn.reduce_max(wide(x), axes, True)
    is_greatest = tn.equal(shifted, 0)
    terms = [tn.where(is_greatest, 0, tn.exp(shifted)), is_greatest.astype(shifted.dtype)]
    zeros = [x.builder.scalar(0, shifted.dtype)] * 2
    rest, ties = tn.reduce(lambda a, b, c, d: [a + c, b + d], terms, zeros, axes, True)
    return (shifted - tn.log1p(rest + (ties - 1))).astype(x.dtype)


def _over_rows(function: Reduction, node: Node, x: Array, *, axis: int | None = None) -> Array:
    """Apply a function to each row, which before opset 13 is all the axes from `axis` on."""
    if node.opset < 13:
        return function(x, list(range(x.axis(1 if axis is None else axis), x.rank)))
    return function(x, [x.axis(-1 if axis is None else axis)])


rule("Softmax")(partial(_over_rows, tn.softmax))
rule("LogSoftmax")(partial(_over_rows, log_softmax))
rule("Hardmax")(partial(_over_rows, _hardmax))


def _cumulative(
    combine: Callable[[Array, Array], Array],
    initial: int,
    x: Array,
    axis: Array,
    *,
    reverse: int = 0,
    exclusive: int = 0,
) -> Array:
    scan = partial(tn.scan, combine, x, initial, reverse=bool(reverse), exclusive=bool(exclusive))
    return along_any(x, tn.to_size(axis), x.rank, scan)


rule("CumSum")(partial(_cumulative, tn.add, 0))
rule("CumProd")(partial(_cumulative, tn.multiply, 1))


@rule("LogCumSumExp")
def cumulative_log_sum_exp(x: Array, *, axis: int = 0) -> Array:
    def combine(a: Array, b: Array) -> Array:
        greater = tn.maximum(a, b)
        return tn.where(tn.is_inf(greater), greater, greater + tn.log1p(tn.exp(-abs(a - b))))

    return tn.scan(combine, x, -math.inf, axis)
