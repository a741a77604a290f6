"""One of irscope's own commands in another process, for work that runs native code."""

import os
import select
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

from irscope.driver.options import Options
from irscope.support import environments

_POLL_SECONDS = 0.1
_GRACE_SECONDS = 2


def command_line(name: str, file: Path, options: Options, words: Sequence[str]) -> list[str]:
    shown = str(file) if not str(file).startswith("-") else f"./{file}"
    words = [*words, *(f"--also-read={path}" for path in options.also_read), *options.arguments()]
    return [sys.executable, "-P", "-m", "irscope", name, shown, *words]


def end(process: "subprocess.Popen[bytes]") -> None:
    """With all that it started, for which it needs a session of its own. It may tidy up first."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGTERM)
        with suppress(subprocess.TimeoutExpired):
            process.wait(_GRACE_SECONDS)
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


class Subcommand:
    def __init__(self, name: str, file: Path, options: Options, words: Sequence[str]) -> None:
        self._process = subprocess.Popen(
            command_line(name, file, options, words),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
            env=environments.for_irscope(),
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._process:
            end(self._process)

    def lines(self, is_interrupted: Callable[[], bool]) -> Iterator[str]:
        """What it prints, as it comes. It is told of an interrupt, and may still have its say."""
        assert self._process.stdout
        pipe, pending, was_told = self._process.stdout.fileno(), b"", False
        while True:
            if is_interrupted() and not was_told:
                was_told = True
                self._process.send_signal(signal.SIGINT)
            if select.select([pipe], [], [], _POLL_SECONDS)[0]:
                if not (data := os.read(pipe, 1 << 16)):
                    return
                *whole, pending = (pending + data).split(b"\n")
                yield from (line.decode(errors="replace") for line in whole)
