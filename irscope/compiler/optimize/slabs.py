"""Updates one slab of a stacked tensor where it lies, such as one layer's part of a KV cache.

Front ends take the slab out, update it and put it back, which copies it twice.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from irscope.compiler.generics.builder import accesses, result_position
from irscope.compiler.generics.kinds import is_view
from irscope.compiler.generics.sizes import known, reshape, underlying
from irscope.ir.affine import Affine, affine
from irscope.ir.core import Value
from irscope.ir.dialects import flow, memref, tensor
from irscope.ir.patterns import PatternSet
from irscope.ir.rewriter import Rewriter
from irscope.ir.types import MemRef

SLABS = PatternSet()

_Update = tensor.InsertSlice | flow.Looped


@SLABS.pattern
def update_slab_in_place(op: tensor.InsertSlice, rw: Rewriter) -> Value | None:
    if (start := _slab_start(op)) is None:
        return None
    updates: list[_Update] = []
    value = op.source
    while sum(value.users.values()) == 1 and value.block is op.block and value.tensor.is_static:
        if isinstance(value.owner, flow.Reshape) and underlying(value) is not value:
            value = value.owner.source
        elif isinstance(value.owner, _Update) and (target := _sole_target(value.owner)):
            updates.append(value.owner)
            value = target
        else:
            break
    if not updates or not _is_slab_of(value, op.target, start):
        return None
    whole, size = op.target, op.source.tensor.count
    for update in reversed(updates):
        shape = op.target.tensor.count // size, *update.result.tensor.static_shape
        whole = _on_slab(rw, update, reshape(rw, whole, shape), start // size)
    return reshape(rw, whole, op.output.tensor.static_shape)


def _slab_start(op: tensor.InsertSlice) -> int | None:
    """Return the first element that it writes, if that is one of equal, contiguous parts."""
    whole, slab = op.target.tensor, op.source.tensor
    offsets = [offset for offset in map(known, op.offsets) if isinstance(offset, int)]
    if not (whole.is_static and slab.is_static and slab.count) or len(offsets) < whole.rank:
        return None
    if any(known(stride) != 1 for stride in op.strides):
        return None
    sizes = [known(size) for size in op.sizes]
    first = next((axis for axis, size in enumerate(sizes) if size != 1), whole.rank)
    if sizes[first + 1 :] != list(whole.static_shape[first + 1 :]):
        return None
    start = _flat(list(map(affine, offsets)), whole.static_shape).constant
    is_part = start % slab.count == whole.count % slab.count == 0
    return start if is_part and 0 <= start < whole.count else None


def _sole_target(update: _Update) -> Value | None:
    """Return what an update changes, if it can as well change that as part of a larger tensor."""
    if isinstance(update, tensor.InsertSlice):
        return update.target
    if len(update.targets) > 1:
        return None
    users = update.body.arguments[0].users
    return update.targets[0] if all(isinstance(x, memref.Access) for x in users) else None


def _is_slab_of(value: Value, whole: Value, start: int) -> bool:
    """Return whether a value is the elements of `whole` from `start` on, in their order."""
    slab = underlying(value)
    if not is_view(view := slab.owner) or not slab.tensor.is_static:
        return False
    number = view.body.terminator.operands[0].index
    if number >= len(view.inputs) or underlying(view.inputs[number]) is not underlying(whole):
        return False
    source, position, _ = accesses(view)[number]
    if not source.tensor.is_static:
        return False
    written = _flat(result_position(slab), slab.tensor.static_shape)
    return _flat(position, source.tensor.static_shape) == written + start


def _flat(position: Sequence[Affine], shape: Sequence[int]) -> Affine:
    return sum((x * math.prod(shape[axis + 1 :]) for axis, x in enumerate(position)), Affine())


def _on_slab(rw: Rewriter, update: _Update, stack: Value, number: int) -> Value:
    """Return `stack` after the update of its slab with that index on the first axis."""
    index, copy = rw.constant(number), rw.clone(update, {})
    if isinstance(copy, tensor.InsertSlice):
        rw.update(
            copy,
            target=stack,
            static_offsets=(number, *copy.static_offsets),
            static_sizes=(1, *copy.static_sizes),
            static_strides=(1, *copy.static_strides),
        )
    else:
        (buffer,) = copy.body.arguments
        rw.update(copy, targets=[stack])
        rw.retype(buffer, MemRef(stack.tensor.shape, stack.tensor.element))
        for access in list(buffer.users):
            assert isinstance(access, memref.Access)
            rw.update(access, indices=[index, *access.indices])
    rw.retype(copy.result, stack.type)
    copy.result.origin = None  # The source's op gave only the slab.
    return copy.result
