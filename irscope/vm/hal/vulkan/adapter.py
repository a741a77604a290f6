"""Find the Vulkan devices of this machine, and read their features and limits."""

from functools import cache
from typing import Any

import vulkan as vk

from irscope.targets import Target
from irscope.vm.executables.spirv.reflection import MmaShape
from irscope.vm.hal.gpu.checks import unavailable

VERSION_1_2, VERSION_1_3 = vk.VK_MAKE_VERSION(1, 2, 0), vk.VK_MAKE_VERSION(1, 3, 0)

# The features to enable where the device has them, by the structure that holds each.
_FEATURES = {
    "VkPhysicalDeviceFeatures": ("shaderInt64", "shaderFloat64", "shaderInt16"),
    "VkPhysicalDeviceVulkan11Features": (
        "storageBuffer16BitAccess",
        "storagePushConstant16",
        "uniformAndStorageBuffer16BitAccess",
        "variablePointers",
        "variablePointersStorageBuffer",
    ),
    "VkPhysicalDeviceVulkan12Features": (
        "bufferDeviceAddress",
        "shaderBufferInt64Atomics",
        "shaderFloat16",
        "shaderInt8",
        "shaderSubgroupExtendedTypes",
        "storageBuffer8BitAccess",
        "storagePushConstant8",
        "timelineSemaphore",
        "uniformAndStorageBuffer8BitAccess",
        "vulkanMemoryModel",
        "vulkanMemoryModelDeviceScope",
    ),
    "VkPhysicalDeviceVulkan13Features": (
        "computeFullSubgroups",
        "maintenance4",
        "shaderIntegerDotProduct",
        "subgroupSizeControl",
    ),
    "VkPhysicalDeviceCooperativeMatrixFeaturesKHR": ("cooperativeMatrix",),
}
_MATRIX_EXTENSION = "VK_KHR_cooperative_matrix"

_BEST_FIRST = (
    vk.VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU,
    vk.VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU,
    vk.VK_PHYSICAL_DEVICE_TYPE_VIRTUAL_GPU,
    vk.VK_PHYSICAL_DEVICE_TYPE_OTHER,
    vk.VK_PHYSICAL_DEVICE_TYPE_CPU,
)
_SUBGROUP_OPERATIONS = (
    *("BASIC", "VOTE", "ARITHMETIC", "BALLOT"),
    *("SHUFFLE", "SHUFFLE_RELATIVE", "CLUSTERED", "QUAD"),
)
_NEEDED_OF_SUBGROUPS = {"VK_SUBGROUP_FEATURE_SHUFFLE_BIT", "VK_SUBGROUP_FEATURE_ARITHMETIC_BIT"}
_COMPONENTS = ("f16", "f32", "f64", *("i8", "i16", "i32", "i64") * 2)
"""The element types in the order of `VkComponentTypeKHR`."""
_HALF_MMA = MmaShape(16, 16, 16, "f16", "f16", "f32")


