"""Aligns the lines of two versions of a program, so that their origins can be matched."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING

from msgspec.structs import replace
from rapidfuzz.distance import Levenshtein

if TYPE_CHECKING:
    from irscope.triage.numerics.traces import Trace

_NAMES = re.compile(r"\s+|[%#][\w$.#-]+|\bloc\(.*")
MIN_SHARED = 0.5


def line_map(theirs: str, ours: str) -> dict[int, int]:
    """Map their lines to ours. The map is empty unless they are versions of one text."""
    old, new = ([_NAMES.sub("", line) for line in text.split("\n")] for text in (theirs, ours))
    lines, shared = {}, 0
    for edit in Levenshtein.opcodes(old, new):
        tag, start, stop, other = edit.tag, edit.src_start, edit.src_end, edit.dest_start
        if tag in ("equal", "replace"):
            lines.update({line + 1: line - start + other + 1 for line in range(start, stop)})
        if tag == "equal":
            shared += sum(map(len, old[start:stop]))
    is_alike = len(old) == len(new) or shared >= MIN_SHARED * sum(map(len, old))
    return lines if is_alike else {}


def on_our_lines(trace: "Trace", lines: Mapping[int, int], file: str) -> "Trace":
    values = [
        replace(
            value,
            origins=tuple(
                each._replace(file=file, line=lines[each.line])
                for each in value.origins
                if each.line in lines
            ),
        )
        for value in trace.values
    ]
    return replace(trace, values=values)
