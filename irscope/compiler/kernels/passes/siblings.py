"""Merges neighbouring stages of a kernel that run the same loops."""

from irscope.compiler.kernels.structure import Stage, stages_of
from irscope.compiler.passes import KernelPass, PassRewriter
from irscope.ir.builder import merged_origins
from irscope.ir.core import Block, Value
from irscope.ir.dialects import flow, linalg
from irscope.ir.rewriter import Rewriter
from irscope.ir.types import element_of


class FuseSiblingLoops(KernelPass, name="fuse-sibling-loops", optional=True):
    """Run two stages in one loop, so that what one gives the other need not go through memory."""

    def run_on(self, kernel: flow.Kernel, rw: PassRewriter) -> None:
        previous = None
        for stage in stages_of(kernel):
            fuses = previous is not None and _can_fuse(previous, stage)
            previous = _fuse(previous, stage, rw) if previous and fuses else stage


def _can_fuse(first: Stage, second: Stage) -> bool:
    if first.extents != second.extents or first.is_contraction or second.is_contraction:
        return False
    if first.reductions and second.reductions and first.reductions != second.reductions:
        return False
    # One total that must be taken in order would keep the other stage out of vectors.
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


def _fuse(first: Stage, second: Stage, rw: Rewriter) -> Stage:
    made = set(first.op.values)
    inputs = [
        operand
        for stage in (first, second)
        for operand in stage.operands[: len(stage.op.inputs)]
        if operand.tensor not in made
    ]
    kept = [
        (stage, number)
        for stage in (first, second)
        for number, value in enumerate(stage.op.values)
        if set(value.users) - {second.op} or stage.starts[number].argument.users
    ]
    starts = [stage.starts[number] for stage, number in kept]
    body = Block(element_of(each.tensor.type) for each in (*inputs, *starts))
    mapping = {each.argument: new for each, new in zip((*inputs, *starts), body.arguments)}
    yields: dict[Value, Value] = {}
    rw.before(second.op).origins = merged_origins((first.op, second.op))
    with rw.inside(body):
        for stage in (first, second):
            mapping |= {x.argument: yields[x.tensor] for x in stage.operands if x.tensor in yields}
            for op in stage.op.body.ops[:-1]:
                rw.clone(op, mapping)
            ends = (mapping.get(value, value) for value in stage.op.body.terminator.operands)
            yields.update(zip(stage.op.values, ends))
        rw.create(linalg.Yield, [yields[stage.op.values[number]] for stage, number in kept])
    windows = [stage.operands[number] for stage in (first, second) for number in stage.op.windows]
    fused = rw.create(
        linalg.Generic,
        [each.tensor for each in inputs],
        [each.tensor for each in starts],
        types=[each.tensor.type for each in starts],
        regions=[body],
        maps=[each.indexing for each in (*inputs, *starts)],
        iterators=(first if first.reductions else second).op.iterators,
        windows=[number for number, each in enumerate(inputs) if each in windows],
    )
    if not _gives_every_extent(fused):
        rw.erase(fused)
        return second
    for (stage, number), value in zip(kept, fused.values):
        rw.replace_uses(stage.op.values[number], value)
    rw.erase(second.op)
    rw.erase(first.op)
    if rw.on_rewrite:
        rw.on_rewrite("fuse_stages", fused.origins)
    return Stage(fused)


def _gives_every_extent(op: linalg.Generic) -> bool:
    """The tensor that passed between the stages may have been the only one to tell a loop's."""
    whole = (each for number, each in enumerate(op.maps) if number not in op.windows)
    told = {axis.dim for each in whole for axis in each.results}
    return told.issuperset(range(op.loop_count))
