"""The same elements, arranged or chosen another way."""

from collections.abc import Sequence
from typing import Any

from irscope.compiler.frontends import builder as tn
from irscope.compiler.frontends.builder import Array, MismatchError, Size
from irscope.compiler.frontends.torch.rules import Call, rule, rules
from irscope.ir.affine import dim
from irscope.ir.types import I64, INDEX, Scalar


def vector(x: Array) -> Array:
    """Give a scalar one axis, since PyTorch lets axis 0 or -1 of a scalar be named."""
    return x if x.rank else tn.expand_dims(x, 0)


def flat_positions(x: Array, dtype: Scalar = I64) -> Array:
    """Return each element's place in row-major order."""
    return tn.reshape(tn.iota(x.builder, x.count, dtype), x.shape)


def with_rank(x: Array, rank: int) -> Array:
    return tn.expand_dims(x, range(max(rank - x.rank, 0)))


@rule("expand broadcast_to")
def expand(x: Array, shape: Sequence[Size], implicit: bool = False) -> Array:
    known = with_rank(x, len(shape)).shape
    return tn.broadcast_to(x, [old if new == -1 else new for old, new in zip(known, shape)])


@rule("squeeze.dim|dims prims::squeeze")
def squeeze(x: Array, axes: int | list[int]) -> Array:
    """Drop the axes of size 1. As in an export's trace, a dynamic size is taken not to be 1."""
    if not x.rank:
        return x
    return tn.squeeze(x, [axis for axis in tn.axes_of(x, axes) if x.shape[axis] == 1])


@rule("movedim.int|intlist moveaxis.int|intlist")
def move_axes(x: Array, sources: int | list[int], targets: int | list[int]) -> Array:
    x = vector(x)
    moved = dict(zip(tn.axes_of(x, targets), tn.axes_of(x, sources), strict=True))
    rest = (axis for axis in range(x.rank) if axis not in moved.values())
    return tn.transpose(x, [moved[n] if n in moved else next(rest) for n in range(x.rank)])


@rule("slice.Tensor")
def slice_axis(
    x: Array, axis: int = 0, start: Any = None, stop: Any = None, step: Size = 1
) -> Array:
    return tn.slice_axis(x, axis, start, stop, step)


def checked(x: Array, axis: int, start: Size, count: Size) -> Size:
    """Return `start` from the front. The program stops unless `count` elements follow it."""
    tb, size = x.builder, x.shape[x.axis(axis)]
    if count == 1 and not (isinstance(start, int) and isinstance(size, int)):
        with tb.scalar_code():
            tn.in_range(tb.scalar(start, I64), size, "wrap")
        return tn.from_the_end(start, size)
    start = tn.from_the_end(start, size)
    for low, high in (0, start), (start + count, size):
        if tn.at_most(low, high) is None:
            tn.require_at_most(tb, low, high, "a slice is out of range")
    return start


@rule("select.int")
def select(x: Array, axis: int, position: Size) -> Array:
    return tn.squeeze(tn.narrow(x, axis, checked(x, axis, position, 1), 1), axis)


@rule("narrow narrow.Tensor")
def narrow(x: Array, axis: int, start: Size | Array, count: Size) -> Array:
    start = tn.to_size(start) if isinstance(start, Array) else start
    return tn.narrow(x, axis, checked(x, axis, start, count), count)


@rule("repeat tile")
def repeat(x: Array, counts: Sequence[Size]) -> Array:
    x = with_rank(x, len(counts))
    return tn.tile(x, [*[1] * (x.rank - len(counts)), *counts])


@rule("diagonal linalg_diagonal")
def diagonal(x: Array, offset: Size = 0, first: int = 0, second: int = 1) -> Array:
    x = move_axes(x, [first, second], [-2, -1])
    row, column = tn.larger(-offset, 0), tn.larger(offset, 0)
    size = tn.larger(tn.smaller(x.shape[-2] - row, x.shape[-1] - column), 0)
    shape = [*x.shape[:-2], size]
    return tn.generate(x.builder, shape, lambda *at: x.at(*at[:-1], at[-1] + row, at[-1] + column))


@rule("diag_embed diagflat")
def embed_diagonal(x: Array, offset: int = 0, first: int | None = None, second: int = -1) -> Array:
    x = tn.flatten(x) if first is None else x
    before = [0] * (x.rank - 1)
    by_column = tn.pad(x, [*before, max(offset, 0)], [*before, max(-offset, 0)])
    square = [by_column.shape[-1]] * 2
    on_diagonal = tn.generate(x.builder, square, lambda row, column: tn.equal(row + offset, column))
    made = tn.where(on_diagonal, tn.expand_dims(by_column, -2), 0)
    return made if first is None else move_axes(made, [-2, -1], [first, second])


@rule("unfold")
def unfold(x: Array, axis: int, size: Size, step: int, dilation: int = 1) -> Array:
    """Return windows along an axis, with a new last axis that goes through each."""
    if not x.rank:
        return tn.broadcast_to(x, [size])
    axis = x.axis(axis)
    count = tn.Slide(step, dilation=dilation).steps(x.shape[axis], size)
    indices = [
        dim(n) * step + dim(x.rank) * dilation if n == axis else dim(n) for n in range(x.rank)
    ]
    shape = [*tn.replaced(x.shape, axis, count), size]
    return tn.generic_op(x.builder, shape, [tn.Access(x, indices, True)], lambda item: item)[0]


