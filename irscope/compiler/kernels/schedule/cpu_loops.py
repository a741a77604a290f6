"""Chooses how a CPU thread goes through one stage, by estimating the cycles of each way."""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from irscope.compiler.generics.kinds import loops_behind
from irscope.compiler.kernels.attributes import Nest
from irscope.compiler.kernels.emit.body import runs_in_lanes
from irscope.compiler.kernels.emit.cpu.pairs import widenings
from irscope.compiler.kernels.emit.reductions import can_split
from irscope.compiler.kernels.structure import Operand, Stage, writes_of
from irscope.ir.core import Value
from irscope.ir.dialects import tensor
from irscope.ir.types import F64, element_of
from irscope.targets import Target

# In cycles, for the processors of the last ten years.
_ISSUE = 0.5
"""Of one arithmetic op, and of one load."""
_STREAMED_SCALAR, _STREAMED_VECTOR = 0.75, 1.5
"""A contraction's factors seldom fit in the first cache."""
_NARROW_SHARE = 2 / 3
"""Of that, with narrower vectors, for what is read in order: the second cache then keeps up."""
WIDE_BITS = 512
"""Processors with these also have registers for masks. Elsewhere a mask takes a vector's."""
_LATENCY = 5
"""One more than it is, since a loop with just enough totals to hide it still stalls."""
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


