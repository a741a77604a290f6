"""Small programs that look right, and hang or surprise when they run."""

import json

import pytest

from tests.support import tool

LOOP = """
func.func @main(%last: TYPE, %given: TYPE) -> f32 {
  %first = arith.constant 2 : TYPE
  %zero = arith.constant 0 : TYPE
  %one = arith.constant 1.0 : f32
  %sum = scf.for %i = %first to %last step STEP iter_args(%s = %one) -> f32 : TYPE {
    %next = arith.addf %s, %s : f32
    scf.yield %next : f32
  }
  return %sum : f32
}
"""
IDENTITY = (
    "func.func @main(%x: tensor<3xTYPE>) -> tensor<3xTYPE> {\n  return %x : tensor<3xTYPE>\n}"
)


@pytest.fixture
def program(tmp_path):
    def write(text, type):
        (path := tmp_path / "m.mlir").write_text(text.replace("TYPE", type))
        return path

    return write


@pytest.mark.parametrize(
    ("type", "step", "given"),
    [("index", "%zero", 1), ("i32", "%given", 0), ("index", "%given", -3)],
)
def test_a_loop_that_cannot_advance_is_reported_at_once(irscope, program, type, step, given):
    path = program(LOOP.replace("STEP", step), type)
    words = ("--input=8", f"--input={given}", "--max-steps=2000", "--json")
    (finding,) = json.loads(irscope("check", path, *words).out)["findings"]
    assert finding["rule"] == "assertion-failed" and "step of this loop" in finding["message"]


@pytest.mark.parametrize(("last", "step", "result"), [(8, 2, "8"), (2, 0, "1")])
def test_a_loop_that_advances_or_is_empty_runs(irscope, program, last, step, result):
    path = program(LOOP.replace("STEP", "%given"), "index")
    status, out, _ = irscope("run", path, f"--input={last}", f"--input={step}")
    assert (status, out.split("=")[-1].strip()) == (0, result)


def test_an_input_that_iree_narrowed_names_the_flag(irscope, program):
    tool("iree-compile")
    path, flag = program(IDENTITY, "f64"), "--iree-input-demote-f64-to-f32=false"
    status, _, err = irscope("run", path, "--compiler=iree", "--input=3xf64=1")
    assert status == 2 and flag in err
    assert flag not in irscope("run", path, "--compiler=iree", "--input=4xf64=1").err
    assert (
        "3xf64=1 1 1" in irscope("run", path, "--compiler=iree", "--input=3xf64=1", "--", flag).out
    )


def test_a_module_without_kernels_fits_the_runtime_of_its_own_release(irscope, program):
    tool("iree-compile")
    verdict = json.loads(
        irscope("check", program(IDENTITY, "f32"), "--compiler=iree", "--json").out
    )
    assert verdict["findings"] == [] and "versions" in verdict["checked"]
