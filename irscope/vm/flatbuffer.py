"""FlatBuffers by slot number: a reader that checks every offset, and a writer of plain data."""

import struct
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from flatbuffers import Builder

from irscope.vm.status import MalformedModule


class Table:
    """A table in `data`. Scalars and structs are named by their `struct` format codes."""

    def __init__(self, data: memoryview, position: int) -> None:
        self._data = data
        self.position = position
        self._vtable = position - self._unpack("i", position)[0]
        self._vtable_size: int = self._unpack("H", self._vtable)[0]

    @classmethod
    def root(cls, data: memoryview, start: int = 0) -> "Table":
        """Return the root of the FlatBuffer that begins at `start`, after any size prefix."""
        if start + 8 > len(data):
            raise MalformedModule(f"the data ends at offset {len(data)}, within a header")
        return cls(data, start + int.from_bytes(data[start : start + 4], "little"))

    def has(self, slot: int) -> bool:
        return self._field(slot) is not None

    def scalar(self, slot: int, code: str, default: int = 0) -> int:
        values = self.struct(slot, code)
        return default if values is None else values[0]

    def struct(self, slot: int, codes: str) -> tuple[int, ...] | None:
        position = self._field(slot)
        return None if position is None else self._unpack(codes, position)

    def table(self, slot: int) -> "Table | None":
        position = self._field(slot)
        return None if position is None else Table(self._data, self._follow(position))

    def tables(self, slot: int) -> list["Table"]:
        start, count = self._vector(slot, 4)
        return [Table(self._data, self._follow(start + 4 * index)) for index in range(count)]

    def table_at(self, slot: int, index: int) -> "Table":
        """Return one of a vector of tables, leaving the others unread."""
        start, count = self._vector(slot, 4)
        if not 0 <= index < count:
            raise MalformedModule(f"the list at offset {start} has no entry {index}")
        return Table(self._data, self._follow(start + 4 * index))

    def blob(self, slot: int, element_size: int = 1) -> memoryview:
        """Return the bytes of a vector, in place."""
        start, count = self._vector(slot, element_size)
        return self._data[start : start + count * element_size]

    def string(self, slot: int) -> str:
        return str(self.blob(slot), "utf-8", "replace")

    def structs(self, slot: int, codes: str) -> list[tuple[int, ...]]:
        layout = struct.Struct("<" + codes)
        return list(layout.iter_unpack(self.blob(slot, layout.size)))

    def scalars(self, slot: int, code: str) -> list[int]:
        return [value for (value,) in self.structs(slot, code)]

    def _unpack(self, codes: str, position: int) -> tuple[Any, ...]:
        if not 0 <= position <= len(self._data) - struct.calcsize("<" + codes):
            raise MalformedModule(
                f"the table at offset {self.position} points to offset {position}, "
                f"outside the {len(self._data)} bytes that are there"
            )
        return struct.unpack_from("<" + codes, self._data, position)

    def _field(self, slot: int) -> int | None:
        entry = 4 + 2 * slot
        offset = self._unpack("H", self._vtable + entry)[0] if entry < self._vtable_size else 0
        return self.position + offset if offset else None

    def _follow(self, position: int) -> int:
        return position + int(self._unpack("I", position)[0])

    def _vector(self, slot: int, element_size: int) -> tuple[int, int]:
        position = self._field(slot)
        if position is None:
            return 0, 0
        start = self._follow(position) + 4
        count = self._unpack("I", start - 4)[0]
        if start + count * element_size > len(self._data):
            raise MalformedModule(
                f"the list of {count} at offset {start} runs past the end, {len(self._data)}"
            )
        return start, count


class Inline:
    """A scalar or a struct that lies within its table: `Inline("III", x, y, z)`."""

    def __init__(self, codes: str, *values: int) -> None:
        self.data = struct.pack("<" + codes, *values)
        self.alignment = max(struct.calcsize(code) for code in codes if code.isalpha())


class Vector(NamedTuple):
    """Bytes, scalars or structs."""

    data: bytes
    element_size: int = 1
    alignment: int = 4

    @classmethod
    def of(cls, codes: str, items: Sequence[int] | Sequence[Sequence[int]]) -> "Vector":
        layout = struct.Struct("<" + codes)
        rows = ((item,) if isinstance(item, int) else item for item in items)
        return cls(b"".join(layout.pack(*row) for row in rows), layout.size, 8)


Fields = Mapping[int, "Value"]
"""A table, by slot."""
Value = Inline | Vector | str | Fields | Sequence["Fields | None"] | None
"""None leaves a slot out; in a vector of union members, it is the member of type 0."""


def build(root: Fields, identifier: bytes, *, size_prefix: bool = False) -> bytes:
    builder = Builder(1 << 16)
    finish = builder.FinishSizePrefixed if size_prefix else builder.Finish
    finish(_write(builder, root), identifier)
    return bytes(builder.Output())


def _write(builder: Any, value: Value) -> int:
    offset: int
    assert value is not None and not isinstance(value, Inline)
    if isinstance(value, str):
        offset = builder.CreateSharedString(value)
    elif isinstance(value, Vector):
        builder.StartVector(1, len(value.data), value.alignment)
        _prepend(builder, value.data)
        builder.vectorNumElems = len(value.data) // value.element_size
        offset = builder.EndVector()
    elif isinstance(value, Mapping):
        offset = _write_table(builder, value)
    else:
        children = [None if child is None else _write_table(builder, child) for child in value]
        builder.StartVector(4, len(children), 4)
        for child in reversed(children):
            if child is None:
                builder.PrependUint32(0)
            else:
                builder.PrependUOffsetTRelative(child)
        offset = builder.EndVector()
    return offset


def _write_table(builder: Any, fields: Fields) -> int:
    children = {
        slot: _write(builder, value)
        for slot, value in fields.items()
        if value is not None and not isinstance(value, Inline)
    }
    builder.StartObject(max(fields, default=-1) + 1)
    for slot, value in fields.items():
        if isinstance(value, Inline):
            builder.Prep(value.alignment, len(value.data))
            _prepend(builder, value.data)
            builder.Slot(slot)
        elif value is not None:
            builder.PrependUOffsetTRelativeSlot(slot, children[slot], 0)
    return int(builder.EndObject())


def _prepend(builder: Any, data: bytes) -> None:
    builder.head -= len(data)
    builder.Bytes[builder.head : builder.head + len(data)] = data
