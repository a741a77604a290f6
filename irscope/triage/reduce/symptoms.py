"""How a program goes wrong. Each try is a process of its own, since it may crash or hang."""

import os
import re
import shlex
import subprocess
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from irscope.analysis.findings import Finding
from irscope.driver.building import build, preload_compiler
from irscope.driver.isolation import Parent, Task
from irscope.driver.options import Options
from irscope.inputs.files import InputFile
from irscope.support.errors import CompileError, IrscopeError, UsageError
from irscope.support.origin import Origins
from irscope.triage.results import CompareResult

DIFFERENCE = "difference"
"""Stands for what `compare` finds, beside the rules of `check`."""
MAX_OUTPUT_LENGTH = 1 << 20

_AT_ONE_OP = (
    "nan-origin",
    "out-of-bounds",
    "uninitialised-read",
    "assertion-failed",
    "lossy-demotion",
)
"""Cutting a program up can bring these about elsewhere, which is another fault."""
_TOLD_BY_MESSAGE = ("compile-failed", "assertion-failed")
_PARTICULARS = re.compile(r"\S*[/$%@]\S*|\w*\d[\w.]*|<.*>|\(.*\)|\[.*\]")
_COMPLAINT = re.compile(r"\berror\b|assert|fatal|panic", re.IGNORECASE)
_CANNOT_RUN = (126, 127)
"""The statuses that a shell gives for a command that it cannot find or start."""


class Symptom(NamedTuple):
    text: str
    """Equal for programs that go wrong in the same way."""
    lines: Sequence[int] = ()
    """Of the ops that are blamed, the most telling first."""
    is_at_one_op: bool = False


Observe = Callable[[Path, float | None], list[Symptom]]
"""Tries a program for at most so many seconds. The first try has no limit."""
_Try = Callable[[Path, Parent], list[Symptom]]


class Wanted(NamedTuple):
    """The fault to keep, as the user gave it, and the tools that can show one."""

    finding: str | None
    test: str | None
    match: str | None
    check: Callable[[Path, Options, Parent], Sequence[Finding]]
    compare: Callable[[Path, Options, Parent], CompareResult]

    def observers(self, options: Options) -> list[Observe]:
        """Return the ways to try a program, of which the first that shows a fault is kept."""
        if (self.finding and self.test) or (self.match and not self.test):
            raise UsageError("give --finding, or else --test and perhaps --match")
        tries: list[_Try] = []
        if self.test:
            tries.append(partial(_of_command, self.test, self._pattern()))
        else:
            if self.finding != DIFFERENCE:
                tries.append(partial(self._of_findings, options))
            if self.finding in (None, DIFFERENCE):
                preload_compiler()
                tries.append(partial(self._of_difference, options))
        ways: list[Observe] = [partial(_observe, each) for each in tries]
        if options.compiler == "iree" and not self.test:
            screen = partial(_observe, partial(_of_compile, options))
            ways = [_Screened(screen, way) for way in ways]
        return ways

    def not_shown_by(self, name: str) -> UsageError:
        if self.test:
            hint = "a test that succeeds on what you want to keep needs a `!` before it"
            return UsageError(f"the test does not fail on {name} as asked", hint=hint)
        if self.finding:
            command = "compare" if self.finding == DIFFERENCE else "check"
            hint = f"`irscope {command}`, with the same options, shows what it has"
            return UsageError(f"{name} has no {self.finding}", hint=hint)
        hint = "for any other fault, give a command that shows it as --test"
        return UsageError(f"neither check nor compare finds anything wrong with {name}", hint=hint)

    def _pattern(self) -> re.Pattern[str] | None:
        try:
            return re.compile(self.match, re.MULTILINE) if self.match else None
        except re.error as error:
            raise UsageError(f"cannot read --match '{self.match}': {error}") from error

    def _of_findings(self, options: Options, path: Path, parent: Parent) -> list[Symptom]:
        """Return the findings of the wanted rule; with no rule, the errors."""
        symptoms = []
        for found in self.check(path, options, parent):
            if found.rule == self.finding or (self.finding is None and found.severity == "error"):
                text = found.rule
                if found.rule in _TOLD_BY_MESSAGE:
                    text += f": {_gist(found.message.splitlines()[0])}"
                lines = _lines_in(path, found.origins[:1])
                symptoms.append(Symptom(text, lines, found.rule in _AT_ONE_OP))
        return symptoms

    def _of_difference(self, options: Options, path: Path, parent: Parent) -> list[Symptom]:
        if not (first := self.compare(path, options, parent).first_difference):
            return []
        text = "a difference from the reference"
        if first.kind == "kernel":
            text = "a dispatch that is wrong on its own inputs"
        elif first.kind == "failure":
            text = _gist(first.message)
        return [Symptom(text, _lines_in(path, first.origins), is_at_one_op=True)]


