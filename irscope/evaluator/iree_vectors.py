"""Moving vectors of any rank to and from the tensors and buffers of IREE's kernels."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from irscope.emulator.scalars import uniform
from irscope.emulator.vectors import shape_of, transfer_positions
from irscope.evaluator.frame import Frame, OutOfBounds, unevaluable
from irscope.evaluator.iree_kernels import kernel_rule
from irscope.ir.dialects.codegen import KernelOp
from irscope.ir.elements import Array

_EVERY_LANE = np.asarray(True)


def _lanes(
    op: KernelOp, whole: Array, start: Sequence[int], shape: Sequence[int], mask: Array
) -> tuple[list[Array], Array]:
    """Return the position of each lane of a transfer, and which lanes are to be moved."""
    position, active = transfer_positions(op, whole.shape, start, shape, uniform(mask))
    *position, active = (np.broadcast_to(x, (*shape, 1, 1))[..., 0, 0] for x in (*position, active))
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
    for axis, (index, size) in enumerate(zip(position, whole.shape)):
        if (outside := index[active & ((index < 0) | (index >= size))]).size:
            raise OutOfBounds(op, int(outside[0]), axis, whole.shape)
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
