"""Gathers generic ops into `flow.region` ops, each of which will be one kernel."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from msgspec import Struct

from irscope.compiler.flow.limits import Limits, needs
from irscope.compiler.flow.sharing import SharedLoops, shared_loops, unshared_steps
from irscope.compiler.generics.kinds import is_contraction, is_elementwise
from irscope.compiler.generics.rebuilding import reorder_loops
from irscope.compiler.generics.sizes import estimate
from irscope.compiler.passes import Pass, PassRewriter
from irscope.ir.builder import merged_origins
from irscope.ir.core import Block, Op, Value
from irscope.ir.dialects import flow, linalg
from irscope.ir.dialects.builtin import Module
from irscope.ir.rewriter import Rewriter

FusedOps = Sequence[linalg.Generic]

MAX_FUSED_OPS = 12
# With fewer rows than this, work that could be spread over a device would fall to a few threads.
_FEW_ROWS = 16
_LONG_ROW = 1 << 16
_LONG_REDUCTION, _MANY_STEPS = 128, 1 << 13


class FuseEpilogues(Pass, name="fuse-epilogues", optional=True):
    """Put the elementwise work on a matmul's or a convolution's result in the same kernel."""

    limits: Limits

    def run(self, module: Module, rw: PassRewriter) -> None:
        _fuse(module, rw, self.limits, _is_contraction_with_epilogue)


class FuseReductions(Pass, name="fuse-reductions", optional=True):
    """Make one kernel of the ops that work on the same rows, as in a softmax or a layer norm."""

    limits: Limits

    def run(self, module: Module, rw: PassRewriter) -> None:
        _fuse(module, rw, self.limits, _works_by_rows)


class FormDispatches(Pass, name="form-dispatches"):
    """Give each generic op that is still alone a kernel of its own."""

    def run(self, module: Module, rw: PassRewriter) -> None:
        for op in loose_generics(module):
            wrap_in_region(rw, [op], {op: list(range(op.iterators.count("parallel")))})


def _is_contraction_with_epilogue(fused_ops: FusedOps, shared: SharedLoops) -> bool:
    return (
        is_contraction(fused_ops[0])
        and all(map(is_elementwise, fused_ops[1:]))
        and all(op.iterators.count("parallel") == len(shared[op]) for op in fused_ops)
    )


def _works_by_rows(fused_ops: FusedOps, shared: SharedLoops) -> bool:
    if any(map(is_contraction, fused_ops)):
        return False
    reduced = max(unshared_steps(op, shared, "reduction") for op in fused_ops)
    row = max(unshared_steps(op, shared, "parallel") for op in fused_ops)
    rows = estimate(fused_ops[0].extents()[loop] for loop in shared[fused_ops[0]])
    if any(_has_many_long_reductions(op, shared) for op in fused_ops):
        return False
    # A fused op with a long row must have it last, or a thread's accesses would be far apart.
    contiguous = all(
        sorted(shared[op]) == list(range(len(shared[op]))) or row < _FEW_ROWS for op in fused_ops
    )
    return row <= reduced and contiguous and (rows >= _FEW_ROWS or row <= _LONG_ROW)


def _has_many_long_reductions(op: linalg.Generic, shared: SharedLoops) -> bool:
    """Return whether each row alone could fill a device, and writes next to nothing."""
    accumulators, steps = (unshared_steps(op, shared, kind) for kind in ("parallel", "reduction"))
    return accumulators > 1 and steps >= _LONG_REDUCTION and accumulators * steps >= _MANY_STEPS


def loose_generics(module: Module) -> list[linalg.Generic]:
    """Return the generic ops that no dispatch region holds yet."""
    generics = module.walk(linalg.Generic)
    return [op for op in generics if not isinstance(op.parent_op, flow.DispatchRegion)]


class _Group(Struct, eq=False):
    fused_ops: list[linalg.Generic]
    needs: set[Value]
    shared: SharedLoops
    is_open: bool = True
    """Nothing outside has used its results yet, so all its fused ops can wait for one more."""


def _fuse(
    module: Module, rw: Rewriter, limits: Limits, suits: Callable[[FusedOps, SharedLoops], bool]
) -> None:
    for block in dict.fromkeys(op.block for op in loose_generics(module)):
        _sink_reshapes(rw, block)
        order = {op: number for number, op in enumerate(block.ops)}
        groups: dict[Op | Block, _Group] = {}
        for op in order:
            if isinstance(op, linalg.Generic):
                group = _Group([op], needs(rw, op), {})
                # What it gathers from must be whole before it starts.
                hidden = {groups.get(value.owner) for value in op.captures()}
                producers = {groups[v.owner]: None for v in op.operands if v.owner in groups}
                for other in sorted(producers, key=lambda each: -order[each.fused_ops[-1]]):
                    if other.is_open and other not in hidden:
                        fused_ops = sorted(other.fused_ops + group.fused_ops, key=order.__getitem__)
                        group = (
                            _merged(rw, fused_ops, other.needs | group.needs, limits, suits)
                            or group
                        )
                groups.update(dict.fromkeys(group.fused_ops, group))
            for value in _uses(op):
                if (used := groups.get(value.owner)) and used is not groups.get(op):
                    used.is_open = False
        for group in dict.fromkeys(groups.values()):
            if len(group.fused_ops) > 1:
                wrap_in_region(rw, group.fused_ops, group.shared)


def _uses(op: Op) -> Sequence[Value]:
    return [value for each in (op, *op.walk()) for value in each.operands]


def _merged(
    rw: Rewriter,
    fused_ops: list[linalg.Generic],
    needed: set[Value],
    limits: Limits,
    suits: Callable[[FusedOps, SharedLoops], bool],
) -> _Group | None:
    results = {value for op in fused_ops for value in op.results}
    if len(fused_ops) > MAX_FUSED_OPS or not limits.allow(needed - results, len(results)):
        return None
    shared = shared_loops(rw, fused_ops)
    return _Group(fused_ops, needed, shared) if suits(fused_ops, shared) else None


def _sink_reshapes(rw: Rewriter, block: Block) -> None:
    """Move each reshape down to its first user, or it would count as an early use."""
    waiting: dict[Value, Op] = {}
    for op in block.ops:
        for value in _uses(op) if waiting else ():
            if (early := waiting.pop(value, None)) and early.next is not op:
                rw.before(op).move(early)
        if isinstance(op, flow.Reshape) and isinstance(op.source.owner, linalg.Generic):
            waiting[op.output] = op


def wrap_in_region(rw: Rewriter, fused_ops: FusedOps, shared: SharedLoops) -> flow.DispatchRegion:
    """Move the ops into a new region where the last of them is, with their shared loops first."""
    inside = set(fused_ops)
    results = [value for op in fused_ops for value in op.results]
    # A generic op whose results are unused is still there for its assertions.
    outputs = [value for value in results if not inside.issuperset(value.users)] or results[-1:]
    rw.before(fused_ops[-1]).origins = merged_origins(sorted(fused_ops, key=is_elementwise))
    region = rw.create(
        flow.DispatchRegion,
        types=[value.type for value in outputs],
        regions=[Block()],
        shared_loops=len(shared[fused_ops[0]]),
    )
    for old, new in zip(outputs, region.outputs):
        new.origin = old.origin
        for user in [user for user in old.users if user not in inside]:
            rw.set_operands(user, [new if value is old else value for value in user.operands])
    with rw.inside(region.body):
        for op in fused_ops:
            rw.move(op)
            others = [loop for loop in range(op.loop_count) if loop not in shared[op]]
            reorder_loops(rw, op, shared[op] + others)
        rw.create(flow.Yield, outputs)
    return region