class Adapter:
    """A physical device of Vulkan 1.2 or later."""

    def __init__(self, instance: Any, handle: Any, version: int) -> None:
        self.handle, self._instance = handle, instance
        offered = {e.extensionName for e in vk.vkEnumerateDeviceExtensionProperties(handle, None)}
        has_matrices = version >= VERSION_1_3 and _MATRIX_EXTENSION in offered
        self.extensions = [_MATRIX_EXTENSION] if has_matrices else []
        *self._holders, of_version_1_3, of_matrices = _FEATURES
        if version >= VERSION_1_3:
            self._holders.append(of_version_1_3)
        if has_matrices:
            self._holders.append(of_matrices)
        self.features = self._read_features()
        self.mma_shapes = self._read_mma_shapes()
        self.spirv_version = (1, 6) if version >= VERSION_1_3 else (1, 5)
        self.memory = vk.vkGetPhysicalDeviceMemoryProperties(handle)
        self.queue_family, self.timestamp_bits = _compute_families(handle)[0]

        newest = vk.VkPhysicalDeviceVulkan13Properties() if version >= VERSION_1_3 else None
        floats = vk.VkPhysicalDeviceFloatControlsProperties(pNext=newest)
        newer = vk.VkPhysicalDeviceVulkan11Properties(pNext=floats)
        whole = vk.VkPhysicalDeviceProperties2(pNext=newer)
        vk.vkGetPhysicalDeviceProperties2(handle, vk.ffi.addressof(whole))
        self.properties = _true_properties(newer, floats)
        self.rank = _BEST_FIRST.index(whole.properties.deviceType)
        self.timestamp_nanoseconds: float = whole.properties.limits.timestampPeriod
        self.max_descriptor_sets: int = whole.properties.limits.maxBoundDescriptorSets

        self.default_subgroup_size: int = newer.subgroupSize
        self.subgroup_sizes: tuple[int, ...] = ()
        """Those that a pipeline can count on."""
        self.max_requested_subgroups: int | None = None
        """In one workgroup. `None` where there is one size, which need not be requested."""
        if newest is not None and newest.minSubgroupSize == newest.maxSubgroupSize:
            self.subgroup_sizes = (newest.minSubgroupSize,)
        elif newest and newest.requiredSubgroupSizeStages & vk.VK_SHADER_STAGE_COMPUTE_BIT:
            sizes = range(newest.minSubgroupSize, newest.maxSubgroupSize + 1)
            self.subgroup_sizes = tuple(size for size in sizes if size.bit_count() == 1)
            self.max_requested_subgroups = newest.maxComputeWorkgroupSubgroups
        self.target = self._describe(whole.properties, newer, newest)

    def enabled_features(self) -> Any:
        """Return the chain of structures that asks for all of `features`."""
        core, *others = self._holders
        chain = None
        for holder in others:
            chain = getattr(vk, holder)(pNext=chain, **self._wanted(holder))
        features = getattr(vk, core)(**self._wanted(core))
        return vk.VkPhysicalDeviceFeatures2(pNext=chain, features=features)

    def memory_type(self, allowed: int, *preferences: int) -> int:
        """Return the first type among the bits of `allowed` that has a preference's flags."""
        return next(
            index
            for flags in preferences
            for index in range(self.memory.memoryTypeCount)
            if allowed >> index & 1
            and self.memory.memoryTypes[index].propertyFlags & flags == flags
        )

    def _wanted(self, holder: str) -> dict[str, bool]:
        return {name: name in self.features for name in _FEATURES[holder]}

    def _read_features(self) -> frozenset[str]:
        core, *others = self._holders
        structures, chain = {}, None
        for holder in others:
            chain = structures[holder] = getattr(vk, holder)(pNext=chain)
        whole = vk.VkPhysicalDeviceFeatures2(pNext=chain)
        vk.vkGetPhysicalDeviceFeatures2(self.handle, vk.ffi.addressof(whole))
        structures[core] = whole.features
        return frozenset(
            name
            for holder, structure in structures.items()
            for name in _FEATURES[holder]
            if getattr(structure, name)
        )

    def _describe(self, properties: Any, newer: Any, newest: Any) -> Target:
        limits = properties.limits
        local = self.memory_type(-1, vk.VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT)
        memory_bytes = self.memory.memoryHeaps[self.memory.memoryTypes[local].heapIndex].size
        largest = newest.maxBufferSize if newest else memory_bytes
        has_subgroups = (
            newer.subgroupSize in self.subgroup_sizes and self.properties >= _NEEDED_OF_SUBGROUPS
        )
        has_matrices = (
            has_subgroups
            and _HALF_MMA in self.mma_shapes
            and self.features >= {"vulkanMemoryModel", "shaderFloat16"}
        )
        is_software = properties.deviceType == vk.VK_PHYSICAL_DEVICE_TYPE_CPU
        probes = 1 if is_software else 0  # `loop_probe` takes a binding
        return Target(
            name=vk.ffi.string(properties.deviceName).decode(errors="replace"),
            backend="vulkan",
            default_shared_memory_bytes=limits.maxComputeSharedMemorySize,
            max_shared_memory_bytes=limits.maxComputeSharedMemorySize,
            max_workgroup_threads=limits.maxComputeWorkGroupInvocations,
            max_workgroup_size=tuple(limits.maxComputeWorkGroupSize),
            max_workgroup_count=tuple(limits.maxComputeWorkGroupCount),
            subgroup_size=newer.subgroupSize if has_subgroups else 1,
            memory_bytes=memory_bytes,
            max_allocation_bytes=min(newer.maxMemoryAllocationSize, memory_bytes, largest),
            max_binding_bytes=limits.maxStorageBufferRange,
            binding_alignment=limits.minStorageBufferOffsetAlignment,
            max_bindings=limits.maxPerStageDescriptorStorageBuffers - probes,
            max_constant_words=limits.maxPushConstantsSize // 4,
            has_i64="shaderInt64" in self.features,
            has_f64="shaderFloat64" in self.features,
            has_f16="shaderFloat16" in self.features,
            has_i16="shaderInt16" in self.features,
            has_i8="shaderInt8" in self.features,
            has_16bit_storage="storageBuffer16BitAccess" in self.features,
            has_8bit_storage="storageBuffer8BitAccess" in self.features,
            keeps_special_floats="shaderSignedZeroInfNanPreserveFloat32" in self.properties,
            keeps_special_doubles="shaderSignedZeroInfNanPreserveFloat64" in self.properties,
            is_software=is_software,
            matrix_types=("f16",) if has_matrices else (),
        )

    def _read_mma_shapes(self) -> frozenset[MmaShape]:
        """Return those that a subgroup can compute."""
        if "cooperativeMatrix" not in self.features:
            return frozenset()
        name = "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR"
        query = vk.ffi.cast(
            f"PFN_{name}", vk.lib.vkGetInstanceProcAddr(self._instance, name.encode())
        )
        count = vk.ffi.new("uint32_t*")
        query(self.handle, count, vk.ffi.NULL)
        blank = [vk.lib.VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR]
        shapes = vk.ffi.new("VkCooperativeMatrixPropertiesKHR[]", [blank] * count[0])
        query(self.handle, count, shapes)
        return frozenset(
            MmaShape(s.MSize, s.NSize, s.KSize, *(_COMPONENTS[type] for type in types))
            for s in shapes
            if s.scope == vk.lib.VK_SCOPE_SUBGROUP_KHR
            and s.CType == s.ResultType
            and max(types := (s.AType, s.BType, s.CType)) < len(_COMPONENTS)
        )


