"""Reductions that pick one of their elements, such as argmax, and so can be done in stretches."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from irscope.compiler.cleanup.evaluation import evaluate
from irscope.compiler.kernels.structure import FusedOp
from irscope.ir.core import Block, Op, Value
from irscope.ir.dialects import arith, math
from irscope.ir.elements import Array
from irscope.ir.numbers import numpy_type
from irscope.ir.types import Float, element_of

_EXTREMES = (
    *(arith.MaximumF, arith.MinimumF, arith.MaxNumF, arith.MinNumF),
    *(arith.MaxSI, arith.MinSI, arith.MaxUI, arith.MinUI),
)
_DECIDING = (arith.Comparison, arith.Select, math.IsNaN, *_EXTREMES)
_LOGICAL = (arith.AndI, arith.OrI, arith.XOrI, arith.Constant)
MAX_RESULTS = 2


class Selection(NamedTuple):
    offered: tuple[Value, ...]
    """For each result, what one step offers in place of what it holds."""
    ops: tuple[Op, ...]
    """The ops that choose, from the offered values and the results so far alone."""


@lru_cache(maxsize=4)
def selection_of(fused: FusedOp) -> Selection | None:
    """Return the op as a selection, if its own body can merge what two neighbouring stretches
    chose.
    """
    if not 0 < len(fused.reduced) == len(fused.results) <= MAX_RESULTS:
        return None
    held, yielded = [start.argument for start in fused.starts], fused.op.body.terminator.operands
    offered = []
    for old, new in zip(held, yielded):
        choices = (
            new.owner.operands[-2:] if isinstance(new.owner, (arith.Select, *_EXTREMES)) else ()
        )
        if choices.count(old) != 1:
            return None
        offered.append(choices[1] if choices[0] is old else choices[0])
    needed, ops = set(yielded), []
    for op in reversed(fused.op.body.ops[:-1]):
        if any(value in needed and value not in offered for value in op.results):
            if not (isinstance(op, _DECIDING) or (isinstance(op, _LOGICAL) and _is_flag(op))):
                return None
            needed.update(op.operands)
            ops.append(op)
    made = {*held, *offered, *(op.result for op in ops)}
    is_closed = needed <= made and all(set(value.users) <= set(ops) for value in held)
    if not is_closed or len(set(offered) - _made_from(held, fused.op.body)) < len(offered):
        return None
    selection = Selection(tuple(offered), tuple(reversed(ops)))
    return selection if _can_regroup(selection, held, yielded) else None


def _is_flag(op: Op) -> bool:
    return element_of(op.result.type).bits == 1


def _made_from(sources: Sequence[Value], body: Block) -> set[Value]:
    found = set(sources)
    for op in body.ops:
        if not found.isdisjoint((*op.operands, *op.captures())):
            found.update(op.results)
    return found


def _can_regroup(selection: Selection, held: Sequence[Value], yielded: Sequence[Value]) -> bool:
    """Return whether a selection is associative.

    It only compares, so trying every order of four values, and NaN, settles this.
    """

    def merge(old: Sequence[Array], new: Sequence[Array]) -> list[Array]:
        known = dict(zip((*held, *selection.offered), (*old, *new)))
        for op in selection.ops:
            if isinstance(op, arith.Constant):
                known[op.result] = np.array(arith.constant_of(op.result), np.bool_)
            else:
                (known[op.result],) = evaluate(op, [known[value] for value in op.operands])
        return [known[value] for value in yielded]

    def is_same(one: Sequence[Array], other: Sequence[Array]) -> bool:
        return all(((a == b) | ((a != a) & (b != b))).all() for a, b in zip(one, other))

    elements = [element_of(value.type) for value in held]
    domains = [
        (0, 1, 2, 3, np.nan) if isinstance(each, Float) else (0, 1, 2, 3) for each in elements
    ]
    states = np.array(list(itertools.product(*domains)))
    picks = np.indices((len(states),) * 4, np.int8).reshape(4, -1)
    start, x, y, z = (
        [states[pick, n].astype(numpy_type(each)) for n, each in enumerate(elements)]
        for pick in picks
    )
    first, second = merge(start, x), merge(start, y)
    is_associative = is_same(merge(first, merge(second, z)), merge(merge(first, second), z))
    return is_associative and is_same(merge(first, start), first)
