"""The lines with which LLVM's tools, and the C++ runtime under them, announce a crash."""

import re

_CAUSE = re.compile(
    r"LLVM ERROR: |.*Assertion .* failed|UNREACHABLE executed|Segmentation fault|terminate called"
)
_BANNER = re.compile(r"(?:PLEASE submit|Please report) |Stack dump")


def crash_cause(line: str) -> str | None:
    """Return the cause if a line announces a crash, which is empty if the line does not say why."""
    if _BANNER.match(line):
        return ""
    return line if _CAUSE.match(line) else None
