"""Writes an attention as the fused ops that `kernels.attention.Attention` reads."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec import Struct

from irscope.compiler.flow.attention.matching import Match
from irscope.compiler.flow.attention.positions import recomputed
from irscope.compiler.flow.attention.softmax import Zeroed, largest
from irscope.compiler.generics.builder import (
    Access,
    GenericBuilder,
    Position,
    accesses,
    copy_body,
    result_position,
    substitute,
    used_accesses,
)
from irscope.compiler.generics.rebuilding import absorb
from irscope.compiler.generics.sizes import splat
from irscope.ir.affine import Affine, AffineMap, dim
from irscope.ir.builder import merged_origins
from irscope.ir.core import Op, Value
from irscope.ir.dialects import arith, linalg, math
from irscope.ir.dialects.tensor import Size
from irscope.ir.effects import is_dead
from irscope.ir.rewriter import Rewriter
from irscope.ir.types import F32, Scalar

_LARGEST = largest(F32)


class Plan(Struct, frozen=True):
    """How an attention is fused."""

    match: Match
    inlined: Sequence[linalg.Generic]
    """The elementwise ops that the scores are computed through, masks among them."""
    weight_type: Scalar
    parts: int = 1
    """The keys are split into this many parts, whose results are put together afterwards."""


class AttentionBuilder:
    """Builds at the insertion point. Rows are picked by the shared loops, which come first."""

    def __init__(self, rw: Rewriter, plan: Plan) -> None:
        self.rw, self.plan, self.match = rw, plan, plan.match
        extents, keys = self.match.extents, self.match.extents[self.match.key_loop]
        self.rows: list[Size] = [extents[loop] for loop in self.match.shared_loops]
        self.keys = keys
        if plan.parts > 1 and isinstance(keys, int):
            self.rows, self.keys = [plan.parts, *self.rows], keys // plan.parts
        self.depth, self.columns = extents[self.match.depth_loop], extents[self.match.column_loop]
        self.row: Position = tuple(map(dim, range(len(self.rows))))
        self.own, self.reduced = dim(len(self.rows)), dim(len(self.rows) + 1)
        """The loops after the shared ones."""

    def build(self) -> tuple[list[linalg.Generic], Value]:
        """Return the fused ops, and what replaces the result of the second contraction."""
        rw, match, zeroed = self.rw, self.match, self.match.softmax.zeroed
        softmax_origins = merged_origins(op for op in match.between if op not in self.plan.inlined)
        rw.origins = match.products.origins
        loops = self._loops({match.key_loop: self.own, match.depth_loop: self.reduced})
        query, key = match.query.at(loops), match.key.at(loops)
        products = _contract(rw, [*self.rows, self.keys, self.depth], query, key)
        scores = self._scores(products)
        rw.origins = softmax_origins
        maximum = _reduce_rows(rw, scores, [*self.rows, self.keys], arith.MaxNumF, -_LARGEST)
        with GenericBuilder(rw, [*self.rows, self.keys]) as generic:
            score, shift = generic.load(scores, generic.loops), generic.load(maximum, self.row)
            generic.store(rw(math.Exp, rw(arith.SubF, score, shift)))
        powers = generic.result
        total = _reduce_rows(rw, powers, [*self.rows, self.keys], arith.AddF, 0.0)
        # A part may be masked in a row that is not.
        is_guarded_part = self.plan.parts > 1 and zeroed is Zeroed.NO_ROWS
        weights = self._weights(
            powers, maximum, total, Zeroed.MASKED_ROWS if is_guarded_part else zeroed
        )
        rw.origins = match.mixing.origins
        loops = self._loops({match.column_loop: self.own, match.key_loop: self.reduced})
        layout = tuple(substitute(index, loops) for index in result_position(match.mixing.result))
        mixed = _contract(
            rw,
            [*self.rows, self.columns, self.keys],
            Access(weights, (*self.row, self.reduced)),
            match.value.at(loops),
            layout if self.plan.parts == 1 else None,
        )
        made = (products, scores, maximum, powers, total, weights, mixed)
        fused_ops = [value.owner for value in made if isinstance(value.owner, linalg.Generic)]
        if self.plan.parts == 1:
            return fused_ops, mixed
        rw.origins = (*match.mixing.origins, *softmax_origins)
        return fused_ops, self._combine_parts(mixed, maximum, total, layout)

    def _loops(self, own: dict[int, Affine]) -> list[Affine]:
        """Return each of the match's loops in terms of a fused op's, which has these `own` ones."""
        shared = self.match.shared_loops
        loops = dict(zip(shared, self.row[len(self.row) - len(shared) :])) | own
        if self.plan.parts > 1 and isinstance(self.keys, int):
            loops[self.match.key_loop] += dim(0) * self.keys
        return [loops.get(loop, Affine()) for loop in range(len(self.match.extents))]

    def _scores(self, products: Value) -> Value:
        """Return the values that the maximum was taken of, as one op on the new products."""
        rw, maximum = self.rw, self.match.softmax.maximum
        outer = self._loops({self.match.key_loop: self.own})
        loops = [substitute(index, outer) for index in maximum.loops]
        rw.origins = merged_origins(op for op in self.match.between if op in self.plan.inlined)
        rw.origins = rw.origins or maximum.op.origins
        with GenericBuilder(rw, [*self.rows, self.keys]) as generic:
            *arguments, accumulator = maximum.op.body.arguments
            mapping = {accumulator: rw.constant(0.0, accumulator.type)}
            for access, argument in zip(accesses(maximum.op), arguments):
                mapping[argument] = generic.read(access.at(loops))
            copy_body(rw, maximum.op, mapping, lambda loop: generic.index(loops[loop]))
            score = _in_f32(rw, mapping[maximum.value])
            if self.match.softmax.zeroed is Zeroed.NAN_ROWS:
                # The row's maximum then tells of a NaN or +inf, and its sums stay finite.
                score = rw(arith.MinNumF, score, rw.constant(_LARGEST, F32))
            generic.store(score)
        plain = generic.result.owner
        assert isinstance(plain, linalg.Generic)
        _erase_dead(rw, plain)
        with rw.detour():
            scores = absorb(rw, plain, lambda access: access.value.owner in self.plan.inlined)
        with rw.detour():
            scores = _without_constant_masks(rw, scores)
            _localize_constants(rw, scores)
        operands, maps = list(scores.operands), list(scores.maps)
        for number, value in enumerate(scores.inputs):
            if value is self.match.products.result:
                operands[number], maps[number] = products, AffineMap.identity(scores.loop_count)
        rw.set_operands(scores, operands)
        rw.update(
            scores, maps=maps, windows=[n for n in scores.windows if operands[n] is not products]
        )
        return scores.result

    def _weights(self, powers: Value, maximum: Value, total: Value, zeroed: Zeroed) -> Value:
        rw = self.rw
        with GenericBuilder(rw, [*self.rows, self.keys]) as generic:
            power = generic.load(powers, generic.loops)
            weight = _share(rw, power, generic.load(total, self.row), zeroed)
            if zeroed is Zeroed.NAN_ROWS:
                limit, greatest = rw.constant(_LARGEST, F32), generic.load(maximum, self.row)
                # A product with zero, so that a NaN among the values still shows.
                nothing = rw(arith.MulF, power, rw.constant(0.0, F32))
                is_nan = rw(arith.CmpF, greatest, limit, predicate="oeq")
                weight = rw(arith.Select, is_nan, nothing, weight)
            if self.plan.weight_type is not F32:
                weight = rw(arith.TruncF, weight, type=self.plan.weight_type)
            generic.store(weight)
        return generic.result

    def _combine_parts(self, mixed: Value, maximum: Value, total: Value, layout: Position) -> Value:
        """Return the mean of the parts' results, each weighted by its share of the whole sum."""
        rw, (parts, *rows) = self.rw, self.rows
        row, own, reduced = self.row[:-1], self.row[-1], self.own
        lowest = _filled(rw, -_LARGEST, rows)
        with GenericBuilder(rw, [*rows, parts], reductions=1) as generic:
            so_far = generic.accumulator(lowest)
            value = rw(arith.MaxNumF, so_far, generic.load(maximum, (own, *row)))
            generic.store(value, accumulator=so_far)
        greatest = generic.result
        with GenericBuilder(rw, [*rows, parts]) as generic:
            lower = rw(arith.SubF, generic.load(maximum, (own, *row)), generic.load(greatest, row))
            generic.store(rw(arith.MulF, generic.load(total, (own, *row)), rw(math.Exp, lower)))
        sums = generic.result
        whole = _reduce_rows(rw, sums, [*rows, parts], arith.AddF, 0.0)
        position = [substitute(index, [Affine(), *row, own]) for index in layout]
        extents = [*rows, self.columns, parts]
        zeros = _filled(rw, 0.0, [extents[index.dim or 0] for index in position])
        with GenericBuilder(rw, extents, reductions=1) as generic:
            so_far = generic.accumulator(zeros)
            part, divisor = generic.load(sums, (*row, reduced)), generic.load(whole, row)
            share = _share(rw, part, divisor, self.match.softmax.zeroed)
            term = rw(arith.MulF, share, generic.load(mixed, (reduced, *row, own)))
            generic.store(rw(arith.AddF, so_far, term), position, so_far)
        return generic.result


