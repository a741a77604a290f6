"""Images at other resolutions, and at positions that a grid gives."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from msgspec import Struct

from irscope.compiler.frontends import builder as tn
from irscope.compiler.frontends.builder import Array, MismatchError, Size
from irscope.compiler.frontends.onnx.rules import Node, chosen, one_of, rule
from irscope.ir.types import F32, F64, I32, I64

_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda at: tn.ceil(at - 0.5),
    "round_prefer_ceil": lambda at: tn.floor(at + 0.5),
    "floor": tn.floor,
    "ceil": tn.ceil,
}
_TRANSFORMS = (
    "half_pixel half_pixel_symmetric pytorch_half_pixel align_corners asymmetric"
    " tf_half_pixel_for_nn tf_crop_and_resize"
)


class Change(Struct, frozen=True):
    """What happens to one axis. The floats are scalars of the host."""

    axis: int
    old: Size
    new: Size
    scale: Array
    crop: tuple[Array, ...]

    def sources(self, transform: str, like: Array) -> Array:
        """Return where in the input each position of the output is."""
        tb, dtype = like.builder, F64 if like.dtype is F64 else F32

        def source(index: Array) -> Array:
            at, scale = index.astype(dtype), self.scale.astype(dtype)
            old, new = tb.scalar(self.old, dtype), tb.scalar(self.new, dtype)
            centred = (at + 0.5) / scale - 0.5
            match transform:
                case "half_pixel":
                    return centred
                case "half_pixel_symmetric":
                    return old / 2 * (1 - new / (scale * old)) + centred
                case "pytorch_half_pixel":
                    return tn.where(new > 1, centred, 0)
                case "align_corners":
                    return at * (old - 1) / tn.maximum(new - 1, 1)
                case "asymmetric":
                    return at / scale
                case "tf_half_pixel_for_nn":
                    return (at + 0.5) / scale
            start, end = (edge.astype(dtype) for edge in self.crop)
            spread = start * (old - 1) + at * (end - start) * (old - 1) / (new - 1)
            return tn.where(new > 1, spread, (start + end) / 2 * (old - 1))

        return tn.generate(tb, [self.new], source)


def _floats(x: Array | list[float] | None, like: Array) -> list[Array]:
    if not isinstance(x, Array):
        return [like.builder.scalar(number, F32) for number in x or ()]
    return [x.at(n) for n in range(x.type.static_shape[0])]


def _changes(
    x: Array, axes: list[int], roi: Any, scales: Any, sizes: Any, policy: str
) -> list[Change]:
    tb, olds = x.builder, [x.shape[axis] for axis in axes]
    factors, crops = _floats(scales, x), _floats(roi, x)
    news = [] if sizes is None else tn.to_sizes(sizes, natural=True)
    if bool(factors) == bool(news) or len(factors or news) != len(axes):
        raise MismatchError(f"needs either scales or sizes, for {len(axes)} axes")
    with tb.scalar_code():
        if factors:
            news = [_scaled(old, factor, 0) for old, factor in zip(olds, factors)]
        else:
            factors = [_ratio(tb, new, old) for new, old in zip(news, olds)]
            choices = {"stretch": None, "not_larger": tn.minimum, "not_smaller": tn.maximum}
            if pick := chosen(policy, choices):
                factors = [reduce(pick, factors)] * len(axes)
                news = [_scaled(old, factors[0], 0.5) for old in olds]
    return [
        Change(axis, olds[n], news[n], factors[n], tuple(crops[n :: len(axes)]))
        for n, axis in enumerate(axes)
    ]


def _ratio(tb: tn.TensorBuilder, new: Size, old: Size) -> Array:
    if old != 0 and isinstance(times := new // old, int) and times * old == new:
        return tb.scalar(times, F32)
    return tb.scalar(new, F32) / old


def _scaled(size: Size, factor: Array, shift: float) -> Size:
    if (known := factor.literal) is not None and not shift:
        numerator, denominator = known.as_integer_ratio()
        if denominator <= 256:
            return size * numerator // denominator
    return tn.to_size((factor * size + shift).astype(I64), natural=True)


def _nearest(x: Array, change: Change, at: Array, rounding: str, transform: str) -> Array:
    times = change.scale.literal
    repeats = (transform, rounding) == ("asymmetric", "floor") or (
        transform == "half_pixel" and rounding.startswith("round")
    )
    if repeats and times and times == int(times):
        return tn.repeat(x, int(times), change.axis)
    return tn.take(x, chosen(rounding, _ROUNDINGS)(at).astype(I32), change.axis, "clamp")


def _weighted(x: Array, change: Change, taps: tn.Taps, exclude_outside: int) -> Array:
    places, weights = [place.astype(I32) for place, _ in taps], [weight for _, weight in taps]
    if exclude_outside:
        weights = [tn.where((n >= 0) & (n < change.old), w, 0) for n, w in zip(places, weights)]
        total = reduce(tn.add, weights)
        weights = [weight / total for weight in weights]
    behind = range(1, x.rank - change.axis)
    terms = (
        tn.take(x, place, change.axis, "clamp") * tn.expand_dims(weight, behind)
        for place, weight in zip(places, weights)
    )
    return reduce(tn.add, terms)


def _antialiased(
    x: Array, change: Change, at: Array, kernel: Callable[[Array], Array], radius: int, exclude: int
) -> Array:
    """Resize one axis with a kernel that widens as the image shrinks."""
    tb = x.builder
    with tb.scalar_code():
        narrowing = tn.minimum(change.scale, 1).astype(at.dtype)
        half = tn.to_size(tn.ceil(radius / narrowing).astype(I64), natural=True)
    at = tn.expand_dims(at, 1)
    places = tn.floor(at) + (tn.iota(tb, 2 * half, at.dtype) + (1 - half))
    weights = kernel(abs(places - at) * narrowing)
    if exclude:
        weights = tn.where((places >= 0) & (places < change.old), weights, 0)
    weights = tn.expand_dims(
        weights / tn.reduce_sum(weights, 1, True), range(2, x.rank + 1 - change.axis)
    )
    return tn.reduce_sum(
        tn.take(x, places.astype(I32), change.axis, "clamp") * weights, change.axis + 1
    )


def resize(
    x: Array,
    roi: Array | None = None,
    scales: Any = None,
    sizes: Array | None = None,
    *,
    mode: str = "nearest",
    coordinate_transformation_mode: str = "half_pixel",
    nearest_mode: str = "round_prefer_floor",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0,
    antialias: int = 0,
    axes: list[int] | None = None,
    keep_aspect_ratio_policy: str = "stretch",
) -> Array:
    transform, mode = (
        one_of(coordinate_transformation_mode, _TRANSFORMS),
        one_of(mode, "nearest linear cubic"),
    )
    crops = transform == "tf_crop_and_resize"
    listed = tn.axes_of(x, axes)
    made = x if mode == "nearest" or x.dtype is F64 else x.astype(F32)
    outside = []
    for change in _changes(
        x, listed, roi if crops else None, scales, sizes, keep_aspect_ratio_policy
    )[::-1]:
        if change.scale.literal == 1 and not crops:
            continue
        at = change.sources(transform, x)
        if mode == "nearest":
            made = _nearest(made, change, at, nearest_mode, transform)
        elif antialias and mode == "linear":
            made = _antialiased(
                made, change, at, lambda d: tn.maximum(1 - d, 0), 1, exclude_outside
            )
        elif antialias:
            kernel = partial(tn.cubic_weight, sharpness=cubic_coeff_a)
            made = _antialiased(made, change, at, kernel, 2, exclude_outside)
        else:
            taps = tn.linear_taps(at) if mode == "linear" else tn.cubic_taps(at, cubic_coeff_a)
            made = _weighted(made, change, taps, exclude_outside)
        if crops:
            outside.append(
                tn.expand_dims((at < 0) | (at > change.old - 1), range(1, x.rank - change.axis))
            )
    if outside:
        made = tn.where(reduce(tn.bitwise_or, outside), extrapolation_value, made)
    return (tn.round_even(made) if x.is_integer else made).astype(x.dtype)


@rule("Upsample")
def upsample(x: Array, scales: Any, *, mode: str = "nearest") -> Array:
    settings = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return resize(x, None, scales, mode=mode, **settings)  # type: ignore[arg-type]


@rule("Resize")
def resize_in_any_opset(node: Node, *inputs: Any, **settings: Any) -> Array:
    return (upsample if node.opset < 11 else resize)(*inputs, **settings)


@rule("GridSample")
def grid_sample(
    x: Array,
    grid: Array,
    *,
    mode: str = "linear",
    padding_mode: str = "zeros",
    align_corners: int = 0,
) -> Array:
    mode = one_of(mode.removeprefix("bi"), "linear nearest cubic")
    padding = one_of(padding_mode, "zeros border reflection")
    return tn.grid_sample(x, grid, mode, padding, bool(align_corners))


@rule("AffineGrid")
def affine_grid(theta: Array, shape: Array, *, align_corners: int = 0) -> Array:
    return tn.affine_grid(theta, tn.to_sizes(shape, natural=True), bool(align_corners))
