"""The runtime's objects as a trace log shows them, with their reference counts."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from msgspec import Struct

from irscope.capture.registers import Ref
from irscope.importers.trace.values import Cell

_KINDS = {"buffer_view": "view", "command_buffer": "commands"}
"""The types that our VM calls by another name."""


class Thing(Struct, eq=False):
    kind: str
    number: int
    foreign: bool = False
    """The log does not show it being made."""
    references: int = 0
    holds: list["Thing"] = []
    facts: dict[str, Any] = {}

    @property
    def ref(self) -> Ref:
        return Ref(self.kind, self.number)

    def hold(self, other: "Thing | None") -> None:
        if other is not None:
            other.references += 1
            self.holds.append(other)


class Things:
    def __init__(self, found: Callable[[Thing], None], died: Callable[[Thing], None]) -> None:
        self._numbers: Counter[str] = Counter()
        self._by_pointer: dict[str, Thing] = {}
        self._found, self._died = found, died

    def make(self, type: str) -> Thing:
        kind = _KINDS.get(type, type)
        self._numbers[kind] += 1
        return Thing(kind, self._numbers[kind])

    def assign(self, cell: Cell, thing: Thing | None) -> None:
        cell.thing = thing
        if thing is not None and cell.pointer:
            self._by_pointer[cell.pointer] = thing

    def of(self, cell: Cell) -> Thing | None:
        """None for null, and for a reference that no line shows. Addresses are used again."""
        if cell.pointer == "null":
            return None
        if cell.thing is None and cell.pointer:
            known = self._by_pointer.get(cell.pointer)
            lasting = known is not None and known.kind in ("device", "allocator")
            if known is not None and (known.references or lasting):
                cell.thing = known
            else:
                name = cell.pointer.partition("/")[0].rpartition(".")[2]
                thing = self.make("bytes" if cell.pointer.startswith("!vm.buffer") else name)
                thing.foreign = True
                self.assign(cell, thing)
                self._found(thing)
        result: Thing | None = cell.thing
        return result

    def release(self, thing: Thing | None) -> None:
        pending = [thing] if thing is not None else []
        while pending:
            thing = pending.pop()
            thing.references -= 1
            if not thing.references:
                self._died(thing)
                pending += thing.holds
                thing.holds = []
