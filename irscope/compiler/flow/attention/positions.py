"""Computes again from positions the constant masks that a front end or `fold-constants` stored.

A kernel can then tell which tiles such a mask empties, and the module need not hold it.
"""

import numpy as np

from irscope.compiler.generics.builder import GenericBuilder
from irscope.compiler.generics.sizes import underlying
from irscope.ir.core import Value
from irscope.ir.dialects import arith
from irscope.ir.elements import Array, Elements
from irscope.ir.rewriter import Rewriter
from irscope.ir.types import I32, I64, Float

MAX_ELEMENTS = 1 << 26


def recomputed(rw: Rewriter, value: Value) -> Value | None:
    """Return a generic op's result that equals a constant range or triangle; None for all else."""
    type, maker = value.tensor, underlying(value).owner
    held = maker.value if isinstance(maker, arith.Constant) else None
    if not isinstance(held, Elements) or not held.has_data or held.splat is not None:
        return None
    if not type.is_static or not 0 < type.count <= MAX_ELEMENTS:
        return None
    if type.rank == 1 and type.element in (I32, I64):
        return _as_range(rw, value, held.read().reshape(-1))
    if type.rank == 2:
        return _as_triangle(rw, value, held.read().reshape(type.static_shape))
    return None


def _as_range(rw: Rewriter, value: Value, array: Array) -> Value | None:
    if (np.diff(array) != 1).any():
        return None
    element = value.tensor.element
    with GenericBuilder(rw, array.shape) as generic:
        position = rw(arith.IndexCast, generic.counter(0), type=element)
        generic.store(rw(arith.AddI, position, rw.constant(int(array[0]), element)))
    return generic.result


def _as_triangle(rw: Rewriter, value: Value, array: Array) -> Value | None:
    """Return the op for a matrix with one number up to some diagonal, and another above that."""
    bits = array.view(f"u{array.itemsize}")
    is_lower = bits == bits[-1, 0]
    diagonal = int(is_lower[0].sum() + is_lower[:, 0].sum()) - len(array) - int(is_lower[0, 0])
    if (is_lower != np.tri(len(array), array.shape[1], diagonal, bool)).any():
        return None
    if (bits[~is_lower] != bits[0, -1]).any():
        return None
    element = value.tensor.element
    number = float if isinstance(element, Float) else int
    with GenericBuilder(rw, array.shape) as generic:
        row, column = (rw(arith.IndexCast, each, type=I32) for each in generic.counters())
        last = rw(arith.AddI, row, rw.constant(diagonal, I32))
        sides = (rw.constant(number(each), element) for each in (array[-1, 0], array[0, -1]))
        generic.store(rw(arith.Select, rw(arith.CmpI, column, last, predicate="sle"), *sides))
    return generic.result
