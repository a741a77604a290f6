"""Arithmetic, comparisons, casts and activations."""

import math
import operator
from collections.abc import Callable
from functools import partial, reduce

from irscope.compiler.frontends import builder as tn
from irscope.compiler.frontends.builder import Array, Dim
from irscope.compiler.frontends.onnx.operands import broadcast, on_host, wide
from irscope.compiler.frontends.onnx.rules import Node, chosen, dtype_of, rule, rules
from irscope.ir.types import F32, F64, I1, Float, Scalar

Unary = Callable[[Array], Array]
Binary = Callable[[Array, Array], Array]


def _unary(function: Unary) -> Unary:
    return lambda x: function(x)


def _binary(function: Binary) -> Binary:
    return lambda x, y: function(*broadcast(x, y))


def _folded(function: Binary) -> Callable[..., Array]:
    return lambda first, *rest: reduce(_binary(function), rest, first)


def wide_sum(*terms: Array | None) -> Array:
    """Return the sum of those that are given. That of narrow floats stays in f32."""
    return _folded(tn.add)(*(wide(term) for term in terms if term is not None))


for _name in [
    "Acos",
    "Acosh",
    "Asin",
    "Asinh",
    "Atan",
    "Atanh",
    "Cos",
    "Cosh",
    "Erf",
    "Exp",
    "Expm1",
    "Log",
    "Log1p",
]:
    rule(_name)(_unary(getattr(tn, _name.lower())))
for _name in ["Relu", "Sigmoid", "Sign", "Sin", "Sinh", "Softplus", "Tan", "Tanh"]:
    rule(_name)(_unary(getattr(tn, _name.lower())))

rules(
    {
        "Abs": _unary(abs),
        "Neg": _unary(operator.neg),
        "Not BitwiseNot": _unary(operator.invert),
        "IsNaN": _unary(tn.is_nan),
        "Round": _unary(tn.round_even),
        "Floor": lambda x: on_host(tn.floor, x),
        "Ceil": lambda x: on_host(tn.ceil, x),
        "Sqrt": lambda x: on_host(tn.sqrt, x),
        "Reciprocal": lambda x: on_host(lambda y: 1 / y, x),
        "Add": _binary(partial(on_host, tn.add)),
        "Sub": _binary(partial(on_host, tn.subtract)),
        "Mul": _binary(partial(on_host, tn.multiply)),
        "Div": _binary(partial(on_host, tn.divide)),
        "And BitwiseAnd": _binary(tn.bitwise_and),
        "Or BitwiseOr": _binary(tn.bitwise_or),
        "Xor BitwiseXor": _binary(tn.bitwise_xor),
        "Less": _binary(operator.lt),
        "LessOrEqual": _binary(operator.le),
        "Greater": _binary(operator.gt),
        "GreaterOrEqual": _binary(operator.ge),
        "Max": _folded(tn.maximum),
        "Min": _folded(tn.minimum),
        "Sum": lambda *xs: wide_sum(*xs).astype(xs[0].dtype),
        "Mean": lambda *xs: (wide_sum(*xs) / len(xs)).astype(xs[0].dtype),
        "PRelu": _binary(lambda x, slope: tn.where(x < 0, x * slope, x)),
    }
)


@rule("Where")
def where(condition: Array, x: Array, y: Array) -> Array:
    return tn.where(*broadcast(condition, x, y))


@rule("Equal")
def equal(node: Node, x: Array, y: Array) -> Array:
    """Compare, and fold the test of a size against -1 that exporters make before `Expand`."""

    def same(left: Array, right: Array) -> Array:
        is_extent = isinstance(size := left.parts[0], Dim) and size in node.tb.extents
        return node.tb.scalar(0, I1) if is_extent and right.literal == -1 else tn.equal(left, right)

    return tn.elementwise(same, *broadcast(x, y))[0]


@rule("Pow")
def power(x: Array, y: Array) -> Array:
    x, y = broadcast(x, y)
    if x.is_float and y.is_integer and (y.literal is None or abs(y.literal) > 2**24):
        return tn.whole_power(x, y)
    if x.is_integer and y.is_integer:
        inner = y.dtype if y.dtype.bits > x.dtype.bits else x.dtype
    else:
        inner = F64 if x.is_integer or y.dtype is F64 else tn.widened(x.dtype)
    return tn.power(x.astype(inner), y.astype(inner)).astype(x.dtype)


@tn.pointwise
def _floored_modulo(x: Array, y: Array) -> Array:
    rest = tn.modulo(x, y)
    return tn.copysign(rest, y) if x.is_float else rest


