"""The same elements in another shape: broadcasts, transposes and reshapes."""

from collections.abc import Iterable, Sequence

from irscope.compiler.frontends.builder.array import Array, MismatchError
from irscope.compiler.frontends.builder.loops import regrouped, tensors_of
from irscope.compiler.frontends.builder.sizes import Size, Sizes, static
from irscope.compiler.generics.polynomials import product


def view(x: Array, shape: Iterable[Size], moves: Sequence[int | None]) -> Array:
    """Return a view in which axis i of `x` is axis `moves[i]`. None is for an axis of size 1."""
    reads = tuple(None if axis is None else moves[axis] for axis in x.reads)
    shape = tuple(shape)
    if (shape, reads) == (x.shape, x.reads):
        return x
    origins = () if x.is_uniform else tuple(dict.fromkeys(x.builder.rw.origins + x.origins))
    return Array(x.builder, x.dtype, shape, x.parts, reads, origins)


def axes_of(x: Array, axes: int | Iterable[int] | None) -> list[int]:
    """Return the axes counted from the front, in the order given. None is all."""
    if axes is None:
        return list(range(x.rank))
    found = [x.axis(axis) for axis in ([axes] if isinstance(axes, int) else axes)]
    if len(set(found)) < len(found):
        raise MismatchError(f"names an axis of {x.type} twice")
    return found


def replaced(shape: Sequence[Size], axis: int, *sizes: Size) -> Sizes:
    """Return `shape` with these sizes, or none, in place of one axis."""
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def broadcast_in_dim(x: Array, shape: Sequence[Size], axes: Sequence[int]) -> Array:
    """Broadcast so that axis i of `x` is `axes[i]`. Only a static size of 1 stretches."""
    if len(set(axes)) != x.rank or len(axes) != x.rank or not set(axes) <= set(range(len(shape))):
        raise MismatchError(f"cannot place {x.type} on axes {list(axes)} of {len(shape)}")
    sizes = list(shape)
    moves: list[int | None] = list(axes)
    for axis, (size, target) in enumerate(zip(x.shape, axes)):
        if size == 1 and sizes[target] != 1:
            moves[axis] = None
        else:
            sizes[target] = x.builder.same_size(sizes[target], size)
    return view(x, sizes, moves)


def broadcast_to(x: Array, shape: Sequence[Size]) -> Array:
    if x.shape == tuple(shape):
        return x
    return broadcast_in_dim(x, shape, range(len(shape) - x.rank, len(shape)))


def broadcast_shapes(*shapes: Sequence[Size]) -> Sizes:
    """Return the common shape by NumPy's rule. `broadcast_to` checks that each fits."""
    common: list[Size] = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for axis, size in enumerate(shape, len(common) - len(shape)):
            is_better_known = isinstance(size, int) and not isinstance(common[axis], int)
            if size != 1 and (common[axis] == 1 or is_better_known):
                common[axis] = size
    return tuple(common)


def broadcast(*arrays: Array) -> list[Array]:
    shape = broadcast_shapes(*(x.shape for x in arrays))
    return [broadcast_to(x, shape) for x in arrays]


def assume_shape(x: Array, shape: Sequence[Size | None]) -> Array:
    """Take the front end's word for the sizes that are not static; None leaves one as it is."""
    sizes = (
        old if new is None or isinstance(old, int) else new for old, new in zip(x.shape, shape)
    )
    return view(x, sizes, range(x.rank))


def transpose(x: Array, order: Sequence[int]) -> Array:
    """Return a view whose axis i is axis `order[i]` of `x`."""
    order = axes_of(x, order)
    if len(order) != x.rank:
        raise MismatchError(f"needs an order for all the axes of {x.type}, not {order}")
    return view(x, (x.shape[axis] for axis in order), [order.index(n) for n in range(x.rank)])


def move_axis(x: Array, source: int, target: int) -> Array:
    order = [axis for axis in range(x.rank) if axis != x.axis(source)]
    order.insert(x.axis(target), source)
    return transpose(x, order)


def swap_axes(x: Array, first: int = -2, second: int = -1) -> Array:
    swaps = {x.axis(first): second, x.axis(second): first}
    return transpose(x, [swaps.get(axis, axis) for axis in range(x.rank)])


def expand_dims(x: Array, axes: int | Sequence[int]) -> Array:
    """Add axes of size 1, at these places in the result."""
    axes = [axes] if isinstance(axes, int) else axes
    rank = x.rank + len(axes)
    kept = [axis for axis in range(rank) if axis not in axes and axis - rank not in axes]
    return broadcast_in_dim(
        x, [x.shape[kept.index(n)] if n in kept else 1 for n in range(rank)], kept
    )


def squeeze(x: Array, axes: int | Sequence[int] | None = None) -> Array:
    """Drop axes of size 1. None means every axis that is statically 1."""
    gone = [n for n in range(x.rank) if x.shape[n] == 1] if axes is None else axes_of(x, axes)
    for axis in gone:
        x.builder.same_size(x.shape[axis], 1)
    kept = [axis for axis in range(x.rank) if axis not in gone]
    moves = [kept.index(axis) if axis in kept else None for axis in range(x.rank)]
    return view(x, (x.shape[axis] for axis in kept), moves)


def reshape(x: Array, shape: Sequence[Size]) -> Array:
    """Return `x` in another shape. One size may be -1, for whatever is left."""
    tb, sizes = x.builder, list(shape)
    if sizes.count(-1) == 1 and 0 not in sizes:
        sizes[sizes.index(-1)] = x.count // -product(sizes)
    counts = x.count, product(sizes)
    if any(n is not None and n < 0 for n in static(sizes)) or (
        None not in static(counts) and counts[0] != counts[1]
    ):
        raise MismatchError(f"cannot reshape {x.type} to {list(shape)}")
    tb.same_size(*counts)
    old, new = ([n for n, size in enumerate(s) if size != 1] for s in (x.shape, sizes))
    if x.is_uniform or [x.shape[n] for n in old] == [sizes[n] for n in new]:
        moves = dict(zip(old, new))
        return view(x, sizes, [moves.get(axis) for axis in range(x.rank)])
    if (items := x.items) is not None and None not in static(sizes):
        return tb.table(items.reshape([n for n in sizes if isinstance(n, int)]), x.dtype)
    return regrouped(tensors_of(x, sizes), [x], sizes)[0]


def flatten(x: Array, first: int = 0, last: int = -1) -> Array:
    """Join the axes from `first` to `last`, both included."""
    if not x.rank:
        return reshape(x, [1])
    first, stop = x.axis(first), x.axis(last) + 1
    return reshape(x, [*x.shape[:first], product(x.shape[first:stop]), *x.shape[stop:]])


def split_axis(x: Array, axis: int, sizes: Sequence[Size]) -> Array:
    return reshape(x, replaced(x.shape, x.axis(axis), *sizes))


def tile(x: Array, repeats: Sequence[Size]) -> Array:
    """Return whole copies of `x` side by side, with one count for each axis."""
    pairs = [size for pair in zip(repeats, x.shape, strict=True) for size in pair]
    copies = broadcast_in_dim(x, pairs, range(1, 2 * x.rank, 2))
    return reshape(copies, [count * size for count, size in zip(repeats, x.shape)])


def repeat(x: Array, count: Size, axis: int) -> Array:
    """Return each element `count` times in a row."""
    axis = x.axis(axis)
    copies = broadcast_to(expand_dims(x, axis + 1), replaced(x.shape, axis, x.shape[axis], count))
    return flatten(copies, axis, axis + 1)
