"""`irscope report dispatches`."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from irscope.analysis.dispatches import Launch
from irscope.analysis.reports.tables import UNKNOWN, bar, table
from irscope.analysis.wording import location, short_location
from irscope.importers.resource_usage import Bill, items


def document(launches: Sequence[Launch]) -> dict[str, Any]:
    return {"dispatches": [_launch(launch) for launch in launches]}


def _launch(launch: Launch) -> dict[str, Any]:
    bill = launch.bill
    return {
        "index": launch.index,
        "name": launch.name,
        "location": location(launch.origins),
        "site": launch.site,
        "step": launch.step,
        "device": launch.device,
        "seconds": launch.seconds,
        "workgroup_count": launch.workgroup_count,
        "workgroup_size": bill.workgroup_size,
        "shared_memory_bytes": bill.shared_memory_bytes,
        "shared_memory_limit": bill.shared_memory_limit,
        "stack_bytes": bill.stack_bytes,
        "stack_limit": bill.stack_limit,
        "registers": bill.registers,
        "occupancy": asdict(bill.occupancy) if bill.occupancy else None,
        "buffers": [
            {
                "type": buffer.type,
                "bytes": buffer.bytes,
                "space": buffer.space,
                "padding_bytes": buffer.padding_bytes,
                "copies": buffer.copies,
            }
            for buffer in bill.buffers
        ],
        "bindings": [asdict(binding) for binding in launch.bindings],
        "values": launch.values
        and {
            "inputs": [each._asdict() for each in launch.values.inputs],
            "outputs": [each._asdict() for each in launch.values.outputs],
        },
    }


def lines(launches: Sequence[Launch]) -> Iterator[str]:
    if not launches:
        yield "no dispatches"
        return
    values = ("values",) * any(launch.values for launch in launches)
    yield from table(
        (
            "#",
            "kernel",
            "site",
            "grid",
            "workgroup",
            "time",
            "shared",
            "stack",
            *values,
            "location",
        ),
        [
            (
                *(launch.index, launch.name, launch.site or ""),
                *(_triple(launch.workgroup_count), _triple(launch.bill.workgroup_size)),
                "" if launch.seconds is None else f"{launch.seconds * 1e3:.3f} ms",
                *(launch.bill.shared_memory_bytes, launch.bill.stack_bytes),
                *(launch.values.summary if launch.values else "" for _ in values),
                short_location(launch.origins),
            )
            for launch in launches
        ],
    )
    for bill in {launch.name: launch.bill for launch in launches}.values():
        if details := list(_bill(bill)):
            yield ""
            yield bill.kernel + (f" on {bill.target_name}" if bill.target_name else "")
            yield from details


def _triple(sizes: Sequence[int | None] | None) -> str:
    return "x".join(UNKNOWN if size is None else str(size) for size in sizes or ())


def _bill(bill: Bill) -> Iterator[str]:
    for space, used, limit in (
        ("shared", bill.shared_memory_bytes, bill.shared_memory_limit),
        ("stack", bill.stack_bytes, bill.stack_limit),
    ):
        buffers = [buffer for buffer in bill.buffers if buffer.space == space]
        if used is not None and limit is not None and (used or buffers):
            yield f"  {space:6} {bar(used, limit)}" + ("  OVER THE LIMIT" if used > limit else "")
        elif used or buffers:
            yield f"  {space:6} {'sized at run time' if used is None else used}"
        yield from (f"    {item}" for item in items(buffers, space))
    if occupancy := bill.occupancy:
        registers = f"; {bill.registers} registers a thread" if bill.registers else ""
        yield (
            f"  occupancy {'' if bill.registers else 'at most '}{occupancy.fraction:.0%}, "
            f"limited by {occupancy.limited_by}{registers}"
        )
