"""A run that was interrupted, or met its limit of steps: the loop that it was in."""

from collections.abc import Iterator

from msgspec.structs import replace

from irscope.analysis.findings.finding import Finding, rule
from irscope.analysis.loops import Loop, running_loop
from irscope.analysis.wording import SourceText
from irscope.capture.reader import Capture


def _is_within_a_call(capture: Capture) -> bool:
    return any(call.status is None for call in capture.function_calls())


@rule("run-unfinished", subject="host loops", applies=_is_within_a_call)
def run_unfinished(capture: Capture) -> Iterator[Finding]:
    """Report the loop of an interrupted run. A paused one looks alike, so `RULES` lacks this."""
    if loop := running_loop(capture):
        function = capture.function_calls()[-1].function
        message = f"@{function} was interrupted within a loop of the host's code"
        finding = Finding("run-unfinished", "error", message, panel="bytecode")
        yield with_loop(capture, finding, loop)


def with_loop(capture: Capture, finding: Finding, loop: Loop) -> Finding:
    """Return the finding at the loop, with how the values that should end it were changing."""
    origins = loop.branch.instruction.origins
    evidence = [f"the loop went round {loop.iterations} times in the last {loop.steps} steps"]
    if not loop.has_exit:
        evidence.append("it has no exit: any condition was found always true, and dropped")
    elif loop.tests:
        first, last = (
            " with ".join(operand.text for operand in test.operands)
            for test in (loop.tests[0], loop.tests[-1])
        )
        if len({test.operands for test in loop.tests}) == 1:
            evidence.append(f"its test compared {last} each time: neither value changed")
        else:
            evidence.append(f"its test compared {first} at first, and {last} at last")
    if line := SourceText(capture).line(origins):
        evidence.append(f"the source line: {line.strip()}")
    return replace(
        finding, evidence=(*finding.evidence, *evidence), origins=origins or finding.origins
    )
