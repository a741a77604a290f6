"""The ops of the `hal` and `check` dialects, as calls of imports."""

import struct
from collections.abc import Sequence
from functools import singledispatchmethod
from typing import Any

from irscope.compiler.hal.executables import as_elements
from irscope.compiler.vm.emitter import Emitter, Operand
from irscope.compiler.vm.integers import wrapped
from irscope.ir.attributes import Number
from irscope.ir.core import Op, Value
from irscope.ir.dialects import check, hal
from irscope.ir.types import DialectType, Type, element_of
from irscope.support import dtypes
from irscope.vm.hal.flags import (
    DENSE_ROW_MAJOR,
    WHOLE,
    BufferUsage,
    CommandBufferMode,
    CommandCategory,
    MemoryType,
    Stage,
)

Results = Sequence[Value]

_ANY_QUEUE = -1
_NO_FLAGS = _DEFAULT_POOL = 0
_READ_ONLY = 1
_LIST = DialectType("vm.list")

_ON_DEVICE = MemoryType.DEVICE_LOCAL | MemoryType.DEVICE_VISIBLE
_ON_HOST = MemoryType.HOST_LOCAL | MemoryType.HOST_VISIBLE | MemoryType.HOST_COHERENT
_USAGE = (
    BufferUsage.TRANSFER_SOURCE
    | BufferUsage.TRANSFER_TARGET
    | BufferUsage.DISPATCH_STORAGE_READ
    | BufferUsage.DISPATCH_STORAGE_WRITE
)
_MAPPING = BufferUsage.MAPPING_SCOPED | BufferUsage.MAPPING_ACCESS_RANDOM
_WORK = Stage.DISPATCH | Stage.TRANSFER

_AS_THEY_ARE = (
    *(hal.GetDevice, hal.GetAllocator, hal.Subspan, hal.ViewBuffer, hal.Finalize),
    *(hal.Signal, hal.FailFence, hal.QueryFence),
)
"""Their operands are the arguments of the import of their name."""


class Calls:
    def __init__(
        self, emit: Emitter, values: dict[Value, Value | Number], code: dict[str, hal.Executable]
    ) -> None:
        self.emit, self.values, self.code = emit, values, code

    def _all(self, values: Sequence[Value]) -> list[Value | Number]:
        return [self.values[value] for value in values]

    def _call(self, op: Op, *arguments: Any, name: str = "", **fields: Any) -> Results:
        """Call the import that a HAL op stands for.

        Operands that are passed as they stand are looked up here.
        """
        values = [
            self.values.get(each, each) if isinstance(each, Value) else each for each in arguments
        ]
        if op.results:
            fields.setdefault("gives", op.results[0].type)
        if isinstance(op, hal.Allocating):
            fields["contents"] = op.contents
        return self.emit.call(name or op.op_name, *values, **fields)

    def _slot_and_buffer(self, place: Value) -> tuple[Operand, Operand]:
        found = self.values[place]
        return (found, None) if isinstance(found, Number) else (0, found)

    @singledispatchmethod
    def convert(self, op: Op) -> Results:
        if not isinstance(op, _AS_THEY_ARE):
            op.fail("cannot run in host code")
        return self._call(op, *op.operands)

    @convert.register
    def _null(self, op: hal.Null) -> Results:
        return self.emit.instruction("const.ref.zero", (), op.output.type).results

    @convert.register
    def _is_present(self, op: hal.IsPresent) -> Results:
        return [self.emit("cmp.nz.ref", self.values[op.reference])]

    @convert.register
    def _bytes(self, op: hal.Bytes) -> Results:
        name = self.emit.symbols.rodata("_constants", values=op.values, offsets=op.offsets)
        return [self.emit.rodata(name)]

    @convert.register
    def _device_count(self, op: hal.DeviceCount) -> Results:
        return [self.emit("ext.i32.i64.s", *self._call(op))]

    @convert.register
    def _query(self, op: hal.Query) -> Results:
        return self._call(op, op.device, op.category, op.key)

    @convert.register
    def _executable(self, op: hal.CreateExecutable) -> Results:
        code = self.code[op.name]
        data = self.emit.rodata(self.emit.symbols.rodata("_code", values=(code.binary,)))
        return self._call(op, op.device, _ANY_QUEUE, code.format, data, None)

    @convert.register
    def _kernel(self, op: hal.LookUpKernel) -> Results:
        return self._call(op, op.executable, op.kernel)

    @convert.register
    def _allocate(self, op: hal.Allocate) -> Results:
        return self._call(op, op.allocator, _ANY_QUEUE, *_memory(op), op.size)

    @convert.register
    def _try_import(self, op: hal.TryImport) -> Results:
        return self._call(op, op.allocator, 1, _ANY_QUEUE, *_memory(op), op.source, 0, op.size)

    @convert.register
    def _file(self, op: hal.FileFromMemory) -> Results:
        return self._call(op, op.device, _ANY_QUEUE, _READ_ONLY, op.source, 0, op.size, _NO_FLAGS)

    @convert.register
    def _load(self, op: hal.Load) -> Results:
        type = element_of(op.value.type)
        (word,) = self._call(op, op.source, op.offset, type.bytes)
        return [wrapped(self.emit, word, type.bits)]

    @convert.register
    def _store(self, op: hal.Store) -> Results:
        return self._call(op, op.value, op.target, op.offset, element_of(op.value.type).bytes)

    @convert.register
    def _create_view(self, op: hal.CreateView) -> Results:
        return self._call(op, *op.operands[:3], *_layout(op, op.element), self._all(op.shape))

    @convert.register
    def _assert_view(self, op: hal.AssertView) -> Results:
        return self._call(op, op.view, op.label, *_layout(op, op.element), self._all(op.shape))

    @convert.register
    def _trace(self, op: hal.TraceViews) -> Results:
        return self._call(op, op.key, self._all(op.views))

    @convert.register
    def _dim(self, op: hal.ViewDim) -> Results:
        return self._call(op, op.view, op.axis)

    @convert.register
    def _create_commands(self, op: hal.CreateCommands) -> Results:
        mode = 0 if op.is_reusable else CommandBufferMode.ONE_SHOT
        categories = CommandCategory.TRANSFER | CommandCategory.DISPATCH
        return self._call(op, op.device, mode, categories, _ANY_QUEUE, op.slots)

    @convert.register
    def _barrier(self, op: hal.Barrier) -> Results:
        before, after = _WORK | Stage.COMMAND_RETIRE, _WORK | Stage.COMMAND_ISSUE
        return self._call(op, op.commands, before, after, _NO_FLAGS)

    @convert.register
    def _fill(self, op: hal.Fill) -> Results:
        (slot, buffer), pattern = self._slot_and_buffer(op.target), self.values[op.pattern]
        pattern = self.emit("ext.i32.i64.u", pattern) if isinstance(pattern, Value) else pattern
        place, size = (buffer, op.offset, op.length, slot), element_of(op.pattern.type).bytes
        return self._call(op, op.commands, *place, pattern, size, _NO_FLAGS)

    @convert.register
    def _copy(self, op: hal.Copy) -> Results:
        slots, (source, target) = zip(*map(self._slot_and_buffer, (op.source, op.target)))
        ranges = source, op.source_offset, target, op.offset, op.length
        return self._call(op, op.commands, *slots, *ranges, _NO_FLAGS)

    @convert.register
    def _dispatch(self, op: hal.Dispatch) -> Results:
        ranges = zip(op.buffers, self._all(op.offsets), self._all(op.lengths))
        return self._call(
            op,
            *op.operands[:3],
            *op.workgroups,
            _NO_FLAGS,
            self._all(op.constants),
            [(0, *self._slot_and_buffer(place), *extent) for place, *extent in ranges],
            kernel=op.kernel,
            tensors=op.tensors,
            written=op.written,
        )

    @convert.register
    def _alloca(self, op: hal.Alloca) -> Results:
        return self._call(op, *_queue(op), _DEFAULT_POOL, *_memory(op), op.size, _NO_FLAGS)

    @convert.register
    def _dealloca(self, op: hal.Dealloca) -> Results:
        return self._call(op, *_queue(op), op.buffer, _NO_FLAGS)

    @convert.register
    def _read(self, op: hal.Read) -> Results:
        return self._call(op, *_queue(op), op.file, 0, op.target, 0, op.size, _NO_FLAGS)

    @convert.register
    def _execute(self, op: hal.Execute) -> Results:
        arguments = *_queue(op), op.commands, _NO_FLAGS
        if not op.table:
            return self._call(op, *arguments)
        table = [(buffer, 0, WHOLE) for buffer in self._all(op.table)]
        return self._call(op, *arguments, table, name=f"{op.op_name}.indirect")

    @convert.register
    def _load_parameter(self, op: hal.LoadParameter) -> Results:
        emit = self.emit
        arguments = *_queue(op), op.scope or None, _ANY_QUEUE, *_memory(op), *self._request(op)
        (loaded,) = self._call(op, *arguments, name="io_parameters.load", gives=_LIST)
        return emit.instruction("list.get.ref", [loaded, emit.value(0, "i32")], hal.BUFFER).results

    @convert.register
    def _read_parameter(self, op: hal.ReadParameter) -> Results:
        arguments = *_queue(op), op.scope or None, op.target, *self._request(op)
        return self._call(op, *arguments, name="io_parameters.gather")

    def _request(self, op: hal.LoadParameter | hal.ReadParameter) -> tuple[Value, str, Value]:
        """Return the table of keys, their text and the spans that ask for one whole parameter."""
        emit = self.emit
        key, span = (
            emit.rodata(emit.symbols.rodata(stem, values=(as_elements(data),)))
            for stem, data in (
                ("_key", struct.pack("<II", 0, len(op.key.encode()))),
                ("_span", struct.pack("<QQQ", 0, 0, op.size)),
            )
        )
        return key, op.key, span

    @convert.register
    def _create_fence(self, op: hal.CreateFence) -> Results:
        return self._call(op, op.device, _NO_FLAGS)

    @convert.register
    def _join(self, op: hal.Join) -> Results:
        return self._call(op, _NO_FLAGS, self._all(op.fences))

    @convert.register
    def _await(self, op: hal.Await) -> Results:
        return self._call(op, op.timeout, _NO_FLAGS, self._all(op.fences))

    @convert.register
    def _expect(self, op: hal.Expect) -> Results:
        return self._call(op, *op.operands, name=op.test)

    @convert.register
    def _expect_integer(self, op: check.OnInteger) -> Results:
        value = self.values[op.value]
        if element_of(op.value.type).bits > 32:
            value = self.emit("cmp.nz.i64", value)
        return self._call(op, value)


def _queue(op: hal.Queued) -> tuple[Value, int, Value, Value]:
    return op.device, _ANY_QUEUE, op.wait, op.signal


def _memory(op: hal.Allocating) -> tuple[int, int]:
    """Return an allocation's memory type and buffer usage."""
    if op.is_mappable:
        return _ON_HOST | MemoryType.DEVICE_VISIBLE, _USAGE | _MAPPING
    # IREE imports a module's bytes only as immutable. A variable that starts as those bytes gets
    # other memory when it first changes.
    is_variable = op.contents.lifetime == "variable" and not isinstance(op, hal.TryImport)
    if isinstance(op, hal.Alloca) or is_variable:
        return _ON_DEVICE, _USAGE
    return _ON_DEVICE, _USAGE | BufferUsage.SHARING_IMMUTABLE


def _layout(op: Op, element: Type) -> tuple[int, int]:
    if element.text not in dtypes.BY_NAME:
        op.fail(f"would pass a tensor of {element} to or from a caller", "use a wider element type")
    return dtypes.BY_NAME[element.text].code, DENSE_ROW_MAJOR
