"""The `fuse-attention` pass, and its rules for where fusing pays."""

from __future__ import annotations

import math

from irscope.compiler.flow.attention.building import AttentionBuilder, Plan
from irscope.compiler.flow.attention.matching import Match, loops_of, match_attention
from irscope.compiler.flow.grouping import loose_generics, wrap_in_region
from irscope.compiler.flow.limits import Limits, needs
from irscope.compiler.generics.builder import Access, accesses, result_position, used_accesses
from irscope.compiler.generics.kinds import is_elementwise
from irscope.compiler.generics.rebuilding import producer_loops
from irscope.compiler.kernels.emit.attention.cpu_loops import MAX_FEW_QUERIES
from irscope.compiler.kernels.emit.attention.units import Shape
from irscope.compiler.kernels.emit.body import runs_in_lanes
from irscope.compiler.kernels.schedule import attention as schedules
from irscope.compiler.passes import Pass, PassRewriter
from irscope.ir.core import Op
from irscope.ir.dialects import arith, linalg
from irscope.ir.dialects.builtin import Module
from irscope.ir.effects import is_dead, is_pure
from irscope.ir.rewriter import Rewriter
from irscope.ir.types import F32, Scalar
from irscope.targets import Target

MIN_CPU_SCORES, MIN_GPU_SCORES = 1 << 14, 1 << 24
"""Fewer stay in the cache, where they cost little and can be looked at."""
MAX_CPU_HEAD_SIZE, MAX_GPU_HEAD_SIZE = 256, 128
MIN_PART_KEYS = 256
_ENOUGH_WORKGROUPS = 32


class FuseAttention(Pass, name="fuse-attention", optional=True):
    """Make one kernel of a matmul, a softmax and a matmul, which never stores the scores."""

    target: Target
    limits: Limits

    def run(self, module: Module, rw: PassRewriter) -> None:
        for op in loose_generics(module):
            if op.parent is None or not (match := match_attention(rw.before(op), op)):
                continue
            if plan := self._plan(rw, match):
                origins = self._fuse(rw, plan).origins
                if rw.on_rewrite:
                    rw.on_rewrite(
                        "split_attention" if plan.parts > 1 else "fuse_attention", origins
                    )

    def _plan(self, rw: Rewriter, match: Match) -> Plan | None:
        most = MAX_GPU_HEAD_SIZE if self.target.is_gpu else MAX_CPU_HEAD_SIZE
        if max(map(match.most_steps, (match.depth_loop, match.column_loop))) > most:
            return None
        if 0 in match.extents or (inlined := _inlined(match)) is None:
            return None
        if not self._fits(rw, [match.products, match.softmax.maximum.op, *inlined, match.mixing]):
            return None
        if self.target.is_gpu:
            weight_type = _gpu_weight_type(match, self.target)
            pays = weight_type and _pays_on_gpu(match, weight_type, self.target)
            return Plan(match, inlined, weight_type) if weight_type and pays else None
        scores = math.prod(map(match.most_steps, (*match.shared_loops, match.key_loop)))
        return Plan(match, inlined, F32, _parts(match)) if scores >= MIN_CPU_SCORES else None

    def _fits(self, rw: Rewriter, ops: list[linalg.Generic]) -> bool:
        made = {value for op in ops for value in op.results}
        # The results are at most the output, and a part's maxima and sums.
        return self.limits.allow({value for op in ops for value in needs(rw, op)} - made, 3)

    def _fuse(self, rw: Rewriter, plan: Plan) -> Op:
        match = plan.match
        builder = AttentionBuilder(rw.before(match.mixing), plan)
        fused_ops, result = builder.build()
        rw.replace(match.mixing, result)
        _erase_unused(rw, [match.products, *plan.inlined, *match.between], plan)
        loops = list(range(len(builder.rows)))
        shared: dict[Op, list[int]] = dict.fromkeys(fused_ops, loops)
        if plan.parts == 1 and (found := _epilogue(fused_ops[-1])):
            epilogue, own_loops = found
            if self._fits(rw, [*fused_ops, epilogue]):
                fused_ops.append(epilogue)
                shared[epilogue] = own_loops[: len(loops)]
        region = wrap_in_region(rw, fused_ops, shared)
        rw.update(region, is_attention=True)
        return region


def _erase_unused(rw: Rewriter, ops: list[Op], plan: Plan) -> None:
    """Erase those of the ops that only the others use. The new scores make the inlined checks."""
    work = ops.copy()
    while work:
        op = work.pop()
        is_unused = not any(value.users for value in op.results)
        if op.parent and (is_dead(op) or (is_unused and op in plan.inlined)):
            work += [value.owner for value in op.operands if isinstance(value.owner, Op)]
            rw.erase(op)


