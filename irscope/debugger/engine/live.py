"""Reading and changing a paused machine, and recording its inputs and results."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from irscope.capture import records
from irscope.capture.reader import unnamed_argument
from irscope.capture.registers import NULL, Reading, Ref, Register, decode
from irscope.capture.writer import CaptureWriter
from irscope.driver.programs import with_types
from irscope.support.errors import UsageError
from irscope.vm import isa, values
from irscope.vm.frame import Frame
from irscope.vm.hal.buffers import Buffer, BufferView
from irscope.vm.machine import Machine
from irscope.vm.objects import Object
from irscope.vm.signature import Declared

MAX_KEPT_TENSOR_BYTES = 16 << 20


class LiveMachine:
    def __init__(self, machine: Machine, writer: CaptureWriter) -> None:
        self.machine = machine
        self.is_editing = False
        self._writer = writer
        self._tensors: dict[str, np.ndarray[Any, Any]] = {}
        self._user_edited = False

    def put_tensors(self, role: str, given: Sequence[Any], declared: Sequence[Declared]) -> None:
        for index, value in enumerate(with_types(given, declared)):
            name, text = f"{role}{index}", values.format_value(value)
            if not isinstance(value, np.ndarray):
                self._writer.put(records.Tensor(name, "", 0, text))
                continue
            self._tensors[name] = value
            data = value.tobytes() if value.nbytes <= MAX_KEPT_TENSOR_BYTES else None
            row = records.Tensor(name, values.type_text(value), value.nbytes, text, data=data)
            self._writer.put(row)

    def note_input_buffers(self, frame: Frame) -> None:
        for index, register in enumerate(frame.arguments):
            value = frame.read(register)
            buffer = value.buffer if isinstance(value, BufferView) else value
            if isinstance(buffer, Buffer):
                self._writer.update(records.Tensor, f"input{index}", buffer=buffer.allocation.id)

    def read(self, source: str, offset: int, length: int) -> bytes:
        if (tensor := self._tensors.get(source)) is None:
            return self._buffer(source).read(offset, length)
        first, skipped = divmod(offset, tensor.itemsize)
        elements = tensor.flat[first : -(-(offset + length) // tensor.itemsize)]
        return elements.tobytes()[skipped : skipped + length]

    def edit(self, edit: records.Edit, *, by_user: bool = False) -> None:
        if edit.register:
            self._set_register(edit.register, int.from_bytes(edit.data, "little"))
        else:
            self._buffer(f"buffer#{edit.buffer}").write(edit.offset, edit.data)
        self._user_edited |= by_user
        self._writer.put(edit)
        self._writer.flush()

    def take_user_edited(self) -> bool:
        edited, self._user_edited = self._user_edited, False
        return edited

    def _object(self, name: str) -> Object:
        if (found := self.machine.objects.get(name)) is None:
            raise UsageError(f"{name} does not exist at this step")
        return found

    def _buffer(self, name: str) -> Buffer:
        buffer = self._object(name)
        row = self._writer.capture.get(records.Buffer, buffer.id)
        # To touch a buffer that is still queued would give it its memory early.
        if not isinstance(buffer, Buffer) or row is None or buffer.allocation.released:
            raise UsageError(f"{name} has no memory at this step")
        return buffer

    def _set_register(self, register: Register, bits: int) -> None:
        value = decode(register.view, bits)
        held: Any = value
        if isinstance(value, Ref):
            held = None if value == NULL else self._object(str(value))
        if register.is_global:
            self.is_editing = True
            try:
                self.machine.set_global(str(register), held)
            finally:
                self.is_editing = False
        else:
            frame = self.machine.frames[-1]
            size = len(frame.refs if register.view == "ref" else frame.words)
            if register.number + register.is_pair >= size or register.is_pair & register.number:
                raise UsageError(f"@{frame.function.name} has no register {register}")
            frame.write(isa.Register(register.number, register.view), held)
        self._writer.write(register, value, edit=True)
        self._refresh_arguments(register)

    def _refresh_arguments(self, changed: Register) -> None:
        """The call about to be made was recorded with the values that it had before."""
        writer = self._writer
        if not (call := writer.capture.call(writer.step)):
            return
        reads = writer.capture.backtrace(writer.state)[0].reads
        arguments = list(call.arguments)
        for index, register in enumerate(reads):
            if register.overlaps(changed):
                reading = Reading(register, writer.state.read(register))
                arguments[index] = unnamed_argument(arguments[index].name, reading)
        writer.update(records.Call, call.step, arguments=arguments)
