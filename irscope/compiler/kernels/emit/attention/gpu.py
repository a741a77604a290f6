"""Lowers an attention for a GPU, where a workgroup keeps one tile of scores in its registers."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial, reduce
from itertools import product
from typing import NamedTuple

from irscope.compiler.kernels.attention import Attention
from irscope.compiler.kernels.attributes import OnlineSoftmax
from irscope.compiler.kernels.emit.attention import points as steps
from irscope.compiler.kernels.emit.attention.key_tiles import KeyTiles
from irscope.compiler.kernels.emit.attention.masks import VALUE_SCALE
from irscope.compiler.kernels.emit.attention.units import (
    Grid,
    Shape,
    Unit,
    as_grid,
    flattened,
    unit_for,
)
from irscope.compiler.kernels.emit.code import Carried, lanes_of
from irscope.compiler.kernels.emit.fused_ops import source
from irscope.compiler.kernels.emit.gpu import staging
from irscope.compiler.kernels.emit.gpu.axes import VECTOR_BYTES
from irscope.compiler.kernels.emit.gpu.shared import SharedBuffer
from irscope.compiler.kernels.emit.gpu.units import named
from irscope.compiler.kernels.emit.indices import LANE, times
from irscope.compiler.kernels.emit.loops import Point, Span, repeat
from irscope.compiler.kernels.emit.lowering import Lowering
from irscope.compiler.kernels.emit.tiles import Reader
from irscope.compiler.kernels.structure import Operand
from irscope.ir.affine import Affine, affine
from irscope.ir.core import Value
from irscope.ir.dialects import arith, gpu, memref, vector
from irscope.ir.dialects import math as math_ops
from irscope.ir.types import F32, Vector

_SUMMED_LANES = 8


class _State(NamedTuple):
    """What a thread holds for each of its queries. A total covers only the thread's own keys."""

    rows: list[steps.Row]
    sums: Grid

    def carried(self) -> Carried:
        return flattened([(*row, *sums) for row, sums in zip(self.rows, self.sums)])

    @staticmethod
    def of(carried: Carried, queries: int) -> _State:
        grid = as_grid(carried, queries)
        return _State([steps.Row(*each[:2]) for each in grid], [each[2:] for each in grid])


class _Piece(NamedTuple):
    """One vector that the running thread moves of a tile."""

    row: Affine
    column: Affine
    lanes: int
    exists: Value | None = None


def shape_of(attention: Attention) -> Shape:
    return Shape(attention.depth, attention.columns, attention.weights.op.result.tensor.element)