def _without_constant_masks(rw: Rewriter, scores: linalg.Generic) -> linalg.Generic:
    stored = dict.fromkeys(access.value for access in used_accesses(scores))
    made = {old: new for old in stored if (new := recomputed(rw.before(scores), old))}
    if not made:
        return scores
    rw.set_operands(scores, [made.get(value, value) for value in scores.operands])
    return absorb(rw, scores, lambda access: access.value in made.values())


def _localize_constants(rw: Rewriter, op: linalg.Generic) -> None:
    """Put a copy of each constant before its use, so that all layers get equal kernels."""
    for inner in op.walk():
        operands = [
            rw.before(inner).clone(value.owner, {}).result
            if isinstance(value.owner, arith.Constant) and isinstance(value.type, Scalar)
            else value
            for value in inner.operands
        ]
        rw.set_operands(inner, operands)
    _erase_dead(rw, op)


def _erase_dead(rw: Rewriter, op: linalg.Generic) -> None:
    for inner in reversed(op.body.ops[:-1]):
        if is_dead(inner):
            rw.erase(inner)


def _share(rw: Rewriter, part: Value, total: Value, zeroed: Zeroed) -> Value:
    if zeroed is not Zeroed.NO_ROWS:
        is_zero = rw(arith.CmpF, total, rw.constant(0.0, F32), predicate="oeq")
        total = rw(arith.Select, is_zero, rw.constant(1.0, F32), total)
    return rw(arith.DivF, part, total)


