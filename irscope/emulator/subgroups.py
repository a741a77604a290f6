"""What the threads of a subgroup tell each other without memory."""

from typing import Any

import numpy as np

from irscope.compiler.cleanup.evaluation import as_real, as_unsigned, stored
from irscope.emulator.machine import Emulator, rule
from irscope.emulator.scalars import uniform
from irscope.emulator.vectors import COMBINERS
from irscope.ir.dialects.codegen import KernelOp
from irscope.ir.elements import Array
from irscope.ir.types import element_of

_ROW = 16
"""AMD's data-parallel primitives work within rows of this many lanes, and banks of 4."""
_NOWHERE = -1


def lane_ids(emulator: Emulator) -> Array:
    return emulator.thread % emulator.subgroup_size


def from_lanes(emulator: Emulator, value: Array, source: Any) -> tuple[Array, Array]:
    """Return, for each thread, the value in a lane of its subgroup, and whether there is one."""
    threads = emulator.thread - lane_ids(emulator) + source
    exists = (source >= 0) & (source < emulator.subgroup_size) & (threads < emulator.lanes[1])
    if value.shape[-1] == 1:
        return value, exists
    threads = np.where(exists, threads, emulator.thread)
    return np.take_along_axis(value, threads[(None,) * (value.ndim - 2)], -1), exists


def _from_active_lanes(emulator: Emulator, value: Array, source: Any) -> tuple[Array, Array]:
    is_active, exists = from_lanes(emulator, emulator.active, source)
    return from_lanes(emulator, value, source)[0], exists & is_active


def _across_subgroup(
    emulator: Emulator, value: Array, combine: Any, size: int | None = None, stride: int = 1
) -> Array:
    """Return the values of each cluster's active lanes, combined in pairs."""
    has_value, distance = emulator.active, stride
    while distance < min(stride * (size or emulator.subgroup_size), emulator.subgroup_size):
        partner = lane_ids(emulator) ^ distance
        other, exists = from_lanes(emulator, value, partner)
        has_other = exists & from_lanes(emulator, has_value, partner)[0]
        value = np.where(has_other, np.where(has_value, combine(value, other), other), value)
        has_value, distance = has_value | has_other, 2 * distance
    return value


@rule("gpu.lane_id")
def _lane_id(emulator: Emulator, op: KernelOp) -> Array:
    return lane_ids(emulator)


@rule("gpu.subgroup_id")
def _subgroup_id(emulator: Emulator, op: KernelOp) -> Array:
    return emulator.thread // emulator.subgroup_size


@rule("gpu.subgroup_size")
def _subgroup_size(emulator: Emulator, op: KernelOp) -> Array:
    return uniform(emulator.subgroup_size)


@rule("gpu.num_subgroups")
def _subgroup_count(emulator: Emulator, op: KernelOp) -> Array:
    return uniform(-(-emulator.lanes[1] // emulator.subgroup_size))


@rule("gpu.shuffle")
def _shuffle(emulator: Emulator, op: KernelOp, value: Array, offset: Array, width: Array) -> Any:
    lane = lane_ids(emulator)
    sources = {"xor": lane ^ offset, "up": lane - offset, "down": lane + offset, "idx": offset}
    (source,) = (sources[mode] for mode in sources if mode in op.attributes)
    # Hardware cuts a subgroup that is wider than `width` into parts that each shuffle alike.
    first = lane - lane % width
    source = first + source % width if "idx" in op.attributes else source
    is_valid = (source >= first) & (source < first + width)
    return [from_lanes(emulator, value, np.where(is_valid, source, lane))[0], is_valid]


@rule("gpu.subgroup_reduce")
def _reduce(emulator: Emulator, op: KernelOp, value: Array) -> Array:
    (kind,) = (name for name in op.attributes if name in COMBINERS)
    element = element_of(op.result.type)
    terms = (as_unsigned if kind.endswith("ui") else as_real)(value, element)
    cluster = op.attributes.get("size"), op.attributes.get("stride", 1)
    return stored(_across_subgroup(emulator, terms, COMBINERS[kind], *cluster), element)


@rule("rocdl.readlane", "rocdl.readfirstlane", "gpu.subgroup_broadcast")
def _broadcast(emulator: Emulator, op: KernelOp, value: Array, lane: Array | None = None) -> Array:
    if lane is None:
        lane = _across_subgroup(emulator, lane_ids(emulator), np.minimum)
    return from_lanes(emulator, value, lane)[0]


@rule("gpu.ballot", "rocdl.ballot")
def _ballot(emulator: Emulator, op: KernelOp, votes: Array) -> Array:
    return _across_subgroup(emulator, votes.astype(np.int64) << lane_ids(emulator), np.bitwise_or)


def _dpp_source(lane: Array, size: int, attributes: dict[str, Any]) -> Any:
    """Return the lane that each reads, by the table of DPP controls in AMD's ISA guides."""
    row, column = lane - lane % _ROW, lane % _ROW
    match attributes:
        case {"quad_perm": order}:
            return lane - lane % 4 + np.array(order)[lane % 4]
        case {"row_shl": count}:
            return np.where(column + count < _ROW, lane + count, _NOWHERE)
        case {"row_shr": count}:
            return np.where(column >= count, lane - count, _NOWHERE)
        case {"row_ror": count}:
            return row + (column - count) % _ROW
    sources = {
        "wave_shl": lane + 1,
        "wave_rol": (lane + 1) % size,
        "wave_shr": lane - 1,
        "wave_ror": (lane - 1) % size,
        "row_mirror": lane ^ 15,
        "row_half_mirror": lane ^ 7,
        "row_bcast_15": row - 1,
        "row_bcast_31": np.where(lane > 31, 31, _NOWHERE),
    }
    (source,) = (sources[name] for name in sources if name in attributes)
    return source


@rule("amdgpu.dpp")
def _dpp(emulator: Emulator, op: KernelOp, old: Array, value: Array) -> Array:
    lane, given = lane_ids(emulator), op.attributes
    source = _dpp_source(lane, emulator.subgroup_size, given)
    moved, exists = _from_active_lanes(emulator, value, source)
    rows = given.get("row_mask", 15) >> (lane // _ROW)
    banks = given.get("bank_mask", 15) >> (lane // 4 % 4)
    missing = np.zeros_like(old) if given.get("bound_ctrl") else old
    return np.where(rows & banks & 1, np.where(exists, moved, missing), old)


@rule("rocdl.permlanex16")
def _across_rows(
    emulator: Emulator, op: KernelOp, old: Array, value: Array, low: Array, high: Array, *_: Any
) -> Array:
    """Read the neighbouring row, at the lane that four bits of `low` or `high` give."""
    lane = lane_ids(emulator)
    column = np.where(lane % _ROW < 8, low, high) >> lane % 8 * 4 & 15
    moved, exists = from_lanes(emulator, value, ((lane - lane % _ROW) ^ _ROW) + column)
    return np.where(exists, moved, old)


@rule("amdgpu.permlane_swap")
def _swap_rows(emulator: Emulator, op: KernelOp, value: Array, row_length: int) -> Array:
    return from_lanes(emulator, value, lane_ids(emulator) ^ row_length)[0]


@rule("amdgpu.swizzle_bitmode")
def _swizzle(emulator: Emulator, op: KernelOp, value: Array, *masks: int) -> Array:
    lane, (kept, added, flipped) = lane_ids(emulator), masks
    source = (lane & 32) | ((lane & kept & 31 | added) ^ flipped)
    moved, exists = _from_active_lanes(emulator, value, source)
    return np.where(exists, moved, np.zeros_like(moved))
