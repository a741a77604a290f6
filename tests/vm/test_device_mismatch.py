"""A module is refused before it runs on a device or a CPU that it was not built for."""

import lzma
import platform

import numpy as np
import pytest
from msgspec.structs import replace

from irscope.targets import find_target
from irscope.vm import vmfb
from irscope.vm.hal.cpu import device as cpu
from irscope.vm.machine import Machine
from irscope.vm.observer import Observer
from irscope.vm.status import Trap
from tests.support import ROOT, compile_module, run_tool

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="it fakes an x86 processor")

HALVES = ROOT / "tests/data/wrong/halves.mlir"
INPUTS = [np.full(64, 3, np.float16), np.zeros(64, np.float32)]
MATMUL = """
func.func @main(%a: tensor<32x32xf32>) -> tensor<32x32xf32> {
  %zeros = arith.constant dense<0.0> : tensor<32x32xf32>
  %0 = linalg.matmul ins(%a, %a : tensor<32x32xf32>, tensor<32x32xf32>)
      outs(%zeros : tensor<32x32xf32>) -> tensor<32x32xf32>
  return %0 : tensor<32x32xf32>
}"""


class NoDispatch(Observer):
    def dispatch_started(self, event):
        pytest.fail("a kernel was started")


@pytest.fixture
def lacking(monkeypatch):
    """Makes a CPU device that lacks the features which begin with any of the given names."""

    def device(*prefixes):
        host = find_target("host")
        flags = [
            f"-{flag[1:]}" if flag[1:].startswith(prefixes) else flag
            for flag in host.features.split(",")
        ]
        older = replace(host, architecture="older", features=",".join(flags))
        monkeypatch.setattr(cpu, "find_target", lambda name: older)
        return cpu.CpuDevice()

    return device


def refusal(module, device):
    with Machine(module, [device], observer=NoDispatch()) as machine, pytest.raises(Trap) as caught:
        machine.initialize()
    assert caught.value.rule == "device-mismatch"
    return caught.value.evidence


def built_by_iree(source, folder, *flags):
    output = folder / "module.vmfb"
    run_tool("iree-compile", source, "--iree-hal-target-backends=llvm-cpu", *flags, "-o", output)
    return vmfb.read(output)


@pytest.mark.parametrize(
    ("target", "absent", "named"),
    [
        ("sapphirerapids", "avx512", "avx512f"),
        ("sapphirerapids", "avx512fp16", "avx512fp16"),
        ("haswell", "f16c", "f16c"),
        ("haswell", "fma", "fma"),
        ("bdver1", "fma4", "fma4"),
    ],
)
def test_our_kernels_for_a_newer_cpu(lacking, target, absent, named):
    module = compile_module(HALVES.read_text(), target=find_target(target))
    evidence = refusal(module, lacking(absent))
    assert named in evidence["needs"] and evidence["device"] == "older"


def test_kernels_for_any_x86_run_on_the_oldest(lacking):
    module = compile_module(HALVES.read_text(), target=find_target("x86-64"))
    oldest = lacking("avx", "fma", "f16c", "bmi", "sse3", "ssse3", "sse4", "lzcnt", "popcnt")
    with Machine(module, [oldest]) as machine:
        squares, ones = machine.call("main", INPUTS)
    assert (squares == 9).all() and (ones == 1).all()


def test_irees_kernels_for_a_newer_cpu(lacking, tmp_path):
    module = built_by_iree(HALVES, tmp_path, "--iree-llvmcpu-target-cpu=znver4")
    assert "avx512f" in refusal(module, lacking("avx512"))["needs"]


def test_microkernels_that_are_chosen_at_run_time_are_not_needed(lacking, tmp_path):
    (source := tmp_path / "matmul.mlir").write_text(MATMUL)
    flags = "--iree-llvmcpu-enable-ukernels=all", "--iree-opt-data-tiling"
    module = built_by_iree(source, tmp_path, "--iree-llvmcpu-target-cpu=x86-64", *flags)
    with Machine(module, [lacking("avx", "fma", "f16c")]) as machine:
        assert (machine.call("main", [np.ones((32, 32), np.float32)])[0] == 32).all()


@pytest.mark.parametrize(
    ("kind", "asked"), [("arm", "embedded-elf-arm_64"), ("cuda", "cuda"), ("vulkan", "vulkan")]
)
def test_irees_module_for_another_device(kind, asked):
    data = lzma.decompress((ROOT / f"tests/data/modules/tour.{kind}.3.14.0.vmfb.xz").read_bytes())
    evidence = refusal(vmfb.read(memoryview(data)), cpu.CpuDevice())
    assert asked in evidence["needs"] and evidence["device"].startswith("cpu")


def test_our_module_for_another_device():
    module = compile_module(HALVES.read_text(), target=find_target("sm_80"))
    assert refusal(module, cpu.CpuDevice())["needs"] == ["cuda-nvptx-fb"]
