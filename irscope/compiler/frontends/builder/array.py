"""A tensor or a scalar being computed, with NumPy's operators."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from irscope.compiler.frontends.builder.sizes import Size, Sizes, static
from irscope.compiler.generics.polynomials import Dim, product
from irscope.ir.core import Value
from irscope.ir.types import Complex, Float, Integer, Scalar, Tensor
from irscope.support.errors import CompileError
from irscope.support.origin import Origins

if TYPE_CHECKING:
    from irscope.compiler.frontends.builder.builder import TensorBuilder

MAX_ITEMS = 16
"""The host follows each element of a tensor this small, since it may be a shape."""

Item = int | float | Dim | Value
"""One number: a literal, a size, or a scalar of the IR."""

Table = NDArray[Any]
"""An array of `Item`s."""

Part = Item | Table
"""Where elements come from. A `Value` may also be a tensor."""

OPERATORS: dict[str, Callable[..., Array]] = {}
"""The functions behind `Array`'s operators. They are built on it, so the package fills this in."""


class MismatchError(CompileError):
    """Operands do not fit what is asked of them. The translator adds the op and its place."""


class Array(Struct, eq=False):
    """A view of its `parts`, so broadcasts, transposes and unit axes make no op of their own."""

    builder: TensorBuilder
    dtype: Scalar
    shape: Sizes
    parts: tuple[Part, ...]
    """One, or the real and the imaginary."""
    reads: tuple[int | None, ...] = ()
    """For each axis of a part, the axis of this array that it follows; None stays at 0."""
    origins: Origins = ()
    """The ops that made this view, for whichever op comes to read it."""

    __array_ufunc__ = None

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def count(self) -> Size:
        return product(self.shape)

    @property
    def type(self) -> Tensor:
        return Tensor(static(self.shape), self.dtype)

    @property
    def is_float(self) -> bool:
        return isinstance(self.dtype, Float)

    @property
    def is_integer(self) -> bool:
        """Bool too."""
        return isinstance(self.dtype, Integer)

    @property
    def is_complex(self) -> bool:
        return isinstance(self.dtype, Complex)

    @property
    def in_tensor(self) -> bool:
        """Its elements are in a tensor of the IR, and not with the host."""
        part = self.parts[0]
        return isinstance(part, Value) and isinstance(part.type, Tensor)

    @property
    def is_uniform(self) -> bool:
        """One scalar stands for every element."""
        return not self.reads and not self.in_tensor

    @property
    def literal(self) -> int | float | None:
        """The real number that every element is, if that is known."""
        part = self.parts[0]
        return part if isinstance(part, int | float) and len(self.parts) == 1 else None

    @property
    def items(self) -> Table | None:
        """The elements, if they are few and real and the host has them."""
        if self.in_tensor or self.is_complex:
            return None
        shape = [size for size in self.shape if isinstance(size, int)]
        if len(shape) < self.rank or np.prod(shape, dtype=object) > MAX_ITEMS:
            return None
        return self.arranged(np.asarray(self.parts[0], object))

    def arranged(self, source: NDArray[Any]) -> NDArray[Any]:
        """Return what this view, of a static shape, would show of `source`."""
        shape = self.type.static_shape
        followed = [axis for axis in self.reads if axis is not None]
        source = source.reshape([shape[axis] for axis in followed]).transpose(np.argsort(followed))
        spread = [size if axis in followed else 1 for axis, size in enumerate(shape)]
        return np.broadcast_to(source.reshape(spread), shape)

    def axis(self, axis: int) -> int:
        """Return the number of an axis, counted from the front."""
        if not -self.rank <= axis < self.rank:
            raise MismatchError(f"names axis {axis}, which {self.type} does not have")
        return axis % self.rank

    def holding(self, *parts: Part, dtype: Scalar | None = None) -> Array:
        """Return the same view of other parts."""
        return Array(self.builder, dtype or self.dtype, self.shape, parts, self.reads, self.origins)

    def __bool__(self) -> bool:
        raise TypeError("an array has no truth value while the program is being built")

    def __repr__(self) -> str:
        return f"Array({self.type})"

    def _compare(self, other: Operand, order: str) -> Array:
        return OPERATORS["compare"](self, other, order=order)

    # fmt: off
    def __add__(self, other: Operand) -> Array: return OPERATORS["add"](self, other)
    def __radd__(self, other: Operand) -> Array: return OPERATORS["add"](other, self)
    def __sub__(self, other: Operand) -> Array: return OPERATORS["subtract"](self, other)
    def __rsub__(self, other: Operand) -> Array: return OPERATORS["subtract"](other, self)
    def __mul__(self, other: Operand) -> Array: return OPERATORS["multiply"](self, other)
    def __rmul__(self, other: Operand) -> Array: return OPERATORS["multiply"](other, self)
    def __truediv__(self, other: Operand) -> Array: return OPERATORS["divide"](self, other)
    def __rtruediv__(self, other: Operand) -> Array: return OPERATORS["divide"](other, self)
    def __floordiv__(self, other: Operand) -> Array: return OPERATORS["floor_divide"](self, other)
    def __mod__(self, other: Operand) -> Array: return OPERATORS["modulo"](self, other)
    def __pow__(self, other: Operand) -> Array: return OPERATORS["power"](self, other)
    def __matmul__(self, other: Array) -> Array: return OPERATORS["matmul"](self, other)
    def __and__(self, other: Operand) -> Array: return OPERATORS["bitwise_and"](self, other)
    def __or__(self, other: Operand) -> Array: return OPERATORS["bitwise_or"](self, other)
    def __xor__(self, other: Operand) -> Array: return OPERATORS["bitwise_xor"](self, other)
    def __lshift__(self, other: Operand) -> Array: return OPERATORS["shift_left"](self, other)
    def __rshift__(self, other: Operand) -> Array: return OPERATORS["shift_right"](self, other)
    def __lt__(self, other: Operand) -> Array: return self._compare(other, "lt")
    def __le__(self, other: Operand) -> Array: return self._compare(other, "le")
    def __gt__(self, other: Operand) -> Array: return self._compare(other, "gt")
    def __ge__(self, other: Operand) -> Array: return self._compare(other, "ge")
    def __neg__(self) -> Array: return OPERATORS["negative"](self)
    def __invert__(self) -> Array: return OPERATORS["bitwise_xor"](self, -1)
    def __abs__(self) -> Array: return OPERATORS["absolute"](self)
    def astype(self, dtype: Scalar) -> Array: return OPERATORS["cast"](self, dtype)
    def at(self, *indices: Index) -> Array: return OPERATORS["element"](self, indices)
    # fmt: on


Operand = Array | int | float | complex | Dim
"""A number takes the type of the array that it meets."""

Index = Array | int | Dim
