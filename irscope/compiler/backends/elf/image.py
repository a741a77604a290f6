"""Lays sections out as a shared object that needs nothing from outside.

An address is also the offset in the file. There are three segments: constants, code, and the
tables that hold pointers, which the loader must write to.
"""

import struct
from collections.abc import Mapping, Sequence

from irscope.compiler.backends.elf.objects import (
    HEADER,
    RELOCATION,
    SECTION,
    SYMBOL,
    Access,
    Section,
    SectionHeader,
    SectionKind,
    Symbol,
)
from irscope.compiler.backends.elf.relocations import ARCHITECTURES
from irscope.support.errors import CompileError

_SEGMENT = struct.Struct("<IIQQQQQQ")
_IDENTITY = b"\x7fELF\x02\x01\x01"  # 64 bits, little-endian, version 1
_SHARED_OBJECT = 3
_LOAD, _DYNAMIC = 1, 2
_GLOBAL_FUNCTION = 0x12
_PAGE = {62: 1 << 12, 183: 1 << 16}  # the largest that each machine's systems use

_TABLES = Access.LOAD | Access.WRITE
_GROUPS = {".rodata": Access.LOAD, ".text": Access.LOAD | Access.EXECUTE, ".data": _TABLES}
_PERMISSIONS = {".rodata": 4, ".text": 5, ".data": 6}


def write_image(
    machine: int,
    sections: Sequence[Section],
    definitions: Mapping[str, Symbol],
    functions: Mapping[str, Symbol],
) -> bytes:
    """Return a shared object.

    `definitions` answer the names that sections refer to; `functions` are exported.
    """
    image = _Image(machine)
    for name, access in _GROUPS.items():
        image.add_group(name, [section for section in sections if section.access == access])
    rebases = b"".join(image.relocate(section, definitions) for section in sections)
    image.add_loader_tables(functions, rebases)
    return image.finish()


class _Image:
    def __init__(self, machine: int) -> None:
        self._machine = machine
        self._data = bytearray(HEADER.size + (len(_GROUPS) + 1) * _SEGMENT.size)
        self._addresses: dict[Section, int] = {}
        self._headers = {"": SectionHeader()}

    def add_group(self, name: str, sections: Sequence[Section]) -> None:
        start = self._append(b"", _PAGE[self._machine] if self._addresses else 64)
        for section in sections:
            self._addresses[section] = self._append(section.data, section.alignment)
        size = len(self._data) - start
        self._headers[name] = SectionHeader(
            0, SectionKind.DATA, _GROUPS[name], start, start, size, alignment=64
        )

    def relocate(self, section: Section, definitions: Mapping[str, Symbol]) -> bytes:
        """Patch what is known now, and return the relocations left to the loader."""
        architecture, rebases = ARCHITECTURES[self._machine], []
        for offset, kind, target, addend in section.relocations:
            if isinstance(target, str) and target not in definitions:
                raise CompileError(
                    f"a kernel needs the library function {target}, which an executable lacks",
                    hint="does the program use integers of more than 64 bits?",
                )
            symbol = definitions[target] if isinstance(target, str) else target
            place, address = self._addresses[section] + offset, self._address(symbol) + addend
            if kind == architecture.pointer:
                rebases.append(RELOCATION.pack(place, architecture.rebase, 0, address))
            else:
                (word,) = struct.unpack_from("<I", self._data, place)
                patched = architecture.patches[kind](word, place, address)
                struct.pack_into("<I", self._data, place, patched)
        return b"".join(rebases)

    def add_loader_tables(self, functions: Mapping[str, Symbol], rebases: bytes) -> None:
        strings, starts = _string_table(["", *functions])
        text = self._number(".text")
        symbols = bytes(SYMBOL.size) + b"".join(
            SYMBOL.pack(starts[name], _GLOBAL_FUNCTION, 0, text, self._address(at), at.size)
            for name, at in functions.items()
        )
        # One bucket, whose chain runs through every symbol.
        count = len(functions) + 1
        hashes = struct.pack(f"<{count + 3}I", 1, count, count - 1, 0, *range(count - 1))
        tags = {
            5: self._table(".dynstr", SectionKind.STRINGS, strings),
            10: len(strings),
            6: self._table(".dynsym", SectionKind.DYNAMIC_SYMBOLS, symbols, ".dynstr", SYMBOL.size),
            11: SYMBOL.size,
            4: self._table(".hash", SectionKind.HASH, hashes, ".dynsym", 4),
            7: self._table(
                ".rela.dyn", SectionKind.RELOCATIONS, rebases, ".dynsym", RELOCATION.size
            ),
            8: len(rebases),
            9: RELOCATION.size,
            0: 0,
        }
        entries = b"".join(struct.pack("<QQ", *tag) for tag in tags.items())
        self._table(".dynamic", SectionKind.DYNAMIC, entries, ".dynstr", 16)

    def finish(self) -> bytes:
        segments = self._segments()
        names, starts = _string_table([*self._headers, ".shstrtab"])
        self._headers[".shstrtab"] = SectionHeader(
            kind=SectionKind.STRINGS, offset=self._append(names), size=len(names)
        )
        rows = [header._replace(name=starts[name]) for name, header in self._headers.items()]
        table = self._append(b"".join(SECTION.pack(*row) for row in rows))
        header = HEADER.pack(
            *(_IDENTITY, _SHARED_OBJECT, self._machine, 1, 0, HEADER.size, table, 0, HEADER.size),
            *(_SEGMENT.size, len(segments), SECTION.size, len(rows), len(rows) - 1),
        )
        start = header + b"".join(segments)
        self._data[: len(start)] = start
        return bytes(self._data)

    def _segments(self) -> list[bytes]:
        def segment(kind: int, permissions: int, start: int, stop: int, alignment: int) -> bytes:
            size = stop - start
            return _SEGMENT.pack(kind, permissions, start, start, start, size, size, alignment)

        edges = [0, self._headers[".text"].address, self._headers[".data"].address, len(self._data)]
        loads = [
            segment(_LOAD, permissions, start, stop, _PAGE[self._machine])
            for permissions, start, stop in zip(_PERMISSIONS.values(), edges, edges[1:])
        ]
        dynamic = self._headers[".dynamic"].address
        return [*loads, segment(_DYNAMIC, _PERMISSIONS[".data"], dynamic, len(self._data), 8)]

    def _table(
        self, name: str, kind: SectionKind, data: bytes, link: str = "", entry_size: int = 0
    ) -> int:
        start = self._append(data)
        local_symbols = int(kind == SectionKind.DYNAMIC_SYMBOLS)
        self._headers[name] = SectionHeader(
            0,
            kind,
            _TABLES,
            start,
            start,
            len(data),
            self._number(link),
            local_symbols,
            8,
            entry_size,
        )
        return start

    def _append(self, data: bytes | bytearray, alignment: int = 8) -> int:
        self._data += bytes(-len(self._data) % max(alignment, 1))
        self._data += data
        return len(self._data) - len(data)

    def _address(self, symbol: Symbol) -> int:
        return self._addresses[symbol.section] + symbol.offset

    def _number(self, name: str) -> int:
        return list(self._headers).index(name)


def _string_table(names: Sequence[str]) -> tuple[bytes, dict[str, int]]:
    table, starts = bytearray(), {}
    for name in names:
        starts[name] = len(table)
        table += name.encode() + b"\0"
    return bytes(table), starts
