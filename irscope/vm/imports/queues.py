"""The imports that queue work on a device, between a fence to wait for and one to signal."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from irscope.vm.hal import commands as record
from irscope.vm.hal.buffers import Allocation, Buffer, DeviceHandle, Span
from irscope.vm.hal.commands import CommandBuffer, Place, Recorded, Table
from irscope.vm.hal.execution import Resolved, Work
from irscope.vm.hal.queue import Fence
from irscope.vm.hal.runtime import Runtime
from irscope.vm.imports.arguments import (
    Affinity,
    Flags,
    LaterFlags,
    MemoryType,
    Pattern,
    Size,
    Usage,
)
from irscope.vm.imports.buffers import new_allocation
from irscope.vm.imports.native import I32, I64, U32, export
from irscope.vm.objects import Bytes, Object
from irscope.vm.observer import Access
from irscope.vm.status import Status, Trap

_CPU_FREES_FROM = 7
"""Before this HAL version, IREE's CPU devices kept a buffer until its last reference went."""


class File(Object):
    kind = "file"
    type_name = "!hal.file"
    contents: Bytes


class TableEntry(NamedTuple):
    buffer: Buffer | None
    offset: Size
    length: Size


def accesses_of(hal: Runtime, spans: Sequence[Span], *, writes: bool) -> list[Access]:
    site = hal.state.site
    return [Access(buffer.id, offset, length, writes, site) for buffer, offset, length in spans]


def _writes_all(hal: Runtime, allocation: Allocation) -> list[Access]:
    return accesses_of(hal, [allocation.span()], writes=True)


@export("hal.device.queue.alloca", "buffer")
def alloca(
    hal: Runtime,
    device: DeviceHandle,
    affinity: Affinity,
    wait: Fence | None,
    signal: Fence | None,
    pool: I64,
    memory_type: MemoryType,
    usage: Usage,
    size: Size,
    flags: LaterFlags,
) -> Buffer:
    if pool:
        raise Trap(Status.UNIMPLEMENTED, f"there is no pool {pool}; a module can name only pool 0")
    buffer = new_allocation(device, size, memory_type, usage, "transient")
    if wait is None or wait.status is not None:
        buffer.commit()
    accesses = partial(_writes_all, hal, buffer)
    hal.queue.submit("alloca", device, wait, signal, lambda _: buffer.commit(), accesses)
    return buffer


@export("hal.device.queue.dealloca")
def dealloca(
    hal: Runtime,
    device: DeviceHandle,
    affinity: Affinity,
    wait: Fence | None,
    signal: Fence | None,
    buffer: Buffer,
    flags: LaterFlags,
) -> None:
    """Queue the release of a buffer.

    Memory that did not come from `alloca` stays until its last reference goes.
    """
    allocation, site = buffer.allocation, hal.state.site
    if allocation.category in ("transient", "staging"):
        accesses = partial(_writes_all, hal, allocation)
        frees = device.device.name != "cpu" or hal.version >= _CPU_FREES_FROM
        work = (lambda _: allocation.release(site)) if frees else None
        hal.queue.submit("dealloca", device, wait, signal, work, accesses)
    else:
        hal.queue.submit("dealloca", device, wait, signal)


@export("hal.device.queue.barrier")
def barrier(
    hal: Runtime,
    device: DeviceHandle,
    affinity: Affinity,
    wait: Fence | None,
    signal: Fence | None,
    flags: Flags,
) -> None:
    hal.queue.submit("barrier", device, wait, signal)


@export("hal.device.queue.flush")
def flush(hal: Runtime, device: DeviceHandle, affinity: Affinity) -> None:
    """Do nothing.

    Nothing is held back that could run, except so that a recorded run is deterministic.
    """


@export("hal.device.queue.execute")
def execute(
    hal: Runtime,
    device: DeviceHandle,
    affinity: Affinity,
    wait: Fence | None,
    signal: Fence | None,
    commands: CommandBuffer,
    flags: Flags,
) -> None:
    _execute(hal, device, wait, signal, [commands], ())


@export("hal.device.queue.execute")
def execute_list(
    hal: Runtime,
    device: DeviceHandle,
    affinity: Affinity,
    wait: Fence | None,
    signal: Fence | None,
    commands: Sequence[CommandBuffer],
) -> None:
    """Queue command buffers in the form of HAL 5, where an empty list made a barrier."""
    _execute(hal, device, wait, signal, commands, ())


