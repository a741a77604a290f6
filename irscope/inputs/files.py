"""Telling what a file is from its content."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from msgspec import Struct
from msgspec.structs import replace

from irscope.capture.kinds import FileKind
from irscope.importers.formats import iree_profile, iree_replay, terminal
from irscope.importers.formats.lowered_ir import holds_iree_kernels, is_ir_dump
from irscope.inputs import converters, read_only
from irscope.inputs.excerpts import chosen_module
from irscope.inputs.markdown import fenced_ir
from irscope.inputs.onnx_files import MODEL_START
from irscope.inputs.unpacking import HEAD_BYTES, head_of, plain_file, read_sample, write_copy
from irscope.ir.skeleton.elision import without_large_constants
from irscope.support.errors import IrscopeError, UsageError
from irscope.support.mapping import Text, find, map_text
from irscope.support.text import did_you_mean, format_bytes

MAX_SOURCE_LINE_BYTES = 2000
CAPTURE_MAGIC = b"SQLite format 3\0"

KIND_NAMES: dict[FileKind, str] = {
    "mlir": "MLIR text",
    "module": "a .vmfb module",
    "pass-log": "a pass log",
    "trace-log": "a trace log",
    "replay-file": "an .ireereplay file",
    "profile-file": "an .ireeprof file",
    "terminal": "a terminal's text",
    "capture": "a capture",
}

_OTHER_FILES = {
    rb"\x93NUMPY": "a NumPy array; pass it with --input @FILE",
    rb"IRPA|GGUF|.{2,4}\0{4}\{": "a file of parameters; pass it with --parameters FILE",
    rb"PK\x03\x04.{26}[^\0]{0,100}(?:data\.pkl|archive_format)": (
        "a PyTorch archive; export the model to MLIR with iree-turbine or torch-mlir"
    ),
    rb"....TFL3": "a TensorFlow Lite model; convert it to TOSA or StableHLO first",
    rb"version https://git-lfs": "a Git LFS pointer; fetch the file with `git lfs pull`",
    rb"\s*<(?:!DOCTYPE html|html)": "a web page; download the raw file",
    rb"\x7fELF|\x03\x02\x23\x07": "a compiled kernel or program; give the .vmfb that holds it",
}
_OTHER_TEXTS = {
    rb'#!/|(?:\s|#[^\n]*+)*+(?:import \w|from [\w.]+ import |""")': (
        "a script; export its model to MLIR with iree-turbine, torch-mlir or JAX"
    ),
    rb'\s*[\[{]\s*[{"]': "JSON, not MLIR",
}
_PASS_HEADER = re.compile(rb"(?:// -----// |\*\*\* )IR Dump (?:After|Before)")
_TRACE_LINE = re.compile(rb"\[[\w.$@-]+\+[0-9A-F]{8}\][ \t]")
_SEPARATOR = b"\n// -----"


class Selection(Protocol):
    """The options that decide which program a file stands for."""

    @property
    def function(self) -> str | None: ...
    @property
    def part(self) -> int | None: ...
    @property
    def compiler(self) -> str: ...


class InputFile(Struct, frozen=True):
    name: str
    """As the user gave it, for messages and origins."""
    path: Path
    """Its plain content: the file itself, or an unpacked copy."""
    kind: FileKind
    is_single_dump: bool = False
    """It is what `iree-compile --compile-to` wrote, which is read as a log of one snapshot."""
    given: str = ""
    """What `open_input` was given, which may be `-`."""
    read_only: str | None = None
    """Why it is only read, though it is no log, and what its user can do instead."""
    report: Path | None = None
    """The Markdown that it was taken from, if that shows a failure too."""
    onnx_model: Path | None = None
    """The model that it was converted from, unpacked."""

    def require(self, command: str, *kinds: FileKind) -> None:
        if self.kind in kinds:
            return
        if self.read_only:
            raise UsageError(f"{command} cannot take {self.name}", hint=self.read_only)
        if self.is_single_dump:
            raise UsageError(
                f"{self.name} is IR that a compiler has lowered already; {command} cannot take it",
                hint="give the original program, or --compiler iree to go on with IREE's",
            )
        *others, last = (KIND_NAMES[kind] for kind in kinds)
        wanted = " or ".join(filter(None, (", ".join(others), last)))
        raise UsageError(f"{self.name} is {KIND_NAMES[self.kind]}; {command} needs {wanted}")

    def mapped(self) -> Text:
        return map_text(self.path)

    def text(self) -> str:
        """Return the text to show and to record: with no weights, and with long lines cut."""
        return "\n".join(_cut_lines(without_large_constants(self.mapped())))


