"""The tensors that a dispatch reads and writes, and where they lie in its bindings."""

import math
from collections.abc import Sequence
from functools import cache, cached_property
from typing import Protocol

import numpy as np
from msgspec import Struct

from irscope.driver.iree_compiler.subspans import Tiling
from irscope.ir.elements import Array
from irscope.support.dtypes import ElementType
from irscope.support.origin import Origins
from irscope.vm.debug_info import DebugInfo, TensorInfo
from irscope.vm.observer import Dispatched
from irscope.vm.signature import Declared


class Operand(Struct, frozen=True, dict=True):
    binding: int
    offset: int
    element: ElementType
    shape: tuple[int, ...]
    reads: bool
    """This is also true if it is written only in part, since what it held before then matters."""
    writes: bool
    tiling: Tiling | None = None
    number: int | None = None
    """What users know it by, if that is not `binding`, which may hold several tensors."""

    @cached_property
    def type(self) -> str:
        return "x".join(map(str, [*self.shape, self.element]))

    @cached_property
    def stored_shape(self) -> Sequence[int]:
        return self.tiling.stored_shape(self.shape) if self.tiling else self.shape

    @cached_property
    def size(self) -> int:
        return math.prod(self.stored_shape) * self.element.size

    def decode(self, data: bytes | bytearray | memoryview) -> Array:
        stored = np.frombuffer(data, self.element.dtype).reshape(self.stored_shape)
        return self.tiling.untiled(stored, self.shape) if self.tiling else stored


class Layouts(Protocol):
    def operands(self, event: Dispatched) -> Sequence[Operand]:
        """Return the operands whose type and place are known."""

    def all_operands(self, event: Dispatched) -> Sequence[Operand]:
        """Return the same, or none if one that is unknown may share a binding with them."""

    def origins(self, event: Dispatched) -> Origins: ...


class OwnLayouts:
    """The layouts in the debug information of a module that our compiler made."""

    def __init__(self, info: DebugInfo | None) -> None:
        self.info = info or DebugInfo("")

    def operands(self, event: Dispatched) -> Sequence[Operand]:
        site = self.info.dispatches.get(event.site) if event.site else None
        if site is None:
            return []
        kernel = self.info.kernels.get(site.kernel)
        # A status or a scratch buffer comes last, and is no tensor of the program's.
        count = max((n + 1 for n, tensor in enumerate(site.bindings) if tensor.origins), default=0)
        found = []
        for number, (tensor, access) in enumerate(zip(site.bindings[:count], event.bindings)):
            if element := _element_of(tensor.type):
                writes = number in site.written
                reads = not writes or (kernel is not None and number in kernel.kept)
                shape = _shape(tensor, access.length // element.size)
                found.append(Operand(number, 0, element, shape, reads, writes))
        return found

    def all_operands(self, event: Dispatched) -> Sequence[Operand]:
        """Return the known operands, since each of our tensors has a binding of its own."""
        return self.operands(event)

    def origins(self, event: Dispatched) -> Origins:
        if event.site is None:
            return ()
        site = self.info.dispatches.get(event.site)
        return site.origins if site else self.info.instructions.get(event.site, ())


@cache
def _element_of(type: str) -> ElementType | None:
    return Declared("r", type).element


def _shape(tensor: TensorInfo, count: int) -> tuple[int, ...]:
    """Return the shape if the element count settles its dynamic sizes, or else a flat shape."""
    dynamic = [size for size in tensor.shape if not isinstance(size, int)]
    known = math.prod(size for size in tensor.shape if isinstance(size, int))
    each = round((count / known) ** (1 / len(dynamic))) if dynamic and known else 0
    shape = tuple(size if isinstance(size, int) else each for size in tensor.shape)
    is_certain = len(dynamic) <= 1 or (len(set(dynamic)) == 1 and None not in dynamic)
    return shape if is_certain and math.prod(shape) == count else (count,)
