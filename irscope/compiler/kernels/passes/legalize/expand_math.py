"""The `expand-math` pass."""

from functools import partial
from math import inf

from irscope.compiler.kernels.passes.legalize import exponentials, trigonometry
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
from irscope.ir.types import F64
from irscope.targets import Target

# Each multiplication rounds, so longer chains would be less exact than the general formula.
MAX_MULTIPLIED = 4


class ExpandMath(KernelPass, name="expand-math"):
    """Write out math functions as arithmetic, since a kernel can call no library."""

    target: Target

    def run_on(self, kernel: flow.Kernel, rw: PassRewriter) -> None:
        power = partial(_power, self.target)
        formulas = _FORMULAS | {math.PowF: power, math.FPowI: power}

        def formula(op: Op) -> Formula | None:
            is_instruction = isinstance(op, math.Exp2) and op.is_native and self.target.is_gpu
            return None if is_instruction else formulas.get(type(op))

        expand(kernel, rw, formula)


def _power(target: Target, base: Term, exponent: Term) -> Term:
    count = arith.constant_of(exponent.value)
    if count is not None and count in range(-1, MAX_MULTIPLIED + 1):
        return _multiply_out(base, int(count))
    # In f64 the result is rounded once, so that 10 squared is 100 and not the float next to it.
    type, working = base.element, F64 if target.has_f64 and target.has_i64 else base.element
    base = base.cast(arith.ExtF, working)
    if exponent.element is type:
        result = exponentials.power(base, exponent.cast(arith.ExtF, working))
    else:
        is_odd = (exponent & 1).differs(0)
        result = exponentials.power(base, exponent.cast(arith.SIToFP, working), is_odd)
    return result.cast(arith.TruncF, type)


def _multiply_out(base: Term, count: int) -> Term:
    if count == -1:
        return 1 / base
    if count == 0:
        return base.like(1)
    if count == 1:
        return base
    root = _multiply_out(base, count // 2)
    return root * root * base if count % 2 else root * root


def _round(x: Term) -> Term:
    just_under_half = x.like(0.5 - 2.0 ** -(MANTISSA_BITS[x.element] + 2))
    return (x + just_under_half.with_sign_of(x)).op(math.Trunc)


def _is_normal(x: Term) -> Term:
    return (abs(x) >= 2.0 ** (1 - EXPONENT_BIAS[x.element])) & (abs(x) < inf)


_FORMULAS: dict[type[Op], Formula] = {
    math.Acos: trigonometry.acos,
    math.Acosh: exponentials.acosh,
    math.Asin: trigonometry.asin,
    math.Asinh: exponentials.asinh,
    math.Atan: trigonometry.atan,
    math.Atan2: trigonometry.atan2,
    math.Atanh: exponentials.atanh,
    math.Cbrt: exponentials.cbrt,
    math.ClampF: lambda x, low, high: x.op(arith.MinimumF, high).op(arith.MaximumF, low),
    math.Cos: trigonometry.cos,
    math.Cosh: exponentials.cosh,
    math.Erf: exponentials.erf,
    math.Erfc: exponentials.erfc,
    math.Exp: exponentials.exp,
    math.Exp2: exponentials.exp2,
    math.ExpM1: exponentials.expm1,
    math.IsFinite: lambda x: abs(x) < inf,
    math.IsInf: lambda x: abs(x).equals(inf),
    math.IsNaN: Term.is_nan,
    math.IsNormal: _is_normal,
    math.Log: exponentials.natural_log,
    math.Log10: exponentials.log10,
    math.Log1p: exponentials.log1p,
    math.Log2: exponentials.log2,
    math.Round: _round,
    math.Rsqrt: lambda x: 1 / x.sqrt(),
    math.Sin: trigonometry.sin,
    math.Sinh: exponentials.sinh,
    math.Tan: trigonometry.tan,
    math.Tanh: exponentials.tanh,
}
