"""Gathers and scatters."""

from collections.abc import Callable

import numpy as np

from irscope.compiler.frontends import builder as tn
from irscope.compiler.frontends.builder import Array, MismatchError
from irscope.compiler.frontends.onnx.operands import constants
from irscope.compiler.frontends.onnx.rules import Node, chosen, one_of, rule
from irscope.ir.core import Value
from irscope.ir.types import I1, I64

_COMBINERS = {"none": None, "add": tn.add, "mul": tn.multiply, "max": tn.maximum, "min": tn.minimum}


@rule("Gather")
def gather(x: Array, indices: Array, *, axis: int = 0) -> Array:
    axis = x.axis(axis)
    size, table, places = x.shape[axis], x.items, indices.items
    known = None if places is None else constants(list(places.flat))
    if not known or not isinstance(size, int):
        return tn.take(x, indices, axis)
    if not all(-size <= place < size for place in known):
        raise MismatchError(f"has an index that is not within axis {axis} of {x.type}")
    shape = tn.replaced(x.shape, axis, *indices.shape)
    if table is not None:
        return tn.reshape(x.builder.table(np.take(table, known, axis), x.dtype), shape)
    if len(known) == 1:
        return tn.reshape(tn.narrow(x, axis, known[0] % size, 1), shape)
    return tn.take(x, indices, axis)


@rule("GatherElements")
def gather_elements(x: Array, indices: Array, *, axis: int = 0) -> Array:
    tn.require_no_larger(indices, x, x.axis(axis))
    return tn.take_along_axis(x, indices, axis)


def _columns(indices: Array) -> list[Array]:
    if not isinstance(count := indices.shape[-1], int):
        raise MismatchError(f"needs a static size on the last axis of {indices.type}")
    return [tn.select(indices, -1, n) for n in range(count)]


@rule("GatherND")
def gather_points(x: Array, indices: Array, *, batch_dims: int = 0) -> Array:
    columns = _columns(indices)
    batch = [tn.positions(columns[0], axis) for axis in range(batch_dims)]
    return tn.index(x, [*batch, *columns])


def _scattered(put: Callable[..., Array], x: Array, updates: Array, reduction: str) -> Array:
    if reduction != "mean":
        return put(x, updates, chosen(reduction, _COMBINERS))
    inner = I64 if x.is_integer else tn.widened(x.dtype)
    totals = put(x.astype(inner), updates.astype(inner), tn.add)
    counts = put(*(x.builder.full(each.shape, 1, inner) for each in (x, updates)), tn.add)
    return (totals // counts if x.is_integer else totals / counts).astype(x.dtype)


@rule("ScatterElements Scatter")
def scatter_elements(
    x: Array, indices: Array, updates: Array, *, axis: int = 0, reduction: str = "none"
) -> Array:
    tn.require_no_larger(indices, x, x.axis(axis))
    updates = tn.broadcast_to(updates, indices.shape)
    return _scattered(
        lambda a, b, combine: tn.put_along_axis(a, indices, b, axis, combine), x, updates, reduction
    )


@rule("ScatterND")
def scatter_points(x: Array, indices: Array, updates: Array, *, reduction: str = "none") -> Array:
    return _scattered(
        lambda a, b, combine: tn.index_put(a, _columns(indices), b, combine), x, updates, reduction
    )


@rule("TensorScatter")
def update_cache(
    cache: Array,
    update: Array,
    starts: Array | None = None,
    *,
    axis: int = -2,
    mode: str = "linear",
) -> Array:
    places = tn.positions(update, axis)
    if starts is not None:
        places += tn.expand_dims(starts, range(1, update.rank))
    if one_of(mode, "linear circular") == "circular":
        places %= cache.shape[axis]
    tn.require_no_larger(places, cache, cache.axis(axis))
    return tn.put_along_axis(cache, places, update, axis, bounds="check")


@rule("NonZero")
def non_zero(node: Node, x: Array) -> Array:
    """Lower `NonZero` once for each mask, though exporters repeat it for each use."""
    key = x.parts[0] if isinstance(x.parts[0], Value) else x, x.shape, x.reads
    places = node.tb.once(key, lambda: tn.stack(tn.true_places(x if x.rank else tn.flatten(x))))
    return places if x.rank else tn.narrow(places, 0, 0, 0)


@rule("Compress")
def compress(x: Array, condition: Array, *, axis: int | None = None) -> Array:
    places = tn.repeated_positions(condition.astype(I1))
    return tn.take(tn.flatten(x) if axis is None else x, places, axis or 0, "check")


@rule("OneHot")
def one_hot(indices: Array, depth: Array, values: Array, *, axis: int = -1) -> Array:
    count = tn.to_size(depth.astype(I64), natural=True)
    hot = tn.expand_dims(indices.astype(I64), -1)
    is_hot = tn.equal(tn.where(hot < 0, hot + count, hot), tn.iota(hot.builder, count, I64))
    made = tn.where(is_hot, tn.select(values, 0, 1), tn.select(values, 0, 0))
    return tn.move_axis(made, -1, axis)
