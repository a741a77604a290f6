"""The tensors that a dispatch reads and writes, and the graph that those make of all dispatches."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from irscope.analysis.dispatch_folds import Fold, first_opened, inputs_by_row, outline
from irscope.analysis.dispatches import Binding, Flow, Launch
from irscope.analysis.rails import Stop, between, draw_rails
from irscope.analysis.reports.dataflow import access, readers, writers
from irscope.support.text import count
from irscope.ui.models import cells
from irscope.ui.models.rows import Note, Row
from irscope.ui.models.spans import Line, joined
from irscope.ui.models.table import Column, Table

MAX_TRACKS = 8
MAX_OPEN_ROWS = 40
MAX_NAME_LENGTH = 48
MAX_COLUMN_LENGTH = 26
MAX_EDGES_LENGTH = 22
_TALL = 30

Span = tuple[int, int]


class Use(NamedTuple):
    """One binding of one dispatch."""

    launch: Launch
    number: int

    @property
    def binding(self) -> Binding:
        return self.launch.bindings[self.number]

    @property
    def flow(self) -> Flow:
        return self.launch.flows[self.number] if self.launch.flows else Flow()

    @property
    def name(self) -> str:
        return self.flow.name or f"binding{self.number}"

    def neighbours(self, direction: int) -> Sequence[int]:
        """Return the dispatches that wrote it or, going forwards, those that read it."""
        return self.flow.written_by if direction < 0 else self.flow.read_by


def uses_of(fold: Fold) -> list[Use]:
    """Return a dispatch's bindings; or a fold's that lead in or out of it, each tensor once."""
    uses = [Use(it, number) for it in fold.launches for number in range(len(it.bindings))]
    if fold.is_single:
        return uses
    crossing = {
        (use.binding, use.flow.written_by): use
        for use in reversed(uses)
        if use.flow.result or not all(map(fold.holds, (*use.flow.written_by, *use.flow.read_by)))
    }
    return list(reversed(crossing.values()))


def _access(use: Use) -> Line:
    return [("warning" if use.binding.writes else "muted", access(use.binding, use.flow))]


def _edges(use: Use) -> Line:
    ends = (("← ", writers(use.flow)), ("→ ", readers(use.flow)))
    parts: list[Line] = [
        [("faint", arrow), *joined(map(_end, names), ("", " "))] for arrow, names in ends if names
    ]
    return joined(parts if use.flow.is_complete else [*parts, cells.UNKNOWN], ("", " "))


def _end(name: str) -> Line:
    return [("key" if name.startswith("#") else "muted", name)]


def _type(use: Use) -> Line:
    binding = use.binding
    return [("type", cells.bare_type(binding.type))] if binding.type else cells.size(binding.length)


def _place(use: Use) -> Line:
    return [("muted", f"buffer#{use.binding.buffer}+{use.binding.offset}")]


def use_table(uses: Sequence[Use]) -> Table[Use]:
    def widest(cell: Callable[[Use], Line], most: int) -> int:
        return min(most, cells.widest(map(cell, uses)))

    def name(use: Use) -> Line:
        return [("symbol" if use.flow.is_weight else "strong" if use.flow.name else "", use.name)]

    few = Column("", widest(name, MAX_NAME_LENGTH // 3), name, grow=1, keeps_end=True)
    columns: list[Column[Use]] = [
        Column("", widest(_access, MAX_NAME_LENGTH), _access),
        Column("", widest(name, MAX_NAME_LENGTH), name, optional=3, brief=few, keeps_end=True),
        Column("", widest(_edges, MAX_EDGES_LENGTH), _edges),
        Column("", widest(_type, MAX_NAME_LENGTH), _type, optional=1),
        Column("", 10, lambda use: cells.size(use.binding.length), right=True, optional=5),
        Column("", widest(_place, MAX_NAME_LENGTH), _place, optional=4),
    ]
    return Table(columns, uses)


def fold_notes(fold: Fold, key: str) -> Iterator[Note]:
    """Yield what stands in place of a kernel's resources. `key` opens the fold."""
    first, last = fold.span
    kernels = count(len({launch.name for launch in fold.launches}), "kernel")
    yield cells.field("holds", f"dispatches {first} to {last}, of {kernels}")
    if fold.seconds:
        slowest = max(fold.launches, key=lambda launch: launch.seconds or 0)
        most = f"#{slowest.index} takes {(slowest.seconds or 0) / fold.seconds:.0%}"
        yield cells.field("time", cells.facts([cells.duration(fold.seconds), [("muted", most)]]))
    yield Note([("muted", "opens it")], label=[("key", f"{key:9} ")])


