"""Finding the IR dumps in the log of an MLIR tool, at about the speed of reading it."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from irscope.importers.formats import llvm_dumps
from irscope.importers.formats.mlir_scopes import REST_OF_ALIAS, Scopes
from irscope.support.mapping import WINDOW_BYTES, Text, find, windows
from irscope.support.text import COLOUR, natural_order


class Header(NamedTuple):
    name: str
    """The pass's flag; logs from before 2022 give only its class."""
    before: int
    failed: int
    """These two are 0 or 1, which SQLite takes much faster than a bool."""


Dump = tuple[Header, tuple[str, ...], int, int, int]
"""With its scope, and the digest, the offset and the length of its text."""

MARK = b"IR Dump "

MAX_HEADER_LENGTH = 100_000
MAX_OPENING_LENGTH = 64
"""What comes before the mark in a header, with any colour codes."""
MAX_GAP_LENGTH = 4
"""Of the blank lines between two dumps."""
MAX_DIAGNOSTICS_LENGTH = 1 << 20
"""What is kept of the text between two dumps: its start and its end."""
_HEADER = re.compile(
    rb"(?:// -----// |(?:// )?\*\*\* )IR Dump (?P<when>Before|After) (?P<title>.+?)"
    rb"(?P<failed> Failed)?(?:: (?P<flag>[\w.-]+)(?:\{.*\})?| \((?P<old_flag>[\w.-]*)\))?"
    rb"(?P<late_failed> Failed)?(?: \('[^']+' operation(?:: @(?P<symbol>.*))?\))?"
    rb" (?://----- //|\*\*\*)"
)
_STEP_HEADER = re.compile(rb"// -----// (?P<owner>\w+) internal IR Dump After: (?P<step>\w+)")
"""Triton's pipeliner and warp specializer dump the IR between their own steps."""
_COUNTERS = re.compile(r"[0-9]+_")
_USUAL_END = re.compile(rb"(?:\n\}|#-\}|[^(]\))\r?\n((?:\r?\n){1,2})\Z")
_RESUMES = re.compile(rb"[\r\n]*(?: +\S|[}^]|\{-#|#-\}|#loc)")
_ONLY_ALIASES = re.compile(rb"(?:\s*+[#!]" + REST_OF_ALIAS + rb")*+\s*")


class DumpScanner:
    """Reads the parts of one log in order. Most passes change nothing, so it remembers texts."""

    def __init__(self) -> None:
        self._scopes = Scopes()
        self._scope_of: dict[int, tuple[str, ...]] = {}
        """By digest."""
        self._llvm_scopes = llvm_dumps.LlvmScopes()
        self._headers: dict[bytes, tuple[Header, bool]] = {}
        """Each with whether it is LLVM's."""
        self._last_text = b""

    def scan(self, data: Text, on_diagnostics: Callable[[str], None]) -> Iterator[Dump]:
        """Yield the dumps, and pass on what lies between them: diagnostics, crashes, timings."""
        header, opening, is_llvm, body = None, b"", False, 0
        llvm_digest, llvm_scope = None, None
        for stop, line, following in self._header_lines(data):
            if header and is_llvm:
                end = llvm_dumps.end_of_dump(data, body, stop)
                if (digest := self._digest(data, body, end)) != llvm_digest:
                    llvm_digest, llvm_scope = digest, self._llvm_scopes.of(opening, data, body, end)
                if llvm_scope:
                    yield header, llvm_scope, digest, body, end - body
                body = end
            elif header:
                # Nearly always the next header follows at once, and nothing need be searched.
                # An error comes before a failed dump, and may end just as an op does.
                is_usual = following and not following[0].failed and stop - body > 8
                gap = _usual_gap(data[stop - 8 : stop]) if is_usual else 0
                end = stop - gap if gap else _end_of_ir(data, body, stop)
                digest = self._digest(data, body, end)
                if (scope := self._scope_of.get(digest)) is None:
                    scope = self._scope_of[digest] = self._scopes.of(data, body, end)
                yield header, scope, digest, body, end - body
                body = end
            if stop - body > MAX_GAP_LENGTH:
                on_diagnostics(_between_dumps(data, body, stop))
            if following:
                (header, is_llvm), opening, body = following, line, stop + len(line)

    def _header_lines(self, data: Text) -> Iterator[tuple[int, bytes, tuple[Header, bool] | None]]:
        """Yield where each header starts, its line and what it says; then the end of the log."""
        size, body, searched = len(data), 0, 0
        for window in windows(data, 0, size):
            limit = window.stop + len(MARK) - 1
            searched = max(searched, window.start)
            while (mark := data.find(MARK, searched, limit)) >= 0:
                first, last = max(body, mark - MAX_OPENING_LENGTH), mark + MAX_HEADER_LENGTH
                start = data.rfind(b"\n", first, mark) + 1 or first
                searched = data.find(b"\n", mark, last) + 1 or min(size, last)
                line = data[start:searched]
                if found := self._headers.get(line) or self._header(line, data, searched):
                    yield start, line, found
                    body = searched
                    # A dump that repeats the last holds no header, and need not be searched.
                    if data[body : body + len(self._last_text)] == self._last_text:
                        searched += len(self._last_text)
        yield size, b"", None

    def _header(self, line: bytes, data: Text, body: int) -> tuple[Header, bool] | None:
        if known := self._headers.get(key := llvm_dumps.without_unit(line)):
            return known
        plain = COLOUR.sub(b"", line)
        if (llvm := llvm_dumps.read_header(plain, data, body)) is not None:
            name, before = llvm
            found = Header(name, int(before), 0), True
        elif header := _mlir_header(plain):
            found = header, False
        else:
            return None
        self._headers[key] = found
        return found

    def _digest(self, data: Text, start: int, end: int) -> int:
        if end - start > WINDOW_BYTES:
            parts = (data[window.start : window.stop] for window in windows(data, start, end))
            return hash(tuple(map(hash, parts)))
        # To compare is several times quicker than to hash, and bytes keep their hash.
        if (text := data[start:end]) != self._last_text:
            self._last_text = text
        return hash(self._last_text)


