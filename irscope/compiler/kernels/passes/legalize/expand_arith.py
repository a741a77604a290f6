"""The `expand-arith` pass."""

from math import inf, nan

from irscope.compiler.kernels.passes.legalize.terms import (
    EXPONENT_BIAS,
    MANTISSA_BITS,
    Formula,
    Term,
    expand,
)
from irscope.compiler.passes import KernelPass, PassRewriter
from irscope.ir.core import Op
from irscope.ir.dialects import arith, flow, math
from irscope.targets import Target


class ExpandArith(KernelPass, name="expand-arith"):
    """Write out the arithmetic that the target has no instruction for."""

    target: Target

    def run_on(self, kernel: flow.Kernel, rw: PassRewriter) -> None:
        may_lack_rounding = self.target.machine == "x86_64" and self.target.vector_bits == 128
        formulas = _FORMULAS | _ROUNDING if may_lack_rounding else _FORMULAS
        expand(kernel, rw, lambda op: formulas.get(type(op)))


def _divide_rounding(lhs: Term, rhs: Term, toward: int) -> Term:
    quotient = lhs.op(arith.DivSI, rhs)
    wrong_way = (lhs ^ rhs) < 0 if toward < 0 else (lhs ^ rhs) >= 0
    return ((quotient * rhs).differs(lhs) & wrong_way).choose(quotient + toward, quotient)


def _add_with_carry(lhs: Term, rhs: Term) -> list[Term]:
    total = lhs + rhs
    return [total, total.compare("ult", lhs)]


def _integer_power(base: Term, exponent: Term) -> Term:
    """Compute `math.ipowi`. A negative exponent gives 0, unless the base is 1 or -1."""

    def step(result: Term, square: Term, bits: Term) -> list[Term]:
        result = (bits & 1).equals(0).choose(result, result * square)
        return [result, square * square, bits.shift_right_unsigned(1)]

    state = base.like(1), base, (exponent < 0).choose(exponent & 1, exponent)
    result, _, _ = base.terms.repeat(state, lambda _, __, bits: bits.differs(0), step)
    return ((exponent < 0) & abs(base).differs(1)).choose(0, result)


def _remainder(lhs: Term, rhs: Term) -> Term:
    """Compute C's `fmod`, by long division in which every subtraction is exact."""
    type, mantissa = lhs.element, MANTISSA_BITS[lhs.element]
    lift, fraction_mask = 2.0 ** (mantissa + 1), (1 << mantissa) - 1
    divisor, is_defined = abs(rhs), (abs(lhs) < inf) & (abs(rhs) > 0)
    is_subnormal = divisor < 2.0 ** (1 - EXPONENT_BIAS[type])
    digits = is_subnormal.choose(divisor * lift, divisor).bits & fraction_mask

    def step(rest: Term) -> list[Term]:
        is_small = rest < 1
        lifted = is_small.choose(rest * lift, rest)
        multiple = (lifted.bits & ~fraction_mask | digits).as_float(type)
        less = lifted - (multiple > lifted).choose(multiple * 0.5, multiple)
        return [(rest >= divisor).choose(is_small.choose(less * (1 / lift), less), rest)]

    start = is_defined.choose(abs(lhs), nan)
    (rest,) = lhs.terms.repeat([start], lambda rest: rest >= divisor, step)
    return rest.with_sign_of(lhs)


def _round_even(x: Term) -> Term:
    whole = 2.0 ** MANTISSA_BITS[x.element]
    return (abs(x) < whole).choose((abs(x) + whole - whole).with_sign_of(x), x)


def _floor(x: Term) -> Term:
    nearest = _round_even(x)
    return (nearest > x).choose(nearest - 1, nearest)


_FORMULAS: dict[type[Op], Formula] = {
    arith.AddUIExtended: _add_with_carry,
    arith.CeilDivSI: lambda lhs, rhs: _divide_rounding(lhs, rhs, 1),
    arith.CeilDivUI: lambda lhs, rhs: lhs.equals(0).choose(0, (lhs - 1).op(arith.DivUI, rhs) + 1),
    arith.FloorDivSI: lambda lhs, rhs: _divide_rounding(lhs, rhs, -1),
    arith.RemF: _remainder,
    math.AbsI: abs,
    math.IPowI: _integer_power,
}

_ROUNDING: dict[type[Op], Formula] = {
    math.Ceil: lambda x: -_floor(-x),
    math.Floor: _floor,
    math.RoundEven: _round_even,
    math.Trunc: lambda x: _floor(abs(x)).with_sign_of(x),
}
