"""Pausing a run where the session has asked, while it is recorded."""

from collections import deque
from collections.abc import Iterable, Sequence

from irscope.capture import events, records
from irscope.capture.listing import Row
from irscope.capture.recorder import Counts
from irscope.capture.state import VmState
from irscope.capture.step_recorder import StepRecorder
from irscope.debugger.engine.control import Control
from irscope.debugger.engine.live import LiveMachine
from irscope.debugger.program_state import ProgramState, Timeline
from irscope.debugger.source_runs import FindValue
from irscope.debugger.stop_conditions import StopConditions
from irscope.debugger.stops import Position, Stop
from irscope.support.errors import UsageError
from irscope.vm import observer
from irscope.vm.debug_info import DebugInfo
from irscope.vm.hal.buffers import Allocation
from irscope.vm.hal.cpu.progress import progress


class CallAbandoned(BaseException):
    """Unwinds the call in which a run was paused, so that a checkpoint can be restored."""


class PausingRecorder(StepRecorder):
    watcher = observer.Observer()
    """Looks at tensors, if `--values` or `--sanitize` asks."""

    def __init__(
        self,
        control: Control,
        code: Sequence[Sequence[Row]],
        info: DebugInfo | None,
        devices: Sequence[str],
        edits: Iterable[records.Edit],
        max_steps: int,
        find_value: FindValue | None,
    ) -> None:
        super().__init__(control.writer, code, info, devices, max_steps)
        self.live = LiveMachine(self)
        self._control = control
        self._all_edits = tuple(edits)
        self._edits = deque(self._all_edits)
        self.abandons_call = False
        """Set during a pause, to end it with `CallAbandoned`."""
        self._timeline = Timeline(self.writer.capture, self._read, find_value)
        self._position = Position(0)
        """The only one at which buffers can be read."""
        self._aim(None)
        control.on_interrupt = self._stop_soon

    def take_up_request(self) -> None:
        """Follow the session's latest request, after a pause between calls."""
        self._aim(self._state(Position(self.writer.step + 1)))

    def skip_to(self, registers: VmState, counts: Counts) -> None:
        super().skip_to(registers, counts)
        self._edits = deque(edit for edit in self._all_edits if edit.at[0] > registers.step)
        self._aim(None)

    def emit(self, event: events.Event) -> None:
        super().emit(event)
        if isinstance(event, events.Submitted):
            self._mark_dirty(event.accesses)

    def step_reached(self, step: int) -> None:
        self._consider(Position(step))

    def dispatch_started(self, event: observer.Dispatched) -> None:
        super().dispatch_started(event)
        if self._may_stop_at_dispatches():
            self._consider(Position(self.now, event.index))
        self.watcher.dispatch_started(event)

    def dispatch_finished(self, event: observer.Dispatched, seconds: float | None) -> None:
        super().dispatch_finished(event, seconds)
        self.watcher.dispatch_finished(event, seconds)
        if self._may_stop_at_dispatches():
            self._consider(Position(self.now, event.index, done=True))

    def buffer_allocated(self, event: observer.Allocated) -> None:
        super().buffer_allocated(event)
        self.watcher.buffer_allocated(event)

    def transferred(self, accesses: tuple[observer.Access, ...]) -> None:
        self.watcher.transferred(accesses)

    def watches_each_dispatch(self) -> bool:
        return self._may_stop_at_dispatches() or self.watcher is not PausingRecorder.watcher

    def _mark_dirty(self, accesses: Iterable[records.Access]) -> None:
        """Tell checkpoints what to save. A kernel that does not say may write all but constants."""
        for id, writes in {(each.buffer, each.writes) for each in accesses}:
            buffer = None if writes is False else self.machine.objects.get(f"buffer#{id}")
            if isinstance(buffer, Allocation) and (writes or buffer.category != "constant"):
                buffer.is_dirty = True

    def _may_stop_at_dispatches(self) -> bool:
        return self.wanted_from <= self.now or self._conditions.wants_dispatches_of(self.now)

    def _read(self, source: str, offset: int, length: int, position: Position) -> bytes:
        if position != self._position:
            raise UsageError(f"that tensor's bytes may have been reused since {position}")
        if (data := self.live.read(source, offset, length)) is None:
            raise UsageError(f"{source} is no longer held")
        return data

    def _consider(self, position: Position) -> None:
        control = self._control
        while self._edits and Position(*self._edits[0].at).order <= position.order:
            self.live.edit(self._edits.popleft())
        self.record_frees()
        stop = None
        if position.dispatch is None or self._conditions.wants_dispatches_of(position.step):
            stop = self._conditions.check(self._state(position))
        if stop or control.interrupted:
            self.record_contents()
            control.pause(stop or Stop("interrupted", position))
            if self.abandons_call:
                self.abandons_call = False
                raise CallAbandoned
            # A change made by the user begins another future, which later edits do not fit.
            if self.live.take_user_edited():
                self._edits.clear()
            self._aim(self._state(position))

    def _state(self, position: Position) -> ProgramState:
        self._position = position
        if position.dispatch is None:
            return ProgramState(self._timeline, position, self.writer.state)
        return self._timeline.at(position)

    def _aim(self, start: ProgramState | None) -> None:
        """Take up the session's latest request, from `start` on."""
        self._conditions = StopConditions(self._control.until, self.writer.capture, start)
        self.wanted_instructions = self._conditions.by_instruction
        self.wanted_from = 0 if self._edits else self._conditions.wants_from
        if self._control.interrupted:
            self._stop_soon()

    def _stop_soon(self) -> None:
        self.wanted_from = 0
        progress().is_cut_short = True
