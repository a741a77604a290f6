"""Gives every stack buffer a static size at the kernel's entry, or else a place in a transient."""

import math
from functools import reduce

from irscope.compiler.indexing import materialize
from irscope.compiler.kernels.structure import in_arguments
from irscope.compiler.passes import KernelPass, PassRewriter
from irscope.ir.affine import Affine, AffineMap, affine
from irscope.ir.core import Op, Value
from irscope.ir.dialects import arith, flow, gpu, memref
from irscope.ir.dialects.tensor import mixed
from irscope.ir.rewriter import Rewriter
from irscope.ir.types import MemRef
from irscope.targets import Target

_ALIGNMENT = 64


class BoundStackAllocations(KernelPass, name="bound-stack-allocations", optional=True):
    """Size each temporary for the largest tile, and move those that the stack cannot hold."""

    target: Target

    def run_on(self, kernel: flow.Kernel, rw: PassRewriter) -> None:
        counts = {op: _most_elements(op, kernel) for op in kernel.walk(memref.Alloca)}
        room, moved = self.target.max_stack_bytes, []
        for op in sorted(counts, key=lambda op: _bytes(op, counts[op])):
            if (size := _bytes(op, counts[op])) <= room:
                room -= int(size)
                _make_static(op, counts[op].constant, kernel, rw)
            else:
                moved.append((op, counts[op]))
        if moved:
            _move_to_transient(moved, kernel, rw)


def upper_bound(size: int | Value, kernel: flow.Kernel) -> Affine | None:
    """Return the most that a size can be, in the kernel's arguments; a constant if one is known."""
    if isinstance(size, int) or not isinstance(op := size.owner, Op):
        return in_arguments(size, kernel)
    if isinstance(op, arith.MinSI | arith.MinUI):
        known = [bound for value in op.operands if (bound := upper_bound(value, kernel))]
        return min(known, key=lambda bound: (len(bound.terms), bound.constant), default=None)
    if isinstance(op, arith.AddI | arith.MulI) and not any(map(_may_be_negative, op.operands)):
        left, right = (upper_bound(value, kernel) for value in op.operands)
        if left and right:
            return left + right if isinstance(op, arith.AddI) else left * right
    return in_arguments(size, kernel)


def _may_be_negative(value: Value) -> bool:
    return (arith.integer_of(value) or 0) < 0


def _most_elements(op: memref.Alloca, kernel: flow.Kernel) -> Affine:
    count = affine(1)
    for size in mixed(op.buffer.memref.shape, op.dynamic_sizes):
        if (bound := upper_bound(size, kernel)) is None:
            op.fail(
                "has a size that only the running kernel knows",
                hint="compute that size outside the op, so that the host can allocate for it",
            )
        count *= bound
    return count


def _bytes(op: memref.Alloca, count: Affine) -> float:
    return count.constant * op.buffer.memref.element.bytes if count.is_constant else math.inf


def _make_static(op: memref.Alloca, count: int, kernel: flow.Kernel, rw: Rewriter) -> None:
    if op.dynamic_sizes:
        rw.update(op, dynamic_sizes=())
        rw.retype(op.buffer, MemRef((count,), op.buffer.memref.element))
    if op.block is not kernel.body:
        rw.at_start(kernel.body).move(op)


def _move_to_transient(
    buffers: list[tuple[memref.Alloca, Affine]], kernel: flow.Kernel, rw: Rewriter
) -> None:
    """Move stack buffers to a new binding.

    Each thread of the grid has its own stretch, and each buffer its own part of that.
    """
    assert kernel.workgroup_count is not None
    sizes = [
        (count * op.buffer.memref.element.bytes).ceildiv(_ALIGNMENT) * _ALIGNMENT
        for op, count in buffers
    ]
    stretch = sum(sizes, Affine())
    threads = math.prod(kernel.workgroup_size)
    total = reduce(Affine.__mul__, kernel.workgroup_count.results, stretch * threads)
    rw.at_start(kernel.body).origins = buffers[0][0].origins

    def computed(size: Affine) -> Value:
        return materialize(rw, size, (), kernel.body.arguments, unsigned=True)

    thread = _thread_in_grid(rw, threads)
    before = Affine()
    for (op, _), size in zip(buffers, sizes):
        element = op.buffer.memref.element
        start = rw(arith.MulI, thread, computed(stretch // element.bytes))
        start = rw(arith.AddI, start, computed(before // element.bytes))
        length, type = computed(total // element.bytes), MemRef((None,), element)
        scratch = rw(flow.Buffer, length, binding=kernel.bindings, type=type)
        with rw.detour():
            for access in list(op.buffer.users):
                assert isinstance(access, memref.Access)
                index = rw.before(access)(arith.AddI, start, access.indices[0])
                rw.update(access, buffer=scratch, indices=[index])
        rw.erase(op)
        before += size
    count = len(kernel.body.arguments)
    rw.update(kernel, bindings=kernel.bindings + 1, scratch_bytes=AffineMap(0, (total,), count))


def _thread_in_grid(rw: Rewriter, threads: int) -> Value:
    row = rw(arith.MulI, rw(gpu.BlockId, axis="y"), rw(gpu.GridDim, axis="x"))
    workgroup = rw(arith.AddI, row, rw(gpu.BlockId, axis="x"))
    if threads == 1:
        return workgroup
    first = rw(arith.MulI, workgroup, rw.constant(threads))
    return rw(arith.AddI, first, rw(gpu.ThreadId, axis="x"))
