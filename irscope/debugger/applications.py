"""Recording an application, which the command line and the Python API share."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from irscope.debugger.recording import claimed, require_writable
from irscope.driver.applications.launching import run_journalled
from irscope.driver.applications.programs import as_module
from irscope.driver.applications.recording import import_journals
from irscope.driver.devices import Hardware
from irscope.driver.options import Note, Options
from irscope.driver.saving import Saver
from irscope.inputs.files import InputFile, open_input
from irscope.support.errors import UsageError


class Journalled(NamedTuple):
    """A program that has run, and the folder of its journals."""

    status: int
    """Negative for a signal."""
    folder: Path
    options: Options
    output: Path
    saver: Saver

    @contextmanager
    def to_replay(self, note: Note) -> Iterator[tuple[InputFile, Options, Path]]:
        """Yield the file, the options and the output of the session that makes the capture."""
        status, folder, options, output, saver = self
        path = import_journals(folder, status, options, output, saver, note)
        require_writable(output, saver)  # Only now is it known which files the program used.
        journal = InputFile(str(output), path, "capture", given=str(output))
        file, options = as_module(journal, options, folder, note)
        with claimed(final := Path(os.path.realpath(output))):
            yield file, options, final


@contextmanager
def journalled(command: Sequence[str], output: Path, options: Options) -> Iterator[Journalled]:
    """Run the program. A mistake in the options shows first, since a run may be long."""
    if options.function or options.inputs or options.calls or options.calls_from:
        raise UsageError("the program makes its own calls, so no function or input can be given")
    Hardware(options)
    saver = Saver.of(command[0], options)
    for word in command:
        saver.protect(Path(word))
    require_writable(output, saver)
    with claimed(Path(os.path.realpath(output))):
        pass
    with tempfile.TemporaryDirectory(prefix="irscope-", ignore_cleanup_errors=True) as name:
        folder = Path(name)
        if options.source:
            source = open_input(str(options.source), folder, options, to_compile=True)
            source.require("--source", "mlir")
        yield Journalled(run_journalled(command, folder), folder, options, output, saver)
