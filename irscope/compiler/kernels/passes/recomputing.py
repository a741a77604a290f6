"""The `recompute-long-rows` pass."""

from irscope.compiler.kernels.emit.gpu import rows
from irscope.compiler.kernels.structure import FusedOp, fused_ops_of
from irscope.compiler.passes import KernelPass, PassRewriter
from irscope.ir.builder import merged_origins
from irscope.ir.core import Block, Op, Value
from irscope.ir.dialects import flow, linalg
from irscope.ir.effects import is_pure
from irscope.ir.rewriter import Rewriter
from irscope.ir.types import element_of
from irscope.targets import Target

MAX_OPS = 16
MAX_READERS = 3


class RecomputeLongRows(KernelPass, name="recompute-long-rows", optional=True):
    """Where a row will not fit shared memory, make it again in each fused op that reads it.

    Softmax then reads its input three times, mostly from the cache, and writes no transient.
    """

    target: Target

    def run_on(self, kernel: flow.Kernel, rw: PassRewriter) -> None:
        if kernel.is_attention:
            return
        written = {op.binding for op in kernel.walk(flow.Write)}
        if any(op.binding in written for op in kernel.walk(flow.Read)):
            return  # an input may be gone by a later fused op
        for op in [fused.op for fused in fused_ops_of(kernel)][::-1]:
            fused = FusedOp(op)  # only later fused ops have been replaced
            if self._is_too_long(fused, kernel) and _can_repeat(fused):
                for user in list(op.values[0].users):
                    _absorb(fused, _as_fused_op(user), rw)
                rw.erase(op)
                if rw.on_rewrite:
                    rw.on_rewrite("recompute_row", op.origins)

    def _is_too_long(self, fused: FusedOp, kernel: flow.Kernel) -> bool:
        length = rows.row_length(fused, 0, kernel.shared_loops)
        size = element_of(fused.results[0].tensor.type).bytes
        return length is None or length * size > self.target.default_shared_memory_bytes


def _can_repeat(fused: FusedOp) -> bool:
    """Return whether an op is cheap, reads one whole row from a binding, and has its readers'
    loops.
    """
    result, ops = fused.results[0], fused.op.body.ops[:-1]
    if len(fused.results) > 1 or fused.reductions or result.argument.users or fused.op.windows:
        return False
    if len(ops) > MAX_OPS or not all(is_pure(op) and not op.regions for op in ops):
        return False
    whole = [each for each in fused.inputs if each.loops == result.loops]
    if [(type(x.tensor.owner), x.indexing) for x in whole] != [(flow.Read, result.indexing)]:
        return False
    users = result.tensor.users
    return 0 < len(users) <= MAX_READERS and all(_reads_in_step(op, fused) for op in users)


def _reads_in_step(op: Op, fused: FusedOp) -> bool:
    result = fused.results[0]
    if not isinstance(op, linalg.Generic) or op.windows or result.tensor in op.outputs:
        return False
    reads = (each for each in FusedOp(op).operands if each.tensor is result.tensor)
    return FusedOp(op).extents == fused.extents and all(
        x.indexing == result.indexing for x in reads
    )


def _as_fused_op(op: Op) -> FusedOp:
    assert isinstance(op, linalg.Generic)
    return FusedOp(op)


def _absorb(maker: FusedOp, reader: FusedOp, rw: Rewriter) -> None:
    made = maker.results[0].tensor
    given = [each for x in (maker, reader) for each in x.operands[: len(x.op.inputs)]]
    inputs = [each for each in given if each.tensor is not made]
    operands = [*inputs, *reader.starts]
    body = Block(each.argument.type for each in operands)
    mapping: dict[Value, Value] = {x.argument: new for x, new in zip(operands, body.arguments)}
    rw.before(reader.op).origins = merged_origins((reader.op, maker.op))
    with rw.inside(body):
        for op in maker.op.body.ops[:-1]:
            rw.clone(op, mapping)
        (end,) = maker.op.body.terminator.operands
        mapping |= {each.argument: mapping.get(end, end) for each in given if each.tensor is made}
        for op in reader.op.body.ops:
            rw.clone(op, mapping)
    merged = rw.create(
        linalg.Generic,
        [each.tensor for each in inputs],
        reader.op.outputs,
        types=[value.type for value in reader.op.values],
        regions=[body],
        maps=[each.indexing for each in operands],
        iterators=reader.op.iterators,
    )
    rw.replace(reader.op, merged.values)
