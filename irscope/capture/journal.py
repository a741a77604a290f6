"""What a writer has not committed yet, kept in a file beside the capture.

To append to it costs a few microseconds, where a commit costs a hundred. If the writer dies,
whoever next opens the capture does again what the journal holds.
"""

import fcntl
import os
import sqlite3
import struct
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import msgspec

from irscope.capture import lock, schema, steps

SUFFIX = "-pending"
INSERT_CHUNK = "INSERT INTO steps VALUES (?, ?, ?, ?)"
INSERT_BLOB = "INSERT OR REPLACE INTO blobs VALUES (?, ?)"
DELETE_BLOB = "DELETE FROM blobs WHERE name = ?"

Statement = tuple[str, Sequence[Sequence[Any]]]
"""SQL, and the parameters for each time that it is run."""


class _Progress(msgspec.Struct, tag=0, array_like=True):
    statements: list[Statement]
    chunk: tuple[int, int, int]
    """The id, the first step and the count of steps of the one that the events will be in."""
    events: list[int]


class _Bequest(msgspec.Struct, tag=1, array_like=True):
    """A blob, which counts only as the last entry."""

    name: str
    data: bytes


_HEAD = struct.Struct("<IIQ")
"""An entry's length, its checksum, and how many chunks of steps had been committed."""
_ROW_ACTIONS = (
    *(sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE, sqlite3.SQLITE_DELETE),
    *(sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_TRANSACTION),
)
_encode = msgspec.msgpack.Encoder().encode


class Journal:
    def __init__(self, capture: Path, chunks: int) -> None:
        self._file = open(f"{capture}{SUFFIX}", "wb", buffering=0)  # noqa: SIM115
        fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        self._chunks, self._end = chunks, 0
        self.due: list[Statement] = []
        """What the next entry will hold."""

    def restart(self, chunks: int) -> None:
        """After a commit. Older entries stay in the file, but bear a smaller count."""
        if self._end and chunks == self._chunks:
            with suppress(OSError):
                os.pwrite(self._file.fileno(), bytes(_HEAD.size), 0)
        self._chunks, self._end = chunks, 0
        self.due.clear()

    def append(self, chunk: tuple[int, int, int], events: list[int]) -> bool:
        """False if there was no room."""
        due, self.due = self.due, []
        return self._write(_Progress(due, chunk, events))

    def bequeath(self, name: str, data: bytes) -> bool:
        return self._write(_Bequest(name, data))

    def _write(self, content: _Progress | _Bequest) -> bool:
        entry = _encode(content)
        data = _HEAD.pack(len(entry), zlib.crc32(entry), self._chunks) + entry
        try:
            written = os.pwrite(self._file.fileno(), data, self._end)
        except OSError:
            return False
        self._end += written
        return written == len(data)

    def close(self) -> None:
        self._file.close()


def replay(capture: Path) -> None:
    """Commit what a dead writer left. A live one holds the lock, and is left alone."""
    path = Path(f"{capture}{SUFFIX}")
    with suppress(OSError, sqlite3.Error), path.open("rb") as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        with suppress(msgspec.DecodeError, struct.error, OverflowError):
            _replay(capture, file.read())
        path.unlink()


def make_whole(capture: Path) -> None:
    """Fold the journal and the write-ahead log into the file, so that it travels alone.

    Nothing happens while another process has it open, or if the disk is full or read-only:
    the log then stays, and is read with the file.
    """
    replay(capture)
    with suppress(lock.BeingRecorded):
        lock.require_unlocked(capture)
    with suppress(sqlite3.Error), closing(schema.connect(capture, "rw")) as connection:
        connection.executescript("PRAGMA busy_timeout = 0; PRAGMA journal_mode = DELETE;")


def _replay(capture: Path, data: bytes) -> None:
    decode = msgspec.msgpack.Decoder(_Progress | _Bequest).decode
    with closing(schema.connect(capture, "rw")) as connection, connection:
        connection.execute("PRAGMA synchronous = OFF")
        (chunks,) = connection.execute("SELECT coalesce(max(id) + 1, 0) FROM steps").fetchone()
        # The file may be a stranger's, so it may change rows and do nothing else.
        connection.set_authorizer(
            lambda action, *_: sqlite3.SQLITE_OK if action in _ROW_ACTIONS else sqlite3.SQLITE_DENY
        )
        entry, chunk, events = None, (-1, 0, 0), list[int]()
        for entry in map(decode, _entries(data, chunks)):
            if isinstance(entry, _Progress):
                for sql, rows in entry.statements:
                    connection.executemany(sql, rows)
                if entry.chunk[0] != chunk[0]:
                    events.clear()
                chunk = entry.chunk
                events += entry.events
        if events:
            connection.execute(INSERT_CHUNK, (*chunk, steps.pack(events)))
        if isinstance(entry, _Bequest):
            connection.execute(INSERT_BLOB, (entry.name, schema.compress(entry.data)))


def _entries(data: bytes, chunks: int) -> Iterator[bytes]:
    """Those that are whole, and were written since the last commit."""
    end = 0
    while end + _HEAD.size <= len(data):
        length, checksum, chunks_then = _HEAD.unpack_from(data, end)
        end += _HEAD.size + length
        entry = data[end - length : end]
        if chunks_then != chunks or not entry or zlib.crc32(entry) != checksum:
            return
        yield entry
