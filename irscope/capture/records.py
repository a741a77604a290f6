"""The rows of a capture. Each class is a table, and its first field is the key.

A field that ends in `_at` is the step during which something happened, so it shows at every
later step. None means that it has not happened, or that the file could not tell.
"""

import builtins
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeVar

from msgspec import Struct

from irscope.capture.journal import Context, KeptFile, Value
from irscope.capture.kinds import FileKind
from irscope.capture.registers import Register
from irscope.ir.skeleton.languages import Language, language_of_scope
from irscope.support.errors import UsageError
from irscope.support.origin import Origin, Origins
from irscope.targets import Target
from irscope.vm.debug_info import AllocationInfo, Category, DispatchInfo, KernelInfo
from irscope.vm.executables import Export
from irscope.vm.observer import Argument as Argument

T = TypeVar("T")

TABLES: dict[type, str] = {}
"""The format only grows: add a table, or a field with a default, and older captures still open."""


def table(name: str) -> Callable[[type[T]], type[T]]:
    def declare(record: type[T]) -> type[T]:
        TABLES[record] = name
        return record

    return declare


RunCheck = Literal["indices", "values", "poison", "empty-reads"]
"""What a run looks for beside its own failures.

`indices`: the kernels check their own. `values`: statistics were asked for. `poison`: fresh memory
is filled with it, and outputs have guard bytes. `empty-reads`: any read of a `tensor.empty` shows.
"""


class IreeRuntime(Struct, frozen=True):
    """The runtime of IREE's that the user would run the module with."""

    version: str | None = None
    is_named: bool = False
    """The user named it. Otherwise it is the one that was installed beside irscope."""
    has_workers: bool = True
    """Kernels run on the threads of `local-task`, and not on the caller's, as with `local-sync`."""
    worker_stack_bytes: int | None = None
    """None for IREE's default."""


@table("program")
class Program(Struct, frozen=True):
    """What was recorded. There is one row."""

    path: str
    kind: FileKind
    function: str | None = None
    signature: str | None = None
    compiler: str | None = None
    target: Target | None = None
    options: tuple[str, ...] = ()
    """As they would be given on the command line."""
    log: str | None = None
    """The uncompressed log that snapshots with an `offset` are read from."""
    finished: bool = False
    """Nothing more will be appended, and the recording was not cut short."""
    checks: tuple[RunCheck, ...] = ()
    read_only: str | None = None
    """Why the file was not compiled, though it is no log, and what its user can do instead."""
    iree_runtime: IreeRuntime = IreeRuntime()
    operand: str = ""
    """The file as it was written on the command line, where `path` is its name in messages."""
    flag_files: tuple[str, ...] = ()
    """Those that some of `options` came from."""

    def given(self, flag: str) -> list[str]:
        """Return each value that the user gave for a flag such as `--input`."""
        pairs = (option.partition("=") for option in self.options)
        return [value for name, _, value in pairs if name == flag]


@table("sources")
class Source(Struct, frozen=True):
    path: str
    text: str
    """With large constants left out and long lines cut, but with every line in its place."""


@table("snapshots")
class Snapshot(Struct, frozen=True):
    """The IR at one pass. `Capture.snapshot_text` gives the text."""

    index: int
    """From 1."""
    name: str
    phase: str | None = None
    seconds: float | None = None
    changed: bool | None = None
    """Whether the pass changed the IR. None if only a diff with another scope's dump can tell."""
    ops: int | None = None
    failed: bool = False
    before: bool = False
    """A log printed it before the pass and not after."""
    scope: str = ""
    """What it covers, as `func.func @main`; empty for the whole module."""
    parent_scope: str | None = None
    previous: int | None = None
    """The last one before it that has the same scope."""
    text_of: int | None = None
    """An earlier snapshot with the same text, which is then stored only there."""
    offset: int | None = None
    length: int | None = None
    """Where the text lies in `Program.log`, if it is not in the capture."""
    file: str | None = None
    """The file to read in place of `Program.log`, when each dump has one of its own."""

    @property
    def language(self) -> Language:
        return language_of_scope(self.scope)