def strided(storage: Array, shape: Sequence[Size], strides: Sequence[Size], offset: Size) -> Array:
    flat = tn.flatten(storage)
    last = offset + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    if 0 not in shape:
        if tn.at_most(last + 1, flat.count) is False:
            raise MismatchError(f"reaches beyond the end of {storage.type}")
        checked(flat, 0, last, 1)

    def element(*at: Array) -> Array:
        start = storage.builder.scalar(offset, INDEX)
        return flat.at(sum((index * stride for index, stride in zip(at, strides)), start))

    return tn.generate(storage.builder, shape, element)


@rule("as_strided", takes_call=True)
def as_strided(call: Call, x: Array, shape: list[Size], strides: list[Size], offset: Any) -> Array:
    """Return a view whose strides count in the memory of the tensor that `x` is a view of."""
    meanings, value = call.tb.meanings, call.op.operands[0]
    root = meanings.root(value)
    if op := meanings.reordering(root):
        raise MismatchError(
            f"reads memory that may not be row-major after '{op.known_as}': make it contiguous"
        )
    if root is value:
        return strided(x, shape, strides, offset or 0)
    if offset is None:
        places = meanings.view_of(value, root, flat_positions(meanings[root]))
        offset = tn.to_size(places.at(*[0] * places.rank), natural=True)
    return strided(meanings[root], shape, strides, offset)


@rule("resize")
def resize(x: Array, shape: list[Size], memory_format: int | None = None) -> Array:
    return tn.reshape(tn.pad(tn.flatten(x), [0], [tn.product(shape) - x.count]), shape)


@rule("pixel_shuffle")
def pixel_shuffle(x: Array, factor: int) -> Array:
    *batch, channels, height, width = x.shape
    blocks = tn.split_axis(x, -3, [channels // factor**2, factor, factor])
    shape = [*batch, channels // factor**2, height * factor, width * factor]
    return tn.reshape(move_axes(blocks, [-4, -3], [-3, -1]), shape)


@rule("pixel_unshuffle")
def pixel_unshuffle(x: Array, factor: int) -> Array:
    *batch, height, width = x.shape
    blocks = tn.reshape(x, [*batch, height // factor, factor, width // factor, factor])
    return tn.flatten(move_axes(blocks, [-3, -1], [-4, -3]), -5, -3)


@rule("channel_shuffle native_channel_shuffle")
def channel_shuffle(x: Array, groups: int) -> Array:
    grouped = tn.split_axis(x, 1, [groups, x.shape[1] // groups])
    return tn.flatten(tn.swap_axes(grouped, 1, 2), 1, 2)


@rule("rot90")
def rotate(x: Array, turns: int, axes: list[int]) -> Array:
    for _ in range(turns % 4):
        x = tn.swap_axes(tn.flip(x, axes[1]), *axes)
    return x


@rule("meshgrid meshgrid.indexing")
def meshgrid(arrays: list[Array], indexing: str = "ij") -> list[Array]:
    shape = [x.count for x in arrays]
    grids = [tn.broadcast_in_dim(vector(x), shape, [axis]) for axis, x in enumerate(arrays)]
    return [tn.swap_axes(x, 0, 1) for x in grids] if indexing == "xy" and shape[1:] else grids


rules(
    {
        "view reshape": tn.reshape,
        "_reshape_alias": lambda x, shape, strides: tn.reshape(x, shape),
        "view_as reshape_as": lambda x, other: tn.reshape(x, other.shape),
        "flatten.using_ints ravel prims::collapse": tn.flatten,
        "unflatten.int": tn.split_axis,
        "prims::split_dim": lambda x, axis, outer: tn.split_axis(x, axis, [outer, -1]),
        "unsqueeze": tn.expand_dims,
        "squeeze": tn.squeeze,
        "atleast_1d": vector,
        "atleast_2d": lambda x: with_rank(x, 2),
        "atleast_3d": lambda x: x if x.rank > 2 else tn.expand_dims(with_rank(x, 2), -1),
        "expand_as": lambda x, other: tn.broadcast_to(x, other.shape),
        "broadcast_tensors": lambda arrays: tn.broadcast(*arrays),
        "prims::broadcast_in_dim": tn.broadcast_in_dim,
        "permute prims::transpose": tn.transpose,
        "transpose transpose.int swapaxes swapdims": lambda x, *axes: tn.swap_axes(
            vector(x), *axes
        ),
        "t numpy_T": lambda x: tn.transpose(x, range(x.rank)[::-1]),
        "mT": tn.swap_axes,
        "mH adjoint matrix_H": lambda x: tn.conjugate(tn.swap_axes(x)),
        "flip prims::rev": lambda x, axes: tn.flip(vector(x), axes),
        "fliplr": lambda x: tn.flip(x, 1),
        "flipud": lambda x: tn.flip(x, 0),
        "diag": lambda x, offset=0: (embed_diagonal if x.rank == 1 else diagonal)(x, offset),
    }
)
