"""What `compare` prints, as text and as JSON."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from irscope.analysis.wording import location, short_location
from irscope.support.text import count, exact_bytes, some
from irscope.triage.compare.comparing import Comparison, Difference
from irscope.triage.compare.coverage import NotChecked
from irscope.triage.runs import Run

_VERDICTS = {
    "kernel": "it is wrong on its own inputs",
    "rewritten": "it does what its kernel's IR says, so an earlier pass changed the program",
    "differs": "it is the first to differ on the way to the results",
    "unmatched": "it is the first whose output the other side never computes",
    "result": "no earlier value could be matched",
    "failure": "",
}


def _run_of(comparison: Comparison, first: Difference) -> Run:
    return comparison.theirs if first.is_theirs and comparison.theirs else comparison.ours


def _figures(run: Run) -> dict[str, int | None]:
    shared = [each.shared_memory_bytes for each in run.dispatches]
    return {
        "dispatches": len(run.dispatches),
        "peak_bytes": run.peak_bytes,
        "shared_memory_bytes": max((size for size in shared if size is not None), default=None),
    }


def _only_in(run: Run, other: Run) -> list[str]:
    """Kernels by what they do, since their numbers shift."""
    mine, others = (
        Counter(re.sub(r".*dispatch_\d+_", "", each.name) for each in side.dispatches)
        for side in (run, other)
    )
    return [f"{name} x{times}" if times > 1 else name for name, times in (mine - others).items()]


def document(comparison: Comparison) -> dict[str, Any]:
    ours, theirs, first = comparison.ours, comparison.theirs, comparison.first
    difference = changes = None
    if first:
        launches = _run_of(comparison, first).dispatches
        difference = {
            "dispatch": first.dispatch,
            "location": location(first.origins),
            "max_abs_error": first.mismatch.max_abs_error,
            "name": None if first.dispatch is None else launches[first.dispatch].name,
            "locations": list(map(str, first.origins)),
            "kind": first.kind,
            "side": "other" if first.is_theirs else "file",
            "message": first.mismatch.text,
        }
    if theirs:
        changes = {
            **{name: [mine, _figures(theirs)[name]] for name, mine in _figures(ours).items()},
            "kernels": [_only_in(ours, theirs), _only_in(theirs, ours)],
        }
    return {
        "equal": first is None,
        "first_difference": difference,
        "results": [
            {"index": number, "max_abs_error": each.max_abs_error}
            for number, each in comparison.results.items()
        ],
        "wrong_dispatches": [each.event.index for each in ours.wrong],
        "unchecked_dispatches": list(ours.unchecked),
        "changes": changes,
        "not_checked": [each._asdict() for each in comparison.not_checked],
    }


def lines(comparison: Comparison) -> Iterator[str]:
    ours, theirs, first = comparison.ours, comparison.theirs, comparison.first
    other = "the other side" if theirs else "the reference"
    if first is None:
        yield f"equal: {count(len(ours.trace.results), 'result')} within tolerance of {other}"
    else:
        yield from _difference(comparison, first)
    for number, wrong in comparison.results.items():
        yield f"result {number}: {wrong.text}"
    if first and first.kind != "failure" and not comparison.results:
        yield "the results are within tolerance all the same"
    if theirs:
        yield from _changes(ours, theirs)
    yield from not_checked_lines(comparison.not_checked)


def not_checked_lines(gaps: Iterable[NotChecked]) -> Iterator[str]:
    return (f"not checked: {subject}: {reason}" for subject, reason in gaps)


def _difference(comparison: Comparison, first: Difference) -> Iterator[str]:
    run = _run_of(comparison, first)
    if first.dispatch is None:
        yield f"first difference: {first.mismatch.text}"
    else:
        whose = " of the other side" * first.is_theirs
        name = run.dispatches[first.dispatch].name
        yield f"first difference: dispatch {first.dispatch}{whose} ({name})"
        yield f"    {_VERDICTS[first.kind]}"
        yield f"    {first.mismatch.text}"
    if first.origins:
        yield f"  at: {location(first.origins)}"
    if fused := [short_location((origin,)) for origin in first.origins[1:]]:
        yield f"  with: {some(fused, 6)}"
    if others := [str(w.event.index) for w in run.wrong if w.event.index != first.dispatch]:
        yield f"  also wrong on their own inputs: {some(others, 12)}"
    if comparison.handed_down:
        yield f"  handed down to: {count(comparison.handed_down, 'later dispatch')}"
    if first.kind == "kernel":
        yield f"  next: `irscope extract --dispatch {first.dispatch}` saves it with its inputs"
    elif first.kind == "rewritten":
        yield "  next: `irscope bisect` names the pass, if it is one of irscope's"


def _changes(ours: Run, theirs: Run) -> Iterator[str]:
    titles = ("dispatches", "peak memory", "most shared memory")
    for title, mine, other in zip(titles, _figures(ours).values(), _figures(theirs).values()):
        show = str if title == "dispatches" else exact_bytes
        if mine or other:
            yield f"{title}: {show(mine)}" + (
                ", the same" if mine == other else f" against {show(other)}"
            )
    for title, kernels in ("here", _only_in(ours, theirs)), ("there", _only_in(theirs, ours)):
        if kernels:
            yield f"kernels only {title}: {some(kernels)}"
