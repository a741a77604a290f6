"""Commands that show where the program is, and what it has made so far."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from irscope.analysis.dataflow import find_dispatches
from irscope.analysis.reports import by_name, dataflow
from irscope.analysis.wording import place_of, short_location
from irscope.capture.registers import Reading, Ref
from irscope.console import describe, kernels
from irscope.console.breaking import breakpoint_table
from irscope.console.commands import by_prefix, command, whole_number
from irscope.console.shell import Console
from irscope.console.values import show_ref
from irscope.debugger.program_state import ProgramState
from irscope.support.errors import UsageError
from irscope.support.origin import layer_of
from irscope.support.tables import table
from irscope.support.text import format_bytes

_CONTEXT_LINES = 5

Rows = Iterable[Sequence[object]]


def _running(console: Console) -> ProgramState:
    state = console.session.state()
    if not state.vm.frames:
        hint = "go back with `reverse-step`" if state.position.step else None
        if not hint and (failure := console.session.failure):
            hint = f"the program could not begin: {failure.message}"
        raise UsageError("no function is running", hint=hint)
    return state


def _headed(header: str, rows: Rows) -> Iterator[str]:
    return table(header.split(), rows, "-")


def _readings(readings: list[Reading], state: ProgramState) -> Iterator[str]:
    return table(
        (),
        [
            (
                state.name_of(r.register),
                r.register.view,
                show_ref(r.value, state) if isinstance(r.value, Ref) else r.text,
            )
            for r in readings
        ],
    )


def _registers(console: Console) -> Iterator[str]:
    state = _running(console)
    return _readings(state.vm.registers(-1 - state.frame), state)


def _globals(console: Console) -> Iterator[str]:
    state = console.session.state()
    return _readings(state.vm.global_registers(), state)


def _buffers(console: Console) -> Iterator[str]:
    state = console.session.state()
    rows = (
        (
            *(f"buffer#{b.id}", b.bytes, b.bytes and format_bytes(b.bytes), b.category, b.device),
            *(b.allocated_at, place_of(b.origins)),
        )
        for b in state.capture.buffers()
        if state.is_live(b)
    )
    return _headed("buffer bytes size category device step location", rows)


def _fences(console: Console) -> Iterator[str]:
    state = console.session.state()
    rows = (
        (
            *(f"fence#{f.id}", status, f.device, f.created_at),
            *(",".join(map(str, f.joins)) or None, place_of(f.origins)),
        )
        for f in state.capture.fences()
        if (status := state.fence_state(f))
    )
    return _headed("fence state device step joins location", rows)


def _dispatches(console: Console) -> Iterator[str]:
    dispatches = console.session.capture.dispatches()
    rows = (
        (d.index, d.ran_at, d.name, layer_of(d.origins) or "", short_location(d.origins))
        for d in dispatches
    )
    return _headed("dispatch step name layer location", rows)


def _imports(console: Console) -> Iterator[str]:
    return _headed("import calls", console.session.state().capture.import_counts().items())


def _passes(console: Console) -> Iterator[str]:
    console.session.take_every_pass()
    snapshots = console.session.state().capture.snapshots()
    rows = ((s.index, s.name, s.ops, "changed" if s.changed else "") for s in snapshots)
    return _headed("index pass ops effect", rows)


def _edits(console: Console) -> Iterator[str]:
    return _headed("step edit", ((e.at[0], e.text) for e in console.session.capture.edits()))


def _tensors(console: Console) -> Iterator[str]:
    capture = console.session.capture
    call = capture.call_at(console.session.cursor)
    return map(describe.tensor, (*capture.inputs(call), *capture.results(call)))


TOPICS: dict[str, Callable[[Console], Iterator[str]]] = {
    "args": lambda console: describe.arguments(_running(console)),
    "registers": _registers,
    "globals": _globals,
    "buffers": _buffers,
    "fences": _fences,
    "breakpoints": breakpoint_table,
    "calls": lambda console: by_name.lines(console.session.capture, "calls"),
    "dispatches": _dispatches,
    "imports": _imports,
    "passes": _passes,
    "edits": _edits,
    "tensors": _tensors,
    "threads": kernels.threads,
    "shared": kernels.shared,
    "accesses": kernels.accesses,
}
_TOPIC_ALIASES = {
    "a": "args",
    "t": "tensors",
    "b": "breakpoints",
    "watchpoints": "breakpoints",
    "locals": "registers",
}


@command("info TOPIC", "i", complete=lambda _: TOPICS)
def info(console: Console, topic: str) -> list[str]:
    """List args, registers, globals, buffers, fences, breakpoints and more.

    Buffers and fences are as they are at the cursor. The rest cover all that has been recorded:
    dispatches, imports (with their call counts), passes, edits, tensors (inputs and results).
    In a kernel: threads, shared (with stack buffers), accesses (with estimates of their cost).
    """
    return list(by_prefix(_TOPIC_ALIASES.get(topic, topic), TOPICS, "topic")(console)) or ["None."]


@command("report SUBJECT [CALL] [--all]", complete=lambda _: [*by_name.SUBJECTS][:-1])
def report(console: Console, text: str) -> Iterator[str]:
    """Show the table of memory, fences, dispatches or calls, for the whole run or one call."""
    words = [word for word in text.split() if word != "--all"]
    subject, call = "".join(words[:1]), " ".join(words[1:])
    at_call = whole_number(call) if call else console.session.options.at_call
    name = by_prefix(subject, {name: name for name in by_name.SUBJECTS}, "report")
    if name == "check":
        console.session.take_every_pass()
    return by_name.lines(console.session.state().capture, name, at_call, "--all" in text.split())


@command("dataflow [DISPATCH|TEXT]")
def show_dataflow(console: Console, text: str) -> Iterator[str]:
    """Show what a dispatch's bindings hold, and which dispatches wrote and read them.

    Give its number, or a part of the name of its layer, source op or weight, which is looked for
    in the cursor's call first. With neither, it is the dispatch at the cursor.
    """
    state = console.session.state()
    if not (text or state.dispatch):
        raise UsageError("the program is not at a dispatch", hint="give a number or a layer's name")
    wanted = text or str(state.position.dispatch)
    for launch in find_dispatches(state.capture, wanted, state.call):
        layer = layer_of(launch.origins)
        yield f"dispatch {launch.index}, {launch.name}" + (f", layer {layer}" if layer else "")
        yield from (f"  {line}" for line in dataflow.lines([launch], numbered=False))


@command("record FILE")
def record(console: Console, path: str) -> Iterator[str]:
    """Save all that has been recorded as a capture."""
    console.session.save(Path(path.strip("'\"")).expanduser())
    yield f"Saved {console.session.capture.step_count} steps to {path}."


@command("backtrace", "bt", "where")
def backtrace(console: Console, _: str) -> Iterator[str]:
    """Show the calls that led here."""
    return describe.backtrace(_running(console))


@command("frame [NUMBER]", "f")
def frame(console: Console, number: str) -> Iterator[str]:
    """Select a frame of the backtrace, for registers and `finish`."""
    return _select_frame(console, whole_number(number, console.session.frame))


@command("up", repeats=True)
def up(console: Console, _: str) -> Iterator[str]:
    """Select the caller's frame."""
    return _select_frame(console, console.session.frame + 1)


