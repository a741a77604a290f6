"""Everything that a capture can tell."""

import os
import sqlite3
from collections.abc import Container, Iterator
from functools import cached_property
from pathlib import Path
from typing import Self

import msgspec

from irscope.capture import leftovers, lock, schema
from irscope.capture.migrations import migrate
from irscope.capture.records import (
    Application,
    Argument,
    Buffer,
    Call,
    CallStatus,
    Device,
    Diagnostic,
    Dispatch,
    Edit,
    Failure,
    Fence,
    FunctionCall,
    Instruction,
    Kernel,
    Program,
    Remark,
    Rewrite,
    Snapshot,
    Source,
    Submission,
    Tensor,
    Wait,
    tensor_name,
)
from irscope.capture.registers import NULL, Reading, Ref
from irscope.capture.state import VmState
from irscope.capture.steps import Step, StepLog
from irscope.capture.tables import Tables
from irscope.ir.skeleton.pretty_locations import with_standard_locations
from irscope.ir.skeleton.skeleton import Skeleton
from irscope.support.errors import UsageError
from irscope.support.origin import Origins
from irscope.support.text import COLOUR
from irscope.vm.debug_info import KernelInfo
from irscope.vm.signature import INITIALIZER


class Capture(Tables):
    """A method that gives a list reads a whole table; `get`, `count` and `select` read less."""

    memory_limit: int | None = None
    """The most that a device may hold, if whoever opened the capture has said."""

    @classmethod
    def open(cls, path: Path, *, live: bool = False) -> Self:
        """Open a capture to read. Unless our engine is writing it `live`, first make it whole."""
        beside = (f"{path}{suffix}" for suffix in (*leftovers.SUFFIXES, lock.SUFFIX))
        if not live and any(map(os.path.exists, beside)):
            leftovers.make_whole(path)
        try:
            capture = cls(path, connection := schema.connect(path, "ro"))
            with capture.reading():
                migrate(connection)
            return capture
        except sqlite3.Error as error:
            raise schema.DamagedCapture(path, error) from error

    def __init__(self, path: Path, connection: sqlite3.Connection) -> None:
        super().__init__(path, connection)
        self.opened_as: str | None = None
        """The name that the user gave, if the capture is itself the file that was opened."""
        self._instructions: dict[int, Instruction] = {}
        self.step_log = StepLog(self, self.instruction)

    def close(self) -> None:
        with self.lock:
            self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def program(self) -> Program:
        with self.reading():
            return self.select(Program)[0]

    @property
    def failure(self) -> Failure | None:
        return next(iter(self.select(Failure, "ORDER BY rowid")), None)

    @property
    def application(self) -> Application | None:
        return next(iter(self.select(Application)), None)

    def sources(self) -> list[Source]:
        """Return the source files, with the input first."""
        return self.select(Source, "ORDER BY rowid")

    def snapshots(self, after: int = 0) -> list[Snapshot]:
        return self.select(Snapshot, 'WHERE "index" > ? ORDER BY 1', after)

    def snapshot(self, index: int) -> Snapshot:
        if not 0 < index < 1 << 63 or (snapshot := self.get(Snapshot, index)) is None:
            raise UsageError(f"there is no snapshot {index}; there are {self.count(Snapshot)}")
        return snapshot

    def snapshot_text(self, index: int) -> str:
        snapshot = self.snapshot(index)
        data = self.blob(f"snapshot/{snapshot.text_of or index}")
        log = snapshot.file or self.program.log
        if data is None and snapshot.offset is not None and log:
            try:
                with open(log, "rb") as file:
                    file.seek(snapshot.offset)
                    data = COLOUR.sub(b"", file.read(snapshot.length)).replace(b"\r\n", b"\n")
            except OSError as error:
                raise UsageError(f"cannot read the log {log}: {error.strerror}") from error
        return with_standard_locations((data or b"").decode(errors="replace"))

    def snapshot_origins(self, index: int) -> list[Origins]:
        """Return the origins of the op that starts on each line, or nothing if none has any."""
        data = self.blob(f"origins/{self.snapshot(index).text_of or index}")
        if data is None:
            text = self.snapshot_text(index)
            return Skeleton(text.split("\n")).line_origins() if "loc(" in text else []
        with self.reading():
            return [self.origins(ids) if ids else () for ids in msgspec.json.decode(data)]

    def has_snapshot_origins(self, index: int) -> bool:
        """Return whether the origins are stored beside a snapshot, and not in its own text."""
        return self.blob(f"origins/{self.snapshot(index).text_of or index}") is not None

    def rewrites(self, snapshot: int) -> list[Rewrite]:
        return self.select(Rewrite, "WHERE snapshot = ? ORDER BY 1", snapshot)

    def remarks(self) -> list[Remark]:
        return self.select(Remark)

    def diagnostics(self) -> list[Diagnostic]:
        return self.select(Diagnostic)

    def kernels(self) -> dict[str, KernelInfo]:
        return {kernel.name: kernel.info for kernel in self.select(Kernel, "ORDER BY rowid")}

    def global_names(self) -> dict[str, str]:
        """Return the names of the VM's globals that have one, as `{"global.i8": "@count"}`."""
        with self.reading():
            return msgspec.json.decode(self.blob("globals") or b"{}", type=dict[str, str])

    def kept_bindings(self, dispatch: Dispatch) -> tuple[int, ...]:
        """Return those that a dispatch is known to write in place or in part."""
        if dispatch.info is None:
            return ()
        if dispatch.info.kept is not None:
            return dispatch.info.kept
        kernel = self.get(Kernel, dispatch.info.kernel)
        return kernel.info.kept if kernel else ()

    def module_bytes(self) -> bytes | None:
        """Return a `.vmfb` with the program's code and executables, but not its weights."""
        return self.blob("module")

    def functions(self) -> list[str]:
        sql = "SELECT function FROM instructions GROUP BY function ORDER BY min(id)"
        return [name for (name,) in self.query(sql)]

    def code(self, function: str) -> list[Instruction]:
        return self.select(Instruction, "WHERE function = ? ORDER BY offset", function)

    def instruction(self, id: int) -> Instruction:
        if id not in self._instructions:
            if (instruction := self.get(Instruction, id)) is None:
                raise schema.DamagedCapture(self.path, f"instruction {id} is missing")
            self._instructions[id] = instruction
        return self._instructions[id]

    @property
    def has_run(self) -> bool:
        """Whether it holds a run. That of an `.ireereplay` has the devices' work, but no steps."""
        return self.step_count > 0 or self.program.kind == "replay-file"

    @property
    def step_count(self) -> int:
        """Steps count from 0. While the engine is stopped, the last has begun but not run."""
        return len(self.step_log)

    def state(self, step: int) -> VmState:
        """Return the frames and globals just before `step`, or at `step_count`, at the end."""
        return next(self.step_log.states(step))

    def steps(
        self, start: int = 0, stop: int | None = None, among: Container[int] | None = None
    ) -> Iterator[Step]:
        """Yield the steps in a range; with `among`, cheaply, only those of these instructions."""
        return self.step_log.steps(start, stop, among)

    def step(self, number: int) -> Step | None:
        return next(self.steps(number, number + 1), None) if number >= 0 else None

    def backtrace(self, state: VmState) -> list[Instruction]:
        """Return the instruction about to run, then the calls that led to it."""
        frames = reversed(state.frames)
        return [self.instruction(f.instruction) for f in frames if f.instruction >= 0]

    def calls(self, callee: str | None = None) -> list[Call]:
        if callee is None:
            return self.select(Call)
        return self.select(Call, "WHERE callee = ? ORDER BY step", callee)

    def call(self, step: int) -> Call | None:
        return self.get(Call, step)

    def arguments(self, state: VmState) -> tuple[Argument, ...]:
        """Return what the instruction about to run reads, by name if it calls an import."""
        if call := self.call(state.step):
            return call.arguments
        reads = self.backtrace(state)[0].reads if state.frames else ()
        readings = (Reading(read, state.read(read)) for read in reads)
        return tuple(unnamed_argument(f"arg{n}", reading) for n, reading in enumerate(readings))

    def import_counts(self) -> dict[str, int]:
        """Return every import that the code can call, with how often it has been called."""
        imports = self.query("SELECT DISTINCT callee FROM instructions WHERE is_import ORDER BY 1")
        counts = self.query("SELECT callee, count(*) FROM calls GROUP BY callee")
        return {name: 0 for (name,) in imports} | dict(counts)

    def devices(self) -> list[Device]:
        return self.select(Device, "ORDER BY rowid")

    def buffers(self) -> list[Buffer]:
        return self.select(Buffer)

    def fences(self) -> list[Fence]:
        return self.select(Fence)

    def submissions(self) -> list[Submission]:
        return self.select(Submission)

    def waits(self) -> list[Wait]:
        return self.select(Wait)

    def dispatches(self) -> list[Dispatch]:
        return self.select(Dispatch)

    def function_calls(self) -> list[FunctionCall]:
        return self.select(FunctionCall) if self.has_table(FunctionCall) else self._implied_calls

    def function_call(self, number: int) -> FunctionCall | None:
        if not self.has_table(FunctionCall):
            return next((call for call in self._implied_calls if call.index == number), None)
        return self.get(FunctionCall, number)

    def call_number(self, step: int) -> int:
        """Return the number of the function call that a step is in, or 0 during start-up."""
        if not self.has_table(FunctionCall):
            return sum(call.first_step <= step for call in self._implied_calls)
        begun = self.select(FunctionCall, "WHERE first_step <= ? ORDER BY 1 DESC LIMIT 1", step)
        return begun[0].index if begun else 0

    def call_at(self, step: int) -> int:
        """Return the call whose tensors matter at a step; during start-up, that is the first."""
        return max(self.call_number(step), 1)

    def inputs(self, call: int | None = None) -> list[Tensor]:
        """Return the inputs of a call, or of all calls in order."""
        return self._tensors(call, "input*")

    def results(self, call: int | None = None) -> list[Tensor]:
        return self._tensors(call, "result*")

    def _tensors(self, call: int | None, glob: str) -> list[Tensor]:
        glob = f"*{glob}" if call is None else tensor_name(call, glob)
        return self.select(Tensor, "WHERE name GLOB ? ORDER BY rowid", glob)

    def edits(self) -> list[Edit]:
        return self.select(Edit)

    @cached_property
    def _implied_calls(self) -> list[FunctionCall]:
        """A capture of the first release has no table of calls. It holds one, after start-up."""
        for state in self.step_log.states(0):
            function = self.backtrace(state)[-1].function if state.frames else INITIALIZER
            if function != INITIALIZER:
                status: CallStatus = "returned"
                if self.failure or not self.program.finished:
                    status = "failed"
                name = self.program.function or function
                return [FunctionCall(1, name, state.step, self.step_count - 1, status)]
        return []


def unnamed_argument(name: str, reading: Reading) -> Argument:
    value = None if reading.value == NULL else reading.value
    plain = str(value) if isinstance(value, Ref) else value
    return Argument(name, str(reading.register), plain, reading.text)
