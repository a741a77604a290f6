"""Making tensors, and reading and writing their parts."""

from collections.abc import Sequence

import numpy as np

from irscope.emulator.faults import Fault
from irscope.evaluator.frame import Frame, as_bytes, from_bytes, rule
from irscope.ir.core import Op
from irscope.ir.dialects import arith, flow, linalg, tensor
from irscope.ir.elements import Array, Elements


@rule(arith.Constant)
def _constant(frame: Frame, op: arith.Constant) -> Array:
    held = op.value
    if not isinstance(held, Elements):
        return frame.held(held.value, held.type)
    if held.is_splat and held.type.count:
        return np.broadcast_to(frame.held(held.array.flat[0], held.type), held.type.static_shape)
    return frame.held(held.array, held.type)


@rule(tensor.Empty)
def _empty(frame: Frame, op: tensor.Empty, *_: Array) -> Array:
    return np.broadcast_to(frame.held(0, op.output.type), frame.sizes(op, op.sizes))


@rule(tensor.Splat)
def _splat(frame: Frame, op: tensor.Splat, value: Array, *_: Array) -> Array:
    return np.broadcast_to(value, frame.sizes(op, op.sizes))


@rule(linalg.Fill)
def _fill(frame: Frame, op: linalg.Fill, value: Array, like: Array) -> Array:
    return np.broadcast_to(frame.held(value, op.result.type), like.shape)


@rule(tensor.FromElements)
def _from_elements(frame: Frame, op: tensor.FromElements, *elements: Array) -> Array:
    return frame.held(elements, op.output.type).reshape(op.output.tensor.static_shape)


@rule(tensor.Dim)
def _dim(frame: Frame, op: tensor.Dim, source: Array, axis: Array) -> Array:
    return np.asarray(np.array(source.shape, np.int64)[frame.checked(op, [axis], [source.ndim])])


@rule(tensor.Extract)
def _extract(frame: Frame, op: tensor.Extract, source: Array, *indices: Array) -> Array:
    position = frame.checked(op, indices, source.shape)
    return np.asarray(source[position]) if source.size else np.zeros((), source.dtype)


@rule(tensor.InsertSlice)
def _insert(frame: Frame, op: tensor.InsertSlice, part: Array, whole: Array, *_: Array) -> Array:
    made, sizes = whole.copy(), frame.sizes(op, op.sizes)
    offsets, strides = frame.integers(op.offsets), frame.integers(op.strides)
    write_window(frame, op, made, part.reshape(sizes), offsets, strides)
    return made


def write_window(
    frame: Frame, op: Op, whole: Array, part: Array, offsets: Sequence[int], strides: Sequence[int]
) -> None:
    axes = [at + np.arange(size) * step for at, size, step in zip(offsets, part.shape, strides)]
    if part.size:
        whole[np.ix_(*frame.checked(op, axes, whole.shape))] = part


@rule(flow.Reshape)
def _reshape(frame: Frame, op: flow.Reshape, source: Array, *_: Array) -> Array:
    made, shape = op.output.tensor, frame.sizes(op, op.sizes)
    if made.element is not op.source.tensor.element:
        return frame.held(from_bytes(op, as_bytes(source, op.source.type), made, shape), made)
    if source.size != np.prod(shape):
        raise Fault(op, f"{source.size} elements cannot take the shape {shape}")
    return source.reshape(shape)


@rule(flow.Transfer)
def _transfer(frame: Frame, op: flow.Transfer, source: Array, *_: Array) -> Array:
    return source
