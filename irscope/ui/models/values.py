"""The tensors that can be looked at from one position, each as a console expression."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from irscope.analysis.memory import Allocation, Memory
from irscope.analysis.wording import SourceText, layer_beside
from irscope.capture.records import Buffer
from irscope.debugger.expressions.placed import spelling
from irscope.debugger.program_state import ProgramState
from irscope.support.origin import Origins
from irscope.ui.models import cells
from irscope.ui.models.spans import Line
from irscope.ui.models.table import Column, Table

MAX_NAME_LENGTH = 24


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


def candidate_table(found: Sequence[Candidate] = ()) -> Table[Candidate]:
    """Return a table in which, for want of room, a long name is kept rather than its type."""
    names = min(MAX_NAME_LENGTH, max((len(each.name) for each in found), default=0))
    use: Column[Candidate] = Column(
        "", 7, lambda it: [("muted", "" if "#" in it.remark else it.remark)], optional=2
    )
    columns: list[Column[Candidate]] = [
        Column("", names, lambda it: it.name, lambda it: it.name, grow=4, keeps_end=True),
        Column("", 14, _type, grow=1, optional=1),
        Column("", 16, lambda it: [("muted", it.remark)], optional=3, brief=use),
    ]
    return Table(columns, found, origins=lambda it: it.origins)


def _type(candidate: Candidate) -> Line:
    return [("type", candidate.type)] if candidate.type else cells.size(candidate.bytes)
