"""The lines around the panels: the status, the tabs and a failure."""

from collections.abc import Sequence
from itertools import islice
from pathlib import PurePath

from irscope.analysis.wording import running_pass, short_location
from irscope.capture.records import Failure, FunctionCall, Program, RunningPass, Snapshot
from irscope.debugger.session import Session, Status
from irscope.support.text import count
from irscope.ui.keys import ACTIONS, Keymap, key_labels
from irscope.ui.models.spans import Line, clipped, joined, spread, width_of, wrapped

MARKS = {"error": "✗", "warning": "▲", "note": "•"}
"""By severity, the worst first."""

_GAP = ("", "  ")


def status_line(session: Session, program: Program, width: int, notice: Line) -> Line:
    """Return the top line. A `notice` takes the place of the session's state."""
    target = program.target.name if program.target else None
    options = session.options
    changes = [f"without {name}" for name in options.skip_passes]
    if options.tiles:
        changes.append("tiled")
    what: list[Line] = [
        [("strong", f" {PurePath(session.recording.file.name).name}")],
        [("muted", target)] if target else [],
        _call(session),
        [("warning", ", ".join(changes))] if changes else [],
    ]
    state = notice or _state(session)
    right = [*_position(session), ("", " ")]
    room = max(12, width - width_of([*state, *right]) - 4)
    while len(what) > 1 and width_of(joined(what, _GAP)) > room:
        what.pop(1)
    return spread(joined([clipped(joined(what, _GAP), room), state], _GAP), right, width)


def _call(session: Session) -> Line:
    """Return the function that is being called and, if there are several calls, which it is."""
    capture = session.capture
    if (made := capture.count(FunctionCall)) < 2:
        return [("symbol", f"@{capture.program.function}")] if capture.program.function else []
    if (call := capture.get(FunctionCall, capture.call_number(session.cursor))) is None:
        return [("muted", "start-up")]
    return [("muted", f"call {call.index}/{made} "), ("symbol", f"@{call.function}")]


def _state(session: Session) -> Line:
    status, stop = session.status, session.stop
    if status in (Status.NEW, Status.COMPILING):
        doing = "compiling" if session.recording.file.kind == "mlir" else "reading"
        passes = session.capture.count(Snapshot)
        running = session.capture.select(RunningPass, "ORDER BY rowid LIMIT 1")
        done = [count(passes, "pass")] if passes else []
        progress = ", ".join([*done, *map(running_pass, running)])
        return [("accent", f"◌ {doing}"), ("muted", f"  {progress}" if progress else "")]
    if status is Status.RUNNING or stop is None:
        return [("accent", "▶ running"), ("muted", "  ctrl+c stops it")]
    if kernel := session.kernel:
        if kernel.run.error:
            return [("error", "✗ the kernel stopped")]
        return [("warning", "■ "), ("", f"in a kernel, op {kernel.run.place}")]
    if stop.failure:
        return [("error", "✗ failed")]
    if stop.hits:
        hit = (point for point in session.breakpoints if point.number == stop.hits[0].breakpoint)
        if point := next(hit, None):
            kind = "watch" if point.kind == "watch" else "break"
            return [("error", "● "), ("", f"{kind} {point.place}")]
    if stop.pass_stop:
        return [
            ("warning", "■ "),
            ("", f"{'in' if stop.pass_stop.pattern else 'before'} {stop.pass_stop.name}"),
        ]
    if status is Status.FINISHED:
        return [("good", "✓ finished")] if stop.position else []
    if 0 < session.cursor < session.last_step:
        return [("muted", "◀ replaying")]
    return [("warning", "■ "), ("", "stopped" if session.cursor else "ready")]


def _position(session: Session) -> Line:
    position, edge, last = session.position, session.recording.stop, session.last_step
    if not (last or session.capture.step_count):
        return []
    more = "" if edge and edge.is_final else "+"
    dispatch = f"{'after' if position.done else 'before'} dispatch {position.dispatch}  "
    return [
        ("", "" if position.dispatch is None else dispatch),
        ("muted", "step "),
        ("strong", str(position.step)),
        ("muted", f"/{last}{more}"),
    ]


def tabs(
    names: Sequence[str], shown: str, findings: Sequence[str], keymap: Keymap, width: int
) -> list[Line]:
    """Return each panel's tab, shortened to fit. `findings` holds each finding's severity."""

    def tab(name: str, length: int | None) -> Line:
        key = key_labels(ACTIONS[name.lower()], keymap)[0]
        gap = " " if length is None or length > 3 else ""
        line = [("faint", f" {key} "), ("muted", name[:length] + gap)]
        if name == shown:
            line = [("tab", f" {key} {name} ")]
        if name == "Findings" and findings:
            worst = next(kind for kind in MARKS if kind in findings)
            line.append((worst, f"{MARKS[worst]}{len(findings)}"))
        return line

    for length in (None, 6, 3, 0):
        lines = [tab(name, length) for name in names]
        if sum(map(width_of, lines)) <= width:
            break
    return lines


def _headline(message: str) -> str:
    """Return a message's first line, and any list that this introduces."""
    first, *rest = message[:2000].split("\n")
    return f"{first} {'; '.join(map(str.strip, rest))}" if first.endswith(":") else first


def failure_lines(failure: Failure, width: int, most: int, findings_key: str) -> list[Line]:
    place = f"{short_location(failure.origins)}: " if failure.origins else ""
    message = [
        ("error", "✗ "),
        ("muted", place),
        ("strong", _headline(failure.message)),
        ("muted", f"  ({findings_key} explains)"),
    ]
    hint = [("muted", "  hint: "), ("", failure.hint)] if failure.hint else []
    lines = [*islice(wrapped(message, width - 2), most - 1 if hint else most)]
    lines += wrapped(hint, width - 2) if hint else []
    return [[("", " "), *line] for line in lines[:most]]
