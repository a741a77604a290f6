"""Packed integers and GGUF weights, against `iree-run-module`."""

import gguf
import numpy as np
import pytest

from tests.support import run_tool

CPU = "--iree-hal-target-backends=llvm-cpu", "--iree-llvmcpu-target-cpu=host"
PACKED = """func.func @main(%x: tensor<6xi4>) -> (tensor<6xi32>, tensor<6xi4>) {
  %y = arith.extsi %x : tensor<6xi4> to tensor<6xi32>
  return %y, %x : tensor<6xi32>, tensor<6xi4>
}"""
WEIGHTS = """
util.global private @gain = #flow.parameter.named<"model"::"gain"> : tensor<2x3xf32>
util.global private @blocks = #flow.parameter.named<"model"::"blocks"> : tensor<34xi8>
func.func @main() -> (tensor<2x3xf32>, tensor<34xi8>) {
  %gain = util.global.load @gain : tensor<2x3xf32>
  %blocks = util.global.load @blocks : tensor<34xi8>
  return %gain, %blocks : tensor<2x3xf32>, tensor<34xi8>
}"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packed")
    for name, text in ("packed", PACKED), ("weights", WEIGHTS):
        (folder / f"{name}.mlir").write_text(text)
        run_tool("iree-compile", folder / f"{name}.mlir", *CPU, "-o", folder / f"{name}.vmfb")
    (folder / "x.bin").write_bytes(b"\x21\x43\xf5")
    writer = gguf.GGUFWriter(folder / "w.gguf", "test")
    writer.add_array("words", ["a", "bc"])
    writer.add_tensor("gain", np.arange(6, dtype="f4").reshape(2, 3))
    q8 = gguf.GGMLQuantizationType.Q8_0
    writer.add_tensor("blocks", gguf.quantize(np.arange(32, dtype="f4"), q8), raw_dtype=q8)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return folder


def irees_results(*arguments):
    return [line for line in run_tool("iree-run-module", *arguments).splitlines() if "=" in line]


@pytest.mark.parametrize("value", ["6xi4=21,43,F5", "6xi4=9A", "6xi4", "6xi4=@x.bin"])
def test_packed_inputs_and_expected_outputs(irscope, folder, monkeypatch, value):
    monkeypatch.chdir(folder)
    command = "--module=packed.vmfb", f"--input={value}"
    (widened,) = irees_results(*command, "--output=-", "--output=")
    expected = [f"--expected_output={each}" for each in (widened, value)]
    assert irscope("run", *command, *expected).status == 0
    assert irscope("run", *command, expected[0], "--expected_output=6xi4=77").status == 1


def test_packed_elements_may_be_written_in_decimal(irscope, folder):
    result = irscope("run", folder / "packed.vmfb", "--input=6xi4=1,2,3,-8,7,-1")
    assert result.out.splitlines()[0] == "6xi32=1 2 3 -8 7 -1"


def test_decimal_that_reads_as_too_many_bytes_is_refused(irscope, folder):
    result = irscope("run", folder / "packed.vmfb", "--input=6xi4=10,11,12,13,14,15")
    assert result.status == 2
    assert "packed bytes in hex" in result.err


@pytest.mark.parametrize("program", ["weights.mlir", "weights.vmfb"])
def test_gguf_weights(irscope, folder, program):
    parameters = f"--parameters=model={folder / 'w.gguf'}"
    wanted = irees_results(f"--module={folder / 'weights.vmfb'}", parameters)
    assert irscope("run", folder / program, parameters).out.splitlines() == wanted


@pytest.mark.parametrize("kept", [6, 60, -40])
def test_a_cut_gguf_file_is_named(irscope, folder, tmp_path, kept):
    (cut := tmp_path / "cut.gguf").write_bytes((folder / "w.gguf").read_bytes()[:kept])
    result = irscope("run", folder / "weights.vmfb", f"--parameters=model={cut}")
    assert result.status == 2
    assert "cut.gguf is cut or corrupt" in result.err
