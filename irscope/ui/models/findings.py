"""Findings as a list, and one of them in full."""

from collections.abc import Iterator
from functools import partial

from irscope.analysis.findings import Finding, Verdict
from irscope.analysis.reports.findings import MAX_SUBJECTS
from irscope.analysis.wording import location
from irscope.support.origin import layer_of
from irscope.support.text import some
from irscope.ui.models import cells
from irscope.ui.models.chrome import MARKS
from irscope.ui.models.rows import Note
from irscope.ui.models.spans import Line
from irscope.ui.models.table import Column, Table


def finding_table() -> Table[Finding]:
    columns: list[Column[Finding]] = [
        Column("", 9, lambda it: [(it.severity, f"{MARKS[it.severity]} {it.severity}")]),
        Column("", 26, lambda it: [("strong", it.rule)], lambda it: it.rule),
        Column("", 50, lambda it: it.message, grow=1),
        Column("", 26, lambda it: cells.place(it.origins), optional=1),
    ]
    return Table(columns, origins=lambda it: it.origins, step=lambda it: it.step)


def explanation(finding: Finding, enter: str) -> Iterator[Note | Line]:
    """`enter` is the key that goes to the finding's place."""
    field = partial(cells.field, width=6)
    yield Note(
        [("strong", finding.message)], label=[(finding.severity, f"{MARKS[finding.severity]} ")]
    )
    for line in finding.evidence:
        yield [("", f"  {line}")]
    yield ()
    if finding.next_step:
        yield field("next", [("good", finding.next_step)])
    if layer := layer_of(finding.origins):
        yield field("layer", [("accent", layer)], finding.origins)
    if place := location(finding.origins):
        yield field("at", place, finding.origins)
    if finding.pass_name:
        yield field("pass", [("op", finding.pass_name)])
    state = "" if finding.step is None else f", at step {finding.step}"
    where = f"shows it in {finding.panel.capitalize()}{state}"
    yield Note([("muted", where)], label=[("key", f"{enter:5} ")])


def coverage(verdict: Verdict) -> Iterator[Note]:
    """What was checked; then what was not, with each reason once."""
    field = partial(cells.field, width=12)
    if verdict.module:
        yield field("module", str(verdict.module))
    yield from (field("memory", sentence) for sentence in verdict.headroom())
    yield field("checked", ", ".join(verdict.checked) or "nothing")
    for reason, subjects in verdict.subjects_by_reason().items():
        yield field("not checked", [("warning", some(subjects, MAX_SUBJECTS)), ("", f": {reason}")])
