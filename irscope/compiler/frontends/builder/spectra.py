"""Eigenvalues and singular values of batches of matrices, by Jacobi's rotations."""

from irscope.compiler.frontends.builder.arithmetic import copysign, equal, hypot, not_equal, where
from irscope.compiler.frontends.builder.array import Array
from irscope.compiler.frontends.builder.casts import conjugate, real
from irscope.compiler.frontends.builder.control import for_loop
from irscope.compiler.frontends.builder.functions import rsqrt, sqrt, square
from irscope.compiler.frontends.builder.indexing import take, take_along_axis
from irscope.compiler.frontends.builder.linear_algebra import (
    adjoint,
    householder_product,
    householder_qr,
    rows_and_columns,
)
from irscope.compiler.frontends.builder.loops import generate, iota
from irscope.compiler.frontends.builder.ordering import sort
from irscope.compiler.frontends.builder.reductions import reduce_sum
from irscope.compiler.frontends.builder.shapes import broadcast_to, expand_dims
from irscope.compiler.frontends.builder.sizes import Size, at_most
from irscope.compiler.frontends.builder.slicing import pad
from irscope.ir.types import F64, I32


def eigh(a: Array, *, lower: bool = True) -> tuple[Array, Array]:
    """Return the eigenvalues of a Hermitian matrix, rising, and its eigenvectors as columns."""
    rows, columns = rows_and_columns(a)
    a = where(rows >= columns if lower else rows <= columns, a, adjoint(a))

    def step(number: Array, a: Array, vectors: Array) -> list[Array]:
        partners, diagonal = _partners(number, a.shape[-1]), real(_diagonal(a))
        across = generate(a.builder, diagonal.shape, lambda *at: a.at(*at, partners.at(at[-1])))
        rotation = _Rotation(partners, diagonal, across)
        turned = rotation.apply(adjoint(rotation.apply(a)))
        return [(turned + adjoint(turned)) / 2, rotation.apply(vectors)]

    a, vectors = for_loop(a.builder, _iterations(a), [a, _identity(a)], step)
    values, order = sort(real(_diagonal(a)), dtype=I32)
    return values, _reordered(vectors, order)


def svd(a: Array, *, full: bool = False) -> tuple[Array, Array, Array]:
    """Return U, the falling singular values, and V's adjoint. `full` makes U and V square."""
    if at_most(a.shape[-1], a.shape[-2]) is False:
        v, values, u = svd(adjoint(a), full=full)
        return adjoint(u), values, adjoint(v)

    def step(number: Array, a: Array, v: Array) -> list[Array]:
        partners = _partners(number, a.shape[-1])
        across = reduce_sum(conjugate(a) * take(a, partners, -1, "clamp"), -2)
        rotation = _Rotation(partners, reduce_sum(square(abs(a)), -2), across)
        return [rotation.apply(a), rotation.apply(v)]

    a, v = for_loop(a.builder, _iterations(a), [a, _identity(a)], step)
    values, order = sort(sqrt(reduce_sum(square(abs(a)), -2)), descending=True, dtype=I32)
    # The columns are orthogonal by now; QR gives unit ones, also in place of those that are zero.
    packed, scales = householder_qr(_reordered(a, order))
    signs = expand_dims(copysign(1, real(_diagonal(packed))).astype(a.dtype), -2)
    more = [0] * (a.rank - 1) + [a.shape[-2] - a.shape[-1] if full else 0]
    u = householder_product(pad(packed, [0] * a.rank, more), scales)
    return u, values, adjoint(_reordered(v, order) * signs)


class _Rotation:
    """Turns each column with its partner, so that the element `across` them becomes zero."""

    def __init__(self, partners: Array, diagonal: Array, across: Array) -> None:
        own = iota(partners.builder, partners.shape[0], I32)
        # Both of a pair use the first one's element, so that they agree to the last bit.
        across = where(own < partners, across, conjugate(take(across, partners, -1, "clamp")))
        size, gap = abs(across), (take(diagonal, partners, -1, "clamp") - diagonal) / 2
        turns = not_equal(own, partners) & (size > 0)
        rising = where(equal(gap, 0), own < partners, gap > 0)
        tangent = where(turns, where(rising, size, -size) / (abs(gap) + hypot(gap, size)), 0)
        cosine = rsqrt(1 + square(tangent))
        phase = conjugate(across) / where(turns, size, 1).astype(across.dtype)
        self._partners = partners
        self._cosine = expand_dims(cosine.astype(across.dtype), -2)
        self._sine = expand_dims((cosine * tangent).astype(across.dtype) * phase, -2)

    def apply(self, a: Array) -> Array:
        return a * self._cosine - take(a, self._partners, -1, "clamp") * self._sine


def _partners(number: Array, size: Size) -> Array:
    """Return each column's partner in an iteration. In `size` of them, each meets every other."""
    return (number.astype(I32) - iota(number.builder, size, I32)) % size


def _iterations(a: Array) -> Size:
    """Return the iterations to run. Convergence is quadratic, so a fixed count of sweeps does."""
    return a.shape[-1] * (16 if real(a).dtype is F64 else 12)


def _identity(a: Array) -> Array:
    shape = [*a.shape[:-2], a.shape[-1], a.shape[-1]]
    return broadcast_to(
        equal(*rows_and_columns(a.builder.full(shape, 0, I32))).astype(a.dtype), shape
    )


def _diagonal(a: Array) -> Array:
    return generate(a.builder, [*a.shape[:-2], a.shape[-1]], lambda *at: a.at(*at, at[-1]))


def _reordered(columns: Array, order: Array) -> Array:
    return take_along_axis(
        columns, broadcast_to(expand_dims(order, -2), columns.shape), -1, "clamp"
    )
