"""Make a shader tell whether lavapipe cut its loops short.

lavapipe gives each subgroup one budget of iterations for all of its loops. Once that is spent, the
running loop ends and each later loop ends after one iteration, with no error. So a last loop that
should run twice shows whether any before it was cut, whatever their kind and whoever wrote them.
"""

import struct
from collections.abc import Iterator
from itertools import count

from irscope.vm.executables.spirv.decode import instructions, split_text
from irscope.vm.executables.spirv.encode import encode
from irscope.vm.executables.spirv.grammar import HEADER_WORDS

MAX_ITERATIONS = 65535
PROBE = struct.pack("<I", 2)
"""What the probe's buffer must hold: the length of the last loop. A loop that is cut changes it."""

_VERSION_1_4 = 0x0001_0400
_NO_CONTROL = 0


def with_probe(code: bytes, entry_point: str, descriptor_set: int) -> bytes:
    """Return the shader with that last loop, whose buffer is binding 0 of the descriptor set."""
    return _Shader(code).with_probe(entry_point, descriptor_set)


class _Shader:
    def __init__(self, code: bytes) -> None:
        self._words = list(struct.unpack(f"<{len(code) // 4}I", code))
        _, self._version, _, bound, _ = self._words[:HEADER_WORDS]
        self._ids: Iterator[int] = count(bound)
        self._instructions: list[tuple[int, str, tuple[int, ...]]] = []
        """Each with the position of its first word."""
        position = HEADER_WORDS
        for name, operands in instructions(code):
            self._instructions.append((position, name, operands))
            position += 1 + len(operands)
        self._declarations: list[int] = []

    def with_probe(self, entry_point: str, descriptor_set: int) -> bytes:
        """Return the shader with a probe for loops that were cut short.

        The entry point's function takes a new id, and a function that calls it takes the old.
        """
        entry_at, entry = next(
            (position, operands)
            for position, operands in self._named("EntryPoint")
            if split_text(operands[2:])[0] == entry_point
        )
        function_at, function = next(f for f in self._named("Function") if f[1][1] == entry[1])
        body = self._words[function_at + 2] = next(self._ids)

        u32 = self._type("TypeInt", 32, 0)
        block, buffer = next(self._ids), next(self._ids)
        self._declarations += encode("TypeStruct", block, u32)
        pointer = self._type("TypePointer", "StorageBuffer", block)
        self._declarations += encode("Variable", pointer, buffer, "StorageBuffer")
        decorations = [
            *encode("Decorate", block, "Block"),
            *encode("MemberDecorate", block, 0, "Offset", 0),
            *encode("Decorate", buffer, "DescriptorSet", descriptor_set),
            *encode("Decorate", buffer, "Binding", 0),
        ]
        caller = self._caller(function, body, buffer, u32)

        # From the end backwards, so that the positions stay true.
        self._words += caller
        self._insert_before(("Function",), self._declarations)
        self._insert_before(("Decorate", "MemberDecorate", "Type"), decorations)
        if self._version >= _VERSION_1_4:  # since then, an entry point lists every global
            self._words[entry_at : entry_at + 1 + len(entry)] = encode("EntryPoint", *entry, buffer)
        extension = encode("Extension", "SPV_KHR_storage_buffer_storage_class")
        self._insert_before(("Extension", "ExtInstImport", "MemoryModel"), extension)
        self._words[3] = next(self._ids)
        return struct.pack(f"<{len(self._words)}I", *self._words)

    def _caller(self, function: tuple[int, ...], body: int, buffer: int, u32: int) -> list[int]:
        """Return the words of a function that does this:

        body(); for (i = 0; i < *buffer; i++); if (i != *buffer) *buffer = i;
        """
        void, boolean = function[0], self._type("TypeBool")
        pointer = self._type("TypePointer", "StorageBuffer", u32)
        start, header, latch, after, report, end = (next(self._ids) for _ in range(6))
        zero, one, place, length, i, following, goes_on, is_cut = (
            next(self._ids) for _ in range(8)
        )
        self._declarations += encode("Constant", u32, zero, 0) + encode("Constant", u32, one, 1)
        return [
            *encode("Function", *function),
            *encode("Label", start),
            *encode("FunctionCall", void, next(self._ids), body),
            *encode("AccessChain", pointer, place, buffer, zero),
            *encode("Load", u32, length, place),
            *encode("Branch", header),
            *encode("Label", header),
            *encode("Phi", u32, i, zero, start, following, latch),
            *encode("ULessThan", boolean, goes_on, i, length),
            *encode("LoopMerge", after, latch, _NO_CONTROL),
            *encode("BranchConditional", goes_on, latch, after),
            *encode("Label", latch),
            *encode("IAdd", u32, following, i, one),
            *encode("Branch", header),
            *encode("Label", after),
            *encode("INotEqual", boolean, is_cut, i, length),
            *encode("SelectionMerge", end, _NO_CONTROL),
            *encode("BranchConditional", is_cut, report, end),
            *encode("Label", report),
            *encode("Store", place, i),
            *encode("Branch", end),
            *encode("Label", end),
            *encode("Return"),
            *encode("FunctionEnd"),
        ]

    def _named(self, wanted: str) -> list[tuple[int, tuple[int, ...]]]:
        return [(at, operands) for at, name, operands in self._instructions if name == wanted]

    def _type(self, name: str, *operands: int | str) -> int:
        """Return the type's id. It is declared only if it is new, since a second is invalid."""
        wanted = tuple(encode(name, 0, *operands)[2:])
        for _, known in self._named(name):
            if known[1:] == wanted:
                return known[0]
        self._declarations += encode(name, made := next(self._ids), *operands)
        return made

    def _insert_before(self, prefixes: tuple[str, ...], words: list[int]) -> None:
        position = next(at for at, name, _ in self._instructions if name.startswith(prefixes))
        self._words[position:position] = words
