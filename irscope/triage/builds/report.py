"""Two builds side by side, as text and as JSON."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from msgspec.structs import asdict

from irscope.analysis.wording import location, short_location
from irscope.support.origin import layer_of
from irscope.support.tables import table
from irscope.support.text import count, duration, format_bytes, some
from irscope.triage.builds.results import (
    AlignedPass,
    Builds,
    Cause,
    KernelPair,
    MemoryChange,
    TensorChange,
)
from irscope.triage.profiling.report import ProfileResult, milliseconds
from irscope.triage.profiling.results import Profile, typical

MAX_CHANGES = 12
MAX_TENSORS = 6
MAX_DIFF_LINES = 30
MIN_START_UP_SECONDS = 0.5
"""A shorter one is not shown, since the first side's also pays for some of irscope's imports."""
_PASSES_AROUND = 3


class BuildsResult(ProfileResult, frozen=True, kw_only=True):
    """The file's profile, and how it differs from another side's."""

    builds: Builds

    @property
    def other(self) -> ProfileResult:
        return ProfileResult(self.builds.other_profile, self.by)

    @property
    def changes(self) -> list[KernelPair]:
        return self.builds.changes

    def document(self) -> dict[str, Any]:
        builds, other = self.builds, self.other
        return {
            **super().document(),
            "other_total_ms": other.total_ms,
            "other_initializer_ms": other.initializer_ms,
            "other_host_ms": other.host_ms,
            "total_differs": builds.total_differs,
            "changes": [_change(builds, each) for each in builds.changes],
            "memory": _memory(builds.memory) if builds.memory else None,
            "cause": _cause(builds.cause) if builds.cause else None,
            "caveats": builds.caveats,
        }

    def lines(self) -> Iterator[str]:
        if self.by != "kernel":
            yield from super().lines()
            yield ""
        yield from _lines(self.builds)


def _change(builds: Builds, pair: KernelPair) -> dict[str, Any]:
    return {
        "names": list(pair.ours.names),
        "other_names": list(pair.theirs.names),
        "total_ms": milliseconds(pair.ours.seconds),
        "other_total_ms": milliseconds(pair.theirs.seconds),
        "share": builds.share(pair),
        "launches": pair.ours.launches,
        "other_launches": pair.theirs.launches,
        "schedule": pair.ours.schedule,
        "other_schedule": pair.theirs.schedule,
        "layer": layer_of(pair.origins),
        "location": location(pair.origins),
    }


def _memory(memory: MemoryChange) -> dict[str, Any]:
    return {**asdict(memory), "tensors": list(map(_tensor, memory.tensors))}


def _tensor(change: TensorChange) -> dict[str, Any]:
    fields = asdict(change)
    return {**fields, "location": location(fields.pop("origins"))}


def _cause(cause: Cause) -> dict[str, Any]:
    first = cause.first
    return {
        "names": list(cause.pair.ours.names),
        "other_names": list(cause.pair.theirs.names),
        "pass": (first.name or first.other_name) if first else None,
        "diff": list(first.diff.unified()) if first else [],
        "passes": [
            {"name": each.name, "other_name": each.other_name, "is_same": each.is_same}
            for each in cause.passes
        ],
        "why_no_passes": cause.why_no_passes,
    }


def _lines(builds: Builds) -> Iterator[str]:
    yield from side_lines(builds)
    yield ""
    yield from table(("", "this", "other", ""), total_rows(builds), right=(1, 2))
    yield ""
    yield from _change_lines(builds)
    if builds.memory and (rows := tensor_rows(builds.memory)):
        yield ""
        header = ("tensors", "this", "other", "ops", "tensor", "type", "location")
        yield from table(header, rows[:MAX_TENSORS], right=(1, 2))
        if more := rows[MAX_TENSORS:]:
            yield f"and {count(len(more), 'smaller change')} of tensors"
    if builds.cause:
        yield ""
        yield from _cause_lines(builds.cause)
    if builds.caveats:
        yield ""
        yield from (f"note: {each}" for each in builds.caveats)


def side_lines(builds: Builds) -> Iterator[str]:
    profiles = builds.profile, builds.other_profile
    for word, label, each in zip(("this: ", "other:"), builds.labels, profiles):
        rounds = count(len(each.totals), "round") if each.basis == "measured" else each.basis
        yield f"{word} {label} ({each.title} on {each.device}, {rounds})"


def total_rows(builds: Builds) -> list[tuple[str, str, str, str]]:
    """Return each part of the time and of the memory: its title, both figures and a remark."""
    mine, others = _parts(builds.profile), _parts(builds.other_profile)
    ratio = contrast(mine["time"] or 0, others["time"] or 0)
    verdicts = {True: ratio, False: "within the noise", None: f"{ratio}, or noise"}
    is_exact = builds.profile.basis == builds.other_profile.basis == "estimated"
    remarks = {"time": ratio if is_exact else verdicts[builds.total_differs]}
    rows = [
        (title, duration(mine[title]), duration(others[title]), remarks.get(title, ""))
        for title in mine
        if mine[title] or others[title]
    ]
    starts = builds.profile.initializer_seconds, builds.other_profile.initializer_seconds
    if max(each or 0 for each in starts) >= MIN_START_UP_SECONDS:
        rows.append(("start-up, timed once", duration(starts[0]), duration(starts[1]), ""))
    if memory := builds.memory:
        figures = {
            "peak memory in calls": memory.call_peak_bytes,
            "  left by start-up": memory.bytes_after_start_up,
            "peak memory in start-up": memory.start_up_peak_bytes,
        }
        for title, (own, other) in figures.items():
            if own or other:
                rows.append((title, format_bytes(own), format_bytes(other), _growth(own, other)))
    return rows


def _parts(profile: Profile) -> dict[str, float | None]:
    return {
        "time": typical(profile.totals),
        "  kernels": sum(each.seconds or 0 for each in profile.launches),
        "  transfers": typical(profile.transfers),
        "  host": typical(profile.host),
    }


def contrast(seconds: float, other: float) -> str:
    """Return how our time stands to the other, as `2.90x slower`."""
    if seconds == other:
        return "the same"
    if not (seconds and other):
        return "only here" if seconds else "only there"
    return f"{other / seconds:.2f}x faster" if seconds < other else f"{seconds / other:.2f}x slower"


def _growth(size: int, other: int) -> str:
    if size == other:
        return "the same"
    return f"{format_bytes(abs(size - other))} {'more' if size > other else 'less'}"


def title_of(pair: KernelPair) -> str:
    """Return the names of a pair's kernels, with the other side's if those differ."""
    mine, others = (some(side.names, 2) or "no kernel" for side in (pair.ours, pair.theirs))
    return mine if set(pair.ours.names) == set(pair.theirs.names) else f"{mine} against {others}"


def launches_of(pair: KernelPair) -> str:
    mine, others = pair.ours.launches, pair.theirs.launches
    return str(mine) if mine == others else f"{mine}/{others}"


def no_changes(builds: Builds) -> str:
    if builds.total_differs is None:
        return "no kernel's time is known to have changed"
    return "no kernel's time changed by more than the noise"


def _change_lines(builds: Builds) -> Iterator[str]:
    if not (changes := builds.changes):
        yield no_changes(builds)
        return
    chief = builds.chief_changes
    rows = [
        (
            *(duration(pair.ours.seconds), duration(pair.theirs.seconds)),
            contrast(pair.ours.seconds, pair.theirs.seconds),
            "" if (share := builds.share(pair)) is None else f"{share:.0%}",
            *(launches_of(pair), title_of(pair)),
            layer_of(pair.origins) or short_location(pair.origins),
        )
        for pair in changes
    ]
    shown = max(MAX_CHANGES, changes.index(chief[-1]) + 1 if chief else 0)
    yield from table(
        ("this", "other", "change", "share", "launches", "kernels", "at"), rows[:shown]
    )
    if more := rows[shown:]:
        yield f"and {count(len(more), 'smaller change')}"
    if chief:
        held = sum(builds.share(pair) or 0 for pair in chief)
        way = "slower" if chief[0].difference > 0 else "faster"
        which = "the first that is" if len(chief) == 1 else f"the first {len(chief)} that are"
        yield f"{min(held, 1):.0%} of the kernels' difference is in {which} {way}"


def tensor_rows(memory: MemoryChange) -> list[tuple[str | int, ...]]:
    return [
        (
            f"{each.phase}, {each.category}",
            *(format_bytes(each.bytes), format_bytes(each.other_bytes), each.count),
            *(each.name or "", types_of(each), short_location(each.origins)),
        )
        for each in memory.tensors
    ]


def types_of(change: TensorChange) -> str:
    mine, others = (some(each, 2) for each in (change.types, change.other_types))
    return f"{mine} against {others}" if mine and others else mine or others


def verdict(cause: Cause) -> str:
    """Return after which pass the kernel's IR differs for good, or why none is named."""
    if cause.why_no_passes:
        return f"no pass is named: {cause.why_no_passes}"
    if (first := cause.first) is None:
        return "its IR ends the same on both sides, so look to LLVM, the device or its data"
    if cause.first_index == 0:
        return "its IR differs from the start, in the source"
    return f"its IR first differs after {passes_of(first)}"


