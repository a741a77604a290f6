"""The contents of buffers. A capture does not hold them, so the past is reached by re-running."""

from irscope.analysis.next_steps import recorded_invocation
from irscope.capture.records import Buffer, Tensor, call_of_tensor
from irscope.debugger.checkpoint_file import latest_checkpoint
from irscope.debugger.program_state import Timeline
from irscope.debugger.recording import Recording
from irscope.debugger.stop_conditions import RunUntil
from irscope.debugger.stops import Position
from irscope.support.errors import IrscopeError, UsageError


class Memory:
    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self.replay: Recording | None = None
        """A second engine, kept because the next read is often a little further on."""
        self._is_rerunning = False
        self.rerun_to: Position | None = None
        """Set by each read that needed to run the program again."""

    def read(self, source: str, offset: int, length: int, position: Position) -> bytes:
        recording = self._recording
        tensor = recording.capture.get(Tensor, source)
        if tensor and tensor.data is not None:
            return tensor.data[offset : offset + length]
        if tensor is None:
            self._require_live_buffer(source, position)
        is_live = recording.file.kind in ("mlir", "module")
        if not (is_live or recording.capture.application):
            program = recording.capture.program
            again = recorded_invocation(recording.capture).line("debug")
            hint = f"run the program again: {again}" if program.kind in ("mlir", "module") else None
            raise UsageError(f"{recording.file.name} does not hold what was in {source}", hint=hint)
        is_at_hand = is_live and (tensor is not None or recording.is_paused_at(position))
        if is_at_hand and (data := recording.read(source, offset, length)) is not None:
            return data
        start = position
        if tensor:
            start, position = self._lifetime(tensor)
        self.rerun_to = position
        if (data := self._rerun_to(position, start).read(source, offset, length)) is None:
            raise IrscopeError(f"re-running did not make {source}")
        return data

    def interrupt(self) -> None:
        if self._is_rerunning and self.replay and self.replay.engine:
            self.replay.engine.interrupt()

    def close(self) -> None:
        if self.replay:
            self.replay.discard()
            self.replay.capture.close()
        self.replay = None

    def _require_live_buffer(self, source: str, position: Position) -> None:
        buffer = self._recording.capture.get(Buffer, int(source.partition("#")[2]))
        state = Timeline(self._recording.capture, self.read).at(position)
        if buffer is None:
            hint = "a queued allocation gets it when the host next waits"
            raise UsageError(f"{source} has no memory at {position}", hint=hint)
        if not state.is_live(buffer):
            freed = "" if buffer.freed_at is None else f" and loses it in step {buffer.freed_at}"
            raise UsageError(
                f"{source} has no memory at {position}",
                hint=f"it gets its memory in step {buffer.allocated_at}{freed}",
            )

    def _lifetime(self, tensor: Tensor) -> tuple[Position, Position]:
        """Return the start of the call that takes or gives a tensor, and a place that has it."""
        capture, number = self._recording.capture, call_of_tensor(tensor.name)
        calls = capture.function_calls()
        start = Position(calls[number - 1].first_step)
        if calls[number:]:
            return start, Position(calls[number].first_step)
        return start, Position(capture.step_count) if calls[-1].status == "returned" else start

    def _rerun_to(self, position: Position, by_way_of: Position) -> Recording:
        replay = self.replay = self._replay_towards(by_way_of)
        if not replay.is_paused_at(position):
            self._is_rerunning = True
            try:
                stop = replay.advance(RunUntil(until=position))
            finally:
                self._is_rerunning = False
            if not replay.is_paused_at(position):
                self.close()
                cause = stop.failure.message if stop.failure else f"it was {stop.reason}"
                raise IrscopeError(f"re-running did not reach {position}: {cause}")
        return replay

    def _replay_towards(self, position: Position) -> Recording:
        """Return a replay that is at the latest place from which it can run to a position."""
        found = latest_checkpoint(self._recording.checkpoints, position.step)
        if (replay := self.replay) and replay.stop and (here := replay.stop.position):
            is_nearest = found is None or found.step <= here.step
            if here.order <= position.order and is_nearest:
                return replay
            if found and replay.restore(found.calls):
                return replay
        self.close()
        return self._recording.replay(found.calls if found else None)
