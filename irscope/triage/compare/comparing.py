"""`compare`: the first dispatch in which a run differs from the reference, or from another run."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from irscope.capture.reader import Capture
from irscope.driver.options import Note, Options
from irscope.evaluator import Perturbation, UnevaluableError
from irscope.inputs.files import InputFile
from irscope.ir.elements import Array
from irscope.support.errors import NoVerdict, UsageError
from irscope.support.origin import Origins
from irscope.triage.compare import coverage, saved, yardstick
from irscope.triage.compare.aligning import line_map, on_our_lines
from irscope.triage.compare.matching import Matcher, differing_results
from irscope.triage.numerics.sampling import MIN_SAMPLES, Sampler, refuse_chaos
from irscope.triage.numerics.tolerance import Limits, Mismatch
from irscope.triage.numerics.traces import Call, Evaluation, Trace
from irscope.triage.results import Kind, NotChecked
from irscope.triage.runs import Build, Run, examine


class Side(NamedTuple):
    file: InputFile
    options: Options


class Difference(Struct, frozen=True):
    kind: Kind
    mismatch: Mismatch
    origins: Origins = ()
    dispatch: int | None = None
    is_theirs: bool = False
    """`dispatch` is one of the other side's."""


class Comparison(Struct):
    ours: Run
    theirs: Run | None
    """This is None if the other side is the reference."""
    first: Difference | None = None
    results: dict[int, Mismatch] = {}
    handed_down: int = 0
    """How many later dispatches differ though they are right on their own inputs."""
    not_checked: list[NotChecked] = []


def compare(
    ours: Side, theirs: Side | None, folder: Path, note: Note, limits: Limits, *, wide: bool = False
) -> Comparison:
    """Compare two sides, or one with the reference, which computes in f64 if `wide`."""
    if theirs is None and ours.file.kind != "mlir":
        raise UsageError(
            f"the reference evaluator needs MLIR text, and {ours.file.name} has none",
            hint="give its source as a second file, or another module or capture",
        )
    sides = [ours, theirs] if theirs else [ours]
    builds = [None if s.file.kind == "capture" else Build(*s, folder, note) for s in sides]
    call = _call(sides, builds)
    runs = [_run(side, build, call, limits, note) for side, build in zip(sides, builds)]
    comparison = Comparison(runs[0], runs[1] if theirs else None)
    lines = _line_map(theirs.file, ours.file) if theirs else None
    is_foreign = any(side.options.compiler == "iree" or side.file.kind != "mlir" for side in sides)
    sourced = [each for each in builds if each and each.file.kind == "mlir"]
    if lines is None:
        sourced = sourced[:1]  # One evaluation serves for two builds of one text.
    evaluations = []
    for build in sourced:
        assert call
        try:
            if build.changes_inputs:
                raise UnevaluableError("the reference does not follow inputs that change in place")
            evaluation = Evaluation(build.source, call, wide=wide, for_other_compiler=is_foreign)
        except UnevaluableError as error:
            if theirs is None:
                hint = "compare it with another build instead: --against 'OPTIONS'"
                raise NoVerdict(error.message, at=error.at, hint=hint) from error
            note(error.message)
        else:
            evaluations.append((evaluation, build is not builds[0]))

    def widen(perturbation: Perturbation) -> None:
        for evaluation, _ in evaluations:
            evaluation.widen(perturbation)

    def find() -> dict[int, Mismatch]:
        if theirs:
            yardstick.bound_results(expected, [each.trace for each, _ in evaluations])
        return differing_results(actual, expected, limits)

    actual, expected = runs[0].trace, runs[1].trace if theirs else evaluations[0][0].trace
    sampler, failure = Sampler(widen), _failure(actual, expected, is_reference=theirs is None)
    if not failure:
        comparison.results = sampler.settle(find)
    if not any(run.wrong for run in runs):
        refuse_chaos(comparison.results)
    comparison.not_checked = list(_not_checked(comparison, builds, call, expected))
    if not (failure or comparison.results or comparison.ours.wrong):
        return comparison

    def aligned(trace: Trace) -> Trace:
        return trace if lines is None else on_our_lines(trace, lines, ours.file.name)

    sampler.take_at_least(MIN_SAMPLES)
    references = [
        aligned(each.trace) if is_theirs else each.trace for each, is_theirs in evaluations
    ]
    if theirs:
        expected = aligned(expected)
        yardstick.bound_values(expected, references[-1] if references else None)
    if None in builds:
        actual, expected = saved.as_statistics(actual), saved.as_statistics(expected)
    matcher = Matcher(actual, expected, limits, by_value=is_foreign or lines == {})
    _locate(comparison, actual, expected, matcher, failure)
    if (first := comparison.first) and first.kind == "differs" and lines and len(references) == 2:
        comparison.first = _at_the_op(first, references[0], references[1], limits)
    return comparison


def _not_checked(
    comparison: Comparison, builds: list[Build | None], call: Call | None, expected: Trace
) -> Iterator[NotChecked]:
    ours, theirs = comparison.ours, comparison.theirs
    if call and (build := next(filter(None, builds))):
        yield from coverage.of_call(build, call)
        if theirs is None:
            yield from coverage.of_front_ends(build)
    yield from coverage.of_dispatches(ours)
    if theirs:
        yield from coverage.of_dispatches(theirs, " of the other side")
    if theirs and any(each.tolerance.is_capped for each in expected.results):
        reason = "the reference had no source that it could run, so tolerances go by type alone"
        yield NotChecked("each element's own error bound", reason)
    if not (comparison.results or expected.failure or ours.trace.failure):
        yield from coverage.of_results(ours.trace, expected)


