"""`irscope report calls`."""

from collections.abc import Iterator, Sequence
from typing import Any

from irscope.analysis.calls import Calls, Usage, functions_of, repeats, together
from irscope.support.tables import table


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
    rows: list[Sequence[object]] = [
        (call.index, f"@{call.function}", call.status or "running", *_cells(usage))
        for call, usage in run.calls
    ]
    calls = [call for call, _ in run.calls]
    for hidden in [] if unfolded else reversed(list(repeats(calls))):
        places = slice(hidden.start, hidden.stop)
        usage = together([usage for _, usage in run.calls[places]])
        more = f"… {len(hidden)} more of {functions_of(calls[places])}"
        rows[places] = [("", more, calls[hidden.start].status, *_cells(usage))]
    rows.insert(0, ("", "start-up", "", *_cells(run.start_up)))
    header = "call", "function", "status", "dispatches", "kernel time", "peak bytes", "live after"
    yield from table(header, rows)


def _cells(usage: Usage) -> tuple[object, ...]:
    time = "" if usage.seconds is None else f"{usage.seconds * 1000:.3f} ms"
    return usage.dispatches, time, usage.peak_bytes, usage.live_bytes_after
