"""A file's bytes as text to parse, with its weights set aside so that they are never copied."""

import bisect
import codecs
import mmap
import re
from functools import cached_property

from irscope.support.errors import UsageError

Bytes = bytes | mmap.mmap

BLOB_MARK = "0x@"
"""A long hex string is parsed as this and its index in `Source.blobs`."""

_LONG_HEX = re.compile(rb'"0x[0-9A-Fa-f]{256}')


class Source:
    def __init__(self, data: Bytes | str, path: str) -> None:
        self.path = path
        self.data = data.encode() if isinstance(data, str) else data
        self.blobs: list[tuple[int, int]] = []
        """Where each one's digits start and stop in `data`."""
        if self.data[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
            self.data = self._decode(self.data[:], "utf-16").encode()
        self.text = self._decode(self._without_blobs(), "utf-8-sig")

    def _without_blobs(self) -> bytes:
        pieces, position = [], 0
        while match := _LONG_HEX.search(self.data, position):
            stop = self.data.find(b'"', match.end())
            if stop < 0:
                break
            pieces.append(self.data[position : match.start() + 1])
            pieces.append(f"{BLOB_MARK}{len(self.blobs)}".encode())
            self.blobs.append((match.start() + 3, stop))
            self.release(match.start(), stop)
            position = stop
        return b"".join([*pieces, self.data[position:]])

    def release(self, start: int, stop: int) -> None:
        """Let go of mapped pages that have been read, which would else count as our memory."""
        if isinstance(self.data, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
            first = start - start % mmap.PAGESIZE
            self.data.madvise(mmap.MADV_DONTNEED, first, stop - first)

    def _decode(self, data: bytes, encoding: str) -> str:
        try:
            return data.decode(encoding)
        except UnicodeDecodeError as error:
            line = data.count(b"\n", 0, error.start) + 1
            raise UsageError(
                f"{self.path}:{line}: this line is not {encoding.split('-sig')[0].upper()} text",
                hint="save the file as UTF-8",
            ) from None

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(match.end() for match in re.finditer("\n", self.text))]

    def line_and_column(self, position: int) -> tuple[int, int]:
        line = bisect.bisect_right(self._line_starts, position)
        return line, position - self._line_starts[line - 1] + 1
