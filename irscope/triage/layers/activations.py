"""The framework's values, which are read one at a time."""

import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import numpy as np

from irscope.ir.elements import Array
from irscope.support.dtypes import dtype_named
from irscope.support.errors import UsageError
from irscope.support.text import natural_order
from irscope.vm.parameters import read_parameters
from irscope.vm.signature import Declared

_HOW_TO_SAVE = "save them with `irscope.export`, or with `numpy.savez(path, **{name: array})`"


class Activations(Protocol):
    """Tensors by name. Each may be loaded several times, and is not kept."""

    @property
    def label(self) -> str:
        """What messages call them, such as `activations.npz` or `onnxruntime`."""

    @property
    def names(self) -> Sequence[str]:
        """In the order of execution, as far as that is known."""

    def load(self, name: str) -> Array: ...

    def layer_of(self, name: str) -> str:
        """Return the `Origin.layer` of the op that makes it, or of a module around that op."""
        return name

    def least_scale(self, name: str) -> float:
        """Return the size below which the framework's error in an element shrinks no further."""
        return 0


def open_activations(path: Path) -> Activations:
    """Return the tensors of an `.npz` or a `.safetensors` file, whatever its name ends in."""
    try:
        with path.open("rb") as file:
            head = file.read(9)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error
    activations: Activations
    if head.startswith(b"PK"):
        activations = NumpyArchive(path)
    elif head.endswith(b"{"):
        activations = Safetensors(path)
    else:
        raise UsageError(f"{path} is not an .npz or a .safetensors file", hint=_HOW_TO_SAVE)
    if not activations.names:
        raise UsageError(f"{path} holds no tensors", hint=_HOW_TO_SAVE)
    return activations


class NumpyArchive(Activations):
    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            self._archive = np.load(path)
        except (zipfile.BadZipFile, ValueError) as error:
            raise UsageError(f"{path} is cut or corrupt: {error}") from error
        if not all(name.endswith(".npy") for name in self._archive.zip.namelist()):
            message = f"{path} is a zip archive, as `torch.save` writes, but not an .npz file"
            raise UsageError(message, hint=_HOW_TO_SAVE)

    @property
    def label(self) -> str:
        return self._path.name

    @property
    def names(self) -> Sequence[str]:
        return list(self._archive)

    def load(self, name: str) -> Array:
        try:
            array: Array = self._archive[name]
        except (zipfile.BadZipFile, zlib.error, EOFError, ValueError) as error:
            raise UsageError(f"cannot read '{name}' in {self._path}: {error}") from error
        if array.dtype.str == "|V2":  # This is how NumPy saves the bf16 of JAX and ml_dtypes.
            return array.view(dtype_named("bfloat16"))
        return array


class Safetensors(Activations):
    def __init__(self, path: Path) -> None:
        self._path, self._tensors = path, read_parameters(path)

    @property
    def label(self) -> str:
        return self._path.name

    @property
    def names(self) -> Sequence[str]:
        """The format keeps no order, but `layers.2` comes before `layers.10`."""
        return sorted(self._tensors, key=natural_order)

    def load(self, name: str) -> Array:
        tensor = self._tensors[name]
        declared = Declared("r", f"tensor<{tensor.type}>")
        if declared.element is None or declared.shape is None:
            raise UsageError(f"'{name}' in {self._path} has a type that irscope cannot read")
        shape = [size or 0 for size in declared.shape]
        try:
            return np.frombuffer(tensor.data, declared.element.dtype).reshape(shape)
        except ValueError as error:
            raise UsageError(f"cannot read '{name}' in {self._path}: {error}") from error
