"""What a shell and Python add to a tool's output: command lines, deaths and tracebacks."""

import re
import shlex
import signal
from collections.abc import Iterator, Sequence
from typing import Literal

from irscope.importers.incidents import Command, Death
from irscope.support.origin import Origin

MAX_COMMAND_LINES = 100

_ROLES: dict[str, Literal["compile", "run"]] = {
    "iree-compile": "compile",
    "iree-opt": "compile",
    "mlir-opt": "compile",
    "triton-opt": "compile",
    "torch-mlir-opt": "compile",
    "stablehlo-opt": "compile",
    "iree-run-module": "run",
    "iree-benchmark-module": "run",
    "iree-check-module": "run",
}
_COMMAND = re.compile(rf"(?:^|[\s/\\$>:`])({'|'.join(_ROLES)})(?:\.exe)? +(?=\S)")
_FILE = re.compile(r"(?:--?module=)?(.*\.(?:mlir|mlirbc|vmfb))")
_CALL_FLAGS = ("--function=", "--input=", "--parameters=")
_VALUED_FLAGS = ("--function", "--input", "--parameters", "--device", "--module")
_END_OF_COMMAND = re.compile(r"\d?[|>&;<]")

FAULTS = ("SIGSEGV", "SIGBUS", "SIGILL", "SIGFPE", "SIGABRT")
"""The signals that a process brings on itself."""
_SIGNALS = {
    "killed": "SIGKILL",
    "terminated": "SIGTERM",
    "segmentation fault": "SIGSEGV",
    "bus error": "SIGBUS",
    "illegal instruction": "SIGILL",
    "illegal hardware instruction": "SIGILL",
    "floating point exception": "SIGFPE",
    "aborted": "SIGABRT",
    "abort": "SIGABRT",
    "abort trap": "SIGABRT",
}
_SHELL_REPORT = re.compile(
    r"(?:.{0,200}: line \d+: +\d+ |\[\d+\][ +-]*(?:\d+ )?|zsh: |Fatal Python error: )?"
    rf"(?P<words>{'|'.join(_SIGNALS)})(?:: \d+)?(?: +\(core dumped\))?(?:  +\S.*| ?$)",
    re.IGNORECASE,
)
_SIGNAL_NAME = re.compile(r"(?:died with <Signals\.|(?:terminated by|received) signal )(SIG[A-Z]+)")
_EXIT_STATUS = re.compile(r"Error code: (?P<negative>-\d\d?)$|exit (?:code|status):? (1[34]\d)\b")
_OOM_KILLER = re.compile(r"[Oo]ut of memory: Kill(?:ed)? process")
_INTERRUPT = re.compile(r"\^C|KeyboardInterrupt\b")

_PYTHON_FRAME = re.compile(r' *File "(?P<file>[^"]+)", line (?P<line>\d{1,9}), in ')
_LIBRARY = re.compile(r"(?:site|dist)-packages|[/\\][Ll]ib[/\\](?:python\d|\w+\.py)|^<frozen")
_COMPILER_IN_PYTHON = re.compile(r"iree[/\\.]compiler|Error invoking IREE compiler tool")


def commands_in(lines: Sequence[str]) -> Iterator[Command]:
    """Yield each command line of a known tool, after any prompt and with its continued lines."""
    following = 0
    for number, line in enumerate(lines):
        if number >= following and (matches := list(_COMMAND.finditer(line))):
            # `CompilerToolError` prints the tool's name, and then the whole command with its path.
            text, following = line[matches[-1].end() :], number + 1
            while text.endswith("\\") and following < min(len(lines), number + MAX_COMMAND_LINES):
                text, following = f"{text[:-1]} {lines[following]}", following + 1
            command = _command(matches[-1][1], _words(text), number)
            if command.file or any(word.startswith("--") for word in command.arguments):
                yield command


def _words(text: str) -> list[str]:
    try:
        return shlex.split(text.rstrip("`").replace("\\", "/"))
    except ValueError:
        return text.split()


def _command(tool: str, words: list[str], line: int) -> Command:
    file, arguments, rest = None, [], iter(words)
    for word in rest:
        if _END_OF_COMMAND.match(word):
            break
        if word in _VALUED_FLAGS:
            word = f"{word}={next(rest, '')}"
        if word == "-o":
            next(rest, None)
        elif (named := _FILE.fullmatch(word)) and not named[1].startswith("-"):
            file = named[1]
        elif word != "-" and not word.startswith(("-o=", "--o=")):
            arguments.append(word)
    devices = (word.partition("=")[2] for word in arguments if word.startswith("--device="))
    call = tuple(word for word in arguments if word.startswith(_CALL_FLAGS))
    return Command(tool, _ROLES[tool], tuple(arguments), file, line, next(devices, None), call)


def death_in(lines: Sequence[str], commands: Sequence[Command]) -> Death | None:
    """Return the first death by a signal, and whether it was that of a compile or of a run."""
    for number, line in enumerate(lines):
        if (name := signal_in(line)) is None:
            continue
        earlier = [command for command in commands if command.line <= number]
        role = earlier[-1].role if earlier else None
        if any(map(_COMPILER_IN_PYTHON.search, lines[max(0, number - 8) : number + 1])):
            role = "compile"
        elif any(each.startswith("EXEC @") for each in lines[max(0, number - 3) : number]):
            role = "run"
        if name != "SIGINT" or role == "compile":
            return Death(name, role)
    return None


def signal_in(line: str) -> str | None:
    """Return the name of the signal that a line says has ended a process."""
    if match := _SHELL_REPORT.match(line):
        return _SIGNALS[match["words"].lower()]
    if match := _SIGNAL_NAME.search(line):
        return match[1]
    if match := _EXIT_STATUS.search(line):
        number = -int(match["negative"]) if match["negative"] else int(match[2]) - 128
        return signal.Signals(number).name if number in set(signal.Signals) else None
    if _OOM_KILLER.search(line):
        return "SIGKILL"
    return "SIGINT" if _INTERRUPT.match(line) else None


def caller_in(lines: Sequence[str]) -> Origin | None:
    """Return the last line of a traceback that is the user's own, and not a library's."""
    frames = filter(None, map(_PYTHON_FRAME.match, reversed(lines)))
    own = next((frame for frame in frames if not _LIBRARY.search(frame["file"])), None)
    return Origin(own["file"], int(own["line"]), 1) if own else None
