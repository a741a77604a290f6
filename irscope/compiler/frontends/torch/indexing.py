"""Reading at positions that tensors give, and finding such positions."""

from collections.abc import Sequence
from typing import Any

from irscope.compiler.frontends import builder as tn
from irscope.compiler.frontends.builder import Array, MismatchError, Operand, Size
from irscope.compiler.frontends.torch.promotion import promoted, wide
from irscope.compiler.frontends.torch.rules import rule, rules
from irscope.compiler.frontends.torch.views import vector
from irscope.ir.types import I1, I32, I64

_SUM, _MEAN, _MAX = range(3)


def is_mask(index: Array | None) -> bool:
    return index is not None and index.dtype in (I1, tn.U8)


def integer_indices(x: Array, indices: Sequence[Array | None]) -> list[Array | None]:
    """Return the indices with each mask replaced by one index for each of its axes."""
    found: list[Array | None] = []
    for index in indices:
        if index is None or not is_mask(index):
            found.append(index)
            continue
        if not index.rank:
            raise MismatchError("cannot index by a mask that has no axes")
        for size, covered in zip(index.shape, x.shape[len(found) :]):
            x.builder.same_size(size, covered)
        found += tn.true_places(index)
    return found


@rule("index.Tensor")
def index(x: Array, indices: list[Array | None]) -> Array:
    return tn.index(x, integer_indices(x, indices)) if any(i is not None for i in indices) else x


@rule("_unsafe_masked_index")
def masked_index(x: Array, mask: Array, indices: list[Array | None], fill: Operand) -> Array:
    pairs = zip(indices, x.shape)
    wrapped = [None if i is None else tn.where(i < 0, i + size, i) for i, size in pairs]
    return tn.where(mask, tn.index(x, wrapped, "clamp"), fill)


@rule("gather")
def gather(x: Array, axis: int, indices: Array, sparse_grad: bool = False) -> Array:
    if 0 in indices.shape:
        return x.builder.full(indices.shape, 0, x.dtype)
    x, indices = vector(x), vector(indices)
    tn.require_no_larger(indices, x, x.axis(axis))
    return tn.take_along_axis(x, indices, axis, "check")


@rule("take_along_dim")
def take_along_dim(x: Array, indices: Array, axis: int | None = None) -> Array:
    if axis is None:
        return tn.take(tn.flatten(x), tn.flatten(indices))
    x, indices = vector(x), vector(indices)
    axis = x.axis(axis)
    shape = tn.broadcast_shapes(tn.replaced(x.shape, axis, 1), indices.shape)
    return tn.take_along_axis(x, tn.broadcast_to(indices, shape), axis)


@rule("nonzero")
def nonzero(x: Array) -> Array:
    places = tn.stack(tn.true_places(vector(x)), 1)
    return places if x.rank else tn.narrow(places, 1, 0, 0)


@rule("nonzero_static")
def nonzero_static(x: Array, size: Size, fill: int = -1) -> Array:
    flat = tn.repeated_positions(tn.flatten(x.astype(I1)), size)
    places = [tn.where(flat < x.count, at, fill) for at in tn.coordinates(flat, x.shape)]
    return tn.narrow(tn.stack(places, 1), 1, 0, x.rank)


@rule("masked_select")
def masked_select(x: Array, mask: Array) -> Array:
    x, mask = map(tn.flatten, tn.broadcast(x, mask))
    return tn.take(x, tn.repeated_positions(mask), 0, "clamp")


@rule("masked_scatter")
def masked_scatter(x: Array, mask: Array, source: Array) -> Array:
    x, mask = tn.broadcast(x, mask.astype(I1))
    if source.count == 0:
        return x
    before = tn.cumulative_sum(tn.flatten(mask).astype(I32), 0, exclusive=True)
    taken = tn.take(tn.flatten(source), tn.where(mask, tn.reshape(before, x.shape), 0), 0, "check")
    return tn.where(mask, taken, x)


@rule("repeat_interleave.self_int|self_Tensor")
def repeat_interleave(x: Array, counts: Any, axis: int | None = None, total: Any = None) -> Array:
    x, axis = (tn.flatten(x), 0) if axis is None else (x, axis)
    if not isinstance(counts, Array):
        return tn.repeat(x, counts, axis)
    counts = tn.broadcast_to(counts, [x.shape[axis]])
    return tn.take(x, repeated_positions(counts, total), axis, "clamp")


