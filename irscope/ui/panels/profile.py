"""Profile: where the time goes, by kernel, layer, op or launch, and what binds each."""

from collections.abc import Sequence
from typing import get_args

from textual import on
from textual.app import ComposeResult

from irscope.capture.records import Dispatch
from irscope.support.origin import modules_around
from irscope.triage.profiling.report import ProfileResult
from irscope.triage.profiling.roofline import Branch, Grouping, Row, layer_tree, matrix_peaks
from irscope.ui.keys import bindings
from irscope.ui.models import profile as model
from irscope.ui.models.profile import Entry
from irscope.ui.models.roofline import RooflinePlot
from irscope.ui.models.rows import Notes
from irscope.ui.models.selection import Selection
from irscope.ui.models.spans import Line, wrapped
from irscope.ui.models.table import Table
from irscope.ui.panels.panel import Panel, Select
from irscope.ui.widgets.boxes import Container
from irscope.ui.widgets.drawing import Drawing
from irscope.ui.widgets.pane import Pane
from irscope.ui.workspace import Workspace

MIN_OPEN_SHARE = 0.2
"""At first, only the modules that take so much of the time are open."""
_GROUPINGS: tuple[Grouping, ...] = get_args(Grouping)


class Profile(Panel[ProfileResult]):
    BINDINGS = bindings("Profile")
    READS = ("calls", "profile")
    SHOWS_ONE_CALL = True
    ENTER = {"times": "dispatch"}

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._read: ProfileResult | None = None
        self._result: ProfileResult | None = None
        """What was read, with its rows gathered as the user has chosen since."""
        self._tree: Sequence[Branch] = ()
        self._opened: set[str] = set()
        self._rank: int | None = None
        """That of the row with much to win which the user was last taken to."""
        self._table: Table[Entry] = Table([])
        self._roofline: RooflinePlot | None = None
        self._summary = Drawing(self._draw_summary, id="round")
        self._list = Pane("Profile", id="times", empty=self._why_none)
        self._plot = Drawing(self._draw_plot, self._plot_clicked, id="roofline")
        self._notes = Pane("Why", id="why", wrap=True, marks_cursor=False)

    def compose(self) -> ComposeResult:
        yield self._summary
        yield Container(
            self._list, Container(self._notes, self._plot, id="bounds"), classes="split"
        )

    def read(self) -> ProfileResult:
        if measured := self.workspace.console.profile:
            return measured
        # Counting work loads the compiler, which no other panel needs.
        from irscope.triage.profiling.recorded import profile_of_capture

        call = self.workspace.call
        at_call = call.index if call and call.index else None
        return ProfileResult(profile_of_capture(self.workspace.capture, at_call))

    def fill(self, data: ProfileResult) -> None:
        if data is not self._read:
            self._read = data
            self._regroup(self._result.by if self._result and data.by == "kernel" else data.by)

    def follow(self, selection: Selection) -> None:
        """Go to the row of the selected layer or dispatch, or else to one with the selected op."""
        is_between_dispatches = selection is self.workspace.arrival and selection.dispatch is None
        if is_between_dispatches or self._result is None:
            return
        if selection.layer and self._result.by != "layer":
            self._regroup("layer")
        if self._result.by == "layer" and (branch := self._branch_of(selection)):
            self._opened |= set(modules_around(branch.row.name)[:-1])
            self._list_rows(name=branch.row.name)
            return
        rows = [entry.row for entry in self._table.items]
        holding = [n for n, row in enumerate(rows) if _has_dispatch(row, selection.dispatch)]
        found = [n for n in holding if _has_op(rows[n], selection)]
        found = found or [n for n, row in enumerate(rows) if _has_op(row, selection)] or holding
        if found and self._list.cursor not in found:
            self._list.show(self._table, max(found, key=lambda n: self._table.items[n].depth))
            self._show_chosen()

    def _branch_of(self, selection: Selection) -> Branch | None:
        """Return the selected layer's branch, or else the innermost with the selected dispatch."""
        branches = list(model.walk(self._tree))
        named = (each for each in branches if each.row.name == selection.layer)
        holding = (each for each in branches[::-1] if _has_dispatch(each.row, selection.dispatch))
        return next(named, None) or next(holding, None)

    def obstacle(self, action: str) -> str | None:
        entry = self._table.at(self._list.cursor)
        if action == "measure":
            can_run = self.workspace.session.can_run_again
            return None if can_run else "This needs the program itself, to run it again."
        if entry and action == "fold-module" and entry.is_open is None and not entry.depth:
            return f"Only modules fold. Press {self.workspace.key('group')} for rows by layer."
        if action == "most-to-win" and self._result and not self._result.most_to_win():
            return "No row is known to be far from its roof."
        return self.obstacle_if_empty()

    @property
    def _chosen(self) -> Row | None:
        entry = self._table.at(self._list.cursor)
        return entry.row if entry else None

    def _why_none(self) -> str:
        if self.is_current and self.workspace.session.can_run_again and not self.workspace.busy:
            return (
                f"Nothing has been timed. Press {self.workspace.key('measure')} to time warm calls."
            )
        return "Timing…" if self.workspace.doing == "profile" else self.why_empty("launches")

    def _regroup(self, by: Grouping) -> None:
        assert self._read
        before, profile = self._chosen, self._read.profile
        self._result = result = ProfileResult(profile, by)
        rows = result.kernels
        if by == "layer":
            self._tree = layer_tree(profile)
            branches = list(model.walk(self._tree))
            rows = [each.row for each in branches if not each.children]
            large = (each for each in branches if (each.row.share or 0) >= MIN_OPEN_SHARE)
            self._opened = {each.row.name for each in large}
        widest = [each.row for each in self._tree] if by == "layer" else rows
        self._table, self._roofline = model.profile_table(by, widest, profile), None
        if peaks := profile.peaks:
            roofs = [peaks.flops_per_second, *matrix_peaks(peaks, profile.launches).values()]
            self._roofline = RooflinePlot(rows, peaks, roofs)
        self._list.retitle("Profile", f"by {by}")
        # The row's dispatch that the user came from, if any, stays in view.
        dispatch = self.workspace.selection.dispatch
        if before and not _has_dispatch(before, dispatch):
            dispatch = before.launches[0].index
        self._reveal(dispatch if before else None)

    def _list_rows(self, dispatch: int | None = None, name: str | None = None) -> None:
        """Fill the table, with the cursor on the row so named or the innermost of a dispatch."""
        assert self._result
        if self._result.by == "layer":
            self._table.fill(list(model.unfolded(self._tree, self._opened)))
        else:
            self._table.fill(model.flat(self._result.kernels, self._result.by))
        rows = enumerate(entry.row for entry in self._table.items)
        found = [n for n, row in rows if row.name == name or _has_dispatch(row, dispatch)]
        self._list.show(self._table, found[-1] if found else 0)
        self._show_chosen()

    def _show_chosen(self) -> None:
        row, result = self._chosen, self._result
        self._summary.redraw()
        self._plot.redraw()
        self._notes.retitle(row.name if row else "Why")
        self._notes.show(Notes(model.about(row, result.profile) if row and result else ()), 0)

    def _draw_summary(self, width: int, height: int) -> list[Line]:
        if not (self._result and self._result.kernels):
            return []
        key = None if self.obstacle("measure") else self.workspace.key("measure")
        return model.summary(self._result, key, width)

    def _draw_plot(self, width: int, height: int) -> list[Line]:
        if not (self._result and self._result.kernels):
            return []
        if self._roofline and any(row.work for row in self._result.kernels):
            return self._roofline.draw(width, height, self._chosen)
        text = "There is no roofline without the device's peaks and the work of its kernels."
        return [[("", " "), *line] for line in wrapped([("muted", text)], width - 2, 0)]

    def _plot_clicked(self, x: int, width: int) -> None:
        if self._roofline and (row := self._roofline.row_at(x, width)):
            self._go_to(row)

    def _reveal(self, dispatch: int | None) -> None:
        around = (each for each in model.walk(self._tree) if _has_dispatch(each.row, dispatch))
        self._opened |= {each.row.name for each in around}
        self._list_rows(dispatch)

    def _go_to(self, row: Row) -> None:
        self._reveal(row.launches[0].index)
        self._list.move_to(self._list.cursor)

    def _selection(self, row: Row) -> Selection:
        """Return the row as a selection, with its first dispatch if that has run here too."""
        first = row.launches[0]
        ran = self.workspace.capture.get(Dispatch, first.index)
        dispatch = first.index if ran and ran.name == first.name else None
        layer = row.name if self._result and self._result.by == "layer" else None
        return Selection(row.origins, dispatch=dispatch, kernel=first.name, layer=layer)

    @on(Pane.Moved, "#times")
    def _row_picked(self) -> None:
        self._show_chosen()
        if row := self._chosen:
            self.select(self._selection(row))

    @on(Pane.Chosen, "#times")
    def _row_chosen(self) -> None:
        if row := self._chosen:
            self.post_message(Select(self._selection(row), "Dispatches"))

    def action_measure(self) -> None:
        call = self.workspace.call
        self.workspace.submit(
            f"profile --at-call {call.index}" if call and call.index else "profile"
        )

    def action_group(self) -> None:
        if self._result:
            self._regroup(_GROUPINGS[(_GROUPINGS.index(self._result.by) + 1) % len(_GROUPINGS)])

    def action_fold(self) -> None:
        """Open or close the chosen module, or close the one around the chosen layer."""
        above = self._table.items[: self._list.cursor + 1]
        if not above:
            return
        modules = (it for it in reversed(above) if it is above[-1] or it.depth < above[-1].depth)
        if module := next((it for it in modules if it.is_open is not None), None):
            self._opened ^= {module.row.name}
            self._list_rows(name=module.row.name)

    def action_most_to_win(self) -> None:
        """Go to the row that has the most to win, or from one of those to the next."""
        if self._result and (ranked := self._result.most_to_win()):
            last, here = self._rank, self._chosen.launches if self._chosen else ()
            goes_on = last is not None and last < len(ranked) and ranked[last].launches == here
            self._rank = (last + 1) % len(ranked) if last is not None and goes_on else 0
            self._go_to(ranked[self._rank])


def _has_dispatch(row: Row, index: int | None) -> bool:
    return any(launch.index == index for launch in row.launches)


def _has_op(row: Row, selection: Selection) -> bool:
    return any(map(selection.touches, {launch.origins for launch in row.launches}))
