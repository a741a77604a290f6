"""`compare`, `bisect` and `extract`, as they are typed."""

import json
import shlex

import numpy as np
import pytest

from tests.support import FAULTS, SAMPLES, Case, run_tool, tool

DEMOTED = (FAULTS / "f64_silently_demoted.mlir", "--input=2xf32=1,3")
MLP = (SAMPLES / "mlp.mlir", "--input=5x4xf32=0.75")
PHI = Case("phi_tiny")
MISCOMPILING = ("--compiler=iree", "--", "--iree-opt-level=O3", "--iree-opt-data-tiling")

CHAIN = """\
func.func @main(%x: tensor<6x6xf32>) -> tensor<6x6xf32> {
  %zero = arith.constant dense<0.0> : tensor<6x6xf32>
  %a = linalg.matmul ins(%x, %x : tensor<6x6xf32>, tensor<6x6xf32>) outs(%zero : tensor<6x6xf32>) -> tensor<6x6xf32>
  %b = linalg.matmul ins(%a, %x : tensor<6x6xf32>, tensor<6x6xf32>) outs(%zero : tensor<6x6xf32>) -> tensor<6x6xf32>
  %c = math.tanh %b : tensor<6x6xf32>
  %d = arith.addf %c, %x : tensor<6x6xf32>
  %e = linalg.matmul ins(%d, %x : tensor<6x6xf32>, tensor<6x6xf32>) outs(%zero : tensor<6x6xf32>) -> tensor<6x6xf32>
  return %e : tensor<6x6xf32>
}
"""  # noqa: E501


def line_of(location):
    return int(location.partition(".mlir:")[2].partition(":")[0])


def first_difference(irscope, *words):
    status, out, _ = irscope("compare", "--json", *words)
    document = json.loads(out)
    assert status == (not document["equal"])
    return document["first_difference"]


@pytest.mark.parametrize("build", ["--compiler=iree", "--demote-f64"])
def test_a_silent_demotion_differs_at_the_addition(irscope, build):
    tool("iree-compile")
    first = first_difference(irscope, *DEMOTED, build)
    assert (first["dispatch"], line_of(first["location"]), first["max_abs_error"]) == (0, 8, 3)
    assert first_difference(irscope, *DEMOTED, build, "--atol=3") is None


def test_against_other_options(irscope):
    assert first_difference(irscope, *DEMOTED) is None
    first = first_difference(irscope, *DEMOTED, "--against=--demote-f64")
    assert line_of(first["location"]) in (8, 10)
    out = irscope("compare", *MLP, "--against=--skip-pass fuse-epilogues").out
    assert out.startswith("equal") and "dispatches: " in out and " against " in out


def test_the_peak_of_start_up_does_not_hide_that_of_the_call(irscope, tmp_path):
    (path := tmp_path / "table.mlir").write_text("""
        util.global private @table : tensor<4xf32>
        util.initializer {
          %one = util.unfoldable_constant dense<1.0> : tensor<4096xf32>
          %all = math.exp %one : tensor<4096xf32>
          %kept = util.optimization_barrier %all : tensor<4096xf32>
          %few = tensor.extract_slice %kept[1] [4] [2] : tensor<4096xf32> to tensor<4xf32>
          util.global.store %few, @table : tensor<4xf32>
          util.return
        }
        func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
          %table = util.global.load @table : tensor<4xf32>
          %0 = arith.addf %x, %table : tensor<4xf32>
          %1 = math.exp %0 : tensor<4xf32>
          return %1 : tensor<4xf32>
        }""")
    other = tmp_path / "more.mlir"
    barrier = "%kept = util.optimization_barrier %0 : tensor<4xf32>\n%1 = math.exp %kept"
    other.write_text(path.read_text().replace("%1 = math.exp %0", barrier))
    outcome = irscope("compare", path, other, "--input=4xf32=1", "--json")
    changes = json.loads(outcome.out)["changes"]
    start_up, call = changes["start_up_peak_bytes"], changes["call_peak_bytes"]
    assert start_up[0] == start_up[1] >= 4096 * 4
    assert call[0] < call[1] < 4096


def test_sums_in_another_order_are_no_difference(irscope):
    """With equal elements, what is left after the mean is taken away is all rounding."""
    tool("iree-compile")
    inputs = "77x768xf32=0.1", "77x768xf32=2", "768xf32=1", "768xf32=0"
    words = (f"--input={each}" for each in inputs)
    assert not first_difference(irscope, FAULTS / "layer_norm.mlir", *words, "--compiler=iree")


