"""The one-line bars around the panels, and the analyses that they sum up."""

from collections.abc import Hashable, Sequence
from itertools import accumulate

from textual.app import App

from irscope.analysis.findings import verdict_of
from irscope.analysis.memory import memory
from irscope.debugger.session import Status
from irscope.ui.keys import PANELS
from irscope.ui.models import chrome, timeline
from irscope.ui.models.spans import Line, width_of
from irscope.ui.widgets.drawing import Drawing
from irscope.ui.widgets.loader import Loader
from irscope.ui.workspace import Workspace

MAX_FAILURE_LINES = 3
_AT_WORK = (Status.NEW, Status.COMPILING, Status.RUNNING)


class Frame:
    def __init__(self, app: App[None], workspace: Workspace) -> None:
        self._app, self._workspace = app, workspace
        self.panel = PANELS[0]
        self.status = Drawing(self._draw_status, id="status")
        self.tabs = Drawing(
            lambda w, _: [[s for tab in self._tabs(w) for s in tab]], self._tab_clicked, id="tabs"
        )
        self.failure = Drawing(self._draw_failure, lambda *_: self._open("Findings"), id="failure")
        self.timeline = Drawing(self._draw_timeline, self._timeline_clicked, id="timeline")
        self.footer = Drawing(self._draw_footer, id="footer")
        self._findings: Sequence[str] = ()
        self._strip: timeline.Strip | None = None
        self._loader = Loader(self.status)
        self._analysed: Hashable = None
        self._shape: Hashable = None

    def sync(self) -> None:
        lines, stop = self._draw_failure(self._app.size.width, 0), self._workspace.session.stop
        shape = len(lines), self._can_step
        if shape != self._shape:
            self._shape = shape
            self.failure.display, self.failure.styles.height = bool(lines), len(lines)
            self.timeline.display = self._can_step
        self._app.screen_stack[0].set_class(
            bool(stop and stop.failure and stop.failure.origins), "-failed"
        )
        for bar in (self.status, self.tabs, self.failure, self.timeline, self.footer):
            bar.redraw()

    def analyse(self) -> None:
        """Start the analyses behind the bars. They read the whole capture, so wait for a pause."""
        workspace = self._workspace
        if workspace.extent != self._analysed and not workspace.console.busy:
            self._analysed = workspace.extent
            self._loader.request(self._read, self._fill)

    def _read(self) -> tuple[Sequence[str], timeline.Strip | None]:
        used = self._workspace.analysis(memory)
        strip = timeline.Strip(used.total) if used.snapshot is None and used.total.samples else None
        findings = self._workspace.analysis(verdict_of).findings
        return [finding.severity for finding in findings], strip

    def _fill(self, data: tuple[Sequence[str], timeline.Strip | None]) -> None:
        self._findings, self._strip = data
        self.sync()

    def _draw_status(self, width: int, height: int) -> list[Line]:
        workspace = self._workspace
        session, key = workspace.session, workspace.key
        notice: Line = ()
        if workspace.source_changed:
            notice = [("warning", f"file changed: {key('reload')} reloads")]
        elif workspace.doing and session.status not in _AT_WORK:
            notice = [
                ("accent", f"◌ {workspace.doing}"),
                ("muted", f"  {key('interrupt')} stops it"),
            ]
        return [chrome.status_line(session, workspace.program, width, notice)]

    @property
    def _can_step(self) -> bool:
        session = self._workspace.session
        is_placed = self._workspace.state is not None or self._workspace.kernel is not None
        return is_placed or (session.is_live and not session.failure)

    def _draw_footer(self, width: int, height: int) -> list[Line]:
        return [chrome.footer(self.panel, self._workspace.keymap, width, can_step=self._can_step)]

    def _tabs(self, width: int) -> list[Line]:
        return chrome.tabs(self.panel, self._findings, self._workspace.keymap, width)

    def _tab_clicked(self, x: int, width: int) -> None:
        ends = accumulate(map(width_of, self._tabs(width)))
        if name := next((name for name, end in zip(PANELS, ends) if x < end), None):
            self._open(name)

    def _open(self, panel: str) -> None:
        self._app.call_later(self._app.run_action, f"panel('{panel}')")

    def _draw_failure(self, width: int, height: int) -> list[Line]:
        stop = self._workspace.session.stop
        if stop is None or stop.failure is None or self.panel == "Findings":
            return []
        key = self._workspace.key("findings")
        return chrome.failure_lines(stop.failure, width, MAX_FAILURE_LINES, key)

    def _draw_timeline(self, width: int, height: int) -> list[Line]:
        session = self._workspace.session
        if self._strip is None or self._workspace.state is None:
            return [[("rule", "─" * width)]]
        return [self._strip.draw(session.cursor, session.last_step, width)]

    def _timeline_clicked(self, x: int, width: int) -> None:
        if self._strip and self._workspace.state:
            step = timeline.step_at(x, self._workspace.session.last_step, width)
            self._workspace.submit(f"goto {step}")
