"""Doing a command's work in a fork, so that a crash in native code still ends in a message."""

import os
import signal
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from irscope.cli.output import echo, echo_json, exit_status_of, note
from irscope.cli.progress import progress
from irscope.driver.isolation import Result, Task
from irscope.driver.options import Options
from irscope.support.errors import CompileError, NoVerdict

if TYPE_CHECKING:
    from irscope.debugger.tools import Tool
    from irscope.triage.results import BisectResult, CompareResult, ReleasesResult

Verdict = TypeVar("Verdict", bound="CompareResult | BisectResult | ReleasesResult")


def guarded(work: Callable[[Path], int | None]) -> int:
    """Return the exit status of `work`, which is given a scratch folder and prints for itself."""
    with Task(lambda parent: exit_status_of(lambda: work(parent.folder)), fork=True) as task:
        return _wait_for(task)


def result_of(tool: "Tool[Result]", file: str, options: Options) -> Result:
    with tool.start(file, options, note, fork=True) as task, progress(lambda: task.activity):
        return _wait_for(task)


def print_verdict(
    tool: "Tool[Verdict]", file: str, options: Options, as_json: bool, fields: list[str]
) -> int:
    """Print the result and return the exit status. With no verdict, `fields` are null in JSON."""
    try:
        result = result_of(tool, file, options)
    except (NoVerdict, CompileError) as error:
        if as_json:
            gap = {"subject": "the program", "reason": error.message}
            echo_json({**dict.fromkeys(("equal", *fields)), "not_checked": [gap]})
        raise
    if as_json:
        echo_json(result.document())
    else:
        echo("\n".join(result.lines()))
    return 0 if result.equal else 1


def _wait_for(task: Task[Result]) -> Result:
    """Return the task's result. Ctrl-Z is passed on, since the terminal does not reach a child."""

    def suspend(*_: object) -> None:
        os.killpg(task.pid, signal.SIGSTOP)
        os.kill(os.getpid(), signal.SIGSTOP)
        os.killpg(task.pid, signal.SIGCONT)

    earlier = signal.signal(signal.SIGTSTP, suspend)
    try:
        return task.result()
    finally:
        signal.signal(signal.SIGTSTP, earlier)
