"""CUDA and Vulkan executables as data, against IREE's compiler and spirv-dis."""

import re

import pytest
from msgspec.structs import replace

from irscope.vm.executables import Export, cuda, spirv, vulkan
from irscope.vm.status import MalformedModule
from tests.devices import reverse
from tests.support import FAULTS, run_tool

KERNELS = {cuda: reverse.cuda_kernel, vulkan: reverse.vulkan_kernel}


def built_by_iree(folder, container, *flags):
    run_tool("iree-compile", FAULTS / "layer_norm.mlir", *flags, "-o", folder / "module.vmfb")
    data = (folder / "module.vmfb").read_bytes()
    return memoryview(data)[data.index(container.MAGIC) :]


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("container", KERNELS)
def test_what_is_written_reads_back(container, header):
    kernel = replace(KERNELS[container](), source=("model.mlir", 12))
    kernels = (kernel, replace(kernel, constant_count=0, source=None))
    data = memoryview(container.write(kernels, header=header))
    assert container.read(data) == kernels
    assert container.exports(data)[0] == Export(
        "reverse", (64, 1, 1), 256, 1, 2, (True, False), ("model.mlir", 12)
    )


@pytest.mark.parametrize("container", KERNELS)
def test_damage_anywhere_is_reported_or_harmless(container):
    data = container.write([KERNELS[container]()])
    reported = 0
    for position in range(0, len(data), 2):
        for damaged in (data[:position], data[:position] + b"\xff" + data[position + 1 :]):
            try:
                for export in container.exports(memoryview(damaged)):
                    container.listing(memoryview(damaged), export.name)
            except MalformedModule:
                reported += 1
    assert len(data) // 3 < reported < len(data) * 0.9


def test_irees_cuda_executable(tmp_path):
    data = built_by_iree(tmp_path, cuda, "--iree-hal-target-device=cuda")
    exports = cuda.exports(data)
    assert exports
    for export in exports:
        text = cuda.listing(data, export.name)
        parameters = re.search(rf"entry {export.name}\((.*?)\)", text, re.S)[1]
        assert parameters.count(".u64") == export.binding_count
        assert parameters.count(".u32") == export.constant_count
        assert export.read_only[0]
        assert not export.read_only[-1]
        assert export.source[0].endswith("layer_norm.mlir")


@pytest.mark.parametrize("abi", ["descriptors", "bda"])
def test_irees_vulkan_executable_lists_as_spirv_dis_does(tmp_path, abi):
    flags = ["--iree-hal-target-device=vulkan", f"--iree-vulkan-dispatch-abi={abi}"]
    kernel = vulkan.read(built_by_iree(tmp_path, vulkan, *flags))[0]
    assert (kernel.address_count is not None) == (abi == "bda")
    (tmp_path / "kernel.spv").write_bytes(kernel.code)
    theirs = run_tool("spirv-dis", "--raw-id", "--no-header", tmp_path / "kernel.spv")
    ours = spirv.listing(kernel.code)

    def skeleton(text):
        return re.findall(r"%\d+|\bOp\w+", text)

    assert skeleton(ours) == skeleton(theirs)
    size = " ".join(map(str, spirv.reflect(kernel.code, kernel.name).workgroup_size))
    assert f"LocalSize {size}" in theirs
    assert f"LocalSize {size}" in ours
