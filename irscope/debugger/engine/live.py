"""Calling, reading and changing the machine that a recorder watches."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from irscope.capture import events, records
from irscope.capture.registers import NULL, Ref, Register, decode
from irscope.capture.step_recorder import StepRecorder
from irscope.capture.value_rows import parameter_rows, tensor_row
from irscope.driver.requests import EarlierResult, RequestedCall
from irscope.driver.running import with_types
from irscope.support.errors import UsageError
from irscope.support.poison import poisoned
from irscope.vm import isa
from irscope.vm.hal.buffers import Buffer
from irscope.vm.objects import Object
from irscope.vm.signature import Declared, Signature

MAX_HELD_BYTES = 512 << 20
"""Beyond this, the tensors of old calls are let go, unless a call still to come takes them."""
MAX_KEPT_BYTES = 256 << 20
"""Beyond this, the capture takes only small tensors, since each call may pass a cache on."""
_ALWAYS_KEPT_BYTES = 256 << 10


class LiveMachine:
    def __init__(self, recorder: StepRecorder) -> None:
        self._recorder, self._writer = recorder, recorder.writer
        self._tensors: dict[str, np.ndarray[Any, Any]] = {}
        """The inputs and results that may be too large for the capture."""
        self._kept_bytes = 0
        self._held: dict[int, int] = {}
        """The bytes of the results of each call that still has them all, the oldest first."""
        self._user_edited = False
        self._requested: object = None
        """What the program had asked of its parameters when they were last recorded."""
        self.results: list[dict[int, Any]] = []
        """Those of each call that has returned, by number, for later calls to take as inputs."""

    def start_up(self, signature: Signature, arguments: Sequence[Any]) -> None:
        """Run the module's initializer, with the first call's inputs on show."""
        self._put_tensors("input", arguments, signature.arguments)
        try:
            self._recorder.machine.initialize()
        finally:
            self._put_parameters()

    def call(self, call: RequestedCall) -> None:
        """Make the next call of the run."""
        recorder, signature = self._recorder, call.signature
        arguments = call.arguments(self.results)
        number = len(self.results) + 1
        if number > 1:
            self._put_tensors(records.tensor_name(number, "input"), arguments, signature.arguments)
        results = None
        recorder.begin_call(signature.name)
        try:
            results = recorder.machine.call(signature.name, arguments, call.read_back)
        finally:
            recorder.emit(events.CallEnded(failed=results is None))
            self._put_parameters()
        self.results.append(dict(enumerate(results)))
        self._held[number] = sum(each.nbytes for each in results if isinstance(each, np.ndarray))
        prefix = records.tensor_name(number, "result")
        self._put_tensors(prefix, results, signature.results)
        tensors = [index for index, result in enumerate(signature.results) if result.code == "r"]
        if len(tensors) == len(recorder.returned_buffers):
            for index, buffer in zip(tensors, recorder.returned_buffers):
                self._writer.update(records.Tensor, f"{prefix}{index}", buffer=buffer)

    def let_go(self, calls: Sequence[RequestedCall]) -> None:
        """Keep within `MAX_HELD_BYTES`, given all the calls of the run."""
        while len(self._held) > 1 and sum(self._held.values()) > MAX_HELD_BYTES:
            del self._held[oldest := next(iter(self._held))]
            taken = {each for call in calls[len(self.results) :] for each in call.taken}
            self.results[oldest - 1] = {
                number: value
                for number, value in self.results[oldest - 1].items()
                if EarlierResult(oldest, number) in taken
            }
            for name in [key for key in self._tensors if records.call_of_tensor(key) == oldest]:
                del self._tensors[name]

    def require_results(self, call: RequestedCall) -> None:
        for taken in call.taken:
            if taken.call <= len(self.results) and taken.number not in self.results[taken.call - 1]:
                hint = f"`save {taken} F.npy`, and pass @F.npy"
                raise UsageError(f"{taken} is no longer held, to save memory", hint=hint)

    def skip_to(self, results: list[dict[int, Any]]) -> None:
        """Go on from a checkpoint, which has only the results that later calls take."""
        self.results = results
        self._held.clear()
        self._tensors.clear()

    def read(self, source: str, offset: int, length: int) -> bytes | None:
        """Return None for an input or a result that has been let go."""
        if source.startswith("buffer#"):
            return self._buffer(source).read(offset, length)
        if (tensor := self._tensors.get(source)) is None:
            return None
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

    def _put_parameters(self) -> None:
        parameters = self._recorder.machine.runtime.parameters
        if parameters.requested != self._requested:
            self._requested = dict(parameters.requested)
            self._writer.put_many(parameter_rows(parameters))

    def _put_tensors(self, prefix: str, given: Sequence[Any], declared: Sequence[Declared]) -> None:
        for index, value in enumerate(with_types(given, declared)):
            row = tensor_row(f"{prefix}{index}", value)
            if isinstance(value, np.ndarray) and "poison" in self._writer.capture.program.checks:
                row = replace(row, poisoned=int(poisoned(value).sum()))
            if isinstance(value, np.ndarray) and value.nbytes > _ALWAYS_KEPT_BYTES:
                self._tensors[row.name] = value
                if self._kept_bytes > MAX_KEPT_BYTES:
                    row = replace(row, data=None)
                self._kept_bytes += len(row.data or b"")
            self._writer.put(row)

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
