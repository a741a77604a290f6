"""Records each instruction that our VM runs, with its register writes."""

import sys
from collections.abc import Container, Iterable, Sequence
from itertools import accumulate

from irscope.capture import events, records
from irscope.capture.hal_observer import HalObserver
from irscope.capture.listing import Row, global_of
from irscope.capture.reader import unnamed_argument
from irscope.capture.recorder import Counts
from irscope.capture.registers import NULL, Reading, Register, decode
from irscope.capture.state import MOVE, MOVE_REF, REF, STEP, VIEWS, VmState, write_code
from irscope.capture.writer import CHECKPOINT_INTERVAL, CaptureWriter
from irscope.support.errors import IrscopeError
from irscope.vm import isa, observer
from irscope.vm.debug_info import DebugInfo, Site
from irscope.vm.frame import Cell, Frame, Step
from irscope.vm.hal.buffers import Buffer, BufferView
from irscope.vm.machine import Machine
from irscope.vm.signature import INITIALIZER
from irscope.vm.steps import indices_of


class StepLimit(IrscopeError):
    def __init__(self, steps: int) -> None:
        super().__init__(
            f"the recording stops at its limit of {steps} steps",
            hint="the program may never end; raise --max-steps, or use `irscope run`",
        )


class StepRecorder(HalObserver):
    """An observer that records a whole run. A subclass that pauses overrides `step_reached`."""

    machine: Machine
    """Set once there is a machine, which needs its observer first."""

    def __init__(
        self,
        writer: CaptureWriter,
        code: Sequence[Sequence[Row]],
        info: DebugInfo | None,
        devices: Sequence[str],
        max_steps: int = sys.maxsize,
    ) -> None:
        super().__init__(writer, info, devices)
        self.decoded = [[instruction for instruction, _ in function] for function in code]
        self.is_editing = False
        """The user is writing a global, and `record_edit` will record that."""
        self.wanted_from = sys.maxsize
        self.wanted_instructions: Container[int] = ()
        self._events = writer.events
        self._first_ids = [0, *accumulate(map(len, code))]
        """The id of each function's first instruction. Instructions are numbered in order."""
        self._max_steps = max_steps
        self._next_checkpoint = min(CHECKPOINT_INTERVAL, max_steps)
        rows = [row for function in code for _, row in function]
        self._import_ids = {row.id for row in rows if row.is_import}
        self.origins = {Site(row.function, row.offset): row.origins for row in rows}
        for variable in {r for row in rows for r in (*row.reads, *row.writes) if r.is_global}:
            writer.write(variable, NULL if variable.view == "ref" else 0)

    def step_reached(self, step: int) -> None:
        """Is called before each step from `wanted_from` on, and those of `wanted_instructions`."""

    def begin_call(self, function: str) -> None:
        self.returned_buffers.clear()
        self.recorder.record(self.writer.step + 1, events.CallBegan(function))

    def skip_to(self, registers: VmState, counts: Counts) -> None:
        """Go on from a checkpoint. The capture then serves only to tell where the run is."""
        self.forget_pending()
        self.writer.skip_to(registers)
        self.recorder.counts = counts
        self._next_checkpoint = min(registers.step + 1 + CHECKPOINT_INTERVAL, self._max_steps)

    def record_edit(self, edit: records.Edit) -> None:
        if edit.register:
            value = decode(edit.register.view, int.from_bytes(edit.data, "little"))
            self.writer.write(edit.register, value, edit=True)
            self._refresh_arguments(edit.register)
        self.writer.put(edit)
        self.flush()

    def frame_entered(self, frame: Frame) -> None:
        self.writer.enter()
        self._write_words(frame, frame.arguments)
        self._write_refs(frame, [each.number for each in frame.arguments if each.is_ref])
        if len(self.machine.frames) == 1 and frame.function.name != INITIALIZER:
            self._note_input_buffers(frame)

    def frame_left(self, frame: Frame) -> None:
        self.writer.leave()

    def run_frame(self, frame: Frame) -> None:
        steps, position, first_id = frame.steps, frame.position, self._first_ids[frame.ordinal]
        writer, append = self.writer, self._events.append
        while position >= 0:
            frame.position = position
            writer.step = step = writer.step + 1
            if step >= self._next_checkpoint:
                self._checkpoint()
            append(STEP)
            append(id := first_id + position)
            is_wanted = step >= self.wanted_from or id in self.wanted_instructions
            # An import is reported by `import_called`, when its arguments have their names.
            if is_wanted and id not in self._import_ids:
                self.step_reached(step)
            position = steps[position]()

    def wrote(self, frame: Frame, words: tuple[int, ...], refs: tuple[int, ...]) -> None:
        self._write_refs(frame, refs)
        if words:
            self._write_words(frame, frame.instruction.writes)

    def writing(
        self, step: Step, frame: Frame, written: Sequence[isa.Register], emptied: Sequence[int]
    ) -> Step:
        words = _word_cells(frame, written)
        _, refs = indices_of(written, emptied)

        def recorded() -> int:
            following = step()
            self._write_refs(frame, refs)
            for code, (bank, index) in words:
                self._events += (code, bank[index])
            return following

        return recorded

    def jumping(self, step: Step, branch: isa.Branch) -> Step:
        moves, record = _move_events(branch), self._events.extend

        def recorded() -> int:
            record(moves)
            return step()

        return recorded if moves else step

    def global_written(self, name: str, value: observer.Plain) -> None:
        if self.is_editing:
            return
        variable = global_of(name, self.machine.frames[-1].instruction.mnemonic)
        assert variable
        if variable.view == "ref":
            held = self.machine.objects[str(value)] if value else None
            self._events.extend((write_code(variable), self.bits_of(held)))
            if isinstance(held, Buffer):
                self.buffer_stored(held, self.machine.frames[-1].site)
        elif not isinstance(value, str):
            self.writer.write(variable, value)

    def import_called(self, call: observer.ImportCall) -> None:
        super().import_called(call)
        frame = self.machine.frames[-1]
        id = self._first_ids[frame.ordinal] + frame.position
        if self.now >= self.wanted_from or id in self.wanted_instructions:
            self.step_reached(self.now)

    def watches_each_dispatch(self) -> bool:
        return False

    def _checkpoint(self) -> None:
        if self.writer.step >= self._max_steps:
            self.writer.step -= 1
            raise StepLimit(self._max_steps)
        self.record_frees()
        self.writer.checkpoint()
        self._next_checkpoint = min(self.writer.step + CHECKPOINT_INTERVAL, self._max_steps)

    def _note_input_buffers(self, frame: Frame) -> None:
        for index, register in enumerate(frame.arguments):
            value = frame.read(register)
            buffer = value.buffer if isinstance(value, BufferView) else value
            if isinstance(buffer, Buffer):
                name = records.tensor_name(self.recorder.counts.calls, f"input{index}")
                self.writer.update(records.Tensor, name, buffer=buffer.allocation.id)

    def _refresh_arguments(self, changed: Register) -> None:
        """Correct the import call about to be made, which was recorded before the edit."""
        writer = self.writer
        if not (call := writer.capture.call(writer.step)):
            return
        reads = writer.capture.backtrace(writer.state)[0].reads
        arguments = list(call.arguments)
        for index, register in enumerate(reads):
            if register.overlaps(changed):
                reading = Reading(register, writer.state.read(register))
                arguments[index] = unnamed_argument(arguments[index].name, reading)
        writer.update(records.Call, call.step, arguments=arguments)

    def _write_words(self, frame: Frame, registers: Iterable[isa.Register]) -> None:
        for code, (bank, index) in _word_cells(frame, registers):
            self._events += (code, bank[index])

    def _write_refs(self, frame: Frame, numbers: Iterable[int]) -> None:
        for number in numbers:
            self._events += (number << 8 | REF, self.bits_of(frame.refs[number]))


def _word_cells(frame: Frame, registers: Iterable[isa.Register]) -> list[tuple[int, Cell]]:
    """Return, for each register that is no ref, the code of its event and where its bits are."""
    return [
        (each.number << 8 | VIEWS.index(each.view), frame.cell(each, bits=True))
        for each in registers
        if each.view != "ref"
    ]


def _move_events(branch: isa.Branch) -> list[int]:
    words: list[int] = []
    for source, target in branch.moves:
        if source.number == target.number:
            continue
        words += (target.number << 8 | (MOVE_REF if source.is_ref else MOVE), source.number)
        if source.move:
            words += (source.number << 8 | REF, 0)
    return words
