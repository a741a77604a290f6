"""What `profile` returns, and how it is printed."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

from msgspec import Struct, to_builtins

from irscope.analysis.wording import location, short_location
from irscope.support.origin import layers_of
from irscope.support.tables import table
from irscope.support.text import count, duration, scaled, some
from irscope.triage.profiling.results import Peaks, Profile, TimedLaunch, Work, spread, typical
from irscope.triage.profiling.roofline import (
    NO_LAYER,
    Branch,
    Grouping,
    Row,
    layer_tree,
    matrix_peaks,
    rows_of,
)

MAX_ROWS = 25
MAX_EXPLAINED = 3
MIN_SHARE_TO_WIN = 0.01
MIN_SHARE_OF_DELAYS = 0.03
MIN_BRANCH_SHARE = 0.02
"""In the tree of layers, a module that takes less is not opened."""


class ProfileResult(Struct, frozen=True, dict=True):
    profile: Profile
    by: Grouping = "kernel"

    @cached_property
    def kernels(self) -> list[Row]:
        """The rows, as `by` gathers them, with the slowest first."""
        return rows_of(self.profile, self.by)

    @property
    def total_ms(self) -> float | None:
        return milliseconds(typical(self.profile.totals))

    @property
    def kernels_ms(self) -> float | None:
        known = [row.seconds for row in self.kernels if row.seconds is not None]
        return milliseconds(sum(known)) if known or not self.kernels else None

    @property
    def transfers_ms(self) -> float | None:
        return milliseconds(typical(self.profile.transfers))

    @property
    def host_ms(self) -> float | None:
        """The rest of the total. Only in an `.ireeprof` may kernels overlap, and leave less."""
        if not self.profile.host or self.profile.basis != "measured":
            return milliseconds(typical(self.profile.host))
        return max((self.total_ms or 0) - (self.kernels_ms or 0) - (self.transfers_ms or 0), 0)

    @property
    def delays_ms(self) -> float | None:
        """The part of `host_ms` that is not the VM's: delays that hit another kernel each round."""
        if self.host_ms is None:
            return None
        return max(self.host_ms - 1e3 * (typical(self.profile.host) or 0), 0)

    @property
    def initializer_ms(self) -> float | None:
        return milliseconds(self.profile.initializer_seconds)

    def most_to_win(self) -> list[Row]:
        """Return the rows that are further from their roofs than is worth ignoring, worst first."""
        least = MIN_SHARE_TO_WIN * (self.kernels_ms or 0) / 1e3
        rows = [row for row in self.kernels if (row.seconds_to_win or 0) > least]
        return sorted(rows, key=lambda row: -(row.seconds_to_win or 0))

    def document(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        profile, peaks = self.profile, self.profile.peaks
        return {
            "device": profile.device,
            "target": profile.target,
            "basis": profile.basis,
            "calls": len(profile.totals),
            "by": self.by,
            "total_ms": self.total_ms,
            "spread_ms": milliseconds(spread(profile.totals)),
            "kernels_ms": self.kernels_ms,
            "transfers_ms": self.transfers_ms,
            "host_ms": self.host_ms,
            "delays_ms": self.delays_ms,
            "initializer_ms": self.initializer_ms,
            "peaks": to_builtins(peaks) if peaks else dict.fromkeys(Peaks.__struct_fields__),
            "kernels": list(map(self._row_document, self.kernels)),
            "caveats": list(profile.caveats),
        }

    def lines(self) -> Iterator[str]:
        yield from self.summary()
        if self.kernels:
            yield ""
            yield from self._table()
            yield from self._explanations()
        caveats = list(self.profile.caveats)
        if self.by == "layer" and [row.name for row in self.kernels] == [NO_LAYER]:
            caveats.append("the ops have no names; `irscope.export` gives them, or use --by op")
        if self.profile.basis != "estimated" and any(map(_is_over_peak, self.kernels[:MAX_ROWS])):
            caveats.append("over 100%, a kernel reads from a nearer cache, or skips masked work")
        if caveats:
            yield ""
            yield from (f"note: {caveat}" for caveat in caveats)

    def summary(self) -> Iterator[str]:
        profile = self.profile
        yield headline(profile)
        host, delays = self.host_ms, None
        if host and (self.delays_ms or 0) > MIN_SHARE_OF_DELAYS * (self.total_ms or 0):
            host, delays = host - (self.delays_ms or 0), self.delays_ms
        parts = {
            "kernels": (
                self.kernels_ms,
                count(len(profile.launches), "launch") + _work_text(profile),
            ),
            "transfers": (self.transfers_ms, "copies and fills"),
            "host": (host, _HOST[profile.basis]),
            "delays": (delays, "which hit other kernels in each round, as other processes do"),
            "start-up": (self.initializer_ms, _START_UP[profile.basis]),
        }
        rows = [
            (f"  {name}", duration(None if ms is None else ms / 1e3).rjust(9), remark)
            for name, (ms, remark) in parts.items()
            if ms is not None or name == "kernels"
        ]
        yield from table((), rows)
        if profile.peaks:
            yield peaks_text(profile.peaks, profile.launches)

    def _row_document(self, row: Row) -> dict[str, Any]:
        work = row.work
        return {
            "name": row.name,
            "launches": len(row.launches),
            "total_ms": milliseconds(row.seconds),
            "spread_ms": milliseconds(row.spread),
            "share": row.share,
            "flops": row.flops,
            "contraction_flops": sum(work.contraction_flops.values()) if work else None,
            "flops_by_type": work.flops_by_type if work else None,
            "bytes": row.bytes,
            "read_bytes": work.read_bytes if work else None,
            "written_bytes": work.written_bytes if work else None,
            "bound": row.bound,
            "least_ms": milliseconds(row.least_seconds),
            "ms_to_win": milliseconds(row.seconds_to_win),
            "causes": [cause._asdict() for cause in row.causes],
            "layers": row.layers,
            "location": location(row.origins),
            "dispatches": [launch.index for launch in row.launches],
        }

    def _table(self) -> Iterator[str]:
        rest: Sequence[Row] = ()
        if self.by == "layer":
            named = list(_indented(layer_tree(self.profile)))
        elif self.by == "launch":
            ordered = sorted(self.kernels, key=lambda row: row.launches[0].index)
            named = [(row.name, row) for row in ordered]
        else:
            named = [(row.name, row) for row in self.kernels[:MAX_ROWS]]
            rest = self.kernels[MAX_ROWS:]
        rows = [self._cells(name, row) for name, row in named]
        yield from table(list(rows[0]), [list(each.values()) for each in rows], right=range(2, 9))
        if rest:
            seconds = duration(sum(row.seconds or 0 for row in rest))
            yield f"and {len(rest)} more, which take {seconds}; --json lists all"

    def _cells(self, name: str, row: Row) -> dict[str, object]:
        is_timed = self.profile.basis != "estimated"
        is_counted = any(each.work for each in self.kernels)
        is_judged = is_counted and self.profile.peaks is not None
        amounts = (row.flops, row.bytes)
        flops, bytes = (
            scaled(row.rate(n) if is_timed else n) if is_counted else "" for n in amounts
        )
        place = some(layers_of(each.origins[0] for each in row.launches if each.origins), 1)
        place = place or short_location(row.origins)
        return {
            "#": row.launches[0].index if self.by == "launch" else "",
            "kernel" if self.by == "launch" else self.by: name,
            "launches": "" if self.by == "launch" else len(row.launches),
            "time" if is_timed else "at least": duration(row.seconds),
            "±": spread_text(row.spread, row.seconds),
            "share": percent(row.share),
            "FLOP/s" if is_timed else "FLOPs": flops,
            "B/s" if is_timed else "bytes": bytes,
            "of peak": percent(row.share_of_peak) if is_timed and is_judged else "",
            "bound": row.bound if is_judged else "",
            "from": "" if self.by == "layer" or place in name else place,
        }

    def _explanations(self) -> Iterator[str]:
        rows, title = self.most_to_win(), "most to win:"
        if self.profile.basis == "estimated":
            rows, title = [row for row in self.kernels if row.causes], "likely to take longer:"
        if rows:
            yield from ("", title)
        for row in rows[:MAX_EXPLAINED]:
            won = f": {duration(row.seconds_to_win)} of its {duration(row.seconds)}"
            yield f"  {row.name}{won if row.seconds_to_win else ''}"
            yield from (f"    {line}" for line in explanation(row, self.profile))


_HOST = {
    "measured": "irscope's VM, which is Python, and launching",
    "recorded": "between kernels",
    "estimated": "",
}
_START_UP = {
    "measured": "once, before the first call",
    "recorded": "the initializers' kernels",
    "estimated": "",
}


def headline(profile: Profile) -> str:
    start, total = f"{profile.title} on {profile.device}", typical(profile.totals)
    if profile.target:
        start += f" ({profile.target})"
    if total is None:
        return f"{start}: no times are known"
    if profile.basis == "estimated":
        return f"{start}: at least {duration(total)}, a lower bound, since no kernel ran"
    if len(profile.totals) == 1:
        return f"{start}: {duration(total)}, timed once"
    rounds = f"{len(profile.totals)} {'warm' if profile.basis == 'measured' else 'recorded'} rounds"
    varying = spread_text(spread(profile.totals), total)
    return f"{start}: {duration(total)} {varying}, the median of {rounds}"


def peaks_text(peaks: Peaks, launches: Iterable[TimedLaunch]) -> str:
    source = "measured while the CPU was busy" if peaks.was_busy else "measured"
    if peaks.data_sheet:
        source = f"from the data sheet of the {peaks.data_sheet}"
    matrices = matrix_peaks(peaks, launches).items()
    figures = [
        f"{scaled(peaks.flops_per_second, 'FLOP/s')}",
        *(f"{scaled(each, 'FLOP/s')} in {type} matmuls" for type, each in matrices),
        f"{scaled(peaks.bytes_per_second, 'B/s')} from {peaks.memory}",
    ]
    if peaks.launch_seconds:
        figures.append(f"{duration(peaks.launch_seconds)} a launch")
    return f"peaks, {source}: {', '.join(figures)}"


def explanation(row: Row, profile: Profile) -> Iterator[str]:
    """Yield what binds a row, what keeps it from that bound, and where to look."""
    if row.work and row.bound:
        amounts = {
            "compute": f"its {scaled(row.flops, 'FLOP')} need",
            "memory": f"its {scaled(row.bytes, 'B')} need",
            "latency": "it does so little that just launching it takes",
        }
        yield f"bound by {row.bound}: {amounts[row.bound]} {duration(row.least_seconds)}"
    yield from (cause.message for cause in row.causes)
    slowest = max(row.launches, key=lambda each: each.seconds or 0)
    if slowest.name != row.name:
        yield f"kernel: {slowest.name}"
    if (usage := profile.usages.get(slowest.name)) and usage.schedule:
        yield f"schedule: {usage.schedule}"
    first = next(each for each in row.launches if each.name == slowest.name)
    if first.origins:
        place = f"{short_location(first.origins)} {profile.op_names.get(first.origins[0], '')}"
        yield f"at: {place.rstrip()}, in dispatch {first.index}"


def milliseconds(seconds: float | None) -> float | None:
    return None if seconds is None else seconds * 1e3


def percent(share: float | None) -> str:
    if share is None:
        return "?"
    return f"{share:.1%}" if share < 0.0995 else f"{share:.0%}"


def spread_text(amount: float | None, seconds: float | None) -> str:
    return f"±{amount / seconds:.0%}" if amount is not None and seconds else ""


def _is_over_peak(row: Row) -> bool:
    return row.bound != "latency" and (row.share_of_peak or 0) > 1


def _work_text(profile: Profile) -> str:
    work = Work.total([each.work for each in profile.launches])
    return (
        f", {scaled(work.flops, 'FLOP')}, {scaled(work.bytes, 'B')}"
        if work and profile.launches
        else ""
    )


def _indented(branches: Iterable[Branch], depth: int = 0) -> Iterator[tuple[str, Row]]:
    for row, label, children in branches:
        yield "  " * depth + label, row
        if (row.share or 0) >= MIN_BRANCH_SHARE:
            yield from _indented(children, depth + 1)