def exchange_buffer(unit: Unit) -> SharedBuffer:
    """Return where the threads put together what each has found in masked tiles."""
    return SharedBuffer(F32, max(1, unit.threads * _SUMMED_LANES // unit.columns), unit.columns)


def lower(schedule: OnlineSoftmax, lowering: Lowering) -> None:
    attention = Attention.of(lowering.kernel)
    if attention.row_loop is None:
        lowering.kernel.fail("has no loop over queries, which its schedule needs")
    lowering.prepare(lowering.kernel.body.ops)
    unit = unit_for(schedule, shape_of(attention), lowering.target)
    *batch, queries = [lowering.on_host(size) or Affine() for size in attention.rows]
    workgroups = reduce(Affine.__mul__, batch, queries.ceildiv(unit.queries))
    number = lowering.launch(workgroups, unit.threads)
    *batch, queries = map(lowering.size, attention.rows)
    counts = [queries.ceildiv(unit.queries), *batch]
    is_needed = lowering.indices.below(number, reduce(times, counts))
    with lowering.code.only_if(is_needed if lowering.has_spare_workgroups else None):
        block, *digits = lowering.unflatten(number, counts)
        # The last queries come first, since a causal mask leaves them the most work.
        block = lowering.indices.counter(
            lowering.indices.scalar(counts[0] - 1 - block),
            counts[0].constant if counts[0].is_constant else None,
        )
        rows = Span.whole(queries).piece(lowering.indices, block, unit.queries)
        _Workgroup(lowering, attention, unit, digits, rows).emit()


class _Workgroup:
    def __init__(
        self, lowering: Lowering, attention: Attention, unit: Unit, batch: list[Affine], rows: Span
    ) -> None:
        self.lowering, self.code, self.indices = lowering, lowering.code, lowering.indices
        self.attention, self.unit, self.batch, self.rows = attention, unit, batch, rows
        unit.start(lowering)
        self.own_rows = [self._clamped(rows, row) for row in unit.rows]
        """Queries past the end repeat the last one, and their results are dropped."""
        self.tiles = KeyTiles(
            lowering, attention, [*(Span(x, affine(1)) for x in batch), rows], unit.keys
        )

    def emit(self) -> None:
        attention, code, unit = self.attention, self.code, self.unit
        code.origins = attention.products.op.origins
        queries = self._fetch(attention.query, self.rows, unit.queries, self._query_at)
        self._put(queries, unit.memory.get("queries", unit.memory["tile"]))
        unit.take_queries()
        masked = self.tiles.first_masked()
        if masked and masked.needs_bound:
            self.tiles.largest = self._largest_masked([value for _, value in queries])
        zeros = [code.constant(0.0, F32)] * len(unit.places(unit.columns))
        first = steps.first_row(self.lowering, attention)
        state = _State([first] * len(unit.rows), [zeros] * len(unit.rows))
        state = self._state(self.tiles.each(state.carried(), self._attend_unless_masked))
        code.origins = attention.total.op.origins
        totals = unit.merge([row.total for row in state.rows], arith.AddF)
        rows = [row._replace(total=total) for row, total in zip(state.rows, totals)]
        state = _State(rows, state.sums)
        self._finish(self._with_masked_tiles(state, masked.score) if masked else state)

    @cached_property
    def _exchange(self) -> Value:
        return exchange_buffer(self.unit).allocate(self.code)

    def _largest_masked(self, queries: list[Value]) -> Value:
        code, unit = self.code, self.unit

        def greater(largest: Value, values: list[Value]) -> Carried:
            found = steps.greater_magnitude(code, largest, values)
            return [
                code(vector.Reduction, found, kind="maximumf") if lanes_of(found) > 1 else found
            ]

        def scan(keys: Span, carried: Carried) -> Carried:
            fetched = self._fetch(self.attention.key, keys, unit.keys, self._key_at)
            return greater(carried[0], [value for _, value in fetched])

        def merge(thread: Affine, carried: Carried) -> Carried:
            return greater(
                carried[0], [self._shared(thread // unit.columns, thread % unit.columns)]
            )

        (own,) = self.tiles.each_masked(greater(self.tiles.largest, queries), scan)
        thread = self.lowering.thread()
        at = self._at(thread // unit.columns, thread % unit.columns)
        code.create(memref.Store, own, self._exchange, at)
        code.create(gpu.Barrier)
        return repeat(self.indices, affine(unit.threads), [own], merge)[0]

    def _attend_unless_masked(self, keys: Span, carried: Carried) -> Carried:
        attend = partial(self._attend, keys, self._state(carried))
        masked = self.tiles.masked(keys)
        return self.code.choose(masked.condition, carried.copy, attend) if masked else attend()

    def _attend(self, keys: Span, state: _State) -> Carried:
        attention, code, unit = self.attention, self.code, self.unit
        code.origins = attention.products.op.origins
        fetched = self._fetch(attention.key, keys, unit.keys, self._key_at)
        code.create(gpu.Barrier)
        self._put(fetched, unit.memory["tile"])
        # The values are on their way while the scores are computed.
        fetched = self._fetch(attention.value, keys, unit.keys, self._value_at)
        scores = self._scores(keys, unit.multiply_keys())
        code.origins = attention.maximum.op.origins
        greater = partial(code, arith.MaxNumF)
        own = [reduce(greater, each, row.maximum) for each, row in zip(scores, state.rows)]
        rows, sums, powers = [], [], []
        for number, maximum in enumerate(unit.merge(own, arith.MaxNumF)):
            shrink = self._power(state.rows[number].maximum, maximum)
            powers.append([self._power(score, maximum) for score in scores[number]])
            added = reduce(partial(code, arith.AddF), powers[-1])
            total = code(math_ops.Fma, state.rows[number].total, shrink, added)
            rows.append(steps.Row(maximum, total))
            sums.append([code(arith.MulF, each, shrink) for each in state.sums[number]])
        code.origins = attention.mixing.op.origins
        unit.offer_powers(powers)
        self._put(fetched, unit.memory["tile"])
        return _State(rows, unit.multiply_values(sums)).carried()

    def _power(self, score: Value, maximum: Value) -> Value:
        """Return `exp(score - maximum)`; by the GPU's own instruction if it is then rounded."""
        code = self.code
        if self.unit.element is F32:
            return steps.power(code, score, maximum)
        lower = code(arith.SubF, score, maximum)
        exponent = code(arith.MulF, lower, code.constant(math.log2(math.e), F32))
        return code(math_ops.Exp2, exponent, is_native=True)

    def _scores(self, keys: Span, products: Grid) -> Grid:
        attention, code, scores = self.attention, self.code, Grid()
        code.origins, self.indices.lanes = attention.scores.op.origins, 1
        places = self.unit.key_places
        exist = [self.indices.below(place, keys.count) for place in places]
        clamped = [self._clamped(keys, place) for place in places]
        reader = Reader(self.lowering.memory, [Point((), None)])
        for row, own in zip(self.own_rows, products):
            scores.append([])
            for key, exists, element in zip(clamped, exist, own):
                point, held = Point((*self.batch, row, key), None), {attention.products: element}
                score = steps.evaluate(self.lowering, attention.scores, point, reader, held)
                if exists:
                    score = code.select(exists, score, code.constant(-math.inf, F32))
                scores[-1].append(score)
        return scores

    def _with_masked_tiles(self, state: _State, score: Value) -> _State:
        """Take in the keys of all the masked tiles as one."""
        code, unit = self.code, self.unit
        code.origins = self.attention.mixing.op.origins
        count = self._sum_masked_values()

        def take_in() -> Carried:
            values = [self._shared(Affine(), at) for at in unit.places(unit.columns)]
            rows, sums = [], []
            for before, own in zip(*state):
                row, shrink, weight = steps.with_masked_keys(code, before, score, count)
                shrunk = (code(arith.MulF, each, shrink) for each in own)
                rows.append(row)
                sums.append([code(math_ops.Fma, weight, *pair) for pair in zip(values, shrunk)])
            return _State(rows, sums).carried()

        has_any = code(arith.CmpI, count, code.constant(0), predicate="ne")
        return self._state(code.choose(has_any, take_in, state.carried))

    def _sum_masked_values(self) -> Value:
        """Return how many keys the masked tiles have, and leave their sums in the exchange."""
        code, indices, unit = self.code, self.indices, self.unit
        rows, thread = exchange_buffer(unit).rows, self.lowering.thread()
        operand, scale = self.attention.value, code.constant(VALUE_SCALE, F32)
        across = unit.columns // _SUMMED_LANES
        row = named(self.lowering, thread // across)
        left = named(self.lowering, thread % across) * _SUMMED_LANES
        lanes = self._lanes(operand)
        columns = [left + first for first in range(0, _SUMMED_LANES, lanes)]

        def add(keys: Span, carried: Carried) -> Carried:
            count, *sums = carried
            for first, (number, column) in product(range(0, unit.keys, rows), enumerate(columns)):
                value = self._load(
                    operand, keys, _Piece(row + first, column, lanes), self._value_at
                )
                value = steps.widened(code, value)
                sums[number] = steps.apply(code, math_ops.Fma, value, scale, sums[number])
            return [code(arith.AddI, count, indices.scalar(keys.count)), *sums]

        zeros = [code.spread(code.constant(0.0, F32), lanes)] * len(columns)
        count, *sums = self.tiles.each_masked([code.constant(0), *zeros], add)
        with code.only_if(indices.below(row, rows)):
            for column, value in zip(columns, sums):
                staging.store(self.lowering, value, self._exchange, self._at(row, column))
        code.create(gpu.Barrier)
        for first in range(0, unit.columns, unit.threads):
            with code.only_if(indices.below(thread + first, unit.columns)):
                parts = (self._shared(affine(n), thread + first) for n in range(rows))
                total = reduce(partial(code, arith.AddF), parts)
                code.create(memref.Store, total, self._exchange, self._at(Affine(), thread + first))
        code.create(gpu.Barrier)
        return count

    def _finish(self, state: _State) -> None:
        attention, code, indices = self.attention, self.code, self.indices
        code.origins = (attention.epilogue or attention.mixing).op.origins
        lanes = indices.lanes = math.gcd(self.unit.run, attention.columns)
        columns = self.unit.places(self.unit.columns)
        for place, row, sums in zip(self.unit.rows, *state):
            with code.only_if(indices.below(place, self.rows.count)):
                for first in range(0, len(columns), lanes):
                    run, column = sums[first], columns[first]
                    if lanes > 1:
                        type, column = Vector((lanes,), F32), column + LANE
                        run = code(vector.FromElements, sums[first : first + lanes], type=type)
                    with code.only_if(indices.below(columns[first], attention.columns)):
                        point = Point((*self.batch, self.rows.start + place, column), None)
                        steps.finish(self.lowering, attention, point, run, row)

    def _query_at(self, row: Affine, column: Affine) -> Point:
        return Point((*self.batch, row, Affine(), column), None)

    def _key_at(self, row: Affine, column: Affine) -> Point:
        return Point((*self.batch, Affine(), row, column), None)

    def _value_at(self, row: Affine, column: Affine) -> Point:
        return Point((*self.batch, Affine(), column, row), None)

    def _widths(self, operand: Operand) -> tuple[int, int]:
        """Return the length of a row of the operand, and that with its padding."""
        if operand is self.attention.value:
            return self.attention.columns, self.unit.columns
        return self.attention.depth, self.unit.depth

    def _lanes(self, operand: Operand) -> int:
        widest = max(operand.tensor.tensor.element.bytes, self.unit.element.bytes)
        return math.gcd(VECTOR_BYTES // widest, *self._widths(operand))

    def _pieces(self, operand: Operand, rows: int) -> Iterator[_Piece]:
        lanes, threads = self._lanes(operand), self.unit.threads
        across = self._widths(operand)[1] // lanes
        for first in range(0, rows * across, threads):
            number = self.lowering.thread() + first
            row, column = (named(self.lowering, x) for x in (number // across, number % across))
            yield _Piece(row, column * lanes, lanes, self.indices.below(number, rows * across))

    def _fetch(
        self, operand: Operand, span: Span, rows: int, at: Callable[[Affine, Affine], Point]
    ) -> list[tuple[_Piece, Value]]:
        return [(x, self._load(operand, span, x, at)) for x in self._pieces(operand, rows)]

    def _load(
        self, operand: Operand, span: Span, piece: _Piece, at: Callable[[Affine, Affine], Point]
    ) -> Value:
        """Load a piece from its binding. What lies past the end of the rows or columns is zero."""
        code, indices = self.code, self.indices
        indices.lanes = piece.lanes
        column = piece.column + LANE if piece.lanes > 1 else piece.column
        point, given = at(span.start + piece.row, column), source(self.lowering.body, operand)

        def load() -> Carried:
            value = Reader(self.lowering.memory, [point]).read(given, point)
            return [code.spread(value, piece.lanes)]

        def zeros() -> Carried:
            return [code.spread(code.constant(0.0, operand.tensor.tensor.element), piece.lanes)]

        limits = (piece.row, span.count), (piece.column, self._widths(operand)[0])
        tests = [test for place, limit in limits if (test := indices.below(place, limit))]
        (value,) = code.choose(reduce(code.both, tests), load, zeros) if tests else load()
        return value

    def _put(self, fetched: Sequence[tuple[_Piece, Value]], buffer: Value) -> None:
        for piece, value in fetched:
            with self.code.only_if(piece.exists):
                staged = steps.widened(self.code, value) if self.unit.element is F32 else value
                staging.store(self.lowering, staged, buffer, self._at(piece.row, piece.column))
        self.code.create(gpu.Barrier)

    def _clamped(self, span: Span, place: Affine) -> Affine:
        return span.start + self.indices.least(place, span.count - 1)

    def _shared(self, row: Affine, column: Affine) -> Value:
        return self.code(memref.Load, self._exchange, self._at(row, column))

    def _at(self, row: Affine, column: Affine) -> list[Value]:
        return [self.indices.scalar(row), self.indices.scalar(column)]

    def _state(self, carried: Carried) -> _State:
        return _State.of(carried, len(self.unit.rows))
