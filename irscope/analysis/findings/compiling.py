"""A pass that failed, and what passes remarked on."""

from collections.abc import Iterator

from irscope.analysis.findings import needs, transcripts
from irscope.analysis.findings.finding import Finding, rule
from irscope.analysis.findings.runtime_errors import shared_memory_excess
from irscope.analysis.next_steps import command_line
from irscope.analysis.wording import SourceText
from irscope.capture.reader import Capture
from irscope.capture.records import Diagnostic, Failure, Snapshot
from irscope.importers.formats.diagnostics import exceeded_limit
from irscope.importers.incidents import CompilerError
from irscope.importers.terminal_text import transcript_of

MAX_MESSAGE_LENGTH = 400
_RULE_OF_SPACE = {"shared": "shared-memory-over-limit", "stack": "unbounded-stack-allocation"}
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
            "error" if capture.failure or remark.has_signed_use else "warning",
            remark.message,
            next_step=_NEXT_STEPS.get(remark.rule),
            origins=remark.origins,
            pass_name=remark.pass_name,
            snapshot=snapshots[0].index if snapshots else None,
        )


@rule("compile-failed", subject="compilation", needs=needs.ir)
def reported_limits(capture: Capture) -> Iterator[Finding]:
    """Report the limits that IREE says were exceeded, for a log that lacks the kernel's IR."""
    for error in capture.select(Diagnostic, "WHERE severity = 'error' ORDER BY 1 LIMIT 100"):
        if exceeded := exceeded_limit(error.message):
            headline = _cut(error.message.partition("\n")[0])
            advice = "to see its buffers, compile the program with `--compiler iree`"
            evidence = []
            if exceeded.space == "shared" and exceeded.required and exceeded.limit:
                evidence = shared_memory_excess(exceeded.required, exceeded.limit)
            name = _RULE_OF_SPACE[exceeded.space]
            yield Finding(name, "error", headline, tuple(evidence), advice, error.origins)


@rule("compile-failed", subject="compilation", needs=needs.ir)
def compile_failed(capture: Capture) -> Iterator[Finding]:
    failure = capture.failure
    if failure is None or failure.stage != "compile":
        return
    if capture.program.kind != "terminal":
        yield _of_failure(capture, failure)
    elif transcript := transcript_of(capture):
        for error in (each for each in transcript.incidents if isinstance(each, CompilerError)):
            yield transcripts.explained(_of_failure(capture, failure), transcript, error)


def _of_failure(capture: Capture, failure: Failure) -> Finding:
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
        show = command_line(capture, "passes", "--show", failed.index)
        next_step = f"see the IR as the pass left it: {show}"
    return Finding(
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
