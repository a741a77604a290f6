"""`irscope record`."""

import os
from pathlib import Path

import click

from irscope.cli.options import PATH, program_options, value_options
from irscope.cli.output import exit_status_of, note, tell
from irscope.driver.options import Options
from irscope.driver.saving import Saver
from irscope.support.errors import INTERRUPTED

_APPLICATION = "irscope.application"


class _Record(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Take what follows `--` for a command line. After a FILE, it has gone to the compiler."""
        if "--" in args and (words := args[args.index("--") + 1 :]):
            is_a_file = os.path.isfile(words[0]) and not os.access(words[0], os.X_OK)
            if words[1:] or not (is_a_file or words == ["-"]) or words[0].endswith(".py"):
                ctx.meta[_APPLICATION] = words
                args = args[: args.index("--") + 2]
        return super().parse_args(ctx, args)


@click.command(cls=_Record)
@program_options
@value_options
@click.option("-o", "--output", type=PATH, required=True, help="The capture to write.")
def command(file: str, options: Options, output: Path) -> int:
    """Save the compile and the run as a capture, also if either fails.

    The capture is one file, which opens on a machine that has neither the source nor the device.

    In place of FILE, `--` and a command line runs a Python program that uses iree.runtime, and
    then makes its calls again. The exit status is the program's.

    \b
    Examples:
      irscope record model.mlir --device cuda -o run.irscope
      irscope record -o app.irscope --source model.mlir -- python app.py
    """
    from irscope.cli.common import headless, tell_failure
    from irscope.debugger.recording import claimed, require_writable

    if words := click.get_current_context().meta.get(_APPLICATION):
        return _record_application(words, options, output)
    require_writable(output, Saver.of(file, options))
    final = Path(os.path.realpath(output))
    with claimed(final), headless(file, options, final) as session:
        stop = session.resume()
        tell_failure(session)
        passes, steps = len(session.capture.snapshots()), session.capture.step_count
        status = INTERRUPTED if stop.reason == "interrupted" else session.exit_status
    note(f"saved {passes} snapshots and {steps} steps to {output}")
    return status


def _record_application(words: list[str], options: Options, output: Path) -> int:
    """Return the program's status as a shell would, or ours if it succeeded and we did not."""
    from irscope.analysis.findings import verdict_of
    from irscope.analysis.findings.applications import replay_differs
    from irscope.analysis.next_steps import command_line
    from irscope.capture.records import ApplicationCall
    from irscope.cli.common import headless, tell_failure
    from irscope.debugger.applications import journalled
    from irscope.driver.deaths import describe_death
    from irscope.support.text import count

    def replay() -> int:
        with run.to_replay(note) as program, headless(*program) as session:
            stop, capture = session.resume(), session.capture
            tell_failure(session)
            for finding in verdict_of(capture, rules=[replay_differs]).findings:
                tell(f"{finding.severity}[{finding.rule}]: {finding.message}")
            made, replayed = capture.count(ApplicationCall), len(capture.function_calls())
            reach = "" if replayed == made else f", of which the replay reached {replayed},"
            advice = command_line(capture, "check")
        note(f"saved {count(made, 'call')}{reach} to {output}; next, {advice}")
        return INTERRUPTED if stop.reason == "interrupted" else 0

    with journalled(words, output, options) as run:
        if run.status < 0:
            note(f"the program {describe_death(run.status).message}")
        ours = exit_status_of(replay)
    return 128 - run.status if run.status < 0 else run.status or ours
