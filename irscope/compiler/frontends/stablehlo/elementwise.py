"""Constants, conversions, and the ops that treat each element alone."""

import math
from collections.abc import Callable
from functools import partial, reduce

from irscope.compiler.frontends import builder as tn
from irscope.compiler.frontends.builder import Array, MismatchError
from irscope.compiler.frontends.stablehlo.translator import (
    FUNCTIONS,
    RULES,
    HloTranslator,
    add_function,
    dtype_of,
    rule,
)
from irscope.ir.attributes import Number
from irscope.ir.core import Op
from irscope.ir.definition import find_op
from irscope.ir.dialects import arith, chlo, sdy
from irscope.ir.dialects.stablehlo import elementwise as hlo
from irscope.ir.dialects.stablehlo.regions import Map
from irscope.ir.types import Complex, Integer, Scalar


@tn.pointwise
def _high_product(x: Array, y: Array) -> Array:
    tb, widening = (
        x.builder,
        arith.MulUIExtended if tn.is_unsigned(x.dtype) else arith.MulSIExtended,
    )
    op = tb.rw.create(widening, *(tb.item(scalar.parts[0], x.dtype) for scalar in (x, y)))
    return tb.wrap(op.results[1], dtype=x.dtype)


_STABLEHLO: dict[str, Callable[..., Array]] = {
    "abs": tn.absolute,
    "add": tn.add,
    "and": tn.bitwise_and,
    "atan2": tn.atan2,
    "cbrt": tn.cbrt,
    "ceil": tn.ceil,
    "clamp": lambda low, x, high: tn.clamp(x, low, high),
    "complex": tn.make_complex,
    "cosine": tn.cos,
    "count_leading_zeros": tn.count_leading_zeros,
    "divide": tn.divide,
    "exponential": tn.exp,
    "exponential_minus_one": tn.expm1,
    "floor": tn.floor,
    "imag": tn.imag,
    "is_finite": tn.is_finite,
    "log": tn.log,
    "log_plus_one": tn.log1p,
    "logistic": tn.sigmoid,
    "maximum": tn.maximum,
    "minimum": tn.minimum,
    "multiply": tn.multiply,
    "negate": tn.negative,
    "not": Array.__invert__,
    "or": tn.bitwise_or,
    "popcnt": tn.count_ones,
    "power": tn.power,
    "real": tn.real,
    "remainder": tn.remainder,
    "round_nearest_afz": tn.round_away,
    "round_nearest_even": tn.round_even,
    "rsqrt": tn.rsqrt,
    "select": tn.where,
    "shift_left": tn.shift_left,
    "shift_right_arithmetic": partial(tn.shift_right, logical=False),
    "shift_right_logical": partial(tn.shift_right, logical=True),
    "sign": tn.sign,
    "sine": tn.sin,
    "sqrt": tn.sqrt,
    "subtract": tn.subtract,
    "tan": tn.tan,
    "tanh": tn.tanh,
    "xor": tn.bitwise_xor,
}
_CHLO: dict[str, Callable[..., Array]] = {
    "acos": tn.acos,
    "acosh": tn.acosh,
    "asin": tn.asin,
    "asinh": tn.asinh,
    "atan": tn.atan,
    "atanh": tn.atanh,
    "bessel_i1e": tn.bessel_i1e,
    "conj": tn.conjugate,
    "cosh": tn.cosh,
    "digamma": tn.digamma,
    "erf": tn.erf,
    "erf_inv": tn.erf_inverse,
    "erfc": tn.erfc,
    "is_inf": tn.is_inf,
    "is_neg_inf": lambda x: tn.equal(x, -math.inf),
    "is_pos_inf": lambda x: tn.equal(x, math.inf),
    "lgamma": tn.lgamma,
    "mulhi": _high_product,
    "next_after": tn.next_after,
    "polygamma": tn.polygamma,
    "sinh": tn.sinh,
    "square": tn.square,
    "tan": tn.tan,
    "zeta": tn.zeta,
}


def _aligned(op: chlo.Broadcasting, *operands: Array) -> list[Array]:
    rank, placed = max(x.rank for x in operands), list(operands)
    for number, x in enumerate(operands):
        if op.axes and x.rank < rank:
            sizes = dict(zip(op.axes, x.shape))
            placed[number] = tn.broadcast_in_dim(x, [sizes.get(n, 1) for n in range(rank)], op.axes)
    columns = zip(*((1,) * (rank - x.rank) + x.shape for x in placed))
    shape = [reduce(tn.stretched_size, column) for column in columns]
    return [tn.stretch(x, shape) for x in placed]


