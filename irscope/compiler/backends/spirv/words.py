"""Elements as the 32-bit words that hold them in memory."""

from collections.abc import Sequence

from irscope.compiler.backends.spirv.assembler import Id
from irscope.compiler.backends.spirv.code import Code
from irscope.compiler.backends.spirv.integers import Integers
from irscope.ir.types import Scalar

WORD = 4


def from_words(code: Code, words: Sequence[Id], element: Scalar) -> list[Id]:
    if element.bytes >= WORD:
        holder = code.holder(element)
        return [code.join(group, holder) for group in groups(words, element.bytes // WORD)]
    found = []
    for word in words:
        parts = [part_of(code, word, shift, element) for shift in range(0, 32, 8 * element.bytes)]
        code.unpacked[tuple(parts)] = word
        found += parts
    return found


def to_words(code: Code, values: Sequence[Id], element: Scalar) -> list[Id]:
    if element.bytes >= WORD:
        return [word for value in values for word in code.split(value)]
    return [
        code.unpacked.get(tuple(parts)) or _word(code, parts, element)
        for parts in groups(values, WORD // element.bytes)
    ]


def part_of(code: Code, word: Id, shift: Id | int, element: Scalar) -> Id:
    """Return the narrow element that starts at the bit `shift`."""
    lowered = code.op("ShiftRightLogical", word, shift) if shift else word
    return Integers(code, element.bits).wrap(lowered)


def groups(values: Sequence[Id], size: int) -> list[list[Id]]:
    return [list(values[start : start + size]) for start in range(0, len(values), size)]


def _word(code: Code, parts: Sequence[Id], element: Scalar) -> Id:
    word, *others = map(Integers(code, element.bits).unsigned, parts)
    for lane, part in enumerate(others, 1):
        raised = code.op("ShiftLeftLogical", part, 8 * element.bytes * lane)
        word = code.op("BitwiseOr", word, raised)
    return word
