"""What the executables of GPUs share: a header, and the debug record of an export."""

import struct
from collections.abc import Sequence
from typing import TypeVar

from irscope.vm.flatbuffer import Fields, Inline, Table, build
from irscope.vm.status import MalformedModule

T = TypeVar("T")
Source = tuple[str, int]

_HEADER = struct.Struct("<4sIQ48x")  # magic, version, the size of what follows


def unwrap(data: memoryview, magic: bytes) -> Table:
    """Return the root table. IREE has put a header before it since 3.9."""
    if data[:4] == magic and len(data) >= _HEADER.size:
        return Table.root(data[_HEADER.size :])
    if data[4:8] == magic:
        return Table.root(data)
    raise MalformedModule(f"an executable does not begin with its mark, {magic.decode()}")


def has_header(data: memoryview) -> bool:
    """Return whether it begins with a header, whose version of 0 stands where the magic was."""
    return not any(data[4:8])


def wrap(root: Fields, magic: bytes, *, header: bool) -> bytes:
    body = build(root, magic)
    return _HEADER.pack(magic, 0, len(body)) + body if header else body


def pick(items: Sequence[T], index: int, what: str) -> T:
    if index >= len(items):
        raise MalformedModule(f"an executable refers to {what} {index}, but has {len(items)}")
    return items[index]


def read_source(debug_info: Table | None) -> Source | None:
    location = debug_info.table(1) if debug_info else None
    return (location.string(0), location.scalar(1, "i")) if location else None


def debug_fields(name: str, source: Source | None) -> Fields:
    return {0: name, 1: {0: source[0], 1: Inline("i", source[1])} if source else None}
