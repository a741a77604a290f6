"""Builds: the kernels of two builds side by side, and the pass after which their IR differs."""

import shlex
from functools import partial
from pathlib import Path

from textual import on
from textual.app import ComposeResult

from irscope.debugger.expressions.files import paths
from irscope.triage.builds import report
from irscope.triage.builds.results import AlignedPass, Cause, KernelPair
from irscope.triage.builds.results import Builds as Compared
from irscope.ui.keys import bindings
from irscope.ui.models import builds as models
from irscope.ui.models.changes import Changes
from irscope.ui.models.rows import Rows
from irscope.ui.models.selection import Selection
from irscope.ui.models.spans import Line, clipped
from irscope.ui.panels.panel import Panel, Select
from irscope.ui.widgets.boxes import Horizontal
from irscope.ui.widgets.dialogs import Question
from irscope.ui.widgets.drawing import Drawing
from irscope.ui.widgets.loader import Loader
from irscope.ui.widgets.pane import Pane
from irscope.ui.workspace import Workspace


class Builds(Panel[Compared | None]):
    BINDINGS = bindings("Builds")
    READS = ("builds",)
    ENTER = {"pairs": "show"}

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._builds: Compared | None = None
        self._cause: Cause | None = None
        self._kernels, self._tensors = models.kernel_table(), models.tensor_table()
        self._aligned = models.pass_table()
        self._summary = Drawing(self._draw_summary, id="sides")
        self._list = Pane("Kernels", self._kernels, id="pairs", empty=self._why_none)
        self._passes = Pane("Passes", self._aligned, id="aligned")
        self._schedules = Drawing(self._draw_schedules, id="schedules")
        self._diff = Pane("IR", id="both")
        self._wants_columns: bool | None = None
        """The user's choice. Without one, the length of the changed lines decides."""
        self._causes, self._diffs = Loader(self), Loader(self)

    def compose(self) -> ComposeResult:
        yield self._summary
        yield Horizontal(self._list, self._passes, id="matched")
        yield from (self._schedules, self._diff)

    def read(self) -> Compared | None:
        return self.workspace.console.builds

    def fill(self, data: Compared | None) -> None:
        if data is self._builds:
            return
        self._builds = data
        self._kernels = models.kernel_table(data.pairs if data else ())
        self._tensors = models.tensor_table(data.memory.tensors if data and data.memory else ())
        self._show_kernels()

    def follow(self, selection: Selection) -> None:
        """Go to the selected op's row. A stop moves nothing, so that the largest change stays."""
        row = selection.best_row(self._list.rows, self._list.cursor)
        if selection is not self.workspace.arrival and row not in (None, self._list.cursor):
            self._list.show(self._list.rows, row)
            self._explain()

    def obstacle(self, action: str) -> str | None:
        if action == "other-build":
            return None
        if action == "changed-tensors" and self._builds and not len(self._tensors):
            return "No tensor changed." if self._builds.memory else "A side has no recorded run."
        return self.obstacle_if_empty()

    @property
    def _pair(self) -> KernelPair | None:
        return self._kernels.at(self._list.cursor) if self._list.rows is self._kernels else None

    def _why_none(self) -> str:
        if self._builds:
            return "Neither side launches a kernel."
        if self.workspace.doing == "profile":
            return "Building and timing both sides…"
        return f"Press {self.workspace.key('other-build')} to compare with another build."

    def _draw_summary(self, width: int, height: int) -> list[Line]:
        return models.summary(self._builds, width) if self._builds else []

    def _draw_schedules(self, width: int, height: int) -> list[Line]:
        if self._cause is None:
            return []
        lines = [("strong", report.verdict(self._cause))]
        lines += [("", line) for line in report.schedule_lines(self._cause.pair)]
        return [clipped([("", " "), line], width) for line in lines]

    def _show_kernels(self) -> None:
        builds = self._builds
        self._list.retitle("Kernels", models.tally(builds) if builds else "")
        self._list.show(self._kernels, 0)
        self._summary.redraw()
        self._explain()

    def _explain(self) -> None:
        builds, pair = self._builds, self._pair
        self._show_cause(None)
        self._causes.request(
            lambda: models.explained(builds, pair) if builds and pair else None, self._show_cause
        )

    def _show_cause(self, cause: Cause | None) -> None:
        self._cause, self._aligned = cause, models.pass_table(cause)
        self._passes.empty = (cause.why_no_passes or "") if cause else ""
        self._passes.show(self._aligned)
        first = cause.first_index if cause else None
        self._passes.go_to(len(self._aligned) - 1 if first is None else first, above=3)
        self._schedules.redraw()
        self._show_diff()

    def _show_diff(self) -> None:
        row, wanted = self._aligned.at(self._passes.cursor), self._wants_columns
        width = self.app.size.width
        self._diffs.request(
            lambda: models.both_irs(row, wanted, width) if row else Rows(),
            partial(self._show_irs, row),
        )

    def _show_irs(self, row: AlignedPass | None, rows: Rows) -> None:
        title = f"IR after {row.name or row.other_name}" if row else "IR"
        if isinstance(rows, Changes):
            self._diff.retitle(title, "other │ this" if rows.in_columns else "- other, + this")
        else:
            self._diff.retitle(title, "the same" if row else "")
        self._diff.wrap = isinstance(rows, Changes) and not rows.in_columns
        self._diff.show(rows, 0)

    @on(Pane.Moved, "#pairs")
    def _pair_moved(self) -> None:
        self.select_row(self._list)
        self._explain()

    @on(Pane.Moved, "#aligned")
    def _pass_moved(self) -> None:
        self._show_diff()

    @on(Pane.Chosen, "#pairs")
    def _go_to_dispatch(self) -> None:
        origins = self._list.rows.origins(self._list.cursor)
        self.post_message(Select(Selection(origins), "Dispatches" if self._pair else "Memory"))

    def action_tensors(self) -> None:
        if self._list.rows is self._tensors:
            self._show_kernels()
        else:
            self._list.retitle("Tensors that changed")
            self._list.show(self._tensors, 0)
            self._explain()

    def action_sides(self) -> None:
        rows = self._diff.rows
        self._wants_columns = not (isinstance(rows, Changes) and rows.in_columns)
        self._show_diff()

    def action_other(self) -> None:
        def answer(text: str) -> None:
            word = text if Path(text).exists() else f"--against={text}"
            self.workspace.submit(f"profile {shlex.quote(word)}")

        advice = "A file, or the other build's options, as in --compiler iree."
        self.app.push_screen(Question("Compare with", advice, answer, complete=paths))
