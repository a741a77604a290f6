"""The operations in an `.ireereplay` file, which IREE's tools write for `--device_replay_output`.

The layouts are those of version 2. Lengths are read as signed, so that "the whole buffer" is -1.
"""

import struct
from collections.abc import Callable, Iterator
from typing import NamedTuple

from irscope.support.errors import UsageError

MAGIC = b"IRRP"
VERSION = 2

_FILE = struct.Struct("<4sH2xI4xQ")
"""The magic, the version, this header's size, and the file's, which is 0 until it is closed."""
_RECORD = struct.Struct("<QQ16xQQQIH10xII16x")
_OPERATION, _UNSUPPORTED = 3, 5
_RANGE = struct.Struct("<QqqI4x")
_TIMEPOINT = struct.Struct("<QQ")


class Range(NamedTuple):
    buffer: int
    """0 if a slot of the submission's table of bindings gives it."""
    offset: int
    length: int
    slot: int = 0
    writes: bool | None = None


class Timepoint(NamedTuple):
    semaphore: int
    value: int


class Scope(NamedTuple):
    name: str
    begins: bool


class Load(NamedTuple):
    format: str
    data: memoryview


class Allocate(NamedTuple):
    size: int
    usage: int
    memory_type: int
    is_import: bool = False


class NewSemaphore(NamedTuple):
    value: int


class Launch(NamedTuple):
    executable: int
    function: int
    workgroup_count: tuple[int, int, int] | None
    """None if a buffer holds it."""
    constants: tuple[int, ...]


class Command(NamedTuple):
    """What is recorded into a command buffer, or is done by a submission without one."""

    ranges: tuple[Range, ...]
    launch: Launch | None = None


class Submit(NamedTuple):
    kind: str
    waits: tuple[Timepoint, ...]
    signals: tuple[Timepoint, ...]
    command: Command | None = None
    allocation: Allocate | None = None
    table: tuple[Range, ...] = ()


Payload = Scope | Load | Allocate | NewSemaphore | Command | Submit


class Operation(NamedTuple):
    number: int
    """That of its record, as `iree-dump-replay` counts them."""
    device: int
    subject: int
    """The object that it is done to."""
    related: int
    """The object that it makes, or the command buffer that it submits."""
    status: int
    payload: Payload


class CutShort(Exception):
    """The file ends, or is damaged, before its last record."""

    def __init__(self, records: int, was_closed: bool) -> None:
        self.records, self.was_closed = records, was_closed


def operations(data: memoryview, name: str) -> Iterator[Operation]:
    """Yield the operations that use memory, a queue or a kernel. Then `CutShort` may be raised."""
    if len(data) < _FILE.size:
        raise CutShort(0, was_closed=True)
    _, version, position, length = _FILE.unpack_from(data)
    if version != VERSION:
        raise UsageError(
            f"{name} is an .ireereplay of version {version}, and irscope reads version {VERSION}",
            hint="record it with IREE 3.14, or give `irscope record` the command line",
        )
    number = 0
    while position < (length or len(data) + 1):
        try:
            size, payload_size, *objects, header, kind, code, status = _RECORD.unpack_from(
                data, position
            )
            if not _RECORD.size <= header <= size - payload_size or position + size > len(data):
                raise ValueError("the record does not fit")
            read = _READERS.get(code) if kind in (_OPERATION, _UNSUPPORTED) else None
            payload = data[position + header :][:payload_size]
            found = read(payload) if read and payload else None
        except (struct.error, ValueError, OverflowError):
            raise CutShort(number, was_closed=length > 0) from None
        if found:
            yield Operation(number, objects[0], objects[1], objects[2], status, found)
        position, number = position + size, number + 1


def _part(data: memoryview, start: int, length: int) -> memoryview:
    if start + length > len(data):
        raise ValueError("the payload is too short")
    return data[start : start + length]


