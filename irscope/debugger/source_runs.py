"""A second run of the program in a child process, for source values that memory does not hold.

The child finds them as `compare --activations` does. It stays, since one question leads to more.
"""

import tempfile
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from irscope.capture.reader import Capture
from irscope.driver.deaths import ProcessDied
from irscope.driver.isolation import Child, Parent, Result
from irscope.driver.options import Note, Options, ignore
from irscope.inputs.files import InputFile
from irscope.support.bugs import as_user_error
from irscope.support.errors import UsageError
from irscope.triage.layers.results import SourceValue


class Wanted(NamedTuple):
    call: int
    line: int
    result: int
    finished: int
    """How many dispatches have run."""


FindValue = Callable[[Wanted], SourceValue]


class SourceRun:
    def __init__(self, folder: Path, note: Note) -> None:
        self._folder, self._note = folder, note
        self._child: Child | None = None
        self._subject: tuple[Capture, Options] | None = None
        """What the child's run repeats. A capture stands for one compile of one file."""
        self._scratch: tempfile.TemporaryDirectory[str] | None = None
        self._lock = threading.Lock()

    def find(
        self, file: InputFile, capture: Capture, options: Options, wanted: Wanted
    ) -> SourceValue:
        """Return a value of the run that has these options, or raise the reason for having none."""
        options = replace(options, at_call=wanted.call)
        with self._lock:
            if self._child is None or (capture, options) != self._subject:
                self._child = self._start(file, capture, options)
            try:
                found: SourceValue = self._child.ask(wanted)
            except ProcessDied as death:
                self.close()
                cause = "was interrupted" if death.was_interrupted else death.message
                raise UsageError(f"the second run {cause}") from death
            return found

    def interrupt(self) -> None:
        if self._lock.locked() and (child := self._child):
            child.interrupt()

    def close(self) -> None:
        if self._child and self._scratch:
            self._child.close()
            self._scratch.cleanup()
        self._child = self._scratch = None

    def _start(self, file: InputFile, capture: Capture, options: Options) -> Child:
        self.close()
        if [source.text for source in capture.sources()[:1]] != [file.text()]:
            raise UsageError(f"{file.name} has changed", hint="`reload` reads it again")
        self._note("Running the program once more, to find the values of its source.")
        self._scratch = tempfile.TemporaryDirectory(dir=self._folder, ignore_cleanup_errors=True)
        self._subject = capture, options
        return Child(partial(_serve, file, options), Path(self._scratch.name), ignore)


def _serve(file: InputFile, options: Options, parent: Parent) -> None:
    """Answer each `Wanted`. If the run fails, its error is the answer to all."""
    from irscope.triage.layers.source_values import SourceValues
    from irscope.triage.runs import Build

    def run() -> SourceValues:
        build = Build(file, options, parent.folder, ignore, with_kernel_ir=False)
        return SourceValues(build, parent.folder)

    parent.watch()
    values = _attempt(run)
    while True:
        _, line, result, finished = parent.connection.recv()
        if isinstance(values, UsageError):
            parent.connection.send(values)
        else:
            parent.connection.send(_attempt(partial(values.find, line, result, finished)))


def _attempt(work: Callable[[], Result]) -> Result | UsageError:
    try:
        return work()
    except Exception as raised:
        error = as_user_error(raised)
        return UsageError(error.message, at=error.at, hint=error.hint)
