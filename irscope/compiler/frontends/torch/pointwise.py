"""Arithmetic, comparisons and elementary functions."""

import math
import operator
from typing import Any

from irscope.compiler.frontends import builder as tn
from irscope.compiler.frontends.builder import Array, MismatchError, Operand
from irscope.compiler.frontends.torch.promotion import (
    as_array,
    compute,
    dtype_of,
    floating,
    formulas,
    result_type,
)
from irscope.compiler.frontends.torch.rules import Call, Function, rule, rules
from irscope.ir.types import F64, I1, I64, Complex, Integer


def _scaled(combine: Function) -> Function:
    """Make a rule that scales its second operand by `alpha`, which takes no part in promotion."""

    def apply(x: Operand, y: Operand, alpha: Operand = 1) -> Array:
        dtype = result_type(x, y)
        if not isinstance(alpha, Array) and alpha == 1:
            return compute(combine, [x, y], dtype, tn.widened(dtype))
        operands = [x, y, alpha]
        return compute(lambda a, b, c: combine(a, b * c), operands, dtype, tn.widened(dtype))

    return apply


_subtract = _scaled(operator.sub)
rules(
    {
        "add.Tensor|Scalar": _scaled(operator.add),
        "sub.Tensor|Scalar subtract.Tensor|Scalar": _subtract,
        "rsub.Tensor|Scalar": lambda x, y, alpha=1: _subtract(y, x, alpha),
    }
)


@rule("div.Tensor|Scalar|Tensor_mode|Scalar_mode true_divide.Tensor|Scalar", takes_call=True)
@rule("divide.Tensor|Scalar|Tensor_mode|Scalar_mode", takes_call=True)
def divide(call: Call, x: Operand, y: Operand, rounding: str | None = None) -> Array:
    dtype = result_type(x, y) if rounding else floating(result_type(x, y), call.dtype)
    formula = {None: tn.divide, "trunc": lambda a, b: tn.trunc(a / b), "floor": tn.floor_divide}
    return compute(formula[rounding], [x, y], dtype, tn.widened(dtype))


def _power(base: Array, exponent: Array) -> Array:
    """Raise to a power, by a cheaper function for the exponents that PyTorch gives one."""
    if base.is_float and exponent.literal in (0.5, -0.5):
        return tn.sqrt(base) if exponent.literal == 0.5 else tn.rsqrt(base)
    if base.is_float and exponent.literal in (-1, -2):
        return 1 / tn.power(base, -exponent)
    return base | ~exponent if base.dtype is I1 else tn.power(base, exponent)


def _clamp(x: Array, low: Array | None = None, high: Array | None = None) -> Array:
    x = x if low is None else tn.maximum(x, low)
    return x if high is None else tn.minimum(x, high)


def _nan_to_num(x: Array, nan: Any = None, high: Any = None, low: Any = None) -> Array:
    if x.is_integer:
        return x
    least, greatest = tn.finite_range(x.dtype)
    given = [0 if nan is None else nan, greatest if high is None else high]
    given.append(least if low is None else low)

    def formula(x: Array, nan: Array, high: Array, low: Array) -> Array:
        return tn.where(tn.is_nan(x), nan, tn.where(tn.is_inf(x), tn.where(x > 0, high, low), x))

    return compute(formula, [x, *given], x.dtype, x.dtype)


def _sign(x: Array) -> Array:
    """Return the sign, which unlike `tn.sign` is 0 for NaN."""
    if not x.is_float:
        return tn.sign(x)
    return (x > 0).astype(x.dtype) - (x < 0).astype(x.dtype)


def _lerp(start: Array, end: Array, weight: Array) -> Array:
    """Interpolate from the nearer end, so that both ends are exact."""
    gap = end - start
    return tn.where(abs(weight) < 0.5, start + weight * gap, end - gap * (1 - weight))


def log_add_exp(x: Array, y: Array) -> Array:
    summed = tn.maximum(x, y) + tn.log1p(tn.exp(-abs(x - y)))
    return tn.where(tn.is_inf(x) & tn.equal(x, y), x, summed)


def times_log(x: Array, y: Array, log: Function = tn.log) -> Array:
    return tn.where(tn.equal(x, 0) & ~tn.is_nan(y), 0, x * log(y))


def _logit(x: Array, epsilon: Array | None = None) -> Array:
    if epsilon is not None:
        x = tn.where(x < epsilon, epsilon, tn.where(x > 1 - epsilon, 1 - epsilon, x))
    return tn.log(x / (1 - x))


def _is_close(x: Array, y: Array, rtol: float, atol: float, equal_nan: bool) -> Array:
    def formula(a: Array, b: Array) -> Array:
        gap = abs(a - b)
        close = tn.equal(a, b) | (tn.is_finite(gap) & (gap <= atol + rtol * abs(b)))
        return close | (tn.is_nan(a) & tn.is_nan(b)) if equal_nan else close

    dtype = floating(result_type(x, y))
    return compute(formula, [x, y], dtype, tn.widened(dtype))


