"""Readies the ops that change a tensor in place for becoming kernels with tied results."""

from irscope.compiler.generics.builder import copy
from irscope.compiler.generics.sizes import (
    add,
    conform,
    known,
    multiply,
    reshape,
    sizes_of,
    underlying,
)
from irscope.compiler.passes import Pass, PassRewriter
from irscope.ir.core import Value
from irscope.ir.dialects import flow, linalg, tensor
from irscope.ir.dialects.builtin import Module
from irscope.ir.dialects.tensor import Size, dynamic_part, static_part
from irscope.ir.patterns import PatternSet
from irscope.ir.rewriter import Rewriter
from irscope.ir.types import Tensor

UPDATES = PatternSet()


class PrepareUpdates(Pass, name="prepare-updates"):
    """Give each inserted slice an op that makes it, and each in-place loop its own targets."""

    def run(self, module: Module, rw: PassRewriter) -> None:
        UPDATES.sweep(module, rw)


@UPDATES.pattern
def separate_targets(op: flow.Looped, rw: Rewriter) -> None:
    """Give scalar code its own targets, so that it cannot see its stores by another name."""
    seen = {underlying(value) for value in op.captures() if isinstance(value.type, Tensor)}
    targets = []
    for value in op.targets:
        source = underlying(value)
        if source in seen and not isinstance(source.owner, tensor.Empty):
            value = conform(rw, copy(rw, value, sizes_of(rw, value)), value.tensor)
        targets.append(value)
        seen.add(source)
    if tuple(targets) != op.targets:
        rw.update(op, targets=targets)


@UPDATES.pattern
def make_slice_in_place(op: tensor.InsertSlice, rw: Rewriter) -> Value:
    """Make the source the result of a generic op, with the same rank as the target."""
    window = zip(op.offsets, op.sizes, op.strides, sizes_of(rw, op.target))
    axes = _without_unit_axes(rw, [[known(size) for size in axis] for axis in window])
    offsets, sizes, strides, whole = (list(column) for column in zip(*axes))
    source = reshape(rw, op.source, sizes)
    if not (source.tensor.shape == static_part(sizes) and _is_only_for(source, op)):
        source = copy(rw, source, sizes)
    groups = offsets, sizes, strides
    names = ("static_offsets", "static_sizes", "static_strides")
    target = reshape(rw, op.target, whole)
    new = rw.create(tensor.InsertSlice, source, target, *map(dynamic_part, groups))
    new.attributes |= {name: static_part(group) for name, group in zip(names, groups)}
    return conform(rw, new.output, op.output.tensor, sizes_of(rw, op.target))


def _is_only_for(source: Value, op: tensor.InsertSlice) -> bool:
    made = source.owner
    if not isinstance(made, linalg.Generic) or made.block is not op.block:
        return False
    value = op.source
    while value is not source and len(value.users) == 1 and isinstance(value.owner, flow.Reshape):
        value = value.owner.source
    return value is source and len(source.users) == 1


def _without_unit_axes(rw: Rewriter, axes: list[list[Size]]) -> list[list[Size]]:
    """Drop unit axes but keep one. Each is an offset, a size, a stride and a target's size."""
    merged: list[list[Size]] = [[0, 1, 1, 1]]
    for offset, size, stride, whole in axes:
        outer_offset, outer_size, outer_stride, outer_whole = merged[-1]
        if outer_size != 1 and size != 1:
            merged.append([offset, size, stride, whole])
            continue
        if size == 1:
            size, stride = outer_size, 1 if outer_size == 1 else multiply(rw, outer_stride, whole)
        offset = add(rw, multiply(rw, outer_offset, whole), offset)
        merged[-1] = [offset, size, stride, multiply(rw, outer_whole, whole)]
    return merged
