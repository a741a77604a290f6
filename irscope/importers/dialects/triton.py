"""Triton's kernels as facts: each with its own target, and its shared memory by buffer.

A log may hold many compiles, one after another, as when a kernel is autotuned.
"""

import re
from collections import Counter
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

from msgspec.structs import replace

from irscope.capture.changes import pass_that_made
from irscope.capture.reader import Capture
from irscope.capture.records import Snapshot
from irscope.importers.dialects.census import unread_dialects
from irscope.importers.resource_usage import ResourceUsage, shared_memory_limit
from irscope.importers.snapshots import distinct_snapshots, once_per_compile
from irscope.ir.other_dialects import TRITON_DIALECTS
from irscope.ir.skeleton.ops import Op
from irscope.ir.skeleton.parsing import integer, named_attribute, shaped_type
from irscope.ir.skeleton.skeleton import Skeleton
from irscope.targets import GPU_TARGETS
from irscope.vm.debug_info import LocalBuffer

_OTHER_LIMITS = {
    "sm_103": 227 << 10,
    "sm_121": 99 << 10,
    **dict.fromkeys(("gfx908", "gfx940", "gfx941"), 64 << 10),
    **dict.fromkeys(("gfx1030", "gfx1101", "gfx1102", "gfx1200"), 64 << 10),
}
"""The most shared memory that a block may have, on GPUs that are not among our targets."""
_ATTRIBUTE = re.compile(
    r"\b(?:ttg|triton_gpu)\.(shared|target|compute-capability|num-warps|total-num-warps|num-ctas"
    r'|threads-per-warp)"? = (?:"([^"\n]*)"|(\d{1,18}))'
)
_MODULE = re.compile(r'^(?:module\b|"builtin\.module"|\}\) ).*', re.MULTILINE)
_KERNEL = re.compile(
    r'^ *(?:tt\.func (?:public )?@"?([^\s("]+)'
    r'|"tt\.func"(?![^\n]*sym_visibility = "private")[^\n]*?sym_name = "([^"]*)")',
    re.MULTILINE,
)
_DESCRIPTOR = re.compile(r"(!\w+\.memdesc)<((?:\d+x)*)(!tt\.ptr<[^>]*>|\w+)")


class _Stage(IntEnum):
    """How far a compile has got. It never goes back, so a lower stage starts another compile."""

    TTIR = 0
    TTGIR = 1
    ALLOCATED = 2
    LOWERED = 3


class _Compile(NamedTuple):
    names: list[str]
    attributes: dict[str, str]
    """The module's, as they were last seen."""
    snapshots: list[Snapshot]
    """Those that show the kernel before it was lowered to LLVM's dialect."""


class _Buffer(NamedTuple):
    buffer: LocalBuffer
    offset: int | None
    lines: range
    """From its allocation to its last use."""


def triton_kernels(capture: Capture) -> list[ResourceUsage]:
    """Return the usage of each kernel. The second compile of `matmul` is called `matmul#2`."""
    return [usage for usage, _, _ in _kernels(capture).values()]


def pass_over_limit(capture: Capture, usage: ResourceUsage) -> Snapshot | None:
    """Return the pass since which a kernel of Triton's needs more than its limit."""
    if usage.kernel not in _kernels(capture):
        return None
    _, name, snapshots = _kernels(capture)[usage.kernel]
    first = None
    for snapshot in reversed(snapshots):
        text = capture.snapshot_text(snapshot.index)
        attributes = _attributes(text)
        if "shared" in attributes:
            needed = _number(attributes, "shared")
        else:
            needed = _measure(capture, text, name, attributes).shared_memory_bytes
        if (needed or 0) <= (usage.shared_memory_limit or 0):
            return pass_that_made(capture, first, snapshot.scope) if first else None
        first = snapshot
    return None


@once_per_compile
def _kernels(capture: Capture) -> dict[str, tuple[ResourceUsage, str, list[Snapshot]]]:
    """Return each kernel's usage, its function's name and its dumps."""
    if TRITON_DIALECTS.isdisjoint(unread_dialects(capture)):
        return {}
    kernels = {}
    seen: Counter[str] = Counter()
    for names, attributes, snapshots in _compiles(capture):
        text = capture.snapshot_text(snapshots[-1].index)
        if len(names) > 1:
            # The total is that of the module's largest kernel, whichever that is.
            attributes.pop("shared", None)
        for name in names:
            seen[name] += 1
            title = name if seen[name] == 1 else f"{name}#{seen[name]}"
            usage = replace(_measure(capture, text, name, attributes), kernel=title)
            kernels[title] = usage, name, snapshots
    return kernels


def _compiles(capture: Capture) -> list[_Compile]:
    compiles: list[_Compile] = []
    reached = _Stage.LOWERED
    for snapshot in distinct_snapshots(capture):
        text = capture.snapshot_text(snapshot.index)
        if not _MODULE.search(text) and snapshot.scope.startswith("@"):
            continue
        attributes = _attributes(text)
        names = [custom or generic for custom, generic in _KERNEL.findall(text)]
        stage = _stage(names, attributes)
        last = compiles[-1] if compiles else None
        is_same = last and last.snapshots[-1].scope == snapshot.scope and stage >= reached
        if last and is_same and set(names) <= set(last.names):
            last.attributes.update(attributes)
            if names:
                last.names[:] = names
                last.snapshots.append(snapshot)
        elif names:
            compiles.append(_Compile(names, attributes, [snapshot]))
        reached = stage
    return compiles


