"""Verdicts of `compare` and `bisect` that are easy to get wrong, and what each says it covers."""

import json
import sys

import numpy as np
import pytest

from irscope.driver.options import Options
from irscope.inputs.files import InputFile
from irscope.support.errors import IrscopeError
from irscope.triage.compare.comparing import Side, compare
from irscope.triage.numerics.tolerance import Limits
from irscope.vm.hal.device import open_device
from tests.support import FAULTS, ROOT, tool

WRONG = ROOT / "tests/data/wrong"
MASKED = "--input=@logits.npy", "--input=@mask.npy"
GATHER = FAULTS / "gather_out_of_bounds.mlir", "--input=4xf32=10,20,30,40", "--input=2xi32=1,4"


@pytest.fixture
def ask(irscope, monkeypatch):
    monkeypatch.chdir(WRONG)

    def ask(*words):
        status, out, _ = irscope(*words, "--json")
        document = json.loads(out)
        assert status == {True: 0, False: 1, None: 2}[document["equal"]]
        return document

    return ask


def subjects(document):
    return [each["subject"] for each in document["not_checked"]]


def test_a_mask_hides_no_sign_flip(ask):
    found = ask("compare", "subtract.mlir", "add.mlir", *MASKED)
    assert found["first_difference"]["message"].startswith("3 of 16 ")
    assert found["results"] == [{"index": 0, "max_abs_error": 60}]


def test_a_mask_hides_no_demotion(ask):
    assert ask("bisect", "masked_f64.mlir", *MASKED, "--demote-f64")["pass"] == "demote-f64"
    tool("iree-compile")
    found = ask("compare", "masked_f64.mlir", *MASKED, "--compiler=iree")
    assert found["results"] == [{"index": 0, "max_abs_error": 30}]


def test_one_elements_noise_serves_no_other(ask):
    inputs = (f"--input=@noise_{number}.npy" for number in range(3))
    found = ask("compare", "noise_new.mlir", "noise_old.mlir", *inputs)
    assert found["first_difference"]["message"].startswith("15 of 16 ")


CONJUGATE = """
func.func @main(%re: tensor<4xf32>, %im: tensor<4xf32>) -> tensor<4xcomplex<f32>> {
  %negated = stablehlo.negate %im : tensor<4xf32>
  %z = stablehlo.complex %re, %negated : tensor<4xcomplex<f32>>
  return %z : tensor<4xcomplex<f32>>
}"""


def test_a_large_real_part_hides_no_wrong_imaginary_part(ask, tmp_path):
    (right := tmp_path / "right.mlir").write_text(CONJUGATE)
    (wrong := tmp_path / "wrong.mlir").write_text(CONJUGATE.replace("%re, %negated", "%re, %im"))
    inputs = "--input=4xf32=-1e9", "--input=4xf32=1"
    assert ask("compare", right, *inputs)["equal"]
    assert ask("compare", wrong, right, *inputs)["results"] == [{"index": 0, "max_abs_error": 2}]


def test_the_reference_takes_and_gives_complex_numbers_that_lowering_packs(ask, tmp_path):
    (path := tmp_path / "square.mlir").write_text("""
func.func @main(%z: tensor<2xcomplex<f32>>) -> tensor<2xcomplex<f32>> {
  %r = linalg.map { complex.mul } ins(%z, %z : tensor<2xcomplex<f32>>, tensor<2xcomplex<f32>>)
    outs(%z : tensor<2xcomplex<f32>>)
  return %r : tensor<2xcomplex<f32>>
}""")
    np.save(given := tmp_path / "z.npy", np.array([1.1 + 2.3j, -3.7 + 0.1j], np.complex64))
    assert ask("compare", path, f"--input=@{given}")["equal"]
    tool("iree-compile")
    assert ask("compare", path, f"--input=@{given}", "--compiler=iree")["equal"]


def test_a_body_may_yield_one_output_for_another(ask):
    found = ask("compare", "yields_an_out.mlir", "--input=4xf32=1", "--input=4xf32=10")
    assert found["equal"] and not found["not_checked"]


def test_attention_may_round_its_weights_to_f16(ask):
    tool("iree-compile")
    inputs = (f"--input=@f16_attention/input{number}.npy" for number in range(4))
    found = ask("compare", "f16_attention/dispatch.mlir", *inputs, "--compiler=iree")
    assert found["equal"] and not found["unchecked_dispatches"]


@pytest.mark.parametrize("command", ["compare", "bisect"])
def test_there_is_no_verdict_unless_both_sides_ran(ask, command):
    assert ask(command, *GATHER)["equal"] is None
    assert ask(command, "add.mlir", "--device=sim")["equal"] is None
    try:
        open_device("cuda").close()
    except IrscopeError as error:
        found = ask(command, "add.mlir", "--target=sm_80")
        assert found["equal"] is None and found["not_checked"][0]["reason"] == error.message


@pytest.mark.parametrize("command", ["compare", "bisect"])
def test_there_is_no_verdict_on_an_op_that_the_reference_lacks(ask, monkeypatch, command):
    monkeypatch.setattr("irscope.evaluator.frame.can_evaluate", lambda op: False)
    assert ask(command, "add.mlir", *MASKED)["equal"] is None


@pytest.mark.parametrize("command", ["compare", "bisect"])
def test_a_verdict_names_made_up_inputs_and_functions_not_run(ask, command):
    found = ask(command, "two_functions.mlir")
    assert found["equal"] and subjects(found)[:2] == ["real inputs", "@decode"]


def test_bisect_has_no_verdict_where_the_reference_fails(ask):
    assert "index 4" in ask("bisect", *GATHER)["not_checked"][0]["reason"]


def test_a_verdict_names_what_had_no_ir(ask, irscope, tmp_path):
    irscope("compile", "add.mlir", "-o", module := tmp_path / "add.vmfb")
    found = ask("compare", module, module, *MASKED)
    assert found["equal"] and found["unchecked_dispatches"] == [0]
    assert "each element's own error bound" in subjects(found)


def test_the_work_grows_in_proportion_to_the_dispatches(tmp_path):
    """Calls of functions are counted, since time is noisy."""

    def calls(iterations):
        options = Options(inputs=("8x8xf32=1", "8x8xf32=0.125", str(iterations)))
        names = "other_loop.mlir", "loop.mlir"
        sides = [Side(InputFile(name, WRONG / name, "mlir"), options) for name in names]
        counted = 0

        def count(*_):
            nonlocal counted
            counted += 1

        sys.setprofile(count)
        try:
            assert compare(*sides, tmp_path, pytest.fail, Limits()).first.dispatch is not None
        finally:
            sys.setprofile(None)
        return counted

    _, few, more, most = map(calls, (1, 30, 60, 120))
    assert most - more < 2.1 * (more - few)
