"""Finding `iree-compile`, and choosing its flags."""

import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from irscope.driver.options import Options
from irscope.support.errors import UsageError
from irscope.targets import Target

OLD_DUMP_FLAGS = (
    "--mlir-print-ir-after-all",
    "--mlir-print-ir-after-change",
    "--mlir-print-debuginfo",
    "--mlir-elide-elementsattrs-if-larger=16",
)
"""Those of `dump_flags` that every release has."""
_CHOOSES_TARGET = ("iree-hal-target-device", "iree-hal-target-backends")


def iree_command(options: Options, target: Target) -> list[str]:
    """The user's own flags, after ours for the target unless they name one."""
    ours = {
        "--skip-pass": options.skip_passes,
        "--tile": options.tiles,
        "--i64": options.i64,
        "--demote-f64": options.demote_f64,
    }
    for flag, given in ours.items():
        if given:
            raise UsageError(
                f"{flag} is an option of irscope's own compiler",
                hint="with --compiler iree, put iree-compile's flags after --",
            )
    return [_find(options.iree_compile), *iree_flags(options.compiler_arguments, target)]


def iree_flags(theirs: Sequence[str], target: Target) -> list[str]:
    named = {flag.lstrip("-").partition("=")[0] for flag in theirs}
    flags = {} if named.intersection(_CHOOSES_TARGET) else _target_flags(target)
    defaults = [f"--{name}={value}" for name, value in flags.items() if name not in named]
    return [*defaults, *theirs]


def dump_flags(folder: Path) -> list[str]:
    """They change only what is printed. A folder is five times quicker than stderr."""
    return [
        *OLD_DUMP_FLAGS,
        f"--mlir-print-ir-tree-dir={folder}",
        "--mlir-elide-resource-strings-if-larger=64",
    ]


def phase_flags(folder: Path) -> list[str]:
    """For the IR at the end of each phase, with the constants that a kernel may hold."""
    return [
        f"--dump-compilation-phases-to={folder}",
        "--mlir-print-debuginfo",
        "--mlir-elide-elementsattrs-if-larger=1024",
        "--mlir-elide-resource-strings-if-larger=4096",
    ]


def _target_flags(target: Target) -> dict[str, str]:
    """In the spelling that every release since 2024 accepts."""
    if target.backend == "cpu":
        return {"iree-hal-target-backends": "llvm-cpu", "iree-llvmcpu-target-cpu": target.name}
    if target.backend == "cuda":
        return {"iree-hal-target-backends": "cuda", "iree-cuda-target": target.architecture}
    known = (
        {"iree-vulkan-target": target.name} if target.name in ("rdna2", "rdna3", "ampere") else {}
    )
    return {"iree-hal-target-backends": "vulkan-spirv", **known}


def _find(given: Path | None) -> str:
    if given is not None:
        found = shutil.which(given.absolute()) or shutil.which(given)
        if found is None:
            raise UsageError(f"--iree-compile {given} is not a program that can be run")
        return str(found)
    beside = Path(sys.executable).parent
    if name := shutil.which("iree-compile") or shutil.which("iree-compile", path=beside):
        return name
    raise UsageError(
        "iree-compile is not on PATH",
        hint="give it with --iree-compile PATH, or install it: pip install iree-base-compiler",
    )
