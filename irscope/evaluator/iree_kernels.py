"""One of IREE's kernels, run as one thread that does the work of every workgroup in turn.

A vector is an array of its own shape. A binding or a `memref` is a view of the bytes that it names.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from irscope.emulator.buffers import kept_axes
from irscope.emulator.scalars import uniform
from irscope.emulator.vectors import FUNCTIONS, MASKABLE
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


def has_kernel_rule(op: KernelOp) -> bool:
    return op.known_as in _RULES or op.known_as in FUNCTIONS


@rule(KernelOp)
def _run(frame: Frame, op: KernelOp, *operands: Any, **masking: Array) -> list[Any]:
    given = list(map(_as_array, operands))
    try:
        if op.known_as in FUNCTIONS:
            made = _in_one_lane(op, given, masking)
        else:
            made = _RULES[op.known_as](frame, op, *map(_plain, op.items(given)), **masking)
    except (TypeError, ValueError, LookupError):
        # The parser takes any release's spelling, so only the rule can find that it is another.
        unevaluable(op, " in this form")
    return [
        Memory.shared_by_all(each)
        if isinstance(value.type, MemRef)
        else frame.held(each, value.type)
        for value, each in zip(op.results, made if isinstance(made, list) else [made])
    ]


def _in_one_lane(op: KernelOp, given: Sequence[Array], masking: dict[str, Array]) -> list[Array]:
    """Return what the emulator computes for an op on vectors."""
    items = op.items(list(map(uniform, given)))
    made = FUNCTIONS[op.known_as](op, *items, **{key: uniform(x) for key, x in masking.items()})
    return [each[..., 0, 0] for each in (made if isinstance(made, list) else [made])]


def _as_array(value: Array | Memory) -> Array:
    return value.copies[0, ...] if isinstance(value, Memory) else value


def _plain(item: Any) -> Any:
    """Return the item with each scalar that is within a list as an `int`."""
    if not isinstance(item, list):
        return item
    return [int(part) if getattr(part, "ndim", None) == 0 else _plain(part) for part in item]


def _field(frame: Frame, op: KernelOp, name: str, default: Any = None) -> Any:
    return _plain(op.field(name, frame.read(op.operands), default))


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


@kernel_rule("hal.interface.constant.load")
def _constant(frame: Frame, op: KernelOp) -> Any:
    return frame.arguments[op.attributes["ordinal"]]


@kernel_rule("hal.interface.workgroup.id")
def _workgroup(frame: Frame, op: KernelOp, axis: list[int]) -> int:
    return frame.workgroup[axis[0]]


@kernel_rule("hal.interface.workgroup.count")
def _workgroup_count(frame: Frame, op: KernelOp, axis: list[int]) -> int:
    return frame.grid[axis[0]]


@kernel_rule("iree_codegen.workgroup_count_hint", "gpu.barrier", "memref.prefetch")
def _hint(frame: Frame, op: KernelOp, *_: Any) -> None:
    """Do nothing, since the dispatch has told the count and there is only one thread."""


@kernel_rule("hal.interface.binding.subspan")
def _subspan(frame: Frame, op: KernelOp) -> Array:
    type, sizes = op.result.shaped, iter(_field(frame, op, "dynamic_sizes", ()))
    shape = [next(sizes) if size is None else size for size in type.shape]
    data = frame.bindings[op.attributes["binding"]][int(_field(frame, op, "offset", 0)) :]
    if getattr(type, "element_shape", ()):
        unevaluable(op, " of vectors")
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
    kept = kept_axes(part.shape, type)
    return part[*(slice(None) if axis in kept else 0 for axis in range(part.ndim)), ...]


@kernel_rule("memref.subview")
def _subview(frame: Frame, op: KernelOp, whole: Array, *window: Any) -> Array:
    return _without_dropped_axes(_window(op, whole, *window), op.result.shaped)


def _named_window(frame: Frame, op: KernelOp, whole: Array) -> Array:
    return _window(op, whole, *(_field(frame, op, key) for key in ("offsets", "sizes", "strides")))


@kernel_rule("iree_tensor_ext.dispatch.tensor.load", "flow.dispatch.tensor.load")
def _load_window(frame: Frame, op: KernelOp, whole: Array) -> Array:
    return _without_dropped_axes(_named_window(frame, op, whole), op.result.shaped).copy()


@kernel_rule("iree_tensor_ext.dispatch.tensor.store", "flow.dispatch.tensor.store")
def _store_window(frame: Frame, op: KernelOp, value: Array, whole: Array) -> None:
    part = _named_window(frame, op, whole)
    part[...] = value.reshape(part.shape)


@kernel_rule("memref.load")
def _load(frame: Frame, op: KernelOp, buffer: Array, position: list[int]) -> Array:
    return np.array(buffer[frame.checked(op, list(map(np.asarray, position)), buffer.shape)])


@kernel_rule("memref.store")
def _store(frame: Frame, op: KernelOp, value: Array, buffer: Array, position: list[int]) -> None:
    buffer[frame.checked(op, list(map(np.asarray, position)), buffer.shape)] = value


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
def _expand(frame: Frame, op: KernelOp, buffer: Array, _: Any) -> Array:
    return buffer.reshape(_field(frame, op, "output_shape"))


@kernel_rule("memref.alloc", "memref.alloca")
def _allocate(frame: Frame, op: KernelOp, sizes: list[int], *_: Any) -> Array:
    dynamic, type = iter(sizes), op.result.shaped
    shape = [next(dynamic) if size is None else size for size in type.shape]
    return np.zeros(shape, numpy_type(type.element))


@kernel_rule("bufferization.alloc_tensor")
def _allocate_tensor(frame: Frame, op: KernelOp, sizes: list[int]) -> Any:
    return _field(frame, op, "copy") if "copy" in op.attributes else _allocate(frame, op, sizes)


@kernel_rule("memref.get_global")
def _global(frame: Frame, op: KernelOp) -> Array:
    defined = (each for each in frame.program.module.body.ops if isinstance(each, KernelOp))
    values = {each.attributes["symbol"]: each.attributes["value"] for each in defined}
    return np.ascontiguousarray(values[op.attributes["symbol"]].array)
