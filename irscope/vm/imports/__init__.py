"""The functions that a module can import: `hal`, `io_parameters` and `check`."""

from functools import cache

from irscope.vm.imports import (  # noqa: F401
    buffers,
    check,
    command_buffers,
    devices,
    fences,
    parameters,
    queues,
)
from irscope.vm.imports.native import NATIVES, Native

__all__ = ["NATIVES", "Native", "find", "lookup"]


def lookup(name: str) -> Native:
    """Return an import in its newest form, such as `hal.fence.await`."""
    return NATIVES[name][0]


@cache
def find(name: str, convention: str) -> Native | None:
    """Return the import that a module means by this name and calling convention, if we have it."""
    return next(
        filter(None, (each.as_declared(convention) for each in NATIVES.get(name, ()))), None
    )
