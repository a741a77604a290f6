"""Attribute values. Python's own types serve where they fit, and all are hashable.

`bool` and `str` are themselves, a tuple is an array, and a type or an affine map is itself.
"""

from __future__ import annotations

import math

from msgspec import Struct

from irscope.ir.affine import AffineMap
from irscope.ir.elements import Elements
from irscope.ir.numbers import canonical
from irscope.ir.types import Scalar, Type


class Number:
    """An integer or a float, as its type holds it."""

    __slots__ = ("_key", "type", "value")

    def __init__(self, value: int | float, type: Scalar) -> None:
        self.value = canonical(value, type)
        self.type = type
        # Constants merge when they are equal, so -0.0 is not 0.0 and NaN is NaN.
        negative = isinstance(self.value, float) and math.copysign(1, self.value) < 0
        self._key = (type, self.value if self.value == self.value else None, negative)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Number) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __repr__(self) -> str:
        return f"{self.value} : {self.type}"


class DenseArray(Struct, frozen=True):
    """`array<i64: 1, 2>`."""

    element: Scalar
    values: tuple[int | float, ...]


class SymbolRef(Struct, frozen=True):
    name: str
    nested: tuple[str, ...] = ()


class DialectAttribute(Struct, frozen=True):
    """`#name<parameters> : type`. Whoever knows the dialect reads the parameters."""

    name: str
    parameters: str | None = None
    type: Type | None = None


class Unit(Struct, frozen=True):
    """An attribute that means something by being there."""


UNIT = Unit()


class Dictionary(dict[str, "Attribute"]):
    """A dictionary attribute, which must not change once it is on an op."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))


Attribute = (
    bool
    | str
    | Unit
    | Number
    | Elements
    | DenseArray
    | SymbolRef
    | Type
    | AffineMap
    | DialectAttribute
    | Dictionary
    | tuple["Attribute", ...]
)
