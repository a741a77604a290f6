"""Follows each NaN through one kernel, as the reference evaluates it, from the op that makes it."""

from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct

from irscope.evaluator.frame import Frame
from irscope.ir.core import Block, Op, Value
from irscope.ir.dialects import arith, flow, func, linalg, memref
from irscope.ir.elements import Array
from irscope.ir.types import I1
from irscope.triage.inspection.intervals import hides_nans, holds_floats, makes_nans

_OUTPUTS = (flow.Write, func.Return, memref.Store)


class NanSource(Struct, eq=False):
    """An op that makes NaNs from operands that have none."""

    op: Op
    first: tuple[int, ...]
    """The iteration of the loops around the op at which it made the first."""
    fed_by: Op | None
    """The op of this kernel that made the infinities among its operands."""
    nans: int = 0
    hidden_by: Op | None = None
    """The op that hid them. It is set only once the value that hid them has been stored."""
    is_written: bool = False
    """Some of its NaNs are among the kernel's outputs."""


class _Taint(NamedTuple):
    """The elements of a value that are NaN, or that were computed from a NaN."""

    elements: Array
    source: NanSource
    hider: Op | None = None


class NanTracer:
    """This is told of each op. A NaN that a mask selects away is taken to be meant."""

    def __init__(self) -> None:
        self._sources: dict[Op, NanSource] = {}
        self._taints: dict[Value, _Taint] = {}
        self._overflows: dict[Value, Op] = {}
        self.stored: list[NanSource] = []
        """The sources whose NaNs, hidden or not, reached the end of a generic op, in order."""

    def note(self, frame: Frame, op: Op, operands: list[Any], results: list[Any]) -> None:
        for value, array in zip(op.results, results):
            self._note_overflow(op, value, array, operands)
            if isinstance(op, linalg.Generic):
                taint = self._of_generic(op, value, array)
            else:
                taint = self._of_element(frame, op, operands, array)
            if taint and taint.elements.any():
                self._taints[value] = taint
                self._note_uses(value, taint)
            else:
                self._taints.pop(value, None)

    def _note_overflow(self, op: Op, value: Value, array: Any, operands: list[Any]) -> None:
        self._overflows.pop(value, None)
        if not (isinstance(array, np.ndarray) and holds_floats(value) and np.isinf(array).any()):
            return
        ends = op.body.terminator.operands if isinstance(op, linalg.Generic) else ()
        if earlier := self._overflow_among([*ends, *op.operands]):
            self._overflows[value] = earlier
        elif makes_nans(op) and all(np.isfinite(each).all() for each in operands):
            self._overflows[value] = op

    def _overflow_among(self, values: list[Value]) -> Op | None:
        return next(
            filter(None, (self._overflows.get(_whole_tensor(each)) for each in values)), None
        )

    def _taint_of(self, value: Value, array: Any) -> _Taint | None:
        """Return a value's taint. In a generic op, an element has the source of its tensor."""
        taint = self._taints.get(_whole_tensor(value))
        if taint is None or _whole_tensor(value) is value:
            return taint
        return _Taint(np.isnan(array), taint.source)

    def _of_element(self, frame: Frame, op: Op, operands: list[Any], array: Any) -> _Taint | None:
        taints = [self._taint_of(value, each) for value, each in zip(op.operands, operands)]
        if not isinstance(op, arith.Elementwise):
            moved = next(filter(None, taints), None)
            return _of_nans(op.results[0], array, moved.source) if moved else None
        if isinstance(op, arith.CmpF) and not hides_nans(op):
            return None
        live = [
            taint._replace(elements=frame.among(taint.elements & matters))
            for taint, matters in zip(taints, _relevance(op, operands, taints))
            if taint
        ]
        live = [each for each in live if each.elements.any()]
        live += self._new_nans(frame, op, operands, array)
        if not live:
            return None
        elements = np.logical_or.reduce(np.broadcast_arrays(*(each.elements for each in live)))
        hider = next((each.hider for each in live if each.hider), op if hides_nans(op) else None)
        return _Taint(np.asarray(elements), live[0].source, hider)

    def _new_nans(self, frame: Frame, op: Op, operands: list[Any], array: Any) -> list[_Taint]:
        if not (makes_nans(op) and (nans := np.isnan(array)).any()):
            return []
        for each in operands:
            nans = nans & ~np.isnan(each)
        if not (nans := frame.among(np.asarray(nans))).any():
            return []
        index = np.unravel_index(nans.argmax(), nans.shape)
        starts = [int(counter.flat[0]) for counter in frame.position] or [0] * nans.ndim
        first = tuple(start + int(offset) for start, offset in zip(starts, index))
        fed_by = self._overflow_among(list(op.operands))
        source = self._sources.setdefault(op, NanSource(op, first, fed_by))
        source.nans += int(nans.sum())
        return [_Taint(nans, source)]

    def _of_generic(self, op: linalg.Generic, value: Value, array: Array) -> _Taint | None:
        """Return a result's taint. The reference reduces at once, so it reports no combiner."""
        end = op.body.terminator.operands[value.index]
        values = [end, *(_terms(end.owner) if isinstance(end.owner, Op) else ())]
        taint = next(filter(None, (self._taints.get(_whole_tensor(each)) for each in values)), None)
        if not (holds_floats(value) and (nans := np.isnan(array)).any()):
            return None
        if taint:
            return _Taint(nans, taint.source)
        if inner := next((each for each in self.stored if op in each.op.ancestors()), None):
            return _Taint(nans, inner)
        if not (isinstance(end.owner, Op) and _is_reduction(end.owner)):
            return None
        first = tuple(map(int, np.unravel_index(nans.argmax(), nans.shape)))
        fed_by = self._overflow_among(values)
        return _Taint(nans, NanSource(end.owner, first, fed_by, int(nans.sum())))

    def _note_uses(self, value: Value, taint: _Taint) -> None:
        """Look ahead to the users that store or reduce a value, since no mask can follow those."""
        for user in _users(value):
            if _is_reduction(user) and hides_nans(user):
                taint.source.hidden_by = taint.source.hidden_by or taint.hider or user
            elif not isinstance(user, arith.Elementwise) or _is_reduction(user):
                taint.source.hidden_by = taint.source.hidden_by or taint.hider
            else:
                continue
            taint.source.is_written |= isinstance(user, _OUTPUTS) and not taint.hider
            if taint.source not in self.stored:
                self.stored.append(taint.source)


