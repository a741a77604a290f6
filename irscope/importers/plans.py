"""What a program would do with its devices, where the file holds no run."""

from irscope.capture.activity import Activity
from irscope.capture.reader import Capture
from irscope.capture.records import Snapshot
from irscope.importers.dialects.iree_stream import stream_plan
from irscope.importers.formats import xla_buffers
from irscope.importers.formats.xla_dumps import BUFFER_ASSIGNMENT
from irscope.importers.snapshots import once_per_compile
from irscope.ir.skeleton.languages import Language


def planned_activity(capture: Capture) -> Activity | None:
    """Return what the `stream` dialect or XLA's buffer assignment plans, or None if it ran."""
    if capture.step_count:
        return None
    return stream_plan(capture) or assigned_buffers(capture)


@once_per_compile
def assigned_buffers(capture: Capture) -> Activity | None:
    """Return the plan of the module that takes the most memory, of those in a dump of XLA's."""
    scopes = f"{Language.HLO}/*/{BUFFER_ASSIGNMENT}"
    largest = max(
        capture.select(Snapshot, "WHERE scope GLOB ? ORDER BY 1", scopes),
        key=lambda each: xla_buffers.total_bytes(capture.snapshot_text(each.index)),
        default=None,
    )
    if largest is None:
        return None
    last = "WHERE scope = ? ORDER BY 1 DESC LIMIT 1"
    optimized = capture.select(Snapshot, last, largest.scope.rpartition("/")[0])
    module = capture.snapshot_text(optimized[0].index) if optimized else ""
    plan = list(xla_buffers.allocations(capture.snapshot_text(largest.index), module))
    return Activity.of_events(plan, largest.index) if plan else None
