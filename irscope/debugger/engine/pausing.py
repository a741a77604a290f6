"""Pausing a run where the session has asked, while it is recorded."""

from collections import deque
from collections.abc import Iterable, Sequence

from irscope.capture import records
from irscope.capture.listing import Row
from irscope.capture.step_recorder import StepRecorder
from irscope.debugger.engine.control import Control
from irscope.debugger.engine.live import LiveMachine
from irscope.debugger.program_state import ProgramState, Timeline
from irscope.debugger.stop_conditions import StopConditions
from irscope.debugger.stops import Position, Stop
from irscope.support.errors import UsageError
from irscope.vm import observer
from irscope.vm.debug_info import DebugInfo
from irscope.vm.hal.cpu.progress import progress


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
    ) -> None:
        super().__init__(control.writer, code, info, devices, max_steps)
        self.live = LiveMachine(self)
        self._control = control
        self._edits = deque(edits)
        self._timeline = Timeline(self.writer.capture, self._read)
        self._position = Position(0)
        """The only one at which buffers can be read."""
        self._aim(None)
        control.on_interrupt = self._stop_soon

    def take_up_request(self) -> None:
        """Follow the session's latest request, after a pause between calls."""
        self._aim(self._state(Position(self.writer.step + 1)))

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

    def _may_stop_at_dispatches(self) -> bool:
        return self.wanted_from <= self.now or self._conditions.wants_dispatches_of(self.now)

    def _read(self, source: str, offset: int, length: int, position: Position) -> bytes:
        if position != self._position:
            raise UsageError(f"that tensor's bytes may have been reused since {position}")
        return self.live.read(source, offset, length)

    def _consider(self, position: Position) -> None:
        control = self._control
        while self._edits and Position(*self._edits[0].at).order <= position.order:
            self.live.edit(self._edits.popleft())
        self.record_frees()
        stop = None
        if position.dispatch is None or self._conditions.wants_dispatches_of(position.step):
            stop = self._conditions.check(self._state(position))
        if stop or control.interrupted:
            control.pause(stop or Stop("interrupted", position))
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
