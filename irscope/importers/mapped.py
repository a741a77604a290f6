"""Searching and hashing a file of any size at the speed of memory, while holding little of it."""

import mmap
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import stringzilla

_WINDOW = 16 << 20
"""The most that is read before the pages behind are given back."""


class MappedFile:
    """Python's own `find` and `crc32` are seven times slower, which a 1 GB log would feel."""

    def __init__(self, data: mmap.mmap, view: memoryview) -> None:
        self.data, self._text = data, stringzilla.Str(view)
        self._touched = 0

    def find(self, needle: bytes, start: int, stop: int) -> int:
        found = next(self.find_all(needle, start, stop), -1)
        self._count(max(found - start, 0))
        return found

    def find_all(self, needle: bytes, start: int, stop: int) -> Iterator[int]:
        find = self._text.find
        for first in range(start, stop, _WINDOW):
            end = min(stop, first + _WINDOW + len(needle) - 1)
            found = find(needle, first, end)
            while found >= 0:
                yield found
                found = find(needle, found + 1, end)
            self._count(end - first)

    def digest(self, start: int, stop: int) -> int:
        """Of text that was just searched, and whose pages are therefore accounted for."""
        if stop - start <= _WINDOW:
            return stringzilla.hash(self._text[start:stop])  # type: ignore[no-any-return]
        digest = 0
        for piece in range(start, stop, _WINDOW):
            end = min(stop, piece + _WINDOW)
            digest = stringzilla.hash(self._text[piece:end], digest)
            self._count(end - piece)
        return digest

    def _count(self, size: int) -> None:
        self._touched += size
        if self._touched > _WINDOW:
            self._touched = 0
            self.data.madvise(mmap.MADV_DONTNEED)


@contextmanager
def mapped(path: Path) -> Iterator[MappedFile]:
    """The file may not be empty."""
    with (
        path.open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
        memoryview(data) as view,
    ):
        yield MappedFile(data, view)
