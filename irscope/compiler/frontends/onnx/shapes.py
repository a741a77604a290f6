"""Shapes as tensors, and the same elements in another shape."""

from collections.abc import Sequence

from irscope.compiler.frontends import builder as tn
from irscope.compiler.frontends.builder import Array, MismatchError, Size
from irscope.compiler.frontends.onnx.operands import (
    Integers,
    broadcast,
    comes_from_data,
    constants,
    if_equal,
    sizes_in,
)
from irscope.compiler.frontends.onnx.rules import Node, chosen, rule, rules
from irscope.ir.types import I64

_CHANNELS_LEAD = {"DCR": False, "CRD": True}

rules(
    {
        "Identity": lambda x: x,
        "Size": lambda x: x.builder.scalar(x.count, I64),
        "Transpose": lambda x, *, perm=None: tn.transpose(x, perm or range(x.rank)[::-1]),
        "Tile": lambda x, repeats: tn.tile(x, tn.to_sizes(repeats, natural=True)),
    }
)


@rule("Shape")
def shape_of(node: Node, x: Array, *, start: int = 0, end: int | None = None) -> Array:
    node.tb.extents.update(x.shape)
    return node.tb.table(x.shape[start:end], I64)


@rule("Reshape")
def reshape(x: Array, shape: Array, *, allowzero: int = 0) -> Array:
    """Reshape, where a size of 0 is the input's, and -1 is whatever is left."""
    tb, sizes = x.builder, tn.to_sizes(shape)
    unsure = [axis for axis, size in enumerate(sizes) if comes_from_data(size)]
    for axis, size in enumerate(sizes[: 0 if allowzero else x.rank]):
        if size == 0 or axis in unsure:
            sizes[axis] = if_equal(tb, size, 0, x.shape[axis], size)
    if -1 not in sizes and unsure:
        rest = x.count // tn.larger(-tn.product(sizes), 1)
        for axis in unsure:
            sizes[axis] = tn.larger(if_equal(tb, sizes[axis], -1, rest, sizes[axis]), 0)
    return tn.reshape(x, sizes)


@rule("Flatten")
def flatten(x: Array, *, axis: int = 1) -> Array:
    axis = axis if axis == x.rank else x.axis(axis)
    return tn.reshape(x, [tn.product(x.shape[:axis]), tn.product(x.shape[axis:])])


def without_axes(x: Array, axes: Sequence[Size]) -> Array:
    """Squeeze axes that may be known only when the program runs."""
    if (known := constants(axes)) is not None:
        return tn.squeeze(x, known)
    places: list[Size] = list(range(x.rank - len(axes)))
    for source in range(x.rank):
        is_gone = sum(if_equal(x.builder, axis % x.rank, source, 1, 0) for axis in axes)
        places = [at + is_gone * tn.smaller(tn.larger(at - source + 1, 0), 1) for at in places]
        places = [tn.to_size(_settled(x, at)) for at in places]
    sizes = x.builder.table(x.shape, I64)
    return tn.reshape(x, [tn.to_size(sizes.at(at), natural=True) for at in places])


def _settled(x: Array, size: Size) -> Array:
    """Return a size as one value of the program, so that formulas built on it stay short."""
    return x.builder.wrap(x.builder.index(size))


@rule("Squeeze")
def squeeze(node: Node, x: Array, axes: Integers = None) -> Array:
    if listed := sizes_in(axes):
        return without_axes(x, listed)
    # The rank must be known, so dynamic sizes are taken to be all 1, or else none.
    ones = [axis for axis, size in enumerate(x.shape) if size == 1 or not isinstance(size, int)]
    if node.declared_rank == x.rank - len(ones):
        return tn.squeeze(x, ones)
    for size in x.shape:
        if not isinstance(size, int):
            tn.require(tn.not_equal(node.tb.scalar(size, I64), 1), "Squeeze needs to be given axes")
    return tn.squeeze(x)


@rule("Unsqueeze")
def unsqueeze(x: Array, axes: Integers) -> Array:
    tb, listed = x.builder, sizes_in(axes)
    if (known := constants(listed)) is not None:
        return tn.expand_dims(x, known)
    rank, sizes, shape = x.rank + len(listed), tb.table([*x.shape, 1], I64), []
    source: Size = 0
    for target in range(rank):
        is_new = sum(if_equal(tb, axis % rank, target, 1, 0) for axis in listed)
        shape.append(tn.to_size(sizes.at(if_equal(tb, is_new, 0, source, x.rank)), natural=True))
        source += 1 - is_new
    return tn.reshape(x, shape)


@rule("Expand")
def expand(x: Array, shape: Array) -> Array:
    x, target = broadcast(x, x.builder.full(tn.to_sizes(shape, natural=True), 0, x.dtype))
    return tn.broadcast(x, target)[0]


@rule("DepthToSpace")
def depth_to_space(x: Array, *, blocksize: int, mode: str = "DCR") -> Array:
    batch, channels, height, width = x.shape
    block, channels = [blocksize] * 2, channels // blocksize**2
    if chosen(mode, _CHANNELS_LEAD):
        x = tn.transpose(tn.split_axis(x, 1, [channels, *block]), [0, 1, 4, 2, 5, 3])
    else:
        x = tn.transpose(tn.split_axis(x, 1, [*block, channels]), [0, 3, 4, 1, 5, 2])
    return tn.reshape(x, [batch, channels, height * blocksize, width * blocksize])


@rule("SpaceToDepth")
def space_to_depth(x: Array, *, blocksize: int, mode: str = "DCR") -> Array:
    if x.rank != 4:
        raise MismatchError(f"needs an image of four axes, not {x.type}")
    height, width = (size // blocksize for size in x.shape[2:])
    x = tn.reshape(x, [*x.shape[:2], height, blocksize, width, blocksize])
    order = [0, 1, 3, 5, 2, 4] if chosen(mode, _CHANNELS_LEAD) else [0, 3, 5, 1, 2, 4]
    return tn.flatten(tn.transpose(x, order), 1, 3)
