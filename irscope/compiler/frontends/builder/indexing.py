"""Elements at positions that the program computes: gathers, and reading back to the host."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from irscope.compiler.frontends.builder.arithmetic import clamp, equal, minimum, where
from irscope.compiler.frontends.builder.array import Array, Index, MismatchError
from irscope.compiler.frontends.builder.builder import TensorBuilder
from irscope.compiler.frontends.builder.dtypes import is_unsigned
from irscope.compiler.frontends.builder.loops import Access, generate, generic_op, position
from irscope.compiler.frontends.builder.mapping import elementwise
from irscope.compiler.frontends.builder.shapes import broadcast, broadcast_to
from irscope.compiler.frontends.builder.sizes import Size, at_most
from irscope.compiler.generics.polynomials import Atom, Dim
from irscope.ir.core import Value
from irscope.ir.dialects import arith, cf, tensor
from irscope.ir.types import I1, I32, I64, INDEX
from irscope.vm.debug_info import CheckKind

Bounds = Literal["clamp", "check", "wrap"]
"""For an index out of range: take the nearest, stop the program, or first count from the end."""


def element(x: Array, indices: Sequence[Index]) -> Array:
    """Return the element at those indices. Outside a kernel it is read back to the host."""
    tb = x.builder
    if len(indices) != x.rank:
        raise MismatchError(f"needs {x.rank} indices into {x.type}, not {len(indices)}")
    with tb.scalar_code():
        at = [tb.scalar(0 if axis is None else indices[axis], INDEX) for axis in x.reads]
        if x.in_tensor:
            values = [tb.item(index.parts[0], INDEX) for index in at]
            sources = [part for part in x.parts if isinstance(part, Value)]
            return Array(tb, x.dtype, (), tuple(tb.rw(tensor.Extract, v, values) for v in sources))
        if not isinstance(table := x.parts[0], np.ndarray):
            return Array(tb, x.dtype, (), x.parts)
        flat = tb.scalar(0, INDEX)
        for index, size in zip(at, table.shape):
            flat = flat * size + index
        found = Array(tb, x.dtype, (), (table.flat[0],))
        for number, item in enumerate(table.flat[1:], 1):
            found = where(equal(flat, number), Array(tb, x.dtype, (), (item,)), found)
        return found


def read_back(x: Array) -> Array:
    """Return the one element of `x`, as a scalar of the host."""
    x.builder.same_size(x.count, 1)
    return element(x, [0] * x.rank)


def to_size(x: Array, *, natural: bool = False) -> Size:
    """Return the one integer in `x`. If `natural`, a negative one stops the program."""
    if not x.is_integer:
        raise MismatchError(f"needs integers, not {x.type}")
    scalar = read_back(x)
    part = (scalar.astype(I64) if is_unsigned(x.dtype) else scalar).parts[0]
    size = Dim.of(Atom("integer", part)) if isinstance(part, Value) else part
    assert isinstance(size, int | Dim)
    if not natural:
        return size
    require_at_most(x.builder, 0, size, "a size is negative")
    return Dim.of(Atom("size", part)) if isinstance(part, Value) else size


def to_sizes(x: Array, *, natural: bool = False) -> list[Size]:
    """Return all the integers in `x`, such as a shape, in row-major order."""
    if not x.type.is_static:
        raise MismatchError(f"needs a known number of integers, not {x.type}")
    return [to_size(element(x, at), natural=natural) for at in np.ndindex(x.type.static_shape)]


def require(condition: Array, message: str, check: CheckKind | None = None) -> None:
    """Stop the program unless every element holds. `check` is None for the program's own test."""

    def assert_one(holds: Array) -> Array:
        if not holds.literal:
            value = holds.builder.item(holds.parts[0], I1)
            holds.builder.rw.create(cf.Assert, value, message=message, check=check)
        return holds

    if condition.count == 1:
        assert_one(read_back(condition))
    else:
        elementwise(assert_one, condition)


def require_at_most(tb: TensorBuilder, size: Size, bound: Size, message: str) -> None:
    """Stop the program unless `size <= bound`."""
    if not at_most(size, bound):
        require(tb.scalar(size, INDEX) <= bound, message, "shape")


def require_no_larger(small: Array, large: Array, skipped: int | None = None) -> None:
    """Stop the program unless each axis of `small`, but for one, fits within that of `large`."""
    for axis, (inner, outer) in enumerate(zip(small.shape, large.shape, strict=True)):
        if axis == skipped:
            continue
        if at_most(inner, outer) is False:
            raise MismatchError(f"needs {small.type} to be no larger than {large.type}")
        require_at_most(small.builder, inner, outer, "the indices have too large a shape")


