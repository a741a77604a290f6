"""One of IREE's kernels, run as one thread that does the work of every workgroup in turn.

A vector is an array of its own shape. A binding or a `memref` is a view of the bytes that it names.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from irscope.evaluator.frame import Frame, OutOfBounds, Rule, from_bytes, rule, unevaluable
from irscope.evaluator.kernels import Memory
from irscope.ir.dialects.codegen import KernelOp, Masked, OnBuffers
from irscope.ir.elements import Array
from irscope.ir.numbers import numpy_type
from irscope.ir.types import MemRef, Shaped

_RULES: dict[str, Callable[..., Any]] = {}


def kernel_rule(*names: str) -> Callable[[Rule], Rule]:
    """Register a rule that takes the frame, the op, and each item that the op's text lists."""

    def register(function: Rule) -> Rule:
        _RULES.update(dict.fromkeys(names, function))
        return function

    return register


@rule(KernelOp)
def _run(frame: Frame, op: KernelOp, *operands: Any, **masking: Array) -> list[Any]:
    given = map(_as_array, operands)
    items = [_filled(item, given) for item in op.attributes["items"]]
    try:
        made = _RULES[op.known_as](frame, op, *items, *given, **masking)
    except (TypeError, ValueError, LookupError):
        # The parser takes any release's spelling, so only the rule can find that it is another.
        unevaluable(op, " in this form")
    if len(op.results) != 1:
        return list(made) if op.results else []
    if isinstance(op.result.type, MemRef):
        return [Memory.shared_by_all(made)]
    return [frame.held(made, op.result.type)]


def _as_array(value: Array | Memory) -> Array:
    return value.copies[0, ...] if isinstance(value, Memory) else value


def _filled(item: Any, operands: Iterator[Array]) -> Any:
    """Return the item with its operands in their places. Within a list, a scalar is an `int`."""
    if not isinstance(item, tuple):
        return next(operands) if item is None else item
    parts = (_filled(part, operands) for part in item)
    return [int(part) if getattr(part, "ndim", None) == 0 else part for part in parts]


@rule(OnBuffers)
def _on_buffers(frame: Frame, op: OnBuffers, *operands: Any) -> None:
    arrays = list(map(_as_array, operands))
    results = frame.run(op.body, [array.copy() for array in arrays])
    for buffer, result in zip(arrays[len(arrays) - len(results) :], results):
        buffer[...] = result


@rule(Masked)
def _masked(frame: Frame, op: Masked, mask: Array, *otherwise: Array) -> list[Any]:
    inner = op.body.ops[0]
    if not isinstance(inner, KernelOp) or inner.known_as not in MASKABLE:
        unevaluable(inner, " under a mask")
    made = _run(frame, inner, *frame.read(inner.operands), mask=mask)
    return [np.where(mask, made[0], otherwise[0])] if otherwise else made


MASKABLE = {
    f"vector.{name}"
    for name in ("transfer_read", "transfer_write", "contract", "multi_reduction", "reduction")
}


def shape_of(op: KernelOp) -> tuple[int, ...]:
    return op.result.type.static_shape if isinstance(op.result.type, Shaped) else ()


@kernel_rule("hal.interface.constant.load")
def _constant(frame: Frame, op: KernelOp, ordinal: int) -> Array:
    return frame.arguments[ordinal]


@kernel_rule("hal.interface.workgroup.id")
def _workgroup(frame: Frame, op: KernelOp, axis: list[int]) -> int:
    return frame.workgroup[axis[0]]


@kernel_rule("hal.interface.workgroup.count")
def _workgroup_count(frame: Frame, op: KernelOp, axis: list[int]) -> int:
    return frame.grid[axis[0]]


@kernel_rule("iree_codegen.workgroup_count_hint")
def _hint(frame: Frame, op: KernelOp) -> None:
    """Do nothing, since the dispatch has told the count."""


@kernel_rule("hal.interface.binding.subspan")
def _subspan(frame: Frame, op: KernelOp, binding: int, *rest: Array) -> Array:
    type, has_offset = op.result.shaped, len(op.attributes["items"]) > 1
    sizes = iter(rest[1:] if has_offset else rest)
    shape = [int(next(sizes)) if size is None else size for size in type.shape]
    data = frame.bindings[binding][int(rest[0]) if has_offset else 0 :]
    if (
        type.element.bits not in (1, 8, 16, 32, 64)
        or np.prod(shape) * type.element.bytes > data.size
    ):
        unevaluable(op, f" as a {type}, since that is not how the dispatch's tensor was read")
    return from_bytes(op, data, type, shape)