@table("running_passes")
class RunningPass(Struct, frozen=True):
    """Where a compile is. The rows go when it ends, so any that are left show where it stopped."""

    part: str
    """The dispatch, or `@main` for a function; empty for the whole program."""
    name: str | None
    has_finished: bool = False
    """The named pass is only the last that is known to have finished, and a later one runs."""
    is_paused: bool = False
    """The debugger holds it at a breakpoint or a step."""

    @property
    def dispatch(self) -> str | None:
        """A part that has no symbol goes by its op's name, such as `util.initializer`."""
        is_host_code = self.part.startswith(("@", "util.", "vm."))
        return None if is_host_code else self.part or None


@table("rewrites")
class Rewrite(Struct, frozen=True):
    index: int
    snapshot: int
    """The pass during which the pattern matched."""
    pattern: str
    origins: Origins


@table("remarks")
class Remark(Struct, frozen=True):
    index: int
    rule: str
    message: str
    origins: Origins
    pass_name: str | None
    has_signed_use: bool = False
    """For a narrowed constant, whether an op reads it as signed."""


@table("diagnostics")
class Diagnostic(Struct, frozen=True):
    """What another compiler printed between the snapshots of its log."""

    index: int
    severity: Literal["error", "warning", "note", "remark"]
    message: str
    origins: Origins = ()
    snapshot: int | None = None
    """The last one before it."""


@table("trials")
class Trial(Struct, frozen=True):
    """What our own compiler made of a program that another could not lower."""

    path: str
    target: str | None = None
    error: str | None = None


@table("kernels")
class Kernel(Struct, frozen=True):
    """A kernel's resource usage, present even if the compile then failed because of it."""

    name: str
    info: KernelInfo


HazardKind = Literal["race", "subgroup-race", "unawaited", "divergent", "unwritten", "outside"]


class ThreadOp(Struct, frozen=True):
    """An op of a kernel as one thread ran it."""

    thread: int
    writes: bool
    line: int
    """In the kernel's last IR, from 1."""
    text: str
    origins: Origins


class Hazard(Struct, frozen=True):
    kind: HazardKind
    workgroup: tuple[int, int, int]
    ops: tuple[ThreadOp, ...]
    """A race's two accesses in order; or a barrier, and the branch at which the threads parted."""
    buffer: str | None = None
    buffer_bytes: int | None = None
    byte: int | None = None
    arrived: int | None = None
    """The threads that reached a divergent barrier."""

    @property
    def is_race(self) -> bool:
        return self.kind in ("race", "subgroup-race", "unawaited")


@table("kernel_checks")
class KernelCheck(Struct, frozen=True):
    """What the emulator found in some workgroups of a kernel."""

    index: int
    kernel: str
    threads: int
    dispatch: int | None = None
    """The launch whose sizes were used."""
    workgroups: tuple[tuple[int, int, int], ...] = ()
    hazards: tuple[Hazard, ...] = ()
    omission: str | None = None
    """Why some or all of the kernel was not run."""
    snapshot: int | None = None
    """That of the pass which brought its race in."""

    @property
    def has_race(self) -> bool:
        return any(hazard.is_race for hazard in self.hazards)


@table("instructions")
class Instruction(Struct, frozen=True):
    """One instruction of the module; for a trace log alone, one that the log shows."""

    id: int
    function: str
    offset: int
    op: str
    text: str
    reads: tuple[Register, ...] = ()
    """For a call, its arguments in order. What a branch moves is in each `Step` instead."""
    writes: tuple[Register, ...] = ()
    callee: str | None = None
    is_import: bool = False
    origins: Origins = ()


CallStatus = Literal["returned", "failed"]


@table("function_calls")
class FunctionCall(Struct, frozen=True):
    """A call by the host. A run is a list of them, after the steps of the module's initializer."""

    index: int
    """From 1."""
    function: str
    first_step: int
    last_step: int | None = None
    status: CallStatus | None = None
    """None until it has ended."""

    def holds(self, step: int | None) -> bool:
        if step is None:
            return False
        return self.first_step <= step and (self.last_step is None or step <= self.last_step)


