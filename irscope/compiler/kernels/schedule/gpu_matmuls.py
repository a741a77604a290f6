"""Chooses how a contraction is blocked, and how to make that smaller."""

import math
from collections.abc import Iterator, Sequence
from itertools import product as each_of

from msgspec.structs import replace

from irscope.compiler.kernels.attributes import Blocked
from irscope.compiler.kernels.emit.gpu.axes import Axis
from irscope.compiler.kernels.emit.gpu.blocked import unit_for
from irscope.compiler.kernels.emit.gpu.matmuls import Product, Side
from irscope.compiler.kernels.emit.gpu.matrix_units import SIDE
from irscope.compiler.kernels.emit.gpu.staging import load_lanes
from irscope.compiler.kernels.schedule import gpu_costs
from irscope.ir.dialects import flow
from irscope.ir.dialects.ptx import PANEL
from irscope.targets import Target
from irscope.targets.gpus import MAX_LAVAPIPE_ITERATIONS

_THREADS = 256
_SIZES = (8, 16, 32, 64, 128)
MIN_REUSE = 4
MIN_STREAMED_SIDE = 2048
_PARTS = ((8, 8), (8, 4), (4, 4))
MAX_ACCUMULATOR_BYTES = 256
MAX_SLICES = 16
_SHALLOW = 256
_BAND = 8
MIN_BANDED = 2 << 20
"""A smaller operand stays in the cache from one row of tiles to the next."""
MIN_STREAMED = 4 << 20
MAX_LOADS = 40
_COST_OF_SHORT_LOADS = 0.3
_HALF_OF_REGISTERS = 128
_FIRST_WITH_ASYNCHRONOUS_COPIES = "sm_80"
_GUESSES = (251, 2003)
"""For a dynamic size. A tile should not be much slower than the best at either."""


def is_worth_blocking(product: Product) -> bool:
    short, long = sorted(product.sides, key=lambda side: side.axis.typical)
    rows, depth = short.axis.typical, product.depth.typical
    # Teams would read a large matrix once for each row, and one that lies across K in scalars.
    is_across = not long.runs_along_depth and long.axis.typical >= MIN_STREAMED_SIDE
    is_large = long.axis.typical * depth >= MIN_STREAMED
    is_streamed = is_large and (rows > 1 or (is_across and product.matrix_type is not None))
    return depth >= MIN_REUSE and (rows >= MIN_REUSE or is_streamed)


def ranked(product: Product, target: Target) -> list[Blocked]:
    """The fastest by the model comes first, whatever shared memory it takes."""
    if target.is_software:
        # Writing little out saves compile time, but a long K must stay under the loop limit.
        unroll = 2 if product.depth.typical < MAX_LAVAPIPE_ITERATIONS else 8
        return [Blocked((32, 32, 8), (4, 4), unroll=unroll)]
    has_matrices = _has_matrices(product, target) and product.depth.typical >= SIDE
    tiles = _matrix_tiles(product, target) if has_matrices else _plain_tiles(product, target)
    whole = Axis.of(product.stages[0], range(len(product.stages[0].extents)))
    is_known = len(set(map(whole.count_if, _GUESSES))) == 1
    slowdowns = dict.fromkeys(tiles, 0.0)
    for guess in _GUESSES[:1] if is_known else _GUESSES:
        cycles = {each: gpu_costs.cycles(each, product, target, guess) for each in slowdowns}
        least = min(cycles.values())
        slowdowns = {each: total + cycles[each] / least for each, total in slowdowns.items()}
    return [_tuned(each, product, target) for each in sorted(slowdowns, key=slowdowns.__getitem__)]


def gain(special: Product, general: Product, target: Target) -> float:
    """How many times faster the first's schedule is than the second's, at the first's sizes."""
    best, usual = (ranked(each, target)[0] for each in (special, general))
    fast, slow = (gpu_costs.cycles(each, special, target, _GUESSES[-1]) for each in (best, usual))
    if gpu_costs.loads(usual, general, target) > gpu_costs.loads(usual, special, target):
        slow += (slow - gpu_costs.CALL_CYCLES) * _COST_OF_SHORT_LOADS
    return slow / fast


def forced(product: Product, target: Target, sizes: Sequence[int]) -> Blocked:
    """The schedule for the user's M, N and K, of which the last may be left out."""
    best = ranked(product, target)[0]
    m, n, k = best.tile
    tile = (m, n, min(k, _usual_depth(target)) if best.mma else k)
    return replace(with_tile(product, target, (*sizes, *tile[len(sizes) :])[:3]), forced=True)


