"""What pycuda lacks, through ctypes: graphs, which start a whole batch in one call, and pauses."""

import ctypes
import sys
from collections.abc import Callable, Iterable
from functools import cache

_RELAXED_CAPTURE = 2


class GraphError(Exception):
    """The driver refused a graph's launch."""


class Graph:
    """A CUDA graph. Its context must be current whenever it is used."""

    def __init__(self, handle: ctypes.c_void_p, stream: ctypes.c_void_p) -> None:
        self._handle, self._stream = handle, stream

    @staticmethod
    def capture(stream_handle: int, steps: Iterable[Callable[[], object]]) -> "Graph | None":
        """Return a graph of what the steps would put on the stream, without running it, or None if
        the driver declines.
        """
        driver, stream = _driver(), ctypes.c_void_p(stream_handle)
        recorded, handle = ctypes.c_void_p(), ctypes.c_void_p()
        if driver.cuStreamBeginCapture_v2(stream, _RELAXED_CAPTURE):
            return None
        try:
            for step in steps:
                step()
        finally:
            failed = driver.cuStreamEndCapture(stream, ctypes.byref(recorded))
        if failed:
            return None
        no_flags = ctypes.c_ulonglong(0)
        failed = driver.cuGraphInstantiateWithFlags(ctypes.byref(handle), recorded, no_flags)
        driver.cuGraphDestroy(recorded)
        return None if failed else Graph(handle, stream)

    def __call__(self) -> None:
        if status := _driver().cuGraphLaunch(self._handle, self._stream):
            reason = ctypes.c_char_p()
            _driver().cuGetErrorString(status, ctypes.byref(reason))
            raise GraphError(f"cuGraphLaunch failed: {(reason.value or b'').decode()}")

    def destroy(self) -> None:
        _driver().cuGraphExecDestroy(self._handle)


def pause(stream_handle: int, microseconds: int) -> None:
    """Hold the stream back for a moment, so that what is queued meanwhile runs without gaps."""
    if sys.platform != "win32":
        sleep, duration = ctypes.CDLL(None).usleep, ctypes.c_void_p(microseconds)
        _driver().cuLaunchHostFunc(ctypes.c_void_p(stream_handle), sleep, duration)


def pop_context() -> None:
    """Pop the driver's stack of contexts, and leave pycuda's own as it is."""
    _driver().cuCtxPopCurrent_v2(ctypes.byref(ctypes.c_void_p()))


@cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
