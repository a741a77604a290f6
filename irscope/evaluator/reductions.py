"""Reductions that NumPy can do at once: a sum, a maximum, a contraction."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from irscope.compiler.cleanup.evaluation import as_real, as_unsigned, evaluate, stored
from irscope.evaluator.frame import Frame
from irscope.evaluator.rounding import Rounder, rounding_error
from irscope.ir.core import Op, Value
from irscope.ir.dialects import arith, linalg
from irscope.ir.elements import Array
from irscope.ir.numbers import numpy_type
from irscope.ir.types import F64, Float, Scalar, element_of
from irscope.support.dtypes import epsilon

# fmt: off
_UFUNCS: dict[type[Op], Any] = {
    arith.AddF: np.add, arith.AddI: np.add, arith.MulF: np.multiply, arith.MulI: np.multiply,
    arith.MaximumF: np.maximum, arith.MaxNumF: np.fmax, arith.MaxSI: np.maximum,
    arith.MinimumF: np.minimum, arith.MinNumF: np.fmin, arith.MinSI: np.minimum,
    arith.MaxUI: np.maximum, arith.MinUI: np.minimum,
    arith.AndI: np.bitwise_and, arith.OrI: np.bitwise_or, arith.XOrI: np.bitwise_xor,
}
# fmt: on
_PRODUCTS: dict[type[Op], type[Op]] = {arith.AddF: arith.MulF, arith.AddI: arith.MulI}
_MIN_DRIFTING_TERMS = 64
"""A shorter sum cannot drift further than the random error that every sum is given."""
_MAX_PRODUCTS_HELD = 1 << 16


class Reduction(NamedTuple):
    """A result that is `combiner(accumulator, term)`, where nothing else sees the accumulator."""

    combiner: Op
    accumulator: Value
    term: Value
    product: Op | None
    """The op that makes the term, if this is a sum of products."""

    @property
    def ops(self) -> list[Op]:
        return [self.combiner, self.product] if self.product else [self.combiner]


def reductions_of(
    op: linalg.Generic, reduced: Sequence[list[int]]
) -> list[Reduction | None] | None:
    """Return each result's reduction, if it has one, or None if any must be done in order."""
    plans: list[Reduction | None] = []
    accumulators = op.body.arguments[len(op.inputs) :]
    for total, end, loops in zip(accumulators, op.body.terminator.operands, reduced):
        combiner = end.owner
        if not loops:
            plans.append(None)
            continue
        if not isinstance(combiner, Op) or type(combiner) not in _UFUNCS:
            return None
        if total.users != {combiner: 1} or not _is_used_once(end):
            return None
        (term,) = (value for value in combiner.operands if value is not total)
        maker = term.owner
        is_product = type(maker) is _PRODUCTS.get(type(combiner)) and term.block is op.body
        product = maker if is_product and _is_used_once(term) and isinstance(maker, Op) else None
        plans.append(Reduction(combiner, total, term, product))
    return plans


def _is_used_once(value: Value) -> bool:
    return sum(value.users.values()) == 1


def reduce_term(frame: Frame, plan: Reduction, extents: list[int], reduced: list[int]) -> Array:
    """Return the result of a reduction. Narrow floats are added up in f32 and rounded once."""
    declared, wide = element_of(plan.accumulator.type), frame.program.wide
    element = F64 if wide and isinstance(declared, Float) else declared
    read = as_unsigned if isinstance(plan.combiner, arith.MaxUI | arith.MinUI) else as_real
    rounder = None if wide else frame.program.rounder

    def spread(value: Value) -> Array:
        array = read(np.asarray(frame.values[value]), element)
        return np.asarray(array).reshape(array.shape or [1] * len(extents))

    factors = [spread(each) for each in (plan.product.operands if plan.product else [plan.term])]
    total = _reduce(_UFUNCS[type(plan.combiner)], factors, extents, reduced)
    if isinstance(plan.combiner, arith.AddF):
        start = spread(plan.accumulator)
        if rounder:
            return _perturbed_sum(rounder, plan, factors, start, total, extents, reduced)
        return stored(total + start, element)
    if rounder and isinstance(plan.combiner, arith.MulF):
        error = rounding_error(element) * math.sqrt(math.prod(extents[n] for n in reduced))
        total = rounder.moved(total, np.abs(total) * error, element)
    operands = [frame.values[plan.accumulator], stored(total, element)]
    return evaluate(plan.combiner, operands, wide=wide)[0]


