"""Recognizes a softmax in a term, with the guards that front ends put around it."""

import math
from enum import Enum, auto
from typing import NamedTuple

from irscope.compiler.flow.attention.terms import Reduction, Term
from irscope.ir.dialects import arith
from irscope.ir.dialects import math as math_ops
from irscope.ir.numbers import numpy_type
from irscope.ir.types import BF16, F16, F32, Scalar
from irscope.support.dtypes import float_limits

FLOATS = (F16, BF16, F32)


class Zeroed(Enum):
    """The rows whose weights are zeros, where a plain softmax would make them NaN."""

    NO_ROWS = auto()
    MASKED_ROWS = auto()
    """Those whose scores are all -inf."""
    NAN_ROWS = auto()
    """Those too that have a score of NaN or +inf."""


class Softmax(NamedTuple):
    maximum: Reduction
    """The values that it combines are the scores."""
    zeroed: Zeroed


def largest(type: Scalar) -> float:
    return float(float_limits(numpy_type(type)).max)


def match_softmax(weight: Term) -> Softmax | None:
    """Return the softmax that `weight` is an element of, apart from roundings."""
    weight, condition = _unrounded(weight), None
    if guard := _replaced_by(weight, 0):
        condition, weight = guard
    if (quotient := _quotient(weight)) is None:
        return None
    power, total = quotient
    total, guards_total = _without_zero_guard(total)
    summed = _reduction(total, arith.AddF)
    if not summed or summed.start != 0 or _unrounded(total.operands[0]) is not power:
        return None
    if power.kind is not math_ops.Exp:
        return None
    if (difference := _unrounded(power.operands[0])).kind is not arith.SubF:
        return None
    score = _unwidened(difference.operands[0])
    shift, guards_shift = _without_infinity_guard(_unrounded(difference.operands[1]))
    maximum = _reduction(shift, arith.MaximumF, arith.MaxNumF)
    if not maximum or _unwidened(shift.operands[0]) is not score or score.type not in FLOATS:
        return None
    if maximum.start > -largest(score.type):
        return None
    if condition is None:
        is_safe = guards_total and (guards_shift or math.isfinite(maximum.start))
        return Softmax(maximum, Zeroed.MASKED_ROWS if is_safe else Zeroed.NO_ROWS)
    if _tested_for_nan(condition) is weight and not guards_shift:
        return Softmax(maximum, Zeroed.NAN_ROWS)
    return Softmax(maximum, Zeroed.MASKED_ROWS) if _is_all_masked(condition, score) else None


def _unrounded(term: Term) -> Term:
    while term.kind in (arith.ExtF, arith.TruncF) and term.type in FLOATS:
        term = term.operands[0]
    return term


def _unwidened(term: Term) -> Term:
    while term.kind is arith.ExtF:
        term = term.operands[0]
    return term


def _reduction(term: Term, *combiners: type) -> Reduction | None:
    found = term.detail
    return found if isinstance(found, Reduction) and found.combiner in combiners else None


def _replaced_by(term: Term, number: float) -> tuple[Term, Term] | None:
    """Return the condition and the value of `number if condition else value`."""
    if term.kind is arith.Select and term.operands[1].is_number(number):
        return term.operands[0], _unrounded(term.operands[2])
    return None


def _compared(term: Term, number: float, *predicates: str) -> Term | None:
    """Return what `term` compares with `number`, by one of these predicates."""
    if term.kind is arith.CmpF and term.detail in predicates and term.operands[1].is_number(number):
        return _unwidened(term.operands[0])
    return None


def _quotient(term: Term) -> tuple[Term, Term] | None:
    """Return the two sides of `a / b`, or of `a * (1 / b)`."""
    operands = [_unrounded(each) for each in term.operands]
    if term.kind is arith.DivF:
        return operands[0], operands[1]
    for factor, inverse in (operands, operands[::-1]) if term.kind is arith.MulF else ():
        if inverse.kind is arith.DivF and inverse.operands[0].is_number(1):
            return factor, _unrounded(inverse.operands[1])
    return None


def _without_zero_guard(total: Term) -> tuple[Term, bool]:
    """Return `x` for `1 if x == 0 else x`, and whether it had that form."""
    guard = _replaced_by(total, 1)
    if guard and _compared(guard[0], 0, "oeq") is guard[1]:
        return guard[1], True
    return total, False


def _without_infinity_guard(shift: Term) -> tuple[Term, bool]:
    """Return `x` for `0 if x is infinite else x`, and whether it had that form."""
    if shift.kind is arith.MaximumF:  # JAX takes the maximum with -inf once more
        others = [each for each in shift.operands if not each.is_number(-math.inf)]
        return _unrounded(others[0]) if len(others) == 1 else shift, False
    if (guard := _replaced_by(shift, 0)) is None:
        return shift, False
    condition, maximum = guard
    size = _compared(condition, math.inf, "oeq")
    tested = size.operands[0] if size and size.kind is math_ops.AbsF else None
    if maximum in (tested, _compared(condition, -math.inf, "oeq")):
        return maximum, True
    return shift, False


def _tested_for_nan(condition: Term) -> Term | None:
    is_unordered = condition.kind is arith.CmpF and condition.detail in ("uno", "une")
    if condition.kind is math_ops.IsNaN or (is_unordered and len(set(condition.operands)) == 1):
        return _unrounded(condition.operands[0])
    return None


def _is_all_masked(condition: Term, score: Term) -> bool:
    """Return whether `condition` says that all of a row's scores are -inf."""
    if every := _reduction(condition, arith.AndI):
        return bool(every.start) and _compared(condition.operands[0], -math.inf, "oeq") is score
    negated = _negated(condition)
    if negated is None or not (some := _reduction(negated, arith.OrI)) or some.start:
        return False
    is_kept = negated.operands[0]
    if is_masked := _negated(is_kept):
        return _compared(is_masked, -math.inf, "oeq") is score
    return _compared(is_kept, -math.inf, "une") is score


def _negated(term: Term) -> Term | None:
    if term.kind is arith.XOrI and term.operands[1].kind is arith.Constant:
        return term.operands[0] if term.operands[1].detail else None
    return None
