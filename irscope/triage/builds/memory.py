"""How the memory of two runs differs, in start-up and in the calls."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Sequence
from typing import Literal, NamedTuple

from msgspec.structs import replace

from irscope.analysis.memory import Allocation, Memory, PlacedTensor, memory
from irscope.capture.reader import Capture
from irscope.support.origin import Origins
from irscope.triage.builds.matching import LineMap, our_lines
from irscope.triage.builds.results import MemoryChange, TensorChange

_POOLED = ("constant", "transient")


class _Kind(NamedTuple):
    phase: Literal["start-up", "call"]
    category: str


_Key = tuple[_Kind, int | str | None]
"""With the tensor's source line, or else its name."""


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
    made = list(_allocations(ours, mine, calls[0])), list(_allocations(theirs, others, calls[1]))
    opaque = {kind for side in made for kind, each in side if _is_opaque(each)}
    held = _by_source(made[0], opaque, None), _by_source(made[1], opaque, lines)
    return MemoryChange(
        start_up_peak_bytes=(mine.total.start_up_peak, others.total.start_up_peak),
        bytes_after_start_up=(mine.total.after_start_up, others.total.after_start_up),
        call_peak_bytes=(calls[0].total.calls_peak, calls[1].total.calls_peak),
        tensors=sorted(_changed(*held), key=lambda each: -abs(each.bytes - each.other_bytes)),
    )


def _allocations(
    capture: Capture, whole: Memory, calls: Memory
) -> Iterator[tuple[_Kind, Allocation]]:
    """Yield the allocations of start-up, and those of the calls that are compared."""
    first = capture.function_call(1)
    inputs = {tensor.buffer for tensor in capture.inputs()}
    outside = {tensor.buffer: tensor.name for tensor in (*capture.results(), *capture.inputs())}
    in_calls = {each.id for each in calls.allocations}
    for each in whole.allocations:
        is_early = first is None or each.allocated_at < first.first_step
        if each.refused:
            continue
        if is_early and each.id not in inputs:
            yield _Kind("start-up", each.category or "unknown"), each
        elif each.id in in_calls:
            if each.id in outside:  # Its name is the same in every build, unlike its origin.
                each = replace(each, name=outside[each.id], origins=(), tensors=())
            yield _Kind("call", each.category or "unknown"), each


def _is_opaque(allocation: Allocation) -> bool:
    """Return whether it is a pool whose tensors its compiler does not tell."""
    return allocation.category in _POOLED and not any(each.origins for each in allocation.tensors)


def _by_source(
    made: Sequence[tuple[_Kind, Allocation]], opaque: Container[_Kind], lines: LineMap
) -> dict[_Key, _Held]:
    """Return the most that one allocation holds for each op, since calls and loops repeat them.

    Where either side's tensors are not known, all the pools of that kind count as one.
    """
    found = defaultdict[_Key, _Held](_Held)
    for kind, allocation in made:
        if kind in opaque:
            sizes = found[kind, None].bytes, allocation.bytes or 0
            size = sum(sizes) if kind.phase == "start-up" else max(sizes)
            found[kind, None] = _Held(size, name="(whole pools)")
            continue
        parts = defaultdict[_Key, list[PlacedTensor]](list)
        for tensor in _tensors(allocation):
            parts[kind, next(iter(our_lines(tensor.origins, lines)), tensor.name)].append(tensor)
        for key, tensors in parts.items():
            if (size := sum(each.bytes or 0 for each in tensors)) > found[key].bytes:
                types = tuple(sorted(each.type for each in tensors if each.type))
                found[key] = _Held(size, types, tensors[0].name, tensors[0].origins)
    return found


def _tensors(allocation: Allocation) -> list[PlacedTensor]:
    """Return the tensors with their origins, or else the allocation as if it were one."""
    if any(each.origins for each in allocation.tensors):
        return list(allocation.tensors)
    type = allocation.tensors[0].type if len(allocation.tensors) == 1 else ""
    return [PlacedTensor(allocation.name, type, 0, allocation.bytes, None, allocation.origins)]


def _changed(ours: dict[_Key, _Held], theirs: dict[_Key, _Held]) -> Iterator[TensorChange]:
    """Yield one change for all that changed alike, as the layers of a model do."""
    times, examples = Counter[object](), dict[object, tuple[_Kind, _Held, _Held]]()
    for key in ours | theirs:
        kind, mine, other = key[0], ours.get(key, _Held()), theirs.get(key, _Held())
        if mine.bytes != other.bytes:
            way: object = kind, mine.bytes, mine.types, other.bytes, other.types
            times[way] += 1
            examples.setdefault(way, (kind, mine, other))
    for way, (kind, mine, other) in examples.items():
        yield TensorChange(
            phase=kind.phase,
            category=kind.category,
            name=mine.name or other.name,
            count=times[way],
            bytes=mine.bytes * times[way],
            other_bytes=other.bytes * times[way],
            types=mine.types,
            other_types=other.types,
            origins=mine.origins or other.origins,
        )
