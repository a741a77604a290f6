"""Fills a capture from an `.ireereplay` file: buffers, fences and dispatches, and no VM steps.

The number of a record stands for the step. The file has no host's wait, so queued work is taken
to run at once, and no release but a queued one, so other buffers stay to the end.
"""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

from irscope.capture import events, records
from irscope.capture.recorder import Recorder
from irscope.capture.writer import CaptureWriter
from irscope.importers.formats import iree_replay as replay
from irscope.support.errors import IrscopeError
from irscope.support.mapping import map_file
from irscope.support.text import exact_bytes
from irscope.vm.debug_info import Category
from irscope.vm.executables import Export, read_exports
from irscope.vm.imports.buffers import category_of
from irscope.vm.status import Status

MAX_DISPATCHES = 1_000_000
_CALL_SCOPE = "execute"
"""IREE's tools put each call in a scope of this name, and name no function."""
_DEVICES = {"embedded": "cpu", "system": "cpu", "vmvx": "cpu", "rocm": "hip", "amdgcn": "hip"}
"""By the first word of an executable's format, where that is not the device's own name."""


def import_replay_file(path: Path, writer: CaptureWriter) -> None:
    data, name = map_file(path), writer.capture.program.path
    importer = _Importer(writer, _device_kind(data, name))
    try:
        for operation in replay.operations(data, name):
            if failure := importer.take(operation):
                break
        else:
            failure = None
    except replay.CutShort as cut:
        failure = _cut_short(cut, importer.last_kernel)
    importer.finish(failure)


def _device_kind(data: memoryview, name: str) -> str:
    """Return what the first executable is for, since the file does not name its driver."""
    with suppress(replay.CutShort):
        for operation in replay.operations(data, name):
            if isinstance(load := operation.payload, replay.Load):
                word = load.format.partition("-")[0]
                return _DEVICES.get(word, word)
    return "device"


def _cut_short(cut: replay.CutShort, last_kernel: str | None) -> records.Failure:
    if cut.was_closed:
        message = f"the file is cut or damaged at record {cut.records}"
        return records.Failure("engine", message, hint="copy it again, or record it again")
    message = f"the program died or still runs: the file ends at record {cut.records}"
    if last_kernel:
        message += f"\nthe last kernel that it shows queued is {last_kernel}"
    return records.Failure(
        "engine",
        f"{message}\nIREE writes in blocks, so the last few operations may be missing",
        hint="give the command line that made it to `irscope check`, which runs it again",
    )


