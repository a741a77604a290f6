"""`compare --against onnxruntime`: activations that are computed for the run's own inputs."""

from collections.abc import Callable, Mapping
from pathlib import Path

from irscope.frameworks.archive import Archive
from irscope.inputs.files import InputFile
from irscope.support.errors import NoVerdict, UsageError
from irscope.support.extras import needing
from irscope.triage.layers.activations import Activations, NumpyArchive
from irscope.triage.numerics.traces import Call


class _NodeValues(NumpyArchive):
    def __init__(self, path: Path, scales: Mapping[str, float]) -> None:
        super().__init__(path)
        self._scales = scales

    def least_scale(self, name: str) -> float:
        return self._scales.get(name) or self._scales.get(name.rpartition("#")[0], 0)

    @property
    def label(self) -> str:
        return "onnxruntime"


def values_of_onnxruntime(file: InputFile, folder: Path) -> Callable[[Call], Activations]:
    """Return what computes each node's value for a call. The values are kept in `folder`."""
    if (model := file.onnx_model) is None:
        hint = "give the .onnx file that it was imported from"
        raise UsageError(f"onnxruntime runs ONNX models, and {file.name} is not one", hint=hint)
    with needing("--against onnxruntime", "onnxruntime", "onnx", "onnxruntime"):
        from irscope.frameworks.onnx_nodes import save_node_values

    def compute(call: Call) -> Activations:
        if call.later:
            raise UsageError("--against onnxruntime takes one call, since a model keeps no state")
        path = folder / "onnxruntime.npz"
        try:
            with Archive(path) as archive:
                scales = save_node_values(model, call.arguments, archive)
        except OSError as error:
            message = f"cannot keep onnxruntime's values in {folder}: {error.strerror}"
            raise NoVerdict(message, hint="free some space, or set TMPDIR") from error
        if not (values := _NodeValues(path, scales)).names:
            raise NoVerdict(f"no node of {file.name} computes a tensor to compare")
        return values

    return compute
