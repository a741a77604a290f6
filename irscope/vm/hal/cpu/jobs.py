"""Commands laid out in memory, so that native code can run them all without coming back."""

import struct
from array import array
from collections.abc import Sequence

from irscope.vm.hal.cpu.loader import Kernel
from irscope.vm.hal.cpu.progress import NAME_BYTES
from irscope.vm.hal.device import Range
from irscope.vm.status import Status, Trap

SLICE_BYTES = 1 << 18
"""How much of a fill or a copy each workgroup does."""

_HEAD = "<IIHHIIHBB3Q7Q"
"""`%Job` of pool.ll. Then come the bindings' addresses and lengths, the constants and the name."""
_HEAD_BYTES = struct.calcsize(_HEAD)
_WORD = array("Q", [0])


class Job:
    """One launch of a kernel, which may be the pool's own for a fill or a copy."""

    __slots__ = ("_kept", "address", "is_dispatch", "name", "scratch_bytes")

    def __init__(
        self,
        kernel: Kernel,
        grid: tuple[int, int, int],
        constants: Sequence[int],
        ranges: Sequence[Range],
        name: str,
        *,
        threads: int,
        is_dispatch: bool,
    ) -> None:
        (x, y, z), count, label = grid, len(ranges), name.encode(errors="replace")[: NAME_BYTES - 1]
        if z > 0xFFFF or count > 0xFF or x * y * z >> 63:
            message = f"{name} has a grid of {x}x{y}x{z} and {count} bindings"
            raise Trap(Status.OUT_OF_RANGE, f"{message}, which is more than a CPU can launch")
        self.name, self.is_dispatch, self.scratch_bytes = name, is_dispatch, kernel.scratch_bytes
        layout = f"{_HEAD}{2 * count}Q{len(constants)}I{len(label) + 1}s"
        memory = _WORD * (struct.calcsize(layout) // 8 + 1)
        self._kept = (memory, kernel, ranges)
        self.address = memory.buffer_info()[0]
        addresses_at = self.address + _HEAD_BYTES
        constants_at = addresses_at + 16 * count
        struct.pack_into(
            *(layout, memory, 0, 1, 1, 1, len(constants), x, y, z, threads, count),
            *(constants_at, addresses_at, addresses_at + 8 * count),
            *(kernel.address, kernel.environment, x * y * z, kernel.scratch_bytes),
            *(constants_at + 4 * len(constants), len(label) + 1, is_dispatch),
            *[block.address + offset for block, offset, _ in ranges],
            *[length for _, _, length in ranges],
            *constants,
            label,
        )


class Jobs:
    """A list of jobs, which run one after another."""

    def __init__(self, jobs: Sequence[Job]) -> None:
        self.each = jobs
        self.scratch_bytes = max([job.scratch_bytes for job in jobs], default=0)
        self._addresses = array("Q", [job.address for job in jobs])
        self.address = self._addresses.buffer_info()[0]
