"""Whole modules and other results, kept for when they come again. Finding one loads no pass."""

import hashlib
import os
import pickle
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import IO, TYPE_CHECKING, TypeVar, cast

from irscope.compiler.cache import KERNELS, MODULES, digest
from irscope.compiler.options import CompileOptions

if TYPE_CHECKING:
    from irscope.vm.module import Module

T = TypeVar("T")

_LIBRARIES = ("llvmlite", "numpy", "ml_dtypes")


class StoredModule:
    """The place in the cache for one file, compiled in one way."""

    def __init__(self, source: Path, name: str, options: CompileOptions) -> None:
        """The name counts too, since origins hold it."""
        self._source, self._stamp = source, _stamp(source)
        settings = ascii((name, describe(options)))
        with source.open("rb") as file:
            self._key = digest(file, settings, os.fstat(file.fileno()).st_size)

    def get(self) -> memoryview | None:
        """The bytes of its `.vmfb`."""
        return MODULES.get(self._key)

    def get_passes(self) -> memoryview | None:
        """What was recorded of its compile, if that was watched."""
        return MODULES.get(self._key + b"passes")

    def put(self, module: "Module", passes: bytes | None = None) -> memoryview | None:
        """Gives what `get` would, if it was kept."""
        from irscope.vm import vmfb

        def write(file: IO[bytes]) -> None:
            vmfb.write(module, file)
            if _stamp(self._source) != self._stamp:
                raise OSError("an editor saved the file while it was being compiled")

        if sum(each.size for each in module.rodata) >= MODULES.limit_bytes // 2:
            return None
        kept = MODULES.put(self._key, write)
        if kept and passes:
            MODULES.put(self._key + b"passes", lambda file: file.write(passes))
        return kept


def describe(options: CompileOptions) -> str:
    """All that a compile depends on, but for its input."""
    plain = replace(options, skip_passes=frozenset())  # A set has no order to print in.
    return ascii((sorted(options.skip_passes), plain, _installation()))


def remembered(question: object, answer: Callable[[], T]) -> T:
    """For a search that is slow. The `repr` of the question holds all that it depends on."""
    key = ascii((question, _installation())).encode()
    if found := KERNELS.get(key):
        return cast(T, pickle.loads(found))
    made = answer()
    KERNELS.put(key, partial(pickle.dump, made))
    return made


def _stamp(path: str | Path) -> tuple[int, ...]:
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


@cache
def _installation() -> str:
    """Changes when the compiler does, also where it is edited in place."""
    specs = map(find_spec, _LIBRARIES)
    libraries = [spec.origin for spec in specs if spec and spec.origin]
    stamps = [sys.version, *map(_stamp, [*libraries, *sorted(_own_files())])]
    return hashlib.sha256(ascii(stamps).encode()).hexdigest()


def _own_files() -> Iterator[str]:
    for folder, inner, names in os.walk(Path(__file__).parent.parent):
        inner[:] = set(inner) - {"__pycache__"}
        yield from (os.path.join(folder, name) for name in names)
