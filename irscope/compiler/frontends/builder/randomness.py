"""Counter-based random bits: Threefry and Philox, as Salmon and others define them."""

import math
from collections.abc import Sequence

from irscope.compiler.frontends.builder.array import Array
from irscope.compiler.frontends.builder.dtypes import U32, U64, float_info, widened
from irscope.compiler.frontends.builder.functions import cos, log, sqrt
from irscope.compiler.frontends.builder.loops import iota
from irscope.compiler.frontends.builder.mapping import elementwise
from irscope.compiler.frontends.builder.shapes import reshape
from irscope.compiler.frontends.builder.sizes import Size
from irscope.compiler.generics.polynomials import product
from irscope.ir.types import F64, Scalar

_THREEFRY_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_THREEFRY_PARITY = 0x1BD11BDA
_PHILOX_MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
_PHILOX_KEY_STEPS = (0x9E3779B9, 0xBB67AE85)


def threefry(key: Sequence[Array], counter: Sequence[Array]) -> list[Array]:
    """Return two words of `ui32` from a key of two and a counter of two, in 20 rounds."""

    def rounds(first_key: Array, second_key: Array, a: Array, b: Array) -> list[Array]:
        keys = first_key, second_key, first_key ^ second_key ^ _THREEFRY_PARITY
        a, b = a + keys[0], b + keys[1]
        for group in range(1, 6):
            for turn in _THREEFRY_ROTATIONS[(group - 1) % 2]:
                a += b
                b = ((b << turn) | (b >> 32 - turn)) ^ a
            a, b = a + keys[group % 3], b + keys[(group + 1) % 3] + group
        return [a, b]

    return elementwise(rounds, *key, *counter)


def philox(key: Sequence[Array], counter: Sequence[Array]) -> list[Array]:
    """Return four words of `ui32` from a key of two and a counter of four, in 10 rounds."""

    def rounds(first_key: Array, second_key: Array, *words: Array) -> Sequence[Array]:
        for _ in range(10):
            even, odd = (words[2 * n].astype(U64) * _PHILOX_MULTIPLIERS[n] for n in (0, 1))
            (even_low, even_high), (odd_low, odd_high) = halves(even), halves(odd)
            words = (
                odd_high ^ words[1] ^ first_key,
                odd_low,
                even_high ^ words[3] ^ second_key,
                even_low,
            )
            first_key, second_key = (
                first_key + _PHILOX_KEY_STEPS[0],
                second_key + _PHILOX_KEY_STEPS[1],
            )
        return words

    return elementwise(rounds, *key, *counter)


def halves(x: Array) -> list[Array]:
    """Return the low and the high word of a `ui64`."""
    return [x.astype(U32), (x >> 32).astype(U32)]


def random_words(seed: Array, shape: Sequence[Size]) -> list[Array]:
    """Return two arrays of `ui32` that depend on nothing but an integer scalar."""
    tb = seed.builder
    counter = [reshape(iota(tb, product(shape), U32), shape), tb.scalar(0, U32)]
    return threefry(halves(seed.astype(U64)), counter)


def random_uniform(seed: Array, shape: Sequence[Size], dtype: Scalar) -> Array:
    """Return floats from 0 up to, and without, 1."""
    high, low = random_words(seed, shape)
    digits: int = float_info(dtype).nmant + 1
    bits = high if dtype is not F64 else (high.astype(U64) << 32) | low.astype(U64)
    return ((bits >> bits.dtype.bits - digits).astype(widened(dtype)) * 2.0**-digits).astype(dtype)


def random_normal(seed: Array, shape: Sequence[Size], dtype: Scalar) -> Array:
    """Return normally distributed floats, by Box and Muller's transform."""
    radius, turn = (
        ((w >> 8) + 1).astype(widened(dtype)) * 2.0**-24 for w in random_words(seed, shape)
    )
    return (sqrt(-2 * log(radius)) * cos(2 * math.pi * turn)).astype(dtype)
