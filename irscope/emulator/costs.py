"""Estimates of what an access costs: bank conflicts in shared memory, sectors in global memory.

They are made from the IR. LLVM and the driver may still merge or split accesses.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from irscope.emulator.kernel import KernelIr
from irscope.emulator.memory import Access
from irscope.ir.elements import Array

BANK_BYTES, SECTOR_BYTES = 4, 32
MAX_INSTRUCTION_BYTES = 16
"""The most that one instruction moves for a thread."""
_WITH_64_BANKS = ("gfx950", "gfx11", "gfx12", "rdna3", "rdna4")
_HIDDEN_LAYOUT = ("gpu.subgroup_mma", "ptx.wgmma")
"""Which thread fetches which element is the hardware's secret."""


class BankUse(NamedTuple):
    passes: int
    """The times that shared memory is visited."""
    ideal_passes: int
    ways: int
    """The most passes that one group of threads takes, where one would do."""

    @property
    def conflicts(self) -> int:
        return self.passes - self.ideal_passes


class Coalescing(NamedTuple):
    wanted_bytes: int
    moved_bytes: int
    """Those of all the sectors that each subgroup's instructions touch."""

    @property
    def efficiency(self) -> float:
        return self.wanted_bytes / self.moved_bytes


def bank_use(access: Access, kernel: KernelIr, workgroup: int = 0) -> BankUse | None:
    """Return how one workgroup's access uses the banks; None if that cannot be told.

    Neighbouring threads whose bytes fill the banks once are served together, in as many passes as
    the most different words that they want from one bank.
    """
    if access.view.buffer.space != "shared" or not _is_known(access, workgroup):
        return None
    banks = 64 if (kernel.architecture or "").startswith(_WITH_64_BANKS) else 32
    passes = []
    for width, starts, mask in _instructions(access, workgroup):
        together = min(banks * BANK_BYTES // max(width, BANK_BYTES), kernel.subgroup_size)
        for wanted in _bytes_of_groups(starts, mask, width, together):
            passes.append(int(np.bincount(np.unique(wanted // BANK_BYTES) % banks).max()))
    return BankUse(sum(passes), len(passes), max(passes))


def coalescing(access: Access, kernel: KernelIr, workgroup: int = 0) -> Coalescing | None:
    """Return how much one workgroup's access to a binding moves; None if that cannot be told."""
    if access.view.buffer.space != "global" or not _is_known(access, workgroup):
        return None
    wanted_bytes = sectors = 0
    for width, starts, mask in _instructions(access, workgroup):
        for wanted in _bytes_of_groups(starts, mask, width, kernel.subgroup_size):
            wanted_bytes += np.unique(wanted).size
            sectors += np.unique(wanted // SECTOR_BYTES).size
    return Coalescing(wanted_bytes, sectors * SECTOR_BYTES)


def _is_known(access: Access, workgroup: int) -> bool:
    is_hidden = access.op.known_as.startswith(_HIDDEN_LAYOUT)
    return not is_hidden and bool(access.mask[:, workgroup].any())


def _instructions(access: Access, workgroup: int) -> Iterator[tuple[int, Array, Array]]:
    """Yield each run of elements that one instruction moves: its bytes, and each thread's address
    and mask.
    """
    addresses, mask = access.addresses[:, workgroup], access.mask[:, workgroup]
    size, first = access.values.itemsize, 0
    follows = (np.diff(addresses, axis=0) == size).all(axis=1)
    for end in range(1, len(addresses) + 1):
        width = (end - first) * size
        if end == len(addresses) or width >= MAX_INSTRUCTION_BYTES or not follows[end - 1]:
            yield width, addresses[first], np.logical_or.reduce(mask[first:end])
            first = end


def _bytes_of_groups(starts: Array, mask: Array, width: int, threads: int) -> Iterator[Array]:
    for first in range(0, len(starts), threads):
        group = slice(first, first + threads)
        if mask[group].any():
            yield starts[group][mask[group], None] + np.arange(width)
