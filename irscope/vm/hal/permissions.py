"""What a buffer may be used for, by the memory type and the usage that it was allocated with."""

from functools import cache
from typing import NamedTuple

from irscope.vm.hal.flags import STORAGE, TRANSFER, BufferUsage, MemoryType, flags_text
from irscope.vm.status import Status, Trap

_ALWAYS_ALLOWED = int(
    BufferUsage.MAPPING_SCOPED
    | BufferUsage.MAPPING_PERSISTENT
    | BufferUsage.MAPPING_ACCESS_RANDOM
    | TRANSFER
)
"""IREE's allocator for CPUs adds these to whatever is asked for."""


class Permissions(NamedTuple):
    memory_type: int
    usage: int
    on_device: int
    """The usage that a command may make of it: none, unless the device can see it."""

    def refusal(self, buffer: object, usage: int) -> Trap:
        """Return the failure of a command that needs this usage."""
        if not self.on_device:
            memory_type = flags_text(MemoryType, self.memory_type)
            return _denied(buffer, f"its memory is {memory_type}, and not DEVICE_VISIBLE")
        missing = flags_text(BufferUsage, usage & ~self.usage)
        return _denied(buffer, f"it was allocated without the usage {missing}")


UNRESTRICTED = Permissions(-1, -1, -1)
"""Those of the caller's buffers, which an application can allocate as the module needs them."""


@cache
def granted(memory_type: int, usage: int) -> Permissions:
    """Return what a buffer allows that was asked for with these flags."""
    memory_type = int(memory_type | MemoryType.HOST_VISIBLE)
    usage = (usage or STORAGE) | _ALWAYS_ALLOWED
    return Permissions(memory_type, usage, usage if memory_type & MemoryType.DEVICE_VISIBLE else 0)


def _denied(buffer: object, reason: str) -> Trap:
    return Trap(Status.PERMISSION_DENIED, f"a command cannot use {buffer}: {reason}")
