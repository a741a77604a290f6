"""`irscope reduce`."""

import re
import shlex
import signal
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import click
from msgspec.structs import replace

from irscope.cli.options import PATH, program_options, value_options
from irscope.cli.output import INTERRUPTED, echo, note, writing_text
from irscope.cli.progress import progress
from irscope.driver.options import Options
from irscope.driver.saving import Saver
from irscope.support.errors import IrscopeError, UsageError

if TYPE_CHECKING:
    from irscope.triage.reduce.search import Search
    from irscope.triage.reduce.symptoms import Observe

MAX_SCRIPT_LENGTH = 1 << 16


class _TimeIsUp(BaseException):
    pass


@click.command()
@program_options
@value_options
@click.option("-o", "--output", type=PATH, required=True, help="The best program so far.")
@click.option("--finding", metavar="RULE", help="A rule of `check`, or `difference` for `compare`.")
@click.option(
    "--test", metavar="COMMAND", help="Must fail. `{}` is the file; by default it is last."
)
@click.option("--match", metavar="REGEX", help="What the test must print as it fails.")
@click.option(
    "--time-limit",
    type=click.FloatRange(0, 1e8),
    default=1800,
    metavar="SECONDS",
    help="Default: 1800. 0 is none.",
)
def command(
    file: str,
    options: Options,
    output: Path,
    finding: str | None,
    test: str | None,
    match: str | None,
    time_limit: float,
) -> int:
    """Cut a program down to a small one that goes wrong in the same way.

    Without --finding or --test, that is the first error that `check` finds, or else a difference
    from the reference. The same options and inputs work on the result.

    \b
    Examples:
      irscope reduce model.mlir --input @ids.npy --finding nan-origin -o small.mlir
      irscope reduce model.mlir -o small.mlir --compiler iree -- --iree-opt-level=O3
      irscope reduce model.mlir --test 'iree-compile {} -o /dev/null' -o small.mlir
    """
    from irscope.inputs.files import open_input
    from irscope.triage.reduce.job import begin

    if str(output) == "-":
        raise UsageError("-o needs a file, which is written again each time the program shrinks")
    ways = _ways(finding, test, match, options)
    if test and not options.inputs:
        options = replace(options, inputs=_inputs_in(test))
    saver = _saver(file, options, test)
    saver.check(output)
    with tempfile.TemporaryDirectory(prefix="irscope-", ignore_cleanup_errors=True) as name:
        source = open_input(file, Path(name), options, to_compile=True)
        source.require("reduce", "mlir")
        search, status, ending = None, 0, ""
        try:
            with _limited(time_limit):
                with progress(f"trying {source.name}"):
                    search = begin(source, options, ways, Path(name))
                if search is None:
                    raise _nothing_wrong(source.name, finding, test)
                first = search.best.size[0]
                _run(search, output, saver)
        except (_TimeIsUp, KeyboardInterrupt) as stop:
            is_late = isinstance(stop, _TimeIsUp)
            if search is None and is_late:
                raise IrscopeError("the time ran out before the first try was over") from None
            if search is None:
                raise
            status = 0 if is_late else INTERRUPTED
            ending = f"; {'the time ran out' if is_late else 'interrupted'}, so it may shrink more"
        _save(search, output, saver)
    echo(f"{output}: {search.best.size[0]} ops, from {first}, after {search.tries} tries{ending}")
    return status


def _run(search: "Search", output: Path, saver: Saver) -> None:
    from irscope.analysis.wording import location

    def keep() -> None:
        _save(search, output, saver)
        note(f"{search.best.size[0]} ops, {len(search.best.text):,} bytes (try {search.tries})")

    assert search.symptom
    place = location(tuple(search.blamed))
    note(f"keeping {search.symptom.text}" + (f", at {place}" if place else ""))
    keep()
    search.on_better = keep
    with progress(lambda: f"try {search.tries}: the best has {search.best.size[0]} ops"):
        search.run()


def _save(search: "Search", output: Path, saver: Saver) -> None:
    with writing_text(output, saver) as stream:
        stream.write(search.best.text)


def _ways(
    finding: str | None, test: str | None, match: str | None, options: Options
) -> list["Observe"]:
    from irscope.triage.reduce import symptoms

    if (finding and test) or (match and not test):
        raise UsageError("give --finding, or else --test and perhaps --match")
    if test:
        try:
            return [symptoms.of_command(test, re.compile(match, re.MULTILINE) if match else None)]
        except re.error as error:
            raise UsageError(f"cannot read --match '{match}': {error}") from error
    found = [] if finding == symptoms.DIFFERENCE else [symptoms.of_finding(finding, options)]
    return found + [symptoms.of_difference(options)] * (finding in (None, symptoms.DIFFERENCE))


def _nothing_wrong(name: str, finding: str | None, test: str | None) -> UsageError:
    if test:
        hint = "a test that succeeds on what you want to keep needs a `!` before it"
        return UsageError(f"the test does not fail on {name} as asked", hint=hint)
    if finding:
        hint = "`irscope check` and `irscope compare` show what it has"
        return UsageError(f"{name} has no {finding}", hint=hint)
    hint = "for any other fault, give a command that shows it as --test"
    return UsageError(f"neither check nor compare finds anything wrong with {name}", hint=hint)


def _saver(file: str, options: Options, test: str | None) -> Saver:
    """Return a saver for which the test's script, and the tensors that it reads, are inputs too."""
    saver = Saver.of(file, options, _inputs_in(test or ""))
    for word in _words_of(test or "", with_script=False):
        saver.protect(Path(word.rpartition("=")[2]))
    return saver


def _words_of(test: str, *, with_script: bool) -> list[str]:
    with suppress(ValueError, OSError):
        words = shlex.split(test)
        for script in (Path(word) for word in words[:2] if with_script and Path(word).is_file()):
            with script.open(errors="replace") as file:
                words += shlex.split(file.read(MAX_SCRIPT_LENGTH), comments=True)
        return words
    return []


def _inputs_in(test: str) -> tuple[str, ...]:
    """So that the tensors of ops that are cut out get the elements that the test would see."""
    from irscope.vm.values import parse_values

    words = _words_of(test, with_script=True)
    words = [part for word in words for part in re.split(r"(?<=^--input)=", word)]
    specs = tuple(spec for flag, spec in pairwise(words) if flag == "--input")
    with suppress(IrscopeError):
        parse_values(specs)
        return specs
    return ()


@contextmanager
def _limited(seconds: float) -> Iterator[None]:
    def stop(*_: object) -> NoReturn:
        raise _TimeIsUp

    earlier = signal.signal(signal.SIGALRM, stop)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, earlier)
