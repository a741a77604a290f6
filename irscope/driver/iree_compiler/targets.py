"""Choose IREE's target for one of ours. Releases know different ones, so each is tried."""

import os
import subprocess
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from irscope.targets import GPU_TARGETS, Target
from irscope.targets.target import KIB

TARGET_FLAGS = {
    "cpu": "iree-llvmcpu-target-cpu",
    "cuda": "iree-cuda-target",
    "hip": "iree-hip-target",
    "vulkan": "iree-vulkan-target",
}
"""In the spelling that every release since 2024 accepts, as are the back ends."""
_BACKENDS = {"cpu": "llvm-cpu", "cuda": "cuda", "hip": "rocm", "vulkan": "vulkan-spirv"}
_DEFAULT = ""
"""Stands for no flag. IREE's default for Vulkan needs nothing optional, and has no i64."""

_TRIAL = b"""
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = arith.addf %x, %x : tensor<4xf32>
  return %y : tensor<4xf32>
}"""


class _Profile(NamedTuple):
    """A Vulkan target of IREE's that has narrow types and i64, and what else its code counts on."""

    name: str
    subgroup_size: int
    shared_memory_bytes: int


# None has matrix units: IREE's code for `ampere` hangs or fails to load on an H100.
_PROFILES = (
    _Profile("llvmpipe", 8, 32 * KIB),
    _Profile("pascal", 32, 48 * KIB),
    _Profile("rdna2", 64, 64 * KIB),
)


def backend_flag(target: Target) -> str:
    return f"--iree-hal-target-backends={_BACKENDS[target.backend]}"


def target_flags(program: str | None, target: Target, note: Callable[[str], None]) -> list[str]:
    """Return the flag for the nearest target that `program` knows; without one, for the nearest."""
    names = _nearest_first(target)
    name = names[0]
    if program and len(names) > 1:
        name = next((each for each in names if _knows(program, target, each)), name)
    wanted = target.architecture or target.name
    is_exact = name == target.name or (name and wanted.startswith(name))
    if not is_exact and target.name != "vulkan-baseline":
        note(f"IREE has no target for {wanted}, so it compiles for {name or 'its default'}")
    return _flags(target, name)


def _nearest_first(target: Target) -> list[str]:
    """Return IREE's names for the targets whose code this one runs."""
    if target.backend == "cuda":
        table = [name for name, each in GPU_TARGETS.items() if each.backend == "cuda"]
        return table[table.index(target.architecture) :: -1]
    if target.backend == "cpu":
        if target.name == "host":
            return [target.name]
        # IREE takes only the names that Clang does, which lack LLVM's aliases.
        names = [target.name, target.name.replace("_", "-")]
        if target.machine == "x86_64" and target.vector_bits > 128 and target.has_fma:
            names.append("x86-64-v3")
        return list(dict.fromkeys([*names, "generic"]))
    if target.name in GPU_TARGETS:
        return [_DEFAULT if target.name == "vulkan-baseline" else target.name]
    return [*(profile.name for profile in _PROFILES if _suits(profile, target)), _DEFAULT]


def _suits(profile: _Profile, device: Target) -> bool:
    types = device.has_i64, device.has_f16, device.has_i16, device.has_i8
    return (
        all((*types, device.has_16bit_storage, device.has_8bit_storage))
        and device.subgroup_size == profile.subgroup_size
        and device.max_shared_memory_bytes >= profile.shared_memory_bytes
        and device.max_workgroup_threads >= 1024
    )


def _flags(target: Target, name: str) -> list[str]:
    return [] if name == _DEFAULT else [f"--{TARGET_FLAGS[target.backend]}={name}"]


@cache
def _knows(program: str, target: Target, name: str) -> bool:
    """Return whether a trial compiles. IREE cannot list its targets, and takes some in vain."""
    command = [program, "-", backend_flag(target), *_flags(target, name), "-o", os.devnull]
    try:
        trial = subprocess.run(command, input=_TRIAL, capture_output=True)
    except OSError:  # the compile itself will report it
        return False
    return trial.returncode == 0
