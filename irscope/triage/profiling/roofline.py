"""Launches gathered into rows, each with the least time that it could take and what stops it."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import Literal, NamedTuple

from msgspec import Struct

from irscope.analysis.wording import occupancy_text, short_location, spills_text
from irscope.importers.resource_usage import ResourceUsage
from irscope.support.origin import Origins, layer_of, layers_of, modules_around
from irscope.support.text import count
from irscope.triage.profiling.results import Peaks, Profile, TimedLaunch, Work, spread, summed

Bound = Literal["compute", "memory", "latency"]
Grouping = Literal["kernel", "layer", "op", "launch"]
CauseKind = Literal["few-workgroups", "occupancy", "spills", "scalar-code", "no-matrix-units"]

NO_LAYER, NO_OP = "(no layer)", "(no source)"
NEAR_PEAK = 0.8
"""A kernel that reaches this share of its roof needs no explanation."""
LOW_OCCUPANCY = 0.25
MIN_LAUNCHES_TO_SPLIT = 5
"""A kernel that is over in the time of fewer empty launches gains nothing by more workgroups."""


class Cause(NamedTuple):
    kind: CauseKind
    message: str


class Row(Struct, frozen=True):
    """The launches of one kernel, layer or op, or one launch. None is what is not known."""

    name: str
    launches: tuple[TimedLaunch, ...]
    seconds: float | None
    """The sum of its launches' medians, in one round."""
    spread: float | None
    share: float | None
    """Of the time of all kernels."""
    work: Work | None
    bound: Bound | None
    least_seconds: float | None
    """What it would take at the device's peaks."""
    causes: tuple[Cause, ...]

    @property
    def origins(self) -> Origins:
        return self.launches[0].origins

    @property
    def layers(self) -> list[str]:
        sites = dict.fromkeys(each.origins for each in self.launches)
        return layers_of(origin for site in sites for origin in site)

    @property
    def flops(self) -> int | None:
        return self.work.flops if self.work else None

    @property
    def bytes(self) -> int | None:
        return self.work.bytes if self.work else None

    @property
    def share_of_peak(self) -> float | None:
        """It is over 1 where the caches hold what a kernel reads."""
        if not self.seconds or self.least_seconds is None:
            return None
        return self.least_seconds / self.seconds

    @property
    def seconds_to_win(self) -> float | None:
        if self.seconds is None or self.least_seconds is None:
            return None
        return max(self.seconds - self.least_seconds, 0)

    def rate(self, amount: int | None) -> float | None:
        return amount / self.seconds if amount is not None and self.seconds else None


class Branch(NamedTuple):
    """A module of the model, with all the launches within it, or one layer."""

    row: Row
    label: str
    children: "list[Branch]"


def peak_type(element: str) -> str:
    """Return the type whose peak holds for a contraction of such elements."""
    if element in ("f16", "bf16", "f64"):
        return element
    bits = re.search(r"\d+", element)
    return "i8" if bits and int(bits[0]) <= 8 else "f32"


def matrix_peaks(peaks: Peaks, launches: Iterable[TimedLaunch]) -> dict[str, float]:
    """Return the peak of each type that has one of its own, and that the launches contract."""
    works = (each.work for each in launches if each.work)
    used = {peak_type(element) for work in works for element in work.contraction_flops}
    return {type: rate for type, rate in peaks.contraction_flops_per_second.items() if type in used}


def roofs(work: Work, peaks: Peaks) -> dict[Bound, float]:
    """Return the seconds that each limit alone would make a launch take."""
    rates, plain = peaks.contraction_flops_per_second, peaks.flops_per_second
    contracting = sum(
        n / rates.get(peak_type(type), plain) for type, n in work.contraction_flops.items()
    )
    rest = sum(work.other_flops.values()) / plain
    # Matrix units work beside the others.
    has_own_units = any(rates.get(peak_type(type), 0) > plain for type in work.contraction_flops)
    return {
        "memory": work.bytes / peaks.bytes_per_second,
        "compute": max(contracting, rest) if has_own_units else contracting + rest,
        "latency": peaks.launch_seconds,
    }


def rows_of(profile: Profile, by: Grouping = "kernel") -> list[Row]:
    """Return the rows, the slowest first. A launch belongs to the first of the ops fused in it."""
    if by == "launch":
        groups = [(each.name, [each]) for each in profile.launches]
    else:
        groups = list(_grouped(profile.launches, _namer(profile, by)).items())
    whole = _seconds(profile.launches)
    return _slowest_first(_row(name, launches, profile, whole) for name, launches in groups)