def open_input(
    name: str, folder: Path, options: Selection, *, to_compile: bool = False, whole: bool = False
) -> InputFile:
    """Return the file, unpacked or converted into `folder` if need be.

    Text `to_compile` is a program, however far it has been lowered. Unless `whole`, one is chosen
    of the modules that `// -----` lines part.
    """
    shown = "<stdin>" if name == "-" else name
    try:
        if name != "-" and Path(name).is_dir():
            return _dump_tree(name)
        path = plain_file(name, folder)
        start = head_of(path, 8)
        onnx_model = path if MODEL_START.match(start) else None
        path = converters.binary_to_text(shown, path, start, folder) or path
        path, report = _out_of_markdown(path, folder)
        head = read_sample(path)
        kind = _kind(shown, path, head)
        file = InputFile(shown, path, kind, given=name, report=report, onnx_model=onnx_model)
        if file.kind != "mlir":
            return file
        reason = read_only.why_not_mlir(head)
        if reason := reason or (None if to_compile else read_only.why_no_compiler_takes(head)):
            return replace(file, kind="pass-log", read_only=reason)
        is_for_us = to_compile and (whole or not holds_iree_kernels(head))
        if not (is_for_us or options.compiler == "iree") and is_ir_dump(head):
            return replace(file, kind="pass-log", is_single_dump=True)
        try:
            return _program(
                file if whole else _chosen_module(file, options, folder), options, folder
            )
        except IrscopeError as error:
            if to_compile or options.function or options.part:
                raise
            reason = "; ".join(filter(None, (error.message, error.hint)))
            return replace(file, kind="pass-log", read_only=reason)
    except OSError as error:
        cause = error.strerror or error
        raise UsageError(f"cannot read {shown}: {cause}", hint=_nearest(name)) from error


def read_source(name: str, near: Path) -> str | None:
    """Return the text of the MLIR file that a location names, here or beside the module."""
    for path in (Path(name), near / name, near / Path(name).name):
        with suppress(OSError, ValueError):
            if path.suffix == ".mlir" and path.is_file():
                return InputFile(name, path, "mlir").text()
    return None


def _nearest(name: str) -> str | None:
    with suppress(OSError):
        if name != "-" and not (path := Path(name)).exists():
            return did_you_mean(str(path), map(str, path.parent.iterdir()))
    return None


def _dump_tree(name: str) -> InputFile:
    if reason := read_only.why_only_read(Path(name)):
        return InputFile(name, Path(name), "pass-log", read_only=reason)
    if not any(Path(name).glob("*/[0-9]*_*.mlir")) and not any(Path(name).glob("[0-9]*_*.mlir")):
        raise UsageError(
            f"{name} is a directory, and holds no dumps",
            hint="give a file, or the folder of --mlir-print-ir-tree-dir, --xla_dump_to "
            "or JAX_DUMP_IR_TO",
        )
    return InputFile(name, Path(name), "pass-log")


def _program(file: InputFile, options: Selection, folder: Path) -> InputFile:
    """Return the file itself, or a lowered copy if our compiler needs one."""
    if options.compiler == "iree" or not converters.is_tosa(head_of(file.path)):
        return file
    lowered = converters.lower_tosa(file.name, file.path, folder)
    return replace(file, name=f"{file.name}<linalg>", path=lowered)


