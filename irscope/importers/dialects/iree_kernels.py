"""The shared memory and the stack of kernels, as their IR shows them."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from irscope.capture.reader import Capture
from irscope.capture.records import Diagnostic, Snapshot
from irscope.importers.dialects.functions import FunctionText, functions
from irscope.importers.dialects.integers import producer, upper_bound
from irscope.importers.dialects.shapes import names_workgroup_memory, parse_shaped
from irscope.importers.resource_usage import ResourceUsage, total
from irscope.importers.snapshots import backwards, once_per_compile
from irscope.ir.skeleton.ops import Op
from irscope.ir.skeleton.skeleton import Skeleton
from irscope.ir.skeleton.tokens import closing
from irscope.support.origin import Origins
from irscope.targets import GPU_TARGETS
from irscope.vm.debug_info import LocalBuffer

DEFAULT_STACK_LIMIT = 32 * 1024
LOWERED = ("llvm", "spirv", "spv")
"""Dialects in which a function no longer shows its buffers."""

_IS_KERNEL = re.compile(
    r"binding\.subspan|dispatch\.tensor|memref\.alloca\b|<[wW]orkgroup>|x\w+, 3>"
)
_LOOPS = ("scf.for", "scf.while", "scf.forall", "scf.parallel", "affine.for", "affine.parallel")
_SHARED_LIMIT = re.compile(r"(?:max_workgroup_memory_bytes|max_compute_shared_memory_size) = (\d+)")
_REPORTED_LIMIT = re.compile(r"shared memory.* limit of (\d+) bytes")
_STACK_LIMIT = re.compile(r"max_stack_allocation_size = (\d+)")
_REPORTED_STACK_LIMIT = re.compile(r"stack allocation limit of (\d+) bytes")
_TARGET = re.compile(r'target(?:\(<|<)(?=")')
"""As an attribute, or as a variant spells it when it is dumped alone."""
_ARCHITECTURE = re.compile(r'arch = "(\w+)"')
_WORKGROUP_SIZE = re.compile(
    r"(?:workgroup_size = \[|known_block_size = array<i32: )"
    r"(\d+)(?: : index)?, (\d+)(?: : index)?, (\d+)"
)


class Allocated(Struct, frozen=True):
    """One op that takes shared memory or stack."""

    buffer: LocalBuffer
    text: str
    line: int
    """In the snapshot, from 0."""
    in_loop: bool
    sized_by: tuple[str, ...]
    """The ops that give its dynamic dimensions."""
    bound: tuple[int, ...] | None
    """The largest shape that it can have, if that is known."""
    bound_bytes: int | None


class StaticKernel(Struct, frozen=True):
    usage: ResourceUsage
    allocated: tuple[Allocated, ...]
    snapshot: Snapshot
    lowered: bool
    """A later snapshot has it in LLVM's dialect or in SPIR-V, so its compiler accepted it."""


@once_per_compile
def kernels_in_snapshots(capture: Capture) -> list[StaticKernel]:
    """Each kernel as it was last seen with its buffers."""
    found: dict[str, StaticKernel] = {}
    lowered: dict[str, tuple[Snapshot, FunctionText]] = {}
    seen: set[str] = set()
    finished_scopes = set()
    for snapshot in backwards(capture):
        # An older dump of the whole program, or of another function, has only stale kernels.
        if snapshot.scope in finished_scopes or (
            "" in finished_scopes and not lowered.keys() - seen
        ):
            continue
        text = capture.snapshot_text(snapshot.index)
        awaited = False
        for function in reversed(list(functions(text))):
            if function.name in seen:
                continue
            if function.dialect in LOWERED:
                lowered.setdefault(function.name, (snapshot, function))
                awaited = True
            elif function.dialect != "vm":
                seen.add(function.name)
                if _IS_KERNEL.search(function.text) and not _holds_dispatches(function):
                    kernel = _measure(capture, snapshot, function, function.name in lowered)
                    found[function.name] = kernel
        if (
            not awaited
            and not (snapshot.scope == "" and "executable.binary" in text)
            and "vm.module" not in text
        ):
            finished_scopes.add(snapshot.scope)
    for name, (snapshot, function) in lowered.items():
        if (usage := _usage_of_export(capture, snapshot, function)) is None:
            continue
        if name not in seen:
            found[name] = StaticKernel(usage, (), snapshot, lowered=True)
        elif name in found and found[name].usage.workgroup_size is None:
            sized = replace(found[name].usage, workgroup_size=usage.workgroup_size)
            found[name] = replace(found[name], usage=sized)
    return sorted(found.values(), key=lambda kernel: _natural(kernel.usage.kernel))


