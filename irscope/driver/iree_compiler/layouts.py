"""Working out where the tensors of a build lie, and whose they are, from the IR of its phases."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from operator import mul

from irscope.driver.iree_compiler.kernels import KernelSource, kernel_sources
from irscope.driver.iree_compiler.origins import Tagger
from irscope.driver.iree_compiler.subspans import Subspan
from irscope.importers.dialects.iree_packing import (
    DispatchRegion,
    Written,
    dispatch_regions,
    global_tensors,
    placements,
)
from irscope.support.dtypes import BY_NAME
from irscope.support.origin import Origins
from irscope.vm.debug_info import Site
from irscope.vm.packing import (
    BoundTensor,
    KernelTensors,
    NamedTensor,
    Packing,
    Result,
    results_key,
)
from irscope.vm.signature import INITIALIZER, Declared

_ANY_SIZE = 10_007
"""It stands for each dynamic size, and is a prime that no static one is likely to share."""
_GATHERS = re.compile(r"gather|embedding|index|extract|generic|generate", re.IGNORECASE)


def packing_of(
    tagger: Tagger,
    stores: Mapping[Site, str],
    *,
    regions: str,
    flow: str,
    placed: str,
    kernels: str,
) -> Packing:
    """Return the packing. `stores` has the global of each store, and the rest are dumps of IR."""
    named, parameters = _named_tensors(flow, tagger)
    dispatches = _by_results_key(dispatch_regions(regions))
    return Packing(
        {name: _kernel(source) for name, source in kernel_sources(kernels).items()},
        _results(dispatches, tagger),
        _stores(placed, named, stores),
        parameters,
        {key: _fused(alike, tagger) for key, alike in dispatches.items()},
    )


def _kernel(source: KernelSource) -> KernelTensors:
    shapes = (Declared("r", each.type).shape or () for each in source.subspans if each.writes)
    spelt = ("".join(f"{'?' if size is None else size}x" for size in shape) for shape in shapes)
    return KernelTensors(tuple(_bound(source, each) for each in source.subspans), ",".join(spelt))


def _bound(source: KernelSource, subspan: Subspan) -> BoundTensor:
    unknown = BoundTensor(subspan.binding, subspan.reads, subspan.writes)
    declared = Declared("r", subspan.type)
    offset = source.formula_of(subspan.offset) if subspan.offset else 0
    dynamic = [size for name in subspan.sizes if (size := source.formula_of(name)) is not None]
    if declared.shape is None or len(dynamic) != declared.shape.count(None) or offset is None:
        return unknown
    tiling = subspan.tiling(len(declared.shape))
    element = declared.element.name if declared.element else ""
    if element not in BY_NAME or not (tiling or subspan.is_plain):
        return unknown
    shape = [dynamic.pop(0) if size is None else size for size in declared.shape]
    if tiling:
        tiles = dict(zip(tiling.axes, tiling.sizes))
        shape = [f"ceildiv({shape[axis]}, {tiles.get(axis, 1)})" for axis in tiling.outer_order]
        shape += tiling.sizes
    return unknown._replace(
        element=element, shape=tuple(shape), offset=offset, is_tiled=bool(tiling)
    )


def _by_results_key(regions: Iterable[DispatchRegion]) -> dict[str, list[DispatchRegion]]:
    """Return the dispatches, with those together that cannot be told apart as they run."""
    found = defaultdict(list)
    for region in regions:
        if region.origins:
            shapes = ",".join(each.shape for each in region.written)
            found[results_key(region.origins[0], shapes)].append(region)
    return found


def _results(
    dispatches: Mapping[str, Sequence[DispatchRegion]], tagger: Tagger
) -> dict[str, tuple[Result, ...]]:
    """Return each dispatch's results, but not where those that look alike have different ones."""
    found = {
        key: {tuple(_result(each, tagger) for each in region.written) for region in alike}
        for key, alike in dispatches.items()
    }
    return {key: results.pop() for key, results in found.items() if len(results) == 1}


def _fused(alike: Sequence[DispatchRegion], tagger: Tagger) -> Origins:
    """Return the ops that each of these dispatches computes."""
    shared = (each for each in alike[0].fused if all(each in other.fused for other in alike))
    return tuple(map(tagger.restore, shared))


