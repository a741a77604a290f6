"""Merges neighbouring fused ops of a kernel that run the same loops."""

from irscope.compiler.kernels.structure import FusedOp, fused_ops_of
from irscope.compiler.passes import KernelPass, PassRewriter
from irscope.ir.builder import merged_origins
from irscope.ir.core import Block, Value
from irscope.ir.dialects import flow, linalg
from irscope.ir.rewriter import Rewriter
from irscope.ir.types import element_of


class FuseSiblingLoops(KernelPass, name="fuse-sibling-loops", optional=True):
    """Run two fused ops in one loop, so that what passes between them stays in registers."""

    def run_on(self, kernel: flow.Kernel, rw: PassRewriter) -> None:
        if kernel.is_attention:
            return
        previous = None
        for fused in fused_ops_of(kernel):
            fuses = previous is not None and _can_fuse(previous, fused)
            previous = _fuse(previous, fused, rw) if previous and fuses else fused


def _can_fuse(first: FusedOp, second: FusedOp) -> bool:
    if first.extents != second.extents or first.is_contraction or second.is_contraction:
        return False
    if first.reductions and second.reductions and first.reductions != second.reductions:
        return False
    # One accumulator that must be taken in order would keep the other fused op out of vectors.
    if first.combiners is None or second.combiners is None:
        return False
    made = {result.tensor: (number, result) for number, result in enumerate(first.results)}
    if any(value in made for value in (*second.op.captures(), *second.op.outputs)):
        return False
    for operand in second.operands:
        if operand.tensor in made:
            number, result = made[operand.tensor]
            if number in first.reduced or operand.indexing != result.indexing:
                return False
    between = first.op.next
    while between is not second.op:
        assert between is not None
        if any(value in made for value in between.operands):
            return False
        between = between.next
    return True


def _fuse(first: FusedOp, second: FusedOp, rw: Rewriter) -> FusedOp:
    made = set(first.op.values)
    inputs = [
        operand
        for fused in (first, second)
        for operand in fused.operands[: len(fused.op.inputs)]
        if operand.tensor not in made
    ]
    kept = [
        (fused, number)
        for fused in (first, second)
        for number, value in enumerate(fused.op.values)
        if set(value.users) - {second.op} or fused.starts[number].argument.users
    ]
    starts = [fused.starts[number] for fused, number in kept]
    body = Block(element_of(each.tensor.type) for each in (*inputs, *starts))
    mapping = {each.argument: new for each, new in zip((*inputs, *starts), body.arguments)}
    yields: dict[Value, Value] = {}
    rw.before(second.op).origins = merged_origins((first.op, second.op))
    with rw.inside(body):
        for fused in (first, second):
            mapping |= {x.argument: yields[x.tensor] for x in fused.operands if x.tensor in yields}
            for op in fused.op.body.ops[:-1]:
                rw.clone(op, mapping)
            ends = (mapping.get(value, value) for value in fused.op.body.terminator.operands)
            yields.update(zip(fused.op.values, ends))
        rw.create(linalg.Yield, [yields[fused.op.values[number]] for fused, number in kept])
    windows = [fused.operands[number] for fused in (first, second) for number in fused.op.windows]
    merged = rw.create(
        linalg.Generic,
        [each.tensor for each in inputs],
        [each.tensor for each in starts],
        types=[each.tensor.type for each in starts],
        regions=[body],
        maps=[each.indexing for each in (*inputs, *starts)],
        iterators=(first if first.reductions else second).op.iterators,
        windows=[number for number, each in enumerate(inputs) if each in windows],
    )
    if not _gives_every_extent(merged):
        rw.erase(merged)
        return second
    for (fused, number), value in zip(kept, merged.values):
        rw.replace_uses(fused.op.values[number], value)
    rw.erase(second.op)
    rw.erase(first.op)
    if rw.on_rewrite:
        rw.on_rewrite("fuse_stages", merged.origins)
    return FusedOp(merged)


def _gives_every_extent(op: linalg.Generic) -> bool:
    """Return whether an op's operands give each loop's extent.

    A tensor that fusion removed may have been the only one to give it.
    """
    whole = (each for number, each in enumerate(op.maps) if number not in op.windows)
    told = {axis.dim for each in whole for axis in each.results}
    return told.issuperset(range(op.loop_count))
