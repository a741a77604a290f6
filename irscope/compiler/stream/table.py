"""The table of tensors, by which the debugger tells what is in each allocation and binding."""

from collections.abc import Iterable

from irscope.ir.builder import Builder
from irscope.ir.core import Block
from irscope.ir.dialects import stream
from irscope.ir.dialects.builtin import Module
from irscope.ir.types import Tensor
from irscope.support.origin import Origins


def tensor_entries(module: Module) -> list[stream.TensorEntry]:
    """Return the entries of the tensor table, in the order of their numbers."""
    tables = (op for op in module.body.ops if isinstance(op, stream.TensorTable))
    return [entry for table in tables for entry in table.walk(stream.TensorEntry)]


class Table:
    def __init__(self, module: Module) -> None:
        self._module = module
        entries = tensor_entries(module)
        self._count = len(entries)
        self._body = entries[0].block if entries else None

    def add(
        self,
        type: Tensor,
        origins: Origins,
        size: str,
        dims: Iterable[str] = (),
        *,
        is_temporary: bool = False,
        label: str = "",
        iteration: int | None = None,
    ) -> int:
        build = Builder()
        if self._body is None:
            self._body = Block()
            build.at_end(self._module.body).create(stream.TensorTable, regions=[self._body])
        build.at_end(self._body).origins = origins
        entry = build.create(
            stream.TensorEntry,
            number=self._count,
            tensor_type=type,
            size=size,
            dims=tuple(dims),
            is_temporary=is_temporary,
            label=label,
            iteration=iteration,
        )
        self._count += 1
        return entry.number
