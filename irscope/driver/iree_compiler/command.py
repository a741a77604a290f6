"""Finding `iree-compile`, and choosing its flags."""

import shutil
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from irscope.driver.device_uris import DeviceUri
from irscope.driver.iree_compiler.renamed_flags import respelt, version_of
from irscope.driver.iree_compiler.targets import TARGET_FLAGS, backend_flag, target_flags
from irscope.driver.options import Note, Options, ignore
from irscope.importers.formats.pipelines import KERNEL_PASSES, NARROWING_PASSES, PLAN_PASSES
from irscope.support.errors import UsageError
from irscope.support.extras import how_to_install
from irscope.targets import Target

MAX_LINES_FOR_EVERY_PASS = 200
_PRINT_FLAGS = (
    "--mlir-print-ir-after-all",
    "--mlir-print-ir-after-change",
    "--mlir-print-debuginfo",
)
OLD_DUMP_FLAGS = (*_PRINT_FLAGS, "--mlir-elide-elementsattrs-if-larger=16")
"""Those of `dump_flags` that every release has."""
UNVERIFIED_DUMPS = "--mlir-print-assume-verified"
"""MLIR verifies a dump on its thread pool while it holds a lock that the pool's other tasks wait
for, which can hang for good. Where a dump may be of invalid IR, threading is disabled instead."""
PHASES_FLAG = "dump-compilation-phases-to"
_DUMP_WORDS = ("dump", "print", "keep", "save-temps", "reproducer")
_CHOOSES_TARGET = ("iree-hal-target-device", "iree-hal-target-backends")
_OTHER_BACKENDS = {"hip": "rocm", "metal": "metal-spirv", "webgpu": "webgpu-spirv"}


def iree_command(options: Options, target: Target, note: Note = ignore) -> list[str]:
    """Return `iree-compile` with its flags, to which the files are still to be added."""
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
    program = _find(options.iree_compile)
    return [program, *iree_flags(_given_flags(options), target, program, note)]


def iree_compile_version(options: Options) -> str | None:
    """Return the version of the `iree-compile` in use, or None if it is missing or tells none."""
    with suppress(UsageError):
        return version_of(_find(options.iree_compile))
    return None


def flags_to_show(options: Options, target: Target) -> list[str]:
    """Return the flags for a printed command, which suit the installed release, if any."""
    program = None
    with suppress(UsageError):
        program = _find(options.iree_compile)
    return iree_flags(_given_flags(options), target, program)


def iree_flags(
    theirs: Sequence[str], target: Target, program: str | None = None, note: Note = ignore
) -> list[str]:
    """Return the user's flags, after ours for the target unless they choose one."""
    if program:
        theirs = respelt(theirs, program, note)
    named = _names(theirs)
    if named.intersection(_CHOOSES_TARGET):
        return list(theirs)
    is_chosen = named & {TARGET_FLAGS[target.backend], "iree-llvmcpu-target-triple"}
    ours = [] if is_chosen else target_flags(program, target, note)
    if program and target.backend == "hip":  # Its flag has had several names.
        ours = respelt(ours, program, ignore)
    return [backend_flag(target), *ours, *theirs]


def _given_flags(options: Options) -> Sequence[str]:
    """Return the user's flags, with the back end of a device that irscope has no target for."""
    kind = DeviceUri.parse(options.devices[0]).kind if options.devices else None
    given = options.compiler_arguments
    if kind not in _OTHER_BACKENDS or _names(given).intersection(_CHOOSES_TARGET):
        return given
    return [f"--iree-hal-target-backends={_OTHER_BACKENDS[kind]}", *given]


def _names(flags: Sequence[str]) -> set[str]:
    return {flag.lstrip("-").partition("=")[0] for flag in flags}


def asks_for_dumps(flags: Sequence[str]) -> bool:
    """Return whether a flag has the compiler write more than the module."""
    return any(word in name for name in _names(flags) for word in _DUMP_WORDS)


def dump_flags(passes: Path, phases: Path, source_lines: int) -> list[str]:
    """Return the flags that dump each pass. A folder is five times quicker than stderr.

    A pass announces itself by printing the IR. For every pass, that triples what a model's compile
    writes, so a large program has it only for the passes that hold all the work on a dispatch.
    IREE puts constants of up to 256 bytes within its kernels, which is 522 characters of hex.
    """
    progress = f"--mlir-print-ir-before={','.join(KERNEL_PASSES)}"
    if source_lines <= MAX_LINES_FOR_EVERY_PASS:
        progress = "--mlir-print-ir-before-all"
    outputs = _output_flags(passes, phases, 256, 522)
    return [*_PRINT_FLAGS, progress, "--mlir-disable-threading", *outputs]


def milestone_flags(passes: Path, phases: Path) -> list[str]:
    """Return the flags that dump only what the rules read of a compile that succeeds."""
    return [
        f"--mlir-print-ir-before={','.join([*KERNEL_PASSES, *NARROWING_PASSES])}",
        f"--mlir-print-ir-after={','.join([*KERNEL_PASSES[:1], *NARROWING_PASSES, *PLAN_PASSES])}",
        "--mlir-print-debuginfo",
        UNVERIFIED_DUMPS,
        *_output_flags(passes, phases, 1024, 4096),
    ]


def _output_flags(passes: Path, phases: Path, elements: int, characters: int) -> list[str]:
    return [
        f"--mlir-print-ir-tree-dir={passes}",
        f"--{PHASES_FLAG}={phases}",
        f"--mlir-elide-elementsattrs-if-larger={elements}",
        f"--mlir-elide-resource-strings-if-larger={characters}",
    ]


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
        hint=f"{how_to_install('iree', 'iree-base-compiler')}; or give --iree-compile PATH",
    )
