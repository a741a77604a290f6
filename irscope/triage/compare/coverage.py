"""What a verdict of `compare` or `bisect` does not cover."""

from collections import defaultdict
from collections.abc import Iterator

from irscope.compiler.frontends.passes import FRONT_ENDS
from irscope.support.text import count, some
from irscope.triage.numerics.tolerance import count_undecided
from irscope.triage.numerics.traces import Call, Trace, signed_like
from irscope.triage.results import NotChecked
from irscope.triage.runs import Build, Run
from irscope.vm.signature import entry_points


def of_call(build: Build, call: Call) -> Iterator[NotChecked]:
    if call.is_made_up:
        yield NotChecked("real inputs", "these were made up; give yours with --input")
    names = dict.fromkeys(name.removesuffix("$async") for name in entry_points(build.module))
    made = list(dict.fromkeys(name.removesuffix("$async") for name in call.functions))
    if others := [f"@{name}" for name in names if name not in made]:
        only = f"only {some([f'@{name}' for name in made])} {'were' if made[1:] else 'was'} run"
        yield NotChecked(some(others, 8), f"{only}; choose with --function or --call")


def of_front_ends(build: Build) -> Iterator[NotChecked]:
    """Yield the front ends that lower both the reference and our build, which would err alike."""
    if build.options.compiler != "iree":
        for front_end in FRONT_ENDS:
            if any(map(front_end.is_needed_by, build.source.walk())):
                remedy = "`compare --against '--compiler iree'` checks it"
                yield NotChecked(f"the pass {front_end.name}", f"the reference uses it; {remedy}")


def of_dispatches(run: Run, whose: str = "") -> Iterator[NotChecked]:
    by_reason = defaultdict(list)
    for index, reason in run.unchecked.items():
        by_reason[reason].append(str(index))
    for reason, indices in by_reason.items():
        subject = f"{count(len(indices), 'dispatch')}{whose} ({some(indices)}) on their own inputs"
        yield NotChecked(subject, reason)
    if run.sampled:
        ran, total = map(sum, zip(*run.sampled.values()))
        dispatches = f"{count(len(run.sampled), 'dispatch')}{whose}"
        yield NotChecked(
            f"{total - ran} workgroups of {dispatches} ({some(list(map(str, run.sampled)))})",
            f"the emulator ran a sample of {ran} of {total}, and the reference did the rest",
        )


def of_results(actual: Trace, expected: Trace) -> Iterator[NotChecked]:
    """Yield the elements that are within tolerance though the sides have nothing in common."""
    for number, (ours, theirs) in enumerate(zip(actual.results, expected.results)):
        if undecided := count_undecided(signed_like(ours.array, theirs.array), theirs.array):
            yield NotChecked(
                f"{count(undecided, 'element')} of result {number}",
                "the sides disagree there, but rounding alone can decide a near tie or a "
                "cancellation; --atol 0 shows the worst",
            )
