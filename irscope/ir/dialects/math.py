"""Mathematical functions, element by element."""

from irscope.ir.definition import define
from irscope.ir.dialects.arith import (
    FASTMATH,
    FloatBinary,
    FloatUnary,
    IntegerBinary,
    IntegerUnary,
    OnFloats,
)
from irscope.ir.fields import attribute, mask_for, operand, result, same_as
from irscope.ir.kinds import FLAG


class FloatTest(OnFloats):
    input = operand()
    output = result(mask_for("input"))
    syntax = f"$input {FASTMATH} `:` type($input)"


@define("math.fma")
class Fma(OnFloats):
    """`lhs * rhs + addend`, rounded once where the target can."""

    lhs = operand()
    rhs = operand(same_as("lhs"))
    addend = operand(same_as("lhs"))
    output = result(same_as("lhs"))
    syntax = f"$lhs `,` $rhs `,` $addend {FASTMATH} `:` type($output)"


@define("math.clampf")
class ClampF(OnFloats):
    input = operand()
    low = operand(same_as("input"))
    high = operand(same_as("input"))
    output = result(same_as("input"))
    syntax = f"$input `to` ` ` `[` $low `,` $high `]` {FASTMATH} `:` type($output)"


@define("math.fpowi")
class FPowI(OnFloats):
    base = operand()
    exponent = operand()
    output = result(same_as("base"))
    syntax = f"$base `,` $exponent {FASTMATH} `:` type($base) `,` type($exponent)"


# fmt: off
@define("math.absf")
class AbsF(FloatUnary): ...
@define("math.acos")
class Acos(FloatUnary): ...
@define("math.acosh")
class Acosh(FloatUnary): ...
@define("math.asin")
class Asin(FloatUnary): ...
@define("math.asinh")
class Asinh(FloatUnary): ...
@define("math.atan")
class Atan(FloatUnary): ...
@define("math.atanh")
class Atanh(FloatUnary): ...
@define("math.cbrt")
class Cbrt(FloatUnary): ...
@define("math.ceil")
class Ceil(FloatUnary): ...
@define("math.cos")
class Cos(FloatUnary): ...
@define("math.cosh")
class Cosh(FloatUnary): ...
@define("math.erf")
class Erf(FloatUnary): ...
@define("math.erfc")
class Erfc(FloatUnary): ...
@define("math.exp")
class Exp(FloatUnary): ...
@define("math.exp2")
class Exp2(FloatUnary):
    is_native = attribute(FLAG, False, key="irscope.native")
    """It is a GPU's own instruction, on one f32: off by a few last bits, and never subnormal."""
@define("math.expm1")
class ExpM1(FloatUnary): ...
@define("math.floor")
class Floor(FloatUnary): ...
@define("math.log")
class Log(FloatUnary): ...
@define("math.log10")
class Log10(FloatUnary): ...
@define("math.log1p")
class Log1p(FloatUnary): ...
@define("math.log2")
class Log2(FloatUnary): ...
@define("math.round")
class Round(FloatUnary): ...
@define("math.roundeven")
class RoundEven(FloatUnary): ...
@define("math.rsqrt")
class Rsqrt(FloatUnary): ...
@define("math.sin")
class Sin(FloatUnary): ...
@define("math.sinh")
class Sinh(FloatUnary): ...
@define("math.sqrt")
class Sqrt(FloatUnary): ...
@define("math.tan")
class Tan(FloatUnary): ...
@define("math.tanh")
class Tanh(FloatUnary): ...
@define("math.trunc")
class Trunc(FloatUnary): ...
@define("math.atan2")
class Atan2(FloatBinary): ...
@define("math.copysign")
class CopySign(FloatBinary): ...
@define("math.powf")
class PowF(FloatBinary): ...
@define("math.absi")
class AbsI(IntegerUnary): ...
@define("math.ctlz")
class CountLeadingZeros(IntegerUnary): ...
@define("math.cttz")
class CountTrailingZeros(IntegerUnary): ...
@define("math.ctpop")
class CountOnes(IntegerUnary): ...
@define("math.ipowi")
class IPowI(IntegerBinary): ...
@define("math.isnan")
class IsNaN(FloatTest): ...
@define("math.isinf")
class IsInf(FloatTest): ...
@define("math.isfinite")
class IsFinite(FloatTest): ...
@define("math.isnormal")
class IsNormal(FloatTest): ...
# fmt: on
