"""What to say when the fault is irscope's own."""

import os
import platform
import shlex
import sys
import tempfile
import traceback
from importlib.metadata import version

from irscope.support.errors import IrscopeError


def as_user_error(error: BaseException) -> IrscopeError:
    if isinstance(error, IrscopeError):
        return error
    if isinstance(error, RecursionError):
        return IrscopeError("the input is nested too deeply", hint="see docs/limits.md")
    return internal_error(error)


def internal_error(error: BaseException) -> IrscopeError:
    """One line for the user, with the traceback saved for a report."""
    if isinstance(error, MemoryError):
        return IrscopeError("out of memory")
    packages = ", ".join(f"{name} {version(name)}" for name in ("irscope", "numpy", "llvmlite"))
    system = f"{packages}, Python {platform.python_version()}, {platform.platform()}"
    command = shlex.join(sys.argv)
    details = f"{command}\n{system}\n\n{''.join(traceback.format_exception(error))}"
    hint = "this is a bug in irscope; please report it with the input"
    try:
        descriptor, path = tempfile.mkstemp(prefix="irscope-bug-", suffix=".txt")
        with os.fdopen(descriptor, "w", errors="replace") as report:
            report.write(details)
        hint += f" and {path}"
    except OSError:
        hint += " and this command"
    return IrscopeError(f"internal error: {type(error).__name__}: {error}", hint=hint)
