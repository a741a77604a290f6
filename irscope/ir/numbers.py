"""Numbers as MLIR's scalar types hold them."""

from __future__ import annotations

import struct
from functools import cache
from typing import Any

import numpy as np

from irscope.ir.types import F32, F64, Float, Integer, Scalar
from irscope.support import dtypes
from irscope.support.errors import CompileError

_F32 = struct.Struct("f")


@cache
def numpy_type(type: Scalar) -> np.dtype[Any]:
    """Return NumPy's type for an element type.

    Signless integers are read as signed, and i1 as bool.
    """
    if type.text in dtypes.BY_NAME:
        return dtypes.BY_NAME[type.text].dtype
    if isinstance(type, Float):
        return dtypes.dtype_named(f"float{type.bits}_{type.name[2:].lower()}")
    if not isinstance(type, Integer) or type.bits > 64:
        raise CompileError(f"{type} is not supported as the type of a constant")
    holder = next(bits for bits in (8, 16, 32, 64) if bits >= type.bits)
    return np.dtype(f"uint{holder}" if type.sign == "u" else f"int{holder}")


def signed(value: int, bits: int) -> int:
    half = 1 << (bits - 1)
    return (value + half) % (2 * half) - half


def unsigned(value: int, bits: int) -> int:
    return value % (1 << bits)


def canonical(value: int | float, type: Scalar) -> int | float:
    """Return `value` wrapped or rounded to `type`.

    Signless integers are signed, but i1 is 0 or 1.
    """
    if isinstance(type, Integer):
        wrap = unsigned if type.bits == 1 or type.sign == "u" else signed
        return wrap(int(value), type.bits)
    if type is F64:
        return float(value)
    if type is F32 and abs(value) < 1e38:
        return float(_F32.unpack(_F32.pack(value))[0])
    with np.errstate(all="ignore"):
        return float(np.array(value, np.float64).astype(numpy_type(type)))


def float_from_bits(bits: int, type: Scalar) -> float:
    raw = unsigned(bits, type.bits).to_bytes(type.bytes, "little")
    with np.errstate(all="ignore"):
        return float(np.frombuffer(raw, numpy_type(type))[0])


def bits_of(value: int | float, type: Scalar) -> int:
    """Return the unsigned bit pattern."""
    if isinstance(type, Integer):
        return unsigned(int(value), type.bits)
    with np.errstate(all="ignore"):
        raw = np.array(value, np.float64).astype(numpy_type(type)).tobytes()
    return int.from_bytes(raw, "little")
