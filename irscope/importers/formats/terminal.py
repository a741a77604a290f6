"""Text that was copied from a terminal: telling it from IR, and reading what went wrong in it."""

import re
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from irscope.importers.formats import shell
from irscope.importers.formats.diagnostics import Message, read_messages
from irscope.importers.formats.runtime_errors import runtime_failures
from irscope.importers.formats.toolchain import toolchain_error
from irscope.importers.incidents import (
    Command,
    CompileCause,
    CompilerError,
    Incident,
    RuntimeFailure,
    Transcript,
)
from irscope.ir.skeleton.elision import without_large_constants
from irscope.support.mapping import Text, find
from irscope.support.text import COLOUR

EXCERPT_BYTES = 128 << 10
MAX_OPENING_BYTES = 1 << 20
MAX_LINE_LENGTH = 4000
MAX_FAILURES = 5

_MARKS = (b"rror: ", b" #0 0x", b"; while ")
"""One of these is near most failures that are not at the end of a long text."""
_STARTS_AS_IR = re.compile(
    rb"(?:\s++|//[^\n]*+)*+"
    rb"(?:\Z|[a-z]\w* +(?:[{@]|attributes\b|private\b)|[#!]\S+ *="
    rb'|%\S+ *[=,]|\{-#|"\w+\.[\w.]+" *\('
    rb"|(?:module|func)\s*\Z|\w+\.[\w.]+(?:\s++[^\n]*?)?(?:[@%#][\w\"]|\{))"
)
_IR_LINE = re.compile(rb"(?m)^[ \t]*(?:%\S+ = \"?\w+\.\w|(?:\w+\.)?func [^\n]*@\S|module [^\n]*\{)")
_OUTSIDE_IR = re.compile(rb"\n(?![\s%}#!\"]|\^bb|//|[\w.]+ +[%@\"]|\w+\.\w+[ (])([^\n]{1,4000})")
"""A line that is no op, alias or comment, so that its words are not a program's own strings."""
_PREFIX = re.compile(r"(?m)^(?:E {3,}|> ?|\[rank\d+\]: ?|\(\w+ pid=\d+\) )")
"""What pytest, a quotation, torchrun and Ray put before each line."""
_OTHER_LANGUAGE = re.compile(r"\.(?:c|cc|cpp|cu|h|hpp|rs|java|go|td)$")
_ABOUT_IR = re.compile(r"\b(?:op|operation|dialect|[Pp]ass|MLIR|IREE|tensor<|memref<)\b")
_TRITON = re.compile(r"triton[/\\.](?:compiler|runtime)|Triton (?:project|PTX)|out of resource: ")

_CAUSES: tuple[tuple[CompileCause, str], ...] = (
    ("crash", r"^the compiler crashed"),
    ("unknown-dialect", r"[Dd]ialect [`'\"](\w+)['\"] (?:not found|is unknown)"),
    ("unknown-dialect", r"unregistered dialect(?: \('(\w+)'\))?"),
    ("unknown-op", r"custom op '([\w.]+)' is unknown|unregistered operation '([\w.]+)'"),
    ("newer-bytecode", r"bytecode version \d+ is newer"),
    ("legalization", r"failed to legalize (?:operation '([\w.]+)')?"),
    ("verifier", r"^'([\w.]+)' op (?:operand #|result #|requires |failed to verify|expect)"),
    ("syntax", r"^(?:custom op '([\w.]+)' )?(?:expected |unexpected |use of (?:undeclared|value))"),
    ("no-target", r"no HAL target devices specified|no target (?:backends|devices) "),
)
_UNDIAGNOSED: tuple[tuple[CompileCause, re.Pattern[str]], ...] = (
    ("unknown-flag", re.compile(r"Unknown command line argument '([^'=]*)[^']*'")),
    ("missing-file", re.compile(r"(?:could not open|cannot open) input file:? '?([^':]*).*")),
    ("pass-failed", re.compile(r"PassManager::run failed()|Failure while executing pass pipe\w+")),
)
"""The failures that a compiler reports with no diagnostic."""