class NestPlanner(Struct, frozen=True, dict=True):
    stage: Stage
    target: Target
    extents: Sequence[int]
    free: Collection[int] = ()
    """The inputs that are constant, and so can be laid out to suit."""
    layouts: Mapping[Value, Sequence[int]] | None = None
    """Of the temporaries that it reads."""
    _strides: dict[tuple[int, int, int], int | None] = {}

    def best(self) -> Nest:
        best, fewest = Nest(), math.inf
        for nest in self._candidates():
            if self._least_cycles(nest) < fewest and (cycles := self.cycles(nest)) < fewest:
                best, fewest = nest, cycles
        return self._in_pairs(best)

    def interleaved(self, nest: Nest) -> Nest:
        """A function such as `erf` is one long chain, of which few fit in a processor's window.

        LLVM splits a vector that is too wide into several, whose instructions then alternate.
        """
        stage, along = self.stage, nest.vectorize
        if nest.lanes != self._lanes or not _FUNCTION_OPS <= self._work <= MAX_UNROLLED_BODY_SIZE:
            return nest
        if self._extracts or nest.overlap:
            return nest
        strides = {self._stride(number, along, nest.lanes) for number in range(len(stage.inputs))}
        strides |= {each.stride(along, nest.lanes) for each in stage.results}
        if not strides <= {0, 1} or not isinstance(whole := stage.extents[along], int):
            return nest
        for ways in 4, 3, 2:
            if whole % (ways * nest.lanes) == self.extents[along] % (ways * nest.lanes) == 0:
                return Nest(vectorize=along, lanes=ways * nest.lanes)
        return nest

    def _in_pairs(self, nest: Nest) -> Nest:
        stage = self.stage
        if (
            not self._may_pair
            or nest.lanes < MIN_PAIRED_LANES
            or nest.vectorize in stage.reductions
        ):
            return nest
        if any(nest.step(loop) > 1 for loop in stage.reductions):
            return nest
        paired = self._unrolled(nest, dict(enumerate(nest.unroll)) | {stage.reductions[-1]: 2})
        return replace(nest, unroll=paired.unroll, pairs=True)

    @cached_property
    def _may_pair(self) -> bool:
        if self.target.machine != "x86_64" or widenings(self.stage) is None:
            return False
        depth = self.stage.extents[self.stage.reductions[-1]]
        return isinstance(depth, int) and depth > 0 and depth % 2 == 0

    def _least_cycles(self, nest: Nest) -> float:
        """Of its arithmetic alone, which is quick to tell and rules out most candidates."""
        trips, points = 1, math.prod(nest.unroll)
        for loop, extent in enumerate(self.extents):
            step = nest.step(loop)
            trips *= extent // step if nest.peel and loop == nest.vectorize else -(-extent // step)
        return trips * max(points * self._work * _ISSUE, _LATENCY * bool(self.stage.reduced))

    def cycles(self, nest: Nest) -> float:
        packing = sum(self._packing(number, nest) for number in nest.pack)
        if not nest.peel:
            return self._looping(nest, self.extents) + packing
        along, even, rest = nest.vectorize, list(self.extents), list(self.extents)
        rest[along] %= nest.step(along)
        even[along] -= rest[along]
        tail = self._unrolled(nest, dict(enumerate(nest.unroll)) | {along: 1})
        return self._looping(nest, even) + self._looping(tail, rest) + packing

    def _looping(self, nest: Nest, extents: Sequence[int]) -> float:
        stage = self.stage
        trips = [-(-extent // nest.step(loop)) for loop, extent in enumerate(extents)]
        counts = nest.unroll or (1,) * len(extents)
        loads = sum(self._reading(number, nest, counts) for number in range(len(stage.inputs)))
        arithmetic = math.prod(counts) * self._work * _ISSUE
        loads += math.prod(counts) * self._extracting(nest)
        iteration = max(arithmetic, loads, _LATENCY * bool(stage.reduced)) + (loads + _LOOP) / 8
        total = math.prod(trips) * iteration
        along = nest.vectorize
        is_ragged = stage.is_contraction and nest.lanes > 1 and extents[along] % nest.step(along)
        masking = _MASKED_STORE if is_ragged and self.target.vector_bits < WIDE_BITS else 0
        for number, result in enumerate(stage.results):
            stored = math.prod(trips[loop] * counts[loop] for loop in result.loops)
            each = self._writing(result, nest, number in stage.reduced)
            total += stored * max(each, masking) * self._passes(nest)
        return total

    def _candidates(self) -> Iterator[Nest]:
        stage = self.stage
        yield Nest()
        if not runs_in_lanes(stage.op.body):
            return
        splits = stage.combiners is not None and all(map(can_split, stage.combiners))
        for loop, extent in enumerate(self.extents):
            if extent > 1 and (splits or loop not in stage.reductions):
                lanes = min(self._lanes, 1 << (extent - 1).bit_length())
                nest = Nest(vectorize=loop, lanes=lanes)
                yield nest
                yield from self._register_tiles(nest) if stage.reduced else self._squares(nest)

    def _register_tiles(self, plain: Nest) -> Iterator[Nest]:
        """Some vectors along one loop, by some rows along another."""
        stage, along = self.stage, plain.vectorize
        most = MAX_UNROLLED_BODY_SIZE // self._work
        if not stage.is_contraction:
            most = min(most, MAX_VECTORS // 2)
        across = [x for x in stage.parallels if x != along and self.extents[x] > 1]
        if stage.is_contraction and along in stage.reductions:
            yield from self._dot_products(plain, across)
        if along in stage.parallels:
            yield from self._windows(plain)
        widest = min(self._widest(plain), most, -(-self.extents[along] // plain.lanes))
        pack = self._worth_packing(plain)
        for vectors in range(1, widest + 1):
            yield self._unrolled(plain, {along: vectors})
            if not stage.is_contraction:
                continue
            masks, step = self._masks(plain, vectors), plain.lanes * vectors
            # Besides the totals, registers hold one row of vectors and one broadcast element.
            room = self.target.vector_registers - vectors - 1 - self._may_pair
            for rows in self._rows(along, across, min(most, room) // vectors):
                nest = self._unrolled(plain, {along: vectors} | rows)
                variants = [nest, replace(nest, pack=pack)] if pack else [nest]
                if math.prod(nest.unroll) + masks <= room:
                    yield from variants
                # The tail has one vector, its mask and the broadcast element besides.
                fits = math.prod(rows.values()) + 3 <= self.target.vector_registers
                if masks and fits and along in stage.parallels and self.extents[along] > step:
                    yield from (replace(each, peel=True) for each in variants)

    def _widest(self, plain: Nest) -> int:
        """In vectors. Threads share the panels of weights, and with few rows nothing else."""
        steps = math.prod(self.extents)
        if not self.free or steps <= _SHARED_STEPS:
            return MAX_VECTORS
        rows = min(map(self._uses, self.free))
        if rows > _ROWS_IN_A_TILE or steps <= _SHARED_STEPS * rows:
            return MAX_PANEL_WIDTH
        vectors = self.extents[plain.vectorize] // plain.lanes
        return min(max(vectors // _ENOUGH_PANELS, 2), MAX_PANEL_WIDTH)

    def _windows(self, plain: Nest) -> Iterator[Nest]:
        """Neighbouring windows of a depthwise filter, with all the taps that they share."""
        stage, along = self.stage, plain.vectorize
        for row, tap in self._slides(along) if stage.is_contraction else ():
            if stage.extents[tap] == (taps := self.extents[tap]) and 1 < taps <= MAX_TAPS:
                room = self.target.vector_registers - 2 * taps
                most = min(room, self.extents[row], MAX_UNROLLED_WINDOWS_SIZE // taps)
                for rows in range(max(2, most // 2), most + 1):
                    yield self._unrolled(plain, {row: rows, tap: taps})

    def _slides(self, along: int) -> Iterator[tuple[int, int]]:
        """Each parallel loop and reduction that index one axis of an input of vectors."""
        images = (each for each in self.stage.inputs if along in each.loops)
        for axis in (axis for each in images for axis in each.indexing.results):
            loops = sorted(axis.dims)
            summed = [loop in self.stage.reductions for loop in loops]
            if summed == [False, True] and along not in loops and axis.stride(loops[1]) == 1:
                yield loops[0], loops[1]

    def _distinct(self, operand: Operand, counts: Sequence[int]) -> int:
        """How many of its vectors or elements one iteration reads."""
        total = math.prod(counts[loop] for loop in operand.loops)
        if all(counts[loop] == 1 for loop in self.stage.reductions):
            return total
        axes = (axis for axis in operand.indexing.results if len(axis.dims) > 1)
        for axis in axes:
            steps = [(counts[loop], abs(axis.stride(loop) or 1)) for loop in axis.dims]
            apart = math.prod(count for count, _ in steps)
            total = total * min(apart, 1 + sum((n - 1) * step for n, step in steps)) // apart
        return total

    def _rows(self, along: int, across: Sequence[int], tallest: int) -> Iterator[dict[int, int]]:
        """Along one loop or, where that is as short as a small image is wide, along two."""
        tallest = min(tallest, MAX_ROWS)
        for loop in reversed(across):
            most = min(tallest, self.extents[loop])
            yield from ({loop: rows} for rows in range(max(2, most // 2), most + 1))
        streamed = [each.loops for each in self.stage.inputs if along in each.loops]
        reusing = [loop for loop in across if not any(loop in loops for loops in streamed)]
        for outer, inner in itertools.pairwise(reusing):
            if (rows := min(tallest // self.extents[inner], self.extents[outer])) > 1:
                yield {outer: rows, inner: self.extents[inner]}

    def _masks(self, plain: Nest, vectors: int) -> int:
        """How many vector registers a tile's masks take while it sums."""
        along, step = plain.vectorize, plain.lanes * vectors
        varying = {n for n, each in enumerate(self.stage.inputs) if along in each.loops}
        is_padded = along in self.stage.parallels and varying.issubset(self.free)
        if self.target.vector_bits >= WIDE_BITS or is_padded or self.extents[along] % step == 0:
            return 0
        return vectors if self.extents[along] > step else 1

    def _dot_products(self, plain: Nest, across: Sequence[int]) -> Iterator[Nest]:
        """With vectors along the reduction, some rows of each factor."""
        for first, second in itertools.combinations(across, 2):
            for rows in range(2, min(MAX_VECTORS // 2, self.extents[first]) + 1):
                columns = min((self.target.vector_registers - 1) // rows - 1, MAX_VECTORS // 2)
                yield self._unrolled(plain, {first: rows, second: columns})

    def _squares(self, plain: Nest) -> Iterator[Nest]:
        """As many rows as lanes, where that lets an input be transposed in registers."""
        if self._work > MAX_TRANSPOSING_BODY_SIZE:
            return
        inputs = range(len(self.stage.inputs))
        gathered = [
            n for n in inputs if self._stride(n, plain.vectorize, plain.lanes) not in (0, 1)
        ]
        for loop, extent in enumerate(self.extents):
            helps = any(self._stride(number, loop, plain.lanes) == 1 for number in gathered)
            if loop != plain.vectorize and extent % plain.lanes == 0 and helps:
                yield self._unrolled(plain, {loop: plain.lanes})

    def _unrolled(self, nest: Nest, counts: Mapping[int, int]) -> Nest:
        unroll = tuple([counts.get(loop, 1) for loop in range(len(self.extents))])
        return Nest(unroll, nest.vectorize, nest.lanes, nest.pack)

    def _worth_packing(self, nest: Nest) -> tuple[int, ...]:
        if nest.vectorize in self.stage.reductions:
            return ()
        return tuple(
            number
            for number, each in enumerate(self.stage.inputs)
            if (stride := self._stride(number, nest.vectorize, nest.lanes)) != 0
            and (stride != 1 or self._evicts_itself(number, nest))
            and each.loops.intersection(self.stage.reductions)
            and self._uses(number) >= MIN_ROWS_TO_PACK
        )

    def _reading(self, number: int, nest: Nest, counts: Sequence[int]) -> float:
        loops = self.stage.inputs[number].loops
        distinct = self._distinct(self.stage.inputs[number], counts)
        stride = self._stride(number, nest.vectorize, nest.lanes)
        if number in nest.pack or (stride in (0, 1) and not self.stage.is_contraction):
            return distinct * _ISSUE
        is_tall = any(
            counts[x] > _CACHE_WAYS and self._aliases(number, x, 2 * _ALIASING_BYTES) for x in loops
        )
        if is_tall or self._evicts_itself(number, nest):
            return distinct * _EVICTED_VECTOR
        if stride in (0, 1):
            cycles = _STREAMED_VECTOR if stride else _STREAMED_SCALAR
            is_light = self.target.vector_bits < WIDE_BITS and (number in self.free or not stride)
            return distinct * cycles * (_NARROW_SHARE if is_light else 1)
        if stride == 2 and self.stage.inputs[number].tensor.tensor.is_static:
            return distinct * 4 * _ISSUE
        if any(counts[x] == nest.lanes and self._stride(number, x, nest.lanes) == 1 for x in loops):
            return distinct * _TRANSPOSED_VECTOR
        return distinct * nest.lanes * _GATHERED_LANE

    def _evicts_itself(self, number: int, nest: Nest) -> bool:
        """Whether a column of an input's vectors is gone from the caches when it is next read."""
        stage, along = self.stage, nest.vectorize
        if not stage.is_contraction or along not in stage.parallels or number in self.free:
            return False
        loop = stage.reductions[-1]
        return (
            self.extents[loop] > _ALIASING_ROWS
            and self._stride(number, along, nest.lanes) == 1
            and self._aliases(number, loop)
            and self._uses(number) > 2 * MAX_ROWS
        )

    def _uses(self, number: int) -> int:
        """How many results each element of an input goes into."""
        loops = self.stage.inputs[number].loops
        return math.prod(self.extents[x] for x in self.stage.parallels if x not in loops)

    def _aliases(self, number: int, loop: int, period: int = _ALIASING_BYTES) -> bool:
        size = element_of(self.stage.inputs[number].tensor.type).bytes
        return (self._stride(number, loop, self._lanes) or 1) * size % period == 0

    def _passes(self, nest: Nest) -> int:
        """Over the result. It is read and written again for each block of what is packed."""
        if not nest.pack:
            return 1
        depth = math.prod(self.extents[loop] for loop in self.stage.reductions)
        size = element_of(self.stage.inputs[nest.pack[0]].tensor.type).bytes
        blocks = -(-depth * nest.step(nest.vectorize) * size // (self.target.max_stack_bytes // 2))
        return 2 * blocks + 1 if blocks > 1 else 1

    def _packing(self, number: int, nest: Nest) -> float:
        """Each tile packs for itself."""
        loops, lanes = self.stage.inputs[number].loops, nest.lanes
        vectors = math.prod(self.extents[loop] for loop in loops) / lanes
        runs = (x for x in loops if self._stride(number, x, lanes) == 1)
        transposes = any(self.extents[loop] % lanes == 0 for loop in runs)
        each = _TRANSPOSED_VECTOR * 2 if transposes else lanes * _GATHERED_LANE
        each = _EVICTED_VECTOR if self._evicts_itself(number, nest) else each
        return vectors * each * -(-self._uses(number) // _ROWS_IN_A_TILE)

    def _extracting(self, nest: Nest) -> float:
        """A computed position is taken to be next to its neighbour's along the last axis."""
        gathered = sum(nest.vectorize in loops for loops in self._extracts)
        return (len(self._extracts) - gathered) * _ISSUE + gathered * nest.lanes * _GATHERED_LANE

    def _writing(self, result: Operand, nest: Nest, is_reduced: bool) -> float:
        if is_reduced and nest.vectorize in self.stage.reductions:
            return _ACROSS_LANES
        if nest.lanes == 1 or result.stride(nest.vectorize, nest.lanes) == 1:
            return 1
        is_temporary = not writes_of(result.tensor)
        return _TRANSPOSED_VECTOR * 2 if is_temporary else nest.lanes * _SCATTERED_LANE

    def _stride(self, number: int, loop: int, lanes: int) -> int | None:
        key = number, loop, lanes
        if key not in self._strides:
            self._strides[key] = self._find_stride(*key)
        return self._strides[key]

    def _find_stride(self, number: int, loop: int, lanes: int) -> int | None:
        operand = self.stage.inputs[number]
        if number in self.free and (
            loop in self.stage.parallels or loop == self.stage.reductions[-1]
        ):
            return int(loop in operand.loops)
        return operand.stride(loop, lanes, (self.layouts or {}).get(operand.tensor))

    @cached_property
    def _lanes(self) -> int:
        is_wide = any(element_of(each.argument.type) is F64 for each in self.stage.operands)
        return self.target.vector_bits // (64 if is_wide else 32)

    @cached_property
    def _work(self) -> int:
        """How many ops a point takes."""
        if self.stage.is_contraction:
            return 1
        ops = self.stage.op.walk()[:-1]
        return max(1, sum(_FUNCTION_OPS if op.op_name.startswith("math.") else 1 for op in ops))

    @cached_property
    def _extracts(self) -> list[set[int]]:
        """For each, the loops that move it along any axis but the last."""
        op = self.stage.op
        return [loops_behind(op, _outer_indices(each)) for each in op.walk(tensor.Extract)]


def _outer_indices(extract: tensor.Extract) -> list[Value]:
    sizes = extract.source.tensor.shape
    return [index for index, size in zip(extract.indices, sizes) if size != 1][:-1]
