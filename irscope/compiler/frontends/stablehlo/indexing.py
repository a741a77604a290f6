"""Gathers and scatters."""

from collections.abc import Sequence
from functools import reduce

from msgspec import Struct

from irscope.compiler.frontends import builder as tn
from irscope.compiler.frontends.builder import Array, Index, MismatchError, Size
from irscope.compiler.frontends.stablehlo.translator import HloTranslator, dtype_of, rule
from irscope.ir.dialects.stablehlo import movement as hlo
from irscope.ir.dialects.stablehlo.kinds import GatherAxes
from irscope.ir.types import I1, I32, INDEX


class Slices(Struct, dict=True):
    """How the axes of a batch of slices (gathered, or to scatter) relate to those of the whole."""

    axes: GatherAxes
    whole: Array
    indices: Array

    def __post_init__(self) -> None:
        axes = self.axes
        if axes.index_vector_dim == self.indices.rank:
            self.indices = tn.expand_dims(self.indices, -1)
        self.indices = tn.move_axis(self.indices, axes.index_vector_dim, -1)
        self.whole.builder.same_size(self.indices.shape[-1], len(axes.start_index_map))
        dropped = (*axes.collapsed_slice_dims, *axes.operand_batching_dims)
        spanned = [axis for axis in range(self.whole.rank) if axis not in dropped]
        self.rank = len(axes.offset_dims) + self.indices.rank - 1
        self.batch = [axis for axis in range(self.rank) if axis not in axes.offset_dims]
        self.offsets = dict(zip(spanned, axes.offset_dims, strict=True))
        """For an axis of the whole, the axis of the slices that moves along it."""
        paired = zip(axes.operand_batching_dims, axes.start_indices_batching_dims, strict=True)
        listed = [n for n in range(self.indices.rank) if n != axes.index_vector_dim]
        self.paired = {ours: self.batch[listed.index(n)] for ours, n in paired}
        """Likewise, for an axis that the indices have too."""

    def place(self, at: Sequence[Array], starts: dict[int, Array]) -> list[Index]:
        """Return where in the whole the element `at` of the slices is."""
        moving = self.offsets | self.paired
        terms = (
            [*([starts[n]] if n in starts else ()), *([at[moving[n]]] if n in moving else ())]
            for n in range(self.whole.rank)
        )
        return [reduce(tn.add, each) if each else 0 for each in terms]


@rule(hlo.Gather, hlo.DynamicGather)
def gather(
    tr: HloTranslator, op: hlo.Gathering, x: Array, indices: Array, extents: Array | None = None
) -> Array:
    slices = Slices(op.axes, x, indices)
    sizes: Sequence[Size] = (
        op.attributes["slice_sizes"] if extents is None else tn.to_sizes(extents, natural=True)
    )
    if len(sizes) != x.rank or any(tn.at_most(*pair) is False for pair in zip(sizes, x.shape)):
        raise MismatchError(f"cannot take slices of {list(sizes)} from {x.type}")
    shape = dict(zip(slices.batch, slices.indices.shape))
    shape |= {axis: sizes[along] for along, axis in slices.offsets.items()}

    def body(*found: Array) -> Array:
        pairs = zip(op.axes.start_index_map, found)
        starts = {n: tn.in_range(i, x.shape[n] - sizes[n] + 1, "clamp") for n, i in pairs}
        return x.at(*slices.place([tn.position(tr, n) for n in range(slices.rank)], starts))

    batch = tn.Access.along(slices.indices, slices.batch).indices
    accesses = [tn.Access(slices.indices, [*batch, n]) for n in range(len(op.axes.start_index_map))]
    return tn.generic_op(tr, [shape[axis] for axis in range(slices.rank)], accesses, body)[0]


@rule(hlo.TorchIndexSelect)
def torch_index_select(
    tr: HloTranslator, op: hlo.TorchIndexSelect, x: Array, indices: Array
) -> Array:
    axis = x.axis(op.axis)
    shared = op.batch_axes + indices.rank if op.batch_axes < 0 else op.batch_axes
    after = axis + indices.rank - shared

    def source(*at: Array) -> Array:
        index = tn.in_range(indices.at(*at[:shared], *at[axis:after]), x.shape[axis], "clamp")
        return x.at(*at[:axis], index, *at[after:])

    return tn.generate(tr, tn.replaced(x.shape, axis, *indices.shape[shared:]), source)


@rule(hlo.Scatter)
def scatter(tr: HloTranslator, op: hlo.Scatter, *operands: Array) -> list[Array]:
    count = len(operands) // 2
    targets = [
        x.astype(dtype_of(value)) for x, value in zip(operands[:count], op.results, strict=True)
    ]
    slices, updates = (
        Slices(GatherAxes(*op.axes), targets[0], operands[count]),
        operands[count + 1 :],
    )
    whole, shape, indexed = targets[0].shape, updates[0].shape, op.axes.scatter_dims_to_operand_dims
    for axis, size in zip(slices.batch, slices.indices.shape):
        tr.same_size(shape[axis], size)
    if any(tn.at_most(shape[axis], whole[n]) is False for n, axis in slices.offsets.items()):
        raise MismatchError(f"cannot fit the slices of {updates[0].type} in {targets[0].type}")
    # Updates that differ along these axes cannot meet.
    apart = [*slices.paired.values(), *(a for n, a in slices.offsets.items() if n not in indexed)]
    serial = [] if op.unique_indices else [axis for axis in range(slices.rank) if axis not in apart]

    def step(at: list[Array], *buffers: tn.Buffer) -> None:
        fits, starts = tr.scalar(True, I1), {}
        for number, axis in enumerate(indexed):
            index = slices.indices.at(*(at[n] for n in slices.batch), number)
            index = index.astype(I32) if index.dtype.bits < 32 else index
            span = shape[slices.offsets[axis]] if axis in slices.offsets else 1
            # As in XLA, a slice that is partly outside is dropped whole.
            fits &= tn.is_within(index, whole[axis] - span + 1)
            starts[axis] = index.astype(INDEX)
        with tn.when(fits):
            place = slices.place(at, starts)
            old, new = [buffer[place] for buffer in buffers], [x.at(*at) for x in updates]
            for buffer, value in zip(buffers, tr.scalar_function(op.body)(*old, *new)):
                buffer[place] = value

    return tn.scatter(targets, shape, serial, step)
