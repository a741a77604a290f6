"""What a program does with its devices, as one stream of events for `recorder.Recorder`.

Our VM observes these events, a trace log implies them, and the `stream` dialect plans them. They
name buffers, fences and submissions by number. None is a value that the source cannot tell.
"""

from msgspec import Struct

from irscope.capture.records import Access
from irscope.support.origin import Origins
from irscope.vm.debug_info import AllocationInfo, Category, DispatchInfo, TensorInfo
from irscope.vm.executables import Export


class CallBegan(Struct, frozen=True):
    """The host calls a function of the module. An initializer is no such call."""

    function: str


class CallEnded(Struct, frozen=True):
    failed: bool = False


class BufferAllocated(Struct, frozen=True):
    """The fields are those of `records.Buffer`."""

    id: int
    bytes: int | None
    device: str | None = None
    made_by: str = ""
    category: Category | None = None
    requested_at: int | None = None
    refused: bool = False
    imported: bool = False
    origins: Origins = ()
    info: AllocationInfo | None = None


class BufferCommitted(Struct, frozen=True):
    """A queued allocation, which was reported when it was requested, gets its memory."""

    buffer: int


class BufferSized(Struct, frozen=True):
    """The size of a buffer has become known."""

    buffer: int
    bytes: int


class BufferStored(Struct, frozen=True):
    """A global now holds the buffer, which may still be waiting for its memory."""

    buffer: int
    origins: Origins = ()


class BufferHolds(Struct, frozen=True):
    """All the tensors that the run has shown to be in a buffer, where no plan tells."""

    buffer: int
    tensors: tuple[TensorInfo, ...]


class BufferReturned(Struct, frozen=True):
    """The buffer holds a result of the call."""

    buffer: int


class BufferFreed(Struct, frozen=True):
    buffer: int


class FenceCreated(Struct, frozen=True):
    fence: int
    device: str | None = None
    origins: Origins = ()


class FenceJoined(Struct, frozen=True):
    """A new fence is reached when all of its members are. They may repeat."""

    fence: int
    members: tuple[int, ...]
    origins: Origins = ()


class FenceSignalled(Struct, frozen=True):
    fence: int
    submission: int | None
    """None if the host signals it, or if it is a join."""
    failed: bool = False


class Submitted(Struct, frozen=True):
    submission: int
    kind: str
    device: str | None
    waits_on: tuple[int, ...]
    signal: int | None
    accesses: tuple[Access, ...] = ()
    origins: Origins = ()


class SubmissionStarted(Struct, frozen=True):
    submission: int


class WaitBegan(Struct, frozen=True):
    fences: tuple[int, ...]
    timeout_ms: int | None = None
    origins: Origins = ()


class WaitEnded(Struct, frozen=True):
    satisfied: bool


class Dispatched(Struct, frozen=True):
    """A kernel is launched. Unless it has `finished` already, `DispatchFinished` may follow."""

    export: Export
    device: str | None = None
    origins: Origins = ()
    recorded_at: int | None = None
    submission: int | None = None
    executable: int | None = None
    workgroup_count: tuple[int | None, int | None, int | None] | None = None
    constants: tuple[int | None, ...] = ()
    bindings: tuple[Access, ...] = ()
    bound_ranges: tuple[Access, ...] = ()
    info: DispatchInfo | None = None
    finished: bool = False
    seconds: float | None = None
    start: float | None = None


class DispatchFinished(Struct, frozen=True):
    seconds: float | None


CallEvent = CallBegan | CallEnded
BufferEvent = (
    BufferAllocated
    | BufferCommitted
    | BufferSized
    | BufferStored
    | BufferHolds
    | BufferReturned
    | BufferFreed
)
FenceEvent = FenceCreated | FenceJoined | FenceSignalled | WaitBegan | WaitEnded
QueueEvent = Submitted | SubmissionStarted | Dispatched | DispatchFinished
Event = CallEvent | BufferEvent | FenceEvent | QueueEvent