def _round(x: Array, decimals: int = 0) -> Array:
    def formula(a: Array) -> Array:
        scale = 10.0 ** abs(decimals)
        return (
            tn.round_even(a * scale) / scale if decimals > 0 else tn.round_even(a / scale) * scale
        )

    return compute(formula, [x], x.dtype, tn.widened(x.dtype)) if decimals else tn.round_even(x)


_BOTH = "Tensor|Scalar"
_ALL_THREE = "Tensor|Tensor_Scalar|Scalar_Tensor"
formulas(
    {
        f"mul.{_BOTH} multiply.{_BOTH}": tn.multiply,
        "floor_divide floor_divide.Tensor|Scalar": tn.floor_divide,
        f"remainder.{_BOTH}|Scalar_Tensor": tn.modulo,
        f"fmod.{_BOTH}": tn.remainder,
        "pow.Tensor_Tensor|Scalar": _power,
        "square": tn.square,
        "addcmul": lambda x, a, b, value: x + value * a * b,
        "addcdiv": lambda x, a, b, value: x + value * a / b,
        f"lerp.{_BOTH}": _lerp,
        "frac": lambda x: x - tn.trunc(x),
    }
)
formulas(
    {
        f"eq.{_BOTH}": tn.equal,
        f"ne.{_BOTH} not_equal.{_BOTH}": tn.not_equal,
        f"lt.{_BOTH} less.{_BOTH}": operator.lt,
        f"le.{_BOTH} less_equal.{_BOTH}": operator.le,
        f"gt.{_BOTH} greater.{_BOTH}": operator.gt,
        f"ge.{_BOTH} greater_equal.{_BOTH}": operator.ge,
        f"bitwise_and.{_BOTH}|Scalar_Tensor __and__.{_BOTH}": tn.bitwise_and,
        f"bitwise_or.{_BOTH}|Scalar_Tensor __or__.{_BOTH}": tn.bitwise_or,
        f"bitwise_xor.{_BOTH}|Scalar_Tensor __xor__.{_BOTH}": tn.bitwise_xor,
        f"bitwise_left_shift.{_ALL_THREE} __lshift__.{_BOTH}": tn.shift_left,
        f"bitwise_right_shift.{_ALL_THREE} __rshift__.{_BOTH}": tn.shift_right,
        "bitwise_not": operator.invert,
        "maximum max.other": tn.maximum,
        "minimum min.other": tn.minimum,
        "fmax": tn.fmax,
        "fmin": tn.fmin,
        "clamp clamp.Tensor clip clip.Tensor clamp_min clamp_min.Tensor": _clamp,
        "clamp_max clamp_max.Tensor": tn.minimum,
        "neg negative": tn.negative,
        "abs absolute": tn.absolute,
        "sign sgn": _sign,
        "floor": tn.floor,
        "ceil": tn.ceil,
        "trunc fix": tn.trunc,
        "heaviside": lambda x, at_zero: tn.where(tn.equal(x, 0), at_zero, (x > 0).astype(x.dtype)),
        "isnan": tn.is_nan,
        "isinf": tn.is_inf,
        "isfinite": tn.is_finite,
        "isposinf": lambda x: tn.is_inf(x) & (x > 0),
        "isneginf": lambda x: tn.is_inf(x) & (x < 0),
        "isreal": lambda x: tn.equal(tn.imag(x), 0),
        "nextafter": tn.next_after,
        "signbit": tn.sign_bit,
    },
    exact=True,
)
formulas(
    {
        **{name: getattr(tn, name) for name in ("exp", "exp2", "expm1", "erf", "erfc", "rsqrt")},
        **{name: getattr(tn, name) for name in ("log", "log2", "log10", "log1p", "hypot")},
        **{name: getattr(tn, name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
        **{
            f"a{name} arc{name}": getattr(tn, f"a{name}")
            for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")
        },
        "sqrt prims::sqrt": tn.sqrt,
        "reciprocal": lambda x: 1 / x,
        "sigmoid expit": tn.sigmoid,
        "logit": _logit,
        "erfinv": tn.erf_inverse,
        "lgamma gammaln": tn.lgamma,
        "digamma psi": lambda x: tn.where(tn.equal(x, 0), -1 / x, tn.digamma(x)),
        "zeta zeta.self_scalar|other_scalar": tn.zeta,
        "i1e": tn.bessel_i1e,
        "ndtri": tn.normal_quantile,
        "ndtr": lambda x: tn.erfc(x * -math.sqrt(0.5)) / 2,
        "entr": lambda x: tn.where(x < 0, -math.inf, -times_log(x, x)),
        "sinc": lambda x: tn.where(tn.equal(x, 0), 1, tn.sin(x * math.pi) / (x * math.pi)),
        "deg2rad": lambda x: x * (math.pi / 180),
        "rad2deg": lambda x: x * (180 / math.pi),
        f"copysign.{_BOTH}": tn.copysign,
        "logaddexp": log_add_exp,
        "logaddexp2": lambda x, y: log_add_exp(x * math.log(2), y * math.log(2)) / math.log(2),
        "xlogy xlogy.Tensor|Scalar_Other|Scalar_Self|other_scalar|self_scalar": times_log,
        "xlog1py xlog1py.other_scalar|self_scalar": lambda x, y: times_log(x, y, tn.log1p),
        "angle": lambda x: (
            tn.angle(x) if x.is_complex else tn.where(x < 0, math.pi, tn.where(x >= 0, 0, x))
        ),
    },
    floats=True,
)


@rule("where.self|Scalar|ScalarSelf|ScalarOther", takes_call=True)
def where(call: Call, condition: Array, x: Operand, y: Operand) -> Array:
    dtype = call.dtype or result_type(x, y)
    return tn.where(condition.astype(I1), as_array(call.tb, x, dtype), as_array(call.tb, y, dtype))


@rule("masked_fill.Tensor|Scalar")
def masked_fill(x: Array, mask: Array, value: Operand) -> Array:
    return tn.where(mask.astype(I1), as_array(x.builder, value, x.dtype), x)


def _is_large_and_odd(number: float) -> bool:
    return abs(number) > 2**24 and float(number) % 2 == 1


@rule("pow.Tensor_Scalar")
def power_of_number(x: Array, exponent: Operand) -> Array:
    """Raise to a number, which PyTorch keeps as a double: one that f32 would round stays odd."""
    if x.is_float and isinstance(exponent, int | float) and _is_large_and_odd(exponent):
        return tn.whole_power(x, x.builder.scalar(int(exponent), I64))
    dtype = result_type(x, exponent)
    return compute(_power, [x, exponent], dtype, tn.widened(dtype))


@rule("ldexp.Tensor", takes_call=True)
def ldexp(call: Call, x: Array, exponent: Array) -> Array:
    def in_steps(x: Array, exponent: Array) -> Array:
        """Scale by a power of two in steps, since it may overflow where the result does not."""
        most = 3 * (tn.float_info(x.dtype).maxexp - 2)
        exponent = tn.clamp(exponent, -most, most)
        third = tn.trunc(exponent / 3)
        return x * tn.exp2(third) * tn.exp2(third) * tn.exp2(exponent - 2 * third)

    dtype = floating(result_type(x, exponent), call.dtype)
    if exponent.is_integer and not x.is_complex:
        return compute(in_steps, [x, exponent], dtype, tn.widened(dtype))
    return compute(lambda a, b: a * tn.exp2(b), [x, exponent], dtype, tn.widened(dtype))


@rule("float_power.Tensor_Tensor|Tensor_Scalar|Scalar")
def float_power(x: Operand, y: Operand) -> Array:
    dtype = Complex(F64) if isinstance(result_type(x, y), Complex) else F64
    return compute(_power, [x, y], dtype, dtype)


@rule("view.dtype")
def view_as_type(x: Array, code: int) -> Array:
    """Return the same bits as another type. The last axis grows or shrinks to match."""
    dtype = dtype_of(code, x.dtype)
    if isinstance(dtype, Complex) or x.is_complex:
        raise MismatchError("cannot read the bits of complex numbers")
    stored = tn.U8 if dtype is I1 else dtype
    x = x.astype(tn.U8) if x.dtype is I1 else x
    old, new = Integer(x.dtype.bits, "u"), Integer(stored.bits, "u")
    bits = tn.bitcast(x, old)
    if new.bits < old.bits:
        shifts = tn.iota(x.builder, old.bits // new.bits, old) * new.bits
        bits = tn.flatten((tn.expand_dims(bits, -1) >> shifts).astype(new), -2)
    elif new.bits > old.bits:
        shifts = tn.iota(x.builder, new.bits // old.bits, new) * old.bits
        bits = tn.reduce_sum(tn.split_axis(bits, -1, [-1, *shifts.shape]).astype(new) << shifts, -1)
    return tn.bitcast(bits, stored).astype(dtype)


rules(
    {
        "logical_and": lambda x, y: x.astype(I1) & y.astype(I1),
        "logical_or": lambda x, y: x.astype(I1) | y.astype(I1),
        "logical_xor": lambda x, y: x.astype(I1) ^ y.astype(I1),
        "logical_not": lambda x: ~x.astype(I1),
        "round round.decimals": _round,
        "nan_to_num": _nan_to_num,
        "isclose": _is_close,
        "allclose": lambda *operands: tn.reduce_all(_is_close(*operands)),
        "real": tn.real,
        "imag": tn.imag,
        "conj _conj conj_physical _conj_physical": tn.conjugate,
        "complex": tn.make_complex,
        "polar": lambda size, angle: tn.make_complex(size * tn.cos(angle), size * tn.sin(angle)),
        "view_as_real": lambda z: tn.stack([tn.real(z), tn.imag(z)], -1),
        "view_as_complex": lambda x: tn.make_complex(tn.select(x, -1, 0), tn.select(x, -1, 1)),
    }
)
