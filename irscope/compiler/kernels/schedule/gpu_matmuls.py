"""Chooses how a contraction is blocked, and how to make that smaller."""

import math
from collections.abc import Iterator, Sequence
from itertools import product

from msgspec.structs import replace

from irscope.compiler.kernels.attributes import Blocked
from irscope.compiler.kernels.emit.gpu.axes import Axis
from irscope.compiler.kernels.emit.gpu.blocked import unit_for
from irscope.compiler.kernels.emit.gpu.matmuls import Matmul, MatmulOperand
from irscope.compiler.kernels.emit.gpu.matrix_units import MMA_SIZE
from irscope.compiler.kernels.emit.gpu.staging import load_lanes
from irscope.compiler.kernels.schedule import gpu_costs
from irscope.ir.dialects import flow
from irscope.ir.dialects.ptx import PANEL
from irscope.targets import Target
from irscope.targets.gpus import MAX_LAVAPIPE_ITERATIONS

_THREADS = 256
_SIZES = (8, 16, 32, 64, 128)
MIN_REUSE = 4
MIN_STREAMED_LENGTH = 2048
_THREAD_TILES = ((8, 8), (8, 4), (4, 4))
MAX_ACCUMULATOR_BYTES = 256
MAX_SPLIT_K = 16
_SHALLOW = 256
_GROUP_SWIZZLE = 8
MIN_SWIZZLED_ELEMENTS = 2 << 20
"""A smaller operand stays in the cache from one row of tiles to the next."""
MIN_STREAMED = 4 << 20
MAX_LOADS = 40
_COST_OF_SHORT_LOADS = 0.3
_HALF_OF_REGISTERS = 128
_FIRST_WITH_ASYNCHRONOUS_COPIES = 80
_GUESSES = (251, 2003)
"""For a dynamic size. A tile should not be much slower than the best at either."""


def is_worth_blocking(matmul: Matmul) -> bool:
    short, long = sorted(matmul.operands, key=lambda operand: operand.axis.typical)
    rows, depth = short.axis.typical, matmul.depth.typical
    # Thread groups would read a large matrix once for each row, and one across K in scalars.
    is_across = not long.runs_along_depth and long.axis.typical >= MIN_STREAMED_LENGTH
    is_large = long.axis.typical * depth >= MIN_STREAMED
    is_streamed = is_large and (rows > 1 or (is_across and matmul.matrix_type is not None))
    return depth >= MIN_REUSE and (rows >= MIN_REUSE or is_streamed)


def ranked(matmul: Matmul, target: Target) -> list[Blocked]:
    """Return the candidate schedules, the fastest by the cost model first, whatever shared memory
    they take.
    """
    if target.is_software:
        # Writing little out saves compile time, but a long K must stay under the loop limit.
        unroll = 2 if matmul.depth.typical < MAX_LAVAPIPE_ITERATIONS else 8
        return [Blocked((32, 32, 8), (4, 4), unroll=unroll)]
    has_matrices = _has_matrices(matmul, target) and matmul.depth.typical >= MMA_SIZE
    tiles = _matrix_tiles(matmul, target) if has_matrices else _plain_tiles(matmul, target)
    whole = Axis.of(matmul.fused_ops[0], range(len(matmul.fused_ops[0].extents)))
    is_known = len(set(map(whole.count_if, _GUESSES))) == 1
    slowdowns = dict.fromkeys(tiles, 0.0)
    for guess in _GUESSES[:1] if is_known else _GUESSES:
        cycles = {each: gpu_costs.cycles(each, matmul, target, guess) for each in slowdowns}
        least = min(cycles.values())
        slowdowns = {each: total + cycles[each] / least for each, total in slowdowns.items()}
    return [_tuned(each, matmul, target) for each in sorted(slowdowns, key=slowdowns.__getitem__)]


def gain(special: Matmul, general: Matmul, target: Target) -> float:
    """Return how many times faster `special`'s schedule is than `general`'s, at its sizes."""
    best, usual = (ranked(each, target)[0] for each in (special, general))
    fast, slow = (gpu_costs.cycles(each, special, target, _GUESSES[-1]) for each in (best, usual))
    if gpu_costs.loads(usual, general, target) > gpu_costs.loads(usual, special, target):
        slow += (slow - gpu_costs.CALL_CYCLES) * _COST_OF_SHORT_LOADS
    return slow / fast


def forced(matmul: Matmul, target: Target, sizes: Sequence[int]) -> Blocked:
    """Return the schedule for the user's M, N and K, of which the last may be left out."""
    best = ranked(matmul, target)[0]
    m, n, k = best.tile
    tile = (m, n, min(k, _usual_depth(target)) if best.mma else k)
    return replace(with_tile(matmul, target, (*sizes, *tile[len(sizes) :])[:3]), forced=True)


