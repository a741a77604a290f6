"""Whole modules, kept for when a file is compiled again. Finding one loads no pass."""

import hashlib
import os
import sys
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import IO

from msgspec.structs import replace

from irscope.compiler.cache.disk import MODULES
from irscope.compiler.options import CompileOptions
from irscope.vm import vmfb
from irscope.vm.module import Module

_LIBRARIES = ("llvmlite", "numpy", "ml_dtypes")


class StoredModule:
    """The place in the cache for one file, compiled in one way."""

    def __init__(self, source: Path, name: str, options: CompileOptions) -> None:
        """Make the key from the file's content, its name (which origins hold) and the options."""
        self._source, self._stamp = source, stamp(source)
        with source.open("rb") as file:
            content = hashlib.file_digest(file, "sha256").hexdigest()
        skipped = sorted(options.skip_passes)  # A set has no order to print in.
        others = replace(options, skip_passes=frozenset())
        self._key = ascii((content, name, skipped, others, _installation())).encode()

    def get(self) -> memoryview | None:
        """Return the bytes of the stored `.vmfb`, if there is one."""
        return MODULES.get(self._key)

    def put(self, module: Module) -> memoryview | None:
        """Store the module, and return what `get` would, or None if it was not kept."""

        def write(file: IO[bytes]) -> None:
            vmfb.write(module, file)
            if stamp(self._source) != self._stamp:
                raise OSError("an editor saved the file while it was being compiled")

        if sum(each.size for each in module.rodata) >= MODULES.limit_bytes // 2:
            return None
        return MODULES.put(self._key, write)


def stamp(path: str | Path) -> tuple[int, ...]:
    """Return what changes whenever a file is written."""
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


@cache
def _installation() -> str:
    """Return a digest that changes when the compiler does, also where it is edited in place."""
    specs = map(find_spec, _LIBRARIES)
    libraries = [spec.origin for spec in specs if spec and spec.origin]
    stamps = [sys.version, *map(stamp, [*libraries, *sorted(_own_files())])]
    return hashlib.sha256(ascii(stamps).encode()).hexdigest()


def _own_files() -> Iterator[str]:
    for folder, inner, names in os.walk(Path(__file__).parents[2]):
        inner[:] = set(inner) - {"__pycache__"}
        yield from (os.path.join(folder, name) for name in names)
