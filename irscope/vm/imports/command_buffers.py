"""The imports that record commands. A null buffer stands for a slot of the binding table."""

from collections.abc import Sequence
from itertools import chain, repeat
from typing import NamedTuple

from irscope.vm.hal import commands as record
from irscope.vm.hal.buffers import Buffer, DeviceHandle
from irscope.vm.hal.commands import CommandBuffer, Executable, Launch, Place, Recorded
from irscope.vm.hal.flags import STORAGE, BufferUsage
from irscope.vm.hal.runtime import Runtime
from irscope.vm.imports.arguments import (
    Affinity,
    Categories,
    Flags,
    LaterFlags,
    Mode,
    Pattern,
    Size,
    Stages,
)
from irscope.vm.imports.native import I32, I64, U32, export
from irscope.vm.objects import Bytes
from irscope.vm.status import Status, Trap

MAX_BINDINGS = 32
"""IREE's runtime refuses more in one dispatch."""
_GRID_BYTES = 12
_GRID_USAGE = int(BufferUsage.DISPATCH_INDIRECT_PARAMETERS)


class Binding(NamedTuple):
    unused: I32
    slot: U32
    buffer: Buffer | None
    offset: Size
    length: Size


@export("hal.command_buffer.create", "commands")
def create(
    hal: Runtime,
    device: DeviceHandle,
    mode: Mode,
    categories: Categories,
    affinity: Affinity,
    binding_capacity: U32,
) -> CommandBuffer:
    return CommandBuffer(device, mode, categories, binding_capacity)


@export("hal.command_buffer.finalize")
def finalize(hal: Runtime, commands: CommandBuffer) -> None:
    commands.finalize()


@export("hal.command_buffer.begin_debug_group")
def begin_debug_group(hal: Runtime, commands: CommandBuffer, label: Bytes) -> None:
    commands.open_groups += 1


@export("hal.command_buffer.end_debug_group")
def end_debug_group(hal: Runtime, commands: CommandBuffer) -> None:
    commands.open_groups -= 1


@export("hal.command_buffer.advise_buffer")
def advise_buffer(
    hal: Runtime,
    commands: CommandBuffer,
    buffer: Buffer | None,
    flags: Flags,
    first: I64,
    second: I64,
    slot: U32,
) -> None:
    """Record nothing, since a device is free to ignore advice."""
    commands.validate([Place(buffer, slot, 0, 0, writes=False, usage=0)], is_dispatch=False)


@export("hal.command_buffer.execution_barrier")
def execution_barrier(
    hal: Runtime, commands: CommandBuffer, before: Stages, after: Stages, flags: Flags
) -> None:
    commands.record(record.barrier(hal.state.site))


@export("hal.command_buffer.fill_buffer")
def fill_buffer(
    hal: Runtime,
    commands: CommandBuffer,
    target: Buffer | None,
    offset: Size,
    length: Size,
    slot: U32,
    pattern: Pattern,
    pattern_length: U32,
    flags: LaterFlags,
) -> None:
    place = Place(target, slot, offset, length, writes=True)
    commands.record(record.fill(hal.state.site, place, pattern, pattern_length))


@export("hal.command_buffer.update_buffer")
def update_buffer(
    hal: Runtime,
    commands: CommandBuffer,
    source: Bytes,
    source_offset: Size,
    target: Buffer | None,
    target_offset: Size,
    length: Size,
    slot: U32,
    flags: LaterFlags,
) -> None:
    data = bytes(source.view(source_offset, length))
    place = Place(target, slot, target_offset, length, writes=True)
    commands.record(record.update(hal.state.site, data, place))


@export("hal.command_buffer.copy_buffer")
def copy_buffer(
    hal: Runtime,
    commands: CommandBuffer,
    source_slot: U32,
    target_slot: U32,
    source: Buffer | None,
    source_offset: Size,
    target: Buffer | None,
    target_offset: Size,
    length: Size,
    flags: LaterFlags,
) -> None:
    origin = Place(source, source_slot, source_offset, length, writes=False)
    place = Place(target, target_slot, target_offset, length, writes=True)
    commands.record(record.copy(hal.state.site, origin, place))


@export("hal.command_buffer.dispatch")
def dispatch(
    hal: Runtime,
    commands: CommandBuffer,
    executable: Executable,
    function: I64,
    x: U32,
    y: U32,
    z: U32,
    flags: Flags,
    constants: Sequence[U32],
    bindings: Sequence[Binding],
) -> None:
    launch, places = _launch(executable, function, (x, y, z), constants, bindings)
    commands.record(Recorded(hal.state.site, places, launch))


@export("hal.command_buffer.dispatch.indirect")
def dispatch_indirect(
    hal: Runtime,
    commands: CommandBuffer,
    executable: Executable,
    function: I64,
    grid_slot: U32,
    grid: Buffer | None,
    grid_offset: Size,
    flags: Flags,
    constants: Sequence[U32],
    bindings: Sequence[Binding],
) -> None:
    launch, places = _launch(executable, function, None, constants, bindings)
    if grid_offset % 4:
        message = f"a grid is read at offset {grid_offset}, which is no multiple of 4"
        raise Trap(Status.INVALID_ARGUMENT, message)
    places.append(Place(grid, grid_slot, grid_offset, _GRID_BYTES, writes=False, usage=_GRID_USAGE))
    commands.record(Recorded(hal.state.site, places, launch))


def _launch(
    executable: Executable,
    function: int,
    grid: tuple[int, int, int] | None,
    constants: Sequence[int],
    bindings: Sequence[Binding],
) -> tuple[Launch, list[Place]]:
    export, kernel = executable.kernel(function)
    if len(bindings) > MAX_BINDINGS:
        message = f"{export.name} is given {len(bindings)} bindings, and may have {MAX_BINDINGS}"
        raise Trap(Status.OUT_OF_RANGE, message)
    for what, given, needed in (
        ("constants", len(constants), export.constant_count),
        ("bindings", len(bindings), export.binding_count),
    ):
        if needed is None or given == needed:
            continue
        # Of IREE's devices, only the CPU minds being given too many.
        if given < needed or executable.format.startswith("embedded"):
            message = f"{export.name} takes {needed} {what}, and is given {given}"
            raise Trap(Status.INVALID_ARGUMENT, message)
    writes = chain((not each for each in export.read_only or ()), repeat(None))
    places = [
        Place(buffer, slot, offset, length, written, STORAGE)
        for (_, slot, buffer, offset, length), written in zip(bindings, writes)
    ]
    return Launch(executable, export, kernel, grid, tuple(constants)), places