@table("applications")
class Application(Struct, frozen=True):
    """A Python program that ran on IREE's runtime, and whose calls the run repeats."""

    status: int
    """As it exited; negative for a signal."""
    contexts: tuple[Context, ...]
    release: str | None = None
    """Of its runtime."""
    source: KeptFile | None = None
    compiler_arguments: tuple[str, ...] = ()
    """Those with which `iree-compile` makes the module from the source."""
    gap: str | None = None
    """Why the journal lacks the program's later calls."""


@table("application_calls")
class ApplicationCall(Struct, frozen=True):
    """A call as it went in the application's own runtime."""

    index: int
    """From 1, as that of the `FunctionCall` which repeats it."""
    context: int
    """From 1."""
    function: str
    """Its name in the module that joins those of all contexts."""
    inputs: tuple[Value, ...]
    """Without the two fences of an asynchronous function."""
    outcome: Literal["begun", "queued", "returned", "raised"] = "begun"
    """A call is `queued` if it is asynchronous, and its fence was never seen to be reached."""
    results: tuple[Value, ...] = ()
    error: str | None = None
    overlaps: bool = False
    """Another thread was calling the same context when it began."""


@table("differences")
class Difference(Struct, frozen=True):
    """A result that has other bits here than it had in the application."""

    name: str
    """That of its `Tensor`."""
    call: int
    result: int
    theirs: str
    ours: str
    """These two are the first elements that differ, or the types if those do."""
    digest: str
    """Of our result."""
    first: tuple[int, ...] | None = None
    elements: int = 0
    differing: int = 0
    max_error: str | None = None
    is_rounding: bool = False
    is_repeatable: bool | None = None
    """Whether an earlier replay gave the same; None if there was none."""


@table("calls")
class Call(Struct, frozen=True):
    """A call to an import."""

    step: int
    callee: str
    arguments: tuple[Argument, ...]
    results: tuple[Argument, ...] | None = None
    """None until it returns."""


@table("truncations")
class Truncation(Struct, frozen=True):
    """An operand of which a trace log printed only the low word."""

    index: int
    step: int
    line: int
    """Of the log, from 1."""
    callee: str
    argument: str
    printed: int
    value: int


@table("gaps")
class Gap(Struct, frozen=True):
    """An instruction too long for a trace log, which has `<<disassembly failed>>` in its place."""

    line: int
    step: int
    """The last one before it."""


@table("parameters")
class Parameter(Struct, frozen=True):
    """An entry of a parameter file."""

    index: int
    scope: str
    key: str
    size: int
    type: str | None
    """Such as `4x8xf32`, if the file says."""
    is_splat: bool
    sample: bytes
    """Its first bytes, or the pattern of a splat."""
    requested: int | None
    """The end of the furthest range that the program loaded."""


@table("objects")
class Object(Struct, frozen=True):
    """What a ref other than a fence stood for when it was first seen."""

    ref: str
    text: str
    buffer: int | None = None
    offset: int = 0
    length: int | None = None
    """For a buffer or a buffer view, the allocation and the range of it."""
    type: str | None = None
    """For a buffer view, as `2x4xf32`."""


@table("devices")
class Device(Struct, frozen=True):
    name: str
    """`cpu`; a second device of one kind is `cpu:1`."""
    target: Target | None = None


@table("executables")
class Executable(Struct, frozen=True):
    """One that the program loaded."""

    id: int
    format: str
    exports: tuple[Export, ...] | None
    """None for a format that we cannot look into."""


