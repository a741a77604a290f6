"""Turns recorded commands into a device's work: all at once, or one at a time when watched."""

import struct
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext

from irscope.vm.hal.buffers import DeviceHandle, Span
from irscope.vm.hal.commands import CommandBuffer, Launch, Recorded, Table
from irscope.vm.hal.device import Batch, Command, Dispatch, Range, TimesMany
from irscope.vm.observer import Access, Dispatched, Observer
from irscope.vm.state import State
from irscope.vm.status import Trap

MAX_KEPT_BATCHES = 8


class Resolved:
    """A command with the ranges that its places stand for in one submission."""

    __slots__ = ("accesses", "recorded", "spans")

    def __init__(self, recorded: Recorded, table: Table) -> None:
        self.recorded = recorded
        self.spans = recorded.spans(table)
        self.accesses = recorded.accesses(self.spans)


class Work:
    """One submission of a command buffer."""

    def __init__(self, commands: CommandBuffer, table: Table) -> None:
        self.commands, self.table = commands, table
        self._resolved: list[Resolved] | None = None

    def resolved(self) -> list[Resolved]:
        """Return the commands without barriers, for those who run one after another."""
        if self._resolved is None:
            commands = self.commands.commands
            active = (each for each in commands if each.places or isinstance(each.action, Launch))
            self._resolved = [Resolved(each, self.table) for each in active]
        return self._resolved

    def accesses(self) -> list[Access]:
        return [access for each in self.resolved() for access in each.accesses]

    def is_all_on(self, handle: DeviceHandle) -> bool:
        """Return whether the device can run it to its end with no help from the host."""
        allocations = [*self.commands.allocations, *[each[0] for each in self.table if each]]
        for each in allocations:
            if each.released or not (each.owner is handle or handle.shares_memory_with(each.owner)):
                return False
        return not self.commands.has_indirect_grid


class Executor:
    def __init__(self, state: State) -> None:
        self.around_dispatch: Callable[[Dispatched], AbstractContextManager[object]] = nullcontext
        """Entered just around the kernel of each dispatch that an observer watches by itself."""
        self._state = state
        self.dispatch_count = 0

    def run(self, handle: DeviceHandle, work: Work, submission: int) -> None:
        observer, is_whole = self._state.observer, work.is_all_on(handle)
        if is_whole and not observer:
            handle.submit(self._batch(handle, work.commands, work.table))
            return
        commands = work.resolved()
        if is_whole and observer and not observer.watches_each_dispatch():
            commands = self._run_together(handle, commands, submission, observer)
        for each in commands:
            self.run_one(handle, each, submission)

    def run_one(self, handle: DeviceHandle, command: Resolved, submission: int) -> None:
        try:
            if isinstance(launch := command.recorded.action, Launch):
                self._launch(handle, command, launch, submission)
            else:
                _run_here(handle, command.recorded, command.spans)
                if observer := self._state.observer:
                    observer.transferred(tuple(command.accesses))
        except Trap as trap:
            trap.cause = trap.cause or command.recorded.site
            raise

    def _batch(self, handle: DeviceHandle, commands: CommandBuffer, table: Table) -> Batch:
        key = (
            handle,
            *[each.memory for each in commands.allocations],
            *[span and (span[0].memory, span[1], span[2]) for span in table],
        )
        if (batch := commands.batches.get(key)) is None:
            bound = (_command(each, _ranges(each.spans(table))) for each in commands.commands)
            batch = Batch([each for each in bound if each is not None])
            if len(commands.batches) == MAX_KEPT_BATCHES:
                del commands.batches[next(iter(commands.batches))]
            commands.batches[key] = batch
        return batch

    def _run_together(
        self, handle: DeviceHandle, commands: list[Resolved], submission: int, observer: Observer
    ) -> list[Resolved]:
        """Run and time the commands in one call if the device can, and return those left to run."""
        device, bound, positions = handle.device, [], []
        events: list[Dispatched] = []
        if not isinstance(device, TimesMany):
            return commands
        try:
            for position, each in enumerate(commands):
                if (command := _command(each.recorded, _ranges(each.spans))) is None:
                    return commands
                bound.append(command)
                if isinstance(launch := each.recorded.action, Launch):
                    index = self.dispatch_count + len(events)
                    events.append(_event(index, submission, handle, each, launch))
                    positions.append(position)
        except Trap:
            return commands  # It will come again, after the commands before it have run.
        seconds: list[float] = []
        observer.dispatches_planned(events)
        try:
            device.run_all_timed(bound, seconds)
        except Trap as trap:
            observer.dispatches_ran(seconds)
            self.dispatch_count += len(seconds) + 1
            trap.cause = events[len(seconds)].site
            observer.dispatch_started(events[len(seconds)])
            raise
        observer.dispatches_ran(seconds)
        self.dispatch_count += len(seconds)
        return commands[positions[len(seconds)] :] if len(seconds) < len(events) else []

    def _launch(
        self, handle: DeviceHandle, command: Resolved, launch: Launch, submission: int
    ) -> None:
        recorded, spans = command.recorded, command.spans
        if launch.grid is None:
            *spans, (allocation, offset, length) = spans
            launch = launch._replace(grid=struct.unpack("<3I", allocation.peek(offset, length)))
            recorded = Recorded(recorded.site, recorded.places[:-1], launch)
        observer = self._state.observer
        if observer is None:
            _run_here(handle, recorded, spans)
            return
        event = _event(self.dispatch_count, submission, handle, command, launch)
        event = event._replace(bindings=event.bindings[: len(spans)])
        self.dispatch_count += 1
        observer.dispatch_started(event)
        with self.around_dispatch(event):
            seconds = _run_here(handle, recorded, spans, timed=True)
        observer.dispatch_finished(event, seconds)


