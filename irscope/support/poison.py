"""Finds the poison that fresh memory is filled with, among the elements of a tensor."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from irscope.support.dtypes import POISON

_MAX_DRIFT = 1 << 16
"""An integer sum that began as poison stays this near it. The largest i32 is further away."""
_RUN = re.compile(re.escape(POISON * 4) + b"(?:%b)*" % re.escape(POISON))


def is_narrow(dtype: np.dtype[Any]) -> bool:
    """Return whether one poisoned element of this type could just as well be data."""
    return dtype.kind != "b" and dtype.itemsize <= (2 if dtype.kind in "iu" else 1)


def poisoned(array: NDArray[Any]) -> NDArray[np.bool_]:
    """Return which elements hold poison. In a narrow type, only runs of eight bytes count."""
    if array.dtype.kind == "b":
        return np.asarray(array.view(np.uint8) >= min(POISON))
    if array.dtype.kind == "c":
        return poisoned(array.real)
    if is_narrow(array.dtype):
        found = np.zeros(array.size, np.bool_)
        for run in _RUN.finditer(array.tobytes()):
            found[run.start() // array.itemsize : run.end() // array.itemsize] = True
        return found.reshape(array.shape)
    bits = array.view(f"u{array.itemsize}")
    poison = int.from_bytes(POISON * (array.itemsize // len(POISON)), "little")
    if array.dtype.kind in "iu":
        # Random bits come near the poison now and then, so only a whole tensor of them counts.
        is_near = np.asarray((bits >= poison - _MAX_DRIFT) & (bits <= poison + _MAX_DRIFT))
        if is_near.all():
            return is_near
    return np.asarray(bits == poison)
