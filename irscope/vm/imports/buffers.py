"""The imports of allocators, buffers and buffer views."""

import sys
from collections.abc import Sequence
from typing import NamedTuple

from irscope.support import dtypes
from irscope.vm.debug_info import Category
from irscope.vm.hal import flags
from irscope.vm.hal.buffers import Allocation, Allocator, Buffer, BufferView, DeviceHandle, Subspan
from irscope.vm.hal.permissions import granted
from irscope.vm.hal.runtime import Runtime
from irscope.vm.imports.arguments import Affinity, ElementCode, Flags, MemoryType, Size, Usage
from irscope.vm.imports.native import I32, I64, U32, export
from irscope.vm.objects import Bytes
from irscope.vm.status import Status, Trap
from irscope.vm.values import format_value

_IMMUTABLE = int(flags.BufferUsage.SHARING_IMMUTABLE)
_HOST_LOCAL = int(flags.MemoryType.HOST_LOCAL)


class Candidate(NamedTuple):
    device: DeviceHandle
    affinity: Affinity


def category_of(memory_type: int, usage: int, otherwise: Category) -> Category:
    if usage & _IMMUTABLE:
        return "constant"
    return "staging" if memory_type & _HOST_LOCAL else otherwise


def new_allocation(
    device: DeviceHandle, size: int, memory_type: int, usage: int, otherwise: Category = "variable"
) -> Allocation:
    category = category_of(memory_type, usage, otherwise)
    return Allocation(device, size, category, granted(memory_type, usage))


@export("hal.allocator.select", "device", "affinity")
def select(
    hal: Runtime, memory_type: MemoryType, usage: Usage, flags: Flags, among: Sequence[Candidate]
) -> tuple[DeviceHandle, Affinity]:
    if not among:
        raise Trap(Status.INVALID_ARGUMENT, "there is no device to choose from")
    return among[0]


@export("hal.allocator.allocate", "buffer")
def allocate(
    hal: Runtime,
    allocator: Allocator,
    affinity: Affinity,
    memory_type: MemoryType,
    usage: Usage,
    size: Size,
) -> Buffer:
    buffer = new_allocation(allocator.owner, size, memory_type, usage)
    buffer.commit()
    return buffer


@export("hal.allocator.import", "buffer")
def import_bytes(
    hal: Runtime,
    allocator: Allocator,
    may_fail: I32,
    affinity: Affinity,
    memory_type: MemoryType,
    usage: Usage,
    source: Bytes,
    offset: Size,
    size: Size,
) -> Buffer | None:
    data = source.view(offset, len(source.data) - offset if size == flags.WHOLE else size)
    category = category_of(memory_type, usage, "variable")
    in_place = category == "constant" and data.readonly
    memory = allocator.owner.device.import_bytes(data) if in_place else None
    if memory is None and may_fail:
        return None
    buffer = new_allocation(allocator.owner, len(data), memory_type, usage)
    buffer.commit(memory)
    if memory is None:
        buffer.write(0, data)
    return buffer


@export("hal.buffer.allocation.preserve")
def preserve(hal: Runtime, buffer: Buffer) -> None:
    buffer.allocation.holders += 1


@export("hal.buffer.allocation.discard", "was_last")
def discard(hal: Runtime, buffer: Buffer) -> I32:
    buffer.allocation.holders -= 1
    return buffer.allocation.holders == 0


@export("hal.buffer.allocation.is_terminal", "is_last")
def is_terminal(hal: Runtime, buffer: Buffer) -> I32:
    return buffer.allocation.holders == 1


@export("hal.buffer.assert")
def assert_buffer(
    hal: Runtime,
    buffer: Buffer,
    message: Bytes,
    allocator: Allocator,
    minimum_length: Size,
    memory_type: MemoryType,
    usage: Usage,
) -> None:
    if not 0 <= minimum_length <= buffer.size:
        raise _mismatch(message, "length in bytes", minimum_length, buffer.size)
    allowed = buffer.allocation.permissions
    if missing := memory_type & ~allowed.memory_type:
        raise _lacks(message, f"the memory type {flags.flags_text(flags.MemoryType, missing)}")
    if missing := usage & ~allowed.usage:
        raise _lacks(message, f"the usage {flags.flags_text(flags.BufferUsage, missing)}")


