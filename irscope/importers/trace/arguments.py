"""Reading the arguments of a traced call: lists, ranges of buffers, types and strings."""

from collections.abc import Iterator
from typing import Any

from irscope.capture.records import Access
from irscope.importers.trace.hal_objects import Command, HalObject, Place
from irscope.support.errors import IrscopeError
from irscope.vm.executables import Export, read_exports
from irscope.vm.hal.flags import WHOLE, element_type_text

Arguments = dict[str, Any]
"""By the names of `irscope.vm.imports`; None is null, or unknown."""

_PLACES = {
    "fill": (("target", "slot", "offset", True),),
    "update": (("target", "slot", "target_offset", True),),
    "read": (("target", "slot", "target_offset", True),),
    "write": (("source", "slot", "source_offset", False),),
    "copy": (
        ("source", "source_slot", "source_offset", False),
        ("target", "target_slot", "target_offset", True),
    ),
}
"""The arguments that name each range of a transfer: buffer, slot, offset; and whether it writes."""


def device_of(given: Arguments) -> str | None:
    allocator = given.get("allocator")
    device = allocator.device if allocator else given.get("device")
    return str(device.ref) if device else None


def listed(given: Arguments, name: str) -> Iterator[Any]:
    return (value for key, value in given.items() if key.startswith(f"{name}["))


def records_of(given: Arguments, name: str) -> Iterator[Arguments]:
    records: dict[str, Arguments] = {}
    for key, value in given.items():
        if key.startswith(f"{name}["):
            element, _, field = key.partition(".")
            records.setdefault(element, {})[field] = value
    return iter(records.values())


def type_of(given: Arguments) -> str:
    sizes = ("?" if size is None else str(size) for size in listed(given, "shape"))
    return "x".join([*sizes, element_type_text(given["element_type"] or 0)])


def text_of(rodata: HalObject | None) -> str | None:
    data = rodata.data if rodata else None
    return None if data is None else str(data[:1000], "utf-8", "replace")


def exports_of(given: Arguments) -> tuple[Export, ...] | None:
    format = text_of(given.get("format"))
    data = given["data"].data if given.get("data") else None
    try:
        return read_exports(format, data) if format and data is not None else None
    except IrscopeError:
        return None


def places_of(verb: str, given: Arguments) -> list[Place]:
    return [
        Place(given[buffer], given.get(slot), given[offset], given["length"], writes)
        for buffer, slot, offset, writes in _PLACES.get(verb, ())
    ]


def span(
    buffer: HalObject | None, offset: int | None, length: int | None
) -> tuple[HalObject | None, int | None, int | None]:
    """Return a range of a subspan or a view, as a range of its allocation."""
    if buffer is None:
        return None, None, None
    base, size = buffer.offset, buffer.size
    if length == WHOLE:
        length = None if size is None or offset is None else size - offset
    start = None if base is None or offset is None else base + offset
    return buffer.allocation, start, length


def accesses_of(command: Command, table: list[Arguments]) -> tuple[Access, ...]:
    accesses = []
    for buffer, slot, offset, length, writes in command.places:
        if buffer is None and slot is not None and slot < len(table):
            entry = table[slot]
            whole, base, size = span(entry["buffer"], entry["offset"], entry["length"])
            buffer = HalObject("buffer", 0, size=size, is_part=True, whole=whole, offset=base)
        whole, offset, length = span(buffer, offset, length)
        if whole is not None:
            length = None if offset is None else length
            accesses.append(Access(whole.number, offset or 0, length, writes, command.step))
    return tuple(accesses)
