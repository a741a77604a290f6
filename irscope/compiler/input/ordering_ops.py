"""IREE's ops that work along one axis: arg_compare, scan, sort and the two top-k."""

from collections.abc import Callable, Sequence
from functools import partial

from msgspec import Struct

from irscope.compiler.generics.builder import Nest
from irscope.compiler.generics.scalar_loops import (
    either,
    fold,
    in_order,
    in_parallel,
    looped,
    only_if,
    repeat,
)
from irscope.compiler.generics.sizes import add, as_value, conform, empty, size_of, sizes_of
from irscope.compiler.input.assertions import require_shape, require_window
from irscope.compiler.input.named_ops import convert
from irscope.compiler.input.tensor_ops import element_at, window_of
from irscope.ir.core import Value
from irscope.ir.dialects import arith, memref
from irscope.ir.dialects import iree_linalg_ext as extensions
from irscope.ir.dialects.tensor import Size
from irscope.ir.patterns import PatternSet
from irscope.ir.rewriter import Rewriter
from irscope.ir.types import I1, Scalar

ORDERING_OPS = PatternSet()

_PIECE = 32

Comparator = Callable[[Sequence[Value], Sequence[Value]], Value]
"""Whether one entry, which has an element from each buffer, goes before another."""


class _Row(Struct, frozen=True):
    """One line along the axis, of each of some buffers."""

    rw: Rewriter
    buffers: Sequence[Value]
    others: Sequence[Value]
    axis: int

    def at(self, index: Size) -> list[Value]:
        return [*self.others[: self.axis], as_value(self.rw, index), *self.others[self.axis :]]

    def load(self, index: Size) -> list[Value]:
        return [self.rw(memref.Load, buffer, self.at(index)) for buffer in self.buffers]

    def store(self, index: Size, entry: Sequence[Value]) -> None:
        for buffer, value in zip(self.buffers, entry):
            self.rw.create(memref.Store, value, buffer, self.at(index))


def _split(rw: Rewriter, value: Value, axis: int) -> tuple[list[Size], Size]:
    sizes = sizes_of(rw, value)
    return sizes[:axis] + sizes[axis + 1 :], sizes[axis]


def _require_alike(rw: Rewriter, tensors: Sequence[Value], sizes: Sequence[Size | None]) -> None:
    for value in tensors:
        require_shape(rw, value, sizes)


def _less(rw: Rewriter, first: Size, second: Size) -> Value:
    return rw(arith.CmpI, as_value(rw, first), as_value(rw, second), predicate="slt")


def _strictly(op: extensions.AlongAxis, rw: Rewriter) -> Comparator:
    """Whether the body is `<` or `<=`, entries that tie do not go before each other."""

    def holds(first: Sequence[Value], second: Sequence[Value]) -> Value:
        pairs = [value for pair in zip(first, second) for value in pair]
        return rw.inline(op.body, pairs[: len(op.body.arguments)])[0]

    def precedes(first: Sequence[Value], second: Sequence[Value]) -> Value:
        backwards = rw(arith.XOrI, holds(second, first), rw.constant(1, I1))
        return rw(arith.AndI, holds(first, second), backwards)

    return precedes


@ORDERING_OPS.pattern
def lower_arg_compare(op: extensions.ArgCompare, rw: Rewriter) -> list[Value]:
    rows, length = _split(rw, op.inputs[0], op.axis)
    _require_alike(rw, op.outputs, rows)
    with Nest(rw, [*rows, length], reductions=1) as nest:
        position = (*nest.parallel[: op.axis], nest.loops[-1], *nest.parallel[op.axis :])
        entry = [nest.load(value, position) for value in op.inputs]
        if len(entry) == 1:
            index = as_value(rw, add(rw, nest.counter(len(rows)), op.index_base or 0))
            entry.append(convert(rw, index, op.outputs[1].tensor.element))
        best = [nest.accumulator(start) for start in op.outputs]
        (better,) = rw.inline(op.body, (entry[0], best[0]))
        for new, old in zip(entry, best):
            nest.store(rw(arith.Select, better, new, old), accumulator=old)
    return [conform(rw, new, old.tensor) for new, old in zip(nest.results, op.results)]


