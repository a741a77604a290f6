"""From a comparison, which holds every tensor of both runs, to its result."""

import re
from collections import Counter

from irscope.support.commands import Invocation, extract_arguments
from irscope.triage.compare.comparing import Comparison, Difference, Side
from irscope.triage.results import Changes, CompareResult, FirstDifference, WrongResult
from irscope.triage.runs import Run


def result_of(comparison: Comparison, sides: tuple[Side, Side | None]) -> CompareResult:
    ours, theirs, first = comparison.ours, comparison.theirs, comparison.first
    return CompareResult(
        first_difference=_first_difference(comparison, first, sides) if first else None,
        result_count=len(ours.trace.results),
        results=[
            WrongResult(index, each.max_abs_error, each.text)
            for index, each in comparison.results.items()
        ],
        wrong_dispatches=[each.event.index for each in ours.wrong],
        unchecked_dispatches=list(ours.unchecked),
        changes=_changes(ours, theirs) if theirs else None,
        not_checked=comparison.not_checked,
    )


def _first_difference(
    comparison: Comparison, first: Difference, sides: tuple[Side, Side | None]
) -> FirstDifference:
    run = comparison.theirs if first.is_theirs and comparison.theirs else comparison.ours
    return FirstDifference(
        kind=first.kind,
        message=first.mismatch.text,
        max_abs_error=first.mismatch.max_abs_error,
        origins=first.origins,
        dispatch=first.dispatch,
        name=None if first.dispatch is None else run.dispatches[first.dispatch].name,
        side="other" if first.is_theirs else "file",
        also_wrong=[each.event.index for each in run.wrong if each.event.index != first.dispatch],
        handed_down=comparison.handed_down,
        next_step=_next_step(first, sides[1] if first.is_theirs and sides[1] else sides[0]),
    )


def _next_step(first: Difference, side: Side) -> str | None:
    """Return the command that goes on from a difference. Both need the side's source."""
    if side.file.kind != "mlir":
        return None
    given = Invocation(side.file.given or side.file.name, side.options.arguments())
    if first.kind == "kernel" and first.dispatch is not None:
        line = given.line("extract", *extract_arguments(first.dispatch))
        return f"{line} saves it with its inputs, and {given.line('bisect')} names the pass"
    return f"{given.line('bisect')} names the pass" if first.kind == "rewritten" else None


def _changes(ours: Run, theirs: Run) -> Changes:
    return Changes(
        dispatches=(len(ours.dispatches), len(theirs.dispatches)),
        peak_bytes=(ours.peak_bytes, theirs.peak_bytes),
        start_up_peak_bytes=(ours.start_up_peak_bytes, theirs.start_up_peak_bytes),
        call_peak_bytes=(ours.call_peak_bytes, theirs.call_peak_bytes),
        shared_memory_bytes=(_most_shared_memory(ours), _most_shared_memory(theirs)),
        kernels=(_only_in(ours, theirs), _only_in(theirs, ours)),
    )


def _most_shared_memory(run: Run) -> int | None:
    sizes = (each.shared_memory_bytes for each in run.dispatches)
    return max((size for size in sizes if size is not None), default=None)


def _only_in(run: Run, other: Run) -> list[str]:
    """Return the kernels that the other run lacks, by what they do, since their numbers shift."""
    mine, others = (
        Counter(re.sub(r".*dispatch_\d+_", "", each.name) for each in side.dispatches)
        for side in (run, other)
    )
    return [f"{name} x{times}" if times > 1 else name for name, times in (mine - others).items()]
