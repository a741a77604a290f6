"""`bisect`: the first of our passes after which the program computes something else."""

import bisect
from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from irscope.driver.options import Note, Options
from irscope.evaluator import Fault, UnevaluableError
from irscope.inputs.files import InputFile
from irscope.ir.dialects.builtin import Module
from irscope.triage.compare import coverage
from irscope.triage.compare.changes import narrowed
from irscope.triage.compare.culprits import Bisection, Culprit, Original
from irscope.triage.dispatches.kernels import OwnKernels
from irscope.triage.numerics.tolerance import Limits
from irscope.triage.results import NotChecked
from irscope.triage.runs import Build, Run, WrongDispatch, examine, wrong_output
from irscope.vm.debug_info import DebugInfo

_EVALUATED_WHOLE = ("input", "optimize", "flow", "stream")


class _Stage(NamedTuple):
    """The IR after a pass."""

    phase: str
    name: str
    module: Module


def bisect_passes(
    file: InputFile, options: Options, folder: Path, note: Note, limits: Limits
) -> Bisection:
    stages: list[_Stage] = []
    last = ["input", "parse"]

    def keep(phase: str, name: str, module: Module) -> None:
        if last[0] in (*_EVALUATED_WHOLE, "kernels"):
            stages.append(_Stage(last[0], last[1], module.clone({})))
        last[:] = phase, name

    build = Build(file, options, folder, note, keep)
    call = build.call
    original = Original(stages[0].module, call, limits)
    not_checked = [*coverage.of_call(build, call), *coverage.of_front_ends(build)]
    whole = [stage for stage in stages if stage.phase in _EVALUATED_WHOLE]
    if found := _among_programs(whole, original, not_checked):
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
    original: Original,
    not_checked: list[NotChecked],
) -> tuple[int, Culprit] | None:
    """Return the first stage that is wrong, with its place. Those it cannot run are noted."""

    @cache
    def is_changed(place: int) -> bool:
        try:
            return original.is_changed_in(stages[place].module)
        except UnevaluableError as error:
            if stages[place].phase != "stream":
                raise
            not_checked.append(NotChecked(f"the pass {stages[place].name}", error.message))
            return is_changed(place - 1)

    last = len(stages) - 1
    if not is_changed(last):
        return None
    first = bisect.bisect_left(range(last), True, 1, key=is_changed)
    modules = stages[first - 1].module, stages[first].module
    return first, Culprit(stages[first].name, *original.explain(*modules))


def _among_kernels(
    stages: Sequence[_Stage], build: Build, run: Run, wrong: WrongDispatch, limits: Limits
) -> Culprit:
    """Return the first stage at which the kernel's IR is wrong or fails. `stages[0]` is right."""
    event, info, skipped = wrong.event, DebugInfo.of(build.module), list[str]()
    name, origins = stages[-1].name, run.dispatches[event.index].origins
    target = build.hardware.target
    for before, stage in pairwise(stages[:-1]):
        try:
            made = OwnKernels(info, stage.module, target).expected(event, wrong.inputs)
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
