"""Turn commands into a Vulkan command buffer that can be submitted any number of times."""

import struct
from collections.abc import Sequence
from operator import or_
from typing import Any, NamedTuple

import vulkan as vk
from vulkan import ffi, lib

from irscope.targets import Target
from irscope.vm.executables.spirv.loop_probe import PROBE
from irscope.vm.executables.vulkan import ADDRESS_ROOT_BYTES
from irscope.vm.hal.device import Barrier, Command, Copy, Dispatch, Fill, Range, Update
from irscope.vm.hal.gpu import checks
from irscope.vm.hal.gpu.pool import GRANULE, Block, Pool
from irscope.vm.hal.vulkan.calls import call, structure
from irscope.vm.hal.vulkan.memory import Allocation
from irscope.vm.hal.vulkan.objects import Objects
from irscope.vm.hal.vulkan.pipeline import COMPUTE, Pipeline

STAGING_BLOCK_BYTES = 1 << 16


class _Users(NamedTuple):
    """The pipeline stages and accesses on one side of a barrier."""

    stages: int
    reads: int
    writes: int

    def joined(self, other: "_Users") -> "_Users":
        return _Users(*map(or_, self, other))


_KERNELS = _Users(
    vk.VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
    vk.VK_ACCESS_SHADER_READ_BIT,
    vk.VK_ACCESS_SHADER_WRITE_BIT,
)
_TRANSFERS = _Users(
    vk.VK_PIPELINE_STAGE_TRANSFER_BIT,
    vk.VK_ACCESS_TRANSFER_READ_BIT,
    vk.VK_ACCESS_TRANSFER_WRITE_BIT,
)
_DEVICE = _KERNELS.joined(_TRANSFERS)
_ALL = _DEVICE.joined(_Users(vk.VK_PIPELINE_STAGE_HOST_BIT, vk.VK_ACCESS_HOST_READ_BIT, 0))
_BEGIN = structure(
    "CommandBufferBeginInfo",
    "COMMAND_BUFFER_BEGIN_INFO",
    flags=vk.VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT,
)


