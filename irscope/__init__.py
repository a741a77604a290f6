"""A terminal debugger for MLIR programs, with its own compiler and VM.

What is named here is the public Python API; docs/python-api.md shows it at work.
"""

from typing import TYPE_CHECKING, Any

from irscope.support.errors import CompileError, IrscopeError, NoVerdict, UsageError

if TYPE_CHECKING:
    from irscope.api import (
        Debugger,
        Program,
        bisect,
        compare,
        compile,
        export,
        extract,
        open,
        profile,
        record,
        reduce,
    )

__all__ = [
    "CompileError",
    "Debugger",
    "IrscopeError",
    "NoVerdict",
    "Program",
    "UsageError",
    "bisect",
    "compare",
    "compile",
    "export",
    "extract",
    "open",
    "profile",
    "record",
    "reduce",
]


def __getattr__(name: str) -> Any:
    """Load the API on first use, since every command imports this package."""
    if name not in __all__:
        raise AttributeError(f"module 'irscope' has no attribute '{name}'")
    from irscope import api

    return getattr(api, name)
