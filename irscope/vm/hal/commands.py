"""Executables and command buffers: work that is recorded now, and bound and run later."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from msgspec import Struct

from irscope.vm.debug_info import Site
from irscope.vm.executables import Export
from irscope.vm.hal.buffers import Allocation, Buffer, DeviceHandle, Span
from irscope.vm.hal.device import Barrier, Batch, Command, Copy, Fill, Kernel, Range, Update
from irscope.vm.hal.flags import TRANSFER, WHOLE, CommandBufferMode, CommandCategory
from irscope.vm.objects import Object, check_range
from irscope.vm.observer import Access
from irscope.vm.status import Status, Trap

Table = Sequence[Span | None]
"""What the slots of a command buffer stand for in one submission."""

_ONE_SHOT = int(CommandBufferMode.ONE_SHOT)
_INLINE = int(CommandBufferMode.ALLOW_INLINE_EXECUTION)
_UNVALIDATED = int(CommandBufferMode.UNVALIDATED)
_TRANSFERS, _DISPATCHES = int(CommandCategory.TRANSFER), int(CommandCategory.DISPATCH)


class Executable(Object):
    kind = "executable"
    type_name = "!hal.executable"

    def __init__(
        self,
        owner: DeviceHandle,
        format: str,
        exports: Sequence[Export] | None,
        kernels: Sequence[Kernel],
    ) -> None:
        super().__init__(owner.state.registry)
        self.format = format
        self.is_opaque = exports is None
        """We cannot look into its format, so we know its kernels only as the program names them."""
        self.exports = dict(enumerate(exports or ()))
        self._ordinals = {export.name: ordinal for ordinal, export in self.exports.items()}
        self._kernels = kernels

    def ordinal_of(self, name: str) -> int:
        if self.is_opaque and name not in self._ordinals:
            self._ordinals[name] = len(self.exports)
            self.exports[len(self.exports)] = Export(name)
        if name not in self._ordinals:
            raise Trap(Status.NOT_FOUND, f"{self} has no kernel called {name!r}")
        return self._ordinals[name]

    def kernel(self, ordinal: int) -> tuple[Export, Kernel]:
        if self.is_opaque:
            return self.exports.get(ordinal) or Export(f"{self}_{ordinal}"), None
        if ordinal not in self.exports:
            raise Trap(Status.OUT_OF_RANGE, f"{self.describe()} has no kernel {ordinal}")
        return self.exports[ordinal], self._kernels[ordinal]

    def describe(self) -> str:
        return f"{self} {self.format}, {len(self.exports)} kernels"


class Place(NamedTuple):
    """A range of a buffer or, if that is null, of a slot of the binding table."""

    buffer: Buffer | None
    slot: int
    offset: int
    length: int
    writes: bool | None
    usage: int = TRANSFER
    """What the buffer must have been allocated for."""


class Launch(NamedTuple):
    executable: Executable
    export: Export
    kernel: Kernel
    grid: tuple[int, int, int] | None
    """None if it is read, when its turn comes, from the last of the command's places."""
    constants: tuple[int, ...]


class Recorded(Struct, eq=False):
    site: Site | None
    places: Sequence[Place]
    action: Launch | Callable[..., Command]
    """A function makes the command from a range for each place. A checkpoint pickles it."""

    def spans(self, table: Table) -> list[Span]:
        spans = []
        try:
            for buffer, slot, offset, length, writes, usage in self.places:
                span = buffer.span(offset, length) if buffer else _part(table, slot, offset, length)
                allocation = span.allocation
                if usage & ~allocation.permissions.on_device and length:
                    raise allocation.permissions.refusal(allocation, usage)
                if writes:
                    allocation.check_writable()
                spans.append(span)
        except Trap as trap:
            trap.cause = self.site
            raise
        return spans

    def accesses(self, spans: Sequence[Span]) -> list[Access]:
        site = self.site
        return [
            Access(owner.id, offset, length, not owner.imported and place.writes, site)
            for place, (owner, offset, length) in zip(self.places, spans)
        ]


def _part(table: Table, slot: int, offset: int, length: int) -> Span:
    if slot >= len(table) or (entry := table[slot]) is None:
        raise Trap(Status.INVALID_ARGUMENT, f"slot {slot} of the binding table is empty")
    allocation, start, size = entry
    if length == WHOLE:
        length = size - offset
    if not 0 <= offset <= offset + length <= size:
        check_range(f"slot {slot}", size, offset, length)
    return Span(allocation, start + offset, length)


def fill(site: Site | None, target: Place, pattern: int, size: int) -> Recorded:
    if size not in (1, 2, 4):
        raise Trap(Status.INVALID_ARGUMENT, f"a fill pattern has 1, 2 or 4 bytes, and not {size}")
    data = (pattern % (1 << 8 * size)).to_bytes(size, "little")
    if target.length > 0:
        _check_alignment(target.offset, target.length, size)
    return Recorded(site, [target], partial(_fill, data))


