"""Programs that our compiler does not read, turned into text that it does by IREE's tools."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

from irscope.inputs.onnx_functions import MODEL_START, without_functions
from irscope.support.errors import CompileError, UsageError

_INSTALL = "pip install 'iree-base-compiler[onnx]'"
_TOSA_OP = re.compile(rb'^\s*%[^=\n]*= "?tosa\.\w', re.MULTILINE)
_OPSET = 17
"""Older models are brought up to it where ONNX knows how."""


def binary_to_text(name: str, path: Path, head: bytes, folder: Path) -> Path | None:
    """Return a text copy of MLIR bytecode or an ONNX model, and None for any other file."""
    output = folder / "converted.mlir"
    if head.startswith(b"ML\xefR"):
        flags = ["--allow-unregistered-dialect", "--mlir-print-debuginfo"]
        _convert(f"{name} is MLIR bytecode", "iree-opt", path, output, *flags)
    elif MODEL_START.match(head):
        _import_onnx(f"{name} is an ONNX model", without_functions(path, folder), output)
    else:
        return None
    return output


def _import_onnx(what: str, path: Path, output: Path) -> None:
    """Convert the model, at last without ONNX's checker, which refuses onnxruntime's own ops."""
    failures = []
    for flags in [f"--opset-version={_OPSET}"], [], ["--large-model"]:
        try:
            return _convert(what, "iree-import-onnx", path, output, *flags)
        except UsageError as failure:
            failures.append(failure)
    raise failures[1]


def lower_tosa(name: str, path: Path, folder: Path) -> Path:
    """Return a lowered copy, in which each op's `loc(...)` holds its place in the TOSA file."""
    output = folder / "lowered.mlir"
    flags = ["--iree-tosa-input-transformation-pipeline", "--mlir-print-debuginfo"]
    _convert(f"{name} is in the TOSA dialect", "iree-opt", path, output, *flags)
    return output


def is_tosa(head: bytes) -> bool:
    return b"tosa." in head and _TOSA_OP.search(head) is not None


def _convert(what: str, tool: str, path: Path, output: Path, *flags: str) -> None:
    if not (program := shutil.which(tool) or shutil.which(tool, path=Path(sys.executable).parent)):
        raise UsageError(f"{what}, which needs IREE's {tool} to be read", hint=_INSTALL)
    output.unlink(missing_ok=True)
    command = [program, *flags, f"./{path}" if str(path)[0] == "-" else path, "-o", output]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode:
        diagnostics = done.stderr.decode(errors="replace").strip().splitlines() or ["it crashed"]
        if any("No module named 'onnx'" in line for line in diagnostics):
            raise UsageError(f"{what}, which needs the package onnx to be read", hint=_INSTALL)
        cause = next((line for line in diagnostics if "error:" in line), diagnostics[-1])[:1000]
        failure = CompileError if "TOSA" in what else UsageError
        raise failure(f"{what} that {tool} cannot read: {cause}")
