"""Findings as a list, and one of them in full."""

from collections.abc import Iterable, Iterator
from functools import partial

from irscope.analysis.findings import Finding, Verdict
from irscope.analysis.reports.findings import MAX_SUBJECTS
from irscope.analysis.wording import place_of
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


def explanation(finding: Finding, steps: Iterable[tuple[str, str]]) -> Iterator[Note | Line]:
    """Yield a finding in full. `steps` holds the keys that act on it, with what each does."""
    field = partial(cells.field, width=6)
    yield Note(
        [("strong", finding.message)], label=[(finding.severity, f"{MARKS[finding.severity]} ")]
    )
    for line in finding.evidence:
        yield [("", f"  {line}")]
    yield ()
    if finding.next_step:
        yield field("next", [("good", finding.next_step)])
    for key, text in steps:
        yield Note([("muted", text)], label=[("key", f"{key:5} ")])
    if layer := layer_of(finding.origins):
        yield field("layer", [("accent", layer)], finding.origins)
    if place := place_of(finding.origins):
        yield field("at", place, finding.origins)
    if finding.pass_name:
        yield field("pass", [("op", finding.pass_name)])


def coverage(verdict: Verdict) -> Iterator[Note]:
    """What was checked; then what was not, with each reason once."""
    field = partial(cells.field, width=12)
    if verdict.module:
        yield field("module", str(verdict.module))
    yield from (field("memory", sentence) for sentence in verdict.headroom())
    yield field("checked", ", ".join(verdict.checked) or "nothing")
    for reason, subjects in verdict.subjects_by_reason().items():
        yield field("not checked", [("warning", some(subjects, MAX_SUBJECTS)), ("", f": {reason}")])
