"""The runtime's objects as a trace log shows them, with their reference counts."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from msgspec import Struct

from irscope.capture.events import Dispatched
from irscope.capture.registers import Ref
from irscope.importers.trace.values import Cell
from irscope.vm.debug_info import Category
from irscope.vm.executables import Export

_KINDS = {"buffer_view": "view", "command_buffer": "commands"}
"""The types that our VM calls by another name."""


class HalObject(Struct, eq=False):
    """An object of any kind. The fields that its kind lacks keep their defaults."""

    kind: str
    number: int
    foreign: bool = False
    """The log does not show it being made."""
    references: int = 0
    holds: list["HalObject"] = []

    # Of a buffer or a buffer view:
    size: int | None = None
    category: Category | None = None
    is_committed: bool = False
    is_freed: bool = False
    is_part: bool = False
    """It is a range of another buffer: of `whole` from `offset` on, or else of a null one."""
    whole: "HalObject | None" = None
    offset: int | None = 0

    data: memoryview | None = None
    """Of a constant, if the traced module is at hand."""
    device: "HalObject | None" = None
    """Of an allocator."""
    exports: tuple[Export, ...] = ()
    """Of an executable."""
    commands: list["Command"] = []
    """Of a command buffer."""

    @property
    def ref(self) -> Ref:
        return Ref(self.kind, self.number)

    @property
    def allocation(self) -> "HalObject | None":
        return self.whole if self.is_part else self

    def hold(self, other: "HalObject | None") -> None:
        if other is not None:
            other.references += 1
            self.holds.append(other)


class Place(NamedTuple):
    """A range that a command uses: of a buffer, or of a slot of the submission's binding table."""

    buffer: HalObject | None
    slot: int | None
    offset: int | None
    length: int | None
    writes: bool | None


class Command(NamedTuple):
    step: int
    places: list[Place]
    dispatch: Dispatched | None = None


class HalObjects:
    def __init__(
        self, found: Callable[[HalObject], None], died: Callable[[HalObject], None]
    ) -> None:
        self._numbers: Counter[str] = Counter()
        self._by_pointer: dict[str, HalObject] = {}
        self._found, self._died = found, died

    def make(self, type: str) -> HalObject:
        kind = _KINDS.get(type, type)
        self._numbers[kind] += 1
        return HalObject(kind, self._numbers[kind])

    def assign(self, cell: Cell, referent: HalObject) -> None:
        cell.referent = referent
        if cell.pointer:
            self._by_pointer[cell.pointer] = referent

    def of(self, cell: Cell) -> HalObject | None:
        """Return what a reference stands for; None if it is null, or if no line shows it."""
        if cell.pointer == "null":
            return None
        if cell.referent is None and cell.pointer:
            known = self._by_pointer.get(cell.pointer)
            # The address of an object that has died may be used again.
            if known is not None and (known.references or known.kind in ("device", "allocator")):
                cell.referent = known
            else:
                name = cell.pointer.partition("/")[0].rpartition(".")[2]
                found = self.make("bytes" if cell.pointer.startswith("!vm.buffer") else name)
                found.foreign = True
                self.assign(cell, found)
                self._found(found)
        referent: HalObject | None = cell.referent
        return referent

    def release(self, referent: HalObject | None) -> None:
        pending = [referent] if referent is not None else []
        while pending:
            released = pending.pop()
            released.references -= 1
            if not released.references:
                self._died(released)
                pending += released.holds
                released.holds = []
