"""Commands that show, explain, change and save values."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from irscope.analysis.derivation import derive
from irscope.capture.records import Buffer, Edit, Fence, Object
from irscope.capture.registers import Ref, encode, format_value
from irscope.console import tensor_text
from irscope.console.commands import command, last_word
from irscope.console.shell import Console
from irscope.debugger.expressions import files, placed, source_values, tensor_math
from irscope.debugger.expressions.evaluate import (
    Value,
    argument_named,
    evaluate,
    names,
    region_of,
    register_named,
    scalar,
    single,
)
from irscope.debugger.expressions.regions import Region
from irscope.debugger.expressions.syntax import Constant, Name, parse
from irscope.debugger.program_state import ProgramState
from irscope.debugger.stops import Position
from irscope.debugger.tensors import portable
from irscope.support.dtypes import BY_NAME
from irscope.support.errors import UsageError
from irscope.support.text import format_bytes

_MAX_SUMMARISED_BYTES = 256 << 20
"""More is read only if the user slices it, saves it or asks for a statistic."""
_RERUN_NOTE = "These contents come from running the program again, to {}."
_FORMATTED = re.compile(r"^/([xdto])\s+(.*)")
_FORMATS = {"x": "#x", "d": "d", "t": "#b", "o": "#o"}


def expression_words(console: Console, line: str) -> list[str]:
    """Return the words of an expression that the end of a line may become, and others."""
    start = last_word(line)
    words = [f"{name}(" for name in tensor_math.FUNCTIONS] if start else []
    if start.startswith("@"):
        words += files.completions(start)
    if console.busy or console.session.stop is None:
        return words
    state = console.session.scoped_state()
    readings = (*state.vm.registers(-1 - state.frame), *state.vm.global_registers())
    refs = [str(reading.value) for reading in readings if isinstance(reading.value, Ref)]
    registers = [state.name_of(reading.register) for reading in readings]
    words += source_values.words(state, start)
    return [*words, *names(state), *registers, *refs, *placed.tensor_names(state)]


def show_ref(ref: Ref, state: ProgramState) -> str:
    capture = state.capture
    if ref.kind == "fence" and (fence := capture.get(Fence, ref.number)):
        return f"{ref} {state.fence_state(fence) or 'not made yet'}"
    if ref.kind == "buffer" and (buffer := capture.get(Buffer, ref.number)):
        size = "an unknown size" if buffer.bytes is None else f"{buffer.bytes} bytes"
        details = size, buffer.category, buffer.device, "" if state.is_live(buffer) else "not live"
        return f"{ref} {', '.join(detail for detail in details if detail)}"
    held = capture.get(Object, str(ref))
    return held.text if held else str(ref)


@command("print EXPR", "p", "x", complete_word=expression_words)
def print_value(console: Console, text: str) -> Iterator[str]:
    """Show a value: `print size`, `print %scores`, `print buffer#3 as 2x4xf32`.

    `print/x` shows an integer in hex. See `help expressions`.
    """
    spelling = None
    if formatted := _FORMATTED.match(text):
        spelling, text = _FORMATS[formatted[1]], formatted[2]
    elif text.startswith("/"):
        hint = "give a type and a slice instead: print (buffer#3 as f32)[0:8]"
        raise UsageError("the formats are /x, /d, /o and /t", hint=hint)
    state, expression = console.session.scoped_state(), parse(text)
    console.session.memory.rerun_to = None
    value, argument = evaluate(expression, state), argument_named(expression, state)
    register = register_named(expression, state)
    owners = placed.owners_note(value, state) if isinstance(value, Region) else None
    if isinstance(value, Region) and not value.shape:
        value = single(value, state)
    if isinstance(value, Region):
        yield from _tensor(text, value, state)
        is_untyped = not state.binding_types and value.element.name == "ui8"
        if isinstance(expression, Name) and text.startswith("binding") and is_untyped:
            console.say(f"The module does not give its type: try `{text} as f32`.", "note")
    elif spelling and isinstance(value, int):
        yield f"{text} = {encode(register.view, value) if register else value:{spelling}}"
    elif isinstance(value, Ref):
        yield f"{text} = {show_ref(value, state)}"
    elif argument:
        exact = "" if str(value) in argument.text else f"{value}, "
        yield f"{text} = {exact}{argument.text}"
    elif isinstance(value, tuple | str):
        yield f"{text} = {value}"
    else:
        yield f"{text} = {format_value(value, register.view if register else None)}"
    if owners:
        console.say(owners, "note")
    _add_notes(console, state.notes)


@command("display EXPR", complete_word=expression_words)
def display(console: Console, text: str) -> Iterator[str]:
    """Print a value at each stop where it has one, until `undisplay`."""
    parse(re.sub(_FORMATTED, r"\2", text))
    console.displays.append(text)
    return displayed(console, [text]) if console.session.stop else iter(())


@command("undisplay [EXPR]", complete=lambda console: console.displays)
def undisplay(console: Console, text: str) -> list[str]:
    """Stop displaying a value; with none given, all of them."""
    if text and text not in console.displays:
        raise UsageError(f"'{text}' is not displayed")
    console.displays = [each for each in console.displays if text and each != text]
    return []


def displayed(console: Console, texts: list[str] | None = None) -> Iterator[str]:
    for text in texts or console.displays:
        with suppress(UsageError):
            yield from print_value(console, text)


def _tensor(name: str, region: Region, state: ProgramState) -> Iterator[str]:
    if region.span > _MAX_SUMMARISED_BYTES:
        yield f"{name} = {region.type}, {format_bytes(region.span)}"
        yield "It is too large to show whole: take a slice, as in [0:16] or [-1]."
        return
    array = region.load(state.read)
    yield f"{name} = {region.type}"
    yield from tensor_text.elements(array)
    yield tensor_text.summary(array)


def _add_notes(console: Console, notes: list[str]) -> None:
    for note in dict.fromkeys(notes):
        console.say(note, "note")
    if position := console.session.memory.rerun_to:
        where = "this point" if position == console.session.position else position
        console.say(_RERUN_NOTE.format(where), "note")


@command("histogram EXPR", complete_word=expression_words)
def histogram(console: Console, text: str) -> Iterator[str]:
    """Show how a tensor's elements are spread."""
    contents = console.session.read_tensor(text)
    yield from tensor_text.histogram(contents.array)
    _add_notes(console, contents.notes)


