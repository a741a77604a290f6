"""The tensors that one of IREE's kernels binds, and passing them to a dispatch region."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from irscope.ir.elements import Array

_TILING_KEYS = ("innerDimsPos", "innerTileSizes", "outerDimsPerm")


class Tiling(NamedTuple):
    """A layout of padded tiles, as `linalg.pack` describes it."""

    axes: tuple[int, ...]
    sizes: tuple[int, ...]
    outer_order: tuple[int, ...]

    def stored_shape(self, shape: Sequence[int]) -> list[int]:
        tiles = dict(zip(self.axes, self.sizes))
        return [-(-shape[axis] // tiles.get(axis, 1)) for axis in self.outer_order] + [*self.sizes]

    def untiled(self, stored: Array, shape: Sequence[int]) -> Array:
        axes, tiles = [*self.outer_order, *self.axes], dict(zip(self.axes, self.sizes))
        ordered = stored.transpose(np.argsort(axes, kind="stable"))
        padded = [size + -size % tiles.get(axis, 1) for axis, size in enumerate(shape)]
        return ordered.reshape(padded)[tuple(map(slice, shape))]


class Subspan(Struct, frozen=True):
    """A tensor in a binding."""

    name: str
    binding: int
    offset: str | None
    sizes: tuple[str, ...]
    """Names, as is `offset`: one for each dynamic size."""
    type: str
    """Without its encoding."""
    encoding: str
    reads: bool
    writes: bool

    @property
    def is_plain(self) -> bool:
        return not self.encoding or "iree_encoding.identity" in self.encoding

    def tiling(self, rank: int) -> Tiling | None:
        found = [re.search(rf"{key} = \[([\d, ]*)\]", self.encoding) for key in _TILING_KEYS]
        if not all(found) or "swizzle" in self.encoding:
            return None
        axes, sizes, order = (
            tuple(map(int, re.findall(r"\d+", each[1]))) for each in found if each
        )
        return Tiling(axes, sizes, order or tuple(range(rank)))


class Passed(NamedTuple):
    subspan: Subspan
    type: str
    """With the encoding that the kernel's ops see."""

    @property
    def is_encoded(self) -> bool:
        return self.type != self.subspan.type

    @property
    def first(self) -> str:
        """The name of its value as the kernel begins."""
        return self.subspan.name.replace("%", "%encoded_" if self.is_encoded else "%")

    @property
    def sizes(self) -> str:
        return f"{{{', '.join(self.subspan.sizes)}}}" if self.subspan.sizes else ""

    def encoding_op(self, name: str, source: str) -> str:
        """Return the op that encodes. Loop sizes only guide tiling, so any size stands for them."""
        loops = re.search(r"iteration_sizes = \[(.*?)\]", self.type)
        guides = [(*self.subspan.sizes, "%any_size")[0]] * (loops[1].count("?") if loops else 0)
        dims = f" encoding_dims{{{', '.join(guides)}}}" if guides else ""
        return f"iree_encoding.{name} {source}{dims}"


def in_one_region(
    tensors: Sequence[Passed], body: Sequence[str], latest: Mapping[str, str]
) -> tuple[list[str], list[tuple[str, str]]]:
    """Return the lines and results of a function on plain tensors with `body` as one region."""
    lines, results = [], []
    for each in (each for each in tensors if each.subspan.reads and each.is_encoded):
        encode = each.encoding_op("set_encoding", each.subspan.name)
        lines.append(f"{each.first} = {encode} : {each.subspan.type} -> {each.type}")
    written = [each for each in tensors if each.subspan.writes]
    made = [f"%made_{number}" for number in range(len(written))]
    sized = ", ".join(each.type + each.sizes for each in written)
    last, types = (
        ", ".join(latest[e.subspan.name] for e in written),
        ", ".join(e.type for e in written),
    )
    lines.append(f"{', '.join(made)} = flow.dispatch.region -> ({sized}) {{")
    lines += (f"  {line}" for line in (*body, f"flow.return {last} : {types}"))
    lines.append("}")
    for name, each in zip(made, written):
        plain = each.subspan.type
        if each.is_encoded:
            decode = each.encoding_op("unset_encoding", name)
            lines.append(f"{name}_plain = {decode} : {each.type} -> {plain}{each.sizes}")
        results.append((f"{name}_plain" if each.is_encoded else name, plain))
    if any("%any_size" in line for line in lines):
        lines.insert(0, "%any_size = arith.constant 64 : index")
    return lines, results
