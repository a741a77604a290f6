"""How each instruction set writes an address into code. The numbers are those of its ELF ABI."""

from collections.abc import Callable
from typing import NamedTuple

Patch = Callable[[int, int, int], int]
"""Takes a 32-bit word, its address and the address it refers to, and returns the patched word."""


class Architecture(NamedTuple):
    pointer: int
    """The relocation for a whole address, which only the loader can know."""
    rebase: int
    """The relocation that asks the loader for it."""
    patches: dict[int, Patch]


def _distance(word: int, place: int, target: int) -> int:
    return (target - place) & 0xFFFF_FFFF


def _branch(word: int, place: int, target: int) -> int:
    return word | (target - place >> 2) & 0x3FF_FFFF


def _page(word: int, place: int, target: int) -> int:
    pages = (target >> 12) - (place >> 12)
    return word | (pages & 3) << 29 | (pages >> 2 & 0x7_FFFF) << 5


def _within_page(unit: int) -> Patch:
    return lambda word, place, target: word | (target & 0xFFF) // unit << 10


_X86_64 = Architecture(1, 8, {2: _distance, 4: _distance})
_AARCH64 = Architecture(
    257,
    1027,
    {261: _distance, 275: _page, 282: _branch, 283: _branch}
    | {
        kind: _within_page(unit)
        for kind, unit in {277: 1, 278: 1, 284: 2, 285: 4, 286: 8, 299: 16}.items()
    },
)

ARCHITECTURES = {62: _X86_64, 183: _AARCH64}
"""The supported architectures, by the machine number in an ELF header."""
