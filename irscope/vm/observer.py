"""What a running machine tells whoever is watching it.

Events are plain data, and may be kept. They name objects (`buffer#3`, or the id 3 where the kind
is known) and never hold them, because a buffer is freed when its last reference goes. For the same
reason an observer must not keep what it finds in a frame's refs or in `Machine.objects`.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from irscope.vm.convention import Register
from irscope.vm.debug_info import Category, Site
from irscope.vm.executables import Export
from irscope.vm.status import Status

if TYPE_CHECKING:
    from irscope.vm.frame import Frame, Step
    from irscope.vm.isa import Branch, Instruction

Plain = int | float | str | None
"""A number, the name of an object, or a null reference."""


class Argument(NamedTuple):
    """An argument or a result of an import."""

    name: str
    """`size`; within a variadic list, `shape[1]` or `bindings[0].offset`."""
    register: str
    """`%i12:13`"""
    value: Plain
    text: str
    """For people: flags by name, sizes with their unit, strings quoted."""


class ImportCall(NamedTuple):
    callee: str
    site: Site
    arguments: tuple[Argument, ...]


class Allocated(NamedTuple):
    buffer: int
    size: int
    device: int
    """An index into `Machine.devices`, here and below."""
    category: Category
    """As far as the usage flags tell; `DebugInfo.allocations` knows better."""
    site: Site | None
    """The call that asked for it; None for an input of the call."""
    imported: bool
    """It is a mapped part of a file, used in place."""


class Access(NamedTuple):
    """A range of an allocation: `buffer` is never a subspan."""

    buffer: int
    offset: int
    length: int
    writes: bool | None
    """None for a binding of a kernel that does not say."""
    site: Site | None
    """The call that recorded the command."""


class Submitted(NamedTuple):
    id: int
    operation: str
    """`execute`, `alloca`, `dealloca`, `barrier`, `fill`, `copy`, `update`, `read`, ..."""
    device: int
    site: Site | None
    wait: int | None
    signal: int | None
    """Fence ids."""
    accesses: tuple[Access, ...]
    """`alloca` and `dealloca` count as writing their whole buffer."""


class Dispatched(NamedTuple):
    index: int  # type: ignore[assignment]
    """Counts from 0, in the order of execution."""
    submission: int
    device: int
    site: Site | None
    """The call that recorded it."""
    executable: int
    export: Export
    grid: tuple[int, int, int]
    constants: tuple[int, ...]
    bindings: tuple[Access, ...]


class Observer:
    """Does nothing; override what you need.

    Each call is made on the running thread, so an observer pauses the program by not returning,
    and aborts it by raising. Meanwhile it may read and change the machine. With an observer, a run
    is deterministic: submissions stay pending until the host waits for a fence or queries one.
    """

    def frame_entered(self, frame: "Frame") -> None:
        """A frame has begun. Its arguments are in its registers, and the rest are zero or null."""

    def frame_left(self, frame: "Frame") -> None:
        """A frame has run its `vm.return`, but the results have not reached the caller yet."""

    def step(self, frame: "Frame", instruction: "Instruction") -> None:
        """An instruction is about to run. Block markers are no instructions."""

    def run_frame(self, frame: "Frame") -> None:
        """Run it until it calls or returns. An override saves a call of `step` each time."""
        position = frame.position
        while position >= 0:
            frame.position = position
            self.step(frame, frame.code[position])
            position = frame.steps[position]()

    def wrote(self, frame: "Frame", words: tuple[int, ...], refs: tuple[int, ...]) -> None:
        """A call has just emptied these of `frame.refs`, or its callee has returned into them."""

    def writing(
        self, step: "Step", frame: "Frame", written: Sequence[Register], emptied: Sequence[int]
    ) -> "Step":
        """Return what to run in place of any other step that writes registers or empties refs.

        This and `jumping` are asked once for each frame, so their work is not done at each step.
        """
        return step

    def jumping(self, step: "Step", branch: "Branch") -> "Step":
        """Return what to run in place of the step that makes a branch's moves."""
        return step

    def global_written(self, name: str, value: Plain) -> None:
        """`name` is `global.i8` for the primitive at byte 8, and `global.r2` for a reference."""

    def import_called(self, call: ImportCall) -> None:
        """An import is about to run, after `step`. It reads its registers when this returns."""

    def import_returned(self, call: ImportCall, results: tuple[Argument, ...]) -> None: ...

    def executable_loaded(
        self, executable: int, format: str, data: memoryview, exports: tuple[Export, ...] | None
    ) -> None: ...

    def buffer_allocated(self, event: Allocated) -> None:
        """The device has given the memory. A queued allocation gets it once its wait is over."""

    def buffer_freed(self, buffer: int) -> None:
        """This may be called from a finalizer, so it must neither pause nor raise."""

    def buffer_returned(self, buffer: int) -> None:
        """It holds a result of the call, so it is external whatever it seemed when allocated."""

    def fence_created(self, fence: int, device: int, site: Site | None) -> None: ...

    def fence_joined(self, fence: int, members: tuple[int, ...], site: Site | None) -> None:
        """A new fence that is reached when all `members` are. They may repeat."""

    def fence_signalled(self, fence: int, submission: int | None, status: Status) -> None:
        """A fence or a join is reached. `submission` is None for a join, or if the host did it."""

    def fences_awaited(self, fences: tuple[int, ...], site: Site | None) -> None:
        """The host begins to wait; pending submissions run next."""

    def submitted(self, event: Submitted) -> None: ...

    def submission_started(self, submission: int, operation: str) -> None: ...

    def submission_finished(self, submission: int) -> None: ...

    def parameter_placed(self, scope: str, key: str, buffer: int, offset: int) -> None:
        """A parameter has been given its place in an allocation, where it may not yet be."""

    def transferred(self, accesses: tuple[Access, ...]) -> None:
        """A fill, an update or a copy has run."""

    def dispatch_started(self, event: Dispatched) -> None: ...

    def dispatch_finished(self, event: Dispatched, seconds: float | None) -> None: ...

    def watches_each_dispatch(self) -> bool:
        """Return False to let the two calls below stand for the three above, which is quicker."""
        return True

    def dispatches_planned(self, events: Sequence[Dispatched]) -> None:
        """These are about to run, with no call in between."""

    def dispatches_ran(self, seconds: Sequence[float]) -> None:
        """So many of those planned have finished. Any others are started one by one."""
