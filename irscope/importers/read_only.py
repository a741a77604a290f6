"""Files and folders that are not logs and are not compiled, as the snapshots of a capture."""

import filecmp
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from irscope.capture.records import Snapshot
from irscope.capture.writer import CaptureWriter
from irscope.importers.formats.xla_dumps import BUFFER_ASSIGNMENT, DumpFile, jax_programs, xla_files
from irscope.ir.skeleton.languages import Language, language_of_text
from irscope.support.errors import UsageError
from irscope.support.mapping import Text, find_all, map_text
from irscope.support.text import count, some

_SEPARATOR = re.compile(rb"\n// -----[ \t]*\r?(?:\n|\Z)")
_CODE = re.compile(rb"^[ \t]*[^\s/#!]", re.MULTILINE)


def import_read_only(
    path: Path, writer: CaptureWriter, function: str | None, note: Callable[[str], None]
) -> None:
    """Import a file of IR, or a folder of XLA's or JAX's. `function` chooses a module of XLA's."""
    try:
        if not path.is_dir():
            _import_text(path, writer)
        elif files := xla_files(path):
            _import_xla_dump(files, writer, function, note)
        else:
            _import_jax_dump(path, writer)
    except OSError as error:
        raise UsageError(f"cannot read {error.filename or path}: {error.strerror}") from error


def _import_text(path: Path, writer: CaptureWriter) -> None:
    """Import IR as one snapshot, or as one for each part between `// -----` lines."""
    data = map_text(path)
    writer.update_program(log=str(path.absolute()))
    language = language_of_text(data[:4096])
    parts = list(_parts(data)) if language is Language.MLIR else []
    if len(parts) < 2:
        scope = "" if language is Language.MLIR else f"{language}/module"
        writer.put(Snapshot(1, "input", changed=True, scope=scope, offset=0, length=len(data)))
    else:
        writer.put_many(
            Snapshot(
                index,
                "input",
                scope=f"part {index}",
                previous=index - 1 or None,
                offset=start,
                length=end - start,
            )
            for index, (start, end) in enumerate(parts, 1)
        )
    writer.flush()


def _parts(data: Text) -> Iterator[tuple[int, int]]:
    """Yield the start and the end of each part that has code, as `--part` counts them."""
    start = 0
    for position in find_all(data, b"\n// -----", 0, len(data)):
        if separator := _SEPARATOR.match(data, position):
            if _CODE.search(data, start, position):
                yield start, position + 1
            start = separator.end()
    if _CODE.search(data, start):
        yield start, len(data)


def _import_jax_dump(folder: Path, writer: CaptureWriter) -> None:
    """Import each program that JAX compiled as a snapshot. None has to do with another."""
    for index, path in enumerate(jax_programs(folder), 1):
        writer.put(
            Snapshot(
                index,
                "input",
                scope=path.name,
                offset=0,
                length=path.stat().st_size,
                file=str(path.absolute()),
            )
        )
    writer.flush()


def _import_xla_dump(
    files: list[DumpFile], writer: CaptureWriter, function: str | None, note: Callable[[str], None]
) -> None:
    """Import the passes of each module, or of those that have the name `function`."""
    if function:
        files = _of_module(files, function)
    latest: dict[str, tuple[Snapshot, Path]] = {}
    for index, (path, _, name, scope) in enumerate(files, 1):
        previous, earlier_path = latest.get(scope, (None, path))
        same_as = None
        if previous and filecmp.cmp(earlier_path, path, shallow=False):
            same_as = previous.text_of or previous.index
        snapshot = Snapshot(
            index,
            name,
            changed=same_as is None,
            scope=scope,
            previous=previous.index if previous else None,
            text_of=same_as,
            offset=0,
            length=path.stat().st_size,
            file=str(path.absolute()),
        )
        writer.put(snapshot)
        latest[scope] = snapshot, path
    writer.flush()
    if (assigned := sum(file.name == BUFFER_ASSIGNMENT for file in files)) > 1:
        note(
            f"the dump holds {count(assigned, 'compiled module')}, and the memory shown is that of "
            "the largest; choose another with --function NAME"
        )


def _of_module(files: list[DumpFile], name: str) -> list[DumpFile]:
    """Return the files of `module_0003.jit_f`, which may be called by either half, or `f`."""
    chosen = [
        file for file in files if {name, f"jit_{name}"} & {file.module, *file.module.split(".")}
    ]
    if not chosen:
        modules = list(dict.fromkeys(file.module for file in files))
        raise UsageError(f"the dump has no module '{name}'", hint=f"it has {some(modules, 12)}")
    return chosen
