"""The `irscope.debug` module attribute: what our compiler knows that a `.vmfb` cannot hold.

It is stored as versioned JSON, in which each origin and each tensor stands once, named by index.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, Generic, Literal, NamedTuple, TypeVar

import msgspec
from msgspec import Struct

from irscope.support.origin import Origin, Origins
from irscope.vm.packing import NamedTensor, Packing

if TYPE_CHECKING:
    from irscope.vm.module import Module

ATTRIBUTE = "irscope.debug"

Category = Literal["constant", "variable", "transient", "external", "staging"]

CheckKind = Literal["index", "shape", "operands", "size", "uninitialised"]
"""What an assertion that the compiler added compares.

`index`: an index and the size of its axis. `shape`: a size that a cast or a reshape has, and the
one that it needs. `operands`: the sizes of two operands. `size`: a new tensor's size and its limit.
`uninitialised`: nothing, for it is reached only by a read of what nothing wrote.
"""

Formula = int | str
"""A number, or integer arithmetic on the entry point's dimensions: `arg0.dim1 * 320`."""

VARIANT_MARK = "_for_"
"""What stands between a kernel's name and the case, in the name of a specialized copy."""


class Site(NamedTuple):
    """One instruction."""

    function: str
    offset: int


class TensorInfo(Struct, frozen=True, omit_defaults=True):
    """A tensor within an allocation or a binding."""

    type: str
    origins: Origins
    offset: Formula | None
    size: Formula | None
    shape: tuple[Formula | None, ...] = ()
    is_temporary: bool = False
    """It is not the result of its first origin, but something needed on the way to that."""
    name: str | None = None
    """What its compiler calls it, if that is not to be found from its origins."""
    iteration: int | None = None
    """In a batch of a loop's iterations, which of them makes it."""


class AllocationInfo(Struct, frozen=True, omit_defaults=True):
    category: Category
    size: Formula | None
    tensors: tuple[TensorInfo, ...]
    is_observed: bool = False
    """The tensors are not a plan, but those that the run has put there so far."""


class DispatchInfo(Struct, frozen=True, omit_defaults=True):
    """One call site of a kernel. Equal kernels share a name; their sites do not."""

    kernel: str
    origins: Origins
    bindings: tuple[TensorInfo, ...]
    written: tuple[int, ...]
    """The indices of the bindings that it writes."""
    kept: tuple[int, ...] | None = None
    """As `KernelInfo.kept`, for a kernel of IREE's, which has no such record."""


class LocalBuffer(Struct, frozen=True):
    """One item of a kernel's shared memory or stack."""

    type: str
    bytes: int | None
    """Its size with padding and pipeline stages; None if only known at run time."""
    space: Literal["shared", "stack"]
    padding_bytes: int = 0
    copies: int = 1
    origins: Origins = ()


class KernelInfo(Struct, frozen=True):
    name: str
    origins: Origins
    schedule: str
    workgroup_size: tuple[int, int, int]
    buffers: tuple[LocalBuffer, ...]
    shared_memory_limit: int | None
    stack_limit: int
    ir: str = ""
    kept: tuple[int, ...] = ()
    """The bindings that it writes in place or in part, so that what they held before matters."""
    tensor_ir: str = ""
    """Its IR before it was scheduled, from which a profile counts its work."""


class AssertionInfo(NamedTuple):
    """What it means to reach a `vm.fail`. The site's origins are those of the assertion."""

    left: str | None = None
    """With `sign` and `right`, the comparison of two registers that did not hold, if any."""
    sign: str | None = None
    right: str | None = None
    check: CheckKind | None = None
    """None for the program's own assertions."""
    kernel: str | None = None
    """The kernel that failed, if the host only passes its report on."""
    launch: str | None = None
    """The register that holds `FailedAssertion.launch`."""


class DebugInfo(Struct, frozen=True):
    target: str
    instructions: dict[Site, Origins] = {}
    allocations: dict[Site, AllocationInfo] = {}
    """Each allocation, by the call that allocates or imports the buffer."""
    dispatches: dict[Site, DispatchInfo] = {}
    """Each dispatch, by the call that records it."""
    kernels: dict[str, KernelInfo] = {}
    assertions: dict[Site, AssertionInfo] = {}
    globals: dict[str, str] = {}
    """The name of each, as `{"global.i8": "@count"}`."""
    packing: Packing | None = None
    """What a build of IREE's has in place of `allocations` and `dispatches`."""

    @staticmethod
    def of(module: "Module") -> "DebugInfo | None":
        """Return the module's debug info, or None if it has none that this version can read."""
        return _decode(module.attrs[ATTRIBUTE]) if ATTRIBUTE in module.attrs else None

    def moved(self, places: Callable[[Site], Iterable[Site]]) -> "DebugInfo":
        """Return the same facts for other code, in which `places` says where each site is."""
        tables = {
            name: {new: fact for site, fact in getattr(self, name).items() for new in places(site)}
            for name in _BY_SITE
        }
        packing = self.packing
        if packing:
            stores: dict[str, dict[int, tuple[NamedTensor, ...]]] = {}
            for function, by_offset in packing.stores.items():
                for offset, tensors in by_offset.items():
                    for new in places(Site(function, offset)):
                        stores.setdefault(new.function, {})[new.offset] = tensors
            packing = msgspec.structs.replace(packing, stores=stores)
        return msgspec.structs.replace(self, packing=packing, **tables)


