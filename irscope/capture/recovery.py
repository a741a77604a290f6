"""Completing a capture whose engine has died.

Native code runs a whole command buffer with no chance to commit a row before each dispatch. So
their events wait in a pending blob meanwhile. The code counts marks, one for each start and each
end of a dispatch, in a file that outlives it, and these tell which of the events happened.
"""

import msgspec
from msgspec.structs import replace

from irscope.capture.events import CallEnded, Dispatched
from irscope.capture.recorder import Counts, Recorder
from irscope.capture.records import FunctionCall
from irscope.capture.writer import CaptureWriter

PENDING_BLOB = "planned"


class Pending(msgspec.Struct, frozen=True):
    dispatches: list[Dispatched]
    counts: Counts
    marks: int
    """How many had been made before the first of the dispatches."""


def leave_pending(writer: CaptureWriter, pending: Pending) -> None:
    """Commit the blob. The next commit removes it, so it is found only after a death."""
    writer.put_blob(PENDING_BLOB, msgspec.msgpack.encode(pending))
    writer.flush()
    writer.delete_blob(PENDING_BLOB)


def recover(writer: CaptureWriter, marks: int) -> None:
    """Record what an engine that died after so many marks had begun, and end its call."""
    capture = writer.capture
    step = capture.step_count - 1
    if blob := capture.blob(PENDING_BLOB):
        pending = msgspec.msgpack.decode(blob, type=Pending)
        recorder = Recorder(writer, pending.counts)
        finished, running = divmod(max(marks - pending.marks, 0), 2)
        for index, event in enumerate(pending.dispatches[: finished + running]):
            recorder.record(step, replace(event, finished=index < finished))
        writer.delete_blob(PENDING_BLOB)
    for call in capture.select(FunctionCall, "WHERE status IS NULL"):
        Recorder(writer, Counts(calls=call.index)).record(step, CallEnded(failed=True))
    writer.flush()


def take_over(writer: CaptureWriter, marks: int) -> None:
    """Complete the capture from another thread than its writer's, just before the process ends."""
    writer.abandon()
    successor = CaptureWriter(writer.path)
    recover(successor, marks)
    successor.close()
