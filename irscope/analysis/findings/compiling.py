"""A pass that failed, and what passes remarked on."""

import re
from collections.abc import Iterator

from irscope.analysis.findings import needs
from irscope.analysis.findings.finding import Finding, rule
from irscope.analysis.wording import SourceText
from irscope.capture.reader import Capture
from irscope.capture.records import Diagnostic, Snapshot

MAX_MESSAGE_LENGTH = 400
_REPORTED = {
    "shared-memory-over-limit": re.compile(r"bytes of shared memory; exceed"),
    "unbounded-stack-allocation": re.compile(r"stack allocation"),
}
_NEXT_STEPS = {
    "lossy-demotion": "compile with `--i64 demote`, which respects each use's sign, or with "
    "`--i64 emulate`, which keeps all 64 bits",
}


@rule("lossy-demotion", subject="narrowed constants", needs=needs.passes)
def remarks(capture: Capture) -> Iterator[Finding]:
    for remark in capture.remarks():
        snapshots = capture.select(Snapshot, "WHERE name = ? ORDER BY 1 LIMIT 1", remark.pass_name)
        yield Finding(
            remark.rule,
            "error" if capture.failure or "reads it as signed" in remark.message else "warning",
            remark.message,
            next_step=_NEXT_STEPS.get(remark.rule),
            origins=remark.origins,
            pass_name=remark.pass_name,
            snapshot=snapshots[0].index if snapshots else None,
        )


@rule("compile-failed", subject="compilation", needs=needs.ir)
def reported_limits(capture: Capture) -> Iterator[Finding]:
    """For a log with IREE's error but not the kernel's IR, which the rules need to itemise it."""
    for error in capture.select(Diagnostic, "WHERE severity = 'error' ORDER BY 1 LIMIT 100"):
        headline = error.message.partition("\n")[0]
        for name, pattern in _REPORTED.items():
            if pattern.search(headline):
                advice = "to see its buffers, compile the program with `--compiler iree`"
                yield Finding(name, "error", _cut(headline), (), advice, error.origins)


@rule("compile-failed", subject="compilation", needs=needs.ir)
def compile_failed(capture: Capture) -> Iterator[Finding]:
    failure = capture.failure
    if failure is None or failure.stage != "compile":
        return
    failed = next(iter(capture.select(Snapshot, "WHERE failed ORDER BY 1 LIMIT 1")), None)
    headline, *evidence = failure.message.split("\n")
    if (line := SourceText(capture).line(failure.origins)) and line.strip() not in failure.message:
        evidence.append(f"the source line: {line.strip()}")
    if failed and failed.scope:
        evidence.append(f"it was compiling {failed.scope}")
    if (errors := len(capture.select(Diagnostic, "WHERE severity = 'error'"))) > 1:
        evidence.append(
            f"the compiler printed {errors} errors; the later ones often follow from it"
        )
    next_step = failure.hint
    if next_step is None and failed:
        next_step = f"see the IR as the pass left it: `irscope passes FILE --show {failed.index}`"
    yield Finding(
        failure.rule or "compile-failed",
        "error",
        _cut(f"{failure.pass_name} failed: {headline}" if failure.pass_name else headline),
        tuple(map(_cut, evidence)),
        next_step,
        failure.origins,
        failure.pass_name,
        snapshot=failed.index if failed else None,
    )


def _cut(text: str) -> str:
    return text if len(text) <= MAX_MESSAGE_LENGTH else text[:MAX_MESSAGE_LENGTH] + "…"
