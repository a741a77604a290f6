"""Vulkan buffers, on the device or mapped for staging.

Buffers share chunks of memory, since a driver may allow as few as 4096 allocations at a time.
"""

from typing import Any, NamedTuple

import vulkan as vk

from irscope.vm.hal.gpu.pool import OutOfMemory
from irscope.vm.hal.vulkan.adapter import Adapter
from irscope.vm.hal.vulkan.holes import Holes

MIN_CHUNK_BYTES, MAX_CHUNK_BYTES = 4 << 20, 256 << 20

_MAPPED = vk.VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | vk.VK_MEMORY_PROPERTY_HOST_COHERENT_BIT
_USAGE = (
    vk.VK_BUFFER_USAGE_STORAGE_BUFFER_BIT
    | vk.VK_BUFFER_USAGE_TRANSFER_SRC_BIT
    | vk.VK_BUFFER_USAGE_TRANSFER_DST_BIT
)
_NO_ROOM = (vk.VkErrorOutOfDeviceMemory, vk.VkErrorOutOfHostMemory, vk.VkErrorTooManyObjects)


class Chunk(NamedTuple):
    memory: Any
    size: int
    holes: Holes
    mapped: memoryview


class Allocation(NamedTuple):
    buffer: Any
    address: int
    """0 on a device without buffer addresses."""
    mapped: memoryview
    """Empty unless it is for staging."""
    chunk: Chunk
    offset: int
    size: int
    """What it takes of its chunk, which the driver may round up."""


class Allocator:
    """Its buffers all have one usage, for which Vulkan promises the same memory types."""

    def __init__(self, adapter: Adapter, device: Any, *, staging: bool) -> None:
        self._adapter = adapter
        self._device = device
        self._staging = staging
        self._addressable = "bufferDeviceAddress" in adapter.features
        self._chunks: dict[Any, Chunk] = {}

    def acquire(self, size: int) -> Allocation:
        device, buffer, usage = self._device, None, _USAGE
        if self._addressable:
            usage |= vk.lib.VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT
        try:
            buffer = vk.vkCreateBuffer(device, vk.VkBufferCreateInfo(size=size, usage=usage), None)
            requirements = vk.vkGetBufferMemoryRequirements(device, buffer)
            chunk, offset = self._place(requirements)
        except _NO_ROOM:
            if buffer is not None:
                vk.vkDestroyBuffer(device, buffer, None)
            raise OutOfMemory from None
        vk.vkBindBufferMemory(device, buffer, chunk.memory, offset)
        address = 0
        if self._addressable:
            query = vk.VkBufferDeviceAddressInfo(buffer=buffer)
            address = vk.lib.vkGetBufferDeviceAddress(device, vk.ffi.addressof(query))
        mapped = chunk.mapped[offset : offset + size]
        return Allocation(buffer, address, mapped, chunk, offset, requirements.size)

    def release(self, allocation: Allocation) -> None:
        vk.vkDestroyBuffer(self._device, allocation.buffer, None)
        chunk = allocation.chunk
        chunk.holes.give_back(allocation.offset, allocation.size)
        if chunk.holes.is_all_free:
            del self._chunks[chunk.memory]
            vk.vkFreeMemory(self._device, chunk.memory, None)

    def _place(self, requirements: Any) -> tuple[Chunk, int]:
        size, alignment = requirements.size, requirements.alignment
        for chunk in self._chunks.values():
            if (offset := chunk.holes.take(size, alignment)) is not None:
                return chunk, offset
        # Chunks grow with the program, so that a small one holds little and a large one holds few.
        held = sum(chunk.size for chunk in self._chunks.values())
        wanted = min(max(held // 4, MIN_CHUNK_BYTES), MAX_CHUNK_BYTES)
        if 4 * size > wanted:  # it would leave a large part of a shared chunk unused
            wanted = size
        try:
            chunk = self._allocate(wanted, requirements.memoryTypeBits)
        except _NO_ROOM:
            chunk = self._allocate(size, requirements.memoryTypeBits)
        chunk.holes.take(size, alignment)
        self._chunks[chunk.memory] = chunk
        return chunk, 0

    def _allocate(self, size: int, allowed_types: int) -> Chunk:
        if self._staging:  # reading uncached memory is many times slower
            preferences = [_MAPPED | vk.VK_MEMORY_PROPERTY_HOST_CACHED_BIT, _MAPPED]
        else:
            preferences = [vk.VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT]
        flags = vk.lib.VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT if self._addressable else 0
        request = vk.VkMemoryAllocateInfo(
            pNext=vk.VkMemoryAllocateFlagsInfo(flags=flags),
            allocationSize=size,
            memoryTypeIndex=self._adapter.memory_type(allowed_types, *preferences),
        )
        memory = vk.vkAllocateMemory(self._device, request, None)
        mapped = vk.vkMapMemory(self._device, memory, 0, size, 0) if self._staging else b""
        return Chunk(memory, size, Holes(size), memoryview(mapped))