class DispatchGraph(Table[Fold]):
    """A row for each closed fold, and for each dispatch of an open one."""

    def __init__(
        self,
        folds: Sequence[Fold],
        opened: set[Span] | None,
        mark: Callable[[Fold], Line],
        terms: Callable[[Launch], Iterable[str]],
    ) -> None:
        """Draw the folds. Without the spans of the `opened` ones, open as many as fit."""
        super().__init__((), origins=lambda it: it.launches[0].origins if it.is_single else ())
        self.has_header = True
        self.opened = first_opened(folds, MAX_OPEN_ROWS) if opened is None else opened
        self._folds, self._mark, self._terms = folds, mark, terms
        self._lay_out()

    def _lay_out(self) -> None:
        rows = list(outline(self._folds, self.opened))
        self.fill(shown := [fold for fold, _ in rows])
        self._around = [around for _, around in rows]
        self._stops = [
            Stop("", "■" if fold.is_single else "▣", [n for n in read if _is_drawn(shown[n], fold)])
            for fold, read in zip(shown, inputs_by_row(shown))
        ]
        self._rails = draw_rails([""], self._stops, MAX_TRACKS)
        self.columns = _graph_columns(shown, self._mark)

    def fit(self, width: int, height: int) -> None:
        self.spaced = 2 * len(self) - 1 <= height or height >= _TALL

    def header(self, width: int) -> Line:
        margin = self._rails.header
        return [("", margin), *super().header(width - len(margin))]

    def row(self, index: int, width: int) -> Row:
        line, at = self._rails.lines[index], self._rails.columns[index]
        rails = [("faint", line[:at]), ("accent", line[at]), ("faint", line[at + 1 :])]
        below = [("faint", between(self._rails, self._stops, index))] if self.spaced else []
        return Row(super().row(index, width - len(line)).body, rails, below=below)

    def row_of(self, dispatch: int) -> int:
        return max(0, bisect_right(self.items, dispatch, key=lambda fold: fold.span[0]) - 1)

    def reveal(self, dispatch: int) -> int:
        """Open the folds around a dispatch, and return its row."""
        folds, count = self._folds, len(self.opened)
        while fold := next((it for it in folds if it.holds(dispatch) and not it.is_single), None):
            self.opened.add(fold.span)
            folds = fold.parts
        if len(self.opened) > count:
            self._lay_out()
        return self.row_of(dispatch)

    def can_toggle(self, index: int) -> bool:
        return not self.items[index].is_single or bool(self._around[index])

    def toggle(self, index: int, *, close: bool = False) -> int:
        """Open a row's fold, or else close the one around it. Return the row that it then has."""
        fold = self.items[index]
        if not (fold.is_single or close):
            self.opened.add(fold.span)
        elif around := self._around[index]:
            self.opened.discard(around[-1].span)
        self._lay_out()
        return self.row_of(fold.span[0])

    def matches(self, index: int, pattern: re.Pattern[str]) -> bool:
        return super().matches(index, pattern) or self._match(index, pattern) is not None

    def unfold(self, index: int, pattern: re.Pattern[str]) -> int:
        launch = None if super().matches(index, pattern) else self._match(index, pattern)
        return self.reveal(launch.index) if launch else index

    def _match(self, index: int, pattern: re.Pattern[str]) -> Launch | None:
        launches = self.items[index].launches
        return next((it for it in launches if any(map(pattern.search, self._terms(it)))), None)


def _is_drawn(source: Fold, reader: Fold) -> bool:
    """Each layer's cache leads to the next call, and those edges would take all the tracks."""
    return source.call == reader.call or source.is_call or source.call is None


def _graph_columns(folds: Sequence[Fold], mark: Callable[[Fold], Line]) -> list[Column[Fold]]:
    def number(fold: Fold) -> Line:
        first, last = fold.span
        return [("faint", str(first) if fold.is_single else f"{first}–{last}")]

    def name(fold: Fold) -> Line:
        return [("accent" if fold.is_single else "key", fold.name)]

    def what(fold: Fold) -> Line:
        if fold.is_single:
            return [("symbol", cells.kernel_name(fold.launches[0].name))]
        return [("faint", "▸ "), ("", count(len(fold.launches), "dispatch"))]

    def call(fold: Fold) -> Line:
        return [("muted", str(fold.call or ""))]

    def named(title: str, cell: Callable[[Fold], Line], optional: int) -> Column[Fold]:
        width = min(MAX_COLUMN_LENGTH, cells.widest(map(cell, folds)))
        few = Column(title, min(width, 14), cell, grow=1, keeps_end=True)
        return Column(title, width, cell, grow=1, optional=optional, brief=few, keeps_end=True)

    has_calls = len({fold.call for fold in folds}) > 1 and not all(it.is_call for it in folds)
    time = 7 if any(fold.seconds for fold in folds) else 0
    columns: list[Column[Fold]] = [
        Column("", 2, mark),
        Column("call", 4 if has_calls else 0, call, right=True),
        Column("#", cells.widest(map(number, folds)), number, right=True),
        named("layer", name, 1),
        named("kernel", what, 2),
        Column("time", time, lambda it: cells.duration(it.seconds or None), right=True, optional=3),
    ]
    return [column for column in columns if column.width]
