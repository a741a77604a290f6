"""Commands that look for wrong values, and for slow kernels."""

import json
import shlex
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Struct
from msgspec.structs import replace

from irscope.analysis.findings import Verdict
from irscope.analysis.reports import findings
from irscope.console.commands import command, whole_number
from irscope.console.shell import Console
from irscope.debugger.bug_report import BugReport
from irscope.debugger.full_check import check_in_full, verdict_so_far
from irscope.debugger.tools import Bisect, Compare, Extract, Profile, Reduce, Tool
from irscope.driver import flags
from irscope.driver.flags import Flag
from irscope.driver.isolation import Result
from irscope.driver.options import Options
from irscope.driver.saving import Saver
from irscope.support.errors import UsageError
from irscope.triage.layers.results import LayersResult
from irscope.triage.results import BisectResult, CompareResult, ReleasesResult

_CHECKS = ("--full", "--values", "--sanitize", "--kernels")


class _Check(Struct, frozen=True, kw_only=True):
    full: Annotated[bool, Flag("--full")] = False
    values: Annotated[bool, Flag("--values")] = False
    sanitize: Annotated[bool, Flag("--sanitize")] = False
    kernels: Annotated[bool, Flag("--kernels")] = False
    format: Annotated[Literal["text", "json", "markdown"], Flag("--format")] = "text"
    reduced: Annotated[Path | None, Flag("--reduced FILE")] = None
    with_inputs: Annotated[bool, Flag("--with-inputs")] = False
    output: Annotated[Path | None, Flag("-o --output")] = None


@command(
    "check [--full] [--values] [--sanitize] [--kernels] [--format markdown] [-o FILE]",
    complete=lambda _: (*_CHECKS, "--format", "markdown", "--reduced", "--with-inputs"),
)
def check(console: Console, text: str) -> Iterable[str]:
    """Show the findings in all that has been recorded, and what was not checked.

    With --full, or if nothing has run yet, do all that `irscope check` does. With --values or
    --sanitize, compile again if need be and run to the end, looking at each dispatch's tensors, or
    with --kernels for races within each kernel. --format markdown writes a bug report, with the
    program that `reduce` last made or that --reduced FILE names. --with-inputs spells out
    small input files in it.
    """
    operands, keywords = flags.parse(_words(text), [_Check], console.session.on_note)
    if operands:
        raise UsageError(f"check does not take '{operands[0]}'", hint="`help check` has its flags")
    session, wanted = console.session, flags.take(_Check, keywords)
    if (wanted.reduced or wanted.with_inputs) and wanted.format != "markdown":
        flag = "--reduced" if wanted.reduced else "--with-inputs"
        raise UsageError(f"{flag} is for a bug report", hint="add --format markdown")
    output = _path(str(wanted.output)) if wanted.output else None
    reduced = _path(str(wanted.reduced)) if wanted.reduced else None
    reduced = reduced or console.reduced.get(session.recording.file.name)
    saver = Saver([*session.saver.inputs, *filter(None, [reduced])])
    saver.check(output)
    if wanted.kernels and not session.options.kernels:
        session.reopen(replace(session.options, kernels=True))
    if wanted.format == "markdown":
        report = BugReport(session, reduced=reduced, with_inputs=wanted.with_inputs)
        result = report.markdown(_checked(console, wanted))
    elif wanted.format == "json":
        result = json.dumps(findings.document(_checked(console, wanted)), indent=2)
    else:
        result = "\n".join(findings.lines(_checked(console, wanted)))
    if output is None:
        return result.split("\n")
    with saver.writing(output) as file:
        file.write(f"{result}\n".encode(errors="replace"))
    return [f"Wrote {wanted.output}."]


def _checked(console: Console, wanted: _Check) -> Verdict:
    """Return the verdict, after running as much as the flags ask for."""
    session, options = console.session, console.session.options
    runs = wanted.values or wanted.sanitize or wanted.kernels
    if wanted.full or (session.stop is None and not runs):
        verdict = check_in_full(session)
        if session.is_interrupted:
            console.say("Interrupted.", "note")
        return verdict
    if wanted.values or wanted.sanitize:
        session.require_live("check --values" if wanted.values else "check --sanitize")
        options = replace(options, values=options.values or wanted.values)
        options = replace(options, sanitize=options.sanitize or wanted.sanitize)
        if options != session.options:
            session.recompile(options)
    if runs and session.run_to_end().reason == "interrupted":
        console.say("Interrupted.", "note")
    session.state()  # This compiles, if nothing has yet.
    return verdict_so_far(session)


