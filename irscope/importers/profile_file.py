"""Fills a capture from an `.ireeprof` file, which has dispatches with their times and no more."""

from collections.abc import Sequence
from pathlib import Path

from irscope.capture import records
from irscope.capture.activity import Activity
from irscope.capture.events import Dispatched
from irscope.capture.recorder import Recorder
from irscope.capture.writer import CaptureWriter
from irscope.importers.formats import iree_profile
from irscope.support.errors import UsageError
from irscope.support.mapping import map_file
from irscope.support.text import count
from irscope.vm.executables import Export

_HOW_TO_RECORD = (
    "record it with --device_profiling_mode=host-execution for a CPU, or dispatch-events for "
    "Vulkan; IREE's cuda and hip drivers write no times"
)


def import_profile_file(path: Path, writer: CaptureWriter) -> None:
    launches, gap = _read(path, writer.capture.program.path)
    writer.put(records.Device(launches[0][1].device or "device"))
    recorder = Recorder(writer)
    for step, event in launches:
        recorder.record(step, event)
    if gap:
        writer.put(records.Failure("engine", gap))


def read_profile_file(path: Path, name: str) -> tuple[Sequence[records.Dispatch], str | None]:
    """Return the dispatches, and why any are missing."""
    launches, gap = _read(path, name)
    return Activity.of_events(launches).dispatches, gap


def _read(path: Path, name: str) -> tuple[list[tuple[int, Dispatched]], str | None]:
    """Return each launch with its step, which is its submission, and why any are missing."""
    file = iree_profile.read(map_file(path), name)
    gap = None
    if file.is_cut_short:
        gap = f"{name} is cut short, as when its program is killed, so later launches are missing"
    elif file.dropped:
        gap = f"IREE had no room for {count(file.dropped, 'event')}, so launches may be missing"
    if not file.dispatches:
        cause = " before it is cut short" if file.is_cut_short else ""
        raise UsageError(f"{name} holds no times of dispatches{cause}", hint=_HOW_TO_RECORD)
    return [(each.submission, _launch(each, file.driver)) for each in file.dispatches], gap


def _launch(timed: iree_profile.TimedDispatch, device: str | None) -> Dispatched:
    return Dispatched(
        Export(timed.name, timed.workgroup_size),
        device,
        workgroup_count=timed.workgroup_count,
        finished=True,
        seconds=timed.seconds,
        start=timed.start,
    )
