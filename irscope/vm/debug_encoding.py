"""`DebugInfo` as versioned JSON. Each origin and each tensor is stored once, and named by index."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Generic, Literal, NamedTuple, TypeVar

import msgspec

from irscope.support.origin import Origin, Origins
from irscope.vm.debug_info import (
    AllocationInfo,
    AssertionInfo,
    Category,
    DebugInfo,
    DispatchInfo,
    Formula,
    KernelInfo,
    Site,
    TensorInfo,
)

T = TypeVar("T", bound=Hashable)
Indices = tuple[int, ...]


class _Tensor(NamedTuple):
    type: str
    origins: int
    offset: Formula | None
    size: Formula | None
    shape: tuple[Formula | None, ...]
    is_temporary: bool = False


class _Stored(msgspec.Struct):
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
        _Tensor(t.type, lists[t.origins], t.offset, t.size, t.shape, t.is_temporary)
        for t in tensors
    ]
    list_rows = [origins.indices(each) for each in lists]
    origin_rows = [(strings[o.file], o.line, o.column, strings[o.loc]) for o in origins]
    pools = list(strings), origin_rows, list_rows, tensor_rows
    stored = _Stored(
        1, info.target, *pools, instructions, allocations, dispatches, info.kernels, assertions
    )
    return msgspec.json.encode(stored).decode()


def decode(text: str) -> DebugInfo | None:
    try:
        return _expand(msgspec.json.decode(text, type=_Stored))
    except (msgspec.DecodeError, IndexError):
        return None


def _expand(stored: _Stored) -> DebugInfo:
    strings = stored.strings
    origins = [Origin(strings[f], line, at, strings[loc]) for f, line, at, loc in stored.origins]
    lists = [_pick(origins, indices) for indices in stored.origin_lists]
    tensors = [
        TensorInfo(
            each.type, lists[each.origins], each.offset, each.size, each.shape, each.is_temporary
        )
        for each in stored.tensors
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
    )


def _pick(pool: Sequence[T], indices: Indices) -> tuple[T, ...]:
    return tuple(pool[index] for index in indices)
