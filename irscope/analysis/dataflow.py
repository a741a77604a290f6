"""Which dispatch wrote what each dispatch reads, found from the byte ranges that they bind."""

from bisect import bisect_left, bisect_right
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from irscope.analysis.dispatches import Flow, Launch, launches, own_origins
from irscope.analysis.wording import SourceText
from irscope.capture.reader import Capture
from irscope.capture.records import Access, Dispatch, Submission, call_of_tensor
from irscope.support.errors import UsageError
from irscope.support.origin import Origins, layers_of
from irscope.vm.debug_info import TensorInfo

Dataflow = Mapping[int, tuple[Flow, ...]]
"""For each dispatch, a flow for each of its bindings."""

WHY_UNKNOWN = "the file does not say which bytes of its buffers each kernel uses; open its source"

_FIRST_WRITERS: dict[str | None, str] = {
    "constant": "constant",
    "variable": "global",
    "transient": "nothing",
}
"""What a buffer holds until a dispatch or a transfer writes it, by its category."""


class _Output(Struct, eq=False):
    """What one binding of a dispatch wrote, and what has become of it so far."""

    dispatch: int
    readers: dict[int, None] = {}
    result: str | None = None
    may_have_other_readers: bool = False


_Writer = _Output | str | None
"""A dispatch's output; or a word for any other source, such as `input0`; or None if unknown."""


class _Piece(NamedTuple):
    start: int
    end: int
    writer: _Writer


class _Transfer(NamedTuple):
    source: Access | None
    """None for a fill, and for bytes from the host or from a file."""
    target: Access


class _Contents:
    """The last writer of each byte of a buffer, as pieces in order that cover all of it."""

    def __init__(self, first_writer: _Writer) -> None:
        self.pieces = [_Piece(0, 1 << 64, first_writer)]

    def within(self, start: int, end: int) -> list[_Piece]:
        first, last = self._overlapping(start, end)
        return self.pieces[first:last]

    def write(self, new: _Piece) -> None:
        first, last = self._overlapping(new.start, new.end)
        if first < last:
            before = self.pieces[first]._replace(end=new.start)
            after = self.pieces[last - 1]._replace(start=new.end)
            self.pieces[first:last] = [it for it in (before, new, after) if it.start < it.end]

    def _overlapping(self, start: int, end: int) -> tuple[int, int]:
        if start >= end:
            return 0, 0
        first = bisect_right(self.pieces, start, key=attrgetter("end"))
        return first, bisect_left(self.pieces, end, key=attrgetter("start"))


class _Memory:
    """All buffers, as the run's dispatches and transfers change them one after another."""

    def __init__(self, capture: Capture) -> None:
        self._first = {it.id: _FIRST_WRITERS.get(it.category) for it in capture.buffers()}
        for tensor in reversed(capture.inputs()):
            if tensor.buffer is not None:
                self._first[tensor.buffer] = tensor.name
        self._contents: dict[int, _Contents] = {}

    def contents(self, buffer: int) -> _Contents:
        if buffer not in self._contents:
            self._contents[buffer] = _Contents(self._first.get(buffer) or "host")
        return self._contents[buffer]

    def writers(self, access: Access) -> list[_Writer]:
        pieces = self.contents(access.buffer).within(*_extent(access))
        return list(dict.fromkeys(piece.writer for piece in pieces))

    def write(self, access: Access, writer: _Writer) -> None:
        self.contents(access.buffer).write(_Piece(*_extent(access), writer))

    def transfer(self, transfer: _Transfer) -> None:
        """A copy hands its source's writers on, so that an edge leads through it."""
        source, target = transfer
        if source is None:
            is_loaded = self._first.get(target.buffer) == "constant"
            self.write(target, "constant" if is_loaded else "fill")
            return
        (start, end), shift = _extent(source), target.offset - source.offset
        for piece in self.contents(source.buffer).within(start, end):
            is_loaded = piece.writer == "host" and self._first.get(target.buffer) == "constant"
            writer = "constant" if is_loaded else piece.writer
            moved = _Piece(max(start, piece.start) + shift, min(end, piece.end) + shift, writer)
            self.contents(target.buffer).write(moved)