@ORDERING_OPS.pattern
def lower_scan(op: extensions.Scan, rw: Rewriter) -> list[Value]:
    (source,), (output, totals) = op.inputs, op.outputs
    rows, length = _split(rw, source, op.axis)
    require_shape(rw, output, sizes_of(rw, source))
    require_shape(rw, totals, rows)
    fresh = empty(rw, sizes_of(rw, output), output.tensor.element)
    with (
        looped(rw, "scan", [fresh, totals]) as ((sums, lasts), results),
        in_parallel(rw, rows) as others,
        only_if(rw, _less(rw, 0, length)),
    ):
        row = _Row(rw, [sums], others, op.axis)

        def step(index: Value, total: Value) -> list[Value]:
            value = element_at(rw, source, row.at(add(rw, index, 0 if op.inclusive else -1)))
            combined = rw.inline(op.body, (total, value))
            row.store(index, combined)
            return combined

        first = (
            element_at(rw, source, row.at(0)) if op.inclusive else rw(memref.Load, lasts, others)
        )
        row.store(0, [first])
        rw.create(memref.Store, *fold(rw, 1, length, [first], step), lasts, others)
    return [conform(rw, new, old.tensor) for new, old in zip(results, op.results)]


@ORDERING_OPS.pattern
def lower_sort(op: extensions.Sort, rw: Rewriter) -> list[Value]:
    return _sorted(rw, op.inputs or op.outputs, op.axis, _strictly(op, rw))


def _sorted(rw: Rewriter, tensors: Sequence[Value], axis: int, precedes: Comparator) -> list[Value]:
    """A stable merge sort from the bottom up, with a dispatch for each width of runs."""
    length = as_value(rw, size_of(rw, tensors[0], axis))
    _require_alike(rw, tensors, sizes_of(rw, tensors[0]))

    def merge(width: Value, *runs: Value) -> list[Value]:
        return [rw(arith.AddI, width, width), *_merged(rw, runs, axis, precedes, width)]

    return repeat(rw, [rw.constant(1), *tensors], lambda n, *_: _less(rw, n, length), merge)[1:]


def _merged(
    rw: Rewriter, tensors: Sequence[Value], axis: int, precedes: Comparator, width: Value
) -> list[Value]:
    """Each thread makes one piece of the result, having found by bisection where it starts."""
    rows, length = _split(rw, tensors[0], axis)
    end, piece = as_value(rw, length), rw.constant(_PIECE)
    pieces = rw(arith.CeilDivUI, end, piece)
    fresh = [conform(rw, empty(rw, sizes_of(rw, t), t.tensor.element), t.tensor) for t in tensors]
    with (
        looped(rw, "sort", fresh, in_bounds=True) as (buffers, results),
        in_parallel(rw, [*rows, pieces]) as at,
    ):
        row, one = _Row(rw, buffers, at[:-1], axis), rw.constant(1)

        def entry(index: Value) -> list[Value]:
            within = rw(arith.MinSI, index, rw(arith.SubI, end, one))
            return [element_at(rw, each, row.at(within)) for each in tensors]

        def runs_at(index: Value) -> tuple[Value, Value, Value]:
            start = rw(arith.SubI, index, rw(arith.RemUI, index, rw(arith.AddI, width, width)))
            middle = rw(arith.MinSI, rw(arith.AddI, start, width), end)
            return start, middle, rw(arith.MinSI, rw(arith.AddI, middle, width), end)

        first = rw(arith.MulI, at[-1], piece)
        start, middle, stop = runs_at(first)
        both = rw(arith.AddI, first, middle)  # what the two heads add up to

        def halve(low: Value, high: Value) -> list[Value]:
            left = rw(arith.ShRUI, rw(arith.AddI, low, high), one)
            after = rw(arith.AddI, left, one)
            too_far = precedes(entry(rw(arith.SubI, both, after)), entry(left))
            return [rw(arith.Select, too_far, low, after), rw(arith.Select, too_far, left, high)]

        def place(index: Value, left: Value, right: Value) -> list[Value]:
            start, middle, stop = runs_at(index)
            is_first = rw(arith.CmpI, index, start, predicate="eq")
            left = rw(arith.Select, is_first, start, left)
            right = rw(arith.Select, is_first, middle, right)
            heads = entry(left), entry(right)
            earlier = rw(arith.AndI, _less(rw, right, stop), precedes(heads[1], heads[0]))
            from_right = rw(arith.Select, _less(rw, left, middle), earlier, rw.constant(1, I1))
            row.store(index, [rw(arith.Select, from_right, b, a) for a, b in zip(*heads)])
            return [
                rw(arith.Select, from_right, left, rw(arith.AddI, left, one)),
                rw(arith.Select, from_right, rw(arith.AddI, right, one), right),
            ]

        bounds = rw(arith.MaxSI, start, rw(arith.SubI, both, stop)), rw(arith.MinSI, first, middle)
        left, _ = repeat(rw, bounds, partial(_less, rw), halve)
        last = rw(arith.MinSI, rw(arith.AddI, first, piece), end)
        fold(rw, first, last, [left, rw(arith.SubI, both, left)], place)
    return results


