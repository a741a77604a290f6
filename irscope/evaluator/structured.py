"""`linalg.generic`: each operand is seen with an axis for each loop, and the body runs once."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from irscope.compiler.cleanup.evaluation import value_of
from irscope.evaluator.frame import Frame, OutOfBounds, rule
from irscope.evaluator.reductions import Reduction, reduce_term, reductions_of
from irscope.ir.affine import AffineMap
from irscope.ir.dialects import linalg
from irscope.ir.elements import Array

MAX_POINTS = 1 << 24
"""A larger generic op is run in parts, unless it is a contraction, which holds no products."""


@rule(linalg.Index)
def _index(frame: Frame, op: linalg.Index) -> Array:
    return frame.position[op.loop]


@rule(linalg.Generic)
def _generic(frame: Frame, op: linalg.Generic, *operands: Array) -> list[Array]:
    extents = [frame.values[value].shape[axis] for value, axis in op.loop_sources()]
    results = [np.array(start, order="C") for start in operands[len(op.inputs) :]]
    if 0 in extents:
        return results
    space = _IterationSpace(
        replace(frame, is_host=False), op, [*operands[: len(op.inputs)], *results]
    )
    loops = [range(extent) for extent in extents]
    if space.reductions is None:
        space.in_order(loops)
    else:
        for part in _parts(loops, space.is_contraction):
            space.at_once(part, space.reductions)
    return results


def _parts(loops: list[range], is_contraction: bool) -> list[list[range]]:
    points = math.prod(map(len, loops))
    if is_contraction or points <= MAX_POINTS:
        return [loops]
    cut = max(range(len(loops)), key=lambda loop: len(loops[loop]))
    step = max(1, len(loops[cut]) * MAX_POINTS // points)
    pieces = (loops[cut][at : at + step] for at in range(0, len(loops[cut]), step))
    return [[*loops[:cut], piece, *loops[cut + 1 :]] for piece in pieces]


class _IterationSpace:
    def __init__(self, frame: Frame, op: linalg.Generic, operands: list[Array]) -> None:
        self.frame, self.op, self.operands = frame, op, operands
        self.outputs = range(len(op.inputs), len(operands))
        every = frozenset(range(op.loop_count))
        self.reduced = [sorted(every - op.maps[number].dims) for number in self.outputs]
        self.reductions = reductions_of(op, self.reduced)
        self.is_contraction = self.reductions is not None and all(
            each and each.product for each in self.reductions
        )

    def at_once(self, loops: list[range], plans: Sequence[Reduction | None]) -> None:
        frame, body = self._at(loops), self.op.body
        frame.values.update(zip(body.arguments, self._views(frame)))
        left_out = {op for plan in plans if plan for op in plan.ops}
        frame.execute(op for op in body.ops[:-1] if op not in left_out)
        extents = [len(loop) for loop in loops]
        made = [
            reduce_term(frame, plan, extents, reduced) if plan else frame.values[end]
            for plan, reduced, end in zip(plans, self.reduced, body.terminator.operands)
        ]
        self._store_all(frame, made)

    def in_order(self, loops: list[range]) -> None:
        """Run one reduction step at a time, for a body that uses its accumulators in any way."""
        reduced = sorted({loop for each in self.reduced for loop in each})
        whole = self._at(loops)
        views = self._views(whole)
        for point in itertools.product(*(loops[loop] for loop in reduced)):
            window = [slice(None)] * len(loops)
            for loop, at in zip(reduced, point):
                window[loop] = slice(at, at + 1)
            frame = replace(whole, position=[_part(each, window) for each in whole.position])
            given = [_part(view, window) for view in views[: self.outputs.start]]
            given += [self._view(frame, number) for number in self.outputs]
            self._store_all(frame, frame.run(self.op.body, given))

    def _at(self, loops: list[range]) -> Frame:
        position = np.ix_(*(np.arange(loop.start, loop.stop) for loop in loops))
        return replace(self.frame, position=position)

    def _views(self, frame: Frame) -> list[Array]:
        arguments = self.op.body.arguments
        unused = np.zeros(())
        return [self._view(frame, each.index) if each.users else unused for each in arguments]

    def _view(self, frame: Frame, number: int) -> Array:
        source, indexing = self.operands[number], self.op.maps[number]
        if (view := self._picked(frame, source, indexing)) is not None:
            return view
        indices = [value_of(axis, frame.position) for axis in indexing.results]
        return np.asarray(source[frame.checked(self.op, indices, source.shape)])

    def _store_all(self, frame: Frame, made: list[Array]) -> None:
        """Store the results. One may be a view of another output, so all are copied first."""
        if len(made) > 1:
            made = [np.array(each) for each in made]
        for number, each in zip(self.outputs, made):
            self._store(frame, number, each)

    def _store(self, frame: Frame, number: int, made: Array) -> None:
        target, indexing = self.operands[number], self.op.maps[number]
        if (view := self._picked(frame, target, indexing)) is not None:
            view[...] = made
        else:
            indices = [value_of(axis, frame.position) for axis in indexing.results]
            *position, made = np.broadcast_arrays(
                *frame.checked(self.op, indices, target.shape), made
            )
            target[tuple(position)] = made

    def _picked(self, frame: Frame, source: Array, indexing: AffineMap) -> Array | None:
        """Return a view of an operand if each of its axes is one loop, or else None."""
        if (picked := indexing.picked) is None:
            return None
        window: list[Any] = []
        for axis, loop in enumerate(picked):
            counter, size = frame.position[loop], source.shape[axis]
            if (last := int(counter.flat[-1])) >= size:
                raise OutOfBounds(self.op, last, axis, source.shape)
            window.append(slice(int(counter.flat[0]), last + 1))
        ordered = np.asarray(source)[*window, ...].transpose(np.argsort(picked).astype(int))
        return np.expand_dims(ordered, [n for n in range(indexing.dim_count) if n not in picked])


def _part(array: Array, window: Sequence[slice]) -> Array:
    if not array.ndim:
        return array
    return array[
        tuple(part if size > 1 else slice(None) for part, size in zip(window, array.shape))
    ]
