"""A device with a target's limits and no memory. It runs no kernel.

It remembers what the host put in a buffer, since a program may read that back. What a kernel would
have written is unknown, and a program that reads it stops.
"""

import pickle
from collections.abc import Sequence
from typing import NamedTuple

from irscope.targets import Target, find_target
from irscope.vm.executables import Export, read_exports
from irscope.vm.hal.device import Batch, Copy, Dispatch, Fill, Range, Update
from irscope.vm.status import Status, Trap

SIMULATED = ("irscope.device", "simulated")
"""The query by which a program can learn that no kernel will run."""

_MAX_COPIED = 1 << 20


class _Known(NamedTuple):
    start: int
    end: int
    origin: int
    """Where `pattern` begins, to repeat from there on."""
    pattern: bytes | memoryview


class Contents:
    def __init__(self) -> None:
        self.known: list[_Known] = []
        self.is_constant = False

    def within(self, start: int, end: int) -> list[_Known]:
        return [
            each._replace(start=max(each.start, start), end=min(each.end, end))
            for each in self.known
            if each.start < end and start < each.end
        ]

    def replace(self, start: int, end: int, pieces: Sequence[_Known] = ()) -> None:
        self.known = [*self.within(0, start), *pieces, *self.within(end, 1 << 64)]

    def saved(self) -> bytes:
        """Return what is known in the form that `restore` takes, for a checkpoint."""
        return pickle.dumps([each._replace(pattern=bytes(each.pattern)) for each in self.known])

    def restore(self, saved: bytes) -> None:
        self.known = pickle.loads(saved)


class SimDevice:
    name = "sim"

    def __init__(self, target: Target) -> None:
        self.target = target

    def accepts_id(self, pattern: str) -> bool:
        return True

    def accepts_format(self, format: str) -> bool:
        return True

    def query(self, category: str, key: str) -> int | None:
        if (category, key) == SIMULATED or category == "hal.cpu":
            return 1
        if key == "concurrency":
            return 1
        # The others are masks of the features that a module's kernels need.
        return (1 << 31) - 1 if category == "hal.dispatch" else None

    def allocate(self, size: int) -> Contents:
        return Contents()

    def import_bytes(self, data: memoryview) -> Contents | None:
        if self.target.is_gpu:
            return None
        contents = Contents()
        contents.known, contents.is_constant = [_Known(0, len(data), 0, data)], True
        return contents

    def free(self, memory: Contents) -> None:
        memory.known = []

    def read(self, source: Range) -> bytes:
        contents, offset, length = source
        pieces = contents.within(offset, offset + length)
        if sum(each.end - each.start for each in pieces) < length:
            raise Trap(
                Status.UNAVAILABLE,
                "the host reads what a kernel computes, and the sim device runs no kernel",
                hint="all up to here was simulated; to go on, use a real --device",
            )
        return b"".join(map(_bytes_of, pieces))

    def write(self, target: Range, data: memoryview) -> None:
        # Constants are mapped files, and cost nothing to keep; large inputs would.
        if data.readonly:
            _store(target, data)
        else:
            _store(target, bytes(data) if len(data) <= _MAX_COPIED else None)

    def load(self, format: str, data: memoryview, constants: bytes) -> Sequence[Export]:
        return read_exports(format, data) or ()

    def submit(self, batch: Batch) -> int:
        for command in batch.commands:
            if isinstance(command, Dispatch):
                self.run_timed(command)
            elif isinstance(command, Fill):
                _store(command.target, command.pattern)
            elif isinstance(command, Update):
                _store(command.target, command.data)
            elif isinstance(command, Copy):
                _copy(*command)
        return 1

    def wait(self, ticket: int) -> None:
        pass

    def run_timed(self, dispatch: Dispatch) -> None:
        declared = dispatch.kernel.read_only if dispatch.kernel else None
        read_only = declared or ()
        for position, binding in enumerate(dispatch.bindings):
            if not binding.memory.is_constant and not any(read_only[position : position + 1]):
                _store(binding, None)

    def close(self) -> None:
        pass


def open_device(index: int | None, target: Target | None) -> SimDevice:
    return SimDevice(target or find_target("host"))


def _store(target: Range, pattern: bytes | memoryview | None) -> None:
    contents, start, length = target
    pieces = [_Known(start, start + length, start, pattern)] if pattern else []
    contents.replace(start, start + length, pieces)


def _copy(source: Range, target: Range) -> None:
    shift = target.offset - source.offset
    pieces = [
        _Known(start + shift, end + shift, origin + shift, pattern)
        for start, end, origin, pattern in source.memory.within(
            source.offset, source.offset + source.length
        )
    ]
    target.memory.replace(target.offset, target.offset + target.length, pieces)


def _bytes_of(piece: _Known) -> bytes:
    phase, length = (piece.start - piece.origin) % len(piece.pattern), piece.end - piece.start
    if phase + length <= len(piece.pattern):
        return bytes(piece.pattern[phase : phase + length])
    return (bytes(piece.pattern) * (length // len(piece.pattern) + 2))[phase : phase + length]
