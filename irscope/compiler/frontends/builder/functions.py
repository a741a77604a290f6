"""Elementary functions of real and complex numbers."""

import math as python_math

from irscope.compiler.frontends.builder.arithmetic import (
    copysign,
    equal,
    hypot,
    maximum,
    minimum,
    not_equal,
    where,
)
from irscope.compiler.frontends.builder.array import Array, MismatchError
from irscope.compiler.frontends.builder.casts import bitcast, imag, make_complex, real
from irscope.compiler.frontends.builder.dtypes import is_unsigned, widened
from irscope.compiler.frontends.builder.mapping import Function, pointwise, rounded_once, same_dtype
from irscope.ir.core import Op
from irscope.ir.dialects import math
from irscope.ir.types import I1, Integer

MAX_UNROLLED_POWER = 8


def _function(op_class: type[Op], on_complex: Function | None = None) -> Function:
    def apply(*scalars: Array) -> Array:
        same_dtype(*scalars)
        first = scalars[0]
        if first.is_complex and on_complex:
            return on_complex(*scalars)
        if not first.is_float:
            raise MismatchError(f"does not work on {first.dtype}")
        return first.builder.emit(op_class, *scalars)

    return pointwise(apply)


def _rounding(op_class: type[Op]) -> Function:
    on_floats = _function(op_class)
    return lambda x: x if x.is_integer else on_floats(x)


def _times_i(z: Array, sign: int = 1) -> Array:
    return make_complex(imag(z) * -sign, real(z) * sign)


def _complex_exp(z: Array) -> Array:
    size, angle = exp(real(z)), imag(z)
    return make_complex(size * cos(angle), where(equal(angle, 0), angle, size * sin(angle)))


def _complex_expm1(z: Array) -> Array:
    a, b = real(z), imag(z)
    return make_complex(expm1(a) * cos(b) - 2 * square(sin(b / 2)), exp(a) * sin(b))


def _complex_log(z: Array) -> Array:
    """Return `log(z)`. Near the unit circle, rounding `abs(z)` would lose the real part."""
    large, small = maximum(abs(real(z)), abs(imag(z))), minimum(abs(real(z)), abs(imag(z)))
    near_one = log1p((large - 1) * (large + 1) + small * small) / 2
    return make_complex(where(abs(large - 1) < 0.5, near_one, log(abs(z))), angle(z))


def _complex_log1p(z: Array) -> Array:
    a, b = real(z), imag(z)
    near_zero = log1p(a * (a + 2) + b * b) / 2
    return make_complex(where(abs(z) < 0.5, near_zero, log(hypot(a + 1, b))), atan2(b, a + 1))


def _complex_sqrt(z: Array) -> Array:
    a, b = real(z), imag(z)
    large = sqrt(abs(a) / 2 + abs(z) / 2)
    small = where(equal(large, 0), 0, abs(b) / (2 * large))
    return make_complex(where(a < 0, small, large), copysign(where(a < 0, large, small), b))


def _complex_sinh(z: Array) -> Array:
    return make_complex(sinh(real(z)) * cos(imag(z)), cosh(real(z)) * sin(imag(z)))


def _complex_cosh(z: Array) -> Array:
    return make_complex(cosh(real(z)) * cos(imag(z)), sinh(real(z)) * sin(imag(z)))


def _complex_tanh(z: Array) -> Array:
    a, b = tanh(real(z)), tan(imag(z))
    return make_complex(a, b) / (1 + make_complex(imag(a), a * b))


def _roots_about_one(z: Array) -> tuple[Array, Array]:
    """Return `sqrt(1 - z)` and `sqrt(1 + z)`, of which Kahan makes the inverse sine and cosine.

    His forms keep to the right side of the branch cuts, and do not cancel near 1.
    """
    return sqrt(make_complex(1 - real(z), -imag(z))), sqrt(make_complex(1 + real(z), imag(z)))


def _complex_asin(z: Array) -> Array:
    lower, upper = _roots_about_one(z)
    return make_complex(
        atan2(real(z), real(lower * upper)),
        asinh(real(lower) * imag(upper) - imag(lower) * real(upper)),
    )


def _complex_acos(z: Array) -> Array:
    lower, upper = _roots_about_one(z)
    return make_complex(2 * atan2(real(lower), real(upper)), -imag(asin(z)))


