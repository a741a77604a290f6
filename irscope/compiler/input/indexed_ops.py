"""The gathers and scatters of IREE and of the `tensor` dialect."""

from collections.abc import Sequence
from contextlib import nullcontext

from irscope.compiler.generics.builder import GenericBuilder
from irscope.compiler.generics.scalar_loops import either, in_order, in_parallel, looped, only_if
from irscope.compiler.generics.sizes import add, as_value, conform, sizes_of
from irscope.compiler.input.assertions import checked_cast, require_element
from irscope.compiler.input.named_ops import convert
from irscope.ir.core import Value
from irscope.ir.dialects import arith, memref, tensor
from irscope.ir.dialects import iree_linalg_ext as extensions
from irscope.ir.dialects.tensor import Size
from irscope.ir.patterns import PatternSet
from irscope.ir.rewriter import Rewriter
from irscope.ir.types import I1, INDEX

INDEXED_OPS = PatternSet()


def _read(rw: Rewriter, source: Value, position: Sequence[Size]) -> Value:
    require_element(rw, "read", source, position)
    return rw(tensor.Extract, source, [as_value(rw, index) for index in position])


def _batch_rank(op: extensions.Indexed, whole: Value, slices: Value) -> int:
    """Return the number of batch axes. A lone coordinate may have no axis of its own."""
    indices, depth = op.inputs[1].tensor, len(op.axes)
    rank = slices.tensor.rank - whole.tensor.rank + depth
    if rank == indices.rank and depth == 1:
        return rank
    return indices.rank - 1


def _position(
    op: extensions.Indexed, rw: Rewriter, rank: int, batch: Sequence[Value], within: Sequence[Value]
) -> list[Value]:
    """Return where in the whole tensor the element `within` the slice `batch` is."""
    indices = op.inputs[1]
    position: list[Size] = [*[0] * (rank - len(within)), *within]
    for number, axis in enumerate(op.axes):
        where: list[Size] = [*batch, number]
        start = convert(rw, _read(rw, indices, where[: indices.tensor.rank]), INDEX)
        position[axis] = add(rw, position[axis], start)
    return [as_value(rw, index) for index in position]


def _is_enabled(op: extensions.Indexed, rw: Rewriter, batch: Sequence[Value]) -> Value | None:
    return convert(rw, _read(rw, op.inputs[2], batch), I1) if op.inputs[2:] else None


@INDEXED_OPS.pattern
def lower_gather(op: extensions.Gather, rw: Rewriter) -> Value:
    source, (output,) = op.inputs[0], op.outputs
    split = _batch_rank(op, source, output)
    with GenericBuilder(rw, sizes_of(rw, output)) as generic:
        batch, within = generic.counters()[:split], generic.counters()[split:]

        def fetch() -> Value:
            return _read(rw, source, _position(op, rw, source.tensor.rank, batch, within))

        if enabled := _is_enabled(op, rw, batch):
            generic.store(either(rw, enabled, fetch, lambda: generic.load(output, generic.loops)))
        else:
            generic.store(fetch())
    return conform(rw, generic.result, output.tensor)


@INDEXED_OPS.pattern
def lower_scatter(op: extensions.Scatter, rw: Rewriter) -> list[Value]:
    updates, (target,) = op.inputs[0], op.outputs
    sizes, split = sizes_of(rw, updates), _batch_rank(op, target, updates)
    # Updates that may meet are made in order. They cannot along an axis that no index moves.
    free = target.tensor.rank - len(op.axes)
    serial = 0 if op.unique_indices else max(split, len(sizes) - free)
    with (
        looped(rw, "scatter", [target]) as ((buffer,), results),
        in_parallel(rw, sizes[serial:]) as inner,
        in_order(rw, sizes[:serial]) as outer,
    ):
        counters = outer + inner
        enabled = _is_enabled(op, rw, counters[:split])
        with only_if(rw, enabled) if enabled else nullcontext():
            position = _position(op, rw, target.tensor.rank, counters[:split], counters[split:])
            require_element(rw, "write", target, position)
            pair = _read(rw, updates, counters), rw(memref.Load, buffer, position)
            rw.create(memref.Store, *rw.inline(op.body, pair), buffer, position)
    return results


@INDEXED_OPS.pattern
def lower_map_load(op: extensions.MapLoad, rw: Rewriter) -> Value:
    with GenericBuilder(rw, sizes_of(rw, op.target)) as generic:
        *position, padding = rw.inline(op.body, generic.counters())
        inside = rw.constant(1, I1)
        for index, size in zip(position, sizes_of(rw, op.source)):
            within = rw(arith.CmpI, index, as_value(rw, size), predicate="ult")
            inside = rw(arith.AndI, inside, within)
        generic.store(either(rw, inside, lambda: _read(rw, op.source, position), lambda: padding))
    return conform(rw, generic.result, op.output.tensor)


@INDEXED_OPS.pattern
def lower_map_store(op: extensions.MapStore, rw: Rewriter) -> list[Value]:
    sizes = sizes_of(rw, op.source)
    with looped(rw, "scatter", [op.target]) as (buffers, results), in_parallel(rw, sizes) as at:
        *position, enabled = rw.inline(op.body, at)
        with only_if(rw, enabled):
            require_element(rw, "write", op.target, position)
            rw.create(memref.Store, _read(rw, op.source, at), *buffers, position)
    return results


def _point(op: tensor.AtPoints, rw: Rewriter, rank: int, counters: list[Value]) -> list[Value]:
    """Return where in the whole tensor an element of the slices is. Picked axes may be kept."""
    split = op.indices.tensor.rank - 1
    batch, position = counters[:split], counters[split:]
    keeps_axes = len(position) == rank
    for number, axis in enumerate(op.axes):
        start = convert(rw, _read(rw, op.indices, [*batch, number]), INDEX)
        if keeps_axes:
            position[axis] = start
        else:
            position.insert(axis, start)
    return position


@INDEXED_OPS.pattern
def lower_tensor_gather(op: tensor.Gather, rw: Rewriter) -> Value:
    batch, whole = sizes_of(rw, op.indices)[:-1], sizes_of(rw, op.source)
    within = [size for axis, size in enumerate(whole) if axis not in op.axes]
    if len(batch) + len(within) < op.output.tensor.rank:
        within = [1 if axis in op.axes else size for axis, size in enumerate(whole)]
    with GenericBuilder(rw, [*batch, *within]) as generic:
        generic.store(_read(rw, op.source, _point(op, rw, len(whole), generic.counters())))
    return checked_cast(rw, generic.result, op.output.tensor)


@INDEXED_OPS.pattern
def lower_tensor_scatter(op: tensor.Scatter, rw: Rewriter) -> list[Value]:
    """Write all points at once, since MLIR leaves the result undefined if they repeat."""
    sizes = sizes_of(rw, op.source)
    with looped(rw, "scatter", [op.target]) as (buffers, results), in_parallel(rw, sizes) as at:
        position = _point(op, rw, op.target.tensor.rank, at)
        require_element(rw, "write", op.target, position)
        rw.create(memref.Store, _read(rw, op.source, at), *buffers, position)
    return results