def _positions(rw: Rewriter, like: Value, axis: int, element: Scalar) -> Value:
    with Nest(rw, sizes_of(rw, like)) as nest:
        nest.store(convert(rw, nest.counter(axis), element))
    return nest.result


@ORDERING_OPS.pattern
def lower_top_k_v2(op: extensions.TopKV2, rw: Rewriter) -> list[Value]:
    tensors = list(op.inputs)
    if len(op.outputs) > len(tensors):
        tensors.append(_positions(rw, tensors[0], op.axis, op.outputs[1].tensor.element))
    ordered, sizes = _sorted(rw, tensors, op.axis, _strictly(op, rw)), sizes_of(rw, op.outputs[0])
    _require_alike(rw, op.outputs, sizes)
    require_window(rw, "read", tensors[0], [0] * len(sizes), sizes)
    return [
        conform(rw, window_of(rw, value, [0] * len(sizes), sizes), old.tensor)
        for value, old in zip(ordered, op.results)
    ]


@ORDERING_OPS.pattern
def lower_top_k(op: extensions.TopK, rw: Rewriter) -> list[Value]:
    """Each element sinks through the outputs. Of equal values, the lower index goes first."""
    (rows, length), (_, kept) = (_split(rw, v, op.axis) for v in (op.inputs[0], op.outputs[0]))
    _require_alike(rw, op.inputs, sizes_of(rw, op.inputs[0]))
    _require_alike(rw, op.outputs, [*rows[: op.axis], kept, *rows[op.axis :]])
    with looped(rw, "topk", op.outputs) as (buffers, results), in_parallel(rw, rows) as others:
        row = _Row(rw, buffers, others, op.axis)

        def compare(place: Value, value: Value, index: Value) -> list[Value]:
            held = row.load(place)
            (forwards,), (backwards,) = (
                rw.inline(op.body, pair) for pair in ((value, held[0]), (held[0], value))
            )
            tied = rw(arith.CmpI, forwards, backwards, predicate="eq")
            wins = either(rw, tied, lambda: _less(rw, index, held[1]), lambda: forwards)
            pairs = [(forwards, value, held[0]), (wins, index, held[1])]
            row.store(place, [rw(arith.Select, swaps, new, old) for swaps, new, old in pairs])
            return [rw(arith.Select, swaps, old, new) for swaps, new, old in pairs]

        with in_order(rw, [length]) as (index,):
            entry = [element_at(rw, value, row.at(index)) for value in op.inputs]
            entry += [convert(rw, index, op.outputs[1].tensor.element)]
            fold(rw, 0, kept, entry[:2], compare)
    return results