def _true_properties(newer: Any, floats: Any) -> frozenset[str]:
    """Return the names of the float controls, and of the subgroup operations for compute."""
    names = [name for name in dir(floats) if name.startswith("shader") and getattr(floats, name)]
    if newer.subgroupSupportedStages & vk.VK_SHADER_STAGE_COMPUTE_BIT:
        bits = (f"VK_SUBGROUP_FEATURE_{kind}_BIT" for kind in _SUBGROUP_OPERATIONS)
        names += [bit for bit in bits if newer.subgroupSupportedOperations & getattr(vk, bit)]
    return frozenset(names)


def _compute_families(handle: Any) -> list[tuple[int, int]]:
    """Return the number of each queue family that can compute, and the bits of its timestamps."""
    return [
        (number, family.timestampValidBits)
        for number, family in enumerate(vk.vkGetPhysicalDeviceQueueFamilyProperties(handle))
        if family.queueFlags & vk.VK_QUEUE_COMPUTE_BIT
    ]


def _has_memory(handle: Any) -> bool:
    """Return whether it is a real device. Mesa's stand-in for a GPU only compiles, and has none."""
    return bool(vk.vkGetPhysicalDeviceMemoryProperties(handle).memoryTypeCount)


@cache  # one instance serves the whole process
def find_adapters() -> tuple[Adapter, ...]:
    """Return the usable devices, the likely fastest first."""
    application = vk.VkApplicationInfo(pApplicationName="irscope", apiVersion=VERSION_1_3)
    try:
        instance = vk.vkCreateInstance(vk.VkInstanceCreateInfo(pApplicationInfo=application), None)
        handles = vk.vkEnumeratePhysicalDevices(instance)
    except vk.VkError:
        handles = []
    versions = [(handle, vk.vkGetPhysicalDeviceProperties(handle).apiVersion) for handle in handles]
    adapters = [
        Adapter(instance, handle, version)
        for handle, version in versions
        if version >= VERSION_1_2 and _compute_families(handle) and _has_memory(handle)
    ]
    if not adapters:
        raise unavailable(
            "no Vulkan device here has version 1.2" if versions else "there is no Vulkan driver",
            "install or update your GPU's driver, or Mesa's lavapipe, which needs no GPU "
            "(on Debian, apt install mesa-vulkan-drivers); vulkaninfo shows what the loader finds",
        )
    return tuple(sorted(adapters, key=lambda adapter: adapter.rank))
