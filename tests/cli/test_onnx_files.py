"""`.onnx` files, which need the `iree` extra."""

import json

import numpy as np
import onnx
import pytest

MODEL = """<ir_version: 10, opset_import: ["": 18, "local": 1]>
main (float[N] x) => (float[N] y) { a = local.scaled<by = 2.0>(x) y = local.scaled<by = 3.0>(a) }
<domain: "local", opset_import: ["": 18]>
scaled<by>(p) => (q) { c = Constant<value_float: float = @by>() q = Mul(p, c) }
"""


def test_a_model_with_functions_of_its_own(irscope, tmp_path):
    onnx.save(onnx.parser.parse_model(MODEL), tmp_path / "model.onnx")
    assert irscope("run", tmp_path / "model.onnx", "--input=2xf32=1 2").out == "2xf32=6 12\n"


@pytest.mark.parametrize(
    ("kind", "weights"), [("INT4", [-8, 7, -1, 0, 3]), ("UINT4", [15, 0, 8, 1, 7])]
)
def test_weights_of_four_bits(irscope, tmp_path, kind, weights):
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 21]>
        main (float scale) => (float[5] y) { y = DequantizeLinear(w, scale) }""")
    dtype = onnx.helper.tensor_dtype_to_np_dtype(getattr(onnx.TensorProto, kind))
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.array(weights, dtype), "w"))
    onnx.save(model, tmp_path / "model.onnx")
    printed = irscope("run", tmp_path / "model.onnx", "--input=f32=2").out
    assert printed == f"5xf32={' '.join(str(2 * each) for each in weights)}\n"


def test_nodes_and_weights_keep_their_names(irscope, tmp_path):
    model = onnx.parser.parse_model("""<ir_version: 7, opset_import: ["": 11]>
        main (float[2,8] x) => (float[2,8] y) { a = MatMul(x, w) y = Softmax<axis = 0>(a) }""")
    model.graph.node[0].name = "/fc/MatMul"
    model.graph.node[0].input[1] = "fc.weight"
    weight = np.arange(64, dtype="f4").reshape(8, 8)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weight, "fc.weight"))
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, size_threshold=0)
    irscope("compile", tmp_path / "model.onnx", "-o", module := tmp_path / "model.vmfb")
    dispatches = json.loads(irscope("report", "dispatches", module, "--json").out)["dispatches"]
    assert dispatches[0]["layer"] == "/fc/MatMul"
    assert "y" in dispatches[-1]["layers"]
    tensors = json.loads(irscope("report", "memory", module, "--json").out)["allocations"]
    assert {"fc.weight", "/fc/MatMul", "y"} <= {each["layer"] for each in tensors}
