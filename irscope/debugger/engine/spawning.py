"""Starting an engine. This imports little, so that a command can do it before all else."""

import os
import shlex
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from typing import IO, NamedTuple

from irscope.debugger import environments
from irscope.debugger.bugs import COMMAND_LINE


class Spawned(NamedTuple):
    """It waits to be told what to do, and exits when its stdin and its pipe close."""

    process: "subprocess.Popen[bytes]"
    pipe: socket.socket
    output: IO[bytes]


_ahead: dict[int, Spawned] = {}
"""By the id of its parent, since a forked process cannot wait for it."""


def spawn_ahead() -> None:
    """Start the next engine now, so that it loads its modules while this process loads its own."""
    with suppress(OSError):  # Whoever needs it tries again, and can say what is wrong.
        _ahead[os.getpid()] = spawn()


def spawn() -> Spawned:
    if waiting := _ahead.pop(os.getpid(), None):
        return waiting
    ours, theirs = socket.socketpair()
    output = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the engine)
    # In a session of its own, it does not get the terminal's Ctrl-C.
    with theirs:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "irscope.debugger.engine", str(theirs.fileno())],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            pass_fds=[theirs.fileno()],
            start_new_session=True,
            bufsize=0,
            env={**environments.for_irscope(), COMMAND_LINE: shlex.join(sys.argv)},
        )
    return Spawned(process, ours, output)
