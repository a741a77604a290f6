"""Lowers one stage over one thread's tile, as its `Nest` says."""

from __future__ import annotations

import math
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from irscope.compiler.kernels.attributes import Nest
from irscope.compiler.kernels.emit import reductions
from irscope.compiler.kernels.emit.body import Body, Known
from irscope.compiler.kernels.emit.code import Carried
from irscope.compiler.kernels.emit.cpu.pairs import PairedProducts
from irscope.compiler.kernels.emit.cpu.prefetch import Prefetcher
from irscope.compiler.kernels.emit.indices import times
from irscope.compiler.kernels.emit.loops import Point, Span, Tile, Walker, points, repeat
from irscope.compiler.kernels.emit.memory import Memory, View, row_major
from irscope.compiler.kernels.emit.tiles import Reader, Source, write
from irscope.compiler.kernels.structure import Operand, Stage
from irscope.ir.affine import Affine, AffineMap, affine
from irscope.ir.core import Value
from irscope.ir.dialects import linalg, tensor
from irscope.ir.types import Tensor, element_of


class StageCode(Struct, frozen=True):
    stage: Stage
    nest: Nest
    body: Body
    spans: Sequence[Span]
    inputs: Sequence[Source]
    starts: Sequence[Source]
    results: Sequence[Sequence[View]]
    """Each place that each result goes to, by the stage's loops."""

    @staticmethod
    def of(
        stage: Stage, nest: Nest, body: Body, spans: Sequence[Span], results: list[list[View]]
    ) -> StageCode:
        inputs = [source(body, operand) for operand in stage.inputs]
        starts = [source(body, operand) for operand in stage.starts]
        places = [[v.through(r.indexing) for v in vs] for r, vs in zip(stage.results, results)]
        scalars = (each for each in stage.operands if not isinstance(each.tensor.type, Tensor))
        body.known.update({each.argument: body.known[each.tensor] for each in scalars})
        body = replace(body, accumulators=[stage.starts[n].argument for n in stage.reduced])
        return StageCode(stage, nest, body, spans, inputs, starts, places)

    @property
    def memory(self) -> Memory:
        return self.body.memory

    def emit(self) -> None:
        indices, nest = self.memory.indices, self.nest
        indices.lanes = nest.lanes
        if not nest.block:
            self._packed()._run()
            return
        for start, places in zip(self.starts, self.results):
            self._copy(start, places[:1], self.stage.parallels, replace(nest, unroll=()))
        loop = self.stage.reductions[0]

        def block(number: Affine, _: Carried) -> Carried:
            spans = list(self.spans)
            spans[loop] = spans[loop].piece(indices, number, nest.block)
            so_far = [places[0] for places in self.results]
            replace(self, spans=spans, starts=so_far)._packed()._run()
            return []

        repeat(indices, self.spans[loop].count.ceildiv(nest.block), [], block)

    def evaluate(
        self, tile: Sequence[Point], totals: Sequence[Sequence[Value]], reader: Reader | None = None
    ) -> list[Carried]:
        """Run the body at each point, given its totals so far, and give their next values.

        Results that are not reduced are written, once all the points have been read.
        """
        stage, reader, yielded = self.stage, reader or Reader(self.memory, tile), []
        plain = [n for n in range(len(stage.results)) if n not in stage.reduced]
        read = [
            *zip(stage.inputs, self.inputs),
            *((stage.starts[n], self.starts[n]) for n in plain),
        ]
        for point, so_far in zip(tile, totals):
            known: dict[Value, Known] = dict(zip(self.body.accumulators, so_far))
            known |= {x.argument: reader.read(at, point) for x, at in read if x.argument.users}
            yielded.append(self.body.at(point.position, point.mask, known).run(stage.op.body))
        for point, values in zip(tile, yielded):
            for number in plain:
                write(self.memory, self.results[number], point, values[number])
        return [[values[number] for number in stage.reduced] for values in yielded]

    def _run(self) -> None:
        peels = self.nest.peel or not self.stage.is_contraction
        walker = Walker(self.memory.indices, self.spans, self.nest, peels)
        prefetcher = self._prefetcher()

        def visit(tile: Tile, _: Carried) -> Carried:
            here = self._points(tile)
            if not self.stage.reduced:
                self.evaluate(here, [()] * len(here))
            else:
                self._reduce(walker, tile, here, prefetcher)
            return []

        loops = self.stage.parallels if self.stage.reduced else range(len(self.spans))
        walker.walk(self._vector_last(loops), {}, [], visit)

    def _reduce(
        self, walker: Walker, tile: Tile, here: list[Point], prefetcher: Prefetcher | None
    ) -> None:
        stage, code, lanes = self.stage, self.memory.code, self.nest.lanes
        reader = Reader(self.memory, here)
        starts = [[reader.read(self.starts[n], point) for n in stage.reduced] for point in here]
        if self.nest.vectorize in stage.reductions:
            finals = self._reduce_in_lanes(walker, tile, starts)
        else:

            def step(inner: Tile, carried: Carried) -> Carried:
                reached = self._points(inner)
                if prefetcher:
                    prefetcher.emit(reached[0].position)
                totals = _grouped(carried, len(stage.reduced))
                updated = self._advance(reached, totals, len(tile.get(self.nest.vectorize, [0])))
                return [code.spread(value, lanes) for values in updated for value in values]

            initial = [code.spread(value, lanes) for values in starts for value in values]
            carried = walker.walk(stage.reductions, tile, initial, step)
            finals = _grouped(carried, len(stage.reduced))
        for point, values in zip(here, finals):
            for number, value in zip(stage.reduced, values):
                write(self.memory, self.results[number], point, value)

    def _advance(self, tile: list[Point], totals: list[Carried], vectors: int) -> list[Carried]:
        """The totals after one iteration, which may take several steps of the reduction."""
        if len(tile) == len(totals):
            return self.evaluate(tile, totals)
        if any(self.spans[x].multiple % self.nest.step(x) for x in self.stage.reductions):
            self.stage.op.fail("unrolls a reduction by a number that does not divide it")
        steps: list[list[Point]] = [[] for _ in totals]
        for number, point in enumerate(tile):
            row = number * len(totals) // (len(tile) * vectors)
            steps[row * vectors + number % vectors].append(point)
        if self.nest.pairs and len(steps[0]) == 2:
            products = PairedProducts(self.memory, self.stage, self.inputs, tile)
            return [[products.add(total, *pair)] for (total,), pair in zip(totals, steps)]
        reader = Reader(self.memory, tile)
        for owner, own in enumerate(steps):
            for point in own:
                (totals[owner],) = self.evaluate([point], [totals[owner]], reader)
        return totals

    def _prefetcher(self) -> Prefetcher | None:
        stage, nest = self.stage, self.nest
        streamed = (self.inputs[n] for n in stage.packed if nest.vectorize in stage.inputs[n].loops)
        if not nest.prefetch or not isinstance(weights := next(streamed, None), View):
            return None
        spans = (
            self.spans
            if not nest.column
            else [Span.whole(self.body.index(x)) for x in stage.extents]
        )
        return Prefetcher(self.memory, stage, nest, spans, weights)

    def _reduce_in_lanes(self, walker: Walker, tile: Tile, starts: list[Carried]) -> list[Carried]:
        """Each lane of each unrolled vector has its own total, and they meet at the end."""
        code, nest, combiners = self.memory.code, self.nest, self.stage.combiners
        assert combiners
        chunks = nest.step(nest.vectorize) // nest.lanes

        def step(inner: Tile, carried: Carried) -> Carried:
            totals, here = _grouped(carried, len(combiners)), self._points(inner)
            used = len(inner[nest.vectorize])
            owners = [row * chunks + chunk for row in range(len(starts)) for chunk in range(used)]
            updated = self.evaluate(here, [totals[owner] for owner in owners])
            for owner, point, values in zip(owners, here, updated):
                totals[owner] = [
                    code.select(point.mask, new, old) if point.mask else new
                    for new, old in zip(values, totals[owner])
                ]
            return [value for values in totals for value in values]

        neutrals = [code.spread(reductions.neutral(code, op), nest.lanes) for op in combiners]
        loops = self._vector_last(self.stage.reductions)
        carried = walker.walk(loops, tile, neutrals * chunks * len(starts), step)
        finals: list[Carried] = []
        for first, parts in zip(starts, _grouped(carried, chunks * len(combiners))):
            finals.append([])
            for number, (op, start) in enumerate(zip(combiners, first)):
                merged = reductions.combine(code, op, parts[number :: len(combiners)])
                finals[-1].append(code(type(op), start, reductions.across_lanes(code, op, merged)))
        return finals

    def _packed(self) -> StageCode:
        inputs = list(self.inputs)
        for number in self.nest.pack:
            inputs[number] = self._pack(self.stage.inputs[number], inputs[number])
        return replace(self, inputs=inputs)

    def _pack(self, operand: Operand, whole: Source) -> View:
        indices, nest = self.memory.indices, self.nest
        loops = self._vector_last(sorted(operand.loops))
        sizes = []
        for loop in loops:
            most = indices.bounds(self.spans[loop].count)[1]
            rounded = affine(int(most)) if math.isfinite(most) else self.spans[loop].count
            sizes.append(rounded.ceildiv(nest.step(loop)) * nest.step(loop))
        strides = row_major(sizes)
        offset = -sum(map(times, (self.spans[loop].start for loop in loops), strides), Affine())
        buffer = self.memory.stack(element_of(operand.tensor.type), sizes)
        packed = View(buffer, strides, offset, AffineMap.picking(len(self.spans), loops))
        # A square of elements at a time lets the copy transpose in registers.
        across = [loop for loop in loops[:-1] if operand.stride(loop, nest.lanes) == 1]
        across = [loop for loop in across if self.spans[loop].multiple % nest.lanes == 0][:1]
        unroll = tuple(nest.lanes if loop in across else 1 for loop in range(len(self.spans)))
        self._copy(whole, [packed], loops, replace(nest, unroll=unroll))
        return packed

    def _copy(self, whence: Source, to: Sequence[View], loops: Sequence[int], nest: Nest) -> None:
        def visit(tile: Tile, _: Carried) -> Carried:
            here = self._points(tile)
            reader = Reader(self.memory, here)
            for point, value in [(point, reader.read(whence, point)) for point in here]:
                write(self.memory, to, point, value)
            return []

        walker = Walker(self.memory.indices, self.spans, nest, peels=False)
        walker.walk(self._vector_last(loops), {}, [], visit)

    def _points(self, tile: Tile) -> list[Point]:
        return points(tile, len(self.spans), self.nest.vectorize)

    def _vector_last(self, loops: Sequence[int]) -> list[int]:
        return sorted(loops, key=lambda loop: loop == self.nest.vectorize)


def source(body: Body, operand: Operand) -> Source:
    """Where a stage finds an operand's elements. An empty tensor reads as zeros."""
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