class Recording:
    """One command buffer, and the descriptor sets and staged bytes that it refers to."""

    def __init__(
        self, target: Target, device: Any, command_pool: Any, staging: Pool[Allocation]
    ) -> None:
        self._target = target
        self._device = device
        self._staging = staging
        self._room = Range(None, 0, 0)
        self._descriptor_pool = self._query_pool = None
        self._queries: dict[int, int] = {}
        """The query of each timestamp, by the number of commands before it."""
        self._probes: list[tuple[Dispatch, memoryview]] = []
        self.objects = Objects(device)
        kind, handles = "CommandBufferAllocateInfo", ffi.new("VkCommandBuffer*")
        request = structure(
            kind, "COMMAND_BUFFER_ALLOCATE_INFO", commandPool=command_pool, commandBufferCount=1
        )
        call("vkAllocateCommandBuffers", device, request, handles)
        self.objects.callback(lib.vkFreeCommandBuffers, device, command_pool, 1, handles)
        self.handle = handles[0]

    def record(self, commands: Sequence[Command], stamps: Sequence[int] = ()) -> None:
        """Record the commands, with a timestamp after each of these numbers of them."""
        self._reserve_descriptors([item.kernel for item in commands if isinstance(item, Dispatch)])
        call("vkBeginCommandBuffer", self.handle, _BEGIN)
        if stamps:
            self._queries = {position: query for query, position in enumerate(sorted({*stamps}))}
            kind, count = vk.VK_QUERY_TYPE_TIMESTAMP, len(self._queries)
            self._query_pool = self.objects.create("QueryPool", queryType=kind, queryCount=count)
            lib.vkCmdResetQueryPool(self.handle, self._query_pool, 0, count)
        # The fewer a barrier names, the fewer caches a driver flushes for it.
        is_plain = all(isinstance(command, Dispatch | Barrier) for command in commands)
        users = _KERNELS if is_plain else _DEVICE
        for position, command in enumerate(commands):
            self._stamp(position)
            if isinstance(command, Barrier):
                self._barrier(users, users)
            else:
                self._add(command)
        self._stamp(len(commands))
        self._barrier(users, _ALL)  # later submissions, and the host, must see what this one wrote
        call("vkEndCommandBuffer", self.handle)

    def take_cut_short(self) -> Dispatch | None:
        """Return the first dispatch whose loops the driver cut short, since the last such call."""
        spoiled = [(dispatch, probe) for dispatch, probe in self._probes if probe != PROBE]
        for _, probe in spoiled:
            probe[:] = PROBE
        return spoiled[0][0] if spoiled else None

    def timestamps(self) -> list[int]:
        """Return the device's ticks at each timestamp, once the commands have run."""
        if not (count := len(self._queries)):
            return []
        ticks = ffi.new("uint64_t[]", count)
        flags = vk.VK_QUERY_RESULT_64_BIT | vk.VK_QUERY_RESULT_WAIT_BIT
        vk.vkGetQueryPoolResults(
            self._device, self._query_pool, 0, count, 8 * count, ticks, 8, flags
        )
        return list(ticks)

    def _stamp(self, position: int) -> None:
        if (query := self._queries.get(position)) is not None:
            stage = vk.VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT
            lib.vkCmdWriteTimestamp(self.handle, stage, self._query_pool, query)

    def _add(self, command: Command) -> None:
        match command:
            case Dispatch():
                self._dispatch(command)
            case Copy(source, target) if target.length:
                region = ffi.new("VkBufferCopy*", [source.offset, target.offset, target.length])
                lib.vkCmdCopyBuffer(self.handle, _buffer(source), _buffer(target), 1, region)
            case Update(data, target) if target.length:
                self._add(Copy(self._stage(data), target))
            case Fill(target, pattern):
                self._fill(target, pattern)

    def _barrier(self, before: _Users, after: _Users) -> None:
        masks = {"srcAccessMask": before.writes, "dstAccessMask": after.reads | after.writes}
        memory, none = structure("MemoryBarrier", "MEMORY_BARRIER", **masks), (0, ffi.NULL)
        stages = before.stages, after.stages
        lib.vkCmdPipelineBarrier(self.handle, *stages, 0, 1, memory, *none, *none)

    def _fill(self, target: Range, pattern: bytes) -> None:
        """Record a fill.

        Vulkan fills only whole words with one word; the rest is copied from staged bytes.
        """
        memory, start, end = target.memory, target.offset, target.offset + target.length
        repeated = (pattern * 8)[:8]
        first, last = start + -start % 4, end - end % 4
        if repeated[:4] == repeated[4:] and first < last:
            word = int.from_bytes(repeated[:4], "little")
            lib.vkCmdFillBuffer(self.handle, _buffer(target), first, last - first, word)
            for edge, length in ((start, first - start), (last, end - last)):
                self._add(Update(repeated[:length], Range(memory, edge, length)))
            return
        staged = self._stage(pattern * (min(target.length, 1 << 20) // len(pattern)))
        for offset in range(start, end, staged.length):
            self._add(Copy(staged, Range(memory, offset, min(staged.length, end - offset))))

    def _dispatch(self, dispatch: Dispatch) -> None:
        pipeline: Pipeline = dispatch.kernel
        kernel = pipeline.kernel
        checks.check_dispatch(self._target, dispatch, kernel.constant_count, kernel.binding_count)
        lib.vkCmdBindPipeline(self.handle, vk.VK_PIPELINE_BIND_POINT_COMPUTE, pipeline.handle)
        pushed = struct.pack(f"<{len(dispatch.constants)}I", *dispatch.constants)
        bindings = dispatch.bindings
        if kernel.address_count is not None:
            addresses = list(map(_address, dispatch.bindings)) or [0]
            table = self._stage(struct.pack(f"<{len(addresses)}Q", *addresses))
            pushed = _address(table).to_bytes(ADDRESS_ROOT_BYTES, "little") + pushed
            bindings = ()
        if pipeline.has_probe:
            bindings += (self._add_probe(dispatch),)
        if bindings:
            self._bind_descriptors(pipeline, [self._describe(dispatch, each) for each in bindings])
        if pushed:
            lib.vkCmdPushConstants(self.handle, pipeline.layout, COMPUTE, 0, len(pushed), pushed)
        lib.vkCmdDispatch(self.handle, *dispatch.grid)

    def _add_probe(self, dispatch: Dispatch) -> Range:
        block, offset, length = place = self._stage(PROBE)
        self._probes.append((dispatch, block.handle.mapped[offset : offset + length]))
        return place

    def _reserve_descriptors(self, pipelines: Sequence[Pipeline]) -> None:
        sets = [numbers for pipeline in pipelines for numbers in pipeline.sets]
        if any(sets):
            kind = vk.VK_DESCRIPTOR_TYPE_STORAGE_BUFFER
            sizes = [vk.VkDescriptorPoolSize(kind, sum(map(len, sets)))]
            self._descriptor_pool = self.objects.create(
                "DescriptorPool", maxSets=len(sets), pPoolSizes=sizes
            )

    def _bind_descriptors(self, pipeline: Pipeline, described: list[tuple[Any, int, int]]) -> None:
        buffers = ffi.new("VkDescriptorBufferInfo[]", described)
        layouts = ffi.new("VkDescriptorSetLayout[]", pipeline.set_layouts)
        request = structure(
            "DescriptorSetAllocateInfo",
            "DESCRIPTOR_SET_ALLOCATE_INFO",
            descriptorPool=self._descriptor_pool,
            descriptorSetCount=len(layouts),
            pSetLayouts=layouts,
        )
        sets = ffi.new("VkDescriptorSet[]", len(layouts))
        call("vkAllocateDescriptorSets", self._device, request, sets)
        places = [(sets[n], b) for n, numbers in enumerate(pipeline.sets) for b in numbers]
        writes = [
            {
                "sType": vk.VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                "dstSet": descriptor_set,
                "dstBinding": number,
                "descriptorCount": 1,
                "descriptorType": vk.VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                "pBufferInfo": buffers + index,
            }
            for index, (descriptor_set, number) in enumerate(places)
        ]
        array = ffi.new("VkWriteDescriptorSet[]", writes)
        lib.vkUpdateDescriptorSets(self._device, len(writes), array, 0, ffi.NULL)
        point = vk.VK_PIPELINE_BIND_POINT_COMPUTE
        lib.vkCmdBindDescriptorSets(
            self.handle, point, pipeline.layout, 0, len(sets), sets, 0, ffi.NULL
        )

    def _describe(self, dispatch: Dispatch, place: Range) -> tuple[Any, int, int]:
        if not place.length:  # Vulkan has no empty binding
            return _buffer(place), 0, GRANULE
        target = self._target
        if place.offset % target.binding_alignment:
            raise checks.bad_dispatch(
                dispatch,
                f"binds a buffer at offset {place.offset}, "
                f"and {target.name} needs a multiple of {target.binding_alignment}",
                checks.RECOMPILE,
            )
        limit = target.max_binding_bytes or place.length
        if place.length > limit:
            raise checks.binding_over_limit(target, dispatch, place.length)
        # Kernels reach narrow elements through the words that hold them.
        return _buffer(place), place.offset, min(place.length + -place.length % 4, limit)

    def _stage(self, data: bytes | memoryview) -> Range:
        size = len(data) + -len(data) % max(GRANULE, self._target.binding_alignment)
        if size > self._room.length:
            block = take_staging(self._staging, size)
            self.objects.callback(self._staging.free, block, 0)
            self._room = Range(block, 0, block.size)
        block, offset, length = self._room
        block.handle.mapped[offset : offset + len(data)] = data
        self._room = Range(block, offset + size, length - size)
        return Range(block, offset, len(data))


def take_staging(pool: Pool[Allocation], size: int) -> Block[Allocation]:
    """Return a staging block. Sizes are rounded up, so that blocks are reused."""
    return pool.allocate(max(STAGING_BLOCK_BYTES, 1 << (size - 1).bit_length()))


def _buffer(place: Range) -> Any:
    return place.memory.handle.buffer


def _address(place: Range) -> int:
    return int(place.memory.handle.address) + place.offset
