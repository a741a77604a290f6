"""Exact 64-bit integer arithmetic on pairs of 32-bit words."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from irscope.compiler.kernels.passes.legalize.terms import Term
from irscope.ir.core import Op
from irscope.ir.dialects import arith, math
from irscope.ir.types import F32, F64, I32, Scalar


class Pair(NamedTuple):
    low: Term
    high: Term

    @property
    def is_negative(self) -> Term:
        return self.high < 0


def zero_extend(word: Term) -> Pair:
    return Pair(word, word.like(0))


def sign_extend(word: Term) -> Pair:
    return Pair(word, word >> 31)


def choose(condition: Term, if_true: Pair, if_false: Pair) -> Pair:
    return Pair(*map(condition.choose, if_true, if_false))


def compare(predicate: str, lhs: Pair, rhs: Pair) -> Term:
    if predicate in ("eq", "ne"):
        return (lhs.low ^ rhs.low | lhs.high ^ rhs.high).compare(predicate, 0)
    by_low = lhs.low.compare(f"u{predicate[1:]}", rhs.low)
    return lhs.high.equals(rhs.high).choose(by_low, lhs.high.compare(predicate, rhs.high))


def add(lhs: Pair, rhs: Pair) -> Pair:
    low = lhs.low + rhs.low
    return Pair(low, lhs.high + rhs.high + low.compare("ult", lhs.low).resize(I32))


def subtract(lhs: Pair, rhs: Pair) -> Pair:
    borrow = lhs.low.compare("ult", rhs.low).resize(I32)
    return Pair(lhs.low - rhs.low, lhs.high - rhs.high - borrow)


def negate_if(condition: Term, x: Pair) -> Pair:
    return choose(condition, subtract(zero_extend(x.low.like(0)), x), x)


def magnitude(x: Pair) -> Pair:
    return negate_if(x.is_negative, x)


def multiply(lhs: Pair, rhs: Pair) -> Pair:
    low, high = lhs.low.multiply_extended(rhs.low)
    return Pair(low, high + lhs.low * rhs.high + lhs.high * rhs.low)


def multiply_high(lhs: Pair, rhs: Pair, *, is_signed: bool) -> Pair:
    def product(one: Term, other: Term, addend: Term | None = None) -> Pair:
        made = Pair(*one.multiply_extended(other))
        return made if addend is None else add(made, zero_extend(addend))

    first = product(lhs.high, rhs.low, product(lhs.low, rhs.low).high)
    second = product(lhs.low, rhs.high, first.low)
    high = add(product(lhs.high, rhs.high, first.high), zero_extend(second.high))
    for one, other in ((lhs, rhs), (rhs, lhs)) if is_signed else ():
        high = choose(one.is_negative, subtract(high, other), high)
    return high


def shift_left(x: Pair, amount: Term) -> Pair:
    count = amount & 31
    crossing = x.low.shift_right_unsigned(1).shift_right_unsigned(31 - count)
    low = x.low << count
    return choose(
        (amount & 32).equals(0), Pair(low, x.high << count | crossing), Pair(low.like(0), low)
    )


def shift_right(x: Pair, amount: Term, *, is_signed: bool) -> Pair:
    count = amount & 31
    high = x.high >> count if is_signed else x.high.shift_right_unsigned(count)
    near = Pair(x.low.shift_right_unsigned(count) | x.high << 1 << 31 - count, high)
    return choose((amount & 32).equals(0), near, (sign_extend if is_signed else zero_extend)(high))


def leading_zeros(x: Pair) -> Term:
    low, high = (word.op(math.CountLeadingZeros) for word in x)
    return x.high.equals(0).choose(low + 32, high)


def trailing_zeros(x: Pair) -> Term:
    low, high = (word.op(math.CountTrailingZeros) for word in x)
    return x.low.equals(0).choose(high + 32, low)


def divide_unsigned(lhs: Pair, rhs: Pair) -> tuple[Pair, Pair]:
    """Return the quotient and the remainder. Only numbers past 32 bits take the long way."""
    one, terms = lhs.low.like(1), lhs.low.terms

    def step(left: Term, *words: Term) -> list[Term]:
        quotient, rest = Pair(*words[:2]), Pair(*words[2:])
        place = left - 1
        fits = (left > 0) & compare("uge", shift_right(rest, place, is_signed=False), rhs)
        quotient = choose(fits, add(quotient, shift_left(zero_extend(one), place)), quotient)
        return [place, *quotient, *choose(fits, subtract(rest, shift_left(rhs, place)), rest)]

    def long_division() -> list[Term]:
        state = leading_zeros(rhs) - leading_zeros(lhs) + 1, *zero_extend(one.like(0)), *lhs
        return terms.repeat(state, lambda left, *_: left > 0, step)[1:]

    short = [*zero_extend(lhs.low.op(arith.DivUI, rhs.low))]
    short += zero_extend(lhs.low.op(arith.RemUI, rhs.low))
    words = terms.branch((lhs.high | rhs.high).differs(0), long_division, short)
    return Pair(*words[:2]), Pair(*words[2:])


def divide_signed(lhs: Pair, rhs: Pair) -> tuple[Pair, Pair]:
    quotient, rest = divide_unsigned(magnitude(lhs), magnitude(rhs))
    return negate_if((lhs.high ^ rhs.high) < 0, quotient), negate_if(lhs.is_negative, rest)


def to_float(x: Pair, type: Scalar) -> Term:
    """Convert an unsigned number to a float, rounding once."""
    if type is F64:
        return x.high.cast(arith.UIToFP, F64) * 2.0**32 + x.low.cast(arith.UIToFP, F64)
    spare = x.high.op(math.CountLeadingZeros)
    rest, top = shift_left(x, spare)
    scale = ((127 + 32 - spare) << 23).as_float(F32)
    return (top | rest.differs(0).resize(I32)).cast(arith.UIToFP, F32) * scale


def from_float(x: Term) -> Pair:
    size = abs(x)
    high = (size * 2.0**-32).cast(arith.FPToUI, I32)
    low = (size - high.cast(arith.UIToFP, x.element) * 2.0**32).cast(arith.FPToUI, I32)
    return negate_if(x < 0, Pair(low, high))


def _by_word(op_class: type[Op]) -> Callable[[Pair, Pair], Pair]:
    return lambda lhs, rhs: Pair(lhs.low.op(op_class, rhs.low), lhs.high.op(op_class, rhs.high))


def _first_if(predicate: str) -> Callable[[Pair, Pair], Pair]:
    return lambda lhs, rhs: choose(compare(predicate, lhs, rhs), lhs, rhs)


ARITHMETIC: dict[type[Op], Callable[..., Pair]] = {
    arith.AddI: add,
    arith.SubI: subtract,
    arith.MulI: multiply,
    arith.DivSI: lambda lhs, rhs: divide_signed(lhs, rhs)[0],
    arith.DivUI: lambda lhs, rhs: divide_unsigned(lhs, rhs)[0],
    arith.RemSI: lambda lhs, rhs: divide_signed(lhs, rhs)[1],
    arith.RemUI: lambda lhs, rhs: divide_unsigned(lhs, rhs)[1],
    arith.AndI: _by_word(arith.AndI),
    arith.OrI: _by_word(arith.OrI),
    arith.XOrI: _by_word(arith.XOrI),
    arith.ShLI: lambda x, amount: shift_left(x, amount.low),
    arith.ShRSI: lambda x, amount: shift_right(x, amount.low, is_signed=True),
    arith.ShRUI: lambda x, amount: shift_right(x, amount.low, is_signed=False),
    arith.MaxSI: _first_if("sgt"),
    arith.MaxUI: _first_if("ugt"),
    arith.MinSI: _first_if("slt"),
    arith.MinUI: _first_if("ult"),
    math.CountLeadingZeros: lambda x: zero_extend(leading_zeros(x)),
    math.CountTrailingZeros: lambda x: zero_extend(trailing_zeros(x)),
    math.CountOnes: lambda x: zero_extend(x.low.op(math.CountOnes) + x.high.op(math.CountOnes)),
}
