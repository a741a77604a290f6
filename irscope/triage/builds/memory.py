"""How the memory of two runs differs, in start-up and in the calls."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from irscope.analysis.memory import Allocation, Memory, PlacedTensor, memory
from irscope.capture.reader import Capture
from irscope.support.origin import Origins
from irscope.triage.builds.matching import LineMap, our_lines
from irscope.triage.builds.results import MemoryChange, TensorChange


class _Key(NamedTuple):
    is_start_up: bool
    category: str
    source: int | str | None
    """A line, or for a tensor that has none, its name."""


class _Held(NamedTuple):
    """The tensors of one source op within one allocation."""

    bytes: int = 0
    types: tuple[str, ...] = ()
    name: str | None = None
    origins: Origins = ()


def memory_change(
    ours: Capture, theirs: Capture, lines: LineMap, at_call: int | None
) -> MemoryChange:
    mine, others = memory(ours), memory(theirs)
    calls = [
        memory(capture, call) if at_call and (call := capture.function_call(at_call)) else whole
        for capture, whole in ((ours, mine), (theirs, others))
    ]
    held = _by_source(ours, mine, calls[0], None), _by_source(theirs, others, calls[1], lines)
    return MemoryChange(
        start_up_peak_bytes=(mine.total.start_up_peak, others.total.start_up_peak),
        bytes_after_start_up=(mine.total.after_start_up, others.total.after_start_up),
        call_peak_bytes=(calls[0].total.calls_peak, calls[1].total.calls_peak),
        tensors=sorted(_changed(*held), key=lambda each: -abs(each.bytes - each.other_bytes)),
    )


def _by_source(capture: Capture, whole: Memory, calls: Memory, lines: LineMap) -> dict[_Key, _Held]:
    """Return the most that one allocation holds for each op, since calls and loops repeat them."""
    first = capture.function_call(1)
    inputs = {tensor.buffer for tensor in capture.inputs()}
    in_calls = {each.id for each in calls.allocations}
    found: dict[_Key, _Held] = {}
    for allocation in whole.allocations:
        is_early = first is None or allocation.allocated_at < first.first_step
        is_start_up = is_early and allocation.id not in inputs
        if allocation.refused or not (is_start_up or allocation.id in in_calls):
            continue
        parts = defaultdict[_Key, list[PlacedTensor]](list)
        for tensor in _tensors(allocation):
            source = next(iter(our_lines(tensor.origins, lines)), tensor.name)
            parts[_Key(is_start_up, allocation.category or "unknown", source)].append(tensor)
        for key, tensors in parts.items():
            size, types = sum(each.bytes or 0 for each in tensors), (each.type for each in tensors)
            if size > found.get(key, _Held()).bytes:
                held = tuple(sorted(filter(None, types)))
                found[key] = _Held(size, held, tensors[0].name, tensors[0].origins)
    return found


def _tensors(allocation: Allocation) -> list[PlacedTensor]:
    """Return the tensors with their origins, or else the allocation as if it were one."""
    if any(each.origins for each in allocation.tensors):
        return list(allocation.tensors)
    type = allocation.tensors[0].type if len(allocation.tensors) == 1 else ""
    return [PlacedTensor(allocation.name, type, 0, allocation.bytes, None, allocation.origins)]


def _changed(ours: dict[_Key, _Held], theirs: dict[_Key, _Held]) -> Iterator[TensorChange]:
    """Yield one change for all that changed alike, as the layers of a model do."""
    times, examples = Counter[object](), dict[object, tuple[_Key, _Held, _Held]]()
    for key in ours | theirs:
        mine, other = ours.get(key, _Held()), theirs.get(key, _Held())
        if mine.bytes != other.bytes:
            kind: object = key.is_start_up, key.category, mine[:2], other[:2]
            times[kind] += 1
            examples.setdefault(kind, (key, mine, other))
    for kind, (key, mine, other) in examples.items():
        yield TensorChange(
            phase="start-up" if key.is_start_up else "call",
            category=key.category,
            name=mine.name or other.name,
            count=times[kind],
            bytes=mine.bytes * times[kind],
            other_bytes=other.bytes * times[kind],
            types=mine.types,
            other_types=other.types,
            origins=mine.origins or other.origins,
        )
