"""`reduce` keeps the failure, and keeps the IR valid."""

import json
import signal
import subprocess
import sys
import time

import pytest

from irscope.driver.options import Options
from irscope.evaluator.program import lowered
from irscope.inputs.files import InputFile
from irscope.ir.text.reading import parse_module
from irscope.triage.reduce.job import begin
from irscope.triage.reduce.symptoms import Symptom
from tests.support import FAULTS, SAMPLES, Case, run_tool, tool

NAN = (FAULTS / "nan_hidden_by_clamp.mlir", "--input=2x4xf32=1,2,3,4,100,100,100,100")


def op_count(path):
    return len(parse_module(path.read_text()).walk())


@pytest.mark.parametrize(
    ("name", "form", "needed", "keeps_inputs"),
    [
        ("bert_tiny", "linalg", "math.erf", False),
        ("resnet_tiny", "torch", "torch.aten.max_pool2d", True),
        ("convnet_jax", "stablehlo", "stablehlo.convolution", True),
    ],
)
def test_a_model_shrinks_to_the_op_that_is_needed(tmp_path, name, form, needed, keeps_inputs):
    path = Case(name).path(form)
    arguments = parse_module(path.read_text()).symbols()["main"].signature.inputs

    def observe(candidate, seconds):
        text = candidate.read_text()
        fits = parse_module(text).symbols()["main"].signature.inputs == arguments
        return [Symptom("has it")] * (needed in text and (fits or not keeps_inputs))

    search = begin(InputFile(path.name, path, "mlir"), Options(), [observe], tmp_path)
    search.run()
    best = search.best
    assert needed in best.text and best.size[0] <= 15 and len(best.text) < 4000, best.code
    lowered(parse_module(best.text))
    (tmp_path / "best.mlir").write_text(best.text)
    run_tool("iree-compile", tmp_path / "best.mlir", "--compile-to=input")


def test_a_finding_is_kept_with_the_same_inputs(irscope, tmp_path):
    small = tmp_path / "small.mlir"
    assert irscope("reduce", *NAN, "--finding=nan-origin", "-o", small).status == 0
    (found,) = json.loads(irscope("check", small, NAN[1], "--values", "--json").out)["findings"]
    assert found["location"].endswith('loc("softmax/div")') and op_count(small) <= 5


def test_a_command_must_fail_in_the_same_way(irscope, tmp_path):
    test = "(grep -q matmul {} && echo 'error: a product' || echo 'error: other') >&2; false"
    status, out, _ = irscope("reduce", SAMPLES / "mlp.mlir", "--test", test, "-o", tmp_path / "s")
    assert status == 0 and "ops, from" in out
    assert (tmp_path / "s").read_text().count("matmul") == 1 and op_count(tmp_path / "s") <= 5


def test_the_time_limit_keeps_the_best_so_far(irscope, tmp_path):
    test = f"if [ -e {tmp_path}/ran ]; then sleep 60; fi; touch {tmp_path}/ran; false"
    words = "--test", test, "--time-limit=2", "-o", tmp_path / "small.mlir"
    status, out, _ = irscope("reduce", NAN[0], *words)
    assert status == 0 and "the time ran out" in out and op_count(tmp_path / "small.mlir") == 12


def test_an_interrupt_keeps_the_best_so_far(tmp_path):
    small, waiting = tmp_path / "small.mlir", tmp_path / "waiting"
    has_shrunk = f"[ -e {small} ] && ! grep -q relu {small}"
    test = f"if {has_shrunk}; then touch {waiting}; sleep 60; fi; ! grep -q math.exp {{}}"
    command = [sys.executable, "-m", "irscope", "reduce", NAN[0], "--test", test, "-o", small]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        while not waiting.exists() and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        assert "interrupted" in process.stdout.read()
    assert process.returncode == 130 and "math.exp" in small.read_text() and op_count(small) < 12


@pytest.mark.slow
def test_a_miscompile_in_iree(irscope, tmp_path):
    tool("iree-compile")
    case, small = Case("phi_tiny"), tmp_path / "small.mlir"
    words = [f"--input=@{path}" for path in next(case.data_sets())[0]]
    words += ["--compiler=iree", "--", "--iree-opt-level=O3", "--iree-opt-data-tiling"]
    status, _, err = irscope(
        "reduce", case.path("onnx"), "-o", small, "--finding=difference", *words
    )
    if "has no difference" in err:
        pytest.skip("this IREE compiles it correctly for this CPU")
    assert status == 0 and op_count(small) <= 15
    assert "wrong on its own inputs" in irscope("compare", small, *words).out


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["--test=true"], "does not fail"),
        (["--test=false", "--match=never printed"], "does not fail"),
        (["--test=false", "--match=("], "cannot read --match"),
        (["--test=./absent"], "cannot be run"),
        (["--test=false", "--finding=deadlock"], "give --finding, or else --test"),
        (["--finding=deadlock"], "has no deadlock"),
    ],
)
def test_wrong_usage(irscope, tmp_path, words, complaint):
    status, _, err = irscope("reduce", *NAN, *words, "-o", tmp_path / "small.mlir")
    assert status == 2 and complaint in err and not list(tmp_path.iterdir())
