"""`irscope record`."""

import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import click

from irscope.capture.lock import locked
from irscope.cli.options import PATH, program_options, value_options
from irscope.cli.output import note
from irscope.driver.options import Options
from irscope.driver.saving import Saver, replacing
from irscope.support.errors import INTERRUPTED, UsageError


@click.command()
@program_options
@value_options
@click.option("-o", "--output", type=PATH, required=True, help="The capture to write.")
def command(file: str, options: Options, output: Path) -> int:
    """Save the compile and the run as a capture, also if either fails.

    The capture is one file, which opens on a machine that has neither the source nor the device.

    \b
    Example:
      irscope record model.mlir --device cuda -o run.irscope
    """
    from irscope.cli.common import headless, tell_failure
    from irscope.debugger.recording import files_of_capture

    if str(output) == "-" or (output.exists() and not output.is_file()):
        raise UsageError(f"a capture must go to a regular file, and {output} is not one")
    saver, final = Saver.of(file, options), Path(os.path.realpath(output))
    for each in files_of_capture(output):
        saver.check(each)
    with _claimed(final), headless(file, options, final) as session:
        stop = session.resume()
        tell_failure(session)
        passes, steps = len(session.capture.snapshots()), session.capture.step_count
        status = INTERRUPTED if stop.reason == "interrupted" else session.exit_status
    note(f"saved {passes} snapshots and {steps} steps to {output}")
    return status


@contextmanager
def _claimed(path: Path) -> Iterator[None]:
    """Keep other recordings from the path, and put back what was there if the usage is wrong.

    A capture is written in place, to survive a kill, but a typo must not cost the old one.
    """
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(path))
            old = stack.enter_context(path.open("rb")) if path.exists() else None
        except OSError as error:
            raise UsageError(f"cannot write {path}: {error.strerror}") from error
        try:
            yield
        except UsageError:
            if old is None:
                path.unlink(missing_ok=True)
            else:
                with replacing(path) as draft, draft.open("wb") as restored:
                    shutil.copyfileobj(old, restored)
            raise
