"""The snapshots and diagnostics of one compile, apart from the capture that took them."""

from msgspec import Struct

from irscope.capture import schema
from irscope.capture.reader import Capture
from irscope.capture.records import TABLES, Diagnostic, Snapshot
from irscope.capture.writer import CaptureWriter
from irscope.support.origin import Origins

_TEXTS = "name GLOB 'snapshot/*'"


class History(Struct, frozen=True):
    has_every_pass: bool
    """Otherwise it has only the milestones, which are the few snapshots that the rules need."""
    snapshots: list[Snapshot]
    texts: list[tuple[str, bytes]]
    """The name and the compressed data of each blob."""
    input_origins: list[Origins]
    diagnostics: list[Diagnostic]

    @staticmethod
    def of(capture: Capture, input_origins: list[Origins], *, has_every_pass: bool) -> "History":
        texts = capture.query(f"SELECT name, zstd FROM blobs WHERE {_TEXTS}")
        snapshots, diagnostics = capture.snapshots(), capture.diagnostics()
        return History(has_every_pass, snapshots, texts, input_origins, diagnostics)

    def write_to(self, writer: CaptureWriter) -> None:
        """Put it in a capture, in place of the snapshots and diagnostics that are there."""
        for record in (Snapshot, Diagnostic):
            writer.execute(f"DELETE FROM {TABLES[record]}")
        writer.execute(f"DELETE FROM blobs WHERE {_TEXTS}")
        writer.execute_many(schema.INSERT_BLOB, self.texts)
        writer.put_snapshot(self.snapshots[0], line_origins=self.input_origins)
        writer.put_many([*self.snapshots[1:], *self.diagnostics])
        writer.flush()
