"""Offsets for tensors within allocations, such that those alive together do not overlap."""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from irscope.compiler.stream.formulas import Formulas
from irscope.compiler.stream.scalars import Scalars, aligned, factors, is_non_negative, known
from irscope.ir.core import Value
from irscope.ir.dialects import arith, stream
from irscope.ir.dialects.tensor import Size
from irscope.support.origin import Origins


class Slice(Struct, eq=False):
    """The memory of one tensor, and of those that are written over it."""

    size: Value
    first: int
    last: int
    """The first and the last wave in which it is used."""
    tensor: int
    origins: Origins


class Layout(Struct):
    size: Size = 0
    offsets: dict[Slice, Size] = {}

    def allocate(
        self, lifetime: str, after: Value | None, device: int, scalars: Scalars, formulas: Formulas
    ) -> stream.Alloca:
        size, *offsets = map(scalars.of, (self.size, *self.offsets.values()))
        tensors = tuple(each.tensor for each in self.offsets)
        scalars.rw.origins = max(self.offsets, key=_weight).origins
        return scalars.rw.create(
            stream.Alloca,
            after,
            self._negative_if_any_is(size, scalars),
            contents=stream.Contents(
                lifetime, formulas.of(size), tensors, (*map(formulas.of, offsets),)
            ),
            device=device,
            types=[stream.allocation_type(lifetime), stream.TIMEPOINT],
        )

    def _negative_if_any_is(self, total: Value, scalars: Scalars) -> Value:
        """Return `total`, or a negative number if any dimension is negative.

        The allocator refuses a negative size, but a sum or a product could hide one from it.
        """
        dims = dict.fromkeys(dim for each in self.offsets for dim in factors(each.size)[1])
        for dim in dims if len(factors(total)[1]) > 1 or len(self.offsets) > 1 else ():
            if not is_non_negative(dim):
                is_negative = scalars.rw(arith.CmpI, dim, scalars.of(0), predicate="slt")
                total = scalars.rw(arith.Select, is_negative, dim, total)
        return total


def _weight(each: Slice) -> tuple[int, int]:
    """Return a guess at which is largest."""
    scale, values = factors(each.size)
    return len(values), scale


class _Item(NamedTuple):
    slice: Slice
    units: int


def lay_out(
    slices: Sequence[Slice], scalars: Scalars, alignment: int, limit: int | None
) -> list[Layout]:
    """Return one layout, or more where the static sizes pass `limit`. Dynamic sizes go in the last.

    Sizes that are multiples of the same product of dimensions are packed like static ones, in
    units of that product, so they reuse each other's memory whatever the dimensions are.
    """
    if len(slices) == 1:
        return [Layout(slices[0].size, {slices[0]: 0})]
    groups: dict[Hashable, list[_Item]] = {}
    for each in slices:
        scale, values = factors(each.size)
        odd_scale = scale if values and scale % alignment else None
        key = frozenset(Counter(values).items()), odd_scale
        groups.setdefault(key, []).append(_Item(each, scale if odd_scale is None else 1))
    layouts, static = [], groups.pop((frozenset(), None), [])
    while static:
        size, offsets = _pack(static, alignment, limit)
        layouts.append(Layout(size, dict(offsets)))
        static = [item for item in static if item.slice not in offsets]
    layouts = layouts or [Layout()]
    for items in groups.values():
        _append(layouts[-1], items, scalars, alignment)
    return layouts


def _append(layout: Layout, items: list[_Item], scalars: Scalars, alignment: int) -> None:
    size = items[0].slice.size
    is_odd = items[0].units % alignment
    unit = [scalars.aligned(size, alignment)] if is_odd else factors(size)[1]
    total, offsets = _pack(items, 1 if is_odd else alignment, None)
    start = layout.size if (static := known(layout.size)) is None else aligned(static, alignment)
    for each, offset in offsets.items():
        layout.offsets[each] = scalars.add(scalars.product([*unit, offset]), start)
    layout.size = scalars.add(scalars.product([*unit, total]), start)


def _pack(items: list[_Item], alignment: int, limit: int | None) -> tuple[int, dict[Slice, int]]:
    """Place slices, the largest first, each in the lowest gap that it fits.

    What passes `limit` is left out.
    """
    firsts, lasts, starts, ends = np.zeros((4, len(items)), np.int64)
    offsets: dict[Slice, int] = {}
    total = 0
    for each, units in sorted(items, key=lambda item: -item.units):
        count = len(offsets)
        rivals = np.flatnonzero((firsts[:count] <= each.last) & (lasts[:count] >= each.first))
        offset = 0
        for start, end in sorted(zip(starts[rivals].tolist(), ends[rivals].tolist())):
            if offset + units <= start:
                break
            offset = max(offset, end)
        if offset and limit is not None and offset + units > limit:
            continue
        offsets[each], total = offset, max(total, offset + units)
        firsts[count], lasts[count] = each.first, each.last
        starts[count], ends[count] = offset, aligned(offset + units, alignment)
    return total, offsets