class _Use(NamedTuple):
    """One binding of a dispatch, before its later readers are known."""

    tensor: TensorInfo | None
    writers: Sequence[_Writer]
    output: _Output | None


def dataflow(capture: Capture) -> Dataflow:
    """Return the flows of the whole run, since a call may read what an earlier one wrote."""
    memory, source = _Memory(capture), SourceText(capture)
    kept = {name: info.kept for name, info in capture.kernels().items()}
    uses: dict[int, list[_Use]] = {}
    for work in _in_order(capture.dispatches(), capture.submissions()):
        if isinstance(work, _Transfer):
            memory.transfer(work)
        else:
            updated = work.info.kept or kept.get(work.info.kernel, ()) if work.info else ()
            uses[work.index] = _launch(work, updated, memory)
    _name_results(capture, memory)
    name_of = cache(source.tensor_name)

    def flow(use: _Use) -> Flow:
        if use.tensor is None:
            return Flow()
        outputs = sorted({it.dispatch for it in use.writers if isinstance(it, _Output)})
        output = use.output
        return Flow(
            name=name_of(use.tensor),
            origins=use.tensor.origins,
            reads=output is None or bool(use.writers),
            written_by=tuple(outputs),
            sources=tuple(it for it in use.writers if isinstance(it, str)),
            read_by=tuple(output.readers) if output else (),
            result=output.result if output else None,
            is_complete=None not in use.writers and not (output and output.may_have_other_readers),
        )

    return {index: tuple(map(flow, each)) for index, each in uses.items()}


def with_dataflow(rows: Sequence[Launch], flows: Dataflow) -> list[Launch]:
    """Return the launches with their flows. A kernel that has not run has none."""
    return [replace(it, flows=flows.get(it.index, ())) if it.bindings else it for it in rows]


def producers(launch: Launch) -> list[int]:
    return sorted({index for flow in launch.flows for index in flow.written_by})


def consumers(launch: Launch) -> list[int]:
    return sorted({index for flow in launch.flows for index in flow.read_by})


class SearchTerms:
    """The names by which a dispatch is found: its kernel, layers, source ops, outputs and weights.

    Any other input is left out, since its name would find its readers as well as its writer.
    """

    def __init__(self, capture: Capture, rows: Sequence[Launch]) -> None:
        self._source, self._own_origins = SourceText(capture), own_origins(rows)
        self._of_ops = cache(self._find_ops)

    def of(self, launch: Launch) -> list[str]:
        tensors = (flow for flow in launch.flows if flow.is_weight or not flow.reads)
        names = (flow.name for flow in tensors if flow.name)
        return [launch.name, *self._of_ops(self._own_origins(launch)), *names]

    def _find_ops(self, origins: Origins) -> list[str]:
        return [*layers_of(origins), *filter(None, map(self._source.op, origins))]


def find_dispatches(capture: Capture, wanted: str, call: int) -> list[Launch]:
    """Return the dispatch of a number; or those with a text among their names, in `call` if any."""
    ran = [it for it in with_dataflow(launches(capture), dataflow(capture)) if it.step is not None]
    if not ran:
        raise UsageError("no dispatch has run", hint="`continue` runs the program")
    if (number := wanted.removeprefix("#")).isdecimal():
        found = [launch for launch in ran if str(launch.index) == number]
    else:
        terms = SearchTerms(capture, ran)
        found = [it for it in ran if any(wanted in term for term in terms.of(it))]
    if not found:
        raise UsageError(f"no dispatch matches '{wanted}'", hint="see `info dispatches`")
    within = capture.function_call(call)
    return [launch for launch in found if within and within.holds(launch.step)] or found


def _extent(access: Access) -> tuple[int, int]:
    return access.offset, 1 << 64 if access.length is None else access.offset + access.length


