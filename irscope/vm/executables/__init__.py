"""The executables inside a module, read as data. Nothing here runs their code.

Each format has a module with `exports(data: memoryview) -> tuple[Export, ...]`.
"""

from fnmatch import fnmatchcase
from importlib import import_module
from typing import NamedTuple


class Export(NamedTuple):
    """One kernel of an executable. None is what the format does not tell."""

    name: str
    workgroup_size: tuple[int, int, int] | None = None
    shared_memory_bytes: int | None = None
    """On a CPU, the scratch memory of a workgroup."""
    constant_count: int | None = None
    binding_count: int | None = None
    read_only: tuple[bool, ...] | None = None
    """Whether the kernel only reads each binding."""
    source: tuple[str, int] | None = None
    """A file and a line."""
    registers: int | None = None
    """For each thread. Only a CUDA driver tells, once it has loaded the kernel."""


_READERS = {
    "embedded-elf-*64": "elf",
    "cuda-nvptx-*": "cuda",
    "vulkan-spirv-*": "vulkan",
    "rocm-hsaco-fb": "hip",
    "metal-msl-fb": "metal",
}


def read_exports(format: str, data: memoryview) -> tuple[Export, ...] | None:
    """Return the kernels in an executable, or None for a format that we cannot look into."""
    for pattern, reader in _READERS.items():
        if fnmatchcase(format, pattern):
            exports: tuple[Export, ...] = import_module(f"{__name__}.{reader}").exports(data)
            return exports
    return None
