"""The errors of the assembler and the linker that a compiler calls for its kernels."""

import re
from collections.abc import Sequence

from irscope.importers.incidents import CompileCause, CompilerError

_PTXAS = r"\bptxas (?:[^;]{1,300}; )?(?:fatal|error) *: "
"""It names itself, and then perhaps a file and a line."""
_ERRORS: tuple[tuple[CompileCause, re.Pattern[str]], ...] = (
    # The system's own is `ld.lld`, whose errors are those of a C++ build.
    ("undefined-symbol", re.compile(r"(?<![\w.-])(?:iree-)?lld: error: (undefined symbol: (\w+))")),
    ("ptx-version", re.compile(rf"{_PTXAS}(Unsupported \.version (\d{{1,2}}\.\d)\b.*)")),
    ("ptxas-target", re.compile(rf"{_PTXAS}(Value '(\w+)' is not defined for option 'gpu-name')")),
    ("ptx-feature", re.compile(rf"{_PTXAS}(.* (?:requires|not supported on) \.target '?(\w+).*)")),
    ("ptxas", re.compile(rf"{_PTXAS}((?!Ptx assembly aborted)().+)")),
)
"""Each gives the message, and within it the subject."""


def toolchain_error(lines: Sequence[str]) -> CompilerError | None:
    """Return the first such error. Whatever the compiler itself then says only passes it on."""
    for line in lines:
        for cause, pattern in _ERRORS:
            if match := pattern.search(line):
                return CompilerError((match[1],), cause=cause, subject=match[2] or None)
    return None
