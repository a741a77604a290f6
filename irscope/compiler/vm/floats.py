"""Floating-point arithmetic. Narrow floats are held as f32, and rounded after each operation."""

import math as constants
from collections.abc import Callable
from typing import NamedTuple

from irscope.compiler.vm.emitter import Emitter, register_type
from irscope.compiler.vm.integers import resized, rule, signed, unsigned, wrapped
from irscope.ir.core import Op, Value
from irscope.ir.dialects import arith, math
from irscope.ir.types import F32, F64, I64, Float, Type, element_of

_FRACTION, _BIAS = 52, 1023
"""The fraction bits and the exponent bias of an f64."""


class _Format(NamedTuple):
    exponent: int
    fraction: int

    @property
    def bias(self) -> int:
        return (1 << self.exponent - 1) - 1


NARROW_FORMATS = {"f16": _Format(5, 10), "bf16": _Format(8, 7), "f8E5M2": _Format(5, 2)}

_DIRECT: dict[type[Op], str] = {
    arith.AddF: "add.{}",
    arith.SubF: "sub.{}",
    arith.MulF: "mul.{}",
    arith.DivF: "div.{}",
    arith.NegF: "neg.{}",
    math.AbsF: "abs.{}",
    math.PowF: "pow.{}",
    math.RoundEven: "round.{}.even",
    **{
        kind: kind.op_name.removeprefix("math.") + ".{}"
        for kind in (
            *(math.Atan, math.Atan2, math.Ceil, math.Cos, math.Erf, math.Exp, math.Exp2),
            *(math.ExpM1, math.Floor, math.Log, math.Log10, math.Log1p, math.Log2, math.Round),
            *(math.Rsqrt, math.Sin, math.Sqrt, math.Tanh),
        )
    },
}


def rounded(emit: Emitter, value: Value, type: Type) -> Value:
    """Return an f32 or an f64 as the nearest number of `type`, in the register that holds one."""
    if format := NARROW_FORMATS.get(type.text):
        value = _to_narrow(emit, _as(emit, value, F64), format)
    return _as(emit, value, register_type(type))


def _as(emit: Emitter, value: Value, type: Type) -> Value:
    if value.type is type:
        return value
    return emit("ext.f32.f64" if type is F64 else "trunc.f64.f32", value)


def _to_narrow(emit: Emitter, value: Value, format: _Format) -> Value:
    """Round a number to a narrow format.

    Adding a power of two whose last place is the format's makes the hardware round.
    """
    size = emit("abs.f64", value)
    exponent = emit("shr.i64.u", _bits_of(emit, size), _FRACTION)
    exponent = emit("max.i64.s", exponent, _BIAS + 1 - format.bias)
    exponent = emit("min.i64.s", exponent, _BIAS + 1 + format.bias)
    exponent = emit("add.i64", exponent, _FRACTION - format.fraction)
    power = emit("bitcast.i64.f64", emit("shl.i64", exponent, _FRACTION))
    size = emit("sub.f64", emit("add.f64", size, power), power)
    overflows = emit("cmp.lte.f64.o", 2.0 ** (format.bias + 1), size)
    return _with_sign(emit, emit("select.f64", overflows, constants.inf, size), value)


def _bits_of(emit: Emitter, value: Value) -> Value:
    return emit("bitcast.f64.i64" if value.type is F64 else "bitcast.f32.i32", value)


def _from_bits(emit: Emitter, bits: Value) -> Value:
    return emit("bitcast.i64.f64" if bits.type is I64 else "bitcast.i32.f32", bits)


def _is_negative(emit: Emitter, value: Value) -> Value:
    return emit("cmp.lt.{}.s", _bits_of(emit, value), 0)


def _with_sign(emit: Emitter, value: Value, source: Value) -> Value:
    size = emit("abs.{}", value)
    return emit("select.{}", _is_negative(emit, source), emit("neg.{}", size), size)


def _truncated(emit: Emitter, value: Value) -> Value:
    return _with_sign(emit, emit("floor.{}", emit("abs.{}", value)), value)


@rule(*_DIRECT)
def _direct(emit: Emitter, op: Op, *values: Value) -> Value:
    return rounded(emit, emit(_DIRECT[type(op)], *values), op.result.type)


def _in_f64(*kinds: type[Op]) -> Callable[[Callable[..., Value]], None]:
    """Define an op that the VM lacks by those that it has."""

    def register(formula: Callable[..., Value]) -> None:
        @rule(*kinds)
        def apply(emit: Emitter, op: Op, *values: Value) -> Value:
            wide = (_as(emit, value, F64) for value in values)
            return rounded(emit, formula(emit, *wide), op.result.type)

    return register


_in_f64(math.Trunc)(_truncated)
_in_f64(math.CopySign)(_with_sign)


@_in_f64(math.Fma)
def _fma(emit: Emitter, left: Value, right: Value, addend: Value) -> Value:
    return emit("fma.f64", left, right, addend)


