"""The allocations, timepoints and dispatches that the `stream` dialect plans."""

import re
from typing import cast, get_args

from irscope.capture import events
from irscope.capture.activity import Activity
from irscope.capture.formulas import input_dimensions
from irscope.capture.reader import Capture
from irscope.importers.dialects.integers import formula
from irscope.importers.snapshots import backwards, once_per_compile
from irscope.ir.skeleton.ops import Op, Use
from irscope.ir.skeleton.parsing import packed_bytes, shaped_type
from irscope.ir.skeleton.skeleton import Skeleton
from irscope.support.formulas import evaluate
from irscope.support.origin import Origins
from irscope.vm.debug_info import AllocationInfo, Category, Formula
from irscope.vm.executables import Export

_HAS_STREAMS = re.compile(
    r"stream\.(?:cmd\.|async\.|resource\.alloc|timepoint\.\w+ |tensor\.import)"
)
_RESOURCE = re.compile(r"!stream\.resource<(\w+)>(?:\{(%[\w$.#\-]+)\})?")
_ALLOCATES = ("resource.alloca", "resource.alloc", "resource.try_map", "tensor.import")
_NO_WORK = ("timepoint.immediate", "timepoint.import")
_GIVES_TIMEPOINT = re.compile(r"!stream\.timepoint\)?$")
_DEVICE = re.compile(r"(?:affinity|promise)<@([\w$.]+)|\bdevice = (\d+) :")
_CONTENTS = re.compile(r'contents = \{lifetime = "(\w+)".*?\bsize = "([^"]*)"')
_AWAITED = re.compile(r"await\(([^)]*)\)")
_KERNEL = re.compile(r"@([\w$.]+)(?![\w$.]|::|>)")


@once_per_compile
def stream_plan(capture: Capture) -> Activity | None:
    """Return what the last snapshot in the `stream` dialect would do."""
    known = input_dimensions(capture)
    for snapshot in backwards(capture):
        if not snapshot.scope and _HAS_STREAMS.search(
            text := capture.snapshot_text(snapshot.index)
        ):
            skeleton = Skeleton(text.split("\n"))
            plan = _Plan(skeleton, capture.snapshot_origins(snapshot.index), known)
            for op in skeleton.ops:
                if op.name.startswith("stream."):
                    plan.read(op)
            return Activity.of_events(plan.events, snapshot.index)
    return None


