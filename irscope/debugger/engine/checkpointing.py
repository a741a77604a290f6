"""Checkpoints between calls, so that a tensor of a late call is reached without the early ones."""

import pickle
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct

from irscope.capture.recorder import Counts
from irscope.capture.state import VmState
from irscope.debugger.checkpoint_file import CheckpointFile
from irscope.debugger.engine.pausing import PausingRecorder
from irscope.driver.requests import EarlierResult, RequestedCall
from irscope.support.errors import IrscopeError
from irscope.vm.checkpoints import CannotCheckpoint, Checkpointer, MachineState

INTERVAL = 8
"""The number of calls between checkpoints, until they outgrow their file."""
MAX_FILE_BYTES = 2 << 30

_STATE = "state"
"""The part that holds a `_State`. The others are named for a buffer or a result."""


class _State(Struct, frozen=True):
    machine: MachineState
    registers: VmState
    counts: Counts


class Checkpoints:
    def __init__(self, path: Path, recorder: PausingRecorder, note: Callable[[str], None]) -> None:
        """Begin with a machine that has just started up."""
        self._path, self._recorder, self._note = path, recorder, note
        self._machine = Checkpointer(recorder.machine)
        self._opened: CheckpointFile | None = None
        self._interval = INTERVAL
        self._has_refused = self._is_disk_full = False

    @property
    def _file(self) -> CheckpointFile:
        self._opened = self._opened or CheckpointFile(self._path)
        return self._opened

    def save_if_due(self, calls: Sequence[RequestedCall]) -> None:
        """Is called before each call, with all that the run has."""
        made = len(self._recorder.live.results)
        if made and made % self._interval == 0:
            self._attempt(lambda: self._save(made, calls))

    def add_call(self, call: RequestedCall) -> None:
        """Give the checkpoints that exist the results that a new call takes."""

        def amend() -> None:
            for made in self._file.checkpoints():
                self._put_results(made, [call])
            self._file.commit()

        if self._opened:
            self._attempt(amend)

    def require_restorable(self, made: int) -> None:
        if not self._machine.can_restore(self._state(made).machine):
            raise IrscopeError("a later call has changed what start-up made")

    def restore(self, made: int, calls: Sequence[RequestedCall]) -> None:
        """Put the run back to just after a number of calls."""
        state, recorder = self._state(made), self._recorder
        recorder.machine.abandon_call()
        recorder.skip_to(state.registers, state.counts)
        self._machine.restore(state.machine, lambda name: self._file.part(made, name))
        results: list[dict[int, Any]] = [{} for _ in range(made)]
        for taken in set(_taken(made, calls[made:])):
            results[taken.call - 1][taken.number] = self._load(made, str(taken))
        recorder.live.skip_to(results)

    def _attempt(self, write: Callable[[], None]) -> None:
        """The run matters more than its checkpoints, so it goes on without one that fails."""
        try:
            if not self._is_disk_full:
                write()
        except (CannotCheckpoint, sqlite3.Error) as error:
            self._is_disk_full = isinstance(error, sqlite3.Error)
            if self._is_disk_full:
                self._path.unlink(missing_ok=True)
            if not self._has_refused:
                self._note(f"going back to a tensor will be slow, with no checkpoint: {error}")
            self._has_refused = True

    def _save(self, made: int, calls: Sequence[RequestedCall]) -> None:
        file, recorder = self._file, self._recorder
        if made <= max(file.checkpoints(), default=0):
            return
        state = _State(self._machine.save(), recorder.writer.state, recorder.recorder.counts)
        file.put_part(made, _STATE, [pickle.dumps(state)])
        for name in state.machine.written:
            file.put_part(made, name, self._machine.contents(name))
        self._put_results(made, calls[made:])
        file.put_checkpoint(made, recorder.writer.step + 1)
        file.commit()
        while file.size > MAX_FILE_BYTES and len(kept := file.checkpoints()) > 1:
            self._interval *= 2
            file.drop(each for each in kept if each % self._interval)

    def _put_results(self, made: int, later: Sequence[RequestedCall]) -> None:
        for taken in set(_taken(made, later)):
            value = self._recorder.live.results[taken.call - 1][taken.number]
            self._file.put_part(made, str(taken), [pickle.dumps(value)])

    def _state(self, made: int) -> _State:
        state: _State = self._load(made, _STATE)
        return state

    def _load(self, made: int, part: str) -> Any:
        return pickle.loads(b"".join(self._file.part(made, part)))


def _taken(made: int, later: Sequence[RequestedCall]) -> Iterator[EarlierResult]:
    """Yield the results of the first `made` calls that later ones take as inputs."""
    for call in later:
        yield from (each for each in call.taken if each.call <= made)
