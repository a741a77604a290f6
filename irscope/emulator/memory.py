"""A kernel's memory, and what an observer is told of each access to it."""

import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from msgspec import Struct

from irscope.emulator.faults import Fault
from irscope.ir.core import Op
from irscope.ir.elements import Array
from irscope.ir.types import Scalar

Space = Literal["global", "constant", "shared", "private"]
Kind = Literal["read", "write", "atomic"]
Size = Any
"""An `int`, or an array with one for each lane."""

UNDEFINED = 0xFF
"""Each byte that nothing wrote. It makes floats NaN, so that a result that uses it shows that."""
_ALIGNMENT = 16


class Buffer(Struct, eq=False):
    """A binding, a constant or an allocation."""

    name: str
    """`binding0`, `shared0`, `private0`, or the symbol of a constant."""
    space: Space
    size: int
    """In bytes, for one workgroup if it is shared and for one thread if it is private."""
    data: Array
    """The bytes of every copy."""
    starts: Size = 0
    """Where in `data` each lane's copy starts."""
    binding: int | None = None

    @classmethod
    def undefined(cls, name: str, space: Space, size: int, copies: tuple[int, int]) -> "Buffer":
        stride = -(-max(size, 1) // _ALIGNMENT) * _ALIGNMENT
        starts = np.arange(math.prod(copies)).reshape(copies) * stride
        return cls(name, space, size, np.full(starts.size * stride, UNDEFINED, np.uint8), starts)

    def typed(self, dtype: np.dtype[Any]) -> Array:
        return self.data[: self.data.size - self.data.size % dtype.itemsize].view(dtype)


class View(Struct, frozen=True, eq=False):
    """The value of a `memref`. Its offset, sizes and strides count its elements."""

    buffer: Buffer
    element: Scalar
    shape: Sequence[Size]
    strides: Sequence[Size]
    offset: Size = 0
    base: Size = 0
    """The byte of the buffer from which the offset counts."""
    element_shape: tuple[int, ...] = ()
    """The shape of each element, if those are vectors."""
    checked_bytes: Size | None = None
    """If set, the hardware ignores any access from this far past the base on, as AMD's can."""

    @property
    def element_bytes(self) -> int:
        return self.element.bytes * math.prod(self.element_shape)

    def address(self, indices: Sequence[Size]) -> Array:
        """Return, for each lane, the byte of the buffer at which an element starts."""
        position = sum(
            (index * stride for index, stride in zip(indices, self.strides)), self.offset
        )
        return np.atleast_2d(self.base + position * self.element_bytes)


def dense_strides(shape: Sequence[Size]) -> list[Size]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


class Access(Struct, frozen=True, eq=False):
    """What one op reads from or writes to one buffer.

    Each array has the axes (element, workgroup, thread), and a thread's elements are in order.
    """

    op: Op
    view: View
    kind: Kind
    addresses: Array
    """The first byte of each element, within the lane's own copy of the buffer."""
    mask: Array
    """The elements that are accessed, without those that the hardware's range check drops."""
    outside: Array
    """Those of the mask that lie outside the buffer."""
    values: Array
    """The size of their type is the number of bytes at each address."""
    is_async: bool = False
    """It goes on until a wait reports it as finished."""

    def require_inside(self) -> None:
        if self.outside.any():
            buffer, stray = self.view.buffer, self.addresses[self.outside][0]
            message = f"a {self.kind} at byte {stray} of {buffer.name}, which has {buffer.size}"
            raise Fault(self.op, message)


class Observer:
    """Is told what threads do to memory and how they meet. Masks are (workgroup, thread)."""

    def accessed(self, access: Access) -> None:
        """Take an access as it starts. What lies outside its buffer is not written."""

    def barrier(self, op: Op, mask: Array, orders_shared_memory: bool) -> None:
        """Take a barrier, with the threads that have reached it together."""

    def waited(self, op: Op, mask: Array, finished: Sequence[tuple[Access, Array]]) -> None:
        """Take a wait, with each asynchronous access that it ends and for which threads."""