def _inlined(match: Match) -> list[linalg.Generic] | None:
    """Return the ops from the products to the scores, and those that make masks for them.

    Returns None if a score depends on any product but its own.
    """
    maximum = match.softmax.maximum
    found: dict[linalg.Generic, None] = {}
    work = [access.at(maximum.loops) for access in used_accesses(maximum.op)]
    seen = set(work)
    while work:
        access = work.pop()
        op = access.value.owner
        if is_elementwise(op) and (op in match.between or _is_mask(op, access, match)):
            found[op] = None
            inner = (each.at(producer_loops(access), access.window) for each in used_accesses(op))
            fresh = [each for each in inner if each not in seen]
            seen.update(fresh)
            work += fresh
        elif op in match.between:
            return None
    return list(found)


def _is_mask(op: linalg.Generic, access: Access, match: Match) -> bool:
    """Return whether the op makes an element for each query and key, or makes positions."""
    if op.block is not match.products.block or not runs_in_lanes(op.body):
        return False
    is_whole = not access.window and all(index.dim is not None for index in access.position)
    if not is_pure(op) and not is_whole:  # the checks of its other elements would be lost
        return False
    is_quadratic = {match.row_loop, match.key_loop} <= loops_of(access)
    return is_quadratic or (is_pure(op) and not any(x.position for x in used_accesses(op)))


def _epilogue(mixing: linalg.Generic) -> tuple[linalg.Generic, list[int]] | None:
    """Return the elementwise op that alone reads the result, with its numbers for the loops."""
    user, *others = mixing.result.users or [None]
    if others or user is None or not is_elementwise(user) or user.block is not mixing.block:
        return None
    reads = [access for access in accesses(user) if access.value is mixing.result]
    if len(reads) != 1 or reads[0].window or len(user.results) != 1 or not runs_in_lanes(user.body):
        return None
    pairs = zip(result_position(mixing.result), reads[0].position)
    loops = [read.dim for _, read in sorted(pairs, key=lambda pair: pair[0].dim or 0)]
    own = [loop for loop in loops if loop is not None]
    return (user, own) if len(loops) == user.loop_count == len(set(own)) else None


def _parts(match: Match) -> int:
    """Return into how many parts to split the keys, so that few queries still fill a CPU."""
    keys = match.extents[match.key_loop]
    if not isinstance(keys, int) or match.most_steps(match.row_loop) > MAX_FEW_QUERIES:
        return 1
    batch = [match.extents[loop] for loop in match.shared_loops if loop != match.row_loop]
    workgroups = math.prod(size for size in batch if isinstance(size, int))
    most = min(_ENOUGH_WORKGROUPS // workgroups, keys // MIN_PART_KEYS)
    return next((parts for parts in range(most, 1, -1) if keys % parts == 0), 1)


def _gpu_weight_type(match: Match, target: Target) -> Scalar | None:
    """Return the type to multiply the weights in; None if fusing would idle the matrix units."""
    query, key, value = (x.value.tensor.element for x in (match.query, match.key, match.value))
    first_fits = query is key and query.text in target.matrix_types
    second_fits = value.text in target.matrix_types and match.weight_type is value
    if first_fits and query is value and (second_fits or _is_rounded_to(value, match.mixing)):
        return value
    return None if first_fits or second_fits else F32


def _is_rounded_to(type: Scalar, mixing: linalg.Generic) -> bool:
    """Return whether the result is only used in `type`, so that its weights may be rounded too."""
    if (found := _epilogue(mixing)) is None:
        return False
    argument = found[0].body.arguments[found[0].operands.index(mixing.result)]
    return all(isinstance(op, arith.TruncF) and op.output.type is type for op in argument.users)


def _pays_on_gpu(match: Match, weight_type: Scalar, target: Target) -> bool:
    """Return whether the scores are many, and their rows enough to fill the device."""
    depth, columns = (int(match.most_steps(x)) for x in (match.depth_loop, match.column_loop))
    schedule = schedules.for_gpu(Shape(depth, columns, weight_type), target)
    queries, keys = map(match.most_steps, (match.row_loop, match.key_loop))
    if schedule is None or queries < schedule.tile[0]:
        return False
    if math.isinf(queries) or math.isinf(keys):
        return math.isinf(queries) and math.isinf(keys)
    sizes = (match.extents[loop] for loop in match.shared_loops)
    rows = math.prod(size for size in sizes if isinstance(size, int))
    fills_device = rows // schedule.tile[0] >= target.multiprocessor_count // 2
    return rows * keys >= MIN_GPU_SCORES and fills_device
