"""Passes: the compiler's pipeline, and the IR after each pass or what that pass changed."""

from collections.abc import Callable
from functools import partial

from textual import on
from textual.app import ComposeResult

from irscope.analysis.provenance import Change
from irscope.capture.records import Snapshot
from irscope.debugger.session import Status
from irscope.debugger.stops import PassStop
from irscope.ir.skeleton.languages import Language
from irscope.ir.skeleton.tokens import op_name
from irscope.support.errors import UsageError
from irscope.support.origin import Origins
from irscope.ui.keys import bindings
from irscope.ui.models.changes import Changes
from irscope.ui.models.listing import Listing, split_lines
from irscope.ui.models.passes import Snapshots, pass_table
from irscope.ui.models.selection import Selection
from irscope.ui.panels import ir_queries
from irscope.ui.panels.ir_pane import IrPane
from irscope.ui.panels.op_history import OpHistory
from irscope.ui.panels.panel import Changed, Panel
from irscope.ui.widgets.layout import set_shown
from irscope.ui.widgets.loader import Loader
from irscope.ui.widgets.pane import Pane
from irscope.ui.workspace import Workspace


class Passes(Panel[Snapshots]):
    BINDINGS = bindings("Passes")
    READS = ("passes",)
    ENTER = {"passes": "read", "ir": "definition"}

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._snapshots = Snapshots(workspace.capture)
        self._table = pass_table(self._snapshots, self._breaks_on, self._touches)
        self._list = Pane("Passes", self._table, id="passes", empty=self._why_no_passes)
        self._ir = IrPane(workspace)
        self._queries = Loader(self)
        self._shown: Snapshot | None = None
        self._wanted: tuple[str, int] | None = None
        """While compiling again: the name of the pass that was shown, and which run of it."""
        self._pauses: list[PassStop] = []
        """The last two stops within the compiler."""
        self._hiding = False
        self._history = OpHistory(self, self._list.redraw)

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
        self._table = pass_table(data, self._breaks_on, self._touches)
        self._table.sort_by_title(earlier.sorted_title)
        self._list_passes()
        set_shown(self._ir, not self.workspace.is_unparsed)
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
        else:
            self._ir.go_to_selection()
        self._history.mark_soon(selection.origins)

    def bookmark(self) -> Callable[[], None]:
        pane, shown = self.last_focused or self._list, self._shown
        line, diffing = self._ir.line, self._ir.diffing

        def restore() -> None:
            self.screen.set_focus(pane, scroll_visible=False)
            if shown and (snapshot := self._snapshots.every.get(shown.index)):
                self._ir.diffing = diffing
                self._open(snapshot, line)

        return restore

    def obstacle(self, action: str) -> str | None:
        session, key, ir = self.workspace.session, self.workspace.key, self._ir
        if not len(self._table):
            return self.obstacle_if_empty()
        if action in ("skip-pass", "into-pass") and session.recording.file.kind != "mlir":
            return "This needs the program's source, to compile it again."
        if action in ("side-by-side", "next-change", "previous-change") and not ir.diffing:
            return f"Only a diff has changes. Press {key('diff')} for it."
        if action.endswith("-change") and isinstance(ir.rows, Changes):
            direction = 1 if action == "next-change" else -1
            if ir.rows.change_from(ir.cursor, direction) is None:
                return f"No change lies {'below' if direction > 0 else 'above'} the cursor."
        if action == "next-pass" and self._list.cursor == len(self._table) - 1:
            return "This is the last pass."
        if action == "previous-pass" and not self._list.cursor:
            return "This is the first pass."
        if action in ("definition", "uses") and (ir.is_on_fold or not len(ir.rows)):
            return "First put the cursor on an op."
        if action == "history" and not (self._origins or self._is_on_op):
            return "First put the cursor on an op."
        return None

    def enter_hint(self, pane: Pane) -> str:
        if pane is self._ir and self._ir.is_on_fold:
            return "open"
        return "to IR" if pane is self._ir and self._ir.diffing else super().enter_hint(pane)

    @property
    def _origins(self) -> Origins:
        """The op under the cursor if the IR has the focus, and else the selected one."""
        here = self._ir.rows.origins(self._ir.cursor) if len(self._ir.rows) else ()
        selected = self.workspace.selection.origins
        return (here or selected) if self._ir.has_focus else (selected or here)

    @property
    def _is_on_op(self) -> bool:
        ir = self._ir
        text = ir.listing.lines[ir.line] if ir.line < len(ir.listing) and not ir.is_on_fold else ""
        return ir.listing.language is Language.MLIR and op_name(text, Language.MLIR) is not None

    def _touches(self, snapshot: Snapshot) -> bool:
        return snapshot.index in self._history.touched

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
        if session.capture.program.kind in ("replay-file", "profile-file"):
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

    def _open(
        self, snapshot: Snapshot, line: int | None = None, ahead: Snapshot | None = None
    ) -> None:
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
            self._ir.open(title, (partial(_listing_at, pause), before), line)
            return
        state = "before" if snapshot.before else "after"
        state = "by" if self._ir.diffing else state
        title = f"{'as it failed in' if snapshot.failed else state} {snapshot.name}"
        if snapshot.scope:
            title += f" on {snapshot.scope}"
        readers = partial(snapshots.readers, diffing=self._ir.diffing)
        then = readers(ahead) if ahead and ahead is not snapshots.paused else None
        self._ir.open(title, readers(snapshot), line, then)

    def _jump(self, index: int | None, line: int) -> None:
        if snapshot := self._snapshots.every.get(index or 0, self._shown):
            self.workspace.trail.note()
            self._ir.diffing = False
            self._ir.focus(scroll_visible=False)
            self._open(snapshot, line)

    @on(Pane.Moved, "#passes")
    def _pass_picked(self) -> None:
        if (snapshot := self._picked) and snapshot != self._shown:
            direction = -1 if self._shown and snapshot.index < self._shown.index else 1
            self._open(snapshot, ahead=self._table.at(self._list.cursor + direction))

    @on(Pane.Chosen, "#passes")
    def _pass_chosen(self) -> None:
        self._ir.focus(scroll_visible=False)

    @on(Pane.Moved, "#ir")
    def _op_picked(self) -> None:
        self._ir.note_place()
        self.select_row(self._ir)
        self._history.mark_soon(self.workspace.selection.origins)
        self.app.post_message(Changed())

    @on(Pane.Chosen, "#ir")
    def _op_chosen(self) -> None:
        if self._ir.is_on_fold:
            self._ir.open_fold()
        elif self._ir.diffing:
            self._jump(None, self._ir.line)
        else:
            self.action_definition()

    def action_pass(self, direction: int) -> None:
        self._list.action_move(direction)

    def action_diff(self) -> None:
        """Stay on the line. If none has been chosen, a diff begins at its first change."""
        line = self._ir.chosen_line
        if self._ir.diffing and len(self._ir.rows):
            line = self._ir.line
        self._ir.diffing = not self._ir.diffing
        if self._shown:
            self._open(self._snapshots.every.get(self._shown.index, self._shown), line)

    def action_sides(self) -> None:
        self._ir.switch_columns()

    def action_unchanged(self) -> None:
        self._hiding = not self._hiding
        self._list_passes()

    def action_change(self, direction: int) -> None:
        if not isinstance(rows := self._ir.rows, Changes):
            return
        if (row := rows.change_from(self._ir.cursor, direction)) is not None:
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
        def offer(title: str, changes: list[Change]) -> None:
            ir_queries.show_history(self, title, changes, self._jump)

        if origins := self._origins:
            self._history.of_origins(origins, offer)
        elif self._shown:
            self._history.of_line(self._shown, self._ir.line, offer)

    def action_definition(self) -> None:
        if len(self._ir.rows):
            ir_queries.definitions(self, self._queries, self._ir.listing, self._ir.line, self._jump)

    def action_uses(self) -> None:
        if len(self._ir.rows):
            ir_queries.uses(self, self._queries, self._ir.listing, self._ir.line, self._jump)


def _listing_at(pause: PassStop) -> Listing:
    return Listing(split_lines(pause.text))
