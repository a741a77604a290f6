"""What the emulator found among the threads of each kernel, under `check --kernels`."""

from collections.abc import Iterator

from irscope.analysis.findings import needs
from irscope.analysis.findings.finding import Finding, NotChecked, rule
from irscope.analysis.next_steps import command_line
from irscope.analysis.wording import place_of
from irscope.capture.reader import Capture
from irscope.capture.records import Hazard, KernelCheck, ThreadOp


def _is_asked_for(capture: Capture) -> bool:
    return "--kernels" in capture.program.options


def _has_threads(capture: Capture) -> bool:
    target = capture.program.target
    return _is_asked_for(capture) or bool(target and target.is_gpu)


def _checks(capture: Capture) -> str | None:
    if capture.count(KernelCheck):
        return None
    if reason := needs.ir(capture):
        return reason
    if not _is_asked_for(capture):
        return "no kernel was emulated; check the program or its log with --kernels"
    return "no kernel is shown as it is just before LLVM or SPIR-V"


@rule("shared-memory-race", subject="races", needs=_checks, applies=_has_threads)
def kernel_hazards(capture: Capture) -> Iterator[Finding | NotChecked]:
    checks = capture.select(KernelCheck, "ORDER BY 1")
    for check in checks:
        yield from (_finding(capture, check, hazard) for hazard in check.hazards)
        if check.omission:
            yield NotChecked(check.omission, f"races in {check.kernel}")
    if checks and not any(check.workgroups for check in checks):
        yield NotChecked("the emulator could run no kernel")


def _finding(capture: Capture, check: KernelCheck, hazard: Hazard) -> Finding:
    program = capture.program
    dump = program.path if program.kind == "pass-log" else None
    name, message, next_step = _describe(hazard, check.threads, dump)
    evidence = [line for op in hazard.ops for line in _lines(hazard, op)]
    evidence.append(f"in workgroup {','.join(map(str, hazard.workgroup))}, on made-up data")
    maker = capture.snapshot(check.snapshot) if check.snapshot and hazard.is_race else None
    if maker:
        diff = command_line(capture, "passes", "--diff", maker.index)
        next_step += f"; the kernel had no race before {maker.name}: {diff}"
    entering = [word for command in commands_to(hazard, check.kernel) for word in ("-ex", command)]
    next_step += f"; to step there: {command_line(capture, 'debug', *entering)}"
    return Finding(
        name,
        "warning" if hazard.kind == "subgroup-race" else "error",
        f"{check.kernel}: {message}",
        tuple(evidence),
        next_step,
        next(filter(None, (op.origins for op in reversed(hazard.ops))), ()),
        pass_name=maker.name if maker else None,
        panel="kernel",
        snapshot=maker.index if maker else None,
        dispatch=check.dispatch,
        kernel=check.kernel,
        hazard=hazard,
    )


def commands_to(hazard: Hazard, kernel: str) -> tuple[str, str]:
    """Return the console's commands that open a kernel at the op of a hazard."""
    kind = " subgroup-race" if hazard.kind == "subgroup-race" else ""
    return f"enter {kernel} {','.join(map(str, hazard.workgroup))}", f"goto hazard{kind}"


def hazard_lines(hazard: Hazard, threads: int) -> Iterator[str]:
    """Yield what a finding would say of a hazard in a workgroup of so many threads."""
    name, message, _ = _describe(hazard, threads)
    yield f"{name}: {message}"
    yield from (f"  {line}" for op in hazard.ops for line in _lines(hazard, op))


def _describe(hazard: Hazard, threads: int, dump: str | None = None) -> tuple[str, str, str]:
    """Return the rule's name, the message and the next step. `dump` is a file of the kernel."""
    first, last = hazard.ops[0], hazard.ops[-1]
    place = f"byte {hazard.byte} of {hazard.buffer}"
    match hazard.kind:
        case "divergent":
            message = f"only {hazard.arrived} of {threads} threads reach a barrier"
            return "divergent-barrier", message, "move the barrier out of the condition"
        case "outside":
            message = f"a {_kind(last)} is at {place}, which has {hazard.buffer_bytes} bytes"
            return "out-of-bounds", message, "mask the threads that are past the end"
        case "unwritten":
            message = f"a thread reads {place}, which nothing has written"
            return "uninitialised-read", message, "fill that part first, or mask the read"
        case "unawaited":
            message = f"a {_kind(last)} of {place} overtakes an asynchronous {_kind(first)}"
            return "shared-memory-race", message, f"wait for that before {_line(last, dump)}"
    message = f"a {_kind(last)} of {place} follows another thread's {_kind(first)} with no barrier"
    if hazard.kind == "subgroup-race":
        message += ", in one subgroup, whose threads need not run in step"
    return "shared-memory-race", message, _where_the_barrier_belongs(first, last, dump)


def _where_the_barrier_belongs(first: ThreadOp, last: ThreadOp, dump: str | None) -> str:
    one, other = _line(first, dump), _line(last, dump)
    if first.line < last.line:
        return f"a barrier belongs between {one} and {other}"
    if first.line == last.line:
        return f"give each thread its own place at {other}, or a barrier between rounds"
    return f"a barrier belongs after {one}, before the loop returns to {other}"


def _line(op: ThreadOp, dump: str | None) -> str:
    """Return an op's line in the file that holds it, which is where a user would edit it."""
    if op.origins and op.origins[0].file == dump:
        return f"line {op.origins[0].line}"
    return f"IR line {op.line}"


def _kind(op: ThreadOp) -> str:
    return "write" if op.writes else "read"


def _lines(hazard: Hazard, op: ThreadOp) -> Iterator[str]:
    verb = f"{_kind(op)}s"
    if hazard.kind == "divergent":
        verb = "waits" if op is hazard.ops[0] else "went the other way"
    source = f", from {place}" if (place := place_of(op.origins)) else ""
    yield f"thread {op.thread} {verb} at IR line {op.line}{source}"
    yield f"  {op.text}"
