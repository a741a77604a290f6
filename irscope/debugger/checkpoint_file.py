"""The scratch file of a run's checkpoints, which one engine writes and another restores from.

A checkpoint is a set of named parts, and a part is a list of pages. Equal pages are stored once,
so a checkpoint of a KV cache costs only the pages that have changed since the last.
"""

import hashlib
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from irscope.capture.schema import compress, decompress

PAGE_BYTES = 16 << 10
_PAGES_IN_BLOCK = 256
_DIGEST_BYTES = hashlib.sha256().digest_size

_SCHEMA = """
PRAGMA synchronous = OFF;
CREATE TABLE IF NOT EXISTS checkpoints (calls INTEGER PRIMARY KEY, step INTEGER);
CREATE TABLE IF NOT EXISTS parts (calls INTEGER, name TEXT, digests BLOB, UNIQUE (calls, name));
CREATE TABLE IF NOT EXISTS pages (digest BLOB PRIMARY KEY, data BLOB);
"""


class Checkpoint(NamedTuple):
    calls: int
    """How many had returned."""
    step: int
    """The first of the next call."""


def latest_checkpoint(path: Path, step: int) -> Checkpoint | None:
    """Return the last checkpoint from which a step can be reached."""
    if not path.exists():
        return None
    sql = "SELECT calls, step FROM checkpoints WHERE step <= ? ORDER BY calls DESC"
    with closing(_connect(path)) as database:
        found = database.execute(sql, (step,)).fetchone()
    return Checkpoint(*found) if found else None


def _connect(path: Path) -> sqlite3.Connection:
    database = sqlite3.connect(path)
    database.executescript(_SCHEMA)
    return database


class CheckpointFile:
    """A checkpoint is known by the number of calls that had returned."""

    def __init__(self, path: Path) -> None:
        self._database = _connect(path)
        self._stored = {digest for (digest,) in self._database.execute("SELECT digest FROM pages")}
        """The digests of the pages. There is one writer at a time, so they stay true for it."""

    def checkpoints(self) -> list[int]:
        return [calls for (calls,) in self._database.execute("SELECT calls FROM checkpoints")]

    @property
    def size(self) -> int:
        """The bytes in use. Those of dropped checkpoints are used again."""
        sql = """SELECT (page_count - freelist_count) * page_size
            FROM pragma_page_count, pragma_freelist_count, pragma_page_size"""
        return int(self._database.execute(sql).fetchone()[0])

    def put_part(
        self, calls: int, name: str, blocks: Iterable[bytes | bytearray | memoryview]
    ) -> None:
        digests = []
        for block in blocks:
            for start in range(0, len(block), PAGE_BYTES):
                page = memoryview(block)[start : start + PAGE_BYTES]
                digests.append(digest := hashlib.sha256(page).digest())
                if digest not in self._stored:
                    self._stored.add(digest)
                    row = digest, compress(bytes(page))
                    self._database.execute("INSERT INTO pages VALUES (?, ?)", row)
        part = calls, name, compress(b"".join(digests))
        self._database.execute("INSERT OR REPLACE INTO parts VALUES (?, ?, ?)", part)

    def put_checkpoint(self, calls: int, step: int) -> None:
        """Add a checkpoint, after which the next call begins with `step`."""
        self._database.execute("INSERT INTO checkpoints VALUES (?, ?)", (calls, step))

    def commit(self) -> None:
        self._database.commit()

    def part(self, calls: int, name: str) -> Iterator[bytes]:
        """Yield a part's bytes in blocks."""
        sql = "SELECT digests FROM parts WHERE calls = ? AND name = ?"
        digests = _split(self._database.execute(sql, (calls, name)).fetchone()[0])
        for start in range(0, len(digests), _PAGES_IN_BLOCK):
            block = digests[start : start + _PAGES_IN_BLOCK]
            pages = {digest: self._page(digest) for digest in set(block)}
            yield b"".join(pages[digest] for digest in block)

    def drop(self, checkpoints: Iterable[int]) -> None:
        """Remove checkpoints, and the pages that no other has."""
        rows = [(calls,) for calls in checkpoints]
        with self._database as database:
            database.executemany("DELETE FROM checkpoints WHERE calls = ?", rows)
            database.executemany("DELETE FROM parts WHERE calls = ?", rows)
            used: set[bytes] = set()
            for (digests,) in database.execute("SELECT digests FROM parts"):
                used.update(_split(digests))
            unused = [(digest,) for digest in self._stored - used]
            database.executemany("DELETE FROM pages WHERE digest = ?", unused)
            self._stored = used

    def _page(self, digest: bytes) -> bytes:
        sql = "SELECT data FROM pages WHERE digest = ?"
        return decompress(self._database.execute(sql, (digest,)).fetchone()[0])


def _split(stored: bytes) -> list[bytes]:
    digests = decompress(stored)
    return [digests[at : at + _DIGEST_BYTES] for at in range(0, len(digests), _DIGEST_BYTES)]
