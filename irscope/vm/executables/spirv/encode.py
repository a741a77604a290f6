"""Turn SPIR-V instructions into words."""

import struct

from irscope.vm.executables.spirv.grammar import ENUMS, OPCODES, OPERAND_KINDS


def encode(name: str, *operands: int | str) -> list[int]:
    """Return an instruction's words. A string is text or an enumerant, whichever it takes there."""
    kinds, words = OPERAND_KINDS[name], [0]
    for position, operand in enumerate(operands):
        if isinstance(operand, int):
            words.append(operand)
        elif (kind := kinds[min(position, len(kinds) - 1)]) == "text":
            data = operand.encode()
            words += struct.unpack(f"<{len(data) // 4 + 1}I", data + bytes(4 - len(data) % 4))
        else:
            words.append(ENUMS[kind][operand])
    words[0] = len(words) << 16 | OPCODES[name]
    return words
