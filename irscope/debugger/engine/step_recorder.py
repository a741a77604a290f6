"""Recording each instruction with its register writes, and pausing where the goal says."""

from collections import deque
from collections.abc import Iterable, Sequence
from itertools import accumulate

from irscope.capture import records
from irscope.capture.hal_recorder import HalRecorder
from irscope.capture.listing import Row, global_of
from irscope.capture.registers import Ref
from irscope.capture.state import MOVE, MOVE_REF, REF, STEP, VIEWS, write_code
from irscope.capture.writer import CHECKPOINT_INTERVAL
from irscope.debugger.engine.control import Control
from irscope.debugger.engine.live import LiveMachine
from irscope.debugger.program_state import ProgramState, Timeline
from irscope.debugger.stop_conditions import NEVER, StopConditions
from irscope.debugger.stops import Position, Stop
from irscope.driver.options import MAX_STEPS
from irscope.support.errors import IrscopeError, UsageError
from irscope.vm import isa, observer
from irscope.vm.debug_info import DebugInfo, Site
from irscope.vm.frame import Cell, Frame, Step
from irscope.vm.hal.buffers import Buffer
from irscope.vm.hal.cpu.progress import progress
from irscope.vm.signature import INITIALIZER
from irscope.vm.steps import indices_of

_SLOW_IMPORTS = ("hal.allocator.", "hal.executable.create", "io_parameters.", "check.")
_BRIEF_OPERATIONS = ("alloca", "dealloca", "barrier", "execute")
"""Before any others, and before dispatches, readers are brought up to date."""


class StepLimit(IrscopeError):
    def __init__(self, steps: int) -> None:
        super().__init__(
            f"the recording stops at its limit of {steps} steps",
            hint="the program may never end; raise --max-steps, or use `irscope run`",
        )


