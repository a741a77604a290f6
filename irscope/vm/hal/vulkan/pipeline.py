"""Make a compute pipeline of one kernel, once the device is known to have what it needs."""

from typing import Any

import vulkan as vk

from irscope.vm.executables import spirv
from irscope.vm.executables.spirv.loop_probe import with_probe
from irscope.vm.executables.spirv.reflection import Reflection
from irscope.vm.executables.vulkan import VulkanKernel
from irscope.vm.hal.gpu import checks
from irscope.vm.hal.vulkan.adapter import Adapter
from irscope.vm.hal.vulkan.capabilities import lacking
from irscope.vm.hal.vulkan.objects import Objects

COMPUTE = vk.VK_SHADER_STAGE_COMPUTE_BIT
_FULL_SUBGROUPS = vk.lib.VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT


class Pipeline:
    def __init__(
        self, adapter: Adapter, objects: Objects, kernel: VulkanKernel, constants: bytes
    ) -> None:
        self.kernel = kernel
        declared = spirv.reflect(kernel.code, kernel.name)
        _check(adapter, kernel, declared)

        self.has_probe = adapter.target.is_software and declared.has_loops
        """Whether a last descriptor set holds the buffer of `loop_probe`."""
        code, self.sets, pushed = kernel.code, kernel.sets, kernel.push_constant_bytes
        if self.has_probe:
            code, self.sets = with_probe(code, kernel.name, len(self.sets)), (*self.sets, (0,))

        self.set_layouts = [
            objects.create("DescriptorSetLayout", pBindings=list(map(_binding, numbers)) or None)
            for numbers in self.sets
        ]
        self.layout = objects.create(
            "PipelineLayout",
            pSetLayouts=self.set_layouts or None,
            pPushConstantRanges=[vk.VkPushConstantRange(COMPUTE, 0, pushed)] if pushed else None,
        )
        subgroups = None
        if kernel.subgroup_size and adapter.max_requested_subgroups is not None:
            subgroups = vk.VkPipelineShaderStageRequiredSubgroupSizeCreateInfo(
                requiredSubgroupSize=kernel.subgroup_size
            )
        # Matrices and shuffles need every lane of a subgroup, which only this flag promises.
        is_full = _can_fill_subgroups(adapter, kernel, declared)
        stage = vk.VkPipelineShaderStageCreateInfo(
            pNext=subgroups,
            flags=_FULL_SUBGROUPS if is_full else 0,
            stage=COMPUTE,
            module=objects.create("ShaderModule", codeSize=len(code), pCode=code),
            pName=kernel.name,
            pSpecializationInfo=_specialization(constants) if constants else None,
        )
        request = vk.VkComputePipelineCreateInfo(stage=stage, layout=self.layout)
        handles = vk.vkCreateComputePipelines(objects.device, None, 1, [request], None)
        self.handle = objects.adopt("Pipeline", handles[0])


def _check(adapter: Adapter, kernel: VulkanKernel, declared: Reflection) -> None:
    target = adapter.target
    checks.check_kernel(target, kernel.name, declared.workgroup_size, declared.shared_memory_bytes)
    if needs := " and ".join(lacking(adapter, kernel, declared)):
        raise checks.unsupported(f"{kernel.name} needs {needs}, which {target.name} does not offer")


def _can_fill_subgroups(adapter: Adapter, kernel: VulkanKernel, declared: Reflection) -> bool:
    """Return whether the kernel uses subgroups, and the device can promise that all are full."""
    uses_subgroups = kernel.subgroup_size or "GroupNonUniform" in declared.capabilities
    size = kernel.subgroup_size or adapter.default_subgroup_size
    is_offered = "computeFullSubgroups" in adapter.features
    return bool(uses_subgroups) and is_offered and declared.workgroup_size[0] % size == 0


def _binding(number: int) -> Any:
    return vk.VkDescriptorSetLayoutBinding(number, vk.VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1, COMPUTE)


def _specialization(constants: bytes) -> Any:
    """Return the specialization info for a pipeline.

    An executable's constants are 32-bit words, numbered from 0.
    """
    entries = [vk.VkSpecializationMapEntry(n, 4 * n, 4) for n in range(len(constants) // 4)]
    return vk.VkSpecializationInfo(
        pMapEntries=entries, dataSize=len(constants), pData=vk.ffi.from_buffer(constants)
    )
