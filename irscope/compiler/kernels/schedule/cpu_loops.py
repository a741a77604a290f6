"""Chooses how a CPU thread goes through one fused op, by estimating the cycles of each way."""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from irscope.compiler.generics.kinds import loops_behind
from irscope.compiler.kernels.attributes import LoopSchedule
from irscope.compiler.kernels.emit.body import runs_in_lanes
from irscope.compiler.kernels.emit.cpu.pairs import widenings
from irscope.compiler.kernels.emit.reductions import can_split
from irscope.compiler.kernels.structure import FusedOp, Operand, writes_of
from irscope.ir.core import Value
from irscope.ir.dialects import tensor
from irscope.ir.types import F64, element_of
from irscope.targets import Target

# In cycles, for the processors of the last ten years.
_ISSUE = 0.5
"""The cost of one arithmetic op, and of one load."""
_STREAMED_SCALAR, _STREAMED_VECTOR = 0.75, 1.5
"""A contraction's operands seldom fit in the first cache."""
_NARROW_SHARE = 2 / 3
"""The share of that cost for narrower vectors read in order, as the second cache keeps up."""
WIDE_BITS = 512
"""Processors with these also have registers for masks. Elsewhere a mask takes a vector's."""
_LATENCY = 5
"""One more than it is, since a loop with just enough accumulators to hide it still stalls."""
_LOOP = 1
_GATHERED_LANE = 1.5
_SCATTERED_LANE = 3
_MASKED_STORE = 6
_EVICTED_VECTOR = 4
_CACHE_WAYS = 8
_ALIASING_BYTES, _ALIASING_ROWS = 1024, 128
"""Rows a multiple of so far apart share few sets of a cache, and so many overflow those."""
_TRANSPOSED_VECTOR = 4
_ACROSS_LANES = 8

_FUNCTION_OPS = 15
"""About how many ops a function such as `exp` expands to."""
MAX_UNROLLED_BODY_SIZE = 40
MAX_TRANSPOSING_BODY_SIZE = 24
MAX_VECTORS = 8
MAX_PANEL_WIDTH, _ENOUGH_PANELS = 4, 16
_SHARED_STEPS = 1 << 17
MIN_PAIRED_LANES = 4
MAX_TAPS, MAX_UNROLLED_WINDOWS_SIZE = 7, 49
MAX_ROWS = 16
"""Each needs an address, and more would not fit the general registers."""
MIN_ROWS_TO_PACK = 8
_ROWS_IN_A_TILE = 96


