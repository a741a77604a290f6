"""IREE's builds, kept for when a file is compiled again by the same release with the same flags."""

import hashlib
import os
import re
import sys
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import IO, Literal, NamedTuple

import msgspec

from irscope.compiler.cache.disk import IREE_BUILDS
from irscope.compiler.cache.modules import stamp
from irscope.driver.iree_compiler.command import asks_for_dumps
from irscope.driver.iree_compiler.history import History
from irscope.emulator.kernel import KernelIr
from irscope.inputs.files import InputFile
from irscope.targets import find_target

Detail = Literal["module", "kernels", "milestones", "passes"]

KERNEL_SOURCES = "iree-kernels"
"""The name of the blob in which a capture keeps `Notes.kernel_sources`."""

_LENGTH_BYTES = 8
_HEAD_BYTES = 4096
_IN_A_WHEEL = "iree/compiler/_mlir_libs"
_NAMES_A_FILE = re.compile(rb"executable\.object<")
_READERS = (
    "driver/iree_compiler",
    "importers",
    "ir/skeleton",
    "vm/isa",
    "vm/debug_info.py",
    "vm/packing.py",
)
"""The parts of irscope that make an entry of what IREE prints."""


class Notes(NamedTuple):
    """What was learnt by watching a compile."""

    debug_info: str
    kernel_sources: str
    history: History


class IreeBuild(NamedTuple):
    module: memoryview
    notes: Notes | None = None
    kernels: Sequence[KernelIr] = ()
    """Only for the detail `kernels`: the last IR of each before LLVM or SPIR-V."""


class StoredBuilds:
    """The places in the cache for one file and one command, with one for each `Detail`."""

    def __init__(self, command: Sequence[str], file: InputFile, *, is_enabled: bool) -> None:
        self._flags, self._source = command[1:], file.path
        self._key: tuple[object, ...] | None = None
        if is_enabled and _is_repeatable(self._flags, file) and (release := _release(command[0])):
            self._stamps = self._read_stamps()
            with file.path.open("rb") as source:
                content = hashlib.file_digest(source, "sha256").hexdigest()
            host = find_target("host")
            settings = sorted(each for each in os.environ.items() if each[0].startswith("IREE_"))
            machine = release, host.architecture, sorted(host.features.split(",")), settings
            self._key = content, file.name, list(self._flags), self._stamps[1:], machine, _readers()

    def get(self, detail: Detail) -> IreeBuild | None:
        if self._key is None or (entry := IREE_BUILDS.get(self._key_of(detail))) is None:
            return None
        size = int.from_bytes(entry[-_LENGTH_BYTES:])
        try:
            rest = msgspec.msgpack.decode(
                entry[size:-_LENGTH_BYTES], type=tuple[Notes | None, tuple[KernelIr, ...]]
            )
        except msgspec.DecodeError:  # The records of a capture have changed since.
            return None
        return IreeBuild(entry[:size], *rest)

    def put(self, detail: Detail, build: IreeBuild) -> None:
        """Store a build, unless the source or a file that a flag names changed meanwhile.

        That is also how a flag that writes a file is told, which must do so the next time too.
        """
        if self._key is None or self._read_stamps() != self._stamps:
            return
        parts = build.module, msgspec.msgpack.encode((build.notes, build.kernels))

        def write(file: IO[bytes]) -> None:
            file.writelines([*parts, len(build.module).to_bytes(_LENGTH_BYTES)])

        if sum(map(len, parts)) < IREE_BUILDS.limit_bytes // 2:
            IREE_BUILDS.put(self._key_of(detail), write)

    def _key_of(self, detail: Detail) -> bytes:
        return ascii((self._key, detail)).encode()

    def _read_stamps(self) -> list[object]:
        paths = [self._source, *_named_paths(self._flags)]
        return [(path.absolute(), stamp(path)) for path in paths if os.path.exists(path)]


def _is_repeatable(flags: Sequence[str], file: InputFile) -> bool:
    """Return False if the compile may read or write files that its flags do not name one by one."""
    if asks_for_dumps(flags) or any(flag.startswith("@") for flag in flags):
        return False
    are_files = all(os.path.isfile(path) for path in _named_paths(flags) if os.path.exists(path))
    return are_files and not _NAMES_A_FILE.search(file.mapped())


def _named_paths(flags: Sequence[str]) -> Iterator[Path]:
    """Yield each part of a flag that may be a path, as in `--a=scope=x.irpa` or `--b=s.mlir@f`."""
    for flag in flags:
        value = flag.partition("=")[2] if flag.startswith("-") else flag
        yield from map(Path, filter(None, dict.fromkeys([value, *re.split(r"[=,@:{}\s]", value)])))


def _release(program: str) -> list[object]:
    """Return the stamps of the program and its library, or nothing if they do not tell the release.

    `--version` is slow, and the same for all builds of a checkout. A user's script may do anything.
    """
    path = Path(program).resolve()
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    is_native = head.startswith(b"\x7fELF")
    prefix = path.parent.parent
    if is_native:
        folders = [path.parent, prefix / "lib", *_listed("LD_LIBRARY_PATH")]
    elif b"from iree.compiler.tools" in head:
        is_ours = prefix == Path(sys.prefix).resolve()
        sites = map(Path, sys.path) if is_ours else prefix.glob("lib/python*/*-packages")
        folders = [site / _IN_A_WHEEL for site in (*_listed("PYTHONPATH"), *sites)]
    else:
        return []
    libraries = {each.resolve() for folder in folders for each in folder.glob("libIREECompiler*")}
    if not (libraries or is_native):
        return []
    return [stamp(each) for each in (path, *sorted(libraries)) if each.exists()]


def _listed(variable: str) -> list[Path]:
    return [Path(each) for each in os.environ.get(variable, "").split(os.pathsep) if each]


@cache
def _readers() -> list[tuple[int, ...]]:
    parts = [Path(__file__).parents[2] / name for name in _READERS]
    files = (file for part in parts for file in (part, *part.rglob("*.py")) if file.is_file())
    return [stamp(file) for file in sorted(files)]
