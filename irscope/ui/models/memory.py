"""Live bytes as a plot, and allocations as a table."""

from bisect import bisect_right
from collections.abc import Callable
from functools import lru_cache
from itertools import pairwise

from msgspec.structs import replace

from irscope.analysis.memory import CATEGORIES, Allocation, Memory, Sample, Timeline
from irscope.analysis.wording import layer_beside
from irscope.support.origin import Origins
from irscope.support.text import exact_bytes, format_bytes
from irscope.ui.models import cells
from irscope.ui.models.charts import AXIS, axis, bar, column_of, framed, stacked
from irscope.ui.models.spans import Line, joined, spread, width_of
from irscope.ui.models.table import Column, Table

_ROLES: list[str] = [category or "muted" for category in CATEGORIES]
MAX_NAME_LENGTH = 30
_MIN_HEIGHT_FOR_PHASES = 6
_START_UP_SHARE = 5
"""Start-up gets at most one part in so many of the width, however many weights it loads."""


class Plot:
    """One position along for each allocation or release, since a wait does many in one step."""

    def __init__(self, name: str, timeline: Timeline) -> None:
        self.name, self.timeline = name, timeline
        samples = timeline.samples
        self._peak = max(range(len(samples)), key=lambda index: samples[index].total, default=0)
        self._used = [any(s.by_category[slot] for s in samples) for slot in range(len(_ROLES))]
        self._columns = lru_cache(maxsize=2)(self._highest)
        self._area = lru_cache(maxsize=2)(self._stack)

    def _phases(self, width: int) -> list[tuple[range, range]]:
        """Return the samples and the columns of start-up, if it is apart, and of the rest."""
        early, total = self.timeline.start_up, len(self.timeline.samples)
        if not 0 < early < total or width < _START_UP_SHARE:
            return [(range(total), range(width))]
        edge = max(1, min(width // _START_UP_SHARE, width * early // total))
        return [(range(early), range(edge)), (range(early, total), range(edge, width))]

    def _highest(self, width: int) -> list[Sample]:
        samples = self.timeline.samples
        starts = [
            indices.start + column * len(indices) // len(columns)
            for indices, columns in self._phases(width)
            for column in range(len(columns))
        ]
        starts.append(len(samples))
        stretches = (samples[start : max(end, start + 1)] for start, end in pairwise(starts))
        return [max(stretch, key=lambda sample: sample.total) for stretch in stretches]

    def _stack(self, width: int, height: int) -> list[Line]:
        columns = [dict(zip(_ROLES, sample.by_category)) for sample in self._columns(width)]
        return stacked(columns, self.timeline.peak_bytes, height)

    def _column(self, index: int, width: int) -> int:
        indices, columns = next(each for each in self._phases(width) if index in each[0])
        return columns[column_of(index - indices.start, len(indices), len(columns))]

    def _index_at(self, step: int, order: int | None) -> int:
        """Return the sample before a dispatch, the peak if it is in the step, or else the step's
        last.
        """
        samples = self.timeline.samples
        if order is not None:
            return bisect_right(samples, (step, order), key=lambda s: (s.step, s.order)) - 1
        start, end = (bisect_right(samples, at, key=lambda s: s.step) for at in (step - 1, step))
        return self._peak if start <= self._peak < end else end - 1

    def step_at(self, x: int, width: int) -> int | None:
        if not self.timeline.samples or not AXIS <= x < width - 1:
            return None
        return self._columns(width - AXIS - 1)[x - AXIS].step

    def draw(
        self, width: int, height: int, step: int | None, order: int | None, unit: str
    ) -> list[Line]:
        """Draw the plot, with the cursor at `step` and, if given, at the dispatch of `order`."""
        timeline, across = self.timeline, width - AXIS - 1
        if not timeline.samples or across < 1:
            return []
        headings = [self._heading(width, unit)]
        if timeline.start_up and height >= _MIN_HEIGHT_FOR_PHASES:
            headings.append(self._phases_heading())
        area = self._area(across, max(1, height - len(headings) - 1))
        top = format_bytes(timeline.peak_bytes)
        return [*headings, *framed(area, top), self._axis(across, step, order, unit)]

    def _phases_heading(self) -> Line:
        left, peak = self.timeline.after_start_up, self.timeline.start_up_peak
        peaks = f"peaks at {format_bytes(peak)} and " if peak > left else ""
        added = format_bytes(self.timeline.calls_peak - left)
        return [("muted", f" start-up {peaks}leaves {format_bytes(left)} · calls add {added}")]

    def _heading(self, width: int, unit: str) -> Line:
        peak = self.timeline
        left = [
            ("accent", f" {self.name} " if self.name else " "),
            ("strong", f"peak {exact_bytes(peak.peak_bytes)}"),
            ("muted", f" at {unit} {peak.peak_step}"),
        ]
        named = zip(_ROLES, CATEGORIES, self._used)
        legend = [
            [(f"{role} area", "■ "), ("muted", name or "unknown")]
            for role, name, used in named
            if used
        ]
        right = [*joined(legend, ("", " ")), ("", " ")]
        if width_of([*left, *right]) >= width:
            left = left[:2]
        if width_of([*left, *right]) >= width:
            left[1:] = [("strong", f"peak {format_bytes(peak.peak_bytes)}")]
        return spread(left, right, width)

    def _axis(self, across: int, step: int | None, order: int | None, unit: str) -> Line:
        timeline, index = self.timeline, None if step is None else self._index_at(step, order)
        marks = []
        if len(phases := self._phases(across)) > 1:
            marks.append((0, "muted", "", "start-up"))
            marks.append((phases[1][1].start, "accent", "┴", "calls"))
        if index != self._peak:
            marks.append((self._column(self._peak, across), "muted", "△", "peak"))
        if index is not None:
            total = timeline.samples[index].total if index >= 0 else 0
            live = "peak" if index == self._peak else format_bytes(total)
            here = self._column(index, across) if index >= 0 else 0
            marks.append((here, "warning", "▲", f"{unit} {step}: {live}"))
        return axis(across, marks)


def plots(memory: Memory) -> list[Plot]:
    named = len(memory.devices) > 1
    return [Plot(name or "" if named else "", line) for name, line in memory.devices.items()]


def allocation_table(memory: Memory, is_live: Callable[[Allocation], bool]) -> Table[Allocation]:
    largest = max((allocation.bytes or 0 for allocation in memory.allocations), default=0)

    def role(allocation: Allocation) -> str:
        return allocation.category or "muted"

    def name(allocation: Allocation) -> Line:
        fault = "refused " if allocation.refused else "leaked " if allocation.leaked else ""
        held = len(allocation.tensors)
        more = f" and {held - 1} more" if allocation.name else f"{held} tensors"
        line = [("error", fault), ("strong", allocation.name or "")]
        return [*line, ("muted", more)] if held > 1 else line

    def lifetime(allocation: Allocation) -> Line:
        end = "" if allocation.freed_at is None else allocation.freed_at
        return [("muted", "" if allocation.refused else f"{allocation.allocated_at}–{end}")]

    def share(allocation: Allocation) -> Line:
        return [(f"{role(allocation)} area", bar(allocation.bytes or 0, largest, 10))]

    unit = "steps" if memory.snapshot is None else "lines"
    latest = max((a.freed_at or a.allocated_at for a in memory.allocations), default=0)
    digits = len(str(max((allocation.id for allocation in memory.allocations), default=0)))
    names = min(MAX_NAME_LENGTH, cells.widest(map(name, memory.allocations)))
    narrow: Column[Allocation] = Column("name", 14, name, lambda a: a.name, grow=6, keeps_end=True)
    columns: list[Column[Allocation]] = [
        Column("", 1, lambda a: [("warning", "●" if is_live(a) else "")]),
        Column("#", digits, lambda a: cells.integer(a.id, "faint"), right=True),
        Column(
            "bytes",
            max(6, len(str(largest))),
            lambda a: cells.integer(a.bytes),
            lambda a: a.bytes,
            True,
        ),
        Column("", 10, lambda a: cells.size(a.bytes), right=True, optional=1),
        Column("", 10, share, optional=4),
        replace(narrow, width=max(14, names), optional=2, brief=narrow),
        Column("category", 9, lambda a: [(role(a), a.category or "?")], lambda a: a.category),
        Column(
            unit, max(9, 2 * len(str(latest)) + 1), lifetime, lambda a: a.allocated_at, optional=2
        ),
    ]
    if any(allocation.origins for allocation in memory.allocations):
        columns.append(cells.source_column(lambda a: a.origins, 3))
    if len(memory.devices) > 1:
        columns.insert(7, Column("device", 6, lambda a: a.device or "?", lambda a: a.device))
    layers = cells.layer_column(lambda a: layer_beside(a.name, a.origins), memory.allocations)
    if layers.width:
        columns.insert(6, layers)
    recorded = memory.snapshot is None
    return Table(columns, origins=_all_origins, step=lambda a: _asked_at(a) if recorded else None)


def _all_origins(allocation: Allocation) -> Origins:
    return (*allocation.origins, *(o for tensor in allocation.tensors for o in tensor.origins))


def _asked_at(allocation: Allocation) -> int:
    return allocation.allocated_at if allocation.requested_at is None else allocation.requested_at
