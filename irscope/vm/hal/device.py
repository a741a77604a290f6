"""What a device must do: hold memory, load kernels, and run commands in the order given.

Everything else is shared: fences, the order of submissions, recording, binding tables, range
checks and deadlocks. A device sees only work that is ready and whose ranges lie within their
memory. It reports a failure as a `Trap`, with the rule `kernel-fault` if a kernel or the driver
failed and `allocation-over-limit` if memory ran out.
"""

from collections.abc import Sequence
from importlib import import_module
from typing import Any, NamedTuple, Protocol, runtime_checkable

from msgspec import Struct

from irscope.targets import Target
from irscope.vm.debug_info import Site

Memory = Any
"""One allocation, in whatever form its device likes. Hashable; equal only if interchangeable."""

Kernel = Any
"""One loaded kernel, in whatever form its device likes."""


class Range(NamedTuple):
    memory: Memory
    offset: int
    length: int


class Dispatch(NamedTuple):
    kernel: Kernel
    grid: tuple[int, int, int]
    """No count is zero."""
    constants: tuple[int, ...]
    """Unsigned 32-bit words."""
    bindings: tuple[Range, ...]
    """One may be empty."""
    name: str
    site: Site | None = None
    """The call that recorded it, which only a profile looks at."""


class Fill(NamedTuple):
    target: Range
    pattern: bytes
    """1, 2, 4 or 8 bytes. The range is not empty, and is aligned only to their number."""


class Copy(NamedTuple):
    source: Range
    target: Range


class Update(NamedTuple):
    data: bytes
    target: Range


class Barrier(NamedTuple):
    """The commands after this see what those before it wrote. Others may overlap."""


Command = Dispatch | Fill | Copy | Update | Barrier


class Batch(Struct, eq=False, weakref=True):
    """The commands of one submission.

    A reusable command buffer comes as the same object for as long as its binding table names
    equal memory, so a device that pools its memory can keep its own form of it in `prepared`.
    """

    commands: Sequence[Command]
    prepared: Any = None


class Device(Protocol):
    name: str
    """Its name, as `--device` spells it."""
    target: Target
    """Its features and limits."""

    def accepts_id(self, pattern: str) -> bool:
        """Return whether it answers to a `hal.device.id` glob, such as `local*`, `cuda` or
        `vulkan`.
        """

    def accepts_format(self, format: str) -> bool:
        """Return whether it can load executables of this format."""

    def query(self, category: str, key: str) -> int | None:
        """Answer any other `hal.device.query.i64`; None if the key is unknown."""

    def allocate(self, size: int) -> Memory:
        """Allocate memory. `size` may be zero, and is within the target's largest allocation."""

    def import_bytes(self, data: memoryview) -> Memory | None:
        """Use read-only host memory in place, or return None to have it uploaded."""

    def free(self, memory: Memory) -> None:
        """Free memory, which submitted work may still be using."""

    def read(self, source: Range) -> bytes | bytearray | memoryview:
        """Return the bytes after all submitted work.

        A bytearray is the caller's; a view need not last.
        """

    def write(self, target: Range, data: memoryview) -> None:
        """Write `data` after all submitted work and before any later.

        It is not used after this returns.
        """

    def load(self, format: str, data: memoryview, constants: bytes) -> Sequence[Kernel]:
        """Load an executable, and return its kernels in the order of its exports."""

    def submit(self, batch: Batch) -> int:
        """Start commands after all earlier work. Returns a rising ticket for `wait`."""

    def wait(self, ticket: int) -> None:
        """Return when that submission, and so all before it, has finished."""

    def run_timed(self, dispatch: Dispatch) -> float | None:
        """Run one dispatch after all earlier work, wait for it, and return its own seconds."""

    def close(self) -> None:
        """Wait for all work and release everything, memory that was not freed included."""


@runtime_checkable
class TimesMany(Protocol):
    """A device on which a recorded run need not come back to Python for each dispatch."""

    def run_all_timed(self, commands: Sequence[Command], seconds: list[float]) -> None:
        """Run commands and wait, appending the time of each dispatch that finishes.

        It returns just before a dispatch if `progress().is_cut_short` is set meanwhile.
        """


@runtime_checkable
class TimesCommands(Protocol):
    """A device that can be profiled. Each method runs a batch after all earlier work, and waits."""

    def time_commands(self, batch: Batch) -> list[float]:
        """Return the seconds of each command that is no barrier; none if there is no clock."""

    def time_batch(self, batch: Batch) -> float | None:
        """Return the seconds of all together, when they run just as `submit` runs them."""


DEVICE_NAMES = ("cpu", "cuda", "vulkan", "sim", "emulate")


def open_device(spelling: str, target: Target | None = None) -> Device:
    """Open a device that needs no kernel's IR, and only now import its driver.

    Each package has `open_device(index, target)`: `index` is the N of `cuda://N`, or None for the
    best one; `target` is what the user asked for, if anything.
    """
    name, _, path = spelling.partition("://")
    package = import_module(f"irscope.vm.hal.{name}")
    device: Device = package.open_device(int(path) if path else None, target)
    return device
