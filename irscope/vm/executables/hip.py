"""Read `rocm-hsaco-fb` executables, which only `sim` and `emulate` can take."""

import io
import re
from collections.abc import Iterator, Sequence

import msgspec
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import NoteSection, SymbolTableSection
from msgspec import Struct

from irscope.vm.executables import Export, RegisterUsage
from irscope.vm.executables.elf import reading_elf
from irscope.vm.executables.gpu_wrapper import pick, read_source, unwrap

FORMAT = "rocm-hsaco-fb"
_MAGIC = b"HIP1"
_READ_ONLY = 1
_METADATA_NOTE = ("AMDGPU", "32")


class AmdKernel(Struct, frozen=True):
    """One kernel of a code object, as the object's own metadata describes it."""

    name: str
    image: bytes
    """The code object, which kernels may share."""
    architecture: str
    words: Sequence[int]
    """Its machine code. Hand-written assembly may not say where that ends, and then has none."""
    shared_memory_bytes: int
    """Static shared memory, to which a launch may add."""
    register_usage: RegisterUsage


class _KernelMetadata(Struct, rename=lambda name: f".{name}"):
    name: str
    group_segment_fixed_size: int
    private_segment_fixed_size: int
    wavefront_size: int
    vgpr_count: int
    """From gfx90a on, this includes the accumulation registers."""
    sgpr_count: int
    vgpr_spill_count: int = 0
    sgpr_spill_count: int = 0


class _Metadata(Struct, rename=lambda name: f"amdhsa.{name}"):
    kernels: list[_KernelMetadata]
    target: str = ""


def read(data: memoryview) -> list[AmdKernel]:
    images = (bytes(module.blob(0)) for module in unwrap(data, _MAGIC).tables(1))
    return [kernel for image in images for kernel in read_code_object(image)]


def read_code_object(image: bytes) -> list[AmdKernel]:
    """Return the kernels of an image. One that is not yet compiled to an ELF has none."""
    if not image.startswith(b"\x7fELF"):
        return []
    with reading_elf("an AMD code object"):
        file = ELFFile(io.BytesIO(image))
        code = dict(_functions(file, image))
        return [
            AmdKernel(
                kernel.name,
                image,
                "".join(re.findall(r"gfx\w+", metadata.target)),
                code.get(kernel.name, ()),
                kernel.group_segment_fixed_size,
                _register_usage(kernel),
            )
            for metadata in _metadata(file)
            for kernel in metadata.kernels
        ]


def exports(data: memoryview) -> tuple[Export, ...]:
    root = unwrap(data, _MAGIC)
    objects = (read_code_object(bytes(module.blob(0))) for module in root.tables(1))
    modules = [{kernel.name: kernel.shared_memory_bytes for kernel in each} for each in objects]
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


def _metadata(file: ELFFile) -> Iterator[_Metadata]:
    sections = (each for each in file.iter_sections() if isinstance(each, NoteSection))
    for note in (note for section in sections for note in section.iter_notes()):
        if (note["n_name"], str(note["n_type"])) == _METADATA_NOTE:
            yield msgspec.msgpack.decode(note["n_descdata"], type=_Metadata)


def _functions(file: ELFFile, image: bytes) -> Iterator[tuple[str, Sequence[int]]]:
    """Yield the name and the words of each function."""
    tables = (each for each in file.iter_sections() if isinstance(each, SymbolTableSection))
    for symbol in (symbol for table in tables for symbol in table.iter_symbols()):
        if symbol["st_info"]["type"] == "STT_FUNC" and symbol["st_size"]:
            section = file.get_section(symbol["st_shndx"])
            start = section["sh_offset"] + symbol["st_value"] - section["sh_addr"]
            yield symbol.name, memoryview(image)[start : start + symbol["st_size"]].cast("I")


def _register_usage(kernel: _KernelMetadata) -> RegisterUsage:
    return RegisterUsage(
        registers=kernel.vgpr_count,
        spills=kernel.vgpr_spill_count + kernel.sgpr_spill_count,
        scratch_bytes=kernel.private_segment_fixed_size,
        scalar_registers=kernel.sgpr_count,
        scalar_spills=kernel.sgpr_spill_count,
        subgroup_size=kernel.wavefront_size,
    )
