"""MLIR's crash reproducer: the IR that a failed pipeline was given, and that pipeline."""

import re
from typing import NamedTuple

from irscope.support.mapping import Text, find

MAX_ALIAS_BYTES = 1 << 20
_PIPELINE = re.compile(rb'mlir_reproducer: \{\s*pipeline: "([^\n]*)"')
_MODULE = (b"\nmodule ", b'\n"builtin.module"(')
_ALIAS = re.compile(rb"[#!][\w.]+ = ")
_FAILED_PASS = re.compile(r"Pipeline failed while executing \[?`(?:[^`]*::)?([^`]+)` on ")
_PASS = re.compile(r"([\w.-]++)(?!\()")
_OPTIONS = re.compile(r"\{[^{}]*\}")


class Reproducer(NamedTuple):
    start: int
    end: int
    """These two bound its IR, with the resource that holds the pipeline."""
    pipeline: tuple[str, ...]
    """The names of its passes."""


def reproducer_in(data: Text) -> Reproducer | None:
    mark = find(data, b"mlir_reproducer: {", 0, len(data))
    if mark < 0 or (pipeline := _PIPELINE.match(data, mark)) is None:
        return None
    start = max(data.rfind(opening, 0, mark) for opening in _MODULE) + 1
    while start:
        line = data.rfind(b"\n", max(0, start - MAX_ALIAS_BYTES), start - 1) + 1
        if not _ALIAS.match(data, line):
            break
        start = line
    end = data.find(b"#-}", mark)
    passes = tuple(_PASS.findall(_OPTIONS.sub("", pipeline[1].decode(errors="replace"))))
    return Reproducer(start, len(data) if end < 0 else end + len(b"#-}"), passes)


def failed_pass(line: str) -> str | None:
    """Return the pass that a reproducer's note names."""
    match = _FAILED_PASS.search(line)
    return match[1] if match else None
