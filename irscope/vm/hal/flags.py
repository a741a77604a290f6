"""The HAL's flags and numbers, and how each reads in a trace."""

from enum import IntFlag
from functools import lru_cache

from irscope.support import dtypes

DENSE_ROW_MAJOR = 1
"""The encoding of an ordinary tensor."""
WHOLE = -1
"""As a length: up to the end of the buffer."""


class MemoryType(IntFlag):
    OPTIMAL = 1 << 0
    HOST_VISIBLE = 1 << 1
    HOST_COHERENT = 1 << 2
    HOST_CACHED = 1 << 3
    DEVICE_VISIBLE = 1 << 4
    DEVICE_LOCAL = 1 << 5
    HOST_LOCAL = 1 << 6


class BufferUsage(IntFlag):
    TRANSFER_SOURCE = 1 << 0
    TRANSFER_TARGET = 1 << 1
    DISPATCH_INDIRECT_PARAMETERS = 1 << 8
    DISPATCH_UNIFORM_READ = 1 << 9
    DISPATCH_STORAGE_READ = 1 << 10
    DISPATCH_STORAGE_WRITE = 1 << 11
    DISPATCH_IMAGE_READ = 1 << 12
    DISPATCH_IMAGE_WRITE = 1 << 13
    SHARING_EXPORT = 1 << 16
    SHARING_REPLICATE = 1 << 17
    SHARING_CONCURRENT = 1 << 18
    SHARING_IMMUTABLE = 1 << 19
    MAPPING_SCOPED = 1 << 24
    MAPPING_PERSISTENT = 1 << 25
    MAPPING_OPTIONAL = 1 << 26
    MAPPING_ACCESS_RANDOM = 1 << 27
    MAPPING_ACCESS_SEQUENTIAL_WRITE = 1 << 28


TRANSFER = int(BufferUsage.TRANSFER_SOURCE | BufferUsage.TRANSFER_TARGET)
STORAGE = int(BufferUsage.DISPATCH_STORAGE_READ | BufferUsage.DISPATCH_STORAGE_WRITE)
"""Plain numbers, since each operation on a flag costs about a microsecond."""


class CommandBufferMode(IntFlag):
    ONE_SHOT = 1 << 0
    ALLOW_INLINE_EXECUTION = 1 << 4
    UNVALIDATED = 1 << 5
    UNRETAINED = 1 << 6


class CommandCategory(IntFlag):
    TRANSFER = 1 << 0
    DISPATCH = 1 << 1


class Stage(IntFlag):
    COMMAND_ISSUE = 1 << 0
    COMMAND_PROCESS = 1 << 1
    DISPATCH = 1 << 2
    TRANSFER = 1 << 3
    COMMAND_RETIRE = 1 << 4
    HOST = 1 << 5


@lru_cache(1024)
def flags_text(flags: type[IntFlag], value: int) -> str:
    names = [str(flag.name) for flag in flags if value & flag]
    if unknown := value & ~sum(flags):
        names.append(hex(unknown))
    return "|".join(names) or "0"


def element_type_text(code: int) -> str:
    if code in dtypes.BY_CODE:
        return dtypes.BY_CODE[code].name
    prefixes = {
        0: "*",
        dtypes.Kind.INTEGER: "i",
        dtypes.Kind.SIGNED: "si",
        dtypes.Kind.UNSIGNED: "ui",
    }
    prefix = prefixes.get(code >> 24)
    return hex(code) if prefix is None else f"{prefix}{code & 0xFF}"
