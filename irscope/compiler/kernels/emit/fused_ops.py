"""Lowers one fused op over one thread's tile, as its `LoopSchedule` says."""

from __future__ import annotations

import math
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from irscope.compiler.kernels.attributes import LoopSchedule
from irscope.compiler.kernels.emit import reductions
from irscope.compiler.kernels.emit.body import Body, Known
from irscope.compiler.kernels.emit.code import Carried
from irscope.compiler.kernels.emit.cpu.pairs import PairedProducts
from irscope.compiler.kernels.emit.cpu.prefetch import Prefetcher, prefetch_lines
from irscope.compiler.kernels.emit.indices import times
from irscope.compiler.kernels.emit.loops import Point, Span, Tile, Walker, points, repeat
from irscope.compiler.kernels.emit.memory import Memory, View, row_major
from irscope.compiler.kernels.emit.tiles import Reader, Source, write
from irscope.compiler.kernels.structure import FusedOp, Operand
from irscope.ir.affine import Affine, AffineMap, affine
from irscope.ir.core import Value
from irscope.ir.dialects import linalg, tensor
from irscope.ir.types import Tensor, element_of


class OpEmitter(Struct, frozen=True):
    fused: FusedOp
    schedule: LoopSchedule
    body: Body
    spans: Sequence[Span]
    inputs: Sequence[Source]
    starts: Sequence[Source]
    results: Sequence[Sequence[View]]
    """Each place that each result goes to, by the fused op's loops."""
    ahead: View | None = None
    """What is read next. Its element for each point is prefetched."""

    @staticmethod
    def of(
        fused: FusedOp,
        schedule: LoopSchedule,
        body: Body,
        spans: Sequence[Span],
        results: list[list[View]],
    ) -> OpEmitter:
        inputs = [source(body, operand) for operand in fused.inputs]
        starts = [source(body, operand) for operand in fused.starts]
        places = [[v.through(r.indexing) for v in vs] for r, vs in zip(fused.results, results)]
        scalars = (each for each in fused.operands if not isinstance(each.tensor.type, Tensor))
        body.known.update({each.argument: body.known[each.tensor] for each in scalars})
        body = replace(body, accumulators=[fused.starts[n].argument for n in fused.reduced])
        return OpEmitter(fused, schedule, body, spans, inputs, starts, places)

    @property
    def memory(self) -> Memory:
        return self.body.memory

    def emit(self) -> None:
        indices, schedule = self.memory.indices, self.schedule
        indices.lanes = schedule.lanes
        if not schedule.block and schedule.spread not in self.fused.reductions:
            self._packed()._run()
            return
        for start, places in zip(self.starts, self.results):
            self._copy(start, places[:1], self.fused.parallels, replace(schedule, unroll=()))
        if not schedule.block:
            self._add_rows()
            return
        loop = self.fused.reductions[0]

        def block(number: Affine, _: Carried) -> Carried:
            spans = list(self.spans)
            spans[loop] = spans[loop].piece(indices, number, schedule.block)
            so_far = [places[0] for places in self.results]
            replace(self, spans=spans, starts=so_far)._packed()._run()
            return []

        repeat(indices, self.spans[loop].count.ceildiv(schedule.block), [], block)

    def evaluate(
        self,
        tile: Sequence[Point],
        accumulators: Sequence[Sequence[Value]],
        reader: Reader | None = None,
    ) -> list[Carried]:
        """Run the body at each point, given its accumulators so far, and give their next values.

        Results that are not reduced are written, once all the points have been read.
        """
        fused, reader = self.fused, reader or Reader(self.memory, tile)
        plain = [n for n in range(len(fused.results)) if n not in fused.reduced]
        read = [
            *zip(fused.inputs, self.inputs),
            *((fused.starts[n], self.starts[n]) for n in plain),
        ]
        yielded: list[Carried] = [[] for _ in tile]
        if self.ahead:
            prefetch_lines(self.memory, self.ahead, tile)
        for number in self._order(tile):
            point = tile[number]
            known: dict[Value, Known] = dict(zip(self.body.accumulators, accumulators[number]))
            known |= {x.argument: reader.read(at, point) for x, at in read if x.argument.users}
            yielded[number] = self.body.at(point.position, point.mask, known).run(fused.op.body)
        for point, values in zip(tile, yielded):
            for number in plain:
                write(self.memory, self.results[number], point, values[number])
        return [[values[number] for number in fused.reduced] for values in yielded]

    def _order(self, tile: Sequence[Point]) -> Sequence[int]:
        """Return the order in which a register tile's points need the fewest registers.

        The operand with more elements in the tile is taken one at a time, and the other is held.
        """
        counts = dict(enumerate(self.schedule.unroll))
        if not counts or not self.fused.is_contraction:
            return range(len(tile))
        widest = max(self.fused.inputs, key=lambda x: math.prod(counts.get(n, 1) for n in x.loops))
        users: dict[tuple[Affine, ...], list[int]] = {}
        for number, point in enumerate(tile):
            users.setdefault(tuple(point.position[x] for x in widest.loops), []).append(number)
        return [number for numbers in users.values() for number in numbers]

    def _run(self) -> None:
        peels = self.schedule.peel or not self.fused.is_contraction
        walker = Walker(self.memory.indices, self.spans, self.schedule, peels)
        prefetcher = self._prefetcher()

        def visit(tile: Tile, _: Carried) -> Carried:
            here = self._points(tile)
            if not self.fused.reduced:
                self.evaluate(here, [()] * len(here))
            else:
                self._reduce(walker, tile, here, prefetcher)
            return []

        loops = self.fused.parallels if self.fused.reduced else range(len(self.spans))
        walker.walk(self._vector_last(loops), {}, [], visit)

    def _add_rows(self) -> None:
        """Run a reduction as the outermost loop, with the sums so far in their result."""
        loop, along = self.schedule.spread, self.schedule.vectorize
        if not self.fused.is_contraction or along not in self.fused.parallels:
            self.fused.op.fail("cannot spread that loop", hint="take 'spread' out of its schedule")
        (places,) = self.results

        def visit(tile: Tile, _: Carried) -> Carried:
            here = self._points({each: tile[each] for each in self.fused.parallels})
            reader = Reader(self.memory, here)
            so_far = [[reader.read(places[0], point)] for point in here]
            updated = self._advance(self._points(tile), so_far, len(tile[along]))
            for point, (value,) in zip(here, updated):
                write(self.memory, places, point, value)
            return []

        walker = Walker(self.memory.indices, self.spans, self.schedule)
        walker.walk([loop, *self._vector_last(self.fused.parallels)], {}, [], visit)

    def _reduce(
        self, walker: Walker, tile: Tile, here: list[Point], prefetcher: Prefetcher | None
    ) -> None:
        fused, code, lanes = self.fused, self.memory.code, self.schedule.lanes
        reader = Reader(self.memory, here)
        starts = [[reader.read(self.starts[n], point) for n in fused.reduced] for point in here]
        if self.schedule.vectorize in fused.reductions:
            finals = self._reduce_in_lanes(walker, tile, starts)
        else:

            def step(inner: Tile, carried: Carried) -> Carried:
                reached = self._points(inner)
                if prefetcher:
                    prefetcher.emit(reached[0].position)
                accumulators = _grouped(carried, len(fused.reduced))
                updated = self._advance(
                    reached, accumulators, len(tile.get(self.schedule.vectorize, [0]))
                )
                return [code.spread(value, lanes) for values in updated for value in values]

            initial = [code.spread(value, lanes) for values in starts for value in values]
            carried = walker.walk(fused.reductions, tile, initial, step)
            finals = _grouped(carried, len(fused.reduced))
        for point, values in zip(here, finals):
            for number, value in zip(fused.reduced, values):
                write(self.memory, self.results[number], point, value)

    def _advance(
        self, tile: list[Point], accumulators: list[Carried], vectors: int
    ) -> list[Carried]:
        """Return the accumulators after one iteration, which may take several steps of the
        reduction.
        """
        if len(tile) == len(accumulators):
            return self.evaluate(tile, accumulators)
        if any(self.spans[x].multiple % self.schedule.step(x) for x in self.fused.reductions):
            self.fused.op.fail("unrolls a reduction by a number that does not divide it")
        steps: list[list[Point]] = [[] for _ in accumulators]
        for number, point in enumerate(tile):
            row = number * len(accumulators) // (len(tile) * vectors)
            steps[row * vectors + number % vectors].append(point)
        if self.schedule.pairs and len(steps[0]) == 2:
            products = PairedProducts(self.memory, self.fused, self.inputs, tile)
            return [
                [products.add(accumulator, *pair)]
                for (accumulator,), pair in zip(accumulators, steps)
            ]
        reader = Reader(self.memory, tile)
        for owner, own in enumerate(steps):
            for point in own:
                (accumulators[owner],) = self.evaluate([point], [accumulators[owner]], reader)
        return accumulators

    def _prefetcher(self) -> Prefetcher | None:
        fused, schedule = self.fused, self.schedule
        streamed = (
            self.inputs[n] for n in fused.packed if schedule.vectorize in fused.inputs[n].loops
        )
        if not schedule.prefetch or not isinstance(weights := next(streamed, None), View):
            return None
        spans = (
            self.spans
            if not schedule.column
            else [Span.whole(self.body.index(x)) for x in fused.extents]
        )
        return Prefetcher(self.memory, fused, schedule, spans, weights)

    def _reduce_in_lanes(self, walker: Walker, tile: Tile, starts: list[Carried]) -> list[Carried]:
        """Reduce along the vectorized loop.

        Each lane of each unrolled vector has its own accumulator, and they meet at the end.
        """
        code, schedule, combiners = self.memory.code, self.schedule, self.fused.combiners
        assert combiners
        chunks = schedule.step(schedule.vectorize) // schedule.lanes

        def step(inner: Tile, carried: Carried) -> Carried:
            accumulators, here = _grouped(carried, len(combiners)), self._points(inner)
            used = len(inner[schedule.vectorize])
            owners = [row * chunks + chunk for row in range(len(starts)) for chunk in range(used)]
            updated = self.evaluate(here, [accumulators[owner] for owner in owners])
            for owner, point, values in zip(owners, here, updated):
                accumulators[owner] = [
                    code.select(point.mask, new, old) if point.mask else new
                    for new, old in zip(values, accumulators[owner])
                ]
            return [value for values in accumulators for value in values]

        neutrals = [code.spread(reductions.neutral(code, op), schedule.lanes) for op in combiners]
        loops = self._vector_last(self.fused.reductions)
        carried = walker.walk(loops, tile, neutrals * chunks * len(starts), step)
        finals: list[Carried] = []
        for first, parts in zip(starts, _grouped(carried, chunks * len(combiners))):
            finals.append([])
            for number, (op, start) in enumerate(zip(combiners, first)):
                merged = reductions.combine(code, op, parts[number :: len(combiners)])
                finals[-1].append(code(type(op), start, reductions.across_lanes(code, op, merged)))
        return finals

    def _packed(self) -> OpEmitter:
        inputs = list(self.inputs)
        for number in self.schedule.pack:
            inputs[number] = self._pack(self.fused.inputs[number], inputs[number])
        return replace(self, inputs=inputs)

    def _pack(self, operand: Operand, whole: Source) -> View:
        indices, schedule = self.memory.indices, self.schedule
        loops = self._vector_last(sorted(operand.loops))
        sizes = []
        for loop in loops:
            most = indices.bounds(self.spans[loop].count)[1]
            rounded = affine(int(most)) if math.isfinite(most) else self.spans[loop].count
            sizes.append(rounded.ceildiv(schedule.step(loop)) * schedule.step(loop))
        strides = row_major(sizes)
        offset = -sum(map(times, (self.spans[loop].start for loop in loops), strides), Affine())
        buffer = self.memory.stack(element_of(operand.tensor.type), sizes)
        packed = View(buffer, strides, offset, AffineMap.picking(len(self.spans), loops))
        # A square of elements at a time lets the copy transpose in registers.
        across = [loop for loop in loops[:-1] if operand.stride(loop, schedule.lanes) == 1]
        across = [loop for loop in across if self.spans[loop].multiple % schedule.lanes == 0][:1]
        unroll = tuple(schedule.lanes if loop in across else 1 for loop in range(len(self.spans)))
        self._copy(whole, [packed], loops, replace(schedule, unroll=unroll))
        return packed

    def _copy(
        self, whence: Source, to: Sequence[View], loops: Sequence[int], schedule: LoopSchedule
    ) -> None:
        def visit(tile: Tile, _: Carried) -> Carried:
            here = self._points(tile)
            reader = Reader(self.memory, here)
            for point, value in [(point, reader.read(whence, point)) for point in here]:
                write(self.memory, to, point, value)
            return []

        walker = Walker(self.memory.indices, self.spans, schedule, peels=False)
        walker.walk(self._vector_last(loops), {}, [], visit)

    def _points(self, tile: Tile) -> list[Point]:
        return points(tile, len(self.spans), self.schedule.vectorize)

    def _vector_last(self, loops: Sequence[int]) -> list[int]:
        return sorted(loops, key=lambda loop: loop == self.schedule.vectorize)


def source(body: Body, operand: Operand) -> Source:
    """Return where a fused op finds an operand's elements. An empty tensor reads as zeros."""
    owner = operand.tensor.owner
    if operand.tensor in body.known:  # all that is read of it is one value, which is at hand
        return body.value(operand.tensor)
    if isinstance(owner, linalg.Fill):
        return body.value(owner.value)
    if isinstance(owner, tensor.Empty):
        return body.memory.code.constant(0, element_of(operand.tensor.type))
    return body.views[operand.tensor].through(operand.indexing)


def _grouped(values: Carried, size: int) -> list[Carried]:
    return [values[start : start + size] for start in range(0, len(values), size)]
