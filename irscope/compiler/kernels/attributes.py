"""Schedules: decisions about a kernel or one of its fused ops, kept as attributes that print."""

from __future__ import annotations

import json
import re
from typing import ClassVar, TypeVar

import msgspec
from msgspec import Struct, field
from msgspec.structs import fields

from irscope.ir.attributes import DialectAttribute
from irscope.ir.core import Op
from irscope.ir.rewriter import Rewriter

S = TypeVar("S", bound="Schedule")

_KEY = "schedule"
_FIELD = re.compile(r"(\w+) = (\[[^]]*\]|[^,]+)")


class Schedule(Struct, frozen=True, forbid_unknown_fields=True):
    """A schedule's fields are numbers, flags and tuples of numbers. Defaults are not printed.

    A field with a `name` is printed under that name, which stored IR has.
    """

    kind: ClassVar[str]

    def __str__(self) -> str:
        shown = (each for each in fields(self) if getattr(self, each.name) != each.default)
        return ", ".join(f"{f.encode_name} = {json.dumps(getattr(self, f.name))}" for f in shown)

    def fitting_tile(self) -> tuple[int, ...]:
        """Return a tile that the user can force instead, if this takes too much shared memory."""
        return ()

    def attach(self, op: Op, rw: Rewriter) -> None:
        op.attributes[_KEY] = DialectAttribute(f"irscope.{self.kind}", str(self) or None)
        rw.changed([op])

    @classmethod
    def of(cls: type[S], op: Op) -> S | None:
        """Return the op's schedule, if it has one of this kind."""
        attribute = op.attributes.get(_KEY)
        if attribute is None:
            return None
        try:
            given = {k: json.loads(v) for k, v in _FIELD.findall(attribute.parameters or "")}
            schedule = msgspec.convert(given, _KINDS[attribute.name])
        except (AttributeError, KeyError, ValueError):
            op.fail("has a schedule that cannot be read", hint="remove it, and one will be planned")
        return schedule if isinstance(schedule, cls) else None


class Tiled(Schedule, frozen=True):
    """Each thread runs the kernel's fused ops, one after another, on its own tile."""

    kind = "tiled"

    tile: tuple[int, ...] = ()
    """The tile's size in each shared loop. 0 is the whole loop."""
    slowest: int = 0
    """The loop that changes least often from one tile to the next."""
    threads: int = 1
    """The number of threads in a workgroup."""


class LoopSchedule(Schedule, frozen=True):
    """How one thread goes through the loops of one fused op."""

    kind = "nest"

    unroll: tuple[int, ...] = ()
    """For each loop, how many elements or vectors one iteration takes; 1 if left out."""
    vectorize: int = -1
    """The loop that vectors lie along."""
    lanes: int = 1
    pack: tuple[int, ...] = ()
    """The inputs that are first copied to the stack, in the order that they will be read."""
    block: int = 0
    """If set, the first reduction loop runs this far over the whole tile before it goes on."""
    peel: bool = False
    """A contraction takes what is left after its full tiles one vector at a time."""
    overlap: bool = False
    """The last vector of a row ends where the row does, and so repeats lanes in place of a mask."""
    prefetch: int = 0
    """It fetches packed weights from so far ahead: along the blocks if any, else the vectors."""
    column: bool = False
    """All the tiles of a column take turns at that fetching, where otherwise each does it all."""
    pairs: bool = False
    """Small integers are multiplied and added for both steps of a reduction unrolled by 2."""
    spread: int = -1
    """The loop whose unrolled rows lie as far apart as they can, so each is read as a stream.

    If it is a reduction, it runs outermost.
    """

    def step(self, loop: int) -> int:
        count = self.unroll[loop] if loop < len(self.unroll) else 1
        return count * self.lanes if loop == self.vectorize else count


class Blocked(Schedule, frozen=True):
    """A workgroup makes one tile of a contraction, from operands staged in shared memory."""

    kind = "blocked"

    tile: tuple[int, ...] = ()
    """M, N and K."""
    thread_tile: tuple[int, ...] = field(default=(), name="part")
    """The M and N that one thread keeps in registers. With `mma`, this is the warp tile."""
    mma: bool = False
    """Multiply on the matrix units."""
    warpgroups: bool = False
    """With `mma`: four warps share a warp tile, and its operands are swizzled, not padded."""
    split_k: int = field(default=1, name="slices")
    """K is split among this many sets of threads, whose accumulators are added at the end."""
    epilogue_iterations: int = field(default=1, name="rounds")
    """Without `mma`, the accumulators leave through shared memory in this many iterations."""
    unroll: int = 16
    """Without `mma`, the most steps of K that are written out in a row."""
    prefetch: bool = False
    """The next tile is loaded while this one is multiplied."""
    early: bool = False
    """Prefetches start a step sooner, which takes more registers and hides more latency."""
    pipeline_stages: int = field(default=1, name="copies")
    """How many tiles of each operand shared memory holds, so that loads overlap multiplies."""
    asynchronous: bool = False
    """Operands go to shared memory without passing through registers."""
    group_swizzle: int = field(default=1, name="band")
    """Workgroups go down this many tiles before they go across, to share operands in the cache."""
    registers: int = 0
    """If set, a thread has at most this many registers, which leaves room for another workgroup."""
    forced: bool = False
    would_fit: tuple[int, ...] = ()
    """If a forced tile takes too much shared memory, one that does not."""

    def fitting_tile(self) -> tuple[int, ...]:
        return self.would_fit


class ThreadGroups(Schedule, frozen=True):
    """A thread group takes each row (a point of the shared loops) through all the fused ops."""

    kind = "teams"

    threads: int = 1
    """The number of threads in a workgroup."""
    group_size: int = field(default=1, name="team")
    """The number of lanes in a thread group."""
    interleaved: bool = False
    """Neighbouring threads take neighbouring rows, and not neighbouring places in one row."""
    spilled: bool = False
    """What one fused op leaves for another lies in a transient, and not in shared memory."""
    tile: tuple[int, ...] = ()
    """The rows of a workgroup. By default it has one for each thread group, in order."""


class OnlineSoftmax(Schedule, frozen=True):
    """A workgroup takes some queries through all the keys, one tile of scores at a time."""

    kind = "online_softmax"

    tile: tuple[int, ...] = ()
    """The queries of a workgroup, and the keys of one step."""
    mma: bool = False
    """On a GPU, multiply on the matrix units."""


_KINDS = {f"irscope.{each.kind}": each for each in Schedule.__subclasses__()}
