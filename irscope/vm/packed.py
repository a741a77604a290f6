"""Integers narrower than a byte, which IREE packs with the first element in the low bits."""

from typing import Any

import numpy as np

from irscope.support.dtypes import ElementType, Kind

PACKED = {
    f"{prefix}{bits}": ElementType(f"{prefix}{bits}", kind, bits, f"{numpy_name}{bits}")
    for bits in (2, 4)
    for prefix, kind, numpy_name in (
        ("i", Kind.INTEGER, "int"),
        ("si", Kind.SIGNED, "int"),
        ("ui", Kind.UNSIGNED, "uint"),
    )
}
"""On the host they are `ml_dtypes` arrays, with a byte for each element."""


def packed_type_of(array: Any) -> ElementType | None:
    return next((each for each in PACKED.values() if each.numpy_name == array.dtype.name), None)


def packed_size(count: int, bits: int) -> int:
    return -(-count * bits // 8)


def pack(array: Any, bits: int) -> Any:
    """Return the bytes that hold those elements."""
    fields = np.unpackbits(array.astype("u1").reshape(-1, 1), axis=1, count=bits, bitorder="little")
    return np.packbits(fields, bitorder="little")


def unpack(data: Any, count: int, bits: int, *, signed: bool) -> Any:
    """Return the first `count` elements of those bytes, as `int8` or `uint8`."""
    # Shifting an element down from the top of a byte extends its sign.
    tops = np.frombuffer(data, "u1")[:, None] << np.arange(8 - bits, -1, -bits, dtype="u1")
    return (tops.view("i1" if signed else "u1") >> 8 - bits).reshape(-1)[:count]
