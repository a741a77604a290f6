"""The folder that `extract` writes, in which it replaces only what an earlier `extract` wrote."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import msgspec

from irscope.driver.saving import Saver
from irscope.support.errors import UsageError

PROGRAM, README = "dispatch.mlir", "README.md"
_MANIFEST = ".irscope-extract"
"""It holds the SHA-256 of each file as it was written, so that an edited one is the user's."""
_TENSOR = re.compile(r"(?:input|output|expected)\d+\.(?:npy|bin)")


class ExtractFolder:
    def __init__(self, path: Path, saver: Saver) -> None:
        """Refuse the folder at once if it holds a file of the user's under one of our names."""
        self.path, self._saver = path, saver
        self._digests: dict[str, str] = {}
        self._earlier = [
            file
            for file in sorted(path.glob("*"))
            if file.name in (PROGRAM, README) or _TENSOR.fullmatch(file.name)
        ]
        known = self._read_manifest()
        for file in self._earlier:
            saver.check(file)
            if file.is_symlink() or not file.is_file() or _digest(file) != known.get(file.name):
                raise _not_ours(file)

    @contextmanager
    def writing(self, name: str) -> Iterator[IO[bytes]]:
        """Yield the open file. The first clears away the earlier extract, lest the two be mixed."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UsageError(f"cannot make the folder {self.path}: {error.strerror}") from error
        while self._earlier:
            self._earlier.pop().unlink(missing_ok=True)
        with self._saver.writing(self.path / name) as file:
            yield file
        self._digests[name] = _digest(self.path / name)
        with self._saver.writing(self.path / _MANIFEST) as file:
            file.write(msgspec.json.encode(self._digests))

    def write_text(self, name: str, text: str) -> None:
        with self.writing(name) as file:
            file.write(text.encode(errors="replace"))

    def _read_manifest(self) -> dict[str, str]:
        path = self.path / _MANIFEST
        if not path.exists():
            return {}
        try:
            return msgspec.json.decode(path.read_bytes(), type=dict[str, str])
        except msgspec.DecodeError:
            raise _not_ours(path) from None


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _not_ours(path: Path) -> UsageError:
    return UsageError(
        f"{path} is not as an earlier extract wrote it, so it is not replaced",
        hint="give -o a new or empty folder",
    )
