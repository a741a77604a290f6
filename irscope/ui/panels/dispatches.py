"""Dispatches: each kernel launch in order, with its tensors, its resource usage and its code."""

import shlex
from bisect import bisect_left
from collections.abc import Collection, Hashable, Sequence
from typing import NamedTuple

from textual import on
from textual.app import ComposeResult

from irscope.analysis.code_usage import with_code_usage
from irscope.analysis.dataflow import SearchTerms, dataflow, with_dataflow
from irscope.analysis.dispatch_folds import Fold, fold_dispatches
from irscope.analysis.dispatches import Launch, launches
from irscope.analysis.kernel_code import kernel_listings
from irscope.capture.reader import Capture
from irscope.capture.records import FunctionCall
from irscope.debugger.stops import Position
from irscope.driver.options import parse_tile
from irscope.importers.resource_usage import ResourceUsage
from irscope.support.errors import IrscopeError, UsageError
from irscope.targets import GPU_TARGETS, Target
from irscope.ui.keys import bindings
from irscope.ui.models import cells
from irscope.ui.models.dataflow import DispatchGraph, Use, fold_notes, use_table, uses_of
from irscope.ui.models.dispatches import dispatch_table, usage_notes
from irscope.ui.models.listing import Listing, split_lines
from irscope.ui.models.rows import Notes, Rows
from irscope.ui.models.selection import Selection
from irscope.ui.models.spans import Line, plain
from irscope.ui.models.table import Column, Table
from irscope.ui.panels.dataflow import DispatchPane, edges, walk, why_no_edges
from irscope.ui.panels.panel import Panel, Select
from irscope.ui.widgets.boxes import Container, Vertical
from irscope.ui.widgets.dialogs import Picker, Question
from irscope.ui.widgets.layout import set_shown
from irscope.ui.widgets.loader import Loader
from irscope.ui.widgets.pane import Pane
from irscope.ui.workspace import Workspace
from irscope.vm import vmfb

MAX_MARKS_REDRAWN = 50
"""Finding the rows of more takes longer than drawing all that are in view."""
_NEED_A_PROGRAM = ("tile", "inspect", "sanitize", "compare", "bisect", "releases", "reduce")


def _selection_of(use: Use) -> Selection:
    launch = use.launch
    return Selection(
        use.flow.origins or launch.origins,
        launch.recorded_at,
        dispatch=launch.index,
        buffer=use.binding.buffer,
        binding=use.number,
    )


def _machine_code(capture: Capture, kernel: str) -> str:
    if (data := capture.module_bytes()) is None:
        raise UsageError("There is no module to read the kernel's code from.")
    return "\n".join(kernel_listings(vmfb.read(data), kernel))


class _Read(NamedTuple):
    launches: Sequence[Launch]
    terms: SearchTerms
    calls: Sequence[FunctionCall]
    table: Table[Launch]


