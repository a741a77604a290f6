"""`bisect --compiler iree`, on faults that a flag, a wrapper or an old release has planted."""

import json
import sys
import tarfile
from pathlib import Path

import numpy as np
import pytest

import irscope as api
from irscope.driver.iree_compiler.command import iree_command
from irscope.driver.iree_compiler.snapshots import Snapshots
from irscope.driver.options import Options, ignore
from irscope.evaluator import Reference
from irscope.inputs.files import InputFile
from irscope.ir.text.printer import print_op
from irscope.ir.text.reading import parse_module
from irscope.support.errors import CompileError
from irscope.triage.compare.searching import find_change
from irscope.triage.dispatches.iree_launches import outputs_of
from irscope.triage.numerics.tolerance import Limits
from irscope.triage.runs import Build, examine
from tests.support import ROOT, tool

REPORTS = ROOT / "tests/data/reports"
ADD = """\
func.func @main(%x: tensor<6x9xf32>, %y: tensor<6x9xf32>) -> tensor<6x9xf32> {
  %square = arith.mulf %x, %x : tensor<6x9xf32>
  %sum = arith.addf %square, %y : tensor<6x9xf32>
  return %sum : tensor<6x9xf32>
}
"""
SQUARE = """\
func.func @main(%x: tensor<2xi32>) -> tensor<2xf32> {
  %wide = arith.extsi %x : tensor<2xi32> to tensor<2xi64>
  %square = arith.muli %wide, %wide : tensor<2xi64>
  %real = arith.sitofp %square : tensor<2xi64> to tensor<2xf32>
  return %real : tensor<2xf32>
}
"""
WEIGHTS = np.linspace(-1, 1, 13 * 30, dtype=np.float32).reshape(30, 13)
LAYER = f"""\
func.func private @weights() -> tensor<13x30xf32> {{
  %w = arith.constant dense_resource<w> : tensor<30x13xf32>
  %t = stablehlo.transpose %w, dims = [1, 0] : (tensor<30x13xf32>) -> tensor<13x30xf32>
  return %t : tensor<13x30xf32>
}}
func.func @main(%x: tensor<?x13xf32>, %into: tensor<?x30xf32>) -> tensor<?x30xf32> {{
  %w = call @weights() : () -> tensor<13x30xf32>
  %y = linalg.matmul ins(%x, %w : tensor<?x13xf32>, tensor<13x30xf32>) outs(%into : tensor<?x30xf32>) -> tensor<?x30xf32>
  %zero = arith.constant 0 : index
  %rows = tensor.dim %y, %zero : tensor<?x30xf32>
  %empty = tensor.empty(%rows) : tensor<?x30xf32>
  %z = linalg.softmax dimension(1) ins(%y : tensor<?x30xf32>) outs(%empty : tensor<?x30xf32>) -> tensor<?x30xf32>
  return %z : tensor<?x30xf32>
}}
{{-# dialect_resources: {{ builtin: {{ w: "0x04000000{WEIGHTS.tobytes().hex()}" }} }} #-}}
"""  # noqa: E501


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


@pytest.fixture
def planted(tmp_path):
    def bisect(faulty_pass):
        (source := tmp_path / "add.mlir").write_text(ADD)
        wrapper = Path(__file__).with_name("faulty_iree.py")
        line = f'PYTHONPATH="{ROOT}" "{sys.executable}" "{wrapper}" "{tool("iree-compile")}"'
        program = script(tmp_path / "iree-compile", f'{line} {faulty_pass} "$@"')
        return api.bisect(source, compiler="iree", iree_compile=program)

    return bisect


