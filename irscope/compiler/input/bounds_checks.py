"""The `check-bounds` pass.

It sees the ops as the program wrote them, before anything is folded or fused. What an op's lowering
computes, such as the positions of a gather or the sizes of a reshape, that lowering checks.
"""

from collections.abc import Sequence
from functools import singledispatch

from irscope.compiler.generics.builder import extents_of
from irscope.compiler.generics.scalar_loops import in_order, only_if
from irscope.compiler.generics.sizes import add, as_value, multiply, size_of, sizes_of
from irscope.compiler.indexing import materialize
from irscope.compiler.input.assertions import (
    any_is_zero,
    compare,
    out_of_bounds,
    require_element,
    require_index,
    require_not_negative,
    require_position,
    require_same_count,
    require_shape,
    require_sizes,
    require_window,
)
from irscope.compiler.passes import Pass, PassRewriter
from irscope.ir.affine import Affine, Variable
from irscope.ir.affine_bounds import bounds
from irscope.ir.core import Op, Value
from irscope.ir.dialects import arith, flow, flow_tensor, linalg, memref, tensor
from irscope.ir.dialects.builtin import Module
from irscope.ir.dialects.tensor import Size, static_part
from irscope.ir.rewriter import Rewriter
from irscope.ir.types import Tensor


class CheckBounds(Pass, name="check-bounds", optional=True):
    """Assert that each index and each window lies within its tensor, and that sizes are sound."""

    def run(self, module: Module, rw: PassRewriter) -> None:
        trusted = {op for each in module.walk(flow.Looped) if each.in_bounds for op in each.walk()}
        for op in module.walk():
            if op not in trusted:
                _check(op, rw.before(op))


@singledispatch
def _check(op: Op, rw: Rewriter) -> None:
    """Insert the checks that an op needs. Most ops index nothing, and need none."""


@_check.register
def _read(op: tensor.Extract | flow_tensor.Load, rw: Rewriter) -> None:
    require_element(rw, "read", op.source, op.indices)


@_check.register
def _insert(op: tensor.Insert, rw: Rewriter) -> None:
    require_element(rw, "write", op.target, op.indices)


@_check.register
def _store(op: flow_tensor.Store, rw: Rewriter) -> None:
    require_element(rw, "write", op.source, op.indices)


@_check.register
def _buffer_access(op: memref.Load | memref.Store, rw: Rewriter) -> None:
    buffer, holder = op.buffer, op.buffer.block.parent_op
    if isinstance(buffer.owner, memref.Allocation):
        sizes = tensor.mixed(buffer.memref.shape, buffer.owner.dynamic_sizes)
    elif isinstance(holder, flow.Looped) and buffer.owner is holder.body:
        sizes = sizes_of(rw, holder.targets[buffer.index])
    else:
        return  # No kernel can have any other buffer, as a later pass says.
    verb = "write" if isinstance(op, memref.Store) else "read"
    require_position(rw, verb, buffer.memref, sizes, op.indices)


@_check.register
def _dimension(op: tensor.Dim, rw: Rewriter) -> None:
    if arith.integer_of(op.axis) is None:
        message = f"a {op.source.type} has no such axis"
        require_index(rw, op.axis, op.source.tensor.rank, message)


@_check.register
def _new_tensor(
    op: tensor.Empty | tensor.Splat | tensor.Generate | flow_tensor.Empty | flow_tensor.Splat,
    rw: Rewriter,
) -> None:
    if op.dynamic_sizes:
        require_sizes(rw, op.sizes, op.output.tensor)


@_check.register
def _new_buffer(op: memref.Allocation, rw: Rewriter) -> None:
    for size in op.dynamic_sizes:
        require_not_negative(rw, size, f"a size of {op.buffer.type}")


@_check.register
def _flow_reshape(op: flow_tensor.Reshape, rw: Rewriter) -> None:
    source, made = op.source.tensor, op.output.tensor
    require_sizes(rw, op.sizes, made)
    # Elements narrower than a byte take one each, so equal counts of them are equal bytes too.
    if not (source.is_static and made.is_static and _bytes(source) == _bytes(made)):
        require_same_count(rw, op.source, op.sizes, made)


def _bytes(type: Tensor) -> int:
    return type.count * type.element.bytes


