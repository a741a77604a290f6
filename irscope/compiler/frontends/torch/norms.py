"""Normalization layers."""

from typing import Any

from irscope.compiler.frontends import builder as tn
from irscope.compiler.frontends.builder import Array, Size
from irscope.compiler.frontends.torch.promotion import wide
from irscope.compiler.frontends.torch.reductions import norm
from irscope.compiler.frontends.torch.rules import Call, rule, rules

Optional = Array | None


def along_channels(values: Optional, x: Array) -> Any:
    return None if values is None else tn.expand_dims(values, range(1, x.rank - 1))


def _last_axes(x: Array, shape: list[Size]) -> range:
    for size, named in zip(x.shape[::-1], shape[::-1]):
        x.builder.same_size(size, named)
    return range(-len(shape), 0)


@rule("native_layer_norm layer_norm")
def layer_norm(
    x: Array, shape: list[Size], scale: Optional, bias: Optional, epsilon: float, *_: bool
) -> tuple[Array, ...]:
    return tn.normalize(x, _last_axes(x, shape), epsilon, scale, bias)


@rule("rms_norm _fused_rms_norm")
def rms_norm(x: Array, shape: list[Size], scale: Optional, epsilon: Any) -> tuple[Array, Array]:
    epsilon = float(tn.float_info(tn.widened(x.dtype)).eps) if epsilon is None else epsilon
    made, _, inverse = tn.normalize(x, _last_axes(x, shape), epsilon, scale, centre=False)
    return made, inverse


@rule("group_norm")
def group_norm(
    x: Array, groups: int, scale: Optional, bias: Optional, epsilon: float, *_: bool
) -> tuple[Array, ...]:
    split = [groups, x.shape[1] // groups]
    grouped, axes = tn.split_axis(x, 1, split), range(2, x.rank + 1)
    scale, bias = (
        None if v is None else tn.split_axis(along_channels(v, x), 0, split) for v in (scale, bias)
    )
    made, middle, inverse = tn.normalize(grouped, axes, epsilon, scale, bias)
    return tn.reshape(made, x.shape), tn.squeeze(middle, axes), tn.squeeze(inverse, axes)


def _from_batch(
    x: Array, axes: list[int], scale: Optional, bias: Optional, epsilon: float
) -> tuple[Array, ...]:
    made, *statistics = tn.normalize(
        x, axes, epsilon, along_channels(scale, x), along_channels(bias, x)
    )
    return made, *(tn.squeeze(each, axes) for each in statistics)


def _running(x: Array, axes: list[int], old: list[Array], momentum: float) -> list[Array]:
    """Return the running mean and variance after this batch."""
    news = tn.mean(wide(x), axes), tn.variance(wide(x), axes, correction=1)
    means = (tn.mean(new, 0) if new.rank > 1 else new for new in news)
    return [(wide(a) * (1 - momentum) + b * momentum).astype(a.dtype) for a, b in zip(old, means)]


def _other_axes(x: Array) -> list[int]:
    return [0, *range(2, x.rank)]


@rule("batch_norm native_batch_norm _native_batch_norm_legit", takes_call=True)
@rule("cudnn_batch_norm miopen_batch_norm", takes_call=True)
def batch_norm(call: Call, x: Array, *rest: Any) -> tuple[Any, ...]:
    return _by_channel(call, _other_axes(x), x, *rest)


def _by_channel(call: Call, axes: list[int], *operands: Any) -> tuple[Any, ...]:
    x, scale, bias, middle, variance, training, momentum, epsilon, *_ = operands
    if not training:
        return tn.batch_norm(x, middle, variance, epsilon, scale, bias), None, None, None
    if middle is not None:
        for position, new in enumerate(_running(x, axes, [middle, variance], momentum), 3):
            call.overwrite(position, new)
    return *_from_batch(x, axes, scale, bias, epsilon), None


@rule("_native_batch_norm_legit_functional", takes_call=True)
def functional_batch_norm(call: Call, x: Array, scale: Any, bias: Any, *rest: Any) -> Any:
    """Normalize a batch, and return the new running statistics as results too."""
    *old, training, momentum, epsilon = rest
    if not training:
        return *batch_norm(call, x, scale, bias, *rest)[:3], *old
    axes = _other_axes(x)
    return *_from_batch(x, axes, scale, bias, epsilon), *_running(x, axes, old, momentum)


@rule("_weight_norm _weight_norm_interface")
def weight_norm(direction: Array, length: Array, axis: int = 0) -> tuple[Array, Array]:
    others = [n for n in range(direction.rank) if n != axis]
    sizes = norm(wide(direction), 2, others, True) if others else abs(wide(direction))
    return (wide(direction) * (wide(length) / sizes)).astype(direction.dtype), sizes


rules(
    {
        "instance_norm": lambda call, x, *rest: _by_channel(call, _other_axes(x)[1:], x, *rest),
        "_native_batch_norm_legit_no_training _batch_norm_no_update": lambda call, *operands: (
            batch_norm(call, *operands[:5], False, *operands[5:])
        ),
        "_batch_norm_with_update": lambda call, *operands: batch_norm(
            call, *operands[:5], True, *operands[5:]
        ),
        "_native_batch_norm_legit.no_stats": lambda call, x, scale, bias, *rest: batch_norm(
            call, x, scale, bias, None, None, *rest
        ),
    },
    takes_call=True,
)
rule("native_group_norm")(
    lambda x, scale, bias, batch, channels, area, groups, epsilon: group_norm(
        x, groups, scale, bias, epsilon
    )
)
