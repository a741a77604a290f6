"""A rough model of one multiprocessor, fitted to times on an H200. It only has to rank tiles."""

import math

from irscope.compiler.kernels.attributes import Blocked
from irscope.compiler.kernels.emit.gpu.blocked import unit_for
from irscope.compiler.kernels.emit.gpu.matmuls import Matmul
from irscope.compiler.kernels.emit.gpu.staging import load_lanes
from irscope.targets import Target

_BUSY_THREADS = 256
_MULTIPLIES_PER_CYCLE = 170
_MATRIX_MULTIPLIES_PER_CYCLE = 1024
_SHARED_BYTES_PER_CYCLE = 512
_STAGED_BYTES_PER_CYCLE = 37
_ACCUMULATORS_PER_CYCLE = 16
_LOAD_LATENCY = 250
CALL_CYCLES = 50_000
"""What a call takes anyway. A tile that wastes much less than this on small sizes does no harm."""


def loads(schedule: Blocked, matmul: Matmul, target: Target) -> float:
    """Return how many loads each thread makes for each tile of K."""
    unit = unit_for(schedule, matmul, target)
    operands = zip(matmul.operands, unit.layouts())
    total = sum(
        each.length * each.depth / load_lanes(matmul, operand, each) for operand, each in operands
    )
    return total / unit.threads


def cycles(schedule: Blocked, matmul: Matmul, target: Target, guess: int) -> float:
    unit = unit_for(schedule, matmul, target)
    (rows, columns, depth), thread_tile = unit.tile, unit.thread_tile
    tiles = [
        -(-operand.axis.count_if(guess) // size)
        for operand, size in zip(matmul.operands, unit.tile)
    ]
    turns = -(-matmul.batch.count_if(guess) * math.prod(tiles) // target.multiprocessor_count)
    size = unit.layouts()[0].buffer.element.bytes
    rate = _MATRIX_MULTIPLIES_PER_CYCLE if schedule.mma else _MULTIPLIES_PER_CYCLE
    multiplying = rows * columns / rate
    reading = math.prod(unit.thread_grid) * sum(thread_tile) * size / _SHARED_BYTES_PER_CYCLE
    staging = (rows + columns) * size / _STAGED_BYTES_PER_CYCLE
    step = max(multiplying / 2, staging) if schedule.warpgroups else multiplying + reading + staging
    steps = -(-matmul.depth.count_if(guess) // depth)
    leaving = rows * columns * schedule.split_k / _ACCUMULATORS_PER_CYCLE
    idleness = math.sqrt(max(_BUSY_THREADS / (turns * unit.threads), 1))
    waiting = CALL_CYCLES + steps * _LOAD_LATENCY
    return turns * (steps * depth * step + leaving) * idleness + waiting
