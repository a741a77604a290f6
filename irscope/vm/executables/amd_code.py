"""Finding matrix instructions in AMD's machine code, with no disassembler.

An operand or a literal can look like any instruction, so the code is walked by the lengths that
the chapters "Microcode Formats" of AMD's instruction set guides give.
"""

from collections.abc import Callable, Iterator, Sequence

_LITERAL = 0xFF
"""As an operand, it stands for the word after the instruction."""
_GFX9_EXTENSIONS = (_LITERAL, 0xF9, 0xFA)
_RDNA_EXTENSIONS = (_LITERAL, 0xE9, 0xEA, 0xFA)
"""First operands that add a word: a literal, or the controls of SDWA or DPP."""
_GFX9_NOT_MFMA = (0x30, 0x31, 0x32, 0x33, 0x58, 0x59)
"""Packed `f32` arithmetic and the moves of accumulators, whose opcodes lie among MFMA's."""
_RDNA4_MEMORY = (0b110001, 0b110100, 0b111001, 0b111011)
"""The encodings for buffers, images, samples and flat addresses, which take three words."""


def has_matrix_instructions(words: Sequence[int], architecture: str) -> bool | None:
    """Return whether the code has an MFMA or a WMMA, or None if it cannot be read."""
    if not words:
        return None
    if architecture.startswith("gfx9"):
        return any(_is_mfma(words[start]) for start in instruction_starts(words, architecture))
    if architecture.startswith(("gfx11", "gfx120")):
        return any(_is_wmma(words[start]) for start in instruction_starts(words, architecture))
    return False if architecture.startswith("gfx10") else None


def instruction_starts(words: Sequence[int], architecture: str) -> Iterator[int]:
    """Yield the index of each instruction's first word, for gfx9, gfx11 or gfx120."""
    length: Callable[[int, int], int] = _rdna4_length
    if architecture.startswith("gfx9"):
        length = _gfx9_length
    elif architecture.startswith("gfx11"):
        length = _rdna3_length
    start = 0
    while start < len(words):
        yield start
        start += length(words[start], words[start + 1] if start + 1 < len(words) else 0)


def _bits(word: int, high: int, low: int) -> int:
    return word >> low & (2 << high - low) - 1


def _is_mfma(word: int) -> bool:
    opcode = _bits(word, 22, 16)
    return _bits(word, 31, 23) == 0b110100111 and opcode >= 0x2C and opcode not in _GFX9_NOT_MFMA


def _is_wmma(word: int) -> bool:
    return _bits(word, 31, 24) == 0b11001100 and _bits(word, 22, 16) >= 0x40


def _gfx9_length(word: int, _: int) -> int:
    if _bits(word, 31, 31) == 0:  # VOP1, VOP2 and VOPC
        has_constant = _bits(word, 30, 25) in (23, 24, 36, 37)  # v_madmk and v_madak
        return 2 if has_constant or _bits(word, 8, 0) in _GFX9_EXTENSIONS else 1
    if _bits(word, 31, 30) == 0b10:
        return 2 if _has_scalar_literal(word, set_register=20) else 1
    return 2


def _rdna3_length(word: int, second: int) -> int:
    if _bits(word, 31, 31) == 0:
        has_constant = _bits(word, 30, 25) in (44, 45, 55, 56)  # v_fmamk and v_fmaak
        return 2 if has_constant or _bits(word, 8, 0) in _RDNA_EXTENSIONS else 1
    if _bits(word, 31, 30) == 0b10:
        has_constant = _bits(word, 29, 23) in (69, 70)  # s_fmaak and s_fmamk
        return 2 if has_constant or _has_scalar_literal(word, set_register=19) else 1
    if _bits(word, 31, 26) == 0b110101 or _bits(word, 31, 24) == 0b11001100:  # VOP3 and VOP3P
        has_literal = _LITERAL in (_bits(second, 17, 9), _bits(second, 26, 18))
        return 3 if has_literal or _bits(second, 8, 0) in _RDNA_EXTENSIONS else 2
    if _bits(word, 31, 26) == 0b110010:  # VOPD, which holds two operations
        has_constant = not {1, 2}.isdisjoint((_bits(word, 25, 22), _bits(word, 21, 17)))
        return 3 if has_constant or _LITERAL in (_bits(word, 8, 0), _bits(second, 8, 0)) else 2
    return 2


def _rdna4_length(word: int, second: int) -> int:
    return 3 if _bits(word, 31, 26) in _RDNA4_MEMORY else _rdna3_length(word, second)


def _has_scalar_literal(word: int, *, set_register: int) -> bool:
    """Return whether a scalar instruction has a literal. `set_register` is `s_setreg_imm32`."""
    encoding = _bits(word, 31, 23)
    if encoding == 0b101111111:  # SOPP
        return False
    if encoding == 0b101111101:  # SOP1
        return _bits(word, 7, 0) == _LITERAL
    if encoding != 0b101111110 and _bits(word, 31, 28) == 0b1011:  # SOPK
        return _bits(word, 27, 23) == set_register
    return _LITERAL in (_bits(word, 7, 0), _bits(word, 15, 8))  # SOP2 and SOPC
