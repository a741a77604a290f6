"""One process's journal: a line of JSON for each event, and a file for each tensor.

Nothing is buffered, so all that came before a crash or a kill is there to be read.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import threading
import time
from collections.abc import Callable
from typing import Any


class Journal:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self._digests: set[str] = set()
        self._is_broken = False
        self._begin()
        os.register_at_fork(after_in_child=self._begin)

    def _begin(self) -> None:
        self.process = f"{os.getpid()}-{time.monotonic_ns()}"
        self._lock = threading.RLock()
        self._is_busy = False

    def attempt(self, work: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
        """Return what `work` does, in one thread at a time. A failure only ends the journal."""
        with self._lock:
            # The journal's own use of the binding comes back here, and is none of the program's.
            if self._is_broken or self._is_busy:
                return None
            self._is_busy = True
            try:
                return work(*arguments, **keywords)
            except Exception as error:
                self._is_broken = True
                with contextlib.suppress(OSError):
                    self.write("broke", reason=f"{type(error).__name__}: {error}")
                return None
            finally:
                self._is_busy = False

    def write(self, event: str, **fields: Any) -> None:
        line = json.dumps({"event": event, "time": time.monotonic_ns(), **fields})
        # The file is not kept open, since a program may close every descriptor.
        with open(os.path.join(self.folder, f"{self.process}.events"), "ab") as file:
            file.write(line.encode() + b"\n")

    def keep(self, data: Any) -> str:
        """Store bytes once, however often they come, and return their digest."""
        digest = digest_of(data)
        if digest not in self._digests:
            # Another process may be storing the same bytes, so the file is never truncated.
            descriptor = os.open(os.path.join(self.folder, digest), os.O_WRONLY | os.O_CREAT, 0o600)
            with open(descriptor, "wb") as file:
                file.write(data)
            self._digests.add(digest)
        return digest


def digest_of(data: Any) -> str:
    return hashlib.sha256(data).hexdigest()
