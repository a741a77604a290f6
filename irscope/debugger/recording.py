"""A capture and the engine that is writing it."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path

from msgspec.structs import replace

from irscope.capture import leftovers, recovery
from irscope.capture.lock import locked
from irscope.capture.reader import Capture
from irscope.capture.records import Dispatch, Edit, Failure, Program, RunningPass
from irscope.capture.writer import CaptureWriter
from irscope.debugger.engine.control import Query
from irscope.debugger.engine.iree_passes import take_passes
from irscope.debugger.engine.process import serve
from irscope.debugger.engine.protocol import AddCall, Launch, Read, Restore, SaveModule, TakePasses
from irscope.debugger.stop_conditions import RunUntil
from irscope.debugger.stops import Position, Stop
from irscope.driver.applications.programs import as_module
from irscope.driver.deaths import ProcessDied
from irscope.driver.iree_runtime import runtime_for
from irscope.driver.isolation import Child
from irscope.driver.options import Options, ignore
from irscope.driver.saving import Saver, replacing
from irscope.inputs.files import InputFile
from irscope.support.errors import CompileUnfinished, IrscopeError, UsageError
from irscope.support.text import parse_size

_serial = count()


class Recording:
    """A saved capture is a recording that has ended, and has no engine."""

    def __init__(
        self,
        file: InputFile,
        options: Options,
        folder: Path,
        note: Callable[[str], None],
        output: Path | None = None,
    ) -> None:
        self.file, self.options, self.folder = file, options, folder
        self.engine: Child | None = None
        self._ready: Child | None = None
        """A process that has been started for the engine, and has no job yet."""
        self.was_ended_by_force = False
        self.is_unattended = False
        """Nobody will go on after an interrupt, so a compile need not be kept alive for it."""
        self.stop: Stop | None = None
        """Where the engine is; None until it has been launched."""
        self.module: Path | None = None
        self.edits: tuple[Edit, ...] = ()
        self.checkpoints = folder / f"{next(_serial)}.checkpoints"
        self._is_replay, self._saves_checkpoints = False, True
        self._first_checkpoint: int | None = None
        self.wants_every_pass = output is not None
        """Of IREE's, from the start. Otherwise a large program has its milestones until asked."""
        self._note = self._warn = note
        if file.kind == "capture":
            if output:
                raise UsageError(f"{file.name} is a capture already", hint="copy the file")
            self.capture = Capture.open(file.path)
            self.capture.opened_as = file.given or file.name
            self.capture.memory_limit = parse_size(options.memory) if options.memory else None
            self.stop = _end_of(self.capture, self.capture.failure)
            return
        path = output or folder / f"{next(_serial)}.irscope"
        compiler = options.compiler if file.kind == "mlir" else None
        program = Program(file.name, file.kind, compiler=compiler, options=options.arguments())
        program = replace(program, flag_files=tuple(map(str, options.also_read)))
        _create(path, replace(program, iree_runtime=runtime_for(file, options), operand=file.given))
        self.capture = Capture.open(path, live=True)

    def start_engine(self) -> None:
        """Start the engine's process early, if one will be needed. It waits for `advance`."""
        if self.stop is None and not (self.engine or self._ready):
            self._ready = Child(serve, self.folder, self._note)

    def advance(self, until: RunUntil) -> Stop:
        if self.stop and self.stop.is_final:
            return self.stop
        try:
            self.stop = self.engine.ask(until) if self.engine else self._launch(until)
        except ProcessDied as death:
            self.stop = self._record_death(death)
        assert self.stop
        if self.stop.is_final:
            self.stop = _end_of(self.capture, self.stop.failure)
        return self.stop

    def is_paused_at(self, position: Position) -> bool:
        alive = self.engine is not None and self.engine.is_waiting
        return alive and self.stop is not None and self.stop.position == position

    def read(self, source: str, offset: int, length: int) -> bytes | None:
        """Return None for an input or a result of an old call, if the engine has let it go."""
        return self._ask(Read(source, offset, length))

    def edit(self, edit: Edit) -> None:
        self._ask(edit)
        self.edits += (edit,)

    def add_call(self, options: Options) -> None:
        """Have the engine make one more call, which is the last of `options`."""
        self._ask(AddCall(options.calls[-1], options.arguments()))
        self.options = options
        if self.stop and self.stop.reason == "finished":
            self.stop = Stop("arrived", self.stop.position)

    def take_passes(self, is_interrupted: Callable[[], bool]) -> None:
        """Replace the milestones of IREE's compile with every pass."""
        if self.engine:
            self._ask(TakePasses())
        else:
            with self._writing() as writer:
                take_passes(self._launch_of(RunUntil()), writer, is_interrupted)

    def save_module(self) -> Path | None:
        """Return a file of the module, so that another engine need not compile, if there is one."""
        if self.module is None and self.file.kind == "mlir" and self.stop and self.stop.position:
            path = self.folder / f"{next(_serial)}.vmfb"
            with suppress(IrscopeError):
                self._ask(SaveModule(path))
                self.module = path
        return self.module

    def rewind(self, edits: tuple[Edit, ...]) -> None:
        """Forget the run but keep the compile, so that `advance` runs again from the start."""
        self.save_module()
        self._close_engine()
        with self._writing() as writer:
            writer.forget_run()
        self.checkpoints.unlink(missing_ok=True)
        self.stop, self.edits, self.was_ended_by_force = None, edits, False

    def replay(self, checkpoint: int | None = None) -> "Recording":
        """Return another recording of the same run, edits included, not yet begun.

        With a checkpoint, it goes from start-up straight to the call after that.
        """
        file, options = self.file, self.options
        if file.kind == "capture":
            devices = tuple(self.capture.program.given("--device"))
            file, options = as_module(file, Options(devices=devices), self.folder, ignore)
            options = replace(options, source=None)
        replay = Recording(file, options, self.folder, self._warn)
        replay._note = ignore  # They would all be repeats.
        replay.module, replay.edits = self.save_module(), self.edits
        replay.checkpoints, replay._first_checkpoint = self.checkpoints, checkpoint
        # A saved capture has no checkpoints, so its replays save them as they first pass each.
        replay._is_replay, replay._saves_checkpoints = True, self.file.kind == "capture"
        return replay

    def restore(self, checkpoint: int) -> bool:
        """Have a paused replay go on from a checkpoint, and return whether it can."""
        if self.stop is None or self.stop.is_final:
            return False
        try:
            self._ask(Restore(checkpoint))
        except IrscopeError:
            return False
        self.stop = Stop("arrived", None)
        return True

    def save_as(self, path: Path, saver: Saver) -> None:
        """Save a copy of the capture as it is now, which depends on no other file."""
        for each in files_of_capture(path):
            saver.check(each)
        with saver.replacing(path) as draft:
            self.capture.copy_to(draft)
            writer = CaptureWriter(draft)
            writer.embed_snapshots()
            writer.close()
            _remove_log(path)

    def close(self) -> None:
        self._close_engine()
        self.capture.close()
        # A temporary capture is about to be deleted, so it need not be written out to the disk.
        if self.file.kind != "capture" and self.capture.path.parent != self.folder:
            leftovers.make_whole(self.capture.path)

    def discard(self) -> None:
        """Free the engine and the disk, leaving the capture open for whoever still reads it."""
        self._close_engine()
        if not self._is_replay:
            self.checkpoints.unlink(missing_ok=True)
        if self.capture.path.parent == self.folder and self.file.kind != "capture":
            for path in self.folder.glob(f"{self.capture.path.name}*"):
                path.unlink()

    def _launch(self, until: RunUntil) -> Stop:
        self.engine = self._ready or Child(serve, self.folder, self._note)
        self._ready = None
        self.engine.warn = self._warn
        self.engine.may_kill = lambda: self.is_unattended and self.capture.count(RunningPass) > 0
        stop: Stop = self.engine.ask(self._launch_of(until))
        return stop

    def _launch_of(self, until: RunUntil) -> Launch:
        return Launch(
            *(self.file, self.options, self.capture.path, self.folder, until, self.checkpoints),
            module=self.module,
            edits=self.edits,
            is_replay=self._is_replay,
            saves_checkpoints=self._saves_checkpoints,
            checkpoint=self._first_checkpoint,
            wants_every_pass=self.wants_every_pass,
        )

    def _ask(self, request: Query) -> bytes | None:
        if self.engine is None:
            raise UsageError("the program is not running")
        try:
            reply: bytes | None = self.engine.ask(request)
        except ProcessDied as death:
            raise IrscopeError(f"the engine {death.message}", hint=death.hint) from death
        return reply

    @contextmanager
    def _writing(self) -> Iterator[CaptureWriter]:
        """Yield a writer of the capture, which only a recording with no engine may have."""
        writer = CaptureWriter(self.capture.path)
        with writer.capture:
            yield writer
            writer.flush()

    def _close_engine(self) -> None:
        if child := self.engine or self._ready:
            child.close()
        self.engine = self._ready = None

    def _record_death(self, death: ProcessDied) -> Stop:
        self._close_engine()
        self.was_ended_by_force = death.was_interrupted
        with suppress(IrscopeError), self._writing() as writer:
            recovery.recover(writer, death.marks)
        steps = self.capture.step_count
        failure = Failure("engine", f"the engine {death.message}", hint=death.hint)
        failure = replace(failure, step=steps - 1 if steps else None)
        for dispatch in self.capture.select(Dispatch, "WHERE NOT finished LIMIT 1"):
            message = f"dispatch {dispatch.index}, {dispatch.name}, was running when the engine"
            failure = replace(failure, dispatch=dispatch.index, origins=dispatch.origins)
            failure = replace(failure, message=f"{message} {death.message}")
        if self.capture.count(RunningPass):
            failure = replace(failure, rule=CompileUnfinished.rule)
        if death.crashed and steps:
            hint = "a kernel may have gone outside its buffers: see `info args` at the dispatch"
            failure = replace(failure, stage="run", rule="kernel-fault", hint=death.hint or hint)
        with suppress(IrscopeError), self._writing() as writer:
            writer.put(failure)
        return Stop("failed", None, failure=failure)


