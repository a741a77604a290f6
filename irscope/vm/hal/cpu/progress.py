"""How far native code has got, kept where another process can read it after a crash."""

import ctypes
import mmap
import os
from pathlib import Path

NAME_BYTES = 256


class Progress(ctypes.Structure):
    """`%Progress` of pool.ll."""

    _fields_ = (
        ("marks", ctypes.c_int64),  # one for each start and each end of a dispatch in a timed run
        ("is_cut_short", ctypes.c_int64),  # a timed run is to end before its next dispatch
        ("name", ctypes.c_char * NAME_BYTES),
    )

    @property
    def kernel(self) -> str:
        """The name of the kernel that is running, or an empty one."""
        return bytes(self.name).decode(errors="replace")


_progress = Progress()


def progress() -> Progress:
    """Return the progress of this process."""
    return _progress


def share_progress(path: str | os.PathLike[str]) -> None:
    """Keep this process's progress in a file from now on."""
    global _progress
    with open(path, "w+b") as file:
        file.truncate(ctypes.sizeof(Progress))
        _progress = Progress.from_buffer(mmap.mmap(file.fileno(), 0))


def read_progress(path: str | os.PathLike[str]) -> Progress:
    """Return the progress of the process that shares this file, or its last if that died."""
    try:
        return Progress.from_buffer_copy(Path(path).read_bytes())
    except (OSError, ValueError):
        return Progress()
