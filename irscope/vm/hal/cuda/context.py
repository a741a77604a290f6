"""A GPU's primary context, which irscope shares with the other CUDA libraries of its process."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from irscope.vm.hal.cuda.graphs import GraphError, pop_context


class ContextLost(Exception):
    """A kernel has faulted, after which the driver refuses every call of this process."""


class Context:
    """pycuda frees an object on any thread only while its context is current, and else leaks it."""

    def __init__(self, driver: Any, gpu: Any) -> None:
        self._driver = driver
        self._handle = gpu.retain_primary_context()
        self.is_lost = False

    @contextmanager
    def current(self) -> Iterator[None]:
        """Make this context current, and afterwards restore the caller's."""
        if self.is_lost:
            raise ContextLost("a kernel of this process faulted earlier")
        self._handle.push()
        try:
            yield
        except (self._driver.Error, GraphError):
            self.is_lost = not self.responds()
            raise
        finally:
            self._driver.Context.pop()

    def abandon(self) -> None:
        """Tell pycuda that the context is lost, or it warns of each object that it cannot free."""
        if self._handle is not None:
            self._handle.push()
            pop_context()  # `detach` takes it off pycuda's stack, but not off the driver's
            self._handle.detach()
            self._handle = None

    def responds(self) -> bool:
        """Return whether the driver still takes calls. The context must be current."""
        try:
            self._driver.mem_get_info()
        except self._driver.Error:
            return False
        return True


@cache
def primary_context(driver: Any, gpu: Any) -> Context:
    """Return the GPU's context, which lasts as long as the process.

    To release a context, pycuda would make it current and leave it so.
    """
    return Context(driver, gpu)
