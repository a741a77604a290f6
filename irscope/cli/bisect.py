"""`irscope bisect`."""

from pathlib import Path

import click

from irscope.cli.guard import guarded
from irscope.cli.options import json_option, program_options, tolerance_options
from irscope.cli.output import echo, echo_json, note
from irscope.cli.progress import progress
from irscope.cli.verdicts import verdict_or_null
from irscope.driver.options import Options


@click.command()
@program_options
@tolerance_options
@json_option
def command(
    file: str, options: Options, rtol: float | None, atol: float | None, as_json: bool
) -> int:
    """Find the first pass after which the program computes something else, and the op.

    The exit status is 1 if there is one, and 2 if the program could not be run.

    \b
    Example:
      irscope bisect model.mlir --input 1x4xi64=1 --i64 truncate
    """

    def work(folder: Path) -> int:
        from irscope.analysis.wording import location
        from irscope.inputs.files import open_input
        from irscope.triage.compare.bisecting import bisect_passes
        from irscope.triage.compare.reports import not_checked_lines
        from irscope.triage.numerics.tolerance import Limits

        source = open_input(file, folder, options, to_compile=True)
        source.require("bisect", "mlir")
        with verdict_or_null(as_json, "pass", "location"), progress(f"bisecting {source.name}"):
            found, not_checked = bisect_passes(source, options, folder, note, Limits(rtol, atol))
        place = location(found.origins) if found else None
        if as_json:
            echo_json(
                {
                    "equal": found is None,
                    "pass": found and found.pass_name,
                    "location": place,
                    "locations": [str(origin) for origin in found.origins] if found else [],
                    "dispatch": found and found.dispatch,
                    "message": found and found.text,
                    "not_checked": [each._asdict() for each in not_checked],
                }
            )
        elif found is None:
            echo("no pass changes what the program computes")
        else:
            echo(
                f"first wrong after: {found.pass_name or 'a pass that the reference cannot follow'}"
            )
            for line in found.text.split("\n"):
                echo(f"    {line}")
            if place:
                echo(f"  at: {place}")
        if not as_json:
            for line in not_checked_lines(not_checked):
                echo(line)
        return int(found is not None)

    return guarded(work)
