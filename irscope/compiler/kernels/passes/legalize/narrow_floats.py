"""The `widen-floats` pass: floats under 32 bits are only stored, and converted."""

from functools import cache, partial
from math import inf, isinf, isnan, nan
from typing import NamedTuple

from irscope.compiler.kernels.passes.legalize.terms import Formula, Term, expand
from irscope.compiler.passes import KernelPass, PassRewriter
from irscope.ir.core import Op
from irscope.ir.dialects import arith, flow, math, vector
from irscope.ir.numbers import bits_of, float_from_bits, numpy_type
from irscope.ir.types import BF16, F16, F32, F64, I32, Float, Integer, Scalar, element_of, like
from irscope.support.dtypes import float_limits
from irscope.targets import Target

_SIGN = 1 << 31


class WidenFloats(KernelPass, name="widen-floats"):
    """Compute on f16, bf16 and smaller floats in f32, rounding each result back."""

    target: Target

    def run_on(self, kernel: flow.Kernel, rw: PassRewriter) -> None:
        expand(kernel, rw, self._formula)

    def _formula(self, op: Op) -> Formula | None:
        if not isinstance(op, arith.OnFloats | arith.Cast | vector.Reduction):
            return None
        source, made = element_of(op.operands[0].type), element_of(op.result.type)
        if isinstance(op, arith.Bitcast) or not (_is_narrow(source) or _is_narrow(made)):
            return None
        if isinstance(op, math.IsNormal):
            return self._is_normal
        if {source, made} == {F16, F32} and self._converts_halves:
            return None
        return partial(self._in_f32, op)

    @property
    def _converts_halves(self) -> bool:
        """Whether the target converts f16 itself.

        On x86, the processors with FMA are those with F16C.
        """
        return self.target.machine != "x86_64" or self.target.has_fma

    def _in_f32(self, op: Op, *operands: Term) -> Term:
        made = element_of(op.result.type)
        first, *rest = (self._widen(x) if _is_narrow(x.element) else x for x in operands)
        working = F32 if _is_narrow(made) else made
        if isinstance(op, arith.ExtF | arith.TruncF):
            result = (
                _round_to_odd(first) if first.element is F64 else first.cast(arith.ExtF, working)
            )
        else:
            result = first.op(type(op), *rest, type=like(op.result.type, working))
            assert isinstance(result.value.owner, Op)
            result.value.owner.attributes |= op.attributes
        return self._narrow(result, made) if _is_narrow(made) else result

    def _is_normal(self, x: Term) -> Term:
        size = abs(self._widen(x))
        return (size >= _format(x.element).least) & (size < inf)

    def _widen(self, x: Term) -> Term:
        if (number := arith.constant_of(x.value)) is not None:
            return x.terms.constant(number, like(x.type, F32))
        if x.element is F16 and self._converts_halves:
            return x.cast(arith.ExtF, F32)
        code = x.bits.resize(I32)
        return (code << 16).as_float(F32) if x.element is BF16 else _decode(code, x.element)

    def _narrow(self, x: Term, type: Scalar) -> Term:
        if type is F16 and self._converts_halves:
            return x.cast(arith.TruncF, F16)
        if type is BF16:
            code = x.is_nan().choose(0x7FC0, _drop_digits(x.bits, 16))
        else:
            code = _encode(x, type)
        return code.resize(Integer(type.bits)).as_float(type)


class _Format(NamedTuple):
    mantissa: int
    bias: int
    least: float
    """The least normal number."""
    largest: int
    """The code of the largest number."""
    sign: int
    """The sign bit; 0 in a format of powers of two, which has no zero either."""
    overflow: int
    """The code for what is too large: infinity, or else NaN, or else the largest number."""
    nan: int
    """It is the sign bit alone in the formats that have no negative zero."""


@cache
def _format(type: Scalar) -> _Format:
    facts = float_limits(numpy_type(type))
    sign = 0 if facts.nexp == type.bits else 1 << type.bits - 1
    return _Format(
        facts.nmant,
        bits_of(1.0, type) >> facts.nmant,
        float(facts.smallest_normal),
        bits_of(float(facts.max), type),
        sign,
        bits_of(inf, type),
        bits_of(nan, type),
    )


def _is_narrow(type: Scalar) -> bool:
    return isinstance(type, Float) and type.bits < 32


def _decode(code: Term, type: Scalar) -> Term:
    format = _format(type)
    if not format.sign:
        power = code.equals(0).choose(bits_of(format.least, F32), code << 23).as_float(F32)
        return code.equals(format.nan).choose(nan, power)
    size = code & format.sign - 1
    normal = ((size << 23 - format.mantissa) + (127 - format.bias << 23)).as_float(F32)
    subnormal = size.cast(arith.SIToFP, F32) * (format.least / 2**format.mantissa)
    value = (size < 1 << format.mantissa).choose(subnormal, normal)
    if format.largest < format.sign - 1:
        value = (size > format.largest).choose(nan, value)
    if isinf(float_from_bits(format.overflow, type)):
        value = size.equals(format.overflow).choose(inf, value)
    value = (value.bits | (code & format.sign) << 32 - type.bits).as_float(F32)
    if isnan(float_from_bits(format.sign, type)):
        value = code.equals(format.sign).choose(nan, value)
    return value


def _encode(x: Term, type: Scalar) -> Term:
    """Return the bits of the nearest number of a narrow type, ties to even."""
    format = _format(type)
    if not format.sign:
        return ((x > 0) & (x < inf)).choose((x.bits + (1 << 22)) >> 23, format.nan)
    size = abs(x)
    normal = _drop_digits(size.bits - (127 - format.bias << 23), 23 - format.mantissa)
    # The last place of this number is worth the least subnormal, so adding it does the rounding.
    shift = format.least * 2.0 ** (23 - format.mantissa)
    code = (size < format.least).choose((size + shift).bits - bits_of(shift, F32), normal)
    code = (code > format.largest).choose(format.overflow, code)
    signed = code | (x.bits & _SIGN).shift_right_unsigned(32 - type.bits)
    if isnan(float_from_bits(format.sign, type)):
        signed = code.equals(0).choose(0, signed)
    return x.is_nan().choose(format.nan, signed)


def _drop_digits(bits: Term, count: int) -> Term:
    is_odd = bits.shift_right_unsigned(count) & 1
    return (bits + is_odd + ((1 << count - 1) - 1)).shift_right_unsigned(count)


def _round_to_odd(x: Term) -> Term:
    """Return an f64 as an f32 that rounds further as the f64 itself would."""
    nearest = x.cast(arith.TruncF, F32)
    back = nearest.cast(arith.ExtF, F64)
    toward_zero = nearest.bits - (abs(back) > abs(x)).resize(I32)
    return (toward_zero | back.compare("one", x).resize(I32)).as_float(F32)
