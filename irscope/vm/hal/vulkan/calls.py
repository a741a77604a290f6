"""The calls made for every submission. The package's wrappers cost ten times the call itself."""

from typing import Any

import vulkan as vk
from vulkan import ffi, lib


def structure(kind: str, tag: str, **fields: object) -> Any:
    """Return a `Vk` structure, whose `sType` is named by `tag`.

    What it points to must be kept alive.
    """
    return ffi.new(f"Vk{kind}*", {"sType": getattr(lib, f"VK_STRUCTURE_TYPE_{tag}"), **fields})


def call(name: str, *arguments: object) -> None:
    if result := getattr(lib, name)(*arguments):
        raise vk.exception_codes[result]


class Timeline:
    """A queue, and the semaphore that counts its finished submissions."""

    def __init__(self, device: Any, queue: Any, semaphore: Any) -> None:
        self._device, self._queue = device, queue
        self._semaphores = ffi.new("VkSemaphore[]", [semaphore])
        self._value, self._commands = ffi.new("uint64_t*"), ffi.new("VkCommandBuffer*")
        self._signal = structure(
            "TimelineSemaphoreSubmitInfo",
            "TIMELINE_SEMAPHORE_SUBMIT_INFO",
            signalSemaphoreValueCount=1,
            pSignalSemaphoreValues=self._value,
        )
        self._submission = structure(
            "SubmitInfo",
            "SUBMIT_INFO",
            pNext=self._signal,
            commandBufferCount=1,
            pCommandBuffers=self._commands,
            signalSemaphoreCount=1,
            pSignalSemaphores=self._semaphores,
        )
        self._wait = structure(
            "SemaphoreWaitInfo",
            "SEMAPHORE_WAIT_INFO",
            semaphoreCount=1,
            pSemaphores=self._semaphores,
            pValues=self._value,
        )

    def submit(self, commands: Any, ticket: int) -> None:
        self._commands[0], self._value[0] = commands, ticket
        call("vkQueueSubmit", self._queue, 1, self._submission, ffi.NULL)

    def wait(self, ticket: int, nanoseconds: int) -> None:
        """Wait for a submission, and raise `VkTimeout` if it takes longer than `nanoseconds`."""
        self._value[0] = ticket
        call("vkWaitSemaphores", self._device, self._wait, nanoseconds)

    def finished(self) -> int:
        call("vkGetSemaphoreCounterValue", self._device, self._semaphores[0], self._value)
        return int(self._value[0])
