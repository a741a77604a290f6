"""Lowers a kernel whose schedule is `Blocked`."""

from collections.abc import Callable, Sequence
from functools import reduce
from itertools import islice

from irscope.compiler.kernels.attributes import Blocked
from irscope.compiler.kernels.emit.code import Carried
from irscope.compiler.kernels.emit.gpu.epilogue import Epilogue
from irscope.compiler.kernels.emit.gpu.matmuls import Matmul
from irscope.compiler.kernels.emit.gpu.matrix_units import (
    CooperativeMatrices,
    WarpgroupMatrices,
    WarpMatrices,
)
from irscope.compiler.kernels.emit.gpu.staging import Stager
from irscope.compiler.kernels.emit.gpu.units import Arithmetic, Unit
from irscope.compiler.kernels.emit.indices import times
from irscope.compiler.kernels.emit.loops import repeat
from irscope.compiler.kernels.emit.lowering import Lowering
from irscope.ir.affine import Affine, affine
from irscope.ir.dialects import gpu, nvvm
from irscope.ir.types import Tensor
from irscope.targets import Target


def unit_for(schedule: Blocked, matmul: Matmul, target: Target) -> Unit:
    if not schedule.mma:
        return Arithmetic(schedule, matmul, target)
    if schedule.warpgroups:
        return WarpgroupMatrices(schedule, matmul, target)
    matrices = WarpMatrices if target.backend == "cuda" else CooperativeMatrices
    return matrices(schedule, matmul, target)


def lower(schedule: Blocked, lowering: Lowering) -> None:
    kernel, code, body = lowering.kernel, lowering.code, lowering.body
    matmul = Matmul.of(kernel)
    if matmul is None:
        kernel.fail("has the schedule of a contraction, but is not one")
    lowering.prepare(kernel.body.ops)
    fused, unit = matmul.fused_ops[0], unit_for(schedule, matmul, lowering.target)
    scalars = (each for each in fused.operands if not isinstance(each.tensor.type, Tensor))
    body.known.update({each.argument: body.known[each.tensor] for each in scalars})
    code.origins = fused.op.origins
    lowering.max_registers = schedule.registers

    axes, sizes = (matmul.batch, matmul.lhs.axis, matmul.rhs.axis), (1, *unit.tile[:2])
    on_host = [axis.count_on_host(lowering).ceildiv(size) for axis, size in zip(axes, sizes)]
    number = lowering.launch(reduce(Affine.__mul__, on_host), unit.threads)
    counts = [axis.count(lowering).ceildiv(size) for axis, size in zip(axes, sizes)]
    is_needed = None
    if lowering.has_spare_workgroups:
        is_needed = lowering.indices.below(number, reduce(times, counts))
    with code.only_if(is_needed):
        which, *tiles = _place(lowering, number, counts, schedule.group_swizzle)
        batch = matmul.batch.digits(lowering, which)
        stagers = [
            Stager(lowering, matmul, operand, layout, batch)
            for operand, layout in zip(matmul.operands, unit.layouts())
        ]
        for stager, tile in zip(stagers, tiles):
            stager.share_out(tile, lowering.thread(), unit.threads)
        accumulators = _loop_for(schedule)(lowering, unit, stagers)
        places = dict(zip(matmul.operands, zip(tiles, unit.tile)))
        unit.finish(lowering, accumulators, Epilogue(lowering, matmul, batch, places))