def _stage(names: list[str], attributes: dict[str, str]) -> _Stage:
    if not names:
        return _Stage.LOWERED
    if "shared" in attributes:
        return _Stage.ALLOCATED
    return _Stage.TTGIR if "num-warps" in attributes else _Stage.TTIR


def _attributes(text: str) -> dict[str, str]:
    """Return Triton's attributes of the module, which the generic form has on its last line."""
    found = (each for line in _MODULE.findall(text) for each in _ATTRIBUTE.findall(line))
    return {name: string or number for name, string, number in found}


def _number(attributes: dict[str, str], name: str) -> int | None:
    value = attributes.get(name, "")
    return int(value) if value.isdecimal() else None


def _architecture(attributes: dict[str, str]) -> str | None:
    """Return `sm_80` for `cuda:80`, and `gfx942` for `hip:gfx942`."""
    if capability := attributes.get("compute-capability"):
        return f"sm_{capability}"
    backend, _, name = attributes.get("target", "").partition(":")
    return f"sm_{name}" if backend == "cuda" else name or None


def _measure(capture: Capture, text: str, name: str, attributes: dict[str, str]) -> ResourceUsage:
    skeleton = Skeleton(text.split("\n"))
    function = next((op for op in skeleton.symbols.get(name, ()) if op.name == "tt.func"), None)
    architecture = _architecture(attributes)
    target = GPU_TARGETS.get(architecture) if architecture else capture.program.target
    limit = shared_memory_limit(target) or _OTHER_LIMITS.get(architecture or "")
    usage = ResourceUsage(
        name,
        shared_memory_bytes=_number(attributes, "shared"),
        shared_memory_limit=limit or shared_memory_limit(capture.program.target),
        workgroup_size=_block_size(attributes),
        target=target,
        architecture=architecture,
        stages_option="num_stages",
    )
    if function is None:
        return usage
    lines = skeleton.lines[function.line : function.end_line + 1]
    usage = replace(usage, ir="\n".join(lines) + "\n", origins=skeleton.origins(function))
    # The blocks of a cluster each hold a part of a buffer, and only its layout says which.
    if _number(attributes, "num-ctas") not in (None, 1):
        return usage
    buffers = list(_buffers(skeleton, function))
    if usage.shared_memory_bytes is not None:
        return replace(usage, buffers=_that_fill(buffers))
    if live := _most_at_once(buffers):
        needed = sum(buffer.bytes or 0 for buffer in live)
        return replace(usage, buffers=live, shared_memory_bytes=needed, is_lower_bound=True)
    return usage


def _block_size(attributes: dict[str, str]) -> tuple[int, int, int] | None:
    warps = _number(attributes, "total-num-warps") or _number(attributes, "num-warps")
    lanes = _number(attributes, "threads-per-warp")
    return (warps * lanes, 1, 1) if warps and lanes else None


def _buffers(skeleton: Skeleton, function: Op) -> Iterator[_Buffer]:
    """Yield each `local_alloc`, and the scratch that the allocator gave to any other op."""
    for op in skeleton.ops:
        if not function.line < op.line <= function.end_line:
            continue
        if op.name.endswith(".local_alloc"):
            buffer = _allocated(op)
        elif size := integer(named_attribute(op.text, "allocation.size")):
            buffer = LocalBuffer(f"scratch of {op.name}", size, "shared")
        else:
            continue
        if buffer is not None:
            uses = [use.at.line for result in op.results for use in result.uses]
            yield _Buffer(
                replace(buffer, origins=skeleton.origins(op)),
                integer(named_attribute(op.text, "allocation.offset")),
                range(op.line, max(uses, default=op.line) + 1),
            )


def _allocated(op: Op) -> LocalBuffer | None:
    if (descriptor := _DESCRIPTOR.search(op.text)) is None:
        return None
    kind, dimensions, element = descriptor.groups()
    is_pointer = element.startswith("!")
    type = shaped_type(f"tensor<{dimensions}{'i64' if is_pointer else element}>")
    if type is None:
        return None
    # The pipeliner allocates without a value, and gives each stage a slice of the first axis.
    is_pipelined = not op.operands and len(type.shape) > 2
    copies = type.shape[0] if is_pipelined else 1
    size = type.count * type.element.bytes
    return LocalBuffer(f"{kind}<{dimensions}{element}>", size, "shared", copies=copies or 1)


def _that_fill(buffers: list[_Buffer]) -> tuple[LocalBuffer, ...]:
    """Return the buffers that make up the total, without those that only reuse others' bytes."""
    if any(each.offset is None for each in buffers):
        return _most_at_once(buffers)
    kept, filled = [], 0
    for each in sorted(buffers, key=lambda each: (each.offset, -(each.buffer.bytes or 0))):
        if (end := (each.offset or 0) + (each.buffer.bytes or 0)) > filled:
            kept.append(each.buffer)
            filled = end
    return tuple(kept)


def _most_at_once(buffers: list[_Buffer]) -> tuple[LocalBuffer, ...]:
    """Return the buffers that are live where most bytes are. No placement can take less."""
    live = (
        tuple(each.buffer for each in buffers if born.lines.start in each.lines) for born in buffers
    )
    return max(live, key=lambda group: sum(buffer.bytes or 0 for buffer in group), default=())