def test_the_reversed_scan_of_iree_3_5(irscope, tmp_path, monkeypatch):
    """The archive has what that release writes for the program, which a script hands over."""
    monkeypatch.chdir(REPORTS / "iree_pass_not_named")
    with tarfile.open("iree-3.5.0.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    replay = f"""for word; do case $word in
      --dump-compilation-phases-to=*) cp "{tmp_path}"/phases/* "${{word#*=}}";;
      --mlir-print-ir-tree-dir=*) cp -r "{tmp_path}/passes" "${{word#*=}}";;
    esac; done; cp "{tmp_path}/module.vmfb" "$word" """
    words = "m.mlir", "--input=@in.npy", "--compiler=iree", "--iree-compile"
    words += (script(tmp_path / "iree-compile", replay),)
    assert "next: `irscope bisect m.mlir" in irscope("compare", *words).out
    status, out, _ = irscope("bisect", *words, "--json")
    found = json.loads(out)
    assert status == 1 and found["not_checked"] == []
    assert (found["pass"], found["location"]) == ("iree-stablehlo-to-linalg-ext", "m.mlir:9:10")


def test_a_demotion_is_named_and_without_it_no_pass_is(irscope, tmp_path):
    (source := tmp_path / "square.mlir").write_text(SQUARE)
    words = "bisect", source, "--input=2xi32=3,100000", "--compiler=iree"
    status, out, _ = irscope(*words, "--json", "--", "--iree-input-demote-i64-to-i32")
    found = json.loads(out)
    assert status == 1 and "demote-i64-to-i32" in found["pass"]
    assert found["location"].endswith("square.mlir:3:13")
    assert irscope(*words)[:2] == (0, "no pass changes what the program computes\n")


def test_a_pass_that_forms_dispatches(planted):
    found = planted(name := "iree-flow-outline-dispatch-regions")
    assert (found.pass_name, found.origins[0].line) == (name, 3)


def test_a_pass_within_a_kernel(planted):
    found = planted("iree-codegen-iree-comprehensive-bufferize")
    assert (found.pass_name, found.dispatch) == ("iree-codegen-iree-comprehensive-bufferize", 0)


def test_a_pass_whose_ir_cannot_be_evaluated_is_within_the_range(planted):
    found = planted("iree-convert-to-llvm")
    assert not found.equal and found.pass_name is None and found.dispatch == 0
    assert "iree-convert-to-llvm" in found.candidates and found.last_right
    assert any("llvm.func" in each.reason for each in found.not_checked)


def test_a_fault_after_the_last_snapshot(planted):
    found = planted("iree-stream-conversion")
    assert (found.equal, found.pass_name, found.dispatch) == (False, None, 0)
    assert found.last_right and "every snapshot that can be evaluated is right" in found.message


@pytest.mark.parametrize("command", ["compare", "bisect"])
def test_a_target_that_cannot_run_here_gets_no_verdict(irscope, command):
    source = REPORTS / "hip_compare_false_difference/m.mlir"
    flags = "--iree-hal-target-device=hip", "--iree-rocm-target=gfx942"
    status, out, _ = irscope(command, source, "--compiler=iree", "--json", "--", *flags)
    assert status == 2 and json.loads(out)["equal"] is None


class TestEverySnapshot:
    """A right program is right in each, so that no search can blame a pass that did nothing."""

    x = np.linspace(-2, 3, 7 * 13, dtype=np.float32).reshape(7, 13)
    into = np.linspace(0, 1, 7 * 30, dtype=np.float32).reshape(7, 30)
    logits = x @ WEIGHTS.T + into
    expected = np.exp(logits) / np.exp(logits).sum(1, keepdims=True)

    @pytest.fixture
    def build(self, tmp_path):
        (source := tmp_path / "layer.mlir").write_text(LAYER)
        np.save(tmp_path / "x.npy", self.x)
        np.save(tmp_path / "into.npy", self.into)
        inputs = f"@{tmp_path}/x.npy", f"@{tmp_path}/into.npy"
        options = Options(compiler="iree", inputs=inputs)
        return Build(InputFile(str(source), source, "mlir"), options, tmp_path, ignore)

    @pytest.fixture
    def snapshots(self, build, tmp_path):
        return Snapshots(iree_command(build.options, build.hardware.target), build.file, tmp_path)

    def test_of_the_program(self, snapshots):
        texts = []
        for snapshot in snapshots.of_program():
            # What irscope prints of IREE's ops must mean the same.
            texts.append(print_op(snapshots.parse(snapshot)) + LAYER[LAYER.index("{-#") :])
            (result,) = Reference(parse_module(texts[-1])).call("main", [self.x, self.into])
            np.testing.assert_allclose(result, self.expected, 1e-4, err_msg=snapshot.pass_name)
        for op in ("flow.dispatch.region", "flow.dispatch.workgroups", "flow.executable"):
            assert any(op in text for text in texts)

    @pytest.mark.slow
    def test_of_the_kernels(self, build, snapshots, monkeypatch):
        launches = []
        monkeypatch.setattr(
            "irscope.triage.runs.wrong_output", lambda _, *launch: launches.append(launch)
        )
        examine(build, build.call, Limits())
        assert len(launches) >= 2
        for event, inputs, outputs, _ in launches:
            listed, evaluated = snapshots.of_kernel(event.export.name), 0
            for snapshot in listed:
                try:
                    kernel = snapshots.parse(snapshot)
                except CompileError:
                    continue
                made = outputs_of(kernel, event, build.kernels.operands(event), inputs)
                np.testing.assert_allclose(made, outputs, 1e-4, 1e-5, err_msg=snapshot.pass_name)
                evaluated += 1
            assert evaluated > len(listed) / 2


@pytest.mark.parametrize("change", range(0, 201, 8))
def test_the_search_is_logarithmic_and_reports_what_it_skips(change):
    asked = []

    def judge(place, skipped=()):
        asked.append(place)
        return None if place in skipped else place >= change

    assert find_change(judge, -1, 200) == (change - 1, change) and len(asked) <= 8
    expected = (89, 110) if 90 <= change <= 110 else (change - 1, change)
    assert find_change(lambda place: judge(place, range(90, 110)), -1, 200) == expected
