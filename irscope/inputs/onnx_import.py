"""An ONNX model as MLIR that keeps its names: `python onnx_import.py MODEL -o OUTPUT`.

It does what `iree-import-onnx` does, which prints no locations and drops the bodies of functions.
It runs in the environment of that tool, so it imports nothing of irscope.
"""

import sys
from collections import Counter
from math import prod
from pathlib import Path
from typing import Any

import onnx
import onnx.inliner
from iree.compiler.extras.onnx_importer import ModelInfo, NodeImporter
from iree.compiler.ir import Context
from onnx.external_data_helper import load_external_data_for_tensor, uses_external_data

_OPSET = 17
"""Older models are brought up to it where ONNX knows how."""
MAX_SHAPE_ELEMENTS = 1024
"""Shape inference reads tensors up to this size. The rest would take a model past 2 GB."""


def load_model(path: Path) -> Any:
    """Return the model with its functions inlined, and with large external weights left outside.

    A node with no name of its own is named after its first output, so each name is unique.
    """
    model = onnx.load(path, format="protobuf", load_external_data=False)
    for tensor in model.graph.initializer:
        if uses_external_data(tensor) and prod(tensor.dims) <= MAX_SHAPE_ELEMENTS:
            load_external_data_for_tensor(tensor, str(path.parent))
            tensor.data_location = onnx.TensorProto.DEFAULT
            del tensor.external_data[:]
    if model.functions:
        model = onnx.inliner.inline_local_functions(model)
    nodes = model.graph.node
    uses = Counter(name for node in nodes for name in {node.name, *node.output})
    for node in nodes:
        if not node.name or uses[node.name] > 1:
            node.name = _first_output(node)
    return model


def _first_output(node: Any) -> str:
    return next(filter(None, node.output), "")


def _upgraded(model: Any) -> Any:
    """Return the model in a newer opset. Where a node becomes several, they all have its name."""
    versions = [each.version for each in model.opset_import if each.domain in ("", "ai.onnx")]
    if not versions or versions[0] >= _OPSET:
        return model
    names = {name: node.name for node in model.graph.node for name in node.output}
    upgraded = onnx.version_converter.convert_version(model, _OPSET)
    for node in reversed(upgraded.graph.node):
        node.name = names.get(_first_output(node), "")
        for name in node.input:
            names.setdefault(name, node.name)
    return upgraded


def _imported(model: Any, folder: Path) -> Any:
    model = onnx.shape_inference.infer_shapes(model, data_prop=True)
    onnx.load_external_data_for_model(model, str(folder))
    info = ModelInfo(model)
    module = info.create_module(Context()).operation
    NodeImporter.define_function(info.main_graph, module).import_all()
    module.verify()
    return module


def convert(path: Path, output: Path) -> None:
    model = load_model(path)
    try:
        module = _imported(_upgraded(model), path.parent)
    except Exception:
        # The converter refuses onnxruntime's own ops, and some that are valid.
        module = _imported(model, path.parent)
    with output.open("wb") as file:
        module.print(file=file, binary=True, enable_debug_info=True, assume_verified=True)


if __name__ == "__main__":
    convert(Path(sys.argv[1]), Path(sys.argv[3]))
