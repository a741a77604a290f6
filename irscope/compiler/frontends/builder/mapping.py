"""Functions of scalars, applied to each element of arrays that broadcast together."""

from collections.abc import Callable, Sequence
from functools import partial, wraps
from typing import Any

import numpy as np

from irscope.compiler.frontends.builder.array import Array, MismatchError, Operand
from irscope.compiler.frontends.builder.dtypes import widened
from irscope.compiler.frontends.builder.loops import Access, Body, generic_op, listed
from irscope.compiler.frontends.builder.shapes import broadcast
from irscope.ir.affine import dim

Function = Callable[..., Array]


def elementwise(function: Body, *arrays: Array) -> list[Array]:
    """Apply a function in one generic op, over only the axes along which an operand varies."""
    tb = arrays[0].builder
    if tb.in_scalar_code and not any(x.shape for x in arrays):
        return listed(function(*map(_as_scalar, arrays)))
    arrays = tuple(broadcast(*arrays))
    shape = arrays[0].shape
    if tb.in_scalar_code or _suits_the_host(arrays):
        with tb.scalar_code():
            if all(not x.reads for x in arrays):
                made = listed(function(*map(_as_scalar, arrays)))
                return [Array(tb, x.dtype, shape, x.parts) for x in made]
            if tables := _on_items(function, arrays):
                return tables
    varying = tuple(sorted({axis for x in arrays for axis in x.reads if axis is not None}))
    indices = [dim(varying.index(axis)) if axis in varying else 0 for axis in range(len(shape))]
    accesses = [Access(x, indices) for x in arrays]
    made = generic_op(tb, [shape[axis] for axis in varying], accesses, function)
    return [Array(tb, x.dtype, shape, x.parts, varying) for x in made]


def pointwise(function: Function) -> Function:
    """Let a function of scalars take arrays and numbers. Keyword arguments pass through.

    Numbers take the type of the last array. Within the function, all is one `linalg.generic`.
    """

    @wraps(function)
    def applied(*operands: Operand, **settings: Any) -> Array:
        last = next(x for x in reversed(operands) if isinstance(x, Array))
        arrays = [
            x if isinstance(x, Array) else last.builder.scalar(x, last.dtype) for x in operands
        ]
        return elementwise(partial(function, **settings), *arrays)[0]

    return applied


def rounded_once(function: Function) -> Function:
    """Make a formula of several steps `pointwise`, with narrow floats computed in f32."""

    @wraps(function)
    def precise(*scalars: Array, **settings: Any) -> Array:
        made = function(*(x.astype(widened(x.dtype)) for x in scalars), **settings)
        return made.astype(scalars[0].dtype) if made.is_float and scalars[0].is_float else made

    return pointwise(precise)


def same_dtype(*arrays: Array) -> None:
    for x in arrays[1:]:
        if x.dtype is not arrays[0].dtype:
            raise MismatchError(f"needs operands of one type, not {arrays[0].dtype} and {x.dtype}")


def _as_scalar(x: Array) -> Array:
    if x.in_tensor:
        return Array(x.builder, x.dtype, (), tuple(x.builder.item(p, x.dtype) for p in x.parts))
    return Array(x.builder, x.dtype, (), x.parts) if x.shape or x.reads else x


def _suits_the_host(arrays: Sequence[Array]) -> bool:
    """Return whether all are sizes, counters or literals. Other floats are for kernels."""
    return not any(x.in_tensor for x in arrays) and all(
        x.is_integer
        or all(isinstance(n, float) for part in x.parts for n in np.asarray(part, object).flat)
        for x in arrays
    )


def _on_items(function: Body, arrays: Sequence[Array]) -> list[Array]:
    tb = arrays[0].builder
    tables = [items for x in arrays if (items := x.items) is not None and items.size]
    if len(tables) < len(arrays):
        return []
    rows = [
        listed(function(*(Array(tb, x.dtype, (), (item,)) for x, item in zip(arrays, items))))
        for items in zip(*(table.flat for table in tables))
    ]
    if any(x.is_complex for x in rows[0]):
        return []
    shape = tables[0].shape
    return [
        tb.table(np.array([x.parts[0] for x in column], object).reshape(shape), column[0].dtype)
        for column in zip(*rows)
    ]
