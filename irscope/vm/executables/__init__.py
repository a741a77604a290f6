"""The executables inside a module, read as data. Nothing here runs their code.

Each format has a module with `exports(data: memoryview) -> tuple[Export, ...]`.
"""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from importlib import import_module
from typing import NamedTuple

from irscope.vm.module import Module, Rodata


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


class RegisterUsage(NamedTuple):
    """The registers of one thread of a GPU kernel. None is what its source does not tell."""

    registers: int
    spills: int | None = None
    """The places in its code where a register is stored to make room, be it vector or scalar."""
    scratch_bytes: int | None = None
    """The thread's private memory, which holds what is spilled."""
    scalar_registers: int | None = None
    """On AMD's GPUs, those that a subgroup shares."""
    scalar_spills: int = 0
    subgroup_size: int | None = None


_READERS = {
    "embedded-elf-*64": "elf",
    "cuda-nvptx-*": "cuda",
    "vulkan-spirv-*": "vulkan",
    "rocm-hsaco-fb": "hip",
    "metal-msl-fb": "metal",
}
_GPU_FORMATS = {
    b"CDA1": "cuda-nvptx-fb",
    b"VKE1": "vulkan-spirv-fb",
    b"HIP1": "rocm-hsaco-fb",
    b"MTL1": "metal-msl-fb",
}


def executables_of(module: Module) -> Iterator[tuple[str, memoryview]]:
    """Yield the format and the bytes of each executable among the constants."""
    for rodata in module.rodata:
        if format := format_of(rodata):
            yield format, rodata.data


def format_of(rodata: Rodata) -> str | None:
    """Return the format of the executable that a constant holds, if it holds one."""
    first = memoryview(next(rodata.read(), b""))
    head = first.cast("B")[:8].tobytes() if first.nbytes else b""
    if head.startswith(b"\x7fELF"):
        return "embedded-elf-*64" if head[4:5] == b"\2" else "embedded-elf-*32"
    # Before IREE 3.9 a GPU executable is a bare FlatBuffer, with its magic second.
    return _GPU_FORMATS.get(head[:4]) or _GPU_FORMATS.get(head[4:])


def read_exports(format: str, data: memoryview) -> tuple[Export, ...] | None:
    """Return the kernels in an executable, or None for a format that we cannot look into."""
    for pattern, reader in _READERS.items():
        if fnmatchcase(format, pattern):
            exports: tuple[Export, ...] = import_module(f"{__name__}.{reader}").exports(data)
            return exports
    return None
