"""Tells whether a kernel uses the poison in its inputs, which its outputs need not show."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from irscope.capture.records import DispatchValues
from irscope.ir.elements import Array
from irscope.support.dtypes import float_limits
from irscope.support.errors import IrscopeError
from irscope.support.poison import poisoned
from irscope.triage.dispatches.kernels import Kernels
from irscope.vm.observer import Dispatched


def explain_poison(
    kernels: Kernels, event: Dispatched, row: DispatchValues, inputs: Sequence[Array]
) -> DispatchValues:
    """Return the row, marked if the outputs change when other numbers stand in for the poison.

    A maximum or a comparison swallows poison, and a mask or a slice may rightly leave it out.
    """
    suspects = [n for n, each in enumerate(row.inputs) if each.poisoned and not each.is_updated]
    for number in suspects:
        array, mask = inputs[number], poisoned(inputs[number])
        fills = _extremes(array)
        trials = (
            [*inputs[:number], np.where(mask, fill, array), *inputs[number + 1 :]] for fill in fills
        )
        try:
            outputs = [kernels.expected(event, trial) for trial in trials]
        except IrscopeError:
            continue
        if any(_depends(variants, fills) for variants in zip(*outputs)):
            return replace(row, uses_poison=True)
    return row


def _extremes(array: Array) -> Array:
    """Return zero, and the least and the greatest value of the array's type."""
    if array.dtype.kind in "bc":
        return np.array([0, -1, 1]).astype(array.dtype)
    limits = np.iinfo(array.dtype) if array.dtype.kind in "iu" else float_limits(array.dtype)
    return np.array([0, limits.min, limits.max], array.dtype)


def _depends(variants: Sequence[Array], fills: Array) -> bool:
    """Return whether an element varies with the fill, other than by being a copy of it."""
    first = variants[0]
    varies = np.any([(each != first) & (first == first) for each in variants[1:]], axis=0)
    is_copy = np.all([each == fill for each, fill in zip(variants, fills)], axis=0)
    return bool((varies & ~is_copy).any())
