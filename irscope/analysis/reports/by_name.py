"""The reports and the findings of a capture by name, for the console and the Python API."""

from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

from irscope.analysis.calls import calls_of, numbered_call
from irscope.analysis.code_usage import measured_launches
from irscope.analysis.fences import fence_graph
from irscope.analysis.findings import verdict_of
from irscope.analysis.reports import calls, dispatches, fences, findings, memory
from irscope.capture.reader import Capture
from irscope.capture.records import FunctionCall
from irscope.support.errors import UsageError

SUBJECTS: dict[str, tuple[Callable[[Capture, FunctionCall | None], Any], ModuleType]] = {
    "memory": (memory.report_of, memory),
    "fences": (fence_graph, fences),
    "dispatches": (measured_launches, dispatches),
    "calls": (calls_of, calls),
    "check": (verdict_of, findings),
}
"""For each, the analysis and the module that words its result."""
_FOLDING = ("memory", "fences", "calls")


def document(capture: Capture, subject: str, at_call: int | None = None) -> dict[str, Any]:
    analyse, report = _find(subject)
    return dict(report.document(analyse(capture, numbered_call(capture, at_call))))


def lines(
    capture: Capture, subject: str, at_call: int | None = None, unfolded: bool = False
) -> Iterator[str]:
    analyse, report = _find(subject)
    result = analyse(capture, numbered_call(capture, at_call))
    yield from report.lines(result, unfolded) if subject in _FOLDING else report.lines(result)


def _find(subject: str) -> tuple[Callable[[Capture, FunctionCall | None], Any], ModuleType]:
    if subject not in SUBJECTS:
        raise UsageError(f"there is no report '{subject}'", hint=f"there are {', '.join(SUBJECTS)}")
    return SUBJECTS[subject]
