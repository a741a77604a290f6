"""Recording what the HAL does: buffers, fences, submissions and dispatches."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import count, islice
from typing import Any

from msgspec.structs import replace

from irscope.capture import plans, records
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

Sites = dict[Site | None, list[int]]
"""For each call that recorded commands, the steps at which it did."""


@cache
def _kind_bits(kind: str) -> int:
    return Ref(kind, 0).bits


class HalRecorder(observer.Observer):
    def __init__(
        self, writer: CaptureWriter, info: DebugInfo | None, devices: Sequence[str]
    ) -> None:
        self.writer = writer
        self.info = info or DebugInfo("")
        self.origins: dict[Site | None, Origins] = {}
        self.running_dispatch: int | None = None
        self.returned_buffers: list[int] = []
        self._devices = devices
        self._order = count(1)
        self._call: observer.ImportCall | None = None
        self._last_step_of: dict[Site | None, int] = {}
        self._described: set[str] = set()
        self._requests: dict[int, tuple[int, str]] = {}
        """For each buffer that may get its memory later, the step and the import that asked."""
        self._stored: dict[int, Origins] = {}
        """For each buffer that a global has held, where it was first stored whole."""
        self._commands: defaultdict[object, Sites] = defaultdict(lambda: defaultdict(list))
        self._submitted: dict[int, dict[Site | None, Iterator[int]]] = {}
        self._joins: dict[int, tuple[int, ...]] = {}
        self._fence_devices: dict[int, str | None] = {}
        self._wait_step: int | None = None
        self._freed: list[tuple[int, int, int]] = []
        self._planned: plans.Rows = []
        self._unstarted: deque[records.Dispatch] = deque()
        """Those that were planned, and have not run yet."""
        for each in (*self.info.allocations.values(), *self.info.dispatches.values()):
            writer.put_info(each)

    @property
    def now(self) -> int:
        return step if (step := self.writer.step) > 0 else 0

    def bits_of(self, value: Object | None) -> int:
        """A ref as the capture stores it. An object is described when it is first seen."""
        if value is None:
            return 0
        if value.kind != "fence" and value.name not in self._described:
            self._described.add(value.name)
            self._describe(value)
        return _kind_bits(value.kind) | value.id

    def settle(self) -> None:
        """Write what finalizers reported; they may run at positions when nothing can be written."""
        while self._freed:
            buffer, step, order = self._freed.pop()
            self.writer.update(records.Buffer, buffer, freed_at=step, freed_order=order)

    def import_called(self, call: observer.ImportCall) -> None:
        self._call, now = call, self.now
        self._last_step_of[call.site] = now
        arguments: Any = call.arguments  # which are stored as the capture's own would be
        self.writer.put(records.Call(now, call.callee, arguments))
        if call.callee.startswith("hal.command_buffer.") and arguments:
            self._commands[arguments[0].value][call.site].append(now)

    def import_returned(
        self, call: observer.ImportCall, results: tuple[observer.Argument, ...]
    ) -> None:
        self._call = None
        self.writer.update(records.Call, self.now, results=results)
        reached = bool(results) and results[0].value == Status.OK
        if call.callee == "hal.fence.query" and reached and call.arguments[0].value:
            self.fences_awaited((Ref.parse(str(call.arguments[0].value)).number,), call.site)
        if self._wait_step == self.now:
            self.writer.update(records.Wait, self.now, satisfied=reached)

    def executable_loaded(
        self, executable: int, format: str, data: memoryview, exports: tuple[Export, ...] | None
    ) -> None:
        self.writer.put(records.Executable(executable, format, exports))

    def buffer_allocated(self, event: observer.Allocated) -> None:
        now = (self.now, self._call.callee if self._call else "input")
        requested_at, made_by = self._requests.pop(event.buffer, now)
        self._put_buffer(event, requested_at, made_by)

    def buffer_freed(self, buffer: int) -> None:
        self._freed.append((buffer, self.now, next(self._order)))

    def buffer_returned(self, buffer: int) -> None:
        self.returned_buffers.append(buffer)
        self.writer.execute(
            "UPDATE buffers SET category = 'external'"
            " WHERE id = ? AND coalesce(category, '') NOT IN ('constant', 'variable')",
            buffer,
        )

    def buffer_stored(self, buffer: Buffer, site: Site) -> None:
        """IREE tells what a buffer is only by the global that it stores the buffer in."""
        allocation = buffer.allocation
        if self.info.allocations or allocation.id in self._stored:
            return
        self._stored[allocation.id] = self.origins.get(site, ()) if buffer is allocation else ()
        if row := self.writer.capture.get(records.Buffer, allocation.id):
            self._put_stored(row)

    def _put_stored(self, row: records.Buffer) -> None:
        category = "variable" if row.category == "transient" else row.category
        origins = (
            row.origins if row.made_by == "input" else (*self._stored[row.id][:1], *row.origins)
        )
        self.writer.put(replace(row, category=category, origins=tuple(dict.fromkeys(origins))))

    def allocation_refused(self, trap: Trap) -> None:
        size, device = trap.evidence.get("size"), trap.evidence.get("device", 0)
        if isinstance(size, int) and isinstance(device, int):
            known = [Ref.parse(name).number for name in self._described if "buffer#" in name]
            known += [id for (id,) in self.writer.capture.query("SELECT id FROM buffers")]
            event = observer.Allocated(
                max(known, default=0) + 1, size, device, "transient", trap.site, False
            )
            step = self._last_step_of.get(trap.site, self.now)
            call = self.writer.capture.call(step)
            self._put_buffer(event, step, call.callee if call else "input", refused=True)

    def step_of(self, site: Site | None) -> int | None:
        """When an import was last called from there."""
        return self._last_step_of.get(site)

    def fence_created(self, fence: int, device: int, site: Site | None) -> None:
        name = self._fence_devices[fence] = self._devices[device]
        self.writer.put(records.Fence(fence, self.now, name, origins=self.origins.get(site, ())))

    def fence_joined(self, fence: int, members: tuple[int, ...], site: Site | None) -> None:
        devices = {self._fence_devices.get(member) for member in members}
        name = self._fence_devices[fence] = devices.pop() if len(devices) == 1 else None
        self._joins[fence] = members
        origins = self.origins.get(site, ())
        self.writer.put(records.Fence(fence, self.now, name, members, origins=origins))

    def fence_signalled(self, fence: int, submission: int | None, status: Status) -> None:
        when = {"signalled_at": self.now, "signalled_order": next(self._order)}
        self.writer.update(
            records.Fence, fence, **when, signalled_by=submission, failed=bool(status)
        )

    def fences_awaited(self, fences: tuple[int, ...], site: Site | None) -> None:
        given = {a.name: a.value for a in self._call.arguments} if self._call else {}
        timeout = given.get("timeout_ms")
        limit = timeout if isinstance(timeout, int) and timeout >= 0 else None
        self._wait_step = self.now
        self.writer.put(records.Wait(self.now, fences, limit, origins=self.origins.get(site, ())))

    def submitted(self, event: observer.Submitted) -> None:
        sites: Sites = {}
        for argument in self._call.arguments if self._call else ():
            sites |= self._commands.get(argument.value, {})
        self._submitted[event.id] = {site: iter(steps) for site, steps in sites.items()}
        signals, now = tuple(self._leaves(event.signal)), [self.now]
        accesses: Any = [
            (buffer, offset, length, writes, sites.get(site, now)[0])
            for buffer, offset, length, writes, site in event.accesses
        ]
        self.writer.put(
            records.Submission(
                *(event.id, event.operation, self.now, self._devices[event.device]),
                waits_on=() if event.wait is None else (event.wait,),
                signals=signals,
                accesses=accesses,
                origins=self.origins.get(event.site, ()),
            )
        )
        for fence in signals:
            self.writer.update(records.Fence, fence, signalled_by=event.id)
        if event.operation == "alloca" and self._call:
            self._requests |= {a.buffer: (self.now, self._call.callee) for a in event.accesses}

    def submission_started(self, submission: int, operation: str) -> None:
        self.writer.update(records.Submission, submission, ran_at=self.now)

    def submission_finished(self, submission: int) -> None:
        self._submitted.pop(submission, None)

    def dispatch_started(self, event: observer.Dispatched) -> None:
        self.running_dispatch = event.index
        self.writer.put(
            self._unstarted.popleft() if self._unstarted else self._dispatches([event])[0]
        )

    def dispatch_finished(self, event: observer.Dispatched, seconds: float | None) -> None:
        self.running_dispatch = None
        self.writer.update(records.Dispatch, event.index, finished=True, seconds=seconds)

    def dispatches_planned(self, events: Sequence[observer.Dispatched]) -> None:
        dispatches = self._dispatches(events)
        self._unstarted = deque(dispatches)
        self.settle()
        self._planned = plans.announce(self.writer, dispatches, progress().marks)

    def dispatches_ran(self, seconds: Sequence[float]) -> None:
        plans.conclude(self.writer, self._planned, seconds)
        self._unstarted = deque(islice(self._unstarted, len(seconds), None))

    def _dispatches(self, events: Sequence[observer.Dispatched]) -> list[records.Dispatch]:
        rows, now = [], self.now
        for index, submission, device, site, executable, export, grid, constants, ranges in events:
            steps = self._submitted[submission].get(site)
            recorded_at = next(steps, now) if steps else now
            info = self.info.dispatches.get(site) if site else None
            bindings: Any = [
                (buffer, offset, length, n in info.written if info else may_write, recorded_at)
                for n, (buffer, offset, length, may_write, _) in enumerate(ranges)
            ]
            row = records.Dispatch(
                index,
                export.name,
                now,
                recorded_at,
                submission,
                self._devices[device],
                next(self._order),
                executable,
                grid,
                export.workgroup_size,
                export.shared_memory_bytes,
                constants,
                bindings,
                origins=(info and info.origins) or self.origins.get(site, ()),
                info=info,
                registers=export.registers,
            )
            rows.append(row)
        return rows

    def _put_buffer(
        self, event: observer.Allocated, requested_at: int, made_by: str, *, refused: bool = False
    ) -> None:
        info = self.info.allocations.get(event.site) if event.site else None
        put = self._put_stored if event.buffer in self._stored else self.writer.put
        put(
            records.Buffer(
                *(event.buffer, event.size, self.now, self._devices[event.device], made_by),
                category=info.category if info else event.category,
                requested_at=requested_at,
                allocated_order=next(self._order),
                refused=refused,
                imported=event.imported,
                origins=self.origins.get(event.site, ()),
                info=info,
            )
        )

    def _leaves(self, fence: int | None) -> Iterable[int]:
        """Signalling a join signals its members."""
        pending, seen = [] if fence is None else [fence], {}
        while pending:
            if (each := pending.pop()) not in seen:
                seen[each] = each not in self._joins
                pending += self._joins.get(each, ())
        return [each for each, is_leaf in seen.items() if is_leaf]

    def _describe(self, value: Object) -> None:
        buffer = value.buffer if isinstance(value, BufferView) else value
        if not isinstance(buffer, Buffer):
            self.writer.put(records.Object(value.name, value.describe()))
            return
        place = (buffer.allocation.id, buffer.offset, buffer.size)
        type = value.type_text if isinstance(value, BufferView) else None
        self.writer.put(records.Object(value.name, value.describe(), *place, type))
