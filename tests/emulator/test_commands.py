"""`--device emulate` on the command line."""

import json
import sys

import numpy as np
import pytest

from irscope.compiler import pipeline
from irscope.compiler.passes import Pass
from irscope.ir.dialects import arith, gpu, nvgpu
from tests.emulator.test_iree_kernels import softmax
from tests.support import ROOT, tool

KERNELS = ROOT / "tests/data/kernels"
EMULATE = "--device=emulate"
SQUARE = """\
func.func @main(%x: tensor<600x1024xf32>) -> tensor<600x1024xf32> {
  %square = arith.mulf %x, %x : tensor<600x1024xf32>
  return %square : tensor<600x1024xf32>
}
"""


@pytest.fixture
def plant(monkeypatch):
    """Puts a pass that calls `change(module, rw)` after the kernels have been scheduled."""

    def plant(change):
        class Plant(Pass, name="plant"):
            def run(self, module, rw):
                change(module, rw)

        def phase_passes(name, options, original=pipeline.phase_passes):
            passes = original(name, options)
            if name == "kernels":
                passes.insert([each.name for each in passes].index("check-limits"), Plant())
            return passes

        monkeypatch.setattr(pipeline, "phase_passes", phase_passes)

    return plant


def test_a_hip_program_runs_compares_and_is_extracted(irscope, tmp_path):
    tool("iree-compile")
    np.save(tmp_path / "x.npy", x := np.random.default_rng(0).random((16, 1024), "f4"))
    words = (
        KERNELS / "softmax.mlir",
        "--compiler=iree",
        "--target=gfx942",
        f"--input=@{tmp_path}/x.npy",
    )
    status, _, err = irscope("run", *words, EMULATE, f"--output=@{tmp_path}/y.npy")
    assert status == 0 and "gfx942" in err and "slow" in err
    np.testing.assert_allclose(np.load(tmp_path / "y.npy"), softmax(x), 1e-5)
    assert json.loads(irscope("compare", *words, EMULATE, "--json").out)["equal"] is True
    assert irscope("extract", *words, EMULATE, "--dispatch=0", "-o", tmp_path / "out")[0] == 0
    np.testing.assert_allclose(np.load(tmp_path / "out/output0.npy"), softmax(x), 1e-5)
    status, _, err = irscope("run", *words)
    assert status == 2 and "--device emulate" in err


def test_a_module_holds_its_kernels_only_if_it_was_made_to(irscope, tmp_path):
    for device, status in (("emulate", 0), ("sim", 2)):
        made = tmp_path / f"{device}.vmfb"
        irscope(
            "compile", KERNELS / "softmax.mlir", "--target=sm_80", "--device", device, "-o", made
        )
        assert irscope("run", made, EMULATE, "--input=16x1024xf32=1")[0] == status


def test_our_compiler_refuses_an_amd_target(irscope):
    status, _, err = irscope("run", KERNELS / "softmax.mlir", "--target=gfx942", EMULATE)
    assert status == 2 and "--compiler iree" in err


def test_a_large_grid_is_sampled_and_its_last_workgroup_is_among_those(irscope, tmp_path, plant):
    (source := tmp_path / "square.mlir").write_text(SQUARE)
    found = json.loads(irscope("compare", source, EMULATE, "--json").out)
    assert found["equal"] and "a sample of 32 of" in found["not_checked"][-1]["reason"]

    def spoil_the_last(module, rw):
        (product,), (place,) = module.walk(arith.MulF), module.walk(gpu.BlockId)
        rw.before(product)
        following = rw(arith.AddI, place.result, rw.constant(1, place.result.type))
        is_last = rw(arith.CmpI, following, rw(gpu.GridDim, axis="x"), predicate="eq")
        wrong = rw(arith.Select, is_last, rw.constant(3.0, product.lhs.type), product.lhs)
        rw.set_operands(product, [wrong, product.rhs])

    plant(spoil_the_last)
    assert json.loads(irscope("compare", source, EMULATE, "--json").out)["equal"] is False


def test_bisect_names_a_pass_on_matrix_ops(irscope, plant):
    def transpose_one(module, rw):
        load = module.walk(nvgpu.LoadMatrices)[0]
        rw.update(load, transpose=not load.transpose)

    plant(transpose_one)
    found = json.loads(irscope("bisect", KERNELS / "matmul16.mlir", EMULATE, "--json").out)
    assert found["pass"] == "plant" and "may also be" not in found["message"]


def test_bisect_names_a_pass_of_irees_on_threads(irscope, tmp_path):
    """The wrapper makes a subtraction of each addition, in every dump from one pass on."""
    faulty, wrapper = "convert-scf-to-cf", tmp_path / "iree-compile"
    wrapper.write_text(f"""#!{sys.executable}
import pathlib, subprocess, sys
sys.path.insert(0, {str(ROOT)!r})
from irscope.importers.formats.mlir_dumps import tree_files
subprocess.run([{tool("iree-compile")!r}, *sys.argv[1:]], check=True)
for word in sys.argv:
    if word.startswith("--mlir-print-ir-tree-dir="):
        has_run = False
        for dump in tree_files(pathlib.Path(word.partition("=")[2])):
            has_run = has_run or dump.stem.endswith(({faulty!r}, "strip-debuginfo"))
            if has_run:
                dump.write_text(dump.read_text().replace("arith.addf", "arith.subf"))
""")
    wrapper.chmod(0o755)
    words = "--compiler=iree", "--target=gfx942", "--iree-compile", wrapper, EMULATE, "--json"
    assert json.loads(irscope("bisect", KERNELS / "softmax.mlir", *words).out)["pass"] == faulty
