"""Images at other resolutions, and at positions that a grid gives."""

from collections.abc import Callable
from functools import partial
from typing import Any

from irscope.compiler.frontends import builder as tn
from irscope.compiler.frontends.builder import Array, Size
from irscope.compiler.frontends.torch.convolutions import per_axis
from irscope.compiler.frontends.torch.numbers import converted_number, on_host
from irscope.compiler.frontends.torch.pooling import adaptive_average_pool
from irscope.compiler.frontends.torch.promotion import as_array, floating, wide
from irscope.compiler.frontends.torch.rules import rule, rules
from irscope.ir.types import F32, I32, I64, Scalar


def _step(x: Array, axis: int, size: Size, corners: bool, scale: Any, dtype: Scalar) -> Array:
    """Return how far apart in the input two neighbours of the output are."""
    ratio = x.shape[axis], size
    if corners:
        ratio = ratio[0] - 1, tn.larger(size - 1, 1)
    elif scale is not None:
        ratio = 1, scale
    return as_array(x.builder, on_host(x.builder, tn.divide, *ratio, floats=True), dtype)


def _nearest(shift: float, x: Array, axis: int, size: Size, corners: bool, scale: Any) -> Array:
    at = (tn.iota(x.builder, size, F32) + shift) * _step(x, axis, size, False, scale, F32)
    return tn.take(x, at.astype(I32), axis, "clamp")


def _interpolated(
    taps: Callable[[Array], tn.Taps], x: Array, axis: int, size: Size, corners: bool, scale: Any
) -> Array:
    if size == x.shape[axis] and taps is tn.linear_taps:
        return x
    at, step = tn.iota(x.builder, size, x.dtype), _step(x, axis, size, corners, scale, x.dtype)
    at = at * step if corners else (at + 0.5) * step - 0.5
    terms = [
        tn.take(x, place.astype(I32), axis, "clamp") * tn.expand_dims(weight, range(1, -axis))
        for place, weight in taps(at)
    ]
    return sum(terms[1:], terms[0])


def _antialiased(
    kernel: Callable[[Array], Array], x: Array, axis: int, size: Size, corners: bool, scale: Any
) -> Array:
    """Resample one axis as weighted sums of whole rows, since the kernel widens with the step."""
    tb, step = x.builder, _step(x, axis, size, corners, scale, x.dtype)
    centres = (tn.iota(tb, size, x.dtype) + 0.5) * step
    sources = tn.expand_dims(tn.iota(tb, x.shape[axis], x.dtype), 1) + 0.5
    weights = kernel(abs(sources - centres) / tn.maximum(step, 1))
    weights /= tn.reduce_sum(weights, 0, True)
    return tn.move_axis(tn.move_axis(x, axis, -1) @ weights, -1, axis)


_ALONG_AN_AXIS: dict[str, Callable[..., Array]] = {
    "nearest": partial(_nearest, 0),
    "nearest-exact": partial(_nearest, 0.5),
    "linear": partial(_interpolated, tn.linear_taps),
    "cubic": partial(_interpolated, tn.cubic_taps),
    "linear-aa": partial(_antialiased, lambda distance: tn.maximum(1 - distance, 0)),
    "cubic-aa": partial(_antialiased, partial(tn.cubic_weight, sharpness=-0.5)),
}


def _scaled_size(x: Array, size: Size, scale: Any) -> Size:
    if isinstance(scale, int | float) and scale == int(scale):
        return size * int(scale)
    scaled = on_host(x.builder, lambda n, factor: tn.floor(n * factor), size, scale, floats=True)
    return converted_number(x.builder, scaled, I64)  # type: ignore[return-value]


def _whole_factors(x: Array, shape: list[Size], scales: list[Any]) -> list[Size]:
    """Return how many times each axis grows, or nothing unless each is a whole number."""
    factors = [new // old for new, old in zip(shape, x.shape[2:])]
    checks = zip(factors, x.shape[2:], shape, scales)
    fit = (isinstance(n, int) and n * old == new and s in (None, n) for n, old, new, s in checks)
    return factors if all(fit) else []


def resample(mode: str, x: Array, shape: Any, corners: bool, scales: Any) -> Array:
    count = x.rank - 2
    scales = per_axis(scales or [None], count)
    if shape is None:
        shape = [_scaled_size(x, size, scale) for size, scale in zip(x.shape[2:], scales)]
    if mode == "area":
        return adaptive_average_pool(count, x, shape)
    shape = per_axis(shape, count)
    if mode.startswith("nearest") and (copies := _whole_factors(x, shape, scales)):
        pairs = [n for pair in zip(x.shape[2:], copies) for n in pair]
        spread = tn.broadcast_in_dim(x, [*x.shape[:2], *pairs], [0, 1, *range(2, 2 + 2 * count, 2)])
        return tn.reshape(spread, [*x.shape[:2], *shape])
    made = x if mode.startswith("nearest") else x.astype(tn.widened(floating(x.dtype)))
    for axis, size, scale in reversed(list(zip(range(-count, 0), shape, scales))):
        made = _ALONG_AN_AXIS[mode](made, axis, size, corners, scale)
    return (tn.round_away(made) if x.is_integer else made).astype(x.dtype)


def _register(name: str, mode: str) -> None:
    """Register a mode's ops. Only the modes that interpolate have an `align_corners` operand."""

    def apply(x: Array, shape: Any, *rest: Any) -> Array:
        corners, *scales = (False, *rest) if mode.startswith("nearest") else rest
        return resample(mode, x, shape, corners, scales[0] if len(scales) == 1 else scales)

    def gradient(grad: Array, shape: list[Size], input_shape: list[Size], *rest: Any) -> Array:
        """Return the gradient, by resampling the identity to get each axis's matrix."""
        corners, *scales = (False, *rest) if mode.startswith("nearest") else rest
        made = wide(grad)
        for axis, size, scale in zip(range(-len(shape), 0), shape, scales):
            identity = tn.generate(grad.builder, [input_shape[axis]] * 2, tn.equal)
            weights = _ALONG_AN_AXIS[mode](identity.astype(made.dtype), -1, size, corners, scale)
            made = tn.move_axis(tn.move_axis(made, axis, -1) @ tn.swap_axes(weights), -1, axis)
        return made.astype(grad.dtype)

    rules({f"{name} {name}.vec": apply, f"{name}_backward": gradient})


for _n, _prefix in enumerate(("", "bi", "tri"), 1):
    _register(f"upsample_nearest{_n}d", "nearest")
    _register(f"_upsample_nearest_exact{_n}d", "nearest-exact")
    _register(f"upsample_{_prefix}linear{_n}d", "linear")
_register("upsample_bicubic2d", "cubic")
_register("_upsample_bilinear2d_aa", "linear-aa")
_register("_upsample_bicubic2d_aa", "cubic-aa")


@rule("__interpolate.size_list_scale_list")
def interpolate(x: Array, shape: Any, scales: Any, mode: str, corners: Any, *rest: Any) -> Array:
    mode = mode.removeprefix("bi").removeprefix("tri")
    if len(rest) > 1 and rest[1]:
        mode += "-aa"
    return resample(mode, x, shape, bool(corners), scales)


@rule("grid_sampler grid_sampler_2d grid_sampler_3d")
def grid_sample(x: Array, grid: Array, mode: int, padding: int, corners: bool) -> Array:
    names = ("linear", "nearest", "cubic")[mode], ("zeros", "border", "reflection")[padding]
    return tn.grid_sample(x, grid, *names, corners)


rule("affine_grid_generator")(tn.affine_grid)
