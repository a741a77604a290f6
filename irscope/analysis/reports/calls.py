"""`irscope report calls`."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from irscope.analysis.calls import Calls, Usage
from irscope.support.tables import table

MAX_UNFOLDED = 4
"""A longer run of like calls shows only its first and its last."""


def document(run: Calls) -> dict[str, Any]:
    return {
        "start_up": _fields(run.start_up),
        "calls": [
            {
                "index": call.index,
                "function": call.function,
                "status": call.status,
                **_fields(usage),
            }
            for call, usage in run.calls
        ],
    }


def _fields(usage: Usage) -> dict[str, Any]:
    fields = usage._asdict()
    seconds = fields.pop("seconds")
    return {**fields, "kernel_ms": None if seconds is None else seconds * 1000}


def lines(run: Calls, unfolded: bool = False) -> Iterator[str]:
    if not run.calls:
        yield "no call was made"
        return
    rows: list[Sequence[object]] = [("", "start-up", "", *_cells(run.start_up))]
    for _, group in groupby(run.calls, lambda each: (each[0].function, each[0].status)):
        alike: list[Sequence[object]] = [
            (call.index, f"@{call.function}", call.status or "running", *_cells(usage))
            for call, usage in group
        ]
        if len(alike) > MAX_UNFOLDED and not unfolded:
            alike[1:-1] = [("", f"… {len(alike) - 2} more", "", "", "", "", "")]
        rows += alike
    header = "call", "function", "status", "dispatches", "kernel time", "peak bytes", "live after"
    yield from table(header, rows)


def _cells(usage: Usage) -> tuple[object, ...]:
    time = "" if usage.seconds is None else f"{usage.seconds * 1000:.3f} ms"
    return usage.dispatches, time, usage.peak_bytes, usage.live_bytes_after
