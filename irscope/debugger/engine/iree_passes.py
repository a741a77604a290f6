"""What a capture holds of IREE's compile: at first the milestones, and every pass on demand."""

from collections.abc import Callable

from irscope.capture.reader import Capture
from irscope.capture.writer import CaptureWriter
from irscope.debugger.engine.protocol import Launch
from irscope.driver.building import Watch, build
from irscope.driver.iree_compiler.caching import KERNEL_SOURCES, Notes
from irscope.ir.skeleton.elision import without_large_constants
from irscope.support.errors import IrscopeError

_MILESTONES = "iree-milestones"
"""The name of an empty blob, which is there while the snapshots are only the milestones."""


def lacks_passes(capture: Capture) -> bool:
    return capture.blob(_MILESTONES) is not None


def record_notes(notes: Notes, writer: CaptureWriter) -> None:
    if writer.capture.program.kind == "mlir" and not notes.history.has_every_pass:
        writer.put_blob(_MILESTONES, b"")
    text = without_large_constants(notes.kernel_sources.encode(), keeps_small_resources=True)
    writer.put_blob(KERNEL_SOURCES, text)


def take_passes(launch: Launch, writer: CaptureWriter, is_interrupted: Callable[[], bool]) -> None:
    """Put every pass in the capture, which stays as it is if that fails or is interrupted."""

    def poll() -> None:
        if is_interrupted():
            raise IrscopeError("the compile that shows every pass was interrupted")

    watch = Watch(iree_detail="passes", iree_poll=poll)
    if notes := build(launch.file, launch.options, launch.folder, watch=watch).iree_notes:
        writer.delete_blob(_MILESTONES)
        notes.history.write_to(writer)
