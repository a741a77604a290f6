"""A terminal's text as a capture: what went wrong, the IR in it, and the files that it names."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import msgspec
from msgspec.structs import replace

from irscope.capture.listing import list_code
from irscope.capture.reader import Capture
from irscope.capture.records import Failure, Snapshot, Source
from irscope.capture.writer import CaptureWriter
from irscope.importers.formats.diagnostics import quoted_ops, read_messages
from irscope.importers.formats.reproducers import reproducer_in
from irscope.importers.formats.terminal import excerpt, plain_text, read_transcript
from irscope.importers.incidents import (
    CompilerError,
    Death,
    Incident,
    ModuleBeside,
    RuntimeFailure,
    Site,
    Transcript,
)
from irscope.importers.pass_log import MAX_SOURCE_BYTES, PassLog
from irscope.ir.skeleton.elision import without_large_constants
from irscope.support.errors import UsageError
from irscope.support.mapping import map_text
from irscope.vm import vmfb
from irscope.vm.debug_info import DebugInfo
from irscope.vm.executables import executables_of
from irscope.vm.module import Module
from irscope.vm.releases import Versions
from irscope.vm.signature import entry_points

MAX_QUOTING_BYTES = 64 << 20
"""How far into the text to look for IR."""
_BLOB = "transcript"


def import_terminal_text(path: Path, writer: CaptureWriter, given: Path | None) -> None:
    """Fill a capture. `given` is the module or the source, if the user named one."""
    data, name = map_text(path), writer.capture.program.path
    text = excerpt(data)
    shown = plain_text(text)
    writer.put(Source(name, shown))
    transcript = _with_snapshots(read_transcript(text), data[:MAX_QUOTING_BYTES], writer)
    transcript = _with_files(transcript, writer, Path(name).parent, given)
    log = PassLog(writer)
    log.note(read_messages(shown))
    writer.put_blob(_BLOB, msgspec.json.encode(transcript))
    writer.put(_failure(transcript.incidents[0]))
    log.finish()


def import_report(path: Path, writer: CaptureWriter) -> None:
    """Add the failures that a bug report shows beside the program that is being compiled."""
    writer.put_blob(_BLOB, msgspec.json.encode(read_transcript(path.read_bytes())))


def transcript_of(capture: Capture) -> Transcript | None:
    data = capture.blob(_BLOB)
    with capture.reading():
        return msgspec.json.decode(data, type=Transcript) if data else None


def _with_snapshots(transcript: Transcript, data: bytes, writer: CaptureWriter) -> Transcript:
    """Record the IR of a reproducer, and the ops that errors quote, which is all that there is."""
    spans = [("error", f"quotation {n}", *span) for n, span in enumerate(quoted_ops(data), 1)]
    if reproducer := reproducer_in(data):
        spans.insert(0, ("reproducer", "", reproducer.start, reproducer.end))
        transcript = replace(transcript, pipeline=reproducer.pipeline, reproducer=1)
    for index, (name, scope, start, end) in enumerate(spans, 1):
        text = data[start:end].decode(errors="replace").replace("\r\n", "\n")
        writer.put_snapshot(Snapshot(index, name, scope=scope), text)
    return transcript


def _with_files(
    transcript: Transcript, writer: CaptureWriter, folder: Path, given: Path | None
) -> Transcript:
    """Add what the module and the source tell, if they were given or lie beside the text."""
    is_source = given is not None and given.suffix == ".mlir"
    if given and not given.is_file():
        raise UsageError(f"cannot read {given}: it is not a file")
    command = transcript.command("run")
    if given and not is_source:
        transcript = _with_module(transcript, given)
    elif command and command.file and (found := _beside(command.file, folder)):
        # The error may be that the file is no module.
        with suppress(UsageError):
            transcript = _with_module(transcript, found)
    placed = (each for each in transcript.incidents if not isinstance(each, Death))
    names = [origin.file for each in placed for origin in each.origins]
    names += (each.file for each in transcript.commands if each.file)
    for name in (name for name in names if name.endswith(".mlir")):
        if source := given if is_source else _beside(name, folder):
            if source.stat().st_size < MAX_SOURCE_BYTES:
                text = without_large_constants(source.read_bytes()).decode(errors="replace")
                writer.put(Source(name, text))
            return replace(transcript, source=str(source))
    return replace(transcript, source=str(given)) if is_source else transcript


def _beside(name: str, folder: Path) -> Path | None:
    """Return the named file within the text's own folder. A stranger's text reaches no other."""
    named = PurePosixPath(name.replace("\\", "/"))
    stays_within = not named.is_absolute() and ".." not in named.parts
    for path in [folder / named, folder / named.name] if stays_within else [folder / named.name]:
        with suppress(OSError, ValueError):
            if path.is_file():
                return path
    return None


def _with_module(transcript: Transcript, path: Path) -> Transcript:
    module = vmfb.read(path)
    formats = tuple(dict.fromkeys(format for format, _ in executables_of(module)))
    incidents = tuple(
        replace(each, site=_site(each, module)) if isinstance(each, RuntimeFailure) else each
        for each in transcript.incidents
    )
    versions = Versions.of(module)
    loaded_by = tuple(release.name for release in versions.loaded_by())
    beside = ModuleBeside(str(path), str(versions), loaded_by, tuple(entry_points(module)), formats)
    return replace(transcript, incidents=incidents, module=beside)


def _site(failure: RuntimeFailure, module: Module) -> Site | None:
    """Return the instruction that failed, or None if the backtrace is of some other module.

    The runtime may print the name of another function than the one that ran, so the instruction
    is found by its offset and by what it does, and the name only decides between several.
    """
    if not failure.frames:
        return None
    sites = list(_sites_that_fit(failure, module))
    names = {failure.frames[0].function, failure.function}
    names |= {module.functions[at].name for name, at in module.exports.items() if name in names}
    names |= {each.name for at, each in enumerate(module.functions) if f"@{at}" in names}
    if len(sites) > 1:
        sites = [site for site in sites if site.function in names]
    return sites[0] if len(sites) == 1 else None


def _sites_that_fit(failure: RuntimeFailure, module: Module) -> Iterator[Site]:
    offset = failure.frames[0].offset
    for function, rows in zip(module.functions, list_code(module, DebugInfo.of(module))):
        ends = [*(row.offset for _, row in rows[1:]), len(function.bytecode)]
        for (_, row), end in zip(rows, ends):
            fits = row.callee == failure.callee if failure.callee else row.op == "vm.fail"
            if fits and row.offset <= offset <= end:
                yield Site(function.name, row.offset, row.text, row.origins)
                break


def _failure(incident: Incident) -> Failure:
    """Return the line that the screen and the console show. The rules read the transcript."""
    if isinstance(incident, CompilerError):
        message = "\n".join(incident.lines)
        return Failure("compile", message, origins=incident.origins, pass_name=incident.pass_name)
    if isinstance(incident, Death):
        return Failure(incident.role or "run", f"the process was ended by {incident.signal}")
    message = ": ".join(filter(None, (incident.code, incident.message)))
    return Failure("run", message, origins=incident.origins, status=incident.code)
