"""The `tensor` ops, as reshapes and generic ops. Only `tensor.insert_slice` stays as it is."""

from collections.abc import Callable, Sequence
from functools import partial

from irscope.compiler.generics.builder import GenericBuilder
from irscope.compiler.generics.scalar_loops import either
from irscope.compiler.generics.sizes import (
    add,
    as_value,
    conform,
    divide,
    empty,
    known,
    multiply,
    reshape,
    same_sizes,
    size_of,
    sizes_of,
    splat,
)
from irscope.compiler.input.assertions import (
    checked_cast,
    require_equal,
    require_not_negative,
    require_same_count,
    require_shape,
    require_sizes,
)
from irscope.compiler.input.named_ops import convert
from irscope.compiler.passes import Pass, PassRewriter
from irscope.ir.affine import affine
from irscope.ir.core import Value
from irscope.ir.dialects import arith, flow, tensor
from irscope.ir.dialects.builtin import Module
from irscope.ir.dialects.tensor import Size, dynamic_part, mixed, static_part
from irscope.ir.patterns import PatternSet
from irscope.ir.rewriter import Rewriter
from irscope.ir.types import INDEX

TENSOR_OPS = PatternSet()

# Past this, choosing among the inputs for each element costs more than a dispatch for each.
# An input counts once for each dynamic size, since a kernel can be given only so many.
MAX_JOINED = 8


class LowerTensorOps(Pass, name="lower-tensor-ops"):
    """Make one free op of all the reshapes, and generic ops of slices, pads and joins."""

    def run(self, module: Module, rw: PassRewriter) -> None:
        TENSOR_OPS.sweep(module, rw)


def element_at(rw: Rewriter, source: Value, position: Sequence[Size]) -> Value:
    op = source.owner
    if isinstance(op, tensor.FromElements) and len(position) == 1 and isinstance(position[0], int):
        return op.elements[position[0]]
    return rw(tensor.Extract, source, [as_value(rw, index) for index in position])


def window_of(
    rw: Rewriter,
    source: Value,
    offsets: Sequence[Size],
    sizes: Sequence[Size],
    strides: Sequence[Size] = (),
) -> Value:
    """Return a slice of `source` with the same rank."""
    steps = [*zip(map(known, offsets), map(known, strides or [1] * len(sizes)))]
    sizes = [known(size) for size in sizes]
    if all(step == (0, 1) for step in steps) and same_sizes(sizes, sizes_of(rw, source)):
        return source
    with GenericBuilder(rw, sizes) as generic:
        position = [
            affine(offset) + loop * stride
            for loop, (offset, stride) in zip(generic.loops, steps)
            if isinstance(offset, int) and isinstance(stride, int)
        ]
        if len(position) == len(sizes):
            generic.store(generic.load(source, position, window=True))
        else:
            indices = [
                add(rw, multiply(rw, counter, stride), offset)
                for counter, (offset, stride) in zip(generic.counters(), steps)
            ]
            generic.store(element_at(rw, source, indices))
    return generic.result


def insert_window(rw: Rewriter, part: Value, target: Value, offsets: Sequence[Size]) -> Value:
    """Return `target` with `part`, which has the same rank, written into it."""
    sizes = sizes_of(rw, part)
    groups: list[Sequence[Size]] = [offsets, sizes, [1] * len(sizes)]
    names = ("static_offsets", "static_sizes", "static_strides")
    static = {name: static_part(group) for name, group in zip(names, groups)}
    part = reshape(rw, part, sizes)
    op = rw.create(tensor.InsertSlice, part, target, *map(dynamic_part, groups))
    op.attributes |= static
    return op.output


@TENSOR_OPS.pattern
def lower_cast(op: tensor.Cast, rw: Rewriter) -> Value:
    return checked_cast(rw, op.source, op.output.tensor)


@TENSOR_OPS.pattern
def lower_bitcast(op: tensor.Bitcast, rw: Rewriter) -> Value:
    source = checked_cast(rw, op.source, op.source.tensor.with_shape(op.output.tensor.shape))
    sizes = [size_of(rw, source, axis) for axis in op.output.tensor.dynamic_axes]
    return rw(flow.Reshape, source, [as_value(rw, n) for n in sizes], type=op.output.type)


@TENSOR_OPS.pattern
def lower_rank(op: tensor.Rank, rw: Rewriter) -> Value:
    return rw.constant(op.source.tensor.rank)


@TENSOR_OPS.pattern
def lower_collapse(op: tensor.CollapseShape, rw: Rewriter) -> Value:
    given = sizes_of(rw, op.source)
    sizes = [multiply(rw, *(given[axis] for axis in group)) for group in op.groups]
    if not op.groups:
        require_same_count(rw, op.source, [], op.output.tensor)
    return checked_cast(rw, op.source, op.output.tensor, sizes)


@TENSOR_OPS.pattern
def lower_expand(op: tensor.ExpandShape, rw: Rewriter) -> Value:
    shape = op.output.tensor.shape
    sizes: list[Size] = [1 if size is None else size for size in shape]
    listed = mixed(op.static_output_shape or (), op.output_shape)
    for axis, group in enumerate(op.groups):
        unknown = [each for each in group if shape[each] is None]
        if len(unknown) == 1:
            # Derived from the source, it is known to equal the sizes of what went before.
            rest = multiply(rw, *(sizes[each] for each in group))
            exact = rest != 0 and (rest == 1 or not listed)
            whole = size_of(rw, op.source, axis)
            sizes[unknown[0]] = divide(rw, whole, rest) if exact else listed[unknown[0]]
        elif unknown and not listed:
            op.fail("needs 'output_shape' to split an axis into several dynamic ones")
        else:
            for each in unknown:
                sizes[each] = listed[each]
        parts = [(listed or sizes)[each] for each in group]
        require_sizes(rw, parts, op.output.tensor)
        message = f"axis {axis} of a {op.source.type} cannot be split as in {op.output.type}"
        require_equal(rw, size_of(rw, op.source, axis), multiply(rw, *parts), message, "shape")
    if not op.groups:
        require_same_count(rw, op.source, listed or sizes, op.output.tensor)
    return conform(rw, op.source, op.output.tensor, sizes)


