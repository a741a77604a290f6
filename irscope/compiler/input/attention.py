"""IREE's attention ops, as two contractions around a softmax."""

import math as python_math
from collections.abc import Callable, Sequence
from functools import partial

from msgspec import Struct

from irscope.compiler.generics.builder import Nest, extents_of
from irscope.compiler.generics.sizes import conform, splat
from irscope.compiler.input.named_ops import convert
from irscope.ir.affine import dim
from irscope.ir.attributes import Dictionary
from irscope.ir.core import Op, Value
from irscope.ir.dialects import arith, linalg, math
from irscope.ir.dialects import iree_linalg_ext as extensions
from irscope.ir.dialects.tensor import Size
from irscope.ir.patterns import PatternSet
from irscope.ir.rewriter import Rewriter
from irscope.ir.types import F32, F64, I1, INDEX, Float, Scalar, element_of

ATTENTION = PatternSet()

_LOWEST: dict[Scalar, float] = {F32: -3.4028234663852886e38, F64: -1.7976931348623157e308}

Loops = Sequence[int]
Indexed = tuple[Value, Loops]
"""A tensor, and the loop of the op that runs along each of its axes."""


class _Steps(Struct, frozen=True):
    """Makes nests over some of the op's loops, which compute in `wide`."""

    rw: Rewriter
    extents: list[Size]
    wide: Scalar

    def filled(self, number: float, loops: Loops) -> Indexed:
        scalar = self.rw.constant(number, self.wide)
        return splat(self.rw, scalar, [self.extents[loop] for loop in loops]), loops

    def nest(
        self,
        loops: Loops,
        inputs: Sequence[Indexed],
        compute: Callable[..., Value],
        gather: tuple[type[Op], Indexed] | None = None,
    ) -> Indexed:
        """The result has `loops`. Over the inputs' other loops, `gather` combines from a start."""
        order = list(dict.fromkeys([*loops, *(loop for _, each in inputs for loop in each)]))
        with Nest(self.rw, [self.extents[loop] for loop in order], len(order) - len(loops)) as nest:
            value = compute(*(nest.load(v, [dim(order.index(n)) for n in at]) for v, at in inputs))
            total = nest.accumulator(gather[1][0]) if gather else None
            nest.store(self.rw(gather[0], total, value) if gather else value, accumulator=total)
        return nest.result, loops

    def product(self, first: Value, second: Value) -> Value:
        return self.rw(arith.MulF, *(convert(self.rw, each, self.wide) for each in (first, second)))


def _prepare(op: extensions.Attending, rw: Rewriter) -> tuple[_Steps, list[Indexed], Loops]:
    """Also gives the operands, and the loops of the scores."""
    picked = [indexing.picked for indexing in op.maps]
    if None in picked:
        op.fail("needs indexing maps that only pick loops")
    operands: list[Indexed] = [(value, loops or ()) for value, loops in zip(op.operands, picked)]
    query, key, value = (loops for _, loops in operands[:3])
    output = operands[len(op.inputs)][1]
    scores = [loop for loop in output if loop in query or loop in key]
    scores += [loop for loop in key if loop in value and loop not in output]
    wide = F64 if op.inputs[0].tensor.element is F64 else F32
    return _Steps(rw, extents_of(rw, op), wide), operands, scores


def _is_binary(op: extensions.Attending) -> bool:
    """Whether scores are in units of log 2, as a body and a running maximum see them by default."""
    adjusts = bool(op.regions) and len(op.regions[0].entry.ops) > 1
    settings = op.attributes.get("decomposition_config", Dictionary())
    shows = adjusts or isinstance(op, extensions.OnlineAttention)
    return shows and bool(settings.get("use_exp2", True))


def _power(op: extensions.Attending, rw: Rewriter, score: Value, greatest: Value) -> Value:
    return rw(math.Exp2 if _is_binary(op) else math.Exp, rw(arith.SubF, score, greatest))


