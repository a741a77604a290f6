"""Watching `iree-compile`: each dump enters a capture as it appears."""

import re
import shutil
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from msgspec.structs import replace

from irscope.capture.records import Program, RunningPass, Snapshot
from irscope.capture.writer import CaptureWriter
from irscope.driver.iree_compiler.caching import IreeBuild, Notes
from irscope.driver.iree_compiler.command import (
    OLD_DUMP_FLAGS,
    PHASES_FLAG,
    dump_flags,
    milestone_flags,
)
from irscope.driver.iree_compiler.compiling import (
    ended_from_outside,
    raise_first_error,
    run_compiler,
    unexplained,
)
from irscope.driver.iree_compiler.history import History
from irscope.driver.iree_compiler.layouts import packing_of
from irscope.driver.iree_compiler.origins import Tagger, read_listing
from irscope.importers.formats.diagnostics import read_messages
from irscope.importers.formats.mlir_dumps import tree_files
from irscope.importers.formats.pipelines import KERNEL_PASSES, NARROWING_PASSES, PLACES_GLOBALS
from irscope.importers.pass_log import PassLog
from irscope.inputs.files import InputFile
from irscope.support.errors import CompileError, UsageError
from irscope.support.mapping import map_file
from irscope.targets import Target
from irscope.vm import vmfb
from irscope.vm.debug_info import encode

MAX_SILENT_SECONDS = 20
"""If no dispatch gets on for so long, the compile is begun again, to see in which pass that is."""
_NO_MODULE = ("compile-to=", "compile-mode=hal-executable", "output-format=vm-c")
_HOST_FUNCTION = re.compile(r"^  util\.(?:func|initializer) .*\{\n(?:  [ ^].*\n)*+  \}.*\n", re.M)
_SOMEWHERE = RunningPass("", None)


class NeedsEveryPass(Exception):
    """The milestones cannot be had, or cannot explain how the compile went."""


class WatchedCompile:
    def __init__(
        self,
        command: Sequence[str],
        file: InputFile,
        target: Target,
        folder: Path,
        on_poll: Callable[[], None],
    ) -> None:
        self._command, self._file, self._target = command, file, target
        self._folder, self._on_poll = folder, on_poll
        self._tagger, self._source = Tagger(file), file.path
        if self._tagger.needs_copy:
            self._source = Path(tempfile.mkdtemp(dir=folder)) / "tagged.mlir"
            self._tagger.write_copy(self._source)

    def milestones(self, shown: CaptureWriter | None) -> IreeBuild:
        """Return the build with its milestones. Meanwhile `shown` gets only where the compile is.

        A rule would take two milestones for neighbours, and blame one for all the passes between.
        """
        work = Path(tempfile.mkdtemp(dir=self._folder))
        with closing(self._scratch_capture(work)) as writer:
            log = self._begin(writer, NARROWING_PASSES)
            dumps, phases = _Dumps(work / "passes", log), self._phases(work)

            def poll() -> None:
                dumps.take(settled_only=True)
                running = [row for row in log.running.rows() if not row.has_finished]
                if shown:
                    shown.put_running_passes(*running or [_after_latest(phases)])
                    is_translating = any(row.name == KERNEL_PASSES[0] for row in running)
                    if is_translating and dumps.silent_seconds > MAX_SILENT_SECONDS:
                        raise NeedsEveryPass
                self._on_poll()

            flags = milestone_flags(dumps.folder, phases)
            if (ending := self._run(flags, work, poll)) is None:
                raise NeedsEveryPass
            status, diagnostics = ending
            if status and shown:
                raise ended_from_outside(status) or NeedsEveryPass()
            dumps.finish()
            if status and log.count == 1:
                status, diagnostics = self._run_on_input(work) or ending
            raise_first_error(status, diagnostics)
            self._note(log, diagnostics)
            return self._build(work, writer, has_every_pass=False)

    def every_pass(self, writer: CaptureWriter | None) -> IreeBuild:
        """Return the build with all its passes, which `writer` gets as they come."""
        work = Path(tempfile.mkdtemp(dir=self._folder))
        with ExitStack() as cleanup:
            writer = writer or cleanup.enter_context(closing(self._scratch_capture(work)))
            log = self._begin(writer)
            dumps = _Dumps(work / "passes", log)

            def poll() -> None:
                dumps.take(settled_only=True)
                if running := log.running.rows():
                    writer.put_running_passes(*running)
                self._on_poll()

            flags = dump_flags(dumps.folder, self._phases(work), self._tagger.text.count("\n"))
            if (ending := self._run(flags, work, poll)) is None:
                # Releases before mid-2024 can dump only to stderr, so the passes come all at once.
                writer.put_running_passes(_SOMEWHERE)
                command = [*self._command, *OLD_DUMP_FLAGS, *_files(self._source, work)]
                ending = run_compiler(command, self._on_poll, work / "passes.log")[0], ""
                log.read(work / "passes.log", keep=True)
            dumps.finish()
            writer.put_running_passes(*log.running.rows() or [_SOMEWHERE])
            if ending[0] and log.count == 1:
                ending = self._run_on_input(work) or ending
            self._note(log, ending[1])
            if ending[0]:
                raise _failure(log, *ending)
            return self._build(work, writer, has_every_pass=True)

    def _scratch_capture(self, work: Path) -> CaptureWriter:
        return CaptureWriter.create(work / "passes.irscope", Program(self._file.name, "mlir"))

    def _begin(self, writer: CaptureWriter, kept_before: Sequence[str] = ()) -> PassLog:
        tagger = self._tagger
        writer.put_snapshot(Snapshot(1, "parse", changed=True), tagger.text, tagger.line_origins())
        return PassLog(writer, is_live=True, kept_before=kept_before)

    def _phases(self, work: Path) -> Path:
        """Return the folder for the IR of each phase, of which IREE takes only one."""
        given = (flag.partition("=") for flag in reversed(self._command))
        theirs = (Path(path) for name, _, path in given if path and name.endswith(PHASES_FLAG))
        (ours := work / "phases").mkdir(exist_ok=True)
        return next(theirs, ours)

    def _run(
        self, flags: list[str], work: Path, poll: Callable[[], None]
    ) -> tuple[int, str] | None:
        """Return the exit status and the diagnostics, or None if the release lacks these flags."""
        try:
            return run_compiler([*self._command, *flags, *_files(self._source, work)], poll)
        except UsageError as refusal:
            if any(flag.partition("=")[0] in refusal.message for flag in flags):
                return None
            raise

    def _run_on_input(self, work: Path) -> tuple[int, str] | None:
        """Return how the file itself compiles, since a failure to parse may be the copy's."""
        if not self._tagger.needs_copy:
            return None
        return run_compiler([*self._command, *_files(self._file.path, work)], self._on_poll)

    def _note(self, log: PassLog, diagnostics: str) -> None:
        log.note(
            replace(message, origins=tuple(map(self._tagger.restore, message.origins)))
            for message in read_messages(diagnostics)
        )

    def _build(self, work: Path, writer: CaptureWriter, *, has_every_pass: bool) -> IreeBuild:
        flags = (flag for flag in self._command if flag.lstrip("-").startswith(_NO_MODULE))
        if flag := next(flags, None):
            message = f"with {flag}, iree-compile makes no module to debug"
            raise UsageError(message, hint="leave it out")
        data, phases, tagger = map_file(work / "module.vmfb"), self._phases(work), self._tagger
        info, stores = read_listing(
            vmfb.read(data), _phase(phases, "vm"), tagger, self._target.name
        )
        kernels = _HOST_FUNCTION.sub("", _phase(phases, "executable-sources"))
        placed = writer.capture.select(
            Snapshot, "WHERE name = ? ORDER BY 1 LIMIT 1", PLACES_GLOBALS
        )
        packing = packing_of(
            tagger,
            stores,
            regions=_phase(phases, "dispatch-creation"),
            flow=_phase(phases, "flow"),
            placed=writer.capture.snapshot_text(placed[0].index) if placed else "",
            kernels=kernels,
        )
        history = History.of(writer.capture, tagger.line_origins(), has_every_pass=has_every_pass)
        notes = Notes(encode(replace(info, packing=packing)), kernels, history)
        shutil.rmtree(work / "phases", ignore_errors=True)
        return IreeBuild(data, notes)


