"""`irscope report memory`."""

from collections.abc import Iterator
from textwrap import shorten
from typing import Any

from irscope.analysis.memory import Allocation, Memory, PlacedTensor, Timeline
from irscope.analysis.wording import (
    layer_beside,
    location,
    plan_note,
    short_location,
    sizes_by_name,
)
from irscope.support.origin import layer_of
from irscope.support.tables import table
from irscope.support.text import count, exact_bytes, format_bytes

MAX_AT_PEAK = 10
MAX_TENSORS = 8
MAX_FORMULA_LENGTH = 64


def document(memory: Memory) -> dict[str, Any]:
    recorded = memory.snapshot is None
    return {
        "peak_bytes": memory.peak_bytes,
        "peak_step": memory.total.peak_step if recorded else None,
        "peak_by_category": memory.total.peak_by_category,
        "start_up": _start_up(memory.total) if memory.total.start_up else None,
        "live_at_peak": [allocation.id for allocation in memory.total.at_peak],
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


def lines(memory: Memory) -> Iterator[str]:
    if not memory.allocations:
        yield "no allocations" if memory.is_known else "the allocations are unknown"
        return
    yield from plan_note(memory.snapshot)
    unit = "step" if memory.snapshot is None else "line"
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
            for a in memory.allocations
        ],
    )
    if len(memory.devices) > 1:
        yield ""
        yield f"peak of all devices together: {exact_bytes(memory.total.peak_bytes)}"
    for device, timeline in memory.devices.items():
        yield from _peak(timeline, f" on {device}" if device else "", unit, memory.unknown_sizes)
    if memory.unknown_sizes:
        yield f"not counted: {count(memory.unknown_sizes, 'allocation')} of unknown size"
    for leak in memory.leaks:
        yield f"leaked: {_title(leak)}, which nothing released before the call returned"


def _peak(timeline: Timeline, where: str, unit: str, incomplete: int) -> Iterator[str]:
    if not timeline.samples:
        return
    yield ""
    size = ("at least " if incomplete else "") + exact_bytes(timeline.peak_bytes)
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
        largest = sorted(allocation.tensors, key=lambda tensor: -(tensor.bytes or 0))
        rows = [
            (
                *(t.offset, t.bytes, t.name or "", layer_beside(t.name, t.origins)),
                *(t.type, _brief(t.formula), short_location(t.origins)),
            )
            for t in sorted(largest[:MAX_TENSORS], key=lambda tensor: tensor.offset or 0)
        ]
        header = ("offset", "bytes", "tensor", "layer", "type", "size", "location")
        yield from (f"          {line}" for line in table(header, rows))
        if len(largest) > MAX_TENSORS:
            yield f"          and {count(len(largest) - MAX_TENSORS, 'smaller tensor')}"
    if len(timeline.at_peak) > MAX_AT_PEAK:
        yield f"        and {count(len(timeline.at_peak) - MAX_AT_PEAK, 'smaller buffer')}"


def _title(allocation: Allocation) -> str:
    parts = (f"buffer#{allocation.id}", allocation.name, allocation.category)
    return f"{' '.join(filter(None, parts))}: {exact_bytes(allocation.bytes)}"


def _brief(formula: str | None) -> str:
    """Return a formula shortened, since a pool's sums all its tensors. The JSON has it whole."""
    return shorten(formula or "", MAX_FORMULA_LENGTH, placeholder=" …")
