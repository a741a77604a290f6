"""XLA's buffer assignment, as the allocations of a plan.

XLA makes every allocation before the program starts and keeps it to the end. Values take turns
within an allocation, so the peak is the sum of all, which is XLA's own "Total bytes used".
"""

import re
from collections.abc import Iterator

from irscope.capture import events
from irscope.support.origin import Origin
from irscope.vm.debug_info import AllocationInfo, Category, TensorInfo

_ALLOCATION = re.compile(
    r"^allocation (?P<id>\d{1,9}): (?:0x\w+, )?size (?P<bytes>\d{1,18})(?P<traits>.*)"
    r"(?P<values>(?:\n value: .*)*)",
    re.MULTILINE,
)
_VALUE = re.compile(
    r" value: <\d+ (?P<name>[^\s{]+) ?(?P<index>\{[\d,]*\})?[^>]*> "
    r"\(size=(?P<bytes>\d{1,18}),offset=(?P<offset>\d{1,18})\): (?P<type>.*)"
)
_MEMORY_SPACE = re.compile(r", color ([1-9]\d*)")
_INSTRUCTION = re.compile(r"^ +(?:ROOT )?%?(?P<name>\S+) = .*metadata=\{(?P<metadata>.*)", re.M)
_SOURCE = re.compile(r'source_file="(?P<file>[^"]*)" source_line=(?P<line>\d{1,9})')
_FRAME_ID = re.compile(r"stack_frame_id=(\d+)")
_FILE_NAMES = re.compile(r'^FileNames\n((?:\d+ ".*"\n)*)', re.MULTILINE)
_FILE_NAME = re.compile(r'(\d+) "(.*)"')
_FILE_LOCATION = re.compile(
    r"^(\d+) \{file_name_id=(\d+) .*?\bline=(\d{1,9}) .*?\bcolumn=(\d{1,9})", re.MULTILINE
)
_FRAME = re.compile(r"^(\d+) \{file_location_id=(\d+) ", re.MULTILINE)


def total_bytes(text: str) -> int:
    return sum(int(allocation["bytes"]) for allocation in _ALLOCATION.finditer(text))


def allocations(text: str, module: str) -> Iterator[tuple[int, events.Event]]:
    """Yield each allocation with its line. The HLO of the `module` tells its values' sources."""
    sources = _sources(module)
    line, counted = 1, 0
    for allocation in _ALLOCATION.finditer(text):
        line, counted = line + text.count("\n", counted, allocation.start()), allocation.start()
        tensors = []
        for value in _VALUE.finditer(allocation["values"]):
            origins = (sources[value["name"]],) if value["name"] in sources else ()
            name = f"%{value['name']}{value['index'] or ''}"
            offset, size = int(value["offset"]), int(value["bytes"])
            tensors.append(TensorInfo(value["type"], origins, offset, size, name=name))
        size, category = int(allocation["bytes"]), _category(allocation["traits"])
        space = _MEMORY_SPACE.search(allocation["traits"])
        yield (
            line,
            events.BufferAllocated(
                int(allocation["id"]),
                size,
                device=f"memory space {space[1]}" if space else None,
                category=category,
                info=AllocationInfo(category, size, tuple(tensors)),
            ),
        )


def _category(traits: str) -> Category:
    if ", parameter " in traits or ", maybe-live-out" in traits:
        return "external"
    return "constant" if ", constant" in traits else "transient"


def _sources(module: str) -> dict[str, Origin]:
    """Return the source line of each instruction, which it spells out or has in a table."""
    table = _FILE_NAMES.search(module)
    files = dict(_FILE_NAME.findall(table[1])) if table else {}
    locations = {
        id: Origin(files[file], int(line), int(column) + 1)
        for id, file, line, column in _FILE_LOCATION.findall(module)
        if file in files
    }
    frames = {id: locations.get(location) for id, location in _FRAME.findall(module)}
    sources = {}
    for name, metadata in _INSTRUCTION.findall(module):
        if source := _SOURCE.search(metadata):
            sources[name] = Origin(source["file"], int(source["line"]), 1)
        elif (frame := _FRAME_ID.search(metadata)) and (origin := frames.get(frame[1])):
            sources[name] = origin
    return sources
