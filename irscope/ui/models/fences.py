"""The drawn fence graph, coloured by each node's state at the cursor."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from typing import NamedTuple

from irscope.analysis.fence_layout import Drawing
from irscope.analysis.fences import FenceGraph, Node, State, submission_name
from irscope.capture.reader import Capture
from irscope.capture.records import Dispatch, Fence, Submission
from irscope.debugger.program_state import ProgramState
from irscope.support.origin import Origins
from irscope.support.text import count, format_bytes
from irscope.ui.models import cells
from irscope.ui.models.rows import Note, Row, Rows
from irscope.ui.models.spans import Line, fitted, spread

STATE_ROLES = {
    "future": "faint",
    "pending": "warning",
    "signalled": "good",
    "failed": "error",
    "unknown": "accent",
}

MAX_LISTED = 200
MAX_LAUNCHES = 40
MAX_SUMMED = 4
_STATE_AND_STEP = 18
_TALL = 30


def state_at(node: Node, state: ProgramState | None) -> State:
    """Return a node's state just before the cursor's step. What the step makes counts as begun."""
    if state is None:
        return node.state()
    step = state.position.step
    if state.dispatch and node.done_at == step and node.signals:
        fence = state.capture.get(Fence, node.signals[0])
        if fence and state.fence_state(fence) != "pending":
            return node.state(step)
    before = node.state(step - 1)
    return "pending" if before == "future" and node.step == step else before


def _state_cell(node: Node, state: State) -> Line:
    words = {"future": "not yet", "unknown": ""}
    if node.kind == "wait":
        words |= {"pending": "waiting", "signalled": "done"}
    return [(STATE_ROLES[state], words.get(state, state))]


class Work(NamedTuple):
    """What a submission does."""

    submission: Submission
    summary: str


def work_by_node(capture: Capture) -> dict[str, Work]:
    launches = dict(capture.query("SELECT submission, count(*) FROM dispatches GROUP BY 1"))
    homes = dict(capture.query("SELECT id, device FROM buffers WHERE device NOT NULL"))

    def summary(it: Submission) -> Iterator[str]:
        if it.id in launches:
            yield count(launches[it.id], "dispatch")
        for buffer, _, length, writes, _ in it.accesses:
            size = "" if length is None else f" {format_bytes(length)}"
            if it.kind != "execute":
                yield f"buffer#{buffer}{size}"
            elif it.device and (home := homes.get(buffer, it.device)) != it.device:
                yield f"{'to' if writes else 'from'} {home}{size}"

    return {
        submission_name(it): Work(it, ", ".join(islice(summary(it), MAX_SUMMED)))
        for it in capture.submissions()
    }


class Graph(Rows):
    has_header = True

    def __init__(
        self, drawing: Drawing, work: Mapping[str, Work], state: Callable[[], ProgramState | None]
    ) -> None:
        self.drawing, self._work, self._state = drawing, work, state

    def __len__(self) -> int:
        return len(self.drawing.rows)

    def fit(self, width: int, height: int) -> None:
        self.spaced = 2 * len(self) - 1 <= height or height >= _TALL

    def header(self, width: int) -> Line:
        is_plan = any(row.node.planned for row in self.drawing.rows[:1])
        right = "line" if is_plan else f"{'state':9}{'step':>8}"
        return spread([("muted", self.drawing.header)], [("muted", right)], width)

    def row(self, index: int, width: int) -> Row:
        row = self.drawing.rows[index]
        state, at = state_at(row.node, self._state()), row.column
        glyph = (STATE_ROLES[state], row.rails[at])
        rails = [("faint", row.rails[:at]), glyph, ("faint", row.rails[at + 1 :])]
        hinge = (
            "▸ " if row.folded else "▾ " if row.fold and row.fold.members[-1] is row.node else ""
        )
        work, text = None if row.folded else self._work.get(row.node.key), row.label
        summary = f"  {work.summary}" if work and work.summary else ""
        if summary and len(row.rails + hinge + text + summary) > width - _STATE_AND_STEP:
            # The edges show what it waits for.
            text = text.partition(", after ")[0]
        label = [("accent", hinge), ("muted" if state == "future" else "", text), ("type", summary)]
        right = [
            ("", " "),
            *fitted(_state_cell(row.node, state), 9),
            ("muted", f"{row.node.step:>8}"),
        ]
        below = [("faint", self.drawing.below(index))] if self.spaced else []
        return Row(spread(label, right, width - len(row.rails)), rails, below=below)

    def text(self, index: int) -> str:
        return self.drawing.rows[index].rails + self.drawing.rows[index].label

    def origins(self, index: int) -> Origins:
        return self.drawing.rows[index].node.origins

    def step(self, index: int) -> int | None:
        node = self.drawing.rows[index].node
        return None if node.planned else node.step


def details(graph: FenceGraph, node: Node, state: ProgramState | None) -> Iterator[Note | Line]:
    unit = "line" if node.planned else "step"
    done = f"done at {unit} {node.done_at}" if node.done_at is not None else "not done"
    timing = f"made at {unit} {node.step}" + ("" if node.planned else f", {done}")
    yield Note(
        cells.facts([[("accent", node.lane)], [("", timing)], cells.place(node.origins)]),
        node.origins,
    )
    repeats = Counter(node.waits_on)
    for fence, times in list(repeats.items())[:MAX_LISTED]:
        if (source := graph.node_of.get(fence)) is None:
            continue
        stuck = source.kind == "fence" and source.done_at is None and not source.planned
        signaller = "nothing signals it" if stuck else f"from {source.key} on {source.lane}"
        facts: list[Line] = [
            [
                ("muted", "waits on "),
                ("symbol", f"fence#{fence}"),
                ("warning", f" ×{times}" if times > 1 else ""),
            ],
            _state_cell(source, state_at(source, state)) if not source.planned else [],
            [("error" if stuck else "", signaller)] if stuck or source.kind == "submission" else [],
            cells.place(source.origins),
        ]
        yield Note(cells.facts(facts), source.origins, None if source.planned else source.step)
    if len(repeats) > MAX_LISTED:
        yield [("muted", f"and {len(repeats) - MAX_LISTED:,} more")]


def launched(capture: Capture, work: Work) -> Iterator[Note | Line]:
    """Yield all that a submission does, since a narrow graph may have cut its summary."""
    if work.summary:
        yield [("type", work.summary)]
    submission, query = work.submission, "WHERE ran_at = ? AND submission = ? ORDER BY 1 LIMIT ?"
    for it in capture.select(Dispatch, query, submission.ran_at, submission.id, MAX_LAUNCHES):
        yield Note([("symbol", it.name)], it.origins, it.recorded_at, [("faint", f"{it.index} ")])