def test_against_an_edited_file_or_its_capture(irscope, tmp_path):
    (old := tmp_path / "old.mlir").write_text(CHAIN)
    (new := tmp_path / "new.mlir").write_text("// moved\n// down\n" + CHAIN.replace("addf", "subf"))
    first = first_difference(irscope, new, old)
    assert (first["dispatch"], line_of(first["location"])) == (1, 8)
    irscope("record", old, "--values", "-o", capture := tmp_path / "old.irscope")
    assert first_difference(irscope, new, capture)["dispatch"] == 1
    assert first_difference(irscope, old, capture) is None


def test_bisect_names_the_demotion(irscope):
    words = "bisect", FAULTS / "slice_to_end.mlir", "--input=1x4xi64=1,2,3,4", "--json"
    status, out, _ = irscope(*words, "--i64=truncate")
    assert (status, json.loads(out)["pass"]) == (1, "demote-i64")
    source = (FAULTS / "slice_to_end.mlir").read_text().split("\n")
    assert str(2**63 - 1) in source[line_of(json.loads(out)["location"]) - 1]
    status, out, _ = irscope(*words, "--i64=demote")
    assert (status, json.loads(out)["pass"], json.loads(out)["location"]) == (0, None, None)


@pytest.mark.parametrize("compiler", ["irscope", "iree"])
def test_an_extracted_dispatch_runs_in_both(irscope, tmp_path, monkeypatch, compiler):
    tool("iree-compile")
    (path := tmp_path / "chain.mlir").write_text(CHAIN)
    np.save(tmp_path / "x.npy", x := np.random.default_rng(0).random((6, 6), np.float32) - 0.5)
    monkeypatch.chdir(tmp_path)
    words = "--input=@x.npy", "--dispatch=1", f"--compiler={compiler}"
    status, out, _ = irscope("extract", path, *words, "-o", "one")
    monkeypatch.chdir(tmp_path / "one")
    ours, _, iree_compile, iree_run = map(shlex.split, out.splitlines())
    assert (status, irscope(*ours[1:], "--output=@ours.npy").status) == (0, 0)
    run_tool(*iree_compile)
    run_tool(*iree_run, "--output=@iree.npy")
    np.testing.assert_allclose(np.load("input0.npy"), x @ x, atol=1e-6)
    for name in ("output0", "expected0", "ours", "iree"):
        np.testing.assert_allclose(np.load(f"{name}.npy"), np.tanh(x @ x @ x) + x, atol=1e-5)


@pytest.mark.slow
def test_a_miscompile_in_iree_is_named_and_shown_alone(irscope, tmp_path, monkeypatch):
    tool("iree-compile")
    inputs, (expected,) = next(PHI.data_sets())
    call = PHI.path("onnx"), *(f"--input=@{path}" for path in inputs)
    first = first_difference(irscope, *call, *MISCOMPILING)
    if first is None:
        irscope("run", *call, f"--output=@{tmp_path / 'out.npy'}", *MISCOMPILING)
        PHI.assert_matches([np.load(tmp_path / "out.npy")], [expected])
        pytest.skip("this IREE compiles it correctly for this CPU")
    source = PHI.path("onnx").read_text().split("\n")
    assert first["kind"] == "kernel" and "onnx.Concat" in source[line_of(first["location"]) - 1]
    words = f"--dispatch={first['dispatch']}", "-o", tmp_path
    _, out, err = irscope("extract", *call, *words, *MISCOMPILING)
    assert "wrong alone too" in err
    monkeypatch.chdir(tmp_path)
    for command in out.splitlines()[2:]:
        run_tool(*shlex.split(command), *["--output=@iree.npy"] * ("run-module" in command))
    assert np.abs(np.load("iree.npy") - np.load("expected0.npy")).max() > 1
    irscope("run", "dispatch.mlir", "--input=@input0.npy", "--output=@ours.npy")
    np.testing.assert_array_equal(np.load("ours.npy"), np.load("expected0.npy"))


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["extract", *MLP, "--dispatch=99", "-o", "none"], "there is no dispatch 99"),
        (["compare", *MLP, "--against=--nonsense"], "cannot read --against"),
        (["compare", *MLP, "--device=sim"], "computes no values"),
        (["bisect", *MLP, "--releases=3.5"], "not a range"),
    ],
)
def test_wrong_usage(irscope, tmp_path, monkeypatch, words, complaint):
    monkeypatch.chdir(tmp_path)
    status, _, err = irscope(*words)
    assert status == 2 and complaint in err and not list(tmp_path.iterdir())
