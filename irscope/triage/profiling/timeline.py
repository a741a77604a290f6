"""A typical round of a profile as a Perfetto trace, whose lengths and gaps are real times."""

from typing import IO

from irscope.analysis.perfetto import TraceBuilder
from irscope.analysis.wording import location
from irscope.support.origin import layer_of
from irscope.triage.profiling.results import Profile, typical
from irscope.triage.profiling.roofline import rows_of


def write_timeline(profile: Profile, file: IO[bytes]) -> None:
    trace = TraceBuilder()
    ends = [0]
    """Of the last kernel on each track. Those that ran at the same time need one each."""
    rows = sorted(rows_of(profile, "launch"), key=lambda row: row.launches[0].index)
    for row in (each for each in rows if each.seconds is not None):
        launch = row.launches[0]
        begin = ends[0] if launch.start is None else _nanoseconds(launch.start)
        if profile.basis != "recorded":  # Medians of starts and of lengths may overlap a little.
            begin = max(begin, ends[0])
        lane = next((number for number, end in enumerate(ends) if end <= begin), len(ends))
        ends[lane : lane + 1] = [begin + _nanoseconds(row.seconds)]
        details = {
            "index": launch.index,
            "call": launch.call,
            "flops": row.flops,
            "bytes": row.bytes,
            "bound": row.bound,
            "workgroup_count": launch.workgroup_count,
            "layer": layer_of(launch.origins),
            "location": location(launch.origins),
        }
        track = f"{profile.device} kernels" + (f" {lane + 1}" if lane else "")
        trace.slice(track, launch.name, begin, ends[lane], details)
    total = max(_nanoseconds(typical(profile.totals)), *ends)
    trace.slice("host", profile.title, 0, total, {"basis": profile.basis})
    file.write(trace.serialise())


def _nanoseconds(seconds: float | None) -> int:
    return round((seconds or 0) * 1e9)
