"""All that one engine does: import a log, or compile a program and run it."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Literal

import msgspec
from msgspec.structs import replace

from irscope.capture import records
from irscope.capture.listing import Row, list_code, without_weights
from irscope.capture.schema import CaptureWriteError
from irscope.capture.step_recorder import StepLimit
from irscope.capture.writer import CaptureWriter
from irscope.debugger.engine.checkpointing import Checkpoints
from irscope.debugger.engine.compiling import PausingCompileRecorder
from irscope.debugger.engine.control import Control, Query
from irscope.debugger.engine.iree_passes import record_notes, take_passes
from irscope.debugger.engine.logs import import_log
from irscope.debugger.engine.pausing import CallAbandoned, PausingRecorder
from irscope.debugger.engine.protocol import AddCall, Launch, Read, Restore, SaveModule, TakePasses
from irscope.debugger.engine.trial import trial_after
from irscope.debugger.source_runs import SourceRun, Wanted
from irscope.debugger.stops import Stop
from irscope.driver.applications.differences import Replay
from irscope.driver.building import CompiledProgram, Watch, build
from irscope.driver.calls import requested_call, requested_calls
from irscope.driver.devices import device_names
from irscope.driver.options import CallSpec
from irscope.driver.requests import RequestedCall
from irscope.driver.running import run
from irscope.importers.terminal_text import import_report
from irscope.inputs.files import read_source
from irscope.support.bugs import as_user_error
from irscope.support.errors import CompileError, CompileUnfinished, IrscopeError, UsageError
from irscope.targets import Target
from irscope.triage.layers.results import SourceValue
from irscope.vm import vmfb
from irscope.vm.debug_info import DebugInfo
from irscope.vm.hal import cpu
from irscope.vm.module import Module
from irscope.vm.signature import entry_points
from irscope.vm.status import Status, Trap, VersionMismatch

MAX_SOURCES = 16


class Job:
    def __init__(self, connection: Connection, launch: Launch) -> None:
        self._launch = launch
        self._writer = CaptureWriter(launch.capture)
        self.control = Control(connection, self._writer, launch.until)
        self.control.answer = self._answer
        self._stage: Literal["compile", "run"] = "compile"
        self._module: Module | None = None
        self._program: CompiledProgram | None = None
        self._calls: list[RequestedCall] = []
        self._added_calls: list[CallSpec] = []
        self._source_run = SourceRun(launch.folder, self.control.note)
        self._compile: PausingCompileRecorder | None = None
        self._recorder: PausingRecorder | None = None
        self._checkpoints: Checkpoints | None = None
        self._replay: Replay | None = None
        self._to_restore = launch.checkpoint

    def run(self) -> None:
        """Do the job, and then stay for good, so that the session can look at what is left."""
        failure = self._attempt(self._begin)
        while True:
            self.control.serve(Stop("failed" if failure else "finished", None, failure=failure))
            if self._recorder and self._calls[len(self._recorder.live.results) :] and not failure:
                failure = self._attempt(self._resume)

    def _begin(self) -> None:
        if report := self._launch.file.report:
            import_report(report, self._writer)
        if self._launch.file.kind in ("mlir", "module"):
            self._compile_and_run()
        else:
            import_log(self._launch, self._writer, self.control.note)

    def _resume(self) -> None:
        """Make the calls that were added after the run had finished."""
        assert self._recorder
        self._writer.update_program(finished=False)
        self._recorder.take_up_request()
        self._make_calls()

    def _attempt(self, work: Callable[[], None]) -> records.Failure | None:
        failure = None
        try:
            work()
        except (EOFError, ConnectionError):
            raise
        except Exception as error:
            failure = self._failure_of(error)
        try:
            return self._conclude(failure)
        except CaptureWriteError as error:
            return failure or self._failure_of(error)

    def _conclude(self, failure: records.Failure | None) -> records.Failure | None:
        if self._recorder:
            self._recorder.record_contents()
            self._recorder.record_frees()
        if failure:
            self._writer.put(failure)
            self._record_unparsed_input(failure)
            if failure.rule != CompileUnfinished.rule:
                self._writer.put_running_passes()
        self._writer.update_program(finished=failure is None or failure.stage != "engine")
        self._writer.flush()
        failure = failure or self._writer.capture.failure
        if failure and (trial := trial_after(failure, self._launch)):
            self._writer.put(trial)
            self._writer.flush()
        self._check_kernels()
        return failure

    def _check_kernels(self) -> None:
        if self._launch.options.kernels and not self._launch.is_replay:
            from irscope.triage.kernels.checking import check_kernels  # It loads the emulator.

            for check in check_kernels(self._writer.capture, lambda: self.control.interrupted):
                self._writer.put(check)
                self._writer.flush()

    def _record_unparsed_input(self, failure: records.Failure) -> None:
        """Make the input a snapshot if no pass left one, so that it can be read and searched."""
        capture = self._writer.capture
        if failure.stage == "compile" and not capture.count(records.Snapshot):
            for source in capture.sources()[:1] if self._launch.file.kind == "mlir" else ():
                self._writer.put_snapshot(records.Snapshot(1, "input", changed=True), source.text)

    def _compile_and_run(self) -> None:
        launch, writer = self._launch, self._writer
        if launch.options.calls_from and launch.file.kind == "module" and not launch.is_replay:
            self._replay = Replay(launch.options.calls_from, writer)
        is_first = not writer.capture.count(records.Instruction)
        program = self._build(is_first)
        writer.put_running_passes()
        module = program.module
        self._module, info = module, DebugInfo.of(module)
        code = list(list_code(module, info))
        if is_first:
            self._record_module(module, info, code)
        self._stage = "run"
        while self.control.until.compiler_unit == "module":
            self.control.pause(Stop("arrived", None))
        if entry_points(module) or launch.options.function:
            self._start_machine(program, info, code)
            self._start_up()
            self._make_calls()
        else:
            self.control.note("the module has no public function, so nothing is run")

    def _build(self, is_recorded: bool) -> CompiledProgram:
        launch, writer, watch = self._launch, self._writer, None
        file, options = launch.file, launch.options

        def record_target(target: Target) -> None:
            # The user's flags for IREE may choose another target than the device implies.
            is_known = options.target or not options.compiler_arguments
            writer.put(records.Source(file.name, file.text()))
            writer.update_program(target=target if is_known else None)
            writer.put_running_passes(records.RunningPass("", "parse"))
            if target.backend == "cpu":
                cpu.prepare()

        def pause_if_asked() -> None:
            if self.control.interrupted:
                self.control.pause(Stop("interrupted", None))

        if launch.module:
            file = replace(file, path=launch.module, kind="module")
            options = replace(options, linked=())  # It was saved with them.
        elif is_recorded:
            self._compile = PausingCompileRecorder(self.control)
            watch = Watch(
                on_target=record_target,
                observer=self._compile,
                iree_detail="passes" if launch.wants_every_pass else "milestones",
                iree_passes=writer,
                iree_poll=pause_if_asked,
                kernels=options.kernels,
            )
        program = build(file, options, launch.folder, self.control.note, watch)
        if program.iree_notes:
            record_notes(program.iree_notes, writer)
        return program

    def _record_module(self, module: Module, info: DebugInfo | None, code: list[list[Row]]) -> None:
        writer, rows = self._writer, [row for function in code for _, row in function]
        writer.put_many(rows)
        for name, kernel in info.kernels.items() if info else ():
            writer.put(records.Kernel(name, kernel))
        writer.put_global_names(info.globals if info else {})
        writer.put_blob("module", without_weights(module))
        if self._launch.file.kind == "module":
            paths = Counter(origin.file for row in rows for origin in row.origins[:1])
            for path, _ in paths.most_common(MAX_SOURCES):
                if text := read_source(path, Path(self._launch.file.name).parent):
                    writer.put(records.Source(path, text))

    def _start_machine(
        self, program: CompiledProgram, info: DebugInfo | None, code: list[list[Row]]
    ) -> None:
        options, writer = self._launch.options, self._writer
        self._program, self._calls = program, requested_calls(program)
        devices = program.hardware.open_devices(program.module, may_simulate=True)
        names = device_names(devices)
        writer.put_many([records.Device(name, each.target) for name, each in zip(names, devices)])
        target = writer.capture.program.target or devices[0].target
        first = self._calls[0].signature
        writer.update_program(function=first.name, signature=str(first), target=target)
        is_ours = self._launch.file.kind == "mlir" and options.compiler == "irscope"
        writer.update_program(checks=("indices",) if is_ours else ())
        find_value = self._find_value if self._launch.file.kind == "mlir" else None
        recorder = PausingRecorder(
            self.control, code, info, names, self._launch.edits, options.max_steps, find_value
        )
        machine = run(program, recorder, devices=devices, decoded=recorder.decoded).machine
        self._recorder, recorder.machine = recorder, machine
        if options.watches_tensors:
            from irscope.debugger.engine.watching import watch_values

            recorder.watcher = watch_values(machine, info, self._launch, self.control)

    def _start_up(self) -> None:
        assert self._recorder
        first = self._calls[0]
        self._recorder.live.start_up(first.signature, first.arguments([]))
        self._checkpoints = Checkpoints(self._launch.checkpoints, self._recorder, self.control.note)

    def _find_value(self, wanted: Wanted) -> SourceValue:
        """Return a value of the source, for a breakpoint's condition."""
        options = self._launch.options
        options = replace(options, calls=(*options.calls, *self._added_calls))
        return self._source_run.find(self._launch.file, self._writer.capture, options, wanted)

    def _make_calls(self) -> None:
        """Make each call that has not been made. More may be added while one is paused."""
        assert self._recorder and self._checkpoints
        live = self._recorder.live
        while len(live.results) < len(self._calls):
            if self._to_restore is not None:
                self._checkpoints.restore(self._to_restore, self._calls)
                self._to_restore = None
            elif self._launch.saves_checkpoints:
                self._checkpoints.save_if_due(self._calls)
            call = self._calls[len(live.results)]
            with suppress(CallAbandoned):
                self._call(call)
            live.let_go(self._calls)

    def _call(self, call: RequestedCall) -> None:
        assert self._recorder
        live = self._recorder.live
        try:
            live.call(call)
        except UsageError as error:
            if not self._launch.options.calls_from:
                raise
            # It is the application that gave the wrong input, and not whoever ran irscope.
            raise Trap(Status.INVALID_ARGUMENT, error.message) from error
        if self._replay:
            self._replay.judge(len(live.results), list(live.results[-1].values()))

    def _answer(self, query: Query) -> bytes | None:
        if isinstance(query, SaveModule) and self._module:
            try:
                with query.path.open("wb") as file:
                    vmfb.write(self._module, file)
            except OSError as error:
                raise IrscopeError(f"cannot write {query.path}: {error.strerror}") from error
        elif isinstance(query, TakePasses):
            self.control.interrupted = False
            take_passes(self._launch, self._writer, lambda: self.control.interrupted)
            self._check_kernels()
        elif isinstance(query, AddCall) and self._program and self._recorder:
            call = requested_call(self._program, query.call, self._calls)
            self._recorder.live.require_results(call)
            self._calls.append(call)
            self._added_calls.append(query.call)
            self._writer.update_program(options=query.options)
            self._writer.flush()
            if self._checkpoints:
                self._checkpoints.add_call(call)
        elif isinstance(query, Restore) and self._recorder and self._checkpoints:
            self._checkpoints.require_restorable(query.checkpoint)
            self._to_restore, self._recorder.abandons_call = query.checkpoint, True
        elif isinstance(query, Read) and self._recorder:
            return self._recorder.live.read(query.source, query.offset, query.length)
        elif isinstance(query, records.Edit) and self._recorder:
            self._recorder.live.edit(query, by_user=True)
        else:
            raise IrscopeError("the program is not running")
        return None

    def _failure_of(self, raised: Exception) -> records.Failure:
        error = as_user_error(raised)
        failure = records.Failure(
            "usage" if isinstance(error, UsageError) else self._stage,
            error.message,
            hint=error.hint,
            origins=(error.at,) if error.at else (),
            step=self._writer.step if self._writer.step >= 0 else None,
            dispatch=self._recorder.running_dispatch if self._recorder else None,
        )
        if error is not raised and self._compile and (name := self._compile.pass_crashed()):
            return replace(failure, rule=CompileError.rule, pass_name=name)
        if isinstance(error, CaptureWriteError) or error is not raised:
            return replace(failure, stage="engine")
        if isinstance(error, CompileError):
            evidence = {"fitting_tile": error.fitting_tile} if error.fitting_tile else {}
            return replace(failure, rule=error.rule, pass_name=error.pass_name, evidence=evidence)
        if isinstance(error, VersionMismatch):
            return replace(failure, rule=error.rule)
        if isinstance(error, StepLimit):
            return replace(failure, evidence={"is_step_limit": True})
        if not isinstance(error, Trap):
            return failure
        if not self._recorder:
            return replace(failure, rule=error.rule)
        if error.rule == "allocation-over-limit":
            with suppress(CaptureWriteError):
                self._recorder.allocation_refused(error)
        sites = [error.cause, *error.backtrace]
        origins = next(filter(None, map(self._recorder.origins.get, sites)), ())
        return replace(
            failure,
            rule=error.rule,
            origins=origins if error.at in (None, *origins[:1]) else failure.origins,
            status=error.status.name,
            asked_at=self._recorder.step_of(error.cause),
            evidence=msgspec.to_builtins(error.evidence, enc_hook=str),
        )