def _event(
    index: int, submission: int, handle: DeviceHandle, command: Resolved, launch: Launch
) -> Dispatched:
    executable, export, _, grid, constants = launch
    assert grid
    site, accesses = command.recorded.site, tuple(command.accesses)
    return Dispatched(
        index, submission, handle.index, site, executable.id, export, grid, constants, accesses
    )


def _ranges(spans: Sequence[Span]) -> list[Range]:
    return [Range(allocation.memory, offset, length) for allocation, offset, length in spans]


def _command(recorded: Recorded, ranges: Sequence[Range]) -> Command | None:
    """Return the device's command for a recorded one, or None if there is nothing to do."""
    action = recorded.action
    if not isinstance(action, Launch):
        return action(*ranges) if all(each.length for each in ranges) else None
    _, export, kernel, grid, constants = action
    if grid is None or 0 in grid:
        return None
    return Dispatch(kernel, grid, constants, tuple(ranges), export.name, recorded.site)


def _run_here(
    handle: DeviceHandle, recorded: Recorded, spans: Sequence[Span], *, timed: bool = False
) -> float | None:
    """Run one command. What it touches on another device travels through the host."""
    device = handle.device
    ranges = _ranges(spans)
    foreign = [
        (position, span)
        for position, span in enumerate(spans)
        if not handle.shares_memory_with(span.allocation.owner)
    ]
    for position, (allocation, offset, length) in foreign:
        ranges[position] = Range(device.allocate(length), 0, length)
        if length:
            device.write(ranges[position], memoryview(allocation.peek(offset, length)))
    command = _command(recorded, ranges)
    seconds = None
    if timed and isinstance(command, Dispatch):
        seconds = device.run_timed(command)
    elif command is not None:
        handle.submit(command)
    for position, (allocation, offset, length) in foreign:
        if length and recorded.places[position].writes is not False and not allocation.imported:
            allocation.write(offset, memoryview(device.read(ranges[position])))
        device.free(ranges[position].memory)
    return seconds
