"""How records become SQLite rows, and how a capture's file is opened and closed."""

import sqlite3
from functools import cache
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

import zstandard
from msgspec import Struct

from irscope.capture.records import TABLES
from irscope.support.errors import IrscopeError, UsageError
from irscope.support.origin import Origins
from irscope.vm.debug_info import AllocationInfo, DispatchInfo

VERSION = 1
MIN_SQLITE = (3, 26, 0)
"""That of Red Hat Enterprise Linux 8. `.ci/check-minimums` runs irscope on it."""
APPLICATION_ID = int.from_bytes(b"irsc")
MAX_BLOB_BYTES = 1 << 30
INSERT_CHUNK = "INSERT INTO steps VALUES (?, ?, ?, ?)"
INSERT_BLOB = "INSERT OR REPLACE INTO blobs VALUES (?, ?)"

_PLAIN = {bool: "INTEGER", int: "INTEGER", float: "REAL", str: "TEXT", bytes: "BLOB"}
_BULK_TABLES = """
CREATE TABLE origins (
    id INTEGER PRIMARY KEY, file TEXT, line INTEGER, "column" INTEGER, loc TEXT, inferred_layer TEXT
);
CREATE TABLE infos (id INTEGER PRIMARY KEY, json TEXT);
CREATE TABLE blobs (name TEXT PRIMARY KEY, zstd BLOB);
CREATE TABLE steps (id INTEGER PRIMARY KEY, first INTEGER, count INTEGER, events BLOB);
CREATE TABLE checkpoints (step INTEGER PRIMARY KEY, chunk INTEGER, state BLOB);
CREATE INDEX calls_by_callee ON calls (callee, step);
CREATE INDEX dispatches_by_step ON dispatches (ran_at);
CREATE INDEX submissions_by_step ON submissions (ran_at);
CREATE INDEX instructions_by_function ON instructions (function, offset);
CREATE INDEX rewrites_by_snapshot ON rewrites (snapshot);
"""


class DamagedCapture(UsageError):
    def __init__(self, path: Path, cause: object) -> None:
        super().__init__(f"{path} is a damaged capture: {cause}", hint="record it again")


class CaptureWriteError(IrscopeError):
    def __init__(self, path: Path, cause: object) -> None:
        super().__init__(
            f"cannot write the capture {path}: {cause}",
            hint="free some space, or set TMPDIR; what was recorded so far still opens",
        )


class Column(Struct, frozen=True):
    name: str
    type: Any
    storage: Literal["plain", "origins", "info", "json"]
    """Origins and infos are shared: a row holds a JSON list of their ids, or the id of its info."""
    affinity: str


@cache
def columns(record: type) -> dict[str, Column]:
    return {name: _column(name, hint) for name, hint in record.__annotations__.items()}


def _column(name: str, hint: Any) -> Column:
    if hint == Origins:
        return Column(name, hint, "origins", "TEXT")
    choices = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
    inner = next(choice for choice in choices if choice is not NoneType)
    if inner in (AllocationInfo, DispatchInfo):
        return Column(name, hint, "info", "INTEGER")
    affinity = "TEXT" if get_origin(inner) is Literal else _PLAIN.get(inner)
    return Column(name, hint, "plain" if affinity else "json", affinity or "TEXT")


def key_of(record: type) -> str:
    return next(iter(columns(record)))


def _require_sqlite() -> None:
    if sqlite3.sqlite_version_info < MIN_SQLITE:
        raise UsageError(
            f"this Python has SQLite {sqlite3.sqlite_version}, and captures need "
            f"{'.'.join(map(str, MIN_SQLITE))} or later",
            hint="use a Python that was built with a newer one, such as uv's or conda's",
        )


def create(path: Path) -> None:
    """Make an empty capture."""
    _require_sqlite()
    script = f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {VERSION}; BEGIN;"
    for record, name in TABLES.items():
        fields = ", ".join(f'"{c.name}" {c.affinity}' for c in columns(record).values())
        script += f'CREATE TABLE {name} ({fields}, PRIMARY KEY ("{key_of(record)}"));\n'
    connection = sqlite3.connect(path)
    try:
        connection.executescript(f"PRAGMA synchronous = OFF; {script}{_BULK_TABLES}COMMIT;")
    finally:
        connection.close()


def connect(path: Path, mode: Literal["ro", "rw"]) -> sqlite3.Connection:
    _require_sqlite()
    uri = f"{path.absolute().as_uri()}?mode={mode}"
    connection = sqlite3.connect(uri, uri=True, check_same_thread=False, cached_statements=256)
    connection.execute("PRAGMA trusted_schema = OFF")
    return connection


def compress(data: bytes) -> bytes:
    return zstandard.compress(data, 1)


def decompress(data: bytes) -> bytes:
    if not 0 <= zstandard.frame_content_size(data) <= MAX_BLOB_BYTES:
        raise ValueError("a compressed block has an impossible size")
    return zstandard.decompress(data)