@export("hal.buffer.length", "length")
def length(hal: Runtime, buffer: Buffer) -> Size:
    return buffer.size


@export("hal.buffer.subspan", "buffer")
def subspan(hal: Runtime, buffer: Buffer, offset: Size, length: Size) -> Buffer:
    span = buffer.span(offset, length)
    return buffer if span.length == buffer.size else Subspan(span)


@export("hal.buffer.load", "value")
def load(hal: Runtime, buffer: Buffer, offset: Size, length: U32) -> I32:
    return int.from_bytes(buffer.peek(offset, _within_a_word(length)), "little")


@export("hal.buffer.store")
def store(hal: Runtime, value: U32, buffer: Buffer, offset: Size, length: U32) -> None:
    buffer.write(offset, value.to_bytes(4, "little")[: _within_a_word(length)])


@export("hal.buffer_view.create", "view")
def create_view(
    hal: Runtime,
    buffer: Buffer,
    offset: Size,
    length: Size,
    element_type: ElementCode,
    encoding: I32,
    shape: Sequence[I64],
) -> BufferView:
    return BufferView(subspan(hal, buffer, offset, length), element_type, encoding, tuple(shape))


@export("hal.buffer_view.assert")
def assert_view(
    hal: Runtime,
    view: BufferView,
    message: Bytes,
    element_type: ElementCode,
    encoding: I32,
    shape: Sequence[I64],
) -> None:
    if view.element_code >> 24 and _signless(view.element_code) != _signless(element_type):
        texts = map(flags.element_type_text, (element_type, view.element_code))
        raise _mismatch(message, "element type", *texts)
    if view.encoding not in (0, encoding):
        raise _mismatch(message, "encoding", encoding, view.encoding)
    if len(shape) != len(view.shape):
        raise _mismatch(message, "rank", len(shape), len(view.shape))
    for axis, (expected, actual) in enumerate(zip(shape, view.shape)):
        if expected != actual:
            raise _mismatch(message, f"dimension {axis}", expected, actual)


@export("hal.buffer_view.buffer", "buffer")
def view_buffer(hal: Runtime, view: BufferView) -> Buffer:
    return view.buffer


@export("hal.buffer_view.element_type", "element_type")
def view_element_type(hal: Runtime, view: BufferView) -> ElementCode:
    return view.element_code


@export("hal.buffer_view.encoding_type", "encoding")
def view_encoding(hal: Runtime, view: BufferView) -> I32:
    return view.encoding


@export("hal.buffer_view.rank", "rank")
def view_rank(hal: Runtime, view: BufferView) -> I32:
    return len(view.shape)


@export("hal.buffer_view.dim", "extent")
def view_dimension(hal: Runtime, view: BufferView, index: U32) -> I64:
    if index >= len(view.shape):
        raise Trap(Status.OUT_OF_RANGE, f"a {view.type_text} has no dimension {index}")
    return view.shape[index]


@export("hal.buffer_view.trace")
def trace_views(hal: Runtime, key: Bytes, views: Sequence[BufferView]) -> None:
    hal.queue.run_ready()
    title = key.text if key.text.isprintable() else ascii(key.text)
    lines = [format_value(view.to_array()) for view in views]
    print(f"=== {title} ===", *lines, sep="\n", file=sys.stderr)


def _within_a_word(length: int) -> int:
    if length > 4:
        raise Trap(Status.INVALID_ARGUMENT, f"{length} bytes do not fit a 32-bit register")
    return length


def _signless(code: int) -> int:
    is_integer = dtypes.Kind.INTEGER <= code >> 24 <= dtypes.Kind.BOOLEAN
    return dtypes.Kind.INTEGER << 24 | code & 0xFF if is_integer else code


def _lacks(message: Bytes, what: str) -> Trap:
    return Trap(Status.PERMISSION_DENIED, f"{message.text}: it was allocated without {what}")


def _mismatch(message: Bytes, what: str, expected: object, actual: object) -> Trap:
    return Trap(
        Status.INVALID_ARGUMENT,
        f"{message.text}: its {what} is {actual}, but must be {expected}",
        rule="assertion-failed",
        what=what,
        expected=expected,
        actual=actual,
    )
