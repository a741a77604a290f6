"""One activation of a function: its registers, and where it is."""

from collections.abc import Callable, Sequence
from typing import Any

from irscope.vm.convention import Register, argument_registers, parse_convention
from irscope.vm.debug_info import Site
from irscope.vm.isa import Instruction
from irscope.vm.module import Function
from irscope.vm.objects import Object

Step = Callable[[], int]
"""Runs one instruction, and returns the position of the next."""

Cell = tuple[Any, int]
"""Something to index, and an index: `bank[index]` is a register's value."""

_CODES = {"i32": "iI", "i64": "qQ", "f32": "fI", "f64": "dQ"}
"""For each view, the formats of its value and of its bits."""


class Frame:
    """A frame is used again by later calls of its function, since its steps are bound to it."""

    def __init__(self, function: Function, ordinal: int, code: Sequence[Instruction]) -> None:
        self.function = function
        self.ordinal = ordinal
        self.code = code
        self.steps: list[Step] = []
        self.position = 0
        """An index into `code`. Kept up to date at calls, and at every step when observed."""
        self.arguments = argument_registers(parse_convention(function.convention).argument_codes())
        self.refs: list[Object | None] = [None] * function.ref_count
        self._bytes = memoryview(bytearray(8 * -(-function.word_count // 2) or 8))
        self._banks: dict[str, Any] = {code: self._bytes.cast(code) for code in "iIqQfd"}  # type: ignore[call-overload]
        self.words: memoryview = self._banks["I"][: function.word_count]
        """Unsigned, of 32 bits."""

    @property
    def instruction(self) -> Instruction:
        """The instruction about to run, or the call that has not returned."""
        return self.code[self.position]

    @property
    def site(self) -> Site:
        return Site(self.function.name, self.instruction.offset)

    def cell(self, register: Register, *, bits: bool = False) -> Cell:
        number, view, _ = register
        if view == "ref":
            return self.refs, number
        return self._banks[_CODES[view][bits]], number // 2 if register.is_wide else number

    def read(self, register: Register) -> Any:
        """Return a signed integer, a float, an object or None, as its view says."""
        bank, index = self.cell(register)
        return bank[index]

    def write(self, register: Register, value: Any) -> None:
        mask = mask_of(register)
        bank, index = self.cell(register, bits=bool(mask))
        bank[index] = value & mask if mask else value

    def clear(self) -> None:
        self._bytes[:] = bytes(len(self._bytes))
        self.refs[:] = [None] * len(self.refs)


def mask_of(register: Register, *, bits: bool = False) -> int:
    """Return what wraps a value for a register's bank of bits; 0 if it is to be stored as it is."""
    if register.is_ref or (register.view.startswith("f") and not bits):
        return 0
    return (1 << (64 if register.is_wide else 32)) - 1
