"""Dispatches: each kernel launch in order, with its resource usage, its IR and its machine code."""

import shlex
from collections.abc import Hashable, Sequence

from textual import on
from textual.app import ComposeResult
from textual.containers import Container, Vertical

from irscope.analysis.code_usage import with_code_usage
from irscope.analysis.dispatches import Launch, launches
from irscope.analysis.kernel_code import kernel_listings
from irscope.capture.reader import Capture
from irscope.debugger.stops import Position
from irscope.driver.options import parse_tile
from irscope.importers.resource_usage import ResourceUsage
from irscope.support.errors import IrscopeError, UsageError
from irscope.targets import GPU_TARGETS, Target
from irscope.ui.keys import bindings
from irscope.ui.models import cells
from irscope.ui.models.dispatches import dispatch_table, usage_notes
from irscope.ui.models.listing import Listing, split_lines
from irscope.ui.models.rows import Notes, Rows
from irscope.ui.models.selection import Selection
from irscope.ui.models.spans import Line, plain
from irscope.ui.models.table import Column, Table
from irscope.ui.panels.panel import Panel, Select
from irscope.ui.widgets.dialogs import Picker, Question
from irscope.ui.widgets.loader import Loader
from irscope.ui.widgets.pane import Pane
from irscope.ui.workspace import Workspace
from irscope.vm import vmfb


def _machine_code(capture: Capture, kernel: str) -> str:
    if (data := capture.module_bytes()) is None:
        raise UsageError("There is no module to read the kernel's code from.")
    return "\n".join(kernel_listings(vmfb.read(data), kernel))


class Dispatches(Panel[Sequence[Launch]]):
    BINDINGS = bindings("Dispatches")
    READS = ("passes", "calls")
    SHOWS_ONE_CALL = True

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._launches: Sequence[Launch] = ()
        self._table: Table[Launch] = Table([])
        self._list = Pane("Dispatches", id="dispatches", empty=lambda: self.why_empty("dispatches"))
        self._notes = Pane("Resources", id="resources", wrap=True, marks_cursor=False)
        self._listing = Pane("Kernel", id="listing", marks_cursor=False)
        self._kernel = Vertical(self._notes, self._listing, id="kernel")
        self._machine_code = False
        self._listed: Hashable = None
        self._against: Target | None = None
        self._details = Loader(self)

    def compose(self) -> ComposeResult:
        yield Container(self._list, self._kernel, classes="split")

    def read(self) -> Sequence[Launch]:
        return with_code_usage(self.workspace.capture, self.workspace.analysis_of_call(launches))

    def fill(self, data: Sequence[Launch]) -> None:
        self._launches, earlier = data, self._table
        self._table = dispatch_table(data, self._usage, self._mark)
        self._table.fill(data)
        self._table.sort_by_title(earlier.sorted_title)
        self._list.show(self._table)
        ran = sum(launch.step is not None for launch in data)
        remarks = [f"{ran:,}" if ran else f"{len(data):,} compiled, none run"] if data else []
        seconds = sum(launch.seconds or 0 for launch in data)
        remarks += [f"{plain(cells.duration(seconds))} in all"] if seconds else []
        remarks += [f"against {self._against.name}"] if self._against else []
        self._list.retitle("Dispatches", " · ".join(filter(None, [self.workspace.scope, *remarks])))
        self._show_kernel()

    def _usage(self, launch: Launch) -> ResourceUsage:
        return launch.usage.against(self._against) if self._against else launch.usage

    def _mark(self, launch: Launch) -> Line:
        points = self.workspace.session.breakpoints
        stops = any(point.place == f"dispatch:{launch.name}" for point in points)
        here = launch.step is not None and self.workspace.session.position.dispatch == launch.index
        return [("error", "●" if stops else " "), ("warning", "▶" if here else " ")]

    def _show_kernel(self) -> None:
        launch, capture = self._table.at(self._list.cursor), self.workspace.capture
        self._kernel.display = launch is not None
        if launch is None:
            return
        usage = self._usage(launch)
        self._notes.retitle(launch.name, usage.target.name if usage.target else "")
        self._notes.show(Notes(usage_notes(launch, usage)), 0)
        as_code = self._machine_code or not launch.usage.ir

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

    def follow(self, selection: Selection) -> None:
        table, row = self._table, None
        if selection.dispatch is not None:
            row = table.find(lambda launch: launch.index == selection.dispatch)
        if row is None and selection.kernel:
            row = table.find(lambda launch: launch.name == selection.kernel)
        if row is None and selection is self.workspace.arrival and selection.step is not None:
            row = table.find(lambda launch: launch.recorded_at == selection.step)
        elif row is None:
            row = selection.best_row(table, self._list.cursor)
        if row is not None:
            self._list.go_to(row)
            self._show_kernel()

    def toggle_breakpoint(self, pane: Pane) -> None:
        if launch := self._table.at(self._list.cursor):
            self.workspace.toggle_breakpoint(f"dispatch:{launch.name}")

    @on(Pane.Moved, "#dispatches")
    def _dispatch_picked(self) -> None:
        self._show_kernel()
        if launch := self._table.at(self._list.cursor):
            self.select(Selection(launch.origins, launch.recorded_at, dispatch=launch.index))

    @on(Pane.Moved, "#resources")
    def _item_picked(self) -> None:
        self.select_row(self._notes)

    @on(Pane.Chosen, "#dispatches")
    def _dispatch_chosen(self) -> None:
        if (launch := self._table.at(self._list.cursor)) and launch.step is not None:
            self.workspace.submit(f"goto dispatch {launch.index}")

    def action_outputs(self) -> None:
        if (launch := self._table.at(self._list.cursor)) is None:
            return
        if launch.step is None:
            raise UsageError(f"It has not run. Press {self.workspace.key('continue')} first.")
        self.workspace.rerun_to = Position(launch.step, launch.index, done=True)
        self.workspace.submit(f"goto dispatch {launch.index}")
        self.workspace.submit("finish")
        self.post_message(Select(self.workspace.selection, "Values"))

    def action_enter(self) -> None:
        """Enter the dispatch. If it is only compiled, enter its kernel, on made-up data."""
        if (launch := self._table.at(self._list.cursor)) is None:
            return
        if launch.step is None:
            self.workspace.submit(f"enter {launch.name}")
        else:
            self.workspace.submit(f"goto dispatch {launch.index}")
            self.workspace.submit("enter")

    def action_code(self) -> None:
        """Show resources, IR and code in turn. A large screen always has the resources."""
        launch = self._table.at(self._list.cursor)
        if not self._listing.display:
            self._kernel.add_class("-code")
        elif launch and launch.usage.ir and not self._machine_code:
            self._machine_code = True
        else:
            self._machine_code = False
            self._kernel.remove_class("-code")
        self._list.focus(scroll_visible=False)
        self._show_kernel()

    def action_judge(self, command: str) -> None:
        self.workspace.submit(command)

    def action_releases(self) -> None:
        advice = "The range of IREE's releases, as OLD..NEW. pip installs each that is tried."
        self._ask_where("Bisect", advice, "bisect --releases", "3.0..")

    def action_extract(self) -> None:
        if launch := self._table.at(self._list.cursor):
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
            self.fill(self._launches)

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
        launch = self._table.at(self._list.cursor)
        advice = "GLOB=SIZES: M,N,K for a contraction, else the outer parallel loops in order."
        if launch and launch.usage.schedule:
            advice += f" Now: {launch.usage.schedule}"
        self.app.push_screen(Question("Tile", advice, answer, f"{launch.name if launch else '*'}="))
