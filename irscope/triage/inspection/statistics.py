"""`--values`: a few numbers for each tensor of each dispatch."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from irscope.capture.records import DispatchValues, TensorValues
from irscope.ir.elements import Array
from irscope.support.dtypes import POISON
from irscope.triage.dispatches.operands import Layouts, Operand
from irscope.triage.inspection.watcher import Watcher, Writer
from irscope.vm.observer import Dispatched

_BLOCK = 1 << 17
"""Elements that stay in the cache while each statistic takes its turn."""
MAX_TO_SQUARE_SIZE = 1e16
_NEAR_POISON = 1 << 16
"""An integer sum that began as poison stays this near it. The largest i32 is further away."""
_POISON_RUN = POISON * 4

Guard = Callable[[Dispatched, list[Array]], bool]
"""Is given a dispatch and its inputs before it runs. Raises, or returns whether it could tell."""
Explain = Callable[[Dispatched, DispatchValues, list[Array]], DispatchValues]
"""Is given a dispatch that has run, its statistics and what its inputs were, and adds to them."""


class Summariser(Watcher):
    def __init__(
        self,
        layouts: Layouts,
        keep: Callable[[DispatchValues], object],
        *,
        poisons: bool = False,
        guard: Guard | None = None,
        explain: Explain = lambda event, row, inputs: row,
    ) -> None:
        super().__init__(layouts, poisons=poisons)
        self._keep, self._guard, self._explain = keep, guard, explain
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
            self._keep(self._explain(event, row, arrays))

    def _summary(
        self, operand: Operand, array: Array, writers: frozenset[Writer] | None = None
    ) -> TensorValues:
        """An input has `writers`. It gets no mean: most are weights, or outputs that had one."""
        facts = _facts(array, with_sums=writers is None)
        if self.poisons and (facts["nans"] or operand.element.is_integer or array.itemsize == 1):
            facts["poisoned"] = _count_poison(array)
        facts |= {
            "is_updated": operand.reads and operand.writes,
            "writers": (*sorted(writers or ()),),
        }
        return TensorValues(operand.binding, operand.type, array.size, **facts)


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
            if block.dtype.kind != "f" or max(-low, high) > MAX_TO_SQUARE_SIZE:
                block = block.astype(np.float64)
            # Not by BLAS, whose threads would fight with those of the device.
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


def _count_poison(array: Array) -> int:
    """Return how many elements hold the poison that fresh memory is filled with."""
    if array.dtype == np.bool_:
        return int((array.view(np.uint8) >= min(POISON)).sum())
    if array.dtype.kind == "c":
        return _count_poison(array.real)
    is_integer = array.dtype.kind in "iu"
    if array.itemsize == 1 or (is_integer and array.itemsize == 2):
        # Any one such element may be data, so only runs of the pattern count.
        return array.tobytes().count(_POISON_RUN) * len(_POISON_RUN) // array.itemsize
    bits = np.ascontiguousarray(array).reshape(-1).view(f"u{array.itemsize}")
    poison = int.from_bytes(POISON * (array.itemsize // len(POISON)), "little")
    # Random bits come near the poison now and then, so only a whole tensor of such numbers counts.
    if is_integer and ((bits >= poison - _NEAR_POISON) & (bits <= poison + _NEAR_POISON)).all():
        return bits.size
    return int((bits == poison).sum())
