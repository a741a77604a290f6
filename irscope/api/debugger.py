"""The debugger, driven from Python."""

import os
import tempfile
import weakref
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Literal, Self

from irscope.analysis.code_usage import with_code_usage
from irscope.analysis.dataflow import find_dispatches
from irscope.analysis.findings import Verdict
from irscope.analysis.reports import by_name, dispatches, findings
from irscope.api.settings import Source, file_of, input_specs, log, options_of, unpasted
from irscope.capture.registers import NULL, Ref
from irscope.console import Console, describe
from irscope.debugger.breakpoints import Breakpoint
from irscope.debugger.bug_report import BugReport
from irscope.debugger.expressions.evaluate import evaluate, region_of
from irscope.debugger.expressions.regions import Region
from irscope.debugger.expressions.syntax import parse
from irscope.debugger.full_check import check_in_full
from irscope.debugger.session import Session
from irscope.debugger.stops import Hit, Stop
from irscope.driver.options import CallSpec
from irscope.support.errors import UsageError

Callback = Callable[["Debugger"], bool | None]


def open(source: Source, inputs: Sequence[Any] = (), **options: Any) -> "Debugger":
    """Open any file that the command line takes, or MLIR text. Nothing runs yet.

    An input is an array, a number, or a string as for `--input`.
    """
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="irscope-")))
        if not isinstance(inputs, Sequence) or len(inputs):
            options["inputs"] = inputs
        source, options = unpasted(source, options)
        settings = options_of(options, folder)
        file = file_of(source, folder, settings, to_compile=False)
        session = cleanup.enter_context(Session(file, settings))
        return Debugger(session, cleanup.pop_all())


