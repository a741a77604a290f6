"""The timed dispatches of an `.ireeprof` file, which IREE's tools write for
`--device_profiling_output`. The layouts are those of version 1.
"""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from irscope.support.errors import UsageError

MAGIC = b"IRPF"
VERSION = 1

_FILE = struct.Struct("<4sH2xI4xQ")
"""The magic, the version, this header's size, and the file's, which is 0 until it is closed."""
_RECORD = struct.Struct("<QQ40xIII20xQ8x")
_CONTENT = "application/vnd.iree.hal.profile."
_ITEMS = {
    "executable-functions": struct.Struct("<8xQI24xI16x"),
    "host-execution-events": struct.Struct("<4xI16xQ8xQ24xII3I3Iqq"),
    "dispatch-events": struct.Struct("<16xQ8xQII3I3IQQ"),
    "clock-correlations": struct.Struct("<4xI16xQQ"),
}
_DISPATCH = 2
"""The type of a host's event that is a kernel, and no fill, copy or whole command buffer."""
_BOTH_CLOCKS = 0b11
"""The flags of a reading that has the device's ticks and the host's nanoseconds."""


class TimedDispatch(NamedTuple):
    submission: int
    command: int
    """Its place in its command buffer."""
    name: str
    workgroup_count: tuple[int, int, int]
    workgroup_size: tuple[int, int, int]
    start: float
    seconds: float


class ProfileFile(NamedTuple):
    driver: str
    dispatches: list[TimedDispatch]
    """In the order in which they were queued."""
    dropped: int
    """How many events IREE had no room for."""
    is_cut_short: bool


class _Chunk(NamedTuple):
    content: str
    driver: str
    payload: memoryview
    dropped: int
    end: int


def read(data: memoryview, name: str) -> ProfileFile:
    if len(data) < _FILE.size:
        return ProfileFile("", [], 0, is_cut_short=True)
    _, version, end, length = _FILE.unpack_from(data)
    if version != VERSION:
        raise UsageError(
            f"{name} is an .ireeprof file of version {version}, and irscope reads {VERSION}",
            hint="give the command line that made it to `irscope profile`, which runs it again",
        )
    driver, dropped = "", 0
    names: dict[tuple[int, int], str] = {}
    on_host, on_device, clocks = list[tuple[int, ...]](), list[tuple[int, ...]](), []
    for chunk in _chunks(data, end):
        driver, dropped, end = driver or chunk.driver, dropped + chunk.dropped, chunk.end
        for fields, rest in _items(chunk):
            if chunk.content == "executable-functions":
                names[fields[0], fields[1]] = bytes(rest[: fields[2]]).decode(errors="replace")
            elif chunk.content == "dispatch-events":
                on_device.append(fields)
            elif chunk.content == "host-execution-events" and fields[0] == _DISPATCH:
                on_host.append(fields[1:])
            elif chunk.content == "clock-correlations" and fields[0] & _BOTH_CLOCKS == _BOTH_CLOCKS:
                clocks.append(fields[1:])
    tick_seconds = _tick_seconds(clocks, name) if on_device else 1e-9
    events = [each for each in on_device or on_host if 0 < each[-2] <= each[-1]]
    origin = min((each[-2] for each in events), default=0)
    dispatches = []
    for submission, executable, command, function, *sizes, start, stop in events:
        kernel = names.get((executable, function), f"executable{executable}_function{function}")
        count, size = (sizes[0], sizes[1], sizes[2]), (sizes[3], sizes[4], sizes[5])
        times = (start - origin) * tick_seconds, (stop - start) * tick_seconds
        dispatches.append(TimedDispatch(submission, command, kernel, count, size, *times))
    dispatches.sort(key=lambda each: (each.submission, each.command, each.start))
    return ProfileFile(driver, dispatches, dropped, is_cut_short=not 0 < length <= end)


def _chunks(data: memoryview, position: int) -> Iterator[_Chunk]:
    """Yield the records up to the first that is not whole."""
    while position + _RECORD.size <= len(data):
        size, payload, header, type_length, name_length, dropped = _RECORD.unpack_from(
            data, position
        )
        parts = header + type_length + name_length + payload
        if header < _RECORD.size or not parts <= size <= len(data) - position:
            return
        record = data[position + header : position + parts]
        content = bytes(record[:type_length]).decode(errors="replace").removeprefix(_CONTENT)
        driver = bytes(record[type_length:][:name_length]).decode(errors="replace")
        position += size
        yield _Chunk(content, driver, record[type_length + name_length :], dropped, position)


def _items(chunk: _Chunk) -> Iterator[tuple[tuple[int, ...], memoryview]]:
    """Yield the fields of each item that is of use, and the bytes that follow them."""
    layout, rest = _ITEMS.get(chunk.content), chunk.payload
    while layout and layout.size <= (size := int.from_bytes(rest[:4], "little")) <= len(rest):
        yield layout.unpack_from(rest), rest[layout.size : size]
        rest = rest[size:]


def _tick_seconds(clocks: list[tuple[int, ...]], name: str) -> float:
    """Return the length of a device's tick, from the first and last readings of both clocks."""
    if len(clocks) < 2 or clocks[-1][0] <= clocks[0][0] or clocks[-1][1] <= clocks[0][1]:
        raise UsageError(
            f"{name} does not tell how long a tick of its device's clock is",
            hint="record it again, and let the program end by itself",
        )
    (first_tick, first_nanosecond), (last_tick, last_nanosecond) = clocks[0], clocks[-1]
    return (last_nanosecond - first_nanosecond) / (last_tick - first_tick) / 1e9
