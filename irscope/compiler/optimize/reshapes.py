"""Splits loops so that the generic ops on both sides of a reshape agree, and the reshape goes.

All the loops and axes that must stay alike are one `_Axis`. Matching the two shapes of a reshape
divides some of them into parts, and each generic op is then rebuilt with a loop for each part.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from irscope.compiler.generics.builder import accesses, extents_of, result_position, spans
from irscope.compiler.generics.kinds import is_contraction, is_view, is_widening
from irscope.compiler.generics.polynomials import (
    Dim,
    Polynomial,
    exact_quotient,
    leading_coefficient,
    product,
)
from irscope.compiler.generics.rebuilding import split_loops
from irscope.compiler.generics.sizes import as_size, divide, polynomial_of, sizes_of, underlying
from irscope.compiler.optimize.simplify import SIZES
from irscope.compiler.passes import Pass, PassRewriter
from irscope.ir.core import Block, Value
from irscope.ir.dialects import linalg
from irscope.ir.dialects.builtin import Module
from irscope.ir.dialects.tensor import Size
from irscope.ir.rewriter import Rewriter
from irscope.ir.types import INDEX


class PropagateReshapes(Pass, name="propagate-reshapes", optional=True):
    """Split loops until no reshape stands between two generic ops that could be fused."""

    def run(self, module: Module, rw: PassRewriter) -> None:
        blocks: dict[Block, list[linalg.Generic]] = {}
        for op in module.walk(linalg.Generic):
            blocks.setdefault(op.block, []).append(op)
        for generics in blocks.values():
            loops = _match_loops(rw, generics)
            for op in generics:
                _split(rw, op, [axis.leaves() for axis in loops[op]])
        if rw.changes:
            SIZES.sweep(module, rw)


class _Axis:
    def __init__(self, size: Polynomial) -> None:
        self.size = size
        self.parts: Sequence[_Axis] = ()
        """One part means that it is the same as another axis."""

    @property
    def is_dynamic(self) -> bool:
        return isinstance(self.size, Dim)

    def leaves(self) -> list[_Axis]:
        found, work = [], [self]
        while work:
            axis = work.pop()
            if len(axis.parts) == 1 and axis.parts[0].parts:
                axis.parts = axis.parts[0].parts
            if axis.parts:
                work += reversed(axis.parts)
            elif axis.size != 1:
                found.append(axis)
        return found


def _match_loops(rw: Rewriter, generics: list[linalg.Generic]) -> dict[linalg.Generic, list[_Axis]]:
    loops: dict[linalg.Generic, list[_Axis]] = {}
    for op in generics:
        extents = extents_of(rw, op)
        own = loops[op] = [_Axis(polynomial_of(extent)) for extent in extents]
        for access in accesses(op):
            source = underlying(access.value)
            producer = source.owner
            if not isinstance(producer, linalg.Generic) or producer not in loops:
                continue
            if not (is_view(producer) or is_widening(producer)) and is_contraction(op):
                continue
            made = [loops[producer][index.dim or 0] for index in result_position(source)]
            read = [_Axis(polynomial_of(size)) for size in sizes_of(rw, access.value)]
            for axis, index in enumerate(access.position):
                if spans(rw, access, axis, extents):
                    read[axis] = own[index.dim or 0]
            if source is access.value:
                for pair in zip(read, made):
                    _match(pair[:1], pair[1:])
            else:
                _match(read, made)
    return loops


def _match(first: Sequence[_Axis], second: Sequence[_Axis]) -> None:
    """Match two shapes of the same elements from the minor end, and then from the major."""
    sides = [list(first), list(second)]
    for end in (-1, 0):
        while True:
            sides = [[leaf for axis in side for leaf in axis.leaves()] for side in sides]
            if not all(sides):
                return
            one, other = sides[0][end], sides[1][end]
            if one is not other and not _join(one, other, end, [len(side) == 1 for side in sides]):
                break
            if one.leaves() == other.leaves():
                sides[0].pop(end)
                sides[1].pop(end)


def _join(one: _Axis, other: _Axis, end: int, alone: Sequence[bool]) -> bool:
    """Make them one axis, or make the smaller a part of the larger."""
    if one.size == other.size or (all(alone) and (one.is_dynamic or other.is_dynamic)):
        # Of two names for a dynamic size the reader's stays, since later reshapes compute with it.
        keeps_first = other.is_dynamic and one.size != other.size
        vague, plain = (other, one) if keeps_first else (one, other)
        vague.parts = [plain]
        return True
    for whole, part, is_alone in (one, other, alone[0]), (other, one, alone[1]):
        rest = exact_quotient(whole.size, part.size)
        if rest is None and whole.is_dynamic and not part.is_dynamic and is_alone and part.size:
            # It is as long as all that is left on the other side, so `part` divides it.
            rest = polynomial_of(Value(INDEX, Block(), 0))
        if rest is not None and leading_coefficient(rest) > 0:
            whole.parts = [_Axis(rest), part] if end else [part, _Axis(rest)]
            return True
    return False


def _split(rw: Rewriter, op: linalg.Generic, loops: list[list[_Axis]]) -> None:
    if all(len(leaves) == 1 for leaves in loops):
        return
    extents = extents_of(rw.before(op), op)
    computed = {
        loop
        for access in accesses(op)
        for axis, index in enumerate(access.position)
        if not spans(rw, access, axis, extents)
        for loop in index.dims
    }
    parts = [
        _sizes(rw, extent, [leaf.size for leaf in leaves], loop in computed)
        for loop, (extent, leaves) in enumerate(zip(extents, loops))
    ]
    if any(len(part) > 1 for part in parts):
        split_loops(rw, op, parts, range(len(parts)))


def _sizes(rw: Rewriter, extent: Size, parts: list[Polynomial], computed: bool) -> list[Size]:
    """Return the extents that a loop splits into, from values that its op is known to have."""
    static = [part for part in parts if isinstance(part, int)]
    if len(parts) < 2 or (computed and any(isinstance(part, Dim) for part in parts[1:])):
        return [extent]
    if len(static) == len(parts) - 1:
        rest = divide(rw, extent, math.prod(static))
        return [part if isinstance(part, int) else rest for part in parts]
    if product(parts) != polynomial_of(extent):
        return [extent]
    return [as_size(rw, part) for part in parts]
