"""Files in expressions: `@x.npy`, `@acts.npz["name"]` and `@weights.safetensors["name"]`."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from irscope.debugger.expressions import syntax
from irscope.debugger.expressions.regions import Region
from irscope.debugger.tensors import Array
from irscope.support.dtypes import BY_NAME, BY_NUMPY_NAME
from irscope.support.errors import UsageError
from irscope.support.text import count, did_you_mean, some
from irscope.triage.layers.activations import open_activations
from irscope.vm.tensor_files import TensorFile


def tensor_in(file: syntax.File) -> Region:
    """Return the one tensor of an `.npy` file, or the named one of another file."""
    if file.path.endswith(".npy"):
        try:
            array = TensorFile(os.path.expanduser(file.path)).next_array()
        except ValueError as error:
            raise UsageError(f"cannot read {file.path}: {error}") from None
        return _region(f"@{file.path}", array)
    tensors = open_activations(Path(os.path.expanduser(file.path)))
    names = tensors.names
    choices = f"it has {some(names)}"
    if file.key is None:
        held = f"{file.path} holds {count(len(names), 'tensor')}"
        raise UsageError(f'{held}; choose one with ["name"]', hint=choices)
    if file.key not in names:
        hint = did_you_mean(file.key, names) or choices
        raise UsageError(f"{file.path} has no tensor named '{file.key}'", hint=hint)
    return _region(f'@{file.path}["{file.key}"]', tensors.load(file.key))


def completions(word: str) -> Iterator[str]:
    """Yield the files and folders that `@pa` may become, or the names after `@acts.npz[`."""
    path, bracket, _ = word.removeprefix("@").partition("[")
    if bracket:
        with suppress(UsageError):
            tensors = open_activations(Path(os.path.expanduser(path.strip('"'))))
            yield from (f'@{path}["{name}"]' for name in tensors.names)
        return
    for found in paths(path):
        yield f"@{found}" if found.endswith((".npy", "/")) else f'@{found}["'


def paths(start: str) -> list[str]:
    """Return the files of tensors and the folders whose paths begin with `start`."""
    folder, found = start[: start.rfind("/") + 1], []
    with suppress(OSError):
        for entry in Path(os.path.expanduser(folder)).iterdir():
            if entry.suffix in syntax.FILE_SUFFIXES:
                found.append(folder + entry.name)
            elif entry.is_dir() and not entry.name.startswith("."):
                found.append(f"{folder}{entry.name}/")
    return sorted(path for path in found if path.startswith(start))


def _region(name: str, array: Array) -> Region:
    # NumPy saves bf16 as two opaque bytes, and it has no other type that it saves so.
    if array.dtype.str == "|V2" and not array.dtype.names:
        array = array.view(BY_NAME["bf16"].dtype)
    if array.dtype.name not in BY_NUMPY_NAME:
        raise UsageError(f"{name} holds {array.dtype}, which is no type of number")
    return Region.of_array(name, array)
