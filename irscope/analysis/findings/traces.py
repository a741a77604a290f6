"""Values that a trace log printed only half of, and instructions that it left out."""

from collections.abc import Iterator

from irscope.analysis.findings.finding import Finding, rule
from irscope.analysis.next_steps import command_line
from irscope.capture.reader import Capture
from irscope.capture.records import Gap, Truncation
from irscope.support.text import count, exact_bytes, some

MAX_FINDINGS = 20


def _is_trace(capture: Capture) -> bool:
    return capture.program.kind == "trace-log"


@rule("truncated-trace-value", subject="printed values", applies=_is_trace)
def truncated_trace_value(capture: Capture) -> Iterator[Finding]:
    """Report each value once, the largest first. That -1 reads 4294967295 misleads nobody."""
    by_value: dict[int, list[Truncation]] = {}
    for truncation in capture.select(Truncation, "WHERE value != -1 ORDER BY 1"):
        by_value.setdefault(truncation.value, []).append(truncation)
    for value in sorted(by_value, key=abs, reverse=True)[:MAX_FINDINGS]:
        first, *others = by_value[value]
        step = capture.step(first.step)
        evidence = [
            f"a call prints only the low word of each 64-bit value: the whole is "
            f"0x{value % (1 << 64):016X}",
            f"line {first.line} of the log",
        ]
        if first.argument.endswith(("size", "length", "offset")) and value > 0:
            evidence.append(f"that is {exact_bytes(value)}, and not {exact_bytes(first.printed)}")
        if others:
            evidence.append(f"the same value is in {count(len(others), 'later operand')}")
        yield Finding(
            "truncated-trace-value",
            "warning",
            f"{first.argument} of {first.callee} is {value}, but is printed as {first.printed}",
            tuple(evidence),
            f"{command_line(capture, 'trace')} shows the log with the halves put back together",
            step.instruction.origins if step else (),
            panel="bytecode",
            step=first.step,
        )


@rule("incomplete-trace", subject="printed values", applies=_is_trace)
def incomplete_trace(capture: Capture) -> Iterator[Finding]:
    if gaps := capture.select(Gap):
        yield Finding(
            "incomplete-trace",
            "note",
            f"the log leaves out {count(len(gaps), 'instruction')} that IREE found too long",
            (
                f"`<<disassembly failed>>` is at line {some([str(gap.line) for gap in gaps])}",
                "dispatches, joins and releases in them are missing, and races are not looked for",
            ),
            "give the module with `--with-module F.vmfb`, which fills them in",
            panel="bytecode",
            step=max(gaps[0].step, 0),
        )
