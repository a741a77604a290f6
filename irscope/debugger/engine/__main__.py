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

from irscope.capture import recovery
from irscope.debugger.engine.job import Job
from irscope.debugger.engine.protocol import Launch
from irscope.vm.hal.cpu.progress import progress, share_progress


def _follow_lifeline(interrupt: Callable[[], None], launch: Launch, job: Job) -> None:
    """A byte on stdin is an interrupt. Its end means that the session was killed."""
    while os.read(sys.stdin.fileno(), 1):
        interrupt()
    shutil.rmtree(launch.folder, ignore_errors=True)
    try:
        recovery.take_over(job.control.writer, progress().marks)
    finally:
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
    job = Job(connection, launch)
    try:
        arguments = (job.control.interrupt, launch, job)
        threading.Thread(target=_follow_lifeline, args=arguments, daemon=True).start()
        job.run()
    except (EOFError, ConnectionError):
        _follow_lifeline(lambda: None, launch, job)


if __name__ == "__main__":
    main()
