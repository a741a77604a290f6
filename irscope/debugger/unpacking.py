"""From a file as people keep it to its plain content. The file itself is never changed."""

import codecs
import gzip
import lzma
import mmap
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import IO, Any

import zstandard

from irscope.text import format_bytes

MAX_UNPACKED_BYTES = 64 << 30
HEAD_BYTES = 1 << 20
"""How much of a file decides what it is."""

READ_ERRORS = (OSError, EOFError, lzma.LZMAError, zlib.error, zstandard.ZstdError)

_SPARE_DISK_BYTES = 64 << 20
_PROTOBUF = b"\x08"
"""Begins an ONNX model, whose first pages may hold nothing else that text would not."""
_MOST_LAYERS = 3
_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Iterable[bytes]]] = {
    b"\x1f\x8b": lambda file: _blocks(gzip.GzipFile(fileobj=file)),
    b"\xfd7zXZ\0": lambda file: _blocks(lzma.LZMAFile(file)),  # noqa: SIM115
    b"\x28\xb5\x2f\xfd": lambda file: _zstd_blocks(file),
}
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
# GitHub Actions (with the job and the step if from `gh run view`), GitLab, Jenkins, `ts`, Docker.
_JOB_AND_STEP = rb"(?:[^\t\n]{1,200}+\t[^\t\n]{1,200}+\t)?"
_TIME = (
    rb"\[?(?:\d{4}-\d\d-\d\d[T ]|[A-Z][a-z]{2} [ \d]\d )?\d\d:\d\d:\d\d(?:[.,]\d+)?"
    rb"(?:Z|[+-]\d\d:?\d\d)?\]?(?: \d\d[OE]\+?)?(?: |(?=\r?$))"
)
_NO_BREAK_SPACE = "\N{NO-BREAK SPACE}".encode()
_STRING_OR_SPACE = re.compile(rb'("(?:[^"\\\n]++|\\.)*+")|' + _NO_BREAK_SPACE)
_COLOUR = re.compile(rb"\x1b\[[0-9;]*m")
_FENCE = re.compile(rb" {0,3}(?:```|~~~)")
_STARTS_AS_IR = re.compile(rb'(?:\s++|//[^\n]*+)*+(?:module\b|[#!]\w+ = |"?\w+\.\w+[ "])')
_LOG_MARKS = (b"IR Dump ", b"+00000000] ")
_PREFIXED_HEADER = re.compile(rb"^([^\n]{1,200}?)// (?:-----// |\*\*\* )IR Dump .*\n", re.MULTILINE)
_IR = re.compile(rb"\bfunc\b[^\n]*@|\bmodule\b[^\n]*\{|^[#!]\w+ = |IR Dump|\+[0-9A-F]{8}\]")


def plain_file(name: str, folder: Path) -> Path:
    """The file itself if it is plain already, and else a copy in `folder`."""
    path = Path(name)
    if name == "-":
        path = write_copy(_blocks(sys.stdin.buffer), folder)
    elif not path.is_file():
        with path.open("rb") as pipe:
            path = write_copy(_blocks(pipe), folder)
    for _ in range(_MOST_LAYERS):
        if decompress := _by_start(path, _DECOMPRESSORS):
            with path.open("rb") as file:
                path = write_copy(decompress(file), folder)
    if encoding := _by_start(path, _BYTE_ORDER_MARKS):
        with path.open(encoding=encoding, errors="replace") as text:
            blocks = iter(partial(text.read, HEAD_BYTES), "")
            path = write_copy(map(str.encode, blocks), folder)
    if b"\0" in (head := head_of(path))[:4096] or head.startswith(_PROTOBUF):
        return path
    if b"\r" in head and b"\n" not in head:
        with path.open("rb") as file:
            path = write_copy((block.replace(b"\r", b"\n") for block in _blocks(file)), folder)
    if repairs := _repairs_for(telling_part(path)):
        with path.open("rb") as file:
            batches: Iterable[bytes] = (block + file.readline() for block in _blocks(file))
            for repair in repairs:
                batches = map(repair, batches)
            path = write_copy(batches, folder)
    return _unfenced(path, folder)


def head_of(path: Path, size: int = HEAD_BYTES) -> bytes:
    with path.open("rb") as file:
        return file.read(size)


def telling_part(path: Path) -> bytes:
    """The head of a file; or, of a log that begins with much else, where its dumps or steps do."""
    head = head_of(path)
    if len(head) < HEAD_BYTES or b"\0" in head[:4096] or any(mark in head for mark in _LOG_MARKS):
        return head
    if _STARTS_AS_IR.match(head):
        return head
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        for mark in _LOG_MARKS:
            if (found := data.find(mark)) >= 0:
                start = data.rfind(b"\n", found - 1000, found) + 1 or found - 1000
                return data[start : start + HEAD_BYTES]
    return head


