"""`--device emulate`: host memory, and kernels that the emulator runs from their IR."""

import itertools
import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from irscope.emulator.faults import Fault, OutOfSteps, UnevaluableError
from irscope.emulator.kernel import Kernel, KernelIr, Triple
from irscope.emulator.launching import MAX_LANES, emulate, positions
from irscope.emulator.machine import Launch
from irscope.emulator.memory import Access, Observer
from irscope.ir.elements import Array
from irscope.targets import Target
from irscope.vm.executables import read_exports
from irscope.vm.hal.device import Batch, Copy, Dispatch, Fill, Range, Update
from irscope.vm.status import Status, Trap

MAX_UNSAMPLED_WORKGROUPS = 64
SAMPLED_WORKGROUPS = 32


class _Memory:
    def __init__(self, data: Array) -> None:
        self.data = data


class _Loaded:
    """An export, whose IR is parsed when it is first launched."""

    def __init__(self, ir: KernelIr | None) -> None:
        self._ir = ir

    @cached_property
    def kernel(self) -> Kernel:
        if self._ir is None:
            raise UnevaluableError("the compiler did not show its IR")
        return Kernel(self._ir)


class Sample(Observer):
    """Has the next dispatch run only some workgroups if it has many, and notes what those write."""

    def __init__(self) -> None:
        self.workgroups: Array | None = None
        """None unless the dispatch was sampled."""
        self.written: dict[int, Array] = {}
        """For each binding, which of its bytes were written."""

    def choose(self, kernel: Kernel, grid: Triple) -> None:
        """Choose the grid's corners, and others that are the same in every run."""
        total = math.prod(grid)
        is_small = total <= MAX_UNSAMPLED_WORKGROUPS or total * kernel.threads <= MAX_LANES
        if is_small or any("atomic" in op.known_as for op in kernel.lines):
            return
        corners = itertools.product(*((0, count - 1) for count in grid))
        drawn = np.random.default_rng(0).choice(total, SAMPLED_WORKGROUPS, replace=False)
        chosen = dict.fromkeys([*corners, *map(tuple, positions(drawn, grid))])
        self.workgroups = np.array(list(chosen)[:SAMPLED_WORKGROUPS])

    def accessed(self, access: Access) -> None:
        buffer = access.view.buffer
        if access.kind == "read":
            return
        access.require_inside()
        if buffer.binding is not None:
            if buffer.binding not in self.written:
                self.written[buffer.binding] = np.zeros(buffer.size, np.bool_)
            starts = access.addresses[access.mask]
            self.written[buffer.binding][starts[:, None] + np.arange(access.values.itemsize)] = True


class EmulatedDevice:
    name = "emulate"

    def __init__(self, target: Target, kernels: Sequence[KernelIr]) -> None:
        self.target = target
        self.sample: Sample | None = None
        """Whoever sets this must supply what the other workgroups would have written."""
        self._kernels = {kernel.name: kernel for kernel in kernels}

    def accepts_id(self, pattern: str) -> bool:
        return True

    def accepts_format(self, format: str) -> bool:
        return True

    def query(self, category: str, key: str) -> int | None:
        if key == "concurrency" or category == "hal.cpu":
            return 1
        # The others are masks of the features that a module's kernels need.
        return (1 << 31) - 1 if category == "hal.dispatch" else None

    def allocate(self, size: int) -> _Memory:
        try:
            return _Memory(np.zeros(size, np.uint8))
        except MemoryError:
            message = f"the emulator has no memory for {size} bytes"
            raise Trap(Status.RESOURCE_EXHAUSTED, message, rule="allocation-over-limit") from None

    def import_bytes(self, data: memoryview) -> None:
        """Have constants uploaded, as they are to a GPU."""

    def free(self, memory: _Memory) -> None:
        pass

    def read(self, source: Range) -> memoryview:
        return _bytes(source).data

    def write(self, target: Range, data: memoryview) -> None:
        _bytes(target)[:] = np.frombuffer(data, np.uint8)

    def load(self, format: str, data: memoryview, constants: bytes) -> Sequence[_Loaded]:
        if (exports := read_exports(format, data)) is None:
            raise Trap(Status.UNIMPLEMENTED, f"the emulator cannot run kernels for {format}")
        return [_Loaded(self._kernels.get(export.name)) for export in exports]

    def submit(self, batch: Batch) -> int:
        for command in batch.commands:
            match command:
                case Dispatch():
                    self.run_timed(command)
                case Fill(target, pattern):
                    _bytes(target).reshape(-1, len(pattern))[:] = np.frombuffer(pattern, np.uint8)
                case Update(data, target):
                    self.write(target, memoryview(data))
                case Copy(source, target):
                    self.write(target, self.read(source))
        return 1

    def wait(self, ticket: int) -> None:
        pass

    def run_timed(self, dispatch: Dispatch) -> None:
        """Run a dispatch. Its time here says nothing about a GPU's, so none is given."""
        launch = Launch(dispatch.grid, dispatch.constants, list(map(_bytes, dispatch.bindings)))
        sample, self.sample = self.sample, None
        try:
            if sample:
                sample.choose(dispatch.kernel.kernel, dispatch.grid)
            if sample and sample.workgroups is not None:
                emulate(dispatch.kernel.kernel, launch, sample.workgroups, sample)
            else:
                emulate(dispatch.kernel.kernel, launch)
        except Fault as fault:
            message = f"{dispatch.name}: {fault.message}"
            raise Trap(Status.OUT_OF_RANGE, message, rule="kernel-fault", at=fault.at) from None
        except OutOfSteps as error:
            raise Trap(Status.RESOURCE_EXHAUSTED, error.message, at=error.at) from None
        except UnevaluableError as error:
            message = f"{dispatch.name}: {error.message}"
            raise Trap(Status.UNIMPLEMENTED, message, at=error.at) from None

    def close(self) -> None:
        pass


def _bytes(span: Range) -> Array:
    data: Array = span.memory.data
    return data[span.offset : span.offset + span.length]
