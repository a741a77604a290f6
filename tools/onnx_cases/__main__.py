"""Store onnxruntime's results for the ONNX front end's tests: `python tools/onnx_cases [GROUP...]`.

Needs onnx, onnxruntime and iree-base-compiler. ONNX's reference evaluator stands in for the ops
that onnxruntime lacks. Each case is imported twice: with static sizes, and with dynamic ones.
"""

import importlib
import sys
import warnings
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from iree.compiler.extras import onnx_importer
from iree.compiler.ir import Context
from making import CASES, reseed
from onnx.reference import ReferenceEvaluator

GROUPS = "pointwise movement indexing reductions windows images layers quantized control contrib"
GROUPS += " extremes"
FOLDER = Path(__file__).parents[2] / "tests/data/onnx"


def results_of(case):
    feeds = {value.name: array for value, array in zip(case.model.graph.input, case.inputs)}
    if case.by_reference:
        return ReferenceEvaluator(case.model).run(None, feeds)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(case.model.SerializeToString(), options).run(None, feeds)


def import_into(module, case, name, dynamic):
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    model.graph.name = name
    for value in model.graph.input if dynamic else ():
        sizes = value.type.tensor_type.shape.dim
        for size in (sizes[axis] for axis in case.dynamic if axis < len(sizes)):
            size.dim_param = f"size_{size.dim_value}"
    model = onnx.shape_inference.infer_shapes(model, data_prop=True)
    graph = onnx_importer.ModelInfo(model).main_graph
    onnx_importer.NodeImporter.define_function(graph, module).import_all()


def store(group):
    CASES.clear()
    reseed()
    importlib.import_module(group)
    module = onnx_importer.ModelInfo(CASES[0].model).create_module(Context()).operation
    arrays = {}
    for number, case in enumerate(CASES):
        name = f"{case.name}_{number}"
        print(group, name, file=sys.stderr)
        import_into(module, case, name, dynamic=False)
        if case.dynamic and case.inputs:
            import_into(module, case, f"{name}_dynamic", dynamic=True)
        for side, listed in ("in", case.inputs), ("out", results_of(case)):
            arrays |= {f"{name}.{side}.{n}": array for n, array in enumerate(listed)}
    text = np.frombuffer(module.get_asm().encode(), np.uint8)
    np.savez_compressed(FOLDER / f"{group}.npz", text=text, **arrays)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Found a node without a valid type")
    for group in sys.argv[1:] or GROUPS.split():
        store(group)
