"""Interval analysis of one kernel: what its floats can be, given the ranges of its inputs.

It tells cheaply, and at any size, that a dispatch cannot have hidden a NaN. It errs only towards
"possible", so that what it leaves open is worth evaluating.
"""

import math as python_math
from collections.abc import Iterable, Mapping
from functools import cache
from typing import NamedTuple

import numpy as np

from irscope.compiler.cleanup.evaluation import can_evaluate, evaluate
from irscope.ir.core import Block, Op, Value
from irscope.ir.dialects import arith, linalg, math
from irscope.ir.elements import Array, Elements
from irscope.ir.numbers import numpy_type
from irscope.ir.types import Float, MemRef, Scalar, Shaped, element_of
from irscope.support.dtypes import float_limits

_INF = python_math.inf
_MAX_DYNAMIC_EXTENT = 1 << 32
_ROUNDING_STEPS = 4
"""How many units in the last place a device's result may be from the exact one."""

# fmt: off
_MONOTONIC = (
    arith.AddF, arith.SubF, arith.MulF, arith.DivF, arith.NegF, arith.ExtF, arith.TruncF,
    arith.MaximumF, arith.MinimumF, arith.MaxNumF, arith.MinNumF, math.ClampF, math.Fma,
    math.AbsF, math.CopySign, math.Ceil, math.Floor, math.Round, math.RoundEven, math.Trunc,
    math.Sqrt, math.Rsqrt, math.Cbrt, math.Exp, math.Exp2, math.ExpM1, math.Erf, math.Erfc,
    math.Log, math.Log2, math.Log10, math.Log1p, math.Sinh, math.Cosh, math.Tanh,
    math.Asin, math.Acos, math.Atan, math.Asinh, math.Acosh, math.Atanh,
)
"""Each is monotonic in each operand on either side of zero, so its extremes lie at the ends."""
_EXACT = (
    arith.Select, arith.NegF, arith.ExtF, arith.MaximumF, arith.MinimumF, arith.MaxNumF,
    arith.MinNumF, arith.Bitcast, arith.SIToFP, arith.UIToFP, math.AbsF, math.CopySign,
)
"""These make no NaN from numbers."""
# fmt: on
_INTEGER_CASTS = (arith.ExtSI, arith.ExtUI, arith.SIToFP, arith.UIToFP)


class Interval(NamedTuple):
    low: float = -_INF
    high: float = _INF
    may_be_nan: bool = False

    @staticmethod
    def of(array: Array) -> "Interval":
        numbers = np.asarray(array, np.float64)
        others = numbers[~np.isnan(numbers)]
        ends = (float(others.min()), float(others.max())) if others.size else (0.0, 0.0)
        return Interval(*ends, may_be_nan=others.size < numbers.size)

    @property
    def is_finite(self) -> bool:
        return self.low > -_INF and self.high < _INF


def holds_floats(value: Value) -> bool:
    return isinstance(value.type, Shaped | Scalar) and isinstance(element_of(value.type), Float)


def hides_nans(op: Op) -> bool:
    """Return whether the op turns a NaN into an ordinary value, without having asked for one.

    A test for equality or against an infinity is how a program asks, as in `nan_to_num`.
    """
    if isinstance(op, arith.CmpF):
        is_order = op.predicate[1:] in ("gt", "ge", "lt", "le")
        return is_order and not any(arith.constant_of(v) in (_INF, -_INF) for v in op.operands)
    return isinstance(op, arith.MaxNumF | arith.MinNumF | arith.FPToSI | arith.FPToUI | math.ClampF)


def makes_nans(op: Op) -> bool:
    is_arithmetic = isinstance(op, arith.Elementwise) and not isinstance(op, _EXACT)
    return is_arithmetic and any(map(holds_floats, op.results))


