"""Writing elements at positions that the program computes."""

from collections.abc import Callable, Sequence

from irscope.compiler.frontends.builder.array import Array
from irscope.compiler.frontends.builder.control import for_loop
from irscope.compiler.frontends.builder.dtypes import widened
from irscope.compiler.frontends.builder.imperative import Buffer, grid, looped
from irscope.compiler.frontends.builder.indexing import (
    Bounds,
    in_range,
    index_layout,
    index_positions,
    to_size,
)
from irscope.compiler.frontends.builder.shapes import broadcast_to, replaced
from irscope.compiler.frontends.builder.sizes import Size, ceil_div, larger, smaller
from irscope.compiler.generics.polynomials import product

Combine = Callable[[Array, Array], Array]
"""From the element that is there and the update; without one, the last update wins."""


MAX_IN_A_ROW = 1 << 15
"""Updates that one thread makes in one dispatch. Drivers cut longer loops short."""


def scatter(
    targets: Sequence[Array],
    shape: Sequence[Size],
    serial: Sequence[int],
    step: Callable[..., None],
) -> list[Array]:
    """Run `step(at, *buffers)` at each position in `shape`, in order along the `serial` axes."""
    tb, in_a_row = targets[0].builder, product(shape[axis] for axis in serial)

    def part(
        extents: Sequence[Size], offsets: dict[int, Size], arrays: Sequence[Array]
    ) -> list[Array]:
        def body(*buffers: Buffer) -> None:
            with grid(tb, extents, serial) as at:
                step([i + offsets[n] if n in offsets else i for n, i in enumerate(at)], *buffers)

        return looped("scatter", arrays, body)

    if not isinstance(in_a_row, int) or in_a_row <= MAX_IN_A_ROW:
        return part(shape, {}, targets)
    axis = next(axis for axis in serial if shape[axis] != 1)
    size = shape[axis]
    width = larger(MAX_IN_A_ROW * size // in_a_row, 1)

    def next_part(number: Array, *arrays: Array) -> list[Array]:
        start = to_size(number, natural=True) * width
        return part(replaced(shape, axis, smaller(size - start, width)), {axis: start}, arrays)

    return for_loop(tb, ceil_div(size, width), targets, next_part)


def index_put(
    x: Array,
    indices: Sequence[Array | None],
    updates: Array,
    combine: Combine | None = None,
    bounds: Bounds = "wrap",
) -> Array:
    """Return `x` after NumPy's `x[indices] = updates`, made in order. None is `:`."""
    arrays, loops, others, shape = index_layout(x, indices)
    totals, updates = _accumulators(x, combine), broadcast_to(updates, shape)

    def step(at: list[Array], target: Buffer) -> None:
        found = [array.at(*(at[loop] for loop in loops)) for array in arrays]
        place = index_positions(x, indices, found, [at[loop] for loop in others], bounds)
        _store(target, place, updates.at(*at), combine)

    return scatter([totals], shape, loops, step)[0].astype(x.dtype)


def put_along_axis(
    x: Array,
    indices: Array,
    updates: Array,
    axis: int,
    combine: Combine | None = None,
    bounds: Bounds = "wrap",
) -> Array:
    """Scatter along an axis. `updates` may be larger than `indices`."""
    axis = x.axis(axis)

    def step(at: list[Array], target: Buffer) -> None:
        place = [*at[:axis], in_range(indices.at(*at), x.shape[axis], bounds), *at[axis + 1 :]]
        _store(target, place, updates.at(*at), combine)

    return scatter([_accumulators(x, combine)], indices.shape, [axis], step)[0].astype(x.dtype)


def _accumulators(x: Array, combine: Combine | None) -> Array:
    """Return `x` widened if updates combine, since a narrow float would stop growing."""
    return x.astype(widened(x.dtype)) if combine else x


def _store(target: Buffer, place: Sequence[Array], update: Array, combine: Combine | None) -> None:
    if combine:
        update = combine(target[place], update.astype(widened(update.dtype)))
    target[place] = update
