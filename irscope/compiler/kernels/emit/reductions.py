"""Reductions that are split between lanes or threads, and put together afterwards."""

import math
from collections.abc import Sequence

from irscope.compiler.kernels.emit.code import Code, lanes_of
from irscope.compiler.kernels.structure import COMBINERS
from irscope.ir.core import Op, Value
from irscope.ir.dialects import vector
from irscope.ir.numbers import canonical
from irscope.ir.types import Float, element_of

_FLOAT_NEUTRALS = {
    "add": -0.0,
    "mul": 1.0,
    "maximumf": -math.inf,
    "minimumf": math.inf,
    "maxnumf": math.nan,
    "minnumf": math.nan,
}


def neutral(code: Code, combiner: Op) -> Value:
    """Return the scalar that `combiner` can take in without effect."""
    return code.constant(neutral_number(combiner), element_of(combiner.result.type))


def neutral_number(combiner: Op) -> int | float:
    kind, element = COMBINERS[type(combiner)], element_of(combiner.result.type)
    if isinstance(element, Float):
        return _FLOAT_NEUTRALS[kind]
    sign = 1 << element.bits - 1
    number = {"mul": 1, "and": -1, "minui": -1, "maxsi": -sign, "minsi": sign - 1}.get(kind, 0)
    return canonical(number, element)


def can_split(combiner: Op) -> bool:
    """Return whether a reduction can be split into partial ones.

    The smallest floats have no infinity or no negative zero, and so no neutral element.
    """
    element = element_of(combiner.result.type)
    return not isinstance(element, Float) or element.bits >= 16


def combine(code: Code, combiner: Op, parts: Sequence[Value]) -> Value:
    """Combine partial results pairwise, which is both quicker and more accurate than in a row."""
    if len(parts) == 1:
        return parts[0]
    middle = len(parts) // 2
    halves = [combine(code, combiner, half) for half in (parts[:middle], parts[middle:])]
    return code(type(combiner), *halves)


def across_lanes(code: Code, combiner: Op, value: Value) -> Value:
    if lanes_of(value) == 1:
        return value
    return code(vector.Reduction, value, kind=COMBINERS[type(combiner)])