def _line_map(theirs: InputFile, ours: InputFile) -> dict[int, int] | None:
    """Map their lines to ours, or return None if the texts are the same or one is unknown."""
    old, new = _source_text(theirs), _source_text(ours)
    return line_map(old, new) if old and new and old != new else None


def _source_text(file: InputFile) -> str | None:
    if file.kind == "capture":
        with Capture.open(file.path) as capture:
            return next((each.text for each in capture.sources()), None)
    return file.text() if file.kind == "mlir" else None


def _at_the_op(first: Difference, ours: Trace, theirs: Trace, limits: Limits) -> Difference:
    """Return the difference, led by the op at which the two sources diverge in the reference."""
    roots = ours.sources_of(range(len(ours.results)))
    divergence = Matcher(ours, theirs, limits).first_divergence(roots)
    place = divergence.value.origins[:1] if divergence else ()
    within = [each for each in first.origins if place and each.line == place[0].line]
    return replace(first, origins=tuple(dict.fromkeys([*within, *first.origins])))


def _call(sides: list[Side], builds: list[Build | None]) -> Call | None:
    """Return the call for both sides, with a capture's inputs unless the user gives some."""
    if (build := next(filter(None, builds), None)) is None:
        return None
    for side in sides:
        if side.file.kind == "capture" and not build.options.names_calls:
            with Capture.open(side.file.path) as capture:
                calls = saved.saved_calls(
                    capture, side.file.name, build.module, build.options.function
                )
            return Call.of(calls, build.parameters, build.options.at_call)
    return build.call


def _run(side: Side, build: Build | None, call: Call | None, limits: Limits, note: Note) -> Run:
    if build and call:
        return examine(build, call, limits)
    with Capture.open(side.file.path) as capture:
        run = saved.saved_run(capture, side.file.name, side.options.at_call)
        inputs = saved.saved_inputs(capture, side.file.name) if call else []
    if call and not all(map(_is_same, inputs, call.arguments)):
        note(f"{side.file.name} was recorded with other inputs")
    if run.dispatches and not run.trace.values:
        note(f"{side.file.name} has only results; `irscope record --values` keeps each dispatch's")
    return run


def _is_same(saved_input: Array, given: object) -> bool:
    return saved_input.tobytes() == np.asarray(given).astype(saved_input.dtype).tobytes()


def _locate(
    comparison: Comparison,
    actual: Trace,
    expected: Trace,
    matcher: Matcher,
    failure: Difference | None,
) -> None:
    """Set the comparison's first difference, and count the dispatches that only inherit it."""
    ours, theirs = comparison.ours, comparison.theirs
    roots = actual.sources_of(comparison.results)
    differs = bool(failure or comparison.results)
    found = list(_wrong_kernels(comparison, matcher, differs))
    divergence = matcher.first_divergence(roots or range(len(actual.values))) if differs else None
    if divergence and divergence.value.dispatch is not None:
        value = divergence.value
        is_faithful = theirs is None and value.dispatch not in ours.unchecked
        lines = {origin.line for origin in value.origins}
        shared = [each for each in divergence.counterpart.origins if each.line in lines]
        origins = tuple(dict.fromkeys([*shared[:1], *value.origins]))
        kind: Kind = "rewritten" if is_faithful else "differs"
        found.append(Difference(kind, divergence.mismatch, origins, value.dispatch))
    if failure and expected.failure and theirs is None:
        found.insert(0, failure)
    elif found:
        # A kernel that is wrong on its own inputs is certain, where a match by origin is not.
        found.sort(key=lambda each: each.kind != "kernel")
    elif differs:
        found.append(failure or _in_results(comparison, actual, expected, matcher))
    comparison.first = first = next(iter(found), None)
    if first and first.dispatch is not None and not first.is_theirs:
        wrong = {each.event.index for each in ours.wrong}
        later = {
            value.dispatch
            for place, value in enumerate(actual.values)
            if (value.dispatch or 0) > first.dispatch and matcher.verdict(place) is False
        }
        comparison.handed_down = len(later - wrong - ours.unchecked.keys())


def _wrong_kernels(comparison: Comparison, matcher: Matcher, differs: bool) -> Iterator[Difference]:
    """Yield the dispatches that are wrong on their own inputs, unless both sides err alike."""
    ours, theirs = comparison.ours, comparison.theirs
    for run in (ours, theirs) if theirs and differs else (ours,):
        for wrong in run.wrong:
            if run is theirs or theirs is None or matcher.verdict(wrong.place) is not True:
                index = wrong.event.index
                origins = run.dispatches[index].origins
                yield Difference("kernel", wrong.mismatch, origins, index, run is theirs)


def _failure(actual: Trace, expected: Trace, *, is_reference: bool) -> Difference | None:
    if actual.failure and expected.failure:
        ours = actual.failure
        raise NoVerdict(f"both sides fail: {ours.message}", at=ours.at, hint=ours.hint)
    if (error := actual.failure or expected.failure) is None:
        return None
    other = "the reference" if is_reference else "the other side"
    text = f"only {'it' if actual.failure else other} fails: {error.message}"
    return Difference("failure", Mismatch(None, text), (error.at,) if error.at else ())


def _in_results(
    comparison: Comparison, actual: Trace, expected: Trace, matcher: Matcher
) -> Difference:
    number, wrong = next(iter(comparison.results.items()))
    roots = actual.sources_of([number])
    if unmatched := matcher.first_unmatched(roots):
        text = f"in the end, {wrong.text}"
        return Difference(
            "unmatched", wrong._replace(text=text), unmatched.origins, unmatched.dispatch
        )
    if writers := [actual.values[place] for place in roots]:
        return Difference("result", wrong, writers[-1].origins, writers[-1].dispatch)
    origins = expected.results[number].origins if number < len(expected.results) else ()
    return Difference("result", wrong, origins)