class Debugger:
    """The program runs in a child process, so its crash is a `failure` and no more.

    Each method that moves gives the reason for stopping: `breakpoint`, `arrived`, `beginning`,
    `interrupted`, `finished` or `failed`.
    """

    def __init__(self, session: Session, cleanup: ExitStack) -> None:
        self._session = session
        self._lines: list[str] = []
        lines = self._lines
        self._console = Console(session, lambda line: lines.append(line.text))
        self._callbacks: dict[int, Callback] = {}
        self._log, on_hit = session.on_hit, weakref.WeakMethod(self._on_hit)
        session.on_hit = lambda point, hit: bool((method := on_hit()) and method(point, hit))
        self._close = weakref.finalize(self, cleanup.close)

    def break_at(self, spec: str, callback: Callback | None = None) -> int:
        """Add a breakpoint and return its number. It stops only where a callback returns True."""
        number = self._session.add_breakpoint(spec).number
        if callback:
            self._callbacks[number] = callback
        return number

    def run(self) -> str:
        """Run from the beginning."""
        return self._reason(self._session.run())

    def resume(self, *, reverse: bool = False) -> str:
        mover = self._session.mover
        return self._reason(mover.reverse_continue() if reverse else mover.resume())

    def step(self, count: int = 1) -> str:
        """Run so many instructions, or in a kernel ops. A negative count goes back."""
        mover = self._session.mover
        return self._reason(mover.step(count) if count > 0 else mover.reverse_step(-count))

    def goto(self, step: int) -> str:
        return self._reason(self._session.mover.goto(step))

    def enter(self, workgroup: Sequence[int] = (0, 0, 0), *, kernel: str | None = None) -> str:
        """Emulate a workgroup of the dispatch at the cursor, or of a kernel on made-up data.

        Until `finish`, moves are by op, and expressions have the kernel's values and buffers.
        """
        self._console.execute(f"enter {kernel or ''} {','.join(map(str, workgroup))}")
        assert self._session.kernel
        return self._reason(self._session.kernel.stop)

    def finish(self) -> str:
        """Run until the function returns; at a dispatch or in its kernel, until that has run."""
        return self._reason(self._session.finish())

    @property
    def thread(self) -> int | None:
        """In a kernel, the thread whose values are given. With None, a value has one for each."""
        return self._session.kernel.run.thread if self._session.kernel else None

    @thread.setter
    def thread(self, number: int | None) -> None:
        self.execute(f"thread {'all' if number is None else number}")

    def call(self, function: str, *inputs: Any) -> str:
        """Call a function after the calls so far, and go on to a breakpoint or the end."""
        folder = Path(tempfile.mkdtemp(dir=self._session.recording.folder))
        return self._reason(self._session.call(CallSpec(function, input_specs(inputs, folder))))

    def execute(self, command: str) -> str:
        """Do a console command, and return what it prints."""
        start = len(self._lines)
        try:
            self._console.execute(command)
            return "\n".join(self._lines[start:])
        finally:
            del self._lines[start:]

    def __getitem__(self, expression: str) -> Any:
        """Return a tensor or a buffer view as an array, another object by name, or a number."""
        state = self._session.scoped_state()
        value = evaluate(parse(expression), state)
        for note in dict.fromkeys(state.notes):
            log(note)
        if isinstance(value, Region) or (isinstance(value, Ref) and value.kind == "view"):
            return region_of(value, state).load(state.read)[()]
        return (None if value == NULL else str(value)) if isinstance(value, Ref) else value

    def __setitem__(self, expression: str, value: int | float | str) -> None:
        self.execute(f"set {expression} = {value}")

    @property
    def position(self) -> int:
        """The step that is about to run; in a kernel, how many of its ops have run."""
        kernel = self._session.kernel
        return kernel.run.place if kernel else self._session.cursor

    @property
    def arguments(self) -> dict[str, int | float | str | None]:
        """The arguments of the import that is about to be called."""
        return {name: each.value for name, each in self._session.state().arguments.items()}

    @property
    def failure(self) -> str | None:
        """Why the program did not compile or did not finish, as far as it has been run."""
        if (kernel := self._session.kernel) and kernel.run.error:
            return f"error: {kernel.run.error}"
        failure = self._session.failure
        return describe.failure(self._session.capture, failure) if failure else None

    @property
    def results(self) -> list[Any]:
        """What the cursor's call returned, which is nothing until it has."""
        capture = self._session.capture
        rows = capture.results(capture.call_at(self._session.cursor))
        return [self[result.name] for result in rows]

    def report(
        self, subject: Literal["memory", "fences", "dispatches", "calls", "check"]
    ) -> dict[str, Any]:
        """Return what `--json` prints. If nothing has run yet, first run to the end."""
        if self._session.stop is None:
            if subject == "check":
                return self.check()
            self._reason(self._session.run_to_end())
        return by_name.document(self._session.capture, subject, self._session.options.at_call)

    def dataflow(self, dispatch: int | str) -> list[dict[str, Any]]:
        """Return dispatches as `report` has them, with each binding's writers and readers.

        Give a number, or a part of the name of a layer, a source op or a weight.
        """
        if self._session.stop is None:
            self._reason(self._session.run_to_end())
        capture = self._session.capture
        found = find_dispatches(capture, str(dispatch), capture.call_at(self._session.cursor))
        return list(dispatches.document(with_code_usage(capture, found))["dispatches"])

    def check(self) -> dict[str, Any]:
        """Return what `irscope check --json` prints, running again without any edits."""
        return findings.document(self._full_verdict())

    def bug_report(
        self, reduced: str | os.PathLike[str] | None = None, *, with_inputs: bool = False
    ) -> str:
        """Return what `irscope check --format markdown` prints. It checks as `check` does."""
        path = Path(reduced) if reduced else None
        report = BugReport(self._session, reduced=path, with_inputs=with_inputs)
        return report.markdown(self._full_verdict())

    def _full_verdict(self) -> Verdict:
        verdict = check_in_full(self._session)
        assert self._session.stop
        self._reason(self._session.stop)
        return verdict

    def save(self, path: str | os.PathLike[str]) -> None:
        """Save all that has been recorded so far, as a capture."""
        self._session.save(Path(path))

    def close(self) -> None:
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        session = self._session
        return f"<irscope.Debugger {session.recording.file.name}, {session.status}>"

    def _on_hit(self, point: Breakpoint, hit: Hit) -> bool:
        callback = self._callbacks.get(point.number)
        return bool(callback(self)) if callback else self._log(point, hit)

    def _reason(self, stop: Stop) -> str:
        for line in self._lines:
            log(line)
        self._lines.clear()
        if stop.failure and self._session.exit_status == UsageError.exit_status:
            raise stop.failure.as_usage_error()
        return stop.reason
