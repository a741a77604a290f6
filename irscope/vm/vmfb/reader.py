"""Reads a module. Constants stay where they are, in the mapped file."""

import os
import struct
from collections.abc import Mapping

from msgspec.structs import replace

from irscope.support.mapping import map_file
from irscope.vm.convention import parse_convention
from irscope.vm.flatbuffer import Table
from irscope.vm.isa import decode
from irscope.vm.module import (
    BYTECODE_VERSION,
    Dependency,
    Feature,
    Function,
    Import,
    Module,
    Rodata,
)
from irscope.vm.status import MalformedModule, VersionMismatch
from irscope.vm.vmfb import debug_database
from irscope.vm.vmfb.schema import DESCRIPTOR, IDENTIFIER, OPTIONAL, Slot, aligned

_OLDEST_VERSION = 15
_ZIP_HEADER = struct.Struct("<4s22xHH")
_MAX_GLOBALS = 1 << 26


def is_module(head: bytes | memoryview) -> bool:
    """Return whether a file that begins with these bytes (a few hundred will do) is a module."""
    start = _start(head)
    return head[start + 8 : start + 12] == IDENTIFIER


def read(source: str | os.PathLike[str] | bytes | memoryview) -> Module:
    """Read and verify the module in a file or in memory."""
    if isinstance(source, bytes | memoryview):
        return _read(memoryview(source).toreadonly())
    try:
        return _read(map_file(source))
    except MalformedModule as error:
        message = f"{os.fspath(source)}: {error.message}"
        raise MalformedModule(message, hint=error.hint) from None


def _start(data: bytes | memoryview) -> int:
    if len(data) >= _ZIP_HEADER.size:
        magic, name_length, extra_length = _ZIP_HEADER.unpack_from(data)
        if magic == b"PK\3\4":
            return int(_ZIP_HEADER.size + name_length + extra_length)
    return 0


def _read(data: memoryview) -> Module:
    start = _start(data)
    if not is_module(data):
        raise MalformedModule(f"not a module: the identifier IREE is not at offset {start + 8}")
    end = start + 4 + int.from_bytes(data[start : start + 4], "little")
    if end > len(data):
        raise MalformedModule(f"cut short at offset {len(data)}; the module's tables end at {end}")
    root = Table.root(data[:end], start + 4)
    version = _bytecode_version(root)
    state = root.table(Slot.STATE)
    global_bytes, global_refs = (state.scalar(slot, "I") if state else 0 for slot in (0, 1))
    if state and max(global_bytes, global_refs) > _MAX_GLOBALS:
        raise MalformedModule(f"the count of globals at offset {state.position} is not credible")
    module = Module(
        name=root.string(Slot.NAME),
        functions=_functions(root),
        exports={entry.string(0): entry.scalar(1, "i") for entry in root.tables(Slot.EXPORTS)},
        imports=[_import(entry) for entry in root.tables(Slot.IMPORTS)],
        dependencies=[
            Dependency(entry.string(0), entry.scalar(1, "I"), _is_optional(entry))
            for entry in root.tables(Slot.DEPENDENCIES)
        ],
        types=[entry.string(0) for entry in root.tables(Slot.TYPES)],
        rodata=[_rodata(entry, data, aligned(end)) for entry in root.tables(Slot.RODATA)],
        global_bytes=global_bytes,
        global_refs=global_refs,
        attrs=_attrs(root, Slot.ATTRS),
        version=root.scalar(Slot.VERSION, "I"),
        bytecode_version=version,
    )
    for name, ordinal in module.exports.items():
        if not 0 <= ordinal < len(module.functions):
            message = f"the table at offset {root.position} exports a missing function as {name!r}"
            raise MalformedModule(message)
    return _with_debug_database(module, root.table(Slot.DEBUG_DATABASE))