def with_tile(product: Product, target: Target, tile: Sequence[int]) -> Blocked:
    """The schedule that has this M, N and K."""
    m, n, k = tile
    has_matrices = _has_matrices(product, target) and all(size % SIDE == 0 for size in tile)
    grain, width = (SIDE, target.subgroup_size) if has_matrices else (1, 1)
    most = min(_THREADS, target.max_workgroup_threads) // width

    parts = each_of(
        *([p for p in range(grain, size + 1, grain) if size % p == 0] for size in (m, n))
    )
    part = min(
        (p for p in parts if m * n // math.prod(p) <= most), key=lambda p: (math.prod(p), sum(p))
    )
    return _pipelined(Blocked((m, n, k), part, has_matrices), product, target)


def smaller(schedule: Blocked, product: Product, target: Target) -> Iterator[Blocked]:
    """Ever less shared memory, giving up first what costs the least speed."""
    while True:
        (m, n, k), grain = schedule.tile, SIDE if schedule.mma else 1
        shallower = max(k // 2 // (grain * schedule.slices), 1) * grain * schedule.slices
        halved = (max(m // 2, 1), n) if m > n else (m, max(n // 2, 1))
        if schedule.warpgroups:
            schedule = with_tile(product, target, schedule.tile)
        elif not schedule.mma and math.prod(schedule.part) * 4 > MAX_ACCUMULATOR_BYTES:
            schedule = with_tile(product, target, (*halved, k))
        elif k > (2 * SIDE if schedule.mma else 8 * schedule.slices):
            schedule = replace(schedule, tile=(m, n, shallower))
        elif schedule.copies > 1:
            copies = schedule.copies - 1
            schedule = replace(
                schedule, copies=copies, asynchronous=schedule.asynchronous and copies > 1
            )
        elif max(m, n) > 1:
            schedule = with_tile(product, target, (*halved, k // schedule.slices))
        else:
            return
        yield schedule


def _has_matrices(product: Product, target: Target) -> bool:
    if product.matrix_type is None or product.matrix_type.text not in target.matrix_types:
        return False
    if target.backend == "vulkan":  # each thread takes at least four of a matrix's sums
        return 4 * target.subgroup_size <= SIDE * SIDE
    return target.architecture >= _FIRST_WITH_ASYNCHRONOUS_COPIES


def _sizes(side: Side) -> Sequence[int]:
    """A dynamic side may be one token long, unless more is expected of it."""
    return _SIZES if side.axis.is_static or side.axis.count_if(1) >= _SIZES[-1] else _SIZES[:-1]


def _plain_tiles(product: Product, target: Target) -> Iterator[Blocked]:
    threads = min(_THREADS, target.max_workgroup_threads)
    whole = _power_of_two(product.depth.typical)
    # A tile twice as long as its side would be half empty.
    sizes: Iterator[Sequence[int]] = (
        [n for n in _sizes(side) if n < 2 * side.axis.typical] or _SIZES[:1]
        for side in product.sides
    )
    for (m, n), part in each_of(each_of(*sizes), _PARTS):
        parts = m * n // math.prod(part)
        if parts > threads or math.prod(part) * product.sum_type.bytes > MAX_ACCUMULATOR_BYTES:
            continue
        slices = max(min(threads // parts, MAX_SLICES, whole // 4), 1)
        for depth in {min(max(steps * slices, 2 * steps), whole) for steps in (4, 8)}:
            tile = product.oriented((m, n, depth))
            yield _pipelined(Blocked(tile, product.oriented(part), slices=slices), product, target)


def _usual_depth(target: Target) -> int:
    return 64 if target.backend == "cuda" else 32


def _matrix_tiles(product: Product, target: Target) -> Iterator[Blocked]:
    depth = min(_usual_depth(target), _power_of_two(product.depth.typical))
    sides = product.sides[::-1] if product.is_swapped else product.sides
    sizes = [_sizes(side) if target.backend == "cuda" else _SIZES for side in sides]
    for m, n in each_of(sizes[0][1:], sizes[1][1:]):
        quarter = max(m // 2, SIDE), max(n // 2, SIDE)
        schedule = Blocked((m, n, depth), quarter, mma=True)
        yield _pipelined(_with_few_loads(schedule, product, target), product, target)
        # A small tile must be deep for enough bytes to be on their way.
        deep = replace(schedule, tile=(m, n, 4 * depth))
        is_small = m + n <= _SIZES[-2] and product.depth.typical >= 16 * depth
        if is_small and gpu_costs.loads(deep, product, target) <= MAX_LOADS:
            yield _pipelined(deep, product, target)
    if target.backend == "vulkan" and 8 * target.subgroup_size <= target.max_workgroup_threads:
        eights = _tiles_for_eight_subgroups(product, target, depth)
        few = (each for each in eights if gpu_costs.loads(each, product, target) <= MAX_LOADS)
        yield from (_pipelined(each, product, target) for each in few)
    if target.has_warpgroup_matrices and product.depth.typical >= 4 * PANEL:
        yield from _warpgroup_tiles(product, target)


def _tiles_for_eight_subgroups(product: Product, target: Target, depth: int) -> Iterator[Blocked]:
    """A wide one; and a deep one, if no multiprocessor has a second workgroup to turn to."""
    yield Blocked(product.oriented((128, 256, depth)), (64, 64), mma=True)
    tiles = math.prod(-(-side.axis.typical // 128) for side in product.sides)
    if product.batch.typical * tiles <= target.multiprocessor_count:
        yield Blocked((128, 128, 2 * depth), (64, 32), mma=True)


def _warpgroup_tiles(product: Product, target: Target) -> Iterator[Blocked]:
    for rows, columns in each_of((PANEL, 2 * PANEL), (2 * PANEL, 4 * PANEL)):
        tile, part = product.oriented((rows, columns, PANEL)), product.oriented((PANEL, columns))
        schedule = _pipelined(Blocked(tile, part, mma=True, warpgroups=True), product, target)
        if schedule.asynchronous:
            # Six copies of a square tile take the room that four of a wide one do.
            is_deep = rows == columns and product.depth.typical >= 16 * PANEL
            yield replace(schedule, copies=6 if is_deep else 4)


def _with_few_loads(schedule: Blocked, product: Product, target: Target) -> Blocked:
    """Rows that are not whole vectors take a register and a load for each element."""
    (m, n, k), (rows, columns) = schedule.tile, schedule.part
    if gpu_costs.loads(schedule, product, target) > MAX_LOADS and k > 2 * SIDE:
        schedule = replace(schedule, tile=(m, n, k // 2))
    if gpu_costs.loads(schedule, product, target) > MAX_LOADS and columns > SIDE:
        schedule = replace(schedule, part=(rows, columns // 2))
    return schedule


def _pipelined(schedule: Blocked, product: Product, target: Target) -> Blocked:
    if target.is_software:
        return replace(schedule, unroll=2)
    if product.depth.is_static and product.depth.typical <= schedule.tile[2]:
        return schedule
    if schedule.mma and target.backend == "cuda":
        layouts = unit_for(schedule, product, target).layouts()
        sides = zip(product.sides, layouts)
        if all(
            isinstance(s.operand.tensor.owner, flow.Read) and load_lanes(product, s, layout) > 1
            for s, layout in sides
        ):
            return replace(schedule, prefetch=True, copies=3, asynchronous=True)
    # On Vulkan, room for more workgroups gains more than a second copy does.
    return replace(schedule, prefetch=True, copies=1 if target.backend == "vulkan" else 2)


def _tuned(schedule: Blocked, product: Product, target: Target) -> Blocked:
    """With the choices that the model does not depend on."""
    unit = unit_for(schedule, product, target)
    rows, columns = (side.axis.typical for side in product.sides)
    if rows > unit.tile[0] and columns * product.depth.typical >= MIN_BANDED:
        schedule = replace(schedule, band=_BAND)
    is_scattered = not schedule.mma and schedule.slices == product.output_lanes == 1
    if is_scattered and product.depth.typical <= _SHALLOW:
        # The stores matter here, and from the exchange neighbouring threads take neighbouring sums.
        schedule = replace(schedule, rounds=min(schedule.part))
    if not schedule.prefetch or schedule.asynchronous:
        return schedule
    # A large tile of plain arithmetic has work enough to hide even a late load.
    if schedule.mma or math.prod(unit.tile[:2]) < _SIZES[-2] ** 2:
        return replace(schedule, early=True)
    return replace(schedule, registers=_HALF_OF_REGISTERS * (target.backend == "cuda"))


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()
