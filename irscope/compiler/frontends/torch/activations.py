"""Activation functions."""

from irscope.compiler.frontends import builder as tn
from irscope.compiler.frontends.builder import Array, Operand
from irscope.compiler.frontends.torch.promotion import compute, converted, formulas
from irscope.compiler.frontends.torch.rules import rule, rules
from irscope.compiler.frontends.torch.views import vector
from irscope.ir.types import F32

_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805


def _elu(x: Array, alpha: Operand = 1, scale: Operand = 1, input_scale: Operand = 1) -> Array:
    return tn.where(x > 0, x, tn.expm1(x * input_scale) * alpha) * scale


def _softplus(x: Array, beta: Array, threshold: Array) -> Array:
    return tn.where(x * beta > threshold, x, tn.softplus(x * beta) / beta)


def _hard_sigmoid(x: Array) -> Array:
    return tn.clamp(x + 3, 0, 6) / 6


def _leaky(x: Array, slope: Operand) -> Array:
    return tn.where(x > 0, x, x * slope)


formulas(
    {
        "gelu": lambda x, approximate="none": tn.gelu(x, approximate=approximate == "tanh"),
        "silu": tn.silu,
        "mish": lambda x: x * tn.tanh(tn.softplus(x)),
        "elu": _elu,
        "selu": lambda x: _elu(x, _SELU_ALPHA, _SELU_SCALE),
        "celu": lambda x, alpha: _elu(x, alpha, 1, 1 / alpha),
        "leaky_relu _prelu_kernel": _leaky,
        "softplus": _softplus,
        "hardsigmoid": _hard_sigmoid,
        "hardswish": lambda x: x * _hard_sigmoid(x),
        "hardshrink": lambda x, edge: tn.where(abs(x) <= edge, 0, x),
        "softshrink": lambda x, edge: x - tn.clamp(x, -edge, edge),
        "log_sigmoid": lambda x: -tn.softplus(-x),
    }
)


@rule("prelu")
def prelu(x: Array, slopes: Array) -> Array:
    along_channels = [-1, *[1] * (x.rank - 2)] if x.rank > 1 else []
    return _leaky(x, tn.reshape(slopes, along_channels))


@rule("glu")
def glu(x: Array, axis: int = -1) -> Array:
    values, gates = tn.split(x, axis, [x.shape[axis] // 2] * 2)
    return compute(lambda a, b: a * tn.sigmoid(b), [values, gates], x.dtype, tn.widened(x.dtype))


def _widened_if(x: Array, half_to_float: bool) -> Array:
    return vector(x.astype(F32) if half_to_float else x)


rules(
    {
        "relu": tn.relu,
        "relu6": lambda x: tn.clamp(x, 0, 6),
        "hardtanh": tn.clamp,
        "threshold": lambda x, edge, value: tn.where(x <= edge, value, x),
        "log_sigmoid_forward": lambda x: (-tn.softplus(-x), tn.exp(-abs(x))),
        "softmax softmax.int": lambda x, axis, code=None: tn.softmax(
            vector(converted(x, code)), axis
        ),
        "_safe_softmax": lambda x, axis, code=None: tn.softmax(
            vector(converted(x, code)), axis, safe=True
        ),
        "log_softmax log_softmax.int": lambda x, axis, code=None: tn.log_softmax(
            vector(converted(x, code)), axis
        ),
        "_softmax": lambda x, axis, widen: tn.softmax(_widened_if(x, widen), axis),
        "_log_softmax": lambda x, axis, widen: tn.log_softmax(_widened_if(x, widen), axis),
    }
)