def layer_tree(profile: Profile) -> list[Branch]:
    """Return the model's outermost modules. One with a single child is shown as that child."""
    whole = _seconds(profile.launches)
    path_of = cache(modules_around)
    paths = {each.index: path_of(layer_of(each.origins) or NO_LAYER) for each in profile.launches}

    def branches(launches: Sequence[TimedLaunch], depth: int, parent: str) -> Iterator[Branch]:
        deeper = [each for each in launches if len(paths[each.index]) > depth]
        for name, within in _grouped(deeper, lambda each: paths[each.index][depth]).items():
            below = {tuple(paths[each.index][depth + 1 :][:1]) for each in within}
            if len(below) == 1 and () not in below:
                yield from branches(within, depth + 1, parent)
            else:
                children = _by_time(branches(within, depth + 1, name))
                label = name.removeprefix(parent).lstrip("./") or name
                yield Branch(_row(name, within, profile, whole), label, children)

    return _by_time(branches(profile.launches, 0, ""))


def _by_time(branches: Iterable[Branch]) -> list[Branch]:
    return sorted(branches, key=lambda each: -(each.row.seconds or 0))


def _slowest_first(rows: Iterable[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: -(row.seconds or 0))


def _namer(profile: Profile, by: Grouping) -> Callable[[TimedLaunch], str]:
    def op_of(launch: TimedLaunch) -> str:
        if not launch.origins:
            return NO_OP
        name = profile.op_names.get(launch.origins[0], "")
        return f"{short_location(launch.origins)} {name}".strip()

    if by == "layer":
        return lambda launch: layer_of(launch.origins) or NO_LAYER
    return op_of if by == "op" else lambda launch: launch.name


def _grouped(
    launches: Iterable[TimedLaunch], name_of: Callable[[TimedLaunch], str]
) -> dict[str, list[TimedLaunch]]:
    groups = defaultdict(list)
    for launch in launches:
        groups[name_of(launch)].append(launch)
    return groups


def _seconds(launches: Sequence[TimedLaunch]) -> float | None:
    known = [seconds for each in launches if (seconds := each.seconds) is not None]
    return sum(known) if known else None


def _row(name: str, launches: Sequence[TimedLaunch], profile: Profile, whole: float | None) -> Row:
    seconds, work = _seconds(launches), Work.total([each.work for each in launches])
    bound = least = None
    if work and profile.peaks:
        weights, least = Counter[Bound](), 0.0
        for launch in launches:
            limits = roofs(launch.work or Work(), profile.peaks)
            highest = max(limits, key=limits.__getitem__)
            weights.update({highest: round((launch.seconds or limits[highest]) * 1e12)})
            # The latency is that of a typical empty kernel, which a tiny one may just beat.
            is_quicker = highest == "latency" and (launch.seconds or math.inf) < limits[highest]
            least += (launch.seconds or 0) if is_quicker else limits[highest]
        bound = max(weights, key=weights.__getitem__)
    share = seconds / whole if whole and seconds is not None else None
    causes: tuple[Cause, ...] = ()
    is_near_peak = bool(seconds and least and least > NEAR_PEAK * seconds)
    if profile.basis == "estimated" or not is_near_peak:
        causes = tuple(_causes(max(launches, key=lambda each: each.seconds or 0), profile))
    return Row(
        name, tuple(launches), seconds, spread(summed(launches)), share, work, bound, least, causes
    )


def _causes(launch: TimedLaunch, profile: Profile) -> Iterator[Cause]:
    """Yield what is known to keep a launch below its roof."""
    usage = profile.usages.get(launch.name) or ResourceUsage(launch.name)
    is_gpu = bool(usage.target and usage.target.is_gpu)
    latency = profile.peaks.launch_seconds if profile.peaks else 0
    is_brief = (launch.seconds or 0) < MIN_LAUNCHES_TO_SPLIT * latency
    if launch.workgroup_count and (wanted := profile.parallel_workgroups) and not is_brief:
        x, y, z = launch.workgroup_count
        if x * y * z < NEAR_PEAK * wanted:
            units = count(wanted, "multiprocessor" if is_gpu else "thread")
            yield Cause("few-workgroups", f"too few workgroups: {x * y * z} for {units}")
    if usage.occupancy and usage.occupancy.fraction < LOW_OCCUPANCY:
        yield Cause("occupancy", f"low occupancy, {occupancy_text(usage)}")
    if usage.register_usage and usage.spills:
        yield Cause("spills", f"it spills registers: {spills_text(usage.register_usage)}")
    if launch.name in profile.scalar_kernels:
        yield Cause("scalar-code", "scalar code: none of its arithmetic is on vectors")
    if launch.work and usage.target and usage.uses_matrix_units is False:
        for type in launch.work.contraction_flops.keys() & set(usage.target.matrix_types):
            yield Cause("no-matrix-units", f"no matrix units, though the GPU has them for {type}")
