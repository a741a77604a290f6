"""IREE's kernels, and ours, as facts: each with its own target, its buffers and its tile."""

import re
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from irscope.capture.reader import Capture
from irscope.capture.records import Snapshot
from irscope.importers.dialects.functions import OpText
from irscope.importers.dialects.iree_targets import KernelTarget, functions_with_targets
from irscope.importers.dialects.local_memory import allocations_in
from irscope.importers.facts import ExceededLimit, Kernel, Tile
from irscope.importers.formats.diagnostics import exceeded_limit
from irscope.importers.resource_usage import ResourceUsage, shared_memory_limit, total
from irscope.importers.snapshots import backwards, brought_in_by, once_per_compile
from irscope.ir.skeleton.parsing import integer, integers, leading_attribute, named_attribute
from irscope.ir.skeleton.tokens import closing
from irscope.support.text import natural_order
from irscope.targets import GPU_TARGETS

DEFAULT_STACK_LIMIT = 32 * 1024
MAX_EXPORT_LENGTH = 4000
_LOWERED = ("llvm", "spirv", "spv")
"""Dialects in which a function no longer shows its buffers."""
_IS_KERNEL = re.compile(
    r"binding\.subspan|dispatch\.tensor|memref\.alloca\b|<[wW]orkgroup>|x\w+, 3>"
)
_EXPORT = re.compile(r'\.export(?: (?:public )?@|"[^\n]*?sym_name = ")([^\s("]+)')
_AFTER_EXPORT = re.compile(r'builtin\.module|\.export[ "]')
_CONFIGURATION = re.compile(r"lowering_config = (#[\w.]+)")
_LEVEL = re.compile(r"(\w+) = (\[(?:[\d, ]|\[[\d, ]*\])*\])")
_NOT_TILES = ("promote_operands", "padding", "subgroup_basis", "lane_basis", "native_vector_size")

_Key = tuple[str, KernelTarget | None]
"""One executable may hold a kernel for several targets, under one name."""


@once_per_compile
def kernels_in_snapshots(capture: Capture) -> list[Kernel]:
    """Return each kernel as it was last seen with its buffers."""
    found: dict[_Key, Kernel] = {}
    lowered: dict[_Key, tuple[Snapshot, OpText]] = {}
    seen: set[_Key] = set()
    finished_scopes = set()
    for snapshot in backwards(capture):
        # An older dump of the whole program, or of another function, has only stale kernels.
        if snapshot.scope in finished_scopes or ("" in finished_scopes and lowered.keys() <= seen):
            continue
        text = capture.snapshot_text(snapshot.index)
        has_buffers = "vm.module" not in text and (
            snapshot.scope or "executable.binary" not in text
        )
        for function, target in reversed(functions_with_targets(capture, text)):
            if (key := (function.name, target)) in seen or function.dialect in ("vm", "tt"):
                continue
            if function.dialect in _LOWERED:
                lowered.setdefault(key, (snapshot, function))
                has_buffers = False
                continue
            seen.add(key)
            if _IS_KERNEL.search(function.text) and not _holds_dispatches(function):
                found[key] = _measure(capture, snapshot, function, target, key in lowered)
        if has_buffers:
            finished_scopes.add(snapshot.scope)
    for key, (snapshot, function) in lowered.items():
        if (usage := _usage_of_export(capture, function, key[1])) is None:
            continue
        if key not in seen:
            found[key] = Kernel(usage, (), snapshot, is_lowered=True)
        elif key in found and found[key].usage.workgroup_size is None:
            sized = replace(found[key].usage, workgroup_size=usage.workgroup_size)
            found[key] = replace(found[key], usage=sized)
    # A dump that may be of either of a kernel's targets yields to those that tell which.
    placed = {name for name, target in found if target}
    kernels = [kernel for (name, target), kernel in found.items() if target or name not in placed]
    return sorted(kernels, key=lambda k: (natural_order(k.usage.kernel), k.usage.target_name or ""))


def pass_that_broke(
    capture: Capture, usage: ResourceUsage, is_faulty: Callable[[OpText], bool]
) -> Snapshot | None:
    """Return the pass since which every dump of a kernel shows a fault."""
    has_kernel: dict[str, bool] = {}

    def shows(snapshot: Snapshot) -> bool | None:
        if snapshot.scope and not has_kernel.get(snapshot.scope, True):
            return None
        if function := _function_of(capture, capture.snapshot_text(snapshot.index), usage):
            has_kernel[snapshot.scope] = True
            return is_faulty(function)
        # A pass that makes the kernel's function may make its fault too.
        if not snapshot.scope and has_kernel.get(""):
            return False
        has_kernel.setdefault(snapshot.scope, False)
        return None

    last = [
        k.snapshot.index for k in kernels_in_snapshots(capture) if k.usage.kernel == usage.kernel
    ]
    return brought_in_by(capture, max(last), shows) if last else None


