"""Files that cannot be compiled still open, and their advice can work."""

import json
import tarfile

import pytest

from tests.support import ROOT

TOOLS = ROOT / "tests/data/tools"
ONNX_MLIR = ROOT / "tests/data/reports/onnx_mlir_dialect/m.mlir"


def program(name, op):
    return f"func.func @{name}(%x: f32) -> f32 {{\n  %0 = {op} : f32\n  return %0 : f32\n}}\n"


def test_onnx_mlirs_dialect_is_read_and_the_advice_is_its_model(irscope):
    assert irscope("passes", ONNX_MLIR, "--show", 1)[:2] == (0, ONNX_MLIR.read_text())
    status, out, _ = irscope("check", ONNX_MLIR, "--json")
    verdict = json.loads(out)
    assert status == 2 and not verdict["findings"] and not verdict["checked"]
    assert all(".onnx file" in omission["reason"] for omission in verdict["not_checked"])
    status, _, err = irscope("run", ONNX_MLIR)
    assert status == 1 and ".onnx file" in err and "--compiler iree" not in err


def test_tritons_ir_is_read(irscope):
    status, out, _ = irscope("passes", TOOLS / "matmul.ttgir.xz", "--grep", "local_alloc")
    assert status == 0 and "ttg.local_alloc" in out
    assert "Triton" in irscope("run", TOOLS / "matmul.ttgir.xz").err


@pytest.mark.parametrize(
    ("op", "suggests_iree"), [("toy.twice %x", False), ("spirv.FNegate %x", True)]
)
def test_iree_is_advised_only_for_its_own_dialects(irscope, op, suggests_iree):
    text = program("f", op)
    status, out, err = irscope("passes", "-", "--show", 1, stdin=text.encode())
    assert (status, out) == (1, text) and ("--compiler iree" in err) == suggests_iree


def test_a_syntax_error_is_still_one(irscope):
    text = program("f", "arith.addf %x %x")
    status, out, _ = irscope("check", "-", "--json", stdin=text.encode())
    (finding,) = json.loads(out)["findings"]
    assert status == 1 and finding["rule"] == "compile-failed"
    assert finding["location"].startswith("<stdin>:2:") and "%x %x" in finding["message"]


def test_each_part_of_a_file_is_a_snapshot(irscope, tmp_path):
    parts = [program("f", f"arith.{op} %x, %x") for op in ("addf", "mulf")]
    (file := tmp_path / "m.mlir").write_text("// RUN: x\n// -----\n" + "// -----\n".join(parts))
    status, out, _ = irscope("passes", file, "--diff", 2)
    assert status == 0 and "-  %0 = arith.addf" in out and "+  %0 = arith.mulf" in out
    status, out, _ = irscope("check", file)
    assert status == 2 and "--part" in out
    assert "=9" in irscope("run", file, "--part", 2, "--input", "3.0").out


def test_folders_of_xla_and_jax(irscope, tmp_path):
    with tarfile.open(TOOLS / "xla-dump.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    status, out, _ = irscope("report", "memory", tmp_path / "xla", "--json")
    assert (status, json.loads(out)["peak_bytes"]) == (0, 952)
    assert "jax_ir0000_jit_layer_compile.mlir" in irscope("passes", tmp_path / "jax_ir").out
    status, out, _ = irscope("check", tmp_path / "jax_ir")
    assert status == 2 and "irscope check " + str(tmp_path / "jax_ir/jax_ir0000") in out
