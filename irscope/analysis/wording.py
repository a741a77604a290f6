"""Phrases that the reports and the findings share."""

import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from irscope.importers.resource_usage import ResourceUsage
from irscope.ir.skeleton.tokens import OP_START
from irscope.support.origin import Origin, Origins, layer_of
from irscope.support.text import count, format_bytes, printable
from irscope.vm.executables import RegisterUsage

if TYPE_CHECKING:
    from irscope.capture.reader import Capture
    from irscope.capture.records import RunningPass
    from irscope.vm.debug_info import TensorInfo

_SYMBOL = re.compile(r'@(?:[\w$.\-]+|"[^"]*")')


def sizes_by_name(sizes: Mapping[str, int]) -> str:
    return ", ".join(f"{name} {format_bytes(size)}" for name, size in sizes.items())


def location(origins: Origins) -> str | None:
    """Return the most telling origin for JSON, with all that its `loc(...)` says."""
    return origins[0].in_full if origins else None


def place_of(origins: Origins) -> str | None:
    """Return the most telling origin for a sentence."""
    return str(origins[0]) if origins else None


def short_location(origins: Origins) -> str:
    """Return a place without its folder, as `model.mlir:4:10`, for tables."""
    if not origins:
        return ""
    return f"{origins[0].file.rpartition('/')[2]}:{origins[0].line}:{origins[0].column}"


def layer_beside(name: str | None, origins: Origins) -> str:
    """Return the layer to show beside a tensor's name, which is nothing if the name tells it."""
    layer = layer_of(origins) or ""
    name = (name or "").removeprefix("for ")
    is_its_weight = name.startswith("@") and f".{layer}." in f".{name[1:]}"
    return "" if name == layer or is_its_weight else layer


def dot_text(*lines: str) -> str:
    """Return lines as one quoted string of Graphviz's, in which nothing is read as markup."""
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    return '"' + "\\n".join(printable(line).translate(escapes) for line in lines if line) + '"'


def running_pass(row: "RunningPass") -> str:
    """Return where a compile is, as `in cse, on main_dispatch_0`."""
    if row.name is None:
        return "in a pass that it does not name"
    where = f"in a pass after {row.name}" if row.has_finished else f"in {row.name}"
    return f"{where}, on {row.part}" if row.part else where


def plan_note(snapshot: int | None) -> Iterator[str]:
    if snapshot is not None:
        yield f"Nothing ran: this is read from the IR of snapshot {snapshot}, with each loop once."


class SourceText:
    """The input's lines, to call things by the names that their author gave them."""

    def __init__(self, capture: "Capture") -> None:
        self._files = {source.path: source.text.split("\n") for source in capture.sources()}

    def line(self, origins: Origins) -> str | None:
        if not origins or not 0 < origins[0].line <= len(self._files.get(origins[0].file, ())):
            return None
        return self._files[origins[0].file][origins[0].line - 1]

    def op(self, origin: Origin) -> str | None:
        """Return an op's result and its name, as `%scores = linalg.matmul`."""
        start = OP_START.match(self.line((origin,)) or "")
        return start[0].strip() if start else None

    def tensor_name(self, tensor: "TensorInfo") -> str | None:
        """Return `%scores`; or `for %scores` if it is a temporary that was made for that op."""
        name = tensor.name or self.name(tensor.origins)
        return f"for {name}" if name and tensor.is_temporary else name

    def name(self, origins: Origins) -> str | None:
        """Return `table` for `loc("table")`, or else the op's result in the source: `%scores`."""
        if origins and origins[0].layer:
            return origins[0].layer
        start = OP_START.match(line := self.line(origins) or "")
        if start and "global" in start["name"] and (symbol := _SYMBOL.search(line)):
            return symbol[0]
        return start["results"].split(",")[0].split(":")[0] if start and start["results"] else None


def registers_text(used: RegisterUsage) -> str:
    if used.scalar_registers is None:
        return f"{used.registers} for each thread"
    return f"{used.registers} for each thread, {used.scalar_registers} scalar"


def spills_text(used: RegisterUsage) -> str:
    """Return a kernel's spills, as `12 stores to 48 bytes of memory a thread`."""
    parts = []
    if vector_spills := (used.spills or 0) - used.scalar_spills:
        memory = f"{used.scratch_bytes} bytes of memory a thread" if used.scratch_bytes else None
        # With no scratch memory, LLVM has found room among CDNA's accumulators.
        parts.append(f"{count(vector_spills, 'store')} to {memory or 'accumulation registers'}")
    if used.scalar_spills:
        parts.append(f"{count(used.scalar_spills, 'store')} of scalar registers to vector ones")
    return ", and ".join(parts)


def occupancy_share(usage: ResourceUsage) -> str:
    """Return the occupancy as `25%`, as `≤25%` while the registers are unknown, or as nothing."""
    if not (occupancy := usage.occupancy):
        return ""
    return f"{'' if usage.register_usage else '≤'}{occupancy.fraction:.0%}"


def occupancy_text(usage: ResourceUsage) -> str | None:
    if not (occupancy := usage.occupancy):
        return None
    if not occupancy.workgroups:
        return f"none: one workgroup needs more {occupancy.limited_by} than there is"
    bound = "" if usage.register_usage else "at most "
    resident = f"{count(occupancy.workgroups, 'workgroup')} on each multiprocessor"
    limit = f", limited by {occupancy.limited_by}" if occupancy.fraction < 1 else ""
    return f"{bound}{occupancy.fraction:.0%}: {resident}{limit}"