class _Screened:
    """If the first program does not compile, the others must fail with the same error.

    That keeps one fault from turning into another, and most tries then need only a plain compile.
    """

    def __init__(self, screen: Observe, observe: Observe) -> None:
        self._screen, self._observe = screen, observe
        self._wanted: list[Symptom] = []

    def __call__(self, path: Path, seconds: float | None) -> list[Symptom]:
        if seconds is None:
            self._wanted = self._screen(path, None)
        elif self._wanted and self._screen(path, seconds) != self._wanted:
            return []
        return self._observe(path, seconds)


def _of_compile(options: Options, path: Path, parent: Parent) -> list[Symptom]:
    try:
        build(InputFile(str(path), path, "mlir"), options, parent.folder)
    except CompileError as error:
        return [Symptom(_gist(error.message.partition("\n")[0]))]
    return []


def _observe(attempt: _Try, path: Path, seconds: float | None) -> list[Symptom]:
    """Return what a try shows, which is nothing if it fails in some other way or is too slow."""

    def quietly(parent: Parent) -> list[Symptom]:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # Native code may complain as it dies.
        return attempt(path, parent)

    with Task(quietly, fork=True) as task:
        try:
            return task.result(seconds)
        except TimeoutError:
            return []
        except IrscopeError as error:
            if seconds is None and error.exit_status == UsageError.exit_status:
                raise
            return []


def _of_command(
    command: str, pattern: re.Pattern[str] | None, path: Path, parent: Parent
) -> list[Symptom]:
    """Return a failure of the user's test, as its status and the gist of its first complaint."""
    quoted = shlex.quote(str(path))
    line = command.replace("{}", quoted) if "{}" in command else f"{command} {quoted}"
    # A pipe would be held open by whatever the test leaves running.
    with (parent.folder / "out").open("w+b") as out, (parent.folder / "err").open("w+b") as err:
        status = subprocess.call(line, shell=True, stdin=subprocess.DEVNULL, stdout=out, stderr=err)
        printed, complained = (
            os.pread(file.fileno(), MAX_OUTPUT_LENGTH, 0).decode(errors="replace")
            for file in (out, err)
        )
    if status in _CANNOT_RUN:
        raise UsageError(f"the test cannot be run: {complained.strip()[-300:]}")
    if not status:
        return []
    if pattern:
        output = f"{complained}\n{printed}"
        if not (match := pattern.search(output)):
            return []
        gist, telling = "", output[output.rfind("\n", 0, match.start()) + 1 :]
    else:
        first = next(filter(_COMPLAINT.search, complained.splitlines()), None)
        gist = _gist(first or printed.strip().partition("\n")[0])
        telling = complained[complained.index(first) :] if first else printed
    # What comes before the complaint, such as a warning, is of other ops.
    named = re.findall(rf'{re.escape(path.name)}"?:(\d{{1,9}})\b', telling)
    text = f"status {status}, {gist}" if gist else f"status {status}"
    return [Symptom(text, list(dict.fromkeys(map(int, named))))]


def _gist(line: str) -> str:
    """Return the line without the names, types and numbers that change as a program shrinks."""
    return " ".join(_PARTICULARS.sub("", line).strip(": ").split())[:200]


def _lines_in(path: Path, origins: Origins) -> list[int]:
    return list(dict.fromkeys(each.line for each in origins if Path(each.file).name == path.name))