class _Importer:
    def __init__(self, writer: CaptureWriter, device_kind: str) -> None:
        self.last_kernel: str | None = None
        self._writer, self._recorder, self._kind = writer, Recorder(writer), device_kind
        self._step = 0
        self._is_in_call = False
        self._devices: dict[int, str] = {}
        self._buffers: dict[int, tuple[int, int]] = {}
        """By the file's number for each buffer: ours, and its size."""
        self._executables: dict[int, tuple[int, tuple[Export, ...]]] = {}
        self._commands: defaultdict[int, list[tuple[int, replay.Command]]] = defaultdict(list)
        """For each command buffer, its commands with the steps that recorded them."""
        self._initial_values: dict[int, int] = {}
        self._fences: defaultdict[int, dict[int, int]] = defaultdict(dict)
        """For each semaphore, the fence that stands for each of its values."""
        self._unsignalled: dict[int, int] = {}
        """The step at which each was first waited for."""
        self._new_buffer, self._new_fence, self._new_submission = count(1), count(1), count(1)

    def take(self, operation: replay.Operation) -> records.Failure | None:
        """Record an operation, or return the failure that ends the run at it."""
        self._step, payload = operation.number, operation.payload
        if operation.status:
            return self._failure_of(operation)
        match payload:
            case replay.Scope(name, begins) if name == _CALL_SCOPE and begins != self._is_in_call:
                self._is_in_call = begins
                self._emit(events.CallBegan(name) if begins else events.CallEnded())
            case replay.Load():
                self._load(operation.related, payload)
            case replay.Allocate():
                self._allocate(operation, payload, None)
            case replay.NewSemaphore(value):
                self._initial_values[operation.related] = value
            case replay.Command():
                self._commands[operation.subject].append((self._step, payload))
            case replay.Submit():
                self._submit(operation, payload)
        if self._recorder.counts.dispatches < MAX_DISPATCHES:
            return None
        message = f"the file has more than {MAX_DISPATCHES:,} dispatches, and the rest is not read"
        return records.Failure("engine", message, hint="record fewer calls")

    def finish(self, failure: records.Failure | None) -> None:
        for fence, step in self._unsignalled.items():
            self._recorder.record(step, events.FenceSignalled(fence, None))
        if self._is_in_call and failure and failure.stage == "run":
            self._emit(events.CallEnded(failed=True))
        if failure:
            self._writer.put(failure)

    def _emit(self, event: events.Event) -> None:
        self._recorder.record(self._step, event)

    def _failure_of(self, operation: replay.Operation) -> records.Failure | None:
        """Return None for an import, which a module only tries before it makes a copy."""
        payload = operation.payload
        allocation = payload.allocation if isinstance(payload, replay.Submit) else payload
        if isinstance(allocation, replay.Allocate):
            if allocation.is_import:
                return None
            self._allocate(operation, allocation, None)
            what = f"allocating {exact_bytes(allocation.size)}"
        elif isinstance(payload, replay.Load):
            what = f"loading an executable of the format {payload.format}"
        elif isinstance(payload, replay.Submit):
            what = f"queueing `{payload.kind}`"
        else:
            what = "a command"
        status = next((each.name for each in Status if each == operation.status), "an error")
        message = f"{what} failed with {status}, in record {operation.number}"
        return records.Failure("run", message, status=status)

    def _device(self, operation: replay.Operation) -> str:
        if operation.device not in self._devices:
            name = f"{self._kind}:{len(self._devices)}".removesuffix(":0")
            self._devices[operation.device] = name
            self._writer.put(records.Device(name, self._writer.capture.program.target))
        return self._devices[operation.device]

    def _load(self, number: int, load: replay.Load) -> None:
        exports = None
        with suppress(IrscopeError):
            exports = read_exports(load.format, load.data)
        id = len(self._executables) + 1
        self._executables[number] = id, exports or ()
        self._writer.put(records.Executable(id, load.format, exports))

    def _allocate(
        self, operation: replay.Operation, asked: replay.Allocate, otherwise: Category | None
    ) -> int:
        id = next(self._new_buffer)
        self._buffers[operation.related] = id, asked.size
        category = category_of(asked.memory_type, asked.usage, "transient")
        made_by = "hal.allocator.import" if asked.is_import else "hal.allocator.allocate"
        self._emit(
            events.BufferAllocated(
                id=id,
                bytes=asked.size,
                device=self._device(operation),
                made_by="hal.device.queue.alloca" if otherwise else made_by,
                category=otherwise if category == "transient" else category,
                requested_at=self._step,
                refused=bool(operation.status) or asked.size < 0,
                imported=asked.is_import,
            )
        )
        return id

    def _submit(self, operation: replay.Operation, submit: replay.Submit) -> None:
        device, id = self._device(operation), next(self._new_submission)
        commands = self._commands[operation.related] if submit.kind == "execute" else []
        if submit.command:
            commands = [(self._step, submit.command)]
        bound = [self._accesses(step, command, submit.table) for step, command in commands]
        accesses = tuple(access for each in bound for access in each)
        awaited = (each for each in submit.waits if not self._is_initial(each))
        waits = tuple(self._fence(each, device, is_wait=True) for each in awaited)
        signals = tuple(self._fence(each, device, is_wait=False) for each in submit.signals)
        if signals[1:]:
            self._emit(events.FenceJoined(joined := next(self._new_fence), signals))
            signals = joined, *signals
        signal = next(iter(signals), None)
        self._emit(events.Submitted(id, submit.kind, device, waits, signal, accesses))
        self._emit(events.SubmissionStarted(id))
        if submit.allocation:
            self._allocate(operation, submit.allocation, "transient")
        for (step, command), bindings in zip(commands, bound):
            if command.launch:
                self._dispatch(command.launch, bindings, step, id, device)
        if submit.kind == "dealloca" and accesses:
            self._emit(events.BufferFreed(accesses[0].buffer))
        for fence in signals:
            self._unsignalled.pop(fence, None)
            self._emit(events.FenceSignalled(fence, id))

    def _dispatch(
        self,
        launch: replay.Launch,
        bindings: tuple[records.Access, ...],
        recorded_at: int,
        submission: int,
        device: str,
    ) -> None:
        executable, export = self._export(launch)
        self.last_kernel = export.name
        self._emit(
            events.Dispatched(
                export,
                device,
                recorded_at=recorded_at,
                submission=submission,
                executable=executable,
                workgroup_count=launch.workgroup_count,
                constants=launch.constants,
                bindings=bindings,
                finished=True,
            )
        )

    def _export(self, launch: replay.Launch) -> tuple[int | None, Export]:
        id, exports = self._executables.get(launch.executable, (None, ()))
        is_known = launch.function < len(exports)
        return id, exports[launch.function] if is_known else Export(f"function {launch.function}")

    def _accesses(
        self, step: int, command: replay.Command, table: Sequence[replay.Range]
    ) -> tuple[records.Access, ...]:
        read_only = self._export(command.launch)[1].read_only if command.launch else None
        accesses = []
        for position, (buffer, offset, length, slot, writes) in enumerate(command.ranges):
            if not buffer and slot < len(table):
                buffer, offset = table[slot].buffer, offset + table[slot].offset
            if read_only and position < len(read_only):
                writes = not read_only[position]
            if known := self._buffers.get(buffer):
                id, size = known
                length = size - offset if length < 0 else length
                accesses.append(records.Access(id, offset, length, writes, step))
        return tuple(accesses)

    def _is_initial(self, point: replay.Timepoint) -> bool:
        return point.value <= self._initial_values.get(point.semaphore, 0)

    def _fence(self, point: replay.Timepoint, device: str, *, is_wait: bool) -> int:
        """Return the fence of a timepoint. A wait also ends when a greater value is signalled."""
        fences = self._fences[point.semaphore]
        if point.value not in fences:
            if is_wait and (greater := [value for value in fences if value > point.value]):
                return fences[min(greater)]
            fence = fences[point.value] = next(self._new_fence)
            self._unsignalled[fence] = self._step
            self._emit(events.FenceCreated(fence, device))
        return fences[point.value]
