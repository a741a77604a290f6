"""`compare --activations`, with activations that NumPy makes."""

import json
from unittest import mock

import numpy as np
import pytest
from safetensors.numpy import save_file

from irscope.debugger.tools import Compare
from irscope.driver.options import CallSpec, Options
from irscope.inputs.files import InputFile
from irscope.support.errors import IrscopeError
from tests.values.planting import planted

RANDOM = np.random.default_rng(0)
X, OTHER_X = RANDOM.normal(size=(2, 6, 16)).astype(np.float32)
WEIGHTS = RANDOM.normal(0, 0.3, size=(3, 16, 16)).astype(np.float32)
T = "tensor<6x16xf32>"


def mlp(weights=WEIGHTS):
    lines = [f"func.func @main(%x0: {T}) -> {T} {{"]
    for n, weight in enumerate(weights):
        lines += [
            f"%w{n} = stablehlo.constant dense<{weight.tolist()}> : tensor<16x16xf32>",
            f"%d{n} = stablehlo.dot %x{n}, %w{n} : ({T}, tensor<16x16xf32>) -> {T}",
            f"%e{n} = stablehlo.exponential %d{n} : {T}",
            f"%s{n} = stablehlo.sine %e{n} : {T}",
            f"%x{n + 1} = stablehlo.add %s{n}, %x{n} : {T}",
        ]
    return "\n".join([*lines, f"return %x{len(weights)} : {T}", "}"])


def forward(x=X, weights=WEIGHTS, bends=(np.sin,) * 3):
    saved = {}
    for n, (weight, bend) in enumerate(zip(weights, bends)):
        saved[f"{n}.dense"] = x @ weight
        saved[f"{n}.act"] = bend(np.exp(saved[f"{n}.dense"]))
        saved[f"{n}"] = x = saved[f"{n}.act"] + x
    return saved


def transposed(*layers):
    return np.stack([each.T if n in layers else each for n, each in enumerate(WEIGHTS)])


@pytest.fixture
def compare(tmp_path):
    """Compares in this process, where a fault can be planted in the compiler."""
    np.save(tmp_path / "x.npy", X)
    given = Options(inputs=(f"@{tmp_path}/x.npy",))

    def run(saved, text=None, options=given, **own):
        (path := tmp_path / "model.mlir").write_text(text or mlp())
        if isinstance(saved, dict):
            np.savez(tmp_path / "saved.npz", **saved)
            saved = tmp_path / "saved.npz"
        tool, parent = Compare(activations=saved, **own), mock.Mock(folder=tmp_path)
        return tool.run(InputFile(str(path), path, "mlir"), options, parent)

    run.uncached = given.updated({"cache": False})
    return run


def statuses(result, status):
    return [layer.name for layer in result.layers if layer.status == status]


def test_a_transpose_of_a_wrong_layer_has_no_error_of_its_own(compare):
    saved = forward()
    saved["1.flipped"] = saved["1.dense"].T
    layers = {layer.name: layer for layer in compare(saved, mlp(transposed(1))).layers}
    wrong, view = layers["1.dense"], layers["1.flipped"]
    assert (wrong.status, view.status) == ("differs", "inherits")
    assert wrong.own_relative_error > 0.5 and view.own_relative_error == 0 < view.relative_error


def test_activations_are_found_in_any_layout_type_and_order(compare, tmp_path):
    saved = forward()
    saved["0.dense"] = saved["0.dense"].T.astype(np.float64)
    saved["1.act"] = saved["1.act"].reshape(6, 4, 4).transpose(1, 0, 2)
    saved["2.dense"] = saved["2.dense"].astype(np.float16)
    saved["unused"] = OTHER_X
    renamed = {f"t{9 - n}": np.ascontiguousarray(each) for n, each in enumerate(saved.values())}
    save_file(renamed, tmp_path / "saved.safetensors")
    result = compare(tmp_path / "saved.safetensors")
    assert result.equal
    assert statuses(result, "agrees") == [f"t{n}" for n in range(9, 0, -1)]
    assert statuses(result, "unplaced") == ["t0"]
    assert [gap.subject for gap in result.not_checked] == ["1 activation (t0)"]
    assert [each.origins[0].line for each in result.layers[:3]] == [3, 5, 6]
    assert [each.is_recomputed for each in result.layers[:3]] == [True, True, False]
    assert len({each.dispatch for each in result.layers[:3]}) == 1


@pytest.mark.parametrize(
    "saved, wrong",
    [
        (forward(weights=transposed(1)), ["1.dense"]),
        (forward(weights=transposed(1, 2)), ["1.dense", "2.dense"]),
        (forward(bends=(np.sin, np.cos, np.sin)), ["1.act"]),
        (forward(bends=(lambda x: np.sin(x) * 1.002, np.sin, np.sin)), ["0.act"]),
    ],
)
def test_a_fault_is_told_from_its_effects(compare, saved, wrong):
    result, right = compare(saved), forward()
    first = result.first_difference
    assert (first.layer, first.causes) == (wrong[0], ("export", "import"))
    assert statuses(result, "differs") == wrong
    assert not statuses(result, "unplaced")
    for layer in result.layers:
        error = np.abs(right[layer.name] - saved[layer.name]).max()
        assert layer.max_abs_error == pytest.approx(error, rel=0.02, abs=1e-3)
        assert (layer.own_relative_error > 1e-3) == (layer.name in wrong)


