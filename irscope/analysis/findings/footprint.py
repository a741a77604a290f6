"""Memory that does not fit its device, or that grows from call to call."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

from msgspec.structs import replace

from irscope.analysis.calls import Usage, calls_of
from irscope.analysis.capacity import Budget, stated_budgets, stated_limit
from irscope.analysis.findings import needs
from irscope.analysis.findings.finding import Finding, NotChecked, rule
from irscope.analysis.memory import Allocation, Timeline, memory
from irscope.analysis.wording import sizes_by_name
from irscope.capture.reader import Capture
from irscope.capture.records import FunctionCall
from irscope.support.text import count, exact_bytes, format_bytes

MAX_LISTED = 3
MIN_CALLS = 3
"""Between two calls, growth may be only a cache that was filled once."""


@rule(
    "memory-over-capacity", subject="memory limit", applies=lambda it: stated_limit(it) is not None
)
def memory_over_limit(capture: Capture) -> Iterator[Finding | NotChecked]:
    """Report each device whose peak is over `--memory`."""
    usage = memory(capture)
    for budget in stated_budgets(capture):
        if budget.peak_bytes > budget.limit_bytes and capture.program.kind == "replay-file":
            yield NotChecked(needs.ONLY_THE_DEVICE)  # Its peak is only an upper bound.
        elif budget.peak_bytes > budget.limit_bytes:
            timeline = usage.devices[budget.device]
            step = timeline.peak_step if usage.snapshot is None else None
            yield _over_capacity(capture, budget, timeline, step)
    if not usage.is_known:
        yield NotChecked("nothing ran, and no IR plans the allocations")
    elif usage.unknown_sizes:
        unknown = count(usage.unknown_sizes, "allocation")
        yield NotChecked(f"the size of {unknown} is unknown; give --input")
    elif capture.failure:
        yield NotChecked("the run stopped early; mend that, and check again")


@rule("memory-over-capacity", subject="capacity", applies=lambda it: it.failure is not None)
def memory_over_device(capture: Capture) -> Iterator[Finding]:
    """Report an allocation that was refused only because the others had filled the device."""
    usage = memory(capture)
    targets = {device.name: device.target for device in capture.devices()}
    for refused in (each for each in usage.allocations if each.refused):
        target, step = targets.get(refused.device or ""), refused.allocated_at
        if not (target and target.memory_bytes and refused.bytes):
            continue
        held = [refused, *(each for each in usage.live_at(step) if each.device == refused.device)]
        held.sort(key=lambda allocation: -(allocation.bytes or 0))
        needed, limit = sum(allocation.bytes or 0 for allocation in held), target.memory_bytes
        if refused.bytes <= limit < needed:
            budget = Budget(refused.device, needed, limit, ())
            finding = _over_capacity(capture, budget, Timeline((), needed, step, tuple(held)), step)
            advice = f"for the whole peak and what fits, check with --device sim --memory {limit}"
            yield replace(finding, next_step=advice)


def _over_capacity(
    capture: Capture, budget: Budget, timeline: Timeline, step: int | None
) -> Finding:
    evidence = [f"by category: {sizes_by_name(timeline.peak_by_category)}"]
    evidence += map(_title, timeline.at_peak[:MAX_LISTED])
    if step is not None and not capture.call_number(step):
        evidence.append("that is during start-up, before any call")
    return Finding(
        "memory-over-capacity",
        "error",
        str(budget),
        tuple(evidence),
        budget.advice,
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
    if reason := needs.run(capture):
        yield NotChecked(reason)
        return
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
