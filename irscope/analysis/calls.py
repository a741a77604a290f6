"""What each call of a run did: its dispatches, their time, and the memory that it held."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from irscope.capture.reader import Capture
from irscope.capture.records import FunctionCall
from irscope.support.errors import UsageError
from irscope.support.text import count


class Usage(NamedTuple):
    peak_bytes: int = 0
    live_bytes_after: int = 0
    dispatches: int = 0
    seconds: float | None = None
    """The time of its kernels, if each was timed."""


class Calls(NamedTuple):
    start_up: Usage
    calls: list[tuple[FunctionCall, Usage]]


def calls_of(capture: Capture, only: FunctionCall | None = None) -> Calls:
    calls = capture.function_calls()
    starts = [call.first_step for call in calls]
    times: defaultdict[int, list[float | None]] = defaultdict(list)
    for step, seconds in capture.query("SELECT ran_at, seconds FROM dispatches"):
        times[bisect_right(starts, step)].append(seconds)
    usages = []
    for number, (peak, after) in enumerate(_levels(capture, starts)):
        timed = [seconds for seconds in times[number] if seconds is not None]
        seconds = sum(timed) if timed and len(timed) == len(times[number]) else None
        usages.append(Usage(peak, after, len(times[number]), seconds))
    return Calls(usages[0], [each for each in zip(calls, usages[1:]) if only in (None, each[0])])


def numbered_call(capture: Capture, number: int | None) -> FunctionCall | None:
    """Return the call that `--at-call` names, if it is given."""
    if number is None:
        return None
    calls = capture.function_calls()
    if not 1 <= number <= len(calls):
        raise UsageError(f"there is no call {number}: the run has {count(len(calls), 'call')}")
    return calls[number - 1]


def _levels(capture: Capture, starts: list[int]) -> Iterator[tuple[int, int]]:
    """Yield the peak and the last number of live bytes, for start-up and then for each call."""
    # A call's inputs get their memory in the step before its first.
    numbers = range(1, len(starts) + 1)
    call_of_input = {each.buffer: number for number in numbers for each in capture.inputs(number)}
    changes: defaultdict[int, list[tuple[int, int, int]]] = defaultdict(list)
    for buffer in capture.buffers():
        if buffer.bytes is None or buffer.refused:
            continue
        number = call_of_input.get(buffer.id) or bisect_right(starts, buffer.allocated_at)
        changes[number].append((buffer.allocated_at, buffer.allocated_order, buffer.bytes))
        if (step := buffer.freed_at) is not None:
            changes[bisect_right(starts, step)].append(
                (step, buffer.freed_order or 0, -buffer.bytes)
            )
    level = 0
    for number in range(len(starts) + 1):
        peak = level
        for _, _, change in sorted(changes[number], key=lambda each: each[:2]):
            level += change
            peak = max(peak, level)
        yield peak, level
