"""`bisect`: the first of our passes after which the program computes something else."""

import bisect
from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from irscope.driver.options import Note, Options
from irscope.evaluator import Fault, UnevaluableError
from irscope.inputs.files import InputFile
from irscope.ir.dialects.builtin import Module
from irscope.support.errors import NoVerdict, UsageError
from irscope.support.origin import Origins
from irscope.triage.compare import coverage
from irscope.triage.compare.changes import narrowed
from irscope.triage.compare.matching import Matcher, differing_results
from irscope.triage.dispatches.kernels import OwnKernels
from irscope.triage.numerics.sampling import MIN_SAMPLES, Sampler
from irscope.triage.numerics.tolerance import Limits, Mismatch
from irscope.triage.numerics.traces import Call, Evaluation, Trace
from irscope.triage.results import NotChecked
from irscope.triage.runs import Build, Run, WrongDispatch, examine, wrong_output
from irscope.vm.debug_info import DebugInfo

_EVALUATED_WHOLE = ("input", "optimize", "flow", "stream")


class Culprit(Struct, frozen=True):
    pass_name: str | None
    """This is None if the results differ, but in a phase whose IR the reference does not run."""
    text: str
    origins: Origins = ()
    dispatch: int | None = None


class Bisection(NamedTuple):
    culprit: Culprit | None
    """This is None if no pass changes what the program computes."""
    not_checked: list[NotChecked]


class _Original:
    """What the program computes before any pass has run."""

    def __init__(self, module: Module, call: Call, limits: Limits) -> None:
        evaluation = Evaluation(module, call)
        self.trace, self._limits = evaluation.trace, limits
        self._sampler = Sampler(evaluation.widen)
        if error := self.trace.failure:
            message = f"the program fails before any pass has run: {error.message}"
            raise NoVerdict(message, at=error.at, hint="`irscope check` explains the failure")

    def wrong_results(self, actual: Trace) -> dict[int, Mismatch]:
        if actual.failure:
            return {}
        return self._sampler.settle(lambda: differing_results(actual, self.trace, self._limits))

    def change(self, actual: Trace) -> str | None:
        """Say how `actual` differs, if it does."""
        if actual.failure:
            return f"the program fails: {actual.failure.message}"
        wrong = self.wrong_results(actual).items()
        return next((f"result {number}: {each.text}" for number, each in wrong), None)


class _Stage(NamedTuple):
    """The IR after a pass."""

    phase: str
    name: str
    module: Module


def bisect_passes(
    file: InputFile, options: Options, folder: Path, note: Note, limits: Limits
) -> Bisection:
    if options.compiler == "iree":
        raise UsageError(
            "bisect runs the IR between irscope's own passes, and cannot run IREE's",
            hint="`irscope compare --compiler iree` names the first wrong dispatch",
        )
    stages: list[_Stage] = []
    last = ["input", "parse"]

    def keep(phase: str, name: str, module: Module) -> None:
        if last[0] in (*_EVALUATED_WHOLE, "kernels"):
            stages.append(_Stage(last[0], last[1], module.clone({})))
        last[:] = phase, name

    build = Build(file, options, folder, note, keep)
    call = build.call
    original = _Original(stages[0].module, call, limits)
    not_checked = [*coverage.of_call(build, call), *coverage.of_front_ends(build)]
    whole = [stage for stage in stages if stage.phase in _EVALUATED_WHOLE]
    if found := _among_programs(whole, original, call, limits, not_checked):
        first, culprit = found
        kernel = None
        if whole[first].phase == "stream" and (run := examine(build, call, limits)).wrong:
            # Its values are bytes by now, so only a run can tell which dispatch it is.
            event = run.wrong[0].event
            kernel, origins = event.export.name, run.dispatches[event.index].origins
            culprit = replace(culprit, origins=origins, dispatch=event.index)
        modules = whole[first - 1].module, whole[first].module
        culprit = replace(culprit, origins=narrowed(culprit.origins, *modules, kernel))
        return Bisection(culprit, not_checked)
    run = examine(build, call, limits)
    not_checked += coverage.of_dispatches(run)
    if run.wrong:
        kernels = [whole[-1], *(stage for stage in stages if stage.phase == "kernels")]
        return Bisection(_among_kernels(kernels, build, run, run.wrong[0], limits), not_checked)
    if text := original.change(run.trace):
        text += "; no kernel was found wrong, so look in the hal and vm phases"
        return Bisection(Culprit(None, text), not_checked)
    return Bisection(None, [*not_checked, *coverage.of_results(run.trace, original.trace)])


def _among_programs(
    stages: Sequence[_Stage],
    original: _Original,
    call: Call,
    limits: Limits,
    not_checked: list[NotChecked],
) -> tuple[int, Culprit] | None:
    """Return the first stage that is wrong, with its place. Those it cannot run are noted."""

    @cache
    def is_changed(place: int) -> bool:
        try:
            return bool(original.change(Evaluation(stages[place].module, call).trace))
        except UnevaluableError as error:
            if stages[place].phase != "stream":
                raise
            not_checked.append(NotChecked(f"the pass {stages[place].name}", error.message))
            return is_changed(place - 1)

    last = len(stages) - 1
    if not is_changed(last):
        return None
    first = bisect.bisect_left(range(last), True, 1, key=is_changed)
    earlier = Evaluation(stages[first - 1].module, call)
    Sampler(earlier.widen).take_at_least(MIN_SAMPLES)
    before, after = earlier.trace, Evaluation(stages[first].module, call).trace
    text, wrong = original.change(after) or "", original.wrong_results(after)
    roots = [*after.failed_on, *after.sources_of(wrong)]
    matcher = Matcher(after, before, limits)
    divergence = matcher.first_divergence(roots) or matcher.first_divergence(
        range(len(after.values))
    )
    if divergence:
        text = f"this op's value changes: {divergence.mismatch.text}\nthen {text}"
        return first, Culprit(stages[first].name, text, divergence.value.origins)
    place = after.failure.at if after.failure else None
    return first, Culprit(stages[first].name, text, (place,) if place else ())


def _among_kernels(
    stages: Sequence[_Stage], build: Build, run: Run, wrong: WrongDispatch, limits: Limits
) -> Culprit:
    """Return the first stage at which the kernel's IR is wrong or fails. `stages[0]` is right."""
    event, info, skipped = wrong.event, DebugInfo.of(build.module), list[str]()
    name, origins = stages[-1].name, run.dispatches[event.index].origins
    for before, stage in pairwise(stages[:-1]):
        try:
            made = OwnKernels(info, stage.module).expected(event, wrong.inputs)
            is_wrong = bool(wrong_output(build.kernels, event, wrong.inputs, made, limits))
        except UnevaluableError:
            skipped.append(stage.name)
            continue
        except Fault:
            is_wrong = True
        if is_wrong:
            name = stage.name
            origins = narrowed(origins, before.module, stage.module, event.export.name)
            break
        skipped.clear()
    text = f"dispatch {event.index} ({event.export.name}) goes wrong: {wrong.mismatch.text}"
    if skipped:
        text += f"\nit may also be {', '.join(skipped)}, whose IR the reference cannot run"
    return Culprit(name, text, origins, event.index)