def _reduce(ufunc: Any, factors: list[Array], extents: list[int], reduced: list[int]) -> Array:
    """Return the reduction of one operand, or the sum of the products of two."""
    if len(factors) == 2:
        return _contract(factors[0], factors[1], extents, reduced)
    shape = [extents[n] if n in reduced else size for n, size in enumerate(factors[0].shape)]
    terms = np.broadcast_to(factors[0], shape)
    return np.asarray(ufunc.reduce(terms, tuple(reduced), keepdims=True))


def _perturbed_sum(
    rounder: Rounder,
    plan: Reduction,
    factors: list[Array],
    start: Array,
    total: Array,
    extents: list[int],
    reduced: list[int],
) -> Array:
    """Return `start + total` with the error that adding its terms in another order might bring.

    Each of n roundings is in proportion to a partial sum, and they add up as a random walk.
    """
    declared, length = element_of(plan.accumulator.type), math.prod(extents[n] for n in reduced)
    type = rounder.step_type(plan.combiner, declared)
    if rounder.perturbation.sums_in_order and length >= _MIN_DRIFTING_TERMS and type.bits > 8:
        left, right, *_ = *factors, np.ones([1] * len(extents), total.dtype)
        total = _contract(left, right, extents, reduced, partial(_multiply_in_order, type))
    squares = [np.square(each, dtype=np.float64) for each in factors]
    norm = np.sqrt(_reduce(np.add, squares, extents, reduced))
    size = norm + np.abs(total) + np.abs(start)
    error = size * rounding_error(type) * max(math.sqrt(length) / 3, 1)
    if all(np.array_equal(each, np.rint(each)) for each in (start, *factors)):
        # Whole numbers add up exactly in any order, while the type holds every partial sum.
        is_exact = (norm * math.sqrt(length) + np.abs(start)) * epsilon(numpy_type(type)) <= 1
        error = np.where(is_exact, 0, error)
    return rounder.moved(total.astype(np.float64) + start, error, declared)


def _multiply_in_order(type: Scalar, first: Array, second: Array) -> Array:
    """Return `first @ second`, with the sum rounded to `type` after each term."""
    left, right = first.transpose(2, 0, 1)[..., None], second.transpose(1, 0, 2)[:, :, None]
    total = np.zeros((*first.shape[:2], second.shape[2]), numpy_type(type))
    step = max(1, _MAX_PRODUCTS_HELD // total.size)
    for at in range(0, len(left), step):
        terms = stored(left[at : at + step] * right[at : at + step], type)
        terms[0] += total
        total = terms[0] if step == 1 else np.add.accumulate(terms)[-1]
    return total.astype(first.dtype)


def _contract(
    left: Array,
    right: Array,
    extents: list[int],
    reduced: list[int],
    multiply: Callable[[Array, Array], Array] = np.matmul,
) -> Array:
    """Return a contraction, computed as one batched matmul."""
    kept = [loop for loop in range(len(extents)) if loop not in reduced]
    rows = [loop for loop in kept if right.shape[loop] == 1]
    columns = [loop for loop in kept if loop not in rows and left.shape[loop] == 1]
    batch = [loop for loop in kept if loop not in rows and loop not in columns]
    shape = [
        1 if n in reduced else max(sizes) for n, sizes in enumerate(zip(left.shape, right.shape))
    ]

    def matrices(array: Array, groups: list[list[int]], absent: list[int]) -> Array:
        full = [extents[n] if n in reduced else size for n, size in enumerate(array.shape)]
        ordered = np.broadcast_to(array, full).transpose([*chain(*groups), *absent])
        return ordered.reshape([math.prod(full[loop] for loop in group) for group in groups])

    first = matrices(left, [batch, rows, reduced], columns)
    second = matrices(right, [batch, reduced, columns], rows)
    order = [*batch, *rows, *columns, *reduced]
    product = multiply(_dense(first), _dense(second))
    return np.asarray(product.reshape([shape[loop] for loop in order]).transpose(np.argsort(order)))


def _dense(matrices: Array) -> Array:
    """Return matrices that BLAS can take. It reads a transposed weight as it is, with no copy."""
    return matrices if matrices.mT.flags.c_contiguous else np.ascontiguousarray(matrices)
