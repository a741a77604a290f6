"""`irscope.export`: a model as a folder with all that `compare --activations` needs."""

import os
import sys
import tempfile
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from msgspec import Struct

from irscope.frameworks.archive import Archive
from irscope.support.errors import UsageError
from irscope.support.extras import needing


class Export(Struct, frozen=True):
    """The files of an exported model."""

    model: Path
    inputs: tuple[Path, ...]
    weights: Path | None
    """None if the weights are in the model."""
    activations: Path
    flags: Path
    """For `--flagfile`. It gives the inputs and the weights to any command."""

    @property
    def options(self) -> dict[str, list[str]]:
        """The keywords that give the inputs and the weights to `compare`, `open` and the rest."""
        return {
            "inputs": [f"@{path}" for path in self.inputs],
            "parameters": [f"model={self.weights}"] if self.weights else [],
        }


class TracedModel(Protocol):
    """A model with its arguments, as its framework has traced it."""

    def inputs(self) -> list[Any]:
        """Return the arrays that the program's function takes."""

    def write_program(self, path: Path, weights: Path | None) -> None:
        """Write MLIR with a name on each op. With `weights`, they go there, in scope `model`."""

    def write_activations(self, archive: Archive) -> None:
        """Run the model in its framework, and save each value under its op's name."""


def export(
    model: Any,
    arguments: Any,
    folder: str | os.PathLike[str],
    *,
    keywords: dict[str, Any] | None = None,
    dynamic_shapes: Any = None,
    external_weights: bool = False,
) -> Export:
    """Write a `torch.nn.Module` or a JAX function to `folder`, with its inputs and activations.

    `arguments` and `keywords` are those of one call. `dynamic_shapes` is as `torch.export.export`
    takes it, or for JAX a shape such as `"batch, _"` for each argument. A failure leaves an earlier
    export in the folder as it was.
    """
    arguments = tuple(arguments) if isinstance(arguments, tuple | list) else (arguments,)
    traced = _trace(model, arguments, keywords or {}, dynamic_shapes)
    folder = Path(folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".export-", dir=folder) as draft:
            files = _files(Path(draft), traced, external_weights)
            _write(traced, files)
            files.flags.write_text(_flags(_files(folder.absolute(), traced, external_weights)))
            for path in list(Path(draft).iterdir()):
                path.replace(folder / path.name)
    except OSError as error:
        raise UsageError(f"cannot write {folder}: {error.strerror}") from error
    return _files(folder, traced, external_weights)


def _trace(
    model: Any, arguments: tuple[Any, ...], keywords: dict[str, Any], dynamic_shapes: Any
) -> TracedModel:
    # Whoever has a module of PyTorch has imported it.
    if "torch" in sys.modules and isinstance(model, sys.modules["torch"].nn.Module):
        with needing("exporting a PyTorch module", "torch", "iree-turbine"):
            from irscope.frameworks.pytorch import TracedModule
        return TracedModule(model, arguments, keywords, dynamic_shapes)
    if not callable(model):
        given = type(model).__name__
        raise UsageError(f"expected a torch.nn.Module or a JAX function, not {given}")
    if any(type(each).__module__.startswith("torch") for each in (*arguments, *keywords.values())):
        hint = "give the module itself, or wrap the function in one"
        raise UsageError("only a torch.nn.Module can take PyTorch's tensors", hint=hint)
    with needing("exporting a JAX function", "jax", "jax"):
        from irscope.frameworks.jaxpr import TracedFunction
    return TracedFunction(model, arguments, keywords, dynamic_shapes)


def _files(folder: Path, traced: TracedModel, external_weights: bool) -> Export:
    return Export(
        model=folder / "model.mlir",
        inputs=tuple(folder / f"input{index}.npy" for index in range(len(traced.inputs()))),
        weights=folder / "weights.irpa" if external_weights else None,
        activations=folder / "activations.npz",
        flags=folder / "model.flags",
    )


def _flags(files: Export) -> str:
    lines = [f"--input={spec}\n" for spec in files.options["inputs"]]
    lines += [f"--parameters={spec}\n" for spec in files.options["parameters"]]
    return "".join(lines)


def _write(traced: TracedModel, files: Export) -> None:
    for path, array in zip(files.inputs, traced.inputs()):
        np.save(path, array, allow_pickle=False)
    traced.write_program(files.model, files.weights)
    with Archive(files.activations) as archive:
        traced.write_activations(archive)
