"""Looks at the tensors of each dispatch as it runs, without changing the module."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from irscope.ir.elements import Array
from irscope.support.dtypes import POISON
from irscope.triage.dispatches.operands import Layouts, Operand
from irscope.vm.hal.buffers import Buffer
from irscope.vm.hal.device import Fill, Update
from irscope.vm.machine import Machine
from irscope.vm.observer import Access, Allocated, Dispatched, Observer

Writer = tuple[int, int]
"""The index of a dispatch, and the place of the tensor among its outputs."""


class _Range(NamedTuple):
    start: int
    stop: int
    writers: frozenset[Writer]


class Watcher(Observer):
    """A subclass says what to do with each tensor. An array is good until the dispatch has run.

    One that the dispatch overwrites is good only until the method that is given it returns.
    """

    machine: Machine
    """This is set later, since a machine needs its observer first."""

    is_judging = True
    """False during calls that only prepare the state for the one that `--at-call` names."""

    def __init__(self, layouts: Layouts, *, poisons: bool = False) -> None:
        self.layouts = layouts
        self.poisons = poisons
        self._written: defaultdict[int, list[_Range]] = defaultdict(list)
        self._operands: Sequence[Operand] = ()
        self._overwritten: list[Operand] = []

    def read(self, operand: Operand, array: Array, writers: frozenset[Writer]) -> None:
        """Take an input, before the dispatch runs."""

    def written(self, operand: Operand, array: Array) -> None:
        """Take an output, after the dispatch has run."""

    def is_overwritten(self, operand: Operand) -> bool:
        """Return whether an input of the running dispatch shares bytes with one of its outputs."""
        return operand in self._overwritten

    def writers_of(self, buffer: int, start: int = 0, stop: int = 1 << 63) -> frozenset[Writer]:
        overlapping = (r for r in self._written[buffer] if r.start < stop and start < r.stop)
        return frozenset().union(*(each.writers for each in overlapping))

    def buffer_allocated(self, event: Allocated) -> None:
        if self.poisons and not event.imported:
            self._poison(event.buffer, 0, event.size)

    def transferred(self, accesses: tuple[Access, ...]) -> None:
        sources = [(a.buffer, a.offset, a.offset + a.length) for a in accesses if not a.writes]
        writers = frozenset().union(*(self.writers_of(*source) for source in sources))
        for access in accesses:
            if access.writes:
                self._note(access.buffer, access.offset, access.offset + access.length, writers)

    def dispatch_started(self, event: Dispatched) -> None:
        self._operands = [each for each in self.layouts.operands(event) if _fits(each, event)]
        inputs = [each for each in self._operands if each.reads]
        outputs = [_place(each, event) for each in self._operands if each.writes]
        self._overwritten = [each for each in inputs if _overlaps(_place(each, event), outputs)]
        for operand in inputs:
            self.read(operand, self.load(operand, event), self.writers_of(*_place(operand, event)))
        for operand in self._operands if self.poisons else ():
            place = _place(operand, event)
            if not _overlaps(place, (_place(each, event) for each in inputs)):
                self._poison(*place)

    def dispatch_finished(self, event: Dispatched, seconds: float | None) -> None:
        for number, operand in enumerate(each for each in self._operands if each.writes):
            self.written(operand, self.load(operand, event))
            self._note(*_place(operand, event), frozenset([(event.index, number)]))

    def _buffer(self, id: int) -> Buffer:
        buffer = self.machine.objects[f"buffer#{id}"]
        assert isinstance(buffer, Buffer)
        return buffer

    def load(self, operand: Operand, event: Dispatched) -> Array:
        buffer, start, _ = _place(operand, event)
        return operand.decode(self._buffer(buffer).peek(start, operand.size))

    def overwrite(self, operand: Operand, event: Dispatched, data: bytes) -> None:
        buffer, start, _ = _place(operand, event)
        span = self._buffer(buffer).span(start, operand.size)
        span.allocation.owner.submit(Update(data, span.range))

    def _poison(self, id: int, start: int, stop: int) -> None:
        start, stop = start + start % len(POISON), stop - stop % len(POISON)
        if start < stop:
            span = self._buffer(id).span(start, stop - start)
            span.allocation.owner.submit(Fill(span.range, POISON))

    def _note(self, buffer: int, start: int, stop: int, writers: frozenset[Writer]) -> None:
        ranges = [_Range(start, stop, writers)]
        for old in self._written[buffer]:
            if old.start < start:
                ranges.append(_Range(old.start, min(old.stop, start), old.writers))
            if old.stop > stop:
                ranges.append(_Range(max(old.start, stop), old.stop, old.writers))
        self._written[buffer] = ranges


def _fits(operand: Operand, event: Dispatched) -> bool:
    if operand.binding >= len(event.bindings) or min(operand.shape, default=0) < 0:
        return False
    return 0 <= operand.offset <= event.bindings[operand.binding].length - operand.size


def _place(operand: Operand, event: Dispatched) -> tuple[int, int, int]:
    access = event.bindings[operand.binding]
    start = access.offset + operand.offset
    return access.buffer, start, start + operand.size


def _overlaps(place: tuple[int, int, int], others: Iterable[tuple[int, int, int]]) -> bool:
    buffer, start, stop = place
    return any(other == buffer and first < stop and start < end for other, first, end in others)