class Intervals:
    """The analysis of one dispatch. `given` has the kernel's inputs and scalar arguments."""

    def __init__(self, kernel: Op, given: Mapping[Value, Interval]) -> None:
        self._given, self._known = given, dict(given)
        ops = kernel.walk()
        may_be_nan = any(map(makes_nans, ops)) or any(each.may_be_nan for each in given.values())
        self._unknown = Interval(may_be_nan=may_be_nan)
        self._run(kernel.regions[0].entry)
        self.hiders = [op for op in ops if hides_nans(op) and self._may_be_given_nan(op)]
        """The ops that may be given a NaN, and would hide it."""
        self.overflows = [op for op in ops if self._may_overflow(op)]
        """The ops that may make an infinity from finite numbers."""

    def _of(self, value: Value) -> Interval:
        return self._known.get(value, self._unknown if holds_floats(value) else Interval())

    def _floats(self, values: Iterable[Value]) -> list[Interval]:
        return [self._of(value) for value in values if holds_floats(value)]

    def _may_be_given_nan(self, op: Op) -> bool:
        return any(each.may_be_nan for each in self._floats(op.operands))

    def _may_overflow(self, op: Op) -> bool:
        return makes_nans(op) and self._are_finite(op.operands) and not self._are_finite(op.results)

    def _are_finite(self, values: Iterable[Value]) -> bool:
        return all(each.is_finite for each in self._floats(values))

    def _run(self, block: Block) -> None:
        for op in block.ops:
            if isinstance(op, linalg.Generic):
                self._known.update(zip(op.results, self._generic(op)))
                continue
            blocks = [inner for region in op.regions for inner in region.blocks]
            for inner in blocks:
                self._run(inner)
            yielded = [value for inner in blocks if inner.last for value in inner.last.operands]
            for value in op.results:
                if value not in self._given:
                    self._known[value] = self._result(op, value, yielded)

    def _result(self, op: Op, value: Value, yielded: list[Value]) -> Interval:
        if isinstance(op, arith.Constant):
            held = op.value
            if not isinstance(held, Elements):
                return Interval.of(np.array(arith.constant_of(value)))
            # A capture leaves out the elements of larger constants.
            return Interval.of(held.array) if held.has_data else Interval()
        if isinstance(op, _INTEGER_CASTS):
            return self._converted(op.operands[0], value)
        if not holds_floats(value):
            return Interval()
        if isinstance(value.type, MemRef):
            return self._unknown
        if isinstance(op, arith.Elementwise) and not isinstance(op, arith.Select):
            return self._computed(op, value)
        # Any other op only picks or moves elements.
        return _joined(self._floats([*op.operands, *yielded]))

    def _converted(self, source: Value, value: Value) -> Interval:
        """Return the interval of a cast. If the sign bit may be set, only the width bounds it."""
        known, limit = self._of(source), 2.0 ** element_of(source.type).bits
        if element_of(source.type).bits == 1:
            is_signed = isinstance(value.owner, arith.ExtSI | arith.SIToFP)
            known = Interval(-1.0, 0.0) if is_signed else Interval(0.0, 1.0)
        elif not (known.low >= 0 and known.high < limit / 2):
            known = Interval(-limit, limit)
        return _rounded(known, element_of(value.type)) if holds_floats(value) else known

    def _computed(self, op: Op, value: Value) -> Interval:
        is_given_nan = self._may_be_given_nan(op)
        if isinstance(op, math.Sin | math.Cos):
            return Interval(-1.0, 1.0, is_given_nan or not self._of(op.operands[0]).is_finite)
        if not (can_evaluate(op) and (isinstance(op, _MONOTONIC) or self._is_plain_power(op))):
            return Interval(may_be_nan=is_given_nan or makes_nans(op))
        # An operand that is used twice has one axis, so that a square is never negative.
        distinct = list(dict.fromkeys(op.operands))
        axes = dict(zip(distinct, np.ix_(*(_extremes(self._of(each)) for each in distinct))))
        made = Interval.of(evaluate(op, [axes[each] for each in op.operands], wide=True)[0])
        if made.may_be_nan or (is_given_nan and hides_nans(op)):
            return Interval(may_be_nan=True)
        made = made._replace(may_be_nan=is_given_nan)
        return made if isinstance(op, _EXACT) else _rounded(made, element_of(value.type))

    def _is_plain_power(self, op: Op) -> bool:
        """Return whether a power is monotonic. With a negative base, it has NaNs in between."""
        if not isinstance(op, math.PowF | math.FPowI):
            return False
        base, exponent = map(self._of, op.operands)
        return base.low > 0 or exponent.low == exponent.high

    def _generic(self, op: linalg.Generic) -> list[Interval]:
        """Run the body until its accumulators' intervals hold for every iteration."""
        self._known.update(zip(op.body.arguments, map(self._of, op.operands)))
        accumulators, ends = op.body.arguments[len(op.inputs) :], op.body.terminator.operands
        self._run(op.body)
        if not op.reduction_loops:
            return [self._of(end) for end in ends]
        extents = op.extents()
        terms = python_math.prod(extents[n] or _MAX_DYNAMIC_EXTENT for n in op.reduction_loops)
        starts = [self._of(value) for value in op.outputs]
        is_first = True
        while True:
            before = [self._of(total) for total in accumulators]
            for total, end, start, old in zip(accumulators, ends, starts, before):
                if term := _term_of_sum(total, end):
                    new = _summed(start, self._of(term), terms, element_of(total.type))
                elif (new := _joined([old, self._of(end)])) != old and not is_first:
                    new = Interval(may_be_nan=new.may_be_nan)
                self._known[total] = _joined([old, new])
            if (after := [self._of(total) for total in accumulators]) == before:
                return after
            self._run(op.body)
            is_first = False


