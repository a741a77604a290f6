"""An embedded ELF, the executable of a CPU, as data.

Its library of kernels is found by following its relocations, so none of its code has to run.
"""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from elftools.elf.dynamic import DynamicSegment
from elftools.elf.elffile import ELFFile
from elftools.elf.relocation import RelocationTable

from irscope.vm.executables import Export
from irscope.vm.status import MalformedModule

EXECUTE, WRITE, READ = 1, 2, 4
MACHINES = {"EM_X86_64": "x86_64", "EM_AARCH64": "aarch64", "EM_RISCV": "riscv64"}
SCRATCH_PAGE = 4096

_MAX_IMAGE = 1 << 32


class _Layout(NamedTuple):
    """Byte offsets in one version of the library, and within a kernel's attributes."""

    names: int
    sources: int
    attributes_stride: int
    counts: int


_LAYOUTS = {5: _Layout(48, 64, 72, 0), 6: _Layout(64, 88, 64, 8)}
_IMPORTS, _COUNT, _FUNCTIONS, _ATTRIBUTES = 8, 24, 32, 40


class Segment(NamedTuple):
    address: int
    size: int
    flags: int
    data: memoryview
    """Zeros follow it, up to `size`."""


class Library:
    """Addresses count from wherever the image is loaded."""

    def __init__(self, data: memoryview) -> None:
        if bytes(data[:6]) != b"\x7fELF\2\1":
            raise MalformedModule("there is no 64-bit little-endian ELF header at offset 0")
        self.relocations: dict[int, int] = {}
        """For each address that holds a pointer, the address that it points to."""
        with reading_elf("the ELF"):
            file = ELFFile(io.BytesIO(data))
            self.machine = MACHINES.get(file["e_machine"], "unknown")
            self.segments = list(self._read_segments(file, data))
            self.size = max((each.address + each.size for each in self.segments), default=0)
            for segment in file.iter_segments():
                if isinstance(segment, DynamicSegment):
                    self.relocations.update(self._read_relocations(segment))
        self._root, self.version = self._find_root()
        (count,) = self._load("I", self._root + _COUNT)
        table = self.relocations.get(self._root + _FUNCTIONS, 0)
        self.functions = [self._function(table + 8 * index) for index in range(count)]
        self.exports = tuple(self._export(index) for index in range(count))

    def imports(self) -> list[str]:
        """Return the functions that it wants of its host.

        Those that begin with `?` are optional.
        """
        (count,) = self._load("I", self._root + _IMPORTS)
        names = self.relocations.get(self._root + _IMPORTS + 8, 0)
        if count > len(self.relocations):
            raise MalformedModule(f"the library at {self._root:#x} cannot have {count} imports")
        return [self._string(names + 8 * index) or "" for index in range(count)]

    def _at(self, address: int, length: int) -> bytes:
        for segment in self.segments:
            start = address - segment.address
            if 0 <= start <= segment.size - length:
                return bytes(segment.data[start : start + length]).ljust(length, b"\0")
        raise MalformedModule(f"the ELF has no {length} bytes at address {address:#x}")

    def _load(self, codes: str, address: int) -> tuple[Any, ...]:
        return struct.unpack("<" + codes, self._at(address, struct.calcsize("<" + codes)))

    def _string(self, pointer: int) -> str | None:
        address = self.relocations.get(pointer, -1)
        for segment in self.segments:
            if 0 <= (start := address - segment.address) < segment.size:
                text = bytes(segment.data[start : start + 4096]).partition(b"\0")[0]
                return text.decode(errors="replace")
        return None

    def _read_segments(self, file: ELFFile, data: memoryview) -> Iterator[Segment]:
        for each in file.iter_segments("PT_LOAD"):
            address, size = each["p_vaddr"], each["p_memsz"]
            contents = data[each["p_offset"] :][: each["p_filesz"]]
            if not each["p_filesz"] == len(contents) <= size <= _MAX_IMAGE - address:
                raise MalformedModule(f"the ELF's segment at address {address:#x} does not fit")
            yield Segment(address, size, each["p_flags"], contents)

    def _read_relocations(self, dynamic: DynamicSegment) -> Iterator[tuple[int, int]]:
        """Yield the places to relocate, each with its value.

        A shared object has only pointers to relocate: to a symbol, or to its own start.
        """
        tables = dynamic.get_relocation_tables().values()
        for table in (each for each in tables if isinstance(each, RelocationTable)):
            for entry in table.iter_relocations():
                address, target = entry["r_offset"], entry["r_addend"]
                if entry["r_info_sym"]:
                    symbol = dynamic.get_symbol(entry["r_info_sym"])
                    if symbol["st_shndx"] == "SHN_UNDEF":
                        raise MalformedModule(f"the ELF leaves {symbol.name} undefined")
                    target += symbol["st_value"]
                if address + 8 > self.size:
                    raise MalformedModule(f"the ELF relocates {address:#x}, outside its image")
                if entry["r_info_type"]:
                    yield address, target

    def is_code(self, address: int | None) -> bool:
        return address is not None and any(
            each.flags & EXECUTE and 0 <= address - each.address < each.size
            for each in self.segments
        )

    def _find_root(self) -> tuple[int, int]:
        """Find the library's root, which points first to a header that begins with the version, and
        later to its functions.
        """
        for root, header in self.relocations.items():
            functions = self.relocations.get(root + _FUNCTIONS, -1)
            if self.is_code(self.relocations.get(functions)) and 0 <= header <= self.size - 4:
                (version,) = self._load("I", header)
                if version in _LAYOUTS and root + _COUNT not in self.relocations:
                    return root, version
        raise MalformedModule("the ELF holds no library of kernels of version 5 or 6")

    def _function(self, pointer: int) -> int:
        if not self.is_code(self.relocations.get(pointer)):
            raise MalformedModule(f"the pointer at {pointer:#x} does not lead to a kernel")
        return self.relocations[pointer]

    def _export(self, index: int) -> Export:
        layout = _LAYOUTS[self.version]
        names, attributes, sources = (
            self.relocations.get(self._root + field)
            for field in (layout.names, _ATTRIBUTES, layout.sources)
        )
        name = self._string(names + 8 * index) if names else ""
        export = Export(name or f"kernel_{index}", (1, 1, 1))
        if attributes:
            address = attributes + index * layout.attributes_stride + layout.counts
            pages, constants, bindings = self._load("HBB", address)
            export = export._replace(
                shared_memory_bytes=pages * SCRATCH_PAGE,
                constant_count=constants,
                binding_count=bindings,
            )
        if sources and (path := self._string(sources + 16 * index + 8)):
            line, length = self._load("II", sources + 16 * index)
            export = export._replace(source=(path[:length], line))
        return export


@contextmanager
def reading_elf(what: str) -> Iterator[None]:
    """Report damage as such. Beside its own errors, pyelftools lets any of Python's through."""
    try:
        yield
    except MalformedModule:
        raise
    except Exception as error:
        raise MalformedModule(f"{what} is damaged: {error}") from error


def exports(data: memoryview) -> tuple[Export, ...]:
    return Library(data).exports
