"""Arithmetic on `f32` and `f64`, and the conversions between `f32` and the bits of an `f16`."""

from collections.abc import Callable

from irscope.compiler.backends.spirv.assembler import Id
from irscope.compiler.backends.spirv.code import Code
from irscope.compiler.backends.spirv.integers import ORDERINGS
from irscope.ir.core import Op
from irscope.ir.dialects import arith, math

SIGN = 0x8000_0000
_RELATIONS = ORDERINGS | {"eq": "Equal", "ne": "NotEqual"}


def compare(code: Code, predicate: str, lhs: Id, rhs: Id) -> Id:
    if predicate in ("true", "false"):
        return code.literal(code.bool, predicate == "true")
    if predicate in ("ord", "uno"):
        either = code.op("LogicalOr", code.test("IsNan", lhs), code.test("IsNan", rhs))
        return either if predicate == "uno" else code.op("LogicalNot", either)
    order = "FOrd" if predicate[0] == "o" else "FUnord"
    return code.test(order + _RELATIONS[predicate[1:]], lhs, rhs)


def widen_half(code: Code, bits: Id) -> Id:
    pair = code.glsl("UnpackHalf2x16", bits, type=code.declare("TypeVector", code.f32, 2))
    return code.value("CompositeExtract", code.f32, pair, 0)


def round_to_half(code: Code, value: Id) -> Id:
    """Round to the nearest f16, ties to even.

    Vulkan's own conversions may round towards zero instead.
    """
    op, (bits,) = code.op, code.split(value)
    size = op("BitwiseAnd", bits, SIGN - 1)
    is_odd = op("BitwiseAnd", op("ShiftRightLogical", size, 13), 1)
    rebiased = op("IAdd", size, ((15 - 127) << 23) + 0xFFF)
    normal = op("ShiftRightLogical", op("IAdd", rebiased, is_odd), 13)
    # The last place of 0.5 is worth the least f16, so adding it does the rounding.
    shifted = code.exact("FAdd", code.glsl("FAbs", value), 0.5)
    subnormal = op("BitwiseAnd", code.split(shifted)[0], 0xFFFF)
    is_small, is_nan = code.test("ULessThan", size, 113 << 23), code.test("IsNan", value)
    result = code.select(is_small, subnormal, code.glsl("UMin", normal, 0x7C00))
    sign = op("ShiftRightLogical", op("BitwiseAnd", bits, SIGN), 16)
    return op("BitwiseOr", code.select(is_nan, 0x7E00, result), sign)


def _copy_sign(code: Code, size: Id, sign: Id) -> Id:
    *low, high = code.split(size)
    kept = code.op("BitwiseAnd", high, SIGN - 1)
    taken = code.op("BitwiseAnd", code.split(sign)[-1], SIGN)
    return code.join([*low, code.op("BitwiseOr", kept, taken)], size.type)


def _maximum(code: Code, lhs: Id, rhs: Id) -> Id:
    """Emit `arith.maximumf`.

    FMax may pick either of two zeros, or drop a NaN. In just those cases the sum is right.
    """
    sizes = code.exact("FAdd", code.glsl("FAbs", lhs), code.glsl("FAbs", rhs))
    special = code.test("FUnordEqual", sizes, 0.0)
    return code.select(special, code.exact("FAdd", lhs, rhs), code.glsl("FMax", lhs, rhs))


def _minimum(code: Code, lhs: Id, rhs: Id) -> Id:
    return code.op("FNegate", _maximum(code, code.op("FNegate", lhs), code.op("FNegate", rhs)))


def _divide(code: Code, lhs: Id, rhs: Id) -> Id:
    """Emit `arith.divf`.

    Vulkan may multiply by a reciprocal, which is flushed to zero for the largest divisors.
    """
    if rhs.type == code.f32:
        is_huge = code.test("FOrdGreaterThan", code.glsl("FAbs", rhs), 2.0**126)
        scale = code.select(is_huge, code.literal(code.f32, 0.25), 1.0)
        lhs, rhs = code.exact("FMul", lhs, scale), code.exact("FMul", rhs, scale)
    return code.exact("FDiv", lhs, rhs)


def _round_even(code: Code, value: Id) -> Id:
    """Round an f64 to the nearest integer, ties to even.

    The last place of 2^52 is worth 1, so adding it does the rounding.
    """
    size = code.glsl("FAbs", value)
    rounded = code.exact("FSub", code.exact("FAdd", size, 2.0**52), 2.0**52)
    is_small = code.test("FOrdLessThan", size, 2.0**52)
    return code.select(is_small, _copy_sign(code, rounded, value), value)


def _floor(code: Code, value: Id) -> Id:
    nearest = _round_even(code, value)
    is_above = code.test("FOrdGreaterThan", nearest, value)
    return code.select(is_above, code.exact("FSub", nearest, 1.0), nearest)


def _ceil(code: Code, value: Id) -> Id:
    return _copy_sign(code, _floor(code, code.exact("FNegate", value)), value)


def _trunc(code: Code, value: Id) -> Id:
    return _copy_sign(code, _floor(code, code.glsl("FAbs", value)), value)


def _rounding(name: str, of_doubles: Callable[[Code, Id], Id]) -> Callable[[Code, Id], Id]:
    """Return an emitter of a rounding op that uses `of_doubles` for f64.

    On a CPU without AVX-512, lavapipe rounds an f64 as though it had the digits of an f32.
    """
    return lambda code, x: code.glsl(name, x) if x.type == code.f32 else of_doubles(code, x)


def _fma(code: Code, *values: Id) -> Id:
    """Emit a fused multiply-add that is marked as exact.

    Unless it is marked, Mesa takes a chain of these apart and folds their constants together.
    """
    result = code.glsl("Fma", *values)
    code.add("Decorate", result, "NoContraction")
    return result


def _exact(name: str) -> Callable[..., Id]:
    return lambda code, *values: code.exact(name, *values)


def _glsl(name: str) -> Callable[..., Id]:
    return lambda code, *values: code.glsl(name, *values)


ON_FLOATS: dict[type[Op], Callable[..., Id]] = {
    arith.AddF: _exact("FAdd"),
    arith.SubF: _exact("FSub"),
    arith.MulF: _exact("FMul"),
    arith.DivF: _divide,
    arith.NegF: _exact("FNegate"),
    arith.MaximumF: _maximum,
    arith.MinimumF: _minimum,
    arith.MaxNumF: _glsl("NMax"),
    arith.MinNumF: _glsl("NMin"),
    math.AbsF: _glsl("FAbs"),
    math.Ceil: _rounding("Ceil", _ceil),
    math.CopySign: _copy_sign,
    math.Exp2: _glsl("Exp2"),
    math.Floor: _rounding("Floor", _floor),
    math.Fma: _fma,
    math.IsInf: lambda code, value: code.test("IsInf", value),
    math.IsNaN: lambda code, value: code.test("IsNan", value),
    math.RoundEven: _rounding("RoundEven", _round_even),
    math.Sqrt: _glsl("Sqrt"),
    math.Trunc: _rounding("Trunc", _trunc),
}
