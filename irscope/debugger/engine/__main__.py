"""The engine process. Its argument is the descriptor of its pipe."""

import gc
import os
import shutil
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection

from irscope.debugger.engine.job import Job
from irscope.debugger.engine.protocol import Launch
from irscope.vm.hal.cpu.progress import progress, share_progress

_TIDY_UP = """
import os, pathlib, sys
try:
    from irscope.capture import plans, writer
    capture = writer.CaptureWriter(pathlib.Path(sys.argv[1]))
    plans.recover(capture, int(sys.argv[2]))
    capture.close()
finally:
    os.killpg(0, 9)
"""


def _follow_lifeline(interrupt: Callable[[], None], launch: Launch) -> None:
    """A byte on stdin is an interrupt. Its end means that the session was killed."""
    while os.read(sys.stdin.fileno(), 1):
        interrupt()
    shutil.rmtree(launch.folder, ignore_errors=True)
    if launch.capture.exists():
        # Only an exec stops the other threads, and lets go of the capture, without ending us.
        arguments = ["-P", "-c", _TIDY_UP, str(launch.capture), str(progress().marks)]
        os.execv(sys.executable, [sys.executable, *arguments])
    os.killpg(0, signal.SIGKILL)


def main() -> None:
    gc.set_threshold(100_000)  # As in the command line's process, and for the same reason.
    connection = Connection(int(sys.argv[1]))
    try:
        progress_file, launch = connection.recv(), connection.recv()
    except (EOFError, ConnectionError):
        return
    with suppress(OSError):  # With no room even for this, the capture will say so.
        share_progress(progress_file)
    try:
        job = Job(connection, launch)
        arguments = (job.control.interrupt, launch)
        threading.Thread(target=_follow_lifeline, args=arguments, daemon=True).start()
        job.run()
    except (EOFError, ConnectionError):
        _follow_lifeline(lambda: None, launch)


if __name__ == "__main__":
    main()
