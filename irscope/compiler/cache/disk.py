"""What was compiled before, on disk, by content. Any trouble with the disk costs a recompile."""

import hashlib
import os
import tempfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO

import platformdirs
from msgspec import Struct

from irscope.support.errors import UsageError
from irscope.support.mapping import map_file

_CHECKSUM_BYTES = 8
_DISK_BLOCK = 4096
_CHUNK_BYTES = 1 << 18


class Cache(Struct, frozen=True):
    """An entry appears whole or not at all, and never changes, so processes may share these."""

    name: str
    limit_bytes: int
    shards: int = 1
    """Each keeps to its part of the limit, so that no write has to list all entries."""

    def get(self, key: bytes) -> memoryview | None:
        path = self._path(key)
        try:
            entry = map_file(path)
            with path.open("rb") as file:
                checksum = _checksum(file, len(entry) - _CHECKSUM_BYTES)
        except (OSError, UsageError):
            return None
        if entry[-_CHECKSUM_BYTES:] != checksum:
            return None
        with suppress(OSError):
            os.utime(path)
        return entry[:-_CHECKSUM_BYTES]

    def put(self, key: bytes, write: Callable[[IO[bytes]], object]) -> memoryview | None:
        """Store an entry, and return what `get` would, or None if it could not be written."""
        path, entry = self._path(key), None
        with suppress(OSError, UsageError):
            path.parent.mkdir(parents=True, exist_ok=True)
            descriptor, draft = tempfile.mkstemp(dir=path.parent)
            try:
                with open(descriptor, "w+b") as file:
                    write(file)
                    file.write(_checksum(file, file.tell()))
                entry = map_file(draft)[:-_CHECKSUM_BYTES]
                os.replace(draft, path)
            finally:
                Path(draft).unlink(missing_ok=True)
            self._trim(path.parent)
        return entry

    def _path(self, key: bytes) -> Path:
        hashed = hashlib.sha256(key)
        shard = f"{hashed.digest()[0] % self.shards:02x}"
        return platformdirs.user_cache_path("irscope") / self.name / shard / hashed.hexdigest()

    def _trim(self, shard: Path) -> None:
        entries = [(path.stat(), path) for path in shard.iterdir()]
        entries.sort(key=lambda entry: entry[0].st_mtime_ns, reverse=True)
        total = 0
        for status, path in entries:
            total += max(status.st_size, _DISK_BLOCK)
            if total > self.limit_bytes // self.shards:
                path.unlink(missing_ok=True)


KERNELS = Cache("kernels", 256 << 20, shards=256)
MODULES = Cache("modules", 768 << 20)
IREE_BUILDS = Cache("iree-builds", 2 << 30)


def _checksum(file: IO[bytes], size: int) -> bytes:
    """Return the CRC of a file's first bytes, read in pieces to keep weights out of memory."""
    file.seek(0)
    crc = 0
    for start in range(0, size, _CHUNK_BYTES):
        crc = zlib.crc32(file.read(min(_CHUNK_BYTES, size - start)), crc)
    return b"crc:" + crc.to_bytes(4)
