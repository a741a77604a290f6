"""A saved module is refused, before its driver sees it, by a device that lacks what it needs."""

import struct

import pytest
from msgspec.structs import replace

from irscope.targets import find_target
from irscope.vm.executables import cuda, spirv
from irscope.vm.executables import vulkan as executable
from irscope.vm.executables.spirv.encode import encode
from irscope.vm.executables.spirv.grammar import ENUMS, HEADER_WORDS
from irscope.vm.executables.spirv.reflection import MmaShape
from irscope.vm.status import Trap
from tests.devices import programs, reverse
from tests.support import compile_module

HALF_MATMUL = """
func.func @main(%a: tensor<256x256xf16>, %b: tensor<256x256xf16>, %c: tensor<256x256xf32>)
    -> tensor<256x256xf32> {
  %r = linalg.matmul ins(%a, %b : tensor<256x256xf16>, tensor<256x256xf16>)
      outs(%c : tensor<256x256xf32>) -> tensor<256x256xf32>
  return %r : tensor<256x256xf32>
}"""
SOFTMAX = programs.softmax(programs.Shapes({"i": 5, "j": 768}), "ij", "j")[0]


def kernel_of(text, target):
    module = compile_module(text, target=find_target(target))
    (data,) = (item.data for item in module.rodata if executable.MAGIC in bytes(item.data[:16]))
    return executable.read(data)[0]


def refusal(device, kernel):
    container = cuda if device.name == "cuda" else executable
    with pytest.raises(Trap) as caught:
        device.load(container.FORMAT, memoryview(container.write([kernel])), b"")
    assert caught.value.rule == "device-mismatch"
    return caught.value.message


def declaring(capabilities):
    kernel, start = reverse.vulkan_kernel(), 4 * HEADER_WORDS
    words = [word for each in capabilities for word in encode("Capability", each)]
    added = struct.pack(f"<{len(words)}I", *words)
    return replace(kernel, code=kernel.code[:start] + added + kernel.code[start:])


def test_each_optional_capability_is_checked(vulkan, monkeypatch):
    for name in ("features", "properties"):
        monkeypatch.setattr(vulkan._adapter, name, frozenset())
    unchecked = {"Shader", "Matrix", *ENUMS["ExecutionMode"]}  # the modes are checked by width
    for capability in ENUMS["Capability"].keys() - unchecked:
        assert "needs the feature" in refusal(vulkan, declaring([capability]))


def test_a_capability_that_no_device_is_opened_with_is_refused(vulkan):
    atomic_float_add = 6033
    assert "the SPIR-V capability 6033" in refusal(vulkan, declaring([atomic_float_add]))


def test_the_baseline_asks_to_keep_nan_and_a_device_that_cannot_refuses(vulkan, monkeypatch):
    kernel, kept = kernel_of(SOFTMAX, "vulkan-baseline"), "shaderSignedZeroInfNanPreserveFloat32"
    assert spirv.reflect(kernel.code, kernel.name).float_modes == {("SignedZeroInfNanPreserve", 32)}
    monkeypatch.setattr(vulkan._adapter, "properties", vulkan._adapter.properties - {kept})
    assert kept in refusal(vulkan, kernel)


def test_a_later_version_of_spirv_is_refused(vulkan, monkeypatch):
    monkeypatch.setattr(vulkan._adapter, "spirv_version", (1, 2))
    assert "SPIR-V 1.3" in refusal(vulkan, reverse.vulkan_kernel())


def test_matrix_units_of_another_shape_are_refused(vulkan, monkeypatch):
    kernel, adapter = kernel_of(HALF_MATMUL, "ampere"), vulkan._adapter
    monkeypatch.setattr(adapter, "target", find_target("ampere"))
    monkeypatch.setattr(adapter, "features", adapter.features | {"cooperativeMatrix"})
    monkeypatch.setattr(adapter, "mma_shapes", {MmaShape(8, 8, 16, "f16", "f16", "f32")})
    assert "matrix units for 16x16x16 of f16 and f16 into f32" in refusal(vulkan, kernel)


@pytest.mark.parametrize("device", ["cuda"], indirect=True)
def test_ptx_for_a_later_gpu_is_refused(device):
    image = reverse.PTX.replace("7.0", "8.7").replace("sm_70", "sm_101a").encode()
    assert "for sm_101a" in refusal(device, replace(reverse.cuda_kernel(), image=image))


@pytest.mark.parametrize(
    ("text", "target"), [(SOFTMAX, "rdna2"), (HALF_MATMUL, "ampere")], ids=["shuffles", "matrices"]
)
def test_a_kernel_asks_the_driver_which_subgroup_a_thread_is_in(text, target):
    listing = spirv.listing(kernel_of(text, target).code)
    assert "BuiltIn SubgroupLocalInvocationId" in listing
    assert "BuiltIn LocalInvocationId" not in listing
