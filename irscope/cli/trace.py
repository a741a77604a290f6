"""`irscope trace`."""

from pathlib import Path

import click

from irscope.cli.options import PATH, program_options
from irscope.cli.output import note, writing, writing_text
from irscope.driver.options import Options
from irscope.driver.saving import Saver
from irscope.support.errors import INTERRUPTED


@click.command()
@program_options
@click.option("--format", type=click.Choice(["text", "jsonl", "perfetto"]), default="text")
@click.option("-o", "--output", type=PATH, help="Default: stdout.")
@click.option("--only", multiple=True, metavar="GLOB", help="Only these imports or ops.")
def command(
    file: str, options: Options, format: str, output: Path | None, only: tuple[str, ...]
) -> int:
    """Print every instruction that runs, with the values that it read and wrote.

    At each hit of a --break, the arguments and the backtrace are printed, and the run goes on.

    \b
    Examples:
      irscope trace model.mlir --only 'hal.device.queue.*'
      irscope trace model.vmfb --format perfetto -o run.pftrace
    """
    from irscope.cli.common import headless, require_run, tell_failure
    from irscope.cli.trace_formats import write_jsonl, write_text
    from irscope.console import describe

    saver = Saver.of(file, options)
    saver.check(output)
    with headless(file, options) as session:
        session.recording.file.require("trace", "mlir", "module", "trace-log", "capture")
        require_run(session, "trace")
        if session.start().failure and session.exit_status == 2:
            tell_failure(session)
        if format == "perfetto":
            from irscope.analysis import perfetto

            stop = session.run()
            with writing(output, saver) as binary:
                perfetto.write(session.capture, binary)
        else:
            with writing_text(output, saver) as text:
                stop = (write_text if format == "text" else write_jsonl)(session, only, text)
        for result in session.capture.results() if output or only or format != "text" else ():
            note(describe.tensor(result))
        tell_failure(session)
        return INTERRUPTED if stop.reason == "interrupted" else session.exit_status
