"""`irscope report dispatches`."""

from collections.abc import Iterator, Sequence
from itertools import chain, repeat
from typing import Any

from msgspec.structs import asdict

from irscope.analysis.dispatches import Flow, Launch
from irscope.analysis.reports import dataflow
from irscope.analysis.wording import (
    location,
    occupancy_share,
    occupancy_text,
    registers_text,
    short_location,
    spills_text,
)
from irscope.capture.records import DispatchValues
from irscope.importers.resource_usage import ResourceUsage, items
from irscope.support.origin import layer_of, layers_of
from irscope.support.tables import table

_BAR_WIDTH = 24


def document(launches: Sequence[Launch]) -> dict[str, Any]:
    return {"dispatches": [_launch(launch) for launch in launches]}


def _launch(launch: Launch) -> dict[str, Any]:
    usage = launch.usage
    used, occupancy = usage.register_usage, usage.occupancy
    return {
        "index": launch.index,
        "name": launch.name,
        "layer": layer_of(launch.origins),
        "layers": layers_of(launch.origins),
        "location": location(launch.origins),
        "site": launch.site,
        "step": launch.step,
        "device": launch.device,
        "seconds": launch.seconds,
        "workgroup_count": launch.workgroup_count,
        "workgroup_size": usage.workgroup_size,
        "shared_memory_bytes": usage.shared_memory_bytes,
        "shared_memory_is_lower_bound": usage.is_lower_bound,
        "shared_memory_limit": usage.shared_memory_limit,
        "stack_bytes": usage.stack_bytes,
        "stack_limit": usage.stack_limit,
        "registers": usage.registers,
        "scalar_registers": used.scalar_registers if used else None,
        "spills": usage.spills,
        "scratch_bytes": used.scratch_bytes if used else None,
        "why_spills_are_unknown": usage.why_spills_are_unknown,
        "occupancy": occupancy.fraction if occupancy else None,
        "occupancy_is_upper_bound": occupancy is not None and used is None,
        "occupancy_limited_by": occupancy.limited_by if occupancy else None,
        "resident_workgroups": occupancy.workgroups if occupancy else None,
        "uses_matrix_units": usage.uses_matrix_units,
        "buffers": [
            {
                "type": buffer.type,
                "bytes": buffer.bytes,
                "space": buffer.space,
                "padding_bytes": buffer.padding_bytes,
                "copies": buffer.copies,
                "location": location(buffer.origins),
            }
            for buffer in usage.buffers
        ],
        "bindings": [
            asdict(binding) | dataflow.document(flow)
            for binding, flow in zip(launch.bindings, chain(launch.flows, repeat(Flow())))
        ],
        "values": _values(launch.values) if launch.values else None,
    }


def _values(values: DispatchValues) -> dict[str, Any]:
    return {
        "inputs": [each._asdict() for each in values.inputs],
        "outputs": [each._asdict() for each in values.outputs],
    }


def lines(launches: Sequence[Launch]) -> Iterator[str]:
    if not launches:
        yield "no dispatches"
        return
    yield from table(
        (
            "#",
            "kernel",
            "layer",
            "site",
            "grid",
            "workgroup",
            "time",
            "shared",
            "stack",
            *("registers", "spills", "occupancy", "matrix units"),
            "values",
            "location",
        ),
        [
            (
                *(launch.index, launch.name, layer_of(launch.origins) or "", launch.site or ""),
                *(_triple(launch.workgroup_count), _triple(launch.usage.workgroup_size)),
                "" if launch.seconds is None else f"{launch.seconds * 1e3:.3f} ms",
                *(launch.usage.shared_memory_bytes, launch.usage.stack_bytes),
                *_code_cells(launch.usage),
                launch.values.summary if launch.values else "",
                short_location(launch.origins),
            )
            for launch in launches
        ],
    )
    if edges := list(dataflow.lines(launches)):
        yield from ("", *edges)
    for usage in {launch.name: launch.usage for launch in launches}.values():
        if details := list(_usage(usage)):
            yield ""
            yield usage.kernel + (f" on {usage.target_name}" if usage.target_name else "")
            yield from details
    for reason in dict.fromkeys(launch.usage.why_spills_are_unknown for launch in launches):
        if reason:
            yield ""
            yield f"unknown registers or spills: {reason}"


def _code_cells(usage: ResourceUsage) -> tuple[object, ...]:
    """Return the cells for registers, spills, occupancy and matrix units. An empty one is moot."""
    counts = (usage.registers, usage.spills) if usage.has_countable_registers else ("", "")
    matrices = {True: "yes", False: "no", None: ""}[usage.uses_matrix_units]
    return *counts, occupancy_share(usage), matrices


def _triple(sizes: Sequence[int | None] | None) -> str:
    return "x".join("?" if size is None else str(size) for size in sizes or ())


def _bar(used: int, limit: int) -> str:
    filled = min(_BAR_WIDTH, -(-used * _BAR_WIDTH // max(limit, 1)))
    share = f"{used * 100 // limit}% of" if limit else "of"
    return f"{'█' * filled}{'░' * (_BAR_WIDTH - filled)} {used}, {share} {limit}"


def _usage(usage: ResourceUsage) -> Iterator[str]:
    for space, used, limit in (
        ("shared", usage.shared_memory_bytes, usage.shared_memory_limit),
        ("stack", usage.stack_bytes, usage.stack_limit),
    ):
        buffers = [buffer for buffer in usage.buffers if buffer.space == space]
        if space == "shared" and usage.is_lower_bound:
            yield "  at least this, for its compiler may add scratch:"
        if used is not None and limit is not None and (used or buffers):
            yield f"  {space:6} {_bar(used, limit)}" + ("  OVER THE LIMIT" if used > limit else "")
        elif used or buffers:
            yield f"  {space:6} {'sized at run time' if used is None else used}"
        yield from (f"    {item}" for item in items(buffers, space))
    if usage.register_usage:
        yield f"  registers {registers_text(usage.register_usage)}"
        if usage.spills:
            yield f"  SPILLS: {spills_text(usage.register_usage)}"
    if occupancy := occupancy_text(usage):
        yield f"  occupancy {occupancy}"
