"""Findings: what is wrong, with its evidence and a next step. Enter goes there."""

import shlex

from textual import on
from textual.app import ComposeResult

from irscope.analysis.findings import Finding, Verdict, verdict_of
from irscope.analysis.findings.hazards import commands_to
from irscope.debugger.session import Status
from irscope.ui.keys import bindings
from irscope.ui.models.findings import coverage, explanation, finding_table
from irscope.ui.models.rows import Notes
from irscope.ui.models.selection import Selection
from irscope.ui.panels.panel import Panel, Select
from irscope.ui.widgets.dialogs import Question
from irscope.ui.widgets.pane import Pane
from irscope.ui.workspace import Workspace

_REPORT_FILE = "bug-report.md"


class Findings(Panel[Verdict]):
    BINDINGS = bindings("Findings")

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._table = finding_table()
        self._is_empty = False
        self._list = Pane("Findings", self._table, id="findings", empty=self._why_none)
        self._details = Pane("Evidence", id="evidence", wrap=True, marks_cursor=False)
        self._coverage = Pane("Coverage", id="coverage", wrap=True, marks_cursor=False)

    def compose(self) -> ComposeResult:
        yield self._list
        yield self._details
        yield self._coverage

    def read(self) -> Verdict:
        return self.workspace.analysis(verdict_of)

    def fill(self, data: Verdict) -> None:
        findings = data.findings
        self._is_empty = data.is_empty
        self._table.fill(findings)
        self._list.show(self._table)
        self._list.styles.height = min(len(findings), 8) + 1 if findings else None
        self._details.display = bool(findings)
        omitted = len(data.not_checked)
        self._coverage.retitle(f"Coverage: {omitted} not checked" if omitted else "Coverage")
        self._coverage.show(Notes(coverage(data)), 0)
        self._explain()

    def action_check(self) -> None:
        self.workspace.submit("check --full")

    def action_bug_report(self) -> None:
        def write(path: str) -> None:
            name = shlex.quote(path.strip() or _REPORT_FILE)
            self.workspace.submit(f"check --format markdown -o {name}")

        advice = "The file for the findings, the command, the versions and a small program."
        self.app.push_screen(Question("Bug report", advice, write, _REPORT_FILE))

    def _why_none(self) -> str:
        session = self.workspace.session
        if session.status in (Status.NEW, Status.COMPILING, Status.RUNNING):
            return self.why_empty("findings")
        if not self.is_current:
            return "Checking…"
        if session.failure:
            return str(session.failure)
        if self._is_empty:
            return "Nothing could be checked."
        if session.recording.stop and session.recording.stop.is_final:
            advice = self._deeper_checks() if session.can_run_again else ""
            return f"Nothing was found wrong in what was checked.\n\n{advice}"
        return f"Nothing wrong so far. Press {self.workspace.key('continue')} to check the run too."

    def _deeper_checks(self) -> str:
        key = self.workspace.key
        full = f"{key('full-check')} also looks at values and at uninitialised memory. "
        return (
            ("" if self.workspace.session.options.full_check else full)
            + f"If the results are wrong, {key('compare')} in Dispatches ({key('dispatches')}) "
            "finds the first wrong one."
        )

    def _explain(self) -> None:
        finding = self._table.at(self._list.cursor)
        self._details.retitle(finding.rule if finding else "Evidence")
        self._details.show(
            Notes(explanation(finding, self.workspace.key("choose")) if finding else ()), 0
        )

    def follow(self, selection: Selection) -> None:
        # Where the program stopped is an effect; the list begins with the cause.
        row = selection.best_row(self._table, self._list.cursor)
        if row is not None and selection is not self.workspace.arrival:
            self._list.go_to(row)
            self._explain()

    @on(Pane.Moved, "#findings")
    def _finding_picked(self) -> None:
        self._explain()
        if finding := self._table.at(self._list.cursor):
            self.select(_selection(finding))

    @on(Pane.Chosen)
    def _go_there(self) -> None:
        finding = self._table.at(self._list.cursor)
        if finding and finding.hazard and finding.kernel:
            for command in commands_to(finding.hazard, finding.kernel):
                self.workspace.submit(command)
        elif finding:
            selection = _selection(finding)
            if finding.step is not None and finding.step != self.workspace.session.cursor:
                self.workspace.travel(finding.step, selection)
            self.post_message(Select(selection, finding.panel.capitalize()))


def _selection(it: Finding) -> Selection:
    return Selection(
        it.origins,
        it.step,
        it.snapshot,
        it.line,
        it.dispatch,
        it.buffer,
        it.fence,
        it.kernel,
        it.pass_name,
    )
