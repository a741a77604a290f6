"""The public Python API, which the package `irscope` exports."""

from irscope.api.applications import record
from irscope.api.debugger import Debugger, open
from irscope.api.program import Program, compile
from irscope.api.triage import bisect, compare, extract, profile, reduce
from irscope.frameworks.exporting import export

__all__ = [
    "Debugger",
    "Program",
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