def _end_of(capture: Capture, failure: Failure | None) -> Stop:
    steps = capture.step_count
    if failure is None and not capture.program.finished:
        failure = Failure("engine", "the recording was cut short here")
    if failure is None:
        return Stop("finished", Position(steps) if steps else None)
    return Stop("failed", Position(steps - 1, failure.dispatch) if steps else None, failure=failure)


def files_of_capture(path: Path) -> list[Path]:
    """Return the path, then those of the logs that lie beside a capture while it is written."""
    final = os.path.realpath(path)
    return [path, *(Path(final + suffix) for suffix in leftovers.SUFFIXES)]


def require_writable(path: Path, saver: Saver) -> None:
    if str(path) == "-" or (path.exists() and not path.is_file()):
        raise UsageError(f"a capture must go to a regular file, and {path} is not one")
    for each in files_of_capture(path):
        saver.check(each)


@contextmanager
def claimed(path: Path) -> Iterator[None]:
    """Keep other recordings from the path, and put back what was there if the usage is wrong.

    A capture is written in place, to survive a kill, but a typo must not cost the old one.
    """
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(path))
            old = stack.enter_context(path.open("rb")) if path.exists() else None
        except OSError as error:
            raise UsageError(f"cannot write {path}: {error.strerror}") from error
        try:
            yield
        except UsageError:
            if old is None:
                path.unlink(missing_ok=True)
            else:
                with replacing(path) as draft, draft.open("wb") as restored:
                    shutil.copyfileobj(old, restored)
            raise


def _remove_log(path: Path) -> None:
    """Remove a killed recording's logs, which would be read as part of the next capture there."""
    for log in files_of_capture(path)[1:]:
        log.unlink(missing_ok=True)


def _create(path: Path, program: Program) -> None:
    """Make a new capture. What was at `path` stays there until one that opens can replace it."""
    try:
        scratch = Path(tempfile.mkdtemp(prefix=".irscope-", dir=path.parent))
        try:
            writer = CaptureWriter.create(scratch / "new", program)
            writer.capture.close()
            _remove_log(path)
            os.replace(writer.path, path)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from error
