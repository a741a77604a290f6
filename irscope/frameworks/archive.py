"""Writing the values of layers to an .npz file, one at a time."""

from pathlib import Path
from typing import Any, Self
from zipfile import ZipFile

import numpy as np


class Archive:
    """An .npz file whose arrays stand in the order of execution. None of them stays in memory."""

    def __init__(self, path: Path) -> None:
        self._file = ZipFile(path, "w")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self._file.close()

    def add(self, layer: str, value: Any, result: int | None = None) -> None:
        """Save a layer's value. Where its op has several results, the key is `LAYER#RESULT`."""
        array = np.asarray(value)
        if array.size == 0:
            return  # It has nothing to compare, and would be listed as not checked.
        if array.dtype.type.__module__ != "numpy":
            # An .npy file cannot name bf16 or an f8, and f32 holds each of their values.
            array = array.astype(np.float32)
        key = layer if result is None else f"{layer}#{result}"
        with self._file.open(f"{key}.npy", "w", force_zip64=True) as member:
            np.lib.format.write_array(member, array, allow_pickle=False)
