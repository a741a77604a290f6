"""The backward ops that an exported training step holds. Those of windows are with the windows."""

import math
from collections.abc import Sequence
from typing import Any

from irscope.compiler.frontends import builder as tn
from irscope.compiler.frontends.builder import Array, Size
from irscope.compiler.frontends.torch import joins, losses, scatters, views
from irscope.compiler.frontends.torch.norms import along_channels
from irscope.compiler.frontends.torch.promotion import floating, formulas, wide
from irscope.compiler.frontends.torch.rules import Function, rule, rules
from irscope.compiler.frontends.torch.views import vector
from irscope.ir.types import I1, I32


def _gelu(grad: Array, x: Array, approximate: str = "none") -> Array:
    if approximate == "tanh":
        beta, kappa = math.sqrt(2 / math.pi), 0.044715
        inner = tn.tanh(beta * (x + kappa * x * x * x))
        return grad * (1 + inner + x * (1 - inner * inner) * beta * (1 + 3 * kappa * x * x)) / 2
    density = tn.exp(-x * x / 2) / math.sqrt(2 * math.pi)
    return grad * ((1 + tn.erf(x * math.sqrt(0.5))) / 2 + x * density)


def _elu(
    grad: Array, alpha: Array, scale: Array, inner: Array, is_result: Array, x: Array
) -> Array:
    below = tn.where(is_result > 0, x + alpha * scale, alpha * scale * tn.exp(x * inner)) * inner
    return grad * tn.where(x > 0, scale, below)


def _mish(grad: Array, x: Array) -> Array:
    gate = tn.tanh(tn.softplus(x))
    return grad * (gate + x * tn.sigmoid(x) * (1 - gate * gate))


formulas(
    {
        "threshold_backward": lambda grad, x, edge: tn.where(x <= edge, 0, grad),
        "hardtanh_backward": lambda grad, x, low, high: tn.where((x > low) & (x < high), grad, 0),
        "leaky_relu_backward": lambda grad, x, slope, _: tn.where(x > 0, grad, grad * slope),
        "tanh_backward": lambda grad, y: grad * (1 - y * y),
        "sigmoid_backward": lambda grad, y: grad * y * (1 - y),
        "silu_backward": lambda grad, x: grad * tn.sigmoid(x) * (1 + x * tn.sigmoid(-x)),
        "softplus_backward": lambda grad, x, beta, edge: tn.where(
            x * beta > edge, grad, grad * tn.sigmoid(x * beta)
        ),
        "hardsigmoid_backward": lambda grad, x: tn.where(abs(x) < 3, grad / 6, 0),
        "hardswish_backward": lambda grad, x: tn.where(
            x <= -3, 0, tn.where(x < 3, grad * (x / 3 + 0.5), grad)
        ),
        "mish_backward": _mish,
        "hardshrink_backward softshrink_backward": lambda grad, x, edge: tn.where(
            abs(x) <= edge, 0, grad
        ),
        "gelu_backward": _gelu,
        "elu_backward": _elu,
    }
)


@rule("_softmax_backward_data")
def softmax(grad: Array, output: Array, axis: int, code: int) -> Array:
    grad, output = vector(wide(grad)), vector(wide(output))
    return output * (grad - tn.reduce_sum(grad * output, axis, True))


@rule("_log_softmax_backward_data")
def log_softmax(grad: Array, output: Array, axis: int, code: int) -> Array:
    return wide(grad) - tn.exp(wide(output)) * tn.reduce_sum(vector(wide(grad)), axis, True)


@rule("nll_loss_backward nll_loss2d_backward")
def negative_log_likelihood(grad: Array, x: Array, target: Array, *settings: Any) -> Array:
    weight, reduction, ignored, total = settings
    axis, target = min(x.rank - 1, 1), tn.squeeze(target) if x.rank == 1 else target
    classes, weights = losses.class_weights(x, target, weight, ignored)
    shares = -wide(grad) * weights
    shares = shares / wide(total) if reduction == losses.MEAN else shares
    counts = tn.expand_dims(tn.not_equal(target, ignored), axis)
    is_target = counts & tn.equal(
        tn.positions(x, axis, classes.dtype), tn.expand_dims(classes, axis)
    )
    return tn.where(is_target, tn.expand_dims(shares, axis), 0).astype(x.dtype)


def _of_loss(slope: Function) -> Function:
    """Make a rule from a function of an input, a target and the operands after the reduction."""

    def apply(grad: Array, x: Array, target: Array, reduction: int, *settings: Any) -> Array:
        made: Array = slope(wide(x), wide(target), *settings) * wide(grad)
        return (made / made.count if reduction == losses.MEAN else made).astype(x.dtype)

    return apply


@rule("binary_cross_entropy_backward")
def binary_cross_entropy(grad: Array, x: Array, target: Array, weight: Any, reduction: int) -> Any:
    apply = _of_loss(lambda p, y: (p - y) / tn.maximum(p * (1 - p), 1e-12))
    return apply(tn.scale_and_shift(wide(grad), weight, None), x, target, reduction)