@table("buffers")
class Buffer(Struct, frozen=True):
    """An allocation. A subspan of one is an `Object`."""

    id: int
    bytes: int | None
    allocated_at: int
    device: str | None = None
    made_by: str = ""
    """The import that made it, or `input`."""
    category: Category | None = None
    """None if neither the compiler nor the buffer's usage bits tell."""
    freed_at: int | None = None
    requested_at: int | None = None
    """The step of that call. A queued allocation gets its memory later, once its wait is over."""
    allocated_order: int = 0
    freed_order: int | None = None
    """Much happens in the one step of a wait; these and `Dispatch.order` share one counter."""
    refused: bool = False
    """The device could not give it, so it never held memory."""
    imported: bool = False
    """It is a mapped part of a file, used in place."""
    origins: Origins = ()
    info: AllocationInfo | None = None


@table("fences")
class Fence(Struct, frozen=True):
    id: int
    created_at: int
    device: str | None = None
    joins: tuple[int, ...] = ()
    """For the result of a join, the fences as they were passed, with repeats."""
    signalled_at: int | None = None
    signalled_order: int = 0
    """Of the counter that `Dispatch.order` has."""
    signalled_by: int | None = None
    """The submission that signals it, known once that is queued; None if the host does."""
    failed: bool = False
    origins: Origins = ()


class Access(NamedTuple):
    """A range of a buffer that has memory of its own (never of a subspan)."""

    buffer: int
    offset: int
    length: int | None
    writes: bool | None
    """None if it may."""
    recorded_at: int | None = None
    """The step of the call that recorded the command."""


@table("submissions")
class Submission(Struct, frozen=True):
    """One operation on a device's queue."""

    id: int
    kind: str
    """The last part of the import's name: `execute`, `alloca`, `dealloca`, `barrier`, `copy`."""
    queued_at: int
    device: str | None = None
    waits_on: tuple[int, ...] = ()
    signals: tuple[int, ...] = ()
    accesses: tuple[Access, ...] = ()
    ran_at: int | None = None
    origins: Origins = ()


@table("waits")
class Wait(Struct, frozen=True):
    """The host waiting for fences, or querying one and finding it reached."""

    step: int
    fences: tuple[int, ...]
    timeout_ms: int | None = None
    """None for no limit."""
    satisfied: bool | None = None
    origins: Origins = ()


@table("dispatches")
class Dispatch(Struct, frozen=True):
    """One launch of a kernel. The row is written before it runs, in the order of execution."""

    index: int
    name: str
    ran_at: int
    recorded_at: int | None = None
    """The step of the call that put it in a command buffer: its call site."""
    submission: int | None = None
    device: str | None = None
    order: int = 0
    executable: int | None = None
    workgroup_count: tuple[int | None, int | None, int | None] | None = None
    workgroup_size: tuple[int, int, int] | None = None
    shared_memory_bytes: int | None = None
    constants: tuple[int | None, ...] = ()
    bindings: tuple[Access, ...] = ()
    finished: bool = False
    seconds: float | None = None
    origins: Origins = ()
    info: DispatchInfo | None = None
    registers: int | None = None
    bound_ranges: tuple[Access, ...] = ()
    """What the kernel was given, if `bindings` has been narrowed to the tensors within that."""
    start: float | None = None
    """Seconds after the first launch began. Only an `.ireeprof` file tells."""


class TensorValues(NamedTuple):
    """Statistics of one input or output of a dispatch."""

    binding: int
    type: str
    elements: int
    min: int | float | None = None
    max: int | float | None = None
    mean: float | None = None
    rms: float | None = None
    """These four are of the finite elements. Only an output has the last two."""
    nans: int = 0
    infs: int = 0
    first_nan: tuple[int, ...] | None = None
    first_inf: tuple[int, ...] | None = None
    poisoned: int = 0
    """How many elements hold what `--sanitize` fills fresh memory with."""
    is_updated: bool = False
    """It is written in place or in part, so it is both an input and an output."""
    writers: tuple[tuple[int, int], ...] = ()
    """For an input, each dispatch that made a part of it, and which of its outputs that was."""

    def __str__(self) -> str:
        odd = [f"{n} {name}" for n, name in ((self.nans, "NaN"), (self.infs, "Inf")) if n]
        finite = [] if self.min is None else [f"{self.min:.4g} to {self.max:.4g}"]
        return ", ".join([self.type, *finite, *odd])


