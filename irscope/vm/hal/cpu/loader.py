"""Loads an embedded ELF into this process."""

import mmap
import struct
from typing import NamedTuple

from irscope.targets import Target
from irscope.vm.executables import elf
from irscope.vm.hal.cpu.features import require_features
from irscope.vm.hal.cpu.memory import Block, map_block
from irscope.vm.status import Status, Trap

_ENVIRONMENT = struct.Struct("<QQQQ64x")
"""Pointers to constants, to an import thunk and to two import tables; then processor features."""
_PROTECTIONS = {elf.READ: mmap.PROT_READ, elf.WRITE: mmap.PROT_WRITE, elf.EXECUTE: mmap.PROT_EXEC}


class Kernel(NamedTuple):
    address: int
    environment: int
    scratch_bytes: int
    image: Block | None = None
    """Keeps the code mapped."""


def load(data: memoryview, constants: bytes, host: Target) -> list[Kernel]:
    library = elf.Library(data)
    require_features(library, host)
    imports = library.imports()
    if needed := [name for name in imports if not name.startswith("?")]:
        message = f"the kernels call {', '.join(map(repr, needed))}, which a plugin must supply"
        raise Trap(Status.UNIMPLEMENTED, message)

    # After the image come the environment, a null for each optional import, and the constants.
    environment = _whole_pages(library.size)
    nulls = environment + _ENVIRONMENT.size
    words = nulls + 8 * len(imports)
    image = map_block(words + len(constants))
    base = image.address
    for segment in library.segments:
        image.view[segment.address : segment.address + len(segment.data)] = segment.data
    for address, target in library.relocations.items():
        struct.pack_into("<Q", image.view, address, (base + target) % (1 << 64))
    _ENVIRONMENT.pack_into(image.view, environment, base + words, 0, base + nulls, base + nulls)
    image.view[words : words + len(constants)] = constants
    image.protect(_protection(segment) for segment in library.segments)
    return [
        Kernel(base + function, base + environment, export.shared_memory_bytes or 0, image)
        for function, export in zip(library.functions, library.exports)
    ]


def _whole_pages(size: int) -> int:
    return size + -size % mmap.PAGESIZE


def _protection(segment: elf.Segment) -> tuple[int, int, int]:
    start = segment.address - segment.address % mmap.PAGESIZE
    flags = sum(protection for bit, protection in _PROTECTIONS.items() if segment.flags & bit)
    return start, _whole_pages(segment.address + segment.size) - start, flags
