"""`bisect --releases`: the release of IREE's compiler with which a fault came, or went."""

from enum import IntEnum
from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from irscope.driver import running
from irscope.driver.building import build
from irscope.driver.calls import requested_calls
from irscope.driver.deaths import ProcessDied
from irscope.driver.devices import Hardware
from irscope.driver.iree_compiler import releases
from irscope.driver.iree_compiler.command import iree_command
from irscope.driver.iree_compiler.compiling import refusal_of_input
from irscope.driver.isolation import Parent, Task
from irscope.driver.options import Options
from irscope.inputs.files import InputFile
from irscope.ir.text.reading import parse_module
from irscope.support.errors import CompileError, IrscopeError, NoVerdict, UsageError
from irscope.triage.compare.culprits import Original
from irscope.triage.compare.searching import find_change
from irscope.triage.numerics.sampling import Chaos
from irscope.triage.numerics.tolerance import Limits, Tolerance
from irscope.triage.numerics.traces import Call, ObservedTensor, Trace
from irscope.triage.results import NotChecked, Outcome, ReleasesResult, TriedRelease
from irscope.triage.runs import NOT_THE_PROGRAMS
from irscope.vm.parameters import Parameters
from irscope.vm.signature import entry_point
from irscope.vm.status import Trap


class _Stage(IntEnum):
    """What a release must get through, in order."""

    READ = 0
    COMPILE = 1
    RUN = 2
    VALUES = 3
    END = 4


class _Trial(NamedTuple):
    stage: _Stage
    """The first that the release did not get through."""
    message: str
    is_fault: bool = False
    """If not, nothing is known of that stage."""

    def has_fault(self, stage: _Stage) -> bool | None:
        """Return whether it has a fault at that stage, or None if it did not get far enough."""
        if self.stage > stage:
            return False
        return True if self.stage == stage and self.is_fault else None


def bisect_releases(
    file: InputFile, options: Options, span: str, parent: Parent, limits: Limits
) -> ReleasesResult:
    names = releases.releases_in(span, parent.folder)
    folder = releases.cache_folder() if options.cache else parent.folder / "releases"
    trials: dict[int, _Trial] = {}

    def trial(place: int) -> _Trial:
        if place not in trials:
            parent.report(f"trying IREE {names[place]}")
            program = releases.install(names[place], folder, parent.folder, parent.note)
            chosen = replace(options, compiler="iree", iree_compile=program)
            trials[place] = _isolated(file, chosen, limits, parent)
        return trials[place]

    def first_known(places: range, stage: _Stage) -> int | None:
        return next((each for each in places if trial(each).has_fault(stage) is not None), None)

    def no_verdict() -> NoVerdict:
        listed = "".join(f"\n  {names[at]}: {each.message}" for at, each in sorted(trials.items()))
        return NoVerdict(f"fewer than two releases in {span} could be judged:{listed}")

    forwards, backwards = range(len(names)), range(len(names))[::-1]
    if trial(len(names) - 1).stage == _Stage.READ and trial(0) == trial(len(names) - 1):
        # It is most likely a slip, which is not worth installing every release for.
        message = f"{names[0]} and {names[-1]} agree: {trial(0).message}"
        raise NoVerdict(message, hint="if a release between them takes it, make that one an end")
    ends = [first_known(places, _Stage.COMPILE) for places in (backwards, forwards)]
    reached = [trial(end) for end in ends if end is not None]
    if not reached:
        raise no_verdict()
    # The fault to look for is the newest release's, and else the oldest's.
    fault = next((each for each in reached if each.is_fault), None)
    stage = fault.stage if fault else _Stage(min(each.stage for each in reached) - 1)
    old, new = first_known(forwards, stage), first_known(backwards, stage)
    if old is None or new is None or old == new:
        raise no_verdict()
    was_bad, is_bad = trial(old).has_fault(stage), trial(new).has_fault(stage)
    release = previous = None
    between: list[str] = []
    if was_bad != is_bad:

        def has_changed(place: int) -> bool | None:
            verdict = trial(place).has_fault(stage)
            return None if verdict is None else verdict == is_bad

        low, high = find_change(has_changed, old, new)
        previous, release, between = names[low], names[high], names[low + 1 : high]
        fault = trial(high if is_bad else low)
    return ReleasesResult(
        outcome=_outcome(bool(was_bad), bool(is_bad)),
        release=release,
        previous=previous,
        candidates=between,
        fault=fault.message if fault else None,
        tried=[_tried(names[place], each, stage) for place, each in sorted(trials.items())],
        not_checked=_not_checked(options, reached, fault),
    )


