"""Writing into a copy of a tensor: at a window, or at positions that tensors give."""

from collections.abc import Callable
from typing import Any

from irscope.compiler.frontends import builder as tn
from irscope.compiler.frontends.builder import Array, MismatchError, Operand, Size
from irscope.compiler.frontends.torch import views
from irscope.compiler.frontends.torch.indexing import integer_indices, is_mask
from irscope.compiler.frontends.torch.promotion import as_array, floating
from irscope.compiler.frontends.torch.rules import Function, rule, rules
from irscope.compiler.frontends.torch.views import flat_positions, vector
from irscope.ir.types import F32, F64, I1, I32, I64


@rule("slice_scatter")
def slice_scatter(
    x: Array, part: Array, axis: int = 0, start: Any = None, stop: Any = None, step: Size = 1
) -> Array:
    axis = x.axis(axis)
    first, count = tn.slice_bounds(x.shape[axis], start, stop, step)
    part = tn.broadcast_to(part.astype(x.dtype), tn.replaced(x.shape, axis, count))
    starts, steps = tn.replaced([0] * x.rank, axis, first), tn.replaced([1] * x.rank, axis, step)
    return tn.update(x, part, starts, steps)


@rule("select_scatter")
def select_scatter(x: Array, part: Array, axis: int, position: Size) -> Array:
    axis = x.axis(axis)
    starts = tn.replaced([0] * x.rank, axis, views.checked(x, axis, position, 1))
    part = tn.broadcast_to(part.astype(x.dtype), tn.replaced(x.shape, axis))
    return tn.update(x, tn.expand_dims(part, axis), starts)


def put_back(x: Array, part: Array, view: Callable[[Array], Array], combine: Any = None) -> Array:
    """Return `x` with `part` written to the elements that `view` would choose from it."""
    places = view(flat_positions(x, I32))
    made = tn.index_put(tn.flatten(x), [places], part.astype(x.dtype), combine, "clamp")
    return tn.reshape(made, x.shape)


@rule("index_put _index_put_impl")
def index_put(x: Array, indices: list[Any], values: Array, adds: bool = False, *_: Any) -> Array:
    values, given = values.astype(x.dtype), [i for i in indices if i is not None]
    if len(given) == 1 and is_mask(mask := given[0]):
        first = next(axis for axis, index in enumerate(indices) if index is not None)
        behind = x.rank - first - mask.rank
        if set(values.shape[: max(values.rank - behind, 0)]) <= {1}:
            # Every chosen place gets the same, so the places need not be listed.
            values = tn.squeeze(values, range(max(values.rank - behind, 0)))
            mask = tn.expand_dims(mask.astype(I1), range(-behind, 0))
            return tn.where(mask, x + values if adds else values, x)
    places = integer_indices(x, indices)
    rank = x.rank + max(i.rank for i in places if i is not None)
    rank -= sum(i is not None for i in places)
    values = tn.squeeze(values, range(max(values.rank - rank, 0)))
    return tn.index_put(x, places, values, tn.add if adds else None)


@rule("_unsafe_masked_index_put_accumulate")
def add_where(x: Array, mask: Array, indices: list[Array | None], values: Array) -> Array:
    """Add values at indices where the mask is true. Elsewhere an index may be anything."""
    if x.count == 0:
        return x
    clamped = [None if i is None else tn.clamp(i, -n, n - 1) for i, n in zip(indices, x.shape)]
    return index_put(x, clamped, tn.where(mask, values, 0), adds=True)


Put = Callable[[Array, Array, Any], Array]
"""From a target, updates and how to combine them, to the new target."""


def _reduced(put: Put, x: Array, updates: Array, how: str | None, include_self: bool) -> Array:
    if how is None:
        return put(x, updates, None)
    tb, (least, greatest) = x.builder, tn.extremes(tn.real_type(x.dtype))
    reducers: dict[str, tuple[Function, float]] = {
        **dict.fromkeys(("sum", "add", "mean"), (tn.add, 0)),
        **dict.fromkeys(("prod", "multiply"), (tn.multiply, 1)),
        "amax": (tn.maximum, least),
        "amin": (tn.minimum, greatest),
    }
    if how not in reducers:
        raise MismatchError(f"has the unknown reduction {how!r}")
    combine, neutral = reducers[how]
    start = x if include_self else put(x, tb.full(updates.shape, neutral, x.dtype), None)
    made = put(start, updates, combine)
    if how != "mean":
        return made
    counts = put(tb.full(x.shape, include_self, I32), tb.full(updates.shape, 1, I32), tn.add)
    divisor = tn.maximum(counts, 1).astype(x.dtype)
    return made // divisor if x.is_integer else made / divisor


