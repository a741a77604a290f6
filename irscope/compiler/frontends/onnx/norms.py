"""Normalizations. Statistics are taken in f32 or wider, whatever `stash_type` allows."""

from irscope.compiler.frontends import builder as tn
from irscope.compiler.frontends.builder import Array, Slide
from irscope.compiler.frontends.onnx.operands import along_channels, wide
from irscope.compiler.frontends.onnx.rules import Node, dtype_of, rule


@rule("LayerNormalization")
def layer_norm(
    x: Array,
    scale: Array,
    bias: Array | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> tuple[Array, ...]:
    made, *statistics = tn.normalize(x, range(x.axis(axis), x.rank), epsilon, scale, bias)
    return made, *(each.astype(dtype_of(stash_type)) for each in statistics)


@rule("RMSNormalization")
def rms_norm(
    x: Array, scale: Array, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Array:
    axes = range(x.axis(axis), x.rank)
    return tn.normalize(wide(x), axes, epsilon, scale, centre=False)[0].astype(scale.dtype)


@rule("InstanceNormalization")
def instance_norm(x: Array, scale: Array, bias: Array, *, epsilon: float = 1e-5) -> Array:
    scale, bias = along_channels(scale, x), along_channels(bias, x)
    return tn.normalize(x, range(2, x.rank), epsilon, scale, bias)[0]


@rule("GroupNormalization")
def group_norm(
    x: Array,
    scale: Array,
    bias: Array,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Array:
    """Normalize groups. Scale and bias are by group before opset 21, and by channel since."""
    groups = tn.split_axis(x, 1, [num_groups, x.shape[1] // num_groups])
    scale, bias = (tn.reshape(n, [num_groups, -1, *[1] * (x.rank - 2)]) for n in (scale, bias))
    return tn.reshape(tn.normalize(groups, range(2, groups.rank), epsilon, scale, bias)[0], x.shape)


@rule("BatchNormalization")
def batch_norm(
    node: Node,
    x: Array,
    scale: Array,
    bias: Array,
    mean: Array,
    variance: Array,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
    spatial: int = 1,
) -> tuple[Array, ...]:
    axis = min(1, x.rank - 1)
    if not training_mode and not (node.opset < 14 and len(node.op.results) > 1):
        return tn.batch_norm(x, mean, variance, epsilon, scale, bias, axis), mean, variance
    others = [n for n in range(x.rank) if n != axis]
    seen = tn.mean(wide(x), others), tn.variance(wide(x), others)
    running = (
        old * momentum + new.astype(old.dtype) * (1 - momentum)
        for old, new in zip((mean, variance), seen)
    )
    return tn.batch_norm(x, *seen, epsilon, scale, bias, axis), *running


@rule("MeanVarianceNormalization")
def standardize(x: Array, *, axes: list[int] | None = None, epsilon: float = 1e-9) -> Array:
    over = [0, 2, 3] if axes is None else axes or None
    centred = wide(x) - tn.mean(wide(x), over, True)
    return (centred / (tn.sqrt(tn.mean(tn.square(centred), over, True)) + epsilon)).astype(x.dtype)


@rule("LpNormalization")
def unit_length(x: Array, *, axis: int = -1, p: int = 2) -> Array:
    total = tn.reduce_sum(abs(wide(x)) ** p, axis, True)
    length = tn.sqrt(total) if p == 2 else total ** (1 / p)
    return tn.where(tn.equal(length, 0), 0, wide(x) / length).astype(x.dtype)


@rule("LRN")
def local_response(
    x: Array, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1
) -> Array:
    squares, window, slides = tn.square(wide(x)), [1] * x.rank, [Slide()] * x.rank
    window[1], slides[1] = size, Slide(1, (size - 1) // 2, size // 2)
    zero = x.builder.scalar(0, squares.dtype)
    (totals,) = tn.reduce_window(tn.add, [squares], [zero], window, slides)
    return (wide(x) / (bias + alpha / size * totals) ** beta).astype(x.dtype)