def _window(op: KernelOp, whole: Array, *window: Sequence[int]) -> Array:
    """Return a view by offsets, sizes and strides."""
    slices: list[Any] = []
    for axis, (offset, size, stride) in enumerate(zip(*window)):
        last = offset + (size - 1) * stride
        if size and not 0 <= offset <= last < whole.shape[axis]:
            raise OutOfBounds(op, offset if offset < 0 else last, axis, whole.shape)
        slices.append(slice(offset, offset + size * stride, stride or 1))
    return whole[*slices, ...]


def _without_dropped_axes(part: Array, type: Shaped) -> Array:
    """Return a view without the axes of size 1 that the type leaves out."""
    wanted, index = list(type.shape), list[Any]()
    for axis, size in enumerate(part.shape):
        is_kept = wanted and (wanted[0] in (size, None) or part.ndim - axis == len(wanted))
        later = [each for each in part.shape[axis + 1 :] if each != 1]
        if is_kept and not (size == 1 and len(later) == len(wanted)):
            wanted.pop(0)
            index.append(slice(None))
        else:
            index.append(0)
    return part[*index, ...]


@kernel_rule("memref.subview")
def _subview(frame: Frame, op: KernelOp, whole: Array, *window: Any) -> Array:
    return _without_dropped_axes(_window(op, whole, *window[:3]), op.result.shaped)


@kernel_rule("iree_tensor_ext.dispatch.tensor.load", "flow.dispatch.tensor.load")
def _load_window(frame: Frame, op: KernelOp, whole: Array, *window: Any) -> Array:
    return _subview(frame, op, whole, *window).copy()


@kernel_rule("iree_tensor_ext.dispatch.tensor.store", "flow.dispatch.tensor.store")
def _store_window(frame: Frame, op: KernelOp, value: Array, whole: Array, *window: Any) -> None:
    part = _window(op, whole, *window[:3])
    part[...] = value.reshape(part.shape)


@kernel_rule("iree_codegen.load_from_buffer")
def _load_whole(frame: Frame, op: KernelOp, buffer: Array) -> Array:
    return buffer.copy()


@kernel_rule("iree_codegen.store_to_buffer", "memref.copy")
def _store_whole(frame: Frame, op: KernelOp, value: Array, buffer: Array) -> None:
    buffer[...] = value


@kernel_rule("memref.assume_alignment", "memref.cast", "memref.dealloc")
@kernel_rule("amdgpu.fat_raw_buffer_cast", "bufferization.to_buffer", "bufferization.to_memref")
def _same(frame: Frame, op: KernelOp, buffer: Array, *_: Any) -> Array:
    return buffer


@kernel_rule("memref.dim")
def _dim(frame: Frame, op: KernelOp, buffer: Array, axis: Array) -> int:
    return int(buffer.shape[int(axis)])


@kernel_rule("memref.collapse_shape")
def _collapse(frame: Frame, op: KernelOp, buffer: Array, groups: list[list[int]]) -> Array:
    return buffer.reshape([math.prod(buffer.shape[axis] for axis in group) for group in groups])


@kernel_rule("memref.expand_shape")
def _expand(frame: Frame, op: KernelOp, buffer: Array, _: Any, shape: list[int]) -> Array:
    return buffer.reshape(shape)


@kernel_rule("memref.alloc", "memref.alloca")
def _allocate(frame: Frame, op: KernelOp, sizes: list[int], *_: Any) -> Array:
    dynamic, type = iter(sizes), op.result.shaped
    shape = [next(dynamic) if size is None else size for size in type.shape]
    return np.zeros(shape, numpy_type(type.element))


@kernel_rule("bufferization.alloc_tensor")
def _allocate_tensor(frame: Frame, op: KernelOp, sizes: list[int], *copied: Array) -> Array:
    return copied[0] if copied else _allocate(frame, op, sizes)


@kernel_rule("memref.get_global")
def _global(frame: Frame, op: KernelOp) -> Array:
    return np.ascontiguousarray(op.attributes["value"].array).reshape(shape_of(op))


@kernel_rule("ub.poison")
def _poison(frame: Frame, op: KernelOp) -> Array:
    return np.zeros(shape_of(op))
