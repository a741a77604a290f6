"""`irscope check`."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from irscope.analysis.findings import Finding, Verdict
from irscope.analysis.wording import location, place_of
from irscope.support.origin import layer_of
from irscope.support.text import count, some
from irscope.vm.releases import Versions

MAX_SUBJECTS = 12


def document(verdict: Verdict) -> dict[str, Any]:
    return {
        "findings": [
            {
                "rule": finding.rule,
                "severity": finding.severity,
                "message": "\n".join(_body(finding)),
                "layer": layer_of(finding.origins),
                "location": location(finding.origins),
                "pass": finding.pass_name,
                "call": finding.call,
                "step": finding.step,
                "dispatch": finding.dispatch,
                "snapshot": finding.snapshot,
            }
            for finding in verdict.findings
        ],
        "checked": list(verdict.checked),
        "not_checked": [omission._asdict() for omission in verdict.not_checked],
        "module": _versions(verdict.module) if verdict.module else None,
        "memory": [
            {
                "device": budget.device,
                "peak_bytes": budget.peak_bytes,
                "limit_bytes": budget.limit_bytes,
                "largest": {name: fit.largest for fit in budget.fits for name in fit.names},
            }
            for budget in verdict.budgets
        ],
    }


def _versions(module: Versions) -> dict[str, Any]:
    releases = [release.name for release in module.loaded_by()]
    return {"bytecode": module.bytecode, "hal": module.hal, "releases": releases}


def _body(finding: Finding) -> Iterator[str]:
    yield finding.message
    yield from finding.evidence
    if finding.next_step:
        yield f"next: {finding.next_step}"


def lines(verdict: Verdict) -> Iterator[str]:
    yield from finding_lines(verdict)
    yield from summary_lines(verdict)


def finding_lines(verdict: Verdict) -> Iterator[str]:
    for finding in verdict.findings:
        yield f"{finding.severity}[{finding.rule}]: {finding.message}"
        yield from (f"    {line}" for line in finding.evidence)
        line = "" if finding.line is None else f", line {finding.line + 1}"
        facts = {
            "layer": layer_of(finding.origins),
            "at": place_of(finding.origins),
            "pass": finding.pass_name,
            "see": finding.snapshot and f"snapshot {finding.snapshot}{line}",
            "call": finding.call if verdict.calls > 1 else None,
            "step": finding.step,
            "next": finding.next_step,
        }
        yield from (f"  {name}: {fact}" for name, fact in facts.items() if fact is not None)
        yield ""


def totals(verdict: Verdict) -> str:
    severities = Counter(finding.severity for finding in verdict.findings)
    counts = ", ".join(count(number, name) for name, number in severities.items())
    return counts or ("nothing could be checked" if verdict.is_empty else "no findings")


def summary_lines(verdict: Verdict) -> Iterator[str]:
    yield totals(verdict)
    if verdict.module:
        yield f"module: {verdict.module}"
    yield from (f"memory: {sentence}" for sentence in verdict.headroom())
    if verdict.checked:
        yield f"checked: {', '.join(verdict.checked)}"
    if verdict.not_checked:
        yield "not checked:"
    for reason, subjects in verdict.subjects_by_reason().items():
        yield f"  {some(subjects, MAX_SUBJECTS)}: {reason}"