_BY_SITE = ("instructions", "allocations", "dispatches", "assertions")


def merged(infos: Sequence[DebugInfo]) -> DebugInfo:
    """Return the facts of several modules as one's. Where they disagree, the last one's hold."""
    tables = {
        name: {key: fact for info in infos for key, fact in getattr(info, name).items()}
        for name in (*_BY_SITE, "kernels")
    }
    return msgspec.structs.replace(infos[-1], **tables)


T = TypeVar("T", bound=Hashable)
Indices = tuple[int, ...]


class _Tensor(NamedTuple):
    type: str
    origins: int
    offset: Formula | None
    size: Formula | None
    shape: tuple[Formula | None, ...]
    is_temporary: bool = False
    name: str | None = None
    iteration: int | None = None


class _Stored(Struct):
    """Fields may be added, with defaults; any other change takes a new version."""

    version: Literal[1]
    target: str
    strings: list[str]
    origins: list[tuple[int, int, int, int]]
    origin_lists: list[Indices]
    tensors: list[_Tensor]
    instructions: dict[str, list[tuple[int, int]]]
    allocations: list[tuple[Site, Category, Formula | None, Indices]]
    dispatches: list[tuple[Site, str, int, Indices, Indices]]
    kernels: dict[str, KernelInfo]
    assertions: list[tuple[Site, AssertionInfo]]
    inferred_layers: dict[int, int] = {}
    """The string of each origin that has one."""
    globals: dict[str, str] = {}
    packing: Packing | None = None


class _Pool(dict[T, int], Generic[T]):
    def __missing__(self, key: T) -> int:
        self[key] = len(self)
        return self[key]

    def indices(self, keys: Iterable[T]) -> Indices:
        return tuple(self[key] for key in keys)


def encode(info: DebugInfo) -> str:
    strings, origins = _Pool[str](), _Pool[Origin]()
    lists, tensors = _Pool[Origins](), _Pool[TensorInfo]()
    instructions: dict[str, list[tuple[int, int]]] = {}
    for site, each in info.instructions.items():
        instructions.setdefault(site.function, []).append((site.offset, lists[each]))
    allocations = [
        (site, each.category, each.size, tensors.indices(each.tensors))
        for site, each in info.allocations.items()
    ]
    dispatches = [
        (site, each.kernel, lists[each.origins], tensors.indices(each.bindings), each.written)
        for site, each in info.dispatches.items()
    ]
    assertions = list(info.assertions.items())
    # Each of these fills the pool that the next one empties.
    tensor_rows = [
        _Tensor(
            t.type, lists[t.origins], t.offset, t.size, t.shape, t.is_temporary, t.name, t.iteration
        )
        for t in tensors
    ]
    list_rows = [origins.indices(each) for each in lists]
    origin_rows = [(strings[o.file], o.line, o.column, strings[o.loc]) for o in origins]
    layers = {n: strings[o.inferred_layer] for n, o in enumerate(origins) if o.inferred_layer}
    pools = list(strings), origin_rows, list_rows, tensor_rows
    sites = instructions, allocations, dispatches
    stored = _Stored(1, info.target, *pools, *sites, info.kernels, assertions, layers)
    stored.globals, stored.packing = info.globals, info.packing
    return msgspec.json.encode(stored).decode()


def _decode(text: str) -> DebugInfo | None:
    try:
        return _expand(msgspec.json.decode(text, type=_Stored))
    except (msgspec.DecodeError, IndexError):
        return None


def _expand(stored: _Stored) -> DebugInfo:
    strings = stored.strings
    layers = {index: strings[string] for index, string in stored.inferred_layers.items()}
    origins = [
        Origin(strings[file], line, column, strings[loc], layers.get(index, ""))
        for index, (file, line, column, loc) in enumerate(stored.origins)
    ]
    lists = [_pick(origins, indices) for indices in stored.origin_lists]
    tensors = [
        TensorInfo(
            t.type, lists[t.origins], t.offset, t.size, t.shape, t.is_temporary, t.name, t.iteration
        )
        for t in stored.tensors
    ]
    return DebugInfo(
        stored.target,
        {
            Site(function, offset): lists[index]
            for function, rows in stored.instructions.items()
            for offset, index in rows
        },
        {
            site: AllocationInfo(category, size, _pick(tensors, held))
            for site, category, size, held in stored.allocations
        },
        {
            site: DispatchInfo(kernel, lists[index], _pick(tensors, bindings), written)
            for site, kernel, index, bindings, written in stored.dispatches
        },
        stored.kernels,
        dict(stored.assertions),
        stored.globals,
        stored.packing,
    )


def _pick(pool: Sequence[T], indices: Indices) -> tuple[T, ...]:
    return tuple(pool[index] for index in indices)
