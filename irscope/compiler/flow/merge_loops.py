"""Makes one loop of neighbours that step through all of a kernel's tensors as one would."""

from __future__ import annotations

from collections.abc import Sequence

from irscope.compiler.flow.naming import summarize
from irscope.compiler.flow.sharing import Loop, linked_loops
from irscope.compiler.generics.builder import Access, accesses, extents_of, result_position, spans
from irscope.compiler.generics.kinds import is_contraction
from irscope.compiler.generics.sizes import conform, multiply, reshape, sizes_of
from irscope.compiler.passes import Pass, PassRewriter
from irscope.ir.affine import AffineMap, affine, dim
from irscope.ir.dialects import flow, linalg, tensor
from irscope.ir.dialects.builtin import Module
from irscope.ir.dialects.tensor import Size
from irscope.ir.rewriter import Rewriter


class MergeLoops(Pass, name="merge-loops", optional=True):
    """Join adjacent loops wherever all of a kernel's tensors allow it, for long inner loops."""

    only_contractions: bool = False
    """`--tile` counts the loops of other kernels as the program has them."""

    def run(self, module: Module, rw: PassRewriter) -> None:
        for region in module.walk(flow.DispatchRegion):
            users = (user for value in region.outputs for user in value.users)
            wanted = not self.only_contractions or is_contraction(region.body.ops[0])
            wanted &= not region.is_attention
            if wanted and not any(isinstance(user, tensor.InsertSlice) for user in users):
                _merge_in(rw, region)


def _operands(op: linalg.Generic) -> list[Access]:
    starts = [Access(start, result_position(value)) for start, value in zip(op.outputs, op.results)]
    return accesses(op) + starts


def _merge_in(rw: Rewriter, region: flow.DispatchRegion) -> None:
    fused_ops = [op for op in region.body.ops if isinstance(op, linalg.Generic)]
    extents = {op: extents_of(rw, op) for op in fused_ops}
    joined = {
        (op, loop)
        for op in fused_ops
        for loop in range(1, op.loop_count)
        if loop != region.shared_loops and _can_join(rw, op, loop, extents[op])
    }
    if joined and len(fused_ops) > 1:
        joined = _agreed(rw, fused_ops, joined)
    if not joined:
        return
    if not is_contraction(fused_ops[0]):
        rw.update(region, summary=summarize(fused_ops, updates=False))
    before = [sizes_of(rw, value) for value in region.outputs]
    shared = sum((fused_ops[0], loop) not in joined for loop in range(region.shared_loops))
    for op in fused_ops:
        loops = {loop for each, loop in joined if each is op}
        if loops:
            _join(rw.before(region), op, loops, extents[op])
    rw.update(region, shared_loops=shared)
    end = region.body.terminator
    restored = zip(end.operands, region.outputs, before)
    rw.before(end)
    rw.set_operands(end, [conform(rw, new, old.tensor, sizes) for new, old, sizes in restored])


def _can_join(rw: Rewriter, op: linalg.Generic, inner: int, extents: Sequence[Size]) -> bool:
    """Return whether this op allows loop `inner` to be one with the loop before it."""
    outer = inner - 1
    if op.iterators[outer] != op.iterators[inner]:
        return False
    for access in _operands(op):
        loops = [index.dim for index in access.position]
        axes = [n for n, index in enumerate(access.position) if index.dims & {outer, inner}]
        if len(axes) == 1:
            index, extent = access.position[axes[0]], extents[inner]
            step = index.stride(inner)
            if not step or not isinstance(extent, int) or index.stride(outer) != step * extent:
                return False
        elif axes and (
            [loops[axis] for axis in axes] != [outer, inner]
            or axes[1] != axes[0] + 1
            or not all(spans(rw, access, axis, extents) for axis in axes)
        ):
            return False
    return not any(counter.loop in (outer, inner) for counter in op.walk(linalg.Index))


def _agreed(rw: Rewriter, fused_ops: Sequence[linalg.Generic], joined: set[Loop]) -> set[Loop]:
    """Return the loops that can be joined in each fused op that has either of a pair."""
    classes, broken = linked_loops(rw, fused_ops)
    members: dict[Loop, set[Loop]] = {}
    for loop, leader in classes.items():
        members.setdefault(leader, set()).add(loop)

    def holds(op: linalg.Generic, loop: int) -> bool:
        inner, outer = members[classes[op, loop]], members[classes[op, loop - 1]]
        paired = outer == {(each, number - 1) for each, number in inner}
        return paired and inner <= joined and broken.isdisjoint(inner | outer)

    return {
        (op, loop)
        for op in fused_ops
        for loop in range(op.loop_count)
        if (op, loop) in joined and holds(op, loop)
    }


def _join(rw: Rewriter, op: linalg.Generic, inner: set[int], extents: Sequence[Size]) -> None:
    """Join loops in place: the innermost of each run becomes the whole run, and the others 0."""
    numbers = [sum(n not in inner for n in range(loop + 1)) - 1 for loop in range(len(extents))]
    loops = [affine(0) if loop + 1 in inner else dim(n) for loop, n in enumerate(numbers)]
    count, operands, maps, windows = numbers[-1] + 1, [], [], set(op.windows)
    for number, access in enumerate(_operands(op)):
        position = [
            index
            for index in access.position
            if (index.dim or 0) + 1 not in inner or index.dim is None
        ]
        value = access.value
        if len(position) < value.tensor.rank:
            value = reshape(rw, value, _joined_sizes(rw, access, inner))
        new = [index.substitute(loops) for index in position]
        if any(a.dim is None and b.dim is not None for a, b in zip(position, new)):
            windows.add(number)
        operands.append(value)
        maps.append(AffineMap.of(count, new))
    iterators = [kind for loop, kind in enumerate(op.iterators) if loop not in inner]
    rw.set_operands(op, operands)
    rw.update(op, maps=maps, iterators=iterators, windows=tuple(sorted(windows)))
    for result, start in zip(op.results, op.outputs):
        rw.retype(result, start.type)
    for counter in op.walk(linalg.Index):
        rw.update(counter, loop=numbers[counter.loop])


def _joined_sizes(rw: Rewriter, access: Access, inner: set[int]) -> list[Size]:
    runs: list[list[Size]] = []
    for index, size in zip(access.position, sizes_of(rw, access.value)):
        if index.dim in inner:
            runs[-1].append(size)
        else:
            runs.append([size])
    return [multiply(rw, *run) for run in runs]
