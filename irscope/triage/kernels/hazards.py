"""Races, divergent barriers and stray accesses in some workgroups of one launch."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from irscope.capture.records import Hazard, HazardKind, ThreadOp
from irscope.emulator import Access, Emulator, Kernel, Launch, Observer, UnevaluableError
from irscope.emulator.kernel import Triple, is_access
from irscope.ir.core import Op
from irscope.ir.dialects import cf, scf
from irscope.ir.elements import Array
from irscope.ir.types import MemRef
from irscope.triage.kernels.shadow import Conflicts, Shadow, Touch, line_of, thread_of

MAX_OPS = 100_000
"""The ops of one kernel that are examined. Later rounds of a loop seldom show anything new."""
MAX_TEXT_LENGTH = 160
_BRANCHES = cf.ConditionalBranch | cf.Switch | scf.If | scf.IndexSwitch | scf.For | scf.While
_COLLECTIVE = ("gpu.subgroup_mma", "nvgpu.ldmatrix", "ptx.wgmma")
"""A subgroup runs these as one, so none of its threads is early or late for them."""
_COUNTING_BARRIER = "rocdl.s.barrier"
"""It counts the waves that reach any barrier, so a kernel may skew them on purpose."""


class HazardSearch(Observer):
    """Runs the workgroups until their first error. Their threads run in step, so a missing barrier
    changes no value, and is found from who touched what between two barriers.
    """

    def __init__(self, kernel: Kernel, launch: Launch, workgroups: Sequence[Triple]) -> None:
        self.hazards: dict[HazardKind, Hazard] = {}
        """The first of each kind."""
        self.places: dict[HazardKind, int] = {}
        """How many ops had run before each."""
        self._kernel, self._workgroups = kernel, workgroups
        self._lines = kernel.ir.text.split("\n")
        self._ops = {line: op for op, line in kernel.lines.items()}
        self._collective = [line for op, line in kernel.lines.items() if _is_collective(op)]
        self._is_lockstep = _has_lockstep_subgroups(kernel)
        self._shadows: dict[str, Shadow] = {}
        self._parting: Op | None = None
        self._reached: set[Op] = set()
        self._emulator = Emulator(kernel, launch, workgroups, self, MAX_OPS)

    def run(self, is_interrupted: Callable[[], bool]) -> None:
        """Raise `UnevaluableError` or `Fault` if they cannot go on."""
        for op in self._emulator.steps():
            if self.has_error:
                return
            if isinstance(op, _BRANCHES) and self._are_together():
                self._parting = op
            if is_interrupted():
                raise UnevaluableError("the check was interrupted")

    @property
    def has_error(self) -> bool:
        return bool(self.hazards.keys() - {"subgroup-race"})

    def unreached(self) -> int:
        """Return how many ops that access shared memory no thread has run."""
        return sum(op not in self._reached for op in self._kernel.lines if _accesses_shared(op))

    def accessed(self, access: Access) -> None:
        self._reached.add(access.op)
        buffer, line = access.view.buffer, self._kernel.lines[access.op]
        if access.outside.any():
            _, workgroup, thread = place = tuple(np.argwhere(access.outside)[0])
            stray = self._thread_op(line, thread, access.kind != "read")
            self._note("outside", workgroup, [stray], access, access.addresses[place])
        if buffer.space != "shared":
            return
        shadow = self._shadows.get(buffer.name)
        if shadow is None or shadow.size != buffer.size:
            shadow = self._shadows[buffer.name] = Shadow(buffer.size, len(self._workgroups))
        touch = Touch.of(access, line)
        if touch.kind != "write" and not shadow.is_written[touch.cells].all():
            first = touch.only(~shadow.is_written[touch.cells])
            workgroup, byte = divmod(first.cells[0], buffer.size)
            reader = self._thread_op(line, thread_of(first.marks[0]), False)
            self._note("unwritten", workgroup, [reader], access, byte)
        for conflicts in shadow.take(access, touch):
            for kind, at in self._races(conflicts):
                self._note_race(kind, conflicts, at, access)

    def barrier(self, op: Op, mask: Array, orders_shared_memory: bool) -> None:
        is_whole = mask.all(axis=1)
        for workgroup in np.flatnonzero(mask.any(axis=1) & ~is_whole)[:1]:
            if op.known_as == _COUNTING_BARRIER:
                message = (
                    "its subgroups meet at different barriers, which the emulator cannot order"
                )
                raise UnevaluableError(message)
            ops = [self._thread_op(self._kernel.lines[op], mask[workgroup].argmax(), False)]
            if self._parting:
                line = self._kernel.lines[self._parting]
                ops.append(self._thread_op(line, mask[workgroup].argmin(), False))
            arrived = int(mask[workgroup].sum())
            hazard = Hazard("divergent", self._workgroups[workgroup], tuple(ops), arrived=arrived)
            self._keep(hazard)
        for shadow in self._shadows.values() if orders_shared_memory else ():
            shadow.order(np.flatnonzero(is_whole))

    def waited(self, op: Op, mask: Array, finished: Sequence[tuple[Access, Array]]) -> None:
        for access, lanes in finished:
            if shadow := self._shadows.get(access.view.buffer.name):
                shadow.finish(access, lanes)

    def _are_together(self) -> bool:
        mask = self._emulator.mask
        return bool((mask.all(axis=1) == mask.any(axis=1)).all())

    def _races(self, conflicts: Conflicts) -> Iterator[tuple[HazardKind, int]]:
        """Yield each kind of race among the conflicts, with the position of its first."""
        if conflicts.is_unfinished:
            yield "unawaited", 0
            return
        sides, size = (conflicts.earlier, conflicts.later.marks), self._kernel.ir.subgroup_size
        are_apart = thread_of(sides[0]) // size != thread_of(sides[1]) // size
        if are_apart.any():
            yield "race", int(are_apart.argmax())
        elif not self._is_lockstep:
            is_collective = np.isin([line_of(each) for each in sides], self._collective).any(axis=0)
            if not is_collective.all():
                yield "subgroup-race", int(is_collective.argmin())

    def _note_race(self, kind: HazardKind, conflicts: Conflicts, at: int, access: Access) -> None:
        later = conflicts.later
        sides = (conflicts.earlier[at], conflicts.earlier_kind), (later.marks[at], later.kind)
        ops = [
            self._thread_op(line_of(mark), thread_of(mark), way != "read") for mark, way in sides
        ]
        workgroup, byte = divmod(later.cells[at], access.view.buffer.size)
        self._note(kind, workgroup, ops, access, byte)

    def _note(
        self, kind: HazardKind, workgroup: int, ops: list[ThreadOp], access: Access, byte: int
    ) -> None:
        buffer, position = access.view.buffer, self._workgroups[workgroup]
        self._keep(Hazard(kind, position, tuple(ops), buffer.name, buffer.size, int(byte)))

    def _keep(self, hazard: Hazard) -> None:
        self.hazards.setdefault(hazard.kind, hazard)
        self.places.setdefault(hazard.kind, self._emulator.step_count - 1)

    def _thread_op(self, line: Array | int, thread: Array | int, writes: bool) -> ThreadOp:
        text = self._lines[line - 1].strip()[:MAX_TEXT_LENGTH]
        return ThreadOp(int(thread), writes, int(line), text, self._ops[int(line)].origins)


def _is_collective(op: Op) -> bool:
    return op.known_as.startswith(_COLLECTIVE)


def _has_lockstep_subgroups(kernel: Kernel) -> bool:
    """Return whether the kernel is AMD's, whose waves reach shared memory in program order."""
    is_amd = any(op.known_as.startswith(("amdgpu.", "rocdl.")) for op in kernel.lines)
    return is_amd or (kernel.ir.architecture or "").startswith("gfx")


def _accesses_shared(op: Op) -> bool:
    has_shared = any(isinstance(each.type, MemRef) and each.type.shared for each in op.operands)
    return has_shared and is_access(op)
