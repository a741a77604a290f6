"""Calls: the run's calls with their time and memory. The other panels follow the one picked."""

from textual import on
from textual.app import ComposeResult

from irscope.analysis import calls as analysis
from irscope.capture.records import FunctionCall
from irscope.ui.keys import bindings
from irscope.ui.models.calls import Charts, Entry, call_table, details, entries, summary
from irscope.ui.models.rows import Notes
from irscope.ui.models.selection import Selection
from irscope.ui.models.spans import Line
from irscope.ui.models.table import Table
from irscope.ui.panels.panel import Panel
from irscope.ui.widgets.boxes import Container
from irscope.ui.widgets.drawing import Drawing
from irscope.ui.widgets.loader import Loader
from irscope.ui.widgets.pane import Pane
from irscope.ui.workspace import Workspace


class Calls(Panel[analysis.Calls]):
    BINDINGS = bindings("Calls")
    READS = ("calls",)
    ENTER = {"calls": "go there", "call": "go there"}

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._run = analysis.Calls(analysis.Usage(), [])
        self._charts = Charts(self._run)
        self._table: Table[Entry] = Table([])
        self._opened: frozenset[int] = frozenset()
        self._plot = Drawing(self._draw, self._chart_clicked, id="charts")
        self._list = Pane("Calls", id="calls", empty=lambda: self.why_empty("calls"))
        self._details = Pane("Call", id="call", wrap=True, marks_cursor=False)
        self._reads = Loader(self)
        self._picked: FunctionCall | None = None
        """A call that the user has moved to, and that the cursor goes to when they leave."""

    def compose(self) -> ComposeResult:
        yield self._plot
        yield Container(self._list, self._details, classes="split")

    def read(self) -> analysis.Calls:
        return self.workspace.analysis(analysis.calls_of)

    def fill(self, data: analysis.Calls) -> None:
        self._run, self._charts = data, Charts(data)
        self._table = call_table(data, self._is_here)
        self._plot.set_class(len(data.calls) < 2, "-needless")
        self._list.retitle("Calls", summary(data))

    def show_state(self) -> None:
        self._picked = None
        self._list_calls(self._here)

    def follow(self, selection: Selection) -> None:
        if (step := self.workspace.step_of(selection)) is not None and self._run.calls:
            self._list_calls(self.workspace.capture.call_number(step))

    def obstacle(self, action: str) -> str | None:
        entry = self._table.at(self._list.cursor)
        if action == "repeats" and entry and entry.fold is None:
            return "This call is not one of a run of repeats."
        return self.obstacle_if_empty()

    def leave(self) -> None:
        if self._picked and self._picked.index != self._here:
            self._go_to(self._picked)
        self._picked = None

    def toggle_breakpoint(self, pane: Pane) -> None:
        if (entry := self._table.at(self._list.cursor)) and entry.kind in ("call", "fold"):
            call = entry.calls[0]
            place = call.index if entry.kind == "call" else call.function
            self.workspace.toggle_breakpoint(f"call:{place}")

    @property
    def _here(self) -> int:
        return self.workspace.capture.call_number(self.workspace.session.cursor)

    def _is_here(self, entry: Entry) -> bool:
        return entry.call is not None and entry.call.index == self.workspace.session.position.call

    def _list_calls(self, number: int) -> None:
        """List the calls, with the cursor on one."""
        self._table.fill(list(entries(self._run, self._opened, {number, self._here})))
        row = self._table.find(lambda it: it.call is not None and it.call.index == number)
        self._list.show(self._table, row)
        self._show_details()

    def _show_details(self) -> None:
        self._plot.redraw()
        entry, capture = self._table.at(self._list.cursor), self.workspace.capture
        self._details.display = entry is not None
        if entry is None:
            return
        first, last = entry.calls[0].index, entry.calls[-1].index
        title = f"Call {first}" if first == last else f"Calls {first} to {last}"
        self._details.retitle("Start-up" if entry.kind == "start-up" else title)
        self._reads.request(
            lambda: details(capture, entry), lambda notes: self._details.show(Notes(notes), 0)
        )

    def _draw(self, width: int, height: int) -> list[Line]:
        entry = self._table.at(self._list.cursor)
        return self._charts.draw(width, height, entry.call if entry else None)

    def _chart_clicked(self, x: int, width: int) -> None:
        if call := self._charts.call_at(x, width):
            self._list_calls(call.index)
            self._call_picked()

    def _go_to(self, call: FunctionCall) -> None:
        """Go to where a call began, or to where it failed."""
        self.workspace.call = call
        edge = self.workspace.session.recording.stop
        if call.status == "failed" and edge and (end := edge.position):
            at = end.step if end.dispatch is None else f"dispatch {end.dispatch}"
            self.workspace.submit(f"goto {at}")
        else:
            self.workspace.submit(f"goto call {call.index}" if call.index else "goto 0")

    @on(Pane.Moved, "#calls")
    def _call_picked(self) -> None:
        if entry := self._table.at(self._list.cursor):
            self._picked = entry.call
            self.workspace.call = entry.call
            self._show_details()

    @on(Pane.Moved, "#call")
    def _detail_picked(self) -> None:
        self.select_row(self._details)

    @on(Pane.Chosen, "#calls")
    def _call_chosen(self) -> None:
        entry = self._table.at(self._list.cursor)
        if entry and entry.kind == "fold":
            self.action_fold()
        elif entry and entry.call:
            self._go_to(entry.call)

    @on(Pane.Chosen, "#call")
    def _detail_chosen(self) -> None:
        self.go_to_step_of(self._details)

    def action_fold(self) -> None:
        if (entry := self._table.at(self._list.cursor)) and entry.fold is not None:
            self._opened ^= {entry.fold}
            is_open = entry.fold in self._opened
            # The call before a fold is never hidden, and its number is the fold's place.
            self._list_calls(entry.calls[0].index if is_open else entry.fold)
            self._call_picked()

    def action_extreme(self, of: str) -> None:
        """Pick the call with the most `seconds` or `peak_bytes`."""
        if self._run.calls:
            call, _ = max(self._run.calls, key=lambda each: getattr(each[1], of) or 0)
            self._list_calls(call.index)
            self._call_picked()
