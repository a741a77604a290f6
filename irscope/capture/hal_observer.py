"""Turns what our VM's HAL does into events, and records its import calls and objects."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import attrgetter

from msgspec.structs import replace

from irscope.capture import events, records, recovery
from irscope.capture.packed_tensors import PackedTensors
from irscope.capture.recorder import Recorder
from irscope.capture.registers import Ref
from irscope.capture.writer import CaptureWriter
from irscope.support.origin import Origins
from irscope.vm import observer
from irscope.vm.debug_info import DebugInfo, Site
from irscope.vm.executables import Export
from irscope.vm.hal.buffers import Buffer, BufferView
from irscope.vm.hal.cpu.progress import progress
from irscope.vm.objects import Object
from irscope.vm.status import Status, Trap

StepsBySite = dict[Site | None, list[int]]
"""For each call that recorded commands, the steps at which it did."""


class HalObserver(observer.Observer):
    def __init__(
        self, writer: CaptureWriter, info: DebugInfo | None, devices: Sequence[str]
    ) -> None:
        self.writer = writer
        self.recorder = Recorder(writer)
        self.info = info or DebugInfo("")
        self.origins: dict[Site | None, Origins] = {}
        self.running_dispatch: int | None = None
        self.returned_buffers: list[int] = []
        self._devices = devices
        self._import_call: observer.ImportCall | None = None
        self._last_step_of: dict[Site | None, int] = {}
        self._described: set[str] = set()
        self._requests: dict[int, tuple[int, str]] = {}
        """For each buffer that may get its memory later, the step and the import that asked."""
        self._commands: defaultdict[object, StepsBySite] = defaultdict(lambda: defaultdict(list))
        self._submitted: dict[int, dict[Site | None, Iterator[int]]] = {}
        self._wait_step: int | None = None
        self._freed: deque[tuple[int, events.BufferFreed]] = deque()
        self._planned: deque[events.Dispatched] = deque()
        """The dispatches that were to run together, and have not started yet."""
        self._packed = PackedTensors(self.info.packing) if self.info.packing else None
        self._dispatch_sites: set[Site | None] = set()
        for each in (*self.info.allocations.values(), *self.info.dispatches.values()):
            writer.put_info(each)

    @property
    def now(self) -> int:
        return max(self.writer.step, 0)

    def emit(self, event: events.Event) -> None:
        self.record_frees()
        self.recorder.record(self.now, event)

    def record_frees(self) -> None:
        """Record what finalizers reported. They may run when nothing can be written."""
        while self._freed:
            step, event = self._freed.popleft()
            self.recorder.record(step, event)
            if self._packed:
                self._packed.forget(event.buffer)

    def record_contents(self) -> None:
        """Record the tensors that have been seen in IREE's buffers since the last time."""
        for buffer, tensors in self._packed.take_changes() if self._packed else ():
            self.recorder.record(self.now, events.BufferHolds(buffer, tensors))

    def flush(self) -> None:
        self.record_frees()
        self.writer.flush()

    def forget_pending(self) -> None:
        """Forget the work that was under way in a call that has been cut short."""
        self.running_dispatch = self._import_call = None
        self._planned.clear()

    def bits_of(self, value: Object | None) -> int:
        """Return a ref as the capture stores it. An object is described when it is first seen."""
        if value is None:
            return 0
        if value.kind != "fence" and value.name not in self._described:
            self._described.add(value.name)
            self._describe(value)
        return Ref(value.kind, value.id).bits

    def step_of(self, site: Site | None) -> int | None:
        """Return the step at which an import was last called from the site."""
        return self._last_step_of.get(site)

    def import_called(self, call: observer.ImportCall) -> None:
        now = self._last_step_of[call.site] = self.now
        self._import_call = call
        self.writer.put(records.Call(now, call.callee, call.arguments))
        if call.callee.startswith("hal.command_buffer.") and call.arguments:
            self._commands[call.arguments[0].value][call.site].append(now)
            if call.callee.startswith("hal.command_buffer.dispatch"):
                self._dispatch_sites.add(call.site)
        self.flush()

    def import_returned(
        self, call: observer.ImportCall, results: tuple[observer.Argument, ...]
    ) -> None:
        self._import_call = None
        self.writer.update(records.Call, self.now, results=results)
        reached = bool(results) and results[0].value == Status.OK
        if call.callee == "hal.fence.query" and reached and call.arguments[0].value:
            self.fences_awaited((Ref.parse(str(call.arguments[0].value)).number,), call.site)
        if self._wait_step == self.now:
            self.emit(events.WaitEnded(reached))

    def executable_loaded(
        self, executable: int, format: str, data: memoryview, exports: tuple[Export, ...] | None
    ) -> None:
        self.writer.put(records.Executable(executable, format, exports))

    def buffer_allocated(self, event: observer.Allocated) -> None:
        this_call = (self.now, self._import_call.callee if self._import_call else "input")
        self.emit(self._allocation(event, *self._requests.pop(event.buffer, this_call)))

    def buffer_freed(self, buffer: int) -> None:
        self._freed.append((self.now, events.BufferFreed(buffer)))

    def buffer_returned(self, buffer: int) -> None:
        self.returned_buffers.append(buffer)
        self.emit(events.BufferReturned(buffer))

    def buffer_stored(self, buffer: Buffer, site: Site) -> None:
        """Report a store to a global, which is all that tells what a buffer of IREE's is for."""
        if not self.info.allocations:
            origins = self.origins.get(site, ()) if buffer is buffer.allocation else ()
            self.emit(events.BufferStored(buffer.allocation.id, origins))
        if self._packed:
            for tensor in self._packed.packing.stores.get(site.function, {}).get(site.offset, ()):
                self._packed.place(buffer.allocation.id, buffer.offset, tensor)
            self.record_contents()

    def parameter_placed(self, scope: str, key: str, buffer: int, offset: int) -> None:
        if self._packed and (tensor := self._packed.packing.parameters.get(f"{scope}::{key}")):
            self._packed.place(buffer, offset, tensor)

    def allocation_refused(self, trap: Trap) -> None:
        size, device = trap.evidence.get("size"), trap.evidence.get("device", 0)
        if not (isinstance(size, int) and isinstance(device, int)):
            return
        known = [Ref.parse(name).number for name in self._described if "buffer#" in name]
        known += [id for (id,) in self.writer.capture.query("SELECT id FROM buffers")]
        unused_id = max(known, default=0) + 1
        wanted = observer.Allocated(unused_id, size, device, "transient", trap.site, False)
        step = self._last_step_of.get(trap.site, self.now)
        call = self.writer.capture.call(step)
        allocation = self._allocation(wanted, step, call.callee if call else "input")
        self.emit(replace(allocation, refused=True))

    def fence_created(self, fence: int, device: int, site: Site | None) -> None:
        self.emit(events.FenceCreated(fence, self._devices[device], self.origins.get(site, ())))

    def fence_joined(self, fence: int, members: tuple[int, ...], site: Site | None) -> None:
        self.emit(events.FenceJoined(fence, members, self.origins.get(site, ())))

    def fence_signalled(self, fence: int, submission: int | None, status: Status) -> None:
        self.emit(events.FenceSignalled(fence, submission, failed=status != Status.OK))

    def fences_awaited(self, fences: tuple[int, ...], site: Site | None) -> None:
        arguments = self._import_call.arguments if self._import_call else ()
        timeout = next((each.value for each in arguments if each.name == "timeout_ms"), None)
        limit = timeout if isinstance(timeout, int) and timeout >= 0 else None
        self._wait_step = self.now
        self.emit(events.WaitBegan(fences, limit, self.origins.get(site, ())))

    def submitted(self, event: observer.Submitted) -> None:
        call, now = self._import_call, self.now
        steps: StepsBySite = {}
        for argument in call.arguments if call else ():
            steps |= self._commands.get(argument.value, {})
        self._submitted[event.id] = {site: iter(each) for site, each in steps.items()}
        if self._packed and event.operation not in ("alloca", "dealloca"):
            self._packed.submit(event, self._dispatch_sites)
        accesses = []
        for site, group in groupby(event.accesses, key=attrgetter("site")):
            info = self.info.dispatches.get(site) if site else None
            recorded_at = steps[site][0] if site in steps else now
            for index, (buffer, offset, length, writes, _) in enumerate(group):
                # A CPU executable does not say what it writes, but our debug information does.
                if writes is None and info:
                    writes = index % len(info.bindings) in info.written
                accesses.append(records.Access(buffer, offset, length, writes, recorded_at))
        self.emit(
            events.Submitted(
                submission=event.id,
                kind=event.operation,
                device=self._devices[event.device],
                waits_on=() if event.wait is None else (event.wait,),
                signal=event.signal,
                accesses=tuple(accesses),
                origins=self.origins.get(event.site, ()),
            )
        )
        if event.operation == "alloca" and call:
            self._requests |= {access.buffer: (now, call.callee) for access in event.accesses}

    def submission_started(self, submission: int, operation: str) -> None:
        self.emit(events.SubmissionStarted(submission))
        if operation not in ("alloca", "dealloca", "barrier", "execute"):
            self.flush()  # A transfer runs native code, which may take long or crash.

    def submission_finished(self, submission: int) -> None:
        self._submitted.pop(submission, None)
        if self._packed:
            self._packed.finish(submission)
            self.record_contents()

    def dispatch_started(self, event: observer.Dispatched) -> None:
        self.running_dispatch = event.index
        self.emit(self._planned.popleft() if self._planned else self._dispatch(event))
        self.flush()

    def dispatch_finished(self, event: observer.Dispatched, seconds: float | None) -> None:
        self.running_dispatch = None
        self.emit(events.DispatchFinished(seconds))

    def dispatches_planned(self, events: Sequence[observer.Dispatched]) -> None:
        self._planned = deque(map(self._dispatch, events))
        self.record_frees()
        pending = recovery.Pending(list(self._planned), self.recorder.counts, progress().marks)
        recovery.leave_pending(self.writer, pending)

    def dispatches_ran(self, seconds: Sequence[float]) -> None:
        for each in seconds:
            self.emit(replace(self._planned.popleft(), finished=True, seconds=each))

    def _dispatch(self, event: observer.Dispatched) -> events.Dispatched:
        steps = self._submitted[event.submission].get(event.site)
        recorded_at = next(steps, self.now) if steps else self.now
        info = self.info.dispatches.get(event.site) if event.site else None
        accesses: Sequence[observer.Access] = event.bindings
        if self._packed:
            accesses, info = self._packed.launch(event, self.origins.get(event.site, ()))
        bindings = [
            records.Access(
                buffer, offset, length, index in info.written if info else writes, recorded_at
            )
            for index, (buffer, offset, length, writes, _) in enumerate(accesses)
        ]
        given = (records.Access(*access[:4]) for access in event.bindings)
        return events.Dispatched(
            export=event.export,
            device=self._devices[event.device],
            origins=info.origins if info and info.origins else self.origins.get(event.site, ()),
            recorded_at=recorded_at,
            submission=event.submission,
            executable=event.executable,
            workgroup_count=event.grid,
            constants=event.constants,
            bindings=tuple(bindings),
            bound_ranges=() if accesses is event.bindings else tuple(given),
            info=info,
        )

    def _allocation(
        self, event: observer.Allocated, requested_at: int, made_by: str
    ) -> events.BufferAllocated:
        info = self.info.allocations.get(event.site) if event.site else None
        return events.BufferAllocated(
            id=event.buffer,
            bytes=event.size,
            device=self._devices[event.device],
            made_by=made_by,
            category=info.category if info else event.category,
            requested_at=requested_at,
            imported=event.imported,
            origins=self.origins.get(event.site, ()),
            info=info,
        )

    def _describe(self, value: Object) -> None:
        buffer = value.buffer if isinstance(value, BufferView) else value
        if not isinstance(buffer, Buffer):
            self.writer.put(records.Object(value.name, value.describe()))
            return
        place = (buffer.allocation.id, buffer.offset, buffer.size)
        type = value.type_text if isinstance(value, BufferView) else None
        self.writer.put(records.Object(value.name, value.describe(), *place, type))
