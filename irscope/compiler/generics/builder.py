"""Builds a `linalg.generic` from the inside: its body's loads become its operands and maps.

An op in *normal form* has its parallel loops first, and each of its results has one axis for each
of them. A result starts as `tensor.empty`, unless the op has reduction loops.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import NamedTuple

from irscope.compiler.generics.sizes import empty, reshape, same_size, size_of, underlying
from irscope.compiler.indexing import materialize
from irscope.ir.affine import Affine, AffineMap, dim
from irscope.ir.core import Block, Value
from irscope.ir.dialects import arith, linalg, tensor
from irscope.ir.dialects.tensor import Size
from irscope.ir.rewriter import Rewriter
from irscope.ir.types import INDEX, Tensor, element_of

Position = tuple[Affine, ...]


class Access(NamedTuple):
    """Where a generic op reads one of its inputs."""

    value: Value
    position: Position
    window: bool = False
    """An axis may be longer than the loop that indexes it."""

    def at(self, loops: Sequence[Affine], window: bool = False) -> Access:
        """Return the same access, with each loop replaced by an expression."""
        position = tuple([substitute(index, loops) for index in self.position])
        computed = any(index.dim is None and index.terms for index in self.position)
        return Access(self.value, position, window or self.window or computed)


def substitute(index: Affine, loops: Sequence[Affine]) -> Affine:
    return index.substitute(loops) if index.dim is None else loops[index.dim]


def accesses(op: linalg.Looping) -> list[Access]:
    windows = op.windows
    return [
        Access(value, indexing.results, number in windows)
        for number, (value, indexing) in enumerate(zip(op.inputs, op.maps))
    ]


def used_accesses(op: linalg.Generic) -> list[Access]:
    """Return the accesses that the body reads. The others only give a loop its extent."""
    return [access for access, argument in zip(accesses(op), op.body.arguments) if argument.users]


def result_position(value: Value) -> Position:
    assert isinstance(value.owner, linalg.Generic)
    return value.owner.maps[value.index - len(value.owner.results)].results


def extents_of(rw: Rewriter, op: linalg.Looping) -> list[Size]:
    return [size_of(rw, value, axis) for value, axis in op.loop_sources()]


def spans(rw: Rewriter, access: Access, axis: int, extents: Sequence[Size]) -> bool:
    """Return whether one loop runs over all of that axis."""
    loop = access.position[axis].dim
    if loop is None:
        return False
    return not access.window or same_size(size_of(rw, access.value, axis), extents[loop])


def is_splat(value: Value) -> bool:
    op = underlying(value).owner
    return isinstance(op, tensor.Splat) or (
        isinstance(op, arith.Constant) and arith.constant_of(op.output) is not None
    )


def splat_value(rw: Rewriter, value: Value) -> Value:
    """Return the scalar that each element of a splat is."""
    value = underlying(value)
    if isinstance(value.owner, tensor.Splat):
        return value.owner.value
    number = arith.constant_of(value)
    assert number is not None
    return rw.constant(number, value.tensor.element)


def copy_body(
    rw: Rewriter, op: linalg.Generic, mapping: dict[Value, Value], index: Callable[[int], Value]
) -> list[Value]:
    """Copy the body to the insertion point, and give what it yields."""
    for inner in op.body.ops[:-1]:
        if isinstance(inner, linalg.Index):
            mapping[inner.output] = index(inner.loop)
            continue
        counters = [index(each.loop) for each in inner.walk(linalg.Index)] if inner.regions else ()
        copy = rw.clone(inner, mapping)
        copy.origins = copy.origins or op.origins
        for each, counter in zip(copy.walk(linalg.Index) if counters else (), counters):
            rw.replace(each, counter)
    return [mapping.get(value, value) for value in op.body.terminator.operands]


class GenericBuilder:
    """Within `with`, the rewriter builds the body; on leaving, the op is made."""

    results: list[Value]

    def __init__(self, rw: Rewriter, extents: Sequence[Size], reductions: int = 0) -> None:
        self.rw = rw
        self.extents = extents
        self.loops = tuple([dim(loop) for loop in range(len(extents))])
        self.parallel = self.loops[: len(extents) - reductions]
        self.reductions = reductions
        self._body = Block()
        self._inputs: dict[tuple[Value, Position], Value] = {}
        self._windows: set[Value] = set()
        self._starts: dict[Value, Value] = {}
        self._outputs: list[tuple[Value, Position, Value | None]] = []
        self._counters: dict[int, Value] = {}
        self._stack = ExitStack()

    def __enter__(self) -> GenericBuilder:
        self._stack.enter_context(self.rw.inside(self._body))
        return self

    def __exit__(self, failure: object, *details: object) -> None:
        if failure is None:
            self.rw.create(linalg.Yield, [value for value, _, _ in self._outputs])
        self._stack.close()
        if failure is None:
            self.results = self._finish().results

    @property
    def result(self) -> Value:
        (only,) = self.results
        return only

    def load(self, value: Value, position: Sequence[Affine], window: bool = False) -> Value:
        if not isinstance(value.type, Tensor):
            return value
        if is_splat(value):
            with self.rw.detour():
                return splat_value(self.rw.at_start(self._body), value)
        key = value, tuple(position)
        if key not in self._inputs:
            self._inputs[key] = Value(value.type.element, self._body, 0)
            if window and not self._fits(*key):
                self._windows.add(self._inputs[key])
        return self._inputs[key]

    def read(self, access: Access) -> Value:
        return self.load(*access)

    def counter(self, loop: int) -> Value:
        if loop not in self._counters:
            with self.rw.detour():
                counter = self.rw.at_start(self._body)(linalg.Index, loop=loop, type=INDEX)
            self._counters[loop] = counter
        return self._counters[loop]

    def counters(self) -> list[Value]:
        return [self.counter(loop) for loop in range(len(self.loops))]

    def index(self, expression: Affine) -> Value:
        if expression.is_constant:
            return self.rw.constant(expression.constant)
        used = sorted(expression.dims)
        counters = [self.counter(n if n in used else used[0]) for n in range(len(self.loops))]
        return materialize(self.rw, expression, counters, unsigned=True)

    def accumulator(self, start: Value, position: Sequence[Affine] | None = None) -> Value:
        """Return what a result holds so far, which is `start` before the first step."""
        if not self.reductions:
            return self.load(start, self.parallel if position is None else position)
        argument = Value(start.tensor.element, self._body, 0)
        self._starts[argument] = start
        return argument

    def store(
        self,
        value: Value,
        position: Sequence[Affine] | None = None,
        accumulator: Value | None = None,
    ) -> None:
        """Make `value` the element of a new result."""
        where = self.parallel if position is None else tuple(position)
        self._outputs.append((value, where, accumulator if self.reductions else None))

    def _fits(self, value: Value, position: Position) -> bool:
        return all(
            index.dim is None or same_size(size_of(self.rw, value, axis), self.extents[index.dim])
            for axis, index in enumerate(position)
        )

    def _finish(self) -> linalg.Generic:
        rw, count = self.rw, len(self.loops)
        inputs = {key: argument for key, argument in self._inputs.items() if argument.users}
        sized = {
            index.dim
            for (_, position), argument in inputs.items()
            if argument not in self._windows
            for index in position
        }
        first = self._outputs[0][0].type
        if bare := [loop for loop in range(len(self.parallel), count) if loop not in sized]:
            window = empty(rw, [self.extents[loop] for loop in bare], element_of(first))
            inputs[window, tuple(map(dim, bare))] = Value(first, self._body, 0)
        arguments, outputs = list(inputs.values()), []
        for value, position, accumulator in self._outputs:
            sizes = [self.extents[index.dim or 0] for index in position]
            if accumulator is None:
                outputs.append(empty(rw, sizes, element_of(value.type)))
            else:
                outputs.append(reshape(rw, self._starts[accumulator], sizes))
            arguments.append(accumulator or Value(value.type, self._body, 0))
        self._body.arguments = arguments
        for number, argument in enumerate(arguments):
            argument.index = number
        positions = [position for _, position in inputs] + [p for _, p, _ in self._outputs]
        return rw.create(
            linalg.Generic,
            [value for value, _ in inputs],
            outputs,
            types=[value.type for value in outputs],
            regions=[self._body],
            maps=tuple([AffineMap(count, position) for position in positions]),
            iterators=("parallel",) * len(self.parallel) + ("reduction",) * self.reductions,
            windows=tuple([value.index for value in arguments if value in self._windows]),
        )


def copy(rw: Rewriter, value: Value, sizes: Sequence[Size]) -> Value:
    """Return a copy of `value`, which has these sizes, made by a generic op."""
    with GenericBuilder(rw, sizes) as generic:
        generic.store(generic.load(value, generic.loops))
    return generic.result


def sizes_along_loops(rw: Rewriter, op: linalg.Generic) -> Iterator[tuple[Value, int, Size, Size]]:
    """Yield tensor, axis, size and extent wherever a size may differ from its loop's."""
    if all(not isinstance(value.type, Tensor) or value.type.is_static for value in op.operands):
        return
    extents = extents_of(rw, op)
    for number, (value, indexing) in enumerate(zip(op.operands, op.maps)):
        for axis, index in enumerate(() if number in op.windows else indexing.results):
            if index.dim is not None:
                size = size_of(rw, value, axis)
                if not same_size(size, extents[index.dim]):
                    yield value, axis, size, extents[index.dim]