def _launch(dispatch: Dispatch, updated: Sequence[int], memory: _Memory) -> list[_Use]:
    """Apply a dispatch to the memory: all its reads, and then all its writes."""
    tensors = dispatch.info.bindings if dispatch.info else ()
    uses = []
    for number, access in enumerate(dispatch.bindings):
        # IREE binds a whole pool, and only a binding with a type has been narrowed to its tensor.
        tensor = tensors[number] if number < len(tensors) and tensors[number].type else None
        is_read = tensor is None or not access.writes or number in updated
        writers = memory.writers(access) if is_read else []
        if tensor and tensor.is_temporary and writers == ["nothing"]:
            writers = ["scratch"]
        for writer in writers:
            if isinstance(writer, _Output) and tensor:
                writer.readers[dispatch.index] = None
            elif isinstance(writer, _Output):
                writer.may_have_other_readers = True
        output = _Output(dispatch.index) if tensor and access.writes else None
        uses.append(_Use(tensor, writers, output))
    # An untyped binding may be written anywhere, which the typed ones then narrow down.
    for access, use in sorted(zip(dispatch.bindings, uses), key=lambda it: bool(it[1].output)):
        if access.writes is not False:
            memory.write(access, use.output)
    return uses


def _name_results(capture: Capture, memory: _Memory) -> None:
    by_buffer: dict[int, list[str]] = defaultdict(list)
    for tensor in capture.results():
        if tensor.buffer is not None:
            by_buffer[tensor.buffer].append(tensor.name)
    for buffer, names in by_buffer.items():
        # A capture does not tell where each of a call's results lies in a buffer that they share.
        is_shared = len(names) > 1 and call_of_tensor(names[-2]) == call_of_tensor(names[-1])
        for piece in memory.contents(buffer).pieces:
            if isinstance(piece.writer, _Output):
                piece.writer.result = "a result" if is_shared else names[-1]


def _in_order(
    dispatches: Sequence[Dispatch], submissions: Sequence[Submission]
) -> Iterator[Dispatch | _Transfer]:
    """Yield the dispatches as they ran, with the transfers of the queues between them."""
    by_id = {each.id: each for each in submissions}
    launching = {each.submission for each in dispatches}
    others = deque(
        sorted(
            (it for it in submissions if it.ran_at is not None and it.id not in launching),
            key=lambda it: (it.ran_at, it.id),
        )
    )
    for id, group in groupby(dispatches, attrgetter("submission")):
        launched = list(group)
        while others and (others[0].ran_at, others[0].id) < (launched[0].ran_at, id or 0):
            yield from _commands(others.popleft(), [])
        yield from _commands(by_id.pop(id), launched) if id in by_id else launched
    for submission in others:
        yield from _commands(submission, [])


def _commands(submission: Submission, launched: list[Dispatch]) -> Iterator[Dispatch | _Transfer]:
    """Yield a submission's commands. Of its accesses, those of no dispatch are transfers."""
    accesses = () if submission.kind in ("alloca", "dealloca") else submission.accesses
    waiting, sites = deque(launched), {each.recorded_at for each in launched}
    position, source = 0, None
    while position < len(accesses):
        given = waiting[0].bound_ranges or waiting[0].bindings if waiting else None
        if given is not None and _are_same(given, accesses[position : position + len(given)]):
            yield (dispatch := waiting.popleft())
            if not dispatch.finished:
                return  # The run stands at this dispatch, so nothing after it has happened.
            position, source = position + len(given), None
            continue
        access, position = accesses[position], position + 1
        if access.writes and access.recorded_at not in sites:
            is_copy = source is not None and source.recorded_at == access.recorded_at
            yield _Transfer(source if is_copy else None, access)
        source = access if access.writes is False else None
    yield from waiting


def _are_same(ones: Sequence[Access], others: Sequence[Access]) -> bool:
    return [each[:3] for each in ones] == [each[:3] for each in others]
