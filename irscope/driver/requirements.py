"""What a module asks of its devices, read without running it."""

import re

from irscope.targets import GPU_TARGETS, Target
from irscope.vm.debug_info import DebugInfo
from irscope.vm.executables import executables_of
from irscope.vm.module import Module

_FORMAT = re.compile(rb"(?:embedded|system|vmvx|cuda|vulkan|rocm|amdgcn|metal|webgpu)-\w+-[\w-]+")
MAX_FORMAT_LENGTH = 64
_DEVICES_NEEDED = re.compile(rb'module needs (\d\d?) devices|target<"\w+", \{ordinal = (\d\d?) ')
_ARCHITECTURE = re.compile(rb"(?:\.target |-amd-amdhsa-\w*-)(sm_\d+|gfx[0-9a-f]+)")
"""As PTX names it, or the metadata of an AMD code object."""


def device_count(module: Module) -> int:
    """Return how many devices it needs, which only its message for having too few tells."""
    needs = (need for each in module.functions for need in _DEVICES_NEEDED.findall(each.bytecode))
    return max((int(count or 0) or int(ordinal or 0) + 1 for count, ordinal in needs), default=1)


def runs_on_one_device(module: Module) -> bool:
    """Return whether it asks for one device, and has code for only one kind."""
    return device_count(module) == 1 and len(set(formats(module))) == 1


def gpu(module: Module) -> Target | None:
    """Return the known GPU that it was compiled for, as our attribute or its kernels tell."""
    info = DebugInfo.of(module)
    code = (data for format, data in executables_of(module) if format.startswith(("cuda", "rocm")))
    names = [match[1].decode() for data in code if (match := _ARCHITECTURE.search(data))]
    return GPU_TARGETS.get(names[0] if names else info.target if info else "")


def formats(module: Module) -> list[str]:
    """Return the formats of executable that it asks its device about."""
    short = (bytes(each.data) for each in module.rodata if each.size < MAX_FORMAT_LENGTH)
    return [text.decode() for text in short if _FORMAT.fullmatch(text)]


def backend(module: Module) -> str:
    """Return the kind of device that its executables are for: the CPU if there is a choice."""
    kinds = {format.partition("-")[0] for format, _ in executables_of(module)}
    return "cpu" if "embedded" in kinds else min(kinds & {"cuda", "vulkan"}, default="cpu")
