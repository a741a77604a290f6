"""Element types, under each of their names: MLIR's, the HAL's and NumPy's."""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np


class Kind(IntEnum):
    """The top byte of a HAL element type."""

    INTEGER = 0x10
    SIGNED = 0x11
    UNSIGNED = 0x12
    BOOLEAN = 0x13
    IEEE = 0x21
    BRAIN = 0x22
    COMPLEX = 0x23
    E5M2 = 0x24
    E4M3FN = 0x25
    E5M2FNUZ = 0x26
    E4M3FNUZ = 0x27
    E8M0FNU = 0x28


class ElementType(NamedTuple):
    name: str
    """As MLIR spells it."""
    kind: Kind
    bits: int
    """Of the value; an `i1` has one, and takes a byte."""
    numpy_name: str

    @property
    def size(self) -> int:
        """Bytes that one element takes in a buffer."""
        return (self.bits + 7) // 8

    @property
    def code(self) -> int:
        """The HAL's number for it."""
        return self.kind << 24 | (8 if self.kind == Kind.BOOLEAN else self.bits)

    @property
    def is_integer(self) -> bool:
        return self.kind <= Kind.BOOLEAN

    @property
    def dtype(self) -> np.dtype[Any]:
        return dtype_named(self.numpy_name)

    def __str__(self) -> str:
        return self.name


POISON = b"\xfd\x7f"
"""Repeated, these bytes are a quiet NaN as f16, bf16, f32 and f64, and an unlikely integer."""

_WIDTHS = (8, 16, 32, 64)

# Where two rows share a code or a NumPy type, the first is the one that look-ups give.
ELEMENT_TYPES = (
    ElementType("i1", Kind.BOOLEAN, 1, "bool"),
    *(ElementType(f"i{bits}", Kind.INTEGER, bits, f"int{bits}") for bits in _WIDTHS),
    *(ElementType(f"si{bits}", Kind.SIGNED, bits, f"int{bits}") for bits in _WIDTHS),
    *(ElementType(f"ui{bits}", Kind.UNSIGNED, bits, f"uint{bits}") for bits in _WIDTHS),
    ElementType("index", Kind.INTEGER, 64, "int64"),
    *(ElementType(f"f{bits}", Kind.IEEE, bits, f"float{bits}") for bits in _WIDTHS[1:]),
    ElementType("bf16", Kind.BRAIN, 16, "bfloat16"),
    ElementType("complex<f32>", Kind.COMPLEX, 64, "complex64"),
    ElementType("complex<f64>", Kind.COMPLEX, 128, "complex128"),
    ElementType("f8E5M2", Kind.E5M2, 8, "float8_e5m2"),
    ElementType("f8E4M3FN", Kind.E4M3FN, 8, "float8_e4m3fn"),
    ElementType("f8E5M2FNUZ", Kind.E5M2FNUZ, 8, "float8_e5m2fnuz"),
    ElementType("f8E4M3FNUZ", Kind.E4M3FNUZ, 8, "float8_e4m3fnuz"),
    ElementType("f8E8M0FNU", Kind.E8M0FNU, 8, "float8_e8m0fnu"),
)

BY_NAME = {element.name: element for element in ELEMENT_TYPES}
BY_CODE = {element.code: element for element in reversed(ELEMENT_TYPES)}
BY_NUMPY_NAME = {element.numpy_name: element for element in reversed(ELEMENT_TYPES)}
"""Keyed by `dtype.name`."""


def dtype_named(name: str) -> np.dtype[Any]:
    """Return NumPy's type of that name, or else that of `ml_dtypes`, such as `bfloat16`."""
    dtype: np.dtype[Any] = np.dtype(name if name in np.sctypeDict else getattr(_ml_dtypes(), name))
    return dtype


def _ml_dtypes() -> Any:
    """Importing it takes up to a second, so only a program that has its types waits for it."""
    import ml_dtypes

    return ml_dtypes


def epsilon(dtype: np.dtype[Any]) -> float:
    """The gap between 1 and the next number of that type; 0 for integers."""
    return 0.0 if dtype.kind in "iub" else float(float_limits(dtype).eps)


def float_limits(dtype: np.dtype[Any]) -> Any:
    """Return the `finfo` of a float or complex type, whether it is NumPy's own or not."""
    return np.finfo(dtype) if dtype.type.__module__ == "numpy" else _ml_dtypes().finfo(dtype)