class StepRecorder(HalRecorder):
    live: LiveMachine
    """Set once there is a machine, which needs its observer first."""
    watcher = observer.Observer()
    """Looks at tensors, if `--values` or `--sanitize` asks."""

    def __init__(
        self,
        control: Control,
        code: Sequence[Sequence[Row]],
        info: DebugInfo | None,
        devices: Sequence[str],
        edits: Iterable[records.Edit] = (),
        max_steps: int = MAX_STEPS,
    ) -> None:
        super().__init__(control.writer, info, devices)
        self._control = control
        self._events = control.writer.events
        self._first_ids = [0, *accumulate(map(len, code))]
        """For each function. Instructions are numbered in order."""
        self.decoded = [[instruction for instruction, _ in function] for function in code]
        self._edits = deque(edits)
        self._max_steps, self._next_checkpoint = max_steps, min(CHECKPOINT_INTERVAL, max_steps)
        self._timeline = Timeline(self.writer.capture, self._read)
        self._position = Position(0)
        """The only one at which buffers can be read."""
        rows = [row for function in code for _, row in function]
        self._import_ids = {row.id for row in rows if row.is_import}
        self.origins = {Site(row.function, row.offset): row.origins for row in rows}
        for variable in {r for row in rows for r in (*row.reads, *row.writes) if r.is_global}:
            self.writer.write(variable, Ref("null", 0) if variable.view == "ref" else 0)
        self._aim(None)
        self.writer.keep_journal()
        control.on_interrupt = self._stop_soon

    def frame_entered(self, frame: Frame) -> None:
        self.writer.enter()
        self._write_words(frame, frame.arguments)
        self._write_refs(frame, [each.number for each in frame.arguments if each.is_ref])
        if len(self.live.machine.frames) == 1 and frame.function.name != INITIALIZER:
            self.live.note_input_buffers(frame)

    def frame_left(self, frame: Frame) -> None:
        self.writer.leave()

    def run_frame(self, frame: Frame) -> None:
        steps, position, first_id = frame.steps, frame.position, self._first_ids[frame.ordinal]
        writer, events = self.writer, self._events
        while position >= 0:
            frame.position = position
            writer.step = step = writer.step + 1
            if step >= self._next_checkpoint:
                self._checkpoint()
            events.append(STEP)
            events.append(id := first_id + position)
            # An import is looked at in `import_called`, when its arguments have their names.
            if (step >= self._check_from or id in self._watched) and id not in self._import_ids:
                self._consider(Position(step))
            position = steps[position]()

    def wrote(self, frame: Frame, words: tuple[int, ...], refs: tuple[int, ...]) -> None:
        self._write_refs(frame, refs)
        if words:
            self._write_words(frame, frame.instruction.writes)

    def writing(
        self, step: Step, frame: Frame, written: Sequence[isa.Register], emptied: Sequence[int]
    ) -> Step:
        words, events = _word_cells(frame, written), self._events
        refs = indices_of(written, emptied)[1] if emptied or len(words) < len(written) else ()

        def any_writes() -> int:
            following = step()
            self._write_refs(frame, refs)
            for code, (bank, index) in words:
                events.extend((code, bank[index]))
            return following

        if refs or len(words) != 1:
            return any_writes
        ((code, (bank, index)),) = words

        def one_number() -> int:
            following = step()
            events.append(code)
            events.append(bank[index])
            return following

        return one_number

    def jumping(self, step: Step, branch: isa.Branch) -> Step:
        moves, record = _move_events(branch), self._events.extend

        def recorded() -> int:
            record(moves)
            return step()

        return recorded if moves else step

    def global_written(self, name: str, value: observer.Plain) -> None:
        if self.live.is_editing:
            return
        variable = global_of(name, self.live.machine.frames[-1].instruction.mnemonic)
        assert variable
        if variable.view == "ref":
            held = self.live.machine.objects[str(value)] if value else None
            self._events.extend((write_code(variable), self.bits_of(held)))
            if isinstance(held, Buffer):
                self.buffer_stored(held, self.live.machine.frames[-1].site)
        elif not isinstance(value, str):
            self.writer.write(variable, value)

    def import_called(self, call: observer.ImportCall) -> None:
        super().import_called(call)
        self.settle()
        if call.callee.startswith(_SLOW_IMPORTS):
            self.writer.flush()
        else:
            self.writer.save()
        frame = self.live.machine.frames[-1]
        id = self._first_ids[frame.ordinal] + frame.position
        if self.now >= self._check_from or id in self._watched:
            self._consider(Position(self.now))

    def submission_started(self, submission: int, operation: str) -> None:
        super().submission_started(submission, operation)
        if operation not in _BRIEF_OPERATIONS:
            self._publish()

    def dispatch_started(self, event: observer.Dispatched) -> None:
        super().dispatch_started(event)
        self._publish()
        if self._check_from < NEVER or self._control.until.breakpoints:
            self._consider(Position(self.now, event.index))
        self.watcher.dispatch_started(event)

    def buffer_allocated(self, event: observer.Allocated) -> None:
        super().buffer_allocated(event)
        self.watcher.buffer_allocated(event)

    def transferred(self, accesses: tuple[observer.Access, ...]) -> None:
        self.watcher.transferred(accesses)

    def dispatch_finished(self, event: observer.Dispatched, seconds: float | None) -> None:
        super().dispatch_finished(event, seconds)
        self.watcher.dispatch_finished(event, seconds)
        if self._check_from < NEVER or self._control.until.breakpoints:
            self._consider(Position(self.now, event.index, done=True))

    def watches_each_dispatch(self) -> bool:
        may_stop = self._check_from <= self.now or self._conditions.wants_dispatches_of(self.now)
        return may_stop or self.watcher is not StepRecorder.watcher

    def _checkpoint(self) -> None:
        if self.writer.step >= self._max_steps:
            self.writer.step -= 1
            raise StepLimit(self._max_steps)
        self.settle()
        self.writer.checkpoint()
        self._next_checkpoint = min(self.writer.step + CHECKPOINT_INTERVAL, self._max_steps)

    def _publish(self) -> None:
        """Native code comes next, which may take long, or be the end of this process."""
        self.settle()
        self.writer.flush()

    def _read(self, source: str, offset: int, length: int, position: Position) -> bytes:
        if position != self._position:
            raise UsageError(f"that tensor's bytes may have been reused since {position}")
        return self.live.read(source, offset, length)

    def _consider(self, position: Position) -> None:
        control = self._control
        while self._edits and Position(*self._edits[0].at).order <= position.order:
            self.live.edit(self._edits.popleft())
        self.settle()
        stop = None
        if position.dispatch is None or self._conditions.wants_dispatches_of(position.step):
            stop = self._conditions.check(self._state(position))
        if stop or control.interrupted:
            control.pause(stop or Stop("interrupted", position))
            # A change made by the user begins another future, which later edits do not fit.
            if self.live.take_user_edited():
                self._edits.clear()
            self._aim(self._state(position))

    def _state(self, position: Position) -> ProgramState:
        self._position = position
        if position.dispatch is None:
            return ProgramState(self._timeline, position, self.writer.state)
        return self._timeline.at(position)

    def _aim(self, start: ProgramState | None) -> None:
        self._conditions = StopConditions(self._control.until, self.writer.capture, start)
        self._watched = self._conditions.by_instruction
        self._check_from = 0 if self._edits else self._conditions.wants_from
        if self._control.interrupted:
            self._stop_soon()

    def _stop_soon(self) -> None:
        self._check_from = 0
        progress().is_cut_short = True

    def _write_words(self, frame: Frame, registers: Iterable[isa.Register]) -> None:
        for code, (bank, index) in _word_cells(frame, registers):
            self._events += (code, bank[index])

    def _write_refs(self, frame: Frame, numbers: Iterable[int]) -> None:
        for number in numbers:
            self._events += (number << 8 | REF, self.bits_of(frame.refs[number]))


def _word_cells(frame: Frame, registers: Iterable[isa.Register]) -> list[tuple[int, Cell]]:
    """For each that is no ref, the code of its event and where its bits are."""
    return [
        (each.number << 8 | VIEWS.index(each.view), frame.cell(each, bits=True))
        for each in registers
        if each.view != "ref"
    ]


def _move_events(branch: isa.Branch) -> list[int]:
    events: list[int] = []
    for source, target in branch.moves:
        if source.number != target.number:
            events.extend(
                (target.number << 8 | (MOVE_REF if source.is_ref else MOVE), source.number)
            )
            events.extend((source.number << 8 | REF, 0) if source.move else ())
    return events
