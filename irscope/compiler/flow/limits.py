"""How much one kernel may be given."""

from __future__ import annotations

from collections.abc import Iterable

from msgspec import Struct

from irscope.compiler.generics.builder import is_splat
from irscope.compiler.generics.sizes import sizes_of, underlying
from irscope.ir.builder import Builder
from irscope.ir.core import Value
from irscope.ir.dialects import arith, linalg
from irscope.ir.dialects.tensor import dynamic_part
from irscope.ir.types import Tensor
from irscope.targets import Target

# Later phases add a status buffer and a scratch buffer, and a word for the site of an assertion.
_SPARE_BINDINGS = 2
_SPARE_WORDS = 2

MAX_BINDINGS = 32
"""IREE's runtime records no dispatch with more, whatever the device."""
_IREE_CUDA_BINDINGS, _IREE_CUDA_WORDS = 16, 64
"""Its CUDA driver loads no kernel with more."""


class Limits(Struct, frozen=True):
    target_name: str
    tensors: int
    scalars: int
    """Each may take two words."""
    fused_tensors: int
    fused_scalars: int
    """Fusion stops here, though one op alone may need more."""

    @staticmethod
    def of(target: Target) -> Limits:
        most = _room(min(target.max_bindings, MAX_BINDINGS), target.max_constant_words)
        fused = _room(_IREE_CUDA_BINDINGS, _IREE_CUDA_WORDS) if target.backend == "cuda" else most
        return Limits(target.name, *most, *fused)

    def allow(self, values: Iterable[Value], results: int) -> bool:
        kinds = [isinstance(value.type, Tensor) for value in values]
        tensors, scalars = sum(kinds) + results, len(kinds) - sum(kinds)
        return tensors <= self.fused_tensors and scalars <= self.fused_scalars


def _room(bindings: int, words: int) -> tuple[int, int]:
    return bindings - _SPARE_BINDINGS, (words - _SPARE_WORDS) // 2


def needs(build: Builder, op: linalg.Generic) -> set[Value]:
    """Return the tensors, scalars and sizes that a kernel of this op would be given."""
    found: set[Value] = set()
    for value, argument in zip(op.operands, op.body.arguments):
        if not value.tensor.is_static:
            found.update(dynamic_part(sizes_of(build, value)))
        if argument.users and not is_splat(value):
            found.add(underlying(value))
    for value in op.captures():
        if isinstance(value.type, Tensor):
            found.update((underlying(value), *dynamic_part(sizes_of(build, value))))
        elif not isinstance(value.owner, arith.Constant):
            found.add(value)
    return found
