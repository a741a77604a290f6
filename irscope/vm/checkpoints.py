"""Saving what calls have changed in a machine, and putting it back into one that has started up.

Start-up makes the same objects under the same names each time. So a checkpoint names the
executables and the weights, and holds only the globals and the bytes that calls have written.
"""

import io
import pickle
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from msgspec import Struct

from irscope.vm.hal.buffers import Allocation
from irscope.vm.hal.commands import CommandBuffer, Executable, Launch
from irscope.vm.hal.device import Range
from irscope.vm.hal.queue import Fence
from irscope.vm.hal.sim import Contents
from irscope.vm.machine import Machine
from irscope.vm.objects import Bytes, Object

BLOCK_BYTES = 16 << 20
"""Buffers are read in blocks, so that the host never holds a second copy of a large one."""

_UNCHANGING_KINDS = frozenset(("device", "allocator", "executable", "commands", "file"))


class CannotCheckpoint(Exception):
    """The machine holds something that only running the program can make again."""


class MachineState(Struct, frozen=True):
    """A machine between two calls, but for the contents of its buffers."""

    object_counts: dict[str, int]
    submission_count: int
    dispatch_count: int
    kept: list[str]
    """The objects that are as start-up left them."""
    copied: dict[str, type[Object]]
    """The others, whose fields are in `fields`."""
    written: list[str]
    """Those of the others that are buffers with memory."""
    fields: bytes
    """A pickle of the globals and each copied object's fields. It refers to objects by name."""


class Checkpointer:
    def __init__(self, machine: Machine) -> None:
        """Take the machine as it is now, just after start-up, as what all checkpoints share."""
        self._machine = machine
        self._state = machine.runtime.state
        self._made_at_start_up = dict(self._state.registry.counts)
        for each in machine.objects.values():
            if isinstance(each, Allocation):
                each.is_dirty = False

    def save(self) -> MachineState:
        state, runtime, objects = self._state, self._machine.runtime, self._machine.objects
        copied = {name: each for name, each in objects.items() if not self._is_kept(each)}
        fields = {name: _fields_of(each) for name, each in copied.items()}
        _Pickler(file := io.BytesIO()).dump((state.global_bytes, state.global_refs, fields))
        return MachineState(
            dict(state.registry.counts),
            runtime.queue.submission_count,
            runtime.executor.dispatch_count,
            kept=[name for name in objects if name not in copied],
            copied={name: type(each) for name, each in copied.items()},
            written=[name for name, each in copied.items() if _has_memory(each)],
            fields=file.getvalue(),
        )

    def contents(self, name: str) -> Iterator[bytes | bytearray | memoryview]:
        """Yield the bytes of one of `MachineState.written`, in blocks."""
        buffer = self._allocation(name)
        if isinstance(buffer.memory, Contents):
            yield buffer.memory.saved()
            return
        for offset in range(0, buffer.size, BLOCK_BYTES):
            yield buffer.peek(offset, min(BLOCK_BYTES, buffer.size - offset))

    def can_restore(self, saved: MachineState) -> bool:
        """Return False if a later call has changed or freed what the checkpoint does not hold."""
        objects = self._machine.objects
        return all(name in objects and self._is_kept(objects[name]) for name in saved.kept)

    def restore(self, saved: MachineState, contents: Callable[[str], Iterable[bytes]]) -> None:
        """Make the machine, which is in no call, what it was."""
        state, runtime = self._state, self._machine.runtime
        # A command buffer from start-up refers to its buffers themselves, so those are reused.
        objects = {
            name: each
            for name in (*saved.kept, *saved.copied)
            if (each := self._machine.objects.get(name)) and self._is_from_start_up(each)
        }
        with_memory = objects.keys() & {*saved.kept, *saved.written}
        for name, each in list(self._machine.objects.items()):
            if isinstance(each, Allocation) and name not in with_memory:
                each.release()
        for name, kind in saved.copied.items():
            if name not in objects:
                objects[name] = kind.__new__(kind)
        unpickler = _Unpickler(io.BytesIO(saved.fields))
        unpickler.objects = objects
        state.global_bytes[:], state.global_refs[:], fields = unpickler.load()
        for name in saved.copied:
            vars(objects[name]).update(fields[name])
        state.registry.clear()
        state.registry.update(objects)
        state.registry.counts.clear()
        state.registry.counts.update(saved.object_counts)
        runtime.queue.submission_count = saved.submission_count
        runtime.executor.dispatch_count = saved.dispatch_count
        for name in saved.written:
            _fill(self._allocation(name), contents(name))

    def _allocation(self, name: str) -> Allocation:
        buffer = self._machine.objects[name]
        assert isinstance(buffer, Allocation)
        return buffer

    def _is_from_start_up(self, value: Object) -> bool:
        return value.id <= self._made_at_start_up.get(value.kind, 0)

    def _is_kept(self, value: Object) -> bool:
        if not self._is_from_start_up(value):
            return False
        if isinstance(value, Allocation):
            return value.has_memory and not value.is_dirty
        if isinstance(value, Bytes):
            return value.data.readonly
        if isinstance(value, CommandBuffer):
            return value.is_final
        return value.kind in _UNCHANGING_KINDS


def _has_memory(value: Object) -> bool:
    return isinstance(value, Allocation) and value.has_memory


def _fields_of(value: Object) -> dict[str, Any]:
    """Return an object's fields, without those that mean something only to this device."""
    fields = dict(vars(value))
    if isinstance(value, Executable):
        raise CannotCheckpoint(f"a call loaded {value}, which outlives it")
    if isinstance(value, Fence):
        if value.waiters or value.signaller:
            raise CannotCheckpoint(f"work that waits for {value} is still queued")
        fields["tickets"] = {}
    if isinstance(value, CommandBuffer):
        fields["batches"] = {}
    if isinstance(value, Allocation):
        fields.pop("_memory", None)
    return fields


def _fill(buffer: Allocation, blocks: Iterable[bytes]) -> None:
    was_imported = buffer.imported
    buffer.commit()
    buffer.imported, buffer.is_dirty = was_imported, True
    if isinstance(buffer.memory, Contents):
        buffer.memory.restore(b"".join(blocks))
        return
    offset = 0
    for block in blocks:
        buffer.owner.device.write(Range(buffer.memory, offset, len(block)), memoryview(block))
        offset += len(block)


class _Pickler(pickle.Pickler):
    def persistent_id(self, value: object) -> str | None:
        return value.name if isinstance(value, Object) else None

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, memoryview):
            return memoryview, (bytes(value) if value.readonly else bytearray(value),)
        if isinstance(value, Launch) and not value.executable.is_opaque:
            exports = value.executable.exports.items()
            ordinal = next(ordinal for ordinal, each in exports if each is value.export)
            return _launch, (value.executable, ordinal, value.grid, value.constants)
        return NotImplemented


def _launch(
    executable: Executable,
    ordinal: int,
    grid: tuple[int, int, int] | None,
    constants: tuple[int, ...],
) -> Launch:
    """Return a launch with this machine's own kernel, which another process's is not."""
    return Launch(executable, *executable.kernel(ordinal), grid, constants)


class _Unpickler(pickle.Unpickler):
    objects: dict[str, Object]

    def persistent_load(self, name: str) -> Object:
        return self.objects[name]
