"""How many workgroups of a kernel fit on one multiprocessor, and what stops more."""

from msgspec import Struct

from irscope.targets.target import Target

REGISTER_FILES = 4  # one for each scheduler or SIMD; a subgroup's registers lie in a single file


class Occupancy(Struct, frozen=True):
    workgroups: int
    """Resident on one multiprocessor; 0 if the kernel cannot be launched."""
    fraction: float
    """Resident subgroups, over the most there can be."""
    limited_by: str
    """`threads`, `workgroups`, `shared memory`, `registers` or `scalar registers`."""


def occupancy(
    target: Target,
    threads: int,
    shared_memory_bytes: int,
    registers: int | None = None,
    *,
    scalar_registers: int | None = None,
    subgroup_size: int | None = None,
) -> Occupancy | None:
    """Return a kernel's occupancy, or None if the target's multiprocessor is not known.

    Without `registers` (for each thread) it is an upper bound. `subgroup_size` is for a kernel that
    does not have its target's usual one.
    """
    unit, lanes = target.multiprocessor, subgroup_size or target.subgroup_size
    if unit is None or threads < 1:
        return None
    subgroups = _round_up(threads, lanes) // lanes
    if threads > target.max_workgroup_threads:
        return Occupancy(0, 0.0, "threads")
    if shared_memory_bytes > target.max_shared_memory_bytes:
        return Occupancy(0, 0.0, "shared memory")
    limits = {"threads": unit.max_subgroups // subgroups, "workgroups": unit.max_workgroups}
    if taken := shared_memory_bytes + unit.reserved_shared_memory_bytes:
        taken = _round_up(taken, unit.shared_memory_granule)
        limits["shared memory"] = unit.shared_memory_bytes // taken
    if registers:
        taken = _round_up(registers * lanes, unit.register_granule)
        in_each_file = unit.registers // REGISTER_FILES // taken
        limits["registers"] = in_each_file * REGISTER_FILES // subgroups
    if scalar_registers and unit.scalar_registers:
        in_each_file = unit.scalar_registers // REGISTER_FILES // scalar_registers
        limits["scalar registers"] = in_each_file * REGISTER_FILES // subgroups
    scarcest = min(limits, key=limits.__getitem__)
    return Occupancy(limits[scarcest], limits[scarcest] * subgroups / unit.max_subgroups, scarcest)


def _round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple
