"""Reads and writes for the points of one iteration, so that points share what they can."""

from collections.abc import Sequence

from irscope.compiler.kernels.emit.indices import LANE
from irscope.compiler.kernels.emit.loops import Point
from irscope.compiler.kernels.emit.memory import Memory, View, transpose
from irscope.ir.affine import Affine, dim
from irscope.ir.core import Value
from irscope.ir.dialects import vector

Source = View | Value
"""Where elements come from: memory, or one scalar for all."""


class Reader:
    def __init__(self, memory: Memory, points: Sequence[Point]) -> None:
        self._memory = memory
        self._points = points
        self._loaded: dict[tuple[Value, Affine], Value] = {}
        self._masked: dict[tuple[Value, Affine, Value | None], Value] = {}
        self._indices: dict[tuple[int, tuple[Affine, ...]], Affine] = {}

    def read(self, source: Source, point: Point) -> Value:
        if isinstance(source, Value):
            return source
        index = self._index(source, point)
        key = source.buffer, index
        if key in self._loaded or self._load_square(source, index, point):
            return self._loaded[key]
        # The first lane of a tile always runs, so what all its lanes share is there.
        mask = point.mask if 0 in index.dims or self._may_be_empty(point) else None
        if mask is None:
            self._loaded[key] = self._memory.load(source.buffer, index)
            return self._loaded[key]
        # Where rows are shorter than a vector, points with other masks meet at one address.
        if (*key, mask) not in self._masked:
            self._masked[*key, mask] = self._memory.load(source.buffer, index, mask)
        return self._masked[*key, mask]

    def _index(self, view: View, point: Point) -> Affine:
        loops = view.indexing.dims if view.indexing else range(len(point.position))
        key = id(view), tuple(point.position[loop] for loop in loops)
        if key not in self._indices:
            self._indices[key] = self._memory.indices.simplify(view.index(point.position))
        return self._indices[key]

    def _may_be_empty(self, point: Point) -> bool:
        return point.mask is not self._points[0].mask

    def _load_square(self, view: View, index: Affine, point: Point) -> bool:
        """Where points read neighbours and lanes do not, load rows and transpose them."""
        memory, lanes = self._memory, self._memory.indices.lanes
        stride = index.stride(0)
        if (stride is not None and stride in (0, 1)) or len(self._points) < lanes:
            return False
        wanted = {self._index(view, each) for each in self._points if each.mask is point.mask}
        if not all(index + column in wanted for column in range(lanes)):
            return False
        mask = None if memory.is_within(view.buffer, index + lanes - 1) else point.mask
        others = [dim(position) for position in range(1, max(index.dims) + 1)]
        starts = (index.substitute([row, *others]) for row in range(lanes))
        guards = (
            mask and memory.code(vector.Extract, mask, static_position=(n,)) for n in range(lanes)
        )
        rows = [
            memory.load(view.buffer, start + LANE, guard) for start, guard in zip(starts, guards)
        ]
        for column, value in enumerate(transpose(memory, rows)):
            self._loaded[view.buffer, index + column] = value
        return True


def write(memory: Memory, views: Sequence[View], point: Point, value: Value) -> None:
    for view in views:
        memory.store(value, view.buffer, view.index(point.position), point.mask)
