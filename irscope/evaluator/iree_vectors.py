"""MLIR's vectors of any rank, as IREE's kernels have them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from irscope.compiler.cleanup.evaluation import as_real, as_unsigned, stored
from irscope.evaluator.frame import Frame, OutOfBounds, unevaluable
from irscope.evaluator.iree_kernels import kernel_rule, shape_of
from irscope.evaluator.vectors import COMBINERS
from irscope.ir.affine import AffineMap
from irscope.ir.dialects.codegen import KernelOp
from irscope.ir.elements import Array
from irscope.ir.numbers import numpy_type
from irscope.ir.types import element_of

_EVERY_LANE = np.asarray(True)


def _window(op: KernelOp, listed: Sequence[list[int]], *keys: str) -> Sequence[list[int]]:
    """Return the lists of a strided slice, which older releases print as attributes."""
    return listed[: len(keys)] or [[each.value for each in op.attributes[key]] for key in keys]


def _kind(op: KernelOp) -> str:
    kind = op.attributes.get("kind", "add")
    return str(getattr(kind, "parameters", kind))


def _lanes(
    op: KernelOp, whole: Array, start: Sequence[int], shape: Sequence[int], mask: Array
) -> tuple[list[Array], Array]:
    """Return the position of each lane of a transfer, and which lanes are to be moved.

    A mask has one axis for each axis of `whole` that the vector runs along, in that order.
    """
    order: AffineMap | None = op.attributes.get("permutation_map")
    axes: Sequence[int | None] = range(whole.ndim - len(shape), whole.ndim)
    if order:
        axes = [next(iter(each.dims), None) for each in order.results]
    along = sorted((axis, lane) for lane, axis in enumerate(axes) if axis is not None)
    position: list[Any] = list(start)
    for axis, lane in along:
        position[axis] = position[axis] + np.indices(shape, sparse=True)[lane]
    if mask.ndim and along:
        counters = np.indices(shape, sparse=True)
        mask = mask[tuple(counters[lane] for _, lane in along)]
    *position, active = np.broadcast_arrays(*position, np.broadcast_to(mask, shape))
    return position, active


def _inside(whole: Array, position: Sequence[Array]) -> Array:
    inside = _EVERY_LANE
    for index, size in zip(position, whole.shape):
        inside = inside & (index >= 0) & (index < size)
    return inside


def _gathered(whole: Array, position: Sequence[Array], active: Array, otherwise: Any) -> Array:
    """Return the lanes. To read past the end is no fault here, since the value may go unused."""
    active = active & _inside(whole, position)
    made = np.array(np.broadcast_to(otherwise, active.shape), whole.dtype)
    made[active] = whole[tuple(index[active] for index in position)]
    return made


def _scatter(
    op: KernelOp, value: Array, whole: Array, position: Sequence[Array], active: Array
) -> None:
    """Write the lanes. Only along an axis that is not `in_bounds` may some lie outside."""
    may_overhang = op.known_as == "vector.transfer_write" and not all(
        op.attributes.get("in_bounds", [False] * value.ndim)
    )
    for axis, (index, size) in enumerate(zip(position, whole.shape)):
        outside = index[active & ((index < 0) | (index >= size))]
        if outside.size and not may_overhang:
            raise OutOfBounds(op, int(outside[0]), axis, whole.shape)
    active = active & _inside(whole, position)
    if whole.ndim:
        whole[tuple(index[active] for index in position)] = value[active]
    elif active.all():
        whole[...] = value


@kernel_rule("vector.transfer_read")
def _read(
    frame: Frame,
    op: KernelOp,
    whole: Array,
    start: list[int],
    padding: Any = 0,
    mask: Array = _EVERY_LANE,
) -> Array:
    return _gathered(whole, *_lanes(op, whole, start, shape_of(op), mask), padding)


@kernel_rule("vector.load", "vector.maskedload")
def _load(
    frame: Frame,
    op: KernelOp,
    whole: Array,
    start: list[int],
    mask: Array = _EVERY_LANE,
    otherwise: Any = 0,
) -> Array:
    """Return the lanes. As in a gather, which is lowered to this, they may lie past their row."""
    if len(shape := shape_of(op)) != 1:
        return _read(frame, op, whole, start, otherwise, mask)
    mask = np.broadcast_to(mask, shape)
    return _gather(frame, op, whole, start, [np.arange(shape[0])], mask, otherwise)


@kernel_rule("vector.transfer_write", "vector.store")
def _write(
    frame: Frame,
    op: KernelOp,
    value: Array,
    whole: Array,
    start: list[int],
    mask: Array = _EVERY_LANE,
) -> Array:
    target = whole.copy() if op.results else whole
    _scatter(op, value, target, *_lanes(op, whole, start, value.shape, mask))
    return target


@kernel_rule("vector.maskedstore")
def _masked_store(
    frame: Frame, op: KernelOp, whole: Array, start: list[int], mask: Array, value: Array
) -> None:
    _write(frame, op, value, whole, start, mask)


@kernel_rule("vector.gather")
def _gather(
    frame: Frame,
    op: KernelOp,
    whole: Array,
    start: list[int],
    offsets: list[Array],
    mask: Array,
    otherwise: Array,
) -> Array:
    """Return the lanes, whose offsets count elements in memory from the position `start`."""
    if whole.flags.c_contiguous:
        strides = (math.prod(whole.shape[axis + 1 :]) for axis in range(whole.ndim))
        start = [sum(index * stride for index, stride in zip(start, strides))]
        whole = whole.reshape(-1)
    position = np.broadcast_arrays(*start[:-1], start[-1] + offsets[0].astype(np.int64))
    if (mask & ~_inside(whole, position)).any():
        unevaluable(op, " outside the view that it is given")
    return _gathered(whole, position, mask, otherwise)


def _widened(op: KernelOp, *arrays: Array) -> list[Array]:
    """Return the operands as the numbers that the op combines."""
    read = as_unsigned if _kind(op).endswith("ui") else as_real
    elements = (element_of(value.type) for value in op.operands)
    return [read(np.asarray(array), element) for array, element in zip(arrays, elements)]


def _reduced(op: KernelOp, terms: Array, axes: Sequence[int], mask: Array, start: Array) -> Array:
    combine, element = COMBINERS[_kind(op)], element_of(op.result.type)
    kept = [size for axis, size in enumerate(terms.shape) if axis not in axes]
    total = start.reshape(kept)
    if combine is np.add:
        return stored(total + np.where(mask, terms, 0).sum(tuple(axes)), element)
    rows, masks = (
        np.moveaxis(np.broadcast_to(each, terms.shape), axes, range(len(axes))).reshape(-1, *kept)
        for each in (terms, mask)
    )
    for row, is_active in zip(rows, masks):
        total = np.where(is_active, combine(total, row), total)
    return stored(total, element)


@kernel_rule("vector.multi_reduction")
def _multi_reduction(
    frame: Frame,
    op: KernelOp,
    terms: Array,
    start: Array,
    axes: list[int],
    mask: Array = _EVERY_LANE,
) -> Array:
    terms, start = _widened(op, terms, start)
    return _reduced(op, terms, axes, mask, start)


@kernel_rule("vector.reduction")
def _reduction(frame: Frame, op: KernelOp, *given: Array, mask: Array = _EVERY_LANE) -> Array:
    terms, *start = _widened(op, *given)
    terms = terms[np.broadcast_to(mask, terms.shape)].reshape(-1)
    if not (start or terms.size):
        unevaluable(op, " on no lanes")
    every = np.concatenate([*map(np.atleast_1d, start), terms])
    return stored(COMBINERS[_kind(op)].reduce(every), element_of(op.result.type))


@kernel_rule("vector.contract")
def _contract(frame: Frame, op: KernelOp, *given: Array, mask: Array = _EVERY_LANE) -> Array:
    *factors, start = _widened(op, *given)
    *picked, kept = ([*each.picked] for each in op.attributes["indexing_maps"])
    loops = range(op.attributes["indexing_maps"][0].dim_count)
    products = np.einsum(factors[0], picked[0], factors[1], picked[1], [*loops])
    order = [*kept, *(loop for loop in loops if loop not in kept)]
    mask = np.broadcast_to(mask, products.shape).transpose(order)
    return _reduced(op, products.transpose(order), loops[len(kept) :], mask, start)


@kernel_rule("vector.outerproduct")
def _outer_product(frame: Frame, op: KernelOp, *given: Array) -> Array:
    left, right, *start = _widened(op, *given)
    product = np.multiply.outer(left, right)
    total = COMBINERS[_kind(op)](product, start[0]) if start else product
    return stored(total, element_of(op.result.type))


@kernel_rule("vector.fma")
def _fma(frame: Frame, op: KernelOp, left: Array, right: Array, added: Array) -> Array:
    return left.astype(np.float64) * right.astype(np.float64) + added.astype(np.float64)


@kernel_rule("vector.broadcast", "vector.splat")
def _broadcast(frame: Frame, op: KernelOp, value: Array) -> Array:
    return np.broadcast_to(value, shape_of(op))


@kernel_rule("vector.shape_cast")
def _shape_cast(frame: Frame, op: KernelOp, value: Array) -> Array:
    return value.reshape(shape_of(op))


@kernel_rule("vector.bitcast")
def _bitcast(frame: Frame, op: KernelOp, value: Array) -> Array:
    before, after = element_of(op.operands[0].type), element_of(op.result.type)
    if before.bits % 8 or after.bits % 8:
        unevaluable(op, " on parts of bytes")
    return np.ascontiguousarray(value).view(numpy_type(after)).reshape(shape_of(op))


@kernel_rule("vector.transpose")
def _transpose(frame: Frame, op: KernelOp, value: Array, order: list[int]) -> Array:
    return value.transpose(order)


@kernel_rule("vector.step")
def _step(frame: Frame, op: KernelOp) -> Array:
    return np.arange(shape_of(op)[0])


@kernel_rule("vector.create_mask", "vector.constant_mask")
def _mask(frame: Frame, op: KernelOp, *counts: Any) -> Array:
    shape, mask = shape_of(op), _EVERY_LANE
    for lanes, count in zip(np.indices(shape or (1,)), np.ravel(counts)):
        mask = mask & (lanes < count)
    return mask.reshape(shape)


@kernel_rule("vector.from_elements")
def _from_elements(frame: Frame, op: KernelOp, *elements: Array) -> Array:
    return np.stack(elements).reshape(shape_of(op))


@kernel_rule("vector.to_elements")
def _to_elements(frame: Frame, op: KernelOp, value: Array) -> Any:
    return [np.asarray(each) for each in value.flat] if value.size > 1 else value.reshape(())


@kernel_rule("vector.shuffle")
def _shuffle(frame: Frame, op: KernelOp, first: Array, second: Array, lanes: list[int]) -> Array:
    return np.concatenate([np.atleast_1d(first), np.atleast_1d(second)])[lanes]


@kernel_rule("vector.extract")
def _extract(frame: Frame, op: KernelOp, source: Array, position: list[int]) -> Array:
    # A position out of range gives poison, for which any lane will do.
    return source[*np.mod(position, source.shape[: len(position)]).astype(int), ...]


@kernel_rule("vector.insert")
def _insert(frame: Frame, op: KernelOp, part: Array, whole: Array, position: list[int]) -> Array:
    made = whole.copy()
    made[*np.mod(position, whole.shape[: len(position)]).astype(int), ...] = part
    return made


@kernel_rule("vector.extract_strided_slice")
def _extract_slice(frame: Frame, op: KernelOp, source: Array, *listed: list[int]) -> Array:
    pairs = zip(*_window(op, listed, "offsets", "sizes"))
    return source[tuple(slice(offset, offset + size) for offset, size in pairs)]


@kernel_rule("vector.insert_strided_slice")
def _insert_slice(
    frame: Frame, op: KernelOp, part: Array, whole: Array, *listed: list[int]
) -> Array:
    made, sizes = whole.copy(), (1,) * (whole.ndim - part.ndim) + part.shape
    pairs = zip(*_window(op, listed, "offsets"), sizes)
    made[tuple(slice(offset, offset + size) for offset, size in pairs)] = part
    return made