@rule("Mod")
def modulo(x: Array, y: Array, *, fmod: int = 0) -> Array:
    return (tn.remainder if fmod else _floored_modulo)(*broadcast(x, y))


@rule("BitShift")
def shift(x: Array, y: Array, *, direction: str) -> Array:
    return chosen(direction, {"LEFT": tn.shift_left, "RIGHT": tn.shift_right})(*broadcast(x, y))


@rule("IsInf")
def is_infinite(x: Array, *, detect_negative: int = 1, detect_positive: int = 1) -> Array:
    x = wide(x)
    return (tn.equal(x, -math.inf) & detect_negative) | (tn.equal(x, math.inf) & detect_positive)


@rule("Clip")
def clip(x: Array, min: Array | float | None = None, max: Array | float | None = None) -> Array:
    """Clip to bounds that are inputs, or before opset 11 attributes."""
    x = x if min is None else tn.maximum(x, min)
    return x if max is None else tn.minimum(x, max)


def converted(x: Array, dtype: Scalar, saturate: int = 1) -> Array:
    """Convert `x`. Only the floats of 8 bits or fewer saturate."""
    if saturate and isinstance(dtype, Float) and dtype.bits <= 8:
        x = tn.clamp(x if x.dtype is F64 else x.astype(F32), *tn.finite_range(dtype))
    return on_host(lambda y: y.astype(dtype), x)


@rule("Cast")
def cast(x: Array, *, to: int, saturate: int = 1, round_mode: str = "up") -> Array:
    return converted(x, dtype_of(to), saturate)


@rule("BitCast")
def bitcast(x: Array, *, to: int) -> Array:
    """Return the same bits as another type, where a bool is a byte."""
    dtype = dtype_of(to)
    made = tn.bitcast(x.astype(tn.U8) if x.dtype is I1 else x, tn.U8 if dtype is I1 else dtype)
    return made.astype(dtype)


@rule("CastLike")
def cast_like(x: Array, like: Array, *, saturate: int = 1, round_mode: str = "up") -> Array:
    return converted(x, like.dtype, saturate)


@rule("Elu")
@tn.rounded_once
def elu(x: Array, *, alpha: float = 1) -> Array:
    return tn.where(x < 0, alpha * tn.expm1(x), x)


@rule("Selu")
@tn.rounded_once
def selu(x: Array, *, alpha: float = 1.67326319, gamma: float = 1.05070102) -> Array:
    return gamma * elu(x, alpha=alpha)


@rule("Celu")
@tn.rounded_once
def celu(x: Array, *, alpha: float = 1) -> Array:
    return tn.maximum(x, 0) + tn.minimum(alpha * tn.expm1(x / alpha), 0)


@rule("LeakyRelu")
@tn.rounded_once
def leaky_relu(x: Array, *, alpha: float = 0.01) -> Array:
    return tn.where(x < 0, alpha * x, x)


@rule("ThresholdedRelu")
@tn.pointwise
def thresholded_relu(x: Array, *, alpha: float = 1) -> Array:
    return tn.where(x > alpha, x, 0)


@rule("HardSigmoid")
@tn.rounded_once
def hard_sigmoid(x: Array, *, alpha: float = 0.2, beta: float = 0.5) -> Array:
    return tn.clamp(alpha * x + beta, 0, 1)


@rule("HardSwish")
@tn.rounded_once
def hard_swish(x: Array) -> Array:
    return x * hard_sigmoid(x, alpha=1 / 6)


@rule("Softsign")
@tn.rounded_once
def softsign(x: Array) -> Array:
    return x / (1 + abs(x))


@rule("Mish")
@tn.rounded_once
def mish(x: Array) -> Array:
    return x * tn.tanh(tn.softplus(x))


@rule("Swish")
@tn.rounded_once
def swish(x: Array, *, alpha: float = 1) -> Array:
    return x * tn.sigmoid(alpha * x)


@rule("Gelu")
def gelu(x: Array, *, approximate: str = "none") -> Array:
    return tn.gelu(x, approximate=chosen(approximate, {"none": False, "tanh": True}))


@rule("GeGLU")
@tn.rounded_once
def gated_gelu(gate: Array, x: Array, *, approximate: str = "none") -> Array:
    return gelu(gate, approximate=approximate) * x


@rule("SwiGLU")
@tn.rounded_once
def gated_swish(gate: Array, x: Array, *, alpha: float = 1) -> Array:
    return swish(gate, alpha=alpha) * x


@rule("Shrink")
def shrink(x: Array, *, bias: float = 0, lambd: float = 0.5) -> Array:
    y = x if x.is_float else x.astype(F64)
    return tn.where(y < -lambd, y + bias, tn.where(y > lambd, y - bias, 0)).astype(x.dtype)
