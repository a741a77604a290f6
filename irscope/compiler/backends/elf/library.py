"""IREE's executable library, version 6: the kernels, and the tables that describe them."""

import struct
from collections.abc import Sequence
from functools import cache

from msgspec import Struct

from irscope.compiler.backends.elf.image import write_image
from irscope.compiler.backends.elf.objects import Access, Relocation, Section, Symbol, read_object
from irscope.compiler.backends.elf.relocations import ARCHITECTURES
from irscope.compiler.backends.llvm.codegen import Job, Machine, run
from irscope.compiler.backends.llvm.function import SYMBOL

_VERSION = 6
_QUERY = "iree_hal_executable_library_query"

# Flags, scratch pages, constants, bindings, the workgroup's size, parameters, and spare room.
_ATTRIBUTES = struct.Struct("<QHBBIIHH40x")

_QUERY_SOURCE = f"""
@library = external hidden constant i8

define ptr @{_QUERY}(i32 %version, ptr %environment) nounwind {{
  %known = icmp eq i32 %version, {_VERSION}
  %answer = select i1 %known, ptr @library, ptr null
  ret ptr %answer
}}
"""


class CpuKernel(Struct, frozen=True):
    name: str
    code: bytes
    """A relocatable object."""
    constant_count: int
    binding_count: int
    source: tuple[str, int] | None


def link_library(kernels: Sequence[CpuKernel], machine: Machine) -> bytes:
    query = read_object(_query_code(machine))
    objects = {kernel.code: read_object(kernel.code) for kernel in kernels}
    functions = {kernel.name: objects[kernel.code].symbols[SYMBOL] for kernel in kernels}
    tables = _Tables(ARCHITECTURES[query.machine].pointer)
    library = tables.library(kernels, functions)
    code = [section for each in (*objects.values(), query) for section in each.sections]
    exported = {_QUERY: query.symbols[_QUERY]} | functions
    return write_image(query.machine, [*code, *tables.sections], {"library": library}, exported)


@cache
def _query_code(machine: Machine) -> bytes:
    return run(Job(machine, _QUERY_SOURCE, as_text=False))


class _Tables:
    """Builds C structures whose members are all eight bytes wide, or are padded to it."""

    def __init__(self, pointer_relocation: int) -> None:
        self._pointer = pointer_relocation
        self._records = Section(Access.LOAD | Access.WRITE, 8, bytearray())
        self._texts = Section(Access.LOAD, 1, bytearray())
        self._known_texts: dict[str, Symbol] = {}
        self.sections = (self._texts, self._records)

    def library(self, kernels: Sequence[CpuKernel], functions: dict[str, Symbol]) -> Symbol:
        header = self._record(_VERSION, self._text("irscope"), 0)
        pointers = self._record(*(functions[kernel.name] for kernel in kernels))
        attributes = self._record(
            *(
                _ATTRIBUTES.pack(0, 0, k.constant_count, k.binding_count, 1, 1, 1, 0)
                for k in kernels
            )
        )
        names = self._record(*(self._text(kernel.name) for kernel in kernels))
        sources = self._record(*(part for k in kernels for part in self._source(k.source)))
        imports, constants, files = (0, 0), 0, (0, 0)
        exports = (len(kernels), pointers, attributes, 0, 0, names, 0, 0, sources, 0)
        return self._record(header, *imports, *exports, constants, *files)

    def _source(self, source: tuple[str, int] | None) -> tuple[bytes, Symbol]:
        path, line = source or ("", 0)
        text = self._text(path)
        return struct.pack("<II", line, text.size), text

    def _record(self, *members: int | bytes | Symbol) -> Symbol:
        data = self._records.data
        start = len(data)
        for member in members:
            if isinstance(member, Symbol):
                self._records.relocations.append(Relocation(len(data), self._pointer, member))
                member = 0
            data += member if isinstance(member, bytes) else member.to_bytes(8, "little")
        return Symbol(self._records, start)

    def _text(self, text: str) -> Symbol:
        if text not in self._known_texts:
            encoded = text.encode(errors="replace")
            self._known_texts[text] = Symbol(self._texts, len(self._texts.data), len(encoded))
            self._texts.data += encoded + b"\0"
        return self._known_texts[text]
