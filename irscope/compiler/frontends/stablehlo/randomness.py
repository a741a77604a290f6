"""Random numbers. Given a state, the bits are those that XLA gives."""

from collections.abc import Sequence

from irscope.compiler.frontends import builder as tn
from irscope.compiler.frontends.builder import U32, U64, Array, MismatchError, Size
from irscope.compiler.frontends.stablehlo.elementwise import reinterpret
from irscope.compiler.frontends.stablehlo.translator import HloTranslator, dtype_of, rule, shape_of
from irscope.ir.dialects.stablehlo import numerics as hlo
from irscope.ir.types import Integer, Scalar


@rule(hlo.Rng)
def rng(tr: HloTranslator, op: hlo.Rng, first: Array, second: Array, sizes: Array) -> Array:
    seed, shape, dtype = tr.fresh_seed(), shape_of(op.result, sizes), first.dtype
    if op.distribution == "NORMAL":
        return first + second * tn.random_normal(seed, shape, dtype)
    if first.is_float:
        below = tn.next_after(second, first)
        return tn.minimum(first + (second - first) * tn.random_uniform(seed, shape, dtype), below)
    span = second.astype(U64) - first.astype(U64)
    return (first.astype(U64) + _joined(*tn.random_words(seed, shape)) % span).astype(dtype)


@rule(hlo.RngBitGenerator)
def rng_bit_generator(tr: HloTranslator, op: hlo.RngBitGenerator, state: Array) -> list[Array]:
    return random_bits(op.algorithm, state, shape_of(op.results[1]), dtype_of(op.results[1]))


def random_bits(algorithm: str, state: Array, shape: Sequence[Size], dtype: Scalar) -> list[Array]:
    """Return the next state and the bits. A state is a 64-bit key and a 64- or 128-bit counter."""
    if state.dtype.bits == 32 and state.shape == (4,):
        # Only IREE takes such a state, and it puts the counter's high word first.
        order = state.builder.constant([0, 1, 3, 2], U32)
        wide = reinterpret(tn.reshape(tn.take(state, order), [2, 2]), U64)
        after, bits = random_bits(algorithm, wide, shape, dtype)
        return [tn.take(tn.flatten(reinterpret(after, state.dtype)), order), bits]
    words = tn.bitcast(state, U64)
    if words.shape not in ((2,), (3,)):
        raise MismatchError(f"needs a state of 128 or 192 bits, not {state.type}")
    key, low, high = (tn.select(words, 0, n) for n in (0, 1, 2 if words.shape == (3,) else 0))
    if algorithm == "THREE_FRY":
        bits, used = _threefry_bits(key, low, list(shape), dtype.bits)
    else:
        bits, used = _philox_bits(key, low, high, shape, dtype.bits)
    carry = (low + used < low).astype(U64) if algorithm != "THREE_FRY" else 0
    after = tn.narrow(tn.stack([key, low + used, high + carry]), 0, 0, words.shape[0])
    after = tn.bitcast(after, state.dtype)
    return [after, tn.bitcast(bits.astype(Integer(dtype.bits, "u")), dtype)]


def _joined(low: Array, high: Array) -> Array:
    return low.astype(U64) | (high.astype(U64) << 32)


def _threefry_bits(key: Array, start: Array, shape: list[Size], width: int) -> tuple[Array, Size]:
    def words(sizes: Sequence[Size]) -> list[Array]:
        counter = start + tn.reshape(tn.iota(key.builder, tn.product(sizes), U64), sizes)
        return tn.threefry(tn.halves(key), tn.halves(counter))

    if width == 64:
        return _joined(*words(shape)), tn.product(shape)
    # A counter gives two words, which go side by side along the first even axis, or the longest.
    sizes = shape or [1]
    lengths = [size if isinstance(size, int) else 1 for size in sizes]
    axis = next((n for n, size in enumerate(sizes) if size % 2 == 0), lengths.index(max(lengths)))
    half = tn.replaced(sizes, axis, tn.ceil_div(sizes[axis], 2))
    pairs = tn.flatten(tn.stack(words(half), axis + 1), axis, axis + 1)
    return tn.reshape(tn.narrow(pairs, axis, 0, sizes[axis]), shape), tn.product(half)


def _philox_bits(
    key: Array, low: Array, high: Array, shape: Sequence[Size], width: int
) -> tuple[Array, Size]:
    count = tn.product(shape)
    used = tn.ceil_div(count, 2 if width == 64 else 4)
    counter = low + tn.iota(key.builder, used, U64)
    words = tn.philox(
        tn.halves(key), tn.halves(counter) + tn.halves(high + (counter < low).astype(U64))
    )
    if width == 64:
        words = [_joined(*words[:2]), _joined(*words[2:])]
    return tn.reshape(tn.narrow(tn.flatten(tn.stack(words, 1)), 0, 0, count), shape), used
