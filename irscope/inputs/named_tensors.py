"""Files of tensors by name: `.npz` and `.safetensors`, and the other files of weights."""

import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from irscope.ir.elements import Array
from irscope.support.dtypes import BY_NAME
from irscope.support.errors import UsageError
from irscope.support.mapping import map_file
from irscope.vm.parameters import Parameter, read_parameters

_DAMAGE = (ValueError, EOFError, OSError, zipfile.BadZipFile, zlib.error)


class NamedTensors(Mapping[str, Array]):
    """A file's tensors, in its own order. Each is read when it is asked for, and is not kept."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._entries: Mapping[str, Parameter | Array | bytes]
        try:
            is_npz = bytes(map_file(path)[:2]) == b"PK"
            self._entries = np.load(path) if is_npz else read_parameters(path)
        except _DAMAGE as error:
            raise UsageError(f"{path} is cut or corrupt: {error}") from None

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def __contains__(self, name: object) -> bool:
        return name in self._entries

    def __getitem__(self, name: str) -> Array:
        try:
            entry = self._entries[name]
            array = _elements(entry) if isinstance(entry, Parameter) else entry
        except _DAMAGE as error:
            raise UsageError(f"cannot read '{name}' in {self.path}: {error}") from None
        if not isinstance(array, np.ndarray):
            raise UsageError(f"'{name}' in {self.path} is not an array")
        return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def _elements(parameter: Parameter) -> Array:
    """Return a parameter as its type says, or as bytes if the file gives it none."""
    data = np.frombuffer(parameter.data, np.uint8)
    if parameter.type is None:
        return np.resize(data, parameter.size) if parameter.is_splat else data
    *shape, element = parameter.type.split("x")
    return data.view(BY_NAME[element].dtype).reshape([int(size) for size in shape])
