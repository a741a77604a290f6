"""IREE's `arg_compare` and `topk`, in which what the outputs hold competes with the input."""

from collections.abc import Sequence

from msgspec import Struct

from irscope.compiler.generics.builder import GenericBuilder
from irscope.compiler.generics.scalar_loops import (
    either,
    fold,
    in_order,
    in_parallel,
    looped,
)
from irscope.compiler.generics.sizes import add, as_value, conform, sizes_of
from irscope.compiler.input.assertions import require_shape
from irscope.compiler.input.named_ops import convert
from irscope.compiler.input.tensor_ops import element_at
from irscope.ir.core import Value
from irscope.ir.dialects import arith, memref
from irscope.ir.dialects import iree_linalg_ext as extensions
from irscope.ir.dialects.tensor import Size
from irscope.ir.patterns import PatternSet
from irscope.ir.rewriter import Rewriter

ORDERING_OPS = PatternSet()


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


@ORDERING_OPS.pattern
def lower_arg_compare(op: extensions.ArgCompare, rw: Rewriter) -> list[Value]:
    rows, length = _split(rw, op.inputs[0], op.axis)
    _require_alike(rw, op.outputs, rows)
    with GenericBuilder(rw, [*rows, length], reductions=1) as generic:
        position = (*generic.parallel[: op.axis], generic.loops[-1], *generic.parallel[op.axis :])
        entry = [generic.load(value, position) for value in op.inputs]
        if len(entry) == 1:
            index = as_value(rw, add(rw, generic.counter(len(rows)), op.index_base or 0))
            entry.append(convert(rw, index, op.outputs[1].tensor.element))
        best = [generic.accumulator(start) for start in op.outputs]
        (better,) = rw.inline(op.body, (entry[0], best[0]))
        for new, old in zip(entry, best):
            generic.store(rw(arith.Select, better, new, old), accumulator=old)
    return [conform(rw, new, old.tensor) for new, old in zip(generic.results, op.results)]


@ORDERING_OPS.pattern
def lower_top_k(op: extensions.TopK, rw: Rewriter) -> list[Value]:
    """Sink each element through the outputs. Of equal values, the lower index goes first."""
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