def _scores(
    op: extensions.Attending, steps: _Steps, operands: list[Indexed], loops: Loops
) -> Indexed:
    rw, wide = steps.rw, steps.wide
    unit = 1 / python_math.log(2) if _is_binary(op) else 1
    raw = steps.nest(loops, operands[:2], steps.product, (arith.AddF, steps.filled(0, loops)))

    def adjust(score: Value, scale: Value, mask: Value | None = None) -> Value:
        score = steps.product(score, steps.product(scale, rw.constant(unit, wide)))
        if op.regions:
            body = op.regions[0].entry
            (score,) = rw.inline(body, [convert(rw, score, element_of(body.arguments[0].type))])
            score = convert(rw, score, wide)
        if mask and isinstance(mask.type, Float):
            score = rw(arith.AddF, score, steps.product(mask, rw.constant(unit, wide)))
        elif mask:
            hidden = rw.constant(-python_math.inf, wide)
            score = rw(arith.Select, convert(rw, mask, I1), score, hidden)
        return score

    scores, _ = steps.nest(loops, [raw, *operands[3 : len(op.inputs)]], adjust)
    assert isinstance(scores.owner, Op)
    for index in scores.owner.walk(extensions.Index):
        if index.loop not in loops:
            index.fail(f"asks for loop {index.loop}, which the scores do not have")
        with rw.detour():
            counter = rw.before(index)(linalg.Index, loop=loops.index(index.loop), type=INDEX)
        rw.replace(index, counter)
    return scores, loops


@ATTENTION.pattern
def lower_attention(op: extensions.Attention, rw: Rewriter) -> Value:
    """A row that is all masked gives zeros."""
    steps, operands, loops = _prepare(op, rw)
    output = operands[-1][1]
    rows, element = [loop for loop in loops if loop in output], op.result.tensor.element
    scores = _scores(op, steps, operands, loops)
    lowest = steps.filled(_LOWEST[steps.wide], rows)
    greatest = steps.nest(rows, [scores], lambda score: score, (arith.MaximumF, lowest))
    powers = steps.nest(loops, [scores, greatest], partial(_power, op, rw))
    totals = steps.nest(rows, [powers], lambda power: power, (arith.AddF, steps.filled(0, rows)))

    def share(power: Value, total: Value) -> Value:
        return rw(arith.DivF, power, rw(arith.MaximumF, total, rw.constant(1, steps.wide)))

    shares, zeros = steps.nest(loops, [powers, totals], share), steps.filled(0, output)
    mixed = steps.nest(output, [shares, operands[2]], steps.product, (arith.AddF, zeros))
    result, _ = steps.nest(output, [mixed], lambda value: convert(rw, value, element))
    return conform(rw, result, op.result.tensor)


@ATTENTION.pattern
def lower_online_attention(op: extensions.OnlineAttention, rw: Rewriter) -> list[Value]:
    steps, operands, loops = _prepare(op, rw)
    scores, power = _scores(op, steps, operands, loops), partial(_power, op, rw)

    def widen(value: Value) -> Value:
        return convert(rw, value, steps.wide)

    output, before, total = (steps.nest(each[1], [each], widen) for each in operands[-3:])
    greatest = steps.nest(before[1], [scores], widen, (arith.MaximumF, before))
    shrink, powers = (steps.nest(each[1], [each, greatest], power) for each in (before, scores))
    output, total = (steps.nest(each[1], [each, shrink], steps.product) for each in (output, total))
    total = steps.nest(total[1], [powers], widen, (arith.AddF, total))
    output = steps.nest(output[1], [powers, operands[2]], steps.product, (arith.AddF, output))
    results = []
    for new, old in zip((output, greatest, total), op.results):
        narrow = partial(convert, rw, wanted=old.tensor.element)
        results.append(conform(rw, steps.nest(new[1], [new], narrow)[0], old.tensor))
    return results
