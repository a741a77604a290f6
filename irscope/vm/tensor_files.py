"""Tensors that lie one after another in a file, as `.npy` records or as raw bytes."""

import io
from math import prod
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.lib import format as npy

from irscope.support.dtypes import ElementType, Kind
from irscope.support.mapping import map_file

_MAX_NPY_HEADER = 1 << 14


class TensorFile:
    """The file is mapped once, so it may be a pipe. Bad contents raise a ValueError."""

    def __init__(self, path: str) -> None:
        self.data = map_file(path)
        self.is_npy = bytes(self.data[:6]) == b"\x93NUMPY"
        self.position = self.furthest = 0

    @property
    def is_at_end(self) -> bool:
        return self.furthest == len(self.data)

    def next_array(self) -> Any:
        """Return the next `.npy` record, in this machine's byte order."""
        if not self.is_npy:
            raise ValueError("it is not an .npy file; raw bytes need a type, as in 2x3xf32=@file")
        if self.position == len(self.data):
            raise ValueError("the file has no further array")
        head = io.BytesIO(self.data[self.position : self.position + _MAX_NPY_HEADER])
        try:
            is_first_version = npy.read_magic(head) == (1, 0)
            read_header = (
                npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
            )
            shape, is_fortran, dtype = read_header(head)
        except (EOFError, SyntaxError, TokenError):
            raise ValueError("its header is cut or corrupt") from None
        if dtype.hasobject or min(shape, default=0) < 0:
            raise ValueError("it holds no array of numbers")
        self.position += head.tell()
        array = self._take(prod(shape), dtype).reshape(shape, order="F" if is_fortran else "C")
        return array if dtype.isnative else array.astype(dtype.newbyteorder("="))

    def next_raw(self, shape: tuple[int, ...], element: ElementType) -> Any:
        array = self._take(prod(shape), element.dtype).reshape(shape)
        if element.kind == Kind.BOOLEAN and array.view("u1").max(initial=0) > 1:
            raise ValueError("an i1 is a byte of 0 or 1, and the file holds others")
        return array

    def _take(self, count: int, dtype: Any) -> Any:
        start, end = self.position, self.position + count * dtype.itemsize
        if end > len(self.data):
            raise ValueError(f"it needs {end} bytes; the file has {len(self.data)}")
        self.position, self.furthest = end, max(end, self.furthest)
        return np.frombuffer(self.data[start:end], dtype)
