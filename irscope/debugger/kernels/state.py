"""What a workgroup is about to do, as records that stay true when it moves on."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
from msgspec import Struct

from irscope.debugger.tensors import Array
from irscope.support.origin import Origins
from irscope.support.text import count, some

if TYPE_CHECKING:
    from irscope.emulator import KernelIr
    from irscope.emulator.costs import BankUse, Coalescing

Activity = Literal["idle", "active", "reading", "writing", "outside"]
"""`outside` is an access beyond its buffer."""


class AccessCost(NamedTuple):
    """One op's access to one buffer, by the whole workgroup."""

    buffer: str
    kind: str
    threads: int
    bytes_each: int
    banks: "BankUse | None"
    coalescing: "Coalescing | None"

    @property
    def estimate(self) -> str:
        if banks := self.banks:
            passes = f"{banks.passes} passes instead of {banks.ideal_passes}"
            return (
                f"{banks.ways}-way bank conflict, {passes}"
                if banks.conflicts
                else "no bank conflict"
            )
        if used := self.coalescing:
            moved = f"{used.moved_bytes:,} bytes moved for {used.wanted_bytes:,}"
            return f"{used.efficiency:.0%} coalesced, {moved}"
        return ""

    @property
    def is_wasteful(self) -> bool:
        if self.coalescing:
            return self.coalescing.efficiency < 1
        return bool(self.banks and self.banks.conflicts)

    def __str__(self) -> str:
        verb = "updates" if self.kind == "atomic" else f"{self.kind}s"
        threads = count(self.threads, "thread")
        return f"{verb} {self.buffer}: {threads} x {count(self.bytes_each, 'byte')}"


class LocalBuffer(NamedTuple):
    """Shared memory, or one thread's stack buffer. The arrays have its shape."""

    name: str
    type: str
    line: int
    """Where the IR makes it."""
    bytes: int
    values: Array
    is_written: Array
    is_touched: Array
    """By the op that is about to run."""
    is_own: Array
    """Touched by the chosen thread."""
    kind: str | None
    """That of the access."""


class Write(NamedTuple):
    """The elements that one run of one op wrote, and that nothing has written since."""

    place: int
    line: int
    threads: Array
    """The writer of each."""


class KernelState(Struct, frozen=True, eq=False):
    ir: "KernelIr"
    workgroup: tuple[int, int, int]
    grid: tuple[int, int, int]
    is_made_up: bool
    place: int
    """How many ops have run."""
    line: int | None
    """That of the op which is about to run; None at the end."""
    thread: int | None
    activities: Sequence[Activity]
    """Of each thread."""
    operands: Sequence[tuple[str, str]]
    """Each name, with its value in brief."""
    buffers: Sequence[LocalBuffer]
    costs: Callable[[int], Sequence[AccessCost]]
    """Gives the accesses of a line: those that it is about to make, or else its latest."""

    @property
    def origins(self) -> Origins:
        known = self.ir.origins
        return known[self.line - 1] if self.line and self.line <= len(known) else ()

    @property
    def active_threads(self) -> int:
        return sum(activity != "idle" for activity in self.activities)


def spans(numbers: Sequence[int] | Array) -> str:
    """Return numbers as `0-31, 64`."""
    ordered = np.unique(numbers)
    runs = np.split(ordered, np.flatnonzero(np.diff(ordered) > 1) + 1)
    return some([f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs], 8)
