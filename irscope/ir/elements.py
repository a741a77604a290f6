"""Constant tensors and vectors. Their data is made when first needed, and never copied."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from irscope.ir.numbers import numpy_type
from irscope.ir.types import Integer, Shaped
from irscope.support.errors import CompileError

Array = NDArray[Any]

INLINE_LIMIT = 16
"""More elements than this are weights: named in the IR, and compared by identity."""


class Elements:
    """The data of `dense<...>` or `dense_resource<...>`."""

    def __init__(
        self,
        type: Shaped,
        data: Array | Callable[[], Array] | None,
        name: str | None = None,
    ) -> None:
        """`data` has one element for a splat, else all; it is None if the text left it out."""
        self.type = type
        self.name = name
        self._data = data

    @staticmethod
    def of(type: Shaped, values: ArrayLike, name: str | None = None) -> Elements:
        """Return a constant from one number, or from an array of the type's size."""
        array = np.asarray(values)
        if array.dtype != numpy_type(type.element):
            with np.errstate(all="ignore"):
                array = array.astype(numpy_type(type.element))
        if array.size > 1 and not any(array.strides):
            array = array[(slice(1),) * array.ndim]
        if (
            1 < array.size <= INLINE_LIMIT
            and array.tobytes() == array.flat[:1].tobytes() * array.size
        ):
            array = array.flat[:1]
        return Elements(type, array.reshape(() if array.size == 1 else type.static_shape), name)

    @property
    def has_data(self) -> bool:
        return self._data is not None

    @property
    def is_splat(self) -> bool:
        return isinstance(self._data, np.ndarray) and self._data.size == 1

    @property
    def is_weights(self) -> bool:
        return not self.is_splat and (self.type.count > INLINE_LIMIT or not self.has_data)

    @property
    def splat(self) -> int | float | None:
        """The value of every element, if it is one real number."""
        if not self.is_splat or self.array.dtype.kind == "c":
            return None
        assert isinstance(self._data, np.ndarray)
        value = self._data.flat[0]
        return int(value) if isinstance(self.type.element, Integer) else float(value)

    @property
    def array(self) -> Array:
        """The elements in the type's shape; read-only, and not always contiguous."""
        if callable(self._data):
            self._data = self._data()
        return self.read()

    def read(self) -> Array:
        """Return the elements as `array` does, but do not keep data that had yet to be made."""
        if self._data is None:
            raise CompileError(
                f"the data of the constant {self.name} ({self.type}) is not in the file",
                hint="print the module again without eliding its constants",
            )
        data = self._data() if callable(self._data) else self._data
        if data.size == 1:
            return np.broadcast_to(data.reshape(()), self.type.static_shape)
        return data.reshape(self.type.static_shape)

    def reshaped(self, type: Shaped) -> Elements:
        """Return the same elements in row-major order; a splat may take any size."""
        if callable(self._data):
            return Elements(type, self.read, self.name)
        return Elements(type, self._data, self.name)

    def _key(self) -> object:
        if self.is_weights:
            return id(self)
        data = self._data if isinstance(self._data, np.ndarray) else self.array
        return self.type, data.tobytes()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Elements) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def __repr__(self) -> str:
        return f"Elements({self.type})"
