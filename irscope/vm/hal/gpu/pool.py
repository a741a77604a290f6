"""Reuse freed device memory, since a driver's allocator is slow and stalls the queue."""

from collections import defaultdict
from collections.abc import Callable
from typing import Generic, TypeVar

from msgspec import Struct

Handle = TypeVar("Handle")

GRANULE = 16  # so that the word or vector that holds a tensor's last element can be read whole
SPARE_BYTES = 64 << 20


class OutOfMemory(Exception):
    """The driver has no room for an allocation."""


class Block(Struct, Generic[Handle], eq=False):
    handle: Handle
    size: int
    serial: int
    last_use: int = 0
    """For a free block, the ticket of the last submission that may touch it."""


class Pool(Generic[Handle]):
    """Blocks by exact size.

    The queue runs in order, so later work can have a freed block at once. Only the driver must not
    get it back before the work that used it has finished.
    """

    def __init__(
        self,
        acquire: Callable[[int], Handle],
        release: Callable[[Handle], None],
        wait: Callable[[int], None],
    ) -> None:
        self._acquire, self._release, self._wait = acquire, release, wait
        self._blocks: set[Block[Handle]] = set()
        self._free: dict[int, list[Block[Handle]]] = defaultdict(list)
        self._serial = 0
        self._held_bytes = 0
        self._peak_bytes = 0
        self.live_bytes = 0

    def allocate(self, size: int) -> Block[Handle]:
        size = max(size + -size % GRANULE, GRANULE)
        if candidates := self._free.get(size):
            # Always the oldest, so that a repeated call binds the same memory in the same places
            # and can reuse its recorded commands.
            block = min(candidates, key=lambda candidate: candidate.serial)
            candidates.remove(block)
        else:
            block = self._grow(size)
        self.live_bytes += size
        self._peak_bytes = max(self._peak_bytes, self.live_bytes)
        return block

    def free(self, block: Block[Handle], last_use: int) -> None:
        if block in self._blocks:
            block.last_use = last_use
            self.live_bytes -= block.size
            self._free[block.size].append(block)

    def close(self) -> None:
        """Release every block. The queue must be idle."""
        while self._blocks:
            self._release(self._blocks.pop().handle)
        self._free.clear()

    def _grow(self, size: int) -> Block[Handle]:
        # Dynamic shapes ask for ever new sizes, whose blocks would otherwise pile up.
        if self._held_bytes - self.live_bytes > self._peak_bytes + SPARE_BYTES:
            self._trim()
        try:
            handle = self._acquire(size)
        except OutOfMemory:
            self._trim()
            handle = self._acquire(size)
        self._serial += 1
        self._held_bytes += size
        block = Block(handle, size, self._serial)
        self._blocks.add(block)
        return block

    def _trim(self) -> None:
        while self._free:
            for block in self._free.popitem()[1]:
                self._wait(block.last_use)
                self._blocks.remove(block)
                self._held_bytes -= block.size
                self._release(block.handle)
