"""The contents of buffers. A capture does not hold them, so the past is reached by re-running."""

import shlex

from irscope.capture.records import Buffer, Tensor
from irscope.debugger.program_state import Timeline
from irscope.debugger.recording import Recording
from irscope.debugger.stop_conditions import RunUntil
from irscope.debugger.stops import Position
from irscope.support.errors import IrscopeError, UsageError


class Memory:
    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._replay: Recording | None = None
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
        if recording.file.kind not in ("mlir", "module"):
            program = recording.capture.program
            again = shlex.join(["irscope", "debug", program.path, *program.options])
            hint = f"run the program again: {again}" if program.kind in ("mlir", "module") else None
            raise UsageError(f"{recording.file.name} does not hold what was in {source}", hint=hint)
        if tensor or recording.is_paused_at(position):
            return recording.read(source, offset, length)
        self.rerun_to = position
        return self._rerun_to(position).read(source, offset, length)

    def interrupt(self) -> None:
        if self._is_rerunning and self._replay and self._replay.engine:
            self._replay.engine.interrupt()

    def close(self) -> None:
        if self._replay:
            self._replay.discard()
            self._replay.capture.close()
        self._replay = None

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

    def _rerun_to(self, position: Position) -> Recording:
        stop = self._replay.stop if self._replay else None
        if stop and (stop.position is None or stop.position.order > position.order):
            self.close()
        replay = self._replay = self._replay or self._recording.replay()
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
