"""Small programs that look right, and hang or surprise when they run."""

import json

import pytest

from irscope.analysis.findings import verdict_of
from irscope.analysis.findings.looping import run_unfinished
from irscope.analysis.loops import running_loop
from irscope.debugger.session import Session
from irscope.driver.options import Options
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


@pytest.mark.parametrize(
    ("step", "words"), [(0, "2 with 1000000 each time"), (1, "with 1000000 at first")]
)
def test_a_run_at_its_limit_tells_how_its_loop_advanced(irscope, program, step, words):
    path = program(LOOP.replace("STEP", "%given"), "index")
    options = ("--input=1000000", f"--input={step}", "--max-steps=500", "--skip-pass=check-sizes")
    said = irscope("check", path, "--quick", *options).out
    assert words in said and "m.mlir:6:" in said


def test_a_loop_that_lost_its_test_has_no_exit(irscope, program):
    text = "func.func @main() {\n  cf.br ^again\n^again:\n  cf.br ^again\n}\n"
    assert "no exit" in irscope("check", program(text, ""), "--quick", "--max-steps=50").out


def test_only_a_run_that_stopped_within_its_loop_is_unfinished(program):
    path = program(LOOP.replace("STEP", "%given"), "index")
    with Session(path, Options(inputs=("100", "1"), max_steps=100)) as session:
        session.run()
        assert running_loop(session.capture).iterations > 3
    with Session(path, Options(inputs=("100", "1"))) as session:
        session.run()
        assert not verdict_of(session.capture, rules=[run_unfinished]).findings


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
