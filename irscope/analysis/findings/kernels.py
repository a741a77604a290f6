"""Kernels that need more shared memory or stack than they may have."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from irscope.analysis.dispatches import Launch, kernel_usages, launches
from irscope.analysis.findings import needs
from irscope.analysis.findings.finding import Finding, NotChecked, Severity, rule
from irscope.analysis.findings.tiles import fitting_tile
from irscope.analysis.wording import SourceText, short_location
from irscope.capture.reader import Capture
from irscope.capture.records import Failure, Snapshot
from irscope.importers.dialects import triton
from irscope.importers.dialects.functions import OpText
from irscope.importers.dialects.iree_kernels import kernels_in_snapshots, pass_that_broke, tile_of
from irscope.importers.dialects.local_memory import allocations_in, buffers_in
from irscope.importers.facts import LocalAllocation
from irscope.importers.resource_usage import ResourceUsage, itemise, total
from irscope.ir.skeleton.parsing import packed_bytes
from irscope.support.text import count, exact_bytes
from irscope.targets import GPU_TARGETS
from irscope.vm.debug_info import LocalBuffer

_SHARED, _STACK = "shared-memory-over-limit", "unbounded-stack-allocation"
MAX_KERNELS = 10
"""Tracing a fault back reads a kernel's whole history, and a model repeats its faults."""
MAX_BUFFERS = 4
MAX_SHARED_MEMORY = max(target.max_shared_memory_bytes for target in GPU_TARGETS.values())
"""The limit for a log that does not tell its own."""
_NO_BOUND = 1 << 31
"""IREE sizes a buffer by its dimension's bound, and that is 2^53 - 1 unless the program says."""


def may_be_for_gpu(capture: Capture) -> bool:
    if capture.program.kind == "replay-file":
        return any(not device.name.startswith("cpu") for device in capture.devices())
    targets = [capture.program.target, *(device.target for device in capture.devices())]
    known = [target for target in targets if target]
    return not known or any(target.is_gpu for target in known) or needs.is_simulated(capture)


@rule(_SHARED, subject="shared memory", needs=needs.kernels, applies=may_be_for_gpu)
def shared_memory_over_limit(capture: Capture) -> Iterator[Finding | NotChecked]:
    """Report each kernel that needs more shared memory than its target has."""
    failure = _failure(capture, _SHARED)
    hint = failure.hint if failure and failure.stage == "compile" else None
    over: dict[tuple[str, str | None], Launch] = {}
    usages = []
    for launch in launches(capture, only_first=True):
        usages.append(usage := launch.usage)
        if usage.shared_memory_limit is None:
            usage = replace(usage, shared_memory_limit=MAX_SHARED_MEMORY, target=None)
        if usage.shared_memory_over_limit:
            over.setdefault((launch.name, usage.target_name), replace(launch, usage=usage))
    names = {name for name, _ in over}
    yield from _unmeasured([usage for usage in usages if usage.kernel not in names])
    for number, launch in enumerate(over.values()):
        usage, limit = launch.usage, launch.usage.shared_memory_limit or 0
        buffers = [buffer for buffer in usage.buffers if buffer.space == "shared"]
        culprit = tile = None
        if number < MAX_KERNELS:
            culprit = pass_over_limit(capture, usage, "shared")
            tile = tile_of(capture, usage)
        target = usage.target_name or "the target"
        if not usage.target and limit == MAX_SHARED_MEMORY:
            target = "the largest GPU that irscope knows"
        as_buffers = f", in {count(len(buffers), 'buffer')}" if buffers else ""
        needed = ("at least " if usage.is_lower_bound else "") + exact_bytes(
            usage.shared_memory_bytes
        )
        evidence = _items(capture, buffers)
        if tile:
            evidence.append(f"they are sized by the tile {tile.text}")
        pass_name = failure.pass_name if failure else None
        is_refused = failure is not None and failure.origins[:1] == launch.origins[:1]
        yield Finding(
            _SHARED,
            "error",
            f"{usage.kernel} needs {needed} of shared memory"
            f"{as_buffers}, and {target} has {exact_bytes(limit)}",
            tuple(evidence),
            hint or fitting_tile(usage, tile),
            launch.origins or (capture.failure.origins if capture.failure else ()),
            culprit.name if culprit else pass_name,
            panel="dispatches",
            snapshot=culprit.index if culprit else None,
            step=launch.step,
            dispatch=launch.index,
            kernel=usage.kernel,
            tile=tuple(failure.evidence.get("fitting_tile", ())) if failure and is_refused else (),
        )


