"""Reads the relocatable objects that LLVM makes."""

from __future__ import annotations

import io
import struct
from enum import IntEnum, IntFlag
from typing import NamedTuple

from elftools.elf.elffile import ELFFile
from elftools.elf.enums import ENUM_E_MACHINE
from elftools.elf.relocation import RelocationSection
from elftools.elf.sections import SymbolTableSection
from msgspec import Struct

HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
SECTION = struct.Struct("<IIQQQQIIQQ")
SYMBOL = struct.Struct("<IBBHQQ")
RELOCATION = struct.Struct("<QIIq")


class SectionKind(IntEnum):
    DATA = 1
    STRINGS = 3
    RELOCATIONS = 4
    HASH = 5
    DYNAMIC = 6
    DYNAMIC_SYMBOLS = 11


class Access(IntFlag):
    WRITE = 1
    LOAD = 2
    EXECUTE = 4


class SectionHeader(NamedTuple):
    name: int = 0
    kind: int = 0
    access: int = 0
    address: int = 0
    offset: int = 0
    size: int = 0
    link: int = 0
    info: int = 0
    alignment: int = 0
    entry_size: int = 0


class Section(Struct, eq=False):
    access: Access
    alignment: int
    data: bytearray
    relocations: list[Relocation] = []


class Symbol(NamedTuple):
    section: Section
    offset: int = 0
    size: int = 0


class Relocation(NamedTuple):
    offset: int
    kind: int
    target: Symbol | str
    """A name is defined by another object."""
    addend: int = 0


class Object(NamedTuple):
    machine: int
    sections: list[Section]
    """The sections that are loaded."""
    symbols: dict[str, Symbol]


def read_object(data: bytes) -> Object:
    file = ELFFile(io.BytesIO(data))
    every = list(file.iter_sections())
    sections = {
        number: Section(Access(each["sh_flags"] & 7), each["sh_addralign"], bytearray(each.data()))
        for number, each in enumerate(every)
        if each["sh_type"] == "SHT_PROGBITS" and each["sh_flags"] & Access.LOAD
    }
    symbols = list(next(e for e in every if isinstance(e, SymbolTableSection)).iter_symbols())
    targets = [
        Symbol(sections[each["st_shndx"]], each["st_value"], each["st_size"])
        if each["st_shndx"] in sections
        else each.name
        for each in symbols
    ]
    for table in every:
        if isinstance(table, RelocationSection) and table["sh_info"] in sections:
            sections[table["sh_info"]].relocations += (
                Relocation(r["r_offset"], r["r_info_type"], targets[r["r_info_sym"]], r["r_addend"])
                for r in table.iter_relocations()
            )
    defined = {s.name: target for s, target in zip(symbols, targets) if isinstance(target, Symbol)}
    return Object(ENUM_E_MACHINE[file["e_machine"]], list(sections.values()), defined)
