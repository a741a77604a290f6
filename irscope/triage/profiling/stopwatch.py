"""A device that times the work which it passes on to another."""

from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter
from typing import Any, Literal, NamedTuple

from irscope.vm.hal.device import Barrier, Batch, Device, Dispatch, Range, TimesCommands

Mode = Literal["off", "batches", "commands"]
"""What is timed: nothing, each submission as a whole, or each command within one."""


class Lap(NamedTuple):
    """One command, or one copy between the host and the device."""

    dispatch: Dispatch | None
    """None for a fill or a copy. It has no bindings, which would keep their memory alive."""
    start: float
    """By the host's clock."""
    seconds: float | None
    is_marked: bool = False
    """It was timed between two of the device's own marks, which cost a GPU some time."""


class Stopwatch:
    """What the devices of one machine have measured."""

    def __init__(self) -> None:
        self.mode: Mode = "commands"
        self.laps: list[Lap] = []
        self.batch_seconds = 0.0

    def restart(self, mode: Mode) -> None:
        self.mode, self.laps, self.batch_seconds = mode, [], 0.0


class TimedDevice:
    """The program runs as it does unwatched, with the same batches and the same memory."""

    def __init__(self, device: Device, stopwatch: Stopwatch) -> None:
        self._device, self._stopwatch = device, stopwatch
        self._timer = device if isinstance(device, TimesCommands) else None

    def __getattr__(self, name: str) -> Any:
        """Pass on all that takes no time, and keep it, so that this is asked only once."""
        setattr(self, name, found := getattr(self._device, name))
        return found

    def read(self, source: Range) -> bytes | bytearray | memoryview:
        with self._transferring():
            return self._device.read(source)

    def write(self, target: Range, data: memoryview) -> None:
        with self._transferring():
            self._device.write(target, data)

    def submit(self, batch: Batch) -> int:
        """Run the batch. One that is timed has finished on return, so its ticket is 0."""
        stopwatch = self._stopwatch
        if stopwatch.mode == "off":
            return self._device.submit(batch)
        if stopwatch.mode == "batches" and self._timer:
            stopwatch.batch_seconds += self._timer.time_batch(batch) or 0
            return 0
        start, ticket = perf_counter(), 0
        if self._timer:
            times = self._timer.time_commands(batch)
        else:
            times, ticket = [], self._device.submit(batch)
        rest = iter(times)
        for command in batch.commands:
            if not isinstance(command, Barrier):
                dispatch = command._replace(bindings=()) if isinstance(command, Dispatch) else None
                stopwatch.laps.append(Lap(dispatch, start, seconds := next(rest, None), True))
                start += seconds or 0
        return ticket

    @contextmanager
    def _transferring(self) -> Iterator[None]:
        start = perf_counter()
        yield
        self._stopwatch.laps.append(Lap(None, start, perf_counter() - start))
