"""Takes a workgroup's queries through the tiles of keys, and tells which of those are masked."""

from collections.abc import Callable, Sequence
from functools import partial

from irscope.compiler.kernels.attention import Attention
from irscope.compiler.kernels.emit.attention.masks import Masked, masked_tile
from irscope.compiler.kernels.emit.code import Carried
from irscope.compiler.kernels.emit.loops import Span, repeat
from irscope.compiler.kernels.emit.lowering import Lowering
from irscope.ir.affine import Affine, affine
from irscope.ir.types import F32

Visit = Callable[[Span, Carried], Carried]


class KeyTiles:
    def __init__(
        self, lowering: Lowering, attention: Attention, rows: Sequence[Span], size: int
    ) -> None:
        """`rows` are the workgroup's spans of the shared loops, and a tile has `size` keys."""
        self._lowering, self._attention, self._rows, self._size = lowering, attention, rows, size
        self.largest = lowering.code.constant(0.0, F32)
        """The largest magnitude among the queries and the keys of masked tiles, if that matters."""

    def masked(self, keys: Span) -> Masked | None:
        return masked_tile(self._lowering, self._attention, [*self._rows, keys], self.largest)

    def first_masked(self) -> Masked | None:
        """Return the first tile's test, whose score and need of a bound hold for every tile."""
        return self.masked(Span.whole(affine(self._size)))

    def each(self, carried: Carried, visit: Visit) -> Carried:
        indices = self._lowering.indices
        keys = Span.whole(self._lowering.size(self._attention.keys))

        def step(number: Affine, now: Carried) -> Carried:
            return visit(keys.piece(indices, number, self._size), now)

        return repeat(indices, keys.count.ceildiv(self._size), carried, step)

    def each_masked(self, carried: Carried, visit: Visit) -> Carried:
        def if_masked(keys: Span, now: Carried) -> Carried:
            masked = self.masked(keys)
            assert masked
            return self._lowering.code.choose(masked.condition, partial(visit, keys, now), now.copy)

        return self.each(carried, if_masked)
