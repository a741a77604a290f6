"""Puts together the accumulators that the lanes of a thread group have gathered."""

from collections.abc import Callable, Iterator, Sequence

from irscope.compiler.backends.interface import MIN_SUBGROUP
from irscope.compiler.kernels.attributes import ThreadGroups
from irscope.compiler.kernels.emit.code import Carried
from irscope.compiler.kernels.emit.gpu.shared import SharedBuffer
from irscope.compiler.kernels.emit.lowering import Lowering
from irscope.ir.affine import Affine
from irscope.ir.core import Value
from irscope.ir.dialects import arith, gpu, memref
from irscope.ir.types import F32, I32, Scalar, element_of
from irscope.targets import Target
from irscope.targets.gpus import is_portable

MAX_READ_AT_ONCE = 16


Merge = Callable[[Carried, Carried], Carried]
"""The accumulators of two sets of lanes as those of one. The earlier group's come first."""


def buffers(
    schedule: ThreadGroups, elements: Sequence[Scalar], shuffled: int
) -> list[list[SharedBuffer]]:
    """Return the shared buffers of each level of the exchange, one for each accumulator."""
    groups = schedule.threads // schedule.group_size
    return [
        [SharedBuffer(element, schedule.group_size // merged, groups) for element in elements]
        for merged, _ in _levels(schedule, shuffled)
    ]


def shuffled_lanes(schedule: ThreadGroups, element: Scalar, target: Target) -> int:
    """Return how many lanes can merge by shuffles within a subgroup, in any order."""
    fills_subgroups = schedule.threads % target.subgroup_size == 0
    can_shuffle = element in (F32, I32) and fills_subgroups and not schedule.interleaved
    width = min(schedule.group_size, target.subgroup_size) if can_shuffle else 1
    return min(width, MIN_SUBGROUP) if is_portable(target) else width


def across_group(
    lowering: Lowering,
    schedule: ThreadGroups,
    place: tuple[Affine, Affine],
    accumulators: Carried,
    merge: Merge,
    shuffled: int = 1,
) -> Carried:
    """Merge the accumulators of a group's lanes. Every thread must call it, and gets the result."""
    code, indices, (group, lane) = lowering.code, lowering.indices, place
    width = code.constant(lowering.target.subgroup_size, I32)
    for bit in range(shuffled.bit_length() - 1):
        offset = code.constant(1 << bit, I32)
        others = [
            code.create(gpu.Shuffle, x, offset, width, mode="xor").output for x in accumulators
        ]
        accumulators = merge(accumulators, others)
    planned = buffers(
        schedule, [element_of(accumulator.type) for accumulator in accumulators], shuffled
    )
    for (merged, fan), of_level in zip(_levels(schedule, shuffled), planned):
        made, column = [each.allocate(code) for each in of_level], indices.scalar(group)
        with code.only_if(is_zero(lowering, lane % merged)):
            for accumulator, buffer in zip(accumulators, made):
                code.create(
                    memref.Store, accumulator, buffer, [indices.scalar(lane // merged), column]
                )
        code.create(gpu.Barrier)
        first = indices.simplify(lane // (merged * fan)) * fan
        rows = [indices.scalar(first + number) for number in range(fan)]
        parts = [[code(memref.Load, buffer, [row, column]) for buffer in made] for row in rows]
        while len(parts) > 1:
            parts = list(map(merge, parts[::2], parts[1::2]))
        (accumulators,) = parts
    return accumulators


def is_zero(lowering: Lowering, number: Affine) -> Value | None:
    code = lowering.code
    if number == Affine():
        return None
    return code(arith.CmpI, lowering.indices.scalar(number), code.constant(0), predicate="eq")


def _levels(schedule: ThreadGroups, merged: int) -> Iterator[tuple[int, int]]:
    """Yield, for each level, how many lanes an accumulator stands for, and how many then merge."""
    while merged < schedule.group_size:
        fan = min(schedule.group_size // merged, MAX_READ_AT_ONCE)
        yield merged, fan
        merged *= fan
