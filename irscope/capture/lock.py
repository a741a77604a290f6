"""One recording at a time to a path, by a lock on a file beside the capture.

The capture itself cannot bear the lock: it is replaced, and SQLite has locks of its own on it.
"""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from irscope.support.errors import UsageError

SUFFIX = "-lock"


class BeingRecorded(UsageError):
    def __init__(self, capture: Path) -> None:
        super().__init__(
            f"another irscope is recording to {capture}",
            hint="wait for it to end, or choose another name",
        )


@contextmanager
def locked(capture: Path) -> Iterator[None]:
    """Hold the lock, or raise `BeingRecorded`. The system lets go of it if this process dies."""
    path = Path(f"{capture}{SUFFIX}")
    with path.open("ab") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # The last holder may have removed the file since it was opened here.
            is_ours = os.path.samestat(os.fstat(file.fileno()), path.stat())
        except (BlockingIOError, FileNotFoundError):
            is_ours = False
        if not is_ours:
            raise BeingRecorded(capture)
        try:
            yield
        finally:
            # A lock file is empty, so one with contents is the user's.
            with suppress(OSError):
                if not path.stat().st_size:
                    path.unlink()


def require_unlocked(capture: Path) -> None:
    """Raise `BeingRecorded` if it is. The lock file of a recording that was killed is removed."""
    if os.path.exists(f"{capture}{SUFFIX}"):
        with suppress(OSError), locked(capture):
            pass
