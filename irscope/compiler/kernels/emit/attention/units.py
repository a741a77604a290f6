"""The three ways that a GPU's workgroup multiplies for an attention, and who holds what in each."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from itertools import product
from typing import ClassVar, NamedTuple

from irscope.compiler.kernels.attributes import OnlineSoftmax
from irscope.compiler.kernels.emit.attention.points import apply
from irscope.compiler.kernels.emit.code import Carried
from irscope.compiler.kernels.emit.gpu import staging
from irscope.compiler.kernels.emit.gpu.matrix_units import MMA_SIZE
from irscope.compiler.kernels.emit.gpu.shared import SharedBuffer
from irscope.compiler.kernels.emit.gpu.units import named
from irscope.compiler.kernels.emit.loops import repeat
from irscope.compiler.kernels.emit.lowering import Lowering
from irscope.ir.affine import Affine, affine
from irscope.ir.core import Op, Value
from irscope.ir.dialects import arith, gpu, math, memref, nvgpu, vector
from irscope.ir.types import F32, I32, Scalar, Vector
from irscope.targets import Target

Grid = list[list[Value]]
"""A thread's scalars, by its queries and then by its keys or its columns."""

_RUN = 4
"""The f32 elements of one 16-byte access."""
_HALF = MMA_SIZE // 2


class Shape(NamedTuple):
    depth: int
    columns: int
    element: Scalar
    """What the factors of both contractions are multiplied in."""


class Unit:
    """Keys and then values pass through one shared buffer, `tile`.

    A few neighbouring threads share each query, and take turns at runs of its keys and columns.
    """

    own_queries: ClassVar[int]
    run: ClassVar[int] = _RUN

    lowering: Lowering
    memory: dict[str, Value]
    lane: Affine
    """The running thread's place among those that share its queries."""
    rows: list[Affine]
    """Its queries, within the workgroup's."""

    def __init__(self, schedule: OnlineSoftmax, shape: Shape, target: Target) -> None:
        self.queries, self.keys = schedule.tile
        self.element, self.target = shape.element, target
        self.depth = _round_up(shape.depth, MMA_SIZE if schedule.mma else _RUN)
        self.columns = _round_up(shape.columns, MMA_SIZE if schedule.mma else self.lanes * _RUN)

    @property
    def lanes(self) -> int:
        """How many threads share a query."""
        raise NotImplementedError

    @property
    def threads(self) -> int:
        return self.queries // self.own_queries * self.lanes

    def buffers(self) -> dict[str, SharedBuffer]:
        rows = max(self.keys, self.queries)  # the queries pass through it on their way to registers
        return {"tile": _padded(self.element, rows, max(self.depth, self.columns))}

    def start(self, lowering: Lowering) -> None:
        self.lowering, self.code = lowering, lowering.code
        self.memory = {name: each.allocate(self.code) for name, each in self.buffers().items()}
        self.lane = named(lowering, lowering.thread() % self.lanes)
        self.rows = self._rows(lowering.thread())

    def _rows(self, thread: Affine) -> list[Affine]:
        raise NotImplementedError

    def places(self, count: int) -> list[Affine]:
        """Return the thread's own among `count` keys or columns."""
        starts = range(0, count, self.lanes * self.run)
        return [self.lane * self.run + start + n for start in starts for n in range(self.run)]

    @property
    def key_places(self) -> list[Affine]:
        return self.places(self.keys)

    def take_queries(self) -> None:
        """Read what is needed of the queries, which are now in shared memory."""

    def multiply_keys(self) -> Grid:
        raise NotImplementedError

    def merge(self, values: Sequence[Value], combiner: type[Op]) -> list[Value]:
        """Combine a value for each query among the threads that share it.

        Afterwards, no thread is still reading the tile. A barrier must come before the next call.
        """
        buffer = self.memory["merged"]
        for row, value in zip(self.rows, values):
            self.code.create(memref.Store, value, buffer, self._at(row, self.lane))
        self.code.create(gpu.Barrier)
        step = min(self.lanes, _RUN)
        parts = (
            [x for lane in range(0, self.lanes, step) for x in self._load(buffer, row, lane, step)]
            for row in self.rows
        )
        return [reduce(lambda a, b: self.code(combiner, a, b), each) for each in parts]

    def offer_powers(self, powers: Grid) -> None:
        """Take the left factor of `multiply_values`. A barrier comes between the two."""
        raise NotImplementedError

    def multiply_values(self, sums: Grid) -> Grid:
        raise NotImplementedError

    def _at(self, *place: Affine | int) -> list[Value]:
        return [self.lowering.indices.scalar(affine(index)) for index in place]

    def _load(self, buffer: Value, row: Affine, column: Affine | int, count: int) -> list[Value]:
        run = staging.load(self.lowering, buffer, self._at(row, column), count)
        return [self.code(vector.Extract, run, static_position=(n,)) for n in range(count)]

    def _load_own(self, buffer: Value, row: Affine, count: int) -> list[Value]:
        starts = self.places(count)[::_RUN]
        return [value for start in starts for value in self._load(buffer, row, start, _RUN)]

    def _rounded(self, values: Sequence[Value]) -> Value:
        wide = self.code(vector.FromElements, list(values), type=Vector((len(values),), F32))
        return self.code(arith.TruncF, wide, type=Vector((len(values),), self.element))


