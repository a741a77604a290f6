"""Where the tensors of one of IREE's builds lie. It packs many into a buffer, and into a binding.

A kernel finds each from the constants of its launch, so only a run tells the places.
"""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct

from irscope.support.origin import Origin, Origins


class BoundTensor(NamedTuple):
    """A tensor that a kernel binds. Formulas are in its 32-bit constants: `word0`, `word1`."""

    binding: int
    reads: bool
    writes: bool
    element: str = ""
    """Empty if the type or the place is not known."""
    shape: tuple[int | str, ...] = ()
    """As it is stored, which for a tiled layout is not as the program has it."""
    offset: int | str = 0
    is_tiled: bool = False


class KernelTensors(NamedTuple):
    tensors: tuple[BoundTensor, ...]
    written_shapes: str
    """The last part of its key in `Packing.results`."""


class Result(NamedTuple):
    """What a dispatch writes."""

    origins: Origins
    shape: tuple[int | None, ...] | None = None
    """That of the origin's result, if it is that, and not something needed on the way to it."""


class NamedTensor(NamedTuple):
    """A global or a parameter."""

    name: str | None
    """None if the compiler made it."""
    type: str
    size: int
    origins: Origins
    offset: int = 0


class Packing(Struct, frozen=True):
    kernels: dict[str, KernelTensors] = {}
    results: dict[str, tuple[Result, ...]] = {}
    """By `results_key`. Layers share a kernel, whose own locations are those of the first."""
    stores: dict[str, dict[int, tuple[NamedTensor, ...]]] = {}
    """By function and offset: the globals in the buffer that an instruction stores."""
    parameters: dict[str, NamedTensor] = {}
    """By `scope::key`."""
    fused: dict[str, Origins] = {}
    """By `results_key`: the ops that a dispatch computes, of which IREE's location has only one."""

    def with_fused(self, kernel: str, origins: Origins) -> Origins:
        """Return the origins of a kernel's call site, then those of the ops fused into it."""
        if not origins or kernel not in self.kernels:
            return origins
        key = results_key(origins[0], self.kernels[kernel].written_shapes)
        return tuple(dict.fromkeys((*origins, *self.fused.get(key, ()))))


def results_key(dispatch: Origin, written_shapes: str) -> str:
    return f"{dispatch.line}:{dispatch.column} {written_shapes}"


def binding_numbers(bindings: Iterable[int], count: int) -> list[int]:
    """Return a number for each tensor of a launch with `count` bindings, given which holds each.

    The first tensor in a binding has that binding's number, and the others follow the last binding.
    """
    numbers: list[int] = []
    for binding in bindings:
        numbers.append(max(count - 1, *numbers) + 1 if binding in numbers else binding)
    return numbers