def _outcome(was_bad: bool, is_bad: bool) -> Outcome:
    if was_bad:
        return "always" if is_bad else "mended"
    return "introduced" if is_bad else "never"


def _tried(name: str, trial: _Trial, stage: _Stage) -> TriedRelease:
    verdict = trial.has_fault(stage)
    if verdict is None:
        return TriedRelease(name, "skipped", trial.message)
    if trial.is_fault and not verdict:
        return TriedRelease(name, "good", f"it has another fault: {trial.message}")
    return TriedRelease(name, "bad" if verdict else "good", trial.message)


def _not_checked(options: Options, ends: list[_Trial], fault: _Trial | None) -> list[NotChecked]:
    gaps = []
    if not fault:
        unfinished = dict.fromkeys(each.message for each in ends if each.stage < _Stage.END)
        gaps += [NotChecked("the results", message) for message in unfinished]
    if not options.names_calls and not (fault and fault.stage == _Stage.COMPILE):
        gaps.append(NotChecked("real inputs", "any were made up; give yours with --input"))
    return gaps


def _isolated(file: InputFile, options: Options, limits: Limits, parent: Parent) -> _Trial:
    """Try a release in a process of its own, since one of its kernels may crash."""
    try:
        with Task(partial(_try, file, options, limits), fork=True) as task:
            return task.result()
    except ProcessDied as death:
        return _Trial(_Stage.RUN, death.message, is_fault=death.crashed)


def _try(file: InputFile, options: Options, limits: Limits, parent: Parent) -> _Trial:
    try:
        program = build(file, options, parent.folder)
    except UsageError as error:
        # LLVM goes on to give the program's path, and the flag that it finds closest.
        reason = error.message.partition(".  Try")[0].removeprefix("iree-compile: ")
        return _Trial(_Stage.READ, f"it refuses the command: {reason}")
    except CompileError as error:
        if refusal := refusal_of_input(iree_command(options, Hardware(options).target), file):
            return _Trial(_Stage.READ, f"it refuses the input: {refusal}")
        first_line = error.message.partition("\n")[0]
        return _Trial(_Stage.COMPILE, f"the compile fails: {first_line}", is_fault=True)
    try:
        module = program.module
        devices = program.hardware.open_devices(module)
    except IrscopeError as error:
        return _cannot_run(error)
    parameters = Parameters(running.parameter_files(options))

    def new_call() -> Call:
        return Call.of(requested_calls(program), parameters, options.at_call)

    call = new_call()  # A mistake in the inputs is the user's, and ends the search.
    try:
        with running.run(program, devices=devices) as run:
            results = call.make(
                lambda name, arguments, _: running.with_types(
                    run.call(name, arguments), entry_point(module, name).results
                )
            )
    except Trap as trap:
        if trap.status in NOT_THE_PROGRAMS:
            return _cannot_run(trap)
        return _Trial(_Stage.RUN, f"the run fails: {trap.message}", is_fault=True)
    if any(device.name == "sim" for device in devices):
        return _Trial(_Stage.VALUES, "it runs, but the device sim computes no values")
    try:
        source = parse_module(file.mapped(), file.name)
        # The program may have written over the arguments that it was given.
        original = Original(source, new_call(), limits, for_other_compiler=True)
    except IrscopeError as error:
        return _Trial(_Stage.VALUES, f"it runs, but its results have no reference: {error.message}")
    arrays = (each for each in results if isinstance(each, np.ndarray))
    actual = Trace(results=[ObservedTensor(each, Tolerance(each.dtype)) for each in arrays])
    try:
        change = original.change(actual)
    except Chaos as error:
        return _Trial(_Stage.VALUES, f"it runs, and {error.message}")
    if change:
        return _Trial(_Stage.VALUES, change, is_fault=True)
    return _Trial(_Stage.END, "its results are right")


def _cannot_run(error: IrscopeError) -> _Trial:
    return _Trial(_Stage.RUN, f"it compiles, but the module cannot run here: {error.message}")