def _mlir_header(line: bytes) -> Header | None:
    if step := _STEP_HEADER.search(line):
        return Header(f"{step['owner'].decode()}.{step['step'].decode()}", 0, 0)
    if (match := _HEADER.search(line)) is None:
        return None
    name = (match["flag"] or match["old_flag"] or match["title"]).decode(errors="replace")
    failed = bool(match["failed"] or match["late_failed"])
    before = match["when"] == b"Before" and not failed
    return Header(name, int(before), int(failed))


@lru_cache(1024)
def _usual_gap(ending: bytes) -> int:
    """Return the length of the blank lines after an op that ends as most do; otherwise 0."""
    match = _USUAL_END.search(ending)
    return len(match[1]) if match else 0


def _between_dumps(data: Text, start: int, stop: int) -> str:
    head_end = min(stop, start + MAX_DIAGNOSTICS_LENGTH)
    text = data[start:head_end]
    if head_end < stop:
        text += b"\n" + data[max(head_end, stop - MAX_DIAGNOSTICS_LENGTH) : stop]
    return COLOUR.sub(b"", text).decode(errors="replace")


def _end_of_ir(data: Text, start: int, stop: int) -> int:
    """Return where a dump ends: at a blank line, or at a diagnostic printed straight after it."""
    error = find(data, b"error: ", start, stop)
    while error >= 0:
        line_start = max(start, data.rfind(b"\n", start, error) + 1)
        if data[line_start] not in b" #":
            stop = line_start
            break
        error = find(data, b"error: ", data.find(b"\n", error, stop) + 1 or stop, stop)
    blank_line = b"\n\r\n" if data[max(start - 2, 0) : start] == b"\r\n" else b"\n\n"
    position = start
    while (blank := find(data, blank_line, position, stop)) >= 0:
        position = blank + len(blank_line)
        if not (
            _RESUMES.match(data, position, stop) or _ONLY_ALIASES.fullmatch(data, start, position)
        ):
            return blank + 1
    return stop


def tree_files(root: Path) -> list[Path]:
    """Return the dumps of `--mlir-print-ir-tree-dir`, in the order of the passes.

    A file's name starts with one counter for each folder above it, and an op's own dump comes
    before those of the ops within it that bear its counter.
    """

    def order(path: Path) -> list[tuple[int, int, list[tuple[str, int]]]]:
        counters = [int(number) for number in takewhile(str.isdecimal, path.name.split("_"))]
        inner = path.parent.parts[len(path.parent.parts) - len(counters) + 1 :]
        steps = [(counter, 1, natural_order(folder)) for counter, folder in zip(counters, inner)]
        return [*steps, (counters[-1], 0, [])]

    return sorted((path for path in root.rglob("*.mlir") if _COUNTERS.match(path.name)), key=order)
