"""Emits loops whose iterations each cover a few points, whatever the extents come to."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct

from irscope.compiler.kernels.attributes import LoopSchedule
from irscope.compiler.kernels.emit.code import Carried
from irscope.compiler.kernels.emit.indices import LANE, Indices
from irscope.ir.affine import Affine, affine
from irscope.ir.core import Value

MIN_PEELED_STEPS = 4


class Span(Struct, frozen=True):
    """The part of one loop that some code covers."""

    start: Affine
    count: Affine
    multiple: int = 1
    """`count` is a multiple of this."""

    @staticmethod
    def whole(count: Affine) -> Span:
        factors = (factor for _, factor in count.terms)
        return Span(Affine(), count, math.gcd(count.constant, *factors))

    def piece(self, indices: Indices, number: Affine, size: int) -> Span:
        """Return one of the span's pieces of `size`, of which the last may be short."""
        start = self.start + number * size
        if size == 1 or self.multiple % size == 0:
            return Span(start, affine(size), size)
        count = indices.least(size, self.count - number * size)
        return Span(start, count, math.gcd(self.multiple, size))


class Slot(NamedTuple):
    """One of the places that an iteration takes in a loop."""

    position: Affine
    mask: Value | None = None


Tile = Mapping[int, Sequence[Slot]]
"""The slots of each loop that has been entered."""

Visit = Callable[[Tile, Carried], Carried]


class Point(NamedTuple):
    position: tuple[Affine, ...]
    mask: Value | None


def points(tile: Tile, loop_count: int, innermost: int) -> list[Point]:
    """Return every choice of slots. Loops that have not been entered are at 0."""
    loops = sorted(tile, key=lambda loop: (loop == innermost, loop))
    found = []
    for slots in itertools.product(*(tile[loop] for loop in loops)):
        chosen = {loop: slot.position for loop, slot in zip(loops, slots)}
        position = tuple(chosen.get(loop, Affine()) for loop in range(loop_count))
        found.append(Point(position, next((slot.mask for slot in slots if slot.mask), None)))
    return found


def repeat(
    indices: Indices, count: Affine, carried: Carried, body: Callable[[Affine, Carried], Carried]
) -> Carried:
    """Run `body` for 0 up to `count`, with no loop where that is once or never."""
    if count.is_constant and count.constant <= 1:
        return body(Affine(), carried) if count.constant == 1 else carried
    code, most = indices.code, indices.bounds(count)[1]
    extent = int(most) if math.isfinite(most) else None
    bounds = code.constant(0), indices.scalar(count), code.constant(1)
    return code.loop(bounds, carried, lambda n, now: body(indices.counter(n, extent), now))


class Walker(Struct, frozen=True):
    """Enters loops as a `LoopSchedule` says.

    Lanes past the end are masked. An unrolled slot past the end repeats the last one, which costs
    no code, and is harmless since a tile reads all that it needs before it writes.
    """

    indices: Indices
    spans: Sequence[Span]
    schedule: LoopSchedule
    peels: bool = True
    """A long loop of vectors has a copy of its body for the tail, and so no masks before that."""

    def walk(self, loops: Sequence[int], tile: Tile, carried: Carried, visit: Visit) -> Carried:
        if not loops:
            return visit(tile, carried)
        loop, *inner = loops
        for span, step in self._parts(loop):

            def iteration(n: Affine, now: Carried, span: Span = span, step: int = step) -> Carried:
                slots = self._slots(loop, span, n * step, step)
                return self.walk(inner, {**tile, loop: slots}, now, visit)

            carried = repeat(self.indices, span.count.ceildiv(step), carried, iteration)
        return carried

    def _parts(self, loop: int) -> list[tuple[Span, int]]:
        span, step = self.spans[loop], self.schedule.step(loop)
        if (
            self.schedule.overlap
            and loop == self.schedule.vectorize
            and step == self.schedule.lanes
        ):
            count = span.count.constant if span.count.is_constant else 0
            if count > step and count % step:
                last = Span(span.start + (count - step), affine(step), step)
                return [(Span(span.start, affine(count - count % step), step), step), (last, step)]
        even, rest = span.count // step * step, span.count % step
        if loop == self.schedule.spread and span.multiple % step:
            # A row that is repeated must be so within one iteration, so the rest has its own.
            return [(Span(span.start, even, step), step), (Span(span.start + even, rest), step)]
        is_long = self.indices.bounds(span.count)[1] >= MIN_PEELED_STEPS * self.schedule.lanes
        peels = self.peels and (is_long or self.schedule.peel)
        if loop != self.schedule.vectorize or span.multiple % step == 0 or not peels:
            return [(span, step)]
        tail = Span(span.start + even, rest, math.gcd(span.multiple, step))
        return [(Span(span.start, even, step), step), (tail, self.schedule.lanes)]

    def _slots(self, loop: int, span: Span, done: Affine, step: int) -> list[Slot]:
        indices, is_even = self.indices, span.multiple % step == 0
        most = indices.bounds(span.count)[1]
        if loop == self.schedule.vectorize:
            lanes = self.schedule.lanes
            chunks = [done + first + LANE for first in range(0, int(min(step, most)), lanes)]
            sure = 0  # how many of the chunks are certain to be whole
            if is_even:
                sure = len(chunks)
            elif step % span.multiple == 0:
                sure = span.multiple // lanes
            masks = (
                None if n < sure else indices.below(c, span.count) for n, c in enumerate(chunks)
            )
            return [Slot(span.start + chunk, mask) for chunk, mask in zip(chunks, masks)]
        first, gap = done, affine(1)
        if loop == self.schedule.spread:
            first, gap = done // step, span.count.ceildiv(step)
        rows = [first + gap * row for row in range(int(min(step, most)))]
        if not is_even:
            rows[1:] = [indices.least(row, span.count - 1) for row in rows[1:]]
        return [Slot(span.start + row) for row in rows]
