"""Read `rocm-hsaco-fb` executables, which only `sim` and `emulate` can take."""

import io
from collections.abc import Iterator

from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection

from irscope.vm.executables import Export
from irscope.vm.executables.elf import reading_elf
from irscope.vm.executables.gpu_wrapper import pick, read_source, unwrap

FORMAT = "rocm-hsaco-fb"
_MAGIC = b"HIP1"
_READ_ONLY = 1
_DESCRIPTOR = ".kd"
"""Ends the name of a kernel's descriptor, whose first word is its static shared memory."""


def exports(data: memoryview) -> tuple[Export, ...]:
    root = unwrap(data, _MAGIC)
    with reading_elf("an AMD code object"):
        modules = [dict(_shared_memory(bytes(module.blob(0)))) for module in root.tables(1)]
    found = []
    for export in root.tables(0):
        name, size, flags = export.string(1), export.struct(2, "III"), export.scalars(5, "Q")
        static = pick(modules, export.scalar(0, "I"), "code object").get(name)
        found.append(
            Export(
                name,
                (size[0], size[1], size[2]) if size else None,
                None if static is None else static + export.scalar(3, "I"),
                export.scalar(4, "I"),
                len(flags),
                tuple(bool(each & _READ_ONLY) for each in flags),
                read_source(export.table(6)),
            )
        )
    return tuple(found)


def listing(data: memoryview, name: str) -> str:
    return f"// {name} is stored as an AMD code object, which llvm-objdump can list.\n"


def _shared_memory(image: bytes) -> Iterator[tuple[str, int]]:
    """Yield each kernel's name and bytes. An image that is not yet compiled to an ELF has none."""
    if not image.startswith(b"\x7fELF"):
        return
    file = ELFFile(io.BytesIO(image))
    tables = [each for each in file.iter_sections() if isinstance(each, SymbolTableSection)]
    for symbol in (symbol for table in tables for symbol in table.iter_symbols()):
        if symbol.name.endswith(_DESCRIPTOR):
            offset = next(file.address_offsets(symbol["st_value"], 4))
            taken = int.from_bytes(image[offset : offset + 4], "little")
            yield symbol.name.removesuffix(_DESCRIPTOR), taken
