"""`irscope check`."""

from pathlib import Path

import click

from irscope.cli.expectations import Tolerance, expectation_options, read_expectations
from irscope.cli.options import PATH, at_call_option, json_option, program_options, value_options
from irscope.cli.output import echo, echo_json
from irscope.driver.options import Options
from irscope.support.errors import INTERRUPTED, UsageError


@click.command()
@program_options
@click.option(
    "--quick",
    is_flag=True,
    help="Leave out --values and --sanitize, unless they are given.",
)
@value_options
@at_call_option
@expectation_options
@click.option(
    "--format",
    type=click.Choice(["text", "json", "markdown"]),
    default="text",
    help="markdown is a bug report, with the command, the versions and a small program.",
)
@click.option("--reduced", type=PATH, metavar="FILE", help="What `reduce` wrote, for that report.")
@click.option("--with-inputs", is_flag=True, help="Spell out small input files in that report.")
@json_option
def command(
    file: str,
    options: Options,
    quick: bool,
    expected: tuple[str, ...],
    tolerance: Tolerance,
    format: str,
    reduced: Path | None,
    with_inputs: bool,
    as_json: bool,
) -> int:
    """Compile and run, or read a log, and explain what is wrong and what was not checked.

    Wherever kernels run, it also does all that --values and --sanitize do. The exit status is 1
    if there is a finding of the severity `error`, and 2 if nothing could be examined.

    \b
    Examples:
      irscope check model.mlir --input @tokens.npy
      irscope check model.mlir --target sm_80 --quick
      irscope check model.mlir --compiler iree -- --iree-opt-level=O3
      irscope check compile.log.xz --json
      irscope check model.mlir --format markdown --reduced small.mlir > report.md
    """
    from irscope.analysis.findings import Verdict
    from irscope.analysis.reports.findings import document, lines
    from irscope.cli.common import headless, tell_failure
    from irscope.cli.expected_results import with_expectations
    from irscope.debugger.bug_report import BugReport
    from irscope.debugger.full_check import check_in_full, verdict_so_far, with_full_check

    if as_json and format == "markdown":
        raise UsageError("--json and --format markdown exclude each other")
    if (reduced or with_inputs) and format != "markdown":
        flag = "--reduced" if reduced else "--with-inputs"
        raise UsageError(f"{flag} is for a bug report", hint="add --format markdown")
    report = None

    def show(verdict: Verdict) -> None:
        if report:
            echo(report.markdown(verdict))
        elif as_json or format == "json":
            echo_json(document(verdict))
        else:
            echo("\n".join(lines(verdict)))

    expectations = read_expectations(expected)
    options = options if quick else with_full_check(options)
    with headless(file, options, on_unfinished=show) as session:
        if format == "markdown":
            arguments = [f"--expected-output={spec}" for spec in expected] + tolerance.arguments()
            arguments = ["--quick", *arguments] if quick else arguments
            report = BugReport(session, arguments, reduced, with_inputs=with_inputs)
        if session.resume().reason == "interrupted" or session.exit_status == INTERRUPTED:
            raise KeyboardInterrupt
        verdict = verdict_so_far(session) if quick else check_in_full(session)
        if session.is_interrupted:
            raise KeyboardInterrupt
        if expectations:
            verdict = with_expectations(verdict, session, expectations, tolerance)
        # Any other failure is a finding. What the compile showed holds though the run is refused.
        is_refused = session.exit_status == UsageError.exit_status
        if verdict.findings or not is_refused:
            show(verdict)
        if is_refused:
            tell_failure(session)
    return UsageError.exit_status if verdict.is_empty else int(verdict.has_errors)
