"""A log of `--mlir-print-ir-after-all` and its relatives, as the snapshots of a capture.

Only offsets are stored. The text stays in the log, and is read when a snapshot is opened.
"""

import time
from collections.abc import Container, Iterable
from pathlib import Path

from msgspec import Struct

from irscope.capture.changes import MARK_CHANGES, text_before
from irscope.capture.reader import Capture
from irscope.capture.records import Diagnostic, Failure, Snapshot, Source
from irscope.capture.writer import CaptureWriter
from irscope.importers.formats.diagnostics import Message, read_messages
from irscope.importers.formats.mlir_dumps import DumpScanner, Header, tree_files
from irscope.importers.formats.pipelines import FIRST_PASSES, is_cut, is_final, may_end_a_phase
from irscope.importers.formats.shell import FAULTS, signal_in
from irscope.importers.running_passes import RunningPasses
from irscope.ir.skeleton.diff import diff
from irscope.ir.skeleton.elision import without_large_constants
from irscope.ir.skeleton.languages import Language
from irscope.support.errors import UsageError
from irscope.support.mapping import map_text
from irscope.support.text import COLOUR

_FLUSH_SECONDS = 0.2
MAX_DIAGNOSTICS = 10_000
MAX_SOURCE_BYTES = 4 << 20
MAX_COMPARED_BYTES = 1 << 20
"""Of the dumps whose `changed` only a diff can tell, so many are compared during the import."""
MAX_COMPARED_LOG = 10_000
"""In a log of more dumps none is, since that would settle too few to be worth the wait."""
_ENDING_BYTES = 2000
_INSERT = """
    INSERT INTO snapshots (name, before, failed, changed, scope, parent_scope, previous, text_of,
        offset, length, file)
    VALUES (?1, ?2, ?3, CASE WHEN NOT ?2 THEN ?4 = 0 END, ?5, CASE WHEN ?5 != '' THEN ?6 END,
        nullif(?7, 0), nullif(?4, 0), ?8, ?9, nullif(?10, ''))"""
"""To make a `Snapshot` and insert it alone, with its Nones and bools, costs five times as much."""
_DOUBT_CHANGES = f"""
    UPDATE snapshots SET changed = NULL
    WHERE changed AND scope GLOB '{Language.LLVM}/*' AND previous IS NOT "index" - 1"""
"""Between two of LLVM's dumps of one scope, a pass over another may have changed the same code."""


def import_ir_dump(path: Path, writer: CaptureWriter) -> None:
    """Import what `--compile-to` wrote, as one snapshot."""
    writer.update_program(log=str(path.absolute()))
    writer.put(Snapshot(1, "input", changed=True, offset=0, length=path.stat().st_size))
    writer.flush()


def import_pass_log(path: Path, writer: CaptureWriter) -> None:
    """Import an uncompressed log, or the folder of `--mlir-print-ir-tree-dir`."""
    log, death = PassLog(writer), None
    try:
        if path.is_dir():
            for file in tree_files(path):
                log.read(file.absolute(), on_its_own=True)
        else:
            writer.update_program(log=str(path.absolute()))
            log.read(path)
            death = _death_at_the_end(path)
    except OSError as error:
        raise UsageError(f"cannot read {error.filename or path}: {error.strerror}") from error
    if death in FAULTS and not log.has_error:
        log.note([Message("error", [f"the compiler crashed with {death}"], is_crash=True)])
    if failure := log.failure():
        writer.put(failure)
        _add_source(writer, failure, Path(writer.capture.program.path).parent)
    log.finish()
    if not failure and _stops_within_a_pass(writer.capture, was_killed=death is not None):
        writer.put_running_passes(*log.running.rows())


def _death_at_the_end(path: Path) -> str | None:
    """Return the signal that the shell reports below the last dump, if it does."""
    ending = COLOUR.sub(b"", map_text(path)[-_ENDING_BYTES:]).decode(errors="replace")
    return next(filter(None, map(signal_in, ending.splitlines()[-5:])), None)


def _stops_within_a_pass(capture: Capture, *, was_killed: bool) -> bool:
    """Return False unless it is certain. Any log may end because its pipeline has."""
    if not (count := capture.count(Snapshot)):
        return False
    last, text = capture.snapshot(count), capture.snapshot_text(count)
    if last.language is Language.MLIR and is_cut(text):
        return True
    if is_final(text):
        return False
    first = {each.name for each in capture.select(Snapshot, "ORDER BY 1 LIMIT 1000")}
    return was_killed or (first.issuperset(FIRST_PASSES) and not may_end_a_phase(last.name))


class _Scope(Struct):
    name: str
    parent: str
    latest: int = 0
    """Its last snapshot."""
    digest: int | None = None
    text_of: int = 0
    """The first snapshot that had the text of the last."""


