"""Host memory for buffers and for code."""

import contextlib
import ctypes
import mmap
from bisect import insort
from collections.abc import Iterable

import numpy as np

from irscope.support.mapping import NO_RESERVE
from irscope.support.text import exact_bytes
from irscope.vm.status import Status, Trap

ALIGNMENT = 64
_HUGE_PAGE = 2 << 20
_SPARE_BYTES = 1 << 29

LIBC = ctypes.CDLL(None, use_errno=True)


class Block:
    """Memory with an address. It is unmapped when the last view of it goes."""

    def __init__(self, view: memoryview) -> None:
        self.view = view
        self.address: int = np.frombuffer(view, np.uint8).ctypes.data

    def drop_pages(self) -> None:
        address, length = ctypes.c_void_p(self.address), ctypes.c_size_t(len(self.view))
        LIBC.madvise(address, length, mmap.MADV_DONTNEED)

    def protect(self, ranges: Iterable[tuple[int, int, int]]) -> None:
        """Give each range of whole pages its `mmap.PROT_` flags."""
        for start, length, flags in ranges:
            if LIBC.mprotect(ctypes.c_void_p(self.address + start), ctypes.c_size_t(length), flags):
                message = f"this system does not let code be loaded (errno {ctypes.get_errno()})"
                raise Trap(Status.PERMISSION_DENIED, message)


def map_block(size: int, spare: int = 0) -> Block:
    """Map a block of zeros, which take no memory until they are touched."""
    try:
        flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | NO_RESERVE
        mapping = mmap.mmap(-1, max(size + spare, 1), flags)
    except (OSError, OverflowError):
        raise Trap(
            Status.RESOURCE_EXHAUSTED,
            f"cannot allocate {exact_bytes(size)} on cpu: the system refuses",
            rule="allocation-over-limit",
            size=size,
            limit=None,
        ) from None
    if size >= _HUGE_PAGE and hasattr(mmap, "MADV_HUGEPAGE"):
        with contextlib.suppress(OSError):  # only advice
            mapping.madvise(mmap.MADV_HUGEPAGE)
    return Block(memoryview(mapping))


class BlockPool:
    """Keeps freed blocks of any size, so that calling a model again takes no page faults.

    It is trimmed only before it maps more, so it adds at most `_SPARE_BYTES` to the peak.
    """

    def __init__(self) -> None:
        self._free: dict[int, list[Block]] = {}
        self._bytes = 0

    def take(self, wanted: int) -> Block:
        # Kernels may read a vector's worth past the end. Sizes are rounded up by at most an eighth.
        size = wanted + ALIGNMENT
        size += -size % max(mmap.PAGESIZE, 1 << max(size.bit_length() - 4, 0))
        if self._free.get(size):
            self._bytes -= size
            return self._free[size].pop()
        self.trim(_SPARE_BYTES)
        return map_block(wanted, size - wanted)

    def give_back(self, block: Block) -> None:
        # They are taken in the order of their addresses, so that a loop or a repeated call binds
        # the same memory in the same places, and its prepared commands serve again.
        insort(self._free.setdefault(len(block.view), []), block, key=lambda each: -each.address)
        self._bytes += len(block.view)

    def trim(self, limit: int) -> None:
        """Drop the sizes that were first asked for, until at most `limit` bytes are spare."""
        while self._bytes > limit:
            for block in self._free.pop(next(iter(self._free))):
                self._bytes -= len(block.view)
                block.drop_pages()  # A cached batch may still name the block.
