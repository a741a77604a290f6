"""Running `iree-compile`, with each pass entering the capture as its dump appears."""

import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec.structs import replace

from irscope.capture.records import RunningPass, Snapshot
from irscope.capture.writer import CaptureWriter
from irscope.driver.deaths import describe_death
from irscope.driver.iree_compiler.command import (
    OLD_DUMP_FLAGS,
    dump_flags,
    phase_flags,
    progress_flag,
)
from irscope.driver.iree_compiler.declarations import with_declarations
from irscope.driver.iree_compiler.origins import Tagger, instruction_origins
from irscope.importers.formats.diagnostics import Message, read_messages
from irscope.importers.formats.mlir_dumps import MARK, tree_files
from irscope.importers.pass_log import PassLog
from irscope.importers.rejections import rejection_in
from irscope.inputs.files import InputFile
from irscope.ir.skeleton.elision import without_large_constants
from irscope.support.errors import CompileError, CompileUnfinished, UsageError
from irscope.targets import Target
from irscope.vm import vmfb
from irscope.vm.debug_info import ATTRIBUTE, encode
from irscope.vm.module import Module

KERNEL_SOURCES = "iree-kernels"
"""The name of their blob in a capture."""
_NO_MODULE = ("compile-to=", "compile-mode=hal-executable", "output-format=vm-c")
_POLL_SECONDS = 0.2
MAX_OUTPUT_LENGTH = 16 << 20


def compile_plainly(command: Sequence[str], file: InputFile, folder: Path) -> Path:
    """Return the file that IREE writes when it is run just as the user would run it."""
    output = Path(tempfile.mkdtemp(dir=folder)) / "module.vmfb"
    run_to_success([*command, str(file.path), "-o", str(output)])
    return output


def refusal_of_input(command: Sequence[str], file: InputFile) -> str | None:
    """Return why `iree-compile` stops before its first pass: at a flag, or at the input's text."""
    flags = ["--compile-to=input", "--mlir-print-ir-after-failure"]
    status, diagnostics = _run([*command, *flags, str(file.path), "-o", os.devnull])
    # A crash is a fault, wherever it happens.
    if status != 1 or MARK.decode() in diagnostics:
        return None
    errors = (each.lines[0] for each in read_messages(diagnostics) if each.severity == "error")
    return next(errors, diagnostics.strip().partition("\n")[0] or "it gives no reason")


def compile_with_sources(
    command: Sequence[str], file: InputFile, target: Target, folder: Path
) -> tuple[Module, str]:
    """Return the module with its origins, and the IR of its kernels, without watching passes."""
    tagger, work = Tagger(file), Path(tempfile.mkdtemp(dir=folder))
    source, output = file.path, work / "module.vmfb"
    if tagger.needs_copy:
        tagger.write_copy(source := work / "tagged.mlir")
    run_to_success([*command, *phase_flags(work), str(source), "-o", str(output)])
    module = with_declarations(vmfb.read(output), file)
    info = instruction_origins(module, _phase(work, "vm"), tagger, target.name)
    module = replace(module, attrs={**module.attrs, ATTRIBUTE: encode(info)})
    return module, _phase(work, "executable-sources")


def _phase(folder: Path, name: str) -> str:
    return "".join(path.read_text(errors="replace") for path in folder.glob(f"*.{name}.mlir"))


def run_to_success(command: Sequence[str], poll: Callable[[], None] = lambda: None) -> None:
    """Run `iree-compile`, and raise its first error if it fails."""
    status, diagnostics = _run(command, poll)
    if unfinished := _ended_from_outside(status):
        raise unfinished
    if status:
        errors = [message for message in read_messages(diagnostics) if message.severity == "error"]
        error = errors[0] if errors else _unexplained(status, diagnostics)
        message, hint = "\n".join(error.lines), None
        rejection = rejection_in(message)
        if rejection and rejection.is_unsupported and rejection.quoted:
            message = f"iree-compile has no lowering for {rejection.quoted[0]}"
        if rejection and (rejection.is_unsupported or rejection.is_declined):
            hint = "`irscope check`, with the same options, also tries irscope's own compiler"
        raise CompileError(message, at=next(iter(error.origins), None), hint=hint)


