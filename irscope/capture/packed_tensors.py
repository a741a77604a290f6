"""Following the tensors of one of IREE's builds through a run, to type and name each binding."""

import math
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from irscope.support.dtypes import BY_NAME
from irscope.support.formulas import evaluate
from irscope.support.origin import Origins
from irscope.vm.debug_info import DispatchInfo, Site, TensorInfo
from irscope.vm.observer import Access, Dispatched, Submitted
from irscope.vm.packing import (
    BoundTensor,
    NamedTensor,
    Packing,
    Result,
    binding_numbers,
    results_key,
)

_UNTYPED = TensorInfo("", (), None, None)


class _Range(NamedTuple):
    offset: int
    length: int

    def overlaps_any(self, others: Iterable["_Range"]) -> bool:
        start, end = self.offset, self.offset + self.length
        return any(offset < end and start < offset + length for offset, length in others)


class _Contents:
    """What is known of one buffer."""

    def __init__(self) -> None:
        self.variables: dict[_Range, TensorInfo] = {}
        """The program's globals and parameters."""
        self.results: list[tuple[_Range, TensorInfo]] = []
        """All that dispatches have written, in order."""
        self.intact: dict[_Range, TensorInfo] = {}
        """Those of the results that nothing has overwritten."""
        self.others: dict[_Range, TensorInfo] = {}
        """The compiler's own constants, and what was read though no dispatch wrote it whole."""

    def at(self, place: _Range) -> TensorInfo | None:
        return self.variables.get(place) or self.intact.get(place) or self.others.get(place)

    def overwrite(self, place: _Range) -> None:
        start, end = place.offset, place.offset + place.length
        for each in [it for it in self.intact if it.offset < end and start < it.offset + it.length]:
            del self.intact[each]

    def tensors(self) -> tuple[TensorInfo, ...]:
        listed = [*self.variables.items()]
        listed += (each for each in self.results if not each[0].overlaps_any(self.variables))
        taken = {place for place, _ in listed}
        for place, tensor in self.others.items():
            if not place.overlaps_any(taken):
                taken.add(place)
                listed.append((place, tensor))
        return tuple(replace(tensor, offset=place.offset) for place, tensor in listed)