class Dispatches(Panel[_Read]):
    BINDINGS = bindings("Dispatches")
    READS = ("passes", "calls")
    SHOWS_ONE_CALL = True
    ENTER = {"dispatches": "go there", "bindings": "values"}

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._data: _Read | None = None
        self._table: Table[Launch] = Table([])
        self._graph: DispatchGraph | None = None
        self._draws_graph = False
        self._uses: Table[Use] = Table([])
        self._shown: tuple[int, int] | None = None
        """The first and last dispatch that the other panes are about."""
        self._neighbours: dict[int, str] = {}
        """An arrow for each dispatch that writes what those read, or reads what they write."""
        self._list = DispatchPane(
            "Dispatches", id="dispatches", empty=lambda: self.why_empty("dispatches")
        )
        self._tensors = Pane("Tensors", id="bindings", empty="None.", marks_cursor=False)
        self._notes = Pane("Resources", id="resources", wrap=True, marks_cursor=False)
        self._listing = Pane("Kernel", id="listing", marks_cursor=False)
        self._kernel = Vertical(self._tensors, self._notes, self._listing, id="kernel")
        self._machine_code = False
        self._listed: Hashable = None
        self._against: Target | None = None
        self._details = Loader(self)

    def compose(self) -> ComposeResult:
        yield Container(self._list, self._kernel, classes="split")

    def read(self) -> _Read:
        workspace, capture = self.workspace, self.workspace.capture
        rows = with_code_usage(capture, workspace.analysis_of_call(launches))
        rows = with_dataflow(rows, workspace.analysis(dataflow))
        terms = SearchTerms(capture, rows)
        table = dispatch_table(rows, self._usage, self._launch_mark, terms.of)
        return _Read(rows, terms, capture.function_calls(), table)

    def fill(self, data: _Read) -> None:
        rows, earlier = data.launches, self._table
        is_same_run = self._data is not None and rows[:1] == self._data.launches[:1]
        self._data, self._table, self._shown = data, data.table, None
        self._table.fill(rows)
        self._table.sort_by_title(earlier.sorted_title)
        opened = self._graph.opened if self._graph and is_same_run else None
        self._graph = self._new_graph(data, opened) if self._draws_graph else None
        self._list.show(self._table if self._graph is None else self._graph)
        set_shown(self._tensors, any(launch.bindings for launch in rows))
        ran = sum(launch.step is not None for launch in rows)
        remarks = [f"{ran:,}" if ran else f"{len(rows):,} compiled, none run"] if rows else []
        seconds = sum(launch.seconds or 0 for launch in rows)
        remarks += [f"{plain(cells.duration(seconds))} in all"] if seconds else []
        remarks += [f"against {self._against.name}"] if self._against else []
        self._list.retitle("Dispatches", " · ".join(filter(None, [self.workspace.scope, *remarks])))
        # The rows are others after a run, or for another call, but what is selected is the same.
        if self.workspace.selection is not self.workspace.arrival:
            self.follow(self.workspace.selection)
        self._show_kernel()

    def _new_graph(self, data: _Read, opened: set[tuple[int, int]] | None) -> DispatchGraph:
        folds = fold_dispatches(data.launches, data.calls)
        return DispatchGraph(folds, opened, self._mark, data.terms.of)

    @property
    def _launch(self) -> Launch | None:
        fold = self._list.fold
        return fold.launches[0] if fold and fold.is_single else None

    def _usage(self, launch: Launch) -> ResourceUsage:
        return launch.usage.against(self._against) if self._against else launch.usage

    def _launch_mark(self, launch: Launch) -> Line:
        return self._mark(Fold("", [launch]))

    def _mark(self, fold: Fold) -> Line:
        session, first = self.workspace.session, fold.launches[0]
        place = f"dispatch:{first.name}" if fold.is_single else None
        stop = ("error", "●" if any(it.place == place for it in session.breakpoints) else " ")
        here = session.position.dispatch
        if first.step is not None and here is not None and fold.holds(here):
            return [stop, ("warning", "▶")]
        arrows = (arrow for index, arrow in self._neighbours.items() if fold.holds(index))
        return [stop, ("key", next(arrows, " "))]

    def _show_kernel(self) -> None:
        fold = self._list.fold
        set_shown(self._kernel, fold is not None)
        if fold is None or fold.span == self._shown:
            return
        self._shown, self._uses = fold.span, use_table(uses_of(fold))
        marked = self._neighbours
        self._neighbours = {
            index: arrow
            for direction, arrow in ((-1, "←"), (1, "→"))
            for index in edges(self._uses.items, fold, direction)
        }
        self._redraw_marks({*marked, *self._neighbours})
        first, last = fold.span
        self._tensors.retitle(
            f"Tensors of #{first}" if fold.is_single else f"Edges of #{first} to #{last}"
        )
        self._tensors.show(self._uses, 0)
        if launch := self._launch:
            usage = self._usage(launch)
            self._notes.retitle(launch.name, usage.target.name if usage.target else "")
            self._notes.show(Notes(usage_notes(launch, usage)), 0)
        else:
            self._notes.retitle(fold.name or "Fold")
            self._notes.show(Notes(fold_notes(fold, self.workspace.key("fold-dispatches"))), 0)
        self._show_code(fold.launches[0])

    def _redraw_marks(self, dispatches: Collection[int]) -> None:
        if len(dispatches) > MAX_MARKS_REDRAWN or self._table.sorted_by:
            self._list.redraw()
        else:
            row_of = self._table_row if self._graph is None else self._graph.row_of
            self._list.redraw_rows(map(row_of, dispatches))

    def _show_code(self, launch: Launch) -> None:
        capture, as_code = self.workspace.capture, self._machine_code or not launch.usage.ir

        def read() -> Rows:
            try:
                text = _machine_code(capture, launch.name) if as_code else launch.usage.ir
            except IrscopeError as error:
                return Notes([[("muted", text)] for text in (error.message, error.hint) if text])
            return Listing(split_lines(text))

        def show(rows: Rows) -> None:
            self._listing.retitle("Code" if as_code else "IR", launch.name)
            self._listing.show(rows, 0)

        if self._listed != (wanted := (capture, launch.name, as_code)):
            self._listed = wanted
            self._details.request(read, show)

    def _row_of(self, selection: Selection) -> int | None:
        """Return the row of the table that a selection is about."""
        table, row = self._table, None
        if selection.dispatch is not None:
            row = self._table_row(selection.dispatch)
        if row is None and selection.kernel:
            row = table.find(lambda launch: launch.name == selection.kernel)
        if row is None and selection is self.workspace.arrival and selection.step is not None:
            return table.find(lambda launch: launch.recorded_at == selection.step)
        if row is None:
            here = self._launch
            return selection.best_row(table, self._table_row(here.index) if here else None)
        return row

    def _table_row(self, index: int) -> int | None:
        table = self._table
        if table.sorted_by:
            return table.find(lambda launch: launch.index == index)
        row = bisect_left(table.items, index, key=lambda launch: launch.index)
        return row if (found := table.at(row)) and found.index == index else None

    def follow(self, selection: Selection) -> None:
        if (row := self._row_of(selection)) is None:
            return
        if self._graph is None:
            self._list.go_to(row)
        else:
            self._list.show(self._graph, self._graph.reveal(self._table.items[row].index))
        self._show_kernel()
        if selection.binding is not None:
            self._tensors.go_to(selection.binding)
        elif self._tensors.has_focus:
            self.screen.set_focus(self._list, scroll_visible=False)

    def toggle_breakpoint(self, pane: Pane) -> None:
        if launch := self._launch:
            self.workspace.toggle_breakpoint(f"dispatch:{launch.name}")
        else:
            super().toggle_breakpoint(pane)

    def obstacle(self, action: str) -> str | None:
        session, key, fold = self.workspace.session, self.workspace.key, self._list.fold
        if action in _NEED_A_PROGRAM:
            return (
                None if session.can_run_again else "This needs the program itself, to run it again."
            )
        if fold is None:
            return self.obstacle_if_empty()
        if action in ("writer", "reader"):
            uses, direction = self._walked_uses, -1 if action == "writer" else 1
            return None if edges(uses, fold, direction) else why_no_edges(uses, direction)
        if action == "fold-dispatches":
            if self._graph is None:
                return f"Only the graph has folds. Press {key('graph')} for it."
            return None if self._graph.can_toggle(self._list.cursor) else "No fold holds this row."
        if action in ("graph", "outputs") and not fold.launches[0].bindings:
            return "Only dispatches that have run have tensors and edges."
        if action not in ("graph", "against") and not fold.is_single:
            return f"This row holds several dispatches. Press {key('fold-dispatches')} to open it."
        return None

    def enter_hint(self, pane: Pane) -> str:
        if pane is self._list and (fold := self._list.fold):
            if not fold.is_single:
                return "open"
            if fold.launches[0].step is None:
                return ""
        return super().enter_hint(pane)

    @property
    def _walked_uses(self) -> Sequence[Use]:
        """The binding under the cursor if that pane has the focus, and else all that it lists."""
        cursor = self._tensors.cursor
        return (
            self._uses.items[cursor : cursor + 1] if self._tensors.has_focus else self._uses.items
        )

    @on(Pane.Moved, "#dispatches")
    def _dispatch_picked(self) -> None:
        self._show_kernel()
        if launch := self._launch:
            # Until it has run, a kernel's number is only its place among the compiled ones.
            index = None if launch.step is None else launch.index
            self.select(Selection(launch.origins, launch.recorded_at, dispatch=index))

    @on(Pane.Moved, "#bindings")
    def _tensor_picked(self) -> None:
        if self._launch and (use := self._uses.at(self._tensors.cursor)):
            self.select(_selection_of(use))

    @on(Pane.Moved, "#resources")
    def _item_picked(self) -> None:
        self.select_row(self._notes)

    @on(Pane.Chosen, "#dispatches")
    def _dispatch_chosen(self) -> None:
        if (launch := self._launch) is None:
            self._list.toggle()
        elif launch.step is not None:
            self.workspace.submit(f"goto dispatch {launch.index}")

    @on(Pane.Chosen, "#bindings")
    def _tensor_chosen(self) -> None:
        if use := self._uses.at(self._tensors.cursor):
            self._open_tensor(use)

    def _open_tensor(self, use: Use) -> None:
        """Show an input just before its dispatch runs, and an output just after."""
        launch, selection = use.launch, _selection_of(use)
        if launch.step is not None:
            position = Position(launch.step, launch.index, done=use.binding.writes is not False)
            self.workspace.rerun_to = position
            self.workspace.travel(position, selection)
            self.post_message(Select(selection, "Values"))

    def action_outputs(self) -> None:
        if uses := self._uses.items:
            self._open_tensor(next((use for use in uses if use.binding.writes), uses[-1]))

    def action_walk(self, direction: int) -> None:
        if (fold := self._list.fold) and (found := edges(self._walked_uses, fold, direction)):
            walk(self, found, direction)

    def action_graph(self) -> None:
        if (data := self._data) is None or (fold := self._list.fold) is None:
            return
        index, self._draws_graph = fold.span[0], not self._draws_graph
        self._graph = graph = self._new_graph(data, None) if self._draws_graph else None
        if graph is None:
            self._list.show(self._table, self._table_row(index))
        else:
            is_selected = self.workspace.selection.dispatch == index
            self._list.show(graph, graph.reveal(index) if is_selected else graph.row_of(index))
        self.set_class(self._draws_graph, "-graph")
        self.screen.set_focus(self._list, scroll_visible=False)
        self._show_kernel()

    def action_fold(self) -> None:
        self._list.toggle()

    def action_enter(self) -> None:
        """Enter the dispatch. If it is only compiled, enter its kernel, on made-up data."""
        if (launch := self._launch) is None:
            return
        if launch.step is None:
            self.workspace.submit(f"enter {launch.name}")
        else:
            self.workspace.submit(f"goto dispatch {launch.index}")
            self.workspace.submit("enter")

    def action_profile(self) -> None:
        if launch := self._launch:
            selection = Selection(launch.origins, dispatch=launch.index, kernel=launch.name)
            self.post_message(Select(selection, "Profile"))

    def action_code(self) -> None:
        """Show resources, IR and code in turn. A large screen always has the resources."""
        launch = self._launch
        if not self._listing.display:
            self._kernel.add_class("-code")
        elif launch and launch.usage.ir and not self._machine_code:
            self._machine_code = True
        else:
            self._machine_code = False
            self._kernel.remove_class("-code")
        self._list.focus(scroll_visible=False)
        if launch:
            self._show_code(launch)

    def action_judge(self, command: str) -> None:
        self.workspace.submit(command)

    def action_releases(self) -> None:
        advice = "The range of IREE's releases, as OLD..NEW. pip installs each that is tried."
        self._ask_where("Bisect", advice, "bisect --releases", "3.0..")

    def action_extract(self) -> None:
        if launch := self._launch:
            advice = "The folder for the program, its inputs and what it wrote."
            self._ask_where("Extract", advice, f"extract {launch.index}", f"dispatch{launch.index}")

    def action_reduce(self) -> None:
        advice = "The file for the smallest program so far. Ctrl-C ends the search."
        self._ask_where("Reduce", advice, "reduce", "reduced.mlir")

    def _ask_where(self, title: str, advice: str, command: str, default: str) -> None:
        def answer(path: str) -> None:
            self.workspace.submit(f"{command} {shlex.quote(path.strip() or default)}")

        self.workspace.session.recording.file.require(title.lower(), "mlir")
        self.app.push_screen(Question(title, advice, answer, default))

    def action_against(self) -> None:
        def pick(target: Target | None) -> None:
            self._against = target
            if data := self._data:
                table = dispatch_table(data.launches, self._usage, self._launch_mark, data.terms.of)
                self.fill(data._replace(table=table))

        columns: list[Column[Target | None]] = [
            Column("target", 20, lambda it: it.name if it else "its own", grow=1),
            Column(
                "shared memory",
                13,
                lambda it: cells.size(it.max_shared_memory_bytes) if it else [],
                right=True,
            ),
        ]
        self.app.push_screen(Picker("Against", columns, [None, *GPU_TARGETS.values()], pick))

    def action_tile(self) -> None:
        def answer(text: str) -> None:
            parse_tile(text)
            self.workspace.submit(f"tile {text}")

        self.workspace.session.require_live("changing a tile")
        launch = self._launch
        advice = "GLOB=SIZES: M,N,K for a contraction, else the outer parallel loops in order."
        if launch and launch.usage.schedule:
            advice += f" Now: {launch.usage.schedule}"
        self.app.push_screen(Question("Tile", advice, answer, f"{launch.name if launch else '*'}="))
