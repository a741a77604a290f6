"""Loops and branches that carry arrays, on the host or in a kernel's body."""

from collections.abc import Callable, Sequence

from msgspec import Struct

from irscope.compiler.frontends.builder.array import Array, Index, MismatchError
from irscope.compiler.frontends.builder.builder import TensorBuilder
from irscope.compiler.frontends.builder.dtypes import storage
from irscope.compiler.frontends.builder.imperative import index_value
from irscope.compiler.frontends.builder.indexing import read_back
from irscope.compiler.frontends.builder.loops import tensors_of
from irscope.compiler.frontends.builder.sizes import Size, sizes_of
from irscope.ir.core import Block, Value
from irscope.ir.dialects import scf, tensor
from irscope.ir.types import I1, INDEX, Complex, Scalar, Tensor, Type

Step = Callable[..., Sequence[Array]]


class Slot(Struct, frozen=True):
    """How one array crosses the edge of a region."""

    dtype: Scalar
    shape: tuple[Size | None, ...]
    """None is a size that may differ from one crossing to the next."""
    is_scalar: bool

    @staticmethod
    def holding(*arrays: Array) -> "Slot":
        first = arrays[0]
        if any((x.dtype, x.rank) != (first.dtype, first.rank) for x in arrays):
            raise MismatchError(f"gives {' or '.join(str(x.type) for x in arrays)} for one value")
        shape = tuple(
            sizes[0] if len(set(sizes)) == 1 else None for sizes in zip(*(x.shape for x in arrays))
        )
        # A counter stays with the host, which then need not wait for the device to test it.
        on_host = all(x.is_integer and x.is_uniform and not x.rank for x in arrays)
        return Slot(first.dtype, shape, on_host or first.builder.in_scalar_code)

    @property
    def types(self) -> list[Type]:
        shape = tuple(size if isinstance(size, int) else None for size in self.shape)
        type = storage(self.dtype) if self.is_scalar else Tensor(shape, storage(self.dtype))
        return [type] * (2 if isinstance(self.dtype, Complex) else 1)

    def pack(self, x: Array) -> list[Value]:
        tb, type = x.builder, self.types[0]
        if x.dtype is not self.dtype or x.rank != len(self.shape):
            raise MismatchError(f"gives {x.type} for a value of another type")
        if self.is_scalar:
            return [tb.item(part, x.dtype) for part in read_back(x).parts]
        sizes = [n if m is None else tb.same_size(m, n) for m, n in zip(self.shape, x.shape)]
        values = tensors_of(x, sizes)
        return [v if v.type is type else tb.rw(tensor.Cast, v, type=type) for v in values]


def _types(slots: Sequence[Slot]) -> list[Type]:
    return [type for slot in slots for type in slot.types]


def _pack(slots: Sequence[Slot], arrays: Sequence[Array]) -> list[Value]:
    if len(slots) != len(arrays):
        raise MismatchError(f"gives {len(arrays)} values where {len(slots)} are needed")
    return [value for slot, x in zip(slots, arrays) for value in slot.pack(x)]


def _unpack(tb: TensorBuilder, slots: Sequence[Slot], values: Sequence[Value]) -> list[Array]:
    rest, arrays = iter(values), []
    for slot in slots:
        parts = [next(rest) for _ in slot.types]
        found = () if slot.is_scalar else sizes_of(parts[0])
        shape = [n if m is None else m for m, n in zip(slot.shape, found)]
        arrays.append(tb.wrap(*parts, dtype=slot.dtype, shape=shape))
    return arrays


def carried(x: Array, varying: Sequence[int] = (), *, counter: bool = False) -> Slot:
    """Return a loop's slot. `varying` axes may change size; the host updates a `counter`."""
    shape = tuple(None if axis in varying else size for axis, size in enumerate(x.shape))
    return Slot(x.dtype, shape, counter or x.builder.in_scalar_code)


def for_loop(
    tb: TensorBuilder,
    stop: Index,
    initial: Sequence[Array],
    body: Step,
    slots: Sequence[Slot] | None = None,
) -> list[Array]:
    """Return the last state, where `body(counter, *state)` gives the next. It counts from 0."""
    if isinstance(stop, int) and stop <= 0:
        return list(initial)
    slots = [carried(x) for x in initial] if slots is None else slots
    bounds, block = [index_value(tb, n) for n in (0, stop, 1)], Block([INDEX, *_types(slots)])
    with tb.rw.inside(block) as (counter, *state):
        tb.rw.create(scf.Yield, _pack(slots, body(tb.wrap(counter), *_unpack(tb, slots, state))))
    op = tb.rw.create(scf.For, *bounds, _pack(slots, initial), types=_types(slots), regions=[block])
    return _unpack(tb, slots, op.results)


def while_loop(
    tb: TensorBuilder,
    initial: Sequence[Array],
    test: Callable[..., Array],
    body: Step,
    slots: Sequence[Slot] | None = None,
) -> list[Array]:
    slots = [carried(x) for x in initial] if slots is None else slots
    types = _types(slots)
    before, after = Block(types), Block(types)
    with tb.rw.inside(before) as state:
        tb.rw.create(scf.Condition, _truth(test(*_unpack(tb, slots, state))), state)
    with tb.rw.inside(after) as state:
        tb.rw.create(scf.Yield, _pack(slots, body(*_unpack(tb, slots, state))))
    op = tb.rw.create(scf.While, _pack(slots, initial), types=types, regions=[before, after])
    return _unpack(tb, slots, op.results)


def branch(condition: Array, then: Step, otherwise: Step) -> list[Array]:
    """Return what the chosen branch gives. If the choice is known, only that one is built."""
    tb, known = condition.builder, read_back(condition)
    if known.literal is not None:
        return list((then if known.literal else otherwise)())
    blocks, sides = (Block(), Block()), []
    for block, side in zip(blocks, (then, otherwise)):
        with tb.rw.inside(block):
            sides.append(side())
    slots = [Slot.holding(*pair) for pair in zip(*sides)]
    for block, arrays in zip(blocks, sides):
        with tb.rw.inside(block):
            tb.rw.create(scf.Yield, _pack(slots, arrays))
    op = tb.rw.create(scf.If, _truth(known), types=_types(slots), regions=blocks)
    return _unpack(tb, slots, op.results)


def _truth(condition: Array) -> Value:
    return condition.builder.item(read_back(condition).astype(I1).parts[0], I1)
