"""What is inside one allocation: its size, and then one row for each tensor."""

from collections.abc import Iterator

from msgspec.structs import replace

from irscope.analysis.memory import Allocation, PlacedTensor
from irscope.analysis.wording import layer_beside
from irscope.support.origin import Origins
from irscope.support.text import exact_bytes
from irscope.ui.models import cells
from irscope.ui.models.rows import Note, Notes, Row
from irscope.ui.models.spans import Line
from irscope.ui.models.table import Column, Table

_EXTENT = 12
MAX_NAME_LENGTH = 40


class Contents(Table[PlacedTensor]):
    def __init__(self, allocation: Allocation) -> None:
        tensors = sorted(allocation.tensors, key=lambda tensor: tensor.offset or 0)
        super().__init__(_columns(allocation), tensors, origins=lambda tensor: tensor.origins)
        self.has_header = False
        self._lead = Notes(_lead(allocation))

    def __len__(self) -> int:
        return len(self._lead) + len(self.items)

    def row(self, index: int, width: int) -> Row:
        if (at := index - len(self._lead)) < 0:
            return self._lead.row(index, width)
        row, formula = super().row(at, width), self.items[at].formula
        return Row([*row.body, ("number", f" = {formula}")]) if formula else row

    def text(self, index: int) -> str:
        if (at := index - len(self._lead)) < 0:
            return self._lead.text(index)
        formula = self.items[at].formula
        return super().text(at) + (f"\t= {formula}" if formula else "")

    def origins(self, index: int) -> Origins:
        at = index - len(self._lead)
        return self._lead.origins(index) if at < 0 else super().origins(at)

    def step(self, index: int) -> None:
        return None


def _lead(allocation: Allocation) -> Iterator[Note | Line]:
    yield cells.facts(
        [
            [("strong", exact_bytes(allocation.bytes))],
            [("number", f"= {allocation.formula}")] if allocation.formula else [],
            [("muted", f"on {allocation.device}")] if allocation.device else [],
            [("error", "the device refused it")] if allocation.refused else [],
            [("error", "never released")] if allocation.leaked else [],
        ]
    )
    if not allocation.tensors:
        if allocation.origins:
            yield Note(cells.place(allocation.origins), allocation.origins)
        yield [("muted", "The module does not say which tensors it holds.")]


def _columns(allocation: Allocation) -> list[Column[PlacedTensor]]:
    def offset(tensor: PlacedTensor) -> Line:
        return [("muted", f"+{'?' if tensor.offset is None else tensor.offset}")]

    def name(tensor: PlacedTensor) -> Line:
        return [("strong", tensor.name or "")]

    def type(tensor: PlacedTensor) -> Line:
        return [("type", cells.bare_type(tensor.type))]

    def line(tensor: PlacedTensor) -> Line:
        return [("muted", f"line {origin.line}") for origin in tensor.origins[:1]]

    tensors = allocation.tensors
    names = min(MAX_NAME_LENGTH, cells.widest(map(name, tensors)))
    least = Column("", min(8, names), name, grow=1, keeps_end=True)
    few = replace(least, width=min(22, names), optional=1, brief=least)
    layers = cells.layer_column(lambda it: layer_beside(it.name, it.origins), tensors)
    columns: list[Column[PlacedTensor]] = [
        Column("", cells.widest(map(offset, tensors)), offset),
        Column("", _EXTENT, lambda tensor: _extent(tensor, allocation), optional=5),
        Column("", names, name, optional=4, brief=few),
        Column("", cells.widest(map(type, tensors)), type),
        Column("", 10, lambda tensor: cells.size(tensor.bytes), lambda it: it.bytes, right=True),
        layers,
        Column("", cells.widest(map(line, tensors)), line, optional=2),
    ]
    return [column for column in columns if column.width]


def _extent(tensor: PlacedTensor, allocation: Allocation) -> Line:
    """Draw where a tensor lies in its allocation. Tensors that overlap take turns."""
    offset, size, whole = tensor.offset, tensor.bytes, allocation.bytes
    if offset is None or size is None or not whole or whole < 0:
        return [("rule", "┄" * _EXTENT)]
    start = min(_EXTENT - 1, _EXTENT * offset // whole)
    end = min(_EXTENT, max(start + 1, round(_EXTENT * (offset + size) / whole)))
    filled = (allocation.category or "muted", "━" * (end - start))
    return [("rule", "─" * start), filled, ("rule", "─" * (_EXTENT - end))]
