"""`irscope compare`."""

import shlex
from pathlib import Path

import click
from msgspec.structs import replace

from irscope.cli import spelling
from irscope.cli.guard import guarded
from irscope.cli.options import (
    FILE,
    json_option,
    program_options,
    shared_options,
    tolerance_options,
)
from irscope.cli.output import echo, echo_json, note
from irscope.cli.progress import progress
from irscope.cli.verdicts import verdict_or_null
from irscope.driver.options import Options
from irscope.support.errors import UsageError

_OF_THE_CALL = ("function", "part", "inputs", "parameters", "iree_compile", "cache")
"""Both sides share these. The other side has none of the other options unless it is given them."""


@click.command()
@program_options
@click.argument("other", type=FILE, required=False)
@click.option("--against", metavar="'OPTIONS'", help="The other side's. Default: the reference.")
@click.option("--f64", "wide", is_flag=True, help="Have the reference compute all floats in f64.")
@tolerance_options
@json_option
def command(
    file: str,
    other: str | None,
    options: Options,
    against: str | None,
    wide: bool,
    rtol: float | None,
    atol: float | None,
    as_json: bool,
) -> int:
    """Find the first dispatch whose values differ, and list what else changed.

    FILE is held against the reference evaluator; or against itself with other options; or against
    OTHER, which is MLIR text, a module or a capture. The exit status is 1 if they differ, and 2
    if a side could not run.

    \b
    Examples:
      irscope compare model.mlir --input @ids.npy
      irscope compare model.mlir --compiler iree -- --iree-opt-level=O3
      irscope compare model.mlir --device cuda --against '--device cpu'
      irscope compare model.mlir yesterday.irscope
    """
    others = options if against is None else _other_options(against, options)
    if wide and (other or against is not None):
        raise UsageError("--f64 is for the reference evaluator, and not for another build")

    def work(folder: Path) -> int:
        from irscope.inputs.files import open_input
        from irscope.triage.compare import reports
        from irscope.triage.compare.comparing import Side, compare
        from irscope.triage.numerics.tolerance import Limits

        source = open_input(file, folder, options, to_compile=True)
        second = open_input(other, folder, others, to_compile=True) if other else source
        for each in (source, second):
            each.require("compare", "mlir", "module", "capture")
        theirs = Side(second, others) if other or against is not None else None
        with verdict_or_null(as_json, "first_difference"), progress(f"comparing {source.name}"):
            limits = Limits(rtol, atol)
            comparison = compare(Side(source, options), theirs, folder, note, limits, wide=wide)
        if as_json:
            echo_json(reports.document(comparison))
        else:
            for line in reports.lines(comparison):
                echo(line)
        return int(comparison.first is not None)

    return guarded(work)


def _other_options(text: str, ours: Options) -> Options:
    found: list[Options] = []

    @click.command()
    @click.argument("file")
    @shared_options
    def parser(file: str, options: Options) -> None:
        found.append(options)

    try:
        words = spelling.normalise(["-", *shlex.split(text)], parser)
        parser.main(words, "--against", standalone_mode=False)
    except (ValueError, click.ClickException) as error:
        cause = error.format_message() if isinstance(error, click.ClickException) else error
        raise UsageError(f"cannot read --against '{text}': {cause}") from error
    if not found or found[0].inputs:
        raise UsageError("--against takes options of the build; both sides get the same inputs")
    theirs, defaults = found[0], Options()
    unset = (name for name in _OF_THE_CALL if getattr(theirs, name) == getattr(defaults, name))
    return replace(theirs, **{name: getattr(ours, name) for name in unset})
