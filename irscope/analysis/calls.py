"""What each call of a run did: its dispatches, their time, and the memory that it held."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from irscope.capture.reader import Capture
from irscope.capture.records import FunctionCall, call_of_tensor
from irscope.support.errors import UsageError
from irscope.support.text import count
from irscope.vm.signature import INITIALIZER

MAX_PERIOD = 8
MIN_FOLDED = 3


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


def together(usages: Sequence[Usage]) -> Usage:
    """Return the usage of calls that follow each other."""
    timed = [usage.seconds for usage in usages if usage.seconds is not None]
    return Usage(
        max(usage.peak_bytes for usage in usages),
        usages[-1].live_bytes_after,
        sum(usage.dispatches for usage in usages),
        sum(timed) if timed else None,
    )


def repeats(calls: Sequence[FunctionCall]) -> Iterator[range]:
    """Yield the places of the calls to fold: all but the first and the last turn of each loop."""
    keys, start = [(call.function, call.status) for call in calls], 0
    while start < len(keys):
        folds = []
        for period in range(1, MAX_PERIOD + 1):
            end = start + period
            while end < len(keys) and keys[end] == keys[end - period]:
                end += 1
            folds.append((range(start + period, end - period), end))
        hidden, end = max(folds, key=lambda fold: len(fold[0]))
        if len(hidden) >= MIN_FOLDED:
            yield hidden
        start = end if len(hidden) >= MIN_FOLDED else start + 1


def functions_of(calls: Sequence[FunctionCall]) -> str:
    return ", ".join(dict.fromkeys(f"@{call.function}" for call in calls))


def start_up_of(first: FunctionCall) -> FunctionCall | None:
    """Return the steps before the first call as call 0, so that an analysis can be held to them."""
    if not first.first_step:
        return None
    return FunctionCall(0, INITIALIZER, 0, first.first_step - 1, "returned")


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
    inputs = capture.query("SELECT buffer, name FROM tensors WHERE name GLOB '*input*'")
    call_of_input = {buffer: call_of_tensor(name) for buffer, name in inputs}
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