@_in_f64(arith.RemF)
def _remainder(emit: Emitter, left: Value, right: Value) -> Value:
    """Emit `arith.remf`.

    The VM's remainder is that of the nearest quotient, and MLIR's that of the truncated one.
    """
    divisor = emit("abs.f64", right)
    rest = emit("rem.f64", emit("abs.f64", left), divisor)
    rest = emit("select.f64", emit("cmp.lt.f64.o", rest, 0.0), emit("add.f64", rest, divisor), rest)
    return _with_sign(emit, rest, left)


@_in_f64(math.ClampF)
def _clamp(emit: Emitter, value: Value, low: Value, high: Value) -> Value:
    return emit("max.f64", emit("min.f64", value, high), low)


@_in_f64(math.Tan)
def _tan(emit: Emitter, value: Value) -> Value:
    return emit("div.f64", emit("sin.f64", value), emit("cos.f64", value))


def _other_leg(emit: Emitter, value: Value) -> Value:
    return emit(
        "sqrt.f64", emit("mul.f64", emit("sub.f64", 1.0, value), emit("add.f64", 1.0, value))
    )


@_in_f64(math.Asin)
def _asin(emit: Emitter, value: Value) -> Value:
    return emit("atan2.f64", value, _other_leg(emit, value))


@_in_f64(math.Acos)
def _acos(emit: Emitter, value: Value) -> Value:
    return emit("atan2.f64", _other_leg(emit, value), value)


@_in_f64(math.Sinh)
def _sinh(emit: Emitter, value: Value) -> Value:
    rising, falling = emit("expm1.f64", value), emit("expm1.f64", emit("neg.f64", value))
    return emit("mul.f64", emit("sub.f64", rising, falling), 0.5)


@_in_f64(math.Cosh)
def _cosh(emit: Emitter, value: Value) -> Value:
    rising, falling = emit("exp.f64", value), emit("exp.f64", emit("neg.f64", value))
    return emit("mul.f64", emit("add.f64", rising, falling), 0.5)


def _logarithm_if_large(emit: Emitter, value: Value, otherwise: Value) -> Value:
    """Return log(2x) for a large x, and else `otherwise`.

    Both inverse functions tend to log(2x), long before x squared overflows.
    """
    large = emit("add.f64", emit("log.f64", value), constants.log(2))
    return emit("select.f64", emit("cmp.lt.f64.o", 2.0**28, value), large, otherwise)


@_in_f64(math.Asinh)
def _asinh(emit: Emitter, value: Value) -> Value:
    size, square = emit("abs.f64", value), emit("mul.f64", value, value)
    below = emit("add.f64", emit("sqrt.f64", emit("add.f64", square, 1.0)), 1.0)
    small = emit("log1p.f64", emit("add.f64", size, emit("div.f64", square, below)))
    return _with_sign(emit, _logarithm_if_large(emit, size, small), value)


@_in_f64(math.Acosh)
def _acosh(emit: Emitter, value: Value) -> Value:
    excess = emit("sub.f64", value, 1.0)
    root = emit("mul.f64", emit("sqrt.f64", excess), emit("sqrt.f64", emit("add.f64", value, 1.0)))
    return _logarithm_if_large(emit, value, emit("log1p.f64", emit("add.f64", excess, root)))


@_in_f64(math.Atanh)
def _atanh(emit: Emitter, value: Value) -> Value:
    rising, falling = emit("log1p.f64", value), emit("log1p.f64", emit("neg.f64", value))
    return emit("mul.f64", emit("sub.f64", rising, falling), 0.5)


@_in_f64(math.Cbrt)
def _cbrt(emit: Emitter, value: Value) -> Value:
    return _with_sign(emit, emit("pow.f64", emit("abs.f64", value), 1 / 3), value)


@_in_f64(math.Erfc)
def _erfc(emit: Emitter, value: Value) -> Value:
    """Emit `math.erfc`.

    Past 2, `1 - erf` loses its digits, and Laplace's continued fraction converges.
    """
    fraction = value
    for term in range(60, 0, -1):
        fraction = emit("add.f64", value, emit("div.f64", term / 2, fraction))
    weight = emit("exp.f64", emit("neg.f64", emit("mul.f64", value, value)))
    tail = emit("div.f64", weight, emit("mul.f64", fraction, constants.sqrt(constants.pi)))
    near = emit("sub.f64", 1.0, emit("erf.f64", value))
    return emit("select.f64", emit("cmp.lt.f64.o", 2.0, value), tail, near)


@rule(math.FPowI)
def _integer_power(emit: Emitter, op: Op, base: Value, exponent: Value) -> Value:
    power = emit("cast.si64.f64", resized(emit, exponent, I64, "s"))
    return rounded(emit, emit("pow.f64", _as(emit, base, F64), power), op.result.type)


@rule(arith.MinimumF, arith.MaximumF, arith.MinNumF, arith.MaxNumF)
def _extreme(emit: Emitter, op: Op, left: Value, right: Value) -> Value:
    """Emit a minimum or a maximum. The VM's own two order neither NaNs nor zeros as MLIR's do."""
    is_less = emit("cmp.lt.{}.o", left, right)
    is_less = emit(
        "select.i32", emit("cmp.eq.{}.o", left, right), _is_negative(emit, left), is_less
    )
    sides = (left, right) if isinstance(op, arith.MinimumF | arith.MinNumF) else (right, left)
    chosen = emit("select.{}", is_less, *sides)
    spreads = isinstance(op, arith.MinimumF | arith.MaximumF)
    for value, other in (left, right), (right, left):
        chosen = emit("select.{}", emit("cmp.nan.{}", value), value if spreads else other, chosen)
    return chosen


