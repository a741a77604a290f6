"""Allocations that the IR plans, and that the target could not make."""

from collections.abc import Iterator

from irscope.analysis.findings import needs
from irscope.analysis.findings.finding import Finding, NotChecked, rule
from irscope.analysis.memory import memory
from irscope.capture.reader import Capture
from irscope.support.text import count, exact_bytes

MAX_FINDINGS = 10


def _has_no_run(capture: Capture) -> bool:
    return capture.program.kind == "pass-log" and not capture.step_count


@rule("allocation-over-limit", subject="allocation sizes", needs=needs.plan, applies=_has_no_run)
def planned_allocation_over_limit(capture: Capture) -> Iterator[Finding | NotChecked]:
    """Report sizes that are negative, or more than the largest allocation of `--target`."""
    model, target = memory(capture), capture.program.target
    limit = target.max_allocation_bytes if target else None
    if target is None:
        yield NotChecked("the log does not name its target; add --target")
    if unknown := sum(allocation.bytes is None for allocation in model.allocations):
        reason = "the log does not give the inputs' shapes; add an --input for each"
        yield NotChecked(reason, count(unknown, "dynamic allocation"))
    refused = [
        allocation
        for allocation in model.allocations
        if (size := allocation.bytes) is not None and (size < 0 or (limit and size > limit))
    ]
    for allocation in refused[:MAX_FINDINGS]:
        reason = "the size is negative"
        advice = "the inputs are too small for this program: check their shapes before it"
        if target and (allocation.bytes or 0) > 0:
            reason = f"the largest allocation of {target.name} is {exact_bytes(limit)}"
            advice = "make the tensor smaller, or split it into several"
        facts = {"it is to hold": allocation.name, "its size is": allocation.formula}
        yield Finding(
            "allocation-over-limit",
            "error",
            f"the program would ask for {exact_bytes(allocation.bytes)}, and {reason}",
            tuple(f"{words} {fact}" for words, fact in facts.items() if fact),
            advice,
            allocation.origins,
            snapshot=model.snapshot,
            line=allocation.allocated_at - 1,
            buffer=allocation.id,
        )