class RegisterTiles(Unit):
    """Each thread multiplies and adds for four queries."""

    own_queries = 4

    @property
    def lanes(self) -> int:
        return 8

    def buffers(self) -> dict[str, SharedBuffer]:
        return {
            "tile": _padded(F32, self.keys, max(self.depth, self.columns)),
            "queries": _padded(F32, self.queries, self.depth),
            "powers": _padded(F32, self.queries, self.keys),
            "merged": SharedBuffer(F32, self.queries, self.lanes),
        }

    def _rows(self, thread: Affine) -> list[Affine]:
        first = named(self.lowering, thread // self.lanes)
        return [first + row for row in range(0, self.queries, self.queries // self.own_queries)]

    @property
    def key_places(self) -> list[Affine]:
        """Neighbouring threads read neighbouring keys, which start in different banks."""
        return [self.lane + first for first in range(0, self.keys, self.lanes)]

    def multiply_keys(self) -> Grid:
        def step(number: Affine, carried: Carried) -> Carried:
            queries, keys = (
                [self._load(self.memory[name], row, number * _RUN, _RUN) for row in rows]
                for name, rows in (("queries", self.rows), ("tile", self.key_places))
            )
            return [self._dot(a, b, x) for (a, b), x in zip(product(queries, keys), carried)]

        zeros = [self.code.constant(0.0, F32)] * (self.own_queries * len(self.key_places))
        products = repeat(self.lowering.indices, affine(self.depth // _RUN), zeros, step)
        return as_grid(products, self.own_queries)

    def offer_powers(self, powers: Grid) -> None:
        for row, values in zip(self.rows, powers):
            for key, value in zip(self.key_places, values):
                self.code.create(memref.Store, value, self.memory["powers"], self._at(row, key))

    def multiply_values(self, sums: Grid) -> Grid:
        def step(number: Affine, carried: Carried) -> Carried:
            first, tile = number * _RUN, self.memory["tile"]
            powers = [self._load(self.memory["powers"], row, first, _RUN) for row in self.rows]
            columns = zip(*(self._load_own(tile, first + n, self.columns) for n in range(_RUN)))
            return [self._dot(a, b, x) for (a, b), x in zip(product(powers, columns), carried)]

        mixed = repeat(self.lowering.indices, affine(self.keys // _RUN), flattened(sums), step)
        return as_grid(mixed, self.own_queries)

    def _dot(self, left: Sequence[Value], right: Sequence[Value], total: Value) -> Value:
        for factors in zip(left, right):
            total = apply(self.code, math.Fma, *factors, total)
        return total


class WarpMatrices(Unit):
    """CUDA's `mma.sync` leaves the scores in the very registers that it wants the powers in."""

    own_queries = 2
    run = 2

    @property
    def lanes(self) -> int:
        return 4

    def _rows(self, thread: Affine) -> list[Affine]:
        first = named(self.lowering, thread // 32 * MMA_SIZE + thread % 32 // self.lanes)
        return [first, first + _HALF]

    def take_queries(self) -> None:
        top = named(self.lowering, self.lowering.thread() // 32) * MMA_SIZE
        depths = range(0, self.depth, MMA_SIZE)
        self._queries = [self._square(top, deep, down_first=True) for deep in depths]

    def multiply_keys(self) -> Grid:
        accumulators = [self.code.constant(0.0, Vector((2, 2), F32))] * (self.keys // _HALF)
        for number, query in enumerate(self._queries):
            squares = (
                self._square(affine(key), number * MMA_SIZE, down_first=False)
                for key in range(0, self.keys, MMA_SIZE)
            )
            accumulators = self._multiply(query, list(squares), accumulators)
        return self._scalars(accumulators)

    def merge(self, values: Sequence[Value], combiner: type[Op]) -> list[Value]:
        code, merged = self.code, list(values)
        for offset in 1, 2:
            where = code.constant(offset, I32), code.constant(32, I32)
            others = [code.create(gpu.Shuffle, x, *where, mode="xor").output for x in merged]
            merged = [code(combiner, *pair) for pair in zip(merged, others)]
        code.create(gpu.Barrier)
        return merged

    def offer_powers(self, powers: Grid) -> None:
        self._powers = []
        for first in range(0, len(powers[0]), 4):
            pairs = [row[at : at + 2] for at in (first, first + 2) for row in powers]
            rounded = self._rounded(flattened(pairs))
            self._powers.append(
                self.code(vector.Bitcast, rounded, type=Vector((4, 2), self.element))
            )

    def multiply_values(self, sums: Grid) -> Grid:
        type = Vector((2, 2), F32)
        accumulators = [
            self.code(vector.FromElements, [x for row in sums for x in row[at : at + 2]], type=type)
            for at in range(0, len(sums[0]), 2)
        ]
        for number, powers in enumerate(self._powers):
            squares = (
                self._square(affine(number * MMA_SIZE), column, down_first=True, transpose=True)
                for column in range(0, self.columns, MMA_SIZE)
            )
            accumulators = self._multiply(powers, list(squares), accumulators)
        return self._scalars(accumulators)

    def _square(
        self, top: Affine, left: int, *, down_first: bool, transpose: bool = False
    ) -> Value:
        """Load the four 8x8 quarters of a square of the tile, each of whose rows a thread names."""
        thread = self.lowering.thread()
        line, *quarter = (
            named(self.lowering, x) for x in (thread % 8, thread // 8 % 2, thread // 16 % 2)
        )
        down, across = quarter if down_first else quarter[::-1]
        at, type = (
            self._at(top + down * _HALF + line, across * _HALF + left),
            Vector((4, 2), self.element),
        )
        return self.code(
            nvgpu.LoadMatrices, self.memory["tile"], at, count=4, transpose=transpose, type=type
        )

    def _multiply(self, left: Value, squares: Sequence[Value], accumulators: Carried) -> Carried:
        code, half = self.code, Vector((2, 2), self.element)
        halves = (
            code(vector.Shuffle, square, square, lanes=picked, type=half)
            for square in squares
            for picked in ((0, 1), (2, 3))
        )
        return [
            code(nvgpu.MmaSync, left, right, accumulator, shape=(MMA_SIZE, _HALF, MMA_SIZE))
            for right, accumulator in zip(halves, accumulators)
        ]

    def _scalars(self, accumulators: Carried) -> Grid:
        return [
            [
                self.code(vector.Extract, x, static_position=(row, n))
                for x in accumulators
                for n in (0, 1)
            ]
            for row in (0, 1)
        ]


class CooperativeMatrices(Unit):
    """Vulkan hides which thread holds which accumulator, so products pass through shared memory."""

    own_queries = 1

    @property
    def lanes(self) -> int:
        return self.target.subgroup_size // MMA_SIZE

    def buffers(self) -> dict[str, SharedBuffer]:
        return super().buffers() | {
            "products": SharedBuffer(F32, self.queries, self.keys, _RUN),
            "powers": _padded(self.element, self.queries, self.keys),
            "merged": SharedBuffer(F32, self.queries, self.lanes),
        }

    def _rows(self, thread: Affine) -> list[Affine]:
        return [named(self.lowering, thread // self.lanes)]

    @property
    def _top(self) -> Affine:
        return named(self.lowering, self.lowering.thread() // self.target.subgroup_size) * MMA_SIZE

    def take_queries(self) -> None:
        depths = range(0, self.depth, MMA_SIZE)
        self._queries = [self._matrix("tile", self._top, deep, "AOp") for deep in depths]

    def multiply_keys(self) -> Grid:
        for key in range(0, self.keys, MMA_SIZE):
            depths = range(0, self.depth, MMA_SIZE)
            keys = [self._matrix("tile", key, deep, "BOp", transpose=True) for deep in depths]
            self._store_product(self._queries, keys, key)
        self.code.create(gpu.Barrier)
        return [self._load_own(self.memory["products"], self.rows[0], self.keys)]

    def offer_powers(self, powers: Grid) -> None:
        for first in range(0, len(powers[0]), _RUN):
            run, at = (
                powers[0][first : first + _RUN],
                self._at(self.rows[0], self.key_places[first]),
            )
            staging.store(self.lowering, self._rounded(run), self.memory["powers"], at)

    def multiply_values(self, sums: Grid) -> Grid:
        keys = range(0, self.keys, MMA_SIZE)
        powers, added = [self._matrix("powers", self._top, key, "AOp") for key in keys], []
        for first in range(0, self.columns, self.keys):
            count = min(self.keys, self.columns - first)
            if first:
                self.code.create(gpu.Barrier)
            for column in range(0, count, MMA_SIZE):
                values = [self._matrix("tile", key, first + column, "BOp") for key in keys]
                self._store_product(powers, values, column)
            self.code.create(gpu.Barrier)
            added += self._load_own(self.memory["products"], self.rows[0], count)
        return [[self.code(arith.AddF, *pair) for pair in zip(sums[0], added)]]

    def _matrix(
        self, name: str, row: Affine | int, column: int, role: str, *, transpose: bool = False
    ) -> Value:
        return self.code(
            gpu.LoadMatrix,
            self.memory[name],
            self._at(row, column),
            row_length=self.buffers()[name].row_length,
            transpose=transpose,
            type=gpu.matrix_type(MMA_SIZE, self.element, role),
        )

    def _store_product(self, left: Sequence[Value], right: Sequence[Value], column: int) -> None:
        code, type = self.code, gpu.matrix_type(MMA_SIZE, F32, "COp")
        total = code(gpu.ConstantMatrix, code.constant(0.0, F32), type=type)
        for pair in zip(left, right):
            total = code.create(gpu.MultiplyMatrices, *pair, total).result
        at, length = self._at(self._top, column), self.buffers()["products"].row_length
        code.create(gpu.StoreMatrix, total, self.memory["products"], at, row_length=length)


def unit_for(schedule: OnlineSoftmax, shape: Shape, target: Target) -> Unit:
    if not schedule.mma:
        return RegisterTiles(schedule, shape._replace(element=F32), target)
    kind = WarpMatrices if target.backend == "cuda" else CooperativeMatrices
    return kind(schedule, shape, target)


def flattened(grid: Sequence[Sequence[Value]]) -> Carried:
    return [value for row in grid for value in row]


def as_grid(values: Carried, rows: int) -> Grid:
    length = len(values) // rows
    return [values[first : first + length] for first in range(0, len(values), length)]


def _padded(element: Scalar, rows: int, columns: int) -> SharedBuffer:
    """Return a buffer whose rows are an odd number of 16-byte accesses, and so differ in banks."""
    run = 16 // element.bytes
    return SharedBuffer(element, rows, columns, 0 if columns // run % 2 else run)


def _round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple
