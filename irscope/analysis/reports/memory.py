"""`irscope report memory`."""

from collections.abc import Iterator, Mapping, Sequence
from textwrap import shorten
from typing import Any, NamedTuple

from irscope.analysis.memory import Allocation, Memory, PlacedTensor, Timeline
from irscope.analysis.memory import memory as memory_of
from irscope.analysis.pools import LiveRange, Pool, pool_of
from irscope.analysis.wording import (
    layer_beside,
    location,
    plan_note,
    short_location,
    sizes_by_name,
)
from irscope.capture.reader import Capture
from irscope.capture.records import FunctionCall
from irscope.support.origin import layer_of
from irscope.support.tables import table
from irscope.support.text import count, exact_bytes, format_bytes

MAX_AT_PEAK = 10
MAX_TENSORS = 8
MAX_FORMULA_LENGTH = 64
MAX_CONSTANTS = 8
"""More constants than this are summed up in one line, since a model has hundreds of weights."""


class MemoryReport(NamedTuple):
    memory: Memory
    pools: Mapping[int, Pool]
    """Those among the largest allocations at a peak, by buffer."""


def report_of(capture: Capture, call: FunctionCall | None = None) -> MemoryReport:
    memory = memory_of(capture, call)
    largest = (it for each in memory.devices.values() for it in each.at_peak[:MAX_AT_PEAK])
    pools = (pool_of(capture, allocation) for allocation in largest if memory.snapshot is None)
    return MemoryReport(memory, {pool.buffer: pool for pool in pools if pool})


def document(report: MemoryReport) -> dict[str, Any]:
    memory = report.memory
    recorded = memory.snapshot is None
    return {
        "peak_bytes": memory.peak_bytes,
        "peak_step": memory.total.peak_step if recorded else None,
        "peak_by_category": memory.total.peak_by_category,
        "start_up": _start_up(memory.total) if memory.total.start_up else None,
        "live_at_peak": [allocation.id for allocation in memory.total.at_peak],
        "pools_at_peak": [_pool(pool) for pool in report.pools.values()],
        "devices": [
            {"name": name, "peak_bytes": t.peak_bytes} for name, t in memory.devices.items()
        ],
        "allocations": [
            {
                "id": allocation.id,
                "name": allocation.name,
                "bytes": allocation.bytes,
                "formula": allocation.formula,
                "category": allocation.category,
                "device": allocation.device,
                "allocated_at": allocation.allocated_at if recorded else None,
                "freed_at": allocation.freed_at if recorded else None,
                "refused": allocation.refused,
                "leaked": allocation.leaked,
                "layer": layer_of(allocation.origins),
                "location": location(allocation.origins),
                "tensors": [_tensor(tensor) for tensor in allocation.tensors],
            }
            for allocation in memory.allocations
        ],
    }


def _start_up(timeline: Timeline) -> dict[str, int]:
    return {
        "peak_bytes": timeline.start_up_peak,
        "live_bytes_after": timeline.after_start_up,
        "peak_bytes_in_calls": timeline.calls_peak,
    }


def _pool(pool: Pool) -> dict[str, Any]:
    return {
        "id": pool.buffer,
        "fullest_dispatch": pool.fullest,
        "bytes_in_use": pool.most_in_use,
        "in_use": [
            {"name": each.name, "offset": each.offset, "bytes": each.bytes}
            for each in pool.in_use_at_fullest
        ],
    }


def _tensor(tensor: PlacedTensor) -> dict[str, Any]:
    return {
        "name": tensor.name,
        "type": tensor.type,
        "offset": tensor.offset,
        "bytes": tensor.bytes,
        "formula": tensor.formula,
        "layer": layer_of(tensor.origins),
        "location": location(tensor.origins),
    }


def lines(report: MemoryReport, unfolded: bool = False) -> Iterator[str]:
    memory = report.memory
    if not memory.allocations:
        yield "no allocations" if memory.is_known else "the allocations are unknown"
        return
    yield from plan_note(memory.snapshot)
    unit = "step" if memory.snapshot is None else "line"
    constants = [each for each in memory.allocations if _is_plain_constant(each)]
    is_folded = len(constants) > MAX_CONSTANTS and not unfolded
    listed = [each for each in memory.allocations if not (is_folded and _is_plain_constant(each))]
    yield from table(
        (
            "buffer",
            "bytes",
            "category",
            "device",
            f"from {unit}",
            "to",
            "name",
            "layer",
            "size",
            "location",
        ),
        [
            (
                *(f"#{a.id}", a.bytes, a.category, a.device or "", a.allocated_at),
                "refused" if a.refused else "" if a.freed_at is None else a.freed_at,
                *(a.name or "", layer_beside(a.name, a.origins)),
                *(_brief(a.formula), short_location(a.origins)),
            )
            for a in listed
        ],
    )
    if is_folded:
        size = exact_bytes(sum(each.bytes or 0 for each in constants))
        yield f"and {count(len(constants), 'constant')} of {size} in all, which --all lists"
    if len(memory.devices) > 1:
        yield ""
        yield f"peak of all devices together: {exact_bytes(memory.total.peak_bytes)}"
    for device, timeline in memory.devices.items():
        yield from _peak(timeline, f" on {device}" if device else "", unit, report)
    if memory.unknown_sizes:
        yield f"not counted: {count(memory.unknown_sizes, 'allocation')} of unknown size"
    for leak in memory.leaks:
        yield f"leaked: {_title(leak)}, which nothing released before the call returned"


