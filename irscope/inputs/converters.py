"""Programs that our compiler does not read, turned into text that it does by IREE's tools."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

from irscope.inputs.onnx_files import MODEL_START
from irscope.support.errors import CompileError, UsageError
from irscope.support.extras import how_to_install

_INSTALL = how_to_install("iree", "iree-base-compiler[onnx]")
_TOSA_OP = re.compile(rb'^\s*%[^=\n]*= "?tosa\.\w', re.MULTILINE)
_ONNX_IMPORT = Path(__file__).with_name("onnx_import.py")


def binary_to_text(name: str, path: Path, head: bytes, folder: Path) -> Path | None:
    """Return a text copy of MLIR bytecode or an ONNX model, and None for any other file."""
    output = folder / "converted.mlir"
    if head.startswith(b"ML\xefR"):
        flags = ["--allow-unregistered-dialect", "--mlir-print-debuginfo"]
        _convert(f"{name} is MLIR bytecode", "iree-opt", path, output, *flags)
    elif MODEL_START.match(head):
        _import_onnx(f"{name} is an ONNX model", path, output)
    else:
        return None
    return output


def _import_onnx(what: str, path: Path, output: Path) -> None:
    """Run our script with the Python that has IREE's importer, which need not be this one."""
    tool = Path(_find(what, "iree-import-onnx")).resolve()
    python = shutil.which("python", path=tool.parent) or sys.executable
    _run(what, "IREE's importer", [python, str(_ONNX_IMPORT)], path, output)


def lower_tosa(name: str, path: Path, folder: Path) -> Path:
    """Return a lowered copy, in which each op's `loc(...)` holds its place in the TOSA file."""
    output = folder / "lowered.mlir"
    flags = ["--iree-tosa-input-transformation-pipeline", "--mlir-print-debuginfo"]
    _convert(f"{name} is in the TOSA dialect", "iree-opt", path, output, *flags)
    return output


def is_tosa(head: bytes) -> bool:
    return b"tosa." in head and _TOSA_OP.search(head) is not None


def _find(what: str, tool: str) -> str:
    if not (program := shutil.which(tool) or shutil.which(tool, path=Path(sys.executable).parent)):
        raise UsageError(f"{what}, which needs IREE's {tool} to be read", hint=_INSTALL)
    return program


def _convert(what: str, tool: str, path: Path, output: Path, *flags: str) -> None:
    _run(what, tool, [_find(what, tool), *flags], path, output)


def _run(what: str, tool: str, words: list[str], path: Path, output: Path) -> None:
    output.unlink(missing_ok=True)
    command = [*words, f"./{path}" if str(path)[0] == "-" else path, "-o", output]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode:
        diagnostics = done.stderr.decode(errors="replace").strip().splitlines() or ["it crashed"]
        if any("No module named 'onnx'" in line for line in diagnostics):
            raise UsageError(f"{what}, which needs the package onnx to be read", hint=_INSTALL)
        cause = next((line for line in diagnostics if "error:" in line), diagnostics[-1])[:1000]
        failure = CompileError if "TOSA" in what else UsageError
        raise failure(f"{what} that {tool} cannot read: {cause}")
