"""The errors, warnings and crashes that an MLIR tool prints among its dumps."""

import re
from collections.abc import Iterator
from typing import Literal, cast

from msgspec import Struct

from irscope.ir.skeleton.locations import positions
from irscope.support.origin import Origin, Origins

Severity = Literal["error", "warning", "note", "remark"]

MAX_LINE_LENGTH = 2000
MAX_NOTES = 6
_DIAGNOSTIC = re.compile(
    r"(?:(?P<file>[^\s\"].{0,1000}?):(?P<line>\d{1,9})(?::(?P<column>\d{1,9}))?: "
    r"|loc\((?P<loc>.*?)\): |[\w-]+: )?(?P<severity>error|warning|note|remark): (?P<message>.*)"
)
_LOCATED = re.compile(r"loc\((?P<loc>.*?)\): (?P<message>.*)")
_CRASH = re.compile(
    r"LLVM ERROR: |.*Assertion .* failed|UNREACHABLE executed|(?:PLEASE submit|Please report) "
    r"|Segmentation fault|Stack dump|terminate called"
)
_QUOTED_OP = re.compile(rb"note: see current operation: *\r?\n(\S[^\n]*+\n(?:[ ^}][^\n]*+\n?)++)")
_CHATTER = ("see current operation", "called from")


class Message(Struct):
    severity: Severity
    lines: list[str]
    """The message, then the source line that it quotes, and its notes."""
    origins: Origins = ()


def read_messages(text: str) -> Iterator[Message]:
    current: Message | None = None
    lines = [line[:MAX_LINE_LENGTH].rstrip() for line in text.split("\n")]
    crashed = False
    for number, line in enumerate(lines):
        if match := _DIAGNOSTIC.match(line):
            message, origins = _place(match)
            if match["severity"] == "note" and current:
                # An error inside an inlined call may have no place but its caller's.
                current.origins = current.origins or origins
                shows_op = message.startswith(_CHATTER[0]) and "({" not in message
                wanted = not message.startswith(_CHATTER) or (shows_op and message[-1] != ":")
                if wanted and len(current.lines) < MAX_NOTES:
                    current.lines.append(message)
                continue
            if current:
                yield current
            current = Message(cast(Severity, match["severity"]), [message], origins)
            if [caret.strip() for caret in lines[number + 2 : number + 3]] == ["^"]:
                current.lines.append(f"the source line: {lines[number + 1].strip()}")
        elif not crashed and _CRASH.match(line):
            crashed = True
            if current:
                yield current
            cause = "" if line.lower().startswith(("please", "stack dump")) else f": {line}"
            current = Message("error", [f"the compiler crashed{cause}"])
    if current:
        yield current


def quoted_ops(data: bytes) -> Iterator[tuple[int, int]]:
    """Where the ops with regions that diagnostics quote start and end."""
    for match in _QUOTED_OP.finditer(data):
        yield match.span(1)


def _place(match: re.Match[str]) -> tuple[str, Origins]:
    message, location = match["message"], match["loc"]
    if inner := _LOCATED.match(message):
        message, location = inner["message"], inner["loc"]
    if match["file"] and int(match["line"]):
        return message, (Origin(match["file"], int(match["line"]), int(match["column"] or 0)),)
    return message, positions(location or "")