def _fill(pattern: bytes, where: Range) -> Fill:
    _check_alignment(where.offset, where.length, len(pattern))
    return Fill(where, pattern)


def _check_alignment(offset: int, length: int, size: int) -> None:
    if offset % size or length % size:
        message = f"{length} bytes at {offset} are no whole number of {size}"
        raise Trap(Status.INVALID_ARGUMENT, f"cannot fill: {message}")


def copy(site: Site | None, source: Place, target: Place) -> Recorded:
    if source.buffer and target.buffer and source.buffer.allocation is target.buffer.allocation:
        read = source.buffer.span(source.offset, source.length)
        written = target.buffer.span(target.offset, target.length)
        if abs(read.offset - written.offset) < read.length:
            raise Trap(
                Status.INVALID_ARGUMENT,
                f"cannot copy {read.length} bytes of {read.allocation} from offset {read.offset} "
                f"to {written.offset}: the two ranges overlap",
            )
    return Recorded(site, [source, target], _copy)


def _copy(origin: Range, where: Range) -> Copy:
    check_range("the target", where.length, 0, origin.length)
    return Copy(origin, where._replace(length=origin.length))


def update(site: Site | None, data: bytes, target: Place) -> Recorded:
    return Recorded(site, [target], partial(Update, data))


def barrier(site: Site | None) -> Recorded:
    return Recorded(site, (), Barrier)


class CommandBuffer(Object):
    kind = "commands"
    type_name = "!hal.command_buffer"

    def __init__(self, owner: DeviceHandle, mode: int, categories: int, capacity: int) -> None:
        if mode & _INLINE and (capacity or not mode & _ONE_SHOT):
            message = "an inline command buffer must be one-shot, and can have no binding table"
            raise Trap(Status.INVALID_ARGUMENT, message)
        super().__init__(owner.state.registry)
        self.site = owner.state.site
        self._mode, self._categories, self._capacity = mode, categories, capacity
        self._slot_count = 0
        self.open_groups = 0
        self.commands: list[Recorded] = []
        self.is_final = False
        self.allocations: dict[Allocation, None] = {}
        """Those that it names itself, and not through a slot."""
        self.has_indirect_grid = False
        self.batches: dict[object, Batch] = {}
        """Its last few bound forms, by the memory that they are bound to."""

    def record(self, command: Recorded) -> None:
        self._check_recording()
        action = command.action
        if isinstance(action, Launch):
            self.has_indirect_grid |= action.grid is None
            # IREE drops a command that has nothing to do before it looks at it.
            if action.grid != (0, 0, 0):
                self.validate(command.places, is_dispatch=True)
        elif command.places and command.places[0].length:
            self.validate(command.places, is_dispatch=False)
        for buffer, _, offset, length, _, _ in command.places:
            if buffer:
                self.allocations[buffer.span(offset, length).allocation] = None
        self.commands.append(command)

    def validate(self, places: Sequence[Place], *, is_dispatch: bool) -> None:
        """Refuse a command as IREE does while recording. A slot's buffer is checked when bound."""
        if self._mode & _UNVALIDATED:
            return
        if not self._categories & (_DISPATCHES if is_dispatch else _TRANSFERS):
            category = "DISPATCH" if is_dispatch else "TRANSFER"
            message = f"{self} was created without the category {category}"
            raise Trap(Status.FAILED_PRECONDITION, message)
        for buffer, slot, _, _, _, usage in places:
            if buffer:
                if usage & ~(permissions := buffer.allocation.permissions).on_device:
                    raise permissions.refusal(buffer, usage)
            elif slot >= self._slot_count:
                if slot >= self._capacity:
                    message = f"slot {slot} is beyond the {self._capacity} that {self} has room for"
                    raise Trap(Status.OUT_OF_RANGE, message)
                self._slot_count = slot + 1

    def finalize(self) -> None:
        self._check_recording()
        if self.open_groups and not self._mode & _UNVALIDATED:
            message = f"the debug groups that {self} begins and ends do not balance"
            raise Trap(Status.FAILED_PRECONDITION, message)
        self.is_final = True

    def check_submission(self, table_length: int, *, waits: bool) -> None:
        if not self.is_final:
            raise Trap(Status.FAILED_PRECONDITION, f"{self} is submitted while still recording")
        if waits and self._mode & _INLINE:
            raise Trap(Status.INVALID_ARGUMENT, f"{self} is inline, so it cannot wait for a fence")
        if table_length < self._slot_count:
            raise Trap(
                Status.OUT_OF_RANGE if table_length else Status.INVALID_ARGUMENT,
                f"slot {self._slot_count - 1} of the binding table is empty: "
                f"the table's length is {table_length}",
            )

    def _check_recording(self) -> None:
        if self.is_final:
            raise Trap(Status.FAILED_PRECONDITION, f"{self} is already finalized")

    def describe(self) -> str:
        return f"{self} of {len(self.commands)}" + ("" if self.is_final else ", recording")
