"""Lowers an attention for a CPU, where a thread keeps one tile of scores on its stack.

With many queries, vectors lie across them. The softmax then needs no reduction within a vector, and
keys and values are read where they lie. With few, vectors lie along each key and value.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from irscope.compiler.kernels.attention import Attention
from irscope.compiler.kernels.attributes import LoopSchedule, OnlineSoftmax, Tiled
from irscope.compiler.kernels.emit.attention import points as steps
from irscope.compiler.kernels.emit.attention.cpu_loops import keys_for_few_queries, loop_schedules
from irscope.compiler.kernels.emit.attention.key_tiles import KeyTiles
from irscope.compiler.kernels.emit.attention.masks import VALUE_SCALE
from irscope.compiler.kernels.emit.code import Carried
from irscope.compiler.kernels.emit.fused_ops import OpEmitter, source
from irscope.compiler.kernels.emit.loops import Point, Span, Tile, Walker, points, repeat
from irscope.compiler.kernels.emit.lowering import Lowering
from irscope.compiler.kernels.emit.memory import View
from irscope.compiler.kernels.emit.tiled import own_tile
from irscope.compiler.kernels.emit.tiles import Reader, Source, write
from irscope.compiler.kernels.structure import FusedOp, Operand, writes_of
from irscope.ir.affine import Affine, AffineMap, affine, dim
from irscope.ir.core import Value
from irscope.ir.dialects import arith, math, vector
from irscope.ir.types import F32

_SUMMED_VECTORS = 8
_MAX_SINGLE_QUERIES = 4
"""Up to so many take less time one by one than as a whole tile."""


class _Buffer(NamedTuple):
    """A matrix of f32 on the stack, whose first element stands for the starts of two spans."""

    memory: Value
    strides: tuple[int, int]

    def view(self, spans: Sequence[Span], first: int | None, second: int | None = None) -> View:
        """Return it in the loops of `spans`, of which `first` and `second` run along its axes."""
        given = dict(zip((first, second), self.strides))
        strides = [given.get(loop, 0) for loop in range(len(spans))]
        offset = sum((span.start * stride for span, stride in zip(spans, strides)), Affine())
        return View(self.memory, tuple(map(affine, strides)), -offset)


def lower(schedule: OnlineSoftmax, lowering: Lowering) -> None:
    attention = Attention.of(lowering.kernel)
    lowering.prepare(lowering.kernel.body.ops)
    loops = range(attention.shared_loops)
    tile = tuple(schedule.tile[0] if loop == attention.row_loop else 1 for loop in loops)
    with own_tile(lowering, Tiled(tile), attention.rows) as rows:
        if not attention.may_have_few_queries:
            _Workgroup(lowering, attention, schedule.tile, rows).emit()
            return
        *batch, queries = rows

        def one_query(number: Affine, _: Carried) -> Carried:
            alone = [*batch, Span(queries.start + number, affine(1))]
            _Workgroup(lowering, attention, (1, keys_for_few_queries(attention)), alone).emit()
            return []

        code, count = lowering.code, lowering.indices.scalar(queries.count)
        are_few = code(arith.CmpI, count, code.constant(_MAX_SINGLE_QUERIES), predicate="sle")
        with code.only_if(are_few):
            repeat(lowering.indices, queries.count, [], one_query)
        with code.only_if(code.negated(are_few)):
            _Workgroup(lowering, attention, schedule.tile, rows).emit()


class _Workgroup:
    def __init__(
        self, lowering: Lowering, attention: Attention, tile: Sequence[int], rows: list[Span]
    ) -> None:
        self.lowering, self.code, self.indices = lowering, lowering.code, lowering.indices
        self.attention, (self.queries, self.keys) = attention, tile
        self.row, self.own, self.reduced = attention.row_loop, len(rows), len(rows) + 1
        self.lanes = lowering.target.vector_bits // F32.bits
        self.schedules = loop_schedules(attention, self.queries, lowering.target)
        self.lies_across = self.schedules[attention.mixing].vectorize == self.row
        self.rows, self.padded = rows, rows.copy()
        """The queries that exist, and those with as many more as fill the tile."""
        if self.row is not None:
            self.padded[self.row] = Span(rows[self.row].start, affine(self.queries), self.queries)
        self.depth = Span.whole(affine(attention.depth))
        self.columns = Span.whole(affine(attention.columns))
        width = max(attention.depth, attention.columns)
        self.query = self._for_queries(width)
        self.scores = self._for_queries(self.keys)
        self.sums = self._for_queries(attention.columns)
        self.maximum, self.total = self._for_queries(1), self._for_queries(1)
        self.earlier, self.added = self._for_queries(1), self._for_queries(1)
        """The maximum before a tile, and the total of that tile. Later they hold factors."""
        self.staged = _Buffer(self._stack(self.keys * width), (width, 1))
        self.tiles = KeyTiles(lowering, attention, rows, self.keys)

    def emit(self) -> None:
        attention, zero = self.attention, self.code.constant(0.0, F32)
        self._pack_queries()
        first = steps.first_row(self.lowering, attention)
        self._update_rows([], [self.maximum, self.total], lambda: list(first))
        self._update_sums([], lambda: zero)
        masked = self.tiles.first_masked()
        if masked and masked.needs_bound:
            self.tiles.largest = self._largest_masked()
        self.tiles.each([], self._attend_unless_masked)
        if masked:
            self._add_masked_tiles(masked.score)
        self._finish()

    def _largest_masked(self) -> Value:
        code, attention = self.code, self.attention
        schedule = self._along(self.reduced, {self.reduced: _SUMMED_VECTORS})

        def scan(operand: Operand, spans: list[Span], carried: Carried) -> Carried:
            def visit(tile: Tile, now: Carried) -> Carried:
                here = points(tile, len(spans), self.reduced)
                reader, given = (
                    Reader(self.lowering.memory, here),
                    source(self.lowering.body, operand),
                )
                return [
                    steps.greater_magnitude(code, now[0], [reader.read(given, x) for x in here])
                ]

            self.indices.lanes = self.lanes
            return Walker(self.indices, spans, schedule).walk(range(len(spans)), {}, carried, visit)

        def scan_keys(keys: Span, carried: Carried) -> Carried:
            return scan(attention.key, self._one_query([*self.rows, keys, self.depth]), carried)

        zeros, one_key = [code.spread(self.tiles.largest, self.lanes)], Span.whole(affine(1))
        of_queries = scan(attention.query, [*self.rows, one_key, self.depth], zeros)
        (largest,) = self.tiles.each_masked(of_queries, scan_keys)
        return code(vector.Reduction, largest, kind="maximumf")

    def _pack_queries(self) -> None:
        spans = [*self.rows, Span.whole(affine(1)), self.depth]
        schedule = self._along(self.reduced)
        if self.lies_across:
            # A square of elements at a time is transposed in registers.
            side = self.lanes if self.attention.depth % self.lanes == 0 else 1
            schedule = self._across_queries({self.reduced: side})
        self.code.origins = self.attention.products.op.origins
        packed = self.query.view(spans, self.row, self.reduced)
        if self.lies_across and self.indices.bounds(self.rows[-1].count)[1] < self.queries:
            # Vectors that hold no query at all are not copied, but they are computed with.
            whole, zero = [*self.padded, *spans[self.own :]], self.code.constant(0.0, F32)
            self._update(whole, self._across_queries({}), [], [packed], lambda: [zero])
        self._widen(spans, schedule, source(self.lowering.body, self.attention.query), packed)

    def _attend_unless_masked(self, keys: Span, _: Carried) -> Carried:
        masked = self.tiles.masked(keys)
        with self.code.only_if(masked and self.code.negated(masked.condition)):
            self._score(keys)
            self._soften(keys)
            self._mix(keys)
        return []

    def _score(self, keys: Span) -> None:
        attention, spans = self.attention, [*self.padded, keys, self.depth]
        key = self._staged(attention.key, spans, self.own, self.reduced)
        query = self.query.view(spans, self.row, self.reduced)
        scores = self.scores.view(spans, self.row, self.own)
        zero, values = self.code.constant(0.0, F32), self._ahead(attention.value, self.reduced, 0)
        self._run(attention.products, spans, [query, key], zero, scores, values)

        def adjust(here: list[Point], reader: Reader) -> None:
            # All are read before any is written, since a key past the end repeats the last one.
            adjusted = []
            for point in here:
                held = {attention.products: reader.read(scores, point._replace(mask=None))}
                adjusted.append(
                    steps.evaluate(self.lowering, attention.scores, point, reader, held)
                )
            for point, score in zip(here, adjusted):
                write(self.lowering.memory, [scores], point._replace(mask=None), score)

        self.code.origins = attention.scores.op.origins
        self._walk_tiles([*self.rows, keys], self.schedules[attention.scores], adjust)

    def _soften(self, keys: Span) -> None:
        """Turn the scores into powers, and bring what is summed so far to their new maximum."""
        attention, code, spans = self.attention, self.code, [*self.padded, keys]
        scores = self.scores.view(spans, self.row, self.own)
        maximum, added = self.maximum.view(spans, self.row), self.added.view(spans, self.row)
        self._update_rows([self.maximum], [self.earlier], lambda earlier: [earlier])
        self._run(attention.maximum, spans, [scores], maximum, maximum)
        self._run(attention.powers, spans, [scores, maximum], scores, scores)
        # A tile is summed by itself, so that small powers are not lost one by one in the total.
        self._run(attention.total, spans, [scores], code.constant(0.0, F32), added)

        def shrink(earlier: Value, greatest: Value, total: Value, more: Value) -> Carried:
            factor = steps.power(code, earlier, greatest)
            return [factor, code(math.Fma, total, factor, more)]

        read = [self.earlier, self.maximum, self.total, self.added]
        self._update_rows(read, [self.earlier, self.total], shrink)
        factors = self.earlier.view([*self.padded, self.columns], self.row)
        self._update_sums([self._sums, factors], partial(steps.apply, code, arith.MulF))

    def _mix(self, keys: Span) -> None:
        spans = [*self.padded, self.columns, keys]
        value = self._staged(self.attention.value, spans, self.reduced, self.own)
        powers = self.scores.view(spans, self.row, self.reduced)
        next_keys = self._ahead(self.attention.key, self.own, self.keys)
        self._run(self.attention.mixing, spans, [powers, value], self._sums, self._sums, next_keys)

    def _staged(self, operand: Operand, spans: list[Span], key_loop: int, along: int) -> Source:
        """Return a tile of keys or values, which is widened first if it is read singly."""
        given = source(self.lowering.body, operand)
        if operand.tensor.tensor.element is F32 or not self.lies_across:
            return given
        staged = self.staged.view(spans, key_loop, along)
        self._widen(self._one_query(spans), self._along(along), given, staged)
        return staged

    def _add_masked_tiles(self, score: Value) -> None:
        """Take in the keys of all the masked tiles as one."""
        code, indices = self.code, self.indices
        spans = [*self.padded, self.columns]
        values = _Buffer(self._stack(self.attention.columns), (0, 1)).view(spans, None, self.own)
        zero = code.constant(0.0, F32)
        self._update(self._one_query(spans), self._along(self.own), [], [values], lambda: [zero])

        def add(keys: Span, carried: Carried) -> Carried:
            self._sum_values(keys, values)
            return [code(arith.AddI, carried[0], indices.scalar(keys.count))]

        (count,) = self.tiles.each_masked([code.constant(0)], add)

        def take_in(maximum: Value, total: Value) -> Carried:
            row, *factors = steps.with_masked_keys(code, steps.Row(maximum, total), score, count)
            return [*row, *factors]

        def mix(sums: Value, shrink: Value, weight: Value, value: Value) -> Value:
            shrunk = steps.apply(code, arith.MulF, sums, shrink)
            return steps.apply(code, math.Fma, weight, value, shrunk)

        with code.only_if(code(arith.CmpI, count, code.constant(0), predicate="ne")):
            state, factors = [self.maximum, self.total], [self.earlier, self.added]
            self._update_rows(state, [*state, *factors], take_in)
            self._update_sums(
                [self._sums, *(x.view(spans, self.row) for x in factors), values], mix
            )

    def _sum_values(self, keys: Span, sums: View) -> None:
        code, memory = self.code, self.lowering.memory
        values = source(self.lowering.body, self.attention.value)
        scale = code.constant(VALUE_SCALE, F32)
        spans = self._one_query([*self.padded, self.columns])
        schedule = self._along(self.own, {self.own: _SUMMED_VECTORS})

        def visit(tile: Tile, _: Carried) -> Carried:
            here = points(tile, len(spans), self.own)

            def step(number: Affine, carried: Carried) -> Carried:
                reached = [Point((*at, keys.start + number), mask) for at, mask in here]
                reader = Reader(memory, reached)
                read = (steps.widened(code, reader.read(values, point)) for point in reached)
                return [steps.apply(code, math.Fma, x, scale, y) for x, y in zip(read, carried)]

            reader = Reader(memory, here)
            so_far = [reader.read(sums, point) for point in here]
            for point, value in zip(here, repeat(self.indices, keys.count, so_far, step)):
                write(memory, [sums], point, value)
            return []

        self.indices.lanes = self.lanes
        Walker(self.indices, spans, schedule).walk(range(len(spans)), {}, [], visit)

    def _finish(self) -> None:
        attention, spans, sums = self.attention, [*self.padded, self.columns], self._sums
        self.code.origins = (attention.epilogue or attention.mixing).op.origins
        if self.lies_across and self.row is not None:
            # The queries are no longer needed, so their place takes the sums row by row.
            sums = _Buffer(self.query.memory, (attention.columns, 1)).view(
                spans, self.row, self.own
            )
            schedule = self._along(self.own, {self.row: self.lanes})
            self._update(spans, schedule, [self._sums], [sums], lambda value: [value])
        state = [each.view(spans, self.row) for each in (self.maximum, self.total)]

        def finish(point: Point, reader: Reader) -> None:
            row = steps.Row(*(reader.read(view, point) for view in state))
            steps.finish(self.lowering, attention, point, reader.read(sums, point), row)

        self._walk([*self.rows, self.columns], self._along(self.own), finish)

        def write_state(point: Point, reader: Reader) -> None:
            for fused, view in zip((attention.maximum, attention.total), state):
                if writes_of(fused.op.result):
                    steps.write_result(self.lowering, fused, point, reader.read(view, point))

        self._walk(self.rows, LoopSchedule(), write_state)

    @property
    def _sums(self) -> View:
        return self.sums.view([*self.padded, self.columns], self.row, self.own)

    def _ahead(self, operand: Operand, key_loop: int, distance: int) -> View | None:
        """Return keys or values from `distance` keys on, in the other contraction's loops.

        Few queries use each of them so briefly that memory would otherwise idle half the time.
        """
        given = source(self.lowering.body, operand)
        if self.lies_across or not isinstance(given, View):
            return None
        loops = [*map(dim, range(self.own)), dim(self.reduced), dim(self.own)]
        loops[key_loop] += distance
        axes = tuple(axis.substitute(loops) for axis in operand.indexing.results)
        return given.through(AffineMap(len(loops), axes))

    def _run(
        self,
        fused: FusedOp,
        spans: list[Span],
        inputs: list[Source],
        start: Source,
        result: View,
        ahead: View | None = None,
    ) -> None:
        self.code.origins = fused.op.origins
        accumulators = [fused.starts[number].argument for number in fused.reduced]
        body = replace(self.lowering.body, accumulators=accumulators)
        schedule = self.schedules[fused]
        OpEmitter(fused, schedule, body, spans, inputs, [start], [[result]], ahead).emit()

    def _update_rows(
        self, inputs: list[_Buffer], outputs: list[_Buffer], compute: Callable[..., Carried]
    ) -> None:
        schedule = self._along(self.row) if self.lies_across else LoopSchedule()
        read, written = (
            [x.view(self.padded, self.row) for x in each] for each in (inputs, outputs)
        )
        self._update(self.padded, schedule, read, written, compute)

    def _update_sums(self, inputs: Sequence[View], compute: Callable[..., Value]) -> None:
        schedule = self._across_queries({}) if self.lies_across else self._along(self.own)
        spans = [*self.padded, self.columns]
        self._update(spans, schedule, inputs, [self._sums], lambda *values: [compute(*values)])

    def _widen(self, spans: list[Span], schedule: LoopSchedule, given: Source, to: View) -> None:
        def copy(point: Point, reader: Reader) -> None:
            value = steps.widened(self.code, reader.read(given, point))
            # The lanes of queries past the end are filled too, since they are computed with.
            is_padded = schedule.vectorize == self.row
            write(
                self.lowering.memory, [to], point._replace(mask=None) if is_padded else point, value
            )

        self._walk(spans, schedule, copy)

    def _update(
        self,
        spans: list[Span],
        schedule: LoopSchedule,
        inputs: Sequence[View],
        outputs: Sequence[View],
        compute: Callable[..., Carried],
    ) -> None:
        def update(point: Point, reader: Reader) -> None:
            values = compute(*(reader.read(view, point) for view in inputs))
            for view, value in zip(outputs, values):
                write(self.lowering.memory, [view], point, value)

        self._walk(spans, schedule, update)

    def _walk(
        self, spans: list[Span], schedule: LoopSchedule, at_point: Callable[[Point, Reader], None]
    ) -> None:
        def each(here: list[Point], reader: Reader) -> None:
            for point in here:
                at_point(point, reader)

        self._walk_tiles(spans, schedule, each)

    def _walk_tiles(
        self, spans: list[Span], schedule: LoopSchedule, emit: Callable[[list[Point], Reader], None]
    ) -> None:
        def visit(tile: Tile, _: Carried) -> Carried:
            here = points(tile, len(spans), schedule.vectorize)
            emit(here, Reader(self.lowering.memory, here))
            return []

        self.indices.lanes = schedule.lanes
        loops = sorted(range(len(spans)), key=lambda loop: loop == schedule.vectorize)
        peels = schedule.vectorize != self.row
        Walker(self.indices, spans, schedule, peels).walk(loops, {}, [], visit)

    def _along(self, loop: int | None, unroll: Mapping[int, int] = {}) -> LoopSchedule:
        assert loop is not None
        counts = tuple(unroll.get(each, 1) for each in range(self.reduced + 1))
        return LoopSchedule(counts, loop, self.lanes)

    def _across_queries(self, unroll: Mapping[int, int]) -> LoopSchedule:
        assert self.row is not None
        return self._along(self.row, {self.row: self.queries // self.lanes, **unroll})

    def _one_query(self, spans: list[Span]) -> list[Span]:
        return [Span(x.start, affine(1)) if n == self.row else x for n, x in enumerate(spans)]

    def _for_queries(self, length: int) -> _Buffer:
        strides = (1, self.queries) if self.lies_across else (length, 1)
        return _Buffer(self._stack(self.queries * length), strides)

    def _stack(self, count: int) -> Value:
        return self.lowering.memory.stack(F32, [affine(count)])
