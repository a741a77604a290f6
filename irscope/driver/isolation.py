"""Doing work in a child process, so that a crash or a hang in native code ends in a message.

The two sides exchange pickled records. The child leads a session of its own, so the terminal's
Ctrl-C does not reach it, and all that it starts ends with it. It also reads a lifeline: a byte
there is an interrupt, and the end of it means that the parent is gone.
"""

import gc
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any, Generic, NamedTuple, Self, TypeVar

from irscope.driver.deaths import ProcessDied, describe_death
from irscope.driver.options import Note, ignore
from irscope.support.bugs import as_user_error
from irscope.support.errors import CompileError, IrscopeError, NoVerdict, UsageError
from irscope.vm.hal.cpu.progress import read_progress, share_progress

Result = TypeVar("Result")

INTERRUPT_TIMEOUT = 0.5
"""The seconds that a child has to answer an interrupt, before a second one may kill it."""
STILL_RUNNING = "waiting for the running kernel or pass to end; Ctrl-C again stops it by force"
_POLL_SECONDS = 0.1
_EXIT_SECONDS = 1.0


class Notice(NamedTuple):
    """A note for the user, which the child may send at any time."""

    text: str


class Activity(NamedTuple):
    """What the child is doing now, for a line of progress."""

    text: str


class Parent:
    """The child's view of the process that started it."""

    def __init__(self, connection: Connection, lifeline: int, folder: Path) -> None:
        self.connection, self.folder, self._lifeline = connection, folder, lifeline
        self._pid = os.getppid()
        self.on_interrupt: Callable[[], None] = _kill_own_group
        self.on_exit: Callable[[], None] = lambda: None
        self._watcher = threading.Thread(target=self._follow, name="lifeline", daemon=True)

    def note(self, text: str) -> None:
        self.connection.send(Notice(text))

    def report(self, activity: str) -> None:
        self.connection.send(Activity(activity))

    def watch(self) -> None:
        """From now on, call `on_interrupt` and `on_exit` from another thread."""
        if not self._watcher.is_alive():
            self._watcher.start()

    def wait_for_exit(self) -> None:
        self.watch()
        self._watcher.join()

    def _follow(self) -> None:
        while os.read(self._lifeline, 1):
            self.on_interrupt()
        # A dying process closes its files in no fixed order, so it may still hold its locks.
        deadline = time.monotonic() + _EXIT_SECONDS
        while os.getppid() == self._pid and time.monotonic() < deadline:
            time.sleep(0.005)
        shutil.rmtree(self.folder, ignore_errors=True)
        try:
            self.on_exit()
        finally:
            _kill_own_group()


class Child:
    """A process that calls `work`, which must call `Parent.watch` once it can be interrupted."""

    def __init__(
        self, work: Callable[[Parent], None], folder: Path, note: Note, *, fork: bool = False
    ) -> None:
        """Start a new interpreter, which is safe from any thread. `work` must then be picklable.

        A fork starts sooner and shares our streams and imports. It is only for a process that has
        run no kernel and has no other thread at work, such as the command line's.
        """
        self.note = self.warn = note
        """`note` takes the child's notes, and `warn` what is said about the child."""
        self.activity = ""
        self.may_kill: Callable[[], bool] = lambda: False
        """Whether one interrupt that it does not answer is enough, since nothing would be lost."""
        self._progress = folder / f"{time.monotonic_ns()}.progress"
        self._interrupts: list[float] = []
        self._status: int | None = None
        self._closing = threading.Lock()
        self._output = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the child)
        self._connection, theirs = Pipe()
        lifeline, self._lifeline = Pipe(duplex=False)
        with theirs, lifeline:
            start = self._fork if fork else self._spawn
            self.pid, self._wait = start(theirs, lifeline.fileno(), (work, folder, self._progress))

    @property
    def is_waiting(self) -> bool:
        """Whether it is alive, with no reply to read."""
        return self._status is None and not self._connection.poll()

    def ask(self, request: object) -> Any:
        self._interrupts.clear()
        with suppress(OSError):  # If it has died, `receive` says how.
            self._connection.send(request)
        return self.receive()

    def receive(self, timeout: float | None = None) -> Any:
        """Return the next reply. Raise it if it is an error, or `ProcessDied` or `TimeoutError`."""
        deadline = None if timeout is None else time.monotonic() + timeout
        while True:
            self._wait_for_message(deadline)
            try:
                message = self._connection.recv()
            except (EOFError, OSError):
                raise self._death() from None
            if isinstance(message, Notice):
                self.note(message.text)
            elif isinstance(message, Activity):
                self.activity = message.text
            elif isinstance(message, IrscopeError):
                raise message
            else:
                return message

    def interrupt(self) -> None:
        """Ask it to stop. A kernel cannot answer, so asking again kills. Any thread may ask."""
        self._interrupts.append(time.monotonic())
        with suppress(OSError):
            os.write(self._lifeline.fileno(), b"!")

    def close(self) -> None:
        """End the process. A thread that waits for its reply sees it die, and closes it too."""
        with self._closing:
            if self._status is None:
                self._kill()
                self._status = self._wait()
            for end in (self._lifeline, self._connection, self._output):
                end.close()

    def _fork(
        self, connection: Connection, lifeline: int, job: "_Job"
    ) -> tuple[int, Callable[[], int]]:
        sys.stdout.flush()
        if pid := os.fork():
            return pid, lambda: os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        try:
            os.setsid()
            for number in (signal.SIGTERM, signal.SIGHUP):
                signal.signal(number, signal.SIG_DFL)
            self._connection.close()
            self._lifeline.close()
            _work(connection, lifeline, job)
        finally:
            os._exit(1)

    def _spawn(
        self, connection: Connection, lifeline: int, job: "_Job"
    ) -> tuple[int, Callable[[], int]]:
        descriptors = connection.fileno(), lifeline
        # In PYTHONPATH, our path would make another release's `iree-compile` load this one's.
        path = [str(folder) for folder in sys.path]
        code = f"import sys; sys.path[:] = {path!a}; import {__name__} as it; it.main{descriptors}"
        process = subprocess.Popen(
            [sys.executable, "-P", "-c", code],
            stdin=subprocess.DEVNULL,
            stdout=self._output,
            stderr=self._output,
            pass_fds=descriptors,
            start_new_session=True,
        )
        connection.close()
        with suppress(OSError):
            self._connection.send((sys.argv, job))
        return process.pid, process.wait

    def _wait_for_message(self, deadline: float | None) -> None:
        has_warned = False
        while True:
            try:
                if self._connection.closed or self._connection.poll(_POLL_SECONDS):
                    return
            except KeyboardInterrupt:
                self.interrupt()
            if deadline is not None and time.monotonic() > deadline:
                raise TimeoutError
            if self._interrupts and time.monotonic() - self._interrupts[0] > INTERRUPT_TIMEOUT:
                if len(self._interrupts) > 1 or self.may_kill():
                    self._kill()
                elif not has_warned:
                    self.warn(STILL_RUNNING)
                    has_warned = True

    def _kill(self) -> None:
        # A fork that has only just begun leads no group yet.
        for kill in (os.kill, os.killpg):
            with suppress(ProcessLookupError, PermissionError):
                kill(self.pid, signal.SIGKILL)

    def _death(self) -> ProcessDied:
        if self._status is None:
            self._status = self._wait()
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, signal.SIGKILL)
        if self._interrupts and self._status == -signal.SIGKILL:
            death = ProcessDied("was stopped by force, as it did not answer an interrupt")
            death.was_interrupted = True
        else:
            output = b""
            with suppress(OSError, ValueError):
                self._output.seek(0)
                output = self._output.read()[-2000:]
            death = describe_death(self._status, output.decode(errors="replace"))
        progress = read_progress(self._progress)
        death.marks, death.kernel = progress.marks, progress.kernel
        return death


