"""The public Python API, which the package `irscope` exports."""

from irscope.api.debugger import Debugger, open
from irscope.api.program import Program, compile

__all__ = ["Debugger", "Program", "compile", "open"]
