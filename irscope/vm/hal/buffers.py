"""Devices as the program sees them, and the buffers that it allocates on them."""

from math import prod
from typing import Any, NamedTuple

import numpy as np

from irscope.support import dtypes
from irscope.support.text import exact_bytes
from irscope.vm.debug_info import Category, Site
from irscope.vm.hal.device import Batch, Command, Device, Memory, Range
from irscope.vm.hal.flags import WHOLE, element_type_text
from irscope.vm.hal.permissions import UNRESTRICTED, Permissions
from irscope.vm.objects import Object, Registry, check_range
from irscope.vm.observer import Allocated
from irscope.vm.packed import packed_size, unpack
from irscope.vm.state import State
from irscope.vm.status import Status, Trap


class DeviceHandle(Object):
    """One of the machine's devices, with the account of its memory."""

    kind = "device"
    type_name = "!hal.device"

    def __init__(self, state: State, device: Device, index: int) -> None:
        super().__init__(state.registry)
        self.state = state
        self.device = device
        self.index = index
        self.allocator = Allocator(state.registry, self)
        self.is_open = True
        self.ticket = 0
        """Of the last work that it was given."""
        self.live_bytes = self.peak_bytes = self.allocated_bytes = 0
        self.start_up_peak_bytes = self.calls_peak_bytes = 0
        self.guard_bytes = 0
        """Room to leave after each new allocation, which no account counts."""

    def end_start_up(self) -> None:
        self.start_up_peak_bytes, self.calls_peak_bytes = self.peak_bytes, self.live_bytes

    def shares_memory_with(self, other: "DeviceHandle") -> bool:
        return self is other or self.device.name == other.device.name in ("cpu", "sim")

    def submit(self, work: Batch | Command) -> None:
        self.ticket = self.device.submit(work if isinstance(work, Batch) else Batch([work]))

    def check_size(self, size: int) -> None:
        limit = self.device.target.max_allocation_bytes
        if size < 0:
            raise self.refusal(size, None, "the size is negative")
        if limit is not None and size > limit:
            raise self.refusal(size, limit, f"its largest allocation is {exact_bytes(limit)}")

    def check_room(self, size: int) -> None:
        limit = self.device.target.memory_bytes
        if limit is not None and self.live_bytes + size > limit:
            in_use = exact_bytes(self.live_bytes)
            raise self.refusal(size, limit, f"it has {exact_bytes(limit)}, and {in_use} are in use")

    def guard_bytes_after(self, size: int) -> int:
        limit = self.device.target.max_allocation_bytes
        return self.guard_bytes if limit is None else min(self.guard_bytes, limit - size)

    def refusal(self, size: int, limit: int | None, reason: str) -> Trap:
        where = f"{self.device.name} ({self.device.target.name})"
        return Trap(
            Status.RESOURCE_EXHAUSTED if size >= 0 else Status.INVALID_ARGUMENT,
            f"cannot allocate {exact_bytes(size)} on {where}: {reason}",
            rule="allocation-over-limit",
            size=size,
            limit=limit,
            live_bytes=self.live_bytes,
            device=self.index,
        )

    def describe(self) -> str:
        return f"{self} {self.device.name}"


class Allocator(Object):
    kind = "allocator"
    type_name = "!hal.allocator"

    def __init__(self, registry: Registry, owner: DeviceHandle) -> None:
        super().__init__(registry)
        self.owner = owner


class Span(NamedTuple):
    """A range of an allocation that is known to lie within it."""

    allocation: "Allocation"
    offset: int
    length: int

    @property
    def range(self) -> Range:
        return Range(self.allocation.memory, self.offset, self.length)


class Buffer(Object):
    kind = "buffer"
    type_name = "!hal.buffer"

    size: int
    offset = 0
    """Within its allocation."""

    @property
    def allocation(self) -> "Allocation":
        raise NotImplementedError

    def span(self, offset: int = 0, length: int = WHOLE) -> Span:
        if length == WHOLE:
            length = self.size - offset
        check_range(self, self.size, offset, length)
        return Span(self.allocation, self.offset + offset, length)

    def read(self, offset: int = 0, length: int = WHOLE) -> bytes:
        return bytes(self.peek(offset, length))

    def peek(self, offset: int = 0, length: int = WHOLE) -> bytes | bytearray | memoryview:
        """Return bytes as `read` does, but they may change with the next command."""
        span = self.span(offset, length)
        return span.allocation.owner.device.read(span.range) if span.length else b""

    def write(self, offset: int, data: bytes | memoryview) -> None:
        span = self.span(offset, len(data))
        span.allocation.check_writable()
        span.allocation.is_dirty = True
        if span.length:
            span.allocation.owner.device.write(span.range, memoryview(data))


