"""Shapes and sizes of `memref`, `tensor` and `vector` types, from their text."""

import re
from math import prod
from typing import NamedTuple

from irscope.ir.skeleton.tokens import closing, split_commas
from irscope.support.dtypes import BY_NAME

_SHAPED = re.compile(r"\s*(?:memref|tensor|vector)<((?:(?:\d{1,19}|\?|\[\d{1,19}\])x)*)")
_NARROW = re.compile(r"[su]?[if](\d{1,3})(?:E\w+)?")
_WORKGROUP = re.compile(r"address_space<workgroup>|storage_class<Workgroup>|^3(?: : i\d+)?$")


class Shaped(NamedTuple):
    shape: tuple[int | None, ...]
    element: str
    qualifiers: tuple[str, ...]
    """The layout, and the memory space."""

    @property
    def element_bits(self) -> int | None:
        if self.element in BY_NAME:
            return BY_NAME[self.element].size * 8
        if narrow := _NARROW.fullmatch(self.element):
            return int(narrow[1])
        inner = parse_shaped(self.element) if self.element.count("<") == 1 else None
        return inner.bytes * 8 if inner and inner.bytes is not None else None

    @property
    def element_bytes(self) -> int | None:
        bits = self.element_bits
        return bits // 8 if bits and bits % 8 == 0 else None

    @property
    def bytes(self) -> int | None:
        if None in self.shape or (bits := self.element_bits) is None:
            return None
        return -(-prod(size or 0 for size in self.shape) * bits // 8)

    @property
    def in_workgroup_memory(self) -> bool:
        return any(names_workgroup_memory(qualifier) for qualifier in self.qualifiers)


def names_workgroup_memory(text: str) -> bool:
    return _WORKGROUP.search(text) is not None


def parse_shaped(text: str) -> Shaped | None:
    if not (match := _SHAPED.match(text)):
        return None
    end = closing(text, text.index("<"))
    element, *qualifiers = split_commas(text[match.end() : end - 1]) or [""]
    sizes = match[1].split("x")[:-1]
    return Shaped(tuple(int(s) if s.isdigit() else None for s in sizes), element, tuple(qualifiers))
