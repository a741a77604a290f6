"""Building a program and running it, with each dispatch held against its own inputs."""

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct, field

from irscope.compiler.passes import BeforePass
from irscope.driver import running
from irscope.driver.building import Watch, build
from irscope.driver.calls import requested_calls
from irscope.driver.options import Note, Options
from irscope.evaluator import Fault, Perturbation
from irscope.inputs.files import InputFile
from irscope.ir.dialects import builtin, flow
from irscope.ir.elements import Array
from irscope.ir.text.reading import parse_module
from irscope.support.errors import IrscopeError, UsageError
from irscope.support.origin import Origins
from irscope.triage.dispatches.iree_kernels import IreeKernels
from irscope.triage.dispatches.kernels import Kernels, OwnKernels
from irscope.triage.dispatches.operands import Operand
from irscope.triage.inspection.sampling import SampledDispatch
from irscope.triage.inspection.watcher import Watcher, Writer
from irscope.triage.numerics.sampling import Sampler
from irscope.triage.numerics.tolerance import Limits, Mismatch, Tolerance, mismatch
from irscope.triage.numerics.traces import Call, ObservedTensor, Trace, as_reals
from irscope.vm.debug_info import DebugInfo
from irscope.vm.observer import Dispatched
from irscope.vm.parameters import Parameters
from irscope.vm.signature import entry_point
from irscope.vm.status import Status, Trap

NOT_THE_PROGRAMS = {
    *(Status.UNAVAILABLE, Status.UNIMPLEMENTED, Status.INCOMPATIBLE),
    *(Status.RESOURCE_EXHAUSTED, Status.NOT_FOUND),
}
"""These tell what the device or the machine lacks, and nothing of what the program computes."""


class Build:
    """A program as one compiler made it, with the IR of its kernels if that can be had."""

    kernels: Kernels
    changes_inputs = False
    """A run has changed in place an input that a later call takes."""

    def __init__(
        self,
        file: InputFile,
        options: Options,
        folder: Path,
        note: Note,
        before_pass: BeforePass | None = None,
        *,
        with_kernel_ir: bool = True,
    ) -> None:
        """Without the IR of its kernels, a module of our compiler's may come from the cache."""
        stages: list[builtin.Module] = []

        def keep_kernels(phase: str, name: str, module: builtin.Module) -> None:
            if phase == "stream" and not stages:
                stages.append(module.clone({}))
            elif phase == "kernels" and len(stages) == 1:
                stages.append(_with_later_kernels(stages[0], module))
            if before_pass:
                before_pass(phase, name, module)

        watch = Watch(
            before_pass=keep_kernels if with_kernel_ir else None, iree_detail="milestones"
        )
        self._program = program = build(file, options, folder, note, watch)
        self.file, self.options = file, options
        self.hardware, self.module = program.hardware, program.module
        info = DebugInfo.of(self.module)
        if program.iree_notes:
            self.kernels = IreeKernels(program.iree_notes.kernel_sources, info)
        else:
            self.kernels = OwnKernels(info, stages[0] if stages else None)

    @cached_property
    def call(self) -> Call:
        return Call.of(requested_calls(self._program), self.parameters, self.options.at_call)

    @cached_property
    def parameters(self) -> Parameters:
        return Parameters(running.parameter_files(self.options))

    @cached_property
    def source(self) -> builtin.Module:
        return parse_module(self.file.mapped(), self.file.name)

    def run(self, watcher: Watcher, call: Call) -> list[Any]:
        devices = self.hardware.open_devices(self.module)
        if any(device.name == "sim" for device in devices):
            raise UsageError("the device sim computes no values", hint="use a real device")
        with running.run(self._program, watcher, devices=devices) as calls:
            watcher.machine = calls.machine

            def invoke(name: str, arguments: Sequence[Any], is_judged: bool) -> list[Any]:
                watcher.is_judging = is_judged
                positions, declared = next(read_back, ()), entry_point(self.module, name).results
                results = calls.call(name, arguments, positions)
                left[:] = results[len(declared) :]
                for position, array in zip(positions, left):
                    if np.size(array) and not np.may_share_memory(array, arguments[position]):
                        self.changes_inputs = True
                return running.with_types(results, declared)

            read_back, left = iter(call.read_back), list[Any]()
            return call.make(invoke, left.copy)


def _with_later_kernels(stage: builtin.Module, later: builtin.Module) -> builtin.Module:
    """Return the stage with the kernels added that the `stream` phase makes for itself."""
    known = stage.symbols()
    for kernel in later.body.ops:
        if isinstance(kernel, flow.Kernel) and kernel.name not in known:
            stage.body.insert(kernel.clone({}))
    return stage


class Launched(NamedTuple):
    name: str
    origins: Origins
    shared_memory_bytes: int | None