@command("down", repeats=True)
def down(console: Console, _: str) -> Iterator[str]:
    """Select the callee's frame."""
    return _select_frame(console, console.session.frame - 1)


def _select_frame(console: Console, number: int) -> Iterator[str]:
    frames = list(describe.backtrace(_running(console)))
    if not 0 <= number < len(frames):
        raise UsageError(f"there is no frame {number}; they are 0 to {len(frames) - 1}")
    console.session.frame = number
    yield frames[number]


@command("list [LINE]", "l")
def list_source(console: Console, line: str) -> Iterator[str]:
    """Show the source around the cursor or a line; in the compiler, the IR as it is now."""
    state, stop = console.session.state(), console.session.stop
    here = state.dispatch or state.instruction
    origin = here.origins[0] if here and here.origins else None
    if stop and stop.pass_stop and not line:
        yield stop.pass_stop.text
        return
    sources = {source.path: source for source in state.capture.sources()}
    source = sources.get(origin.file if origin else "") or next(iter(sources.values()), None)
    if source is None or not (line or origin):
        yield from disassemble(console, "")
        return
    lines = source.text.split("\n")
    marked = origin.line if origin and origin.file == source.path else None
    centre = whole_number(line.rpartition(":")[2], marked or 1)
    if centre > len(lines):
        raise UsageError(f"{source.path} has {len(lines)} lines")
    for number in range(
        max(centre - _CONTEXT_LINES, 1), min(centre + _CONTEXT_LINES, len(lines)) + 1
    ):
        yield f"{'=>' if number == marked else '  '} {number:4}  {lines[number - 1]}"


@command("disassemble [FUNCTION]", "disas", complete=lambda c: c.session.capture.functions())
def disassemble(console: Console, function: str) -> Iterator[str]:
    """Show the bytecode around the cursor, or all of a function's."""
    state = console.session.state() if function else _running(console)
    current = state.instruction
    code = state.capture.code(function.lstrip("@") or (current.function if current else ""))
    if not code:
        hint = f"there are {', '.join(state.capture.functions()[:20])}"
        raise UsageError(f"there is no function '{function}'", hint=hint)
    if current and not function:
        centre = code.index(current)
        code = code[max(centre - _CONTEXT_LINES, 0) : centre + _CONTEXT_LINES + 1]
    for instruction in code:
        mark = "=>" if instruction == current else "  "
        yield f"{mark} {describe.site(instruction)}  {instruction.text}"