@rule(arith.CmpF)
def _compare(emit: Emitter, op: arith.CmpF, left: Value, right: Value) -> Value:
    if op.predicate in ("true", "false"):
        return emit.value(int(op.predicate == "true"), "i32")
    if op.predicate in ("ord", "uno"):
        either = emit("or.i32", emit("cmp.nan.{}", left), emit("cmp.nan.{}", right))
        return either if op.predicate == "uno" else emit("xor.i32", either, 1)
    if op.predicate == "one":
        return emit("xor.i32", emit("cmp.eq.{}.u", left, right), 1)
    nan, order = op.predicate[0], op.predicate[1:]
    name = {"le": "lte", "ge": "lte", "gt": "lt"}.get(order, order)
    return emit(f"cmp.{name}.{{}}.{nan}", *((right, left) if order[0] == "g" else (left, right)))


@rule(math.IsNaN, math.IsInf, math.IsFinite, math.IsNormal)
def _classify(emit: Emitter, op: Op, value: Value) -> Value:
    if isinstance(op, math.IsNaN):
        return emit("cmp.nan.{}", value)
    size = emit("abs.{}", value)
    answer = emit(
        "cmp.eq.{}.o" if isinstance(op, math.IsInf) else "cmp.lt.{}.o", size, constants.inf
    )
    if not isinstance(op, math.IsNormal):
        return answer
    format = NARROW_FORMATS.get(op.operands[0].type.text)
    bias = 127 if value.type is F32 else _BIAS
    if format:
        bias = format.bias
    return emit("and.i32", answer, emit("cmp.lte.{}.o", 2.0 ** (1 - bias), size))


@rule(arith.ExtF, arith.TruncF)
def _resize(emit: Emitter, op: Op, value: Value) -> Value:
    return rounded(emit, value, op.result.type)


@rule(arith.SIToFP, arith.UIToFP)
def _from_integer(emit: Emitter, op: Op, value: Value) -> Value:
    sign, read = ("s", signed) if isinstance(op, arith.SIToFP) else ("u", unsigned)
    whole = resized(emit, read(emit, value, element_of(op.operands[0].type).bits), I64, sign)
    type = op.result.type
    return rounded(emit, emit(f"cast.{sign}i64.{F32 if type is F32 else F64}", whole), type)


@rule(arith.FPToSI, arith.FPToUI)
def _to_integer(emit: Emitter, op: Op, value: Value) -> Value:
    """Convert a float to an integer. The VM's casts round, where MLIR's truncate."""
    sign, type = "s" if isinstance(op, arith.FPToSI) else "u", element_of(op.result.type)
    whole = emit(f"cast.{{}}.{sign}i64", _truncated(emit, value))
    return wrapped(emit, resized(emit, whole, type), type.bits)


@rule(arith.Bitcast)
def _bitcast(emit: Emitter, op: Op, value: Value) -> Value:
    source, target = element_of(op.operands[0].type), element_of(op.result.type)
    if isinstance(source, Float):
        format = NARROW_FORMATS.get(source.name)
        bits = _encoded(emit, value, format) if format else _bits_of(emit, value)
        value = wrapped(emit, bits, source.bits)
    if not isinstance(target, Float):
        return value
    format = NARROW_FORMATS.get(target.name)
    return _decoded(emit, value, format) if format else _from_bits(emit, value)


def _encoded(emit: Emitter, value: Value, format: _Format) -> Value:
    """Return the bits of a number in a narrow format.

    Scaled so, an f64 has the format's exponent field, for subnormal numbers too.
    """
    scaled = emit("mul.f64", emit("abs.f64", _as(emit, value, F64)), 2.0 ** (format.bias - _BIAS))
    fields = emit(
        "trunc.i64.i32", emit("shr.i64.u", _bits_of(emit, scaled), _FRACTION - format.fraction)
    )
    sign = emit("shl.i32", _is_negative(emit, value), sum(format))
    return emit("or.i32", unsigned(emit, fields, sum(format)), sign)


def _decoded(emit: Emitter, bits: Value, format: _Format) -> Value:
    fields = unsigned(emit, bits, sum(format))
    wide = emit("shl.i64", emit("ext.i32.i64.u", fields), _FRACTION - format.fraction)
    is_finite = emit("cmp.lt.i32.u", fields, ((1 << format.exponent) - 1) << format.fraction)
    finite = emit("mul.f64", _from_bits(emit, wide), 2.0 ** (_BIAS - format.bias))
    special = _from_bits(emit, emit("or.i64", wide, (2 * _BIAS + 1) << _FRACTION))
    size = _as(emit, emit("select.f64", is_finite, finite, special), F32)
    return emit("select.f32", emit("cmp.lt.i32.s", bits, 0), emit("neg.f32", size), size)