def _is_plain_constant(allocation: Allocation) -> bool:
    is_made = allocation.bytes is not None and not allocation.refused
    return allocation.category == "constant" and is_made


def _peak(timeline: Timeline, where: str, unit: str, report: MemoryReport) -> Iterator[str]:
    if not timeline.samples:
        return
    yield ""
    size = ("at least " if report.memory.unknown_sizes else "") + exact_bytes(timeline.peak_bytes)
    yield f"peak{where}: {size}, at {unit} {timeline.peak_step}"
    yield f"  by category: {sizes_by_name(timeline.peak_by_category)}"
    if timeline.start_up:
        peak, left, calls = timeline.start_up_peak, timeline.after_start_up, timeline.calls_peak
        yield f"  start-up: peak {format_bytes(peak)}, and leaves {format_bytes(left)}"
        yield f"  calls: peak {format_bytes(calls)}, which is {format_bytes(calls - left)} more"
    for allocation in timeline.at_peak[:MAX_AT_PEAK]:
        share = (allocation.bytes or 0) / max(timeline.peak_bytes, 1)
        if [tensor.bytes for tensor in allocation.tensors] == [allocation.bytes]:
            yield f"  {share:4.0%}  {_title(allocation)}, {allocation.tensors[0].type}"
            continue
        yield f"  {share:4.0%}  {_title(allocation)}"
        contents = _contents(allocation, report.pools.get(allocation.id))
        yield from (f"          {line}" for line in contents)
    if len(timeline.at_peak) > MAX_AT_PEAK:
        yield f"        and {count(len(timeline.at_peak) - MAX_AT_PEAK, 'smaller buffer')}"


def _contents(allocation: Allocation, pool: Pool | None) -> Iterator[str]:
    """Yield a buffer's largest tensors. Of a pool, those are the ones in use when it is fullest."""
    tensors: Sequence[PlacedTensor] = allocation.tensors
    if pool:
        tensors = [_placed(each, allocation) for each in pool.in_use_at_fullest]
        yield f"fullest at dispatch {pool.fullest}, with {format_bytes(pool.most_in_use)} in use:"
    largest = sorted(tensors, key=lambda tensor: -(tensor.bytes or 0))
    rows = [
        (
            *(t.offset, t.bytes, t.name or "", layer_beside(t.name, t.origins)),
            *(t.type, _brief(t.formula), short_location(t.origins)),
        )
        for t in sorted(largest[:MAX_TENSORS], key=lambda tensor: tensor.offset or 0)
    ]
    yield from table(("offset", "bytes", "tensor", "layer", "type", "size", "location"), rows)
    if len(largest) > MAX_TENSORS:
        yield f"and {count(len(largest) - MAX_TENSORS, 'smaller tensor')}"
    if (others := len(allocation.tensors) - len(tensors)) > 0:
        yield f"it holds {count(others, 'other tensor')} before or after"


def _placed(used: LiveRange, allocation: Allocation) -> PlacedTensor:
    """Return the tensor that a pool's range holds, with its type if the module lists it."""
    listed = (it for it in allocation.tensors if (it.offset, it.bytes) == (used.offset, used.bytes))
    unlisted = PlacedTensor(used.name, "", used.offset, used.bytes, None, used.origins)
    return next((each for each in listed if each.origins[:1] == used.origins[:1]), unlisted)


def _title(allocation: Allocation) -> str:
    parts = (f"buffer#{allocation.id}", allocation.name, allocation.category)
    return f"{' '.join(filter(None, parts))}: {exact_bytes(allocation.bytes)}"


def _brief(formula: str | None) -> str:
    """Return a formula shortened, since a pool's sums all its tensors. The JSON has it whole."""
    return shorten(formula or "", MAX_FORMULA_LENGTH, placeholder=" …")
