"""What a kernel needs and a device lacks. A driver need not check, and may then do anything."""

from collections.abc import Iterator
from math import prod

from irscope.vm.executables.spirv.reflection import Reflection
from irscope.vm.executables.vulkan import VulkanKernel
from irscope.vm.hal.vulkan.adapter import Adapter

# From "Capabilities" in the Vulkan specification's SPIR-V environment. A capability that is in
# neither of these is refused, since its feature is one that no device is opened with.
_ALWAYS = {"Matrix", "Shader"}
_DECIDED_BY_MODES = {
    "DenormFlushToZero",
    "DenormPreserve",
    "RoundingModeRTE",
    "RoundingModeRTZ",
    "SignedZeroInfNanPreserve",
}
_FEATURE_OF_CAPABILITY = {
    "CooperativeMatrixKHR": "cooperativeMatrix",
    "DotProduct": "shaderIntegerDotProduct",
    "DotProductInput4x8Bit": "shaderIntegerDotProduct",
    "DotProductInput4x8BitPacked": "shaderIntegerDotProduct",
    "DotProductInputAll": "shaderIntegerDotProduct",
    "Float16": "shaderFloat16",
    "Float64": "shaderFloat64",
    "GroupNonUniform": "VK_SUBGROUP_FEATURE_BASIC_BIT",
    "GroupNonUniformArithmetic": "VK_SUBGROUP_FEATURE_ARITHMETIC_BIT",
    "GroupNonUniformBallot": "VK_SUBGROUP_FEATURE_BALLOT_BIT",
    "GroupNonUniformClustered": "VK_SUBGROUP_FEATURE_CLUSTERED_BIT",
    "GroupNonUniformQuad": "VK_SUBGROUP_FEATURE_QUAD_BIT",
    "GroupNonUniformShuffle": "VK_SUBGROUP_FEATURE_SHUFFLE_BIT",
    "GroupNonUniformShuffleRelative": "VK_SUBGROUP_FEATURE_SHUFFLE_RELATIVE_BIT",
    "GroupNonUniformVote": "VK_SUBGROUP_FEATURE_VOTE_BIT",
    "Int8": "shaderInt8",
    "Int16": "shaderInt16",
    "Int64": "shaderInt64",
    "Int64Atomics": "shaderBufferInt64Atomics",
    "PhysicalStorageBufferAddresses": "bufferDeviceAddress",
    "StorageBuffer8BitAccess": "storageBuffer8BitAccess",
    "StorageBuffer16BitAccess": "storageBuffer16BitAccess",
    "StoragePushConstant8": "storagePushConstant8",
    "StoragePushConstant16": "storagePushConstant16",
    "UniformAndStorageBuffer8BitAccess": "uniformAndStorageBuffer8BitAccess",
    "UniformAndStorageBuffer16BitAccess": "uniformAndStorageBuffer16BitAccess",
    "VariablePointers": "variablePointers",
    "VariablePointersStorageBuffer": "variablePointersStorageBuffer",
    "VulkanMemoryModel": "vulkanMemoryModel",
    "VulkanMemoryModelDeviceScope": "vulkanMemoryModelDeviceScope",
}


def lacking(adapter: Adapter, kernel: VulkanKernel, declared: Reflection) -> list[str]:
    """Return each need that the device does not meet, in words."""
    return [
        *dict.fromkeys(_features(adapter, declared)),
        *_subgroups(adapter, kernel, declared),
        *_limits(adapter, kernel, declared),
    ]


def _features(adapter: Adapter, declared: Reflection) -> Iterator[str]:
    if declared.version > adapter.spirv_version:
        yield "SPIR-V {}.{}".format(*declared.version)
    offered = adapter.features | adapter.properties
    for capability in sorted(declared.capabilities - _ALWAYS - _DECIDED_BY_MODES):
        if capability not in _FEATURE_OF_CAPABILITY:
            yield f"the SPIR-V capability {capability}"
        elif (feature := _FEATURE_OF_CAPABILITY[capability]) not in offered:
            yield f"the feature {feature}"
    for mode, bits in sorted(declared.float_modes):
        if (name := f"shader{mode}Float{bits}") not in offered:
            yield f"the property {name}"


def _subgroups(adapter: Adapter, kernel: VulkanKernel, declared: Reflection) -> Iterator[str]:
    if kernel.subgroup_size and kernel.subgroup_size not in adapter.subgroup_sizes:
        yield f"subgroups of {kernel.subgroup_size} threads"
    if "cooperativeMatrix" in adapter.features:
        for shape in sorted(declared.mma_shapes - adapter.mma_shapes):
            yield f"matrix units for {shape}"


def _limits(adapter: Adapter, kernel: VulkanKernel, declared: Reflection) -> Iterator[str]:
    threads, target = prod(declared.workgroup_size), adapter.target
    subgroups = -(-threads // kernel.subgroup_size) if kernel.subgroup_size else 0
    for needed, what, limit in (
        (subgroups, "subgroups in a workgroup", adapter.max_requested_subgroups),
        (len(kernel.sets), "descriptor sets", adapter.max_descriptor_sets),
        (sum(map(len, kernel.sets)), "bindings", target.max_bindings),
        (kernel.push_constant_bytes, "bytes of push constants", 4 * target.max_constant_words),
    ):
        if limit is not None and needed > limit:
            yield f"{needed} {what} (the limit is {limit})"