def _contract(
    rw: Rewriter, extents: Sequence[Size], left: Access, right: Access, at: Position | None = None
) -> Value:
    zeros = _filled(rw, 0.0, [extents[index.dim or 0] for index in at] if at else extents[:-1])
    with GenericBuilder(rw, extents, reductions=1) as generic:
        so_far = generic.accumulator(zeros)
        product = rw(arith.MulF, _in_f32(rw, generic.read(left)), _in_f32(rw, generic.read(right)))
        generic.store(rw(arith.AddF, so_far, product), at, so_far)
    return generic.result


def _reduce_rows(
    rw: Rewriter, value: Value, extents: Sequence[Size], combiner: type[Op], start: float
) -> Value:
    starts = _filled(rw, start, extents[:-1])
    with GenericBuilder(rw, extents, reductions=1) as generic:
        so_far = generic.accumulator(starts)
        generic.store(rw(combiner, so_far, generic.load(value, generic.loops)), accumulator=so_far)
    return generic.result


def _filled(rw: Rewriter, number: float, sizes: Sequence[Size]) -> Value:
    return splat(rw, rw.constant(number, F32), sizes)


def _in_f32(rw: Rewriter, value: Value) -> Value:
    return value if value.type is F32 else rw(arith.ExtF, value, type=F32)
