"""Fourier transforms and their windows. A last axis of 2 holds a complex number."""

import math
from collections.abc import Sequence
from functools import partial

from irscope.compiler.frontends import builder as tn
from irscope.compiler.frontends.builder import Array, Size
from irscope.compiler.frontends.onnx.operands import along_any, wide
from irscope.compiler.frontends.onnx.rules import Node, dtype_of, rule
from irscope.ir.types import F32, F64, I32, Scalar


def _numbers(pairs: Array) -> Array:
    real = wide(tn.select(pairs, -1, 0))
    return real if pairs.shape[-1] == 1 else tn.make_complex(real, wide(tn.select(pairs, -1, 1)))


def _pairs(x: Array, dtype: Scalar) -> Array:
    return tn.stack([tn.real(x), tn.imag(x)] if x.is_complex else [x], -1).astype(dtype)


def _resized(x: Array, axis: int, size: Size) -> Array:
    return tn.pad(x, [0] * x.rank, tn.replaced([0] * x.rank, axis, size - x.shape[axis]))


@rule("DFT")
def transform(
    node: Node,
    x: Array,
    length: Array | None = None,
    axis: Array | int | None = None,
    *,
    inverse: int = 0,
    onesided: int = 0,
) -> Array:
    def along(axis: int) -> Array:
        whole = 2 * x.shape[axis] - 2 if inverse and onesided else x.shape[axis]
        size = whole if length is None else tn.to_size(length, natural=True)
        if inverse and onesided:
            return _pairs(tn.irfft(_numbers(_resized(x, axis, size // 2 + 1)), size, axis), x.dtype)
        signal = _numbers(_resized(x, axis, size))
        made = tn.rfft(signal, axis) if onesided else tn.fft(signal, axis, inverse=bool(inverse))
        return _pairs(made, x.dtype)

    if axis is None:
        axis = 1 if node.opset < 20 else -2
    return along_any(x, tn.to_size(axis) if isinstance(axis, Array) else axis, x.rank - 1, along)


@rule("STFT")
def short_time_transform(
    x: Array,
    hop: Array,
    window: Array | None = None,
    length: Array | None = None,
    *,
    onesided: int = 1,
) -> Array:
    tb, step = x.builder, tn.to_size(hop, natural=True)
    size = x.shape[1] if length is None else tn.to_size(length, natural=True)
    size = size if window is None else window.shape[0]
    starts = tn.iota(tb, (x.shape[1] - size) // step + 1, I32) * step
    x = x if x.rank > 2 else tn.expand_dims(x, 2)
    frames = tn.take(x, tn.expand_dims(starts, 1) + tn.iota(tb, size, I32), 1, "clamp")
    signal = _numbers(frames if window is None else frames * tn.expand_dims(window, 1))
    return _pairs(tn.rfft(signal) if onesided else tn.fft(signal), x.dtype)


def _cosine_window(
    weights: Sequence[float], size: Array, *, periodic: int = 1, output_datatype: int = 1
) -> Array:
    count, dtype = tn.to_size(size, natural=True), dtype_of(output_datatype)
    turns = tn.iota(size.builder, count, F64 if dtype is F64 else F32) / (count - 1 + periodic)
    terms = [tn.cos(2 * math.pi * n * turns) * weight for n, weight in enumerate(weights)]
    return sum(terms[1:], terms[0]).astype(dtype)


rule("HannWindow")(partial(_cosine_window, (0.5, -0.5)))
rule("BlackmanWindow")(partial(_cosine_window, (0.42, -0.5, 0.08)))


@rule("HammingWindow")
def hamming(
    node: Node, size: Array, *, alpha: float = 0.54, beta: float = 0.46, **settings: int
) -> Array:
    return _cosine_window(
        (25 / 46, -21 / 46) if node.opset < 29 else (alpha, -beta), size, **settings
    )


@rule("MelWeightMatrix")
def mel_weights(
    count: Array, length: Array, rate: Array, low: Array, high: Array, *, output_datatype: int = 1
) -> Array:
    """Return triangles between corners evenly spaced in mels, each rounded down to a bin."""
    tb, bands, size = (
        count.builder,
        tn.to_size(count, natural=True),
        tn.to_size(length, natural=True),
    )
    first, last = (tn.log1p(edge.astype(F32) / 700) for edge in (low, high))
    hertz = 700 * tn.expm1(tn.iota(tb, bands + 2, F32) * (last - first) / (bands + 2) + first)
    corners = tn.floor(hertz * (size + 1) / rate.astype(F32))
    left, top, right = (tn.narrow(corners, 0, n, bands) for n in range(3))
    at = tn.expand_dims(tn.iota(tb, size // 2 + 1, F32), 1)
    slope = tn.where(at < top, (at - left) / (top - left), (right - at) / (right - top))
    return tn.where(tn.equal(at, top), 1, tn.maximum(slope, 0)).astype(dtype_of(output_datatype))
