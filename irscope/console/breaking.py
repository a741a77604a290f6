"""Commands that set and change breakpoints."""

from collections.abc import Iterator

from irscope.capture.registers import Ref
from irscope.console.commands import command, whole_number
from irscope.console.shell import Console
from irscope.console.values import expression_words
from irscope.debugger.breakpoints import SPEC_HINT, Breakpoint, known_layers, split_condition
from irscope.debugger.expressions import syntax
from irscope.debugger.expressions.evaluate import (
    argument_named,
    evaluate,
    region_of,
    register_named,
)
from irscope.debugger.expressions.regions import Region
from irscope.support.errors import UsageError
from irscope.support.tables import table


def places(console: Console) -> list[str]:
    capture = console.session.capture
    kernels = [*capture.kernels(), *(n for (n,) in capture.query("SELECT name FROM dispatches"))]
    imports = capture.import_counts() or _every_import()
    return [
        *("failure", "barrier", "dispatch:*", *imports, *capture.functions()),
        *(f"dispatch:{name}" for name in kernels),
        *(f"layer:{name}" for name in known_layers(capture)),
        *(f"pass:{snapshot.name}" for snapshot in capture.snapshots()),
    ]


def _every_import() -> list[str]:
    """Return all the imports that the VM has, to suggest until there is a module."""
    from irscope.vm.imports import NATIVES

    return list(NATIVES)


def _in_condition(console: Console, line: str) -> list[str]:
    return expression_words(console, line) if " if " in line else []


def _numbers(console: Console) -> list[str]:
    return [str(point.number) for point in console.session.breakpoints]


def _chosen(console: Console, numbers: str) -> list[Breakpoint]:
    points = console.session.breakpoints
    return [points[whole_number(number)] for number in numbers.split()] or list(points)


def _add(console: Console, spec: str, **kind: bool) -> Iterator[str]:
    session = console.session
    place, condition = split_condition(spec)
    if not place and session.kernel and (line := session.kernel.state().line):
        spec = f"{line} {spec}"
    elif not place:
        if not (instruction := session.state().instruction):
            raise UsageError("there is no instruction here to break on", hint=SPEC_HINT)
        spec = f"{instruction.function}+0x{instruction.offset:X}"
        spec += f" if {condition}" if condition else ""
    point = session.add_breakpoint(spec, **kind)
    yield f"Breakpoint {point.number} at {point.spec}"
    session.check_breakpoints()


@command("break [SPEC [if CONDITION]]", "b", "br", complete=places, complete_word=_in_condition)
def add(console: Console, spec: str) -> Iterator[str]:
    """Stop at an import, an instruction, a source line, a dispatch or a pass.

    break hal.device.queue.alloca if size > 4GiB     an import, or a glob: hal.fence.*
    break main+0x2F      break main      break vm.fail      an instruction, function or op
    break model.mlir:12                              a source line, and its dispatches
    break dispatch:*matmul*      break dispatch:7    when it runs, not when it is recorded
    break layer:layers.1.mlp                         the dispatches of a layer, or a glob of them
    break pass:cse                                   before a pass of the compiler
    break failure
    break barrier      break access      break 129   in a kernel; 129 is a line of its IR
    """
    return _add(console, spec)


@command("tbreak [SPEC [if CONDITION]]", "tb", complete=places, complete_word=_in_condition)
def add_temporary(console: Console, spec: str) -> Iterator[str]:
    """As `break`, but deleted at its first hit."""
    return _add(console, spec, temporary=True)


@command("log SPEC [if CONDITION]", complete=places, complete_word=_in_condition)
def add_logging(console: Console, spec: str) -> Iterator[str]:
    """As `break`, but print each hit and go on."""
    return _add(console, spec, log_only=True)


@command("watch EXPR [if CONDITION]", "w", complete_word=expression_words)
def watch(console: Console, spec: str) -> Iterator[str]:
    """Stop when a register, a global or a fence changes, or a buffer is written.

    watch %i12:13      watch global.i8      watch fence#7      watch buffer#3[64:128]
    A register is that of the selected frame, and no other call's. An argument that is a fence or
    a buffer stands for that object.
    """
    state = console.session.state()
    expression = syntax.parse(split_condition(spec)[0])
    if argument_named(expression, state):
        held = evaluate(expression, state)
        if isinstance(held, Ref) and held.kind in ("fence", "buffer", "view"):
            expression = syntax.Constant(held)
    watched: syntax.Expression | Region = register_named(expression, state) or expression
    match expression:
        case syntax.Constant(Ref("fence")):
            watched = syntax.Attribute(expression, "state")
        case syntax.Constant(Ref("buffer", number)):
            watched = Region.of_bytes(f"buffer#{number}", 0, 1 << 63)
        case syntax.Constant(Ref() as ref):
            watched = region_of(ref, state)
        case _ if isinstance(value := evaluate(expression, state.only_memory()), Region):
            if value.data is not None:
                hint = "watch one number that is made from it, such as max(...)"
                raise UsageError("that tensor is not in the program's memory", hint=hint)
            watched = value
    frames, frame = state.vm.frames, None
    if not isinstance(watched, Region) and syntax.reads_frame(watched):
        depth = len(frames) - state.frame
        frame = (depth, frames[depth - 1].entered_at)
    point = console.session.breakpoints.watch(spec, watched, frame)
    yield f"Watchpoint {point.number} on {point.spec}"


@command("delete [NUMBER...]", "d", complete=_numbers)
def delete(console: Console, numbers: str) -> list[str]:
    """Delete breakpoints; with no number, all of them."""
    for number in {point.number for point in _chosen(console, numbers)}:
        console.session.breakpoints.delete(number)
    return []


@command("disable [NUMBER...]", "dis", complete=_numbers)
def disable(console: Console, numbers: str) -> list[str]:
    """Keep breakpoints, but do not stop at them."""
    for point in _chosen(console, numbers):
        point.enabled = False
    return []


@command("enable [NUMBER...]", "en", complete=_numbers)
def enable(console: Console, numbers: str) -> list[str]:
    """Stop at disabled breakpoints again."""
    for point in _chosen(console, numbers):
        point.enabled = True
    return []


@command("condition NUMBER [CONDITION]", complete=_numbers)
def condition(console: Console, argument: str) -> Iterator[str]:
    """Change a breakpoint's condition, or remove it."""
    number, _, text = argument.partition(" ")
    point = console.session.breakpoints[whole_number(number)]
    point.set_condition(text)
    yield f"Breakpoint {point.number} at {point.spec}"


@command("ignore NUMBER COUNT", complete=_numbers)
def ignore(console: Console, argument: str) -> Iterator[str]:
    """Pass over a breakpoint's next hits."""
    number, _, count = argument.partition(" ")
    point = console.session.breakpoints[whole_number(number)]
    point.ignore = whole_number(count.strip())
    yield f"Breakpoint {point.number} will pass over its next {point.ignore} hits."


def breakpoint_table(console: Console) -> Iterator[str]:
    rows = []
    for point in console.session.breakpoints:
        kind = "watch" if point.kind == "watch" else "log" if point.log_only else "break"
        flags = {"disabled": not point.enabled, "temporary": point.temporary}
        flags[f"ignore {point.ignore}"] = bool(point.ignore)
        flags[f"in {point.kernel}"] = bool(point.kernel)
        notes = ", ".join(flag for flag, applies in flags.items() if applies)
        rows.append((point.number, kind, point.hits, point.spec, notes))
    return table(("number", "kind", "hits", "where", ""), rows)
