"""The tensors that can be looked at from one position, each as a console expression."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from irscope.analysis.memory import Allocation, Memory
from irscope.analysis.wording import SourceText, layer_beside
from irscope.capture.records import Buffer
from irscope.debugger.expressions.placed import spelling
from irscope.debugger.program_state import ProgramState
from irscope.support.origin import Origins
from irscope.ui.models import cells
from irscope.ui.models.table import Column, Table


class Candidate(NamedTuple):
    name: str
    expression: str
    type: str
    bytes: int | None
    remark: str = ""
    origins: Origins = ()
    buffer: int | None = None
    is_kept: bool = False
    """An input or a result, which is the same at every step."""

    @property
    def title(self) -> str:
        """Return its name and layer, after what an expression calls it if it is a binding."""
        binding = self.expression if self.expression.startswith("binding") else ""
        names = binding, self.name, layer_beside(self.name, self.origins)
        return " · ".join(dict.fromkeys(filter(None, names)))


def candidates(state: ProgramState, memory: Memory, source: SourceText) -> Iterator[Candidate]:
    capture = state.capture
    if dispatch := state.dispatch:
        infos = dispatch.info.bindings if dispatch.info else ()
        for index, access in enumerate(dispatch.bindings):
            binding, info = f"binding{index}", infos[index] if index < len(infos) else None
            use = {True: "written", False: "read", None: ""}[access.writes]
            type, origins = (cells.bare_type(info.type), info.origins) if info else ("", ())
            name = (source.tensor_name(info) if info else None) or binding
            yield Candidate(name, binding, type, access.length, use, origins, access.buffer)
    results = () if state.vm.frames else capture.results(state.call)
    for tensor in (*results, *capture.inputs(state.call)):
        name = tensor.name.rpartition(".")[2]
        yield Candidate(name, name, tensor.type, tensor.bytes, is_kept=True)
    live = memory.live_at(state.position.step)
    for allocation in sorted(live, key=lambda allocation: allocation.category == "constant"):
        if (buffer := capture.get(Buffer, allocation.id)) and state.is_live(buffer):
            yield from _within(allocation)


def _within(allocation: Allocation) -> Iterator[Candidate]:
    whole, id = f"buffer#{allocation.id}", allocation.id
    placed = [
        (number, tensor)
        for number, tensor in enumerate(allocation.tensors)
        if tensor.offset is not None and tensor.bytes is not None
    ]
    for number, tensor in placed:
        place = f"{whole}+{tensor.offset}" if tensor.offset else whole
        name, remark = tensor.name or place, place if tensor.name else ""
        type = cells.bare_type(tensor.type)
        yield Candidate(name, spelling(id, number), type, tensor.bytes, remark, tensor.origins, id)
    if not placed:
        remark = allocation.category or ""
        yield Candidate(whole, whole, "", allocation.bytes, remark, allocation.origins, id)


def candidate_table() -> Table[Candidate]:
    name: Column[Candidate] = Column(
        "", 8, lambda it: it.name, lambda it: it.name, grow=4, keeps_end=True
    )
    use: Column[Candidate] = Column(
        "", 7, lambda it: [("muted", "" if "#" in it.remark else it.remark)], optional=2
    )
    columns: list[Column[Candidate]] = [
        replace(name, width=24, optional=1, brief=name),
        Column("", 14, lambda it: [("type", it.type)] if it.type else cells.size(it.bytes), grow=1),
        Column("", 16, lambda it: [("muted", it.remark)], optional=3, brief=use),
    ]
    return Table(columns, origins=lambda it: it.origins)
