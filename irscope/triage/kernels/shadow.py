"""Which threads have touched each byte of a shared buffer since the last barrier."""

from collections.abc import Iterator
from typing import NamedTuple, Self, get_args

import numpy as np

from irscope.emulator import Access
from irscope.emulator.memory import Kind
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
    kind: Kind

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
            access.kind,
        )

    def only(self, chosen: Array) -> "Touch":
        return Touch(self.cells[chosen], self.marks[chosen], self.data[chosen], self.kind)


def thread_of(marks: Array) -> Array:
    return marks >> _LINE_BITS


def line_of(marks: Array) -> Array:
    return marks & ((1 << _LINE_BITS) - 1)


class Conflicts(NamedTuple):
    """Pairs of accesses to one byte, of which at least one writes."""

    earlier: Array
    """The marks of the accesses that came first in the emulator."""
    earlier_kind: Kind
    later: Touch
    is_unfinished: bool = False
    """The earlier ones are asynchronous, and their threads have not waited for them."""


class _Touchers:
    """The lowest and the highest mark of each cell, which tell whether any other thread has one."""

    def __init__(self, kind: Kind, cells: int) -> None:
        self.kind = kind
        self.lowest = np.full(cells, _NOBODY_LOW)
        self.highest = np.full(cells, _NOBODY_HIGH)

    def add(self, touch: Touch) -> None:
        np.minimum.at(self.lowest, touch.cells, touch.marks)
        np.maximum.at(self.highest, touch.cells, touch.marks)

    def has(self, touch: Touch) -> Array:
        is_touched: Array = self.highest[touch.cells] != _NOBODY_HIGH
        return is_touched

    def others(self, touch: Touch) -> Iterator[Conflicts]:
        touch = touch.only(self.has(touch))
        for marks in (self.lowest[touch.cells], self.highest[touch.cells]):
            if (is_other := thread_of(marks) != thread_of(touch.marks)).any():
                yield Conflicts(marks[is_other], self.kind, touch.only(is_other))


class Shadow:
    """The history of one shared buffer, in all the workgroups that run."""

    def __init__(self, size: int, workgroups: int) -> None:
        self.size, cells = size, size * workgroups
        self.is_written = np.zeros(cells, np.bool_)
        self._data = np.zeros(cells, np.uint8)
        self._touchers = {kind: _Touchers(kind, cells) for kind in get_args(Kind)}
        self._unfinished: dict[Access, Touch] = {}

    def take(self, access: Access, touch: Touch) -> list[Conflicts]:
        """Note an access, and return the earlier ones of other threads that nothing orders it with.

        Threads may store one value in one place, and atomics are ordered among themselves.
        """
        found = list(self._with_unfinished(touch))
        for kind, touchers in self._touchers.items():
            if kind != touch.kind:
                found += touchers.others(touch)
        own = self._touchers[touch.kind]
        if touch.kind == "write":
            found += own.others(self._changing(touch))
        own.add(touch)
        if touch.kind != "read":
            self._data[touch.cells], self.is_written[touch.cells] = touch.data, True
        if touch.kind == "write":
            # Of threads that store different values at once, all but one find theirs gone.
            found += own.others(self._changing(touch))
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
        for touchers in self._touchers.values():
            touchers.lowest.reshape(-1, self.size)[workgroups] = _NOBODY_LOW
            touchers.highest.reshape(-1, self.size)[workgroups] = _NOBODY_HIGH
        for touch in self._unfinished.values():
            self._touchers[touch.kind].add(touch)

    def _changing(self, touch: Touch) -> Touch:
        return touch.only(self._data[touch.cells] != touch.data)

    def _with_unfinished(self, touch: Touch) -> Iterator[Conflicts]:
        """Yield the overlaps with asynchronous work, which not even its own thread may touch."""
        for other in self._unfinished.values():
            if other.kind != touch.kind and self._touchers[other.kind].has(touch).any():
                _, ours, theirs = np.intersect1d(touch.cells, other.cells, return_indices=True)
                if ours.size:
                    yield Conflicts(other.marks[theirs], other.kind, touch.only(ours), True)
