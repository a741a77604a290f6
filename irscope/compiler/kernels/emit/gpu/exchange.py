"""Puts together the totals that the members of a team have gathered."""

from collections.abc import Callable, Iterator, Sequence

from irscope.compiler.backends.interface import MIN_SUBGROUP
from irscope.compiler.kernels.attributes import Teams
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
"""The totals of two groups of members as those of one. The earlier group's come first."""


def buffers(schedule: Teams, elements: Sequence[Scalar], shuffled: int) -> list[list[SharedBuffer]]:
    """For each round that goes through shared memory, one for each total."""
    teams = schedule.threads // schedule.team
    return [
        [SharedBuffer(element, schedule.team // merged, teams) for element in elements]
        for merged, _ in _rounds(schedule, shuffled)
    ]


def shuffled_members(schedule: Teams, element: Scalar, target: Target) -> int:
    """How many can meet within a subgroup, if the order does not matter."""
    fills_subgroups = schedule.threads % target.subgroup_size == 0
    can_shuffle = element in (F32, I32) and fills_subgroups and not schedule.interleaved
    width = min(schedule.team, target.subgroup_size) if can_shuffle else 1
    return min(width, MIN_SUBGROUP) if is_portable(target) else width


def across_team(
    lowering: Lowering,
    schedule: Teams,
    place: tuple[Affine, Affine],
    totals: Carried,
    merge: Merge,
    shuffled: int = 1,
) -> Carried:
    """`place` is the team and the member. All threads must come here, and all get the result."""
    code, indices, (team, member) = lowering.code, lowering.indices, place
    width = code.constant(lowering.target.subgroup_size, I32)
    for bit in range(shuffled.bit_length() - 1):
        offset = code.constant(1 << bit, I32)
        others = [code.create(gpu.Shuffle, x, offset, width, mode="xor").output for x in totals]
        totals = merge(totals, others)
    planned = buffers(schedule, [element_of(total.type) for total in totals], shuffled)
    for (merged, fan), of_round in zip(_rounds(schedule, shuffled), planned):
        made, column = [each.allocate(code) for each in of_round], indices.scalar(team)
        with code.only_if(is_zero(lowering, member % merged)):
            for total, buffer in zip(totals, made):
                code.create(memref.Store, total, buffer, [indices.scalar(member // merged), column])
        code.create(gpu.Barrier)
        first = indices.simplify(member // (merged * fan)) * fan
        rows = [indices.scalar(first + number) for number in range(fan)]
        parts = [[code(memref.Load, buffer, [row, column]) for buffer in made] for row in rows]
        while len(parts) > 1:
            parts = list(map(merge, parts[::2], parts[1::2]))
        (totals,) = parts
    return totals


def is_zero(lowering: Lowering, number: Affine) -> Value | None:
    code = lowering.code
    if number == Affine():
        return None
    return code(arith.CmpI, lowering.indices.scalar(number), code.constant(0), predicate="eq")


def _rounds(schedule: Teams, merged: int) -> Iterator[tuple[int, int]]:
    """How many members each total stands for, and how many totals then become one."""
    while merged < schedule.team:
        fan = min(schedule.team // merged, MAX_READ_AT_ONCE)
        yield merged, fan
        merged *= fan