def _broadcasting(
    function: Callable[..., Array], tr: HloTranslator, op: chlo.Broadcasting, *operands: Array
) -> Array:
    return function(*_aligned(op, *operands))


def _add_functions() -> None:
    for dialect, functions in ("stablehlo", _STABLEHLO), ("chlo", _CHLO):
        for name, function in functions.items():
            add_function(f"{dialect}.{name}", function)
            if find_op(f"chlo.broadcast_{name}"):
                RULES[f"chlo.broadcast_{name}"] = partial(_broadcasting, function)
            if (twin := find_op(f"mhlo.{name}")) and twin.op_name not in FUNCTIONS:
                add_function(twin.op_name, function)
    for name in ("mhlo.copy", sdy.ShardingConstraint.op_name):
        add_function(name, lambda x: x)


_add_functions()


@rule(hlo.Constant, chlo.Constant)
def constant(tr: HloTranslator, op: hlo.Constant) -> Array:
    return tr.constant(op.value)


@rule(chlo.ConstantLike)
def constant_like(tr: HloTranslator, op: chlo.ConstantLike, x: Array) -> Array:
    if not isinstance(op.value, Number | bool):
        raise MismatchError("needs a real number as its value")
    return tr.full(x.shape, getattr(op.value, "value", op.value is True), dtype_of(op.result))


@rule(hlo.Compare, chlo.BroadcastCompare)
def compare(
    tr: HloTranslator, op: hlo.Compare | chlo.BroadcastCompare, x: Array, y: Array
) -> Array:
    if isinstance(op, chlo.BroadcastCompare):
        x, y = _aligned(op, x, y)
    if op.comparison == "TOTALORDER":
        x, y = tn.ordered_bits(x), tn.ordered_bits(y)
    return tn.compare(x, y, order=op.direction.lower())


@rule(hlo.Convert, hlo.Quantize, hlo.Dequantize)
def convert(tr: HloTranslator, op: Op, x: Array) -> Array:
    """Convert `x`. A real result ignores the imaginary part, even if it is a bool."""
    dtype = dtype_of(op.result)
    return (x if isinstance(dtype, Complex) else tn.real(x)).astype(dtype)


@rule(hlo.BitcastConvert)
def bitcast_convert(tr: HloTranslator, op: Op, x: Array) -> Array:
    return reinterpret(x, dtype_of(op.result))


def reinterpret(x: Array, dtype: Scalar) -> Array:
    """Return the same bits. Narrower elements lie along a last axis, least significant first."""
    if x.is_complex:
        pieces = reinterpret(tn.stack([tn.real(x), tn.imag(x)], -1), dtype)
        return tn.flatten(pieces, x.rank) if pieces.rank > x.rank else pieces
    if isinstance(dtype, Complex):
        if x.dtype.bits < dtype.part.bits:
            x = tn.split_axis(x, -1, [2, -1])
        pairs = reinterpret(x, dtype.part)
        return tn.make_complex(tn.select(pairs, -1, 0), tn.select(pairs, -1, 1))
    old, new = x.dtype.bits, dtype.bits
    bits, wanted = tn.bitcast(x, Integer(old, "u")), Integer(new, "u")
    if new < old:
        shifts = x.builder.constant(range(0, old, new), bits.dtype)
        # Without the mask, a cast to `i1` would ask whether any higher bit is set.
        bits = ((tn.expand_dims(bits, -1) >> shifts) & (1 << new) - 1).astype(wanted)
    elif new > old:
        x.builder.same_size(x.shape[-1], new // old)
        words = (tn.select(bits, -1, n).astype(wanted) << n * old for n in range(new // old))
        bits = reduce(tn.bitwise_or, words)
    return tn.bitcast(bits, dtype)


@rule(hlo.ReducePrecision)
def reduce_precision(tr: HloTranslator, op: hlo.ReducePrecision, x: Array) -> Array:
    return tn.reduce_precision(x, exponent_bits=op.exponent_bits, mantissa_bits=op.mantissa_bits)


@rule(Map)
def map_elements(tr: HloTranslator, op: Map, *operands: Array) -> list[Array]:
    return tn.elementwise(tr.scalar_function(op.body), *operands)