@TENSOR_OPS.pattern
def lower_reshape(op: tensor.Reshape, rw: Rewriter) -> Value:
    sizes = [
        known(convert(rw, element_at(rw, op.shape, [axis]), INDEX)) if size is None else size
        for axis, size in enumerate(op.output.tensor.shape)
    ]
    require_sizes(rw, sizes, op.output.tensor)
    require_same_count(rw, op.source, sizes, op.output.tensor)
    return conform(rw, op.source, op.output.tensor, sizes)


@TENSOR_OPS.pattern
def lower_slice(op: tensor.ExtractSlice, rw: Rewriter) -> Value:
    sizes, made = op.sizes, op.output.tensor
    window = window_of(rw, op.source, op.offsets, sizes, op.strides)
    return checked_cast(rw, window, made, [sizes[axis] for axis in op.kept_axes(made)])


@TENSOR_OPS.pattern
def lower_insert(op: tensor.Insert, rw: Rewriter) -> Value:
    return insert_window(rw, splat(rw, op.value, [1] * len(op.indices)), op.target, op.indices)


@TENSOR_OPS.pattern
def lower_generate(op: tensor.Generate, rw: Rewriter) -> Value:
    with GenericBuilder(rw, op.sizes) as generic:
        generic.store(rw.inline(op.body, generic.counters())[0])
    return generic.result


@TENSOR_OPS.pattern
def lower_pad(op: tensor.Pad, rw: Rewriter) -> Value:
    for amount in (*op.dynamic_low, *op.dynamic_high):
        require_not_negative(rw, amount, f"an amount of padding of {op.source.type}")
    edges = zip(op.low, sizes_of(rw, op.source), op.high)
    sizes = [add(rw, size, add(rw, before, after)) for before, size, after in edges]
    require_sizes(rw, sizes, op.output.tensor)
    padded = pad(rw, op.source, op.low, op.high, lambda at: rw.inline(op.body, at)[0])
    return checked_cast(rw, padded, op.output.tensor)


def pad(
    rw: Rewriter,
    source: Value,
    low: Sequence[Size],
    high: Sequence[Size],
    padding: Callable[[list[Value]], Value],
) -> Value:
    """Return `source` padded. `padding` gives the element at a position outside it."""
    edges = [*zip(map(known, low), sizes_of(rw, source), map(known, high))]
    if all(before == after == 0 for before, _, after in edges):
        return source
    with GenericBuilder(
        rw, [add(rw, size, add(rw, before, after)) for before, size, after in edges]
    ) as generic:
        position, inside = [], None
        for counter, (before, size, after) in zip(generic.counters(), edges):
            index = counter if before == 0 else rw(arith.SubI, counter, as_value(rw, before))
            position.append(index)
            if before != 0 or after != 0:
                # As an unsigned number, a position before the start is past the end.
                within = rw(arith.CmpI, index, as_value(rw, size), predicate="ult")
                inside = within if inside is None else rw(arith.AndI, inside, within)
        assert inside is not None
        read = partial(element_at, rw, source, position)
        generic.store(either(rw, inside, read, partial(padding, generic.counters())))
    return generic.result


@TENSOR_OPS.pattern
def lower_concat(op: tensor.Concat, rw: Rewriter) -> Value:
    axis, made = op.axis, op.output.tensor
    across = sizes_of(rw, op.inputs[0])
    for value in op.inputs[1:]:
        require_shape(rw, value, [*across[:axis], None, *across[axis + 1 :]])
    inputs = [value for value in op.inputs if value.tensor.shape[axis] != 0] or op.inputs[:1]
    if len(inputs) == 1:
        return checked_cast(rw, inputs[0], made)
    starts: list[Size] = [0]
    for value in inputs:
        starts.append(add(rw, starts[-1], size_of(rw, value, axis)))
    sizes = sizes_of(rw, inputs[0])
    sizes[axis] = starts[-1]
    if sum(max(len(value.tensor.dynamic_axes), 1) for value in inputs) > MAX_JOINED:
        joined = empty(rw, sizes, made.element)
        for value, start in zip(inputs, starts):
            offsets = [start if each == axis else 0 for each in range(made.rank)]
            joined = insert_window(rw, value, joined, offsets)
        return checked_cast(rw, joined, made)

    def choose(first: int, stop: int) -> Value:
        position = generic.counters()
        if stop - first == 1:
            if starts[first] != 0:
                position[axis] = rw(arith.SubI, position[axis], as_value(rw, starts[first]))
            return element_at(rw, inputs[first], position)
        middle = (first + stop) // 2
        early = rw(arith.CmpI, position[axis], as_value(rw, starts[middle]), predicate="ult")
        return either(rw, early, partial(choose, first, middle), partial(choose, middle, stop))

    with GenericBuilder(rw, sizes) as generic:
        generic.store(choose(0, len(inputs)))
    return checked_cast(rw, generic.result, made)
