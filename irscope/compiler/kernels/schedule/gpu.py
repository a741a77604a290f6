"""Chooses a GPU kernel's schedule."""

import math
from collections.abc import Sequence

from msgspec.structs import replace

from irscope.compiler.kernels.attributes import LoopSchedule, Schedule, ThreadGroups, Tiled
from irscope.compiler.kernels.emit.body import runs_in_lanes
from irscope.compiler.kernels.emit.gpu import rows
from irscope.compiler.kernels.emit.gpu.axes import VECTOR_BYTES, Axis
from irscope.compiler.kernels.emit.gpu.matmuls import Matmul
from irscope.compiler.kernels.emit.tiled import parallel_loop
from irscope.compiler.kernels.schedule import gpu_matmuls
from irscope.compiler.kernels.structure import FusedOp, forced_tile, fused_ops_of, in_arguments
from irscope.ir.dialects import arith, flow, tensor
from irscope.ir.rewriter import Rewriter
from irscope.ir.types import INDEX, Shaped, element_of
from irscope.targets import Target

_THREADS = 256
_BUSY_THREADS = 512
"""With fewer than this, a multiprocessor mostly waits for memory."""
_LANES = 4
_ELEMENTS_PER_LANE = 16
_SHORT_ROW, _LONG_ROW = 16, 4096
_MANY = 1 << 24
"""For a dynamic size of elementwise work, whose schedule for many does no harm to few."""
MIN_GAIN = 1.1
MAX_SMALL_ELEMENTS = 2**30


def plan(kernel: flow.Kernel, target: Target, forced: Sequence[int], rw: Rewriter) -> None:
    if target.backend == "vulkan" or has_small_indices(kernel):
        rw.update(kernel, index_bits=32)
    _choose(kernel, target, forced, rw).attach(kernel, rw)


def gains_over(variant: flow.Kernel, kernel: flow.Kernel, target: Target) -> bool:
    """Return whether a copy of `kernel` that knows more of its sizes gets a faster schedule."""
    general, special = Matmul.of(kernel), Matmul.of(variant)
    if general and special and gpu_matmuls.is_worth_blocking(general):
        return gpu_matmuls.gain(special, general, target) >= MIN_GAIN
    fused_ops, copies = fused_ops_of(kernel), fused_ops_of(variant)
    if len(fused_ops) == 1 and not fused_ops[0].reductions:
        return (
            _loops_for_one_thread(copies[0], 1).lanes > _loops_for_one_thread(fused_ops[0], 1).lanes
        )
    return _breadth(variant, target) > _breadth(kernel, target) > 0


def _breadth(kernel: flow.Kernel, target: Target) -> int:
    """Return how many elements of a row are loaded at once; 0 if it has no thread group."""
    fused_ops = fused_ops_of(kernel)
    groups = _thread_groups(kernel, fused_ops, target)
    lanes = max(_lanes_in_row(fused, kernel.shared_loops, groups) for fused in fused_ops)
    return groups.group_size * lanes if groups.group_size > 1 else 0


