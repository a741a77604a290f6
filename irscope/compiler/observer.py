"""What the compiler tells whoever is watching it."""

from collections.abc import Callable, Sequence
from typing import Protocol

from msgspec import Struct

from irscope.support.origin import Origins
from irscope.vm.debug_info import KernelInfo


class Snapshot(Struct, frozen=True):
    """The IR after one pass. The first, `parse`, is the input as it was read."""

    name: str
    phase: str
    seconds: float
    changed: bool
    op_count: int
    text: str | None
    """None when the pass changed nothing. Weights are named, not printed."""
    line_origins: Sequence[Origins]
    """For each line of `text`, the origins of the op that starts on it."""
    failed: bool = False
    """The pass raised the error that the compile ends with; `text` is what it left."""


class Remark(Struct, frozen=True):
    """Something that a pass did as it was told, but that a finding should explain."""

    rule: str
    message: str
    origins: Origins
    pass_name: str
    has_signed_use: bool = False


class CompileObserver(Protocol):
    """Each call is made on the compiling thread, so an observer pauses it by not returning."""

    def pass_started(self, name: str, render: Callable[[], str]) -> None:
        """`render` prints the IR as it is; call it only from here or from `rewrote`."""

    def kernel_started(self, name: str) -> None:
        """The current pass turns to one kernel, or with an empty name, to no one in particular."""

    def rewrote(self, pattern: str, origins: Origins) -> None:
        """A named pattern of the current pass has just changed the IR."""

    def pass_finished(self, snapshot: Snapshot) -> None: ...

    def remarked(self, remark: Remark) -> None: ...

    def kernel_measured(self, kernel: KernelInfo) -> None:
        """A kernel's resource usage, sent before it is checked against the target's limits."""
