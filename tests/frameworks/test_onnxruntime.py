"""`compare --against onnxruntime`."""

import sys

import numpy as np
import onnx
import onnxruntime
import pytest

import irscope
from irscope.frameworks.archive import Archive
from irscope.frameworks.onnx_nodes import save_node_values
from irscope.inputs.files import InputFile
from irscope.triage.layers.onnx_values import values_of_onnxruntime

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(3, 8)).astype("f4")
BLOCK = """hidden = MatMul(x, w)
    left, right = Split<axis = 1, num_outputs = 2>(hidden)
    gate = Sigmoid(right)
    gated = Mul(left, gate)"""


def saved(folder, body, signature="(float[N,8] x) => (float[N,4] y)", opset=18):
    text = f'<ir_version: 10, opset_import: ["": {opset}]> main {signature} {{ {body} }}'
    model = onnx.parser.parse_model(text)
    weight = np.random.default_rng(1).normal(size=(8, 8)).astype("f4")
    model.graph.initializer.append(onnx.numpy_helper.from_array(weight, "w"))
    onnx.save(model, folder / "model.onnx", save_as_external_data=True, size_threshold=0)
    return folder / "model.onnx"


def node_values(path, *arguments):
    with Archive(path.with_suffix(".npz")) as archive:
        save_node_values(path, arguments, archive)
    return dict(np.load(path.with_suffix(".npz")))


def test_single_nodes_give_what_the_whole_model_does(tmp_path):
    rest = """shape = Shape(gated)
        total = ReduceSum<keepdims = 0>(gated)
        positive = Cast<to = 9>(total)
        chosen = If(positive) <
            then_branch = a () => (float[N,4] p) { p = Neg(left) },
            else_branch = b () => (float[N,4] q) { q = Identity(gate) }>
        items = SequenceConstruct(chosen, gated)
        joined = ConcatFromSequence<axis = 0, new_axis = 1>(items)
        highest = ReduceMax(joined)
        narrow = Cast<to = 16>(highest)
        wide = Cast<to = 1>(narrow)
        y = Expand(wide, shape)"""
    path = saved(tmp_path, f"{BLOCK}\n{rest}", "(float[N,8] x) => (float[1,N,4] y)")
    values = node_values(path, X)
    (whole,) = onnxruntime.InferenceSession(path).run(None, {"x": X})
    np.testing.assert_array_equal(values["y"], whole)
    np.testing.assert_array_equal(values["left#1"], values["hidden"][:, 4:])
    assert values["narrow"] == values["wide"]
    assert "shape" not in values


def test_a_right_model_is_equal_on_example_inputs(tmp_path):
    result = irscope.compare(saved(tmp_path, f"{BLOCK} y = Tanh(gated)"), against="onnxruntime")
    assert result.equal
    names = ["hidden", "left#0", "left#1", "gate", "gated", "y"]
    assert sorted(layer.name for layer in result.layers if layer.matched) == sorted(names)


def test_onnxruntimes_own_approximations_are_no_fault(tmp_path):
    body = """gate = Sigmoid(x)
        last = Constant<value_ints = [2]>()
        signal = Unsqueeze(x, last)
        y = DFT<axis = 1>(signal)"""
    path = saved(tmp_path, body, "(float[4,400] x) => (float[4,400] gate, float[4,400,2] y)")
    x = np.random.default_rng(2).normal(-12, 4, (4, 400)).astype("f4")
    assert irscope.compare(path, inputs=[x], against="onnxruntime").equal


def test_the_node_that_magnifies_rounding_is_named(tmp_path):
    body = f"""{BLOCK}
        large = Constant<value_float = 1e6>()
        phase = Mul(gated, large)
        wave = Sin(phase)
        y = Add(wave, left)"""
    result = irscope.compare(saved(tmp_path, body), inputs=[X], against="onnxruntime")
    first = result.first_difference
    assert (first.layer, first.causes) == ("wave", ("rounding",))


def test_the_console_names_the_node_that_differs(tmp_path):
    # Each runtime has its own stream of random numbers.
    path = saved(tmp_path, f"{BLOCK} noise = RandomNormalLike(gated) y = Add(gated, noise)")
    with irscope.open(path, [RANDOM.normal(size=(9, 8)).astype("f4")]) as debugger:
        assert "first difference: layer noise" in debugger.execute("compare --against onnxruntime")


def test_a_node_that_onnxruntime_cannot_run_gives_no_verdict(tmp_path):
    path = saved(tmp_path, "y = Erf(x)", "(double[2] x) => (double[2] y)", opset=8)
    with pytest.raises(irscope.NoVerdict, match="cannot run the Erf node 'y'"):
        node_values(path, np.ones(2))


def test_what_is_missing_is_named(tmp_path, monkeypatch):
    with pytest.raises(irscope.UsageError, match=r"model\.mlir is not one"):
        values_of_onnxruntime(InputFile("model.mlir", tmp_path, "mlir"), tmp_path)
    monkeypatch.delitem(sys.modules, "irscope.frameworks.onnx_nodes")
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(irscope.UsageError, match="pip install onnx onnxruntime"):
        values_of_onnxruntime(InputFile("m", tmp_path, "mlir", onnx_model=tmp_path), tmp_path)