class PassLog:
    """Appends what it reads to a capture, flushing often enough to be watched."""

    def __init__(
        self, writer: CaptureWriter, *, is_live: bool = False, kept_before: Container[str] = ()
    ) -> None:
        """In a compile that `is_live`, a dump before a pass tells only that the pass has begun.

        It becomes a snapshot too if the pass is one of `kept_before`.
        """
        self._writer, self._is_live, self._kept_before = writer, is_live, kept_before
        self._scanner = DumpScanner()
        self._scopes: dict[tuple[str, ...], _Scope] = {}
        self._pending: list[tuple[object, ...]] = []
        """The rows for `_INSERT`."""
        self._next_flush = 0.0
        self._diagnostics = 0
        self._first_error: Message | None = None
        self._named_pass: str | None = None
        self._failed: Header | None = None
        self._last: Header | None = None
        self._has_dumps_before = False
        self.running = RunningPasses(is_threaded=is_live)
        self.count = writer.capture.count(Snapshot)
        self._scopes[()] = _Scope("", "", self.count)

    @property
    def has_error(self) -> bool:
        return self._first_error is not None

    def read(self, path: Path, *, on_its_own: bool = False, keep: bool = False) -> None:
        """Add the dumps of a file. With `keep`, the text is copied, so that the file may go."""
        name, scopes, pending = str(path) if on_its_own else "", self._scopes, self._pending
        data = map_text(path)
        dumps = self._scanner.scan(data, lambda text: self.note(read_messages(text)))
        for header, place, digest, offset, length in dumps:
            self.running.see(place, header)
            if header.before and self._is_live and header.name not in self._kept_before:
                continue
            self.count = index = self.count + 1
            if (scope := scopes.get(place)) is None:
                scope = scopes[place] = _Scope("/".join(place), "".join(place[:-1]))
            same_as = scope.text_of if digest == scope.digest else 0
            pending.append(
                (*header, same_as, scope.name, scope.parent, scope.latest, offset, length, name)
            )
            scope.latest, self._last = index, header
            if not same_as:
                scope.digest, scope.text_of = digest, index
                if keep:
                    text = without_large_constants(data[offset : offset + length])
                    self._writer.put_blob(f"snapshot/{index}", text)
            if header.before:
                self._has_dumps_before = True
            if header.failed:
                self._failed = self._failed or header
            if time.monotonic() >= self._next_flush:
                self.flush()

    def note(self, messages: Iterable[Message]) -> None:
        for message in messages:
            if message.severity == "error":
                self._first_error = self._first_error or message
                self._named_pass = self._named_pass or message.pass_name
            if self._diagnostics < MAX_DIAGNOSTICS:
                self._diagnostics += 1
                text, after = "\n".join(message.lines), self.count or None
                row = Diagnostic(self._diagnostics, message.severity, text, message.origins, after)
                self._writer.put(row)

    def flush(self) -> None:
        self._writer.execute_many(_INSERT, self._pending)
        self._pending.clear()
        self._writer.flush()
        self._next_flush = time.monotonic() + _FLUSH_SECONDS

    def finish(self) -> None:
        self.flush()
        if self._has_dumps_before:
            self._writer.execute(MARK_CHANGES)
        if any(place[:1] == (Language.LLVM,) for place in self._scopes):
            self._compare_across_scopes()
        self._writer.flush()

    def _compare_across_scopes(self) -> None:
        self._writer.execute(_DOUBT_CHANGES)
        if self.count > MAX_COMPARED_LOG:
            return
        capture, budget = self._writer.capture, MAX_COMPARED_BYTES
        doubtful = "WHERE changed IS NULL AND NOT before AND scope GLOB ? ORDER BY 1 LIMIT 200"
        for snapshot in capture.select(Snapshot, doubtful, f"{Language.LLVM}/*"):
            if (budget := budget - (snapshot.length or 0)) < 0:
                break
            if not (before := text_before(capture, snapshot)):
                continue
            changes = diff(before.split("\n"), capture.snapshot_text(snapshot.index).split("\n"))
            has_changed = any(row.kind != "same" and row.text for row in changes.rows)
            # The dump of a loop may not show all that its pass did, and the rest shows here.
            if not (has_changed and "/%" in capture.snapshot(snapshot.index - 1).scope):
                self._writer.update(Snapshot, snapshot.index, changed=has_changed)

    def failure(self) -> Failure | None:
        """Return the first error, with the innermost pass that failed: the others pass it on."""
        error, failed, last = self._first_error, self._failed, self._last
        if error is None and failed is None:
            return None
        lines = list(error.lines) if error else ["the log does not say why"]
        begun = [row for row in self.running.rows() if not row.has_finished]
        if failed is None and last and last.before:
            failed = self.running.blamed_by(lines[0])
        elif failed is None and error and error.is_crash and len(begun) == 1:
            failed = Header(begun[0].name or "", before=1, failed=0)
            lines += (f"it was compiling {row.part}" for row in begun if row.part)
        elif failed is None and last:
            lines.append(f"the last pass to finish was {last.name}")
        return Failure(
            "compile",
            "\n".join(lines),
            origins=error.origins if error else (),
            pass_name=failed.name if failed else self._named_pass,
        )


def _add_source(writer: CaptureWriter, failure: Failure, folder: Path) -> None:
    """Record the program that the error points into, if it still lies beside the log."""
    for origin in failure.origins[:1]:
        path = folder / Path(origin.file).name
        try:
            if path.suffix == ".mlir" and path.is_file() and path.stat().st_size < MAX_SOURCE_BYTES:
                text = without_large_constants(path.read_bytes()).decode(errors="replace")
                writer.put(Source(origin.file, text))
        except (OSError, ValueError):
            return
