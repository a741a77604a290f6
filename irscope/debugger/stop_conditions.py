"""Deciding where to stop. The engine and the replay of a capture use the same conditions."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from irscope.capture.reader import Capture
from irscope.capture.records import Access, Dispatch, Submission
from irscope.capture.state import VmState
from irscope.debugger.breakpoints import Breakpoint
from irscope.debugger.expressions.evaluate import UnknownName, Value, is_true, scalar
from irscope.debugger.expressions.regions import Absent, Region
from irscope.debugger.program_state import ProgramState
from irscope.debugger.stops import Hit, Position, Stop
from irscope.support.errors import UsageError

NEVER = 1 << 63
_AT_DISPATCHES = frozenset(("line", "dispatch", "layer", "watch"))


class RunUntil(Struct, frozen=True):
    """How far to go. With nothing set, to the end."""

    breakpoints: tuple[Breakpoint, ...] = ()
    until: Position | None = None
    depth: int | None = None
    """Stop at the first step with no more frames than this."""
    compiler_unit: Literal["rewrite", "pass", "module"] | None = None
    """Stop after the next rewrite, before the next pass, or once there is a module."""


class StopConditions:
    """Decides whether to stop. It must be shown, in order, each position that it `wants`."""

    def __init__(self, until: RunUntil, capture: Capture, start: ProgramState | None) -> None:
        self.until = until
        self.by_instruction: dict[int, list[Breakpoint]] = {}
        for point in until.breakpoints:
            for id in point.instruction_ids(capture):
                self.by_instruction.setdefault(id, []).append(point)
        self._watches = [point for point in until.breakpoints if point.watched is not None]
        self._seen: dict[int, Value] = {}
        self.wants_from = until.until.step if until.until else NEVER
        """Before this step, only the instructions in `by_instruction` matter."""
        if self._watches or until.depth is not None:
            self.wants_from = 0
        self.look_from(start)

    def look_from(self, start: ProgramState | None) -> None:
        """Take the watched values at `start` as the ones that may change."""
        self._seen.clear()
        if start:
            for point in self._watches:
                self._change(point, start)

    def wants(self, state: VmState) -> bool:
        return state.step >= self.wants_from or state.frames[-1].instruction in self.by_instruction

    def may_stop_between(self, capture: Capture, checkpoint: int, end: int) -> bool:
        """Return whether a stop may lie from a checkpoint to before `end`, at most the next."""
        if self.wants_from < end or capture.step_log.may_run(self.by_instruction, checkpoint):
            return True
        sql = "SELECT 1 FROM dispatches WHERE ran_at >= ? AND ran_at < ? LIMIT 1"
        return self.wants_dispatches_of(checkpoint) and bool(capture.query(sql, checkpoint, end))

    def wants_dispatches_of(self, step: int) -> bool:
        until = self.until.until
        kinds = (point.kind for point in self.until.breakpoints)
        return bool(until and step >= until.step) or not _AT_DISPATCHES.isdisjoint(kinds)

    def check(self, state: ProgramState) -> Stop | None:
        if hits := self.hits(state, self._reached(state)):
            return Stop("breakpoint", state.position, hits)
        return Stop("arrived", state.position) if self.has_arrived(state) else None

    @staticmethod
    def hits(state: ProgramState, reached: Iterator[tuple[Breakpoint, str]]) -> tuple[Hit, ...]:
        hits = []
        for point, detail in reached:
            try:
                if point.condition is None or is_true(scalar(point.condition, state)):
                    hits.append(Hit(point.number, detail))
            except UsageError as error:
                # Of the imports that a glob matches, only some have the argument it asks about.
                is_elsewhere = isinstance(error, UnknownName | Absent)
                if not (is_elsewhere and (point.is_glob or point.kind == "line")):
                    hits.append(Hit(point.number, f"cannot test the condition: {error}"))
        return tuple(hits)

    def has_arrived(self, state: ProgramState) -> bool:
        until, depth, frames = self.until.until, self.until.depth, state.vm.frames
        if until is not None and state.position.order >= until.order:
            return True
        if depth is None or state.position.dispatch is not None:
            return False
        begins_entry_point = len(frames) == 1 and frames[0].entered_at == state.vm.step - 1
        return len(frames) <= depth or begins_entry_point

    def _reached(self, state: ProgramState) -> Iterator[tuple[Breakpoint, str]]:
        position = state.position
        if position.dispatch is None:
            for point in self.by_instruction.get(state.vm.frames[-1].instruction, ()):
                if point.covers_step(state.capture, position.step):
                    yield point, ""
        elif not position.done:
            for point in self.until.breakpoints:
                if state.dispatch and point.covers_dispatch(state.dispatch):
                    yield point, ""
        for point in self._watches:
            if change := self._change(point, state):
                yield point, change

    def _change(self, point: Breakpoint, state: ProgramState) -> str | None:
        assert point.watched is not None
        if isinstance(point.watched, Region):
            return _writer_of(point.watched, state)
        if point.watched_frame:
            depth, entered_at = point.watched_frame
            frames = state.vm.frames
            if len(frames) < depth or frames[depth - 1].entered_at != entered_at:
                return None
            state = ProgramState(state.timeline, state.position, state.vm, len(frames) - depth)
        try:
            new = scalar(point.watched, state)
        except UsageError:
            return None
        old = self._seen.setdefault(point.number, new)
        self._seen[point.number] = new
        was, now = ("unset" if value is None else str(value) for value in (old, new))
        return None if was == now else f"{was} -> {now}"


def _writer_of(region: Region, state: ProgramState) -> str | None:
    """Describe what has just written to the region, if anything has."""

    def overlaps(access: Access) -> bool:
        ends_after = access.length is None or access.offset + access.length > region.offset
        return (
            access.writes is not False
            and f"buffer#{access.buffer}" == region.source
            and access.offset < region.offset + region.span
            and ends_after
        )

    if dispatch := state.dispatch:
        written = [number for number, access in enumerate(dispatch.bindings) if overlaps(access)]
        if not written or not state.position.done:
            return None
        # A kernel that updates a tensor in place may leave most of it alone.
        kept = state.capture.kept_bindings(dispatch)
        is_sure = any(dispatch.bindings[n].writes and n not in kept for n in written)
        verb = "written" if is_sure else "possibly written"
        return f"{verb} by dispatch {dispatch.index}, {dispatch.name}"
    capture, last = state.capture, state.position.step - 1
    for submission in capture.select(Submission, "WHERE ran_at = ?", last):
        sites = {d.recorded_at for d in capture.select(Dispatch, "WHERE ran_at = ?", last)}
        transfers = [access for access in submission.accesses if access.recorded_at not in sites]
        if submission.kind not in ("alloca", "dealloca") and any(map(overlaps, transfers)):
            return f"written by a transfer in submission {submission.id}"
    return None
