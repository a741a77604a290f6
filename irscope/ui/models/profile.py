"""A profile's rows as a table with bars, which for layers is a tree, and what is said of each."""

from collections.abc import Container, Iterable, Iterator, Sequence
from typing import NamedTuple

from irscope.support.origin import layers_of
from irscope.support.text import count, duration, scaled, some
from irscope.triage.profiling import report
from irscope.triage.profiling.report import ProfileResult
from irscope.triage.profiling.results import Profile
from irscope.triage.profiling.roofline import Branch, Grouping, Row
from irscope.ui.models import cells
from irscope.ui.models.charts import bar
from irscope.ui.models.roofline import BOUND_ROLES
from irscope.ui.models.rows import Note
from irscope.ui.models.spans import Line, clipped
from irscope.ui.models.table import Column, Table

_BAR_WIDTH = 12


class Entry(NamedTuple):
    row: Row
    label: str
    depth: int = 0
    is_open: bool | None = None
    """None if there is nothing within it."""


def flat(rows: Iterable[Row], by: Grouping) -> list[Entry]:
    """Return an entry for each row. A kernel goes by the number of its first dispatch."""
    if by == "op":
        return [Entry(row, row.name) for row in rows]
    return [Entry(row, f"#{row.launches[0].index} {cells.kernel_name(row.name)}") for row in rows]


def unfolded(tree: Iterable[Branch], opened: Container[str], depth: int = 0) -> Iterator[Entry]:
    for row, label, children in tree:
        is_open = row.name in opened if children else None
        yield Entry(row, label, depth, is_open)
        if is_open:
            yield from unfolded(children, opened, depth + 1)


def walk(tree: Iterable[Branch]) -> Iterator[Branch]:
    for branch in tree:
        yield branch
        yield from walk(branch.children)


def profile_table(by: Grouping, rows: Sequence[Row], profile: Profile) -> Table[Entry]:
    """Return an empty table, whose longest bar is for the slowest of `rows`."""
    longest = max((row.seconds or 0 for row in rows), default=0)

    def name(entry: Entry) -> Line:
        fold = {True: "▾ ", False: "▸ ", None: "  " if by == "layer" else ""}[entry.is_open]
        return [
            ("faint", "  " * entry.depth + fold),
            ("strong" if entry.is_open is not None else "", entry.label),
        ]

    def bars(entry: Entry) -> Line:
        return [(BOUND_ROLES[entry.row.bound], bar(entry.row.seconds or 0, longest, _BAR_WIDTH))]

    def of_peak(entry: Entry) -> Line:
        return [("muted", report.percent(entry.row.share_of_peak))]

    def to_win(entry: Entry) -> Line:
        return [("muted", duration(entry.row.seconds_to_win))]

    is_flat = by != "layer"
    title = "kernel" if by == "launch" else by
    columns: list[Column[Entry]] = [
        Column(title, 24, name, grow=1, keeps_end=by == "op"),
        Column("×", 4, lambda it: [("muted", str(len(it.row.launches)))], right=True, optional=4),
        Column("time", 8, lambda it: duration(it.row.seconds), right=True),
        Column("share", 5, lambda it: [("muted", report.percent(it.row.share))], right=True),
        Column("", _BAR_WIDTH, bars),
    ]
    if profile.peaks and any(row.work for row in rows):
        columns.append(Column("bound", 7, _bound, optional=1))
        if profile.basis != "estimated":
            key = (lambda it: it.row.seconds_to_win) if is_flat else None
            columns += [
                Column("of peak", 7, of_peak, right=True, optional=2),
                Column("to win", 8, to_win, key, right=True, optional=3),
            ]
    return Table(columns, origins=lambda entry: entry.row.origins)


def summary(result: ProfileResult, measure_key: str | None, width: int) -> list[Line]:
    """Return the headline, and under it the parts of a round or how to get warm times."""
    profile = result.profile
    parts = {"kernels": result.kernels_ms, "transfers": result.transfers_ms, "host": result.host_ms}
    parts["start-up"] = result.initializer_ms
    facts: list[Line] = [
        [("muted", f"{name} "), ("", duration(ms / 1e3))]
        for name, ms in parts.items()
        if ms is not None
    ]
    if measure_key and profile.basis == "recorded":
        facts = [
            [
                ("muted", "These times are cold. Press "),
                ("key", measure_key),
                ("muted", " to time warm calls."),
            ]
        ]
    lines = [("strong", report.headline(profile))], cells.facts(facts)
    return [clipped([("", " "), *line], width) for line in lines]


def about(row: Row, profile: Profile) -> Iterator[Note | Line]:
    times = [duration(row.seconds), report.spread_text(row.spread, row.seconds)]
    yield cells.field(
        "time", f"{' '.join(filter(None, times))} in {count(len(row.launches), 'launch')}"
    )
    causes = {cause.message for cause in row.causes}
    for line in report.explanation(row, profile):
        yield [("warning" if line in causes else "", line)]
    if work := row.work:
        for label, amount, unit in (("compute", work.flops, "FLOP"), ("memory", work.bytes, "B")):
            rate = row.rate(amount) if amount and profile.basis != "estimated" else None
            at = f", at {scaled(rate, f'{unit}/s')}" if rate else ""
            yield cells.field(label, scaled(amount, unit) + at)
    # A launch's other origins may be of any layer that shares a constant with it.
    if layers := layers_of(each.origins[0] for each in row.launches if each.origins):
        yield cells.field("layer", [("accent", some(layers, 3))], row.origins)
    if profile.peaks and row.work:
        yield [("muted", report.peaks_text(profile.peaks, profile.launches))]
    for caveat in profile.caveats:
        yield [("faint", caveat)]


def _bound(entry: Entry) -> Line:
    return [(BOUND_ROLES[entry.row.bound], entry.row.bound)] if entry.row.bound else cells.UNKNOWN
