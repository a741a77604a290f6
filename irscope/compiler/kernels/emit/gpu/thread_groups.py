"""Lowers a kernel whose schedule is `ThreadGroups`, such as a softmax or a layer norm."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial, reduce

from irscope.compiler.kernels.attributes import LoopSchedule, ThreadGroups
from irscope.compiler.kernels.emit import reductions
from irscope.compiler.kernels.emit.code import Carried, Code
from irscope.compiler.kernels.emit.fused_ops import OpEmitter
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
from irscope.compiler.kernels.structure import FusedOp, fused_ops_of, writes_of
from irscope.ir.affine import Affine, affine
from irscope.ir.core import Op, Value
from irscope.ir.dialects import flow, gpu
from irscope.ir.types import element_of

# So many vectors are loaded before any is used, where the count allows, to hide memory's latency.
MAX_UNROLLED = 4


def lower(schedule: ThreadGroups, lowering: Lowering) -> None:
    kernel, indices = lowering.kernel, lowering.indices
    lowering.prepare(kernel.body.ops)
    fused_ops, groups = fused_ops_of(kernel), schedule.threads // schedule.group_size
    loops = range(kernel.shared_loops)
    axes = [
        Axis.of(fused_ops[0], axis_loops)
        for axis_loops in ([[x] for x in loops] if schedule.tile else [loops])
    ]
    sizes = schedule.tile or (groups,)
    on_host = [axis.count_on_host(lowering).ceildiv(size) for axis, size in zip(axes, sizes)]
    number = lowering.launch(reduce(Affine.__mul__, on_host, affine(1)), schedule.threads)
    counts = [axis.count(lowering) for axis in axes]
    tile_counts = [count.ceildiv(size) for count, size in zip(counts, sizes)]
    thread = lowering.thread()
    group, lane = (
        (thread % groups, thread // groups)
        if schedule.interleaved
        else (thread // schedule.group_size, thread % schedule.group_size)
    )
    group, lane = named(lowering, group), named(lowering, lane)
    iterations = -(-math.prod(sizes) // groups)

    def take_row(iteration: Affine, _: Carried) -> Carried:
        slot, digits = iteration * groups + group, Digits()
        exists = indices.below(slot, math.prod(sizes))
        for axis, size, count, tile in reversed([*zip(axes, sizes, counts, tiles)]):
            place, slot = indices.simplify(tile * size + slot % size), slot // size
            if axis.multiple % size and (within := indices.below(place, count)):
                exists, place = lowering.code.both(exists, within), indices.least(place, count - 1)
            digits |= axis.digits(lowering, place)
        row = Row(digits, group, lane, exists)
        temporaries = Temporaries(lowering, schedule, row)
        for fused in fused_ops:
            lowering.code.origins = fused.op.origins
            _GroupEmitter(lowering, schedule, row, fused, temporaries).emit()
        temporaries.finish()
        if iterations > 1:
            lowering.code.create(gpu.Barrier)
        return []

    is_needed = None
    if lowering.has_spare_workgroups:
        is_needed = indices.below(number, reduce(times, tile_counts, affine(1)))
    with lowering.code.only_if(is_needed):
        tiles = lowering.unflatten(number, tile_counts)
        repeat(indices, affine(iterations), [], take_row)


class _GroupEmitter:
    """What one thread group does for one fused op of its row."""

    def __init__(
        self,
        lowering: Lowering,
        schedule: ThreadGroups,
        row: Row,
        fused: FusedOp,
        temporaries: Temporaries,
    ) -> None:
        self.lowering, self.code, self.schedule = lowering, lowering.code, schedule
        self.row, self.fused = row, fused
        self.vector_lanes = (LoopSchedule.of(fused.op) or LoopSchedule()).lanes
        self.axis = own_axis(fused, lowering.kernel.shared_loops)
        self.kept = [temporaries.place(fused, number) for number in range(len(fused.results))]
        places = [
            list(dict.fromkeys([*filter(None, [kept]), *lowering.outputs(result.tensor)]))
            for result, kept in zip(fused.results, self.kept)
        ]
        self.work = OpEmitter.of(fused, LoopSchedule(), lowering.body, [], places)

    def emit(self) -> None:
        fused, body = self.fused, self.lowering.body
        if is_held_in_registers(fused, self.lowering.kernel.shared_loops):
            if fused.reduced and not is_in_any_order(fused) and (selection := selection_of(fused)):
                self._publish(self._select_together(selection))
            else:
                self._publish(self._reduce_together() if fused.reduced else self._compute_alike())
        elif fused.reduced:
            self._share_out([], self._reduce_alone)
        else:
            self._share_out([], self._evaluate)
        if any(self.kept):
            body.views.update((v, view) for v, view in zip(fused.op.values, self.kept) if view)
            if self.schedule.group_size > 1:
                self.code.create(gpu.Barrier)

    def _share_out(
        self, initial: Carried, visit: Callable[[list[Digits], Carried], Carried]
    ) -> Carried:
        """Loop over the fused op's own axis, with its vectors dealt to the lanes in turn."""
        lowering, indices, group = self.lowering, self.lowering.indices, self.schedule.group_size
        indices.lanes = self.vector_lanes
        count = self.axis.count(lowering) // self.vector_lanes
        trips, unrolled = (count + (group - 1) - self.row.lane) // group, 1
        if count.is_constant and count.constant % group == 0:
            trips = count // group
            unrolled = max(n for n in range(1, MAX_UNROLLED + 1) if trips.constant % n == 0)

        def trip(number: Affine, carried: Carried) -> Carried:
            vectors = [(number * unrolled + n) * group + self.row.lane for n in range(unrolled)]
            found = [self.axis.digits(lowering, each, self.vector_lanes) for each in vectors]
            return visit([self.row.digits | digits for digits in found], carried)

        return self._if_row_exists(
            lambda: repeat(indices, trips // unrolled, initial, trip), initial
        )

    def _if_row_exists(self, then: Callable[[], Carried], otherwise: Carried) -> Carried:
        exists = self.row.exists
        return then() if exists is None else self.code.choose(exists, then, otherwise.copy)

    def _points(self, places: list[Digits]) -> list[Point]:
        return [Point(position(self.fused, digits), None) for digits in places]

    def _evaluate(self, places: list[Digits], _: Carried) -> Carried:
        self.work.evaluate(self._points(places), [()] * len(places))
        return []

    def _reduce_alone(self, places: list[Digits], _: Carried) -> Carried:
        fused, work = self.fused, self.work
        for point in self._points(places):
            spans = [Span(start, affine(1)) for start in point.position]
            for loop in fused.reductions:
                spans[loop] = Span.whole(self.lowering.size(fused.extents[loop]))
            OpEmitter(
                fused, work.schedule, work.body, spans, work.inputs, work.starts, work.results
            ).emit()
        return []

    def _reduce_together(self) -> dict[int, Value]:
        code, fused, row, combiners = self.code, self.fused, self.row, self.fused.combiners
        assert combiners
        lowering, starts = self.lowering, self._starts()
        neutrals = [
            code.spread(reductions.neutral(code, op), self.vector_lanes) for op in combiners
        ]

        def gather(places: list[Digits], accumulators: Carried) -> Carried:
            given = [accumulators, *[neutrals] * (len(places) - 1)]
            parts = zip(*self.work.evaluate(self._points(places), given))
            return [reductions.combine(code, op, each) for op, each in zip(combiners, parts)]

        found = {}
        accumulators = self._share_out(neutrals, gather)
        for number, op, start, accumulator in zip(fused.reduced, combiners, starts, accumulators):
            own = reductions.across_lanes(code, op, accumulator)
            shuffled = exchange.shuffled_lanes(self.schedule, element_of(own.type), lowering.target)
            place, merge = (row.group, row.lane), partial(_combined, code, op)
            whole = exchange.across_group(lowering, self.schedule, place, [own], merge, shuffled)
            found[number] = code(type(op), start, *whole)
        return found

    def _select_together(self, selection: Selection) -> dict[int, Value]:
        """Run a selection such as argmax.

        Each lane takes one stretch, so that the order of the elements is kept.
        """
        lowering, indices, row, fused = self.lowering, self.lowering.indices, self.row, self.fused
        indices.lanes, count = 1, self.axis.count(lowering)
        length = count.ceildiv(self.schedule.group_size)
        first, last = (indices.least(times(row.lane + n, length), count) for n in range(2))

        def step(number: Affine, chosen: Carried) -> Carried:
            digits = row.digits | self.axis.digits(lowering, first + number)
            return self.work.evaluate(self._points([digits]), [chosen])[0]

        def merge(earlier: Carried, later: Carried) -> Carried:
            known = zip((*self.work.body.accumulators, *selection.offered), (*earlier, *later))
            body = self.work.body.at((), None, dict(known))
            for op in selection.ops:
                body.emit(op)
            return body.values(fused.op.body.terminator.operands)

        starts = self._starts()
        chosen = self._if_row_exists(lambda: repeat(indices, last - first, starts, step), starts)
        place = row.group, row.lane
        return dict(enumerate(exchange.across_group(lowering, self.schedule, place, chosen, merge)))

    def _starts(self) -> Carried:
        (point,) = self._points([self.row.digits])
        reader = Reader(self.lowering.memory, [point])
        return [reader.read(self.work.starts[number], point) for number in self.fused.reduced]

    def _compute_alike(self) -> dict[int, Value]:
        """Emit a fused op of one point, which every lane computes for itself."""
        fused, work, self.lowering.indices.lanes = self.fused, self.work, 1
        (point,) = self._points([self.row.digits])

        def compute() -> Carried:
            reader = Reader(self.lowering.memory, [point])
            read = zip((*fused.inputs, *fused.starts), (*work.inputs, *work.starts))
            known = {x.argument: reader.read(at, point) for x, at in read if x.argument.users}
            return work.body.at(point.position, None, known).run(fused.op.body)

        zeros = [self.code.constant(0, element_of(value.type)) for value in fused.op.values]
        return dict(enumerate(self._if_row_exists(compute, zeros)))

    def _publish(self, values: dict[int, Value]) -> None:
        lowering, row, self.lowering.indices.lanes = self.lowering, self.row, 1
        tensors = {number: self.fused.op.values[number] for number in values}
        lowering.body.known.update((tensors[number], value) for number, value in values.items())
        written = {op.binding for tensor in tensors.values() for op in writes_of(tensor)}
        if not written:
            return
        if any(op.binding in written for op in lowering.kernel.walk(flow.Read)):
            self.code.create(gpu.Barrier)  # the other lanes may still be reading what was there
        first = exchange.is_zero(lowering, row.lane)
        with self.code.only_if(self.code.both(row.exists, first) if first else row.exists):
            (point,) = self._points([row.digits])
            for number, value in values.items():
                write(lowering.memory, self.work.results[number], point, value)


def _combined(code: Code, combiner: Op, first: Carried, second: Carried) -> Carried:
    return [code(type(combiner), *first, *second)]
