"""From one element type to another, and between complex numbers and their parts."""

from functools import partial

from irscope.compiler.frontends.builder.array import Array, MismatchError
from irscope.compiler.frontends.builder.dtypes import (
    finite_range,
    is_unsigned,
    logical,
    real_type,
    storage,
    widened,
)
from irscope.compiler.frontends.builder.mapping import elementwise, pointwise, same_dtype
from irscope.compiler.generics.polynomials import Dim
from irscope.ir.core import Op
from irscope.ir.dialects import arith
from irscope.ir.types import F32, I1, I64, INDEX, Complex, Float, Integer, Scalar


def real(x: Array) -> Array:
    return x.holding(x.parts[0], dtype=real_type(x.dtype))


def imag(x: Array) -> Array:
    if x.is_complex:
        return x.holding(x.parts[1], dtype=real_type(x.dtype))
    return x.builder.full(x.shape, 0, x.dtype)


def make_complex(re: Array, im: Array) -> Array:
    same_dtype(re, im)
    if (re.shape, re.reads) == (im.shape, im.reads) and (
        (re.is_uniform and im.is_uniform) or (re.in_tensor and im.in_tensor)
    ):
        return re.holding(*re.parts, *im.parts, dtype=Complex(re.dtype))
    return elementwise(make_complex, re, im)[0]


@pointwise
def conjugate(x: Array) -> Array:
    return make_complex(real(x), -imag(x)) if x.is_complex else x


def cast(x: Array, dtype: Scalar) -> Array:
    """Convert as C does, except that floats out of an integer's range saturate."""
    dtype = logical(dtype)
    if x.dtype is dtype:
        return x
    if x.in_tensor and x.is_integer and storage(x.dtype) is storage(dtype):
        return x.holding(*x.parts, dtype=dtype)
    return elementwise(partial(_cast, dtype=dtype), x)[0]


def _cast(x: Array, dtype: Scalar) -> Array:
    tb, source = x.builder, x.dtype
    if isinstance(dtype, Complex):
        return make_complex(cast(real(x), dtype.part), cast(imag(x), dtype.part))
    if x.is_complex:
        return cast(real(x), I1) | cast(imag(x), I1) if dtype is I1 else cast(real(x), dtype)
    if dtype is I1:
        comparison, predicate = (arith.CmpF, "une") if x.is_float else (arith.CmpI, "ne")
        return tb.emit(comparison, x, tb.scalar(0, source), dtype=I1, predicate=predicate)
    if isinstance(x.parts[0], Dim) and isinstance(dtype, Integer) and dtype.bits >= 32:
        return x.holding(*x.parts, dtype=dtype)
    if INDEX in (source, dtype) and (x.is_float or isinstance(dtype, Float)):
        return cast(cast(x, I64), dtype)
    if x.is_float and isinstance(dtype, Float) and source.bits == dtype.bits:
        return cast(cast(x, F32), dtype)
    if x.is_integer and storage(source) is storage(dtype):
        return tb.full((), x.literal, dtype) if x.literal else x.holding(*x.parts, dtype=dtype)
    if x.is_float and isinstance(dtype, Integer):
        return _saturated(cast(x, widened(source)), dtype)
    return tb.emit(_conversion(source, dtype), x, dtype=dtype)


def _saturated(x: Array, dtype: Scalar) -> Array:
    """Convert to an integer with saturation, where the plain ops differ between targets."""
    least, greatest = finite_range(dtype)
    fits = (x > least) & (x < greatest + 1)
    op_class = arith.FPToUI if is_unsigned(dtype) else arith.FPToSI
    select = partial(x.builder.emit, arith.Select)
    zero, low, high = (x.builder.scalar(bound, dtype) for bound in (0, least, greatest))
    whole = x.builder.emit(op_class, select(fits, x, x.builder.scalar(0, x.dtype)), dtype=dtype)
    return select(fits, whole, select(x > 0, high, select(x < 0, low, zero)))


def _conversion(source: Scalar, target: Scalar) -> type[Op]:
    grows = target.bits > source.bits
    if isinstance(source, Float):
        return arith.ExtF if grows else arith.TruncF
    unsigned = is_unsigned(source)
    if isinstance(target, Float):
        return arith.UIToFP if unsigned else arith.SIToFP
    if INDEX in (source, target):
        return arith.IndexCastUI if unsigned else arith.IndexCast
    return (arith.ExtUI if unsigned else arith.ExtSI) if grows else arith.TruncI


def bitcast(x: Array, dtype: Scalar) -> Array:
    """Return the same bits as a real type of the same width."""
    dtype = logical(dtype)
    if x.dtype.bits != dtype.bits or x.is_complex or isinstance(dtype, Complex):
        raise MismatchError(f"cannot read the bits of {x.dtype} as {dtype}")
    if storage(x.dtype) is storage(dtype):
        return cast(x, dtype)
    return elementwise(lambda bits: x.builder.emit(arith.Bitcast, bits, dtype=dtype), x)[0]
