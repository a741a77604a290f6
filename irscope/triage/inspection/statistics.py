"""Takes the statistics that `--values` keeps of each tensor of each dispatch."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from irscope.capture.records import DispatchValues, TensorValues
from irscope.ir.elements import Array
from irscope.support.poison import poisoned
from irscope.triage.dispatches.operands import Layouts, Operand
from irscope.triage.inspection.watcher import Watcher, Writer
from irscope.vm.observer import Dispatched

_BLOCK = 1 << 17
"""This many elements stay in the cache while each statistic takes its turn."""
_MAX_SQUARED_IN_F32 = 1e16


Guard = Callable[[Dispatched, list[Array]], bool]
"""A guard raises for a dispatch that is about to go wrong, or returns whether it could tell."""
Explain = Callable[[Dispatched, DispatchValues, list[Array]], DispatchValues]
"""An explainer adds to the statistics of a dispatch that has run, given what its inputs were."""


class Summariser(Watcher):
    def __init__(
        self,
        layouts: Layouts,
        keep: Callable[[DispatchValues], object],
        *,
        poisons: bool = False,
        guard: Guard | None = None,
        explainers: Sequence[Explain] = (),
    ) -> None:
        super().__init__(layouts, poisons=poisons)
        self._keep, self._guard, self._explainers = keep, guard, explainers
        self._arrays: list[Array] = []
        self._inputs: list[TensorValues] = []
        self._outputs: list[TensorValues] = []
        self._is_guarded = False

    def read(self, operand: Operand, array: Array, writers: frozenset[Writer]) -> None:
        self._inputs.append(self._summary(operand, array, writers))
        self._arrays.append(array.copy() if self.is_overwritten(operand) else array)

    def dispatch_started(self, event: Dispatched) -> None:
        super().dispatch_started(event)
        self._is_guarded = self._guard is not None and self._guard(event, self._arrays)

    def written(self, operand: Operand, array: Array) -> None:
        self._outputs.append(self._summary(operand, array))

    def dispatch_finished(self, event: Dispatched, seconds: float | None) -> None:
        super().dispatch_finished(event, seconds)
        inputs, outputs, arrays = tuple(self._inputs), tuple(self._outputs), self._arrays
        self._inputs, self._outputs, self._arrays = [], [], []
        if inputs or outputs:
            origins = self.layouts.origins(event)
            row = DispatchValues(event.index, inputs, outputs, origins, is_guarded=self._is_guarded)
            for explain in self._explainers:
                row = explain(event, row, arrays)
            self._keep(row)

    def _summary(
        self, operand: Operand, array: Array, writers: frozenset[Writer] | None = None
    ) -> TensorValues:
        """Return statistics. Inputs, which have `writers`, get no mean, since most are weights."""
        facts = _facts(array, with_sums=writers is None)
        if self.poisons and (facts["nans"] or operand.element.is_integer or array.itemsize == 1):
            facts["poisoned"] = int(poisoned(array).sum())
        facts["is_updated"] = operand.reads and operand.writes
        facts["writers"] = tuple(sorted(writers or ()))
        number = operand.binding if operand.number is None else operand.number
        return TensorValues(number, operand.type, array.size, **facts)


def summarise(array: Array) -> TensorValues:
    return TensorValues(0, "", array.size, **_facts(array, with_sums=True))


def _facts(array: Array, *, with_sums: bool) -> dict[str, Any]:
    flat = array.reshape(-1)
    facts: dict[str, Any] = {"nans": 0, "infs": 0}
    ends, total, squares = list[Any](), 0.0, 0.0
    for start in range(0, flat.size, _BLOCK):
        block = _real(flat[start : start + _BLOCK])
        low, high = np.minimum.reduce(block).item(), np.maximum.reduce(block).item()
        # Any NaN or infinity shows at an end, so clean blocks are not searched.
        if not (math.isfinite(low) and math.isfinite(high)):
            for name, found in ("nan", np.isnan(block)), ("inf", np.isinf(block)):
                if count := int(found.sum()):
                    first = np.unravel_index(start + int(found.argmax()), array.shape)
                    facts.setdefault(f"first_{name}", tuple(map(int, first)))
                    facts[f"{name}s"] += count
            if not (block := block[np.isfinite(block)]).size:
                continue
            low, high = block.min().item(), block.max().item()
        ends += low, high
        if with_sums:
            if block.dtype.kind != "f" or max(-low, high) > _MAX_SQUARED_IN_F32:
                block = block.astype(np.float64)
            # This avoids BLAS, whose threads would fight with those of the device.
            total += float(np.einsum("i->", block))
            squares += float(np.einsum("i,i", block, block))
    if ends:
        facts |= {"min": min(ends), "max": max(ends)}
    if ends and with_sums and math.isfinite(squares):
        finite = flat.size - facts["nans"] - facts["infs"]
        facts |= {"mean": total / finite, "rms": math.sqrt(squares / finite)}
    return facts


def _real(block: Array) -> Array:
    if block.dtype.kind in "iu" or block.dtype in (np.float32, np.float64):
        return block
    if block.dtype.kind == "c":
        return np.asarray(np.abs(block))
    return block.view(np.uint8) if block.dtype.kind == "b" else block.astype(np.float32)
