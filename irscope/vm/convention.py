"""Calling conventions, such as `0iICrD_i`, and the registers that they give a type to."""

import re
from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple

from irscope.vm.status import MalformedModule

VIEWS = {"i": "i32", "I": "i64", "f": "f32", "F": "f64", "r": "ref"}
PLAIN_SEGMENT = 0xFFFF
"""The segment size of an argument that does not repeat."""


class Register(NamedTuple):
    """A register as one instruction sees it. A 64-bit view covers an even word and the next."""

    number: int
    view: str = "i32"
    move: bool = False
    """Reading it empties it. Only for references."""

    @classmethod
    def parse(cls, text: str) -> "Register | None":
        """Parse `%i3`, `%i12:13` or `%r2` as a register with an integer view."""
        match = re.fullmatch(r"%i([0-9]+)(?::([0-9]+))?|%[rR]([0-9]+)", text)
        if match is None:
            return None
        low, high, ref = match.groups()
        if ref or high is None:
            return cls(int(ref), "ref") if ref else cls(int(low))
        return cls(int(low), "i64") if int(high) == int(low) + 1 and int(high) % 2 else None

    @property
    def is_ref(self) -> bool:
        return self.view == "ref"

    @property
    def is_wide(self) -> bool:
        return self.view in ("i64", "f64")

    @property
    def words(self) -> tuple[int, ...]:
        if self.is_wide:
            return (self.number, self.number + 1)
        return () if self.is_ref else (self.number,)

    def __str__(self) -> str:
        if self.is_ref:
            return f"%{'R' if self.move else 'r'}{self.number}"
        return "%i" + ":".join(map(str, self.words))


class Segment(NamedTuple):
    """One declared argument: a letter, or a tuple of letters that repeats."""

    codes: str
    repeats: bool = False

    def __str__(self) -> str:
        return f"C{self.codes}D" if self.repeats else self.codes


class Convention(NamedTuple):
    arguments: tuple[Segment, ...]
    results: str

    @property
    def is_variadic(self) -> bool:
        return any(segment.repeats for segment in self.arguments)

    def argument_codes(self, sizes: Sequence[int] = ()) -> str:
        """Return a letter for each operand of a call with these segment sizes."""
        return "".join(
            segment.codes * (sizes[position] if segment.repeats else 1)
            for position, segment in enumerate(self.arguments)
        )

    def __str__(self) -> str:
        return f"0{''.join(map(str, self.arguments)) or 'v'}_{self.results or 'v'}"


@cache
def parse_convention(text: str) -> Convention:
    match = re.fullmatch(r"0(v|(?:[iIfFr]|C[iIfFr]+D)*)(?:_(v|[iIfFr]*))?", text or "0")
    if match is None:
        raise MalformedModule(f"{text!r} is not a calling convention")
    segments = re.findall(r"C([iIfFr]+)D|([iIfFr])", match[1])
    arguments = tuple(Segment(many or one, bool(many)) for many, one in segments)
    return Convention(arguments, (match[2] or "").replace("v", ""))


def argument_registers(codes: Iterable[str]) -> tuple[Register, ...]:
    """Return where a function finds its arguments: each bank fills from 0, pairs on even words."""
    registers = []
    words = refs = 0
    for code in codes:
        if code == "r":
            registers.append(Register(refs, "ref"))
            refs += 1
        else:
            words += words % 2 if code in "IF" else 0
            registers.append(Register(words, VIEWS[code]))
            words += len(registers[-1].words)
    return tuple(registers)
