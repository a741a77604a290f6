"""Fourier transforms, and the short-time one that audio models begin with."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from irscope.compiler.frontends import builder as tn
from irscope.compiler.frontends.builder import Array, Size
from irscope.compiler.frontends.torch.joins import pad, roll
from irscope.compiler.frontends.torch.promotion import floating
from irscope.compiler.frontends.torch.rules import Function, rule, rules
from irscope.compiler.frontends.torch.scatters import put_back
from irscope.compiler.frontends.torch.views import unfold

_UNSCALED, _BY_ROOT, _BY_LENGTH = range(3)


def _scaled(x: Array, length: Size, scaling: int, forward: bool) -> Array:
    """Apply a transform's scaling. `tn`'s inverse transforms already divide by the length."""
    if scaling == (_UNSCALED if forward else _BY_LENGTH):
        return x
    factor = x.builder.scalar(length, tn.real_type(x.dtype))
    factor = (tn.sqrt(factor) if scaling == _BY_ROOT else factor).astype(x.dtype)
    return x / factor if forward else x * factor


@rule("_fft_c2c")
def complex_to_complex(x: Array, axes: Sequence[int], scaling: int, forward: bool) -> Array:
    for axis in axes:
        x = _scaled(tn.fft(x, axis, inverse=not forward), x.shape[axis], scaling, forward)
    return x


@rule("_fft_r2c")
def real_to_complex(x: Array, axes: Sequence[int], scaling: int, one_sided: bool = True) -> Array:
    last = (tn.rfft if one_sided else tn.fft)(x, axes[-1])
    last = _scaled(last, x.shape[axes[-1]], scaling, forward=True)
    return complex_to_complex(last, axes[:-1], scaling, forward=True)


@rule("_fft_c2r")
def complex_to_real(x: Array, axes: Sequence[int], scaling: int, length: Size) -> Array:
    x = complex_to_complex(x, axes[:-1], scaling, forward=False)
    half = _resized(x, axes[-1], length // 2 + 1)
    return _scaled(tn.irfft(half, length, axes[-1]), length, scaling, forward=False)


def _resized(x: Array, axis: int, size: Size) -> Array:
    zeros: list[Size] = [0] * x.rank
    return tn.pad(x, zeros, tn.replaced(zeros, x.axis(axis), size - x.shape[axis]))


def _transform(kind: str, x: Array, sizes: Any, axes: Any, norm: str | None) -> Array:
    """Lower one of `torch.fft`'s functions, over any number of axes."""
    x = x.astype(floating(x.dtype))
    axes = list(range(-len(sizes or x.shape), 0)) if axes is None else axes
    forward = not kind.startswith("i")
    if kind == "irfft":
        *sizes, length = sizes or [-1] * len(axes)
        length = 2 * (x.shape[axes[-1]] - 1) if length == -1 else length
    for axis, size in zip(axes, sizes or ()):
        x = x if size == -1 else _resized(x, axis, size)
    is_unscaled = forward != (norm == "forward")
    scaling = _BY_ROOT if norm == "ortho" else _UNSCALED if is_unscaled else _BY_LENGTH
    if kind == "irfft":
        return complex_to_real(x, axes, scaling, length)
    if kind == "rfft":
        return real_to_complex(x, axes, scaling)
    return complex_to_complex(x, axes, scaling, forward)


def _along_one(transform: Function) -> Function:
    return lambda x, size, axis, norm: transform(x, None if size is None else [size], [axis], norm)


for _kind in "fft", "ifft", "rfft", "irfft":
    _along_many = partial(_transform, _kind)
    rules({f"fft_{_kind}2 fft_{_kind}n": _along_many, f"fft_{_kind}": _along_one(_along_many)})


def _window(x: Array, size: int, width: int | None, window: Array | None) -> Array:
    width = size if width is None else width
    window = x.builder.full([width], 1, x.dtype) if window is None else window
    return pad(window, [(size - width) // 2, (size - width + 1) // 2])


@rule("stft")
def short_time(x: Array, size: int, hop: Any, width: Any, window: Any, *flags: Any) -> Array:
    normalized, one_sided, as_complex, *_ = flags
    window = _window(x, size, width, window)
    frames = unfold(x, -1, size, size // 4 if hop is None else hop)
    frames = frames.astype(window.dtype) if window.is_complex else frames
    frames *= window.astype(frames.dtype)
    one_sided = not frames.is_complex if one_sided is None else one_sided
    made = tn.swap_axes(real_to_complex(frames, [-1], _BY_ROOT * normalized, one_sided))
    if as_complex or (as_complex is None and frames.is_complex):
        return made
    return tn.stack([tn.real(made), tn.imag(made)], -1)


@rule("stft.center")
def centred(x: Array, size: int, hop: Any, width: Any, window: Any, *flags: Any) -> Array:
    centres, mode, *rest = flags
    return short_time(
        pad(x, [size // 2] * 2, mode) if centres else x, size, hop, width, window, *rest
    )


@rule("istft")
def inverse_short_time(
    z: Array, size: int, hop: Any, width: Any, window: Any, *flags: Any
) -> Array:
    centred, normalized, _, length, as_complex = flags
    tb, hop, count = z.builder, size // 4 if hop is None else hop, z.shape[-1]
    scaling, spectra = _BY_ROOT if normalized else _BY_LENGTH, tn.swap_axes(z)
    if as_complex:
        frames = complex_to_complex(spectra, [-1], scaling, forward=False)
    else:
        frames = complex_to_real(spectra, [-1], scaling, size)
    window = _window(frames, size, width, window).astype(frames.dtype)

    def overlapped(parts: Array) -> Array:
        zeros = tb.full([*parts.shape[:-2], size + hop * (count - 1)], 0, parts.dtype)
        return put_back(zeros, parts, lambda places: unfold(places, -1, size, hop), tn.add)

    made = overlapped(frames * window) / overlapped(tn.broadcast_to(window * window, [count, size]))
    start = size // 2 * centred
    return pad(made, [-start, -start if length is None else start + length - made.shape[-1]])


def _shift(sign: int, x: Array, axes: list[int] | None) -> Array:
    named = tn.axes_of(x, axes)
    return roll(x, [sign * (x.shape[axis] // 2) for axis in named], named) if named else x


rules({"fft_fftshift": partial(_shift, 1), "fft_ifftshift": partial(_shift, -1)})
