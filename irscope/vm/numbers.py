"""Numbers that users write, as elements of a type. None is wrapped, cut or made infinite."""

import math
import re
from collections.abc import Sequence
from decimal import Decimal, InvalidOperation
from typing import Any

import numpy as np

from irscope.support.dtypes import ElementType, Kind

NUMBER = re.compile(r"[-+]?(0x[0-9a-f.]+(p[-+]?[0-9]+)?|[0-9.e+-]+|inf|nan)|true|false", re.I)
_HEX_INTEGER = re.compile(r"[-+]?0x[0-9a-f]+", re.I)
_OCTAL_OR_DECIMAL = re.compile(r"[-+]?0+(?:[89]|[1-9][0-9]+)")


def parse_number(text: str, element: ElementType | None = None) -> int | float:
    """Return an int for whole digits, and for any whole number that a float would round."""
    if text.lower() in ("true", "false"):
        return int(text.lower() == "true")
    is_float = element is not None and not element.is_integer
    if _HEX_INTEGER.fullmatch(text):
        if element and is_float and len(text) == len("0x") + 2 * element.size:
            raise ValueError(f"{text} is a bit pattern to MLIR but a value to IREE; use decimal")
        return int(text, 16)
    if not is_float and _OCTAL_OR_DECIMAL.fullmatch(text):
        raise ValueError(f"{text} is octal to IREE; leave out the leading zero")
    try:
        if "x" in text.lower():
            return float.fromhex(text)
        nearest, exact = float(text), Decimal(text)
    except (ValueError, InvalidOperation):
        raise ValueError(f"{text!r} is not a number") from None
    if not exact.is_finite():
        return nearest
    if math.isinf(nearest):
        raise ValueError(f"{text} is beyond the range of every type")
    if exact != exact.to_integral_value():
        if element and element.is_integer:
            raise ValueError(f"{text} is not a value of {element}")
        return nearest
    if exact.is_zero() and exact.is_signed():
        return -0.0
    is_rounded_integer = Decimal(nearest) != exact and abs(nearest) <= 1 << 64
    return int(exact) if text.lstrip("+-").isdigit() or is_rounded_integer else nearest


def to_elements(numbers: Sequence[int | float], element: ElementType) -> Any:
    """Return a flat array, or raise a ValueError. A complex type takes each as a real part."""
    if element.is_integer:
        # A signless integer may be written as signed or as unsigned.
        lowest = 0 if element.kind == Kind.UNSIGNED else -(1 << element.bits - 1)
        limit = 1 << (element.bits - 1 if element.kind == Kind.SIGNED else element.bits)
        for number in numbers:
            if number % 1 or not lowest <= number < limit:
                raise ValueError(f"{number} is not a value of {element}")
        patterns = [int(number) % (1 << element.bits) for number in numbers]
        return np.array(patterns, f"u{element.size}").view(element.dtype)
    given = np.array(numbers, np.float64)
    with np.errstate(over="ignore", invalid="ignore"):
        values = given.astype(element.dtype)
        kept = values.real.astype(np.float64)
    if (lost := (np.isinf(given) != np.isinf(kept)) | (np.isnan(given) != np.isnan(kept))).any():
        raise ValueError(f"{given[lost][0]:g} is beyond the range of {element}")
    return values