@command("heatmap EXPR", complete_word=expression_words)
def heat_map(console: Console, text: str) -> Iterator[str]:
    """Draw a tensor, darker where it is greater; `!` marks a NaN or an infinity."""
    contents = console.session.read_tensor(text)
    yield from tensor_text.heat_map(contents.array)
    _add_notes(console, contents.notes)


@command("save EXPR FILE.npy", complete_word=expression_words)
def save(console: Console, argument: str) -> Iterator[str]:
    """Write a tensor to a NumPy file; bf16 and fp8 are widened to f32, which loses nothing."""
    if not (match := re.fullmatch(r'(.+?)\s+(?:"([^"]+)"|(\S+))', argument)):
        raise UsageError("usage: save EXPR FILE.npy")
    contents, path = console.session.read_tensor(match[1]), match[2] or match[3]
    with console.session.saver.writing(Path(path).expanduser()) as file:
        np.save(file, portable(contents.array))
    yield f"Saved {contents.array.size} elements to {path}."
    _add_notes(console, contents.notes)


@command("why EXPR", complete_word=expression_words)
def why(console: Console, text: str) -> Iterator[str]:
    """Show the instructions that made a register or an argument, back to inputs and constants.

    `why buffer#3` explains its size. At a dispatch, names are those of the call that recorded it.
    In a kernel, `why shared0[3, 5]` tells which thread last wrote that, and with which op.
    """
    state, expression = console.session.state(), parse(text)
    match expression:
        case Constant(Ref("buffer", number)) if buffer := state.capture.get(Buffer, number):
            state, expression = (
                state.timeline.at(Position(buffer.requested_at or 0)),
                Name("size"),
            )
            if "size" not in state.arguments or buffer.made_by == "input":
                raise UsageError(f"{text} was made by {buffer.made_by}, which takes no size")
        case _ if state.dispatch and state.dispatch.recorded_at is not None:
            state = state.timeline.at(Position(state.dispatch.recorded_at))
    if not (register := register_named(expression, state)):
        evaluate(expression, state)
        raise UsageError(f"'{text}' is not a register, a global or an argument")
    step = state.vm.frames[-1 - state.frame].step if state.frame else state.position.step
    derivation = derive(state.capture, step, register)
    if (formula := derivation.formula()) != derivation.reading.text:
        yield f"{text} = {formula}"
    yield from derivation.lines()


