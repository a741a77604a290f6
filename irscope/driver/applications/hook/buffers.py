"""The contents of a program's buffers, and which of them an earlier call accounts for."""

from __future__ import annotations

from typing import Any, NamedTuple

from .journal import digest_of

Value = dict[str, Any]


class _Known(NamedTuple):
    buffer: Any
    """It is held, so that no other buffer can get its address."""
    owner: object
    reference: Value
    digest: str | None


class Buffers:
    """Knows the buffers of each function's latest call, so that a cache is not stored again.

    One that the program cannot have written is trusted to be as that call left it.
    """

    def __init__(self, binding: Any) -> None:
        self._binding = binding
        self._known: dict[str, _Known] = {}
        self._exposed: set[str] = set()

    def forget(self, owner: object = None) -> None:
        """Let go of the buffers of one function's call, or of all."""
        kept = {key: each for key, each in self._known.items() if owner and each.owner != owner}
        self._known = kept

    def expose(self, tensor: Any) -> None:
        self._exposed.add(self._address(tensor))

    def remember(
        self, tensor: Any, device: Any, owner: object, reference: Value, is_ready: bool
    ) -> None:
        address = self._address(tensor)
        digest = None
        if is_ready and address in self._exposed:
            digest = digest_of(self.read(tensor, device))
        self._known[address] = _Known(self._buffer(tensor), owner, reference, digest)

    def note_digest(self, tensor: Any, digest: str) -> None:
        if known := self._known.get(address := self._address(tensor)):
            self._known[address] = known._replace(digest=digest)

    def reference_to(self, tensor: Any, device: Any) -> Value | None:
        """Return the earlier input or result that a tensor still is, if there is one."""
        if (known := self._known.get(address := self._address(tensor))) is None:
            return None
        if address in self._exposed and known.digest != digest_of(self.read(tensor, device)):
            return None
        return known.reference

    def read(self, tensor: Any, device: Any) -> memoryview:
        """Return the bytes of a buffer or a buffer view."""
        binding, buffer = self._binding, self._buffer(tensor)
        size = size_of(tensor)
        if not size:
            return memoryview(b"")
        mappable = int(binding.BufferUsage.MAPPING_SCOPED)
        visible = int(binding.MemoryType.HOST_VISIBLE)
        if not (buffer.memory_type() & visible and buffer.allowed_usage() & mappable):
            staging = device.allocator.allocate_buffer(
                int(binding.MemoryType.HOST_LOCAL) | int(binding.MemoryType.DEVICE_VISIBLE),
                int(binding.BufferUsage.TRANSFER_TARGET) | mappable,
                buffer.byte_length(),
            )
            semaphore = device.create_semaphore(0)
            device.queue_copy(buffer, staging, [(semaphore, 0)], [(semaphore, 1)])
            binding.HalFence.create_at(semaphore, 1).wait()
            buffer = staging
        return memoryview(buffer.map().asarray([buffer.byte_length()], _bytes_type()))[:size]

    def _buffer(self, tensor: Any) -> Any:
        return tensor.get_buffer() if isinstance(tensor, self._binding.HalBufferView) else tensor

    def _address(self, tensor: Any) -> str:
        return repr(self._buffer(tensor).ref)


def size_of(tensor: Any) -> int:
    """Return the bytes of a buffer, which has a method for them, or of a view, which has not."""
    length = tensor.byte_length
    return int(length() if callable(length) else length)


def _bytes_type() -> Any:
    import numpy  # The runtime needs it too, and has imported it by now.

    return numpy.dtype("u1")
