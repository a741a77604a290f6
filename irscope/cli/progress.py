"""One line on a terminal's stderr that says what is taking so long. Quick work shows nothing."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from irscope.support.errors import IrscopeError
from irscope.support.text import printable

_QUIET_SECONDS = 1.0
_TICK_SECONDS = 0.2

_lock = threading.RLock()
_is_drawn = False


@contextmanager
def progress(activity: str | Callable[[], str]) -> Iterator[None]:
    if not sys.stderr.isatty() or os.environ.get("TERM") == "dumb":
        yield
        return
    start, ended = time.monotonic(), threading.Event()

    def tick() -> None:
        while not ended.wait(_TICK_SECONDS):
            if (seconds := time.monotonic() - start) >= _QUIET_SECONDS:
                with suppress(IrscopeError, OSError):
                    _draw(f"{seconds:.0f} s  {activity() if callable(activity) else activity}")

    thread = threading.Thread(target=tick, name="progress", daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
        _draw("")


@contextmanager
def out_of_the_way() -> Iterator[None]:
    """Erase the line, and keep it away while something else writes to the terminal."""
    with _lock:
        _draw("")
        yield


def _draw(text: str) -> None:
    global _is_drawn
    with _lock:
        if text or _is_drawn:
            width = os.get_terminal_size(sys.stderr.fileno()).columns or 80
            sys.stderr.write(f"\r{printable(text)[: width - 1]}\x1b[K")
            sys.stderr.flush()
        _is_drawn = bool(text)