def allocations_in(function: FunctionText, line_origins: Sequence[Origins] = ()) -> list[Allocated]:
    if "alloc" not in function.text and "get_global" not in function.text:
        return []
    skeleton = function.skeleton()
    found: dict[object, Allocated] = {}
    for op in skeleton.ops:
        for type, space in _memory_taken(skeleton, op):
            line = function.first_line + op.line
            origins = line_origins[line] if line < len(line_origins) else ()
            # A global is one buffer, however often its address is taken.
            key = op.text.split()[0] if op.name == "memref.get_global" else op
            found[key] = _describe(skeleton, op, type, space, line, origins or skeleton.origins(op))
    return list(found.values())


def _memory_taken(skeleton: Skeleton, op: Op) -> Iterator[tuple[str, Literal["shared", "stack"]]]:
    if op.name in ("memref.alloc", "memref.alloca", "memref.get_global"):
        for type in map(skeleton.expand, op.result_types[-1:]):
            if (shaped := parse_shaped(type)) and shaped.in_workgroup_memory:
                yield type, "shared"
            elif op.name == "memref.alloca":
                yield type, "stack"
    elif op.name == "bufferization.alloc_tensor" and names_workgroup_memory(op.text):
        yield from ((type, "shared") for type in op.result_types[-1:])


def _describe(
    skeleton: Skeleton,
    op: Op,
    type: str,
    space: Literal["shared", "stack"],
    line: int,
    origins: Origins,
) -> Allocated:
    shaped = parse_shaped(type)
    sizes = op.operands[: shaped.shape.count(None)] if shaped else []
    limits = iter([upper_bound(skeleton, size) for size in sizes])
    largest = shaped and shaped._replace(
        shape=tuple(next(limits, None) if size is None else size for size in shaped.shape)
    )
    bounded = largest is not None and None not in largest.shape
    in_loop = any(parent.name in _LOOPS for parent in op.ancestors())
    first_block = op.parent.children[0].block if op.parent else None
    return Allocated(
        buffer=LocalBuffer(type, shaped.bytes if shaped else None, space, origins=origins),
        text=_spelt(skeleton, op),
        line=line,
        in_loop=in_loop or (op.block != first_block and _block_repeats(op)),
        sized_by=tuple(_spelt(skeleton, source) for size in sizes if (source := producer(size))),
        bound=tuple(size or 0 for size in largest.shape) if largest and bounded else None,
        bound_bytes=largest.bytes if largest else None,
    )


def _block_repeats(op: Op) -> bool:
    """Whether branches lead from the op's block back to it."""
    successors: dict[str | None, list[str]] = {}
    for sibling in op.parent.children if op.parent else ():
        successors[sibling.block] = re.findall(r"\^[\w$.]+", sibling.text)
    reached, pending = set(), list(successors.get(op.block, ()))
    while pending:
        if (block := pending.pop()) not in reached:
            reached.add(block)
            pending += successors.get(block, ())
    return op.block in reached


def _spelt(skeleton: Skeleton, op: Op) -> str:
    results = ", ".join(value.name for value in op.results)
    return f"{results} = {op.name}{skeleton.expand(op.bare_text)}"[:300]


def _holds_dispatches(function: FunctionText) -> bool:
    return (
        "flow.dispatch." in function.text and function.dialect != "func"
    ) or ".workgroups" in function.text


