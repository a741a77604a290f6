"""The free ranges of one piece of memory."""

from bisect import bisect


class Holes:
    def __init__(self, size: int) -> None:
        self._size = size
        self._ranges = [(0, size)]
        """The start and the end of each, in order. No two touch."""

    @property
    def is_all_free(self) -> bool:
        return self._ranges == [(0, self._size)]

    def take(self, size: int, alignment: int) -> int | None:
        """Return the offset of the first place that fits, or None if there is none."""
        for position, (start, end) in enumerate(self._ranges):
            offset = start + -start % alignment
            if offset + size <= end:
                rest = (start, offset), (offset + size, end)
                self._ranges[position : position + 1] = [(a, b) for a, b in rest if a < b]
                return offset
        return None

    def give_back(self, offset: int, size: int) -> None:
        start, end = offset, offset + size
        position = bisect(self._ranges, (start, end))
        if position < len(self._ranges) and self._ranges[position][0] == end:
            end = self._ranges.pop(position)[1]
        if position and self._ranges[position - 1][1] == start:
            position -= 1
            start = self._ranges.pop(position)[0]
        self._ranges.insert(position, (start, end))
