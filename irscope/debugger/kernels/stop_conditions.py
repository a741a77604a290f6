"""Whether a workgroup has reached a breakpoint or tripped a watchpoint."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

import numpy as np
from msgspec.structs import replace

from irscope.debugger.breakpoints import BARRIER, Breakpoint
from irscope.debugger.expressions.evaluate import Value, evaluate, is_true, scalar, single
from irscope.debugger.expressions.regions import Region
from irscope.debugger.kernels.state import spans
from irscope.debugger.kernels.workgroup import WorkgroupRun
from irscope.debugger.program_state import ProgramState
from irscope.debugger.stops import Hit
from irscope.emulator import Kernel
from irscope.emulator.control import BARRIERS
from irscope.emulator.kernel import is_access
from irscope.ir.core import Op
from irscope.support.errors import UsageError
from irscope.support.text import count


def ops_at(point: Breakpoint, kernel: Kernel) -> set[Op]:
    def covers(op: Op) -> bool:
        if point.kind == "ir":
            return kernel.lines[op] == int(point.position)
        if point.kind != "name":
            return point.covers_line(op.origins)
        if point.pattern == BARRIER:
            return op.known_as in BARRIERS
        return (
            is_access(op) if point.pattern == "access" else fnmatchcase(op.known_as, point.pattern)
        )

    return {op for op in kernel.function.walk() if op is not kernel.function and covers(op)}


class KernelConditions:
    """Ask for the `hits` after each op, since some are told by what that op changed."""

    def __init__(self, points: Sequence[Breakpoint], run: WorkgroupRun, host: ProgramState) -> None:
        self._run, self._state = run, replace(host, scope=run)
        self._places = [(each, ops_at(each, run.kernel)) for each in points if each.kind != "watch"]
        self._watches = [each for each in points if each.kind == "watch"]
        self._seen = {each.number: self._watched(each) for each in self._watches}
        self._previous, self._write_count = run.op, run.write_count

    def hits(self) -> tuple[Hit, ...]:
        found = [*self._reached(), *self._tripped()]
        self._previous, self._write_count = self._run.op, self._run.write_count
        hits = []
        for point, detail in found:
            try:
                if self._holds(point):
                    hits.append(Hit(point.number, detail))
            except UsageError as error:
                hits.append(Hit(point.number, f"its condition failed: {error.message}"))
        return tuple(hits)

    def _reached(self) -> Iterator[tuple[Breakpoint, str]]:
        for point, ops in self._places:
            # A source line has many ops, and stops once each time that it is entered.
            if self._run.op in ops and not (point.kind == "line" and self._previous in ops):
                yield point, ""

    def _tripped(self) -> Iterator[tuple[Breakpoint, str]]:
        for point in self._watches:
            if isinstance(point.watched, Region):
                if self._run.write_count != self._write_count:
                    yield from self._written(point, point.watched)
                continue
            old, new = self._seen[point.number], self._watched(point)
            self._seen[point.number] = new
            # Their spellings are compared, so that a NaN equals itself.
            if new is not None and repr(old) != repr(new):
                yield point, _change(old, new)

    def _written(self, point: Breakpoint, region: Region) -> Iterator[tuple[Breakpoint, str]]:
        marks = self._run.marks(region).reshape(-1)
        marks = marks[(marks["place"] == self._run.place - 1) & (marks["line"] > 0)]
        if marks.size:
            old, new = self._seen[point.number], self._watched(point)
            self._seen[point.number] = new
            what = _change(old, new) if region.count == 1 else count(marks.size, "element")
            noun = "threads" if np.ptp(marks["thread"]) else "thread"
            writers = f"{noun} {spans(marks['thread'])} at IR line {marks['line'][0]}"
            yield point, f"{what}, written by {writers}"

    def _watched(self, point: Breakpoint) -> Value | bytes:
        """Return what a watchpoint sees, which of a tensor is its bytes."""
        assert point.watched is not None
        try:
            if isinstance(point.watched, Region):
                value = single(self._run.with_data(point.watched), self._state)
            else:
                value = scalar(point.watched, self._state)
            return value.load(self._state.read).tobytes() if isinstance(value, Region) else value
        except UsageError:
            return None

    def _holds(self, point: Breakpoint) -> bool:
        """Return whether the condition is true; one of each thread, whether in any active one."""
        if point.condition is None:
            return True
        value = evaluate(point.condition, self._state)
        is_by_thread = isinstance(value, Region) and value.shape == self._run.mask.shape
        if isinstance(value, Region) and is_by_thread and self._run.thread is None:
            return bool(value.load(self._state.read)[self._run.mask].any())
        return is_true(single(value, self._state))


def _change(old: Value | bytes, new: Value | bytes) -> str:
    if isinstance(new, bytes):
        return "it has changed"
    was, now = (f"{each:.6g}" if isinstance(each, float) else str(each) for each in (old, new))
    return f"it is now {now}" if old is None else f"{was} -> {now}"
