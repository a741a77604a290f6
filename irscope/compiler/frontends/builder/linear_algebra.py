"""Factorizations and solves of batches of matrices: a host loop that does a column a step."""

from irscope.compiler.frontends.builder.arithmetic import copysign, equal, not_equal, where
from irscope.compiler.frontends.builder.array import Array, Index
from irscope.compiler.frontends.builder.casts import conjugate, imag, real
from irscope.compiler.frontends.builder.control import for_loop
from irscope.compiler.frontends.builder.functions import sqrt, square
from irscope.compiler.frontends.builder.indexing import take_along_axis
from irscope.compiler.frontends.builder.loops import generate
from irscope.compiler.frontends.builder.ordering import positions
from irscope.compiler.frontends.builder.reductions import arg_extreme, reduce_sum
from irscope.compiler.frontends.builder.shapes import (
    broadcast_to,
    expand_dims,
    replaced,
    squeeze,
    swap_axes,
)
from irscope.compiler.frontends.builder.sizes import smaller
from irscope.ir.types import I32, INDEX


def adjoint(a: Array) -> Array:
    return conjugate(swap_axes(a))


def rows_and_columns(a: Array) -> tuple[Array, Array]:
    """Return the row and the column of each element, shaped to broadcast with the matrix."""
    tall, wide = (a.builder.full(shape, 0, INDEX) for shape in ((a.shape[-2], 1), (1, a.shape[-1])))
    return positions(tall, 0, INDEX), positions(wide, 1, INDEX)


def _line(a: Array, axis: int, at: Index) -> Array:
    """Return the slice at one position along an axis, which stays with size 1."""
    axis = a.axis(axis)
    return generate(
        a.builder, replaced(a.shape, axis, 1), lambda *i: a.at(*i[:axis], at, *i[axis + 1 :])
    )


def cholesky(a: Array) -> Array:
    """Return the lower factor, from the lower triangle. Where there is none, it holds NaN."""
    rows, columns = rows_and_columns(a)

    def step(k: Array, a: Array) -> list[Array]:
        column = _line(a, -1, k)
        pivot = real(_line(column, -2, k))
        column = where(rows >= k, column / sqrt(where(pivot > 0, pivot, -1)).astype(a.dtype), 0)
        return [
            where(equal(columns, k), column, where(columns > k, a - column * adjoint(column), a))
        ]

    return for_loop(a.builder, a.shape[-1], [a], step)[0]


def solve_triangular(
    a: Array, b: Array, *, lower: bool, left: bool = True, unit_diagonal: bool = False
) -> Array:
    """Return the x of `a @ x == b`, or of `x @ a == b`. The other triangle is not read."""
    if not left:
        turned = solve_triangular(
            swap_axes(a), swap_axes(b), lower=not lower, unit_diagonal=unit_diagonal
        )
        return swap_axes(turned)
    size = a.builder.same_size(a.shape[-1], b.shape[-2])
    rows, _ = rows_and_columns(b)

    def step(count: Array, b: Array) -> list[Array]:
        k = count if lower else size - 1 - count
        column, row = _line(a, -1, k), _line(b, -2, k)
        row = row if unit_diagonal else row / _line(column, -2, k)
        return [
            where(equal(rows, k), row, where(rows > k if lower else rows < k, b - column * row, b))
        ]

    return for_loop(a.builder, size, [b], step)[0]


def lu(a: Array) -> tuple[Array, Array, Array]:
    """Return both factors in one matrix, the row that each step swapped, and the rows' order."""
    tb, (rows, columns) = a.builder, rows_and_columns(a)
    steps = smaller(*a.shape[-2:])

    def step(k: Array, a: Array, pivots: Array, order: Array) -> list[Array]:
        column = _line(a, -1, k)
        sizes = where(rows >= k, abs(real(column)) + abs(imag(column)), -1)
        _, chosen = arg_extreme(sizes, -2, largest=True, keepdims=True, dtype=INDEX)
        sources = where(equal(rows, k), chosen, where(equal(rows, chosen), k, rows))
        a = take_along_axis(a, broadcast_to(sources, a.shape), -2, "clamp")
        column, row = _line(a, -1, k), _line(a, -2, k)
        pivot = _line(column, -2, k)
        factors = column / where(equal(pivot, 0), 1, pivot)
        below = where(equal(columns, k), factors, where(columns > k, a - factors * row, a))
        return [
            where(rows > k, below, a),
            where(equal(positions(pivots, -1, INDEX), k), squeeze(chosen, -1).astype(I32), pivots),
            take_along_axis(order, squeeze(sources, -1), -1, "clamp"),
        ]

    start = [
        a,
        tb.full([*a.shape[:-2], steps], 0, I32),
        positions(tb.full(a.shape[:-1], 0, I32), -1, I32),
    ]
    factors, pivots, order = for_loop(tb, steps, start, step)
    return factors, pivots, order


def householder_qr(a: Array) -> tuple[Array, Array]:
    """Return R above the reflectors that make Q, and their scales, as LAPACK's `geqrf` does."""
    tb, (rows, columns) = a.builder, rows_and_columns(a)
    steps = smaller(*a.shape[-2:])

    def step(k: Array, a: Array, scales: Array) -> list[Array]:
        column = _line(a, -1, k)
        head = _line(column, -2, k)
        rest = reduce_sum(where(rows > k, square(abs(column)), 0), -2, True)
        reflects = not_equal(rest, 0) | not_equal(imag(head), 0)
        length = (-copysign(sqrt(square(abs(head)) + rest), real(head))).astype(a.dtype)
        scale = where(reflects, (length - head) / length, 0)
        reflector = _reflector(column / where(reflects, head - length, 1), rows, k)
        column = where(rows > k, reflector, where(equal(rows, k) & reflects, length, column))
        reflected = _reflect(a, reflector, conjugate(scale))
        return [
            where(equal(columns, k), column, where(columns > k, reflected, a)),
            where(equal(positions(scales, -1, INDEX), k), squeeze(scale, -1), scales),
        ]

    packed, scales = for_loop(tb, steps, [a, tb.full([*a.shape[:-2], steps], 0, a.dtype)], step)
    return packed, scales


def householder_product(packed: Array, scales: Array) -> Array:
    """Return the Q of `householder_qr`, with the shape of `packed`."""
    (rows, columns), count = rows_and_columns(packed), scales.shape[-1]

    def step(done: Array, q: Array) -> list[Array]:
        k = count - 1 - done
        scale = expand_dims(_line(scales, -1, k), -1)
        return [_reflect(q, _reflector(_line(packed, -1, k), rows, k), scale)]

    identity = broadcast_to(equal(rows, columns).astype(packed.dtype), packed.shape)
    return for_loop(packed.builder, count, [identity], step)[0]


def _reflector(column: Array, rows: Array, k: Array) -> Array:
    return where(rows > k, column, equal(rows, k).astype(column.dtype))


def _reflect(a: Array, reflector: Array, scale: Array) -> Array:
    return a - scale * reflector * reduce_sum(conjugate(reflector) * a, -2, True)
