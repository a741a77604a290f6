"""Takes off the lines of a text what a terminal, a CI service or a web page put on them."""

import re
from collections.abc import Callable
from functools import partial

Repair = Callable[[bytes], bytes]
"""Takes whole lines and returns as many, so that line numbers stay."""

# GitHub Actions (with the job and the step if from `gh run view`), GitLab, Jenkins, `ts`, Docker.
_JOB_AND_STEP = rb"(?:[^\t\n]{1,200}+\t[^\t\n]{1,200}+\t)?"
_TIME = (
    rb"\[?(?:\d{4}-\d\d-\d\d[T ]|[A-Z][a-z]{2} [ \d]\d )?\d\d:\d\d:\d\d(?:[.,]\d+)?"
    rb"(?:Z|[+-]\d\d:?\d\d)?\]?(?: \d\d[OE]\+?)?(?: |(?=\r?$))"
)
_NO_BREAK_SPACE = "\N{NO-BREAK SPACE}".encode()
_STRING_OR_SPACE = re.compile(rb'("(?:[^"\\\n]++|\\.)*+")|' + _NO_BREAK_SPACE)
_COLOUR = re.compile(rb"\x1b\[[0-9;]*m")
_PREFIXED_HEADER = re.compile(
    rb"^([^\n]{1,200}?)(?:// -----// |(?://|;|#) \*\*\* )IR Dump .*\n", re.MULTILINE
)


def repairs_for(sample: bytes, *, is_whole: bool) -> list[Repair]:
    """Return only the repairs that the sample needs, since any costs a copy of the file."""
    repairs: list[Repair] = []
    if 0 < sample.count(b"\r\n") < sample.count(b"\n"):
        repairs.append(lambda text: text.replace(b"\r\n", b"\n"))
    # The importers read a long log with its colours, and need no copy.
    if is_whole and _COLOUR.search(sample):
        repairs.append(partial(_COLOUR.sub, b""))
    if _is_stamped(sample):
        repairs.append(_without_stamps)
        sample = _without_stamps(sample)
    if prefix := _prefix_of_dumps(sample):
        repairs.append(partial(_without_prefix, prefix))
    if _NO_BREAK_SPACE in sample:
        repairs.append(partial(_STRING_OR_SPACE.sub, lambda match: match[1] or b" "))
    return repairs


def _without_prefix(pattern: bytes, lines: bytes) -> bytes:
    """Strip each line's prefix. A search finds a line feed far sooner than it finds `^`."""
    return re.sub(b"(?m)\n" + pattern, b"\n", b"\n" + lines)[1:]


def _without_stamps(lines: bytes) -> bytes:
    return _without_prefix(_JOB_AND_STEP + _TIME if b"\t" in lines else _TIME, lines)


def _is_stamped(sample: bytes) -> bool:
    lines = [line for line in sample[: 1 << 16].splitlines()[:100] if line.strip()]
    return 2 * sum(_without_stamps(line) != line for line in lines) > len(lines)


def _prefix_of_dumps(sample: bytes) -> bytes | None:
    """Return a pattern for what Docker, CTest or a quotation put before each line of a dump."""
    sample = _COLOUR.sub(b"", sample)
    starts = (sample.rfind(b"\n", 0, mark.start()) + 1 for mark in re.finditer(b"IR Dump ", sample))
    header = next(filter(None, (_PREFIXED_HEADER.match(sample, start) for start in starts)), None)
    if header is None:
        return None
    words = header[1].rstrip()
    pattern = re.sub(rb"\d+", rb"\\d+", re.escape(words))
    prefix = pattern + b"[ \t]{0,%d}" % (len(header[1]) - len(words))
    return prefix if re.compile(prefix).match(sample, header.end()) else None
