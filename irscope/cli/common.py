"""Sessions for the commands that run to the end with nobody at the console."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from irscope.analysis.findings import Verdict, verdict_of
from irscope.analysis.findings.looping import run_unfinished
from irscope.analysis.findings.unfinished import compile_unfinished
from irscope.analysis.reports.findings import lines
from irscope.analysis.wording import running_pass
from irscope.capture.records import ApplicationCall, Dispatch, FunctionCall, RunningPass, Snapshot
from irscope.cli.output import note, tell
from irscope.cli.progress import progress
from irscope.console import describe
from irscope.debugger.breakpoints import Breakpoint
from irscope.debugger.session import Session
from irscope.debugger.stops import Hit
from irscope.driver.options import Options
from irscope.inputs.files import InputFile
from irscope.support.errors import UsageError
from irscope.vm.values import Opaque


def _tell_verdict(verdict: Verdict) -> None:
    tell("\n".join(lines(verdict)))


@contextmanager
def headless(
    file: str | InputFile,
    options: Options,
    output: Path | None = None,
    *,
    on_unfinished: Callable[[Verdict], None] = _tell_verdict,
) -> Iterator[Session]:
    """Yield a session, not yet begun, whose notes and breakpoint hits go to stderr.

    If Ctrl-C or SIGTERM ends a compile or a loop, `on_unfinished` gets the verdict that says where.
    """
    with Session(file, options, output=output) as session:

        def log(point: Breakpoint, hit: Hit) -> bool:
            tell("\n".join(hit_lines(session, point, hit)))
            return False

        session.on_note, session.on_hit = note, log
        session.recording.is_unattended = True
        show_progress(session)
        try:
            yield session
        finally:
            if session.is_interrupted or isinstance(sys.exception(), SystemExit):
                verdict = verdict_of(session.capture, rules=[compile_unfinished, run_unfinished])
                if verdict.findings:
                    with suppress(OSError):  # After SIGHUP there is no terminal.
                        on_unfinished(verdict)


@contextmanager
def recorded(file: str | InputFile, options: Options) -> Iterator[Session]:
    """Yield a session at the end of its run. Its `exit_status` tells how that went."""
    with headless(file, options) as session:
        if session.resume().reason == "interrupted":
            raise KeyboardInterrupt
        tell_failure(session)
        yield session


def show_progress(session: Session) -> None:
    session.while_moving = lambda: progress(lambda: _activity(session))


def _activity(session: Session) -> str:
    capture = session.capture
    if session.is_interrupted:
        return "stopping"
    if steps := capture.step_count:
        place = f"step {steps:,}, dispatch {capture.count(Dispatch):,}"
        if calls := capture.count(ApplicationCall):
            return f"replaying call {capture.count(FunctionCall):,} of {calls:,}: {place}"
        return place
    doing = f"{'compiling' if session.is_live else 'reading'} {session.recording.file.name}"
    done = capture.select(Snapshot, "ORDER BY 1 DESC LIMIT 1")
    if running := capture.select(RunningPass, "ORDER BY rowid"):
        others = f", and {len(running) - 1} more" if running[1:] else ""
        return f"{doing}: {running_pass(running[0])}{others}"
    return f"{doing}: pass {done[0].index}, {done[0].name}" if done else doing


def require_run(session: Session, command: str) -> None:
    """Refuse a capture that holds only a compile."""
    file = session.recording.file
    if file.kind == "capture" and not (session.capture.step_count or session.failure):
        raise UsageError(f"{file.name} holds passes but no run; {command} needs one")


def results_of(session: Session) -> list[Any]:
    """Return what the finished run returned, as arrays where they have contents."""
    rows = session.capture.results()

    def read(name: str) -> Any:
        # In an expression, a bare `result0` is that of the cursor's call.
        return session.read_tensor(name if name.startswith("call") else f"call1.{name}").array

    return [read(row.name) if row.type else Opaque(row.text) for row in rows]


def tell_failure(session: Session) -> None:
    """Print the session's failure. Raise wrong usage, which leaves nothing to report on."""
    if not (failure := session.failure):
        return
    if session.exit_status == UsageError.exit_status:
        raise failure.as_usage_error()
    tell(describe.failure(session.capture, failure))


def hit_lines(session: Session, point: Breakpoint, hit: Hit) -> Iterator[str]:
    yield f"Breakpoint {point.number}, {point.spec}" + (f": {hit.detail}" if hit.detail else "")
    if session.stop and session.stop.position:
        state = session.state()
        details = [*describe.place(state)][:1]
        details += (f"  {line}" for line in describe.arguments(state))
        yield from (f"  {line}" for line in (*details, *describe.backtrace(state)))