def tile_of(capture: Capture, usage: ResourceUsage) -> Tile | None:
    """Return the tile of our schedule, or of the last `lowering_config` that the kernel showed."""
    if usage.schedule:
        return Tile(dict(_LEVEL.findall(usage.schedule)).get("tile", usage.schedule), None)
    skipped = set()
    for snapshot in backwards(capture):
        if snapshot.scope in skipped:
            continue
        text = capture.snapshot_text(snapshot.index)
        if snapshot.scope and usage.kernel not in text:
            skipped.add(snapshot.scope)
        function = _function_of(capture, text, usage) if "lowering_config" in text else None
        if function and (tiles := list(tiles_in(function.text, function.expand))):
            return max(tiles, key=lambda tile: (bool(tile.reduction), len(tile.text)))
    return None


def _function_of(capture: Capture, text: str, usage: ResourceUsage) -> OpText | None:
    for function, target in functions_with_targets(capture, text):
        is_for_another = target and target.architecture not in (None, usage.target_name)
        if function.name == usage.kernel and not is_for_another:
            return function
    return None


def _holds_dispatches(function: OpText) -> bool:
    is_host_code = "flow.dispatch." in function.text and function.dialect != "func"
    return is_host_code or ".workgroups" in function.text


def _measure(
    capture: Capture,
    snapshot: Snapshot,
    function: OpText,
    target: KernelTarget | None,
    is_lowered: bool,
) -> Kernel:
    allocations = allocations_in(function)
    buffers = tuple(each.buffer for each in allocations)
    origins = next((buffer.origins for buffer in buffers if buffer.origins), ())
    if not origins and "loc(" in function.text:
        skeleton = function.skeleton()
        origins = skeleton.origins(skeleton.ops[0]) if skeleton.ops else ()
    is_bufferized, shared = "memref<" in function.text, total(buffers, "shared")
    usage = replace(
        _limits(capture, function, target),
        buffers=buffers,
        shared_memory_bytes=shared if is_bufferized or shared else None,
        stack_bytes=total(buffers, "stack") if is_bufferized else None,
        origins=origins,
    )
    return Kernel(usage, tuple(allocations), snapshot, is_lowered)


def _usage_of_export(
    capture: Capture, function: OpText, target: KernelTarget | None
) -> ResourceUsage | None:
    """Return what the export of a lowered kernel tells, since its function no longer does."""
    # Each variant lists its exports ahead of its functions.
    exports = _EXPORT.finditer(function.whole, 0, function.start)
    ends = [export.end() for export in exports if export[1] == function.name]
    if not ends:
        return None
    text = _AFTER_EXPORT.split(function.whole[ends[-1] : ends[-1] + MAX_EXPORT_LENGTH])[0]
    usage = _limits(capture, function, target)
    return replace(
        usage,
        shared_memory_bytes=integer(named_attribute(text, "workgroup_local_memory")),
        workgroup_size=_workgroup_size(text) or usage.workgroup_size,
    )


def _workgroup_size(text: str) -> tuple[int, int, int] | None:
    for name in ("known_block_size", "workgroup_size"):
        match integers(named_attribute(text, name)):
            case x, y, z:
                return x, y, z
    return None


def _limits(capture: Capture, function: OpText, stated: KernelTarget | None) -> ResourceUsage:
    """Return a kernel's usage with its target and limits, but nothing yet that it uses."""
    architecture, shared, stack = stated or KernelTarget()
    target = GPU_TARGETS.get(architecture) if architecture else capture.program.target
    for reported in _reported_limits(capture):
        if reported.kernel not in (None, function.name):
            continue
        # The limit of the stack is a flag, which the target does not always show.
        if reported.space == "stack":
            stack = reported.limit or stack
        else:
            shared = shared or reported.limit
    return ResourceUsage(
        kernel=function.name,
        shared_memory_limit=shared or shared_memory_limit(target),
        stack_limit=stack or DEFAULT_STACK_LIMIT,
        workgroup_size=_workgroup_size(function.header),
        target=target,
        architecture=architecture,
        ir=function.text,
    )


@once_per_compile
def _reported_limits(capture: Capture) -> set[ExceededLimit]:
    return {limit for each in capture.diagnostics() if (limit := exceeded_limit(each.message))}


def tiles_in(text: str, expand: Callable[[str], str] = str) -> Iterator[Tile]:
    """Yield the tile of each `lowering_config` in some IR. `expand` spells its aliases out."""
    for match in _CONFIGURATION.finditer(text):
        end = closing(text, match.end()) if text.startswith("<", match.end()) else match.end()
        found = _LEVEL.findall(expand(text[match.start(1) : end]))
        if levels := {name: sizes for name, sizes in found if name not in _NOT_TILES}:
            # The older form lists the levels without names, and a reduction comes last.
            last_level = levels.get("reduction") or levels.get("tile_sizes", "")
            sizes = integers(leading_attribute(last_level))
            spelt = ", ".join(f"{name} = {sizes}" for name, sizes in levels.items())
            yield Tile(spelt, sizes[-1] if sizes else None)
