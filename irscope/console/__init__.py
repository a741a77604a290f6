"""The command language of `irscope debug`, the TUI's console and the Python API."""

from irscope.console import breaking, compiling, inspecting, moving, triage, values  # noqa: F401
from irscope.console.shell import Console, Line, Update

__all__ = ["Console", "Line", "Update"]