def _files(source: Path, work: Path) -> list[str]:
    return [str(source), "-o", str(work / "module.vmfb")]


def _newest(folder: Path, pattern: str) -> Path | None:
    return max(folder.glob(pattern), key=lambda path: path.stat().st_mtime_ns, default=None)


def _phase(folder: Path, name: str) -> str:
    path = _newest(folder, f"*.{name}.mlir")
    return path.read_text(errors="replace") if path else ""


def _after_latest(phases: Path) -> RunningPass:
    if (path := _newest(phases, "*.mlir")) is None:
        return _SOMEWHERE
    return RunningPass("", f"the phase {path.stem.rpartition('.')[2]}", has_finished=True)


def _failure(log: PassLog, status: int, diagnostics: str) -> CompileError:
    if unfinished := ended_from_outside(status):
        return unfinished
    if not log.has_error:
        log.note([unexplained(status, diagnostics)])
    failure = log.failure()
    assert failure
    error = CompileError(failure.message, at=next(iter(failure.origins), None))
    error.pass_name = failure.pass_name
    return error


class _Dumps:
    """Moves finished dumps from the folder into the capture, where they take far less room."""

    def __init__(self, folder: Path, log: PassLog) -> None:
        self.folder, self._log = folder, log
        self._sizes: dict[Path, int] = {}
        self._taken_at = time.monotonic()

    @property
    def silent_seconds(self) -> float:
        return time.monotonic() - self._taken_at

    def finish(self) -> None:
        self.take(settled_only=False)
        shutil.rmtree(self.folder, ignore_errors=True)

    def take(self, settled_only: bool) -> None:
        files = tree_files(self.folder)
        before, self._sizes = self._sizes, {file: file.stat().st_size for file in files}
        for file, size in self._sizes.items():
            if settled_only and not (size == before.get(file) and _ends_line(file)):
                break
            # Initializers share a folder and so may share a name, which the next would truncate.
            taken = file.replace(self.folder.with_name("taken.mlir"))
            self._log.read(taken, keep=True)
            self._taken_at = time.monotonic()
        self._log.flush()


def _ends_line(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(max(0, file.seek(0, 2) - 1))
        return file.read() == b"\n"
