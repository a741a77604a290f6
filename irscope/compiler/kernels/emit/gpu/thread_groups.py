"""Lowers a kernel whose schedule is `Teams`: reductions, softmax, layer norm and their like."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial, reduce

from irscope.compiler.kernels.attributes import Nest, Teams
from irscope.compiler.kernels.emit import reductions
from irscope.compiler.kernels.emit.code import Carried, Code
from irscope.compiler.kernels.emit.fused_ops import StageCode
from irscope.compiler.kernels.emit.gpu import exchange
from irscope.compiler.kernels.emit.gpu.axes import Axis, Digits, position
from irscope.compiler.kernels.emit.gpu.rows import (
    Row,
    Temporaries,
    is_held_in_registers,
    is_in_any_order,
    own_axis,
)
from irscope.compiler.kernels.emit.gpu.selections import Selection, selection_of
from irscope.compiler.kernels.emit.gpu.units import named
from irscope.compiler.kernels.emit.indices import times
from irscope.compiler.kernels.emit.loops import Point, Span, repeat
from irscope.compiler.kernels.emit.lowering import Lowering
from irscope.compiler.kernels.emit.tiles import Reader, write
from irscope.compiler.kernels.structure import Stage, stages_of, writes_of
from irscope.ir.affine import Affine, affine
from irscope.ir.core import Op, Value
from irscope.ir.dialects import flow, gpu
from irscope.ir.types import element_of

# So many vectors are loaded before any is used, where the count allows, to hide memory's latency.
MAX_UNROLLED = 4


def lower(schedule: Teams, lowering: Lowering) -> None:
    kernel, indices = lowering.kernel, lowering.indices
    lowering.prepare(kernel.body.ops)
    stages, teams = stages_of(kernel), schedule.threads // schedule.team
    loops = range(kernel.shared_loops)
    axes = [
        Axis.of(stages[0], group) for group in ([[x] for x in loops] if schedule.tile else [loops])
    ]
    sizes = schedule.tile or (teams,)
    on_host = [axis.count_on_host(lowering).ceildiv(size) for axis, size in zip(axes, sizes)]
    number = lowering.launch(reduce(Affine.__mul__, on_host, affine(1)), schedule.threads)
    counts = [axis.count(lowering) for axis in axes]
    tile_counts = [count.ceildiv(size) for count, size in zip(counts, sizes)]
    thread = lowering.thread()
    team, member = (
        (thread % teams, thread // teams)
        if schedule.interleaved
        else (thread // schedule.team, thread % schedule.team)
    )
    team, member = named(lowering, team), named(lowering, member)
    rounds = -(-math.prod(sizes) // teams)

    def take_row(round: Affine, _: Carried) -> Carried:
        slot, digits = round * teams + team, Digits()
        exists = indices.below(slot, math.prod(sizes))
        for axis, size, count, tile in reversed([*zip(axes, sizes, counts, tiles)]):
            place, slot = indices.simplify(tile * size + slot % size), slot // size
            if axis.multiple % size and (within := indices.below(place, count)):
                exists, place = lowering.code.both(exists, within), indices.least(place, count - 1)
            digits |= axis.digits(lowering, place)
        row = Row(digits, team, member, exists)
        temporaries = Temporaries(lowering, schedule, row)
        for stage in stages:
            lowering.code.origins = stage.op.origins
            _StageWork(lowering, schedule, row, stage, temporaries).emit()
        temporaries.finish()
        if rounds > 1:
            lowering.code.create(gpu.Barrier)
        return []

    is_needed = None
    if lowering.has_spare_workgroups:
        is_needed = indices.below(number, reduce(times, tile_counts, affine(1)))
    with lowering.code.only_if(is_needed):
        tiles = lowering.unflatten(number, tile_counts)
        repeat(indices, affine(rounds), [], take_row)


class _StageWork:
    """What one team does for one stage of its row."""

    def __init__(
        self, lowering: Lowering, schedule: Teams, row: Row, stage: Stage, temporaries: Temporaries
    ) -> None:
        self.lowering, self.code, self.schedule = lowering, lowering.code, schedule
        self.row, self.stage = row, stage
        self.lanes = (Nest.of(stage.op) or Nest()).lanes
        self.axis = own_axis(stage, lowering.kernel.shared_loops)
        self.kept = [temporaries.place(stage, number) for number in range(len(stage.results))]
        places = [
            list(dict.fromkeys([*filter(None, [kept]), *lowering.outputs(result.tensor)]))
            for result, kept in zip(stage.results, self.kept)
        ]
        self.work = StageCode.of(stage, Nest(), lowering.body, [], places)

    def emit(self) -> None:
        stage, body = self.stage, self.lowering.body
        if is_held_in_registers(stage, self.lowering.kernel.shared_loops):
            if stage.reduced and not is_in_any_order(stage) and (selection := selection_of(stage)):
                self._publish(self._select_together(selection))
            else:
                self._publish(self._reduce_together() if stage.reduced else self._compute_alike())
        elif stage.reduced:
            self._share_out([], self._reduce_alone)
        else:
            self._share_out([], self._evaluate)
        if any(self.kept):
            body.views.update((v, view) for v, view in zip(stage.op.values, self.kept) if view)
            if self.schedule.team > 1:
                self.code.create(gpu.Barrier)

    def _share_out(
        self, initial: Carried, visit: Callable[[list[Digits], Carried], Carried]
    ) -> Carried:
        """Each member takes every so many vectors of the stage's own axis."""
        lowering, indices, team = self.lowering, self.lowering.indices, self.schedule.team
        indices.lanes = self.lanes
        count = self.axis.count(lowering) // self.lanes
        trips, unrolled = (count + (team - 1) - self.row.member) // team, 1
        if count.is_constant and count.constant % team == 0:
            trips = count // team
            unrolled = max(n for n in range(1, MAX_UNROLLED + 1) if trips.constant % n == 0)

        def trip(number: Affine, carried: Carried) -> Carried:
            vectors = [(number * unrolled + n) * team + self.row.member for n in range(unrolled)]
            found = [self.axis.digits(lowering, each, self.lanes) for each in vectors]
            return visit([self.row.digits | digits for digits in found], carried)

        return self._if_row_exists(
            lambda: repeat(indices, trips // unrolled, initial, trip), initial
        )

    def _if_row_exists(self, then: Callable[[], Carried], otherwise: Carried) -> Carried:
        exists = self.row.exists
        return then() if exists is None else self.code.choose(exists, then, otherwise.copy)

    def _points(self, places: list[Digits]) -> list[Point]:
        return [Point(position(self.stage, digits), None) for digits in places]

    def _evaluate(self, places: list[Digits], _: Carried) -> Carried:
        self.work.evaluate(self._points(places), [()] * len(places))
        return []

    def _reduce_alone(self, places: list[Digits], _: Carried) -> Carried:
        stage, work = self.stage, self.work
        for point in self._points(places):
            spans = [Span(start, affine(1)) for start in point.position]
            for loop in stage.reductions:
                spans[loop] = Span.whole(self.lowering.size(stage.extents[loop]))
            StageCode(
                stage, work.nest, work.body, spans, work.inputs, work.starts, work.results
            ).emit()
        return []

    def _reduce_together(self) -> dict[int, Value]:
        code, stage, row, combiners = self.code, self.stage, self.row, self.stage.combiners
        assert combiners
        lowering, starts = self.lowering, self._starts()
        neutrals = [code.spread(reductions.neutral(code, op), self.lanes) for op in combiners]

        def gather(places: list[Digits], totals: Carried) -> Carried:
            given = [totals, *[neutrals] * (len(places) - 1)]
            parts = zip(*self.work.evaluate(self._points(places), given))
            return [reductions.combine(code, op, each) for op, each in zip(combiners, parts)]

        found = {}
        totals = self._share_out(neutrals, gather)
        for number, op, start, total in zip(stage.reduced, combiners, starts, totals):
            own = reductions.across_lanes(code, op, total)
            shuffled = exchange.shuffled_members(
                self.schedule, element_of(own.type), lowering.target
            )
            place, merge = (row.team, row.member), partial(_combined, code, op)
            whole = exchange.across_team(lowering, self.schedule, place, [own], merge, shuffled)
            found[number] = code(type(op), start, *whole)
        return found

    def _select_together(self, selection: Selection) -> dict[int, Value]:
        """Each member takes one stretch, so that the order of the elements is kept."""
        lowering, indices, row, stage = self.lowering, self.lowering.indices, self.row, self.stage
        indices.lanes, count = 1, self.axis.count(lowering)
        length = count.ceildiv(self.schedule.team)
        first, last = (indices.least(times(row.member + n, length), count) for n in range(2))

        def step(number: Affine, chosen: Carried) -> Carried:
            digits = row.digits | self.axis.digits(lowering, first + number)
            return self.work.evaluate(self._points([digits]), [chosen])[0]

        def merge(earlier: Carried, later: Carried) -> Carried:
            known = zip((*self.work.body.accumulators, *selection.offered), (*earlier, *later))
            body = self.work.body.at((), None, dict(known))
            for op in selection.ops:
                body.emit(op)
            return body.values(stage.op.body.terminator.operands)

        starts = self._starts()
        chosen = self._if_row_exists(lambda: repeat(indices, last - first, starts, step), starts)
        place = row.team, row.member
        return dict(enumerate(exchange.across_team(lowering, self.schedule, place, chosen, merge)))

    def _starts(self) -> Carried:
        (point,) = self._points([self.row.digits])
        reader = Reader(self.lowering.memory, [point])
        return [reader.read(self.work.starts[number], point) for number in self.stage.reduced]

    def _compute_alike(self) -> dict[int, Value]:
        """A stage of one point, which every member computes for itself."""
        stage, work, self.lowering.indices.lanes = self.stage, self.work, 1
        (point,) = self._points([self.row.digits])

        def compute() -> Carried:
            reader = Reader(self.lowering.memory, [point])
            read = zip((*stage.inputs, *stage.starts), (*work.inputs, *work.starts))
            known = {x.argument: reader.read(at, point) for x, at in read if x.argument.users}
            return work.body.at(point.position, None, known).run(stage.op.body)

        zeros = [self.code.constant(0, element_of(value.type)) for value in stage.op.values]
        return dict(enumerate(self._if_row_exists(compute, zeros)))

    def _publish(self, values: dict[int, Value]) -> None:
        lowering, row, self.lowering.indices.lanes = self.lowering, self.row, 1
        tensors = {number: self.stage.op.values[number] for number in values}
        lowering.body.known.update((tensors[number], value) for number, value in values.items())
        written = {op.binding for tensor in tensors.values() for op in writes_of(tensor)}
        if not written:
            return
        if any(op.binding in written for op in lowering.kernel.walk(flow.Read)):
            self.code.create(gpu.Barrier)  # the other members may still be reading what was there
        first = exchange.is_zero(lowering, row.member)
        with self.code.only_if(self.code.both(row.exists, first) if first else row.exists):
            (point,) = self._points([row.digits])
            for number, value in values.items():
                write(lowering.memory, self.work.results[number], point, value)


def _combined(code: Code, combiner: Op, first: Carried, second: Carried) -> Carried:
    return [code(type(combiner), *first, *second)]