def _chosen_module(file: InputFile, options: Selection, folder: Path) -> InputFile:
    whole = map_text(file.path)
    is_parted = find(whole, _SEPARATOR, 0, len(whole)) >= 0
    if not (is_parted or options.part):
        return file
    text = file.path.read_text("utf-8", "surrogateescape")
    part = chosen_module(file.name, text, options.function, options.part)
    if part == text:
        return file
    return replace(file, path=write_copy([part.encode(errors="surrogateescape")], folder))


def _out_of_markdown(path: Path, folder: Path) -> tuple[Path, Path | None]:
    """Return a file of the IR in a bug report, and the report itself if it shows a failure."""
    text = head_of(path)
    if len(text) == HEAD_BYTES or b"\0" in text[:4096] or (ir := fenced_ir(text)) is None:
        return path, None
    is_log = _PASS_HEADER.search(ir) or _TRACE_LINE.search(ir)
    return write_copy([ir], folder), path if not is_log and terminal.shows_failure(text) else None


def _kind(name: str, path: Path, head: bytes) -> FileKind:
    if not head.strip():
        raise UsageError(f"{name} is empty")
    if head.startswith(CAPTURE_MAGIC):
        return "capture"
    if head.startswith(iree_replay.MAGIC) and b"\0" in head[:8]:
        return "replay-file"
    if head.startswith(iree_profile.MAGIC) and b"\0" in head[:8]:
        return "profile-file"
    _refuse_any_of(_OTHER_FILES, name, head)
    if head.startswith(b"PK\3\4") or (head[8:12] == b"IREE" and b"\0" in head[:8]):
        return "module"
    if b"\0" in head[:4096]:
        raise UsageError(
            f"{name} is a binary file of an unknown kind",
            hint=f"give {', '.join(KIND_NAMES.values())}; save text as UTF-8",
        )
    if _PASS_HEADER.search(head):
        return "pass-log"
    if _TRACE_LINE.search(head):
        return "trace-log"
    # A script may hold an error's words in a string. Its traceback may be pasted below it, though.
    if b"\nTraceback (most recent call last):" not in head:
        _refuse_any_of(_OTHER_TEXTS, name, head)
    if terminal.shows_failure(map_text(path)):
        return "terminal"
    if not (terminal.starts_as_ir(head) or read_only.why_not_mlir(head)):
        _refuse_unknown_text(name, head)
    return "mlir"


def _refuse_unknown_text(name: str, head: bytes) -> None:
    """Refuse text that does not start as IR does, unless it is a dump after a tool's warnings."""
    line = terminal.first_line_of_ir(head)
    if line is None:
        raise UsageError(
            f"{name} is not MLIR, and shows no compiler's or runtime's failure of a known kind",
            hint="give the program, a log of its passes, or all that the failing command printed",
        )
    if not is_ir_dump(head):
        raise UsageError(
            f"{name} does not start as MLIR does, though line {line} looks like it",
            hint="remove what comes before the program, or put the program between ``` lines",
        )


def _refuse_any_of(kinds: dict[bytes, str], name: str, head: bytes) -> None:
    for start, description in kinds.items():
        if re.match(start, head, re.DOTALL):
            raise UsageError(f"{name} is {description}")


def _cut_lines(data: bytes) -> Iterator[str]:
    start = 0
    while start < len(data):
        end = data.find(b"\n", start)
        end = len(data) if end < 0 else end
        if end - start <= MAX_SOURCE_LINE_BYTES:
            line = data[start:end]
        else:
            # The end of a line holds its type and its location.
            head, tail = data[start : start + 200], data[end - 200 : end]
            line = head + f"…{format_bytes(end - start - 400)} left out…".encode() + tail
        yield line.decode(errors="replace").removesuffix("\r")
        start = end + 1
