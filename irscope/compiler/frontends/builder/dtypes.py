"""Element types as front ends mean them: `i1` is bool, and a signless integer is signed."""

from functools import cache
from typing import Any

import numpy as np

from irscope.ir.numbers import numpy_type
from irscope.ir.types import F32, I1, Complex, Float, Integer, Scalar
from irscope.support.dtypes import float_limits

U8, U16, U32, U64 = (Integer(bits, "u") for bits in (8, 16, 32, 64))


def logical(type: Scalar) -> Scalar:
    """Return the one spelling of a type: `si32` is `i32`, and `ui1` is `i1`."""
    if isinstance(type, Integer) and type.sign and (type.sign == "s" or type.bits == 1):
        return Integer(type.bits)
    return type


def storage(dtype: Scalar) -> Scalar:
    """Return the type of the IR's values: signless, and one part of a complex number."""
    if isinstance(dtype, Integer) and dtype.sign:
        return Integer(dtype.bits)
    return real_type(dtype)


def real_type(dtype: Scalar) -> Scalar:
    return dtype.part if isinstance(dtype, Complex) else dtype


def is_unsigned(dtype: Scalar) -> bool:
    return isinstance(dtype, Integer) and (dtype.sign == "u" or dtype is I1)


def widened(dtype: Scalar) -> Scalar:
    """Return the type to compute in, so that a result of several steps is rounded once."""
    return F32 if isinstance(dtype, Float) and dtype.bits < 32 else dtype


@cache
def finite_range(dtype: Scalar) -> tuple[int, int] | tuple[float, float]:
    if isinstance(dtype, Integer):
        half = 1 << (dtype.bits - 1)
        return (0, 2 * half - 1) if is_unsigned(dtype) else (-half, half - 1)
    limits = float_info(dtype)
    return float(limits.min), float(limits.max)


def extremes(dtype: Scalar) -> tuple[int, int] | tuple[float, float]:
    """Return the least and the greatest value, which are infinite where the type allows."""
    has_infinity = isinstance(dtype, Float) and "FN" not in dtype.name
    return (-np.inf, np.inf) if has_infinity else finite_range(dtype)


def worst(dtype: Scalar, *, largest: bool) -> float:
    """Return the value that any other beats, in a search for the largest or for the least."""
    least, greatest = extremes(dtype)
    return least if largest else greatest


def float_info(dtype: Scalar) -> Any:
    return float_limits(numpy_type(dtype))
