"""Registers and their values, as a capture names and stores them."""

import re
import struct
from typing import Literal, NamedTuple

View = Literal["i32", "i64", "f32", "f64", "ref"]
"""How an instruction or a calling convention reads a register's bits."""

REF_KINDS = (
    *("null", "object", "bytes", "list", "allocator", "buffer", "view", "channel"),
    *("commands", "device", "event", "executable", "fence", "file", "semaphore"),
)
"""Stored by position, so new kinds go at the end. `bytes` is a `!vm.buffer`."""

_NAME = re.compile(r"(%|global\.)(?:[rR](\d{1,9})|i(\d{1,9})(?::(\d{1,9}))?)")
_FLOATS = {"f32": struct.Struct("<f"), "f64": struct.Struct("<d")}


class Ref(NamedTuple):
    """An object of the runtime. Each kind is numbered by itself."""

    kind: str
    number: int

    @classmethod
    def parse(cls, name: str) -> "Ref":
        kind, _, number = name.partition("#")
        return cls(kind, int(number) if number.isdecimal() else 0)

    @property
    def bits(self) -> int:
        kind = self.kind if self.kind in REF_KINDS else "object"
        return REF_KINDS.index(kind) << 48 | self.number

    def __str__(self) -> str:
        return "null" if self == NULL else f"{self.kind}#{self.number}"


NULL = Ref("null", 0)

Value = int | float | Ref | None
"""None is a value that the capture does not know."""


class Register(NamedTuple):
    """A word, a pair of words or a ref, in a frame or among the module's globals."""

    view: View
    number: int
    """The index of the ref or of the low word; a global word's is its byte offset over 4."""
    is_global: bool = False

    @property
    def is_pair(self) -> bool:
        return self.view in ("i64", "f64")

    @classmethod
    def parse(cls, name: str) -> "Register | None":
        if not (match := _NAME.fullmatch(name)):
            return None
        bank, ref, low, high = match.groups()
        if ref:
            return cls("ref", int(ref), bank != "%")
        if bank != "%":
            return None if high or int(low) % 4 else cls("i32", int(low) // 4, True)
        if high and int(high) != int(low) + 1:
            return None
        return cls("i64" if high else "i32", int(low))

    def overlaps(self, other: "Register") -> bool:
        return (
            self.is_global == other.is_global
            and (self.view == "ref") == (other.view == "ref")
            and -other.is_pair <= other.number - self.number <= self.is_pair
        )

    def __str__(self) -> str:
        bank = "global." if self.is_global else "%"
        if self.view == "ref":
            return f"{bank}r{self.number}"
        if self.is_global:
            return f"{bank}i{self.number * 4}"
        return f"{bank}i{self.number}" + (f":{self.number + 1}" if self.is_pair else "")


class Reading(NamedTuple):
    """A register at one position."""

    register: Register
    value: Value

    @property
    def text(self) -> str:
        return format_value(self.value, self.register.view)


def decode(view: View, bits: int | None) -> Value:
    if bits is None:
        return None
    if view == "ref":
        kind = bits >> 48
        return Ref(REF_KINDS[kind] if kind < len(REF_KINDS) else "object", bits & (1 << 48) - 1)
    if view in _FLOATS:
        return float(_FLOATS[view].unpack_from(bits.to_bytes(8, "little"))[0])
    sign = 1 << 31 if view == "i32" else 1 << 63
    return (bits & sign - 1) - (bits & sign)


def encode(view: View, value: int | float | Ref) -> int:
    if isinstance(value, Ref):
        return value.bits
    if view in _FLOATS:
        return int.from_bytes(_FLOATS[view].pack(value), "little")
    return int(value) & (1 << int(view[1:])) - 1


def format_value(value: Value, view: View | None = None) -> str:
    if value is None:
        return "unknown"
    return f"{value:.9g}" if view == "f32" else str(value)