def _unmeasured(usages: Sequence[ResourceUsage]) -> Iterator[NotChecked]:
    """Say which kernels could not be held against a limit."""
    if any(usage.shared_memory_bytes and usage.shared_memory_limit is None for usage in usages):
        yield NotChecked("the file does not name its target; add --target")
    if any(usage.is_lower_bound for usage in usages):
        yield NotChecked(
            "the buffers fit, but the IR ends before Triton adds its scratch; "
            "check the log of MLIR_ENABLE_DUMP=1"
        )
    on_gpu = (usage for usage in usages if not usage.target or usage.target.is_gpu)
    if unknown := {usage.kernel for usage in on_gpu if usage.shared_memory_bytes is None}:
        part = f"shared memory of {count(len(unknown), 'kernel')}"
        reason = needs.NO_BUFFERS
        if any(usage.stages_option for usage in usages):
            reason = "the IR ends before Triton allocates it; check the log of MLIR_ENABLE_DUMP=1"
        yield NotChecked(reason, part if len(unknown) < len(usages) else None)


@rule(_STACK, subject="stack", needs=needs.kernel_buffers)
def unbounded_stack_allocation(capture: Capture) -> Iterator[Finding]:
    """Report each kernel whose stack is sized at run time, grows in a loop, or is too large."""
    failure = capture.failure
    if capture.program.compiler == "irscope" and not _failure(capture, _STACK):
        return
    indices = None
    reported = 0
    for kernel in kernels_in_snapshots(capture):
        usage, limit = kernel.usage, kernel.usage.stack_limit or 0
        if not (faulty := _stack_faults(kernel.allocations, limit)):
            continue
        reported += 1
        culprit = tile = None
        if reported <= MAX_KERNELS:
            culprit = pass_over_limit(capture, usage, "stack")
            tile = tile_of(capture, kernel_usages(capture).get(usage.kernel, usage))
        first = faulty[0]
        evidence = list(_stack_evidence(faulty))
        if tile:
            evidence.append(f"the kernel's tile is {tile.text}")
        by_line = capture.snapshot_origins(kernel.snapshot.index)
        origins = by_line[first.line] if first.line < len(by_line) else ()
        rejected = failure is not None and failure.stage == "compile" and not kernel.is_lowered
        severity: Severity = "error" if rejected else "warning"
        bound = packed_bytes(first.largest)
        if kernel.is_lowered and bound is not None and bound <= limit:
            severity = "note"
        indices = indices or {
            launch.name: launch.index for launch in reversed(launches(capture, only_first=True))
        }
        own = _failure(capture, _STACK)
        yield Finding(
            _STACK,
            severity,
            _stack_message(usage, faulty),
            tuple(evidence),
            own.hint if own and own.hint else _stack_advice(first, limit),
            origins or (failure.origins if failure and rejected else usage.origins),
            culprit.name if culprit else None,
            snapshot=kernel.snapshot.index,
            line=first.line,
            dispatch=indices.get(usage.kernel),
            kernel=usage.kernel,
        )


def _failure(capture: Capture, name: str) -> Failure | None:
    failure = capture.failure
    return failure if failure and failure.rule == name else None


def _items(capture: Capture, buffers: Sequence[LocalBuffer]) -> list[str]:
    source = SourceText(capture)
    lines = []
    for buffer in buffers[:12]:
        name = source.name(buffer.origins)
        owner = f", for {name}" if name else ""
        if buffer.origins and source.line(buffer.origins) is None:
            owner += f" at {short_location(buffer.origins)}"
        lines.append(f"{buffer.type}: {itemise(buffer)}{owner}")
    return lines