@command("compare [OPTIONS]")
def compare(console: Console, text: str) -> Iterator[str]:
    """Find the first dispatch that differs from the reference, and go to just after it.

    It takes what `irscope compare` does, as in `compare --against '--device vulkan'`.
    `compare --activations FILE` finds the first layer that differs from the framework's values.
    """
    words, as_json = _without_json(text)
    others, keywords = flags.parse(words, [Options, Compare], console.session.on_note)
    if len(others) > 1:
        raise UsageError("usage: compare [OTHER] [OPTIONS]")
    tool = replace(flags.take(Compare, keywords), other=next(iter(others), None))
    if tool.is_by_layers and not tool.save_layers:
        tool = replace(tool, save_layers=console.session.recording.folder / "layers.npz")
    if result := _run(console, tool, keywords):
        yield from _verdict(result, as_json)
        if isinstance(result, LayersResult):
            console.keep_layers(_without_dispatches(result) if keywords else result)
        first = result.first_difference
        if first and first.dispatch is not None and first.side == "file":
            if keywords:
                console.say("The session has other options, so it stays where it is.", "note")
            else:
                console.session.goto_dispatch(first.dispatch, done=True)


@command("bisect [OPTIONS]")
def bisect(console: Console, text: str) -> Iterable[str]:
    """Find the first pass after which the program computes something else.

    `bisect --releases 3.5..3.14` finds the first release of IREE that has the fault.
    """
    words, as_json = _without_json(text)
    operands, keywords = flags.parse(words, [Options, Bisect], console.session.on_note)
    if operands:
        raise UsageError("usage: bisect [OPTIONS]")
    if keywords.get("releases"):
        keywords.setdefault("compiler", "iree")
    result = _run(console, flags.take(Bisect, keywords), keywords)
    return _verdict(result, as_json) if result else ()


@command("extract DISPATCH FOLDER")
def extract(console: Console, text: str) -> Iterable[str]:
    """Save a dispatch as a program of its own, with its real inputs."""
    if len(words := _words(text)) != 2:
        raise UsageError("usage: extract DISPATCH FOLDER")
    result = _run(console, Extract(dispatch=whole_number(words[0]), output=_path(words[1])), {})
    return result.lines() if result else ()


@command("reduce FILE [OPTIONS]")
def reduce(console: Console, text: str) -> Iterable[str]:
    """Write a small program that goes wrong in the same way. Ctrl-C keeps the best so far.

    It takes what `irscope reduce` does: `reduce small.mlir --finding nan-origin`.
    """
    operands, keywords = flags.parse(_words(text), [Options, Reduce], console.session.on_note)
    if len(operands) != 1:
        raise UsageError("usage: reduce FILE [OPTIONS]")
    keywords["output"] = _path(operands[0])
    if not (result := _run(console, flags.take(Reduce, keywords), keywords)):
        return ()
    console.reduced[console.session.recording.file.name] = result.path
    return result.lines()


@command("profile [OTHER] [OPTIONS]")
def profile(console: Console, text: str) -> Iterable[str]:
    """Time each kernel over warm calls, and hold it against what the device could do.

    It takes what `irscope profile` does, as in `profile --by layer` or `profile --calls 50`.
    `profile OTHER` and `profile --against 'OPTIONS'` tell what changed from another build.
    """
    words, as_json = _without_json(text)
    operands, keywords = flags.parse(words, [Options, Profile], console.session.on_note)
    if len(operands) > 1:
        raise UsageError("usage: profile [OTHER] [OPTIONS]")
    tool = replace(flags.take(Profile, keywords), other=next(iter(operands), None))
    if tool.has_other_side and console.session.recording.wants_every_pass:
        tool = replace(tool, keep=Path(tempfile.mkdtemp(dir=console.session.recording.folder)))
    if (result := _run(console, tool, keywords)) is None:
        return ()
    console.keep_profile(result)
    return [json.dumps(result.document(), indent=2)] if as_json else result.lines()


def _run(console: Console, tool: Tool[Result], changes: dict[str, object]) -> Result | None:
    """Return the tool's result for the session's program, or None if it is interrupted."""
    session, file = console.session, console.session.recording.file
    options = replace(session.options, also_read=tuple(session.saver.inputs), full_check=False)
    options = replace(options, values=False, sanitize=False, breaks=()).updated(changes)
    if session.recording.edits:
        console.say(f"{tool.name} runs the program without the changes made with `set`.", "note")
    source = file.given if Path(file.given).is_file() else file
    try:
        with tool.start(source, options, session.on_note) as task:
            return session.wait_for(task)
    except KeyboardInterrupt:
        console.say("Interrupted.", "note")
        return None


def _without_dispatches(result: LayersResult) -> LayersResult:
    """Return the result without its dispatches, whose numbers are those of another build."""
    return replace(result, layers=[replace(layer, dispatch=None) for layer in result.layers])


def _verdict(result: CompareResult | BisectResult | ReleasesResult, as_json: bool) -> Iterable[str]:
    return [json.dumps(result.document(), indent=2)] if as_json else result.lines()


def _without_json(text: str) -> tuple[list[str], bool]:
    words = _words(text)
    return [word for word in words if word != "--json"], "--json" in words


def _words(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise UsageError(f"cannot read '{text}': {error}") from error


def _path(word: str) -> Path:
    return Path(word).expanduser().absolute()