def _term_of_sum(total: Value, end: Value) -> Value | None:
    """Return what is added to an accumulator, if that is all that is done with it."""
    adder = end.owner
    if isinstance(adder, arith.AddF) and total.users == {adder: 1}:
        return next(value for value in adder.operands if value is not total)
    return None


def _summed(start: Interval, term: Interval, count: int, type: Scalar) -> Interval:
    """Return the interval of a sum, doubled to leave room for any order of rounding."""
    low = start.low + 2 * count * min(term.low, 0.0)
    high = start.high + 2 * count * max(term.high, 0.0)
    if python_math.isnan(low) or python_math.isnan(high):
        return Interval(may_be_nan=True)
    total = _rounded(Interval(low, high), type)
    may_cancel = total.low == -_INF and total.high == _INF
    return total._replace(may_be_nan=may_cancel or start.may_be_nan or term.may_be_nan)


def _joined(intervals: list[Interval]) -> Interval:
    if not intervals:
        return Interval(0.0, 0.0)
    lows, highs, nans = zip(*intervals)
    return Interval(min(lows), max(highs), any(nans))


def _extremes(interval: Interval) -> list[float]:
    zeros = [-0.0, 0.0] if interval.low <= 0 <= interval.high else []
    return [interval.low, interval.high, *zeros]


def _rounded(exact: Interval, type: Scalar) -> Interval:
    """Widen an interval by the rounding, the underflow and the overflow of a float type."""
    step, smallest, largest = _limits(type)
    low = exact.low * (1 - step if exact.low > 0 else 1 + step)
    high = exact.high * (1 + step if exact.high > 0 else 1 - step)
    if 0 < low < smallest:
        low = 0.0
    if -smallest < high < 0:
        high = 0.0
    low = -_INF if low < -largest else min(low, largest)
    high = _INF if high > largest else max(high, -largest)
    # Some 8-bit floats have no infinity, and overflow to NaN.
    may_be_nan = exact.may_be_nan or (type.bits <= 8 and not Interval(low, high).is_finite)
    return Interval(low, high, may_be_nan)


@cache
def _limits(type: Scalar) -> tuple[float, float, float]:
    limits = float_limits(numpy_type(type))
    step = min(_ROUNDING_STEPS * float(limits.eps), 1.0)
    return step, float(limits.smallest_normal), float(limits.max)