@rule("scatter.src|value|reduce|value_reduce scatter_reduce.two")
def scatter(
    x: Array, axis: int, indices: Array, source: Any, how: Any = None, include_self: bool = True
) -> Array:
    if 0 in indices.shape:
        return x
    x, indices, source = vector(x), vector(indices), as_array(x.builder, source, x.dtype)
    source = source if source.rank else tn.broadcast_to(source, indices.shape)
    tn.require_no_larger(indices, source)
    tn.require_no_larger(indices, x, x.axis(axis))

    def put(target: Array, updates: Array, combine: Any) -> Array:
        return tn.put_along_axis(target, indices, updates, axis, combine, "check")

    return _reduced(put, x, source, how, include_self)


@rule("index_fill.int_Scalar|int_Tensor")
def index_fill(x: Array, axis: int, indices: Array, value: Any) -> Array:
    """Fill slices. Unlike its relatives, this op takes indices that count from the end."""
    x = vector(x)
    places = [*[None] * x.axis(axis), vector(indices)]
    return tn.index_put(x, places, as_array(x.builder, value, x.dtype))


@rule("index_copy index_reduce")
def put_slices(
    x: Array, axis: int, indices: Array, source: Any, how: Any = None, include_self: bool = True
) -> Array:
    x = vector(x)
    places = [*[None] * x.axis(axis), vector(indices)]

    def put(target: Array, updates: Array, combine: Any) -> Array:
        return tn.index_put(target, places, updates, combine, "check")

    return _reduced(put, x, as_array(x.builder, source, x.dtype), how, include_self)


@rule("index_add")
def index_add(x: Array, axis: int, indices: Array, source: Array, alpha: Operand = 1) -> Array:
    scaled = source if alpha == 1 else source * as_array(x.builder, alpha, source.dtype)
    return put_slices(x, axis, indices, scaled, "sum")


@rule("put")
def put(x: Array, indices: Array, source: Array, adds: bool = False) -> Array:
    made = index_put(tn.flatten(x), [tn.flatten(indices)], tn.flatten(source), adds)
    return tn.reshape(made, x.shape)


@rule("bincount")
def bincount(x: Array, weights: Array | None = None, least_bins: Size = 0) -> Array:
    tb = x.builder
    greatest = tn.to_size(tn.accumulate(tn.maximum, x.astype(I64), -1, None))
    if weights is None:
        weights = tb.scalar(1, I64)
    elif weights.dtype is not F32:
        weights = weights.astype(F64)
    bins = tb.full([tn.larger(greatest + 1, least_bins)], 0, weights.dtype)
    return tn.index_put(bins, [x], weights, tn.add, "check")


@rule("histc")
def histogram(x: Array, bins: int = 100, least: Any = 0, greatest: Any = 0) -> Array:
    tb, values = x.builder, tn.flatten(x).astype(tn.widened(floating(x.dtype)))
    low, high = (as_array(tb, bound, values.dtype) for bound in (least, greatest))
    if least == greatest and values.count != 0:
        low, high = tn.reduce_min(values), tn.reduce_max(values)
    spare = tn.equal(low, high).astype(values.dtype)
    low, high = low - spare, high + spare
    chosen = tn.minimum(((values - low) * bins / (high - low)).astype(I32), bins - 1)
    counted = ((values >= low) & (values <= high)).astype(I32)
    return tn.index_put(tb.full([bins], 0, I32), [chosen], counted, tn.add, "clamp").astype(x.dtype)


rules(
    {
        "scatter_add": lambda x, axis, indices, source: scatter(x, axis, indices, source, "sum"),
        "diagonal_scatter": lambda x, part, *where: put_back(
            x, part, lambda places: views.diagonal(places, *where)
        ),
        "as_strided_scatter": lambda x, part, shape, strides, offset: put_back(
            x, part, lambda places: views.strided(places, shape, strides, offset or 0)
        ),
    }
)
