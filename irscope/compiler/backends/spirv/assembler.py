"""Assemble a SPIR-V module: its sections, and one id for each type and constant."""

import struct
from collections import defaultdict
from typing import NamedTuple

from irscope.vm.executables.spirv.encode import encode
from irscope.vm.executables.spirv.grammar import MAGIC

VERSION = 0x0001_0300  # Vulkan 1.1 takes it

_SECTIONS = (
    *("Capability", "Extension", "ExtInstImport", "MemoryModel", "EntryPoint", "ExecutionMode"),
    *("Name", "Decorate", "declarations", "entry", "locals", "code"),
)
_SECTION_OF = {name: name for name in _SECTIONS} | {"MemberDecorate": "Decorate"}


class Id(NamedTuple):
    """A value, with the id of its type."""

    number: int
    type: int = 0


Operand = Id | int | str
"""A string is text or the name of an enumerant, whichever the instruction takes there."""


class Assembler:
    def __init__(self) -> None:
        self._sections: dict[str, list[int]] = defaultdict(list)
        self._declared: dict[tuple[object, ...], int] = {}
        self._bound = 1

    def new_id(self) -> int:
        self._bound += 1
        return self._bound - 1

    def add(self, name: str, *operands: Operand, section: str = "code") -> None:
        """Add an instruction with all of its operands, its result included."""
        plain = [operand.number if isinstance(operand, Id) else operand for operand in operands]
        self._sections[_SECTION_OF.get(name, section)] += encode(name, *plain)

    def value(self, name: str, type: int, *operands: Operand, section: str = "code") -> Id:
        result = Id(self.new_id(), type)
        self.add(name, type, result, *operands, section=section)
        return result

    def once(self, name: str, *operands: Operand) -> None:
        """Declare a capability, an extension or a decoration, which may be asked for many times."""
        key = (name, *operands)
        if key not in self._declared:
            self._declared[key] = 0
            self.add(name, *operands)

    def declare(self, name: str, *operands: Operand, distinct: str = "") -> int:
        """Declare a type or an import, and return its id.

        Equal ones share an id, unless `distinct` tells them apart.
        """
        key = (distinct, name, *operands)
        if key not in self._declared:
            self._declared[key] = self.new_id()
            self.add(name, self._declared[key], *operands, section="declarations")
        return self._declared[key]

    def constant(self, name: str, type: int, *words: int) -> Id:
        key = (name, type, *words)
        if key not in self._declared:
            self._declared[key] = self.value(name, type, *words, section="declarations").number
        return Id(self._declared[key], type)

    def finish(self) -> bytes:
        body = [word for section in _SECTIONS for word in self._sections[section]]
        return struct.pack(f"<{5 + len(body)}I", MAGIC, VERSION, 0, self._bound, 0, *body)
