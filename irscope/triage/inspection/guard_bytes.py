"""Guard bytes around the tensors that a dispatch writes, which show a store outside them.

Index checks in the IR cannot see a store that a code generator made too wide. These guards can,
and they change neither the module nor its layout: tensors lie side by side in a transient buffer,
so the bytes beside an output are borrowed while its kernel runs, and are then put back.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from irscope.triage.dispatches.operands import Layouts, Operand
from irscope.vm.hal.buffers import Allocation
from irscope.vm.hal.device import Range
from irscope.vm.machine import Machine
from irscope.vm.observer import Dispatched
from irscope.vm.status import Status, Trap

GUARD_BYTES = 256
"""On each side of a tensor. The widest vector of any target is a quarter of this."""
_PATTERN = b"\xa5"


class _Extent(NamedTuple):
    """Bytes of one allocation that a kernel may use."""

    buffer: int
    start: int
    stop: int
    is_written: bool
    operand: Operand | None
    """None for a binding whose tensors are unknown."""


class _Guard(NamedTuple):
    allocation: Allocation
    tensor: _Extent
    start: int
    original: bytes
    expected: bytes


def guard_outputs(machine: Machine, layouts: Layouts) -> None:
    """Make each watched dispatch fail with `out-of-bounds` if it writes beside its outputs."""
    for handle in machine.runtime.devices:
        handle.guard_bytes = GUARD_BYTES
    machine.runtime.executor.around_dispatch = partial(_guarded, machine, layouts)


@contextmanager
def _guarded(machine: Machine, layouts: Layouts, event: Dispatched) -> Iterator[None]:
    # All are read before any is planted, since the guards of two outputs may overlap.
    guards = list(_guards(machine, list(_extents(event, layouts.all_operands(event)))))
    for guard in guards:
        _write(guard.allocation, guard.start, guard.expected)
    yield
    found = [_read(guard.allocation, guard.start, len(guard.expected)) for guard in guards]
    for guard in guards:
        _write(guard.allocation, guard.start, guard.original)
    strays = [
        (guard.tensor, _changed(guard, data))
        for guard, data in zip(guards, found)
        if data != guard.expected
    ]
    if strays:
        raise _out_of_bounds(event, *min(strays, key=lambda stray: _distance(*stray)))


def _extents(event: Dispatched, operands: Sequence[Operand]) -> Iterator[_Extent]:
    for binding, access in enumerate(event.bindings):
        tensors = [operand for operand in operands if operand.binding == binding]
        if tensors and all(0 <= each.offset <= access.length - each.size for each in tensors):
            for operand in tensors:
                start = access.offset + operand.offset
                yield _Extent(access.buffer, start, start + operand.size, operand.writes, operand)
        else:
            yield _Extent(access.buffer, access.offset, access.offset + access.length, True, None)


def _guards(machine: Machine, extents: Sequence[_Extent]) -> Iterator[_Guard]:
    for tensor in extents:
        if not (tensor.operand and tensor.is_written):
            continue
        allocation = machine.objects[f"buffer#{tensor.buffer}"]
        assert isinstance(allocation, Allocation)
        neighbours = [each for each in extents if each.buffer == tensor.buffer]
        first = max(tensor.start - GUARD_BYTES, 0)
        last = min(tensor.stop + GUARD_BYTES, allocation.size + allocation.guard_bytes)
        # A guard ends where another output begins, since the kernel may write that.
        for other in neighbours:
            if other.is_written and other.start < tensor.start:
                first = max(first, other.stop)
            if other.is_written and other.stop > tensor.stop:
                last = min(last, other.start)
        for start, stop in (tensor.stop, last), (first, tensor.start):
            if start < stop:
                original = _read(allocation, start, stop - start)
                expected = _with_pattern(original, start, neighbours)
                yield _Guard(allocation, tensor, start, original, expected)


def _with_pattern(original: bytes, start: int, neighbours: Sequence[_Extent]) -> bytes:
    """Return a guard's bytes. An input that lies within it keeps its own, and guards with those."""
    planted = bytearray(_PATTERN * len(original))
    for each in neighbours:
        shared = slice(max(each.start - start, 0), max(each.stop - start, 0))
        planted[shared] = original[shared]
    return bytes(planted)


def _read(allocation: Allocation, start: int, length: int) -> bytes:
    return bytes(allocation.owner.device.read(Range(allocation.memory, start, length)))


def _write(allocation: Allocation, start: int, data: bytes) -> None:
    allocation.owner.device.write(Range(allocation.memory, start, len(data)), memoryview(data))


def _changed(guard: _Guard, found: bytes) -> range:
    """Return the first to the last byte that changed, counted from the start of the tensor."""
    first = guard.start - guard.tensor.start
    pairs = enumerate(zip(guard.expected, found), first)
    changed = [place for place, (old, new) in pairs if old != new]
    return range(changed[0], changed[-1] + 1)


def _distance(tensor: _Extent, changed: range) -> int:
    return max(changed.start - (tensor.stop - tensor.start), -changed.stop)


def _out_of_bounds(event: Dispatched, tensor: _Extent, changed: range) -> Trap:
    operand = tensor.operand
    assert operand
    side = "before the start" if changed.start < 0 else "past the end"
    return Trap(
        Status.OUT_OF_RANGE,
        f"dispatch {event.index} ({event.export.name}) wrote {side} of the {operand.type} in "
        f"binding {operand.binding}: it changed bytes {changed[0]} to {changed[-1]}, and the "
        f"tensor has {operand.size}",
        rule="out-of-bounds",
        hint="if the program's own indices are in range, the kernel was miscompiled",
        binding=operand.binding,
        tensor=operand.type,
        tensor_bytes=operand.size,
        first_byte=changed[0],
        last_byte=changed[-1],
    )