def excerpt(data: Text, marks: Sequence[bytes] = _MARKS) -> bytes:
    """Return the text, or of a long one the two ends and what lies around the first failures."""
    size = len(data)
    if size <= 4 * EXCERPT_BYTES:
        return data[:]
    found = (find(data, mark, EXCERPT_BYTES, size) for mark in marks)
    starts = {0, size - EXCERPT_BYTES, *(at - EXCERPT_BYTES // 2 for at in found if at >= 0)}
    parts, end = [], 0
    for start in sorted(starts):
        if start > end:
            parts.append(b"\n")
        parts.append(data[max(start, end) : start + EXCERPT_BYTES])
        end = start + EXCERPT_BYTES
    return b"".join(parts)


def starts_as_ir(head: bytes) -> bool:
    return bool(_STARTS_AS_IR.match(head))


def first_line_of_ir(head: bytes) -> int | None:
    """Return the number, from 1, of the first line that is an op of any dialect."""
    match = _IR_LINE.search(head)
    return head.count(b"\n", 0, match.start()) + 1 if match else None


def shows_failure(data: Text) -> bool:
    """Return whether text holds a failure of a known kind, other than in IR's own strings."""
    if starts_as_ir(data[:MAX_OPENING_BYTES]):
        lines = _OUTSIDE_IR.findall(b"\n" + excerpt(data, marks=()))
        return bool(lines and read_transcript(b"\n".join(lines)).incidents)
    if read_transcript(ends := excerpt(data, marks=())).incidents:
        return True
    # Each mark may take a search of the whole text, so the first that shows a failure is enough.
    parts = (excerpt(data, [mark]) for mark in _MARKS)
    return any(read_transcript(part).incidents for part in parts if part != ends)


def plain_text(data: bytes) -> str:
    """Return text without colours, prefixes and weights, and with lines of a bounded length."""
    text = without_large_constants(COLOUR.sub(b"", data)).decode(errors="replace")
    # A progress bar returns to the start of its line, which then shows only what came last.
    shown = (line.rstrip().rpartition("\r")[2] for line in _PREFIX.sub("", text).split("\n"))
    return "\n".join(line[:MAX_LINE_LENGTH] for line in shown)


def read_transcript(data: bytes) -> Transcript:
    text = plain_text(data)
    lines = text.split("\n")
    commands = tuple(shell.commands_in(lines))
    incidents: list[Incident] = [*_compiler_errors(text, lines, commands)]
    failures: dict[tuple[str | None, ...], RuntimeFailure] = {}
    for failure in runtime_failures(lines):
        # XLA passes on the errors of the compilers that it calls.
        if failure.cause or not (incidents and failure.reporter == "XLA"):
            failures.setdefault((failure.cause or failure.message, failure.callee), failure)
    incidents += list(failures.values())[:MAX_FAILURES]
    # A tool that has said why it failed often aborts too, which adds nothing.
    if not incidents and (death := shell.death_in(lines, commands)):
        incidents.append(death)
    is_triton = bool(_TRITON.search(text))
    return Transcript(tuple(incidents), commands, shell.caller_in(lines), is_triton)


def _compiler_errors(
    text: str, lines: Sequence[str], commands: Sequence[Command]
) -> Iterator[CompilerError]:
    """Yield the first error, which the later ones usually follow from, with any crash after it."""
    has_compiled = any(command.role == "compile" for command in commands)
    errors = [each for each in read_messages(text) if each.severity == "error"]
    errors = [each for each in errors if _is_about_ir(each, has_compiled)]
    if refusal := toolchain_error(lines):
        yield replace(refusal, origins=next((each.origins for each in errors if each.origins), ()))
        return
    if errors:
        first, *later = errors
        told = [*first.lines, *(line for each in later if each.is_crash for line in each.lines)]
        named = next((each.pass_name for each in errors if each.pass_name), None)
        yield CompilerError(tuple(told), first.origins, named, *_cause(first))
        return
    for cause, pattern in _UNDIAGNOSED:
        if match := next(filter(None, map(pattern.search, lines)), None):
            yield CompilerError((match[0],), cause=cause, subject=match[1] or None)
            return


def _cause(error: Message) -> tuple[CompileCause | None, str | None]:
    for cause, pattern in _CAUSES:
        if match := re.search(pattern, error.lines[0]):
            return cause, next(filter(None, match.groups()), None)
    return None, None


def _is_about_ir(error: Message, has_compiled: bool) -> bool:
    """Return False for an error of a C++ compiler, of pip or of git, which look the same."""
    if error.origins:
        return not _OTHER_LANGUAGE.search(error.origins[0].file)
    if error.is_crash:
        return True
    return has_compiled or bool(_cause(error)[0] or _ABOUT_IR.search(error.lines[0]))