class _Plan:
    """Reads each op once, in the order of the text: a loop counts as one iteration."""

    def __init__(
        self, skeleton: Skeleton, line_origins: list[Origins], known: dict[str, int]
    ) -> None:
        self.known = known
        self.skeleton = skeleton
        self.line_origins = line_origins
        self.events: list[tuple[int, events.Event]] = []
        """Each with its line."""
        self.buffers: dict[object, int] = {}
        self.fences: dict[object, int] = {}
        """These two give the number of the buffer or fence that an SSA value stands for."""
        self._submissions = 0
        self._mapped: Formula | None = None
        """The size of a `try_map` just seen: the `alloc` that follows is its alternative."""

    def read(self, op: Op) -> None:
        name, line = op.name.removeprefix("stream."), op.line + 1
        origins = self.line_origins[op.line] if op.line < len(self.line_origins) else ()
        device = self._device(op)
        if op.results and (described := _described(op)):
            self._add_buffer(op, 0, *described, device, origins)
        elif name in _ALLOCATES and op.results:
            self._allocate(op, device, origins)
        if name == "resource.dealloca":
            for key in self.buffers.keys() & map(_key, op.operands):
                self.events.append((line, events.BufferFreed(self.buffers[key])))
        if name.endswith(".dispatch") and (kernel := _KERNEL.search(op.text)):
            self.events.append((line, events.Dispatched(Export(kernel[1]), device, origins)))
        if name == "timepoint.await":
            waited = self._fences_of(op, op.text.partition("=>")[0], first_only="=>" not in op.text)
            self.events.append((line, events.WaitBegan(waited, origins=origins)))
        elif name == "timepoint.join" and op.results:
            members = tuple(self._fence_of(use, line) for use in op.operands)
            self.events.append((line, events.FenceJoined(self._define(op), members, origins)))
        elif name not in _NO_WORK and op.results and _GIVES_TIMEPOINT.search(op.bare_text):
            awaited = _AWAITED.search(op.text)
            waits = self._fences_of(op, awaited[1]) if awaited else self._generic_waits(op)
            signal, kind = self._define(op), name.rpartition(".")[2]
            id = self._submissions = self._submissions + 1
            submitted = events.Submitted(id, kind, device, waits, signal, origins=origins)
            self.events += [(line, events.FenceCreated(signal, device, origins)), (line, submitted)]

    def _allocate(self, op: Op, device: str | None, origins: Origins) -> None:
        resources = _RESOURCE.findall(op.text)
        # Older releases allocate several resources in one op.
        resources = resources if op.name.endswith(".alloc") else resources[-1:]
        first = 1 if "try_map" in op.name else 0
        for index, (lifetime, size_name) in enumerate(resources):
            # The generic form has no size in the type.
            size = formula(op.operand(size_name) if size_name else self._generic_size(op))
            mapped, self._mapped = self._mapped, size if "try_map" in op.name else None
            if lifetime == "constant" and op.name.endswith(".alloc") and size and size == mapped:
                continue
            self._add_buffer(op, first + index, lifetime, size, device, origins)

    def _add_buffer(
        self,
        op: Op,
        result: int,
        lifetime: str,
        size: Formula | None,
        device: str | None,
        origins: Origins,
    ) -> None:
        size = size if (fixed := evaluate(size, {})) is None else fixed
        number = evaluate(size, self.known)
        category = cast(Category, lifetime) if lifetime in get_args(Category) else None
        info = AllocationInfo(category, size, ()) if category else None
        id = self.buffers[_result(op, result)] = len(self.buffers) + 1
        allocated = events.BufferAllocated(
            id=id,
            bytes=number,
            device=device,
            made_by="input" if op.name.endswith("import") else op.name,
            category=category,
            origins=origins,
            info=info,
        )
        self.events.append((op.line + 1, allocated))

    def _generic_size(self, op: Op) -> Use | None:
        if op.name.endswith(("import", "try_map")):
            return op.operands[-1] if op.operands else None
        return op.operands[0] if op.operands else None

    def _generic_waits(self, op: Op) -> tuple[int, ...]:
        keys = (_key(use) for use in op.operands)
        return tuple(self.fences[key] for key in keys if key in self.fences)

    def _define(self, op: Op) -> int:
        """Return the number of a new fence for the op's timepoint, which is its last result."""
        value = op.results[-1]
        group = re.search(rf"{re.escape(value.name)}:(\d+)", self.skeleton.lines[op.line])
        fence = self.fences[value, int(group[1]) - 1 if group else 0] = len(self.fences) + 1
        return fence

    def _fences_of(self, op: Op, text: str, first_only: bool = False) -> tuple[int, ...]:
        if first_only:
            # The generic form lists the timepoint last.
            uses = op.operands[-1:] if op.text.startswith("(") else op.operands
        else:
            names = re.findall(r"%[\w$.#\-]+", text)
            uses = [use for name in names if (use := op.operand(name))]
        return tuple(self._fence_of(use, op.line + 1) for use in uses)

    def _fence_of(self, use: Use, line: int) -> int:
        """Return the number of a timepoint. A new one is an argument, a global or an immediate."""
        key = _key(use)
        if key not in self.fences:
            defined = use.value.at.line + 1 if use.value else line
            self.fences[key] = len(self.fences) + 1
            self.events.append((min(defined, line), events.FenceCreated(self.fences[key])))
        return self.fences[key]

    def _device(self, op: Op) -> str | None:
        for holder in (op, *op.ancestors()):
            if match := _DEVICE.search(holder.text[:2000]):
                return match[1] or f"device {match[2]}"
        return None


def _described(op: Op) -> tuple[str, Formula | None] | None:
    """Return the lifetime and the size of an allocation, as our own compiler's ops state them."""
    if match := _CONTENTS.search(op.text):
        return match[1], match[2]
    if op.name == "stream.tensor.import" and " as tensor<" in op.text:
        return "external", packed_bytes(shaped_type(op.text.rpartition(" as ")[2]))
    return None


def _key(use: Use) -> object:
    return (use.value, int(use.text.partition("#")[2][:9] or 0)) if use.value else use.text


def _result(op: Op, position: int) -> object:
    """Return the `_key` of a result. Results have a name each, or one for the group."""
    return (op.results[position], 0) if position < len(op.results) else (op.results[-1], position)
