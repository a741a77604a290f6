"""The files that a recorded application used. A capture has their paths and digests."""

import filecmp
import hashlib
import os
import shutil
from pathlib import Path

from irscope.capture.journal import KeptFile
from irscope.driver.options import Note
from irscope.driver.saving import Saver
from irscope.importers.journals import UsedFile
from irscope.support.errors import UsageError


class FileChanged(UsageError):
    """A file that a recording needs is gone, or is not what it was."""


def kept(path: Path) -> KeptFile:
    try:
        status = path.stat()
        return KeptFile(os.path.abspath(path), status.st_size, status.st_mtime_ns, _digest(path))
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error


def find(file: KeptFile, capture: Path) -> Path:
    """Return the file where it was, or beside a capture that has been moved with it."""
    path = Path(file.path)
    moved = capture.parent / path.name, capture.parent / path.parent.name / path.name
    for place in (path, *moved):
        if _holds(place, file):
            return place.relative_to(Path.cwd()) if place.is_relative_to(Path.cwd()) else place
    what = "has changed" if path.exists() else "is gone"
    raise FileChanged(
        f"{path} {what} since the program was recorded",
        hint="put it back, or beside the capture; or record the program again",
    )


class Keeper:
    """Finds each file that a journal names, and saves beside the capture those that had no path."""

    def __init__(self, journals: Path, capture: Path, saver: Saver, note: Note) -> None:
        self._journals, self._saver, self._note = journals, saver, note
        self._folder = capture.with_name(f"{capture.name}.files")
        self._kept: dict[UsedFile, KeptFile] = {}

    def keep(self, used: UsedFile) -> KeptFile:
        if used not in self._kept:
            self._kept[used] = self._in_place(used) or self._saved(used)
            self._saver.protect(Path(self._kept[used].path))
        return self._kept[used]

    def _in_place(self, used: UsedFile) -> KeptFile | None:
        if used.path is None or not os.path.isfile(used.path):
            return None
        file = kept(Path(used.path))
        is_untouched = (file.size, file.modified) == (used.size, used.modified)
        return file if is_untouched or file.digest == used.copy else None

    def _saved(self, used: UsedFile) -> KeptFile:
        what = "has changed" if os.path.exists(used.path or "") else "is gone"
        if used.copy is None:
            raise FileChanged(
                f"{used.path} {what} since the program loaded it, so its calls cannot be replayed",
                hint="have the program leave the file as it is, and record it again",
            )
        copy = self._journals / used.copy
        path = self._folder / f"{_digest(copy)[:16]}{copy.suffix or '.vmfb'}"
        try:
            self._folder.mkdir(exist_ok=True)
        except OSError as error:
            raise UsageError(f"cannot write {self._folder}: {error.strerror}") from error
        if not (path.is_file() and filecmp.cmp(path, copy, shallow=False)):
            with self._saver.replacing(path) as draft:
                shutil.copyfile(copy, draft)
        if used.path:
            self._note(f"{used.path} {what} since the program loaded it; {path} is what it was")
        else:
            held = "parameters that were" if copy.suffix else "a module that was"
            self._note(f"{path} holds {held} only in the program's memory")
        return kept(path)


def _holds(path: Path, file: KeptFile) -> bool:
    if not path.is_file() or (status := path.stat()).st_size != file.size:
        return False
    return status.st_mtime_ns == file.modified or _digest(path) == file.digest


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
