"""A device that times the work which it passes on to another."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count, zip_longest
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
    """What the devices of one machine have measured. It makes laps of that only when asked, since
    its own time would count as the host's.
    """

    def __init__(self) -> None:
        self.restart("commands")

    def restart(self, mode: Mode) -> None:
        self.mode, self.batch_seconds = mode, 0.0
        self.submitted: list[float] = []
        """When each batch was submitted, by the host's clock."""
        self.timed: list[tuple[Batch | None, list[float]]] = []
        """Each batch with the seconds of its commands, or None with those of the host's copy."""

    def laps(self, first_submission: int = 0) -> list[Lap]:
        laps, numbers = [], count(first_submission)
        for batch, times in self.timed:
            if batch is None:
                laps.append(Lap(None, times[0]))
                continue
            commands = [each for each in batch.commands if not isinstance(each, Barrier)]
            number = next(numbers)
            for command, seconds in zip_longest(commands, times):
                dispatch = command._replace(bindings=()) if isinstance(command, Dispatch) else None
                laps.append(Lap(dispatch, seconds, number))
        return laps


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
        start = perf_counter()
        data = self._device.read(source)
        self._stopwatch.timed.append((None, [perf_counter() - start]))
        return data

    def write(self, target: Range, data: memoryview) -> None:
        start = perf_counter()
        self._device.write(target, data)
        self._stopwatch.timed.append((None, [perf_counter() - start]))

    def submit(self, batch: Batch) -> int:
        """Run the batch. One that is timed has finished on return, so its ticket is 0."""
        stopwatch, timer = self._stopwatch, self._timer
        stopwatch.submitted.append(perf_counter())
        if stopwatch.mode == "off":
            return self._device.submit(batch)
        if timer is None:
            stopwatch.timed.append((batch, []))
            return self._device.submit(batch)
        if stopwatch.mode == "batches":
            stopwatch.batch_seconds += timer.time_batch(batch) or 0
        else:
            stopwatch.timed.append((batch, timer.time_commands(batch)))
        return 0