class LoopPlanner(Struct, frozen=True, dict=True):
    fused: FusedOp
    target: Target
    extents: Sequence[int]
    free: Collection[int] = ()
    """The inputs that are constant, and so can be laid out to suit."""
    layouts: Mapping[Value, Sequence[int]] | None = None
    """The order of axes of each temporary that the fused op reads."""
    _strides: dict[tuple[int, int, int], int | None] = {}

    def best(self) -> LoopSchedule:
        best, fewest = LoopSchedule(), math.inf
        for schedule in self._candidates():
            if self._least_cycles(schedule) < fewest and (cycles := self.cycles(schedule)) < fewest:
                best, fewest = schedule, cycles
        return self._in_pairs(best)

    def interleaved(self, schedule: LoopSchedule) -> LoopSchedule:
        """Return the schedule with wider vectors, where its body is a long function.

        A function such as `erf` is one long chain, of which few fit in a processor's window. LLVM
        splits a vector that is too wide into several, whose instructions then alternate.
        """
        fused, along = self.fused, schedule.vectorize
        if (
            schedule.lanes != self._lanes
            or not _FUNCTION_OPS <= self._work <= MAX_UNROLLED_BODY_SIZE
        ):
            return schedule
        if self._extracts or schedule.overlap:
            return schedule
        strides = {
            self._stride(number, along, schedule.lanes) for number in range(len(fused.inputs))
        }
        strides |= {each.stride(along, schedule.lanes) for each in fused.results}
        if not strides <= {0, 1} or not isinstance(whole := fused.extents[along], int):
            return schedule
        for ways in 4, 3, 2:
            if (
                whole % (ways * schedule.lanes)
                == self.extents[along] % (ways * schedule.lanes)
                == 0
            ):
                return LoopSchedule(vectorize=along, lanes=ways * schedule.lanes)
        return schedule

    def _in_pairs(self, schedule: LoopSchedule) -> LoopSchedule:
        fused = self.fused
        if (
            not self._may_pair
            or schedule.lanes < MIN_PAIRED_LANES
            or schedule.vectorize in fused.reductions
        ):
            return schedule
        if any(schedule.step(loop) > 1 for loop in fused.reductions):
            return schedule
        paired = self._unrolled(
            schedule, dict(enumerate(schedule.unroll)) | {fused.reductions[-1]: 2}
        )
        return replace(schedule, unroll=paired.unroll, pairs=True)

    @cached_property
    def _may_pair(self) -> bool:
        if self.target.machine != "x86_64" or widenings(self.fused) is None:
            return False
        depth = self.fused.extents[self.fused.reductions[-1]]
        return isinstance(depth, int) and depth > 0 and depth % 2 == 0

    def _least_cycles(self, schedule: LoopSchedule) -> float:
        """Return the cycles of the arithmetic alone, which is quick to tell and rules out most
        candidates.
        """
        trips, points = 1, math.prod(schedule.unroll)
        for loop, extent in enumerate(self.extents):
            step = schedule.step(loop)
            trips *= (
                extent // step
                if schedule.peel and loop == schedule.vectorize
                else -(-extent // step)
            )
        return trips * max(points * self._work * _ISSUE, self._latency)

    def cycles(self, schedule: LoopSchedule) -> float:
        packing = sum(self._packing(number, schedule) for number in schedule.pack)
        if not schedule.peel:
            return self._looping(schedule, self.extents) + packing
        along, even, rest = schedule.vectorize, list(self.extents), list(self.extents)
        rest[along] %= schedule.step(along)
        even[along] -= rest[along]
        tail = self._unrolled(schedule, dict(enumerate(schedule.unroll)) | {along: 1})
        return self._looping(schedule, even) + self._looping(tail, rest) + packing

    def _looping(self, schedule: LoopSchedule, extents: Sequence[int]) -> float:
        fused = self.fused
        trips = [-(-extent // schedule.step(loop)) for loop, extent in enumerate(extents)]
        counts = schedule.unroll or (1,) * len(extents)
        loads = sum(self._reading(number, schedule, counts) for number in range(len(fused.inputs)))
        arithmetic = math.prod(counts) * self._work * _ISSUE
        loads += math.prod(counts) * self._extracting(schedule)
        iteration = max(arithmetic, loads, self._latency) + (loads + _LOOP) / 8
        total = math.prod(trips) * iteration
        along = schedule.vectorize
        is_ragged = (
            fused.is_contraction and schedule.lanes > 1 and extents[along] % schedule.step(along)
        )
        masking = _MASKED_STORE if is_ragged and self.target.vector_bits < WIDE_BITS else 0
        for number, result in enumerate(fused.results):
            stored = math.prod(trips[loop] * counts[loop] for loop in result.loops)
            each = self._writing(result, schedule, number in fused.reduced)
            total += stored * max(each, masking) * self._passes(schedule)
        return total

    def _candidates(self) -> Iterator[LoopSchedule]:
        fused = self.fused
        yield LoopSchedule()
        if not runs_in_lanes(fused.op.body):
            return
        splits = fused.combiners is not None and all(map(can_split, fused.combiners))
        for loop, extent in enumerate(self.extents):
            if extent > 1 and (splits or loop not in fused.reductions):
                lanes = min(self._lanes, 1 << (extent - 1).bit_length())
                schedule = LoopSchedule(vectorize=loop, lanes=lanes)
                yield schedule
                yield from (
                    self._register_tiles(schedule) if fused.reduced else self._squares(schedule)
                )

    def _register_tiles(self, plain: LoopSchedule) -> Iterator[LoopSchedule]:
        """Yield tiles of some vectors along one loop, by some rows along another."""
        fused, along = self.fused, plain.vectorize
        most = MAX_UNROLLED_BODY_SIZE // self._work
        if not fused.is_contraction:
            most = min(most, MAX_VECTORS // 2)
        across = [x for x in fused.parallels if x != along and self.extents[x] > 1]
        if fused.is_contraction and along in fused.reductions:
            yield from self._dot_products(plain, across)
        if along in fused.parallels:
            yield from self._windows(plain)
        widest = min(self._widest(plain), most, -(-self.extents[along] // plain.lanes))
        pack = self._worth_packing(plain)
        for vectors in range(1, widest + 1):
            yield self._unrolled(plain, {along: vectors})
            if not fused.is_contraction:
                continue
            masks, step = self._masks(plain, vectors), plain.lanes * vectors
            # Besides the accumulators, registers hold one row of vectors and one broadcast element.
            room = self.target.vector_registers - vectors - 1
            if self._may_pair:
                room -= 1
            for rows in self._rows(along, across, min(most, room) // vectors):
                schedule = self._unrolled(plain, {along: vectors} | rows)
                variants = [schedule, replace(schedule, pack=pack)] if pack else [schedule]
                if math.prod(schedule.unroll) + masks <= room:
                    yield from variants
                # The tail has one vector, its mask and the broadcast element besides.
                fits = math.prod(rows.values()) + 3 <= self.target.vector_registers
                if masks and fits and along in fused.parallels and self.extents[along] > step:
                    yield from (replace(each, peel=True) for each in variants)

    def _widest(self, plain: LoopSchedule) -> int:
        """Return the most vectors in a tile's row.

        Threads share out the panels of weights, and with few rows nothing else.
        """
        steps = math.prod(self.extents)
        if not self.free or steps <= _SHARED_STEPS:
            return MAX_VECTORS
        rows = min(map(self._uses, self.free))
        if rows > _ROWS_IN_A_TILE or steps <= _SHARED_STEPS * rows:
            return MAX_PANEL_WIDTH
        vectors = self.extents[plain.vectorize] // plain.lanes
        return min(max(vectors // _ENOUGH_PANELS, 2), MAX_PANEL_WIDTH)

    def _windows(self, plain: LoopSchedule) -> Iterator[LoopSchedule]:
        """Yield tiles of neighbouring windows of a depthwise filter, with all the taps that they
        share.
        """
        fused, along = self.fused, plain.vectorize
        for row, tap in self._slides(along) if fused.is_contraction else ():
            if fused.extents[tap] == (taps := self.extents[tap]) and 1 < taps <= MAX_TAPS:
                room = self.target.vector_registers - 2 * taps
                most = min(room, self.extents[row], MAX_UNROLLED_WINDOWS_SIZE // taps)
                for rows in range(max(2, most // 2), most + 1):
                    yield self._unrolled(plain, {row: rows, tap: taps})

    def _slides(self, along: int) -> Iterator[tuple[int, int]]:
        """Yield each parallel loop and reduction that index one axis of an input of vectors."""
        images = (each for each in self.fused.inputs if along in each.loops)
        for axis in (axis for each in images for axis in each.indexing.results):
            loops = sorted(axis.dims)
            summed = [loop in self.fused.reductions for loop in loops]
            if summed == [False, True] and along not in loops and axis.stride(loops[1]) == 1:
                yield loops[0], loops[1]

    def _distinct(self, operand: Operand, counts: Sequence[int]) -> int:
        """Return how many of an operand's vectors or elements one iteration reads."""
        total = math.prod(counts[loop] for loop in operand.loops)
        if all(counts[loop] == 1 for loop in self.fused.reductions):
            return total
        axes = (axis for axis in operand.indexing.results if len(axis.dims) > 1)
        for axis in axes:
            steps = [(counts[loop], abs(axis.stride(loop) or 1)) for loop in axis.dims]
            apart = math.prod(count for count, _ in steps)
            total = total * min(apart, 1 + sum((n - 1) * step for n, step in steps)) // apart
        return total

    def _rows(self, along: int, across: Sequence[int], tallest: int) -> Iterator[dict[int, int]]:
        """Yield counts of rows along one loop or, where that is as short as a small image is wide,
        along two.
        """
        tallest = min(tallest, MAX_ROWS)
        for loop in reversed(across):
            most = min(tallest, self.extents[loop])
            yield from ({loop: rows} for rows in range(max(2, most // 2), most + 1))
        streamed = [each.loops for each in self.fused.inputs if along in each.loops]
        reusing = [loop for loop in across if not any(loop in loops for loops in streamed)]
        for outer, inner in itertools.pairwise(reusing):
            if (rows := min(tallest // self.extents[inner], self.extents[outer])) > 1:
                yield {outer: rows, inner: self.extents[inner]}

    def _masks(self, plain: LoopSchedule, vectors: int) -> int:
        """Return how many vector registers a tile's masks take while it sums."""
        along, step = plain.vectorize, plain.lanes * vectors
        varying = {n for n, each in enumerate(self.fused.inputs) if along in each.loops}
        is_padded = along in self.fused.parallels and varying.issubset(self.free)
        if self.target.vector_bits >= WIDE_BITS or is_padded or self.extents[along] % step == 0:
            return 0
        return vectors if self.extents[along] > step else 1

    def _dot_products(self, plain: LoopSchedule, across: Sequence[int]) -> Iterator[LoopSchedule]:
        """Yield tiles with vectors along the reduction, and some rows of each operand."""
        for first, second in itertools.combinations(across, 2):
            for rows in range(2, min(MAX_VECTORS // 2, self.extents[first]) + 1):
                columns = min((self.target.vector_registers - 1) // rows - 1, MAX_VECTORS // 2)
                yield self._unrolled(plain, {first: rows, second: columns})

    def _squares(self, plain: LoopSchedule) -> Iterator[LoopSchedule]:
        """Yield tiles of as many rows as lanes, where that lets an input be transposed in
        registers.
        """
        if self._work > MAX_TRANSPOSING_BODY_SIZE:
            return
        inputs = range(len(self.fused.inputs))
        gathered = [
            n for n in inputs if self._stride(n, plain.vectorize, plain.lanes) not in (0, 1)
        ]
        for loop, extent in enumerate(self.extents):
            helps = any(self._stride(number, loop, plain.lanes) == 1 for number in gathered)
            if loop != plain.vectorize and extent % plain.lanes == 0 and helps:
                yield self._unrolled(plain, {loop: plain.lanes})

    def _unrolled(self, schedule: LoopSchedule, counts: Mapping[int, int]) -> LoopSchedule:
        unroll = tuple([counts.get(loop, 1) for loop in range(len(self.extents))])
        return LoopSchedule(unroll, schedule.vectorize, schedule.lanes, schedule.pack)

    def _worth_packing(self, schedule: LoopSchedule) -> tuple[int, ...]:
        if schedule.vectorize in self.fused.reductions:
            return ()
        return tuple(
            number
            for number, each in enumerate(self.fused.inputs)
            if (stride := self._stride(number, schedule.vectorize, schedule.lanes)) != 0
            and (stride != 1 or self._evicts_itself(number, schedule))
            and each.loops.intersection(self.fused.reductions)
            and self._uses(number) >= MIN_ROWS_TO_PACK
        )

    def _reading(self, number: int, schedule: LoopSchedule, counts: Sequence[int]) -> float:
        loops = self.fused.inputs[number].loops
        distinct = self._distinct(self.fused.inputs[number], counts)
        stride = self._stride(number, schedule.vectorize, schedule.lanes)
        if number in schedule.pack or (stride in (0, 1) and not self.fused.is_contraction):
            return distinct * _ISSUE
        is_tall = any(
            counts[x] > _CACHE_WAYS and self._aliases(number, x, 2 * _ALIASING_BYTES) for x in loops
        )
        if is_tall or self._evicts_itself(number, schedule):
            return distinct * _EVICTED_VECTOR
        if stride in (0, 1):
            cycles = _STREAMED_VECTOR if stride else _STREAMED_SCALAR
            is_light = self.target.vector_bits < WIDE_BITS and (number in self.free or not stride)
            return distinct * cycles * (_NARROW_SHARE if is_light else 1)
        if stride == 2 and self.fused.inputs[number].tensor.tensor.is_static:
            return distinct * 4 * _ISSUE
        if any(
            counts[x] == schedule.lanes and self._stride(number, x, schedule.lanes) == 1
            for x in loops
        ):
            return distinct * _TRANSPOSED_VECTOR
        return distinct * schedule.lanes * _GATHERED_LANE

    def _evicts_itself(self, number: int, schedule: LoopSchedule) -> bool:
        """Return whether a column of an input's vectors is gone from the caches when it is next
        read.
        """
        fused, along = self.fused, schedule.vectorize
        if not fused.is_contraction or along not in fused.parallels or number in self.free:
            return False
        loop = fused.reductions[-1]
        return (
            self.extents[loop] > _ALIASING_ROWS
            and self._stride(number, along, schedule.lanes) == 1
            and self._aliases(number, loop)
            and self._uses(number) > 2 * MAX_ROWS
        )

    def _uses(self, number: int) -> int:
        """Return how many results each element of an input goes into."""
        loops = self.fused.inputs[number].loops
        return math.prod(self.extents[x] for x in self.fused.parallels if x not in loops)

    def _aliases(self, number: int, loop: int, period: int = _ALIASING_BYTES) -> bool:
        size = element_of(self.fused.inputs[number].tensor.type).bytes
        return (self._stride(number, loop, self._lanes) or 1) * size % period == 0

    def _passes(self, schedule: LoopSchedule) -> int:
        """Return the number of passes over the result.

        It is read and written again for each block of what is packed.
        """
        if not schedule.pack:
            return 1
        depth = math.prod(self.extents[loop] for loop in self.fused.reductions)
        size = element_of(self.fused.inputs[schedule.pack[0]].tensor.type).bytes
        blocks = -(
            -depth * schedule.step(schedule.vectorize) * size // (self.target.max_stack_bytes // 2)
        )
        return 2 * blocks + 1 if blocks > 1 else 1

    def _packing(self, number: int, schedule: LoopSchedule) -> float:
        """Return the cycles of packing an input, which each tile does for itself."""
        loops, lanes = self.fused.inputs[number].loops, schedule.lanes
        vectors = math.prod(self.extents[loop] for loop in loops) / lanes
        runs = (x for x in loops if self._stride(number, x, lanes) == 1)
        transposes = any(self.extents[loop] % lanes == 0 for loop in runs)
        each = _TRANSPOSED_VECTOR * 2 if transposes else lanes * _GATHERED_LANE
        each = _EVICTED_VECTOR if self._evicts_itself(number, schedule) else each
        return vectors * each * -(-self._uses(number) // _ROWS_IN_A_TILE)

    def _extracting(self, schedule: LoopSchedule) -> float:
        """Return the cycles of one point's `tensor.extract` ops.

        A computed position is taken to be next to its neighbour's along the last axis.
        """
        gathered = sum(schedule.vectorize in loops for loops in self._extracts)
        return (
            len(self._extracts) - gathered
        ) * _ISSUE + gathered * schedule.lanes * _GATHERED_LANE

    def _writing(self, result: Operand, schedule: LoopSchedule, is_reduced: bool) -> float:
        if is_reduced and schedule.vectorize in self.fused.reductions:
            return _ACROSS_LANES
        if schedule.lanes == 1 or result.stride(schedule.vectorize, schedule.lanes) == 1:
            return 1
        is_temporary = not writes_of(result.tensor)
        return _TRANSPOSED_VECTOR * 2 if is_temporary else schedule.lanes * _SCATTERED_LANE

    def _stride(self, number: int, loop: int, lanes: int) -> int | None:
        key = number, loop, lanes
        if key not in self._strides:
            self._strides[key] = self._find_stride(*key)
        return self._strides[key]

    def _find_stride(self, number: int, loop: int, lanes: int) -> int | None:
        operand = self.fused.inputs[number]
        if number in self.free and (
            loop in self.fused.parallels or loop == self.fused.reductions[-1]
        ):
            return int(loop in operand.loops)
        return operand.stride(loop, lanes, (self.layouts or {}).get(operand.tensor))

    @property
    def _latency(self) -> int:
        """The cycles that an iteration waits for the accumulators of the one before."""
        return _LATENCY if self.fused.reduced else 0

    @cached_property
    def _lanes(self) -> int:
        is_wide = any(element_of(each.argument.type) is F64 for each in self.fused.operands)
        return self.target.vector_bits // (64 if is_wide else 32)

    @cached_property
    def _work(self) -> int:
        """How many ops a point takes."""
        if self.fused.is_contraction:
            return 1
        ops = self.fused.op.walk()[:-1]
        return max(1, sum(_FUNCTION_OPS if op.op_name.startswith("math.") else 1 for op in ops))

    @cached_property
    def _extracts(self) -> list[set[int]]:
        """For each `tensor.extract`, the loops that move it along any axis but the last."""
        op = self.fused.op
        return [loops_behind(op, _outer_indices(each)) for each in op.walk(tensor.Extract)]


def _outer_indices(extract: tensor.Extract) -> list[Value]:
    sizes = extract.source.tensor.shape
    return [index for index, size in zip(extract.indices, sizes) if size != 1][:-1]