class Allocation(Buffer):
    """A buffer with memory of its own, from `commit` until `release` or its last reference."""

    _memory: Memory | None = None
    is_dirty = True
    """It may differ from what start-up left. For the device's writes, an observer sets this."""

    def __init__(
        self,
        owner: DeviceHandle,
        size: int,
        category: Category,
        permissions: Permissions = UNRESTRICTED,
    ) -> None:
        owner.check_size(size)
        super().__init__(owner.state.registry)
        self.owner = owner
        self.size = size
        self.category = category
        self.permissions = permissions
        self.site = owner.state.site
        self.imported = False
        self.guard_bytes = 0
        """Its memory has so many more than `size`, which the program cannot address."""
        self.released = False
        self.released_at: Site | None = None
        self.holders = 1
        """The count that `buffer.allocation.preserve` and `discard` keep."""

    @property
    def allocation(self) -> "Allocation":
        return self

    @property
    def has_memory(self) -> bool:
        return self._memory is not None

    @property
    def memory(self) -> Memory:
        # Use before the queued allocation's turn is a race, but one that we can let run.
        if self._memory is None:
            self.commit()
        return self._memory

    def commit(self, imported: Memory | None = None) -> None:
        if self._memory is not None:
            return
        owner = self.owner
        if self.released:
            raise Trap(
                Status.FAILED_PRECONDITION,
                f"{self} is used after it was released",
                rule="unordered-access",
                buffer=self.id,
                released_at=self.released_at,
            )
        self.imported = imported is not None
        if not self.imported:
            owner.check_room(self.size)
            self.guard_bytes = owner.guard_bytes_after(self.size)
        self._memory = (
            imported if self.imported else owner.device.allocate(self.size + self.guard_bytes)
        )
        owner.live_bytes += self.size
        owner.allocated_bytes += self.size
        owner.peak_bytes = max(owner.peak_bytes, owner.live_bytes)
        owner.calls_peak_bytes = max(owner.calls_peak_bytes, owner.live_bytes)
        if observer := owner.state.observer:
            observer.buffer_allocated(
                Allocated(self.id, self.size, owner.index, self.category, self.site, self.imported)
            )

    def release(self, site: Site | None = None) -> None:
        memory, self._memory = self._memory, None
        self.released, self.released_at = True, site
        if memory is not None and self.owner.is_open:
            self.owner.live_bytes -= self.size
            self.owner.device.free(memory)
            if observer := self.owner.state.observer:
                observer.buffer_freed(self.id)

    __del__ = release

    def check_writable(self) -> None:
        if self.imported:
            raise Trap(Status.PERMISSION_DENIED, f"{self} is a constant, and cannot be written")

    def describe(self) -> str:
        state = ""
        if self.released:
            state = " released"
        elif self._memory is None:
            state = " queued"
        return f"{self} {exact_bytes(self.size)}, {self.category}{state}"


class Subspan(Buffer):
    def __init__(self, span: Span) -> None:
        super().__init__(span.allocation.owner.state.registry)
        self._allocation, self.offset, self.size = span

    @property
    def allocation(self) -> Allocation:
        return self._allocation

    def describe(self) -> str:
        return f"{self} {exact_bytes(self.size)} at {self.offset} of {self.allocation}"


class BufferView(Object):
    """A buffer with a shape and an element type: a tensor."""

    kind = "view"
    type_name = "!hal.buffer_view"

    def __init__(
        self, buffer: Buffer, element_code: int, encoding: int, shape: tuple[int, ...]
    ) -> None:
        super().__init__(buffer.allocation.owner.state.registry)
        self.buffer = buffer
        self.element_code = element_code
        self.encoding = encoding
        self.shape = shape

    @property
    def type_text(self) -> str:
        return "x".join([*map(str, self.shape), element_type_text(self.element_code)])

    def to_array(self) -> np.ndarray[Any, Any]:
        """Return a copy of the contents. Packed integers are widened to a byte each."""
        kind, bits = divmod(self.element_code, 1 << 24)
        is_packed = dtypes.Kind.INTEGER <= kind <= dtypes.Kind.UNSIGNED and bits in (1, 2, 4)
        element = dtypes.BY_CODE.get(kind << 24 | (8 if is_packed else bits))
        if element is None or min(self.shape, default=0) < 0:
            raise Trap(Status.UNIMPLEMENTED, f"cannot read a tensor of type {self.type_text}")
        count = prod(self.shape)
        data = self.buffer.peek(0, packed_size(count, bits))
        if is_packed:
            return np.reshape(
                unpack(data, count, bits, signed=kind != dtypes.Kind.UNSIGNED), self.shape
            )
        if element.bits == 1:
            return np.asarray(np.frombuffer(data, np.uint8).reshape(self.shape) != 0)
        array = np.frombuffer(data, element.dtype).reshape(self.shape)
        return array if isinstance(data, bytearray) else array.copy()

    def describe(self) -> str:
        return f"{self} {self.type_text} in {self.buffer}"
