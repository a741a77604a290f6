"""Rows of the f32 and f64 extensions.

An f32 row computes in double precision and is rounded by its register. For the five basic
operations that gives exactly the f32 result.
"""

import ctypes
import math
from collections.abc import Callable

from irscope.vm.isa.table import (
    F32,
    F64,
    I32,
    I64,
    U32,
    U64,
    Bits,
    Real,
    Width,
    row,
    rows,
)

_INDEFINITE = 1 << 63
"""What converting a NaN, or a number beyond 64 bits, gives on x86-64. C leaves it open."""


def _c_function(name: str, arity: int) -> Callable[..., float]:
    """Return C's function of this name, which gives NaN or infinity where Python's raises."""
    prototype = ctypes.CFUNCTYPE(ctypes.c_double, *[ctypes.c_double] * arity)
    return prototype((name, ctypes.CDLL(None)))


def _rounded(value: float, width: int) -> float:
    return ctypes.c_float(value).value if width == 32 else value


def _define_unary(name: str, function: Callable[..., float], f32: int, f64: int) -> None:
    @rows(name, f32=f32, f64=f64)
    def apply(value: Real) -> Real:
        return function(value)


def _define_binary(name: str, function: Callable[..., float], f32: int, f64: int) -> None:
    @rows(name, f32=f32, f64=f64)
    def apply(left: Real, right: Real) -> Real:
        return function(left, right)


_round = _c_function("round", 1)
_sqrt = _c_function("sqrt", 1)

_define_unary("vm.abs.{}", abs, 0xE010, 0xE110)
_define_unary("vm.round.{}", _round, 0xE036, 0xE13C)
_define_unary("vm.round.{}.even", _c_function("rint", 1), 0xE039, 0xE13F)
_define_binary("vm.rem.{}", _c_function("remainder", 2), 0xE00E, 0xE10E)
_define_binary("vm.atan2.{}", math.atan2, 0xE01B, 0xE121)
_define_binary("vm.pow.{}", _c_function("pow", 2), 0xE025, 0xE12B)
# Python's two keep the left operand when either is NaN, as the format's do.
_define_binary("vm.min.{}", min, 0xE037, 0xE13D)
_define_binary("vm.max.{}", max, 0xE038, 0xE13E)

for _name, _f32, _f64 in (
    ("ceil", 0xE012, 0xE112),
    ("floor", 0xE013, 0xE113),
    ("atan", 0xE01A, 0xE120),
    ("cos", 0xE01C, 0xE122),
    ("sin", 0xE01D, 0xE123),
    ("exp", 0xE01E, 0xE124),
    ("exp2", 0xE01F, 0xE125),
    ("expm1", 0xE020, 0xE126),
    ("log", 0xE021, 0xE127),
    ("log10", 0xE022, 0xE128),
    ("log1p", 0xE023, 0xE129),
    ("log2", 0xE024, 0xE12A),
    ("sqrt", 0xE027, 0xE12D),
    ("tanh", 0xE028, 0xE12E),
    ("erf", 0xE029, 0xE12F),
):
    _define_unary(f"vm.{_name}.{{}}", _c_function(_name, 1), _f32, _f64)


@rows("vm.add.{}", f32=0xE00A, f64=0xE10A)
def add(left: Real, right: Real) -> Real:
    return left + right


@rows("vm.sub.{}", f32=0xE00B, f64=0xE10B)
def subtract(left: Real, right: Real) -> Real:
    return left - right


@rows("vm.mul.{}", f32=0xE00C, f64=0xE10C)
def multiply(left: Real, right: Real) -> Real:
    return left * right


@rows("vm.div.{}", f32=0xE00D, f64=0xE10D)
def divide(left: Real, right: Real) -> Real:
    return left / right if right else left * math.copysign(math.inf, right)


@rows("vm.fma.{}", f32=0xE00F, f64=0xE10F)
def multiply_add(left: Real, right: Real, addend: Real, width: Width) -> Real:
    """Multiply and add.

    The format allows one rounding or two. IREE's released builds round twice.
    """
    return _rounded(left * right, width) + addend


@rows("vm.neg.{}", f32=0xE011, f64=0xE111)
def negate(value: Real) -> Real:
    return -value


