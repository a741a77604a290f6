"""Memory that does not fit its device, or that grows from call to call."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

from irscope.analysis.calls import Usage, calls_of
from irscope.analysis.capacity import largest_fits
from irscope.analysis.findings.finding import Finding, NotChecked, rule
from irscope.analysis.memory import Allocation, Timeline, memory
from irscope.analysis.wording import sizes_by_name
from irscope.capture.reader import Capture
from irscope.capture.records import FunctionCall
from irscope.support.text import count, exact_bytes, format_bytes, parse_size

MAX_LISTED = 3
MIN_CALLS = 3
"""Between two calls, growth may be only a cache that was filled once."""


def _stated_limit(capture: Capture) -> int | None:
    recorded = next(map(parse_size, capture.program.given("--memory")), None)
    return recorded if capture.memory_limit is None else capture.memory_limit


@rule(
    "memory-over-capacity", subject="memory limit", applies=lambda it: _stated_limit(it) is not None
)
def memory_over_capacity(capture: Capture) -> Iterator[Finding | NotChecked]:
    """A real device refuses what it cannot hold, which is `allocation-over-limit`."""
    limit, usage = _stated_limit(capture), memory(capture)
    assert limit is not None
    for device, timeline in usage.devices.items():
        if timeline.peak_bytes > limit:
            yield _over_capacity(capture, device, timeline, limit, is_run=usage.snapshot is None)
    if not usage.is_known:
        yield NotChecked("nothing ran, and no IR plans the allocations")
    elif usage.unknown_sizes:
        unknown = count(usage.unknown_sizes, "allocation")
        yield NotChecked(f"the size of {unknown} is unknown; give --input")
    elif capture.failure:
        yield NotChecked("the run stopped early; mend that, and check again")


def _over_capacity(
    capture: Capture, device: str | None, timeline: Timeline, limit: int, *, is_run: bool
) -> Finding:
    step = timeline.peak_step if is_run else None
    call = next((each for each in capture.function_calls() if each.holds(step)), None)
    evidence = [f"by category: {sizes_by_name(timeline.peak_by_category)}"]
    evidence += (_title(allocation) for allocation in timeline.at_peak[:MAX_LISTED])
    if is_run and call is None:
        evidence.append("that is during start-up, before any call")
    fits = largest_fits(capture, call, device, limit) if call else []
    choices = [f"{' = '.join(fit.names)} = {fit.largest} (it is {fit.given})" for fit in fits]
    return Finding(
        "memory-over-capacity",
        "error",
        f"the peak on {device or 'the device'} is {exact_bytes(timeline.peak_bytes)}, "
        f"which is over {exact_bytes(limit)}",
        tuple(evidence),
        f"the largest that fits is {', or '.join(choices)}" if choices else None,
        timeline.at_peak[0].origins,
        panel="memory",
        step=step,
        buffer=timeline.at_peak[0].id,
    )


@rule(
    "memory-growth", subject="growth between calls", applies=lambda it: len(it.function_calls()) > 1
)
def memory_growth(capture: Capture) -> Iterator[Finding | NotChecked]:
    """Report each function after whose every call more memory is live than after the last."""
    repeats: defaultdict[str, list[tuple[FunctionCall, Usage]]] = defaultdict(list)
    for call, usage in calls_of(capture).calls:
        if call.status == "returned":
            repeats[call.function].append((call, usage))
    judged = [calls for calls in repeats.values() if len(calls) >= MIN_CALLS]
    if not judged:
        yield NotChecked(f"no function returned {MIN_CALLS} times; repeat a --call")
    for calls in judged:
        levels = [usage.live_bytes_after for _, usage in calls]
        if all(before < after for before, after in pairwise(levels)):
            yield _growth(capture, calls[0][0], calls[-1][0], levels)


def _growth(
    capture: Capture, first: FunctionCall, last: FunctionCall, levels: list[int]
) -> Finding:
    kept = [
        allocation
        for allocation in memory(capture, last).allocations
        if allocation.allocated_at > (first.last_step or 0) and not last.holds(allocation.freed_at)
    ]
    kept.sort(key=lambda allocation: (-(allocation.bytes or 0), -allocation.allocated_at))
    each = (levels[-1] - levels[0]) // (len(levels) - 1)
    return Finding(
        "memory-growth",
        "warning",
        f"more memory is live after each call of @{last.function}, by about {format_bytes(each)}",
        (
            f"{exact_bytes(levels[0])} after call {first.index}, "
            f"and {exact_bytes(levels[-1])} after call {last.index}",
            *(f"still live: {_title(allocation)}" for allocation in kept[:MAX_LISTED]),
        ),
        "allocate it once at its largest size, and update it in place",
        kept[0].origins if kept else (),
        panel="memory",
        call=last.index,
        step=kept[0].allocated_at if kept else None,
        buffer=kept[0].id if kept else None,
    )


def _title(allocation: Allocation) -> str:
    name = f" ({allocation.name})" if allocation.name else ""
    category = f", {allocation.category}" if allocation.category else ""
    return f"buffer#{allocation.id}{name}: {exact_bytes(allocation.bytes)}{category}"
