"""A bytecode module as data. `irscope.vm.vmfb` reads and writes it."""

import mmap
from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import IntFlag
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from irscope.support.origin import Origin

BYTECODE_VERSION = 17
HAL_VERSION = 7
DECLARATION = "iree.abi.declaration"
"""The function attribute that holds an entry point's tensor types."""


class Feature(IntFlag):
    """What a function needs of its VM."""

    F32 = 1
    F64 = 2
    YIELD = 4
    UNWIND = 8


class FileLocation(Struct, frozen=True):
    file: str
    line: int
    column: int


class NameLocation(Struct, frozen=True):
    name: str
    child: "Location | None" = None


class CallSiteLocation(Struct, frozen=True):
    callee: "Location | None"
    caller: "Location | None"


class FusedLocation(Struct, frozen=True):
    parts: tuple["Location | None", ...]


Location = FileLocation | NameLocation | CallSiteLocation | FusedLocation
"""Where None stands in for one, it is unknown."""


def origins_of(location: Location | None, name: str = "") -> Iterator[Origin]:
    """Yield the file positions within a location, the innermost first."""
    match location:
        case FileLocation(file, line, column):
            yield Origin(file, line, column, f'"{name}"' if name else "")
        case NameLocation(inner_name, child):
            yield from origins_of(child, name or inner_name)
        case CallSiteLocation(callee, caller):
            yield from origins_of(callee, name)
            yield from origins_of(caller)
        case FusedLocation(parts):
            for part in parts:
                yield from origins_of(part, name)


class Dependency(NamedTuple):
    name: str
    minimum_version: int = 0
    optional: bool = False


class Import(NamedTuple):
    name: str
    """Its name with its module's, such as `hal.fence.await`."""
    convention: str
    """Such as `0iICrD_i`."""
    optional: bool = False


class Function(Struct, frozen=True):
    name: str
    """Unique in its module. Made up from the ordinal if the file has none."""
    convention: str
    bytecode: bytes
    block_count: int
    word_count: int
    """The number of its 32-bit registers."""
    ref_count: int
    features: Feature = Feature(0)
    attrs: Mapping[str, str] = {}
    locations: Mapping[int, Location | None] = {}
    """The location of each instruction, by its offset."""


class Deferred(NamedTuple):
    """Bytes that are made each time they are needed, so that few are in memory at once."""

    nbytes: int
    make: Callable[[], memoryview]


class Rodata(Struct, frozen=True):
    """Constant bytes. Many pieces are written one after another, without being joined."""

    pieces: Sequence[bytes | memoryview | Deferred]

    @property
    def size(self) -> int:
        return sum(len(x) if isinstance(x, bytes) else x.nbytes for x in self.pieces)

    @property
    def is_deferred(self) -> bool:
        return any(isinstance(piece, Deferred) for piece in self.pieces)

    def read(self) -> Iterator[bytes | memoryview]:
        return (x.make() if isinstance(x, Deferred) else x for x in self.pieces)

    @property
    def data(self) -> memoryview:
        """The segment's bytes.

        One that was read from a file has one piece, so this copies nothing.
        """
        if not self.size:
            return memoryview(b"")
        if len(self.pieces) == 1:
            return memoryview(next(self.read())).cast("B")
        # Whole pages are aligned, so the CPU device need not copy them a second time.
        joined = mmap.mmap(-1, self.size, flags=mmap.MAP_PRIVATE)
        for piece in self.read():
            joined.write(piece)
        return memoryview(joined).toreadonly()


class Module(Struct, frozen=True):
    name: str = "module"
    functions: Sequence[Function] = ()
    exports: Mapping[str, int] = {}
    """Indices into `functions`."""
    imports: Sequence[Import] = ()
    dependencies: Sequence[Dependency] = ()
    types: Sequence[str] = ()
    """Such as `i32` or `!hal.buffer`."""
    rodata: Sequence[Rodata] = ()
    global_bytes: int = 0
    global_refs: int = 0
    attrs: Mapping[str, str] = {}
    version: int = 0
    bytecode_version: tuple[int, int] = (BYTECODE_VERSION, 0)

    def settled(self) -> "Module":
        """Return the module with nothing deferred, so that it no longer depends on the file it was
        compiled from.
        """
        rodata = [Rodata([each.data]) if each.is_deferred else each for each in self.rodata]
        return replace(self, rodata=rodata)
