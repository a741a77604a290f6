"""The top k, and unique elements."""

from collections.abc import Sequence

from irscope.compiler.frontends import builder as tn
from irscope.compiler.frontends.builder import Array
from irscope.compiler.frontends.onnx.rules import rule
from irscope.ir.types import I1, I64, INDEX


@rule("TopK")
def top_k(
    x: Array, k: Array | int, *, axis: int = -1, largest: int = 1, sorted: int = 1
) -> tuple[Array, Array]:
    count = k if isinstance(k, int) else tn.to_size(k, natural=True)
    fits = tn.is_within(x.builder.scalar(count, I64), x.shape[axis] + 1)
    tn.require(fits, "TopK asks for more elements than there are")
    return tn.top_k(x, count, axis, largest=bool(largest))


def _order_of(rows: Array) -> Array:
    """Return the stable order of the rows, by the first column that differs."""
    tb, width = rows.builder, rows.shape[1]

    def precedes(first: Sequence[Array], second: Sequence[Array]) -> Array:
        def step(counter: Array, is_less: Array) -> list[Array]:
            a, b = (rows.at(row[0].astype(INDEX), width - 1 - counter) for row in (first, second))
            return [tn.where(tn.equal(a, b), is_less, a < b)]

        return tn.for_loop(tb, width, [tb.scalar(0, I1)], step)[0]

    return tn.sort_by(precedes, [tn.iota(tb, rows.shape[0], I64)], 0)[0]


@rule("Unique")
def unique(x: Array, *, axis: int | None = None, sorted: int = 1) -> tuple[Array, ...]:
    """Return the unique slices, their first places, each element's slice, and their counts."""
    tb, x, axis = x.builder, tn.flatten(x) if axis is None else x, axis or 0
    rows = tn.move_axis(x, axis, 0)
    rows = tn.reshape(rows, [rows.shape[0], tn.product(rows.shape[1:])])
    order, at = _order_of(rows), tn.iota(tb, rows.shape[0], I64)
    ordered = tn.take(rows, order, 0, "clamp")
    differs = tn.reduce_any(tn.not_equal(ordered, tn.take(ordered, at - 1, 0, "clamp")), 1)
    begins = differs | tn.equal(at, 0)
    starts, groups = tn.repeated_positions(begins), tn.cumulative_sum(begins.astype(I64), 0) - 1
    firsts = tn.take(order, starts, 0, "clamp")
    counts = tn.count_before(groups, tn.positions(starts, 0), inclusive=True) - starts
    inverse = tn.put_along_axis(at, order, groups, 0)
    if not sorted:
        firsts, moves = tn.sort(firsts)
        counts, inverse = tn.take(counts, moves), tn.take(tn.sort(moves)[1], inverse)
    return tn.take(x, firsts, axis, "clamp"), firsts, inverse, counts