class WrongDispatch(NamedTuple):
    """A dispatch whose output is not what its own inputs should give."""

    event: Dispatched
    inputs: Sequence[Array]
    outputs: Sequence[Array]
    mismatch: Mismatch
    place: int
    """The position of the wrong output in the trace."""


class Run(Struct):
    trace: Trace = field(default_factory=Trace)
    dispatches: list[Launched] = []
    start_up_peak_bytes: int | None = None
    call_peak_bytes: int | None = None
    peak_bytes: int | None = None
    wrong: list[WrongDispatch] = []
    unchecked: dict[int, str] = {}
    """For each dispatch that could not be checked on its own inputs, the reason."""
    sampled: dict[int, tuple[int, int]] = {}
    """For each dispatch of which the emulator ran only some workgroups, how many of how many."""


def examine(build: Build, call: Call, limits: Limits) -> Run:
    checker = _Checker(build.kernels, limits)
    run = checker.run
    try:
        results = build.run(checker, call)
    except Trap as trap:
        if trap.status in NOT_THE_PROGRAMS:
            raise
        run.trace.failure = trap
        return run
    returned = iter(checker.returned)
    for array in (each for each in results if isinstance(each, np.ndarray)):
        sources = next(returned, ()) if len(checker.returned) == len(results) else ()
        run.trace.results.append(ObservedTensor(array, Tolerance(array.dtype), sources=sources))
    devices = checker.machine.runtime.devices
    run.start_up_peak_bytes = sum(each.start_up_peak_bytes for each in devices)
    run.call_peak_bytes = sum(each.calls_peak_bytes for each in devices)
    run.peak_bytes = checker.machine.peak_bytes
    return run


def wrong_output(
    kernels: Kernels,
    event: Dispatched,
    inputs: Sequence[Array],
    outputs: Sequence[Array],
    limits: Limits,
) -> tuple[int, Mismatch] | None:
    """Return the first output that rounding cannot explain, and what is wrong with it."""
    expected = [
        ObservedTensor(wanted, limits.over(Tolerance(actual.dtype, forgives_nan=True)))
        for actual, wanted in zip(outputs, kernels.expected(event, inputs))
    ]

    def widen(perturbation: Perturbation) -> None:
        with suppress(Fault):
            for wanted, sample in zip(expected, kernels.expected(event, inputs, perturbation)):
                wanted.widen(sample)

    def find() -> dict[int, Mismatch]:
        pairs = zip(map(as_reals, outputs), expected)
        found = (mismatch(actual, each.array, each.tolerance) for actual, each in pairs)
        return {number: wrong for number, wrong in enumerate(found) if wrong}

    return next(iter(Sampler(widen).settle(find).items()), None)


class _Checker(Watcher):
    def __init__(self, kernels: Kernels, limits: Limits) -> None:
        super().__init__(kernels)
        self.run = Run()
        self.returned: list[list[int]] = []
        self._kernels, self._limits = kernels, limits
        self._places: dict[Writer, int] = {}
        self._inputs: list[Array] = []
        self._sources: list[int] = []
        self._outputs: list[tuple[Operand, Array]] = []

    def read(self, operand: Operand, array: Array, writers: frozenset[Writer]) -> None:
        self._inputs.append(array.copy())
        self._sources += (self._places[writer] for writer in writers)

    def written(self, operand: Operand, array: Array) -> None:
        self._outputs.append((operand, array.copy()))

    def buffer_returned(self, buffer: int) -> None:
        if self.is_judging:
            self.returned.append(sorted(self._places[each] for each in self.writers_of(buffer)))

    def dispatch_started(self, event: Dispatched) -> None:
        super().dispatch_started(event)
        self._sampled = SampledDispatch(self, self._kernels, event, self._inputs)

    def dispatch_finished(self, event: Dispatched, seconds: float | None) -> None:
        if ran := self._sampled.complete():
            self.run.sampled[event.index] = ran, math.prod(event.grid)
        super().dispatch_finished(event, seconds)
        run, origins = self.run, self._kernels.origins(event)
        run.dispatches.append(
            Launched(event.export.name, origins, event.export.shared_memory_bytes)
        )
        values, first = run.trace.values, len(run.trace.values)
        for number, (operand, array) in enumerate(self._outputs):
            self._places[event.index, number] = len(values)
            tolerance = Tolerance(array.dtype)
            values.append(
                ObservedTensor(array, tolerance, origins, self._sources, event.index, operand.reads)
            )
        inputs, outputs = self._inputs, [array for _, array in self._outputs]
        self._inputs, self._sources, self._outputs = [], [], []
        if not self.is_judging:
            return
        try:
            if found := wrong_output(self._kernels, event, inputs, outputs, self._limits):
                run.wrong.append(WrongDispatch(event, inputs, outputs, found[1], first + found[0]))
        except IrscopeError as error:
            run.unchecked[event.index] = error.message
