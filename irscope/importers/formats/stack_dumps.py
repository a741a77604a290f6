"""How LLVM's tools, and the C++ runtime under them, report a crash."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

MAX_FRAMES = 4
MAX_DUMP_LINES = 600
MAX_TEMPLATE_DEPTH = 16

_CAUSE = re.compile(
    r"LLVM ERROR: |.*Assertion (?:.* failed|failed: )|UNREACHABLE executed|terminate called"
)
_BANNER = re.compile(
    r"(?:PLEASE submit a bug report|Please report issues) to |Stack dump"
    r"| *#\d+ 0x[0-9a-fA-F]+ .*(?:llvm|mlir)::"
)
_FRAME = re.compile(r" *(?:#(?P<number>\d+)|(?P<bare>\d+) +\S+) +0x[0-9a-fA-F]+ ?(?P<text>.*)")
"""As `llvm-symbolizer` prints one, or as LLVM does without it."""
_HANDLER = re.compile(
    r"PrintStackTrace|SignalHandler|CrashRecovery|__restore_rt|_sigtramp|pthread_kill"
    r"|\b(?:__GI_)?(?:raise|abort|gsignal)\b|__assert|_nl_load_domain|report_fatal_error"
    r"|llvm_unreachable|__cxa_|terminate|^\(.*\)$|^$"
)
"""With the frames that have only an address, which say nothing."""
_PLUMBING = re.compile(
    r"(?:std|llvm::(?:detail|function_ref|thread|\w*ThreadPool)|mlir::(?:Op|Registered\w+))::"
    r"|_*(?:pthread_|start_thread|clone|libc_start)"
)
_EXPORTED = re.compile(r"\w+ \+ \d{5,}$")
"""Without symbols, a frame is named after the last exported function, far before it."""
_PASS = re.compile(r"(\w+)::runOnOperation\(")
_RUNNING = re.compile(r"""\d+\.\s+Running pass ['"]([^'"]+)['"] on function ['"]@?([^'"]+)""")
_VERIFIER = re.compile(r"(\w+Op)::verify\w*\(")
_TEMPLATE = re.compile(r"<[^<>]*>")
_PLACE = re.compile(r" (\S+):(\d+):\d+$")


class Crash(NamedTuple):
    lines: list[str]
    """What it says of the cause, then the frames that matter."""
    pass_name: str | None
    """The class of the innermost of MLIR's passes on the stack."""


def announces_crash(line: str) -> bool:
    return bool(_BANNER.match(line) or _CAUSE.match(line))


def read_crash(lines: Sequence[str]) -> Crash:
    """Return the crash that the first line announces."""
    lines = lines[:MAX_DUMP_LINES]
    cause = next(filter(_CAUSE.match, lines), None)
    told = ["the compiler crashed" + (f": {cause}" if cause else "")]
    frames = [(m["number"] or m["bare"], m["text"]) for m in _matches(_FRAME, lines)]
    named = [
        (number, _shortened(text))
        for number, text in frames
        if not (_HANDLER.search(text) or _EXPORTED.search(text))
    ]
    telling = [(number, text) for number, text in named if not _PLUMBING.match(text)]
    for running in list(_matches(_RUNNING, lines))[-1:]:
        told.append(f"LLVM was running its pass '{running[1]}' on {running[2]}")
    if telling and (verifier := _VERIFIER.search(telling[0][1])):
        told.append(f"it crashed in the verifier of {verifier[1]}, so that op may be malformed")
    told += (f"frame #{number}: {text}" for number, text in telling[:MAX_FRAMES])
    if frames and not named:
        told.append("its frames have no names; with llvm-symbolizer on PATH, they would")
    passes = (found[1] for _, text in named if (found := _PASS.search(text)))
    return Crash(told, next((name for name in passes if "Adaptor" not in name), None))


def _matches(pattern: re.Pattern[str], lines: Iterable[str]) -> Iterable[re.Match[str]]:
    return filter(None, map(pattern.match, lines))


def _shortened(frame: str) -> str:
    """Return a frame's function and file, without the types that may fill a screen."""
    place = _PLACE.search(frame)
    name = (frame[: place.start()] if place else frame).replace("(anonymous namespace)::", "")
    for _ in range(MAX_TEMPLATE_DEPTH):
        name = _TEMPLATE.sub("", name)
    before, parenthesis, _ = name.partition("(")
    if parenthesis and before.strip():
        name = f"{before.split()[-1]}()"
    if place is None:
        return name
    file = place[1].rpartition("/")[2]
    return f"{name}, in {file}" + (f":{place[2]}" if place[2] != "0" else "")