class NanOrigin(NamedTuple):
    """What the reference evaluator saw at the op that makes a NaN."""

    nans: int
    first: tuple[int, ...]
    fed_by: Origin | None = None
    """The op that made the infinities among its operands."""
    hidden_by: Origin | None = None
    op: str | None = None
    """Its name, such as `math.sqrt`."""


@table("dispatch_values")
class DispatchValues(Struct, frozen=True):
    """What `--values` saw. A tensor whose type or place is not known is left out."""

    dispatch: int
    inputs: tuple[TensorValues, ...]
    outputs: tuple[TensorValues, ...]
    origins: Origins = ()
    """The first is the op that made its NaNs, hid them or overflowed, if that is known."""
    birth: NanOrigin | None = None
    """If a NaN is born in it."""
    is_searched: bool = False
    """It is known whether the kernel made a NaN that its outputs do not show."""
    is_guarded: bool = False
    """Its kernel has no checks of its own, and its accesses were checked in the reference."""
    uses_poison: bool = False
    """The reference showed that its outputs depend on poisoned elements of its inputs."""

    @property
    def summary(self) -> str:
        """Of all that it wrote: the worst that there is, or else the range."""
        if nans := sum(each.nans for each in self.outputs):
            return f"{nans} NaN"
        if infs := sum(each.infs for each in self.outputs):
            return f"{infs} Inf"
        ends = [end for each in self.outputs for end in (each.min, each.max) if end is not None]
        return f"{min(ends):.3g} to {max(ends):.3g}" if ends else ""


@table("tensors")
class Tensor(Struct, frozen=True):
    """An input or a result of a function call."""

    name: str
    """`input0` or `result0`, and from the second call on, `call2.input0`."""
    type: str
    bytes: int
    text: str
    """As IREE prints it, cut if long."""
    buffer: int | None = None
    data: builtins.bytes | None = None
    """Row-major elements; None if they are too many to keep, or the device has no memory."""
    poisoned: int = 0
    """How many elements hold poison, if fresh memory was filled with it."""


def tensor_name(call: int, name: str) -> str:
    """Return the key of the tensor that is called `name`, such as `input0`, within a call."""
    return name if call == 1 else f"call{call}.{name}"


def call_of_tensor(key: str) -> int:
    call, _, name = key.partition(".")
    return int(call.removeprefix("call")) if name else 1


@table("edits")
class Edit(Struct, frozen=True):
    """A change that the user made with `set`, which re-running repeats."""

    index: int
    at: tuple[int, int | None, bool]
    """The step, and within it the dispatch and whether that had run."""
    text: str
    data: bytes
    register: Register | None = None
    buffer: int | None = None
    offset: int = 0


@table("failures")
class Failure(Struct, frozen=True):
    stage: Literal["usage", "compile", "run", "engine"]
    """`engine` is a crash, a kill or a full disk: the recording is cut short."""
    message: str
    rule: str | None = None
    """The finding rule that explains it."""
    hint: str | None = None
    origins: Origins = ()
    pass_name: str | None = None
    step: int | None = None
    dispatch: int | None = None
    status: str | None = None
    """The VM's status code, by name."""
    asked_at: int | None = None
    """For queue work, which fails at a later `step`: the step of the call that asked for it."""
    evidence: dict[str, Any] = {}
    """What the VM's `Trap` or the compiler's error carried for the finding rule."""

    def as_usage_error(self) -> UsageError:
        return UsageError(self.message, at=next(iter(self.origins), None), hint=self.hint)

    def __str__(self) -> str:
        place = f"{self.origins[0]}: " if self.origins else ""
        return f"{place}{self.message}" + (f"\n  hint: {self.hint}" if self.hint else "")


RUN_TABLES = (
    FunctionCall,
    Call,
    Object,
    Device,
    Executable,
    Buffer,
    Fence,
    Submission,
    Wait,
    Dispatch,
    DispatchValues,
    Tensor,
    Difference,
    Edit,
    Failure,
)
"""The tables that running fills, and that running again empties."""
