"""Buffers in shared memory. Schedules are measured by the same records that they allocate from."""

from collections.abc import Iterable
from typing import NamedTuple

from irscope.compiler.backends.interface import shared_bytes
from irscope.compiler.kernels.emit.code import Code
from irscope.ir.core import Value
from irscope.ir.dialects import memref
from irscope.ir.types import MemRef, Scalar


class SharedBuffer(NamedTuple):
    element: Scalar
    rows: int
    columns: int
    padding: int = 0
    copies: int = 1

    @property
    def row_length(self) -> int:
        return self.columns + self.padding

    @property
    def type(self) -> MemRef:
        shape = self.rows, self.row_length
        return MemRef((self.copies, *shape) if self.copies > 1 else shape, self.element, True)

    def allocate(self, code: Code) -> Value:
        with code.at_entry():
            return code(memref.Alloc, type=self.type, padding=self.padding, copies=self.copies)


def total_bytes(buffers: Iterable[SharedBuffer]) -> int:
    return sum(shared_bytes(buffer.type) for buffer in buffers)