def write_copy(blocks: Iterable[bytes], folder: Path) -> Path:
    """Under a new name each time, since an earlier copy may still be mapped."""
    room = shutil.disk_usage(folder).free - _SPARE_DISK_BYTES
    with tempfile.NamedTemporaryFile(dir=folder, prefix="input-", delete=False) as file:
        for block in blocks:
            if (size := file.tell() + len(block)) > MAX_UNPACKED_BYTES:
                raise OSError(f"it unpacks to more than {format_bytes(MAX_UNPACKED_BYTES)}")
            if size > max(room, HEAD_BYTES):
                raise OSError(f"{folder.parent} has no room to unpack it; set TMPDIR")
            file.write(block)
    return Path(file.name)


def _blocks(file: IO[bytes] | gzip.GzipFile | lzma.LZMAFile) -> Iterable[bytes]:
    return iter(partial(file.read, HEAD_BYTES), b"")


def _zstd_blocks(file: IO[bytes]) -> Iterable[bytes]:
    """The library's own reader takes a file that is cut short for a whole one."""
    decompressor = zstandard.ZstdDecompressor()
    frame = decompressor.decompressobj()
    # Small bites, since each can grow 30,000-fold.
    for data in iter(partial(file.read, 1024), b""):
        while data:
            frame = decompressor.decompressobj() if frame.eof else frame
            yield frame.decompress(data)
            data = frame.unused_data if frame.eof else b""
    if not frame.eof:
        raise EOFError("the compressed file is cut short")


def _by_start(path: Path, table: dict[bytes, Any]) -> Any:
    start = head_of(path, 8)
    return next((value for magic, value in table.items() if start.startswith(magic)), None)


def _repairs_for(head: bytes) -> list[Callable[[bytes], bytes]]:
    """Only what the head shows a need for, since any repair costs a copy of the file."""
    repairs: list[Callable[[bytes], bytes]] = []
    if b"\r" in head and 0 < head.count(b"\r\n") < head.count(b"\n"):
        repairs.append(lambda text: text.replace(b"\r\n", b"\n"))
    # The importers read a long log with its colours, and need no copy.
    if len(head) < HEAD_BYTES and _COLOUR.search(head):
        repairs.append(partial(_COLOUR.sub, b""))
    if _is_stamped(head):
        repairs.append(_without_stamps)
        head = _without_stamps(head)
    if prefix := _prefix_of_dumps(head):
        repairs.append(partial(_without_prefix, prefix))
    if _NO_BREAK_SPACE in head:
        repairs.append(partial(_STRING_OR_SPACE.sub, lambda match: match[1] or b" "))
    return repairs


def _without_prefix(pattern: bytes, lines: bytes) -> bytes:
    """A search skips quickly to a line feed, where it would try `^` at every byte."""
    return re.sub(b"(?m)\n" + pattern, b"\n", b"\n" + lines)[1:]


def _without_stamps(lines: bytes) -> bytes:
    return _without_prefix(_JOB_AND_STEP * (b"\t" in lines) + _TIME, lines)


def _is_stamped(head: bytes) -> bool:
    lines = [line for line in head[: 1 << 16].splitlines()[:100] if line.strip()]
    return 2 * sum(_without_stamps(line) != line for line in lines) > len(lines)


def _prefix_of_dumps(head: bytes) -> bytes | None:
    """What Docker, CTest, pytest or a quotation put before a header and the IR below it alike."""
    head = _COLOUR.sub(b"", head)
    starts = (head.rfind(b"\n", 0, mark.start()) + 1 for mark in re.finditer(b"IR Dump ", head))
    header = next(filter(None, (_PREFIXED_HEADER.match(head, start) for start in starts)), None)
    if header is None:
        return None
    words = header[1].rstrip()
    pattern = re.sub(rb"\d+", rb"\\d+", re.escape(words))
    prefix = pattern + b"[ \t]{0,%d}" % (len(header[1]) - len(words))
    return prefix if re.compile(prefix).match(head, header.end()) else None


def _unfenced(path: Path, folder: Path) -> Path:
    """Of Markdown, only the blocks that hold IR, on the lines where they were."""
    head = head_of(path)
    if len(head) == HEAD_BYTES or not (b"```" in head or b"~~~" in head):
        return path
    lines = head.split(b"\n")
    fences = [number for number, line in enumerate(lines) if _FENCE.match(line)]
    kept = [b""] * len(lines)
    for first, last in zip(fences[::2], [*fences[1::2], len(lines)]):
        if any(_IR.search(line[:1000]) for line in lines[first + 1 : last]):
            kept[first:last] = [b"// -----" * any(kept), *lines[first + 1 : last]]
    return write_copy([b"\n".join(kept)], folder) if any(kept) else path