def _complex_acosh(z: Array) -> Array:
    turned = acos(z)
    return make_complex(abs(imag(turned)), copysign(real(turned), imag(z)))


def _complex_atanh(z: Array) -> Array:
    return (log1p(z) - log1p(-z)) / 2


def _complex_atan2(y: Array, x: Array) -> Array:
    return _times_i(log((x + _times_i(y)) / sqrt(x * x + y * y)), -1)


floor = _rounding(math.Floor)
ceil = _rounding(math.Ceil)
trunc = _rounding(math.Trunc)
round_even = _rounding(math.RoundEven)
round_away = _rounding(math.Round)
exp = _function(math.Exp, _complex_exp)
exp2 = _function(math.Exp2, lambda z: exp(z * python_math.log(2)))
expm1 = _function(math.ExpM1, _complex_expm1)
log = _function(math.Log, _complex_log)
log2 = _function(math.Log2, lambda z: log(z) / python_math.log(2))
log10 = _function(math.Log10, lambda z: log(z) / python_math.log(10))
log1p = _function(math.Log1p, _complex_log1p)
sqrt = _function(math.Sqrt, _complex_sqrt)
rsqrt = _function(math.Rsqrt, lambda z: 1 / sqrt(z))
cbrt = _function(math.Cbrt, lambda z: power(z, 1 / 3))
sin = _function(math.Sin, lambda z: _times_i(sinh(_times_i(z)), -1))
cos = _function(math.Cos, lambda z: cosh(_times_i(z)))
tan = _function(math.Tan, lambda z: _times_i(tanh(_times_i(z)), -1))
sinh: Function = _function(math.Sinh, _complex_sinh)
cosh: Function = _function(math.Cosh, _complex_cosh)
tanh: Function = _function(math.Tanh, _complex_tanh)
asin = _function(math.Asin, _complex_asin)
acos: Function = _function(math.Acos, _complex_acos)
atan = _function(math.Atan, lambda z: _times_i(atanh(_times_i(z)), -1))
atan2 = _function(math.Atan2, _complex_atan2)
asinh = _function(math.Asinh, lambda z: _times_i(asin(_times_i(z)), -1))
acosh = _function(math.Acosh, _complex_acosh)
atanh: Function = _function(math.Atanh, _complex_atanh)
erf = _function(math.Erf)
erfc = _function(math.Erfc)
_power = _function(math.PowF, lambda z, w: where(equal(w, 0), 1, exp(w * log(z))))


@pointwise
def square(x: Array) -> Array:
    return x * x


@pointwise
def angle(z: Array) -> Array:
    return atan2(imag(z), real(z))


@rounded_once
def sigmoid(x: Array) -> Array:
    return 1 / (1 + exp(-x))


@rounded_once
def power(base: Array, exponent: Array) -> Array:
    same_dtype(base, exponent)
    if exponent.literal and exponent.literal in range(MAX_UNROLLED_POWER + 1):
        count = int(exponent.literal)
        half = base if count == 1 else square(power(base, count // 2))
        return half * base if count > 1 and count % 2 else half
    if not base.is_integer:
        return _power(base, exponent)
    if is_unsigned(base.dtype):
        # The op would read the top bit as a sign.
        half = base.builder.emit(math.IPowI, base, exponent >> 1)
        return half * half * where(equal(exponent & 1, 1), base, 1)
    return base.builder.emit(math.IPowI, base, exponent)


@pointwise
def whole_power(base: Array, exponent: Array) -> Array:
    """Raise a float to an integer, whose parity is taken before it is rounded to a float."""
    wide = base.astype(widened(base.dtype))
    size = power(abs(wide), exponent.astype(wide.dtype))
    return where(equal(exponent & 1, 1), copysign(size, wide), size).astype(base.dtype)


@pointwise
def is_nan(x: Array) -> Array:
    return not_equal(x, x)


@pointwise
def is_inf(x: Array) -> Array:
    if x.is_complex:
        return is_inf(real(x)) | is_inf(imag(x))
    return equal(abs(x), python_math.inf) if x.is_float else x.builder.scalar(False, I1)


@pointwise
def is_finite(x: Array) -> Array:
    return ~(is_nan(x) | is_inf(x))


@pointwise
def sign_bit(x: Array) -> Array:
    return (bitcast(x, Integer(x.dtype.bits)) if x.is_float else x) < 0
