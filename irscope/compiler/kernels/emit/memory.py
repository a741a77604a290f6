"""Tensors as places in flat buffers, and the cheapest op that reads or writes each place."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from msgspec import Struct
from msgspec.structs import replace

from irscope.compiler.kernels.emit.code import lanes_of
from irscope.compiler.kernels.emit.indices import LANE, Indices, times
from irscope.ir.affine import Affine, AffineMap, affine
from irscope.ir.core import Value
from irscope.ir.dialects import memref, vector
from irscope.ir.types import I1, MemRef, Scalar, Vector

Position = Sequence[Affine]

MAX_SHUFFLED_STRIDE = 2
_BINDING_ALIGNMENT = 16


class View(Struct, frozen=True):
    """Where each element of a tensor lies in a buffer of rank 1."""

    buffer: Value
    strides: tuple[Affine, ...]
    offset: Affine = Affine()
    indexing: AffineMap | None = None
    """If set, positions are in a fused op's loops, and this takes them to the tensor's axes."""

    @staticmethod
    def dense(buffer: Value, sizes: Sequence[Affine]) -> View:
        return View(buffer, row_major(sizes))

    @property
    def element(self) -> Scalar:
        return self.buffer.memref.element

    def through(self, indexing: AffineMap) -> View:
        return replace(self, indexing=indexing)

    def window(self, offsets: Position, steps: Position) -> View:
        strides = tuple(map(times, steps, self.strides))
        return View(self.buffer, strides, self.index(offsets))

    def index(self, position: Position) -> Affine:
        if self.indexing:
            position = [axis.substitute(position) for axis in self.indexing.results]
        return sum(map(times, position, self.strides), self.offset)


def row_major(sizes: Sequence[Affine]) -> tuple[Affine, ...]:
    strides = [affine(1)]
    for size in reversed(sizes[1:]):
        strides.append(times(size, strides[-1]))
    return tuple(reversed(strides[: len(sizes)]))


class Memory:
    """A guard is None, an `i1` or a mask. What it rules out is neither read nor written."""

    def __init__(self, indices: Indices) -> None:
        self.indices = indices
        self.code = indices.code

    def load(self, buffer: Value, index: Affine, guard: Value | None = None) -> Value:
        """Load a vector, or a scalar if all lanes read the same element."""
        code, indices = self.code, self.indices
        index = indices.simplify(index)
        start, varying = indices.split(index)
        if guard and self.is_within(buffer, index):
            guard = None
        if not varying.terms:
            return self._load_one(buffer, indices.scalar(start), guard)
        if varying == LANE:
            return self._load_run(buffer, start, guard)
        if varying == LANE * MAX_SHUFFLED_STRIDE and (halves := self._halves(buffer, start)):
            lanes = tuple(range(0, 2 * indices.lanes, 2))
            return code(vector.Shuffle, *halves, lanes=lanes, type=halves[0].type)
        return self.gather(buffer, start, indices.offsets(varying), guard)

    def gather(self, buffer: Value, start: Affine, offsets: Value, guard: Value | None) -> Value:
        at, zeros = [self.indices.scalar(start)], self._zeros(buffer)
        return self.code(vector.Gather, buffer, at, offsets, self._mask(guard), zeros)

    def store(self, value: Value, buffer: Value, index: Affine, guard: Value | None = None) -> None:
        code, indices = self.code, self.indices
        start, varying = indices.split(indices.simplify(index))
        at = [indices.scalar(start)]
        if not varying.terms:
            with code.only_if(guard):
                code.create(memref.Store, value, buffer, at)
            return
        value = code.spread(value, indices.lanes)
        if varying != LANE:
            offsets = indices.offsets(varying)
            code.create(vector.Scatter, buffer, at, offsets, self._mask(guard), value)
        elif guard and lanes_of(guard) > 1:
            code.create(vector.MaskedStore, buffer, at, guard, value)
        else:
            with code.only_if(guard):
                code.create(vector.Store, value, buffer, at, alignment=self._aligned(buffer, start))

    def prefetch(self, buffer: Value, index: Affine) -> None:
        """Prefetch the cache line of the first lane."""
        start, _ = self.indices.split(self.indices.simplify(index))
        self.code.create(memref.Prefetch, buffer, [self.indices.scalar(start)])

    def stack(self, element: Scalar, sizes: Sequence[Affine]) -> Value:
        """Allocate a flat buffer on the stack. One of static size is made at the kernel's entry."""
        count = reduce(times, sizes, affine(1))
        if not count.is_constant:
            type = MemRef((None,), element)
            return self.code(memref.Alloca, [self.indices.scalar(count)], type=type)
        with self.code.at_entry():
            return self.code(memref.Alloca, type=MemRef((count.constant,), element))

    def is_within(self, buffer: Value, index: Affine) -> bool:
        low, high = self.indices.bounds(index)
        return buffer.memref.is_static and low >= 0 and high < buffer.memref.count

    def _load_one(self, buffer: Value, at: Value, guard: Value | None) -> Value:
        code = self.code
        if guard is None:
            return code(memref.Load, buffer, [at])
        if lanes_of(guard) > 1:
            guard = code(vector.Reduction, guard, kind="or")
        zero = code.constant(0, buffer.memref.element)
        return code.choose(guard, lambda: [code(memref.Load, buffer, [at])], lambda: [zero])[0]

    def _load_run(self, buffer: Value, start: Affine, guard: Value | None) -> Value:
        at = [self.indices.scalar(start)]
        if guard:
            return self.code(vector.MaskedLoad, buffer, at, self._mask(guard), self._zeros(buffer))
        type = Vector((self.indices.lanes,), buffer.memref.element)
        return self.code(vector.Load, buffer, at, type=type, alignment=self._aligned(buffer, start))

    def _halves(self, buffer: Value, start: Affine) -> list[Value] | None:
        """Load two neighbouring vectors.

        Reading all that the buffer holds of them needs no guard.
        """
        indices = self.indices
        if not buffer.memref.is_static or indices.bounds(start)[0] < 0:
            return None
        starts = start, start + indices.lanes
        masks = (indices.below(each + LANE, buffer.memref.count) for each in starts)
        return [self._load_run(buffer, each, mask) for each, mask in zip(starts, masks)]

    def _aligned(self, buffer: Value, start: Affine) -> int | None:
        size = buffer.memref.element.bytes
        wanted = min(self.indices.lanes * size, _BINDING_ALIGNMENT)
        is_power_of_two = wanted & (wanted - 1) == 0
        return wanted if is_power_of_two and (start * size) % wanted == Affine() else None

    def _mask(self, guard: Value | None) -> Value:
        return self.code.spread(guard or self.code.constant(1, I1), self.indices.lanes)

    def _zeros(self, buffer: Value) -> Value:
        zero = self.code.constant(0, buffer.memref.element)
        return self.code.spread(zero, self.indices.lanes)


def transpose(memory: Memory, rows: list[Value]) -> list[Value]:
    """Transpose a square of vectors, by interleaving its halves once for each bit of its side."""
    side = len(rows)
    half = side // 2
    weaves = [
        tuple(start + lane // 2 + side * (lane % 2) for lane in range(side)) for start in (0, half)
    ]
    for _ in range(half.bit_length()):
        rows = [
            memory.code(vector.Shuffle, rows[n], rows[n + half], lanes=weave, type=rows[n].type)
            for n in range(half)
            for weave in weaves
        ]
    return rows
