"""Steps, calls and stops as lines of text, for the console and for traces."""

from collections.abc import Iterable, Iterator
from textwrap import shorten
from typing import TYPE_CHECKING

from irscope.capture.reader import Capture
from irscope.capture.records import Argument, Dispatch, Failure, Instruction, Tensor
from irscope.capture.steps import Step
from irscope.debugger.kernels.state import KernelState
from irscope.debugger.program_state import ProgramState
from irscope.support.origin import Origins, layer_of
from irscope.support.tables import table

if TYPE_CHECKING:
    from irscope.emulator import KernelIr

MAX_VALUE_LENGTH = 200


def site(instruction: Instruction) -> str:
    """Return an instruction's place as `break` takes it."""
    return f"{instruction.function}+{instruction.offset:04X}"


def at(origins: Origins) -> str:
    return f" at {origins[0]}" if origins else ""


def argument_list(arguments: Iterable[Argument]) -> str:
    return ", ".join(f"{argument.name}={argument.text}" for argument in arguments)


def arguments(state: ProgramState) -> Iterator[str]:
    """Return the arguments of the next instruction; at a dispatch, its constants and bindings."""
    if not (dispatch := state.dispatch):
        return table((), [(a.name, a.register, a.text) for a in state.arguments.values()])
    types = state.binding_types
    rows: list[tuple[object, ...]] = [("constants", " ".join(map(str, dispatch.constants)) or None)]
    for index, binding in enumerate(dispatch.bindings):
        end = "" if binding.length is None else binding.offset + binding.length
        use = {True: "written", False: "read", None: ""}[binding.writes]
        details = filter(
            None,
            (f"buffer#{binding.buffer}[{binding.offset}:{end}]", *types[index : index + 1], use),
        )
        rows.append((f"binding{index}", "  ".join(details)))
    return table((), rows, "-")


def executed(capture: Capture, step: Step) -> str:
    """Return the instruction with the values that it read and wrote."""
    instruction = step.instruction
    if instruction.is_import and (call := capture.call(step.number)):
        arguments = ", ".join(f"{a.name}={a.register}({a.text})" for a in call.arguments)
        results = ", ".join(f"{r.register}({r.text})" for r in call.results or ())
        text = f"{instruction.op} @{call.callee}({arguments})"
        return f"{results} = {text}" if results else text
    read = ", ".join(f"{r.register}={r.text}" for r in dict.fromkeys(step.operands))
    wrote = ", ".join(f"{r.register}={r.text}" for r in step.writes)
    values = f"{read} -> {wrote}".strip() if wrote else read
    return f"{instruction.text}  ; {values}" if values else instruction.text


def tensor(row: Tensor) -> str:
    return f"{row.name} = {shorten(row.text, MAX_VALUE_LENGTH, placeholder=' ...')}"


def launch(dispatch: Dispatch) -> str:
    grid = "x".join("?" if size is None else str(size) for size in dispatch.workgroup_count or ())
    facts = {"grid": grid, "layer": layer_of(dispatch.origins)}
    known = "".join(f", {name} {fact}" for name, fact in facts.items() if fact)
    return f"dispatch {dispatch.index}, {dispatch.name}{known}"


def backtrace(state: ProgramState) -> Iterator[str]:
    for number, instruction in enumerate(state.capture.backtrace(state.vm)):
        what = f"{instruction.op} @{instruction.callee}" if instruction.callee else instruction.op
        yield f"#{number}  {site(instruction)}  {what}{at(instruction.origins)}"


def place(state: ProgramState) -> Iterator[str]:
    """Yield what is about to run, and its source line."""
    instruction, step = state.instruction, f"step {state.position.step}"
    if (number := state.capture.call_number(state.position.step)) > 1:
        step = f"call {number}, {step}"
    if state.dispatch:
        done = "after" if state.position.done else "before"
        yield f"{step}, {done} {launch(state.dispatch)}"
        yield from source_line(state.capture, state.dispatch.origins)
    elif instruction:
        call = state.capture.call(state.position.step) if not state.frame else None
        text = f"{call.callee}({argument_list(call.arguments)})" if call else instruction.text
        yield f"{step}, {site(instruction)}: {text}"
        yield from source_line(state.capture, instruction.origins)


def kernel_place(capture: Capture, state: KernelState) -> Iterator[str]:
    """Yield the op that is about to run, its source line, and what it will access."""
    if state.line is None:
        yield f"The workgroup has ended, after {state.place} ops. `finish` leaves the kernel."
        return
    threads = len(state.activities)
    active = (
        f" ({state.active_threads} of {threads} threads)" if state.active_threads < threads else ""
    )
    op, *source = kernel_line(capture, state.ir, state.line)
    yield from (f"op {state.place}{active}, {op.lstrip()}", *source)
    for cost in state.costs(state.line):
        yield f"  {cost}; estimate: {cost.estimate}" if cost.estimate else f"  {cost}"
    if outside := state.activities.count("outside"):
        yield f"  it is outside the buffer in {outside} of the threads"


def kernel_line(capture: Capture, ir: "KernelIr", line: int) -> Iterator[str]:
    text = ir.text.split("\n")[line - 1]
    yield f"  IR line {line}: {cut(text.strip())}"
    for origins in ir.origins[line - 1 : line]:
        yield from source_line(capture, origins)


def cut(text: str) -> str:
    return text if len(text) <= MAX_VALUE_LENGTH else f"{text[:MAX_VALUE_LENGTH]} ..."


def failure(capture: Capture, failure: Failure) -> str:
    message, *rest = str(failure).split("\n")
    during = f" (in pass {failure.pass_name})" if failure.pass_name else ""
    if failure.step is not None and len(calls := capture.function_calls()) > 1:
        during = f" (in call {calls[-1].index}, of @{calls[-1].function})"
    # Where the file is not at hand, a place alone would only repeat the message.
    quoted = [line for line in source_line(capture, failure.origins) if "  " in line.lstrip()]
    details = (line if line.startswith(" ") else f"  {line}" for line in rest)
    return "\n".join([f"error: {message}{during}", *quoted, *details])


def source_line(capture: Capture, origins: Origins) -> Iterator[str]:
    for origin in origins[:1]:
        lines = source_lines(capture, origin.file)
        text = lines[origin.line - 1].strip() if 0 < origin.line <= len(lines) else ""
        yield f"  {origin.file}:{origin.line}  {text[:200]}".rstrip()


def source_lines(capture: Capture, path: str) -> list[str]:
    return next((s.text.split("\n") for s in capture.sources() if s.path == path), [])
