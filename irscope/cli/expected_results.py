"""What `--expected-output` adds to the verdict of `check`."""

from collections.abc import Sequence

from msgspec.structs import replace

from irscope.analysis.findings import Finding, Verdict
from irscope.analysis.findings.verdict import Omission
from irscope.capture.records import Device
from irscope.cli.common import results_of
from irscope.cli.expectations import Expectation, Tolerance, check_count, differences
from irscope.debugger.session import Session

_SUBJECT = "expected outputs"


def with_expectations(
    verdict: Verdict, session: Session, expected: Sequence[Expectation], tolerance: Tolerance
) -> Verdict:
    """Return the verdict with a finding for each result that differs, or why none was compared."""
    if reason := _why_there_are_no_results(session):
        return replace(verdict, not_checked=(*verdict.not_checked, Omission(_SUBJECT, reason)))
    results = results_of(session)
    check_count(expected, len(results))
    next_step = "`irscope compare` on the program's source finds the first wrong dispatch, if any"
    findings = (
        Finding("unexpected-result", "error", message, next_step=next_step, panel="dispatches")
        for message in differences(results, expected, tolerance)
    )
    return replace(
        verdict, findings=(*verdict.findings, *findings), checked=(*verdict.checked, _SUBJECT)
    )


def _why_there_are_no_results(session: Session) -> str | None:
    if not session.is_live:
        return "nothing was run; check the program itself"
    if not (session.stop and session.stop.reason == "finished" and session.capture.step_count):
        return "the function did not return"
    if any(device.name.startswith("sim") for device in session.capture.select(Device)):
        return "the device sim computes no results"
    return None
