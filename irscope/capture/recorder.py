"""The one place where events become rows of buffers, fences, submissions, waits and dispatches."""

from typing import Any, Protocol

from msgspec import Struct
from msgspec.structs import asdict, replace

from irscope.capture import events
from irscope.capture.records import Buffer, Dispatch, Fence, FunctionCall, Submission, Wait
from irscope.support.origin import Origins
from irscope.vm.debug_info import AllocationInfo, TensorInfo


class Rows(Protocol):
    """Where rows go: to a capture, or for a plan, to memory."""

    def put(self, record: Any) -> None: ...

    def update(self, record: type, key: object, **changes: object) -> None: ...


class Counts(Struct):
    """How far a recorder has counted, so that another can go on after its process has died."""

    calls: int = 0
    dispatches: int = 0
    order: int = 0
    """Orders the allocations, frees, signals and dispatches of one step."""


class Recorder:
    def __init__(self, rows: Rows, counts: Counts | None = None) -> None:
        self.counts = counts or Counts()
        self._rows = rows
        self._live_buffers: dict[int, Buffer] = {}
        self._stored: dict[int, Origins] = {}
        """For each buffer that a global has held, where it was first stored."""
        self._contents: dict[int, tuple[TensorInfo, ...]] = {}
        """Of the buffers that are still waiting for their memory."""
        self._infos: dict[AllocationInfo, AllocationInfo] = {}
        """Equal ones are made the same object, which a capture then stores once."""
        self._fence_devices: dict[int, str | None] = {}
        self._joins: dict[int, tuple[int, ...]] = {}

    def record(self, step: int, event: events.Event) -> None:
        """Write the rows for an event that happened during `step`."""
        if isinstance(event, events.QueueEvent):
            self._record_queue(step, event)
        elif isinstance(event, events.FenceEvent):
            self._record_fence(step, event)
        elif isinstance(event, events.BufferEvent):
            self._record_buffer(step, event)
        elif isinstance(event, events.CallBegan):
            self.counts.calls += 1
            self._rows.put(FunctionCall(self.counts.calls, event.function, first_step=step))
        else:
            status = "failed" if event.failed else "returned"
            self._rows.update(FunctionCall, self.counts.calls, status=status, last_step=step)

    def _record_buffer(self, step: int, event: events.BufferEvent) -> None:
        match event:
            case events.BufferAllocated():
                order = self._next_order()
                self._put_buffer(Buffer(allocated_at=step, allocated_order=order, **asdict(event)))
                self._note_stored(event.id)
                self._note_contents(event.id)
            case events.BufferHolds(buffer, tensors):
                self._contents[buffer] = tensors
                self._note_contents(buffer)
            case events.BufferCommitted(buffer):
                self._change_buffer(buffer, allocated_at=step, allocated_order=self._next_order())
            case events.BufferSized(buffer, size):
                self._change_buffer(buffer, bytes=size)
            case events.BufferStored(buffer, origins) if buffer not in self._stored:
                self._stored[buffer] = origins
                self._note_stored(buffer)
            case events.BufferReturned(buffer) if not self._outlives_calls(buffer):
                self._change_buffer(buffer, category="external")
            case events.BufferFreed(buffer):
                self._live_buffers.pop(buffer, None)
                self._rows.update(Buffer, buffer, freed_at=step, freed_order=self._next_order())

    def _record_fence(self, step: int, event: events.FenceEvent) -> None:
        match event:
            case events.FenceCreated(fence, device, origins):
                self._fence_devices[fence] = device
                self._rows.put(Fence(fence, step, device, origins=origins))
            case events.FenceJoined(fence, members, origins):
                devices = {self._fence_devices.get(member) for member in members}
                device = self._fence_devices[fence] = devices.pop() if len(devices) == 1 else None
                self._joins[fence] = members
                self._rows.put(Fence(fence, step, device, members, origins=origins))
            case events.FenceSignalled(fence, submission, failed):
                self._rows.update(
                    Fence,
                    fence,
                    signalled_at=step,
                    signalled_order=self._next_order(),
                    signalled_by=submission,
                    failed=failed,
                )
            case events.WaitBegan(fences, timeout_ms, origins):
                self._rows.put(Wait(step, fences, timeout_ms, origins=origins))
            case events.WaitEnded(satisfied):
                self._rows.update(Wait, step, satisfied=satisfied)

    def _record_queue(self, step: int, event: events.QueueEvent) -> None:
        match event:
            case events.Dispatched():
                self._rows.put(self._dispatch_row(step, event))
                self.counts.dispatches += 1
            case events.DispatchFinished(seconds):
                last = self.counts.dispatches - 1
                self._rows.update(Dispatch, last, finished=True, seconds=seconds)
            case events.Submitted(id, kind, device, waits_on, signal, accesses, origins):
                signals = self._signalled_with(signal)
                self._rows.put(
                    Submission(id, kind, step, device, waits_on, signals, accesses, origins=origins)
                )
                for fence in signals:
                    self._rows.update(Fence, fence, signalled_by=id)
            case events.SubmissionStarted(id):
                self._rows.update(Submission, id, ran_at=step)

    def _dispatch_row(self, step: int, event: events.Dispatched) -> Dispatch:
        fields = asdict(event)
        export = fields.pop("export")
        return Dispatch(
            index=self.counts.dispatches,
            name=export.name,
            ran_at=step,
            order=self._next_order(),
            workgroup_size=export.workgroup_size,
            shared_memory_bytes=export.shared_memory_bytes,
            registers=export.registers,
            **fields,
        )

    def _put_buffer(self, row: Buffer) -> None:
        self._live_buffers[row.id] = row
        self._rows.put(row)

    def _change_buffer(self, buffer: int, **changes: object) -> None:
        if row := self._live_buffers.get(buffer):
            self._put_buffer(replace(row, **changes))

    def _note_stored(self, buffer: int) -> None:
        """Make a buffer that a global holds a variable, which is known by that global's place."""
        if buffer in self._stored and (row := self._live_buffers.get(buffer)):
            category = "variable" if row.category == "transient" else row.category
            stored_at = () if row.made_by == "input" else self._stored[buffer][:1]
            origins = tuple(dict.fromkeys((*stored_at, *row.origins)))
            self._change_buffer(buffer, category=category, origins=origins)

    def _note_contents(self, buffer: int) -> None:
        """List a buffer's tensors. Those of an input are its buffer views, which tell more."""
        row = self._live_buffers.get(buffer)
        if row and (tensors := self._contents.pop(buffer, None)) and row.made_by != "input":
            info = AllocationInfo(row.category or "transient", None, tensors, is_observed=True)
            self._change_buffer(buffer, info=self._infos.setdefault(info, info))

    def _outlives_calls(self, buffer: int) -> bool:
        """Return whether it is a constant or a variable. Usage bits alone only guess the latter."""
        row = self._live_buffers.get(buffer)
        if row and row.category == "variable":
            return (row.info is not None and not row.info.is_observed) or buffer in self._stored
        return row is not None and row.category == "constant"

    def _signalled_with(self, fence: int | None) -> tuple[int, ...]:
        """Return the fence itself, or for a join, the members that are not joins themselves."""
        pending = [] if fence is None else [fence]
        seen: dict[int, None] = {}
        while pending:
            if (each := pending.pop()) not in seen:
                seen[each] = None
                pending += self._joins.get(each, ())
        return tuple(each for each in seen if each not in self._joins)

    def _next_order(self) -> int:
        self.counts.order += 1
        return self.counts.order
