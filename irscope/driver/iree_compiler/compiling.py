"""Running `iree-compile`, and telling how it failed."""

import os
import re
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from irscope.driver.deaths import describe_death
from irscope.importers.formats.diagnostics import Message, read_messages
from irscope.importers.formats.mlir_dumps import MARK
from irscope.importers.rejections import rejection_in
from irscope.inputs.files import InputFile
from irscope.support.errors import CompileError, CompileUnfinished, UsageError

_REFUSED_FLAG = re.compile(r"Unknown command line argument|print-ir-\w+ option: Cannot find")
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
    status, diagnostics = run_compiler([*command, *flags, str(file.path), "-o", os.devnull])
    # A crash is a fault, wherever it happens.
    if status != 1 or MARK.decode() in diagnostics:
        return None
    errors = (each.lines[0] for each in read_messages(diagnostics) if each.severity == "error")
    return next(errors, diagnostics.strip().partition("\n")[0] or "it gives no reason")


def run_to_success(command: Sequence[str], poll: Callable[[], None] = lambda: None) -> None:
    """Run `iree-compile`, and raise its first error if it fails."""
    raise_first_error(*run_compiler(command, poll))


def raise_first_error(status: int, diagnostics: str) -> None:
    if unfinished := ended_from_outside(status):
        raise unfinished
    if status:
        errors = [message for message in read_messages(diagnostics) if message.severity == "error"]
        error = errors[0] if errors else unexplained(status, diagnostics)
        message, hint = "\n".join(error.lines), None
        rejection = rejection_in(message)
        if rejection and rejection.is_unsupported and rejection.quoted:
            message = f"iree-compile has no lowering for {rejection.quoted[0]}"
        if rejection and (rejection.is_unsupported or rejection.is_declined):
            hint = "`irscope check`, with the same options, also tries irscope's own compiler"
        raise CompileError(message, at=next(iter(error.origins), None), hint=hint)


def run_compiler(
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
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_POLL_SECONDS)
                poll()
        finally:
            process.kill()
            process.wait()
        diagnostics.seek(0)
        text = diagnostics.read(MAX_OUTPUT_LENGTH).decode(errors="replace")
    if process.returncode and _REFUSED_FLAG.search(text, 0, 2000):
        raise UsageError(text.partition("\n")[0])
    return process.returncode, text


def unexplained(status: int, diagnostics: str) -> Message:
    death = describe_death(_signed(status), diagnostics[-2000:])
    return Message("error", [f"iree-compile {death.message}"], is_crash=death.crashed)


def ended_from_outside(status: int) -> CompileUnfinished | None:
    death = describe_death(_signed(status))
    if _signed(status) >= 0 or death.crashed:
        return None
    return CompileUnfinished(f"iree-compile {death.message}", hint=death.hint)


def _signed(status: int) -> int:
    """The Python wrapper of the wheel passes a signal on as a negative status, modulo 256."""
    return status - 256 if status > 192 else status
