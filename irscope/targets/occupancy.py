"""How many workgroups of a CUDA kernel fit on one multiprocessor, and what stops more."""

from msgspec import Struct

from irscope.targets.target import Target

REGISTER_GRANULE = 256
REGISTER_FILES = 4  # one for each scheduler; a subgroup's registers lie in a single file


class Occupancy(Struct, frozen=True):
    workgroups: int
    """Resident on one multiprocessor; 0 if the kernel cannot be launched."""
    fraction: float
    """Resident subgroups, over the most there can be."""
    limited_by: str
    """`threads`, `workgroups`, `shared memory` or `registers`."""


def occupancy(
    target: Target, threads: int, shared_memory_bytes: int, registers: int | None = None
) -> Occupancy | None:
    """Return a kernel's occupancy, or None off CUDA. Without `registers` (for each thread) it is an
    upper bound.
    """
    unit = target.multiprocessor
    if unit is None or threads < 1:
        return None
    subgroups = _round_up(threads, target.subgroup_size) // target.subgroup_size
    limits = {
        "threads": unit.max_subgroups // subgroups
        if threads <= target.max_workgroup_threads
        else 0,
        "workgroups": unit.max_workgroups,
    }
    if taken := shared_memory_bytes + unit.reserved_shared_memory_bytes:
        taken = _round_up(taken, unit.shared_memory_granule)
        limits["shared memory"] = unit.shared_memory_bytes // taken
    if registers:
        taken = _round_up(registers * target.subgroup_size, REGISTER_GRANULE)
        in_each_file = unit.registers // REGISTER_FILES // taken
        limits["registers"] = in_each_file * REGISTER_FILES // subgroups
    scarcest = min(limits, key=limits.__getitem__)
    return Occupancy(limits[scarcest], limits[scarcest] * subgroups / unit.max_subgroups, scarcest)


def _round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple
