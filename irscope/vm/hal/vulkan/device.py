"""Run commands on one Vulkan queue, whose timeline semaphore counts finished submissions."""

import weakref
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from itertools import accumulate, chain, pairwise
from typing import Any

import vulkan as vk

from irscope.targets import Target
from irscope.vm.executables import vulkan as executable
from irscope.vm.executables.spirv.loop_probe import MAX_ITERATIONS
from irscope.vm.hal.device import Barrier, Batch, Command, Copy, Dispatch, Range
from irscope.vm.hal.gpu import checks
from irscope.vm.hal.gpu.pool import Block, OutOfMemory, Pool
from irscope.vm.hal.vulkan.adapter import Adapter
from irscope.vm.hal.vulkan.calls import Timeline
from irscope.vm.hal.vulkan.memory import Allocation, Allocator
from irscope.vm.hal.vulkan.objects import Objects
from irscope.vm.hal.vulkan.pipeline import Pipeline
from irscope.vm.hal.vulkan.recording import Recording, take_staging
from irscope.vm.status import Status, Trap

TRANSFER_BYTES = 16 << 20  # the most that is staged at once
KEPT_TRANSFERS = 128
WAIT_NANOSECONDS = 100_000_000  # between these, Python can notice Ctrl-C

_REASONS = {
    vk.VkErrorDeviceLost: "the device was lost, after a bad access or a kernel that ran too long",
    vk.VkErrorOutOfDeviceMemory: "the driver ran out of device memory",
    vk.VkErrorOutOfHostMemory: "the driver ran out of host memory",
    OutOfMemory: "there is no memory left for staging",
}


