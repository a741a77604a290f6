"""Types and attributes from the text of any dialect, read on demand by the real parsers.

Each function returns None for what those cannot read, such as a line that was cut.
"""

import re
from collections.abc import Callable
from typing import TypeVar

from irscope.ir.attributes import Attribute, DenseArray, DialectAttribute, Number
from irscope.ir.text.attribute_parser import AttributeParser
from irscope.ir.text.source import Source
from irscope.ir.types import I1, MemRef, Scalar, Shape, Shaped, Vector
from irscope.support.errors import IrscopeError

T = TypeVar("T")

_WORKGROUP_SPACES = {("gpu.address_space", "workgroup"), ("spirv.storage_class", "Workgroup")}
_WORKGROUP_SPACE_NUMBER = 3
"""In NVVM and in ROCDL."""


class _TolerantParser(AttributeParser):
    """Also takes the shaped types that our compiler refuses, and keeps what gives their size."""

    def _with_element(self, shape: Shape) -> tuple[Shape, Scalar]:
        if self.peek_word() == "vector" and isinstance(vector := self.type(), Vector):
            return (*shape, *vector.shape), vector.element
        return super()._with_element(shape)

    def _qualified(self, name: str, found: Shaped) -> Shaped:
        if self.accept("strided") or self.accept("affine_map"):
            self.bracketed()
        elif is_workgroup_space(self.attribute()) and name == "memref":
            return MemRef(found.shape, found.element, True)
        return found


def shaped_type(text: str) -> Shaped | None:
    """Return the tensor, memref or vector type that `text` starts with."""
    found = _parse(text, _TolerantParser.type)
    return found if isinstance(found, Shaped) else None


def leading_attribute(text: str) -> Attribute | None:
    """Return the attribute that `text` starts with."""
    return _parse(text, _TolerantParser.attribute)


def named_attribute(text: str, name: str) -> Attribute | None:
    """Return the value of the first `name = ...`, however deep it lies in other attributes."""
    match = re.search(rf"\b{re.escape(name)} = ", text)
    return leading_attribute(text[match.end() :]) if match else None


def integer(attribute: Attribute | None) -> int | None:
    if isinstance(attribute, Number) and isinstance(attribute.value, int):
        return attribute.value
    return None


def integers(attribute: Attribute | None) -> tuple[int, ...]:
    """Return the integers of `array<i32: 1, 2>`, or of `[1, [2]]` in the order of the text."""
    if isinstance(attribute, DenseArray):
        return tuple(value for value in attribute.values if isinstance(value, int))
    if isinstance(attribute, tuple):
        return tuple(value for item in attribute for value in integers(item))
    return () if (value := integer(attribute)) is None else (value,)


def is_workgroup_space(attribute: Attribute | None) -> bool:
    if isinstance(attribute, DialectAttribute):
        return (attribute.name, attribute.parameters) in _WORKGROUP_SPACES
    return integer(attribute) == _WORKGROUP_SPACE_NUMBER


def packed_bytes(type: Shaped | None) -> int | None:
    """Return the size of a static type as IREE stores it: narrow elements are packed, but `i1`."""
    if type is None or not type.is_static:
        return None
    bits = 8 if type.element is I1 else type.element.bits
    return -(-type.count * bits // 8)


def _parse(text: str, read: Callable[[_TolerantParser], T]) -> T | None:
    try:
        return read(_TolerantParser(Source(text.encode(errors="replace"), "")))
    except IrscopeError:
        return None
