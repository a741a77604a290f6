"""The dumps of LLVM's `-print-after-all` and its relatives: their headers, ends and scopes.

They may lie among MLIR's, so `mlir_dumps.DumpScanner` finds both and asks here about these.
"""

import re

from irscope.ir.skeleton.languages import Language
from irscope.support.mapping import Text

_HEADER = re.compile(
    rb"(?P<comment>[;#] |// )?\*\*\* IR Dump (?:At Start|(?P<when>Before|After) (?P<title>.+?)"
    rb"(?: on (?:(?! \([\w.-]+\) \*).)+| \((?P<flag>[\w.-]+)\))?) \*\*\*"
)
"""The new pass manager says what a pass ran `on`; the legacy one gives the pass's flag."""

_HEAD = 1 << 12
_ENDING = 1 << 9
_IS_MLIR = re.compile(rb'\s*(?:module\b|func |[#!]\w+ = |"?\w+\.[\w.]+[ "])')
_SUBJECT = re.compile(
    rb"^(?:; ModuleID = '(?P<module>[^\n]*)'"
    rb'|define [^@\n]*@(?P<function>"[^"\n]*"|[^\s(]+)'
    rb"|(?:# Machine code for function |name: +)(?P<machine>\S+?):?(?:\s|$)"
    rb"|; (?P<loop>Preheader:|Loop:))",
    re.MULTILINE,
)
_LOOP_HEADER = re.compile(rb"; Loop:\r?\n([^\s:]+):")
_LOOPS_FUNCTION = re.compile(rb" in function (\S+) \*\*\*")
_USUAL_END = re.compile(rb"\}|# End machine code .*|!\d+ = .*|attributes #.*|  (?:br|ret) .*")
_NOT_IR = re.compile(
    rb"^(?![\s;@%!$#}]|\d+B\t|bb\.\d|(?:define|declare|attributes|target|module asm) "
    rb'|source_filename|(?:[\w$.\-]+|"[^"\n]*"):(?: +;|\r?$)'
    rb"|Function Live Ins|Frame Objects|Constant Pool|Jump Tables|save/restore|---|\.\.\.|\w+: +\S"
    rb"|\Z)|^(?:error|warning|remark|note): |^[\w.-]+: \S+:\d+: ",
    re.MULTILINE,
)
_END_OF_MACHINE_CODE = b"\n# End machine code"


def read_header(line: bytes, data: Text, body: int) -> tuple[str, bool] | None:
    """Return a header's pass and whether it is yet to run, or None if the header is not LLVM's."""
    match = _HEADER.search(line)
    if match is None or match["comment"] == b"// ":
        return None
    # The oldest of MLIR's headers are spelt as the legacy pass manager's are.
    if not match["comment"] and _IS_MLIR.match(data, body, body + _HEAD):
        return None
    name = match["flag"] or match["title"] or b"input"
    return name.decode(errors="replace"), match["when"] == b"Before"


def without_unit(line: bytes) -> bytes:
    """Return a header up to what its pass ran on, by which a log's million headers are few."""
    return line.partition(b" on ")[0] if line.startswith(b"; ") else line


def end_of_dump(data: Text, start: int, stop: int) -> int:
    """Return where a dump ends. It has blank lines within, and none need follow it."""
    if data[stop - 3 : stop] == b"\n}\n":
        return stop
    last_line = data[max(start, stop - _ENDING) : stop].rstrip().rpartition(b"\n")[2]
    if _USUAL_END.fullmatch(last_line):
        return stop
    if (last := data.rfind(_END_OF_MACHINE_CODE, start, stop)) >= 0:
        return data.find(b"\n", last + 1, stop) + 1 or stop
    other = _NOT_IR.search(data, start, stop)
    return other.start() if other else stop


class LlvmScopes:
    """A scope is the language and then a module, `@function`, or `@function` and `%loop`."""

    def __init__(self) -> None:
        self._function = "@"
        """The last one seen, for the legacy pass manager does not say whose a loop is."""

    def of(self, header: bytes, data: Text, start: int, stop: int) -> tuple[str, ...] | None:
        """Return None if there is no IR, as after a pass that deleted its loop."""
        subject = _SUBJECT.search(data, start, min(stop, start + _HEAD))
        if subject is None:
            return None
        name = subject[subject.lastgroup or 0].decode(errors="replace")
        if subject.lastgroup == "module":
            return Language.LLVM.value, name.rpartition("/")[2].lstrip("@") or "module"
        if subject.lastgroup == "machine":
            return Language.MACHINE.value, f"@{name}"
        if subject.lastgroup == "function":
            self._function = f"@{name}"
            return Language.LLVM.value, self._function
        if named := _LOOPS_FUNCTION.search(header):
            self._function = f"@{named[1].decode(errors='replace')}"
        loop = _LOOP_HEADER.search(data, start, stop)
        label = loop[1].decode(errors="replace") if loop else "loop"
        return Language.LLVM.value, self._function, f"%{label}"
