"""From a file as people keep it to its plain content. The file itself is never changed."""

import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterable
from functools import lru_cache, partial
from pathlib import Path
from typing import IO

import webencodings
from xopen import xopen

from irscope.inputs.line_repairs import repairs_for
from irscope.support.mapping import find, map_text
from irscope.support.text import format_bytes

MAX_UNPACKED_BYTES = 64 << 30
HEAD_BYTES = 1 << 20
"""How much of a file decides what it is."""

_SPARE_DISK_BYTES = 64 << 20
_PROTOBUF = b"\x08"
"""Begins an ONNX model, whose first pages may hold nothing else that text would not."""
_MAX_LAYERS = 3
_STARTS_AS_IR = re.compile(rb'(?:\s++|//[^\n]*+)*+(?:module\b|[#!]\w+ = |"?\w+\.\w+[ "])')
_LOG_MARKS = (b"IR Dump ", b"+00000000] ")


def plain_file(name: str, folder: Path) -> Path:
    """Return the file itself if it is plain already, and else a plain copy in `folder`."""
    path = Path(name)
    if name == "-":
        path = write_copy(_blocks(sys.stdin.buffer), folder)
    elif not path.is_file():
        with path.open("rb") as pipe:
            path = write_copy(_blocks(pipe), folder)
    for _ in range(_MAX_LAYERS):
        path = _decompressed(path, folder)
    path = _as_utf8(path, folder)
    head = head_of(path)
    if b"\0" in head[:4096] or head.startswith(_PROTOBUF):
        return path
    return _with_clean_lines(path, folder)


def head_of(path: Path, size: int = HEAD_BYTES) -> bytes:
    with path.open("rb") as file:
        return file.read(size)


def read_sample(path: Path) -> bytes:
    """Return 1 MiB for format detection. If build output comes first, start where the log does."""
    head = head_of(path)
    if len(head) < HEAD_BYTES or b"\0" in head[:4096] or any(mark in head for mark in _LOG_MARKS):
        return head
    if _STARTS_AS_IR.match(head):
        return head
    status = path.stat()
    return _later_log(path, (status.st_size, status.st_mtime_ns)) or head


@lru_cache(1)
def _later_log(path: Path, _version: tuple[int, int]) -> bytes | None:
    """Return the start of a log that follows other text. It may take a search of the whole file."""
    data = map_text(path)
    for mark in _LOG_MARKS:
        if (found := find(data, mark, 0, len(data))) >= 0:
            start = data.rfind(b"\n", found - 1000, found) + 1 or found - 1000
            return data[start : start + HEAD_BYTES]
    return None


def write_copy(blocks: Iterable[bytes], folder: Path) -> Path:
    """Return a file of the blocks. Each has a new name, since an earlier one may be mapped."""
    room = shutil.disk_usage(folder).free - _SPARE_DISK_BYTES
    with tempfile.NamedTemporaryFile(dir=folder, prefix="input-", delete=False) as file:
        for block in blocks:
            if (size := file.tell() + len(block)) > MAX_UNPACKED_BYTES:
                raise OSError(f"it unpacks to more than {format_bytes(MAX_UNPACKED_BYTES)}")
            if size > max(room, HEAD_BYTES):
                raise OSError(f"{folder.parent} has no room to unpack it; set TMPDIR")
            file.write(block)
    return Path(file.name)


def _decompressed(path: Path, folder: Path) -> Path:
    # Opened by its descriptor, the file has no suffix for xopen to trust over its content.
    with open(os.open(path, os.O_RDONLY), "rb") as file, xopen(file, "rb", threads=0) as content:
        return path if content is file else write_copy(_unpacked_blocks(content), folder)


def _unpacked_blocks(content: IO[bytes]) -> Iterable[bytes]:
    try:
        yield from _blocks(content)
    except Exception as error:  # Each of xopen's codecs has errors of its own.
        raise OSError(f"it cannot be unpacked: {error}") from error


def _as_utf8(path: Path, folder: Path) -> Path:
    """Decode a file that has a byte-order mark. Any other is left as it is."""
    unmarked = webencodings.lookup("x-user-defined")
    with path.open("rb") as file:
        text, encoding = webencodings.iter_decode(_blocks(file), unmarked)
        return path if encoding is unmarked else write_copy(map(str.encode, text), folder)


def _with_clean_lines(path: Path, folder: Path) -> Path:
    head = head_of(path)
    if b"\r" in head and b"\n" not in head:
        with path.open("rb") as file:
            path = write_copy((block.replace(b"\r", b"\n") for block in _blocks(file)), folder)
    repairs = repairs_for(read_sample(path), is_whole=len(head) < HEAD_BYTES)
    if not repairs:
        return path
    with path.open("rb") as file:
        batches: Iterable[bytes] = (block + file.readline() for block in _blocks(file))
        for repair in repairs:
            batches = map(repair, batches)
        return write_copy(batches, folder)


def _blocks(file: IO[bytes]) -> Iterable[bytes]:
    return iter(partial(file.read, HEAD_BYTES), b"")
