"""The command language of `irscope debug`, the TUI's console and the Python API."""

from irscope.console import (  # noqa: F401
    breaking,
    compiling,
    inspecting,
    kernels,
    moving,
    triage,
    values,
)
from irscope.console.shell import Console, Line, Update

__all__ = ["Console", "Line", "Update"]