def record_passes(
    command: Sequence[str],
    file: InputFile,
    target: Target,
    folder: Path,
    writer: CaptureWriter,
    on_poll: Callable[[], None] = lambda: None,
    wants_kernels: bool = False,
) -> Module:
    """Return the module, and put each pass in the capture. `on_poll` may block or raise."""
    tagger = Tagger(file)
    work = Path(tempfile.mkdtemp(dir=folder))
    source, output = file.path, work / "module.vmfb"
    if tagger.needs_copy:
        tagger.write_copy(source := work / "tagged.mlir")
    writer.put_snapshot(Snapshot(1, "parse", changed=True), tagger.text, tagger.line_origins())
    log = PassLog(writer, is_live=True)
    dumps = _Dumps(work / "passes", log)

    def poll() -> None:
        dumps.take(settled_only=True)
        if running := log.running.rows():
            writer.put_running_passes(*running)
        on_poll()

    flags = dump_flags(dumps.folder, keeps_kernel_constants=wants_kernels)
    flags.append(progress_flag(tagger.text.count("\n")))
    if wants_kernels:
        flags.append(phase_flags(work)[0])
    files = [str(source), "-o", str(output)]
    try:
        status, diagnostics = _run([*command, *flags, *files], poll)
    except UsageError as refusal:
        if not any(flag.partition("=")[0] in refusal.message for flag in flags):
            raise
        # Releases before mid-2024 can dump only to stderr, so their passes come all at once.
        printed = work / "passes.log"
        writer.put_running_passes(RunningPass("", None))
        status, _ = _run([*command, *OLD_DUMP_FLAGS, *files], on_poll, printed)
        log.read(printed, keep=True)
        diagnostics = ""
    if wants_kernels:
        sources = _phase(work, "executable-sources").encode()
        writer.put_blob(
            KERNEL_SOURCES, without_large_constants(sources, keeps_small_resources=True)
        )
    dumps.take(settled_only=False)
    writer.put_running_passes(*log.running.rows() or [RunningPass("", None)])
    shutil.rmtree(dumps.folder, ignore_errors=True)
    # Locations end up in the module, so the one that is debugged must come from the input itself.
    # Nor is a failure before the first pass certain to be the input's, if it was the copy's.
    if tagger.needs_copy and (not status or log.count == 1):
        writer.put_running_passes(RunningPass("", None))
        status, diagnostics = _run([*command, str(file.path), "-o", str(output)], on_poll)
    log.note(
        replace(m, origins=tuple(map(tagger.restore, m.origins)))
        for m in read_messages(diagnostics)
    )
    if status:
        raise _failure(log, status, diagnostics)
    if flag := next((flag for flag in command if flag.lstrip("-").startswith(_NO_MODULE)), None):
        raise UsageError(f"with {flag}, iree-compile makes no module to debug", hint="leave it out")
    module = with_declarations(vmfb.read(output), file)
    last = writer.capture.select(
        Snapshot, "WHERE scope IN ('', 'vm.module') ORDER BY 1 DESC LIMIT 1"
    )
    info = instruction_origins(
        module, writer.capture.snapshot_text(last[0].index), tagger, target.name
    )
    return replace(module, attrs={**module.attrs, ATTRIBUTE: encode(info)})


class _Dumps:
    """Moves finished dumps from the folder into the capture, where they take far less room."""

    def __init__(self, folder: Path, log: PassLog) -> None:
        self.folder, self._log = folder, log
        self._sizes: dict[Path, int] = {}

    def take(self, settled_only: bool) -> None:
        files = tree_files(self.folder)
        before, self._sizes = self._sizes, {file: file.stat().st_size for file in files}
        for file, size in self._sizes.items():
            if settled_only and not (size == before.get(file) and _ends_line(file)):
                break
            # Initializers share a folder and so may share a name, which the next would truncate.
            taken = file.replace(self.folder.with_name("taken.mlir"))
            self._log.read(taken, keep=True)
        self._log.flush()


def _ends_line(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(max(0, file.seek(0, 2) - 1))
        return file.read() == b"\n"


def _run(
    command: Sequence[str], poll: Callable[[], None] = lambda: None, kept: Path | None = None
) -> tuple[int, str]:
    """Return the exit status, and the start of what the compiler printed. `kept` gets it all."""
    with kept.open("w+b") if kept else tempfile.TemporaryFile() as diagnostics:
        try:
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=diagnostics,
                stderr=diagnostics,
            )
        except OSError as error:
            raise UsageError(f"cannot run {command[0]}: {error.strerror}") from error
        try:
            while process.poll() is None:
                time.sleep(_POLL_SECONDS)
                poll()
        finally:
            process.kill()
            process.wait()
        diagnostics.seek(0)
        text = diagnostics.read(MAX_OUTPUT_LENGTH).decode(errors="replace")
    if process.returncode and "Unknown command line argument" in text[:2000]:
        raise UsageError(text.partition("\n")[0])
    return process.returncode, text


def _failure(log: PassLog, status: int, diagnostics: str) -> CompileError:
    if unfinished := _ended_from_outside(status):
        return unfinished
    if not log.has_error:
        log.note([_unexplained(status, diagnostics)])
    failure = log.failure()
    assert failure
    error = CompileError(failure.message, at=next(iter(failure.origins), None))
    error.pass_name = failure.pass_name
    return error


def _unexplained(status: int, diagnostics: str) -> Message:
    death = describe_death(_signed(status), diagnostics[-2000:])
    return Message("error", [f"iree-compile {death.message}"], is_crash=death.crashed)


def _ended_from_outside(status: int) -> CompileUnfinished | None:
    death = describe_death(_signed(status))
    if _signed(status) >= 0 or death.crashed:
        return None
    return CompileUnfinished(f"iree-compile {death.message}", hint=death.hint)


def _signed(status: int) -> int:
    """The Python wrapper of the wheel passes a signal on as a negative status, modulo 256."""
    return status - 256 if status > 192 else status
