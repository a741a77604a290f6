"""A verdict as a bug report in Markdown, with what it takes to see the fault again."""

import platform
import re
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from pathlib import Path

from msgspec.structs import replace

from irscope.analysis.findings import Verdict
from irscope.analysis.next_steps import recorded_invocation
from irscope.analysis.reports import findings
from irscope.debugger.reported_inputs import ReportedInputs
from irscope.debugger.session import Session
from irscope.driver.iree_compiler.command import iree_compile_version
from irscope.support.commands import Invocation
from irscope.support.errors import UsageError
from irscope.support.redaction import redacted
from irscope.support.text import exact_bytes, printable

MAX_FINDINGS = 10
MAX_PROGRAM_BYTES = 8 << 10
"""A larger program is a whole model, which its owner may not mean to publish."""
MAX_REDUCED_BYTES = 48 << 10
"""An issue on GitHub holds 64 KiB."""


class BugReport:
    """Make it before the full check, which may go on to other builds than the user's."""

    def __init__(
        self,
        session: Session,
        arguments: Sequence[str] = (),
        reduced: Path | None = None,
        *,
        with_inputs: bool = False,
    ) -> None:
        """`arguments` are those of `check` that the session's options do not hold."""
        self._session, self._options = session, session.options
        inputs = ReportedInputs(session.options, with_elements=with_inputs)
        self._inputs = "\n".join(dict.fromkeys(inputs.left_in_files))
        invocation, saved = recorded_invocation(session.capture), session.capture.opened_as
        if saved or inputs.options != session.options:
            invocation = Invocation(saved or invocation.file, inputs.options.arguments())
        self._command = invocation.line("check", *arguments)[1:-1]
        self._compiler = session.capture.program.compiler
        self._program = _reduced_program(reduced) if reduced else _small_program(session)

    def markdown(self, verdict: Verdict) -> str:
        """Return the report. All text from files is within fences, and holds no known secret."""
        shown = replace(verdict, findings=verdict.findings[:MAX_FINDINGS])
        lines = [*findings.finding_lines(shown)]
        if left_out := verdict.findings[MAX_FINDINGS:]:
            lines += [f"and {len(left_out)} more", ""]
        lines += findings.summary_lines(verdict)
        sections = [
            f"## irscope check: {findings.totals(verdict)}",
            _section("Command", "sh", self._command),
            _section("Findings", "text", "\n".join(lines)),
            _section("Input files, not included", "text", self._inputs) if self._inputs else None,
            self._program,
            _section("Versions", "text", "\n".join(self._versions())),
        ]
        return "\n\n".join(filter(None, sections))

    def _versions(self) -> Iterator[str]:
        capture = self._session.capture
        program = capture.program
        yield ", ".join(f"{name} {version(name)}" for name in ("irscope", "llvmlite", "numpy"))
        yield f"Python {platform.python_version()}, {platform.system()} {platform.machine()}"
        if capture.opened_as:
            yield "those read the capture; others may have recorded it"
        elif self._compiler == "iree":
            yield f"iree-compile: {iree_compile_version(self._options) or 'unknown'}"
        if program.iree_runtime.version and (self._compiler == "iree" or program.kind == "module"):
            yield f"IREE's runtime: {program.iree_runtime.version}"
        if target := program.target:
            names = dict.fromkeys(filter(None, (target.name, target.architecture)))
            yield f"target: {', '.join(names)}"
        if devices := capture.devices():
            yield f"device: {', '.join(device.name for device in devices)}"


def _small_program(session: Session) -> str | None:
    """Return a section with the program itself, if it is as small as a reduced one."""
    file = session.recording.file
    if not (file.kind == "mlir" or file.is_single_dump) or session.source_changed():
        return None
    if file.path.stat().st_size > MAX_PROGRAM_BYTES:
        return "The program is left out for its size. `irscope reduce` makes a small one."
    return _section("Program", "mlir", file.path.read_text("utf-8", "replace"))


def _reduced_program(path: Path) -> str:
    try:
        with path.open("rb") as file:
            text = file.read(MAX_REDUCED_BYTES + 1)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error
    if b"\0" in text or not text.strip():
        raise UsageError(f"{path} is not a program's text", hint="give what `irscope reduce` wrote")
    if len(text) > MAX_REDUCED_BYTES:
        return f"The reduced program has over {exact_bytes(MAX_REDUCED_BYTES)}, and is left out."
    return _section("Reduced program", "mlir", text.decode("utf-8-sig", "replace"))


def _section(title: str, language: str, text: str) -> str:
    """Return the text under a heading, in a fence that nothing within it can close."""
    text = redacted(text)
    lines = text.replace("\r\n", "\n").rstrip().split("\n")
    longest = max(map(len, re.findall("`+", text)), default=0)
    fence = "`" * max(3, longest + 1)
    return "\n".join([f"### {title}", "", fence + language, *map(printable, lines), fence])