def schedule_lines(pair: KernelPair) -> Iterator[str]:
    mine, other = pair.ours.schedule, pair.theirs.schedule
    if mine and mine == other:
        yield f"both schedules: {mine}"
    elif mine or other:
        yield f"this schedule:  {mine or '?'}"
        yield f"other schedule: {other or '?'}"


def _cause_lines(cause: Cause) -> Iterator[str]:
    yield f"cause: {title_of(cause.pair)}"
    if cause.pair.origins:
        yield f"  at: {short_location(cause.pair.origins)}"
    yield from (f"  {line}" for line in (*schedule_lines(cause.pair), verdict(cause)))
    if (at := cause.first_index) is None:
        return
    near = cause.passes[max(at - _PASSES_AROUND, 0) : at + _PASSES_AROUND + 1]
    rows = [(_mark(each, cause.passes[at]), passes_of(each)) for each in near]
    yield from (f"    {line}" for line in table((), rows))
    changed = cause.passes[at].diff.unified(context=1)
    yield "  from the other side's IR (-) to this side's (+):"
    yield from (f"    {line}" for line in islice(changed, MAX_DIFF_LINES))
    if left := sum(1 for _ in changed):
        yield f"    and {count(left, 'more line')}, which --json has"


def _mark(each: AlignedPass, first: AlignedPass) -> str:
    if each.is_same:
        return "the same after"
    return "differs after" if each is first else "and after"


def passes_of(row: AlignedPass) -> str:
    """Return the pass of a row, and on which side it changes the kernel, unless on both."""
    if row.name and row.other_name:
        is_one = row.name == row.other_name
        return row.name if is_one else f"{row.name} (here) and {row.other_name} (there)"
    return f"{row.name} (only here)" if row.name else f"{row.other_name} (only there)"
