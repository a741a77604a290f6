"""Finds a contraction, a softmax and a contraction, whose scores nothing else reads."""

from __future__ import annotations

import math
from collections.abc import Sequence

from msgspec import Struct

from irscope.compiler.flow.attention.softmax import FLOATS, Softmax, match_softmax
from irscope.compiler.flow.attention.terms import Terms, splat_number
from irscope.compiler.flow.attention.ties import checked_sizes, untie
from irscope.compiler.generics.builder import Access, extents_of, is_splat, used_accesses
from irscope.compiler.generics.kinds import is_contraction, is_elementwise
from irscope.compiler.generics.polynomials import exact_quotient, product
from irscope.compiler.generics.rebuilding import producer_loops
from irscope.compiler.generics.sizes import EqualSizes, count_of, sizes_of, underlying
from irscope.compiler.kernels.emit.body import runs_in_lanes
from irscope.ir.affine import Affine, dim
from irscope.ir.affine_bounds import simplify
from irscope.ir.core import Op
from irscope.ir.dialects import arith, flow, linalg
from irscope.ir.dialects import math as math_ops
from irscope.ir.dialects.tensor import Size, static_part
from irscope.ir.rewriter import Rewriter
from irscope.ir.types import F32, Scalar

MAX_OPS_BETWEEN = 32


class Match(Struct, frozen=True):
    """Its loops are those of `mixing`, with one more after them for the depth of a query."""

    products: linalg.Generic
    """The first contraction, of queries and keys."""
    between: list[Op]
    mixing: linalg.Generic
    """The second contraction, of weights and values."""
    softmax: Softmax
    query: Access
    key: Access
    value: Access
    weight_type: Scalar
    extents: list[Size]
    column_loop: int
    """The loop along one value."""

    @property
    def key_loop(self) -> int:
        return len(self.extents) - 2

    @property
    def depth_loop(self) -> int:
        return len(self.extents) - 1

    @property
    def shared_loops(self) -> list[int]:
        """The loops that pick a row of scores. The last is the longest that only picks a query."""
        loops = [loop for loop in range(self.key_loop) if loop != self.column_loop]
        return sorted(loops, key=lambda loop: loop == self.row_loop)

    @property
    def row_loop(self) -> int | None:
        others = loops_of(self.key) | loops_of(self.value)
        own = (loop for loop in reversed(range(self.key_loop)) if loop not in others)
        return max(own, key=self.most_steps, default=None)

    def most_steps(self, loop: int | None) -> float:
        extent = 1 if loop is None else self.extents[loop]
        return extent if isinstance(extent, int) else math.inf


def loops_of(access: Access) -> set[int]:
    return {loop for index in access.position for loop in index.dims}


def match_attention(rw: Rewriter, products: linalg.Generic) -> Match | None:
    """Return the attention whose first contraction is `products`, if there is one."""
    if not _is_plain_product(products) or not (reached := _ops_up_to_contraction(products)):
        return None
    between, mixing = reached
    if not any(op.walk(math_ops.Exp) for op in between):
        return None
    equal = checked_sizes(mixing)
    untie(rw, [*between, mixing, *_makers_of_masks(between)], equal)
    between = [op for op in between if op.parent]
    factors = used_accesses(mixing)
    weight, value = factors if factors[0].value.owner in between else factors[::-1]
    key_loop, extents = mixing.loop_count - 1, extents_of(rw, mixing)
    columns = set(range(mixing.loop_count)) - loops_of(weight)
    if value.value.owner in (products, *between) or len(columns) != 1 or key_loop in columns:
        return None
    if (source := _before_reshape(rw, weight, extents, equal)) is None:
        return None
    terms = Terms(set(between), key_loop)
    softmax = match_softmax(terms.of_element(source))
    derived = {leaf for leaf in terms.leaves if leaf.value.owner in (products, *between)}
    if softmax is None or len(derived) != 1:
        return None
    (leaf,) = derived
    if leaf.value is not products.result or leaf.window:
        return None
    loops = producer_loops(leaf._replace(position=(*leaf.position, dim(key_loop + 1))))
    query, key = sorted(
        (each.at(loops) for each in used_accesses(products)),
        key=lambda each: key_loop in loops_of(each),
    )
    if key_loop in loops_of(query) or key_loop not in loops_of(key) & loops_of(value):
        return None
    extents.append(extents_of(rw, products)[-1])
    weight_type = weight.value.tensor.element
    return Match(
        products, between, mixing, softmax, query, key, value, weight_type, extents, columns.pop()
    )