def in_range(index: Array, size: Size, bounds: Bounds) -> Array:
    """In a kernel's body, return a scalar as a position along an axis of that size."""
    tb = index.builder
    if not index.is_integer:
        raise MismatchError(f"needs integers as indices, not {index.dtype}")
    # Compared before it becomes an `index`, which may be narrower.
    index = index.astype(I32) if index.dtype.bits < 32 else index
    if bounds == "clamp":
        last = tb.scalar(size - 1, index.dtype)
        return (minimum(index, last) if is_unsigned(index.dtype) else clamp(index, 0, last)).astype(
            INDEX
        )
    may_wrap = bounds == "wrap" and not is_unsigned(index.dtype)
    index = index.astype(INDEX) if index.dtype.bits == 32 else index
    if may_wrap:
        # One that is too far before the start stays as it is, for the failure to show.
        index = where((index < 0) & (index >= -size), index + size, index)
    require(is_within(index, size), "an index is out of range", "index")
    return index.astype(INDEX)


def require_in_range(indices: Array, size: Size) -> None:
    """Stop the program unless each of these indices is from 0 up to `size`."""
    elementwise(lambda index: in_range(index, size, "check"), indices)


def is_within(index: Array, size: Size) -> Array:
    """Return `0 <= index < size`, for a scalar of 32 bits or more."""
    bound = index.builder.scalar(size, index.dtype)
    return index.builder.emit(arith.CmpI, index, bound, dtype=I1, predicate="ult")


def index_layout(
    x: Array, indices: Sequence[Array | None]
) -> tuple[list[Array], list[int], list[int], list[Size]]:
    """Return, for `x[i, :, j]`, the broadcast indices, their loops, the others and the shape."""
    if len(indices) > x.rank:
        raise MismatchError(f"has {len(indices)} indices into {x.type}")
    indexed = [axis for axis, index in enumerate(indices) if index is not None]
    arrays = broadcast(*(index for index in indices if index is not None))
    kept = [x.shape[axis] for axis in range(x.rank) if axis not in indexed]
    first = indexed[0] if indexed[-1] - indexed[0] < len(indexed) else 0
    shape = [*kept[:first], *arrays[0].shape, *kept[first:]]
    loops = list(range(first, first + arrays[0].rank))
    return arrays, loops, [loop for loop in range(len(shape)) if loop not in loops], shape


def index_positions(
    x: Array,
    indices: Sequence[Array | None],
    found: Sequence[Array],
    others: Sequence[Array],
    bounds: Bounds,
) -> list[Array]:
    """Return where in `x` a step is, from the indices it read and the other axes' counters."""
    scalars, counters = iter(found), iter(others)
    given = [*indices, *[None] * (x.rank - len(indices))]
    return [
        next(counters) if index is None else in_range(next(scalars), size, bounds)
        for index, size in zip(given, x.shape)
    ]


def index(x: Array, indices: Sequence[Array | None], bounds: Bounds = "wrap") -> Array:
    """Index by arrays of integers as NumPy does. None is `:`."""
    tb = x.builder
    arrays, loops, others, shape = index_layout(x, indices)

    def body(*found: Array) -> Array:
        counters = [position(tb, loop) for loop in others]
        return x.at(*index_positions(x, indices, found, counters, bounds))

    if not others and not x.in_tensor:
        return elementwise(body, *arrays)[0]
    return generic_op(tb, shape, [Access.along(array, loops) for array in arrays], body)[0]


def take(x: Array, indices: Array, axis: int = 0, bounds: Bounds = "wrap") -> Array:
    return index(x, [*[None] * x.axis(axis), indices], bounds)


def take_along_axis(x: Array, indices: Array, axis: int, bounds: Bounds = "wrap") -> Array:
    """Gather along an axis. On the other axes, `indices` may be smaller than `x`."""
    tb, axis = x.builder, x.axis(axis)

    def body(found: Array) -> Array:
        at = [0 if x.shape[n] == 1 else position(tb, n) for n in range(x.rank)]
        return x.at(*at[:axis], in_range(found, x.shape[axis], bounds), *at[axis + 1 :])

    return generic_op(tb, indices.shape, [Access.along(indices, range(x.rank))], body)[0]


def stretch(x: Array, shape: Sequence[Size]) -> Array:
    """Broadcast `x`, where a dynamic size too may turn out to be 1. That can be slower."""
    tb, first = x.builder, len(shape) - x.rank
    unsure = [
        n for n, size in enumerate(x.shape) if isinstance(size, Dim) and size != shape[first + n]
    ]
    if not unsure:
        return broadcast_to(x, shape)
    for axis in unsure:
        size = tb.scalar(x.shape[axis], INDEX)
        require(
            equal(size, 1) | equal(size, shape[first + axis]),
            "the sizes do not broadcast",
            "operands",
        )

    def source(*at: Array) -> Array:
        return x.at(*(minimum(i, x.shape[n] - 1) if n in unsure else i for n, i in enumerate(at)))

    sizes = [shape[first + n] if n in unsure else size for n, size in enumerate(x.shape)]
    return broadcast_to(generate(tb, sizes, source), shape)
