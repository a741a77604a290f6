"""The calls of a run as a table with its repeats folded, as two charts, and one call in detail."""

from collections import Counter
from collections.abc import Callable, Container, Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Literal, NamedTuple

from irscope.analysis.calls import Calls, Usage, functions_of, repeats, start_up_of, together
from irscope.capture.reader import Capture
from irscope.capture.records import Dispatch, FunctionCall
from irscope.support.text import count, format_bytes
from irscope.ui.models import cells
from irscope.ui.models.charts import AXIS, axis, bar, column_of, framed, stacked
from irscope.ui.models.rows import Note
from irscope.ui.models.spans import Line, fitted, plain
from irscope.ui.models.table import Column, Table

MAX_KERNELS = 5
MAX_VALUE_LENGTH = 120
_MIN_CHART_WIDTH = 38


class Entry(NamedTuple):
    kind: Literal["run", "start-up", "call", "fold"]
    calls: Sequence[FunctionCall]
    usage: Usage
    fold: int | None = None
    """For a fold, and for the calls in and around one, the place of its first call."""

    @property
    def call(self) -> FunctionCall | None:
        """The call that the other panels are held to when this is picked."""
        return None if self.kind == "run" else self.calls[0]

    @property
    def has_failed(self) -> bool:
        return self.kind == "call" and self.calls[0].status == "failed"


def entries(run: Calls, opened: Container[int], shown: Container[int]) -> Iterator[Entry]:
    """Yield the rows. `opened` holds folds, and `shown` the numbers of calls that none may hide."""
    if not run.calls:
        return
    calls, usages = [call for call, _ in run.calls], [usage for _, usage in run.calls]
    yield Entry("run", calls, together([run.start_up, *usages]))
    if start_up := start_up_of(calls[0]):
        yield Entry("start-up", [start_up], run.start_up)
    folds = {place: hidden for hidden in repeats(calls) for place in hidden}
    place = 0
    while place < len(calls):
        hidden, end = folds.get(place), place + 1
        if hidden and hidden.start not in opened and calls[place].index not in shown:
            while end < hidden.stop and calls[end].index not in shown:
                end += 1
        near = hidden or folds.get(place + 1) or folds.get(place - 1)
        kind: Literal["call", "fold"] = "fold" if end > place + 1 else "call"
        usage = together(usages[place:end])
        yield Entry(kind, calls[place:end], usage, near.start if near else None)
        place = end


def call_table(run: Calls, is_here: Callable[[Entry], bool]) -> Table[Entry]:
    slowest = max((usage.seconds or 0 for _, usage in run.calls), default=0)
    digits = len(str(len(run.calls)))

    def number(entry: Entry) -> Line:
        if entry.kind == "fold":
            return [("muted", f"{entry.calls[0].index}–{entry.calls[-1].index}")]
        return cells.integer(entry.calls[0].index) if entry.kind == "call" else []

    def function(entry: Entry) -> Line:
        names = ("symbol", functions_of(entry.calls))
        if entry.kind == "fold":
            return [("accent", f"▣ {len(entry.calls):,} × "), names]
        other = {"run": "the whole run", "start-up": "start-up"}.get(entry.kind)
        return [("muted", other)] if other else [names]

    def status(entry: Entry) -> Line:
        if entry.has_failed:
            return [("error", "✗ failed")]
        is_call = entry.kind in ("call", "fold")
        return [("muted", entry.calls[-1].status or "running")] if is_call else []

    def share(entry: Entry) -> Line:
        seconds = entry.usage.seconds if entry.kind == "call" else None
        return [("accent area", bar(seconds or 0, slowest, 8))]

    columns: list[Column[Entry]] = [
        Column("", 1, lambda it: [("warning", "▶" if is_here(it) else "")]),
        Column("call", max(4, 2 * digits + 1), number, right=True),
        Column("function", 14, function, grow=1),
        Column("status", 8, status),
        Column(
            "dispatches", 10, lambda it: cells.integer(it.usage.dispatches), right=True, optional=3
        ),
        Column("kernel time", 11, lambda it: cells.duration(it.usage.seconds), right=True),
        Column("", 8, share, optional=4),
        Column("peak", 10, lambda it: cells.size(it.usage.peak_bytes), right=True),
        Column(
            "live after",
            10,
            lambda it: cells.size(it.usage.live_bytes_after),
            right=True,
            optional=1,
        ),
    ]
    return Table(columns, tint=lambda it: "removed" if it.has_failed else "")


