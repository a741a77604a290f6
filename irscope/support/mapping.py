"""Files mapped into memory, so that weights are never read until a kernel touches them."""

import mmap
import os
import sys
from collections.abc import Iterator
from typing import cast

from irscope.support.errors import UsageError

Text = mmap.mmap | bytes

WINDOW_BYTES = 16 << 20
NO_RESERVE = 0x4000 if sys.platform == "linux" else 0
"""The flag that lets a private mapping be larger than the memory that could back it."""


def map_file(path: str | os.PathLike[str]) -> memoryview:
    """Read-only to Python, and copy-on-write to kernels: some of IREE's write to a constant."""
    try:
        with open(path, "rb") as file:
            if os.fstat(file.fileno()).st_size == 0:  # an empty file or a pipe
                return memoryview(file.read())
            try:
                mapping = mmap.mmap(file.fileno(), 0, mmap.MAP_PRIVATE | NO_RESERVE)
            except OSError:  # The system insists on backing it.
                mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            return memoryview(mapping).toreadonly()
    except OSError as error:
        raise UsageError(f"cannot read {os.fspath(path)}: {error.strerror}") from None


def map_text(path: str | os.PathLike[str]) -> Text:
    """Return a file's bytes, to be searched. The mapping ends with the last reference to it."""
    return cast(Text, map_file(path).obj)


def windows(data: Text, start: int, stop: int) -> Iterator[range]:
    """Yield a range of a mapped file in parts, and give back the pages of each once it is read.

    They would otherwise count as our memory, and a log may be larger than that.
    """
    for first in range(start, stop, WINDOW_BYTES):
        if first > start and isinstance(data, mmap.mmap):
            data.madvise(mmap.MADV_DONTNEED)
        yield range(first, min(stop, first + WINDOW_BYTES))


def find_all(data: Text, needle: bytes, start: int, stop: int) -> Iterator[int]:
    """Yield each position of `needle` in a range of a mapped file, while holding little of it."""
    for window in windows(data, start, stop):
        end = min(stop, window.stop + len(needle) - 1)
        found = data.find(needle, window.start, end)
        while found >= 0:
            yield found
            found = data.find(needle, found + 1, end)


def find(data: Text, needle: bytes, start: int, stop: int) -> int:
    return next(find_all(data, needle, start, stop), -1)
