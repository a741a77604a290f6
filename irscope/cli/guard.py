"""Doing work that runs native code in a forked child, so that a crash still ends in a message.

A session's engine does the same and records; this costs less, for commands that record nothing.
"""

import os
import signal
import sys
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path

from irscope.cli.output import INTERRUPTED, exit_status_of
from irscope.support.errors import IrscopeError

_PROGRESS = "progress"


class Crash(IrscopeError):
    signal = 0


def guarded(work: Callable[[Path], int | None]) -> int:
    """`work` is given a scratch folder, and gives the exit status."""
    with tempfile.TemporaryDirectory(prefix="irscope-", ignore_cleanup_errors=True) as name:
        folder = Path(name)
        lifeline, held = os.pipe()
        sys.stdout.flush()
        if (child := os.fork()) == 0:
            os.close(held)
            try:
                os._exit(exit_status_of(lambda: _as_child(work, folder, lifeline)))
            finally:
                os._exit(1)
        os.close(lifeline)
        try:
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        except KeyboardInterrupt:
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
            return INTERRUPTED
        finally:
            os.close(held)
        if status < 0:
            crash = _crash(status, folder)
            crash.signal = -status
            raise crash
        return status


def _as_child(work: Callable[[Path], int | None], folder: Path, lifeline: int) -> int | None:
    from irscope.vm.hal.cpu import share_progress

    def exit_with_parent() -> None:
        import shutil

        os.read(lifeline, 1)
        shutil.rmtree(folder, ignore_errors=True)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=exit_with_parent, daemon=True).start()
    share_progress(folder / _PROGRESS)
    return work(folder)


def _crash(status: int, folder: Path) -> Crash:
    from irscope.driver.deaths import describe_death
    from irscope.vm.hal.cpu import read_progress

    death = describe_death(status)
    if not (kernel := read_progress(folder / _PROGRESS).kernel):
        return Crash(f"the program {death.message}", hint=death.hint)
    return Crash(
        f"the kernel {kernel} was running when the program {death.message}",
        hint=death.hint or "`irscope check` with the same options names the dispatch's buffers",
    )
