"""Split a SPIR-V binary into instructions."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from irscope.vm.executables.spirv.grammar import HEADER_WORDS, MAGIC, OPCODES
from irscope.vm.status import MalformedModule

_NAMES = {opcode: name for name, opcode in OPCODES.items()}


class Instruction(NamedTuple):
    name: str
    """Without `Op`; the opcode in decimal, for one that compute shaders do not use."""
    words: tuple[int, ...]


def instructions(code: bytes) -> Iterator[Instruction]:
    words = struct.unpack_from(f"<{len(code) // 4}I", code)
    if len(code) % 4 or len(words) < HEADER_WORDS or words[0] != MAGIC:
        raise MalformedModule("a shader of this module is not SPIR-V")
    position = HEADER_WORDS
    while position < len(words):
        length, opcode = divmod(words[position], 1 << 16)
        if not 0 < length <= len(words) - position:
            raise MalformedModule(f"a shader of this module is damaged at word {position}")
        yield Instruction(_NAMES.get(opcode, str(opcode)), words[position + 1 : position + length])
        position += length


def split_text(words: tuple[int, ...]) -> tuple[str, tuple[int, ...]]:
    """Return the string that `words` begin with, and the words after it."""
    text = struct.pack(f"<{len(words)}I", *words).partition(b"\0")[0]
    return text.decode(errors="replace"), words[len(text) // 4 + 1 :]
