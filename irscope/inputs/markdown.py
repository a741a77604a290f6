"""Finds the IR in a bug report that is written in Markdown."""

import re

from irscope.importers.formats.terminal import shows_failure

_FENCE = re.compile(rb" {0,3}(?:```|~~~)")
_IR = re.compile(rb"\bfunc\b[^\n]*@|\bmodule\b[^\n]*\{|^[#!]\w+ = ")
_LOG = re.compile(rb"IR Dump|\+[0-9A-F]{8}\]")


def fenced_ir(text: bytes) -> bytes | None:
    """Return the fenced blocks that hold IR, on the lines where they were, or None if none does."""
    lines = text.split(b"\n")
    fences = [number for number, line in enumerate(lines) if _FENCE.match(line)]
    kept = [b""] * len(lines)
    for first, last in zip(fences[::2], [*fences[1::2], len(lines)]):
        if _holds_ir(lines[first + 1 : last]):
            separator = b"// -----" if any(kept) else b""
            kept[first:last] = [separator, *lines[first + 1 : last]]
    return b"\n".join(kept) if any(kept) else None


def _holds_ir(lines: list[bytes]) -> bool:
    """Return True for a program or a log, but not for an error that only quotes some IR."""
    if any(_LOG.search(line[:1000]) for line in lines):
        return True
    return any(_IR.search(line[:1000]) for line in lines) and not shows_failure(b"\n".join(lines))
