"""A device that times the work which it passes on to another."""

from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter, thread_time
from typing import Any, Literal, NamedTuple

from irscope.vm.hal.device import Barrier, Batch, Device, Dispatch, Range, TimesCommands

Mode = Literal["off", "batches", "commands"]
"""What is timed: nothing, each submission as a whole, or each command within one."""

MIN_PROCESSOR_SHARE = 0.85


class Contention:
    """Whether other processes took the CPU from this thread, which works in each of its kernels."""

    def __init__(self) -> None:
        self._elapsed = self._running = 0.0

    @contextmanager
    def watching(self) -> Iterator[None]:
        start, ran = perf_counter(), thread_time()
        yield
        self._running += thread_time() - ran
        self._elapsed += perf_counter() - start

    @property
    def is_busy(self) -> bool:
        return self._running < MIN_PROCESSOR_SHARE * self._elapsed


class Lap(NamedTuple):
    """One command, or one copy between the host and the device."""

    dispatch: Dispatch | None
    """None for a fill or a copy. It has no bindings, which would keep their memory alive."""
    seconds: float | None
    submission: int | None = None
    """The number of its batch. None for a copy that the host's clock timed."""


class Stopwatch:
    """What the devices of one machine have measured."""

    def __init__(self) -> None:
        self.mode: Mode = "commands"
        self.laps: list[Lap] = []
        self.submitted: list[float] = []
        """When each batch was submitted, by the host's clock."""
        self.first_submission = 0
        self.batch_seconds = 0.0

    def restart(self, mode: Mode, first_submission: int) -> None:
        self.first_submission = first_submission
        self.mode, self.laps, self.submitted, self.batch_seconds = mode, [], [], 0.0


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
        submission = stopwatch.first_submission + len(stopwatch.submitted)
        stopwatch.submitted.append(perf_counter())
        if stopwatch.mode == "off":
            return self._device.submit(batch)
        if stopwatch.mode == "batches" and self._timer:
            stopwatch.batch_seconds += self._timer.time_batch(batch) or 0
            return 0
        if self._timer:
            times, ticket = self._timer.time_commands(batch), 0
        else:
            times, ticket = [], self._device.submit(batch)
        rest = iter(times)
        for command in batch.commands:
            if not isinstance(command, Barrier):
                dispatch = command._replace(bindings=()) if isinstance(command, Dispatch) else None
                stopwatch.laps.append(Lap(dispatch, next(rest, None), submission))
        return ticket

    @contextmanager
    def _transferring(self) -> Iterator[None]:
        start = perf_counter()
        yield
        self._stopwatch.laps.append(Lap(None, perf_counter() - start))