def with_tile(matmul: Matmul, target: Target, tile: Sequence[int]) -> Blocked:
    """Return the schedule that has this M, N and K."""
    m, n, k = tile
    has_matrices = _has_matrices(matmul, target) and all(size % MMA_SIZE == 0 for size in tile)
    grain, width = (MMA_SIZE, target.subgroup_size) if has_matrices else (1, 1)
    most = min(_THREADS, target.max_workgroup_threads) // width

    candidates = product(
        *([p for p in range(grain, size + 1, grain) if size % p == 0] for size in (m, n))
    )
    thread_tile = min(
        (p for p in candidates if m * n // math.prod(p) <= most),
        key=lambda p: (math.prod(p), sum(p)),
    )
    return _pipelined(Blocked((m, n, k), thread_tile, has_matrices), matmul, target)


def smaller(schedule: Blocked, matmul: Matmul, target: Target) -> Iterator[Blocked]:
    """Yield schedules with ever less shared memory, giving up first what costs the least speed."""
    while True:
        (m, n, k), grain = schedule.tile, MMA_SIZE if schedule.mma else 1
        shallower = max(k // 2 // (grain * schedule.split_k), 1) * grain * schedule.split_k
        halved = (max(m // 2, 1), n) if m > n else (m, max(n // 2, 1))
        if schedule.warpgroups:
            schedule = with_tile(matmul, target, schedule.tile)
        elif not schedule.mma and math.prod(schedule.thread_tile) * 4 > MAX_ACCUMULATOR_BYTES:
            schedule = with_tile(matmul, target, (*halved, k))
        elif k > (2 * MMA_SIZE if schedule.mma else 8 * schedule.split_k):
            schedule = replace(schedule, tile=(m, n, shallower))
        elif schedule.pipeline_stages > 1:
            pipeline_stages = schedule.pipeline_stages - 1
            schedule = replace(
                schedule,
                pipeline_stages=pipeline_stages,
                asynchronous=schedule.asynchronous and pipeline_stages > 1,
            )
        elif max(m, n) > 1:
            schedule = with_tile(matmul, target, (*halved, k // schedule.split_k))
        else:
            return
        yield schedule


def _has_matrices(matmul: Matmul, target: Target) -> bool:
    if matmul.matrix_type is None or matmul.matrix_type.text not in target.matrix_types:
        return False
    if target.backend == "vulkan":  # each thread takes at least four of a matrix's accumulators
        return 4 * target.subgroup_size <= MMA_SIZE * MMA_SIZE
    return target.compute_capability >= _FIRST_WITH_ASYNCHRONOUS_COPIES


def _sizes(operand: MatmulOperand) -> Sequence[int]:
    """Return the tile sizes to try for M or N. A dynamic one may be one token long, unless more is
    expected of it.
    """
    return (
        _SIZES if operand.axis.is_static or operand.axis.count_if(1) >= _SIZES[-1] else _SIZES[:-1]
    )


def _plain_tiles(matmul: Matmul, target: Target) -> Iterator[Blocked]:
    threads = min(_THREADS, target.max_workgroup_threads)
    whole = _power_of_two(matmul.depth.typical)
    # A tile twice as long as M or N would be half empty.
    sizes: Iterator[Sequence[int]] = (
        [n for n in _sizes(operand) if n < 2 * operand.axis.typical] or _SIZES[:1]
        for operand in matmul.operands
    )
    for (m, n), thread_tile in product(product(*sizes), _THREAD_TILES):
        tile_threads = m * n // math.prod(thread_tile)
        if (
            tile_threads > threads
            or math.prod(thread_tile) * matmul.accumulator_type.bytes > MAX_ACCUMULATOR_BYTES
        ):
            continue
        split_k = max(min(threads // tile_threads, MAX_SPLIT_K, whole // 4), 1)
        for depth in {min(max(steps * split_k, 2 * steps), whole) for steps in (4, 8)}:
            tile = matmul.oriented((m, n, depth))
            yield _pipelined(
                Blocked(tile, matmul.oriented(thread_tile), split_k=split_k), matmul, target
            )


def _usual_depth(target: Target) -> int:
    return 64 if target.backend == "cuda" else 32


def _matrix_tiles(matmul: Matmul, target: Target) -> Iterator[Blocked]:
    depth = min(_usual_depth(target), _power_of_two(matmul.depth.typical))
    operands = matmul.operands[::-1] if matmul.is_swapped else matmul.operands
    sizes = [_sizes(operand) if target.backend == "cuda" else _SIZES for operand in operands]
    for m, n in product(sizes[0][1:], sizes[1][1:]):
        quarter = max(m // 2, MMA_SIZE), max(n // 2, MMA_SIZE)
        schedule = Blocked((m, n, depth), quarter, mma=True)
        yield _pipelined(_with_few_loads(schedule, matmul, target), matmul, target)
        # A small tile must be deep for enough bytes to be on their way.
        deep = replace(schedule, tile=(m, n, 4 * depth))
        is_small = m + n <= _SIZES[-2] and matmul.depth.typical >= 16 * depth
        if is_small and gpu_costs.loads(deep, matmul, target) <= MAX_LOADS:
            yield _pipelined(deep, matmul, target)
    if target.backend == "vulkan" and 8 * target.subgroup_size <= target.max_workgroup_threads:
        eights = _tiles_for_eight_subgroups(matmul, target, depth)
        few = (each for each in eights if gpu_costs.loads(each, matmul, target) <= MAX_LOADS)
        yield from (_pipelined(each, matmul, target) for each in few)
    if target.has_warpgroup_matrices and matmul.depth.typical >= 4 * PANEL:
        yield from _warpgroup_tiles(matmul, target)


def _tiles_for_eight_subgroups(matmul: Matmul, target: Target, depth: int) -> Iterator[Blocked]:
    """Yield a wide tile; and a deep one, if no multiprocessor has a second workgroup to turn to."""
    yield Blocked(matmul.oriented((128, 256, depth)), (64, 64), mma=True)
    tiles = math.prod(-(-operand.axis.typical // 128) for operand in matmul.operands)
    if matmul.batch.typical * tiles <= target.multiprocessor_count:
        yield Blocked((128, 128, 2 * depth), (64, 32), mma=True)


def _warpgroup_tiles(matmul: Matmul, target: Target) -> Iterator[Blocked]:
    for rows, columns in product((PANEL, 2 * PANEL), (2 * PANEL, 4 * PANEL)):
        tile, thread_tile = (
            matmul.oriented((rows, columns, PANEL)),
            matmul.oriented((PANEL, columns)),
        )
        schedule = _pipelined(Blocked(tile, thread_tile, mma=True, warpgroups=True), matmul, target)
        if schedule.asynchronous:
            # Six stages of a square tile take the room that four of a wide one do.
            is_deep = rows == columns and matmul.depth.typical >= 16 * PANEL
            yield replace(schedule, pipeline_stages=6 if is_deep else 4)


def _with_few_loads(schedule: Blocked, matmul: Matmul, target: Target) -> Blocked:
    """Shrink a schedule that needs too many loads.

    Rows that are not whole vectors take a register and a load for each element.
    """
    (m, n, k), (rows, columns) = schedule.tile, schedule.thread_tile
    if gpu_costs.loads(schedule, matmul, target) > MAX_LOADS and k > 2 * MMA_SIZE:
        schedule = replace(schedule, tile=(m, n, k // 2))
    if gpu_costs.loads(schedule, matmul, target) > MAX_LOADS and columns > MMA_SIZE:
        schedule = replace(schedule, thread_tile=(rows, columns // 2))
    return schedule


def _pipelined(schedule: Blocked, matmul: Matmul, target: Target) -> Blocked:
    if target.is_software:
        return replace(schedule, unroll=2)
    if matmul.depth.is_static and matmul.depth.typical <= schedule.tile[2]:
        return schedule
    if schedule.mma and target.backend == "cuda":
        layouts = unit_for(schedule, matmul, target).layouts()
        operands = zip(matmul.operands, layouts)
        if all(
            isinstance(s.input.tensor.owner, flow.Read) and load_lanes(matmul, s, layout) > 1
            for s, layout in operands
        ):
            return replace(schedule, prefetch=True, pipeline_stages=3, asynchronous=True)
    # On Vulkan, room for more workgroups gains more than a second pipeline stage does.
    return replace(schedule, prefetch=True, pipeline_stages=1 if target.backend == "vulkan" else 2)


def _tuned(schedule: Blocked, matmul: Matmul, target: Target) -> Blocked:
    """Return the schedule with the choices that the cost model does not depend on."""
    unit = unit_for(schedule, matmul, target)
    rows, columns = (operand.axis.typical for operand in matmul.operands)
    if rows > unit.tile[0] and columns * matmul.depth.typical >= MIN_SWIZZLED_ELEMENTS:
        schedule = replace(schedule, group_swizzle=_GROUP_SWIZZLE)
    is_scattered = not schedule.mma and schedule.split_k == matmul.output_lanes == 1
    if is_scattered and matmul.depth.typical <= _SHALLOW:
        # The stores matter here, and the exchange gives neighbouring threads neighbouring results.
        schedule = replace(schedule, epilogue_iterations=min(schedule.thread_tile))
    if not schedule.prefetch or schedule.asynchronous:
        return schedule
    # A large tile of plain arithmetic has work enough to hide even a late load.
    if schedule.mma or math.prod(unit.tile[:2]) < _SIZES[-2] ** 2:
        return replace(schedule, early=True)
    if target.backend == "cuda":
        return replace(schedule, registers=_HALF_OF_REGISTERS)
    return schedule


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()
