"""Finding positions: in sorted rows, and of the elements that are true."""

from collections.abc import Sequence

from irscope.compiler.frontends.builder.arithmetic import minimum, remainder, where
from irscope.compiler.frontends.builder.array import Array
from irscope.compiler.frontends.builder.control import for_loop
from irscope.compiler.frontends.builder.indexing import to_size
from irscope.compiler.frontends.builder.loops import Access, generic_op, iota, position
from irscope.compiler.frontends.builder.ordering import cumulative_sum
from irscope.compiler.frontends.builder.reductions import reduce_sum
from irscope.compiler.frontends.builder.shapes import flatten
from irscope.compiler.frontends.builder.sizes import Size, larger
from irscope.ir.types import I1, I32, I64, INDEX


def count_before(rows: Array, values: Array, *, inclusive: bool) -> Array:
    """Return how many elements of its sorted row are less than each value, or no greater."""
    tb, size = rows.builder, rows.shape[-1]
    if size == 0:
        return tb.full(values.shape, 0, I64)
    levels = size.bit_length() if isinstance(size, int) else 31

    def search(value: Array) -> Array:
        row = [position(tb, axis) for axis in range(rows.rank - 1)]

        def halve(_: Array, count: Array, stride: Array) -> list[Array]:
            item = rows.at(*row, minimum(count + stride, size) - 1)
            is_before = ~(item > value if inclusive else item >= value)
            return [
                where((count + stride <= size) & is_before, count + stride, count),
                stride / 2,
            ]

        start = [tb.scalar(0, INDEX), tb.scalar(1 << levels - 1, INDEX)]
        return for_loop(tb, levels, start, halve)[0].astype(I64)

    return generic_op(tb, values.shape, [Access.along(values, range(values.rank))], search)[0]


def repeated_positions(counts: Array, total: Size | None = None) -> Array:
    """Return each position of a vector, as many times as its count says."""
    counts = counts.astype(I32)
    if total is None:
        total = to_size(reduce_sum(counts), natural=True)
    ends = cumulative_sum(counts, 0)
    return count_before(ends, iota(counts.builder, total, I32), inclusive=True)


def coordinates(flat: Array, shape: Sequence[Size]) -> list[Array]:
    found = []
    for size in shape[:0:-1]:
        found.append(remainder(flat, larger(size, 1)))
        flat = flat / larger(size, 1)
    return [flat, *found[::-1]]


def true_places(mask: Array) -> list[Array]:
    """Return, for each axis, where along it the true elements are."""
    return coordinates(repeated_positions(flatten(mask.astype(I1))), mask.shape)
