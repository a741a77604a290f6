"""Finds the IR in a bug report that is written in Markdown."""

import re

_FENCE = re.compile(rb" {0,3}(?:```|~~~)")
_IR = re.compile(rb"\bfunc\b[^\n]*@|\bmodule\b[^\n]*\{|^[#!]\w+ = |IR Dump|\+[0-9A-F]{8}\]")


def fenced_ir(text: bytes) -> bytes | None:
    """Return the fenced blocks that hold IR, on the lines where they were, or None if none does."""
    lines = text.split(b"\n")
    fences = [number for number, line in enumerate(lines) if _FENCE.match(line)]
    kept = [b""] * len(lines)
    for first, last in zip(fences[::2], [*fences[1::2], len(lines)]):
        if any(_IR.search(line[:1000]) for line in lines[first + 1 : last]):
            separator = b"// -----" if any(kept) else b""
            kept[first:last] = [separator, *lines[first + 1 : last]]
    return b"\n".join(kept) if any(kept) else None
