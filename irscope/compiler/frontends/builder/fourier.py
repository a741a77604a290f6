"""Discrete Fourier transforms, as Cooley and Tukey's products of small matrices."""

import math

import numpy as np

from irscope.compiler.frontends.builder.arithmetic import equal, where
from irscope.compiler.frontends.builder.array import Array
from irscope.compiler.frontends.builder.casts import conjugate, imag, make_complex, real
from irscope.compiler.frontends.builder.contractions import dot_general
from irscope.compiler.frontends.builder.functions import cos, sin
from irscope.compiler.frontends.builder.loops import Access, generate, generic_op, position
from irscope.compiler.frontends.builder.shapes import (
    flatten,
    move_axis,
    reshape,
    split_axis,
    swap_axes,
)
from irscope.compiler.frontends.builder.sizes import Size
from irscope.compiler.frontends.builder.slicing import narrow, select
from irscope.ir.affine import dim
from irscope.ir.types import Complex

_RADIX = 32
"""A length up to this is one matrix product; so is a prime or a dynamic one."""

MAX_STORED_ROOTS = 1 << 20


def fft(x: Array, axis: int = -1, *, inverse: bool = False) -> Array:
    """Return the transform of complex or real numbers. The inverse divides by the length."""
    x = move_axis(x if x.is_complex else x.astype(Complex(x.dtype)), axis, -1)
    made, length = _transform(x, 1 if inverse else -1), x.shape[-1]
    if inverse:
        made = make_complex(real(made) / length, imag(made) / length)
    return move_axis(made, -1, axis)


def rfft(x: Array, axis: int = -1) -> Array:
    return narrow(fft(x, axis), axis, 0, x.shape[axis] // 2 + 1)


def irfft(x: Array, length: Size, axis: int = -1) -> Array:
    """Return the real signal whose first `length // 2 + 1` frequencies `x` holds."""
    half = move_axis(x, axis, -1)

    def mirrored(*at: Array) -> Array:
        is_stored = at[-1] <= length // 2
        found = half.at(*at[:-1], where(is_stored, at[-1], length - at[-1]))
        return where(is_stored, found, conjugate(found))

    whole = generate(x.builder, [*half.shape[:-1], length], mirrored)
    return move_axis(real(fft(whole, inverse=True)), -1, axis)


def fft_stage(x: Array, half: int, twiddles: Array | None = None) -> Array:
    """Return one radix-2 stage: each block with halves u and v becomes u + w v and u - w v."""
    tb, blocks = x.builder, reshape(x, [-1, 2, half])
    if twiddles is None:
        twiddles = select(_roots(x, 2, half, 2 * half, -1), 0, 1)

    def butterfly(u: Array, v: Array, w: Array) -> Array:
        turned = w * v
        return where(equal(position(tb, 1), 0), u + turned, u - turned)

    halves = [Access(blocks, [dim(0), which, dim(2)]) for which in (0, 1)]
    (made,) = generic_op(tb, blocks.shape, [*halves, Access.along(twiddles, [2])], butterfly)
    return reshape(made, x.shape)


def _transform(x: Array, sign: int) -> Array:
    length = x.shape[-1]
    if not isinstance(length, int) or (radix := _radix(length)) == length:
        return dot_general(x, _roots(x, length, length, length, sign), ([x.rank - 1], [0]))
    rest = length // radix
    columns = _transform(swap_axes(split_axis(x, -1, [radix, rest])), sign)
    rows = _transform(swap_axes(columns * _roots(x, rest, radix, length, sign)), sign)
    return flatten(swap_axes(rows), -2)


def _radix(length: int) -> int:
    factors = [n for n in range(2, math.isqrt(length) + 1) if length % n == 0]
    if length <= _RADIX or not factors:
        return length
    return max((n for n in factors if n <= _RADIX), default=factors[0])


def _roots(like: Array, rows: Size, columns: Size, length: Size, sign: int) -> Array:
    """Return the powers `row * column` of the first root of unity."""
    tb, part = like.builder, real(like).dtype
    if isinstance(rows, int) and isinstance(columns, int) and rows * columns <= MAX_STORED_ROOTS:
        assert isinstance(length, int)
        turns = np.outer(np.arange(rows), np.arange(columns)) % max(length, 1) / max(length, 1)
        roots = np.exp(sign * 2j * np.pi * turns)
        # The sine of pi must be 0, or a real signal's last frequency gets a phase of either sign.
        return tb.constant(np.where(turns % 0.25 == 0, roots.round(), roots), like.dtype)

    def root(row: Array, column: Array) -> Array:
        angle = (row * column % length).astype(part) / length * (sign * 2 * math.pi)
        return make_complex(cos(angle), sin(angle))

    return generate(tb, [rows, columns], root)
