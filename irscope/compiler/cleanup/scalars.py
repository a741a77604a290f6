"""Folds arithmetic, by identities that hold for every value, NaN and -0.0 included."""

import math as python_math

import numpy as np

from irscope.compiler.cleanup.evaluation import can_evaluate, evaluate
from irscope.ir.attributes import Number
from irscope.ir.core import Op, Trait, Value
from irscope.ir.dialects import affine, arith, vector
from irscope.ir.dialects.arith import Constant, constant_of, integer_of
from irscope.ir.numbers import canonical, numpy_type
from irscope.ir.patterns import PatternSet
from irscope.ir.rewriter import Rewriter
from irscope.ir.types import I1, Index, element_of

SCALARS = PatternSet()

DIVISIONS = (
    *(arith.DivSI, arith.DivUI, arith.CeilDivSI, arith.CeilDivUI, arith.FloorDivSI),
    *(arith.RemSI, arith.RemUI),
)

# The right operand that leaves the left as it is, and the one that decides the result alone.
_NEUTRAL: dict[type[Op], int] = {
    **dict.fromkeys((arith.AddI, arith.SubI, arith.OrI, arith.XOrI, arith.MaxUI), 0),
    **dict.fromkeys((arith.ShLI, arith.ShRSI, arith.ShRUI), 0),
    **dict.fromkeys((arith.MulI, *DIVISIONS[:5]), 1),
    **dict.fromkeys((arith.AndI, arith.MinUI), -1),
}
_DECIDING: dict[type[Op], tuple[int, int]] = {
    **dict.fromkeys((arith.MulI, arith.AndI, arith.MinUI), (0, 0)),
    **dict.fromkeys((arith.OrI, arith.MaxUI), (-1, -1)),
    **dict.fromkeys((arith.RemSI, arith.RemUI), (1, 0)),
}
_NEUTRAL_FLOAT: dict[type[Op], float] = {
    arith.AddF: -0.0,
    arith.SubF: 0.0,
    arith.MulF: 1.0,
    arith.DivF: 1.0,
    arith.MaximumF: -python_math.inf,
    arith.MinimumF: python_math.inf,
}
_IDEMPOTENT = (arith.AndI, arith.OrI, arith.MaxSI, arith.MaxUI, arith.MinSI, arith.MinUI)
_WIDENINGS = (arith.ExtSI, arith.ExtUI, arith.ExtF)
_INDEX_CASTS = (arith.IndexCast, arith.IndexCastUI)


@SCALARS.pattern
def fold_constants(op: arith.Elementwise | arith.Widening, rw: Rewriter) -> list[Value] | None:
    for value in op.operands:
        if type(value.owner) is not Constant:
            return None
    numbers = [constant_of(value) for value in op.operands]
    if None in numbers or not can_evaluate(op) or (isinstance(op, DIVISIONS) and not numbers[1]):
        return None
    types = (numpy_type(element_of(value.type)) for value in op.operands)
    arrays = evaluate(op, [np.array(number).astype(type) for number, type in zip(numbers, types)])
    made = op.results[0].type
    # A constant does not keep the payload of a NaN, and one of a dynamic shape cannot be written.
    if isinstance(op, arith.Bitcast) and any(x != x for x in (numbers[0], arrays[0].item())):
        return None
    if not getattr(made, "is_static", True):
        return None
    return [rw.constant(array.item(), value.type) for array, value in zip(arrays, op.results)]


@SCALARS.pattern
def put_constant_last(op: arith.Binary, rw: Rewriter) -> None:
    lhs, rhs = op.operands
    swappable = type(lhs.owner) is Constant and type(rhs.owner) is not Constant
    if swappable and Trait.COMMUTATIVE in op.traits:
        rw.set_operands(op, (rhs, lhs))


@SCALARS.pattern
def fold_integer_identity(op: arith.IntegerBinary, rw: Rewriter) -> Value | None:
    (lhs, rhs), kind = op.operands, type(op)
    if not getattr(lhs.type, "is_static", True):
        return None
    if lhs is rhs and kind in (arith.SubI, arith.XOrI):
        return rw.constant(0, lhs.type)
    if lhs is rhs and kind in _IDEMPOTENT:
        return lhs
    if type(rhs.owner) is not Constant or (number := integer_of(rhs)) is None:
        return None
    element = element_of(lhs.type)
    if kind in _NEUTRAL and number == canonical(_NEUTRAL[kind], element):
        return lhs
    if kind in _DECIDING and number == canonical(_DECIDING[kind][0], element):
        return rw.constant(_DECIDING[kind][1], lhs.type)
    return None


