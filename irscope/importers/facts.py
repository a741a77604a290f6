"""What the readers yield and the rules read. No rule needs to know how any of it was spelt.

Lines count from 0, within a snapshot. None is what the text does not tell.
"""

from __future__ import annotations

from typing import Literal, NamedTuple

from msgspec import Struct

from irscope.capture.records import Snapshot
from irscope.importers.resource_usage import ResourceUsage
from irscope.ir.types import Scalar, Shaped
from irscope.support.origin import Origins
from irscope.vm.debug_info import LocalBuffer


class LocalAllocation(Struct, frozen=True):
    """One op that takes shared memory or stack."""

    buffer: LocalBuffer
    type: Shaped | None
    text: str
    line: int
    in_loop: bool
    sized_by: tuple[str, ...]
    """The ops that give its dynamic dimensions."""
    largest: Shaped | None
    """The largest static type that it can have."""

    @property
    def is_dynamic(self) -> bool:
        return self.type is not None and not self.type.is_static


class Kernel(Struct, frozen=True):
    """A kernel for one target, as it was last seen with its buffers."""

    usage: ResourceUsage
    """With the limits of its own target."""
    allocations: tuple[LocalAllocation, ...]
    snapshot: Snapshot
    is_lowered: bool
    """A later snapshot has it in LLVM's dialect or in SPIR-V, so its compiler accepted it."""


class Tile(NamedTuple):
    text: str
    reduction: int | None
    """The size along a contraction's K."""


class ConstantUse(NamedTuple):
    op: str
    text: str
    origins: Origins
    is_signed: bool


class Narrowing(Struct, frozen=True):
    """A constant that a pass gave a narrower type, which cannot hold it."""

    wide: int | float
    narrow: int | float
    type: Scalar
    """The wide one."""
    text_before: str
    text_after: str
    uses: tuple[ConstantUse, ...]
    origins: Origins
    made_by: Snapshot | None
    snapshot: Snapshot
    """The first that shows the narrow constant."""
    line: int


class Join(Struct, frozen=True):
    """A join of fences or of timepoints, or a wait for them."""

    op: str
    is_wait: bool
    line: int
    fences: tuple[str, ...]


class ParameterDeclaration(NamedTuple):
    """The type that a program wants of a parameter."""

    type: Shaped
    origins: Origins


class ExceededLimit(NamedTuple):
    """A compiler's own report that a kernel takes too much."""

    space: Literal["shared", "stack"]
    limit: int | None
    kernel: str | None
    required: int | None = None


class RuntimeStatus(NamedTuple):
    """The error that a runtime printed as a program failed."""

    code: str
    message: str
    fences: tuple[int, int] | None
    """If it refused a join for its width: that width, and the limit."""
