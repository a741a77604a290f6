"""Profiles of times that were taken earlier: those in a capture, and those in an `.ireeprof`."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from pathlib import PurePath

from msgspec.structs import replace

from irscope.analysis.calls import numbered_call
from irscope.analysis.code_usage import with_code_usage
from irscope.analysis.dispatches import launches
from irscope.capture.reader import Capture
from irscope.capture.records import Dispatch
from irscope.driver.iree_compiler.caching import KERNEL_SOURCES
from irscope.support.errors import UsageError
from irscope.support.text import count
from irscope.targets import Target
from irscope.triage.profiling import judging
from irscope.triage.profiling.launches import LaunchFacts
from irscope.triage.profiling.peaks import stored_peaks
from irscope.triage.profiling.results import Profile, TimedLaunch, summed, typical
from irscope.vm import vmfb

_COLD = "each launch was timed once, cold, as it was recorded; `profile` on the program warms it up"


def profile_of_capture(capture: Capture, at_call: int | None = None) -> Profile:
    """Return the profile of a recorded run. It runs nothing, so its peaks may be missing."""
    failure = capture.failure
    if capture.program.kind == "profile-file":
        gap = failure.message if failure else None
        return profile_of_times(capture.program.path, capture.dispatches(), gap)
    data, sources = capture.module_bytes(), capture.blob(KERNEL_SOURCES)
    module = vmfb.read(data) if data else None
    facts = LaunchFacts(module, sources.decode() if sources else None) if module else None
    calls = [chosen] if (chosen := numbered_call(capture, at_call)) else capture.function_calls()
    first_step = min((each.first_step for each in capture.function_calls()), default=0)
    timed, start_up, call_number = [], 0.0, cache(capture.call_number)
    for each in capture.dispatches():
        number = call_number(each.ran_at)
        if each.ran_at < first_step:
            start_up += each.seconds or 0
        elif each.finished and at_call in (None, number):
            constants = tuple(word or 0 for word in each.constants)
            work = facts.work(each.name, constants) if facts else None
            timed.append(replace(_launch([each]), call=number, work=work))
    device = next(iter(capture.devices()), None)
    firsts = with_code_usage(capture, launches(capture, only_first=True))
    profile = Profile(
        title=count(len(calls), "call") if len(calls) != 1 else f"@{calls[0].function}",
        device=device.name if device else "an unknown device",
        target=judging.target_name(device.target) if device and device.target else None,
        basis="estimated" if device and device.name == "sim" else "recorded",
        launches=tuple(timed),
        totals=summed(timed),
        initializer_seconds=start_up or None,
        usages={each.name: each.usage for each in firsts},
        caveats=(_COLD,) if any(each.samples for each in timed) else (),
    )
    if failure:
        profile = judging.with_caveat(profile, "the run failed, and this is what ran before that")
    if module:
        texts = {each.path: each.text for each in capture.sources()}
        profile = judging.with_code_facts(profile, module, texts)
    profile = judging.with_uncounted(profile, has_kernel_ir=bool(facts and facts.has_kernel_ir))
    if device and device.target:
        profile = _with_known_peaks(profile, device.target)
    return judging.as_estimate(profile) if profile.basis == "estimated" else profile


def _with_known_peaks(profile: Profile, target: Target) -> Profile:
    if profile.device == "cuda":
        profile = replace(profile, parallel_workgroups=target.multiprocessor_count)
    if peaks := stored_peaks(target):
        return judging.with_peaks(profile, peaks)
    return judging.with_published_peaks(profile, target) if target.is_gpu else profile


def profile_of_times(
    name: str, dispatches: Sequence[Dispatch], gap: str | None, calls: int | None = None
) -> Profile:
    """Return the profile of an `.ireeprof` file, which does not tell where a call ends."""
    if calls and len(dispatches) % calls:
        raise UsageError(
            f"{name} has {count(len(dispatches), 'launch')}, which {calls} calls cannot share"
        )
    length = len(dispatches) // calls if calls else _period(dispatches, is_whole=gap is None)
    rounds = [dispatches[at : at + length] for at in range(0, len(dispatches) - length + 1, length)]
    if any([each.name for each in one] != [each.name for each in rounds[0]] for one in rounds):
        raise UsageError(f"the launches in {name} are not those of {calls} equal calls")
    begins = [min(each.start or 0 for each in one) for one in rounds]
    timed = []
    for repeats in zip(*rounds):
        starts = [(each.start or 0) - begin for each, begin in zip(repeats, begins)]
        timed.append(replace(_launch(repeats), start=typical(starts)))
    spans, gaps = zip(*map(_span_and_gaps, rounds))
    caveats = [gap] if gap else []
    if rounds[1:] and not calls:
        caveats.append(
            f"its launches repeat, so they are taken as {len(rounds)} calls; else give --calls N"
        )
    return Profile(
        title=PurePath(name).name,
        device=dispatches[0].device or "an unknown device",
        basis="recorded",
        launches=tuple(timed),
        totals=spans,
        host=gaps,
        caveats=tuple(caveats),
    )


def with_facts_of(profile: Profile, simulated: Profile) -> Profile:
    """Return the profile with the work and the origins of the same launches in its source."""
    theirs, ours = defaultdict(list), defaultdict(list)
    for each in simulated.launches:
        theirs[each.name].append(each)
    for each in profile.launches:
        ours[each.name].append(each)
    found = {
        own.index: replace(own, origins=other.origins, work=other.work)
        for name, alike in ours.items()
        if len(alike) == len(theirs[name])
        for own, other in zip(alike, theirs[name])
    }
    timed = tuple(found.get(each.index, each) for each in profile.launches)
    profile = replace(profile, launches=timed, op_names=simulated.op_names)
    if missing := len(timed) - len(found):
        advice = "add the flags, the inputs and the --iree-compile that made them"
        return judging.with_caveat(
            profile, f"--source does not make {count(missing, 'launch')}; {advice}"
        )
    return judging.with_uncounted(profile, has_kernel_ir=True)


def _launch(repeats: Sequence[Dispatch]) -> TimedLaunch:
    first = repeats[0]
    x, y, z = first.workgroup_count or (None, None, None)
    return TimedLaunch(
        first.index,
        first.name,
        tuple(each.seconds for each in repeats if each.seconds is not None),
        origins=first.origins,
        workgroup_count=(x, y, z) if x and y and z else None,
    )


def _period(dispatches: Sequence[Dispatch], *, is_whole: bool) -> int:
    """Return the fewest launches that end with a submission, and that all the others repeat."""
    kernels = [(each.name, each.workgroup_count) for each in dispatches]
    for length, (last, following) in enumerate(pairwise(dispatches[: len(kernels) // 2 + 1]), 1):
        if last.ran_at == following.ran_at or (is_whole and len(kernels) % length):
            continue
        if all(kernels[at] == kernels[at - length] for at in range(length, len(kernels))):
            return length
    return len(kernels)


def _span_and_gaps(dispatches: Sequence[Dispatch]) -> tuple[float, float]:
    """Return the time from the first start to the last end, and how much of it no kernel ran."""
    intervals = sorted((each.start or 0, each.seconds or 0) for each in dispatches)
    end, gaps = intervals[0][0], 0.0
    for start, seconds in intervals:
        gaps += max(start - end, 0)
        end = max(end, start + seconds)
    return end - intervals[0][0], gaps
