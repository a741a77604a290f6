"""A file being debugged: the one object that the TUI, the console and the Python API drive."""

import os
import signal
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from msgspec.structs import replace

from irscope.capture.reader import Capture
from irscope.capture.records import Dispatch, Edit, Failure
from irscope.debugger import replay
from irscope.debugger.breakpoints import Breakpoint, Breakpoints, split_condition
from irscope.debugger.engine.iree_passes import lacks_passes
from irscope.debugger.expressions.evaluate import evaluate, region_of
from irscope.debugger.expressions.syntax import parse
from irscope.debugger.memory import Memory
from irscope.debugger.program_state import ProgramState, Timeline
from irscope.debugger.recording import Recording
from irscope.debugger.source_runs import SourceRun, Wanted
from irscope.debugger.stop_conditions import RunUntil, StopConditions
from irscope.debugger.stops import Hit, Position, Stop
from irscope.driver.applications.programs import as_module, files_of_application
from irscope.driver.isolation import Child, Result, Task
from irscope.driver.options import CallSpec, Options
from irscope.driver.saving import Saver
from irscope.inputs.files import KIND_NAMES, InputFile, open_input
from irscope.support.errors import INTERRUPTED, UsageError
from irscope.triage.layers.results import SourceValue

if TYPE_CHECKING:
    from irscope.debugger.kernels.session import KernelSession


class Status(StrEnum):
    NEW = "new"
    COMPILING = "compiling"
    RUNNING = "running"
    STOPPED = "stopped"
    FINISHED = "finished"
    FAILED = "failed"


class Contents(NamedTuple):
    array: np.ndarray[Any, Any]
    rerun_to: Position | None
    """How far the program was run again to get them, if the engine is elsewhere."""
    notes: list[str]


