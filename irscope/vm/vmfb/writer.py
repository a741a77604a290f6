"""Writes a module. Large constants go straight from their pieces to the file."""

from collections import deque
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import IO

from irscope.vm import flatbuffer
from irscope.vm.flatbuffer import Fields, Inline, Vector
from irscope.vm.module import Module, Rodata
from irscope.vm.vmfb import debug_database
from irscope.vm.vmfb.schema import DESCRIPTOR, IDENTIFIER, OPTIONAL, REQUIRED, Slot, aligned

MAX_INLINE_LENGTH = 48
"""Names and messages. Anything longer might be bound to a kernel, and must be aligned."""
_PIECES_AHEAD = 3
"""More than one, since padding and a small bias often lie between two large weights."""


def write(module: Module, file: IO[bytes]) -> None:
    """Write a module as a `.vmfb`.

    Each rodata segment but the shortest begins on a multiple of 64 bytes in the file.
    """
    segments: list[Fields] = []
    external = []
    end = 0
    for rodata in module.rodata:
        size = rodata.size
        if 0 < size <= MAX_INLINE_LENGTH:
            segments.append({2: Vector(bytes(rodata.data), alignment=16)})
        else:
            segments.append({3: Inline("Q", end), 4: Inline("Q", size)})
            external.append(rodata)
            end = aligned(end + size)

    head = flatbuffer.build(_root(module, segments), IDENTIFIER, size_prefix=True)
    file.write(head.ljust(aligned(len(head)), b"\0"))
    for rodata in external:
        for piece in _read_ahead(rodata):
            file.write(piece)
        file.write(bytes(aligned(rodata.size) - rodata.size))


def _read_ahead(rodata: Rodata) -> Iterator[bytes | memoryview]:
    """Yield the pieces of rodata in order.

    Another core makes the next deferred piece while this one writes the last.
    """
    pieces = rodata.read()
    if not rodata.is_deferred:
        yield from pieces
        return
    with ThreadPoolExecutor(1) as maker:
        ahead = deque(maker.submit(next, pieces, None) for _ in range(_PIECES_AHEAD))
        while (piece := ahead.popleft().result()) is not None:
            ahead.append(maker.submit(next, pieces, None))
            yield piece


def _root(module: Module, segments: list[Fields]) -> Fields:
    code = bytearray()
    descriptors = []
    features = 0
    for function in module.functions:
        counts = function.block_count, function.word_count, function.ref_count
        descriptors.append((len(code), len(function.bytecode), function.features, 0, *counts))
        code += function.bytecode + bytes(-len(function.bytecode) % 8)
        features |= function.features
    major, minor = module.bytecode_version
    return {
        Slot.NAME: module.name,
        Slot.VERSION: Inline("I", module.version),
        Slot.FEATURES: Inline("I", features),
        Slot.ATTRS: _attrs(module.attrs),
        Slot.TYPES: [{0: name} for name in module.types],
        Slot.DEPENDENCIES: [
            {0: name, 1: Inline("I", version), 2: _need(optional)}
            for name, version, optional in module.dependencies
        ],
        Slot.IMPORTS: [
            {0: name, 1: {0: convention}, 2: _need(optional)}
            for name, convention, optional in module.imports
        ],
        Slot.EXPORTS: [{0: name, 1: Inline("i", index)} for name, index in module.exports.items()],
        Slot.SIGNATURES: [{0: each.convention, 1: _attrs(each.attrs)} for each in module.functions],
        Slot.RODATA: segments,
        Slot.STATE: {0: Inline("i", module.global_bytes), 1: Inline("i", module.global_refs)},
        Slot.DESCRIPTORS: Vector.of(DESCRIPTOR, descriptors),
        Slot.BYTECODE_VERSION: Inline("I", major << 16 | minor),
        Slot.BYTECODE: Vector(bytes(code), alignment=8),
        Slot.DEBUG_DATABASE: debug_database.build(module.functions),
    }


def _attrs(attrs: Mapping[str, str]) -> list[Fields]:
    return [{0: key, 1: value} for key, value in attrs.items()]


def _need(optional: bool) -> Inline:
    return Inline("I", OPTIONAL if optional else REQUIRED)
