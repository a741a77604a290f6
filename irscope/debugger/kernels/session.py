"""A cursor in one workgroup of a kernel. It moves as a `Session` does, an op at a time."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from msgspec.structs import replace

from irscope.capture.records import Hazard
from irscope.debugger.breakpoints import BARRIER, Breakpoint
from irscope.debugger.kernels.inputs import Inputs
from irscope.debugger.kernels.observing import state_of
from irscope.debugger.kernels.state import KernelState
from irscope.debugger.kernels.stop_conditions import KernelConditions, ops_at
from irscope.debugger.kernels.workgroup import WorkgroupRun
from irscope.debugger.stops import Hit, Reason, Stop
from irscope.emulator import Fault, Kernel, OutOfSteps, UnevaluableError
from irscope.emulator.kernel import Triple
from irscope.ir.core import Op
from irscope.support.errors import UsageError
from irscope.triage.kernels import hazards

if TYPE_CHECKING:
    from irscope.debugger.session import Session

Goal = Callable[[WorkgroupRun], bool]


def _nowhere(run: WorkgroupRun) -> bool:
    return False


class KernelSession:
    """Runs are deterministic, so going back is running again from the first op.

    It shares its host's breakpoints and interrupt, and leaves the host's program as it is.
    """

    def __init__(self, host: "Session", kernel: Kernel, inputs: Inputs, workgroup: Triple) -> None:
        grid = inputs.launch.grid
        if not all(0 <= at < size for at, size in zip(workgroup, grid)):
            wanted, sizes = ",".join(map(str, workgroup)), "x".join(map(str, grid))
            raise UsageError(f"there is no workgroup {wanted} in a grid of {sizes}")
        self._host, self.kernel, self.inputs = host, kernel, inputs
        self.run = WorkgroupRun(kernel, inputs, workgroup, 0 if kernel.threads == 1 else None)
        self.stop = self._stop("arrived")
        self._state: tuple[tuple[int, int | None], KernelState] | None = None

    @property
    def name(self) -> str:
        return self.kernel.ir.name

    def state(self) -> KernelState:
        where = self.run.place, self.run.thread
        if self._state is None or self._state[0] != where:
            self._state = where, state_of(self.run)
        return self._state[1]

    def choose_thread(self, thread: int | None) -> None:
        """Have values be those of one thread, or with None those of all."""
        if thread is not None and not 0 <= thread < self.kernel.threads:
            raise UsageError(
                f"there is no thread {thread}; they are 0 to {self.kernel.threads - 1}"
            )
        self.run.thread = thread

    def covers(self, point: Breakpoint) -> bool:
        return bool(ops_at(point, self.kernel))

    def step(self, count: int = 1) -> Stop:
        place = self.run.place + count
        return self._forwards(lambda run: run.place >= place)

    def next(self) -> Stop:
        """Go to the next op further down, over any loop or branch that begins or repeats here."""
        lines, here = self.kernel.lines, self.run.op
        last = max(lines[op] for op in (here, *here.walk())) if here else 0
        return self._forwards(lambda run: run.op is None or lines[run.op] > last)

    def resume(self) -> Stop:
        return self._forwards(_nowhere)

    def reverse_step(self, count: int = 1) -> Stop:
        place = self.run.place - count
        return self._go_to(max(place, 0), "arrived" if place >= 0 else "beginning")

    def reverse_next(self) -> Stop:
        """Go to the latest op further up, over any loop or branch that ended before this one."""
        lines, here = self.kernel.lines, self.run.op
        if here is None:
            return self.reverse_step()
        around = set(here.ancestors())

        def is_above(op: Op | None) -> bool:
            return op is not None and lines[op] < lines[here] and around.issuperset(op.ancestors())

        return self._backwards(lambda run: is_above(run.op))

    def reverse_continue(self) -> Stop:
        return self._backwards(_nowhere)

    def goto(self, place: int) -> Stop:
        """Go to where so many ops have run, passing over breakpoints."""
        if place < 0:
            raise UsageError("ops count from 0")
        return self._go_to(place, "arrived")

    def goto_hazard(self, kind: str | None = None) -> Hazard:
        """Go to the op and the thread of this workgroup's first race or other fault."""
        search = hazards.HazardSearch(self.kernel, self.inputs.fresh()[0], [self.run.workgroup])
        verdict = "this workgroup has no hazard"
        with self._host.motion():
            try:
                search.run(lambda: self._host.is_interrupted)
            except OutOfSteps:
                verdict = f"there is no hazard in the first {hazards.MAX_OPS:,} ops"
            except (UnevaluableError, Fault) as error:
                verdict = f"there was no hazard until the search stopped: {error.message}"
        found = [each for each in search.hazards.values() if kind in (None, each.kind)]
        if not found:
            raise UsageError(
                verdict.replace("hazard", f"hazard of kind {kind}") if kind else verdict
            )
        hazard = found[-1]  # An error ends the search, so it comes after any warning.
        self.choose_thread(hazard.ops[0 if hazard.kind == "divergent" else -1].thread)
        self.goto(search.places[hazard.kind])
        return hazard

    def _restarted(self) -> WorkgroupRun:
        return WorkgroupRun(self.kernel, self.inputs, self.run.workgroup, self.run.thread)

    def _conditions(self, run: WorkgroupRun) -> KernelConditions:
        points = [
            point
            for point in self._host.breakpoints
            if point.enabled and (point.kernel == self.name or point.place == BARRIER)
        ]
        return KernelConditions(points, run, self._host.state())

    def _stop(self, reason: Reason, hits: tuple[Hit, ...] = ()) -> Stop:
        if self.run.error:
            reason = "failed"
        elif self.run.op is None and not hits:
            reason = "finished"
        self.stop = Stop(reason, replace(self._host.position, place=self.run.place), hits)
        return self.stop

    def _stopping(self, hits: tuple[Hit, ...]) -> tuple[Hit, ...]:
        """Count the hits, and return those that are to stop the kernel."""
        points, on_hit = self._host.breakpoints, self._host.on_hit
        return tuple(hit for hit in hits if points.count_hit(points[hit.breakpoint], hit, on_hit))

    def _forwards(self, goal: Goal) -> Stop:
        run, conditions = self.run, self._conditions(self.run)
        with self._host.motion():
            while not run.has_ended and not self._host.is_interrupted:
                run.advance()
                if not run.error and (hits := self._stopping(conditions.hits())):
                    return self._stop("breakpoint", hits)
                if goal(run):
                    return self._stop("arrived")
        return self._stop("interrupted")

    def _backwards(self, goal: Goal) -> Stop:
        """Note each earlier place that could be the stop, and try them from the latest."""
        run = self._restarted()
        conditions = self._conditions(run)
        candidates = [(0, tuple[Hit, ...](), goal(run))]
        with self._host.motion():
            while run.place + 1 < self.run.place:
                if self._host.is_interrupted:
                    return self._stop("interrupted")
                run.advance()
                if (hits := conditions.hits()) or goal(run):
                    candidates.append((run.place, hits, goal(run)))
        for place, hits, is_goal in reversed(candidates):
            if self._go_to(place, "arrived").reason == "interrupted":
                return self.stop
            if kept := self._stopping(hits):
                return self._stop("breakpoint", kept)
            if is_goal:
                return self.stop
        return self._stop("beginning")

    def _go_to(self, place: int, reason: Reason) -> Stop:
        """If it is interrupted on the way back, the cursor stays where it was."""
        is_behind = place < self.run.place
        run = self._restarted() if is_behind else self.run
        with self._host.motion():
            while run.place < place and not run.has_ended:
                if self._host.is_interrupted:
                    return self._stop("interrupted")
                run.advance()
        self.run = run
        return self._stop(reason)
