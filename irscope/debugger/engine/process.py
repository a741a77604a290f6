"""The session's end of an engine process."""

import os
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Pipe
from pathlib import Path
from typing import Any

from irscope.debugger.engine.protocol import Note, Request
from irscope.driver.deaths import ProcessDied, describe_death
from irscope.support import environments
from irscope.support.bugs import COMMAND_LINE
from irscope.support.errors import IrscopeError

INTERRUPT_TIMEOUT = 1.0
"""How long an interrupt goes unanswered before another one kills the engine."""
_CLOSE_SECONDS = 2.0


class EngineProcess:
    """The engine exits when its lifeline closes, so it cannot outlive this process."""

    def __init__(self, folder: Path, note: Callable[[str], None]) -> None:
        self._note = note
        self._progress = folder / f"engine-{time.monotonic_ns()}.progress"
        self._interrupted_at: float | None = None
        self._connection, theirs = Pipe()
        self._output = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the engine)
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "irscope.debugger.engine", str(theirs.fileno())],
                stdin=subprocess.PIPE,
                stdout=self._output,
                stderr=self._output,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # so that it does not get the terminal's Ctrl-C
                bufsize=0,
                env={**environments.for_irscope(), COMMAND_LINE: shlex.join(sys.argv)},
            )
        with suppress(OSError):  # If it has died already, `ask` says so.
            self._connection.send(self._progress)

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def ask(self, request: Request) -> Any:
        self._interrupted_at = None
        try:
            self._connection.send(request)
            while isinstance(reply := self._connection.recv(), Note):
                self._note(reply.text)
        except (EOFError, OSError):
            from irscope.vm.hal.cpu import read_progress

            death = self._death()
            death.marks = read_progress(self._progress).marks
            raise death from None
        if isinstance(reply, IrscopeError):
            raise reply
        return reply

    def interrupt(self) -> None:
        """Stop at the next step. A kernel that never ends has none, so asking again kills."""
        if self._interrupted_at is None:
            self._interrupted_at = time.monotonic()
            with suppress(OSError, ValueError):
                assert self._process.stdin
                self._process.stdin.write(b"!")
        elif time.monotonic() - self._interrupted_at > INTERRUPT_TIMEOUT:
            self._kill()

    def close(self) -> None:
        """All that it recorded was flushed when it stopped, so there is nothing to wait for."""
        self._kill()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_CLOSE_SECONDS)
        assert self._process.stdin
        self._process.stdin.close()
        self._connection.close()
        self._output.close()

    def _kill(self) -> None:
        """Its own children go too, such as an `iree-compile`."""
        if self._process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)

    def _death(self) -> ProcessDied:
        status = self._process.wait()
        if self._interrupted_at is not None and status == -signal.SIGKILL:
            return ProcessDied("was stopped by force, as it did not answer an interrupt")
        output = ""
        with suppress(OSError, ValueError):
            self._output.seek(0)
            output = self._output.read()[-2000:].decode(errors="replace")
        return describe_death(status, output)