def _bytecode_version(root: Table) -> tuple[int, int]:
    major, minor = divmod(root.scalar(Slot.BYTECODE_VERSION, "I"), 1 << 16)
    if not root.has(Slot.BYTECODE):
        # Up to version 13 the table was shorter, and had its version in this slot.
        major, minor = divmod(root.scalar(Slot.STATE, "I"), 1 << 16)
    if not _OLDEST_VERSION <= major <= BYTECODE_VERSION:
        raise VersionMismatch(
            f"this module has bytecode version {major}.{minor}, "
            f"and irscope reads versions {_OLDEST_VERSION} to {BYTECODE_VERSION}",
            hint="compile it again with irscope, or with an IREE from 20241104.1068 to 3.14",
        )
    return major, minor


def _attrs(table: Table, slot: int) -> Mapping[str, str]:
    return {entry.string(0): entry.string(1) for entry in table.tables(slot)}


def _is_optional(entry: Table) -> bool:
    return bool(entry.scalar(2, "I") & OPTIONAL)


def _import(entry: Table) -> Import:
    signature = entry.table(1)
    convention = signature.string(0) if signature else ""
    try:
        parse_convention(convention)
    except MalformedModule as error:
        problem = f"the import at offset {entry.position} is corrupt: {error.message}"
        raise MalformedModule(problem) from None
    return Import(entry.string(0), convention, _is_optional(entry))


def _rodata(entry: Table, data: memoryview, base: int) -> Rodata:
    if entry.has(2):
        return Rodata([entry.blob(2)])
    start, length = base + entry.scalar(3, "Q"), entry.scalar(4, "Q")
    if length and start + length > len(data):
        raise MalformedModule(
            f"cut short at offset {len(data)}; a constant runs from {start} to {start + length}"
        )
    return Rodata([data[start : start + length]])


def _functions(root: Table) -> list[Function]:
    code = root.blob(Slot.BYTECODE)
    descriptors = root.structs(Slot.DESCRIPTORS, DESCRIPTOR)
    signatures = root.tables(Slot.SIGNATURES)
    if len(signatures) != len(descriptors):
        raise MalformedModule(
            f"the table at offset {root.position} has {len(signatures)} signatures "
            f"for {len(descriptors)} functions"
        )
    exported = {entry.scalar(1, "i"): entry.string(0) for entry in root.tables(Slot.EXPORTS)}
    functions = []
    for ordinal, (descriptor, signature) in enumerate(zip(descriptors, signatures)):
        start, length, features, _, blocks, words, refs = descriptor
        if min(start, length, blocks, words, refs) < 0 or start + length > len(code):
            raise MalformedModule(f"function {ordinal}, at offset {start}, is outside the bytecode")
        functions.append(
            Function(
                exported.get(ordinal) or _unnamed(ordinal),
                signature.string(0),
                bytes(code[start : start + length]),
                blocks,
                words,
                refs,
                Feature(features & sum(Feature)),
                _attrs(signature, 1),
            )
        )
    return functions


def _unnamed(ordinal: int) -> str:
    return f"function_{ordinal}"


def _with_debug_database(module: Module, database: Table | None) -> Module:
    """Verify each function, and give it the source map that fits its instructions.

    IREE 3.11 to 3.14 write only the last function's map, and put it first.
    """
    maps = debug_database.read(database) if database else []
    functions = list(module.functions)
    maps_by_ordinal = dict(enumerate(maps, len(functions) - 1 if len(maps) == 1 else 0))
    names = {function.name for function in functions}
    for ordinal, function in enumerate(functions):
        offsets = {instruction.offset for instruction in decode(module, function)}
        source_map = maps_by_ordinal.get(ordinal)
        if source_map and source_map.locations.keys() <= offsets:
            name = function.name
            if name == _unnamed(ordinal) and source_map.name and source_map.name not in names:
                names.add(name := source_map.name)
            functions[ordinal] = replace(function, name=name, locations=source_map.locations)
    return replace(module, functions=functions)
