"""Running the module as it is, with what its dispatches write kept on disk."""

from collections.abc import Callable, Container
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from irscope.ir.elements import Array
from irscope.support.errors import IrscopeError
from irscope.triage.dispatches.kernels import Kernels
from irscope.triage.dispatches.operands import Operand
from irscope.triage.inspection.watcher import Watcher, Writer
from irscope.triage.numerics.tolerance import Limits, Mismatch
from irscope.triage.runs import Build, Launched, wrong_output
from irscope.vm.observer import Dispatched


class Spill:
    """A scratch file of tensors, so that those of a whole run need not be in memory."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def keep(self, array: Array) -> Callable[[], Array]:
        """Write a tensor, and return a function that reads it back."""
        shape, dtype, size = array.shape, array.dtype, array.size
        with self._path.open("ab") as file:
            offset = file.tell()
            file.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
        return lambda: np.fromfile(self._path, dtype, size, offset=offset).reshape(shape)


class Output(NamedTuple):
    load: Callable[[], Array]
    dispatch: int | None
    is_partial: bool = False


class RecordedRun(NamedTuple):
    dispatches: list[Launched]
    outputs: list[Output]
    """Of the dispatches of the judged calls."""
    results: list[Output | None]
    """None stands for one that is no tensor."""


def record(build: Build, spill: Spill) -> RecordedRun:
    recorder = _Recorder(build, spill)
    results = build.run(recorder, build.call)
    writers = recorder.writers if len(recorder.writers) == len(results) else [None] * len(results)
    kept = [
        Output(spill.keep(result), writer) if isinstance(result, np.ndarray) else None
        for result, writer in zip(results, writers)
    ]
    return RecordedRun(recorder.dispatches, recorder.outputs, kept)


def check_kernels(build: Build, dispatches: Container[int]) -> dict[int, Mismatch | None]:
    """Run again, and return what is wrong with each dispatch that could be held to its own IR."""
    checker = _Checker(build.kernels, dispatches)
    build.run(checker, build.call)
    return checker.verdicts


class _Recorder(Watcher):
    def __init__(self, build: Build, spill: Spill) -> None:
        super().__init__(build.kernels)
        self.dispatches: list[Launched] = []
        self.outputs: list[Output] = []
        self.writers: list[int | None] = []
        """For each result, the last dispatch that wrote to it."""
        self._spill = spill

    def written(self, operand: Operand, array: Array) -> None:
        if self.is_judging:
            index = len(self.dispatches)
            self.outputs.append(Output(self._spill.keep(array), index, operand.reads))

    def dispatch_finished(self, event: Dispatched, seconds: float | None) -> None:
        super().dispatch_finished(event, seconds)
        origins = self.layouts.origins(event)
        self.dispatches.append(Launched(event.export.name, origins, None))

    def buffer_returned(self, buffer: int) -> None:
        if self.is_judging:
            self.writers.append(max((index for index, _ in self.writers_of(buffer)), default=None))


class _Checker(Watcher):
    def __init__(self, kernels: Kernels, dispatches: Container[int]) -> None:
        super().__init__(kernels)
        self.verdicts: dict[int, Mismatch | None] = {}
        self._kernels, self._dispatches = kernels, dispatches
        self._is_wanted = False
        self._inputs: list[Array] = []
        self._outputs: list[Array] = []

    def dispatch_started(self, event: Dispatched) -> None:
        self._is_wanted, self._inputs, self._outputs = event.index in self._dispatches, [], []
        super().dispatch_started(event)

    def read(self, operand: Operand, array: Array, writers: frozenset[Writer]) -> None:
        if self._is_wanted:
            self._inputs.append(array.copy() if self.is_overwritten(operand) else array)

    def written(self, operand: Operand, array: Array) -> None:
        self._outputs.append(array)

    def dispatch_finished(self, event: Dispatched, seconds: float | None) -> None:
        super().dispatch_finished(event, seconds)
        if self._is_wanted:
            with suppress(IrscopeError):
                found = wrong_output(self._kernels, event, self._inputs, self._outputs, Limits())
                self.verdicts[event.index] = found[1] if found else None
        self._inputs, self._outputs = [], []
