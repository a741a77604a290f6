"""`linalg.generic` from a Python function of scalars, and arrays as tensors of the IR."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from irscope.compiler.frontends.builder.array import Array, MismatchError, Part
from irscope.compiler.frontends.builder.builder import TensorBuilder
from irscope.compiler.frontends.builder.dtypes import storage
from irscope.compiler.frontends.builder.sizes import Size, static
from irscope.ir.affine import Affine, AffineMap, dim
from irscope.ir.core import Block, Value
from irscope.ir.dialects import flow, linalg, tensor
from irscope.ir.elements import Elements
from irscope.ir.numbers import canonical, numpy_type
from irscope.ir.types import INDEX, Scalar, Tensor
from irscope.support.origin import Origin

Body = Callable[..., Array | Sequence[Array]]


class Access(NamedTuple):
    """An array, and the element of it that each step of a generic op reads."""

    array: Array
    indices: Sequence[Affine | int]
    is_window: bool = False
    """It may be larger than the loops that index it."""

    @staticmethod
    def along(array: Array, loops: Sequence[int]) -> Access:
        return Access(array, [dim(loop) for loop in loops])


def listed(made: Array | Sequence[Array]) -> list[Array]:
    return [made] if isinstance(made, Array) else list(made)


def generic_op(
    tb: TensorBuilder,
    shape: Sequence[Size],
    accesses: Sequence[Access],
    body: Body,
    reduced: Sequence[Size] = (),
    initial: Sequence[Array] = (),
) -> list[Array]:
    """Return arrays of `shape`, made by loops over it and then over `reduced`.

    `body` is given what the accesses read, then the running values that begin as `initial`.
    """
    if tb.in_scalar_code:
        raise MismatchError("works on a whole tensor, in a region that may only compute scalars")
    rw, count, block = tb.rw, len(shape) + len(reduced), Block()
    inputs: list[Value] = []
    maps: list[AffineMap] = []
    windows: list[int] = []
    scalars = []
    for array, indices, is_window in accesses:
        parts = array.parts
        if not array.is_uniform:
            tensors = [source_tensor(tb, part, array.dtype) for part in parts]
            read = (0 if axis is None else indices[axis] for axis in array.reads)
            windows += range(len(inputs), len(inputs) + len(parts)) if is_window else ()
            inputs += tensors
            maps += [AffineMap.of(count, read)] * len(parts)
            parts = tuple(block.add_argument(value.tensor.element) for value in tensors)
        scalars.append(Array(tb, array.dtype, (), parts))
    sized = {r.dim for n, map in enumerate(maps) if n not in windows for r in map.results}
    if unsized := [loop for loop in range(len(shape), count) if loop not in sized]:
        element = storage(initial[0].dtype)
        inputs.append(tb.empty([reduced[loop - len(shape)] for loop in unsized], element))
        maps.append(AffineMap.picking(count, unsized))
        block.add_argument(element)
    outputs = [value for start in initial for value in _filled(start, shape)]
    for start in initial:
        running = [block.add_argument(storage(start.dtype)) for _ in start.parts]
        scalars.append(Array(tb, start.dtype, (), tuple(running)))
    with tb.scalar_code(block):
        made = listed(body(*scalars))
        yielded = [tb.item(part, scalar.dtype) for scalar in made for part in scalar.parts]
        rw.create(linalg.Yield, yielded)
    if initial and [x.dtype for x in made] != [x.dtype for x in initial]:
        raise MismatchError("has a region whose results are not of the types that it reduces")
    if not initial:
        outputs = [tb.empty(shape, scalar.dtype) for scalar in made for _ in scalar.parts]
        for value in yielded:
            block.add_argument(value.type)
    with on_behalf_of(*(access.array for access in accesses)):
        op = rw.create(
            linalg.Generic,
            inputs,
            outputs,
            types=[value.type for value in outputs],
            regions=[block],
            maps=maps + [AffineMap.picking(count, range(len(shape)))] * len(outputs),
            iterators=["parallel"] * len(shape) + ["reduction"] * len(reduced),
            windows=tuple(windows),
        )
    return regrouped(op.results, made, shape)


def regrouped(
    values: Sequence[Value], like: Sequence[Array], shape: Sequence[Size] | None = None
) -> list[Array]:
    """Return one value for each part of `like` as arrays of its types, and by default shapes."""
    rest = iter(values)
    return [
        x.builder.wrap(
            *(next(rest) for _ in x.parts), dtype=x.dtype, shape=x.shape if shape is None else shape
        )
        for x in like
    ]


def position(tb: TensorBuilder, loop: int) -> Array:
    """Return the counter of one loop, in the body of a generic op."""
    return tb.wrap(tb.rw(linalg.Index, loop=loop))


def generate(tb: TensorBuilder, shape: Sequence[Size], function: Callable[..., Array]) -> Array:
    """Return the array whose element at `i, j, ...` is `function(i, j, ...)`."""
    return generic_op(
        tb, shape, (), lambda: function(*(position(tb, n) for n in range(len(shape))))
    )[0]


def iota(tb: TensorBuilder, count: Size, dtype: Scalar = INDEX) -> Array:
    """Return the vector 0, 1, 2 and so on."""
    return generate(tb, (count,), lambda index: index.astype(dtype))


def tensors_of(x: Array, shape: Sequence[Size] | None = None) -> list[Value]:
    """Return each part as a row-major tensor, of `x`'s shape or another of as many elements."""
    tb, shape = x.builder, x.shape if shape is None else shape
    type = Tensor(static(shape), storage(x.dtype))
    if x.is_uniform:
        return [_splat(tb, part, x.dtype, shape) for part in x.parts]
    if (items := x.items) is not None and type.is_static:
        return [source_tensor(tb, items.reshape(type.static_shape), x.dtype)]
    if not _is_row_major(x):
        (x,) = generic_op(tb, x.shape, [Access.along(x, range(x.rank))], lambda scalar: scalar)
    values = [source_tensor(tb, part, x.dtype) for part in x.parts]
    if values[0].type is type and (type.shape.count(None) < 2 or _keeps_axes(x, shape)):
        return values
    with on_behalf_of(x):
        return [tb.rw(flow.Reshape, value, tb.dynamic(shape), type=type) for value in values]


