"""Where arrays become ops: scalars, sizes, and the making of arrays from nothing."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from irscope.compiler.cleanup.evaluation import can_evaluate, evaluate
from irscope.compiler.frontends.builder.array import (
    MAX_ITEMS,
    Array,
    Item,
    MismatchError,
    Operand,
    Part,
)
from irscope.compiler.frontends.builder.dtypes import logical, storage
from irscope.compiler.frontends.builder.sizes import Size, sizes_of, static
from irscope.compiler.generics import polynomials
from irscope.compiler.generics.polynomials import Dim
from irscope.ir.core import Block, Op, Value
from irscope.ir.definition import build
from irscope.ir.dialects import arith, cf, tensor
from irscope.ir.elements import Elements
from irscope.ir.numbers import canonical, numpy_type
from irscope.ir.rewriter import Rewriter
from irscope.ir.types import INDEX, Complex, Integer, Scalar, Tensor, element_of


class TensorBuilder:
    def __init__(self, rw: Rewriter) -> None:
        self.rw = rw
        self.in_scalar_code = False
        """Within a kernel's body, where every array is one element."""
        self._checked: set[tuple[Block, Size, Size]] = set()

    @contextmanager
    def scalar_code(self, block: Block | None = None) -> Iterator[None]:
        outer, self.in_scalar_code = self.in_scalar_code, True
        try:
            if block is None:
                yield
            else:
                with self.rw.inside(block):
                    yield
        finally:
            self.in_scalar_code = outer

    def wrap(
        self, *values: Value, dtype: Scalar | None = None, shape: Sequence[Size] | None = None
    ) -> Array:
        """Return values of the IR as an array. `shape` may say more than their type does."""
        first = values[0]
        if shape is None:
            shape = sizes_of(first) if isinstance(first.type, Tensor) else ()
        dtype = logical(dtype or element_of(first.type))
        return Array(self, dtype, tuple(shape), values, tuple(range(len(shape))))

    def full(self, shape: Sequence[Size], number: complex | Dim, dtype: Scalar) -> Array:
        dtype = logical(dtype)
        parts: tuple[Part, ...]
        if isinstance(number, Dim):
            if not isinstance(dtype, Integer) or dtype.bits < 32:
                scalar = self.full((), number, INDEX).astype(dtype)
                return Array(self, dtype, tuple(shape), scalar.parts)
            parts = (number,)
        elif isinstance(dtype, Complex):
            parts = (canonical(number.real, dtype.part), canonical(number.imag, dtype.part))
        else:
            parts = (canonical(number.real, dtype),)
        return Array(self, dtype, tuple(shape), parts)

    def scalar(self, number: Operand, dtype: Scalar) -> Array:
        return number.astype(dtype) if isinstance(number, Array) else self.full((), number, dtype)

    def table(self, items: Sequence[Item] | np.ndarray[Any, Any], dtype: Scalar) -> Array:
        """Return a small array whose elements stay with the host, such as a shape."""
        table = np.array(items, object)
        if table.size == 1:
            return Array(self, logical(dtype), table.shape, (table.item(),))
        return Array(self, logical(dtype), table.shape, (table,), tuple(range(table.ndim)))

    def constant(self, data: Elements | ArrayLike, dtype: Scalar | None = None) -> Array:
        """Return an array of the data. `dtype` is needed unless `data` has its own."""
        if not isinstance(data, Elements):
            assert dtype is not None
            data = Elements.of(Tensor(np.shape(data), dtype), data)
        shape, dtype = data.type.static_shape, logical(dtype or data.type.element)
        if not data.type.count:
            return self.full(shape, 0, dtype)
        if data.is_splat:
            return self.full(shape, data.array[(0,) * len(shape)].item(), dtype)
        stored = Tensor(shape, storage(dtype))
        if isinstance(dtype, Complex):
            planes = (Elements(stored, plane) for plane in (data.array.real, data.array.imag))
            return self.wrap(*map(self.rw.constant, planes), dtype=dtype)
        if not data.is_weights and data.type.count <= MAX_ITEMS:
            numbers = [canonical(number, dtype) for number in data.array.reshape(-1).tolist()]
            return self.table(np.array(numbers, object).reshape(shape), dtype)
        return self.wrap(self.rw.constant(retyped(data, stored)), dtype=dtype)

    def empty(self, shape: Sequence[Size], dtype: Scalar) -> Value:
        type = Tensor(static(shape), storage(dtype))
        return self.rw(tensor.Empty, self.dynamic(shape), type=type)

    def item(self, item: Part, dtype: Scalar) -> Value:
        """Return one number as a scalar of the IR."""
        if isinstance(item, Value):
            if isinstance(item.type, Tensor):
                return self.rw(tensor.Extract, item, [self.index(0)] * item.type.rank)
            return item
        if isinstance(item, Dim):
            index, type = self.index(item), storage(dtype)
            return index if type is INDEX else self.rw(arith.IndexCast, index, type=type)
        assert isinstance(item, int | float), "a table is not one number"
        return self.rw.constant(item, storage(dtype))

    def emit(
        self, op_class: type[Op], *operands: Array, dtype: Scalar | None = None, **fields: Any
    ) -> Array:
        """Emit one op on real scalars, or fold it if they are literals."""
        dtype = dtype or operands[-1].dtype
        literals = [(n, storage(x.dtype)) for x in operands if (n := x.literal) is not None]
        if len(literals) == len(operands):
            folded = _fold(op_class, literals, storage(dtype), fields)
            if folded is not None:
                return self.full((), folded, dtype)
        values = [self.item(operand.parts[0], operand.dtype) for operand in operands]
        return Array(self, dtype, (), (self.rw(op_class, *values, type=storage(dtype), **fields),))

    def index(self, size: Size) -> Value:
        return polynomials.emit(self.rw, size)

    def dynamic(self, sizes: Sequence[Size]) -> list[Value]:
        return [self.index(size) for size in sizes if isinstance(size, Dim)]

    def same_size(self, first: Size, second: Size) -> Size:
        """Return the better known of two sizes that must be equal. If in doubt, assert that."""
        if first == second:
            return first
        if isinstance(first, int) and isinstance(second, int):
            raise MismatchError(f"needs sizes that match, but has {first} and {second}")
        if (self.rw.block, first, second) not in self._checked:
            self._checked.add((self.rw.block, first, second))
            equal = self.rw(arith.CmpI, self.index(first), self.index(second), predicate="eq")
            message = "the sizes of the operands do not match"
            self.rw.create(cf.Assert, equal, message=message, check="operands")
        return second if isinstance(second, int) else first


def retyped(data: Elements, type: Tensor) -> Elements:
    """Return the same bytes as another type; weights stay unread."""
    if data.type is type:
        return data
    if not data.has_data or numpy_type(data.type.element) == numpy_type(type.element):
        return data.reshaped(type)

    def view() -> np.ndarray[Any, Any]:
        return np.ascontiguousarray(data.array).reshape(-1).view(numpy_type(type.element))

    return Elements(type, view, data.name) if data.is_weights else Elements.of(type, view())


def _fold(
    op_class: type[Op], literals: list[tuple[float, Scalar]], made: Scalar, fields: dict[str, Any]
) -> int | float | None:
    op = build(op_class, *Block(type for _, type in literals).arguments, type=made, **fields)
    if not can_evaluate(op):
        return None
    with np.errstate(all="ignore"):
        arrays = [np.array(canonical(n, type)).astype(numpy_type(type)) for n, type in literals]
    folded: int | float = evaluate(op, arrays)[0].item()
    # A literal does not keep the payload of a NaN.
    return None if op_class is arith.Bitcast and folded != folded else folded
