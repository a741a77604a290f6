"""What a program would do with its devices, where the file holds no run."""

from irscope.capture.activity import Activity
from irscope.capture.reader import Capture
from irscope.importers.dialects.iree_stream import stream_plan
from irscope.importers.formats.xla_buffers import assigned_buffers


def planned_activity(capture: Capture) -> Activity | None:
    """Return what the `stream` dialect or XLA's buffer assignment plans, or None if it ran."""
    if capture.step_count:
        return None
    return stream_plan(capture) or assigned_buffers(capture)
