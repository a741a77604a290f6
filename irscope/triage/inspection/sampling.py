"""Checking a large dispatch on the emulator, where only some workgroups run."""

import math
from collections.abc import Sequence

import numpy as np

from irscope.emulator.device import MAX_UNSAMPLED_WORKGROUPS, EmulatedDevice, Sample
from irscope.ir.elements import Array
from irscope.support.errors import IrscopeError
from irscope.triage.dispatches.kernels import Kernels
from irscope.triage.inspection.watcher import Watcher
from irscope.vm.observer import Dispatched


class SampledDispatch:
    """The reference supplies what the other workgroups would write, so that the run can go on."""

    def __init__(
        self, watcher: Watcher, kernels: Kernels, event: Dispatched, inputs: Sequence[Array]
    ) -> None:
        """Allow sampling, if the dispatch that is about to run is one that can be completed."""
        self._watcher, self._event, self._sample = watcher, event, Sample()
        device = watcher.machine.devices[event.device]
        is_large = math.prod(event.grid) > MAX_UNSAMPLED_WORKGROUPS
        if not (isinstance(device, EmulatedDevice) and is_large):
            return
        self._outputs = [each for each in kernels.all_operands(event) if each.writes]
        if not self._outputs or any(each.tiling for each in self._outputs):
            return
        try:
            self._expected = kernels.expected(event, inputs)
        except IrscopeError:
            return
        device.sample = self._sample

    def complete(self) -> int | None:
        """Complete the outputs after the dispatch, and return how many workgroups were sampled."""
        if self._sample.workgroups is None:
            return None
        for operand, expected in zip(self._outputs, self._expected):
            data = np.ascontiguousarray(expected).reshape(-1).view(np.uint8)
            if (written := self._sample.written.get(operand.binding)) is not None:
                made = self._watcher.load(operand, self._event).reshape(-1).view(np.uint8)
                data = np.where(written[operand.offset :][: operand.size], made, data)
            self._watcher.overwrite(operand, self._event, data.tobytes())
        return len(self._sample.workgroups)