@rule("glu_backward")
def gated(grad: Array, x: Array, axis: int) -> Array:
    values, gates = tn.split(wide(x), axis, [x.shape[axis] // 2] * 2)
    of_values = wide(grad) * tn.sigmoid(gates)
    return tn.concatenate([of_values, of_values * values * tn.sigmoid(-gates)], axis)


@rule("embedding_dense_backward")
def embedding(grad: Array, indices: Array, rows: Size, padding: int, by_frequency: bool) -> Array:
    tb = grad.builder
    kept = tn.where(tn.expand_dims(tn.equal(indices, padding), -1), 0, wide(grad))
    made = tn.index_put(tb.full([rows, grad.shape[-1]], 0, kept.dtype), [indices], kept, tn.add)
    if by_frequency:
        counts = tn.index_put(tb.full([rows, 1], 0, I32), [indices], tb.scalar(1, I32), tn.add)
        made /= tn.maximum(counts, 1).astype(made.dtype)
    return made.astype(grad.dtype)


def _of_normalized(
    grad: Array, unit: Array, inverse: Array, scale: Any, axes: Sequence[int], summed: Sequence[int]
) -> list[Array]:
    """Return the three gradients of `unit * scale + bias`, with `unit` normalized on `axes`."""
    grad = wide(grad)
    scaled = tn.scale_and_shift(grad, scale, None)
    if axes:
        scaled -= tn.mean(scaled, axes, True) + unit * tn.mean(scaled * unit, axes, True)
    sums = [tn.reduce_sum(each, summed) if summed else each for each in (grad * unit, grad)]
    return [scaled * inverse, *sums]


def _as_wanted(made: Sequence[Array], wanted: Sequence[bool]) -> tuple[Array | None, ...]:
    return tuple(x if is_wanted else None for x, is_wanted in zip(made, wanted))


@rule("native_layer_norm_backward")
def layer_norm(grad: Array, x: Array, shape: list[Size], *rest: Any) -> tuple[Any, ...]:
    middle, inverse, scale, _, wanted = rest
    unit, first = (wide(x) - wide(middle)) * wide(inverse), x.rank - len(shape)
    made = _of_normalized(grad, unit, wide(inverse), scale, range(first, x.rank), range(first))
    return _as_wanted(made, wanted)


@rule("native_group_norm_backward")
def group_norm(grad: Array, x: Array, middle: Array, inverse: Array, *rest: Any) -> tuple[Any, ...]:
    scale, batch, channels, area, groups, wanted = rest
    shape = [batch, groups, channels // groups, area]
    middle, inverse = (tn.reshape(wide(v), [batch, groups, 1, 1]) for v in (middle, inverse))
    unit = (tn.reshape(wide(x), shape) - middle) * inverse
    scale = None if scale is None else tn.reshape(scale, [*shape[1:3], 1])
    of_input, *sums = _of_normalized(tn.reshape(grad, shape), unit, inverse, scale, [2, 3], [0, 3])
    return _as_wanted([tn.reshape(of_input, x.shape), *map(tn.flatten, sums)], wanted)


@rule("native_batch_norm_backward batch_norm_backward")
def batch_norm(grad: Array, x: Array, scale: Any, *rest: Any) -> tuple[Any, ...]:
    running_middle, variance, middle, inverse, training, epsilon, wanted, *_ = rest
    if not training:
        middle, inverse = running_middle, tn.rsqrt(wide(variance) + epsilon)
    middle, inverse = along_channels(wide(middle), x), along_channels(wide(inverse), x)
    unit, axes = (wide(x) - middle) * inverse, [0, *range(2, x.rank)]
    made = _of_normalized(grad, unit, inverse, along_channels(scale, x), axes * training, axes)
    return _as_wanted(made, wanted)


def _zeros(grad: Array, shape: Sequence[Size]) -> Array:
    return grad.builder.full(shape, 0, grad.dtype)


def _of_view(view: Function) -> Function:
    return lambda grad, shape, *settings: scatters.put_back(
        _zeros(grad, shape), grad, lambda places: view(places, *settings), tn.add
    )


def _of_padding(mode: str) -> Function:
    return lambda grad, x, amounts: _of_view(joins.pad)(grad, x.shape, amounts, mode)


rules(
    {
        "slice_backward": lambda grad, shape, *window: scatters.slice_scatter(
            _zeros(grad, shape), grad, *window
        ),
        "select_backward": lambda grad, shape, *place: scatters.select_scatter(
            _zeros(grad, shape), grad, *place
        ),
        "mse_loss_backward": _of_loss(lambda x, y: 2 * (x - y)),
        "huber_loss_backward": _of_loss(lambda x, y, delta: tn.clamp(x - y, -delta, delta)),
        "smooth_l1_loss_backward": _of_loss(
            lambda x, y, beta: tn.clamp((x - y) / beta, -1, 1) if beta else tn.sign(x - y)
        ),
        "soft_margin_loss_backward": _of_loss(lambda x, y: -y * tn.sigmoid(-x * y)),
        "_prelu_kernel_backward": lambda grad, x, slopes: (
            tn.where(x > 0, grad, grad * slopes),
            tn.where(x > 0, 0, grad * x),
        ),
        "diagonal_backward": _of_view(views.diagonal),
        "unfold_backward": _of_view(views.unfold),
        **{f"reflection_pad{n}d_backward": _of_padding("reflect") for n in (1, 2, 3)},
        **{f"replication_pad{n}d_backward": _of_padding("replicate") for n in (1, 2, 3)},
        "native_dropout_backward": lambda grad, mask, scale: tn.where(
            mask.astype(I1), wide(grad.astype(floating(grad.dtype))) * scale, 0
        ),
        "log_sigmoid_backward": lambda grad, x, _: grad * tn.sigmoid(-x),
    }
)
