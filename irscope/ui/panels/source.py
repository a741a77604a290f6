"""The input file, under every panel, at whatever is selected."""

from pathlib import PurePath

from textual import on
from textual.app import ComposeResult

from irscope.capture.reader import Capture
from irscope.support.origin import Origin
from irscope.ui.models import cells
from irscope.ui.models.listing import SourceListing
from irscope.ui.models.rows import Rows
from irscope.ui.models.selection import Selection
from irscope.ui.models.spans import Line
from irscope.ui.panels.panel import Panel, Select
from irscope.ui.widgets.pane import Pane
from irscope.ui.workspace import Workspace


class Source(Panel[dict[str, SourceListing]]):
    READS = ("passes", "code")
    ENTER = {"source": "dispatch"}

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._pane = Pane("Source", id="source")
        self._files: dict[str, SourceListing] = {}
        self._capture: Capture | None = None

    def compose(self) -> ComposeResult:
        yield self._pane

    def read(self) -> dict[str, SourceListing]:
        capture = self.workspace.capture
        if self._files and capture is self._capture:
            return self._files
        self._capture = capture
        return {it.path: SourceListing(it.path, it.text, self._marks) for it in capture.sources()}

    def fill(self, data: dict[str, SourceListing]) -> None:
        if data is not self._files:
            self._files = data
            self._pane.show(first := next(iter(data.values()), Rows()))
            if isinstance(first, SourceListing):
                self._pane.retitle(PurePath(first.path).name)
                self._pane.go_to(first.entry_line(self.workspace.capture.program.function), above=0)

    @property
    def has_files(self) -> bool:
        return bool(self._files)

    @property
    def has_fault(self) -> bool:
        stop = self.workspace.session.stop
        return bool(stop and stop.failure and stop.failure.origins)

    @property
    def has_caret(self) -> bool:
        return self._pane.rows.has_remarks

    def sync(self) -> None:
        failure = self.workspace.session.failure
        is_refusal = failure is not None and failure.stage == "compile" and bool(failure.origins)
        for listing in self._files.values():
            is_here = is_refusal and failure and failure.origins[0].file == listing.path
            listing.point_at(failure if is_here else None, explains=self.workspace.is_unparsed)
        super().sync()

    def _marks(self, line: Origin) -> Line:
        stops = any(point.covers_line((line,)) for point in self.workspace.session.breakpoints)
        runs = any(origin[:2] == line[:2] for origin in self.workspace.running_origins[:1])
        return [("error", "●" if stops else " "), ("warning", "▶" if runs else " ")]

    def follow(self, selection: Selection) -> None:
        if origin := next((it for it in selection.origins if it.file in self._files), None):
            pane, listing = self._pane, self._files[origin.file]
            pane.retitle(f"{PurePath(origin.file).name}:{origin.line}", cells.frames(origin.loc))
            if pane.rows is not listing:
                pane.show(listing)
            pane.go_to(origin.line - 1)

    @on(Pane.Moved)
    def _line_picked(self) -> None:
        if isinstance(rows := self._pane.rows, SourceListing):
            self._pane.retitle(f"{PurePath(rows.path).name}:{self._pane.cursor + 1}")
            self.select(Selection(rows.with_enclosing_op(self._pane.cursor)))

    @on(Pane.Chosen)
    def _line_chosen(self) -> None:
        if isinstance(rows := self._pane.rows, SourceListing):
            selection = Selection(rows.with_enclosing_op(self._pane.cursor))
            self.post_message(Select(selection, "Dispatches"))
