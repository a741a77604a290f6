"""`linalg.pack` and `linalg.unpack`, as a pad or a slice, a reshape and a transpose."""

from collections.abc import Sequence

from irscope.compiler.generics.builder import GenericBuilder
from irscope.compiler.generics.sizes import (
    add,
    as_value,
    conform,
    known,
    multiply,
    reshape,
    same_size,
    sizes_of,
)
from irscope.compiler.input.assertions import compare, require_equal, require_shape
from irscope.compiler.input.tensor_ops import pad, window_of
from irscope.ir.core import Value
from irscope.ir.dialects import arith, cf
from irscope.ir.dialects.linalg import packing
from irscope.ir.dialects.tensor import Size
from irscope.ir.patterns import PatternSet
from irscope.ir.rewriter import Rewriter

PACKING_OPS = PatternSet()


def _parts(op: packing.Tiling, rank: int) -> list[list[int]]:
    """Return, for each axis of the plain tensor, the packed axes that it is cut into."""
    outer = list(op.outer_order or range(rank))
    parts = [[outer.index(axis)] for axis in range(rank)]
    for number, axis in enumerate(op.tiled_axes):
        parts[axis].append(rank + number)
    return parts


def _transposed(rw: Rewriter, source: Value, order: Sequence[int]) -> Value:
    sizes = sizes_of(rw, source)
    with GenericBuilder(rw, [sizes[axis] for axis in order]) as generic:
        generic.store(
            generic.load(source, [generic.loops[order.index(n)] for n in range(len(order))])
        )
    return generic.result


def _packed_sizes(rw: Rewriter, op: packing.Tiling, packed: Value) -> list[Size]:
    sizes = sizes_of(rw, packed)
    sizes = sizes[: len(sizes) - len(op.tiles)] + [known(tile) for tile in op.tiles]
    require_shape(rw, packed, sizes)
    return sizes


def _require_room(rw: Rewriter, plain: Value, tiled: Sequence[Size], *, is_exact: bool) -> None:
    """Assert that the tiles hold each axis of the plain tensor, with or without room to spare."""
    for axis, (size, room) in enumerate(zip(sizes_of(rw, plain), tiled)):
        message = f"axis {axis} of a {plain.type} does not fit its tiles"
        if is_exact:
            require_equal(rw, size, room, message, "shape")
        else:
            fits = compare(rw, size, "sle", room)
            rw.create(cf.Assert, fits, message=message, check="shape")


@PACKING_OPS.pattern
def lower_pack(op: packing.Pack, rw: Rewriter) -> Value:
    source, sizes = op.source, _packed_sizes(rw, op, op.target)
    parts = _parts(op, source.tensor.rank)
    wanted = [multiply(rw, *(sizes[axis] for axis in part)) for part in parts]
    _require_room(rw, source, wanted, is_exact=not op.padding)
    if padding := op.padding:
        high = [_excess(rw, *pair) for pair in zip(wanted, sizes_of(rw, source))]
        source = pad(rw, source, [0] * len(high), high, lambda _: padding)
    order = [axis for part in parts for axis in part]
    tiles = reshape(rw, source, [sizes[axis] for axis in order])
    packed = _transposed(rw, tiles, [order.index(axis) for axis in range(len(order))])
    return conform(rw, packed, op.output.tensor)


def _excess(rw: Rewriter, size: Size, over: Size) -> Size:
    if same_size(size, over):
        return 0
    return (
        add(rw, size, -over) if isinstance(over, int) else rw(arith.SubI, as_value(rw, size), over)
    )


@PACKING_OPS.pattern
def lower_unpack(op: packing.Unpack, rw: Rewriter) -> Value:
    sizes, parts = _packed_sizes(rw, op, op.source), _parts(op, op.target.tensor.rank)
    tiles = _transposed(rw, reshape(rw, op.source, sizes), [n for part in parts for n in part])
    padded = reshape(rw, tiles, [multiply(rw, *(sizes[axis] for axis in part)) for part in parts])
    _require_room(rw, op.target, sizes_of(rw, padded), is_exact=False)
    plain = window_of(rw, padded, [0] * len(parts), sizes_of(rw, op.target))
    return conform(rw, plain, op.output.tensor)