class Task(Child, Generic[Result]):
    """A child with a scratch folder of its own, whose last reply is what `work` returns.

    An interrupt ends it at once, unless `work` sets `Parent.on_interrupt`.
    """

    def __init__(
        self, work: Callable[[Parent], Result], note: Note = ignore, *, fork: bool = False
    ) -> None:
        self._scratch = tempfile.TemporaryDirectory(prefix="irscope-", ignore_cleanup_errors=True)
        super().__init__(partial(_reply, work), Path(self._scratch.name), note, fork=fork)

    def result(self, timeout: float | None = None) -> Result:
        """Return what `receive` does, but tell a death as the program's or as an interrupt."""
        try:
            result: Result = self.receive(timeout)
        except ProcessDied as death:
            if death.was_interrupted:
                raise KeyboardInterrupt from None
            death.message = f"the program {death.message}"
            if death.kernel:
                death.message = f"the kernel {death.kernel} was running when {death.message}"
                advice = "`irscope check` with the same options names the dispatch's buffers"
                death.hint = death.hint or advice
            raise
        return result

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
        self._scratch.cleanup()


_Job = tuple[Callable[[Parent], None], Path, Path]
"""The work, the scratch folder, and the file that tells how far native code has got."""


def main(descriptor: int, lifeline: int) -> None:
    """Do the job that the parent sends. This is the entry point of a new interpreter."""
    gc.set_threshold(100_000)  # As in the command line's process, and for the same reason.
    connection = Connection(descriptor)
    with suppress(EOFError, ConnectionError):
        sys.argv, job = connection.recv()  # The report of a bug holds what the user typed.
        _work(connection, lifeline, job)


def _work(connection: Connection, lifeline: int, job: _Job) -> None:
    work, folder, progress = job
    with suppress(OSError):  # With no room even for this, the work will say so.
        share_progress(progress)
    parent = Parent(connection, lifeline, folder)
    with suppress(EOFError, ConnectionError):
        work(parent)
    parent.wait_for_exit()


def _reply(work: Callable[[Parent], object], parent: Parent) -> None:
    parent.watch()
    try:
        reply = work(parent)
    except OSError as error:
        reply = UsageError(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except Exception as raised:
        reply = _portable(as_user_error(raised))
    parent.connection.send(reply)


def _portable(error: IrscopeError) -> IrscopeError:
    """Return the error as one of the public kinds, which can be pickled and need no import."""
    kinds = (UsageError, NoVerdict, CompileError, IrscopeError)
    kind = next(kind for kind in kinds if isinstance(error, kind))
    if type(error) is kind:
        return error
    return kind(error.message, at=error.at, hint=error.hint)


def _kill_own_group() -> None:
    os.killpg(0, signal.SIGKILL)
