"""Files mapped into memory, so that weights are never read until a kernel touches them."""

import mmap
import os
import sys

from irscope.support.errors import UsageError

NO_RESERVE = 0x4000 if sys.platform == "linux" else 0
"""The flag that lets a private mapping be larger than the memory that could back it."""


def map_file(path: str | os.PathLike[str]) -> memoryview:
    """Read-only to Python, and copy-on-write to kernels: some of IREE's write to a constant."""
    try:
        with open(path, "rb") as file:
            if os.fstat(file.fileno()).st_size == 0:  # an empty file or a pipe
                return memoryview(file.read())
            try:
                mapping = mmap.mmap(file.fileno(), 0, mmap.MAP_PRIVATE | NO_RESERVE)
            except OSError:  # The system insists on backing it.
                mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            return memoryview(mapping).toreadonly()
    except OSError as error:
        raise UsageError(f"cannot read {os.fspath(path)}: {error.strerror}") from None
