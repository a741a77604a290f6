"""The errors, warnings and crashes that an MLIR tool prints among its dumps."""

import re
from collections.abc import Iterator
from typing import Literal, cast

from msgspec import Struct

from irscope.importers.facts import ExceededLimit
from irscope.importers.formats.reproducers import failed_pass
from irscope.importers.formats.stack_dumps import announces_crash, read_crash
from irscope.ir.skeleton.elision import without_large_constants
from irscope.ir.skeleton.locations import positions
from irscope.support.origin import Origin, Origins

Severity = Literal["error", "warning", "note", "remark"]

MAX_LINE_LENGTH = 2000
MAX_NOTES = 6
_DIAGNOSTIC = re.compile(
    r"(?:(?P<file>[^\s\"].{0,1000}?):(?P<line>\d{1,9})(?::(?P<column>\d{1,9}))?: "
    r"|loc\((?P<loc>.*?)\): |(?:[\w.-]+: ){1,3}| )?"
    r"(?P<severity>error|warning|note|remark): (?P<message>.*)"
)
_LOCATED = re.compile(r'(?:loc\((?P<loc>.*?)\)|(?P<bare>"[^"]*":\d+:\d+)|unknown): (?P<message>.*)')
"""MLIR's Python bindings put the place after the severity."""
_SHARED_MEMORY = re.compile(
    r"(?:function '(?P<kernel>[^']*)' )?uses (?P<required>\d{1,19}) bytes of shared memory; exceed"
    r"(?:.* limit of (?P<limit>\d{1,19}))?"
)
_STACK = re.compile(r"stack allocation(?: limit of (?P<limit>\d{1,19}))?")
_QUOTED_OP = re.compile(rb"note: see current operation: *\r?\n(\S[^\n]*+\n(?:[ ^}][^\n]*+\n?)++)")


class Message(Struct):
    severity: Severity
    lines: list[str]
    """The message, then the source line that it quotes, and its notes."""
    origins: Origins = ()
    pass_name: str | None = None
    """The pass that a reproducer's note or a stack dump names."""
    is_crash: bool = False


def read_messages(text: str) -> Iterator[Message]:
    """Yield the diagnostics in a tool's output, without the weights that they may quote."""
    current: Message | None = None
    text = without_large_constants(text.encode(errors="replace")).decode(errors="replace")
    lines = [line[:MAX_LINE_LENGTH].rstrip() for line in text.split("\n")]
    crashed = False
    for number, line in enumerate(lines):
        if match := _DIAGNOSTIC.match(line):
            message, origins = _place(match)
            if match["severity"] == "note" and current:
                # An error inside an inlined call may have no place but its caller's.
                current.origins = current.origins or origins
                current.pass_name = current.pass_name or failed_pass(message)
                if _is_telling(message) and len(current.lines) < MAX_NOTES:
                    current.lines.append(message)
                continue
            if current:
                yield current
            current = Message(cast(Severity, match["severity"]), [message], origins)
            if [caret.strip() for caret in lines[number + 2 : number + 3]] == ["^"]:
                current.lines.append(f"the source line: {lines[number + 1].strip()}")
        elif not crashed and announces_crash(line):
            crashed = True
            if current:
                yield current
            crash = read_crash(lines[number:])
            current = Message("error", crash.lines, pass_name=crash.pass_name, is_crash=True)
    if current:
        yield current


def exceeded_limit(message: str) -> ExceededLimit | None:
    """Return the limit that one of IREE's errors says a kernel is over, if it says so."""
    headline = message.partition("\n")[0]
    if match := _SHARED_MEMORY.search(headline):
        limit = int(match["limit"]) if match["limit"] else None
        return ExceededLimit("shared", limit, match["kernel"], int(match["required"]))
    if match := _STACK.search(headline):
        return ExceededLimit("stack", int(match["limit"]) if match["limit"] else None, None)
    return None


def quoted_ops(data: bytes) -> Iterator[tuple[int, int]]:
    """Yield where the ops with regions that diagnostics quote start and end."""
    for match in _QUOTED_OP.finditer(data):
        yield match.span(1)


def _is_telling(note: str) -> bool:
    """Return False for a note that gives only a caller, or the start of an op with regions."""
    if note.startswith("see current operation"):
        return "({" not in note and not note.endswith(":")
    return not note.startswith("called from")


def _place(match: re.Match[str]) -> tuple[str, Origins]:
    message, location = match["message"], match["loc"]
    if inner := _LOCATED.match(message):
        message, location = inner["message"], inner["loc"] or inner["bare"]
    if match["file"] and int(match["line"]):
        # The name of a Python exception may come first.
        file = match["file"].rpartition(": ")[2]
        return message, (Origin(file, int(match["line"]), int(match["column"] or 0)),)
    return message, positions(location or "")
