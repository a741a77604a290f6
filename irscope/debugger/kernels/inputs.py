"""What a kernel is launched on, from which each run takes its own copy."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from irscope.capture.records import Access
from irscope.debugger.expressions.regions import Read, Region
from irscope.debugger.tensors import Array
from irscope.emulator import Launch


class _Extent(NamedTuple):
    """Bytes of an allocation. Bindings that overlap lie in one, so each sees the other's writes."""

    buffer: int
    offset: int
    data: Array
    is_written: bool

    def holds(self, buffer: int | None, offset: int, length: int) -> bool:
        return buffer == self.buffer and 0 <= offset - self.offset <= self.data.size - length


class Inputs(Struct, frozen=True):
    launch: Launch
    """It has no bindings, which come from the rest. Without those they are made up."""
    ranges: Sequence[Access] | None = None
    extents: Sequence[_Extent] = ()
    tensors: Mapping[str, Region] = {}
    """`binding0` and the others, as the dispatch has them."""

    @classmethod
    def read(
        cls, launch: Launch, ranges: Sequence[Access], tensors: Mapping[str, Region], read: Read
    ) -> "Inputs":
        extents = []
        for each in _merged(ranges):
            data = (
                read(f"buffer#{each.buffer}", each.offset, each.length, None)
                if each.length
                else b""
            )
            array = np.frombuffer(data, np.uint8)
            extents.append(_Extent(each.buffer, each.offset, array, each.writes is not False))
        return cls(launch, ranges, extents, tensors)

    @property
    def is_made_up(self) -> bool:
        return self.ranges is None

    def fresh(self) -> tuple[Launch, dict[str, Region]]:
        """Return a launch that may be written to, and the tensors within its bindings."""
        if self.ranges is None:
            return self.launch, {}
        copies = [e._replace(data=e.data.copy()) if e.is_written else e for e in self.extents]

        def part(buffer: int | None, offset: int, length: int) -> Array:
            extent = next(each for each in copies if each.holds(buffer, offset, length))
            return extent.data[offset - extent.offset :][:length]

        bindings = [part(each.buffer, each.offset, each.length or 0) for each in self.ranges]
        tensors = {
            name: replace(
                region,
                source=name,
                offset=0,
                absence=None,
                data=part(region.buffer, region.offset, region.span).data,
            )
            for name, region in self.tensors.items()
            if any(each.holds(region.buffer, region.offset, region.span) for each in copies)
        }
        return self.launch._replace(bindings=bindings), tensors


def _merged(ranges: Sequence[Access]) -> list[Access]:
    merged: list[Access] = []
    for each in sorted(ranges, key=lambda each: (each.buffer, each.offset)):
        last = merged[-1] if merged else None
        if last is None or last.buffer != each.buffer or _end(last) <= each.offset:
            merged.append(each)
        else:
            writes = last.writes is not False or each.writes is not False
            length = max(_end(last), _end(each)) - last.offset
            merged[-1] = last._replace(length=length, writes=writes)
    return merged


def _end(access: Access) -> int:
    return access.offset + (access.length or 0)
