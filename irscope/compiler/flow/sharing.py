"""Finds the loops that a group of generic ops can share, if they are fused into one kernel."""

from collections.abc import Sequence

from irscope.compiler.generics.builder import Access, accesses, extents_of, result_position, spans
from irscope.compiler.generics.sizes import estimate
from irscope.ir.core import Op
from irscope.ir.dialects import linalg
from irscope.ir.rewriter import Rewriter

Loop = tuple[linalg.Generic, int]
SharedLoops = dict[Op, list[int]]
"""For each fused op, its own numbers for the loops that all have."""


def linked_loops(
    rw: Rewriter, fused_ops: Sequence[linalg.Generic]
) -> tuple[dict[Loop, Loop], set[Loop]]:
    """Map each loop to one that stands for all those that run over the same axis of a result.

    Also gives the loops whose axis some fused op reads in any other way.
    """
    links: dict[Loop, Loop] = {(op, n): (op, n) for op in fused_ops for n in range(op.loop_count)}
    broken: set[Loop] = set()

    def find(loop: Loop) -> Loop:
        while links[loop] != loop:
            loop = links[loop]
        return loop

    for op in fused_ops:
        reads = accesses(op)
        reads += [Access(s, result_position(r)) for s, r in zip(op.outputs, op.results)]
        for access in reads:
            producer = access.value.owner
            if isinstance(producer, linalg.Generic) and producer in fused_ops:
                extents = extents_of(rw, op) if access.window else ()
                for axis, own in enumerate(result_position(access.value)):
                    made = producer, own.dim or 0
                    if spans(rw, access, axis, extents):
                        links[find((op, access.position[axis].dim or 0))] = find(made)
                    else:
                        broken.add(made)
    return {loop: find(loop) for loop in links}, broken


def shared_loops(rw: Rewriter, fused_ops: Sequence[linalg.Generic]) -> SharedLoops:
    """Return the loops that all the ops share, in the order that the first has them."""
    classes, broken = linked_loops(rw, fused_ops)
    members: dict[Loop, list[Loop]] = {}
    for loop, leader in classes.items():
        members.setdefault(leader, []).append(loop)
    shared: SharedLoops = {op: [] for op in fused_ops}
    for loops in members.values():
        once_in_each = [op for op, _ in loops] == list(fused_ops)
        parallel = all(op.iterators[loop] == "parallel" for op, loop in loops)
        if once_in_each and parallel and broken.isdisjoint(loops):
            for op, number in loops:
                shared[op].append(number)
    return shared


def unshared_steps(op: linalg.Generic, shared: SharedLoops, kind: str) -> int:
    """Return how many steps the op's own loops of this kind take."""
    loops = enumerate(zip(op.iterators, op.extents()))
    return estimate(size for n, (each, size) in loops if each == kind and n not in shared[op])