class VulkanDevice:
    name = "vulkan"

    def __init__(self, adapter: Adapter) -> None:
        self.target = adapter.target
        self._adapter = adapter
        self._device: Any = None
        self._ticket = 0
        self._running: deque[tuple[int, Batch]] = deque()
        self._uploading: deque[tuple[int, Block[Allocation]]] = deque()
        self._transfers: dict[Copy, Batch] = {}
        self._abandoned: list[Recording] = []
        self._recordings: set[Recording] = set()
        with self._reporting():
            self._open()

    def accepts_id(self, pattern: str) -> bool:
        return fnmatchcase(self.name, pattern)

    def accepts_format(self, format: str) -> bool:
        if format == executable.ADDRESS_FORMAT:
            return "bufferDeviceAddress" in self._adapter.features
        return format == executable.FORMAT

    def query(self, category: str, key: str) -> int | None:
        return None

    def allocate(self, size: int) -> Block[Allocation]:
        with self._reporting():
            try:
                return self._memory.allocate(size)
            except OutOfMemory:
                raise checks.out_of_memory(self.target, size, self._memory.live_bytes) from None

    def import_bytes(self, data: memoryview) -> None:
        return None

    def free(self, memory: Block[Allocation]) -> None:
        self._memory.free(memory, self._ticket)

    def read(self, source: Range) -> bytearray:
        data = bytearray(source.length)
        for start, piece in _pieces(source):
            staged = self._stage(piece.length)
            self.wait(self._transfer(Copy(piece, staged)))
            data[start : start + piece.length] = staged.memory.handle.mapped[: piece.length]
            self._staging.free(staged.memory, 0)
        return data

    def write(self, target: Range, data: memoryview) -> None:
        for start, piece in _pieces(target):
            if self._staging.live_bytes > TRANSFER_BYTES:
                self.wait(self._ticket)
            staged = self._stage(piece.length)
            staged.memory.handle.mapped[: piece.length] = data.cast("B")[start:][: piece.length]
            self._uploading.append((self._transfer(Copy(staged, piece)), staged.memory))

    def load(self, format: str, data: memoryview, constants: bytes) -> Sequence[Pipeline]:
        with self._reporting():
            return [
                Pipeline(self._adapter, self._objects, kernel, constants)
                for kernel in executable.read(data)
            ]

    def submit(self, batch: Batch) -> int:
        with self._reporting():
            self._retire()
            recording = batch.prepared or self._record(batch)
            ticket = self._ticket + 1
            self._timeline.submit(recording.handle, ticket)
        self._ticket = ticket
        self._running.append((ticket, batch))
        return ticket

    def wait(self, ticket: int) -> None:
        with self._reporting():
            while self._running and self._running[0][0] <= ticket:
                with suppress(vk.VkTimeout):
                    self._timeline.wait(ticket, WAIT_NANOSECONDS)
                self._retire()

    def run_timed(self, dispatch: Dispatch) -> float | None:
        return self.time_batch(Batch([dispatch]))

    def time_commands(self, batch: Batch) -> list[float]:
        commands = [each for each in batch.commands if not isinstance(each, Barrier)]
        return self._time([[each, Barrier()] for each in commands])

    def time_batch(self, batch: Batch) -> float | None:
        return next(iter(self._time([batch.commands])), None)

    def close(self) -> None:
        if self._device is None:
            return
        with suppress(vk.VkError):  # a lost device has been reported where it was met
            vk.vkDeviceWaitIdle(self._device)
        while self._recordings:
            self._recordings.pop().objects.close()
        self._objects.close()
        vk.vkDestroyDevice(self._device, None)
        self._device = None

    def _open(self) -> None:
        adapter, family = self._adapter, self._adapter.queue_family
        queue = vk.VkDeviceQueueCreateInfo(queueFamilyIndex=family, pQueuePriorities=[1.0])
        request = vk.VkDeviceCreateInfo(
            pNext=adapter.enabled_features(),
            pQueueCreateInfos=[queue],
            ppEnabledExtensionNames=adapter.extensions or None,
        )
        self._device = vk.vkCreateDevice(adapter.handle, request, None)
        self._objects: Objects = Objects(self._device)
        timeline = vk.VkSemaphoreTypeCreateInfo(semaphoreType=vk.VK_SEMAPHORE_TYPE_TIMELINE)
        semaphore = self._objects.create("Semaphore", pNext=timeline)
        self._timeline = Timeline(
            self._device, vk.vkGetDeviceQueue(self._device, family, 0), semaphore
        )
        self._command_pool = self._objects.create("CommandPool", queueFamilyIndex=family)
        self._memory, self._staging = self._pool(staging=False), self._pool(staging=True)

    def _stage(self, length: int) -> Range:
        with self._reporting():
            return Range(take_staging(self._staging, length), 0, length)

    def _transfer(self, copy: Copy) -> int:
        """Submit one copy, and return its ticket.

        A call that is repeated copies between the same places, so their recordings are kept.
        """
        batch = self._transfers.pop(copy, None) or Batch([copy])
        self._transfers[copy] = batch
        if len(self._transfers) > KEPT_TRANSFERS:
            del self._transfers[next(iter(self._transfers))]
        return self.submit(batch)

    def _time(self, parts: Sequence[Sequence[Command]]) -> list[float]:
        """Run the commands with a timestamp between the parts, and return the time of each part."""
        self.wait(self._ticket)
        batch, bits = Batch(list(chain.from_iterable(parts))), self._adapter.timestamp_bits
        with self._reporting():
            stamps = list(accumulate(map(len, parts), initial=0)) if bits else []
            recording = self._record(batch, stamps)
            self.wait(self.submit(batch))
            ticks = recording.timestamps()
        tick_seconds = self._adapter.timestamp_nanoseconds / 1e9
        return [(end - start) % (1 << bits) * tick_seconds for start, end in pairwise(ticks)]

    def _record(self, batch: Batch, stamps: Sequence[int] = ()) -> Recording:
        recording = Recording(self.target, self._device, self._command_pool, self._staging)
        self._recordings.add(recording)
        weakref.finalize(batch, self._abandoned.append, recording)
        recording.record(batch.commands, stamps)
        batch.prepared = recording
        return recording

    def _retire(self) -> None:
        """Forget finished batches, and destroy the recordings of those that nobody else holds."""
        finished = self._timeline.finished()
        cut_short = None
        while self._running and self._running[0][0] <= finished:
            found = self._running.popleft()[1].prepared.take_cut_short()
            cut_short = cut_short or found
        while self._uploading and self._uploading[0][0] <= finished:
            self._staging.free(self._uploading.popleft()[1], 0)
        while self._abandoned:
            recording = self._abandoned.pop()
            self._recordings.remove(recording)
            recording.objects.close()
        if cut_short:
            raise _loop_limit_met(self.target, cut_short)

    def _pool(self, *, staging: bool) -> Pool[Allocation]:
        allocator = Allocator(self._adapter, self._device, staging=staging)
        pool = Pool(allocator.acquire, allocator.release, self.wait)
        self._objects.callback(pool.close)
        return pool

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except (vk.VkError, OutOfMemory) as error:
            reason = _REASONS.get(type(error), f"the driver gave {type(error).__name__}")
            batches = (batch for _, batch in self._running)
            raise checks.device_failed(self.target, reason, batches) from None


def _loop_limit_met(target: Target, dispatch: Dispatch) -> Trap:
    return Trap(
        Status.RESOURCE_EXHAUSTED,
        f"{dispatch.name} has longer loops than lavapipe runs: "
        f"{target.name} ends a thread's loops after {MAX_ITERATIONS} iterations in all",
        hint="use --device cpu, or a GPU",
        dispatch=dispatch.name,
        limit=MAX_ITERATIONS,
    )


def _pieces(whole: Range) -> Iterator[tuple[int, Range]]:
    for start in range(0, whole.length, TRANSFER_BYTES):
        length = min(TRANSFER_BYTES, whole.length - start)
        yield start, Range(whole.memory, whole.offset + start, length)
