"""From the profiles and the captures of two builds to what changed between them."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from itertools import chain
from pathlib import Path

from msgspec.structs import replace

from irscope.analysis.dispatches import kernel_usages
from irscope.capture.reader import Capture
from irscope.importers.dialects.iree_kernels import tile_of
from irscope.importers.resource_usage import ResourceUsage
from irscope.support.text import some
from irscope.triage.builds import noise
from irscope.triage.builds.matching import (
    LineMap,
    Match,
    have_origins,
    lines_between,
    matches,
    stem,
)
from irscope.triage.builds.memory import memory_change
from irscope.triage.builds.results import Builds, KernelPair, Kernels
from irscope.triage.profiling.results import Profile, TimedLaunch


class Measured:
    """One side: its times, and the capture of one run, unless the times came from a file."""

    def __init__(self, profile: Profile, capture: Capture | None) -> None:
        self.profile, self.capture = profile, capture

    @property
    def has_noise(self) -> bool:
        """Whether it has enough samples to tell their noise."""
        return len(self.profile.totals) >= noise.MIN_SAMPLES

    def schedule(self, kernels: Kernels) -> str | None:
        """Return how the slowest of the kernels is tiled and launched."""
        if not kernels.names:
            return None
        usage = self._usages.get(kernels.names[0], ResourceUsage(kernels.names[0]))
        tiles = usage.schedule
        if not tiles and self.capture and (tile := tile_of(self.capture, usage)):
            tiles = tile.text
        launch = f"{_sizes(kernels.workgroup_count)} workgroups" if kernels.workgroup_count else ""
        if launch and usage.workgroup_size not in (None, (1, 1, 1)):
            launch += f" of {_sizes(usage.workgroup_size or ())} threads"
        return "; ".join(filter(None, (tiles, launch))) or None

    @cached_property
    def _usages(self) -> dict[str, ResourceUsage]:
        return self.profile.usages | (kernel_usages(self.capture) if self.capture else {})


@contextmanager
def opened(paths: Iterable[Path | None]) -> Iterator[list[Capture | None]]:
    with ExitStack() as stack:
        yield [stack.enter_context(Capture.open(path)) if path else None for path in paths]


def compare_builds(
    ours: Measured, theirs: Measured, labels: tuple[str, str], at_call: int | None = None
) -> Builds:
    lines = lines_between(ours.capture, theirs.capture)
    whole = min(noise.of_kernels(each.profile).low for each in (ours, theirs))
    groups = matches(ours.profile.launches, theirs.profile.launches, lines)
    pairs = [_pair(ours, theirs, group, whole) for group in groups]
    pairs.sort(key=lambda pair: (not pair.is_change, -abs(pair.difference)))
    memory = None
    if ours.capture and theirs.capture and ours.capture.has_run and theirs.capture.has_run:
        memory = memory_change(ours.capture, theirs.capture, lines, at_call)
    total_differs = None
    if ours.has_noise and theirs.has_noise:
        quicker, slower = sorted(noise.undisturbed([s.profile.totals]) for s in (ours, theirs))
        total_differs = noise.exceeds(slower, quicker, 0, noise.MIN_RATIO_OF_TOTALS)
    return Builds(
        labels=labels,
        profile=ours.profile,
        other_profile=theirs.profile,
        total_differs=total_differs,
        pairs=pairs,
        memory=memory,
        caveats=list(_caveats(ours, theirs, lines)),
    )


def _pair(ours: Measured, theirs: Measured, group: Sequence[Match], whole: float) -> KernelPair:
    launches = [list(chain.from_iterable(side)) for side in zip(*group)]
    pair = KernelPair(_kernels(launches[0], group[0].ours), _kernels(launches[1], group[0].theirs))
    times = [noise.undisturbed(each.samples for each in side) for side in launches]
    slower, quicker = times if pair.difference > 0 else reversed(times)
    has_noise = ours.has_noise and theirs.has_noise
    ratio = noise.MIN_RATIO if has_noise else noise.MIN_RATIO_WITHOUT_NOISE
    is_timed = all(each.samples for side in launches for each in side)
    least = max(noise.MIN_SHARE * whole, noise.MIN_SECONDS_PER_LAUNCH * min(map(len, launches)))
    if not (is_timed and noise.exceeds(slower, quicker, least, ratio)):
        return pair
    pair = with_schedules(pair, ours, theirs)
    return replace(pair, is_change=has_noise or _is_rebuilt(pair.ours, pair.theirs))


def with_schedules(pair: KernelPair, ours: Measured, theirs: Measured) -> KernelPair:
    return replace(
        pair,
        ours=replace(pair.ours, schedule=ours.schedule(pair.ours)),
        theirs=replace(pair.theirs, schedule=theirs.schedule(pair.theirs)),
    )


def _is_rebuilt(ours: Kernels, theirs: Kernels) -> bool:
    mine, others = (sorted(map(stem, each.names)) for each in (ours, theirs))
    return (mine, ours.launches, ours.schedule) != (others, theirs.launches, theirs.schedule)


def _kernels(launches: Sequence[TimedLaunch], first: Sequence[TimedLaunch]) -> Kernels:
    """Sum up one side of a pair. `first` are the launches of its first match."""
    slowest = sorted(first, key=lambda each: -(each.seconds or 0))
    return Kernels(
        names=tuple(dict.fromkeys(each.name for each in slowest)),
        launches=len(launches),
        seconds=sum(each.seconds or 0 for each in launches),
        origins=tuple(dict.fromkeys(origin for each in slowest for origin in each.origins)),
        dispatch=slowest[0].index if slowest else None,
        workgroup_count=slowest[0].workgroup_count if slowest else None,
    )


def _caveats(ours: Measured, theirs: Measured, lines: LineMap) -> Iterator[str]:
    if "estimated" in (ours.profile.basis, theirs.profile.basis):
        yield "the times of sim are lower bounds from the work alone, which no schedule changes"
    elif not (ours.has_noise and theirs.has_noise):
        yield (
            f"the noise is not known, since a side has under {noise.MIN_SAMPLES} times for each "
            "launch; so a change is reported only where the kernels or their schedules differ, "
            f"and one side takes {noise.MIN_RATIO_WITHOUT_NOISE} times as long"
        )
    elif scattered := noise.unsettled(ours.profile) + noise.unsettled(theirs.profile):
        names = some(list(dict.fromkeys(scattered)), 2)
        yield f"noise could hide a change of {names}; quieten the machine, or raise --calls"
    launches = ours.profile.launches, theirs.profile.launches
    if all(launches) and not have_origins(*launches, lines):
        yield "the sides share no source lines, so kernels are matched by their names and order"
    if ours.capture and theirs.capture:
        mine, others = ([t.type for t in each.inputs()] for each in (ours.capture, theirs.capture))
        if mine != others:
            yield f"the inputs differ: ({', '.join(mine)}) against ({', '.join(others)})"
    shared = [each for each in ours.profile.caveats if each in theirs.profile.caveats]
    yield from shared
    for word, side in (("this side", ours), ("the other side", theirs)):
        yield from (f"{word}: {each}" for each in side.profile.caveats if each not in shared)


def _sizes(sizes: Sequence[int]) -> str:
    return "x".join(map(str, sizes))
