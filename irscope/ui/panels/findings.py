"""Findings: what is wrong, with its evidence and a next step. Enter goes there."""

import shlex
from collections.abc import Sequence

from textual import on
from textual.app import ComposeResult

from irscope.analysis.findings import Finding, Verdict, verdict_of
from irscope.analysis.findings.hazards import commands_to
from irscope.debugger.session import Status
from irscope.debugger.stops import Position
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
    ENTER = {"findings": "show", "evidence": "show"}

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
        steps = [(self.workspace.key(name), text) for name, text in self._steps.items()]
        self._details.show(Notes(explanation(finding, steps) if finding else ()), 0)

    @property
    def _steps(self) -> dict[str, str]:
        """What the keys do for the finding under the cursor, by the names of their actions."""
        if (finding := self._table.at(self._list.cursor)) is None:
            return {}
        steps = {}
        diff = f"shows what {finding.pass_name} changed" if finding.pass_name else None
        if self._tile_of(finding):
            steps["next-step"] = f"compiles again with a tile of {','.join(map(str, finding.tile))}"
        elif self._way_in(finding):
            steps["next-step"] = f"steps into {finding.kernel or f'dispatch {finding.dispatch}'}"
        elif diff:
            steps["next-step"] = diff
        if diff and diff not in steps.values():
            steps["pass-diff"] = diff
        when = "" if finding.step is None else f", at step {finding.step}"
        return steps | {"choose": f"shows it in {finding.panel.capitalize()}{when}"}

    def _tile_of(self, finding: Finding) -> str | None:
        if not (finding.tile and finding.kernel and self.workspace.session.is_live):
            return None
        return f"{finding.kernel}={','.join(map(str, finding.tile))}"

    def _way_in(self, finding: Finding) -> Sequence[str]:
        """Return the commands that enter a finding's kernel, if its fault shows as that runs."""
        if finding.hazard and finding.kernel:
            return commands_to(finding.hazard, finding.kernel)
        has_run = finding.dispatch is not None and finding.step is not None
        if has_run and not finding.pass_name and self.workspace.session.is_live:
            return f"goto dispatch {finding.dispatch}", "enter"
        return ()

    def obstacle(self, action: str) -> str | None:
        if action == "full-check" and not self.workspace.session.can_run_again:
            return "This needs the program itself, to run it again."
        if action not in ("next-step", "pass-diff"):
            return None
        if (finding := self._table.at(self._list.cursor)) is None:
            return "There is no finding."
        if action == "pass-diff":
            return None if finding.pass_name else "No pass is known to be at fault."
        if "next-step" not in self._steps:
            return f"No key can take this step: {finding.next_step or 'none is known'}"
        return None

    def action_next_step(self) -> None:
        if (finding := self._table.at(self._list.cursor)) is None:
            return
        if tile := self._tile_of(finding):
            self.workspace.submit(f"tile {tile}")
        elif commands := self._way_in(finding):
            for command in commands:
                self.workspace.submit(command)
        else:
            self.action_diff()

    def action_diff(self) -> None:
        if (finding := self._table.at(self._list.cursor)) and finding.pass_name:
            is_its_pass = finding.snapshot is not None and (
                self.workspace.capture.snapshot(finding.snapshot).name == finding.pass_name
            )
            snapshot = finding.snapshot if is_its_pass else None
            selection = Selection(finding.origins, snapshot=snapshot, pass_name=finding.pass_name)
            self.post_message(Select(selection, "Passes"))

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
                self.workspace.travel(Position(finding.step), selection)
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
