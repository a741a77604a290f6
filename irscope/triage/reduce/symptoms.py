"""How a program goes wrong. Each try is a process of its own, since it may crash or hang."""

import json
import re
import shlex
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from irscope.driver.options import Options
from irscope.driver.subcommands import command_line, end
from irscope.support import environments
from irscope.support.errors import UsageError

DIFFERENCE = "difference"
"""Stands for what `compare` finds, beside the rules of `check`."""

_AT_ONE_OP = (
    *("nan-origin", "out-of-bounds", "uninitialised-read", "assertion-failed", "lossy-demotion"),
    DIFFERENCE,
)
"""Cutting a program up can bring these about elsewhere, which is another fault."""
_TOLD_BY_MESSAGE = ("compile-failed", "assertion-failed")
_PARTICULARS = re.compile(r"\S*[/$%@]\S*|\w*\d[\w.]*|<.*>|\(.*\)|\[.*\]")
_COMPLAINT = re.compile(r"\berror\b|assert|fatal|panic", re.IGNORECASE)
MAX_OUTPUT_LENGTH = 1 << 20


class Symptom(Struct, frozen=True):
    text: str
    """Equal for programs that go wrong in the same way."""
    lines: Sequence[int] = ()
    """Of the ops that are blamed, the most telling first."""
    is_at_one_op: bool = False


Observe = Callable[[Path, float | None], list[Symptom]]
"""Tries a program for at most so many seconds."""


def of_finding(rule: str | None, options: Options) -> Observe:
    """With no rule, any error that `check` finds."""

    def observe(path: Path, seconds: float | None) -> list[Symptom]:
        symptoms = []
        for found in _ask("check", path, options, seconds).get("findings", ()):
            if found["rule"] == rule or (rule is None and found["severity"] == "error"):
                name, text = found["rule"], found["rule"]
                if name in _TOLD_BY_MESSAGE:
                    text += f": {_gist(found['message'].splitlines()[0])}"
                symptoms.append(Symptom(text, _lines(found["location"], path), name in _AT_ONE_OP))
        return symptoms

    return observe


def of_difference(options: Options) -> Observe:
    options = replace(options, values=False, sanitize=False)

    def observe(path: Path, seconds: float | None) -> list[Symptom]:
        if not (first := _ask("compare", path, options, seconds).get("first_difference")):
            return []
        text = "a difference from the reference"
        if first["kind"] == "kernel":
            text = "a dispatch that is wrong on its own inputs"
        elif first["kind"] == "failure":
            text = _gist(first["message"])
        return [Symptom(text, _lines(" ".join(first["locations"]), path), is_at_one_op=True)]

    return observe


def of_command(command: str, pattern: re.Pattern[str] | None) -> Observe:
    """It fails in the same way if its status and the gist of its first complaint are the same."""

    def observe(path: Path, seconds: float | None) -> list[Symptom]:
        quoted = shlex.quote(str(path))
        line = command.replace("{}", quoted) if "{}" in command else f"{command} {quoted}"
        status, out, err = _run(["/bin/sh", "-c", line], seconds)
        if status in (126, 127) and seconds is None:
            raise UsageError(f"the test cannot be run: {err.strip()[-300:]}")
        if not status or (pattern and not pattern.search(f"{err}\n{out}")):
            return []
        complaints = filter(_COMPLAINT.search, err.splitlines())
        gist = "" if pattern else _gist(next(complaints, out.strip().partition("\n")[0]))
        return [Symptom(f"status {status}" + f", {gist}" * bool(gist), _lines(out + err, path))]

    return observe


def _gist(line: str) -> str:
    """Without the names, types and numbers that change as a program shrinks."""
    return " ".join(_PARTICULARS.sub("", line).strip(": ").split())[:200]


def _lines(text: str | None, path: Path) -> list[int]:
    found = re.findall(rf'{re.escape(path.name)}"?:(\d{{1,9}})\b', text or "")
    return list(dict.fromkeys(map(int, found)))


def _ask(command: str, path: Path, options: Options, seconds: float | None) -> dict[str, Any]:
    words = command_line(command, path, replace(options, part=None), ["--json"])
    status, out, err = _run(words, seconds, environments.for_irscope())
    if status == UsageError.exit_status and seconds is None:
        raise UsageError(err.rpartition("error: ")[2].strip())
    with suppress(ValueError):
        return dict(json.loads(out))
    return {}


def _run(
    words: Sequence[str], seconds: float | None, env: dict[str, str] | None = None
) -> tuple[int, str, str]:
    """One that runs out of time counts as a success, and so as of no interest."""
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        process = subprocess.Popen(
            words,
            stdin=subprocess.DEVNULL,
            stdout=out,
            stderr=err,
            start_new_session=True,
            env=env or environments.for_other_tools(),
        )
        try:
            status = process.wait(seconds)
        except subprocess.TimeoutExpired:
            return 0, "", ""
        finally:
            end(process)
        out.seek(0)
        err.seek(0)
        texts = [file.read(MAX_OUTPUT_LENGTH).decode(errors="replace") for file in (out, err)]
    return status, texts[0], texts[1]
