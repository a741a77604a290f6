"""Fills a capture from an `.ireeprof` file, which has dispatches with their times and no more."""

from pathlib import Path

from irscope.capture import records
from irscope.capture.writer import CaptureWriter
from irscope.importers.formats import iree_profile
from irscope.support.errors import UsageError
from irscope.support.mapping import map_file
from irscope.support.text import count

_HOW_TO_RECORD = (
    "record it with --device_profiling_mode=host-execution for a CPU, or dispatch-events for "
    "Vulkan; IREE's cuda and hip drivers write no times"
)


def import_profile_file(path: Path, writer: CaptureWriter) -> None:
    dispatches, gap = read_profile_file(path, writer.capture.program.path)
    writer.put(records.Device(dispatches[0].device or "device"))
    writer.put_many(dispatches)
    if gap:
        writer.put(records.Failure("engine", gap))


def read_profile_file(path: Path, name: str) -> tuple[list[records.Dispatch], str | None]:
    """Return the dispatches, whose step is their submission, and why any are missing."""
    file = iree_profile.read(map_file(path), name)
    gap = None
    if file.is_cut_short:
        gap = f"{name} is cut short, as when its program is killed, so later launches are missing"
    elif file.dropped:
        gap = f"IREE had no room for {count(file.dropped, 'event')}, so launches may be missing"
    if not file.dispatches:
        cause = " before it is cut short" if file.is_cut_short else ""
        raise UsageError(f"{name} holds no times of dispatches{cause}", hint=_HOW_TO_RECORD)
    return [
        records.Dispatch(
            index,
            each.name,
            each.submission,
            device=file.driver,
            order=index,
            workgroup_count=each.workgroup_count,
            workgroup_size=each.workgroup_size,
            finished=True,
            seconds=each.seconds,
            start=each.start,
        )
        for index, each in enumerate(file.dispatches)
    ], gap