@SCALARS.pattern
def gather_constants(op: arith.AddI | arith.MulI, rw: Rewriter) -> Value | None:
    """Fold `(x + 1) + 2` to `x + 3`."""
    lhs, rhs = op.operands
    inner = lhs.owner
    if type(rhs.owner) is not Constant or not isinstance(inner, type(op)):
        return None
    first, second = integer_of(inner.operands[1]), integer_of(rhs)
    if first is None or second is None:
        return None
    number = first + second if isinstance(op, arith.AddI) else first * second
    return rw(type(op), inner.operands[0], rw.constant(number, lhs.type))


@SCALARS.pattern
def cancel_addition(op: arith.SubI, rw: Rewriter) -> Value | None:
    lhs, rhs = op.operands
    if isinstance(total := lhs.owner, arith.AddI) and rhs in total.operands:
        return total.operands[total.operands[0] is rhs]
    return None


@SCALARS.pattern
def fold_float_identity(op: arith.FloatBinary, rw: Rewriter) -> Value | None:
    lhs, rhs = op.operands
    if type(rhs.owner) is not Constant or type(op) not in _NEUTRAL_FLOAT:
        return None
    number, element = constant_of(rhs), element_of(rhs.type)
    if number is not None and Number(number, element) == Number(_NEUTRAL_FLOAT[type(op)], element):
        return lhs if number == number else None
    return None


@SCALARS.pattern
def cancel_negations(op: arith.NegF, rw: Rewriter) -> Value | None:
    inner = op.input.owner
    return inner.input if isinstance(inner, arith.NegF) else None


@SCALARS.pattern
def fold_select(op: arith.Select, rw: Rewriter) -> Value | None:
    condition, if_true, if_false = op.operands
    if (known := integer_of(condition)) is not None:
        return if_true if known else if_false
    if if_true is if_false:
        return if_true
    if if_true.type is I1 and (integer_of(if_true), integer_of(if_false)) == (1, 0):
        return condition
    return None


@SCALARS.pattern
def compare_with_itself(op: arith.CmpI, rw: Rewriter) -> Value | None:
    if op.operands[0] is not op.operands[1] or op.output.type is not I1:
        return None
    return rw.constant(int(op.predicate[-2:] in ("eq", "le", "ge")), I1)


@SCALARS.pattern
def cancel_casts(op: arith.Cast, rw: Rewriter) -> Value | None:
    (value,), wanted = op.operands, op.results[0].type
    if value.type is wanted and isinstance(op, (arith.Bitcast, *_INDEX_CASTS)):
        return value
    inner = value.owner
    if not isinstance(inner, arith.Cast):
        return None
    source = inner.input
    if type(op) is type(inner) and isinstance(op, (*_WIDENINGS, arith.TruncI)):
        return rw(type(op), source, type=wanted)
    if source.type is not wanted:
        return None
    if isinstance(op, _INDEX_CASTS) and isinstance(inner, _INDEX_CASTS):
        middle = element_of(value.type)
        return source if isinstance(middle, Index) or middle.bits == 64 else None
    undone = isinstance(inner, _WIDENINGS) and isinstance(op, arith.TruncI | arith.TruncF)
    return source if undone or type(op) is type(inner) is arith.Bitcast else None


@SCALARS.pattern
def fold_affine_apply(op: affine.Apply, rw: Rewriter) -> Value | None:
    (expression,), count = op.map.results, op.map.dim_count
    if expression.dim is not None:
        return op.inputs[expression.dim]
    numbers = [number for value in op.inputs if (number := integer_of(value)) is not None]
    if len(numbers) < len(op.inputs) and not expression.is_constant:
        return None
    folded = expression.substitute(numbers[:count], numbers[count:])
    return rw.constant(folded.constant) if folded.is_constant else None


@SCALARS.pattern
def fold_lane(op: vector.Extract, rw: Rewriter) -> Value | None:
    match op.source.owner, op.static_position:
        case vector.Broadcast(value=value), _:
            return value
        case vector.FromElements(elements=elements), (int(lane),):
            return elements[lane]
    number = constant_of(op.source)
    return None if number is None else rw.constant(number, op.output.type)