@command("set EXPR = VALUE", complete_word=expression_words)
def assign(console: Console, text: str) -> Iterator[str]:
    """Change a register, an argument, a global or tensor elements, here and when re-running.

    set size = 1MiB      set %i3 = 0      set binding0[2, 1] = nan      set binding0[2] = 0
    At an earlier step, the steps after it are forgotten. `unset` drops every change.
    """
    sides = re.split(r"(?<![=!<>])=(?!=)", text.removeprefix("var "), maxsplit=1)
    if len(sides) != 2:
        raise UsageError("usage: set EXPR = VALUE")
    session, state = console.session, console.session.state()
    session.require_live("set")
    target, value = parse(sides[0]), scalar(parse(sides[1]), state)
    edit = Edit(0, state.position.as_stored, f"{sides[0].strip()} = {value}", b"")
    register = register_named(target, state)
    if register is None:
        region = region_of(evaluate(target, state.only_memory()), state)
        session.apply(_of_elements(edit, region, value))
    elif state.frame or state.dispatch:
        raise UsageError("registers can be set only in frame 0, before an instruction")
    elif isinstance(value, Ref) != (register.view == "ref") or not isinstance(
        value, int | float | Ref
    ):
        raise UsageError(f"{register} holds {register.view}, so it cannot be set to {value}")
    else:
        if not isinstance(value, Ref):
            _check_fits(value, register.view)
        data = encode(register.view, value).to_bytes(8, "little")
        session.apply(Edit(0, edit.at, edit.text, data, register=register))
    yield edit.text


def _check_fits(value: float, type: str) -> None:
    """Refuse a value that the type cannot hold. An integer may be signed or unsigned."""
    element = BY_NAME[type]
    if element.is_integer:
        fits = isinstance(value, int) and -(1 << element.bits - 1) <= value < 1 << element.bits
    else:
        with np.errstate(all="ignore"):
            fits = np.isfinite(np.float64(value).astype(element.dtype)) == np.isfinite(float(value))
    if not fits:
        raise UsageError(f"{value} does not fit {type}")


def _of_elements(edit: Edit, region: Region, value: Value) -> Edit:
    if region.at:
        hint = f"go back to {region.at}"
        raise UsageError(f"the bytes of {region.tensor} may be another tensor's now", hint=hint)
    if region.buffer is None:
        hint = "set it through its buffer view or a dispatch's binding"
        raise UsageError(f"{region.source} is a copy", hint=hint)
    if not isinstance(value, int | float):
        shown = value.type if isinstance(value, Region) else value
        raise UsageError(f"an element cannot be set to {shown}")
    if not region.is_dense or region.span > _MAX_SUMMARISED_BYTES:
        raise UsageError("only an element, or a modest slice with no gaps, can be set")
    element = region.element
    _check_fits(value, element.name)
    if element.is_integer:
        one = (int(value) % (1 << element.bits)).to_bytes(element.size, "little")
    else:
        one = np.float64(value).astype(element.dtype).tobytes()
    return Edit(
        0, edit.at, edit.text, one * region.count, buffer=region.buffer, offset=region.offset
    )


@command("unset")
def unset(console: Console, _: str) -> Iterator[str]:
    """Drop every change made with `set`, and go back to the beginning."""
    console.session.forget_edits()
    console.session.start()
    yield "The changes are dropped, and the program is at step 0."
