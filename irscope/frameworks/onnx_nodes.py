"""onnxruntime's value of each node of a model.

Each node runs as a model of its own. Marking all values as outputs would hold them in memory
together, and a node alone cannot be fused with another, so each value is that of its ONNX op.
"""

import ctypes
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx.external_data_helper import load_external_data_for_model

from irscope.frameworks.archive import Archive
from irscope.inputs.onnx_import import load_model
from irscope.support.errors import NoVerdict

MAX_SHAPE_LENGTH = 16
_FATAL_ONLY = 4
_ABSOLUTELY_ACCURATE = {
    *("Sigmoid", "Swish", "LSTM", "GRU", "Elu", "Celu", "Selu"),
    *("Gelu", "BiasGelu", "FastGelu", "QuickGelu"),
}
_READS_ONLY_SHAPES = {"Shape", "Size"}


def save_node_values(path: Path, arguments: Sequence[Any], archive: Archive) -> dict[str, float]:
    """Run the model, save the values of its nodes, and return each one's `_least_scale`.

    Constants, arithmetic on shapes and unused results are left out, since a program drops them.
    """
    model = load_model(path)
    graph = model.graph
    weights = {each.name: each for each in graph.initializer}
    inputs = [each for each in graph.input if each.name not in weights]
    values = {each.name: _to_value(array, each) for each, array in zip(inputs, arguments)}
    varying, scales = set(values), dict[str, float]()
    last_use = {name: node.name for node in graph.node for name in _reads(node)}
    used = {*last_use, *(each.name for each in graph.output)}
    for node in graph.node:
        reads = list(dict.fromkeys(_reads(node)))
        feeds = {name: values[name] for name in reads if name in values}
        own_weights = [weights[name] for name in reads if name in weights]
        results = _run(node, feeds, own_weights, model, path.parent)
        if node.op_type not in _READS_ONLY_SHAPES and not varying.isdisjoint(reads):
            varying.update(results)
        for name, value in results.items():
            array = _to_numpy(value) if name in used else None
            if array is not None and (name in varying or _is_computed_table(node, array)):
                index = list(node.output).index(name) if len(node.output) > 1 else None
                archive.add(node.name, array, index)
                scales[node.name] = _least_scale(node, array)
        values.update(results)
        for name in (*feeds, *results):
            if last_use.get(name, node.name) == node.name:
                del values[name]
    return scales


def _least_scale(node: Any, array: Any) -> float:
    """Return the size that onnxruntime's error follows, where that is not the element's own.

    Its sigmoid of -20 is wrong by a factor, though by less than 1e-7. Its Fourier transforms lose
    accuracy in proportion to their length, unless that is a power of two.
    """
    if node.op_type in ("DFT", "STFT") and array.size:
        length = array.shape[-2] if node.op_type == "STFT" else max(array.shape)
        return float(np.abs(array[np.isfinite(array)]).max(initial=0) * length / 2)
    return 1 if node.op_type in _ABSOLUTELY_ACCURATE else 0


def _is_computed_table(node: Any, array: Any) -> bool:
    """Return whether a value that no input's elements enter is more than a shape or a fill."""
    is_large = node.op_type != "Constant" and array.size > MAX_SHAPE_LENGTH
    return is_large and bool((array != array.flat[0]).any())


def _reads(node: Any) -> Iterator[str]:
    """Yield the names that a node takes, with those that its branches and bodies take."""
    yield from filter(None, node.input)
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from _reads(inner)
        yield from (each.name for each in attribute.g.output)


def _run(
    node: Any, feeds: dict[str, Any], weights: list[Any], model: Any, folder: Path
) -> dict[str, Any]:
    names = list(filter(None, node.output))
    inputs = [onnx.helper.make_value_info(name, _type_of(each)) for name, each in feeds.items()]
    outputs = [onnx.ValueInfoProto(name=name) for name in names]
    graph = onnx.helper.make_graph([node], "node", inputs, outputs, weights)
    # Before version 4, a weight had to be listed among the inputs too.
    version = max(model.ir_version, 4)
    alone = onnx.helper.make_model(graph, opset_imports=model.opset_import, ir_version=version)
    load_external_data_for_model(alone, str(folder))
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = _FATAL_ONLY
    options.intra_op_num_threads = 1
    # A value would otherwise keep its whole session's arena alive.
    options.enable_cpu_mem_arena = False
    try:
        session = onnxruntime.InferenceSession(
            alone.SerializeToString(), options, providers=["CPUExecutionProvider"]
        )
        return dict(zip(names, session.run_with_ort_values(names, feeds)))
    except Exception as error:  # Its errors have no common class.
        cause = str(error).strip().partition("\n")[0][:1000]
        message = f"onnxruntime cannot run the {node.op_type} node '{node.name}': {cause}"
        raise NoVerdict(message) from error


def _type_of(value: Any) -> Any:
    if value.is_tensor():
        return onnx.helper.make_tensor_type_proto(value.element_type(), value.shape())
    item = onnx.helper.make_tensor_type_proto(value.element_type(), None)
    return onnx.helper.make_sequence_type_proto(item)


def _to_value(argument: Any, declared: Any) -> Any:
    """Return an argument in the declared type, since integers of the IR have no sign."""
    element = declared.type.tensor_type.elem_type
    array = np.array(argument, onnx.helper.tensor_dtype_to_np_dtype(element), order="C")
    bits = array.view(f"u{array.itemsize}")
    return onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, element)


def _to_numpy(value: Any) -> Any:
    """Return a tensor's elements, or None for a sequence, strings and packed types."""
    if not value.is_tensor():
        return None
    dtype = onnx.helper.tensor_dtype_to_np_dtype(value.element_type())
    size = value.tensor_size_in_bytes()
    if dtype.hasobject or size != dtype.itemsize * np.prod(value.shape()):
        return None
    # `OrtValue.numpy` knows neither bf16 nor the f8 types.
    data = (ctypes.c_char * size).from_address(value.data_ptr()) if size else b""
    return np.frombuffer(data, dtype).reshape(value.shape())