def test_the_own_error_is_on_the_frameworks_inputs(compare, tmp_path):
    saved = forward(weights=transposed(1, 2))
    result = compare(saved, save_layers=tmp_path / "both.npz")
    (layer,) = (each for each in result.layers if each.name == "2.dense")
    due = np.abs(saved["1"] @ WEIGHTS[2] - saved["2.dense"]).max()
    assert layer.own_error == pytest.approx(due, rel=1e-4)
    actual, expected = result.tensors("2.dense")
    np.testing.assert_allclose(actual, forward()["2.dense"], atol=1e-3)
    np.testing.assert_array_equal(expected, saved["2.dense"])


def test_a_wrong_weight_in_the_last_layer_is_placed_by_order(compare):
    text = mlp().replace("return %x3", "return %d2")
    first = compare(forward(weights=transposed(2)), text).first_difference
    assert first.layer == "2.dense"


def test_one_wrong_element_is_a_difference(compare):
    saved = forward()
    saved["2"][3, 5] += 0.01
    assert statuses(compare(saved), "differs") == ["2"]


@pytest.mark.parametrize("phase, cause", [("input", "pass"), ("kernels", "kernel")])
def test_the_compilers_own_faults_are_not_the_exports(compare, phase, cause):
    with planted(phase, seed=1) as plant:
        result = compare(forward(), options=compare.uncached)
    block, first = (plant.places[-1][0].line - 2) // 5, result.first_difference
    assert first.causes == (cause,)
    assert first.layer.partition(".")[0] == str(block)
    assert next(each for each in result.layers if each.name == first.layer).own_error > 0.01


def test_the_users_tolerance_decides_alone(compare):
    slightly = forward(bends=(np.sin, np.sin, lambda x: np.sin(x) * 1.002))
    assert compare(slightly, atol=0.01).equal
    assert compare(slightly, atol=0.001).first_difference.layer == "2.act"
    assert compare(forward(), atol=0).first_difference.causes == ("rounding",)


def test_other_inputs_are_named_as_a_cause(compare):
    first = compare(forward(OTHER_X)).first_difference
    assert (first.layer, first.causes[0]) == ("0.dense", "inputs")


def test_an_overflow_in_f16_is_not_blamed_on_the_export(compare):
    text = """func.func @main(%x: tensor<3xf16>) -> tensor<3xf16> {
      %0 = arith.addf %x, %x : tensor<3xf16>
      %1 = arith.mulf %0, %0 : tensor<3xf16> loc("square")
      return %1 : tensor<3xf16> }"""
    doubled = np.float32([2, 4, 400])
    saved, options = {"sum": doubled, "square": doubled**2}, Options(inputs=("3xf16=1,2,200",))
    result = compare(saved, text, options)
    assert (result.first_difference.layer, result.first_difference.causes) == (
        "square",
        ("rounding",),
    )
    json.dumps(result.document(), allow_nan=False)


def test_a_later_call_sees_the_state_of_earlier_ones(compare, tmp_path):
    text = f"""util.global private mutable @sum = dense<0.0> : {T}
    func.func @add(%x: {T}) -> {T} {{
      %old = util.global.load @sum : {T}
      %new = arith.addf %old, %x : {T}
      util.global.store %new, @sum : {T}
      %bent = math.sin %new : {T}
      return %bent : {T} }}"""
    calls = CallSpec("add", (f"@{tmp_path}/x.npy",)), CallSpec("add", ("call1.result0",))
    saved = {"first": np.sin(X), "sum": X + np.sin(X), "second": np.sin(X + np.sin(X))}
    assert statuses(compare(saved, text, Options(calls=calls)), "agrees") == list(saved)
    del saved["first"]
    saved["second"] *= 1.01
    result = compare(saved, text, Options(calls=calls, at_call=2))
    assert (statuses(result, "agrees"), result.first_difference.layer) == (["sum"], "second")


@pytest.mark.parametrize(
    "saved, complaint",
    [
        (forward(X[:5]), "none even has the size"),
        ({"a": OTHER_X, "b": OTHER_X * 3}, "other weights or other inputs"),
        ({"words": np.array(["a", "b"])}, "none of the 1 activation"),
        ({}, "holds no tensors"),
    ],
)
def test_activations_that_match_nothing_give_no_verdict(compare, saved, complaint):
    with pytest.raises(IrscopeError, match=complaint) as raised:
        compare(saved)
    assert raised.value.exit_status == 2


def test_the_command(irscope, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.mlir").write_text(mlp())
    np.save("x.npy", X)
    np.savez("saved.npz", **forward(weights=transposed(1)))
    (tmp_path / "cut.npz").write_bytes((tmp_path / "saved.npz").read_bytes()[:900])
    line = "compare", "model.mlir", "--input=@x.npy", "--activations"
    status, out, _ = irscope(*line, "saved.npz", "--json")
    document = json.loads(out)
    assert (status, document["equal"], document["first_difference"]["layer"]) == (
        1,
        False,
        "1.dense",
    )
    fields = {"name", "matched", "dispatch", "max_abs_error", "relative_error", "own_error"}
    assert all(fields <= layer.keys() and layer["matched"] for layer in document["layers"])
    for words, complaint in [
        ((*line, "x.npy"), "not an .npz"),
        ((*line, "cut.npz"), "cut or corrupt"),
        ((*line, "saved.npz", "--save-layers", "saved.npz"), "would be overwritten"),
        (("compare", "model.mlir", "--activations", "saved.npz"), "--input"),
    ]:
        outcome = irscope(*words)
        assert outcome.status == 2 and complaint in outcome.err
