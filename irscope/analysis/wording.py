"""Phrases that the reports and the findings share."""

import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from irscope.ir.skeleton.tokens import OP_START
from irscope.support.origin import Origins, layer_of
from irscope.support.text import format_bytes

if TYPE_CHECKING:
    from irscope.capture.reader import Capture
    from irscope.capture.records import RunningPass

_SYMBOL = re.compile(r'@(?:[\w$.\-]+|"[^"]*")')


def sizes_by_name(sizes: Mapping[str, int]) -> str:
    return ", ".join(f"{name} {format_bytes(size)}" for name, size in sizes.items())


def location(origins: Origins) -> str | None:
    return str(origins[0]) if origins else None


def short_location(origins: Origins) -> str:
    """Return a place without its folder, as `model.mlir:4:10`, for tables."""
    if not origins:
        return ""
    return f"{origins[0].file.rpartition('/')[2]}:{origins[0].line}:{origins[0].column}"


def layer_beside(name: str | None, origins: Origins) -> str:
    """Return the layer to show beside a tensor's name, which is nothing if the name tells it."""
    layer = layer_of(origins) or ""
    return "" if (name or "").removeprefix("for ") == layer else layer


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

    def name(self, origins: Origins) -> str | None:
        """Return `table` for `loc("table")`, or else the op's result in the source: `%scores`."""
        if origins and origins[0].layer:
            return origins[0].layer
        start = OP_START.match(line := self.line(origins) or "")
        if start and "global" in start["name"] and (symbol := _SYMBOL.search(line)):
            return symbol[0]
        return start["results"].split(",")[0].split(":")[0] if start and start["results"] else None
