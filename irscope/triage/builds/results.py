"""What two builds differ in. `ours` is the file's, and `theirs` or `other` is the other side's."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from msgspec import Struct

from irscope.ir.skeleton.diff import Diff, diff
from irscope.support.origin import Origins
from irscope.triage.profiling.results import Profile

MOST_OF_IT = 0.8
"""The share of the difference whose kernels are named."""


class Kernels(Struct, frozen=True):
    """One side of a pair. Where layers repeat it, all but the time and count are the first's."""

    names: tuple[str, ...]
    """The slowest first. Empty if this side does none of the pair's work in a kernel."""
    launches: int
    seconds: float
    origins: Origins
    dispatch: int | None
    workgroup_count: tuple[int, int, int] | None
    schedule: str | None = None
    """It is looked up only for a change."""


class KernelPair(Struct, frozen=True):
    """The kernels of each side that do the same part of the source."""

    ours: Kernels
    theirs: Kernels
    is_change: bool = False
    """Their times differ by more than the noise."""

    @property
    def difference(self) -> float:
        return self.ours.seconds - self.theirs.seconds

    @property
    def origins(self) -> Origins:
        return self.ours.origins or self.theirs.origins


class AlignedPass(Struct, frozen=True):
    """A pass of either side, or one of each, and the kernel's IR on each side after it."""

    name: str | None
    other_name: str | None
    """A name is None if that side's pass does not change the kernel here."""
    is_same: bool
    snapshot: int
    other_snapshot: int
    ir: Sequence[str]
    other_ir: Sequence[str]

    @property
    def diff(self) -> Diff:
        """From the other side's IR to ours."""
        return diff(self.other_ir, self.ir)


class Cause(Struct, frozen=True):
    """What the two compiles did to a pair of kernels."""

    pair: KernelPair
    passes: Sequence[AlignedPass] = ()
    why_no_passes: str | None = None

    @property
    def first_index(self) -> int | None:
        """The position of the pass since which the two sides' IR has differed, if it does."""
        agreed = max((at + 1 for at, each in enumerate(self.passes) if each.is_same), default=0)
        return agreed if agreed < len(self.passes) else None

    @property
    def first(self) -> AlignedPass | None:
        return None if self.first_index is None else self.passes[self.first_index]


class TensorChange(Struct, frozen=True):
    """The tensors of a source op, and of all others that changed in the same way."""

    phase: Literal["start-up", "call"]
    category: str
    name: str | None
    count: int
    bytes: int
    other_bytes: int
    """These two are of all `count` ops. Tensors that are not live together may share theirs."""
    types: tuple[str, ...]
    other_types: tuple[str, ...]
    origins: Origins


class MemoryChange(Struct, frozen=True):
    """Each pair is of the file and the other side."""

    start_up_peak_bytes: tuple[int, int]
    bytes_after_start_up: tuple[int, int]
    call_peak_bytes: tuple[int, int]
    """With what start-up left."""
    tensors: list[TensorChange]
    """The largest change first."""


class Builds(Struct, frozen=True, kw_only=True):
    labels: tuple[str, str]
    profile: Profile
    other_profile: Profile
    total_differs: bool | None
    """None if the noise is not known."""
    pairs: list[KernelPair]
    """The changes, and then the rest, each with the largest difference first."""
    memory: MemoryChange | None
    """None unless both sides have a run that was recorded."""
    caveats: list[str]
    cause: Cause | None = None
    captures: tuple[Path | None, Path | None] = (None, None)
    """Those that outlast the comparison, with every pass."""

    @property
    def changes(self) -> list[KernelPair]:
        return [each for each in self.pairs if each.is_change]

    def share(self, pair: KernelPair) -> float | None:
        """Return a pair's part in the difference of all kernels, if the totals differ."""
        whole = sum(each.difference for each in self.pairs)
        return pair.difference / whole if whole and self.total_differs is not False else None

    @property
    def chief_changes(self) -> list[KernelPair]:
        """The fewest changes that hold 80% of the difference; none if all of them hold less."""
        chief, held = list[KernelPair](), 0.0
        for pair in self.changes:
            if (share := self.share(pair) or 0) > 0:
                chief.append(pair)
                if (held := held + share) >= MOST_OF_IT:
                    return chief
        return []
