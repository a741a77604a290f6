"""A typed, strided part of a buffer. Slicing one reads nothing, so buffers may be of any size."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from math import prod
from typing import Any, Self

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from irscope.debugger.stops import Position
from irscope.support.dtypes import BY_NAME, BY_NUMPY_NAME, ElementType
from irscope.support.errors import UsageError
from irscope.support.text import did_you_mean

Read = Callable[[str, int, int, Position | None], bytes]
"""Gives the bytes of a `Region.source` at an offset, with a length: now, or at a position."""

_MAX_RANK = 32
_TYPE = re.compile(r"(?:tensor<(?=.*>$))?((?:(?:\d{1,18}|\?)x)*)(\w+(?:<\w+>)?)>?")


class Absent(UsageError):
    """A tensor has no elements at this position, though it may have at others."""


class Region(Struct, frozen=True):
    source: str
    """An allocation, `buffer#3`; an input or result, `result0`; or what `data` came from."""
    offset: int
    element: ElementType
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    tensor: str | None = None
    """The tensor that it is a part of; None if it is bytes, whoever's they are."""
    at: Position | None = None
    """Where to read that tensor, if its bytes may have been reused or freed since."""
    absence: str | None = None
    """Why that tensor cannot be read."""
    data: memoryview | None = None
    """The bytes of a tensor that is not in the program's memory: a file's, or a computed one."""

    @classmethod
    def of_array(cls, source: str, array: np.ndarray[Any, Any]) -> Self:
        element = BY_NUMPY_NAME[array.dtype.name]
        data = np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
        return cls(source, 0, element, array.shape, _strides(array.shape, element), data=data)

    @classmethod
    def of_bytes(cls, source: str, offset: int, length: int) -> Self:
        return cls(source, offset, BY_NAME["ui8"], (length,), (1,))

    @property
    def buffer(self) -> int | None:
        kind, _, number = self.source.partition("#")
        return int(number) if kind == "buffer" else None

    @property
    def type(self) -> str:
        return "x".join([*map(str, self.shape), self.element.name])

    @property
    def count(self) -> int:
        return prod(self.shape)

    @property
    def span(self) -> int:
        """Return the bytes from its first element to the end of its last."""
        last = sum((size - 1) * stride for size, stride in zip(self.shape, self.strides))
        return last + self.element.size if self.count else 0

    @property
    def is_dense(self) -> bool:
        return self.span == self.count * self.element.size

    def cast(self, type: str) -> Self:
        """Return the same bytes as `2x4xf32`; as `f32` or `?x4xf32`, as many as fit."""
        match = _TYPE.fullmatch(type)
        if not match or (element := BY_NAME.get(match[2])) is None or match[1].count("?") > 1:
            hint = did_you_mean(match[2], BY_NAME) if match else None
            raise UsageError(f"cannot read the type '{type}'", hint=hint or "write it as 2x4xf32")
        if not self.is_dense:
            raise UsageError("this slice has gaps, so it cannot be read as another type")
        sizes = match[1].split("x")[:-1]
        if not sizes and self.span != element.size:
            sizes = ["?"]
        if len(sizes) > _MAX_RANK or prod(int(s) or 1 for s in sizes if s != "?") >> 56:
            raise UsageError(f"no tensor is as large as {type}")
        row = prod(int(size) for size in sizes if size != "?") * element.size
        shape = tuple(self.span // max(row, 1) if size == "?" else int(size) for size in sizes)
        cast = replace(self, element=element, shape=shape, strides=_strides(shape, element))
        if cast.span > self.span:
            raise UsageError(f"{type} takes {cast.span} bytes, but there are only {self.span}")
        return cast

    def typed(self, type: str | None) -> Self:
        """Return it with the type if that fits the bytes; else flat; else unchanged."""
        for spelling in (type, re.sub(r"(?:[\d?]+x)+", "?x", type, count=1)) if type else ():
            with suppress(UsageError):
                return self.cast(spelling)
        return self

    def subscript(self, indices: Sequence[int | slice]) -> Self:
        """Return a part of it. No slice may have a negative step."""
        if len(indices) > len(self.shape):
            raise UsageError(f"{len(indices)} indices are too many for {self.type}")
        offset, shape, strides = self.offset, [], []
        for axis, (size, stride) in enumerate(zip(self.shape, self.strides)):
            index = indices[axis] if axis < len(indices) else slice(None)
            if isinstance(index, slice):
                kept = range(size)[index]
                shape.append(len(kept))
                strides.append(stride * kept.step if len(kept) > 1 else stride)
                offset += kept.start * stride
            elif -size <= index < size:
                offset += index % size * stride
            else:
                raise UsageError(f"index {index} is outside dimension {axis} of {self.type}")
        return replace(self, offset=offset, shape=tuple(shape), strides=tuple(strides))

    def load(self, read: Read) -> np.ndarray[Any, Any]:
        if not self.count:
            return np.empty(self.shape, self.element.dtype)
        if self.absence:
            raise Absent(self.absence)
        data: bytes | memoryview
        if self.data is None:
            data = read(self.source, self.offset, self.span, self.at)
        else:
            data = self.data[self.offset : self.offset + self.span]
        if len(data) != self.span:
            raise UsageError(f"{self.source} is shorter than its type, {self.type}")
        return np.ndarray(self.shape, self.element.dtype, data, strides=self.strides).copy()


def _strides(shape: Sequence[int], element: ElementType) -> tuple[int, ...]:
    return tuple(prod(shape[axis + 1 :]) * element.size for axis in range(len(shape)))
