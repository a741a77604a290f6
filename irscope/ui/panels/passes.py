"""Passes: the compiler's pipeline, and the IR after each pass or what that pass changed."""

from functools import partial

from textual import on
from textual.app import ComposeResult

from irscope.capture.records import Snapshot
from irscope.debugger.session import Status
from irscope.debugger.stops import PassStop
from irscope.support.errors import UsageError
from irscope.ui.keys import bindings
from irscope.ui.models.changes import Changes
from irscope.ui.models.listing import Listing, split_lines
from irscope.ui.models.passes import Snapshots, pass_table
from irscope.ui.models.selection import Selection
from irscope.ui.panels import ir_queries
from irscope.ui.panels.ir_pane import IrPane
from irscope.ui.panels.panel import Panel
from irscope.ui.widgets.loader import Loader
from irscope.ui.widgets.pane import Pane
from irscope.ui.workspace import Workspace


class Passes(Panel[Snapshots]):
    BINDINGS = bindings("Passes")
    READS = ("passes",)

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._snapshots = Snapshots(workspace.capture)
        self._table = pass_table(self._snapshots, self._breaks_on)
        self._list = Pane("Passes", self._table, id="passes", empty=self._why_no_passes)
        self._ir = IrPane(workspace)
        self._queries = Loader(self)
        self._shown: Snapshot | None = None
        self._wanted: tuple[str, int] | None = None
        """While compiling again: the name of the pass that was shown, and which run of it."""
        self._pauses: list[PassStop] = []
        """The last two stops within the compiler."""
        self._hiding = False

    def compose(self) -> ComposeResult:
        yield self._list
        yield self._ir

    def read(self) -> Snapshots:
        session = self.workspace.session
        pause = session.stop.pass_stop if session.stop and not self.workspace.console.busy else None
        return self._snapshots.updated(session.capture, pause, settled=bool(session.recording.stop))

    def fill(self, data: Snapshots) -> None:
        if data.capture is not self._snapshots.capture and self._shown:
            self._wanted = self._shown.name, self._snapshots.earlier_runs(self._shown)
            self._shown = None
        elif self._shown and self._shown is self._snapshots.paused and not data.paused:
            self._wanted = self._shown.name, self._snapshots.earlier_runs(self._shown)
        self._snapshots, earlier = data, self._table
        self._table = pass_table(data, self._breaks_on)
        self._table.sort_by_title(earlier.sorted_title)
        self._list_passes()
        is_unparsed = not data.every and self.workspace.session.failure is not None
        self.screen.set_class(is_unparsed, "-unparsed")
        if self._wanted and (again := data.run_of(*self._wanted)):
            self._open(again)
        elif not data.every:
            self._ir.clear()
        elif self._shown is None:
            wanted = self._wanted
            self._open(next(iter(data.every.values())))
            self._wanted = wanted

    def follow(self, selection: Selection) -> None:
        snapshots = self._snapshots
        stop = self.workspace.session.stop if selection is self.workspace.arrival else None
        chosen = snapshots.every.get(selection.snapshot or 0)
        if chosen := chosen or snapshots.run_of(selection.pass_name or "", 0):
            self._ir.diffing = selection.line is None and not chosen.failed
            self._ir.focus(scroll_visible=False)
            self._open(chosen, selection.line)
        elif stop and stop.pass_stop and snapshots.paused:
            self._pauses = [*self._pauses[-1:], stop.pass_stop]
            self._ir.diffing = stop.pass_stop.pattern is not None
            self._open(snapshots.paused)
        elif stop and stop.failure and stop.failure.stage != "usage" and not stop.position:
            failed = (snapshot for snapshot in snapshots.every.values() if snapshot.failed)
            if last := next(failed, snapshots.every.get(len(snapshots.every))):
                self._ir.diffing = False
                self._open(last)
        elif (row := selection.best_row(self._ir.rows, self._ir.cursor)) is not None:
            self._ir.go_to(row)

    def toggle_breakpoint(self, pane: Pane) -> None:
        if pane is not self._list:
            super().toggle_breakpoint(pane)
        elif self._picked:
            self.workspace.toggle_breakpoint(f"pass:{self._picked.name}")

    @property
    def _picked(self) -> Snapshot | None:
        return self._table.at(self._list.cursor)

    def _breaks_on(self, name: str) -> bool:
        return any(point.covers_pass(name) for point in self.workspace.session.breakpoints)

    def _why_no_passes(self) -> str:
        session = self.workspace.session
        if session.status in (Status.NEW, Status.COMPILING) or session.failure:
            return self.why_empty("IR")
        if session.capture.program.kind == "replay-file":
            return self.why_empty("IR")
        bytecode = self.workspace.key("bytecode")
        return f"Only MLIR and pass logs have passes. Press {bytecode} for this file's bytecode."

    def _list_passes(self) -> None:
        every, index = self._snapshots.every, self._shown.index if self._shown else None
        listed = list(every.values())
        if self._hiding:
            listed = [s for s in listed if s.changed is not False or s.failed or s.index == index]
        self._table.fill(listed)
        self._list.show(self._table, self._table.find(lambda other: other.index == index))
        hidden = len(every) - len(listed)
        remark = f"{len(listed):,} · {hidden:,} unchanged hidden" if hidden else f"{len(listed):,}"
        self._list.retitle("Passes", remark if every else "")

    def _open(self, snapshot: Snapshot, line: int | None = None) -> None:
        self._shown, self._wanted, snapshots = snapshot, None, self._snapshots
        if self._picked is not snapshot:
            self._list_passes()
        if snapshot is snapshots.paused and self._pauses:
            _, before = snapshots.readers(snapshot)
            *earlier, pause = self._pauses
            if earlier and pause.pattern and earlier[0].name == pause.name:
                before = partial(_listing_at, earlier[0])
            title = f"by {pause.pattern}" if self._ir.diffing else f"after {pause.pattern}"
            title = f"{title} in {pause.name}" if pause.pattern else f"before {pause.name}"
            self._ir.open(title, partial(_listing_at, pause), before, line)
            return
        state = "before" if snapshot.before else "after"
        state = "by" if self._ir.diffing else state
        title = f"{'as it failed in' if snapshot.failed else state} {snapshot.name}"
        if snapshot.scope:
            title += f" on {snapshot.scope}"
        self._ir.open(title, *snapshots.readers(snapshot, self._ir.diffing), line)

    def _jump(self, index: int | None, line: int) -> None:
        if snapshot := self._snapshots.every.get(index or 0, self._shown):
            self._ir.diffing = False
            self._ir.focus(scroll_visible=False)
            self._open(snapshot, line)

    @on(Pane.Moved, "#passes")
    def _pass_picked(self) -> None:
        if (snapshot := self._picked) and snapshot != self._shown:
            self._open(snapshot)

    @on(Pane.Chosen, "#passes")
    def _pass_chosen(self) -> None:
        self._ir.focus(scroll_visible=False)

    @on(Pane.Moved, "#ir")
    def _op_picked(self) -> None:
        self._ir.note_place()
        self.select_row(self._ir)

    @on(Pane.Chosen, "#ir")
    def _op_chosen(self) -> None:
        if self._ir.diffing:
            self._jump(None, self._ir.line)
        else:
            self.action_definition()

    def action_pass(self, direction: int) -> None:
        self._list.action_move(direction)

    def action_diff(self) -> None:
        self._ir.diffing = not self._ir.diffing
        if self._shown:
            self._open(self._snapshots.every.get(self._shown.index, self._shown))

    def action_unchanged(self) -> None:
        self._hiding = not self._hiding
        self._list_passes()

    def action_change(self, direction: int) -> None:
        if not isinstance(rows := self._ir.rows, Changes):
            self.action_diff()
        elif (row := rows.change_from(self._ir.cursor, direction)) is not None:
            self._ir.move_to(row)

    def action_skip(self) -> None:
        names = (snapshot.name for snapshot in self._snapshots.every.values() if snapshot.index > 1)
        ir_queries.skip_pass(self, names, self._picked.name if self._picked else None)

    def action_into(self) -> None:
        if snapshot := self._picked:
            if snapshot.index == 1:
                raise UsageError("This is the input as it was read. Choose a pass below it.")
            ir_queries.step_into(self, snapshot.name, self._snapshots.earlier_runs(snapshot))

    def action_rewrites(self) -> None:
        if self._picked:
            ir_queries.rewrites(self, self._queries, self._picked)

    def action_first_match(self) -> None:
        ir_queries.first_match(self, self._queries, self._jump)

    def action_history(self) -> None:
        here = self._ir.rows.origins(self._ir.cursor) if len(self._ir.rows) else ()
        origins = self.workspace.selection.origins or here
        ir_queries.history(self, self._queries, origins, self._jump)

    def action_definition(self) -> None:
        if len(self._ir.rows):
            ir_queries.definitions(self, self._queries, self._ir.listing, self._ir.line, self._jump)

    def action_uses(self) -> None:
        if len(self._ir.rows):
            ir_queries.uses(self, self._queries, self._ir.listing, self._ir.line, self._jump)


def _listing_at(pause: PassStop) -> Listing:
    return Listing(split_lines(pause.text))
