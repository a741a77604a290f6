"""IREE's attention ops, whose indexing maps say which loop runs along each axis of an operand."""

import math
from collections.abc import Sequence

from irscope.compiler.frontends import builder as tn
from irscope.compiler.frontends.builder import Array, MismatchError, Size
from irscope.compiler.frontends.composites.rules import call_body, rule, with_shape
from irscope.ir.attributes import Dictionary
from irscope.ir.dialects import iree_linalg_ext as extensions
from irscope.ir.dialects import linalg
from irscope.ir.types import I1, element_of

Loops = Sequence[int]
Indexed = tuple[Array, Loops]
"""An array, and the loop that runs along each of its axes."""


class _Attention:
    def __init__(self, op: extensions.Attending, arrays: Sequence[Array]) -> None:
        self.op, self.tb, self.wide = op, arrays[0].builder, tn.widened(arrays[0].dtype)
        self.extents: dict[int, Size] = {}
        operands: list[Indexed] = []
        for x, indexing in zip(arrays, op.maps):
            if (loops := indexing.picked) is None:
                raise MismatchError("needs indexing maps that only pick loops")
            shape = [self.extents.setdefault(loop, size) for loop, size in zip(loops, x.shape)]
            operands.append((with_shape(x, shape), loops))
        self.query, self.key, self.value, self.scale, *self.masks = operands[: len(op.inputs)]
        self.outputs = operands[len(op.inputs) :]
        output = self.outputs[0][1]
        self.rows = [loop for loop in output if loop in (*self.query[1], *self.key[1])]
        keys = [loop for loop in self.key[1] if loop in self.value[1] and loop not in output]
        self.loops = [*self.rows, *keys]
        """Those of the scores."""
        self.key_axes = range(len(self.rows), len(self.loops))
        self.adjusts = bool(op.regions) and len(op.regions[0].entry.ops) > 1
        settings = op.attributes.get("decomposition_config", Dictionary())
        shows_scores = self.adjusts or isinstance(op, extensions.OnlineAttention)
        self.is_binary = shows_scores and bool(settings.get("use_exp2", True))
        """Whether scores are in units of log 2, as a body and a running maximum see them."""

    def along(self, x: Array, own: Loops, wanted: Loops) -> Array:
        """Return `x`, whose axes follow the loops `own`, with an axis for each of `wanted`."""
        if not set(own) <= set(wanted):
            raise MismatchError(f"has an indexing map for {x.type} that does not fit the others")
        shape = [self.extents[loop] for loop in wanted]
        return tn.broadcast_in_dim(x, shape, [wanted.index(loop) for loop in own])

    def scores(self) -> Array:
        unit = 1 / math.log(2) if self.is_binary else 1
        scale = self.along(*self.scale, self.loops).astype(self.wide) * unit
        scores = tn.contract([self.query, self.key], self.loops, self.wide) * scale
        if self.adjusts:
            scores = self._adjusted(scores)
        for mask, loops in self.masks:
            # IREE keeps the lowest bit of a mask of integers.
            mask = mask.astype(self.wide) * unit if mask.is_float else (mask & 1).astype(I1)
            scores = tn.masked(scores, self.along(mask, loops, self.loops))
        return scores

    def _adjusted(self, scores: Array) -> Array:
        """Return the scores after the op's body, which may ask for each one's position."""
        body, rw = self.op.regions[0].entry, self.tb.rw
        for index in self.op.walk(extensions.Index):
            if index.loop not in self.loops:
                index.fail(f"asks for loop {index.loop}, which the scores do not have")
            with rw.detour():
                counter = rw.before(index)(linalg.Index, loop=self.loops.index(index.loop))
            rw.replace(index, counter)

        def adjust(score: Array) -> Array:
            given = score.astype(element_of(body.arguments[0].type))
            return call_body(body, given).astype(self.wide)

        every = tn.Access.along(scores, range(scores.rank))
        return tn.generic_op(self.tb, scores.shape, [every], adjust)[0]

    def mixed(self, weights: Array) -> Array:
        """Return the weighted sums of the values, laid out as the output is."""
        return tn.contract([(weights, self.loops), self.value], self.outputs[0][1], self.wide)


@rule(extensions.Attention)
def attention(op: extensions.Attention, *operands: Array) -> list[Array]:
    """Return the output, in which a row that is all masked gives zeros."""
    parts = _Attention(op, operands)
    scores = parts.scores() * math.log(2) if parts.is_binary else parts.scores()
    return [parts.mixed(tn.softmax(scores, parts.key_axes, safe=True))]


@rule(extensions.OnlineAttention)
def online_attention(op: extensions.OnlineAttention, *operands: Array) -> list[Array]:
    """Return the unnormalized output, and each row's maximum and sum, carried on from `outs`."""
    parts = _Attention(op, operands)
    scores, rows, power = parts.scores(), parts.rows, tn.exp2 if parts.is_binary else tn.exp
    output, before, total = ((x.astype(parts.wide), loops) for x, loops in parts.outputs)
    greatest = tn.maximum(parts.along(*before, rows), tn.reduce_max(scores, parts.key_axes))
    shrink = power(parts.along(*before, rows) - greatest)
    weights = power(scores - parts.along(greatest, rows, parts.loops))
    sums = parts.along(*total, rows) * shrink + tn.reduce_sum(weights, parts.key_axes)
    return [
        output[0] * parts.along(shrink, rows, output[1]) + parts.mixed(weights),
        parts.along(greatest, rows, before[1]),
        parts.along(sums, rows, total[1]),
    ]
