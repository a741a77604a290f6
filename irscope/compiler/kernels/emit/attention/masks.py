"""Tells from a tile's corners whether a mask gives all its scores one constant, such as -inf.

Such a tile needs no products. Its keys still count, as one key with the sum of their values: a row
that is masked throughout may weigh them, and a NaN among them shows even with a weight of 0.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from itertools import islice, product
from typing import NamedTuple

from irscope.compiler.kernels.attention import Attention
from irscope.compiler.kernels.emit.fused_ops import source
from irscope.compiler.kernels.emit.loops import Point, Span
from irscope.compiler.kernels.emit.lowering import Lowering
from irscope.compiler.kernels.emit.tiles import Reader
from irscope.compiler.kernels.structure import FusedOp
from irscope.ir.affine import affine
from irscope.ir.core import Op, Value
from irscope.ir.dialects import arith, flow, linalg, math
from irscope.ir.types import F32, I1, INDEX, Float, element_of

VALUE_SCALE = 2.0**-32
"""The values of masked tiles are summed times this, so that finite ones give a finite sum."""

_MAX_CONSTANTS = 4
_GROWING = (arith.MulF, arith.DivF, arith.ExtF, arith.TruncF, math.Tanh)
"""The ops whose magnitude grows with that of their first operand."""
_FLIPPED = {"sgt": "slt", "sge": "sle", "ugt": "ult", "uge": "ule"}
_OPPOSITE = {"slt": "sle", "sle": "slt", "ult": "ule", "ule": "ult"}


class Masked(NamedTuple):
    condition: Value
    """Whether the tile is masked throughout."""
    score: Value
    """What its scores are then. It is the same for all tiles."""
    needs_bound: bool
    """The mask is added to the products, and so hides only those that are finite and small."""


class _Range(NamedTuple):
    """The least and the greatest that a signed integer is within a tile."""

    low: Value
    high: Value
    holds: Value
    """False if the integer may wrap around within the tile."""


def masked_tile(
    lowering: Lowering, attention: Attention, spans: Sequence[Span], largest: Value
) -> Masked | None:
    """Emit the test of the tile that `spans` cover; return None if no test can tell.

    No element of the tile's queries and keys may be larger in magnitude than `largest`.
    """
    scores, code = attention.scores, lowering.code
    if scores.op.walk(flow.Check):  # a skipped tile would skip its checks
        return None
    # Twice the exact bound leaves room for any rounding.
    factor = code(arith.MulF, largest, code.constant(2.0 * attention.depth, F32))
    bound = code(arith.MulF, factor, largest)
    # A product that may be infinite may be NaN too, and a soft cap would not hide that.
    bound = code(arith.AddF, bound, code(arith.SubF, bound, bound))
    products = (x.argument for x in scores.inputs if x.tensor is attention.products.op.result)
    tile = _Tile(lowering, scores, spans, dict.fromkeys(products, bound))
    constants = tile.constants(scores.op.body.terminator.operands[0])
    return next((Masked(when, score, tile.needs_bound) for score, when in constants.items()), None)


class _Tile:
    """Evaluates the scores' body for all of a tile at once. None means that nothing is known."""

    def __init__(
        self, lowering: Lowering, scores: FusedOp, spans: Sequence[Span], bounds: dict[Value, Value]
    ) -> None:
        self.lowering, self.code, self.scores, self.spans = lowering, lowering.code, scores, spans
        self.needs_bound = False
        self._bounds = bounds
        self._constants: dict[Value, dict[Value, Value]] = {}
        self._ranges: dict[Value, _Range | None] = {}
        self._truths: dict[tuple[Value, bool], Value | None] = {}
        self._true = self.code.constant(1, I1)

    def constants(self, value: Value) -> dict[Value, Value]:
        """Return each constant that a float may be throughout, with the condition that it is."""
        if value not in self._constants:
            self._constants[value] = self._find_constants(value)
        return self._constants[value]

    def _find_constants(self, value: Value) -> dict[Value, Value]:
        op, code = value.owner, self.code
        if (number := arith.constant_of(value)) is not None:
            return {code.constant(number, value.type): self._true}
        if not self.scores.op.defines(value):
            return {self.lowering.body.value(value): self._true}
        if isinstance(op, arith.Select):
            return self._chosen(op)
        if not isinstance(op, arith.Elementwise) or not _is_on_floats(op):
            return {}
        found = self._swallowing(op) if isinstance(op, arith.AddF) else {}
        choices = product(*(self.constants(each).items() for each in op.operands))
        for choice in islice(choices, _MAX_CONSTANTS):
            operands, conditions = zip(*choice)
            found[code.like(op, operands, [value.type])[0]] = reduce(code.both, conditions)
        return found

    def _swallowing(self, op: arith.AddF) -> dict[Value, Value]:
        """Return the constants that are so large that adding a product to them changes nothing."""
        code, found = self.code, {}
        for small, large in op.operands, op.operands[::-1]:
            if (bound := self._bound(small)) is None:
                continue
            for constant, condition in self.constants(large).items():
                if not _is_zero(constant):
                    ends = (code(kind, constant, bound) for kind in (arith.AddF, arith.SubF))
                    stays = (code(arith.CmpF, end, constant, predicate="oeq") for end in ends)
                    found[constant] = reduce(code.both, stays, condition)
                    self.needs_bound = True
        return found

    def _bound(self, value: Value) -> Value | None:
        """Return the largest magnitude of a scaled product. It is NaN if the product may be."""
        op = value.owner
        if not isinstance(op, _GROWING) or not self.scores.op.defines(value):
            return self._bounds.get(value)
        for number, operand in enumerate(
            op.operands if isinstance(op, arith.MulF) else op.operands[:1]
        ):
            operands = [self._fixed(each) for each in op.operands]
            operands[number] = self._bound(operand)
            known = [each for each in operands if each]
            if len(known) == len(operands):
                return self.code(math.AbsF, self.code.like(op, known, [value.type])[0])
        return None

    def _chosen(self, op: arith.Select) -> dict[Value, Value]:
        if_true, if_false = self.constants(op.if_true), self.constants(op.if_false)
        return {
            constant: condition
            for constant in if_false | if_true
            if (condition := self._selects(op, if_true.get(constant), if_false.get(constant)))
        }

    def _selects(self, op: arith.Select, first: Value | None, second: Value | None) -> Value | None:
        """Return when something holds of a choice, given when it holds of each of its arms."""
        return self._any(
            self._all(first, self.is_always(op.condition, True)),
            self._all(second, self.is_always(op.condition, False)),
            self._all(first, second),
        )

    def is_always(self, value: Value, wanted: bool) -> Value | None:
        """Return a condition under which an `i1` is `wanted` throughout the tile."""
        if (value, wanted) not in self._truths:
            self._truths[value, wanted] = self._find_truth(value, wanted)
        return self._truths[value, wanted]

    def _find_truth(self, value: Value, wanted: bool) -> Value | None:
        op = value.owner
        if (number := arith.constant_of(value)) is not None:
            return self._true if bool(number) == wanted else None
        if not self.scores.op.defines(value):
            return None
        if isinstance(op, arith.Select):
            return self._selects(op, *(self.is_always(arm, wanted) for arm in op.operands[1:]))
        if isinstance(op, arith.CmpF):
            return self._any(*self._float_comparisons(op, wanted))
        if isinstance(op, arith.AndI | arith.OrI):
            combine: Callable[..., Value | None] = self._any
            if isinstance(op, arith.AndI) == wanted:
                combine = self._all
            return combine(*(self.is_always(each, wanted) for each in op.operands))
        if isinstance(op, arith.XOrI) and arith.constant_of(op.rhs):
            return self.is_always(op.lhs, not wanted)
        return self._compared(op, wanted) if isinstance(op, arith.CmpI) else None

    def _float_comparisons(self, op: arith.CmpF, wanted: bool) -> Iterator[Value | None]:
        sides = (self.constants(side).items() for side in op.operands)
        for (left, is_left), (right, is_right) in product(*sides):
            (holds,) = self.code.like(op, [left, right], [I1])
            yield self._all(is_left, is_right, holds if wanted else self.code.negated(holds))

    def _compared(self, op: arith.CmpI, wanted: bool) -> Value | None:
        small, large = map(self.range, op.operands)
        predicate = _FLIPPED.get(op.predicate, op.predicate)
        if small is None or large is None or predicate not in _OPPOSITE:
            return None
        if (op.predicate in _FLIPPED) == wanted:
            small, large = large, small
        if not wanted:
            predicate = _OPPOSITE[predicate]
        holds = self.code(arith.CmpI, small.high, large.low, predicate=f"s{predicate[1:]}")
        if predicate.startswith("u"):
            holds = self.code.both(holds, self._at_most(self._zero(small.low), small.low))
        return self._all(holds, small.holds, large.holds)

    def range(self, value: Value) -> _Range | None:
        if value not in self._ranges:
            self._ranges[value] = self._find_range(value)
        return self._ranges[value]

    def _find_range(self, value: Value) -> _Range | None:
        op, code, indices = value.owner, self.code, self.lowering.indices
        if isinstance(op, linalg.Index):
            span = self.spans[op.loop]
            first, last = indices.scalar(span.start), indices.scalar(span.start + span.count - 1)
            return _Range(first, last, self._true)
        if (fixed := self._fixed(value)) is not None:
            return _Range(fixed, fixed, self._true)
        if not isinstance(
            op, arith.IndexCast | arith.ExtSI | arith.TruncI | arith.AddI | arith.SubI
        ):
            return None
        ranges = [found for each in op.operands if (found := self.range(each))]
        # A tile is far shorter than 2**32, so a range that wraps around ends before it starts.
        is_wide = value.type is INDEX or element_of(value.type).bits >= 32
        if len(ranges) < len(op.operands) or not is_wide:
            return None
        lows, highs = [each.low for each in ranges], [each.high for each in ranges]
        if isinstance(op, arith.SubI):
            lows[1], highs[1] = highs[1], lows[1]
        low, high = (code.like(op, ends, [value.type])[0] for ends in (lows, highs))
        holds = reduce(code.both, (each.holds for each in ranges), self._at_most(low, high))
        return _Range(low, high, holds)

    def _fixed(self, value: Value) -> Value | None:
        """Return a value that is the same throughout any tile: a constant, or a batch's offset."""
        body = self.lowering.body
        if (number := arith.constant_of(value)) is not None:
            return self.code.constant(number, value.type)
        if not self.scores.op.defines(value):
            return body.value(value)
        operand = next((each for each in self.scores.inputs if each.argument is value), None)
        if value in self._bounds:
            return None
        if operand is None or any(self.spans[loop].count != affine(1) for loop in operand.loops):
            return None
        corner = Point(tuple(span.start for span in self.spans), None)
        return Reader(self.lowering.memory, [corner]).read(source(body, operand), corner)

    def _zero(self, like: Value) -> Value:
        return self.code.constant(0, like.type)

    def _at_most(self, small: Value, large: Value) -> Value:
        return self.code(arith.CmpI, small, large, predicate="sle")

    def _all(self, *conditions: Value | None) -> Value | None:
        known = [each for each in conditions if each]
        return reduce(self.code.both, known) if len(known) == len(conditions) else None

    def _any(self, *conditions: Value | None) -> Value | None:
        known = [each for each in conditions if each]
        return reduce(lambda a, b: self.code(arith.OrI, a, b), known) if known else None


def _is_zero(value: Value) -> bool:
    while isinstance(value.owner, arith.Cast):
        value = value.owner.input
    return arith.constant_of(value) == 0


def _is_on_floats(op: Op) -> bool:
    return all(isinstance(value.type, Float) for value in (*op.operands, *op.results))
