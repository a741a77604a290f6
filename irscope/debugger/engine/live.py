"""Calling, reading and changing the machine that a recorder watches."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from irscope.capture import events, records
from irscope.capture.registers import NULL, Ref, Register, decode
from irscope.capture.step_recorder import StepRecorder
from irscope.capture.value_rows import parameter_rows, tensor_row
from irscope.driver.running import with_types
from irscope.support.errors import UsageError
from irscope.support.poison import poisoned
from irscope.vm import isa
from irscope.vm.hal.buffers import Buffer
from irscope.vm.objects import Object
from irscope.vm.signature import Declared, Signature


class LiveMachine:
    def __init__(self, recorder: StepRecorder) -> None:
        self._recorder, self._writer = recorder, recorder.writer
        self._tensors: dict[str, np.ndarray[Any, Any]] = {}
        """The inputs and results that are too large for the capture."""
        self._user_edited = False
        self.results: list[list[Any]] = []
        """Those of each call that has returned, which a later call may take as inputs."""

    def call(self, signature: Signature, arguments: Sequence[Any]) -> None:
        """Make the next call of the run. The module starts up before the first."""
        recorder, machine = self._recorder, self._recorder.machine
        number = recorder.recorder.counts.calls + 1
        self._put_tensors(records.tensor_name(number, "input"), arguments, signature.arguments)
        results = None
        try:
            machine.initialize()
            recorder.begin_call(signature.name)
            try:
                results = machine.call(signature.name, arguments)
            finally:
                recorder.emit(events.CallEnded(failed=results is None))
        finally:
            self._writer.put_many(parameter_rows(machine.runtime.parameters))
        self.results.append(results)
        prefix = records.tensor_name(number, "result")
        self._put_tensors(prefix, results, signature.results)
        tensors = [index for index, result in enumerate(signature.results) if result.code == "r"]
        if len(tensors) == len(recorder.returned_buffers):
            for index, buffer in zip(tensors, recorder.returned_buffers):
                self._writer.update(records.Tensor, f"{prefix}{index}", buffer=buffer)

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
        self._recorder.record_edit(edit)

    def take_user_edited(self) -> bool:
        edited, self._user_edited = self._user_edited, False
        return edited

    def _put_tensors(self, prefix: str, given: Sequence[Any], declared: Sequence[Declared]) -> None:
        for index, value in enumerate(with_types(given, declared)):
            row = tensor_row(f"{prefix}{index}", value)
            if isinstance(value, np.ndarray) and "poison" in self._writer.capture.program.checks:
                row = replace(row, poisoned=int(poisoned(value).sum()))
            self._writer.put(row)
            if row.data is None and isinstance(value, np.ndarray):
                self._tensors[row.name] = value

    def _object(self, name: str) -> Object:
        if (found := self._recorder.machine.objects.get(name)) is None:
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
            self._recorder.is_editing = True
            try:
                self._recorder.machine.set_global(str(register), held)
            finally:
                self._recorder.is_editing = False
        else:
            frame = self._recorder.machine.frames[-1]
            size = len(frame.refs if register.view == "ref" else frame.words)
            last = register.number + 1 if register.is_pair else register.number
            if last >= size or (register.is_pair and register.number % 2):
                raise UsageError(f"@{frame.function.name} has no register {register}")
            frame.write(isa.Register(register.number, register.view), held)