@_check.register
def _slice(op: tensor.ExtractSlice, rw: Rewriter) -> None:
    require_sizes(rw, op.sizes, op.output.tensor)
    require_window(rw, "read", op.source, op.offsets, op.sizes, op.strides)


@_check.register
def _flow_slice(op: flow_tensor.Slice, rw: Rewriter) -> None:
    require_sizes(rw, op.sizes, op.output.tensor)
    require_window(rw, "read", op.source, op.offsets, op.sizes)


@_check.register
def _insert_slice(op: tensor.InsertSlice, rw: Rewriter) -> None:
    require_shape(rw, op.source, [op.sizes[axis] for axis in op.kept_axes(op.source.tensor)])
    require_window(rw, "write", op.target, op.offsets, op.sizes, op.strides)


@_check.register
def _update(op: flow_tensor.Update, rw: Rewriter) -> None:
    require_shape(rw, op.target, op.sizes)
    require_window(rw, "write", op.target, op.offsets, sizes_of(rw, op.source))


@_check.register
def _arithmetic(op: arith.Elementwise | arith.Widening, rw: Rewriter) -> None:
    """Check that the operands agree, since `check-sizes` would miss one that is a splat."""
    tensors = [value for value in op.operands if isinstance(value.type, Tensor)]
    if tensors and isinstance(op.operands[0].type, Tensor):
        for value in tensors[1:]:
            require_shape(rw, value, sizes_of(rw, tensors[0]))


@_check.register
def _indexing_maps(op: linalg.Looping, rw: Rewriter) -> None:
    """Check each computed index. An axis that one loop spans is left to `check-sizes`."""
    for number, (value, indexing) in enumerate(zip(op.operands, op.maps)):
        is_input = number < len(op.inputs)
        if is_input and isinstance(op, linalg.Generic) and not op.body.arguments[number].users:
            continue
        for axis, index in enumerate(indexing.results):
            if index.dim is None or number in op.windows:
                message = out_of_bounds("read" if is_input else "write", axis, value.tensor)
                _require_reach(rw, index, extents_of(rw, op), size_of(rw, value, axis), message)


def _require_reach(
    rw: Rewriter, index: Affine, extents: Sequence[Size], size: Size, message: str
) -> None:
    """Assert, on the host, that `index` is within `size` at every step of the loops."""
    low, high = bounds(index, static_part(extents))
    if 0 in extents or (isinstance(size, int) and low >= 0 and high < size):
        return
    idle = any_is_zero(rw, extents)
    ends = [_extreme(rw, index, extents, greatest) for greatest in (False, True)]
    if all(isinstance(atom, Variable) for atom, _ in index.terms):
        for end in ends:
            require_index(rw, end, size, message, idle)
        return
    # With divisions the ends may not be reached, so if they are outside, each step is tried.
    least, greatest = (compare(rw, end, "uge", size) for end in ends)
    loops = sorted(index.dims)
    with (
        only_if(rw, rw(arith.OrI, least, greatest)),
        in_order(rw, [extents[loop] for loop in loops]) as counters,
    ):
        at = [counters[loops.index(loop) if loop in loops else 0] for loop in range(len(extents))]
        require_index(rw, materialize(rw, index, at), size, message, idle)


def _extreme(rw: Rewriter, index: Affine, extents: Sequence[Size], greatest: bool) -> Size:
    """Return a bound on `index`, which it reaches unless it has divisions."""
    total: Size = index.constant
    for atom, factor in index.terms:
        upwards = greatest == (factor > 0)
        end: Size
        if isinstance(atom, Variable):
            end = add(rw, extents[atom.position], -1) if upwards else 0
        elif atom.operator == "mod":
            end = atom.right.constant - 1 if upwards else 0
        else:
            dividend = as_value(rw, _extreme(rw, atom.left, extents, upwards))
            end = _divided(rw, dividend, atom.operator, atom.right.constant)
        total = add(rw, total, multiply(rw, end, factor))
    return total


def _divided(rw: Rewriter, dividend: Value, operator: str, divisor: int) -> Value:
    kind = arith.CeilDivSI if operator == "ceildiv" else arith.FloorDivSI
    return rw(kind, dividend, rw.constant(divisor))
