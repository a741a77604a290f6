"""Which bytes of a transient pool are in use at each dispatch.

A whole model may run within one step and one allocation, so live bytes alone say little of it.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate

from msgspec import Struct

from irscope.analysis.memory import Allocation
from irscope.analysis.wording import SourceText
from irscope.capture.reader import Capture
from irscope.capture.records import Dispatch
from irscope.support.origin import Origins

MAX_DISPATCHES = 20_000


class LiveRange(Struct):
    """Some bytes of a pool, from the dispatch that writes them to the last that uses them."""

    offset: int
    bytes: int
    first: int
    last: int
    origins: Origins = ()
    name: str | None = None

    def overlaps(self, other: "LiveRange") -> bool:
        return self.offset < other.offset + other.bytes and other.offset < self.offset + self.bytes


class Pool(Struct, frozen=True):
    buffer: int
    bytes: int
    ranges: Sequence[LiveRange]
    dispatches: range
    fullest: int
    """The dispatch at which the most bytes are in use."""
    most_in_use: int

    @property
    def in_use_at_fullest(self) -> list[LiveRange]:
        return [each for each in self.ranges if each.first <= self.fullest <= each.last]


def pool_of(capture: Capture, allocation: Allocation) -> Pool | None:
    """Return the live ranges of a transient, unless its dispatches all bind the same bytes."""
    if allocation.category != "transient" or not allocation.bytes:
        return None
    clause = "WHERE ran_at >= ? AND ran_at <= coalesce(?, ran_at) ORDER BY ran_at, 1 LIMIT ?"
    life = allocation.allocated_at, allocation.freed_at
    dispatches = capture.select(Dispatch, clause, *life, MAX_DISPATCHES)
    ranges = _live_ranges(capture, dispatches, allocation.id)
    if len({(each.offset, each.bytes) for each in ranges}) < 2:
        return None
    source = SourceText(capture)
    names = {(tensor.offset, tensor.origins): tensor.name for tensor in allocation.tensors}
    for each in ranges:
        each.name = each.name or names.get((each.offset, each.origins)) or source.name(each.origins)
    span = range(ranges[0].first, max(each.last for each in ranges) + 1)
    in_use = _bytes_in_use(ranges, span)
    most = max(in_use)
    return Pool(allocation.id, allocation.bytes, ranges, span, span[in_use.index(most)], most)


def _live_ranges(capture: Capture, dispatches: Sequence[Dispatch], buffer: int) -> list[LiveRange]:
    ranges: list[LiveRange] = []
    current: list[LiveRange] = []
    for dispatch in dispatches:
        uses = sorted(_uses(capture, dispatch, buffer), key=lambda use: use[1])
        for use, replaces in uses:
            touched = [each for each in current if each.overlaps(use)]
            if touched and not replaces:
                for each in touched:
                    each.last = dispatch.index
            else:
                current = [*(each for each in current if not each.overlaps(use)), use]
                ranges.append(use)
    return ranges


def _uses(capture: Capture, dispatch: Dispatch, buffer: int) -> Iterator[tuple[LiveRange, bool]]:
    """Yield each binding within the buffer, and whether what its bytes held before is lost."""
    tensors = dispatch.info.bindings if dispatch.info else ()
    kept = capture.kept_bindings(dispatch)
    for number, access in enumerate(dispatch.bindings):
        # IREE binds a whole pool, and only a binding with a type has been narrowed to its tensor.
        is_untyped = number < len(tensors) and not tensors[number].type
        if access.buffer == buffer and access.length and not is_untyped:
            use = LiveRange(access.offset, access.length, dispatch.index, dispatch.index)
            if number < len(tensors):
                use.origins, use.name = tensors[number].origins, tensors[number].name
            yield use, bool(access.writes) and number not in kept


def _bytes_in_use(ranges: Sequence[LiveRange], dispatches: range) -> list[int]:
    """Return the bytes in use at each dispatch. Bytes that one updates in place count once."""
    changes = [0] * (len(dispatches) + 1)
    ends = {(each.last, each.offset) for each in ranges if each.first < each.last}
    for each in ranges:
        first = each.first + 1 if (each.first, each.offset) in ends else each.first
        changes[first - dispatches.start] += each.bytes
        changes[each.last + 1 - dispatches.start] -= each.bytes
    return list(accumulate(changes[:-1]))
