"""Appending to a capture. Whatever was flushed survives a crash or a kill."""

import sqlite3
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from operator import attrgetter
from pathlib import Path
from typing import Any, Self

import msgspec

from irscope.capture import leftovers, schema, steps
from irscope.capture.reader import Capture
from irscope.capture.records import RUN_TABLES, TABLES, Program, RunningPass, Snapshot
from irscope.capture.registers import Register, Value, encode
from irscope.capture.state import EDIT, ENTER, LEAVE, MOVE, STEP, UNKNOWN, VmState, write_code
from irscope.ir.skeleton.elision import without_large_constants
from irscope.support.origin import Origin, Origins

CHECKPOINT_INTERVAL = 512
"""Going to a step replays at most this many."""
MAX_LAG_SECONDS = 0.02
"""How far a reader may lag behind a program that runs and calls no import."""

_Encoded = list[tuple[int, str]]
"""The positions of the cells that are not stored as they are, and how each is."""
_to_json = msgspec.json.Encoder().encode


class CaptureWriter:
    """Writes rows and steps. Readers in other processes see a change after `flush`."""

    @classmethod
    def create(cls, path: Path, program: Program) -> Self:
        try:
            schema.create(path)
        except sqlite3.Error as error:
            raise schema.CaptureWriteError(path, error) from error
        writer = cls(path)
        writer.put(program)
        writer.flush()
        return writer

    def __init__(self, path: Path) -> None:
        """Continue a capture that has no steps yet, or add rows to one that has."""
        self.path = path
        try:
            self._connection = schema.connect(path, "rw")
            self._connection.executescript("PRAGMA synchronous = OFF; PRAGMA journal_mode = WAL;")
        except sqlite3.Error as error:
            raise schema.CaptureWriteError(path, error) from error
        self.capture = Capture(path, self._connection)
        """A reader that also sees the rows not yet flushed."""
        stored = self.capture.query("SELECT * FROM origins")
        self._origin_ids = {Origin(*fields): id for id, *fields in stored}
        self._infos: dict[int, tuple[int, object]] = {}
        """By `id`, as they are slow to hash: the number of each, and itself to keep that valid."""
        self.events: list[int] = []
        """The events of `capture.state` not yet flushed. The recorder appends to it directly."""
        self._state = VmState()
        self._applied = 0
        self._chunk = self._flushed_steps = 0
        self._flushed_at = time.monotonic()
        self.step = -1
        """The step that began last."""

    def put(self, record: Any) -> None:
        """Add a row of `capture.records`, or replace the one with its key."""
        sql, cells_of, encoded = _insertion(record.__class__)
        self.execute(sql, *self._encode(list(cells_of(record)), encoded))

    def put_many(self, records: Iterable[Any]) -> None:
        for record in records:
            self.put(record)

    def put_info(self, info: object) -> int:
        """Store what the compiler knows of a site, once however often it runs. Return its id."""
        if id(info) not in self._infos:
            self.execute("INSERT INTO infos (json) VALUES (?)", _to_json(info).decode())
            self._infos[id(info)] = (self.capture.query("SELECT last_insert_rowid()")[0][0], info)
        return self._infos[id(info)][0]

    def update(self, record: type, key: object, **changes: object) -> None:
        sql, encoded = _change(record, *changes)
        self.execute(sql, *self._encode([*changes.values(), key], encoded))

    def update_program(self, **changes: object) -> None:
        self.update(Program, self.capture.program.path, **changes)

    def put_blob(self, name: str, data: bytes) -> None:
        self.execute(schema.INSERT_BLOB, name, schema.compress(data))

    def put_global_names(self, names: Mapping[str, str]) -> None:
        self.put_blob("globals", _to_json(names))

    def delete_blob(self, name: str) -> None:
        self.execute("DELETE FROM blobs WHERE name = ?", name)

    def put_running_passes(self, *rows: RunningPass) -> None:
        """Replace the record of where the compile is, and commit it before a pass can hang."""
        self.execute(f"DELETE FROM {TABLES[RunningPass]}")
        self.put_many(rows)
        self.flush()

    def put_snapshot(
        self, snapshot: Snapshot, text: str | None = None, line_origins: Sequence[Origins] = ()
    ) -> None:
        """Add a snapshot. Without a text, its `text_of` or its `offset` says where that is."""
        self.put(snapshot)
        if text is not None:
            self._put_text(snapshot, text)
        if line_origins:
            ids = [self._ids_of(origins) for origins in line_origins]
            self.put_blob(f"origins/{snapshot.index}", _to_json(ids))

    def _put_text(self, snapshot: Snapshot, text: str) -> None:
        data = without_large_constants(text.encode(errors="replace"))
        self.put_blob(f"snapshot/{snapshot.index}", data)

    def embed_snapshots(self) -> None:
        """Copy in the snapshots that lie in a log, so that the capture can travel without it."""
        for snapshot in self.capture.snapshots():
            if snapshot.text_of is None and snapshot.offset is not None:
                self._put_text(snapshot, self.capture.snapshot_text(snapshot.index))
                self.update(Snapshot, snapshot.index, offset=None, file=None)
                self.flush()
        self.update_program(log=None)
        self.flush()

    def enter(self) -> None:
        """Push a frame: before an entry point's first step, and as an effect of a call."""
        self.events.extend((ENTER, 0))

    def leave(self) -> None:
        self.events.extend((LEAVE, 0))

    def begin_step(self, instruction: int) -> None:
        """Begin a step. What is written from now until the next is this instruction's doing."""
        self.step += 1
        if self.step and not self.step % CHECKPOINT_INTERVAL:
            self.checkpoint()
        self.events.extend((STEP, instruction))

    def write(self, register: Register, value: Value, *, edit: bool = False) -> None:
        code = write_code(register) | (EDIT if edit else 0)
        event = (code | UNKNOWN, 0) if value is None else (code, encode(register.view, value))
        self.events.extend(event)

    def move(self, source: int, destination: int) -> None:
        """Copy a word, as a branch does."""
        self.events.extend((destination << 8 | MOVE, source))

    @property
    def state(self) -> VmState:
        """The registers after every event so far."""
        words = self.events[self._applied :]
        self._state.apply(zip(words[::2], words[1::2]))
        self._applied = len(self.events)
        return self._state

    def forget_run(self) -> None:
        """Keep only the compile, so that another writer can record the run again."""
        for table in ("steps", "checkpoints", "infos", *(TABLES[record] for record in RUN_TABLES)):
            self.execute(f"DELETE FROM {table}")
        self.update_program(finished=False)
        self.flush()

    def skip_to(self, state: VmState) -> None:
        """Forget the steps so far, and go on from the registers that another run had."""
        self.execute("DELETE FROM steps")
        self.execute("DELETE FROM checkpoints")
        del self.events[:]
        self._state, self._applied = state, 0
        self.step = self._flushed_steps = state.step + 1
        self.checkpoint()
        self.step = state.step

    def flush(self) -> None:
        """Commit all so far, so that readers see it and it survives this process."""
        self._write_chunk()
        try:
            with self.capture.lock:
                self._connection.commit()
        except sqlite3.Error as error:
            raise schema.CaptureWriteError(self.path, error) from error
        self._flushed_at = time.monotonic()

    def close(self) -> None:
        """Drop what was not flushed, and leave one file if nobody else has it open."""
        self.capture.close()
        leftovers.make_whole(self.path)

    def abandon(self) -> None:
        """Let go of the file, from another thread. The writing thread blocks for good."""
        self.capture.lock.acquire()
        self._connection.close()

    def execute(self, sql: str, *parameters: object) -> None:
        self.execute_many(sql, (parameters,))

    def execute_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        try:
            with self.capture.lock:
                self._connection.executemany(sql, rows)
        except sqlite3.Error as error:
            raise schema.CaptureWriteError(self.path, error) from error

    def _write_chunk(self) -> None:
        if not self.events:
            return
        first, self._flushed_steps = self._flushed_steps, self.state.step + 1
        row = (self._chunk, first, self._flushed_steps - first, steps.pack(self.events))
        self.execute(schema.INSERT_CHUNK, *row)
        del self.events[:]
        self._applied = 0
        self._chunk += 1

    def checkpoint(self) -> None:
        """Store all registers. This is due before each step at a multiple of the interval."""
        self._write_chunk()
        state = schema.compress(msgspec.msgpack.encode(self._state))
        self.execute("INSERT INTO checkpoints VALUES (?, ?, ?)", self.step, self._chunk, state)
        if time.monotonic() > self._flushed_at + MAX_LAG_SECONDS:
            self.flush()

    def _ids_of(self, origins: Origins) -> list[int]:
        """Return the ids by which rows and lines refer to origins, each of which is stored once."""
        known = self._origin_ids
        for origin in origins:
            if origin not in known:
                self.execute("INSERT INTO origins VALUES (?, ?, ?, ?, ?, ?)", len(known), *origin)
                known[origin] = len(known)
        return [known[origin] for origin in origins]

    def _encode(self, cells: list[Any], encoded: _Encoded) -> list[Any]:
        for index, storage in encoded:
            if (value := cells[index]) is None:
                continue
            if storage == "info":
                cells[index] = self.put_info(value)
            elif storage == "origins":
                cells[index] = _to_json(self._ids_of(value)).decode()
            else:
                cells[index] = _to_json(value).decode()
        return cells


def _encoded(columns: Iterable[schema.Column]) -> _Encoded:
    return [(n, c.storage) for n, c in enumerate(columns) if c.storage != "plain"]


@cache
def _insertion(record: type) -> tuple[str, Callable[[Any], tuple[Any, ...]], _Encoded]:
    columns = schema.columns(record)
    sql = f"INSERT OR REPLACE INTO {TABLES[record]} VALUES ({', '.join('?' * len(columns))})"
    return sql, attrgetter(*columns), _encoded(columns.values())


@cache
def _change(record: type, *names: str) -> tuple[str, _Encoded]:
    columns = schema.columns(record)
    fields = ", ".join(f'"{name}" = ?' for name in names)
    sql = f'UPDATE {TABLES[record]} SET {fields} WHERE "{schema.key_of(record)}" = ?'
    return sql, _encoded(columns[name] for name in names)