def _choose(kernel: flow.Kernel, target: Target, forced: Sequence[int], rw: Rewriter) -> Schedule:
    fused_ops, threads = fused_ops_of(kernel), min(_THREADS, target.max_workgroup_threads)
    if not fused_ops:
        loop = parallel_loop(kernel.body.ops)
        return Tiled((1,) * len(loop.upper), threads=threads // 2) if loop else Tiled()
    matmul, busy = Matmul.of(kernel), _BUSY_THREADS * target.multiprocessor_count
    if matmul and forced:
        return gpu_matmuls.forced(matmul, target, forced)
    if matmul and gpu_matmuls.is_worth_blocking(matmul):
        return gpu_matmuls.ranked(matmul, target)[0]
    sizes = [size for fused in fused_ops for size in fused.extents]
    if 0 not in sizes and all(in_arguments(size, kernel) is not None for size in sizes):
        groups = _thread_groups(kernel, fused_ops, target)
        if forced:
            given, _ = forced_tile(fused_ops[0], kernel.shared_loops, forced)
            extents = fused_ops[0].typical_extents[: kernel.shared_loops]
            tile = tuple(min(given.get(loop, 1), extent) for loop, extent in enumerate(extents))
            groups = replace(groups, tile=tile)
        if forced or groups.group_size > 1:
            for fused in fused_ops:
                LoopSchedule(lanes=_lanes_in_row(fused, kernel.shared_loops, groups)).attach(
                    fused.op, rw
                )
            return groups
    loop_schedule = (
        _loops_for_one_thread(fused_ops[0], busy) if len(fused_ops) == 1 else LoopSchedule()
    )
    loop_schedule.attach(fused_ops[0].op, rw)
    tile = tuple(loop_schedule.step(loop) for loop in range(kernel.shared_loops))
    whole = Axis.of(fused_ops[0], range(kernel.shared_loops))
    count = whole.count_if(_MANY) // math.prod(tile)
    return Tiled(tile, threads=threads if count >= busy else min(threads // 2, max(count, 1)))


def _thread_groups(
    kernel: flow.Kernel, fused_ops: Sequence[FusedOp], target: Target
) -> ThreadGroups:
    shared = kernel.shared_loops
    longest = max(fused_ops, key=lambda fused: rows.own_axis(fused, shared).typical)
    along, across = rows.own_axis(longest, shared), Axis.of(longest, range(shared))
    operand = max(
        (*longest.inputs, *longest.results),
        key=lambda each: math.prod(longest.typical_extents[loop] for loop in each.loops),
    )
    # Where rows are few, idle threads cost little and a long row with too few costs much.
    length = along.count_if(_LONG_ROW) if across.is_static else along.typical
    interleaved = across.stride(operand) < along.stride(operand)
    most = target.max_workgroup_threads if across.typical < 16 else _THREADS
    threads = _power_of_two_below(min(most, target.max_workgroup_threads))
    wanted = _BUSY_THREADS * target.multiprocessor_count // across.typical
    if interleaved:
        group_size = min(wanted, threads // min(_power_of_two_below(across.typical), 8))
    else:
        group_size = min(max(wanted, 32, along.typical // _ELEMENTS_PER_LANE), threads)
    group_size = _power_of_two_below(
        min(group_size, length // _LANES) if length > _SHORT_ROW else 1
    )
    # Few rows are spread over many workgroups.
    groups = _power_of_two_below(across.typical // target.multiprocessor_count)
    least = min(8, _power_of_two_below(across.typical)) * group_size if interleaved else 1
    fewest = 32 if across.is_static else _THREADS // 2
    threads = min(threads, max(group_size * groups, least, target.subgroup_size, fewest))
    lengths = [rows.row_length(*each, shared) for each in rows.temporaries(kernel)]
    return ThreadGroups(
        threads, group_size, interleaved and group_size > 1, spilled=None in lengths
    )


def _lanes_in_row(fused: FusedOp, shared: int, groups: ThreadGroups) -> int:
    axis = rows.own_axis(fused, shared)
    is_alone = fused.reduced and not (
        rows.is_held_in_registers(fused, shared) and rows.is_in_any_order(fused)
    )
    if is_alone or not runs_in_lanes(fused.op.body) or axis.typical < 2 * groups.group_size:
        return 1
    return axis.lanes_for(rows.widest_operand(fused), _LANES)


def _loops_for_one_thread(fused: FusedOp, busy_threads: int) -> LoopSchedule:
    """Return a schedule with vectors along the output, and a square of them if an input lies the
    other way.
    """
    result, count = fused.results[0], Axis.of(fused, fused.parallels).count_if(_MANY)
    if fused.reductions or count < _LANES * busy_threads or not runs_in_lanes(fused.op.body):
        return LoopSchedule()
    widest = max(element_of(each.tensor.type).bytes for each in (*fused.inputs, *fused.results))
    most = min(max(VECTOR_BYTES // widest, 2), 8)
    axes = [Axis.of(fused, [loop]) for loop in fused.parallels]
    along = min(axes, key=lambda axis: axis.stride(result))
    if (lanes := along.lanes_for(result, most)) == 1:
        return LoopSchedule()
    strided = [each for each in fused.inputs if 1 < along.stride(each) < math.inf]
    unroll = tuple(
        lanes
        if axis is not along and any(axis.lanes_for(x, lanes) == lanes for x in strided)
        else 1
        for axis in axes
    )
    return LoopSchedule(unroll if math.prod(unroll) == lanes else (), along.loops[0], lanes)


def has_small_indices(kernel: flow.Kernel) -> bool:
    """Return whether every `index` is a place in a tensor of known size, and so fits 32 bits."""
    is_dynamic = any(argument.type is INDEX for argument in kernel.body.arguments)
    types = (value.type for op in kernel.walk() for value in op.results)
    is_dynamic |= any(isinstance(type, Shaped) and not type.is_static for type in types)
    return not is_dynamic and has_only_places_as_indices(kernel)


def has_only_places_as_indices(kernel: flow.Kernel) -> bool:
    """Return whether each `index` is a place in a tensor.

    Then 32 bits will do, if the dynamic tensors have under `MAX_SMALL_ELEMENTS`.
    """
    for argument in (each for each in kernel.body.arguments if each.type is INDEX):
        if not all(isinstance(user, tensor.Sized) for user in argument.users):
            return False
    for op in kernel.walk():
        type = op.results[0].type if op.results else None
        if isinstance(type, Shaped) and type.is_static and type.count >= MAX_SMALL_ELEMENTS:
            return False
        if isinstance(op, flow.Write) and op.window:
            return False
        if type is INDEX and isinstance(op, arith.Cast | arith.MulI | arith.ShLI):
            return False
        if type is INDEX and abs(arith.integer_of(op.results[0]) or 0) >= MAX_SMALL_ELEMENTS:
            return False
    return True


def _power_of_two_below(number: int) -> int:
    return 1 << max(number, 1).bit_length() - 1
