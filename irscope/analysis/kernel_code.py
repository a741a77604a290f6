"""A kernel's machine code, PTX or SPIR-V as text. It is read, never run."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import NamedTuple

from irscope.analysis.vendor_tools import amd_listing
from irscope.support.errors import UsageError
from irscope.support.text import did_you_mean
from irscope.vm.executables import cuda, elf, executables_of, hip, metal, read_exports, vulkan
from irscope.vm.executables.machine_code import instructions
from irscope.vm.module import Module


class KernelCode(NamedTuple):
    name: str
    format: str
    executable: memoryview

    def listing(self) -> str:
        if self.format == hip.FORMAT:
            kernels = {kernel.name: kernel for kernel in hip.read(self.executable)}
            if self.name not in kernels:
                raise UsageError(f"the module holds no machine code for {self.name}")
            return amd_listing(kernels[self.name])
        for reader in (cuda, vulkan, metal):
            if self.format == reader.FORMAT:
                return str(reader.listing(self.executable, self.name))
        return "\n".join(_machine_code(elf.Library(self.executable), self.name))


def kernels_of(module: Module) -> list[KernelCode]:
    return [
        KernelCode(export.name, format, data)
        for format, data in executables_of(module)
        for export in read_exports(format, data) or ()
    ]


def kernel_listings(module: Module, pattern: str) -> list[str]:
    """Return the code of the kernel so named, or else of those matched as a glob or a part."""
    kernels = kernels_of(module)
    for glob in (pattern, f"*{pattern}*"):
        if chosen := [k for k in kernels if k.name == pattern or fnmatchcase(k.name, glob)]:
            return [kernel.listing() for kernel in chosen]
    names = [kernel.name for kernel in kernels]
    hint = did_you_mean(pattern, names) or f"the kernels are {', '.join(names[:20]) or 'none'}"
    raise UsageError(f"there is no kernel '{pattern}'", hint=hint)


def _machine_code(library: elf.Library, name: str) -> Iterator[str]:
    start = library.functions[[export.name for export in library.exports].index(name)]
    yield f"{name}:  // {library.machine}"
    for address, mnemonic, operands in instructions(library, start):
        yield f"  {address:6x}  {mnemonic:10} {operands}".rstrip()