def tensor_of(x: Array) -> Value:
    """Return a real array as a tensor."""
    (value,) = tensors_of(x)
    return value


def name_after(x: Array, origin: Origin | None) -> None:
    """Tell the debugger which op's result a tensor is, if `x` shows it whole and in order."""
    part = x.parts[0]
    if isinstance(part, Value) and x.in_tensor and not x.is_complex and _is_row_major(x):
        part.origin = part.origin or origin


def source_tensor(tb: TensorBuilder, part: Part, dtype: Scalar) -> Value:
    if isinstance(part, Value):
        return part
    assert isinstance(part, np.ndarray)
    type = Tensor(part.shape, storage(dtype))
    if all(isinstance(item, int | float) for item in part.flat):
        numbers = [canonical(item, type.element) for item in part.flat]
        return tb.rw.constant(Elements.of(type, np.array(numbers, numpy_type(type.element))))
    return tb.rw(tensor.FromElements, [tb.item(item, dtype) for item in part.flat], type=type)


@contextmanager
def on_behalf_of(*views: Array) -> Iterator[None]:
    """Give the ops made within this also the origins of these views."""
    more = [origin for view in views for origin in view.origins]
    if not more:
        yield
        return
    rw = views[0].builder.rw
    own, rw.origins = rw.origins, tuple(dict.fromkeys((*rw.origins, *more)))
    yield
    rw.origins = own


def _is_row_major(x: Array) -> bool:
    followed = [axis for axis in x.reads if axis is not None and x.shape[axis] != 1]
    return followed == [axis for axis, size in enumerate(x.shape) if size != 1]


def _keeps_axes(x: Array, shape: Sequence[Size]) -> bool:
    return x.shape == tuple(shape) and x.reads == tuple(range(x.rank))


def _splat(tb: TensorBuilder, part: Part, dtype: Scalar, shape: Sequence[Size]) -> Value:
    type = Tensor(static(shape), storage(dtype))
    if isinstance(part, int | float) and type.is_static:
        return tb.rw.constant(canonical(part, type.element), type)
    return tb.rw(tensor.Splat, tb.item(part, dtype), tb.dynamic(shape), type=type)


def _filled(start: Array, shape: Sequence[Size]) -> list[Value]:
    tb = start.builder
    if not start.is_uniform:
        return tensors_of(Array(tb, start.dtype, tuple(shape), start.parts, start.reads))
    pairs = ((tb.item(part, start.dtype), tb.empty(shape, start.dtype)) for part in start.parts)
    return [tb.rw(linalg.Fill, [value], [empty], type=empty.type) for value, empty in pairs]
