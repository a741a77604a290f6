"""A kernel's machine code, PTX or SPIR-V as text. It is read, never run."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import NamedTuple

from irscope.support.errors import UsageError
from irscope.support.text import did_you_mean
from irscope.vm.executables import cuda, elf, executables_of, hip, metal, read_exports, vulkan
from irscope.vm.module import Module

_ARCHITECTURES = {
    "x86_64": ("CS_ARCH_X86", "CS_MODE_64"),
    "aarch64": ("CS_ARCH_ARM64", "CS_MODE_ARM"),
    "riscv64": ("CS_ARCH_RISCV", "CS_MODE_RISCV64", "CS_MODE_RISCVC"),
}
_RETURNS = ("ret", "c.jr")


class KernelCode(NamedTuple):
    name: str
    format: str
    executable: memoryview

    def listing(self) -> str:
        for reader in (cuda, vulkan, hip, metal):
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
    """Disassemble a kernel up to the first return that no jump passes; no symbol gives its size."""
    import capstone

    if library.machine not in _ARCHITECTURES:
        raise UsageError(f"{name} is for a processor that cannot be disassembled")
    architecture, *modes = (getattr(capstone, each) for each in _ARCHITECTURES[library.machine])
    decoder = capstone.Cs(architecture, sum(modes))
    decoder.skipdata = True
    start = library.functions[[export.name for export in library.exports].index(name)]
    segment = next(each for each in library.segments if 0 <= start - each.address < each.size)
    end = min((a for a in library.functions if a > start), default=segment.address + segment.size)
    code = bytes(segment.data[start - segment.address : end - segment.address])
    yield f"{name}:  // {library.machine}"
    furthest = start
    for address, _, mnemonic, operands in decoder.disasm_lite(code, start):
        yield f"  {address:6x}  {mnemonic:10} {operands}".rstrip()
        target = operands.rpartition(" ")[2].lstrip("#")
        if mnemonic.startswith(("j", "b", "cb", "tb")) and mnemonic != "bl" and target[:2] == "0x":
            furthest = max(furthest, int(target, 16) if int(target, 16) < end else 0)
        if mnemonic in _RETURNS and address >= furthest:
            return