def details(capture: Capture, entry: Entry) -> list[Note | Line]:
    """Return what a call took and gave, why it failed, and where its time went."""
    first, last = entry.calls[0], entry.calls[-1]
    start = 0 if entry.kind == "run" else first.first_step
    notes: list[Note | Line] = []
    if entry.has_failed and (failure := capture.failure):
        message = [("error", failure.message.partition("\n")[0])]
        notes.append(cells.field("failed", message, failure.origins, failure.step))
    steps = f"{start}–{'' if last.last_step is None else last.last_step}"
    notes.append(cells.field("steps", steps, step=start))
    if entry.kind == "call":
        for tensor in (*capture.inputs(first.index), *capture.results(first.index)):
            text = tensor.text[:MAX_VALUE_LENGTH] + ("…" if tensor.text[MAX_VALUE_LENGTH:] else "")
            notes.append(cells.field(tensor.name.rpartition(".")[2], text))
    sql = """SELECT min("index"), count(*), sum(seconds) FROM dispatches
        WHERE ran_at >= ? AND ran_at <= coalesce(?, ran_at) AND seconds IS NOT NULL
        GROUP BY name ORDER BY 3 DESC LIMIT ?"""
    slowest = capture.query(sql, start, last.last_step, MAX_KERNELS)
    if slowest:
        notes.append([("heading", "slowest kernels")])
    for index, launches, seconds in slowest:
        if dispatch := capture.get(Dispatch, index):
            line = [("muted", f"{launches} × " if launches > 1 else ""), ("", dispatch.name)]
            notes.append(cells.field(plain(cells.duration(seconds)), line, dispatch.origins))
    return notes


class Charts:
    """Kernel time and memory, with a column for each call, or for the largest of several."""

    def __init__(self, run: Calls) -> None:
        self._run = run
        usages = [usage for _, usage in run.calls]
        # The weights would dwarf all that differs between calls.
        self._floor = min(usage.live_bytes_after for usage in (run.start_up, *usages))
        self._slowest = max((usage.seconds or 0 for usage in usages), default=0)
        self._highest = max((usage.peak_bytes for usage in usages), default=0) - self._floor
        self._areas = lru_cache(maxsize=2)(self._stack)

    def _widths(self, width: int) -> list[int]:
        has_room = self._slowest and width >= 2 * _MIN_CHART_WIDTH
        return [width // 2, width - width // 2] if has_room else [width]

    def call_at(self, x: int, width: int) -> FunctionCall | None:
        memory, *time = self._widths(width)
        if time and x >= memory:
            x, width = x - memory, time[0]
        else:
            width = memory
        calls, x, across = self._run.calls, x - AXIS, width - AXIS - 1
        return calls[x * len(calls) // across][0] if calls and 0 <= x < across else None

    def _stack(self, across: int, height: int, of_time: bool) -> list[Line]:
        calls = self._run.calls
        starts = [column * len(calls) // across for column in range(across + 1)]
        columns: list[dict[str, float]] = []
        for start, end in pairwise(starts):
            group = calls[start : max(end, start + 1)]
            if end > start and across >= 3 * len(calls):
                columns.append({})  # There is room for a gap between calls.
                continue
            has_failed = any(call.status == "failed" for call, _ in group)
            seconds = max(usage.seconds or 0 for _, usage in group)
            peak = max(usage.peak_bytes for _, usage in group) - self._floor
            kept = max(usage.live_bytes_after for _, usage in group) - self._floor
            if has_failed:
                columns.append({"error": seconds if of_time else peak})
            elif of_time:
                columns.append({"accent": seconds})
            else:
                columns.append({"variable": kept, "transient": peak - kept})
        return stacked(columns, self._slowest if of_time else self._highest, height)

    def draw(self, width: int, height: int, picked: FunctionCall | None) -> list[Line]:
        if not self._run.calls or width < AXIS + 2:
            return []
        memory, *time = self._widths(width)
        charts = [self._chart(memory, height, picked, of_time=False)]
        charts += [self._chart(each, height, picked, of_time=True) for each in time]
        return [[span for part in parts for span in part] for parts in zip(*charts)]

    def _chart(
        self, width: int, height: int, picked: FunctionCall | None, *, of_time: bool
    ) -> list[Line]:
        calls, across = self._run.calls, width - AXIS - 1
        heading: Line = [("strong", " kernel time")]
        top = plain(cells.duration(self._slowest))
        if not of_time:
            top = format_bytes(self._highest)
            heading = [
                ("strong", " memory"),
                ("muted", f" above {format_bytes(self._floor)}  " if self._floor else "  "),
                *(("transient area", "■ "), ("muted", "peak ")),
                *(("variable area", "■ "), ("muted", "kept")),
            ]
        marks = []
        if (last := calls[-1][0]).status == "failed":
            marks.append((column_of(len(calls) - 1, len(calls), across), "error", "✗", ""))
        if picked and picked.index:
            role = "error" if picked == last and marks else "warning"
            column = column_of(picked.index - 1, len(calls), across)
            marks.append((column, role, "▲", f"call {picked.index}"))
        area = framed(self._areas(across, max(1, height - 2), of_time), top)
        return [fitted(line, width) for line in (heading, *area, axis(across, marks))]


def summary(run: Calls) -> str:
    """Return how often each function was called, for a title."""
    counts = Counter(call.function for call, _ in run.calls)
    if len(counts) > 3:
        return count(len(run.calls), "call")
    return ", ".join(f"{n:,} × @{name}" if n > 1 else f"@{name}" for name, n in counts.items())
