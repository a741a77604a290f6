"""The files that a killed recording leaves beside its capture, and folding them into it.

SQLite's write-ahead log is one. The other is the journal in which the first release kept what it
had not committed yet; it is only read.
"""

import fcntl
import sqlite3
import struct
import zlib
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import msgspec

from irscope.capture import lock, schema, steps

JOURNAL_SUFFIX = "-pending"
SUFFIXES = ("-wal", "-shm", JOURNAL_SUFFIX)

_ENTRY_HEAD = struct.Struct("<IIQ")
"""An entry's length, its checksum, and how many chunks of steps had been committed."""
_ROW_ACTIONS = (
    sqlite3.SQLITE_INSERT,
    sqlite3.SQLITE_UPDATE,
    sqlite3.SQLITE_DELETE,
    sqlite3.SQLITE_READ,
    sqlite3.SQLITE_FUNCTION,
    sqlite3.SQLITE_TRANSACTION,
)


class _Progress(msgspec.Struct, tag=0, array_like=True):
    statements: list[tuple[str, list[list[Any]]]]
    """SQL, and the parameters for each time that it is run."""
    chunk: tuple[int, int, int]
    """The id, the first step and the count of steps of the chunk that the events belong to."""
    events: list[int]


class _PendingBlob(msgspec.Struct, tag=1, array_like=True):
    """It counts only as the last entry."""

    name: str
    data: bytes


def make_whole(capture: Path) -> None:
    """Fold the leftovers into the file, so that it travels alone.

    Nothing happens while another process has it open, or if the disk is full or read-only:
    the log then stays, and is read with the file.
    """
    journal = Path(f"{capture}{JOURNAL_SUFFIX}")
    with suppress(OSError, sqlite3.Error), journal.open("rb") as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)  # A writer that is alive holds this.
        with suppress(msgspec.DecodeError, struct.error, OverflowError):
            _replay(capture, file.read())
        journal.unlink()
    with suppress(lock.BeingRecorded):
        lock.require_unlocked(capture)
    with suppress(sqlite3.Error), closing(schema.connect(capture, "rw")) as connection:
        connection.executescript("PRAGMA busy_timeout = 0; PRAGMA journal_mode = DELETE;")


def _replay(capture: Path, journal: bytes) -> None:
    decode = msgspec.msgpack.Decoder(_Progress | _PendingBlob).decode
    with closing(schema.connect(capture, "rw")) as connection, connection:
        (chunks,) = connection.execute("SELECT coalesce(max(id) + 1, 0) FROM steps").fetchone()
        # The file may be a stranger's, so it may change rows and do nothing else.
        connection.set_authorizer(
            lambda action, *_: sqlite3.SQLITE_OK if action in _ROW_ACTIONS else sqlite3.SQLITE_DENY
        )
        entry, chunk, events = None, (-1, 0, 0), list[int]()
        for entry in map(decode, _entries(journal, chunks)):
            if isinstance(entry, _Progress):
                for sql, rows in entry.statements:
                    connection.executemany(sql, rows)
                if entry.chunk[0] != chunk[0]:
                    events.clear()
                chunk = entry.chunk
                events += entry.events
        if events:
            connection.execute(schema.INSERT_CHUNK, (*chunk, steps.pack(events)))
        if isinstance(entry, _PendingBlob):
            connection.execute(schema.INSERT_BLOB, (entry.name, schema.compress(entry.data)))


def _entries(journal: bytes, chunks: int) -> Iterator[bytes]:
    """Yield the entries that are whole, and were written since the last commit."""
    end = 0
    while end + _ENTRY_HEAD.size <= len(journal):
        length, checksum, chunks_then = _ENTRY_HEAD.unpack_from(journal, end)
        end += _ENTRY_HEAD.size + length
        entry = journal[end - length : end]
        if chunks_then != chunks or not entry or zlib.crc32(entry) != checksum:
            return
        yield entry
