"""The one-line bars around the panels, and the analyses that they sum up."""

from collections.abc import Hashable, Sequence

from textual.app import App

from irscope.analysis.findings import verdict_of
from irscope.analysis.memory import memory
from irscope.debugger.session import Status
from irscope.ui.body import Body
from irscope.ui.keys import ALL_PANELS, GROUP_OF, PANELS, Action
from irscope.ui.models import chrome, crumbs, footer, timeline
from irscope.ui.models.selection import Selection
from irscope.ui.models.spans import Line, part_at, width_of
from irscope.ui.panels.panel import Select
from irscope.ui.widgets.drawing import Drawing
from irscope.ui.widgets.loader import Loader
from irscope.ui.workspace import Workspace

MAX_FAILURE_LINES = 3
_AT_WORK = (Status.NEW, Status.COMPILING, Status.RUNNING)
_FORWARDS = ("continue", "step", "next", "finish")
_Summary = tuple[Sequence[str], timeline.Strip | None, crumbs.FirstDispatches]


class Frame:
    def __init__(self, app: App[None], workspace: Workspace, body: Body) -> None:
        self._app, self._workspace, self._body = app, workspace, body
        self.panel = PANELS[0]
        self.status = Drawing(self._draw_status, id="status")
        self.tabs = Drawing(
            lambda w, _: [[s for tab in self._tabs(w) for s in tab]], self._tab_clicked, id="tabs"
        )
        self.failure = Drawing(self._draw_failure, lambda *_: self._open("Findings"), id="failure")
        self.timeline = Drawing(self._draw_timeline, self._timeline_clicked, id="timeline")
        self.crumbs = Drawing(self._draw_crumbs, self._crumb_clicked, id="crumbs")
        self.footer = Drawing(self._draw_footer, self._footer_clicked, id="footer")
        self._firsts: crumbs.FirstDispatches = {}
        self._spelt: tuple[Selection, list[crumbs.Crumb]] | None = None
        self._findings: Sequence[str] = ()
        self._strip: timeline.Strip | None = None
        self._loader = Loader(self.status)
        self._analysed: Hashable = None
        self._shape: Hashable = None

    def sync(self) -> None:
        lines = self._draw_failure(self._app.size.width, 0)
        shape = len(lines), self._can_step
        if shape != self._shape:
            self._shape = shape
            self.failure.display, self.failure.styles.height = bool(lines), len(lines)
            self.timeline.display = self._can_step
        for bar in (self.status, self.tabs, self.failure, self.crumbs, self.timeline, self.footer):
            bar.redraw()

    def analyse(self) -> None:
        """Start the analyses behind the bars. They read the whole capture, so wait for a pause."""
        workspace = self._workspace
        if workspace.extent != self._analysed and not workspace.console.busy:
            self._analysed = workspace.extent
            self._loader.request(self._read, self._fill)

    def _read(self) -> _Summary:
        used = self._workspace.analysis(memory)
        strip = timeline.Strip(used.total) if used.snapshot is None and used.total.samples else None
        findings = self._workspace.analysis(verdict_of).findings
        firsts = crumbs.first_dispatches(self._workspace.capture)
        return [finding.severity for finding in findings], strip, firsts

    def _fill(self, data: _Summary) -> None:
        self._findings, self._strip, self._firsts = data
        self._spelt = None
        self.sync()

    def _draw_status(self, width: int, height: int) -> list[Line]:
        workspace = self._workspace
        session, key = workspace.session, workspace.key
        notice: Line = ()
        if workspace.source_changed:
            notice = [("warning", f"file changed: {key('reload')} reloads")]
        elif workspace.doing and (session.waits_for_task or session.status not in _AT_WORK):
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

    def obstacle(self, name: str) -> str | None:
        """Return why a key cannot act now. For those that run the program, the console answers."""
        group, body, key = GROUP_OF[name], self._body, self._workspace.key
        if group == self.panel:
            return body.panel.obstacle(name)
        if group == "Lists":
            return body.obstacle(name)
        if name == "go-back" and not self._workspace.trail.behind:
            return "There is no jump to go back from."
        if name == "go-forward" and not self._workspace.trail.ahead:
            return f"There is nowhere to go forward to, until {key('go-back')} has gone back."
        if name in ("next-match", "previous-match") and not (body.pane and body.pane.pattern):
            return f"Nothing is being searched for in this pane. Press {key('search')} first."
        return None

    def _can_act(self, action: Action) -> bool:
        if GROUP_OF[action.name] != "Running":
            return self.obstacle(action.name) is None
        workspace, session = self._workspace, self._workspace.session
        if workspace.kernel:
            return action.name != "imports"
        if action.name in _FORWARDS and session.stop and session.stop.is_final:
            return False
        return self._can_step and (action.name != "back" or session.cursor > 0)

    def _footer(self, width: int) -> list[footer.Part]:
        if prompt := self._body.command_line.prompt:
            return footer.prompt_footer(prompt.id or "")
        enter, keymap = self._body.enter_hint, self._workspace.keymap
        return footer.footer(self.panel, enter, self._can_act, keymap, width)

    def _draw_footer(self, width: int, height: int) -> list[Line]:
        return [[span for part in self._footer(width) for span in part.line]]

    def _footer_clicked(self, x: int, width: int) -> None:
        parts = self._footer(width)
        at = part_at((part.line for part in parts), x)
        if at is not None and (action := parts[at].action):
            self._app.call_later(self._app.run_action, f"perform('{action.name}')")

    def _crumbs(self, width: int) -> list[crumbs.Crumb]:
        workspace, selection = self._workspace, self._workspace.selection
        if self._spelt is None or self._spelt[0] is not selection:
            running = workspace.instruction if selection is workspace.arrival else None
            whole = crumbs.crumbs(workspace.capture, selection, self._firsts, running)
            self._spelt = selection, list(whole)
        return crumbs.fitted_crumbs(self._spelt[1], width - width_of(self._arrows))

    @property
    def _arrows(self) -> Line:
        trail = self._workspace.trail
        back, forward = ("key" if places else "rule" for places in (trail.behind, trail.ahead))
        return [(back, " ◀ "), (forward, "▶ ")]

    def _draw_crumbs(self, width: int, height: int) -> list[Line]:
        line = [span for crumb in self._crumbs(width) for span in crumb.line]
        return [[*self._arrows, *(line or [("faint", " nothing is selected")])]]

    def _crumb_clicked(self, x: int, width: int) -> None:
        shown = self._crumbs(width)
        at = part_at([*([arrow] for arrow in self._arrows), *(it.line for it in shown)], x)
        if at is not None and at < 2:
            name = "go-forward" if at else "go-back"
            self._app.call_later(self._app.run_action, f"perform('{name}')")
        elif at is not None:
            self._app.post_message(Select(shown[at - 2].selection, shown[at - 2].panel))

    def _tabs(self, width: int) -> list[Line]:
        names = ALL_PANELS if self._workspace.console.builds or self.panel == "Builds" else PANELS
        return chrome.tabs(names, self.panel, self._findings, self._workspace.keymap, width)

    def _tab_clicked(self, x: int, width: int) -> None:
        if (at := part_at(self._tabs(width), x)) is not None:
            self._open(ALL_PANELS[at])

    def _open(self, panel: str) -> None:
        self._app.call_later(self._app.run_action, f"panel('{panel}')")

    def _draw_failure(self, width: int, height: int) -> list[Line]:
        stop = self._workspace.session.stop
        if stop is None or stop.failure is None or self.panel == "Findings":
            return []
        if self.panel == "Passes" and self._workspace.is_unparsed and self._body.explains_failure:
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
