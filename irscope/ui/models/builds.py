"""Two builds side by side: their totals, and the tables of their kernels, tensors and passes."""

from collections.abc import Sequence

from irscope.support.text import duration, format_bytes
from irscope.triage.builds import report
from irscope.triage.builds.comparing import Measured, opened, with_schedules
from irscope.triage.builds.pipelines import cause_of
from irscope.triage.builds.results import AlignedPass, Builds, Cause, KernelPair, TensorChange
from irscope.triage.profiling.results import typical
from irscope.ui.models import cells
from irscope.ui.models.changes import Changes, Comparison
from irscope.ui.models.charts import bar
from irscope.ui.models.listing import Listing
from irscope.ui.models.rows import Rows
from irscope.ui.models.shorthand import shortened
from irscope.ui.models.spans import Line, clipped, joined, spread
from irscope.ui.models.table import Column, Table

_BAR = 10
_GUTTER = 8


def summary(builds: Builds, width: int) -> list[Line]:
    """Return a line for each side, one that tells how they differ, and one of caveats."""
    profiles, memory = (builds.profile, builds.other_profile), builds.memory
    lines = []
    for number, word in enumerate(("this ", "other")):
        figures = [("strong", f" {duration(typical(profiles[number].totals)):>8}")]
        if memory:
            figures.append(("", f"  peak {format_bytes(memory.call_peak_bytes[number]):>10}"))
        label = [("muted", f" {word} "), ("", builds.labels[number])]
        lines.append(spread(label, figures, width - 1))
    remarks = [
        [("muted", f"{title}: "), ("", remark)]
        for title, _, _, remark in report.total_rows(builds)
        if remark and not title.startswith(" ")
    ]
    notes = [[("warning", caveat)] for caveat in builds.caveats]
    lines += ([("", " "), *joined(each, ("faint", " · "))] for each in (remarks, notes))
    return [clipped(line, width) for line in lines]


def tally(builds: Builds) -> str:
    changed = len(builds.changes)
    return f"{changed} of {len(builds.pairs)} changed" if changed else report.no_changes(builds)


def _role(pair: KernelPair) -> str:
    if not pair.is_change:
        return "faint"
    return "error" if pair.difference > 0 else "good"


def _change(pair: KernelPair) -> Line:
    text = report.contrast(pair.ours.seconds, pair.theirs.seconds)
    return [(_role(pair), text if pair.is_change else "·")]


def _names(pair: KernelPair) -> Line:
    mine, others = (
        ", ".join(map(cells.kernel_name, side.names)) or "none" for side in (pair.ours, pair.theirs)
    )
    return [("", mine)] if mine == others else [("", mine), ("muted", f" against {others}")]


def kernel_table(pairs: Sequence[KernelPair] = ()) -> Table[KernelPair]:
    most = max((abs(each.difference) for each in pairs), default=0) or 1

    def difference(pair: KernelPair) -> Line:
        return [(_role(pair), bar(abs(pair.difference), most, _BAR))]

    columns: list[Column[KernelPair]] = [
        Column("this", 8, lambda p: duration(p.ours.seconds), lambda p: p.ours.seconds, True),
        Column("other", 8, lambda p: duration(p.theirs.seconds), lambda p: p.theirs.seconds, True),
        Column("change", 14, _change),
        Column("difference", _BAR, difference, optional=2),
        Column("launches", 8, report.launches_of, right=True, optional=3),
        Column("kernels", 24, _names, grow=2),
        cells.source_column(lambda pair: pair.origins, optional=1),
    ]
    return Table(columns, pairs, origins=lambda pair: pair.origins)


def tensor_table(changes: Sequence[TensorChange] = ()) -> Table[TensorChange]:
    columns: list[Column[TensorChange]] = [
        Column("this", 10, lambda t: cells.size(t.bytes), lambda t: t.bytes, True),
        Column("other", 10, lambda t: cells.size(t.other_bytes), lambda t: t.other_bytes, True),
        Column("made in", 8, lambda t: t.phase),
        Column("category", 9, lambda t: t.category, optional=3),
        Column("ops", 3, lambda t: str(t.count), right=True, optional=2),
        Column("tensor", 12, lambda t: t.name or "", grow=1),
        Column("type", 20, report.types_of, grow=2),
        cells.source_column(lambda change: change.origins, optional=1),
    ]
    return Table(columns, changes, origins=lambda change: change.origins)


def pass_table(cause: Cause | None = None) -> Table[AlignedPass]:
    first = cause.first if cause else None

    def mark(each: AlignedPass) -> Line:
        if each.is_same:
            return [("good", "=")]
        return [("error", "✗")] if each is first else [("warning", "≠")]

    columns: list[Column[AlignedPass]] = [
        Column("", 1, mark),
        Column("", 20, report.passes_of, grow=1, keeps_end=True),
    ]
    return Table(columns, cause.passes if cause else ())


def both_irs(row: AlignedPass, in_columns: bool | None, width: int) -> Rows:
    """Return the diff after a pass. Unless told, it has columns if they would cut off no change."""
    if row.is_same:
        return Listing(row.ir)
    compared = Comparison(Listing(row.other_ir), Listing(row.ir))
    if in_columns is None:
        changed = (each.text for each in compared.diff.rows if each.kind != "same")
        in_columns = all(len(shortened(each)) + _GUTTER <= width // 2 for each in changed)
    return Changes(compared, in_columns=in_columns)


def explained(builds: Builds, pair: KernelPair) -> Cause:
    """Return the schedules and the aligned passes of any pair, from the captures that were kept."""
    with opened(builds.captures) as (ours, theirs):
        sides = Measured(builds.profile, ours), Measured(builds.other_profile, theirs)
        return cause_of(with_schedules(pair, *sides), ours, theirs)
