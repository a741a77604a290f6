"""Dispatches that native code runs together, with no chance to write a row before each.

Only those that ran become rows. If the engine dies meanwhile, it leaves them all in a blob, and
its count of marks, one for each start and each end of a dispatch, tells which those are.
"""

from collections.abc import Sequence
from typing import Any

import msgspec

from irscope.capture import journal, schema
from irscope.capture.records import Dispatch
from irscope.capture.writer import CaptureWriter

_BLOB = "planned"
_FINISHED, _SECONDS = map(list(schema.columns(Dispatch)).index, ("finished", "seconds"))

Rows = list[list[Any]]


def announce(writer: CaptureWriter, dispatches: Sequence[Dispatch], marks: int) -> Rows:
    rows = writer.rows_of(dispatches)
    writer.flush_and_bequeath(_BLOB, msgspec.msgpack.encode((marks, rows)))
    return rows


def conclude(
    writer: CaptureWriter, rows: Rows, seconds: Sequence[float | None], running: int = 0
) -> None:
    """Those that have `seconds` finished, and `running` more began."""
    for row, time in zip(rows, seconds):
        row[_FINISHED], row[_SECONDS] = 1, time
    writer.put_rows(Dispatch, rows[: len(seconds) + running])


def recover(writer: CaptureWriter, marks: int) -> None:
    """After the death of an engine that had made so many marks."""
    if blob := writer.capture.blob(_BLOB):
        marks_before, rows = msgspec.msgpack.decode(blob)
        finished, running = divmod(max(marks - marks_before, 0), 2)
        conclude(writer, rows, [None] * finished, running)
        writer.execute(journal.DELETE_BLOB, _BLOB)
        writer.flush()
