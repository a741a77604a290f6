"""Reductions along axes and in windows, and sorting."""

from collections.abc import Callable, Sequence
from functools import reduce as fold

from irscope.compiler.frontends import builder as tn
from irscope.compiler.frontends.builder import Array, Size, Slide
from irscope.compiler.frontends.stablehlo.translator import HloTranslator, dtype_of, rule
from irscope.ir.core import Block, Op
from irscope.ir.dialects import chlo, mhlo
from irscope.ir.dialects.stablehlo import numerics as hlo
from irscope.ir.dialects.stablehlo.regions import Reduce
from irscope.ir.types import I1, I32


def slides_of(
    rank: int,
    strides: Sequence[int],
    padding: Sequence[Sequence[Size]],
    dilations: Sequence[int] = (),
    spreads: Sequence[int] = (),
) -> list[Slide]:
    """Return a slide for each axis. Any of the lists may be left empty."""
    ones = [1] * rank
    if any(step < 1 for step in (*strides, *dilations, *spreads)):
        raise tn.MismatchError("needs strides and dilations of 1 or more")
    rows = zip(
        ones,
        strides or ones,
        padding or [(0, 0)] * rank,
        dilations or ones,
        spreads or ones,
        strict=True,
    )
    return [
        Slide(stride, low, high, dilation, spread)
        for _, stride, (low, high), dilation, spread in rows
    ]


def _split(op: Op, operands: Sequence[Array]) -> tuple[list[Array], list[Array]]:
    """Return the inputs and the initial values, as the types of the results."""
    converted = [
        x.astype(dtype_of(value)) for x, value in zip(operands, op.results * 2, strict=True)
    ]
    return converted[: len(op.results)], converted[len(op.results) :]


@rule(Reduce)
def reduce(tr: HloTranslator, op: Reduce, *operands: Array) -> list[Array]:
    arrays, initial = _split(op, operands)
    if combine := tr.combiner(op.body):
        return [tn.accumulate(combine, arrays[0], initial[0], op.axes)]
    return tn.reduce(tr.scalar_function(op.body), arrays, initial, op.axes)


@rule(hlo.ReduceWindow)
def reduce_window(tr: HloTranslator, op: hlo.ReduceWindow, *operands: Array) -> list[Array]:
    slides = slides_of(operands[0].rank, op.strides, op.padding, op.dilations, op.input_dilations)
    return over_windows(tr, op.body, *_split(op, operands), op.window, slides)


def over_windows(
    tr: HloTranslator,
    body: Block,
    arrays: Sequence[Array],
    initial: Sequence[Array],
    window: Sequence[Size],
    slides: Sequence[Slide],
) -> list[Array]:
    general, simple, x = tr.scalar_function(body), tr.combiner(body), arrays[0]
    moving = [axis for axis, size in enumerate(window) if size != 1 or slides[axis] != Slide()]
    if len(moving) == len(arrays) == 1 and window[axis := moving[0]] == x.shape[axis]:
        # JAX writes a cumulative sum as a window over all that comes before.
        forwards, backwards = Slide(low=window[axis] - 1), Slide(high=window[axis] - 1)
        if slides[axis] in (forwards, backwards):
            combine = simple or (lambda a, b: general(a, b)[0].astype(a.dtype))
            return [tn.scan(combine, x, initial[0], axis, reverse=slides[axis] != forwards)]
    if not simple:
        return tn.reduce_window(general, arrays, initial, window, slides)
    wide = tn.widened(x.dtype)
    (made,) = tn.reduce_window(simple, [x.astype(wide)], [initial[0].astype(wide)], window, slides)
    return [made.astype(x.dtype)]


@rule(hlo.SelectAndScatter)
def select_and_scatter(
    tr: HloTranslator, op: hlo.SelectAndScatter, x: Array, source: Array, initial: Array
) -> Array:
    """Note the element that each window selects; then each element asks the windows over it."""
    window = op.window or [1] * x.rank
    slides = slides_of(x.rank, op.strides, op.padding)
    wide = [axis for axis in range(x.rank) if window[axis] != 1]

    def number(at: Sequence[Array]) -> Array:
        digits = ((at[axis].astype(I32), x.shape[axis]) for axis in wide)
        return fold(lambda total, digit: total * digit[1] + digit[0], digits, tr.scalar(0, I32))

    def choose(best: Array, best_number: Array, value: Array, own: Array) -> list[Array]:
        stays = (own < 0) | ((best_number >= 0) & tr.scalar_function(op.select)(best, value)[0])
        return [tn.where(stays, best, value), tn.where(stays, best_number, own)]

    numbers = number([tn.positions(x, axis, I32) for axis in range(x.rank)])
    starts = [tr.scalar(0, x.dtype), tr.scalar(-1, I32)]
    _, chosen = tn.reduce_window(
        choose, [x, tn.broadcast_to(numbers, x.shape)], starts, window, slides
    )
    source, _ = tn.broadcast(source, chosen)
    overlaps = {n: -(-window[n] // slides[n].stride) for n in wide if window[n] > slides[n].stride}

    def collect(running: Array | None = None) -> Array:
        at, place = [tn.position(tr, axis) for axis in range(x.rank)], []
        loops = {axis: tn.position(tr, loop) for loop, axis in enumerate(overlaps, x.rank)}
        hit = tr.scalar(True, I1)
        for axis, slide in enumerate(slides):
            shifted = at[axis] + slide.low
            step = shifted / slide.stride - loops.get(axis, 0)
            if window[axis] == 1 and slide.stride > 1:
                hit &= tn.equal(step * slide.stride, shifted)
            if (window[axis], slide) != (1, Slide()):
                hit &= tn.is_within(step, source.shape[axis])
                step = tn.in_range(step, source.shape[axis], "clamp")
            place.append(step)
        total = initial.at().astype(dtype) if running is None else running
        added = tr.scalar_function(op.scatter)(total, source.at(*place))[0]
        return tn.where(hit & tn.equal(chosen.at(*place), number(at)), added, total)

    dtype = dtype_of(op.result)
    start = [initial.astype(dtype)] if overlaps else []
    return tn.generic_op(tr, x.shape, [], collect, list(overlaps.values()), start)[0]


@rule(hlo.Sort)
def sort(tr: HloTranslator, op: hlo.Sort, *arrays: Array) -> list[Array]:
    return sorted_by(tr.scalar_function(op.comparator), arrays, op.axis)


def sorted_by(
    comparator: Callable[..., list[Array]], arrays: Sequence[Array], axis: int
) -> list[Array]:
    def precedes(first: Sequence[Array], second: Sequence[Array]) -> Array:
        return comparator(*(x for pair in zip(first, second) for x in pair))[0]

    return tn.sort_by(precedes, arrays, axis)


@rule(chlo.TopK, mhlo.TopK)
def top_k(tr: HloTranslator, op: chlo.TopK, x: Array) -> list[Array]:
    return top_in_total_order(x, op.k, getattr(op, "largest", True))


def top_in_total_order(x: Array, k: Size, largest: bool = True) -> list[Array]:
    """Return XLA's top k and their places. To it, -0 is less than 0, and -NaN the least of all."""
    keys, places = tn.top_k(tn.ordered_bits(x), k, largest=largest, dtype=I32)
    if not x.is_float:
        return [keys, places]
    # Flipping the bits of the negative keys again gives the floats back.
    return [tn.bitcast(tn.ordered_bits(tn.bitcast(keys, x.dtype)), x.dtype), places]