def _of_nans(value: Value, array: Any, source: NanSource) -> _Taint | None:
    is_tensor = isinstance(array, np.ndarray) and holds_floats(value)
    return _Taint(np.isnan(array), source) if is_tensor else None


def _relevance(op: Op, operands: list[Any], taints: list[_Taint | None]) -> list[Any]:
    """For each operand, return where the result depends on it."""
    if isinstance(op, arith.Select):
        return [True, operands[0], ~operands[0]]
    if isinstance(op, arith.AndI | arith.OrI) and op.result.type is I1:
        # A mask that is itself free of NaNs may settle the result alone.
        is_open = [each == isinstance(op, arith.AndI) for each in operands]
        tainted = [taint.elements if taint else False for taint in taints]
        return [is_open[1] | tainted[1], is_open[0] | tainted[0]]
    return [True] * len(operands)


def _whole_tensor(value: Value) -> Value:
    """Return the tensor of which a body's argument is an element, or else the value itself."""
    if isinstance(value.owner, Block) and isinstance(
        generic := value.owner.parent_op, linalg.Generic
    ):
        return generic.operands[value.index]
    return value


def _users(value: Value) -> list[Op]:
    """Return the ops that use a value, and for a tensor those that use its elements."""
    users = list(value.users)
    for generic in (user for user in value.users if isinstance(user, linalg.Generic)):
        elements = (each for each in generic.body.arguments if _whole_tensor(each) is value)
        users += (user for element in elements for user in element.users)
    return users


def _is_reduction(op: Op) -> bool:
    """Return whether an op combines a term with an accumulator, or multiplies for a sum."""
    generic = op.block.parent_op
    if not (isinstance(generic, linalg.Generic) and generic.reduction_loops and op.results):
        return False
    if isinstance(op, arith.MulF | arith.MulI) and all(map(_is_reduction, op.result.users)):
        return True
    accumulators = generic.body.arguments[len(generic.inputs) :]
    is_yielded = op.results[0] in generic.body.terminator.operands
    return (
        is_yielded
        and not isinstance(op, arith.Select)
        and any(v in accumulators for v in op.operands)
    )


def _terms(op: Op) -> list[Value]:
    """Return the values that a reduction combines, seen through a product."""
    if not _is_reduction(op):
        return []
    makers = (value.owner for value in op.operands if isinstance(value.owner, Op))
    return [*op.operands, *(value for maker in makers for value in _terms(maker))]
