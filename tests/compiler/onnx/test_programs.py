"""What onnxruntime cannot be the oracle of: errors, random numbers, parameters and folding."""

import numpy as np
import pytest
from safetensors.numpy import save_file

from irscope.compiler.kernels.structure import fused_ops_of
from irscope.compiler.options import CompileOptions
from irscope.compiler.pipeline import compile_source
from irscope.ir.dialects import flow, tensor
from irscope.support.errors import CompileError
from irscope.targets import find_target
from irscope.vm.status import Trap
from tests.support import Case, load, run


def typed(text):
    return f"!torch.vtensor<{text}>" if text.startswith("[") else text


def one_op(name, inputs, output, **attributes):
    arguments = ", ".join(f"%x{n}: {typed(type)}" for n, type in enumerate(inputs))
    names = ", ".join(f"%x{n}" for n in range(len(inputs)))
    listed = ", ".join(f"torch.onnx.{key} = {value}" for key, value in attributes.items())
    types, result = ", ".join(map(typed, inputs)), typed(output)
    return f"""func.func @main({arguments}) -> {result} {{
      %y = torch.operator "onnx.{name}"({names}) {{{listed}}} : ({types}) -> {result}
      return %y : {result}
    }}"""


MATRIX = "[2,3],f32"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (one_op("Frobnicate", [MATRIX], MATRIX), r":2:.*'onnx.Frobnicate' is not supported"),
        (one_op("Add", [MATRIX, "[4],f32"], MATRIX), r":2:.*'onnx.Add' needs sizes that match"),
        (one_op("Add", [MATRIX], MATRIX), r":2:.*missing a required argument"),
        (one_op("Relu", [MATRIX], MATRIX, slope=2), r":2:.*unexpected attribute 'slope'"),
        (one_op("Softmax", [MATRIX], MATRIX, axis=2), r":2:.*names axis 2"),
        (one_op("Softmax", [MATRIX], MATRIX, axis='"last"'), r":2:.*cannot take these inputs"),
        (one_op("Gelu", [MATRIX], MATRIX, approximate='"x"'), r":2:.*one of: none, tanh"),
        (one_op("Cast", [MATRIX], MATRIX, to=8), r":2:.*data type 8"),
        (one_op("Relu", [MATRIX], "[3,2],f32"), r":3:.*gives tensor<2x3xf32>"),
        (one_op("Reshape", [MATRIX, "[?],si64"], MATRIX), r":2:.*a known number of integers"),
        (
            one_op("SequenceLength", ["!torch.list<vtensor<[2],f32>>"], "[],si64"),
            "cannot be passed",
        ),
    ],
    ids=lambda value: value[:30] if ":" in value[:4] else "",
)
def test_a_faulty_model_is_refused_with_the_place_and_the_cause(text, said):
    with pytest.raises(CompileError, match=said):
        run(text)


@pytest.mark.parametrize(
    ("text", "inputs", "said"),
    [
        (one_op("Add", ["[?],f32"] * 2, "[?],f32"), [np.ones(2, "f4"), np.ones(3, "f4")], "size"),
        (
            one_op("Gather", [MATRIX, "[],si64"], "[3],f32"),
            [np.ones((2, 3), "f4"), np.array(2)],
            "range",
        ),
        (one_op("Squeeze", ["[?,1],f32"], "[?],f32"), [np.ones((1, 1), "f4")], "given axes"),
        (
            one_op("Reshape", [MATRIX, "[1],si64"], "[?],f32"),
            [np.ones((2, 3), "f4"), np.array([5])],
            "size",
        ),
    ],
    ids=["Add", "Gather", "Squeeze", "Reshape"],
)
def test_faulty_inputs_stop_the_program_at_the_op(text, inputs, said):
    with pytest.raises(Trap, match=f":2:.*{said}"):
        run(text, *inputs)


@pytest.mark.parametrize(
    ("name", "given", "attributes", "mean", "deviation"),
    [
        ("RandomUniform", None, {"shape": "[100, 100]", "low": 2.0, "high": 5.0}, 3.5, 0.75**0.5),
        ("RandomNormal", None, {"shape": "[100, 100]", "mean": 1.0, "scale": 2.0}, 1, 2),
        ("RandomUniformLike", 0, {}, 0.5, 12**-0.5),
        ("RandomNormalLike", 0, {"seed": 3.0}, 0, 1),
        ("Bernoulli", 0.2, {}, 0.2, 0.4),
        ("Multinomial", 0, {"sample_size": 100}, 49.5, (9999 / 12) ** 0.5),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_random_ops_draw_afresh_from_their_distributions(name, given, attributes, mean, deviation):
    inputs = [] if given is None else [np.full((100, 100), given, "f4")]
    with load(
        one_op(name, ["[100,100],f32"] * len(inputs), "!torch.none", **attributes)
    ) as machine:
        (first,), (second,) = (machine.call(None, inputs) for _ in range(2))
    assert first.shape == (100, 100) and (first != second).any()
    assert first.mean() == pytest.approx(mean, abs=0.04 * deviation)
    assert first.std() == pytest.approx(deviation, rel=0.04)


def test_dropout_in_training_keeps_the_mean():
    text = one_op("Dropout", ["[9999],f32", "[],f32", "[],i1"], "[9999],f32")
    (made,) = run(text, np.ones(9999, "f4"), np.array(0.75, "f4"), np.array(True))
    assert set(made) == {0, 4} and made.mean() == pytest.approx(1, abs=0.07)


def test_external_parameters(tmp_path):
    text = """
    util.global private @w = #stream.parameter.named<"model"::"w"> : tensor<3xi8>
    func.func @main(%x: !torch.vtensor<[3],ui8>) -> !torch.vtensor<[3],ui8> {
      %w = util.global.load @w : tensor<3xi8>
      %0 = torch_c.from_builtin_tensor %w : tensor<3xi8> -> !torch.vtensor<[3],ui8>
      %1 = torch.operator "onnx.Max"(%x, %0)
          : (!torch.vtensor<[3],ui8>, !torch.vtensor<[3],ui8>) -> !torch.vtensor<[3],ui8>
      return %1 : !torch.vtensor<[3],ui8>
    }"""
    path = tmp_path / "weights.safetensors"
    save_file({"w": np.uint8([200, 1, 7])}, path)
    (made,) = run(text, np.uint8([5, 5, 255]), parameters=[("model", path)])
    assert made.tolist() == [200, 5, 255]


def test_shape_arithmetic_makes_no_dispatch_and_no_wait():
    """With a dynamic length, the ONNX form fuses about as the linalg form does."""
    options = CompileOptions(find_target("znver3"), compile_to="flow")
    ours, theirs = (
        compile_source(Case("phi_tiny").path(form).read_text(), form, options).ir
        for form in ("onnx", "linalg")
    )
    assert len(ours.walk(flow.Dispatch)) <= len(theirs.walk(flow.Dispatch)) + 2
    assert all(op.enclosing(flow.Kernel) for op in ours.walk(tensor.Extract))


@pytest.mark.parametrize("size", ["28", "?"])
def test_a_dynamic_batch_is_not_among_the_rows_of_a_register_tile(size):
    """Those rows would be wasted on a batch of one."""
    image = f"[?,32,{size},{size}],f32"
    text = one_op("Conv", [image, "[32,32,3,3],f32"], image, pads="[1, 1, 1, 1]")
    module = compile_source(text, "", CompileOptions(find_target("znver3"), compile_to="flow")).ir
    (fused,) = fused_ops_of(module.walk(flow.Kernel)[-1])
    assert fused.likely_extents[0] == 1 and min(fused.likely_extents[1:]) > 1