def pass_over_limit(capture: Capture, usage: ResourceUsage, space: str) -> Snapshot | None:
    """Return the pass since which a kernel has taken too much `shared` memory or `stack`."""

    def is_faulty(function: OpText) -> bool:
        if space == "stack":
            return bool(_stack_faults(allocations_in(function), usage.stack_limit or 0))
        return (total(buffers_in(function), "shared") or 0) > (usage.shared_memory_limit or 0)

    if space == "shared" and (of_triton := triton.pass_over_limit(capture, usage)):
        return of_triton
    return pass_that_broke(capture, usage, is_faulty)


def _stack_faults(items: Sequence[LocalAllocation], limit: int) -> list[LocalAllocation]:
    """Return the stack buffers that are at fault, those with no bound first."""
    stack = [item for item in items if item.buffer.space == "stack"]
    faulty = [item for item in stack if item.is_dynamic or item.in_loop]
    if not faulty and sum(item.buffer.bytes or 0 for item in stack) > limit:
        return sorted(stack, key=lambda item: -(item.buffer.bytes or 0))
    return sorted(faulty, key=lambda item: item.largest is not None)


def _stand_in(item: LocalAllocation) -> int | None:
    """Return the huge size that stands for a dimension with no bound, if the buffer has one."""
    return next((n for n in item.type.shape if n and n >= _NO_BOUND), None) if item.type else None


def _stack_message(usage: ResourceUsage, faulty: Sequence[LocalAllocation]) -> str:
    first = faulty[0]
    faults = ["has a run-time size"] if first.buffer.bytes is None else []
    faults += ["is made anew in each iteration of a loop"] if first.in_loop else []
    if not faults and (size := _stand_in(first)):
        return (
            f"in {usage.kernel}, the stack buffer {first.buffer.type} is unbounded: a dynamic "
            f"dimension has no upper bound, so it was given the largest possible, {size}"
        )
    if not faults:
        needed = exact_bytes(sum(item.buffer.bytes or 0 for item in faulty))
        return (
            f"{usage.kernel} needs {needed} of stack, and may have {exact_bytes(usage.stack_limit)}"
        )
    return f"in {usage.kernel}, the memref.alloca of {first.buffer.type} {' and '.join(faults)}"


def _stack_evidence(faulty: Sequence[LocalAllocation]) -> Iterator[str]:
    alike: dict[object, list[LocalAllocation]] = {}
    for item in faulty:
        alike.setdefault((item.buffer.type, item.sized_by), []).append(item)
    groups = list(alike.values())
    for item, *others in groups[:MAX_BUFFERS]:
        more = f"; {len(others) + 1} of these" if others else ""
        if item.buffer.bytes is not None:
            yield f"{item.text}: {itemise(item.buffer)}{more}"
            continue
        yield item.text + more
        yield from (f"  its size is {source}" for source in item.sized_by)
        if item.largest is None:
            yield "  nothing bounds that size"
        else:
            shape = "x".join(map(str, item.largest.shape))
            yield f"  so at most {shape}: {exact_bytes(packed_bytes(item.largest))}"
    if rest := sum(map(len, groups[MAX_BUFFERS:])):
        yield f"and {count(rest, 'more buffer')}"


def _stack_advice(item: LocalAllocation, limit: int) -> str:
    bound = packed_bytes(item.largest)
    if bound is None or _stand_in(item):
        return (
            "give that dimension a static size or an upper bound (`util.assume.int`, or a `max` in "
            "`torch.export.Dim`), or fuse less, so that the kernel needs no temporary"
        )
    if bound > limit or not (item.in_loop or item.buffer.bytes is None):
        return "use a smaller tile, or keep the temporary out of the kernel by fusing less"
    if item.buffer.bytes is not None:
        return "move the buffer out of the loop, to the entry block"
    return (
        "choose a tile that divides the dimension, or pad the dimension to a multiple of the tile; "
        f"a compiler can also make one buffer of {bound} bytes in the entry block"
    )
