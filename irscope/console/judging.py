"""Commands that look for wrong values. Most are those of the command line, in another process."""

import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from irscope.analysis.reports import by_name
from irscope.console.commands import command
from irscope.console.shell import Console
from irscope.driver.subcommands import Subcommand
from irscope.support.errors import UsageError

_CHECKS = ("--values", "--sanitize")
_BLAMED = re.compile(r"first difference: dispatch (\d+) \(")


@command("check [--full] [--values] [--sanitize]", complete=lambda _: ("--full", *_CHECKS))
def check(console: Console, text: str) -> Iterator[str]:
    """Show the findings in all that has been recorded, and what was not checked.

    With --full, or if nothing has run yet, do all that `irscope check` does. With any flag, compile
    again if need be and run to the end, looking at each dispatch's tensors.
    """
    session, flags = console.session, text.split()
    if unknown := [flag for flag in flags if flag not in ("--full", *_CHECKS)]:
        hint = "try --full, --values or --sanitize"
        raise UsageError(f"check does not take '{unknown[0]}'", hint=hint)
    if "--full" in flags or (session.stop is None and not flags):
        from irscope.analysis.reports import findings
        from irscope.debugger.full_check import check_in_full

        verdict = check_in_full(session)
        if session.is_interrupted:
            console.say("Interrupted.", "note")
        return findings.lines(verdict)
    if flags:
        session.require_live(f"check {flags[0]}")
        wanted = replace(session.options, values=session.options.values or "--values" in flags)
        wanted = replace(wanted, sanitize=wanted.sanitize or "--sanitize" in flags)
        if wanted != session.options:
            session.recompile(wanted)
        if session.run_to_end().reason == "interrupted":
            console.say("Interrupted.", "note")
    return by_name.lines(session.state().capture, "check")


@command("compare [OPTIONS]")
def compare(console: Console, text: str) -> Iterator[str]:
    """Find the first dispatch that differs from the reference, and go to just after it.

    It takes what `irscope compare` does, as in `compare --against '--device vulkan'`.
    """
    blamed = None
    for line in _run(console, "compare", _words(text)):
        blamed = blamed or _BLAMED.match(line)
        yield line
    if blamed:
        console.session.goto_dispatch(int(blamed[1]), done=True)


@command("bisect [OPTIONS]")
def bisect(console: Console, text: str) -> Iterator[str]:
    """Find the first pass after which the program computes something else."""
    return _run(console, "bisect", _words(text))


@command("extract DISPATCH FOLDER")
def extract(console: Console, text: str) -> Iterator[str]:
    """Save a dispatch as a program of its own, with its real inputs."""
    if len(words := _words(text)) != 2:
        raise UsageError("usage: extract DISPATCH FOLDER")
    return _run(console, "extract", [f"--dispatch={words[0]}", _output(words[1])])


@command("reduce FILE [OPTIONS]")
def reduce(console: Console, text: str) -> Iterator[str]:
    """Write a small program that goes wrong in the same way. Ctrl-C keeps the best so far.

    It takes what `irscope reduce` does: `reduce small.mlir --finding nan-origin`.
    """
    output, *words = _words(text)
    options = console.session.options
    flags = [flag for flag, given in zip(_CHECKS, (options.values, options.sanitize)) if given]
    return _run(console, "reduce", [_output(output), *words, *flags])


def _words(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise UsageError(f"cannot read '{text}': {error}") from error


def _output(path: str) -> str:
    return f"--output={Path(path).expanduser().absolute()}"


def _run(console: Console, name: str, words: list[str]) -> Iterator[str]:
    session = console.session
    file = session.recording.file
    path = Path(file.name) if Path(file.name).is_file() else file.path
    options = replace(session.options, values=False, sanitize=False)
    options = replace(options, also_read=tuple(session.saver.inputs))
    if session.recording.edits:
        console.say(f"{name} runs the program without the changes made with `set`.", "note")
    with session.motion(), Subcommand(name, path, options, words) as child:
        for line in child.lines(lambda: session.is_interrupted):
            if line.startswith(("note: ", "error: ")):
                kind, _, said = line.partition(": ")
                console.say(*((said, "note") if kind == "note" else (line, "error")))
            else:
                yield line
    if session.is_interrupted:
        console.say("Interrupted.", "note")