@export("hal.device.queue.execute.indirect")
def execute_indirect(
    hal: Runtime,
    device: DeviceHandle,
    affinity: Affinity,
    wait: Fence | None,
    signal: Fence | None,
    commands: CommandBuffer,
    flags: LaterFlags,
    bindings: Sequence[TableEntry],
) -> None:
    table = [buffer.span(offset, length) if buffer else None for buffer, offset, length in bindings]
    _execute(hal, device, wait, signal, [commands], table)


@export("hal.device.queue.fill")
def fill(
    hal: Runtime,
    device: DeviceHandle,
    affinity: Affinity,
    wait: Fence | None,
    signal: Fence | None,
    target: Buffer,
    offset: Size,
    length: Size,
    pattern: Pattern,
    pattern_length: U32,
    flags: Flags,
) -> None:
    place = Place(target, 0, offset, length, writes=True)
    command = record.fill(hal.state.site, place, pattern, pattern_length)
    _transfer(hal, "fill", device, wait, signal, command)


@export("hal.device.queue.update")
def update(
    hal: Runtime,
    device: DeviceHandle,
    affinity: Affinity,
    wait: Fence | None,
    signal: Fence | None,
    source: Bytes,
    source_offset: Size,
    target: Buffer,
    target_offset: Size,
    length: Size,
    flags: Flags,
) -> None:
    place = Place(target, 0, target_offset, length, writes=True)
    command = record.update(hal.state.site, bytes(source.view(source_offset, length)), place)
    _transfer(hal, "update", device, wait, signal, command)


@export("hal.device.queue.copy")
def copy(
    hal: Runtime,
    device: DeviceHandle,
    affinity: Affinity,
    wait: Fence | None,
    signal: Fence | None,
    source: Buffer,
    source_offset: Size,
    target: Buffer,
    target_offset: Size,
    length: Size,
    flags: Flags,
) -> None:
    origin = Place(source, 0, source_offset, length, writes=False)
    place = Place(target, 0, target_offset, length, writes=True)
    _transfer(hal, "copy", device, wait, signal, record.copy(hal.state.site, origin, place))


@export("hal.ex.file.from_memory", "file")
def file_from_memory(
    hal: Runtime,
    device: DeviceHandle,
    affinity: Affinity,
    access: I32,
    source: Bytes,
    offset: Size,
    length: Size,
    flags: I32,
) -> File:
    file = File(hal.state.registry)
    file.contents = Bytes(hal.state.registry, source.view(offset, length))
    return file


@export("hal.device.queue.read")
def read(
    hal: Runtime,
    device: DeviceHandle,
    affinity: Affinity,
    wait: Fence | None,
    signal: Fence | None,
    source: File,
    source_offset: Size,
    target: Buffer,
    target_offset: Size,
    length: Size,
    flags: Flags,
) -> None:
    data = source.contents.view(source_offset, length)
    accesses = partial(accesses_of, hal, [target.span(target_offset, length)], writes=True)
    hal.queue.submit(
        "read", device, wait, signal, lambda _: target.write(target_offset, data), accesses
    )


@export("hal.device.queue.write")
def write(
    hal: Runtime,
    device: DeviceHandle,
    affinity: Affinity,
    wait: Fence | None,
    signal: Fence | None,
    source: Buffer,
    source_offset: Size,
    target: File,
    target_offset: Size,
    length: Size,
    flags: Flags,
) -> None:
    data = target.contents.view(target_offset, length, to_write=True)

    def work(_: int) -> None:
        data[:] = source.peek(source_offset, length)

    accesses = partial(accesses_of, hal, [source.span(source_offset, length)], writes=False)
    hal.queue.submit("write", device, wait, signal, work, accesses)


def _transfer(
    hal: Runtime,
    operation: str,
    device: DeviceHandle,
    wait: Fence | None,
    signal: Fence | None,
    command: Recorded,
) -> None:
    resolved = Resolved(command, ())
    work = partial(hal.executor.run_one, device, resolved)
    hal.queue.submit(operation, device, wait, signal, work, lambda: resolved.accesses)


def _execute(
    hal: Runtime,
    device: DeviceHandle,
    wait: Fence | None,
    signal: Fence | None,
    buffers: Sequence[CommandBuffer],
    table: Table,
) -> None:
    for commands in buffers:
        commands.check_submission(len(table), waits=wait is not None)

    parts = [Work(commands, table) for commands in buffers]

    def work(submission: int) -> None:
        for part in parts:
            hal.executor.run(device, part, submission)

    def accesses() -> list[Access]:
        return [access for part in parts for access in part.accesses()]

    hal.queue.submit("execute" if buffers else "barrier", device, wait, signal, work, accesses)
