"""Chooses the tiles of an attention kernel."""

from collections.abc import Sequence

from irscope.compiler.kernels.attention import Attention
from irscope.compiler.kernels.attributes import OnlineSoftmax
from irscope.compiler.kernels.emit.attention.cpu_loops import (
    MAX_FEW_QUERIES,
    keys_for_few_queries,
    register_tile,
    stack_bytes,
)
from irscope.compiler.kernels.emit.attention.gpu import exchange_buffer, shape_of
from irscope.compiler.kernels.emit.attention.units import Shape, unit_for
from irscope.compiler.kernels.emit.gpu.shared import total_bytes
from irscope.compiler.kernels.schedule.gpu import has_small_indices
from irscope.ir.dialects import flow
from irscope.ir.rewriter import Rewriter
from irscope.ir.types import F32
from irscope.targets import Target

_MATRIX_TILES = ((64, 64), (32, 32))
_REGISTER_TILES = ((64, 64), (64, 32), (32, 32), (32, 16), (16, 16), (16, 8))


def plan(kernel: flow.Kernel, target: Target, forced: Sequence[int], rw: Rewriter) -> None:
    """Attach the schedule. `--tile` is for a single contraction, so it is not heeded."""
    attention = Attention.of(kernel)
    if not target.is_gpu:
        _for_cpu(attention, target).attach(kernel, rw)
        return
    if target.backend == "vulkan" or has_small_indices(kernel):
        rw.update(kernel, index_bits=32)
    if (schedule := for_gpu(shape_of(attention), target)) is None:
        kernel.fail(f"has no tile that fits {target.name}", hint="add --skip-pass fuse-attention")
    schedule.attach(kernel, rw)


def for_gpu(shape: Shape, target: Target) -> OnlineSoftmax | None:
    """Return the largest tile that leaves shared memory for other workgroups, if any does."""
    mma = shape.element is not F32
    for tile in _MATRIX_TILES if mma else _REGISTER_TILES:
        unit = unit_for(schedule := OnlineSoftmax(tile, mma), shape, target)
        needed = total_bytes([*unit.buffers().values(), exchange_buffer(unit)])
        has_threads = unit.threads <= target.max_workgroup_threads
        if has_threads and needed <= target.default_shared_memory_bytes:
            return schedule
    return None


def _for_cpu(attention: Attention, target: Target) -> OnlineSoftmax:
    """Return the largest tile that the stack holds; the smallest if it holds none."""
    length = 1 if attention.row_loop is None else attention.rows[attention.row_loop]
    if isinstance(length, int) and length <= MAX_FEW_QUERIES:
        return OnlineSoftmax((length, keys_for_few_queries(attention)))
    step = register_tile(target)[0] * target.vector_bits // F32.bits
    tiles = [(2 * step, 48), (2 * step, 24), (step, 48), (step, 24)]
    if isinstance(length, int) and -length % (2 * step) >= step:
        tiles = tiles[2:]
    fitting = (x for x in tiles if stack_bytes(attention, *x) <= target.max_stack_bytes)
    return OnlineSoftmax(next(fitting, tiles[-1]))