@rule("repeat_interleave.Tensor")
def repeated_positions(counts: Array, total: Size | None = None) -> Array:
    """Return each position as often as its count says. `total` must be the sum of the counts."""
    tn.elementwise(_require_natural, counts)
    if total is not None:
        is_total = tn.equal(tn.read_back(tn.reduce_sum(counts.astype(I64))), total)
        tn.require(is_total, "the counts do not add up to the size of the output", "shape")
    return tn.repeated_positions(counts, total).astype(counts.dtype)


def _require_natural(count: Array) -> Array:
    tn.require(count >= 0, "a count is negative", "shape")
    return count


@rule("searchsorted.Tensor|Scalar")
def search_sorted(
    rows: Array, values: Operand, narrow: bool, right: bool, side: Any = None, order: Any = None
) -> Array:
    rows = rows if order is None else tn.take_along_axis(rows, order, -1, "check")
    found = tn.count_before(*promoted(rows, values), inclusive=right or side == "right")
    return found.astype(I32 if narrow else I64)


@rule("isin.Tensor_Tensor|Tensor_Scalar|Scalar_Tensor")
def is_in(x: Operand, among: Operand, unique: bool = False, invert: bool = False) -> Array:
    items, choices = promoted(x, among)
    found = tn.reduce_any(tn.equal(tn.expand_dims(items, -1), tn.flatten(choices)), -1)
    return ~found if invert else found


@rule("_embedding_bag _embedding_bag_forward_only embedding_bag")
def embedding_bag(
    table: Array,
    indices: Array,
    offsets: Array,
    scale_gradient: bool = False,
    mode: int = _SUM,
    sparse: bool = False,
    weights: Array | None = None,
    has_last_offset: bool = False,
    padding: int | None = None,
) -> tuple[Array | None, ...]:
    """Pool rows by bag. The later results are for PyTorch's backward pass, and are not made."""
    tb = table.builder
    count = offsets.shape[0] - 1 if has_last_offset else offsets.shape[0]
    tn.require_in_range(offsets, indices.count + 1)
    bags = tn.count_before(offsets, tn.iota(tb, indices.count, offsets.dtype), inclusive=True) - 1
    if padding is not None and padding != -1:
        bags = tn.where(tn.equal(indices, padding), count, bags)
    rows = wide(tn.take(table, indices, 0, "check"))
    rows = rows if weights is None else rows * tn.expand_dims(wide(weights), 1)
    # One bag more takes what belongs to none.
    lowest = tn.extremes(rows.dtype)[0]
    start = tb.full([count + 1, table.shape[1]], lowest if mode == _MAX else 0, rows.dtype)
    pooled = tn.index_put(start, [bags], rows, tn.maximum if mode == _MAX else tn.add)
    if mode != _SUM:
        sizes = tn.index_put(tb.full([count + 1, 1], 0, I32), [bags], tb.scalar(1, I32), tn.add)
        mean = pooled / tn.maximum(sizes, 1).astype(rows.dtype)
        pooled = mean if mode == _MEAN else tn.where(sizes > 0, pooled, 0)
    return tn.narrow(pooled, 0, 0, count).astype(table.dtype), None, None, None


@rule("embedding_bag.padding_idx")
def padded_embedding_bag(table: Array, *operands: Any) -> tuple[Array | None, ...]:
    """Pool rows by bag, where a padding of -1 is the last row and not the absence of one."""
    padding = None if operands[-1] is None else operands[-1] % table.shape[0]
    return embedding_bag(table, *operands[:-1], padding)  # type: ignore[call-arg]


rules(
    {
        "embedding": lambda table, indices, *_: tn.take(table, indices, 0, "check"),
        "index_select": lambda x, axis, indices: tn.take(vector(x), vector(indices), axis, "check"),
        "take": lambda x, indices: tn.take(tn.flatten(x), indices),
        "nonzero_numpy where": lambda x: tn.true_places(vector(x)),
        "argwhere": nonzero,
        "bucketize.Tensor|Scalar": lambda x, edges, *flags: search_sorted(edges, x, *flags),
    }
)
