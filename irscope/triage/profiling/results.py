"""What a profile holds. These are plain records, so they pass from one process to another."""

from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import median, quantiles
from typing import Literal

from msgspec import Struct

from irscope.importers.resource_usage import ResourceUsage
from irscope.support.origin import Origin, Origins

Samples = tuple[float, ...]
"""Seconds, with one for each round of calls."""

Basis = Literal["measured", "recorded", "estimated"]
"""`recorded` times were read from a file, and `estimated` ones are the roofline's lower bounds."""


class Work(Struct, frozen=True):
    """What a launch must do, going by its IR. FLOPs are by element type; a multiply-add is two."""

    contraction_flops: dict[str, int] = {}
    """Those of matmuls and convolutions, by the type of their operands."""
    other_flops: dict[str, int] = {}
    read_bytes: int = 0
    written_bytes: int = 0

    @property
    def flops_by_type(self) -> dict[str, int]:
        return _added([self.contraction_flops, self.other_flops])

    @property
    def flops(self) -> int:
        return sum(self.contraction_flops.values()) + sum(self.other_flops.values())

    @property
    def bytes(self) -> int:
        return self.read_bytes + self.written_bytes

    @staticmethod
    def total(parts: "Sequence[Work | None]") -> "Work | None":
        """Return the sum, which is unknown if any part is."""
        known = [each for each in parts if each]
        if len(known) < len(parts):
            return None
        return Work(
            _added(each.contraction_flops for each in known),
            _added(each.other_flops for each in known),
            sum(each.read_bytes for each in known),
            sum(each.written_bytes for each in known),
        )


class CachePeak(Struct, frozen=True):
    name: str
    bytes: int
    """What it holds for all threads together."""
    bytes_per_second: float


class Peaks(Struct, frozen=True):
    """The most that a device does in a second."""

    flops_per_second: float
    """In `f32`, without matrix units."""
    bytes_per_second: float
    """To and from the `memory`."""
    contraction_flops_per_second: dict[str, float] = {}
    """For each type whose matmuls have a peak of their own."""
    launch_seconds: float = 0.0
    """What a kernel that does next to nothing takes."""
    data_sheet: str | None = None
    """The product whose published figures these are. None if they were measured."""
    was_busy: bool = False
    """Other processes shared the CPU while they were measured, so they may be too low."""
    memory: str = "main memory"
    """Or the cache, such as `L2`, that holds all the bytes of a round."""
    caches: tuple[CachePeak, ...] = ()
    """Those of a CPU, the nearest first."""


class TimedLaunch(Struct, frozen=True):
    """One launch, which every round of calls makes again."""

    index: int
    """Its number among the dispatches of a run, as `report dispatches` has it."""
    name: str
    samples: Samples
    """Empty if its time is not known."""
    call: int = 1
    origins: Origins = ()
    workgroup_count: tuple[int, int, int] | None = None
    work: Work | None = None
    start: float | None = None
    """Seconds from the start of a typical round, where that is known."""

    @property
    def seconds(self) -> float | None:
        return typical(self.samples)


class Profile(Struct, frozen=True, kw_only=True):
    """The times of one build. A round is all the calls that were asked for, made once."""

    title: str
    """`@main`, `3 calls`, or the name of a file that does not tell."""
    device: str
    target: str | None = None
    basis: Basis
    launches: tuple[TimedLaunch, ...]
    totals: Samples
    """The time of each whole round; only that of its kernels where the host's is not known."""
    transfers: Samples = ()
    """Copies to and from the device, and its fills and copies."""
    host: Samples = ()
    """The rest of each round, which is spent in irscope's VM and in launching."""
    initializer_seconds: float | None = None
    peaks: Peaks | None = None
    usages: dict[str, ResourceUsage] = {}
    """For each kernel, with its schedule if our compiler made it."""
    parallel_workgroups: int | None = None
    """How many it takes to give each thread of a CPU, or each multiprocessor, one."""
    scalar_kernels: frozenset[str] = frozenset()
    """Those of a CPU whose machine code does its arithmetic on single numbers."""
    op_names: dict[Origin, str] = {}
    """The name of the first op of each launch, where the source is at hand."""
    caveats: tuple[str, ...] = ()


def typical(samples: Sequence[float]) -> float | None:
    return median(samples) if samples else None


def spread(samples: Sequence[float]) -> float | None:
    """Return half the distance between the quartiles, which a few slow rounds do not move."""
    if len(samples) < 2:
        return None
    low, _, high = quantiles(samples, method="inclusive")
    return (high - low) / 2


def summed(launches: Iterable[TimedLaunch]) -> Samples:
    """Return what the launches took together in each round."""
    return tuple(map(sum, zip(*(each.samples for each in launches))))


def _added(counts: Iterable[dict[str, int]]) -> dict[str, int]:
    total = Counter[str]()
    for each in counts:
        total.update(each)
    return dict(total)
