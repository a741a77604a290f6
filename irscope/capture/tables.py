"""Typed access to the rows of a capture."""

import sqlite3
import struct
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, get_args

import msgspec
import zstandard

from irscope.capture import schema
from irscope.capture.records import TABLES
from irscope.support.errors import UsageError
from irscope.support.origin import Origin, Origins

T = TypeVar("T")
Decoder = Callable[[Any], Any]

_DAMAGE = (
    sqlite3.Error,
    msgspec.DecodeError,
    zstandard.ZstdError,
    struct.error,
    ValueError,
    TypeError,
)


class Tables:
    """Safe to share between threads, and to read while another process appends."""

    def __init__(self, path: Path, connection: sqlite3.Connection) -> None:
        self.path = path
        self._connection = connection
        self.lock = threading.Lock()
        self._origins: dict[int, Origin] = {}
        self._decoders: dict[type, dict[str, Decoder]] = {}
        if self.query("PRAGMA application_id")[0][0] != schema.APPLICATION_ID:
            raise UsageError(f"{path} is an SQLite database, but not a capture")
        if (version := self.query("PRAGMA user_version")[0][0]) > schema.VERSION:
            raise UsageError(
                f"{path} is a capture of version {version}; this irscope reads {schema.VERSION}",
                hint="upgrade irscope",
            )
        # A view or a trigger would be a stranger's SQL, run by our queries.
        if self.query("SELECT 1 FROM sqlite_master WHERE type IN ('view', 'trigger')"):
            raise schema.DamagedCapture(path, "it holds views or triggers")

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Report whatever goes wrong in decoding as damage to the file."""
        try:
            yield
        except (*_DAMAGE, LookupError) as error:
            raise schema.DamagedCapture(self.path, error) from error

    def query(self, sql: str, *parameters: object) -> list[Any]:
        with self.lock, self.reading():
            return self._connection.execute(sql, parameters).fetchall()

    def select(self, record: type[T], clause: str = "ORDER BY 1", *parameters: object) -> list[T]:
        """Return rows of a table, as in `select(Call, "WHERE callee = ?", name)`."""
        if not (present := self._present_columns(record)):
            return []
        names = ", ".join(f'"{name}"' for name in present)
        rows = self.query(f"SELECT {names} FROM {TABLES[record]} {clause}", *parameters)
        with self.reading():
            columns = [map(decode, cells) for decode, cells in zip(present.values(), zip(*rows))]
            if len(present) == len(record.__annotations__):
                return list(map(record, *columns)) if rows else []
            return [record(**dict(zip(present, row))) for row in zip(*columns)]

    def get(self, record: type[T], key: object) -> T | None:
        rows = self.select(record, f'WHERE "{schema.key_of(record)}" = ?', key)
        return rows[0] if rows else None

    def has_table(self, record: type) -> bool:
        return bool(self._present_columns(record))

    def count(self, record: type, clause: str = "") -> int:
        if not self.has_table(record):
            return 0
        return int(self.query(f"SELECT count(*) FROM {TABLES[record]} {clause}")[0][0])

    def blob(self, name: str) -> bytes | None:
        rows = self.query("SELECT zstd FROM blobs WHERE name = ?", name)
        with self.reading():
            return schema.decompress(rows[0][0]) if rows else None

    def origins(self, ids: list[int]) -> Origins:
        with suppress(KeyError):
            return tuple(map(self._origins.__getitem__, ids))
        for id, *fields in self.query("SELECT * FROM origins WHERE id >= ?", len(self._origins)):
            self._origins[id] = msgspec.convert(fields, Origin)
        return tuple(self._origins[id] for id in ids)

    def copy_to(self, path: Path) -> None:
        try:
            with self.lock, closing(sqlite3.connect(path)) as copy:
                self._connection.backup(copy)
        except sqlite3.Error as error:
            raise schema.CaptureWriteError(path, error) from error

    def _present_columns(self, record: type) -> dict[str, Decoder]:
        """Return a decoder for each column that the file has.

        This is where the format may grow: an older capture lacks the tables and columns added
        since, and they read as empty and as their defaults.
        """
        if record not in self._decoders:
            names = {row[1] for row in self.query(f"PRAGMA table_info({TABLES[record]})")}
            columns = (column for column in schema.columns(record).values() if column.name in names)
            self._decoders[record] = {column.name: self._decoder(column) for column in columns}
        return self._decoders[record]

    def _decoder(self, column: schema.Column) -> Decoder:
        """Return a decoder that checks the type of each cell, since the file may be damaged."""
        if column.storage == "origins":
            return cache(lambda cell: self.origins(msgspec.json.decode(cell)))
        exact = set(get_args(column.type) or [column.type])

        def plain(cell: Any) -> Any:
            return cell if type(cell) in exact else msgspec.convert(cell, column.type, strict=False)

        if column.storage == "plain":
            return plain
        parse = msgspec.json.Decoder(column.type).decode

        @cache
        def info(id: int) -> Any:
            ((text,),) = self.query("SELECT json FROM infos WHERE id = ?", id)
            return parse(text)

        def structured(cell: Any) -> Any:
            if column.storage == "info" and isinstance(cell, int):
                return info(cell)
            return plain(cell) if cell is None else parse(cell)

        return structured
