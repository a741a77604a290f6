"""The steps of an attention at one point, which are the same for a CPU and a GPU."""

from collections.abc import Mapping, Sequence
from functools import partial, reduce
from typing import NamedTuple

from irscope.compiler.kernels.attention import Attention
from irscope.compiler.kernels.emit.attention.masks import VALUE_SCALE
from irscope.compiler.kernels.emit.code import Code, lanes_of
from irscope.compiler.kernels.emit.fused_ops import source
from irscope.compiler.kernels.emit.loops import Point
from irscope.compiler.kernels.emit.lowering import Lowering
from irscope.compiler.kernels.emit.tiles import Reader, write
from irscope.compiler.kernels.structure import FusedOp
from irscope.ir.affine import Affine
from irscope.ir.core import Op, Value
from irscope.ir.dialects import arith, math
from irscope.ir.types import F32, I32, element_of, like


class Row(NamedTuple):
    """What is known of a row of scores, after some or all of its keys."""

    maximum: Value
    total: Value


def apply(code: Code, kind: type[Op], *operands: Value) -> Value:
    """Emit an elementwise op on any mixture of scalars and vectors."""
    lanes = max(map(lanes_of, operands))
    return code(kind, *(code.spread(value, lanes) for value in operands))


def widened(code: Code, value: Value) -> Value:
    if element_of(value.type) is F32:
        return value
    return code(arith.ExtF, value, type=like(value.type, F32))


def greater_magnitude(code: Code, largest: Value, values: Sequence[Value]) -> Value:
    """Return the larger of `largest` and the values' magnitudes in each lane, or else a NaN."""
    sizes = (code(math.AbsF, widened(code, value)) for value in values)
    greater = partial(apply, code, arith.MaximumF)
    return greater(largest, reduce(greater, sizes))


def power(code: Code, score: Value, maximum: Value) -> Value:
    return code(math.Exp, apply(code, arith.SubF, score, maximum))


def first_row(lowering: Lowering, attention: Attention) -> Row:
    """Return a row before any key. With no keys at all, its total makes the result 0."""
    code, keys = lowering.code, lowering.size(attention.keys)
    lowest = source(lowering.body, attention.maximum.starts[0])
    assert isinstance(lowest, Value)
    has_keys = lowering.indices.below(Affine(), keys)
    zero, one = code.constant(0.0, F32), code.constant(1.0, F32)
    return Row(lowest, code.select(has_keys, zero, one) if has_keys else zero)


def with_masked_keys(code: Code, row: Row, score: Value, count: Value) -> tuple[Row, Value, Value]:
    """Return the row after `count` more keys of one score.

    Also returns the factors for its sums so far, and for the scaled sum of those keys' values.
    """
    maximum = apply(code, arith.MaxNumF, row.maximum, score)
    shrink, weight = power(code, row.maximum, maximum), power(code, score, maximum)
    keys = code(arith.SIToFP, code(arith.IndexCast, count, type=I32), type=F32)
    total = apply(code, math.Fma, weight, keys, apply(code, arith.MulF, row.total, shrink))
    unscaled = apply(code, arith.MulF, weight, code.constant(1 / VALUE_SCALE, F32))
    return Row(maximum, total), shrink, unscaled


def evaluate(
    lowering: Lowering, fused: FusedOp, point: Point, reader: Reader, held: Mapping[FusedOp, Value]
) -> Value:
    """Return an elementwise fused op's element, given those of the earlier ones that it reads."""
    tensors = {earlier.op.result: value for earlier, value in held.items()}
    known = {
        each.argument: tensors.get(each.tensor) or reader.read(source(lowering.body, each), point)
        for each in fused.inputs
    }
    (value,) = lowering.body.at(point.position, point.mask, known).run(fused.op.body)
    return value


def finish(lowering: Lowering, attention: Attention, point: Point, sums: Value, row: Row) -> None:
    """Normalize a row's weighted sums of values, and write them after the epilogue."""
    reader = Reader(lowering.memory, [point])
    held = {attention.powers: sums, attention.maximum: row.maximum, attention.total: row.total}
    value = evaluate(lowering, attention.weights, point, reader, held)
    if isinstance(value.owner, arith.TruncF):  # it is the weights that are rounded, not their sums
        value = value.owner.input
    if attention.epilogue:
        value = evaluate(lowering, attention.epilogue, point, reader, {attention.mixing: value})
    write_result(lowering, attention.epilogue or attention.mixing, point, value)


def write_result(lowering: Lowering, fused: FusedOp, point: Point, value: Value) -> None:
    (result,) = fused.results
    views = [view.through(result.indexing) for view in lowering.outputs(result.tensor)]
    write(lowering.memory, views, point, value)