class Session:
    """A cursor over a recording, which grows when the cursor is moved past its end.

    Moving blocks until there is a stop. Meanwhile other threads may read and `interrupt`.
    """

    def __init__(
        self,
        file: str | os.PathLike[str] | InputFile,
        options: Options | None = None,
        *,
        output: Path | None = None,
    ) -> None:
        """Nothing is compiled or run yet. `output` is where to keep the capture."""
        self.breakpoints = Breakpoints()
        self.on_note: Callable[[str], None] = lambda text: None
        self.on_hit: Callable[[Breakpoint, Hit], bool] = lambda point, hit: True
        """Called at each hit, with the cursor on it. If it gives False, the program goes on."""
        self.while_moving: Callable[[], AbstractContextManager[object]] = nullcontext
        self.stop: Stop | None = None
        self.kernel: KernelSession | None = None
        """The kernel that has been entered. Any move of the program itself leaves it."""
        self.frame = 0
        self.generation = 0
        """Rises when the capture's rows are replaced, and not merely added to."""
        self._name = file.name if isinstance(file, InputFile) else os.fspath(file)
        options = options or Options()
        self.saver = Saver.of(self._name, options)
        self._moving = self._wants_every_pass = False
        self._task: Child | None = None
        self._state: tuple[Stop | None, tuple[int, int], ProgramState] | None = None
        """The last one asked for, since making it replays steps."""
        self._unsaid: list[str] = []
        self._checked = 0
        """The last breakpoint that has been held against the code."""
        self._lock = threading.RLock()
        self._interrupt = threading.Event()
        self._scratch = tempfile.TemporaryDirectory(prefix="irscope-", ignore_cleanup_errors=True)
        self._source_run = SourceRun(Path(self._scratch.name), self._note)
        try:
            for spec in options.breaks:
                self.breakpoints.add(spec)
            self._open(file if isinstance(file, InputFile) else None, options, output)
        except BaseException:
            self._scratch.cleanup()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def save(self, path: Path) -> None:
        """Save all that has been recorded as a capture."""
        if not self.source_changed():
            self.take_every_pass()
        self.recording.save_as(path, self.saver)

    def take_every_pass(self) -> None:
        """Have the capture hold all of IREE's passes from now on, which may take a compile."""
        with self._lock:
            self._wants_every_pass = self.recording.wants_every_pass = True
            if not (self.is_live and lacks_passes(self.capture)):
                return
            if self.source_changed():
                raise UsageError(f"{self._name} has changed since it was compiled", hint="`run`")
            self.on_note("compiling again, to see each of IREE's passes")
            with self.motion():
                self.recording.take_passes(self._interrupt.is_set)

    def close(self) -> None:
        self._source_run.close()
        self.memory.close()
        self.recording.close()
        self._scratch.cleanup()

    @property
    def capture(self) -> Capture:
        return self.recording.capture

    @property
    def options(self) -> Options:
        return self.recording.options

    @property
    def is_live(self) -> bool:
        """Whether the file is a program that can be run, and not a log or a saved capture."""
        return self.recording.file.kind in ("mlir", "module")

    @property
    def is_saved_application(self) -> bool:
        return not self.is_live and self.capture.application is not None

    @property
    def can_run_again(self) -> bool:
        return self.is_live or self.is_saved_application

    @property
    def status(self) -> Status:
        if self._moving:
            return Status.RUNNING if self.capture.step_count else Status.COMPILING
        if self.stop is None:
            return Status.NEW
        return Status(self.stop.reason) if self.stop.is_final else Status.STOPPED

    @property
    def failure(self) -> Failure | None:
        """How the recording ends, wherever the cursor is."""
        return self.recording.stop.failure if self.recording.stop else None

    @property
    def exit_status(self) -> int:
        if self.failure is None or self.recording.file.kind == "capture":
            return 0
        if self.recording.was_ended_by_force:
            return INTERRUPTED
        if self.failure.stage == "usage":
            return 2
        return 1 if self.is_live else 0

    @property
    def position(self) -> Position:
        return self.stop.position if self.stop and self.stop.position else Position(0)

    @property
    def cursor(self) -> int:
        return self.position.step

    @property
    def last_step(self) -> int:
        """The furthest that the cursor can go without running anything."""
        edge = self.recording.stop
        if edge and edge.position and not self._moving:
            return edge.position.step
        return max(self.capture.step_count - 1, 0)

    @property
    def timeline(self) -> Timeline:
        is_source = self.recording.file.kind == "mlir"
        return Timeline(self.capture, self._read, self._find_value if is_source else None)

    def state(self) -> ProgramState:
        if self.stop is None:
            self.start()
        stop, where = self.stop, (self.generation, self.frame)
        if (kept := self._state) is None or kept[0] is not stop or kept[1] != where:
            kept = self._state = stop, where, self.timeline.at(self.position, self.frame)
        return kept[2]

    def scoped_state(self) -> ProgramState:
        """Return the state for an expression of the user's, with the names of any kernel."""
        return replace(self.state(), notes=[], scope=self.kernel.run if self.kernel else None)

    @property
    def mover(self) -> "Session | KernelSession":
        """What `step`, `next` and `resume` move, and their reverses."""
        return self.kernel or self

    def add_breakpoint(self, spec: str, **kind: bool) -> Breakpoint:
        """Add a breakpoint. In a kernel, its ops come first, and a number is a line of its IR."""
        if self.kernel and split_condition(spec)[0].isdecimal():
            spec = f"ir:{spec.lstrip()}"
        point = self.breakpoints.add(spec, **kind)
        if self.kernel and self.kernel.covers(point):
            point.kernel = self.kernel.name
        elif point.kind == "ir":
            self.breakpoints.delete(point.number)
            reason = "no op begins on that line" if self.kernel else "no kernel has been entered"
            raise UsageError(f"cannot break on '{point.place}': {reason}")
        return point

    def start(self) -> Stop:
        """Compile and go to the first step, which runs no native code; or to a saved failure."""
        if self.is_live:
            on_passes = tuple(point for point in self.breakpoints.enabled() if point.kind == "pass")
            return self._forwards(RunUntil(on_passes, until=Position(0)))
        end = self._forwards(RunUntil())
        return end if end.failure or not end.position else self.goto(0)

    def run_to_end(self) -> Stop:
        """Run to the end, passing over breakpoints."""
        return self._forwards(RunUntil())

    def compile(self) -> Stop:
        """Compile and no more: no device is opened to run on, and no input is read."""
        return self._forwards(RunUntil(compiler_unit="module"))

    def run(self, until: int | None = None) -> Stop:
        """Run from the beginning to a breakpoint. Edits are made again as their steps come."""
        with self._lock:
            edge = self.recording.stop
            on_passes = any(point.kind == "pass" for point in self.breakpoints.enabled())
            if edge and self.source_changed():
                self.on_note(f"{self._name} has changed, so it is read again")
                self.recompile()
            elif self.is_live and edge and (edge.pass_stop or on_passes):
                self.recompile()
            elif self.is_live and edge and edge.position not in (None, Position(0)):
                self._rewind(self.recording.edits)
            self.stop = None
            for point in self.breakpoints:
                point.hits = 0
            return self.resume(until)

    def resume(self, until: int | None = None) -> Stop:
        """Go on to a breakpoint, the end or the step `until`."""
        position = None if until is None else Position(until)
        return self._forwards(RunUntil(self.breakpoints.enabled(), position))

    def step(self, count: int = 1) -> Stop:
        """Step, entering calls. In the compiler, a step is one rewrite."""
        if self.stop is None:
            return self.start()
        until = Position(self.cursor + count if self.stop.position else 0)
        return self._forwards(RunUntil(self.breakpoints.enabled(), until, compiler_unit="rewrite"))

    def next(self) -> Stop:
        """Step over calls. In the compiler, go to the next pass."""
        return self._forwards(self._to_depth(0)) if self.stop else self.start()

    def finish(self) -> Stop:
        """Run until the selected frame returns, or at a dispatch, until just after it.

        It leaves a kernel, whose launch the program's own device then runs.
        """
        if self.kernel and (self.position.dispatch is None or self.position.done):
            return self._leave_kernel()
        if self.position.dispatch is not None and not self.position.done:
            return self._forwards(RunUntil(until=replace(self.position, done=True)))
        return self._forwards(self._to_depth(1))

    def reverse_step(self, count: int = 1) -> Stop:
        step = self.cursor - count
        if self.position.dispatch is not None:
            step += 1  # The first step back leads to the start of the dispatch's own step.
        return self.goto(step) if step >= 0 else self._backwards(RunUntil())

    def reverse_next(self) -> Stop:
        return self._backwards(self._to_depth(0))

    def reverse_finish(self) -> Stop:
        return self._leave_kernel() if self.kernel else self._backwards(self._to_depth(1))

    def reverse_continue(self) -> Stop:
        return self._backwards(RunUntil(self.breakpoints.enabled()))

    def goto(self, where: int | Position) -> Stop:
        """Go to a position, passing over breakpoints, and running on if it is not yet recorded."""
        target = where if isinstance(where, Position) else Position(where)
        if target.step < 0:
            raise UsageError("steps count from 0")
        return self._forwards(RunUntil(until=target), from_start=True)

    def goto_dispatch(self, index: int, *, done: bool = False) -> Stop:
        with self._lock:
            if (dispatch := self.capture.get(Dispatch, index)) is None:
                self._forwards(RunUntil((Breakpoint(0, "", "dispatch", str(index)),)))
                if (dispatch := self.capture.get(Dispatch, index)) is None:
                    raise UsageError(f"the run ended before dispatch {index}")
            return self.goto(Position(dispatch.ran_at, index, done))

    def goto_call(self, number: int) -> Stop:
        """Go to the first step of a call, passing over breakpoints."""
        with self._lock:
            if number > 0 and self.capture.function_call(number) is None:
                self._forwards(RunUntil((Breakpoint(0, "", "call", str(number)),)))
            if (call := self.capture.function_call(number)) is None:
                raise UsageError(f"there is no call {number}", hint="see `info calls`")
            return self.goto(call.first_step)

    def call(self, spec: CallSpec) -> Stop:
        """Add a call after the others, on the same machine, and go on to a breakpoint or the end.

        It is the first call if the options name none, and nothing has been called yet.
        """
        with self._lock:
            self.require_live("call")
            options, calls = self.options, self.capture.function_calls()
            if self.failure and self.exit_status != UsageError.exit_status:
                raise UsageError("the run has failed, so no call can follow", hint="see `check`")
            if not (options.function or options.names_calls):
                if not calls:
                    self.recompile(replace(options, calls=(spec,)))
                    return self.resume()
                options = replace(options, function=calls[0].function)
            if self.stop is None or self.stop.position is None:
                self.goto(0)
            self.recording.add_call(replace(options, calls=(*options.calls, spec)))
            self.memory.close()
            return self.resume()

    def interrupt(self) -> None:
        self._interrupt.set()
        self.memory.interrupt()
        self._source_run.interrupt()
        engine = None if self.kernel else self.recording.engine
        if self._moving and (child := self._task or engine):
            child.interrupt()

    def wait_for(self, task: Task[Result]) -> Result:
        """Return the result of other work, such as a comparison, which `interrupt` stops too."""
        self._task = task
        try:
            with self.motion():
                return task.result()
        finally:
            self._task = None

    @property
    def waits_for_task(self) -> bool:
        return self._task is not None

    @property
    def is_interrupted(self) -> bool:
        return self._interrupt.is_set()

    def check_breakpoints(self) -> None:
        """Warn once of each that matches nothing, as soon as there is code to match."""
        if self.stop and self.stop.position:
            for point in self.breakpoints:
                is_new = point.number > self._checked
                if is_new and point.kind == "pass" and not self.source_changed():
                    self.take_every_pass()
                if is_new and (complaint := point.complaint(self.capture)):
                    self.on_note(complaint)
                self._checked = max(self._checked, point.number)

    def read_tensor(self, expression: str, at: Position | None = None) -> Contents:
        with self._lock:
            state = self.timeline.at(at) if at else self.scoped_state()
            self.memory.rerun_to = None
            array = region_of(evaluate(parse(expression), state), state).load(state.read)
            return Contents(array, self.memory.rerun_to, state.notes)

    def apply(self, edit: Edit) -> None:
        """Change the program at the cursor. What was recorded after it no longer holds."""
        with self._lock:
            self.require_live("set")
            position = self.position
            if self.stop is None or self.stop.is_final or not self.stop.position:
                raise UsageError("the program is not running", hint="go to a step first")
            if not self.recording.is_paused_at(position):
                kept = [e for e in self.recording.edits if Position(*e.at).order <= position.order]
                self._rewind(tuple(kept))
                self.goto(position)
            self.memory.close()
            index = len(self.recording.edits)
            self.recording.edit(replace(edit, index=index, at=position.as_stored))
            self.generation += 1

    def forget_edits(self) -> None:
        with self._lock:
            self.require_live("unset")
            self._rewind(())

    def source_changed(self) -> bool:
        return self.is_live and self._stamp != self._source_stamp()

    def recompile(self, options: Options | None = None) -> None:
        """Begin again from the file as it is now. Breakpoints stay; edits, tied to steps, go."""
        with self._lock:
            self.require_live("recompiling")
            self.reopen(options or self.options)

    def reopen(self, options: Options) -> None:
        """Begin again with other options, also if the file is a log."""
        with self._lock:
            self._reopen(None if Path(self._name).is_file() else self.recording.file, options)

    def replay_application(self, options: Options | None = None) -> None:
        """Begin again with the calls of a saved application, as a program that can be changed."""
        with self._lock:
            file = self.recording.file
            if not self.is_saved_application:
                raise UsageError(f"{file.name} is no saved capture of an application")
            self._reopen(file, replace(options or self.options, calls_from=file.path))

    def load(self, name: str, options: Options) -> None:
        """Begin again with another file. If it cannot be opened, nothing changes."""
        with self._lock:
            file = open_input(name, Path(self._scratch.name), options)
            self._reopen(file, options)
            self._name = name
            self._stamp = self._source_stamp()
            self.saver.inputs += Saver.of(name, options).inputs
            for spec in options.breaks:
                self.breakpoints.add(spec)

    def require_live(self, action: str) -> None:
        if not self.is_live:
            file = self.recording.file
            raise UsageError(
                f"{action} needs a program, and {file.name} is {KIND_NAMES[file.kind]}",
                hint="`replay` makes its calls again" if self.is_saved_application else None,
            )

    def _reopen(self, file: InputFile | None, options: Options) -> None:
        old, memory = self.recording, self.memory
        self._open(file, options, None)
        memory.close()
        old.discard()
        self.stop = self.kernel = None
        self.generation += 1

    def _open(self, file: InputFile | None, options: Options, output: Path | None) -> None:
        folder = Path(self._scratch.name)
        self._stamp = self._source_stamp()
        file = file or open_input(self._name, folder, options)
        notes: list[str] = []
        self.saver.inputs += files_of_application(file)
        if file.kind == "capture" and options.calls_from:
            file, options = as_module(file, options, folder, notes.append)
        self.recording: Recording = Recording(file, options, folder, self._note, output)
        self.recording.wants_every_pass |= self._wants_every_pass
        self.memory: Memory = Memory(self.recording)
        self._unsaid = [*notes, *options.ignored_for(file)]
        self._checked = 0

    def _note(self, text: str) -> None:
        self.on_note(text)

    def _source_stamp(self) -> tuple[int, int] | None:
        try:
            status = Path(self._name).stat()
        except OSError:
            return None
        return status.st_mtime_ns, status.st_size

    def _read(self, source: str, offset: int, length: int, position: Position) -> bytes:
        with self._lock:
            return self.memory.read(source, offset, length, position)

    def _find_value(self, wanted: Wanted) -> SourceValue:
        return self._source_run.find(self.recording.file, self.capture, self.options, wanted)

    def _rewind(self, edits: tuple[Edit, ...]) -> None:
        self.memory.close()
        self.stop = self.kernel = None
        self.recording.rewind(edits)
        self.generation += 1

    def _leave_kernel(self) -> Stop:
        self.kernel = None
        return Stop("arrived", self.stop.position if self.stop else None)

    def _to_depth(self, frames_up: int) -> RunUntil:
        frames = self.state().vm.frames
        depth = len(frames) - self.frame - frames_up if frames else 1
        return RunUntil(self.breakpoints.enabled(), depth=depth, compiler_unit="pass")

    def _forwards(self, until: RunUntil, *, from_start: bool = False) -> Stop:
        def next_stop(until: RunUntil) -> Stop:
            edge = self.recording.stop if self.is_live else self.recording.advance(RunUntil())
            start = None if from_start or self.stop is None else self.stop.position
            if edge and edge.position:
                found = replay.search_forwards(
                    self.timeline, until, start, edge.position, self._interrupt
                )
                if found and not (edge.is_final and found == Stop("arrived", edge.position)):
                    return found
            return self.recording.advance(until)

        return self._move(until, next_stop)

    def _backwards(self, until: RunUntil) -> Stop:
        def next_stop(until: RunUntil) -> Stop:
            return replay.search_backwards(self.timeline, until, self.position, self._interrupt)

        if self.stop is None or self.stop.position is None:
            raise UsageError("the program has not begun to run, so there is no way back")
        return self._move(until, next_stop)

    def _move(self, until: RunUntil, next_stop: Callable[[RunUntil], Stop]) -> Stop:
        self.kernel = None
        with self._lock, self.motion():
            while self._unsaid:
                self.on_note(self._unsaid.pop(0))
            while True:
                self.stop, self.frame = self._with_call(next_stop(until)), 0
                stop = self._count_hits(self.stop, until)
                if stop.reason == "breakpoint" and not stop.hits:
                    if self._has_arrived(until, stop):
                        stop = replace(stop, reason="arrived")
                    elif self._interrupt.is_set():
                        stop = replace(stop, reason="interrupted")
                    else:
                        continue
                self.stop = stop
                self.check_breakpoints()
                return stop

    def _with_call(self, stop: Stop) -> Stop:
        if stop.position is None:
            return stop
        call = self.capture.call_number(stop.position.step)
        return replace(stop, position=replace(stop.position, call=call))

    def _has_arrived(self, until: RunUntil, stop: Stop) -> bool:
        if stop.position is None:
            return until.compiler_unit is not None
        if until.until is None and until.depth is None:
            return False
        return StopConditions(replace(until, breakpoints=()), self.capture, None).has_arrived(
            self.state()
        )

    def _count_hits(self, stop: Stop, until: RunUntil) -> Stop:
        """Count the stop's hits, and return it with only those that are to stop the program."""
        hits = stop.hits
        points = {point.number: point for point in until.breakpoints}
        if stop.failure and (on_failure := [p for p in until.breakpoints if p.kind == "failure"]):
            hits = StopConditions.hits(self.state(), ((point, "") for point in on_failure))
        count = self.breakpoints.count_hit
        kept = [hit for hit in hits if count(points[hit.breakpoint], hit, self.on_hit)]
        return replace(stop, hits=tuple(kept))

    @contextmanager
    def motion(self) -> Iterator[None]:
        """While the program moves, Ctrl-C stops the program and not this process."""
        was_moving, self._moving = self._moving, True
        self._interrupt.clear()
        handles_signals = threading.current_thread() is threading.main_thread()
        if handles_signals:
            handler = signal.signal(signal.SIGINT, lambda *_: self.interrupt())
        try:
            with self.while_moving():
                yield
        finally:
            self._moving = was_moving
            if handles_signals:
                signal.signal(signal.SIGINT, handler)
