"""Reading the steps of a run: any one of them costs the same, however many there are."""

import struct
from collections.abc import Callable, Container, Iterable, Iterator
from itertools import chain, compress, count, islice
from typing import NamedTuple

import msgspec

from irscope.capture import schema
from irscope.capture.records import Instruction
from irscope.capture.registers import Reading, Register, decode
from irscope.capture.state import (
    EDIT,
    KIND,
    LEAVE,
    MOVE,
    MOVE_REF,
    REF,
    STEP,
    UNKNOWN,
    VmState,
    Words,
    written_register,
)
from irscope.capture.tables import Tables

_CHUNKS_AT_ONCE = 16
MAX_DUE = 1024


class Step(NamedTuple):
    """One instruction as it ran."""

    number: int
    instruction: Instruction
    depth: int
    """How many frames there were; 1 in an entry point."""
    operands: tuple[Reading, ...]
    writes: tuple[Reading, ...]
    """A call writes its callee's arguments, and a return its caller's results."""
    moves: tuple[tuple[Register, Register], ...]
    """The words and refs that a branch copied, as (source, destination)."""


def pack(events: list[int]) -> bytes:
    return schema.compress(struct.pack(f"<{len(events)}Q", *events))


def _unpack(data: bytes) -> Words:
    events = schema.decompress(data)
    return struct.unpack(f"<{len(events) // 16 * 2}Q", events)


def _pairs(words: Words) -> Iterator[tuple[int, int]]:
    return zip(words[::2], words[1::2])


class StepLog:
    def __init__(self, tables: Tables, instruction: Callable[[int], Instruction]) -> None:
        self._tables = tables
        self._instruction = instruction

    def __len__(self) -> int:
        rows = self._tables.query("SELECT first + count FROM steps ORDER BY id DESC LIMIT 1")
        return int(rows[0][0]) if rows else 0

    def checkpoint_before(self, step: int) -> int:
        """Return the latest step up to `step` that can be reached with no replay."""
        rows = self._tables.query("SELECT max(step) FROM checkpoints WHERE step <= ?", step)
        return int(rows[0][0] or 0)

    def checkpoint_after(self, step: int) -> int | None:
        rows = self._tables.query("SELECT min(step) FROM checkpoints WHERE step > ?", step)
        return None if rows[0][0] is None else int(rows[0][0])

    def states(self, start: int) -> Iterator[VmState]:
        """Yield the state before each step, then after the last, as one object that changes."""
        state, events = self._seek(start)
        due: list[tuple[int, int]] = []
        step, arrived = state.step, False
        with self._tables.reading():
            for event in events:
                if arrived and not event[0] & EDIT:
                    arrived = False
                    state.apply(due)
                    due.clear()
                    yield state
                due.append(event)
                if event[0] == STEP:
                    step += 1
                    arrived = step >= start
            state.apply(due)
        if arrived:
            yield state
        state.step += 1
        yield state

    def steps(self, start: int, stop: int | None, among: Container[int] | None) -> Iterator[Step]:
        state, events = self._seek(start)
        due: list[tuple[int, int]] = []
        effects: list[tuple[int, int]] = []
        step, is_wanted = state.step, False
        with self._tables.reading():
            for event in events:
                if event[0] == STEP:
                    if is_wanted:
                        yield self._describe(state, due, effects)
                        due, effects = effects, []
                    elif len(due) > MAX_DUE:
                        state.apply(due)
                        due = []
                    step += 1
                    if stop is not None and step >= stop:
                        return
                    is_wanted = step >= start and (among is None or event[1] in among)
                    due.append(event)
                elif is_wanted and not event[0] & EDIT:
                    effects.append(event)
                else:
                    due.append(event)
            if is_wanted:
                yield self._describe(state, due, effects)

    def instruction_at(self, step: int) -> Instruction | None:
        """Return what ran at a step. That needs no registers, so nothing is replayed."""
        sql = """SELECT first, events FROM steps WHERE first + count > ?1 AND id >= coalesce(
            (SELECT chunk FROM checkpoints WHERE step <= ?1 ORDER BY step DESC), 0) ORDER BY id"""
        for first, data in self._tables.query(f"{sql} LIMIT 1", step):
            with self._tables.reading():
                words = _unpack(data)
                ids = list(compress(words[1::2], map(STEP.__eq__, words[::2])))
                id = ids[step - first] if step >= first else -1
            return self._instruction(id) if id >= 0 else None
        return None

    def may_run(self, instructions: Iterable[int], checkpoint: int) -> bool:
        """Return False if none of them runs from that checkpoint to the next, with no replay."""
        patterns = [struct.pack("<QQ", STEP, id) for id in instructions if id >= 0]
        sql = """SELECT events FROM steps WHERE
            id >= coalesce((SELECT chunk FROM checkpoints WHERE step = ?1), 0) AND
            id < coalesce((SELECT chunk FROM checkpoints WHERE step > ?1 ORDER BY step), 1 << 62)"""
        rows = self._tables.query(sql, checkpoint) if patterns else []
        with self._tables.reading():
            events = b"".join(schema.decompress(data) for (data,) in rows)
        return any(pattern in events for pattern in patterns)

    def _describe(
        self, state: VmState, due: list[tuple[int, int]], effects: list[tuple[int, int]]
    ) -> Step:
        """Return the step that has these effects, and bring `state` to just before it."""
        state.apply(due)
        instruction = self._instruction(state.frames[-1].instruction)
        depth = len(state.frames)
        operands = tuple([Reading(read, state.read(read)) for read in instruction.reads])
        writes, moves, left = [], [], 0
        for code, value in effects:
            # The arguments of the next entry point are the host's doing, not this return's.
            if code == LEAVE:
                left += 1
            if code & KIND in (MOVE, MOVE_REF):
                destination = written_register(code)
                moves.append((destination._replace(number=value), destination))
            elif code & KIND <= REF and left < depth:
                register = written_register(code)
                bits = None if code & UNKNOWN else value
                writes.append(Reading(register, decode(register.view, bits)))
        return Step(state.step, instruction, depth, operands, tuple(writes), tuple(moves))

    def _seek(self, step: int) -> tuple[VmState, Iterator[tuple[int, int]]]:
        """Return the state up to the event that begins the step, and the events from there on."""
        rows = self._tables.query(
            "SELECT chunk, state FROM checkpoints WHERE step <= ? ORDER BY step DESC LIMIT 1", step
        )
        state, chunks = VmState(), self._chunks(rows[0][0] if rows else 0)
        rest: Words = ()
        with self._tables.reading():
            if rows:
                state = msgspec.msgpack.decode(schema.decompress(rows[0][1]), type=VmState)
            for words in chunks:
                beginnings = compress(count(0, 2), map(STEP.__eq__, words[::2]))
                passed = min(max(step - state.step - 1, 0), len(words))
                end = next(islice(beginnings, passed, None), len(words))
                state.apply(_pairs(words[:end]))
                if rest := words[end:]:
                    break
        return state, chain.from_iterable(map(_pairs, chain([rest], chunks)))

    def _chunks(self, chunk: int) -> Iterator[Words]:
        # Few chunks at first: most readers want one step, and some want them all.
        limit = 1
        sql = "SELECT id, events FROM steps WHERE id >= ? ORDER BY id LIMIT ?"
        while rows := self._tables.query(sql, chunk, limit):
            for _, data in rows:
                yield _unpack(data)
            chunk, limit = rows[-1][0] + 1, _CHUNKS_AT_ONCE