@rows("vm.rsqrt.{}", f32=0xE026, f64=0xE12C)
def reciprocal_root(value: Real, width: Width) -> Real:
    return divide(1.0, _rounded(_sqrt(value), width))


@row("vm.trunc.f64.f32", 0xE114)
def truncate(value: F64) -> F32:
    return value


@row("vm.ext.f32.f64", 0xE115)
def extend(value: F32) -> F64:
    return value


@rows("vm.cast.si32.{}", f32=0xE014, f64=0xE116)
def from_signed_32(value: I32) -> Real:
    return value


@rows("vm.cast.ui32.{}", f32=0xE015, f64=0xE117)
def from_unsigned_32(value: U32) -> Real:
    return value


@rows("vm.cast.ui64.{}", f32=0xE03D, f64=0xE11B)
def from_unsigned_64(value: U64, width: Width) -> Real:
    if width == 32 and value >> 53:
        # On the way through a double, keep a trace of the low bits: a tie must not be made up.
        return value >> 11 << 11 | (1 << 11 if value % (1 << 11) else 0)
    return value


@rows("vm.cast.si64.{}", f32=0xE03C, f64=0xE11A)
def from_signed_64(value: I64, width: Width) -> Real:
    return math.copysign(from_unsigned_64(abs(value), width), value)


@rows("vm.cast.{}.si64", f32=0xE03A, f64=0xE11C)
def to_signed_64(value: Real) -> I64:
    """Round to an integer, taking halves away from zero, unlike a cast in C."""
    return int(_round(value)) if abs(value) < 2.0**63 else _INDEFINITE


@rows("vm.cast.{}.ui64", f32=0xE03B, f64=0xE11D)
def to_unsigned_64(value: Real) -> U64:
    return int(value) if 2.0**63 <= value < 2.0**64 else to_signed_64(value)


@rows("vm.cast.{}.si32", f32=0xE016, f64=0xE118)
@rows("vm.cast.{}.ui32", f32=0xE017, f64=0xE119)
def to_32(value: Real) -> I32:
    return to_signed_64(value)


@rows("vm.bitcast.i32.{}", f32=0xE018)
def from_bits_32(value: U32) -> Bits:
    return value


@rows("vm.bitcast.i64.{}", f64=0xE11E)
def from_bits_64(value: U64) -> Bits:
    return value


@rows("vm.bitcast.{}.i32", f32=0xE019)
def to_bits_32(value: Bits) -> U32:
    return value


@rows("vm.bitcast.{}.i64", f64=0xE11F)
def to_bits_64(value: Bits) -> U64:
    return value


@rows("vm.cmp.eq.{}.o", f32=0xE02A, f64=0xE130)
def equal(left: Real, right: Real) -> I32:
    return left == right


@rows("vm.cmp.eq.{}.u", f32=0xE02B, f64=0xE131)
def equal_or_unordered(left: Real, right: Real) -> I32:
    return not (left < right or left > right)


@rows("vm.cmp.ne.{}.o", f32=0xE02C, f64=0xE132)
@rows("vm.cmp.ne.{}.u", f32=0xE02D, f64=0xE133)
def unequal(left: Real, right: Real) -> I32:
    """Return whether two floats differ. In IREE the ordered form, too, is true of a NaN."""
    return left != right


@rows("vm.cmp.lt.{}.o", f32=0xE02E, f64=0xE134)
def less(left: Real, right: Real) -> I32:
    return left < right


@rows("vm.cmp.lt.{}.u", f32=0xE02F, f64=0xE135)
def less_or_unordered(left: Real, right: Real) -> I32:
    return not left >= right


@rows("vm.cmp.lte.{}.o", f32=0xE030, f64=0xE136)
def at_most(left: Real, right: Real) -> I32:
    return left <= right


@rows("vm.cmp.lte.{}.u", f32=0xE031, f64=0xE137)
def at_most_or_unordered(left: Real, right: Real) -> I32:
    return not left > right


@rows("vm.cmp.nan.{}", f32=0xE032, f64=0xE138)
def is_nan(value: Real) -> I32:
    return math.isnan(value)