def _result(written: Written, tagger: Tagger) -> Result:
    origins = tuple(map(tagger.restore, written.origins))
    inner = tuple(map(tagger.restore, written.element_origins))
    # A fusion may take the location of its first op, though it does the work of later ones too.
    if origins and inner and inner[0].line > tagger.last_line(origins[0]):
        return Result(inner)
    # A gather that IREE makes of several ops takes the location of its operand.
    if written.gathers and origins and not _GATHERS.search(tagger.op_name(origins[0])):
        return Result(origins)
    wanted = tagger.result_shape(origins[0]) if origins and written.is_last else None
    stored = [None if size == "?" else int(size) for size in written.shape.split("x")[:-1]]
    return Result(origins, wanted if wanted is not None and _is_reshape(stored, wanted) else None)


def _is_reshape(stored: Sequence[int | None], wanted: Sequence[int | None]) -> bool:
    """Return whether one shape only merges axes of the other, as that of a transpose does not."""
    theirs = [_ANY_SIZE if size is None else size for size in wanted]
    static = math.prod(size for size in stored if size is not None)
    dynamic = math.prod(theirs) // static if stored.count(None) == 1 and static else _ANY_SIZE
    ours = [dynamic if size is None else size for size in stored]
    first, second = (set(accumulate(each, mul, initial=1)) for each in (ours, theirs))
    return math.prod(ours) == math.prod(theirs) and (first <= second or second <= first)


def _named_tensors(
    flow: str, tagger: Tagger
) -> tuple[dict[str, NamedTensor], dict[str, NamedTensor]]:
    """Return the globals by IREE's name for each, and the parameters, as the source has them."""
    declared = list(global_tensors(tagger.text))
    by_name = {each.name: each for each in declared}
    by_key = {each.parameter: each for each in declared if each.parameter}
    named, parameters = {}, {}
    for each in global_tensors(flow):
        if (element := BY_NAME.get(str(each.type.element))) is None:
            continue
        type, origins, name = each.type, tuple(map(tagger.restore, each.origins)), None
        original = by_name.get(each.name) or by_key.get(each.parameter or "")
        # IREE drops axes of size 1 and narrows elements, but keeps the order.
        if original and original.type.count == type.count:
            type, name = type.with_shape(original.type.shape), original.name
            origins = tagger.origins_on(original.line)
        tensor = NamedTensor(name, str(type), type.count * element.size, origins)
        if each.parameter:
            parameters[each.parameter] = tensor._replace(name=name or each.parameter)
        if name or not each.parameter:
            named[each.name] = tensor
    return named, parameters


def _stores(
    text: str, named: Mapping[str, NamedTensor], stores: Mapping[Site, str]
) -> dict[str, dict[int, tuple[NamedTensor, ...]]]:
    sharers = dict(_sharers(text, named))
    found: defaultdict[str, dict[int, tuple[NamedTensor, ...]]] = defaultdict(dict)
    for site, name in stores.items():
        if tensors := sharers.get((site.function, name)):
            found[site.function][site.offset] = tensors
    return dict(found)


def _sharers(
    text: str, named: Mapping[str, NamedTensor]
) -> Iterator[tuple[tuple[str, str], tuple[NamedTensor, ...]]]:
    """Yield each function and global, with the globals in the buffer that it stores there.

    A global that cannot be followed through every store is left out, rather than shown stale.
    """
    stored = list(placements(text))
    places = defaultdict(set)
    for each in stored:
        places[each.function, each.name].add((each.buffer, each.offset))
    lost = {name for (_, name), found in places.items() if len(found) > 1}
    lost |= {each.name for each in stored if each.offset is None}
    buffers: defaultdict[object, dict[NamedTensor, None]] = defaultdict(dict)
    for each in stored:
        tensor = named.get(each.name)
        if tensor and each.name not in lost and each.length == tensor.size:
            buffers[each.function, each.buffer][tensor._replace(offset=each.offset or 0)] = None
    for each in stored:
        if len(places[each.function, each.name]) == 1:
            function = each.function or INITIALIZER
            yield (function, each.name), tuple(buffers[each.function, each.buffer])
