"""Asking NVIDIA's `ptxas` and LLVM's `llvm-objdump` about a kernel, where they are installed."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from irscope.support.errors import UsageError
from irscope.vm.executables import RegisterUsage
from irscope.vm.executables.hip import AmdKernel

MAX_SECONDS = 120
"""For one kernel."""
_GET_PTXAS = "`pip install nvidia-cuda-nvcc` has one"
_GET_LLVM = "install LLVM 22, as by `apt install llvm-22` or from conda-forge's llvm-tools"
_PTXAS_FIGURES = re.compile(
    r"Compiling entry function.*?(?P<stack>\d+) bytes stack frame, (?P<stored>\d+) bytes spill "
    r"stores.*?Used (?P<registers>\d+) registers",
    re.DOTALL,
)
_REGISTER_BYTES = 4
_AMD_INSTRUCTION = re.compile(r"^\t(.*?) *// 0*([0-9A-F]+):[ 0-9A-F]*(.*)", re.MULTILINE)


def find_ptxas() -> str:
    """Return the `ptxas` that is on the path, in a CUDA toolkit, or in one of NVIDIA's wheels."""
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "bin")
    wheels = [each for root in sys.path if root for each in Path(root).glob("nvidia/*/bin")]
    folders = [*os.get_exec_path(), *map(str, (toolkit, *wheels))]
    if program := shutil.which("ptxas", path=os.pathsep.join(folders)):
        return program
    raise UsageError("ptxas is not installed", hint=_GET_PTXAS)


@lru_cache(maxsize=256)  # The findings and the table of one session ask about the same kernels.
def assembled_usage(ptxas: str, ptx: bytes, architecture: str) -> RegisterUsage:
    """Return the registers that `ptxas` gives the one kernel of some PTX."""
    done = _run([ptxas, "--verbose", f"--gpu-name={architecture}", "-o", os.devnull], ptx)
    if done.returncode or not (figures := _PTXAS_FIGURES.search(done.stderr)):
        complaint = re.search(r"(?:fatal|error) *: (.*)", done.stderr)
        raise UsageError(
            f"{ptxas} failed: {complaint[1] if complaint else f'status {done.returncode}'}",
            hint=f"put the ptxas of a CUDA toolkit that knows {architecture} first on PATH",
        )
    spills = -(-int(figures["stored"]) // _REGISTER_BYTES)
    return RegisterUsage(int(figures["registers"]), spills, int(figures["stack"]))


def amd_listing(kernel: AmdKernel) -> str:
    """Return a kernel's instructions, as the newest LLVM that is installed spells them."""
    if (objdump := _newest_objdump()) is None:
        raise UsageError(f"listing {kernel.architecture} code needs llvm-objdump", hint=_GET_LLVM)
    done = _run([objdump, f"--disassemble-symbols={kernel.name}"], kernel.image)
    if done.returncode or not (instructions := _AMD_INSTRUCTION.findall(done.stdout)):
        raise UsageError(f"{objdump} cannot list {kernel.architecture} code", hint=_GET_LLVM)
    start = int(instructions[0][1], 16)
    lines = [f"{kernel.name}:  // {kernel.architecture}"]
    for text, address, branch_target in instructions:
        offset = int(address, 16) - start
        if kernel.words and offset >= 4 * len(kernel.words):  # Padding follows the function.
            break
        remark = branch_target.replace(f"<{kernel.name}+0x", "  // to ").removesuffix(">")
        lines.append(f"  {offset:6x}  {text}{remark}")
    return "\n".join(lines)


def _newest_objdump() -> str | None:
    """Return the newest `llvm-objdump`. Debian puts each release under its number, beside an old
    default that knows no recent GPU.
    """
    folders = map(Path, (*os.get_exec_path(), "/opt/rocm/llvm/bin"))
    programs = {path.resolve() for folder in folders for path in folder.glob("llvm-objdump*")}
    usable = sorted(str(path) for path in programs if os.access(path, os.X_OK))
    return max(usable, key=_llvm_release, default=None)


@lru_cache
def _llvm_release(program: str) -> int:
    release = re.search(r"LLVM version (\d+)", _run([program, "--version"], b"").stdout)
    return int(release[1]) if release else 0


def _run(command: Sequence[str], content: bytes) -> subprocess.CompletedProcess[str]:
    """Run a tool on a file that holds `content`."""
    with tempfile.NamedTemporaryFile(prefix="irscope-kernel-") as file:
        file.write(content)
        file.flush()
        try:
            return subprocess.run(
                [*command, file.name],
                capture_output=True,
                errors="replace",
                stdin=subprocess.DEVNULL,
                timeout=MAX_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise UsageError(f"{command[0]} took more than {MAX_SECONDS} seconds") from None
        except OSError as error:
            raise UsageError(f"{command[0]} cannot be run: {error.strerror}") from None