class PackedTensors:
    def __init__(self, packing: Packing) -> None:
        self.packing = packing
        self._buffers: defaultdict[int, _Contents] = defaultdict(_Contents)
        self._changed: set[int] = set()
        self._transfers: dict[int, dict[Site | None, list[Access]]] = {}
        """For each submission, what is written just before each dispatch, and after the last."""
        self._infos: dict[DispatchInfo, DispatchInfo] = {}
        """Equal ones are made the same object, which a capture then stores once."""

    def place(self, buffer: int, offset: int, named: NamedTensor) -> None:
        """Note that a global or a parameter lies at its own offset from `offset`."""
        tensor = TensorInfo(
            named.type, named.origins, 0, named.size, (), not named.name, named.name
        )
        contents, place = self._buffers[buffer], _Range(offset + named.offset, named.size)
        known = contents.variables if named.name else contents.others
        if known.get(place) != tensor:
            known[place] = tensor
            self._changed.add(buffer)

    def submit(self, event: Submitted, dispatch_sites: Container[Site | None]) -> None:
        """Note where a submission's fills and copies come among its dispatches."""
        transfers = self._transfers[event.id] = defaultdict(list)
        pending: list[Access] = []
        for access in event.accesses:
            if access.site in dispatch_sites and pending:
                transfers[access.site] += pending
                pending = []
            elif access.site not in dispatch_sites and access.writes:
                pending.append(access)
        transfers[None] += pending

    def finish(self, submission: int) -> None:
        self._overwrite(self._transfers.pop(submission, {}).get(None, ()))

    def forget(self, buffer: int) -> None:
        self._buffers.pop(buffer, None)
        self._changed.discard(buffer)

    def take_changes(self) -> Iterator[tuple[int, tuple[TensorInfo, ...]]]:
        """Yield each buffer that has gained a tensor, with all of its tensors."""
        while self._changed:
            buffer = self._changed.pop()
            yield buffer, self._buffers[buffer].tensors()

    def launch(
        self, event: Dispatched, origins: Origins
    ) -> tuple[Sequence[Access], DispatchInfo | None]:
        """Return the bindings of a dispatch, with one for each tensor, and what each holds."""
        self._overwrite(self._transfers.get(event.submission, {}).get(event.site, ()))
        kernel, count = self.packing.kernels.get(event.export.name), len(event.bindings)
        if kernel is None or any(each.binding >= count for each in kernel.tensors):
            self._overwrite(each for each in event.bindings if each.writes is not False)
            return event.bindings, None
        accesses = {n: each._replace(writes=False) for n, each in enumerate(event.bindings)}
        tensors = dict.fromkeys(accesses, _UNTYPED)
        numbers = binding_numbers((each.binding for each in kernel.tensors), count)
        for number, bound in zip(numbers, kernel.tensors):
            access = event.bindings[bound.binding]._replace(writes=bound.writes)
            accesses[number], tensors[number] = _narrowed(access, bound, event.constants)
            if not bound.writes:
                tensors[number] = self._read(accesses[number], tensors[number])
        written = {number: bound for number, bound in zip(numbers, kernel.tensors) if bound.writes}
        key = results_key(origins[0], kernel.written_shapes) if origins else ""
        results = self.packing.results.get(key) or [Result(origins)] * len(written)
        for (number, bound), result in zip(written.items(), results):
            tensors[number] = self._write(accesses[number], tensors[number], bound, result)
        kept = tuple(number for number, bound in written.items() if bound.reads)
        bindings = tuple(tensors.values())
        origins = self.packing.with_fused(event.export.name, origins)
        info = DispatchInfo(event.export.name, origins, bindings, tuple(sorted(written)), kept)
        return tuple(accesses.values()), self._infos.setdefault(info, info)

    def _overwrite(self, accesses: Iterable[Access]) -> None:
        for access in accesses:
            if contents := self._buffers.get(access.buffer):
                contents.overwrite(_Range(access.offset, access.length))

    def _read(self, access: Access, tensor: TensorInfo) -> TensorInfo:
        contents, place = self._buffers[access.buffer], _Range(access.offset, access.length)
        if not tensor.type:
            return tensor
        if (known := contents.at(place)) is None:
            contents.others[place] = known = tensor
            self._changed.add(access.buffer)
        is_temporary = known.is_temporary
        return replace(tensor, origins=known.origins, is_temporary=is_temporary, name=known.name)

    def _write(
        self, access: Access, tensor: TensorInfo, bound: BoundTensor, result: Result
    ) -> TensorInfo:
        contents, place = self._buffers[access.buffer], _Range(access.offset, access.length)
        contents.overwrite(place)
        if not tensor.type:
            return tensor
        shape = _shape_of(result, bound, tensor)
        tensor = replace(tensor, origins=result.origins, is_temporary=shape is None)
        if shape is not None:
            tensor = replace(tensor, type=_type(shape, bound.element), shape=shape)
        if variable := contents.variables.get(place):
            return replace(tensor, name=variable.name)
        if not place.overlaps_any(contents.variables):
            contents.intact[place] = tensor
            contents.results.append((place, tensor))
            self._changed.add(access.buffer)
        return tensor


def _narrowed(
    access: Access, bound: BoundTensor, constants: tuple[int, ...]
) -> tuple[Access, TensorInfo]:
    """Return the tensor's own part of its binding, or all of that if the part is not known."""
    offset, tensor = _evaluated(bound, constants)
    if not isinstance(tensor.size, int) or not 0 <= offset <= access.length - tensor.size:
        return access, _UNTYPED
    return access._replace(offset=access.offset + offset, length=tensor.size), tensor


@lru_cache(1 << 15)
def _evaluated(bound: BoundTensor, constants: tuple[int, ...]) -> tuple[int, TensorInfo]:
    """Return a tensor's offset within its binding, and its type, in one launch."""
    words = {f"word{number}": word & 0xFFFFFFFF for number, word in enumerate(constants)}
    values = [evaluate(formula, words) for formula in (bound.offset, *bound.shape)]
    if not bound.element or None in values:
        return 0, _UNTYPED
    offset, *shape = (each for each in values if each is not None)
    size = math.prod(shape) * BY_NAME[bound.element].size
    return offset, TensorInfo(_type(shape, bound.element), (), 0, size, tuple(shape))


def _shape_of(result: Result, bound: BoundTensor, tensor: TensorInfo) -> tuple[int, ...] | None:
    """Return the shape of the op's result in this launch, or None if the tensor is not that."""
    if result.shape is None or bound.is_tiled:
        return None
    sizes = [size for size in tensor.shape if isinstance(size, int)]
    dynamic = [size for size, formula in zip(sizes, bound.shape) if isinstance(formula, str)]
    static = math.prod(size for size in result.shape if size is not None)
    if result.shape.count(None) == 1 and static:
        dynamic = [math.prod(sizes) // static]
    rest = iter(dynamic)
    shape = tuple(next(rest, -1) if size is None else size for size in result.shape)
    return shape if -1 not in shape and math.prod(shape) == math.prod(sizes) else None


def _type(shape: Sequence[int], element: str) -> str:
    return f"tensor<{'x'.join(map(str, [*shape, element]))}>"