def _text(data: memoryview, start: int, length: int) -> str:
    return str(_part(data, start, length), "utf-8", "replace")


def _range(data: memoryview, start: int, writes: bool) -> Range:
    return Range(*_RANGE.unpack_from(data, start))._replace(writes=writes)


def _ranges(data: memoryview, start: int, count: int) -> tuple[Range, ...]:
    listed = _RANGE.iter_unpack(_part(data, start, count * _RANGE.size))
    return tuple(Range(*each) for each in listed)


def _submit(kind: str, data: memoryview, counts_at: int, start: int) -> tuple[Submit, int]:
    """Return a submission with the semaphores that are listed from `start`, and their end."""
    waits, signals = struct.unpack_from("<QQ", data, counts_at)
    listed = _part(data, start, (waits + signals) * _TIMEPOINT.size)
    points = tuple(Timepoint(*each) for each in _TIMEPOINT.iter_unpack(listed))
    return Submit(kind, points[:waits], points[waits:]), start + len(listed)


def _transfer(
    kind: str, counts_at: int, start: int, *places: tuple[int, bool]
) -> Callable[[memoryview], Submit]:
    """Return the reader of a queued transfer. Each place is a range's offset, and if it writes."""

    def read(data: memoryview) -> Submit:
        command = Command(tuple(_range(data, *place) for place in places))
        return _submit(kind, data, counts_at, start)[0]._replace(command=command)

    return read


def _allocate(data: memoryview) -> Allocate:
    return Allocate(*struct.unpack_from("<q16xII", data))


def _load(data: memoryview) -> Load:
    size, format_length = struct.unpack_from("<8xQ12xI", data)
    return Load(_text(data, 40, format_length), _part(data, 40 + format_length, size))


def _dispatch(data: memoryview) -> Submit:
    executable, function, x, y, z = struct.unpack_from("<Q8xI16xIII", data)
    submit, start = _submit("dispatch", data, 88, 120)
    constant_bytes, bindings = struct.unpack_from("<QQ", data, 104)
    constants = struct.iter_unpack("<I", _part(data, start, constant_bytes))
    is_indirect = any(_range(data, 48, False)[:4])
    launch = Launch(
        executable, function, None if is_indirect else (x, y, z), tuple(n for (n,) in constants)
    )
    return submit._replace(command=Command(_ranges(data, start + constant_bytes, bindings), launch))


def _execute(data: memoryview) -> Submit:
    submit, start = _submit("execute", data, 24, 48)
    return submit._replace(table=_ranges(data, start, *struct.unpack_from("<Q", data, 40)))


def _scope_name(data: memoryview) -> str:
    return _text(data, 24, *struct.unpack_from("<Q", data))


_READERS: dict[int, Callable[[memoryview], Payload | None]] = {
    11: lambda data: NewSemaphore(*struct.unpack_from("<8xQ", data)),
    13: lambda data: _submit("alloca", data, 56, 72)[0]._replace(allocation=_allocate(data)),
    14: _transfer("dealloca", 48, 64, (0, True)),
    15: _transfer("fill", 48, 72, (0, True)),
    16: _transfer("update", 64, 80, (0, True)),
    17: _transfer("copy", 80, 96, (0, False), (32, True)),
    18: _transfer("read", 72, 88, (16, True)),
    19: _transfer("write", 64, 80, (0, False)),
    21: _dispatch,
    22: _execute,
    50: lambda data: Scope(_scope_name(data), begins=True),
    51: lambda data: Scope(_scope_name(data), begins=False),
    102: _allocate,
    103: lambda data: _allocate(data)._replace(is_import=True),
    309: lambda data: Command((_range(data, 0, True),)),
    310: lambda data: Command((_range(data, 0, True),)),
    311: lambda data: Command((_range(data, 0, False), _range(data, 32, True))),
    313: lambda data: _dispatch(data).command,
    402: _load,
}
"""By the number of the operation."""
