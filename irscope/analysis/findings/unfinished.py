"""A compile that was interrupted, killed or cut off: where it was, and how its IR was growing."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from irscope.analysis.findings import needs
from irscope.analysis.findings.finding import Finding, rule
from irscope.analysis.next_steps import command_line
from irscope.analysis.wording import running_pass
from irscope.capture.changes import pass_that_made
from irscope.capture.reader import Capture
from irscope.capture.records import RunningPass, Snapshot
from irscope.importers.dialects.census import op_counts
from irscope.support.text import format_bytes

MAX_HISTORY = 5000
MAX_THREADS = 8
_NOTABLE_GROWTH = 2
"""A pass that multiplies the IR by less is doing what lowering does."""


@rule("compile-unfinished", subject="compilation", needs=needs.ir)
def compile_unfinished(capture: Capture) -> Iterator[Finding]:
    rows = capture.select(RunningPass, "WHERE NOT is_paused ORDER BY rowid")
    if not rows:
        return
    history = _history(capture, rows[0].part if len(rows) == 1 else "")
    last = history[-1] if history else None
    names = {None if row.has_finished else row.name for row in rows}
    where = running_pass(rows[0]) if len(rows) == 1 else "with several threads at work"
    evidence = [f"one was last seen {running_pass(row)}" for row in rows[:MAX_THREADS] if rows[1:]]
    failure = capture.failure
    if failure:
        evidence += filter(None, (failure.message.partition("\n")[0], failure.hint))
    elif capture.program.kind == "pass-log":
        evidence.append("the log stops there: the compile hung or was killed, or the log was cut")
    evidence += _growth(capture, history)
    next_step = None
    if last:
        evidence += _contents(capture, last)
        next_step = _next_step(capture, last)
    yield Finding(
        "compile-unfinished",
        "error",
        f"the compile did not finish: it stopped {where}",
        tuple(evidence),
        next_step,
        pass_name=names.pop() if len(names) == 1 else None,
        snapshot=last.index if last else None,
        kernel=rows[0].dispatch if len(rows) == 1 else None,
    )


def _next_step(capture: Capture, last: Snapshot) -> str:
    """Return how to see the last IR. To list the passes of a program would only hang again."""
    if capture.program.kind == "pass-log" or capture.opened_as:
        return f"see the last IR: {command_line(capture, 'passes', '--show', last.index)}"
    return f"{command_line(capture, 'tui')} shows each pass's IR while the compile goes on"


def _history(capture: Capture, part: str) -> list[Snapshot]:
    """Return the latest snapshots of one dispatch or function, or else of the whole program."""
    order = f"ORDER BY 1 DESC LIMIT {MAX_HISTORY}"
    own = capture.select(Snapshot, f"WHERE ? IN (scope, parent_scope) {order}", part)
    if part and own:
        return own[::-1]
    return capture.select(Snapshot, order)[::-1]


def _growth(capture: Capture, history: Sequence[Snapshot]) -> Iterator[str]:
    """Describe the IR's growth. Only dumps of the same scope show the same part of the program."""
    by_scope: dict[str, list[Snapshot]] = {}
    for snapshot in history:
        if _size(snapshot):
            by_scope.setdefault(snapshot.scope, []).append(snapshot)
    steps = [pair for dumps in by_scope.values() for pair in pairwise(dumps)]
    if not steps:
        return
    dumps = by_scope.get(history[-1].scope, [])
    if len(dumps) > 1:
        yield f"its IR went from {_size_text(dumps[0])} to {_size_text(dumps[-1])}"
    # A pass over a whole executable only runs those within it, which tell more.
    steps = [pair for pair in steps if pair[1].parent_scope] or steps
    before, after = max(steps, key=lambda pair: _size(pair[1]) - _size(pair[0]))
    if (factor := _size(after) / _size(before)) < _NOTABLE_GROWTH:
        return
    maker = pass_that_made(capture, after, before.scope)
    by = f"in {maker.name}" if maker else "over several passes"
    yield (
        f"it grew most {by}: {factor:.1f} times, from {_size_text(before)} to {_size_text(after)} "
        f"(snapshot {after.index})"
    )


def _contents(capture: Capture, snapshot: Snapshot) -> Iterator[str]:
    counts = op_counts(capture.snapshot_text(snapshot.index))
    if counts:
        common = ", ".join(f"{number} {name}" for name, number in counts.most_common(3))
        yield f"the last IR has {counts.total()} ops, most of all {common}"


def _size(snapshot: Snapshot) -> int:
    return snapshot.ops or snapshot.length or 0


def _size_text(snapshot: Snapshot) -> str:
    return f"{snapshot.ops} ops" if snapshot.ops else format_bytes(_size(snapshot))
