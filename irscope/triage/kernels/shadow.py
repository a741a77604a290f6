"""Which threads have touched each byte of a shared buffer since the last barrier."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from irscope.emulator import Access
from irscope.ir.elements import Array

_LINE_BITS = 32
_NOBODY_LOW, _NOBODY_HIGH = np.iinfo(np.int64).max, -1


class Touch(NamedTuple):
    """The bytes of one access, as flat arrays."""

    cells: Array
    """The workgroup's number times the buffer's size, plus the byte."""
    marks: Array
    """For each cell, the thread and the line of the op. Marks sort by thread."""
    data: Array
    writes: bool

    @classmethod
    def of(cls, access: Access, line: int) -> Self:
        inside = access.mask & ~access.outside
        _, workgroups, threads = np.nonzero(inside)
        width = access.values.itemsize
        starts = workgroups * access.view.buffer.size + access.addresses[inside]
        return cls(
            (starts[:, None] + np.arange(width)).reshape(-1),
            np.repeat(threads << _LINE_BITS | line, width),
            access.values[inside].view(np.uint8),
            access.kind != "read",
        )

    def only(self, chosen: Array) -> "Touch":
        return Touch(self.cells[chosen], self.marks[chosen], self.data[chosen], self.writes)


def thread_of(marks: Array) -> Array:
    return marks >> _LINE_BITS


def line_of(marks: Array) -> Array:
    return marks & ((1 << _LINE_BITS) - 1)


class Conflicts(NamedTuple):
    """Pairs of accesses to one byte, of which at least one writes."""

    earlier: Array
    """The marks of the accesses that came first in the emulator."""
    earlier_writes: bool
    later: Touch
    is_unfinished: bool = False
    """The earlier ones are asynchronous, and their threads have not waited for them."""


class _Touchers:
    """The lowest and the highest mark of each cell, which tell whether any other thread has one."""

    def __init__(self, cells: int) -> None:
        self.lowest = np.full(cells, _NOBODY_LOW)
        self.highest = np.full(cells, _NOBODY_HIGH)

    def add(self, touch: Touch) -> None:
        np.minimum.at(self.lowest, touch.cells, touch.marks)
        np.maximum.at(self.highest, touch.cells, touch.marks)

    def others(self, touch: Touch, *, writes: bool) -> Iterator[Conflicts]:
        touch = touch.only(self.highest[touch.cells] != _NOBODY_HIGH)
        for marks in (self.lowest[touch.cells], self.highest[touch.cells]):
            if (is_other := thread_of(marks) != thread_of(touch.marks)).any():
                yield Conflicts(marks[is_other], writes, touch.only(is_other))


class Shadow:
    """The history of one shared buffer, in all the workgroups that run."""

    def __init__(self, size: int, workgroups: int) -> None:
        self.size, cells = size, size * workgroups
        self.is_written = np.zeros(cells, np.bool_)
        self._data = np.zeros(cells, np.uint8)
        self._readers, self._writers = _Touchers(cells), _Touchers(cells)
        self._unfinished: dict[Access, Touch] = {}

    def take(self, access: Access, touch: Touch) -> list[Conflicts]:
        """Note an access, and return the earlier ones of other threads that nothing orders it with.

        Threads may store one value in one place, and atomics are ordered among themselves.
        """
        found = list(self._with_unfinished(touch))
        if not touch.writes:
            found += self._writers.others(touch, writes=True)
            self._readers.add(touch)
        elif access.kind != "atomic":
            found += self._readers.others(touch, writes=False)
            found += self._writers.others(self._changing(touch), writes=True)
            self._write(touch)
            # Of threads that store different values at once, all but one find theirs gone.
            found += self._writers.others(self._changing(touch), writes=True)
        else:
            found += self._readers.others(touch, writes=False)
            self._write(touch)
        if access.is_async:
            self._unfinished[access] = touch
        return found

    def finish(self, access: Access, lanes: Array) -> None:
        """End an asynchronous access for some threads. The others need a barrier to count on it."""
        if touch := self._unfinished.pop(access, None):
            goes_on = ~lanes[touch.cells // self.size, thread_of(touch.marks)]
            if goes_on.any():
                self._unfinished[access] = touch.only(goes_on)

    def order(self, workgroups: Array) -> None:
        """Forget all finished accesses of the workgroups that have met at a barrier."""
        for touchers in (self._readers, self._writers):
            touchers.lowest.reshape(-1, self.size)[workgroups] = _NOBODY_LOW
            touchers.highest.reshape(-1, self.size)[workgroups] = _NOBODY_HIGH
        for touch in self._unfinished.values():
            (self._writers if touch.writes else self._readers).add(touch)

    def _changing(self, touch: Touch) -> Touch:
        return touch.only(self._data[touch.cells] != touch.data)

    def _write(self, touch: Touch) -> None:
        self._data[touch.cells], self.is_written[touch.cells] = touch.data, True
        self._writers.add(touch)

    def _with_unfinished(self, touch: Touch) -> Iterator[Conflicts]:
        """Yield the overlaps with asynchronous work, which not even its own thread may touch."""
        for other in self._unfinished.values():
            touchers = self._writers if other.writes else self._readers
            if other.writes == touch.writes:
                continue
            if (touchers.highest[touch.cells] != _NOBODY_HIGH).any():
                _, ours, theirs = np.intersect1d(touch.cells, other.cells, return_indices=True)
                if ours.size:
                    yield Conflicts(other.marks[theirs], other.writes, touch.only(ours), True)