def _measure(
    capture: Capture, snapshot: Snapshot, function: FunctionText, lowered: bool
) -> StaticKernel:
    allocated = allocations_in(function)
    buffers = tuple(item.buffer for item in allocated)
    has_buffers = "memref<" in function.text
    origins = next((item.buffer.origins for item in allocated if item.buffer.origins), ())
    if not origins and "loc(" in function.text:
        skeleton = function.skeleton()
        origins = skeleton.origins(skeleton.ops[0]) if skeleton.ops else ()
    shared, stack = total(buffers, "shared"), total(buffers, "stack")
    usage = _usage(
        capture,
        snapshot,
        function,
        buffers=buffers,
        shared=shared if has_buffers or shared else None,
        stack=stack if has_buffers else None,
        origins=origins,
    )
    return StaticKernel(usage, tuple(allocated), snapshot, lowered)


def _usage_of_export(
    capture: Capture, snapshot: Snapshot, function: FunctionText
) -> ResourceUsage | None:
    """Once a kernel is lowered, only its export tells its shared memory."""
    export = re.search(rf"\.export (?:public )?@{re.escape(function.name)}\b.*", function.whole)
    if export is None:
        return None
    following = function.whole[export.end() : export.end() + 4000]
    text = export[0] + re.split(r"builtin\.module|\.export ", following)[0]
    size = re.search(r"workgroup_local_memory = (\d+)", text)
    usage = _usage(capture, snapshot, function, shared=int(size[1]) if size else None)
    return replace(usage, workgroup_size=_workgroup_size(text) or usage.workgroup_size)


def _workgroup_size(text: str) -> tuple[int, int, int] | None:
    size = _WORKGROUP_SIZE.search(text)
    return (int(size[1]), int(size[2]), int(size[3])) if size else None


def _usage(
    capture: Capture,
    snapshot: Snapshot,
    function: FunctionText,
    *,
    buffers: tuple[LocalBuffer, ...] = (),
    shared: int | None = None,
    stack: int | None = None,
    origins: Origins = (),
) -> ResourceUsage:
    target_text = _target_text(capture)
    limit = _REPORTED_LIMIT.search(target_text) or _SHARED_LIMIT.search(target_text)
    stack_limit = _REPORTED_STACK_LIMIT.search(target_text) or _STACK_LIMIT.search(target_text)
    architecture = _ARCHITECTURE.search(target_text)
    target = GPU_TARGETS.get(architecture[1]) if architecture else capture.program.target
    header = function.text.partition("\n")[0]
    size = _workgroup_size(header)
    if size is None and (alias := re.search(r"translation_info = (#\w+)(?![\w.])", header)):
        size = _workgroup_size(function.aliases().get(alias[1], ""))
    own_limit = target.max_shared_memory_bytes if target and target.is_gpu else None
    return ResourceUsage(
        kernel=function.name,
        buffers=buffers,
        shared_memory_bytes=shared,
        shared_memory_limit=int(limit[1]) if limit else own_limit,
        stack_bytes=stack,
        stack_limit=int(stack_limit[1]) if stack_limit else DEFAULT_STACK_LIMIT,
        workgroup_size=size,
        target=target,
        architecture=architecture[1] if architecture else None,
        ir=function.text,
        origins=origins,
    )


@once_per_compile
def _target_text(capture: Capture) -> str:
    """What the compiler said of its limits, and then its target's attributes."""
    parts = [diagnostic.message for diagnostic in capture.select(Diagnostic)]
    tried: set[str] = set()
    for snapshot in backwards(capture):
        if snapshot.scope not in tried and len(tried) < 50:
            tried.add(snapshot.scope)
            text = capture.snapshot_text(snapshot.index)
            if target := _TARGET.search(text):
                return "\n".join([*parts, text[target.start() : closing(text, target.end() - 1)]])
    return "\n".join(parts)


def _natural(name: str) -> list[tuple[str, int]]:
    return [(word, int(number or 0)) for word, number in re.findall(r"(\D*)(\d{0,9})", name)]
