"""`irscope report dispatches`."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import asdict

from irscope.analysis.dispatches import Launch
from irscope.analysis.wording import location, short_location
from irscope.capture.records import DispatchValues
from irscope.importers.resource_usage import ResourceUsage, items
from irscope.support.origin import layer_of, layers_of
from irscope.support.tables import table

_BAR_WIDTH = 24


def document(launches: Sequence[Launch]) -> dict[str, Any]:
    return {"dispatches": [_launch(launch) for launch in launches]}


def _launch(launch: Launch) -> dict[str, Any]:
    usage = launch.usage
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
        "occupancy": asdict(usage.occupancy) if usage.occupancy else None,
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
        "bindings": [asdict(binding) for binding in launch.bindings],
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
            "values",
            "location",
        ),
        [
            (
                *(launch.index, launch.name, layer_of(launch.origins) or "", launch.site or ""),
                *(_triple(launch.workgroup_count), _triple(launch.usage.workgroup_size)),
                "" if launch.seconds is None else f"{launch.seconds * 1e3:.3f} ms",
                *(launch.usage.shared_memory_bytes, launch.usage.stack_bytes),
                launch.values.summary if launch.values else "",
                short_location(launch.origins),
            )
            for launch in launches
        ],
    )
    for usage in {launch.name: launch.usage for launch in launches}.values():
        if details := list(_usage(usage)):
            yield ""
            yield usage.kernel + (f" on {usage.target_name}" if usage.target_name else "")
            yield from details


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
    if occupancy := usage.occupancy:
        registers = f"; {usage.registers} registers a thread" if usage.registers else ""
        yield (
            f"  occupancy {'' if usage.registers else 'at most '}{occupancy.fraction:.0%}, "
            f"limited by {occupancy.limited_by}{registers}"
        )