def _place(
    lowering: Lowering, number: Affine, counts: list[Affine], group_swizzle: int
) -> list[Affine]:
    """Return a workgroup's batch, and its tile along M and N."""
    indices, (batches, rows, columns) = lowering.indices, counts
    if group_swizzle == 1:
        return lowering.unflatten(number, counts)
    which, number = lowering.unflatten(number, [batches, times(rows, columns)])
    group, number = lowering.unflatten(
        number, [rows.ceildiv(group_swizzle), columns * group_swizzle]
    )
    height = (
        affine(group_swizzle)
        if rows % group_swizzle == Affine()
        else indices.least(rows - group * group_swizzle, group_swizzle)
    )
    column, down = (indices.scalar(each) for each in (number // height, number % height))
    row = indices.scalar(group * group_swizzle + indices.counter(down))
    return [
        which,
        *(
            indices.counter(value, count.constant if count.is_constant else None)
            for value, count in ((row, rows), (column, columns))
        ),
    ]


def _steps(lowering: Lowering, unit: Unit) -> tuple[Affine, bool]:
    """Return how many tiles K has, and whether they are all whole."""
    depth = unit.matmul.depth
    is_whole = depth.is_static and depth.multiple % unit.tile[2] == 0
    return depth.count(lowering).ceildiv(unit.tile[2]), is_whole


def _loop_for(schedule: Blocked) -> Callable[[Lowering, Unit, Sequence[Stager]], Carried]:
    if not schedule.prefetch:
        return _in_turn
    if schedule.asynchronous:
        return _copying_ahead
    return _loading_early if schedule.early else _loading_ahead


def _in_turn(lowering: Lowering, unit: Unit, stagers: Sequence[Stager]) -> Carried:
    code, (steps, is_whole) = lowering.code, _steps(lowering, unit)

    def step(number: Affine, accumulators: Carried) -> Carried:
        fetched = [stager.fetch(number, is_whole=is_whole) for stager in stagers]
        if steps != affine(1):
            code.create(gpu.Barrier)
        for stager, values in zip(stagers, fetched):
            stager.put(values, number, Affine(), is_whole=is_whole)
        code.create(gpu.Barrier)
        return unit.multiply(lowering, stagers, Affine(), accumulators)

    return repeat(lowering.indices, steps, unit.zeros(code), step)


def _loading_ahead(lowering: Lowering, unit: Unit, stagers: Sequence[Stager]) -> Carried:
    """Emit the loop over K with prefetching.

    The next tile waits in registers while this one is multiplied.
    """
    code, (steps, is_whole) = lowering.code, _steps(lowering, unit)
    pipeline_stages = unit.schedule.pipeline_stages
    for stager, values in [(s, s.fetch(Affine(), is_whole=is_whole)) for s in stagers]:
        stager.put(values, Affine(), Affine(), is_whole=is_whole)
    code.create(gpu.Barrier)

    def step(number: Affine, accumulators: Carried) -> Carried:
        following = lowering.indices.least(number + 1, steps - 1) if is_whole else number + 1
        fetched = [stager.fetch(following, is_whole=is_whole) for stager in stagers]
        accumulators = unit.multiply(lowering, stagers, number % pipeline_stages, accumulators)
        if pipeline_stages == 1:
            code.create(gpu.Barrier)
        for stager, values in zip(stagers, fetched):
            stager.put(values, following, (number + 1) % pipeline_stages, is_whole=is_whole)
        code.create(gpu.Barrier)
        return accumulators

    return repeat(lowering.indices, steps, unit.zeros(code), step)


def _loading_early(lowering: Lowering, unit: Unit, stagers: Sequence[Stager]) -> Carried:
    """Emit the loop over K with early prefetching.

    Loads are started a step before they are stored, so a driver cannot move them to there.
    """
    code, (steps, is_whole) = lowering.code, _steps(lowering, unit)
    pipeline_stages, zeros = unit.schedule.pipeline_stages, unit.zeros(code)

    def fetch(number: Affine) -> Carried:
        number = lowering.indices.least(number, steps - 1) if is_whole else number
        return [value for stager in stagers for value in stager.fetch(number, is_whole=is_whole)]

    def advance(number: Affine, waiting: Carried) -> Carried:
        values = iter(waiting)
        for stager in stagers:
            own = list(islice(values, len(stager.pieces)))
            stager.put(own, number, number % pipeline_stages, is_whole=is_whole)
        return fetch(number + 1)

    def step(number: Affine, carried: Carried) -> Carried:
        accumulators, waiting = carried[: len(zeros)], carried[len(zeros) :]
        rest = unit.start_multiplying(lowering, stagers, number % pipeline_stages, accumulators)
        if pipeline_stages == 1:
            code.create(gpu.Barrier)
        waiting, accumulators = advance(number + 1, waiting), rest()
        code.create(gpu.Barrier)
        return [*accumulators, *waiting]

    second = advance(Affine(), fetch(Affine()))
    code.create(gpu.Barrier)
    return repeat(lowering.indices, steps, [*zeros, *second], step)[: len(zeros)]


def _copying_ahead(lowering: Lowering, unit: Unit, stagers: Sequence[Stager]) -> Carried:
    """Emit the loop over K with asynchronous copies, which fill every pipeline stage but the one in
    use.
    """
    code, pipeline_stages = lowering.code, unit.schedule.pipeline_stages
    ahead = pipeline_stages - 1

    def request(number: Affine) -> None:
        for stager in stagers:
            stager.copy_asynchronously(number, number % pipeline_stages)
        code.create(nvvm.CommitCopies)

    def step(number: Affine, accumulators: Carried) -> Carried:
        code.create(nvvm.AwaitCopies, pending=ahead - 1)
        unit.publish(code)
        # Whichever of the two runs behind the thread is started first.
        if not unit.runs_behind:
            request(number + ahead)
        accumulators = unit.release(
            code, unit.multiply(lowering, stagers, number % pipeline_stages, accumulators)
        )
        if unit.runs_behind:
            request(number + ahead)
        return accumulators

    for first in range(ahead):
        request(affine(first))
    accumulators = repeat(lowering.indices, _steps(lowering, unit)[0], unit.zeros(code), step)
    code.create(nvvm.AwaitCopies, pending=0)
    return accumulators