def _is_plain_product(op: Op) -> bool:
    """Return whether the op sums products of floats in f32, from zero and along one loop."""
    if not is_contraction(op) or len(op.reduction_loops) != 1:
        return False
    return (
        op.result.tensor.element is F32
        and splat_number(op.outputs[0]) == 0
        and all(each.value.tensor.element in FLOATS for each in used_accesses(op))
        and not any(map(is_splat, op.inputs))
        and all(isinstance(cast, arith.ExtF) for cast in op.walk(arith.Cast))
        and all(term.result.type is F32 for term in op.walk(arith.MulF))
    )


def _ops_up_to_contraction(products: linalg.Generic) -> tuple[list[Op], linalg.Generic] | None:
    """Return the ops that the result goes through, if it all ends in one contraction, and that."""
    between: list[Op] = []
    ends: set[linalg.Generic] = set()
    work: list[Op] = [products]
    while work:
        for user in (user for value in work.pop().results for user in value.users):
            if user.block is not products.block or len(between) > MAX_OPS_BETWEEN:
                return None
            if is_contraction(user):
                ends.add(user)
            elif not isinstance(user, flow.Reshape) and not _works_on_rows(user):
                return None
            elif user not in between:
                between.append(user)
                work.append(user)
    if len(ends) != 1 or not _is_plain_product(mixing := ends.pop()):
        return None
    return between, mixing


def _makers_of_masks(between: Sequence[Op]) -> list[Op]:
    """Return the elementwise ops behind these, as far as their results have two dynamic axes."""
    found = list(between)
    for op in found:
        for value in map(underlying, op.inputs if isinstance(op, linalg.Generic) else ()):
            maker = value.owner
            if is_elementwise(maker) and maker not in found and len(value.tensor.dynamic_axes) > 1:
                found.append(maker)
    return found[len(between) :]


def _works_on_rows(op: Op) -> bool:
    if not isinstance(op, linalg.Generic) or not runs_in_lanes(op.body):
        return False
    return is_elementwise(op) or len(op.reduction_loops) == 1


def _before_reshape(
    rw: Rewriter, access: Access, extents: Sequence[Size], equal: EqualSizes
) -> Access | None:
    """Return the same element in the tensor that was reshaped, if an affine map can name it.

    A batch matmul has one loop for the batch and the heads, which a mask tells apart.
    """
    source = underlying(access.value)
    if access.window or any(index.dim is None for index in access.position):
        return None
    if source is access.value:
        return access
    given, wanted = sizes_of(rw, access.value), sizes_of(rw, source)
    indices, position = list(access.position), list[Affine]()
    while given and wanted:
        joined, parts = _common_run(given, wanted, equal)
        if not all(isinstance(size, int) for size in (*joined[1:], *parts[1:])):
            return None
        flat = indices.pop(0)
        for size in static_part(joined[1:]):
            flat = flat * (size or 1) + indices.pop(0)
        digits = []
        for size in reversed(static_part(parts[1:])):
            digits.append(flat % (size or 1))
            flat //= size or 1
        position += [simplify(each, static_part(extents)) for each in (flat, *reversed(digits))]
    return None if given or wanted else Access(source, tuple(position))


def _common_run(
    first: list[Size], second: list[Size], equal: EqualSizes
) -> tuple[list[Size], list[Size]]:
    """Remove and return the fewest leading sizes of two shapes that hold the same elements."""
    one, other = [first.pop(0)], [second.pop(0)]
    while first or second:
        count, other_count = (product(map(equal.find, run)) for run in (one, other))
        if count == other_count or count_of(one) == count_of(other):
            break
        if first and (exact_quotient(other_count, count) is not None or not second):
            one.append(first.pop(0))
        else:
            other.append(second.pop(0))
    return one, other
